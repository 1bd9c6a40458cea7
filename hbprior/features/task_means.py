"""A task's level may go with its mean of a column, apart from that column's effect within it.

This is Mundlak's (1978) model, with each mean estimated from the task's labelled rows and the row
at hand. So a row's prediction does not depend on the other rows in its batch.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hbprior.features.columns import COLUMNS
from hbprior.latent.layout import TASK_MEANS, Layout
from hbprior.latent.term import TASK_POSITION, Contributions, KnownTerm, Rows
from hbprior.matrices import Matrix, scale_columns, selection


@dataclass(frozen=True, eq=False)
class TaskMeans(KnownTerm):
    """`slopes`, (columns, scores), times a task's means of the encoded `inputs`.

    Each input has a variance `between` tasks and one `within` them. Task t has `counts`[t]
    labelled rows, whose inputs add up to `sums`[t]. Its columns are the effect on each score, and
    then the deviation of each, whose weights are standard normal.
    """

    name = TASK_MEANS

    inputs: np.ndarray
    between: np.ndarray
    within: np.ndarray
    slopes: np.ndarray
    counts: np.ndarray
    sums: np.ndarray

    @property
    def n_scores(self) -> int:
        return self.slopes.shape[1]

    @property
    def names(self) -> list[str]:
        return [f"({self.name} {k + 1})" for k in range(2 * self.n_scores)]

    def weights(self, n_scores: int) -> tuple[np.ndarray, np.ndarray]:
        on_deviations = np.eye(n_scores, 2 * n_scores, n_scores)
        return np.eye(n_scores, 2 * n_scores), on_deviations[:, None] * np.eye(n_scores)[..., None]

    @cached_property
    def _with_a_blank(self) -> tuple[np.ndarray, np.ndarray]:
        return np.append(self.counts, 0), np.vstack([self.sums, 0 * self.between])

    @property
    def variance(self) -> float:
        """How much it moves the scores."""
        return float((self.between @ self.slopes**2).mean())

    def forgotten(self) -> Self:
        return replace(self, counts=self.counts[:0], sums=self.sums[:0])

    def of_task(self, task: int) -> Self:
        """For a fit of that task alone, in which its position is 0."""
        is_kept = np.arange(len(self.counts)) == task
        return replace(self, counts=self.counts[is_kept], sums=self.sums[is_kept])

    def given(self, rows: np.ndarray, task: np.ndarray) -> Self:
        """With these encoded rows as the labelled ones."""
        sums = selection(task, task.max() + 1).T @ rows[:, self.inputs]
        return replace(self, counts=np.bincount(task), sums=sums)

    def means(self, task: np.ndarray, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and variance of each task's means, given one of `rows` as well."""
        known = np.where((task >= 0) & (task < len(self.counts)), task, -1)
        counts, sums = (by_task[known] for by_task in self._with_a_blank)
        if rows is not None:
            counts, sums = counts + 1, sums + rows[:, self.inputs]
        variances = 1 / (1 / self.between + counts[:, None] / self.within)
        return variances * sums / self.within, variances

    def columns(self, task: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        """With no `rows`, they are the labelled ones, whose means are taken as known."""
        means, variances = self.means(task, rows)
        deviations = np.sqrt(variances @ self.slopes**2) * (rows is not None)
        return np.hstack([means @ self.slopes, deviations])

    def encode(self, rows: Rows) -> np.ndarray:
        inputs = np.asarray(rows.columns[COLUMNS])
        has_tasks = TASK_POSITION in getattr(rows.read, "columns", ())
        task = np.asarray(rows.read[TASK_POSITION]) if has_tasks else np.zeros(len(inputs), int)
        return self.columns(task, inputs)

    def split(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        sources = rows.terms[COLUMNS].sources
        name = "task's mean " + ", ".join(dict.fromkeys(sources[k] for k in self.inputs))
        return [
            Contributions(scale_columns(rows.columns[self.name], weights), [name] * len(self.names))
        ]


def with_task_means(
    layout: Layout, rows: Matrix, task: np.ndarray, are_labelled: bool = False
) -> Matrix:
    """Encoded rows, with any columns of task means made anew by the layout's own term."""
    if TASK_MEANS not in layout:
        return rows
    rows = np.array(rows)
    rows[:, layout.slices[TASK_MEANS]] = layout[TASK_MEANS].columns(
        task, None if are_labelled else rows
    )
    return rows
