"""How sure the old tasks are of each feature's mean effect, and of its spread over tasks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from hbprior.value import Value

_VARIES = special.ndtri(0.95) ** 2 / 2  # nats by which a spread must beat none: a 5% test


@dataclass(frozen=True, eq=False)
class Estimates(Value):
    """Each feature's `means` and `spreads`, for one encoded unit of it.

    A mean has a standard error, with so many `degrees_of_freedom`. A spread has its restricted
    `log_likelihood` over a `grid` that starts at zero. `task_variance` is how much the tasks'
    weights add to the variance of a typical row's score.
    """

    means: np.ndarray
    errors: np.ndarray
    degrees_of_freedom: float
    spreads: np.ndarray
    grid: np.ndarray
    log_likelihood: np.ndarray
    task_variance: float

    @property
    def varies(self) -> np.ndarray:
        return self.log_likelihood.max(axis=1) - self.log_likelihood[:, 0] > _VARIES

    def intervals(self, level: float) -> pd.DataFrame:
        """Student's for a mean, and the profile likelihood's for a spread."""
        margin = special.stdtrit(self.degrees_of_freedom, (1 + level) / 2) * self.errors
        drop = special.ndtri((1 + level) / 2) ** 2 / 2
        ends = [_ends(*each, drop) for each in zip(self.grid, self.log_likelihood, strict=True)]
        low, high = np.reshape(ends, (-1, 2)).T
        means = {"mean_low": self.means - margin, "mean_high": self.means + margin}
        spreads = np.minimum(low, self.spreads), np.maximum(high, self.spreads)
        return pd.DataFrame(means | dict(zip(("spread_low", "spread_high"), spreads, strict=True)))


def _ends(grid: np.ndarray, log_likelihood: np.ndarray, drop: float) -> tuple[float, float]:
    peak = log_likelihood.argmax()
    sides = slice(peak + 1), slice(None, peak - 1 if peak else None, -1)
    low, high = (
        np.interp(log_likelihood[peak] - drop, np.maximum.accumulate(log_likelihood[it]), grid[it])
        for it in sides
    )
    return low, high
