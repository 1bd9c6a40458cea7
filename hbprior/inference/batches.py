"""Tasks of like size as rectangles, so that one call solves many of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hbprior.inference.objective import Problem
from hbprior.inference.runtime import padded_size
from hbprior.matrices import Matrix, as_dense

_CELLS_IN_A_BATCH = 1_000_000
_NEGLIGIBLE_ROWS = 256


class Batch(NamedTuple):
    """Tasks of like size, as a rectangle of the positions of their rows.

    `tasks` lists the real ones, which come first. A place that is not `real` repeats some row.
    """

    tasks: np.ndarray
    real: np.ndarray
    positions: np.ndarray
    is_compiled: bool

    def take(self, values: Matrix) -> np.ndarray:
        taken = as_dense(values[self.positions.ravel()]).astype(float, copy=False)
        return taken.reshape(*self.real.shape, *taken.shape[1:])

    def of(self, problem: Problem) -> Problem:
        design, offset, y, weight = map(self.take, problem)
        return Problem(design, offset, y, weight * self.real)


def batches(
    sizes: np.ndarray, rows: np.ndarray, cells_in_a_row: int, is_compiled: bool = False
) -> Iterator[Batch]:
    """`rows` lists each task's in turn. For JAX, the shapes are rounded up to a few."""
    slack, negligible = (2, 16 * _NEGLIGIBLE_ROWS) if is_compiled else (1.2, _NEGLIGIBLE_ROWS)
    starts, waiting = sizes.cumsum() - sizes, np.argsort(-sizes, kind="stable")
    while len(waiting):
        height = int(sizes[waiting[0]])
        height = padded_size(height, steps_per_doubling=4, least=1) if is_compiled else height
        # Smaller tasks join for as long as padding adds little work.
        padded_rows = height * np.arange(1, len(waiting) + 1)
        is_cheap = padded_rows <= slack * sizes[waiting].cumsum() + negligible
        joined = int(np.sum(is_cheap & (height <= 2 * sizes[waiting] + negligible)))
        group, waiting = waiting[:joined], waiting[joined:]

        n_batches = min(joined, -(-joined * height * cells_in_a_row // _CELLS_IN_A_BATCH))
        count = -(-joined // n_batches)
        count = padded_size(count, steps_per_doubling=8, least=1) if is_compiled else count
        for tasks in np.split(group, range(count, joined, count)):
            padded = np.resize(tasks, count) if is_compiled else tasks
            real = np.arange(height) < sizes[padded, None]
            real[len(tasks) :] = False
            positions = rows[starts[padded, None] + np.arange(height) * real]
            yield Batch(tasks, real, positions, is_compiled)
