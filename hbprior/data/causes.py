"""What in the old tasks may make a prior wrong, and what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hbprior.data.tasks import Tasks
from hbprior.families.wording import score_name
from hbprior.matrices import Matrix
from hbprior.messages import InputError, warn

_FEWEST_TASKS = 10
_USUAL_MEAN_WEIGHT, _MOST_REPEATS = (0.5, 2), 5


def check_what_can_be_learned(tasks: Tasks, rows: Matrix) -> None:
    """Faults that held-out rows cannot show, since those rows share them."""
    owner, y = tasks.index, tasks.y.reshape(len(tasks.y), -1)
    follows, is_same = owner[1:] == owner[:-1], (y[1:] == y[:-1]).all(axis=1)
    if is_same.all():
        warn("Every label is the same, so there is nothing to learn. Check the label's column.")
    elif not follows.any() and not tasks.family.parts:  # which tell a row's noise, as trials do
        warn(
            "Every task has one row, so noise cannot be told from how tasks differ, and a task's "
            "own effects and intervals are guesses. Check the task's column, or add rows."
        )
    elif len(np.unique(owner[1:][follows])) >= _FEWEST_TASKS and is_same[follows].all():
        warn(
            "The label never varies within a task, so a task's rows say no more than one does, and "
            "the prior is too sure. If the label describes the whole task, use an ordinary model "
            "with one row for each."
        )
    if not _are_frequencies(tasks, rows):
        warn(
            f"The weights average {tasks.weight.mean():.3g}, and each counts as that many rows, so "
            "shrinkage and intervals will be wrong. If they are survey weights or shares, divide "
            "them by their mean."
        )


@contextmanager
def blaming_huge_weights(tasks: Tasks) -> Iterator[None]:
    """If each of a few rows counts as billions, they can be fitted ever more sharply."""
    try:
        yield
    except np.linalg.LinAlgError as error:
        if tasks.weight.mean() <= _MOST_REPEATS:
            raise
        raise InputError(
            f"The weights reach {tasks.weight.max():.3g}, and each counts as that many rows, so "
            "the effects grow without bound. Divide the weights by their mean."
        ) from error


def _are_frequencies(tasks: Tasks, rows: Matrix) -> bool:
    """Large counts come from tabulating rows, which leaves several labels for the same features."""
    mean = tasks.weight.mean()
    if (tasks.weight % 1).any():
        return _USUAL_MEAN_WEIGHT[0] <= mean <= _USUAL_MEAN_WEIGHT[1]
    if mean <= _MOST_REPEATS:
        return True
    cells = tasks.index + 1j * (rows @ np.cos(np.arange(rows.shape[1]))).round(9)
    return len(np.unique(cells)) < 0.9 * len(cells)


def likely_cause(tasks: Tasks) -> str:
    """Of a prior that predicts badly."""
    if tasks.offset and tasks.family.is_curved and tasks.offsets.min() > 0:
        return (
            f"The offset {tasks.offset!r} is added to the {score_name(tasks.family)} as it is. If "
            "it is an exposure, give its log."
        )
    if (tasks.weight != 1).any():
        return "Each weight counts as that many rows. If they are not counts, leave them out."
    return (
        "Look for extreme labels or values, or try another outcome=, or the log of a skewed label. "
        "`evaluate` shows what does better."
    )
