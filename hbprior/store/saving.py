"""Saving a prior or a fit, and opening one of any version."""

import os
from typing import TypeAlias

import numpy as np

from hbprior.inference.fitted import Fitted
from hbprior.inference.many import ManyFitted
from hbprior.latent.belief import NO_LABELS
from hbprior.latent.prior import Prior
from hbprior.messages import InputError
from hbprior.store import archive, records, version_1, version_2
from hbprior.summaries.tagged import Tagged

Content: TypeAlias = Prior | Fitted | ManyFitted | Tagged
_STACKS_TRIED = 100  # under a prior for text, each task is a stack


def save(content: Content, path: str | os.PathLike[str]) -> None:
    archive.write(records.record_of(content), records.VERSION, path)


def load(path: str | os.PathLike[str]) -> Content:
    builders: dict[int, archive.Builder] = {
        1: version_1.build,
        2: version_2.Migration(),
        records.VERSION: records.build,
    }
    content = archive.read(path, builders)
    try:
        _verify(content)
    except InputError:
        raise
    except archive.DAMAGE as error:
        raise archive.damaged(path, error) from error
    return content


def _verify(content: Content) -> None:
    prior = content if isinstance(content, Prior) else content.prior
    prior.layout.verify()
    prior.mixture(NO_LABELS).verify(prior.n_weights)
    if prior.random_effects:
        prior.random_effects.verify()
    if isinstance(content, ManyFitted):
        n_tasks, tasks = len(content.names), [stack.tasks for stack in content.stacks]
        is_named = len(content.folds) == len(content.n_labels) == n_tasks
        if not is_named or not content.keys.is_unique:
            raise ValueError("its tasks do not match their names")
        if sum(map(len, tasks)) != np.count_nonzero(content.n_labels):
            raise ValueError("its posteriors do not match its tasks")
        for last in (n_tasks - 1, *(members[-1] for members in tasks[:_STACKS_TRIED])):
            _verify(content.task(last))
    elif isinstance(content, Tagged):
        for fit in content.fits.values():
            _verify(fit)
    elif isinstance(content, Fitted):
        row, lasting = np.zeros((1, prior.layout.width)), content.at(None)
        lasting.interval(row, 0.5)
        labelled = content.labelled
        if labelled.rows.shape != (len(labelled.y), prior.layout.width):
            raise ValueError("its rows do not match its prior")
        if lasting.expected(row).size != max(len(content.schema.classes), 1):
            raise ValueError("its weights do not match its classes")
