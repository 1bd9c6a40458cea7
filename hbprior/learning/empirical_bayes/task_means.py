"""Finding the columns whose task means go with the tasks' levels."""

from dataclasses import dataclass, replace

import numpy as np

from hbprior.features.columns import COLUMNS
from hbprior.features.task_means import TaskMeans
from hbprior.latent.term import Rows, Term
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.search import PopulationFit
from hbprior.matrices import selection


def likely_task_means(
    design: Design, fit: PopulationFit, sample: list[np.ndarray]
) -> TaskMeans | None:
    """A term with no slopes yet, over the columns that pass a score test."""
    task, sizes = design.tasks.index, np.bincount(design.tasks.index)
    if not isinstance(design.rows, np.ndarray):
        return None
    if np.sum(sizes > 1) <= tuning.STANDARD_ERRORS**2:  # so few tasks could never pass the test
        return None
    rows = design.rows[:, design.layout.slices[COLUMNS]]
    means = selection(task, len(sizes)).T @ rows / sizes[:, None]
    within = ((rows - means[task]) ** 2).sum(axis=0) / (len(task) - len(sizes))
    between = means.var(axis=0, ddof=1) - within * np.mean(1 / sizes)
    varies_both_ways = design.varies[: rows.shape[1], 0] & (within > 0) & (between > 0)

    sampled_means = means[[task[members[0]] for members in sample]]
    levels = (fit.statistics.weights - fit.means.values)[:, ~design.is_slope]
    z_scores = _score_tests(sampled_means, levels) * varies_both_ways
    if not (chosen := _strongest_distinct(z_scores, sampled_means)):
        return None
    slopes = np.zeros((len(chosen), design.family.n_scores))
    no_counts, no_sums = sizes[:0], means[:0, chosen]
    return TaskMeans(np.array(chosen), between[chosen], within[chosen], slopes, no_counts, no_sums)


def _score_tests(means: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For each column, how far its means go with the level of any score, in standard errors."""
    products = (means - means.mean(axis=0))[:, :, None] * levels[:, None]  # tasks, columns, scores
    z_scores = np.abs(products.sum(axis=0)) / np.sqrt((products**2).sum(axis=0) + 1e-300)
    return z_scores.max(axis=1)


def _strongest_distinct(z_scores: np.ndarray, means: np.ndarray) -> list[int]:
    n_passed = np.sum(z_scores > tuning.STANDARD_ERRORS)
    chosen: list[int] = []
    for column in np.argsort(-z_scores, kind="stable")[:n_passed]:
        correlations = [np.corrcoef(means[:, column], means[:, other])[0, 1] for other in chosen]
        if np.all(np.abs(correlations) < tuning.MOST_CORRELATION):
            chosen.append(int(column))
        if len(chosen) == tuning.MOST_TASK_MEANS:
            break
    return chosen


def with_free_slopes(design: Design, term: TaskMeans) -> Design:
    """With the means as shared columns, so that their slopes are learned. It is never saved."""
    columns = _means(design, term)
    wider = design.with_scores(_Placeholder(len(term.inputs)), columns, 0 * term.slopes)
    is_new = np.isin(wider.layout.names, design.layout.names, invert=True)
    return replace(wider, varies=wider.varies & ~is_new[:, None])


def with_known_slopes(design: Design, term: TaskMeans, free: Design, fit: PopulationFit) -> Design:
    """With the slopes of the `free` design's `fit`."""
    weights = fit.means.values.reshape(free.given.T.shape).T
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
