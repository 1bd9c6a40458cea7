"""What a single fit would warn of, said once for many tasks."""

import warnings
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from hbprior.estimators.repeats import check_update
from hbprior.messages import counted, listing, warn
from hbprior.model.belief import NO_LABELS
from hbprior.model.family import mixed
from hbprior.model.many import ManyFitted
from hbprior.model.task_tables import conflicts
from hbprior.spelling import value_key

_TASKS_A_FALSE_ALARM = 20


def check_new_labels(many: ManyFitted, n_earlier: int) -> None:
    """The first `n_earlier` labels have been checked before."""
    solved: list[Any] = [*(block.stacks for block in many.blocks), *many.singles]
    if not all(np.all(each.converged) for each in chain(*solved)):
        message = "Some tasks' fits did not converge. Look for extreme values."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    changed = np.unique(many.owner[n_earlier:])
    chances = conflicts(many).iloc[changed]
    odds = max(len(changed) / _TASKS_A_FALSE_ALARM, 1)  # among thousands, some look odd by chance
    if len(odd := chances["task"][chances["conflict"] >= odds / (1 + odds)]):
        warn(
            f"The labels of {counted(len(odd), 'task')} contradict the prior: {listing(odd)}. "
            "Those fits lean on their own labels. Check for swapped labels, or other units."
        )
    if (aside := _outliers(many)[changed]).any():
        warn(
            f"{counted(aside.sum(), 'label')} far from what the others predict had to be set "
            f"aside, in the tasks {listing(many.names[changed[aside > 0]])}. Correct any that are "
            "slips."
        )
    if n_earlier:
        own = np.flatnonzero(np.isin(many.owner, changed))
        check_update(many.labelled.take(own), int(np.sum(own < n_earlier)), many.owner[own])


def check_spellings(keys: pd.Index) -> None:
    if len(alike := keys[keys.map(value_key).duplicated(keep=False)]):
        warn(
            f"Task ids that differ only in case or spacing are kept apart: {listing(alike)}. "
            "Spell them alike if they are one task."
        )


def _outliers(many: ManyFitted) -> np.ndarray:
    counts = np.zeros(len(many.names), dtype=int)
    for block in many.blocks if many.family.robust else ():
        inlier = mixed(
            block.mixture_weights(many.prior.mixture(NO_LABELS)), [it.inlier for it in block.stacks]
        )
        is_real = np.arange(inlier.shape[1]) < many.n_labels[block.tasks, None]
        counts[block.tasks] = (is_real & (inlier < 0.5)).sum(axis=1)
    return counts
