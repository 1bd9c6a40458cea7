"""A task's level may go with its mean of a column, apart from that column's effect within it.

This is Mundlak's (1978) model, with each mean estimated from the task's labelled rows and the row
at hand. So a row's prediction does not depend on the other rows in its batch.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hbprior.features.columns import COLUMNS
from hbprior.latent.layout import TASK_MEANS
from hbprior.latent.term import Contributions, MovingTerm, Rows, Scope
from hbprior.matrices import scale_columns, selection


@dataclass(frozen=True, eq=False)
class TaskMeans(MovingTerm):
    """`slopes`, (columns, scores), times a task's means of the encoded `inputs`.

    Each input has a variance `between` tasks and one `within` them. Task t has `counts`[t]
    labelled rows, whose inputs add up to `sums`[t].
    """

    name = TASK_MEANS
    scope = Scope.SHARED

    inputs: np.ndarray
    between: np.ndarray
    within: np.ndarray
    slopes: np.ndarray
    counts: np.ndarray
    sums: np.ndarray

    @property
    def n_scores(self) -> int:
        return self.slopes.shape[1]

    @cached_property
    def _with_a_blank(self) -> tuple[np.ndarray, np.ndarray]:
        return np.append(self.counts, 0), np.vstack([self.sums, 0 * self.between])

    @property
    def variances(self) -> dict[str, float]:
        return {"tasks' means": float((self.between @ self.slopes**2).mean())}

    def forgotten(self) -> Self:
        return replace(self, counts=self.counts[:0], sums=self.sums[:0])

    def of_task(self, task: int) -> Self:
        own = np.arange(len(self.counts)) == task
        return replace(self, counts=self.counts[own], sums=self.sums[own])

    def given(self, rows: np.ndarray, task: np.ndarray) -> Self:
        """With these encoded rows as the labelled ones."""
        sums = selection(task, task.max() + 1).T @ rows[:, self.inputs]
        return replace(self, counts=np.bincount(task), sums=sums)

    def means(self, task: np.ndarray, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and variance of each task's means, given one of `rows` as well."""
        known = np.where(task < len(self.counts), task, -1)
        counts, sums = (each[known] for each in self._with_a_blank)
        if rows is not None:
            counts, sums = counts + 1, sums + rows[:, self.inputs]
        variances = 1 / (1 / self.between + counts[:, None] / self.within)
        return variances * sums / self.within, variances

    def columns(self, keys: np.ndarray, task: np.ndarray, rows: np.ndarray) -> np.ndarray:
        means, variances = self.means(task, rows)
        return np.column_stack([means @ self.slopes, np.sqrt(variances @ self.slopes**2), keys])

    def split(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        sources = rows.terms[COLUMNS].sources
        name = "task's mean " + ", ".join(dict.fromkeys(sources[k] for k in self.inputs))
        return [
            Contributions(scale_columns(rows.columns[self.name], weights), [name] * len(self.names))
        ]
