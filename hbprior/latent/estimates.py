"""How sure the old tasks are of each feature's mean effect, and of its spread over tasks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import interpolate, special

from hbprior.families.quantiles import normal_quantile
from hbprior.value import Value

_VARIES = special.ndtri(0.95) ** 2 / 2  # nats by which a spread must beat none: a 5% test
FEW_TASKS = 20  # with more, a spread's own error widens an interval by under 5%
# Gauss–Hermite: a spread at a node has the quantile that the node has in a standard normal.
NODES, NODE_PROBABILITIES = special.roots_hermitenorm(5)
NODE_PROBABILITIES /= NODE_PROBABILITIES.sum()


@dataclass(frozen=True, eq=False)
class AtSpreads(Value):
    """(nodes, features): the normal posterior of each mean, at each value of its spread."""

    means: np.ndarray
    errors: np.ndarray
    spreads: np.ndarray

    def summary(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each mean's posterior mean and deviation, and each spread's median."""
        means = NODE_PROBABILITIES @ self.means
        errors = np.sqrt(NODE_PROBABILITIES @ (self.errors**2 + (self.means - means) ** 2))
        return means, errors, self.spreads[len(NODES) // 2]

    def quantiles(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Of the means, and of the spreads."""
        variances = self.errors[:, None] ** 2
        means = normal_quantile(self.means[:, None], variances, NODE_PROBABILITIES, level)[0]
        curves = interpolate.PchipInterpolator(NODES, np.sqrt(np.sort(self.spreads, axis=0)))
        return means, curves(special.ndtri(level).clip(NODES[0], NODES[-1])) ** 2


@dataclass(frozen=True, eq=False)
class Estimates(Value):
    """Each feature's `means` and `spreads`, for one encoded unit of it.

    A mean has a standard error, with so many `degrees_of_freedom`. A spread has its restricted
    `log_likelihood` over a `grid` that starts at zero. `task_variance` is how much the tasks'
    weights add to the variance of a typical row's score. Where the prior is averaged over the
    spreads, the intervals are those `at_spreads`. A last line, past the features', is the level's.
    """

    means: np.ndarray
    errors: np.ndarray
    degrees_of_freedom: float
    spreads: np.ndarray
    grid: np.ndarray
    log_likelihood: np.ndarray
    task_variance: float
    at_spreads: AtSpreads | None = None

    @property
    def varies(self) -> np.ndarray:
        return self.log_likelihood.max(axis=1) - self.log_likelihood[:, 0] > _VARIES

    @property
    def same_sign(self) -> np.ndarray:
        """The chance that a new task's effect has the mean's sign."""
        if given := self.at_spreads:
            deviations = np.hypot(given.spreads, given.errors).clip(1e-300)
            return NODE_PROBABILITIES @ special.ndtr(np.sign(self.means) * given.means / deviations)
        if not self._has_few_tasks:
            return special.ndtr(np.abs(self.means) / self.spreads.clip(1e-300))
        deviations = np.hypot(self.spreads, self.errors).clip(1e-300)
        return special.stdtr(self.degrees_of_freedom, np.abs(self.means) / deviations)

    @property
    def patterns(self) -> np.ndarray:
        """With few tasks, no proof of a spread is not enough: the largest must keep the sign."""
        may_vary = self.intervals(0.9)["spread_high"] > np.abs(self.means) / 2
        is_unclear = self._has_few_tasks & may_vary & (self.spreads > 0)
        return np.select([self.varies, is_unclear], ["varies", "unclear"], "shared")

    @property
    def _has_few_tasks(self) -> bool:
        return self.degrees_of_freedom + 1 < FEW_TASKS

    def intervals(self, level: float) -> pd.DataFrame:
        """The posterior's, or else Student's for a mean and the likelihood's for a spread."""
        if self.at_spreads:
            low, high = (self.at_spreads.quantiles((1 + side * level) / 2) for side in (-1, 1))
            means = {"mean_low": low[0], "mean_high": high[0]}
            return pd.DataFrame(means | {"spread_low": low[1], "spread_high": high[1]})
        margin = special.stdtrit(self.degrees_of_freedom, (1 + level) / 2) * self.errors
        drop = special.ndtri((1 + level) / 2) ** 2 / 2
        ends = [
            _ends(*profile, drop) for profile in zip(self.grid, self.log_likelihood, strict=True)
        ]
        low, high = np.reshape(ends, (-1, 2)).T
        means = {"mean_low": self.means - margin, "mean_high": self.means + margin}
        spreads = np.minimum(low, self.spreads), np.maximum(high, self.spreads)
        return pd.DataFrame(means | dict(zip(("spread_low", "spread_high"), spreads, strict=True)))


def _ends(grid: np.ndarray, log_likelihood: np.ndarray, drop: float) -> tuple[float, float]:
    peak = log_likelihood.argmax()
    sides = slice(peak + 1), slice(None, peak - 1 if peak else None, -1)
    low, high = (
        np.interp(
            log_likelihood[peak] - drop, np.maximum.accumulate(log_likelihood[side]), grid[side]
        )
        for side in sides
    )
    return low, high
