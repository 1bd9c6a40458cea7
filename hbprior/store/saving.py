"""Saving a prior or a fit, and opening one of any version."""

import os

import numpy as np

from hbprior.messages import InputError
from hbprior.model.belief import NO_LABELS
from hbprior.model.fitted import Fitted
from hbprior.model.prior import Prior
from hbprior.store import archive, records, version_1


def save(content: Prior | Fitted, path: str | os.PathLike[str]) -> None:
    archive.write(records.record_of(content), records.VERSION, path)


def load(path: str | os.PathLike[str]) -> Prior | Fitted:
    content = archive.read(path, {1: version_1.build, records.VERSION: records.build})
    try:
        _verify(content)
    except InputError:
        raise
    except archive.DAMAGE as error:
        raise archive.damaged(path, error) from error
    return content


def _verify(content: Prior | Fitted) -> None:
    prior = content.prior if isinstance(content, Fitted) else content
    prior.layout.verify()
    prior.mixture(NO_LABELS).verify(prior.n_weights)
    if isinstance(content, Fitted):
        row = np.zeros((1, prior.layout.width))
        content.interval(row, 0.5)
        labelled = content.labelled
        if labelled.rows.shape != (len(labelled.y), prior.layout.width):
            raise ValueError("its rows do not match its prior")
        if content.expected(row).size != max(len(content.schema.classes), 1):
            raise ValueError("its weights do not match its classes")
