"""Finding the columns whose task means go with the tasks' levels."""

from dataclasses import dataclass, replace

import numpy as np

from hbprior.features.columns import COLUMNS
from hbprior.features.task_means import TaskMeans
from hbprior.latent.term import Rows, Term
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.search import PopulationFit
from hbprior.matrices import selection

_STANDARD_ERRORS, _MOST_COLUMNS, _FEWEST_TASKS = 2.5, 3, 10
_MOST_ALIKE = 0.9
_LEAST_BETWEEN = 0.02  # as a share of the variance within tasks


def likely_task_means(
    design: Design, estimate: PopulationFit, sample: list[np.ndarray]
) -> TaskMeans | None:
    """A term with no slopes yet, over the columns that pass a score test."""
    task, sizes = design.tasks.index, np.bincount(design.tasks.index)
    if not isinstance(design.rows, np.ndarray) or np.sum(sizes > 1) < _FEWEST_TASKS:
        return None
    rows = design.rows[:, design.layout.slices[COLUMNS]]
    means = selection(task, len(sizes)).T @ rows / sizes[:, None]
    within = ((rows - means[task]) ** 2).sum(axis=0) / (len(task) - len(sizes))
    between = means.var(axis=0, ddof=1) - within * np.mean(1 / sizes)
    is_mixed = (
        design.varies[: rows.shape[1], 0] & (within > 0) & (between > _LEAST_BETWEEN * within)
    )
    levels = (estimate.statistics.weights - estimate.means.values)[:, ~design.is_slope]
    means = means[[task[own[0]] for own in sample]]
    products = (means - means.mean(axis=0))[:, :, None] * levels[:, None]
    scores = np.abs(products.sum(axis=0)) / np.sqrt((products**2).sum(axis=0) + 1e-300)
    scores, chosen = scores.max(axis=1) * is_mixed, list[int]()
    for column in np.argsort(-scores, kind="stable")[: np.sum(scores > _STANDARD_ERRORS)]:
        alike = (abs(np.corrcoef(means[:, column], means[:, it])[0, 1]) for it in chosen)
        if len(chosen) < _MOST_COLUMNS and max(alike, default=0) < _MOST_ALIKE:
            chosen.append(int(column))
    if not chosen:
        return None
    slopes, nobody = np.zeros((len(chosen), levels.shape[1])), (sizes[:0], means[:0, chosen])
    return TaskMeans(np.array(chosen), between[chosen], within[chosen], slopes, *nobody)


def with_free_slopes(design: Design, term: TaskMeans) -> Design:
    """With the means as shared columns, so that their slopes are learned. It is never saved."""
    columns = _means(design, term)
    wider = design.with_scores(_Placeholder(len(term.inputs)), columns, 0 * term.slopes)
    is_new = np.isin(wider.layout.names, design.layout.names, invert=True)
    return replace(wider, varies=wider.varies & ~is_new[:, None])


def with_known_slopes(
    design: Design, term: TaskMeans, free: Design, estimate: PopulationFit
) -> Design:
    """With the slopes that `estimate` found for the `free` design."""
    weights = estimate.means.values.reshape(free.given.T.shape).T
    slopes = design.start.unit * weights[free.layout.slices[_Placeholder.name]]
    fixed = replace(term, slopes=slopes), *design.fixed
    return replace(design, fixed=fixed, shift=_means(design, term) @ slopes)


def _means(design: Design, term: TaskMeans) -> np.ndarray:
    task = design.tasks.index
    return term.given(np.asarray(design.rows), task).means(task, None)[0]


@dataclass(frozen=True, eq=False)
class _Placeholder(Term):
    name = "free task means"

    width: int

    @property
    def names(self) -> list[str]:
        return [f"({self.name} {k + 1})" for k in range(self.width)]

    def encode(self, rows: Rows) -> np.ndarray:
        raise NotImplementedError
