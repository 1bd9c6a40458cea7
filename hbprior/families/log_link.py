"""What counts and amounts share: a mean of exp(score), kept within bounds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from hbprior.families.family import NODES, Family, Residuals, Scores, Start

_NO_FLOOR = -300.0  # but a mean and its square stay above zero
_WIDEST = 8.0  # as a variance: that of an all-zero task beside others in the billions


@dataclass(frozen=True, kw_only=True)
class LogLink(Family):
    """A score, less its offset, predicts as if within `lowest` and `highest`.

    A task's own labels raise that ceiling to `headroom` times the largest of them. The mean of a
    very wide log-normal is all in a tail that no old task has shown, so a score's variance counts
    up to `largest_variance`. For an interval, the share `on_nodes` of it is spread over quadrature
    nodes, and the rest widens the distribution at each node.
    """

    lowest: float = -30.0
    highest: float = 30.0
    headroom: float = 3.0
    largest_variance: float = 2.0
    on_nodes: float = 0.8

    @property
    def has_log_link(self) -> bool:
        return True

    def _mean(self, scores: Scores, log_mean: np.ndarray) -> np.ndarray:
        highest = np.maximum(self.highest, scores.peak)
        return np.exp(scores.offset + np.clip(log_mean - scores.offset, self.lowest, highest))

    def expected(self, scores: Scores) -> np.ndarray:
        spread = 0 if scores.variance is None else scores.variance.clip(max=self.largest_variance)
        return self._mean(scores, scores.centre + spread / 2)[:, 0]

    def link(self, expected: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(expected, 1e-300))[:, None]

    def _at_nodes(self, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
        """The mean at each node, and the factor by which the rest raises the mean square."""
        variance = np.asarray(scores.variance)
        rest = np.minimum((1 - self.on_nodes) * variance, self.largest_variance)
        means = self._mean(
            scores, scores.centre + np.sqrt(self.on_nodes * variance) * NODES + rest / 2
        )
        return means, np.broadcast_to(np.exp(rest), means.shape)

    def peaks(self, y: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return np.where(y > 0, np.log(self.headroom * np.maximum(y, 1e-300)) - offset, -np.inf)

    def finished(self, residuals: Residuals) -> Self:
        """A task whose labels are all zero is unsure only of how small its mean is. That variance
        has to count in full, or its prediction would fall short. Some rows have twice the median.
        """
        by_task = pd.Series(residuals.variance).groupby(residuals.task).median()
        usual = self.largest_variance
        return replace(self, largest_variance=float(np.clip(2 * by_task.max(), usual, _WIDEST)))

    def _bounded(self, y: np.ndarray, offset: np.ndarray, centre: float) -> Self:
        highest = max(self.peaks(y, offset).max(), centre + np.log(self.headroom))
        # Rounded up, so that it gives away no row's label.
        return replace(self, lowest=_NO_FLOOR, highest=float(np.ceil(4 * highest) / 4))

    def _start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray, small: float) -> Start:
        """A `small` label keeps the logs finite."""
        centre = float(np.log(weight @ y + small) - special.logsumexp(offset, b=weight))
        logs = np.log(y + small) - np.log(np.exp(centre + offset) + small)
        from_zeros = 1 / (np.average(y, weights=weight) / (2 * small) + 1)
        spread = np.sqrt(np.cov(logs, aweights=weight, ddof=0) + from_zeros)
        return Start(self._bounded(y, offset, centre), centre, float(min(spread / 2, 1)))
