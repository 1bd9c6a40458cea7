"""An estimate with a known standard error, as in meta-analysis and small-area estimation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from hbprior.families.dispersion import likelier, with_repeats
from hbprior.families.family import (
    CHECKED_LEVEL,
    Family,
    HessianVectorProduct,
    Parameter,
    Residuals,
    Scores,
    Start,
    Values,
    namespace,
    normal_quantile,
    rounded,
)
from hbprior.families.number import UNITS_IN_A_DEVIATION, Number

_NEGLIGIBLE = 0.03  # of the smallest standard error


@dataclass(frozen=True)
class Estimate(Family):
    """y is the estimate and its error: estimate ~ N(score, error² + `noise`²).

    The `noise` is how far a row's true value lies from its score. If it `learns_noise`, that is
    from the tasks with several rows: with one row, all that is not error belongs to the task.
    """

    outcome = "number"
    noun = "an estimate"
    parts = ("standard_error",)
    score_name = "label"
    metric_names = Number.metric_names
    loss_meaning = Number.loss_meaning
    is_curved = False
    needs_repeats = False
    noise: float = 0.0
    typical_error: float = 1.0
    learns_noise: bool = field(default=True, metadata={"static": True})

    def faults(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"an estimate with a standard error above zero": y[:, 1] <= 0}

    @property
    def facts(self) -> dict[str, Any]:
        return {"noise_beyond_the_standard_errors": self.noise} if self.noise else {}

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {"noise": Parameter(self.noise, in_score_units=True)} if self.learns_noise else {}

    def score_unit(self, start: Start) -> float:
        return UNITS_IN_A_DEVIATION * start.unit

    def plain(self) -> "Estimate":
        return replace(self, noise=0.0, learns_noise=False)

    def _variance(self, y: Values) -> Values:
        """Padding has an error of zero."""
        return namespace(y).where(y[..., 1] > 0, y[..., 1] ** 2 + self.noise**2, 1)

    def loss(self, scores: Values, y: Values) -> Values:
        variance = self._variance(y)
        return ((y[..., 0] - scores) ** 2 / variance + namespace(y).log(2 * np.pi * variance)) / 2

    def derivatives(self, scores: Values, y: Values) -> tuple[Values, HessianVectorProduct]:
        variance = self._variance(y)
        return (scores - y[..., 0]) / variance, lambda change: change / variance[..., None]

    def averaged(
        self, scores: Values, variance: Values, y: Values
    ) -> tuple[Values, Values, Values]:
        precision = 1 / self._variance(y)
        return (
            self.loss(scores, y) + precision * variance / 2,
            precision * (scores - y[..., 0]),
            precision,
        )

    def deviance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (y[..., 0] - scores) ** 2

    def totals(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A very rough estimate counts for little, as it does in a fit."""
        weight = 1 / (1 + (y[..., 1] / self.typical_error) ** 2)
        return weight * scores, weight * y[..., 0]

    def calibration(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        return scores, scores, y[..., 0]

    def is_inside(self, ends: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The interval is for the true value, so the estimate's own error widens it."""
        own = special.ndtri((1 + CHECKED_LEVEL) / 2) * y[:, 1]
        return np.abs(y[:, 0] - ends.mean(axis=1)) <= np.hypot(np.ptp(ends, axis=1) / 2, own)

    def expected(self, scores: Scores) -> np.ndarray:
        return scores.centre[:, 0]

    def link(self, expected: np.ndarray) -> np.ndarray:
        return expected[:, None]

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        """Of the true value, which an estimate with no error would show."""
        centres, variances = np.swapaxes([(each.centre, each.variance) for each in parts], 0, 1)
        return normal_quantile(centres, variances + self.noise**2, mixture_weights, level)[:, 0]

    def information(self, expected: np.ndarray) -> np.ndarray:
        return np.full(len(expected), 1 / (self.typical_error**2 + self.noise**2))

    def replicate(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.column_stack([rng.normal(scores, np.sqrt(self._variance(y))), y[:, 1]])

    def start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray) -> Start:
        typical, values = float(rounded(np.median(y[:, 1]))), y[:, 0] - offset
        weight = weight / (y[:, 1] ** 2 + typical**2)
        spread = max(float(np.sqrt(np.cov(values, aweights=weight, ddof=0))), typical)
        centre = float(np.average(values, weights=weight))
        return Start(replace(self, typical_error=typical), centre, spread / UNITS_IN_A_DEVIATION)

    def refitted(self, residuals: Residuals) -> "Estimate":
        y, centre, variance, weight, *_ = with_repeats(residuals)
        if not (self.learns_noise and len(y)):
            return self.plain()

        def cost(noise: float) -> float:
            return weight @ replace(self, noise=noise).averaged(centre, variance, y)[0]

        found = likelier(cost, self.noise, least := _NEGLIGIBLE * y[:, 1].min(), np.inf)
        return replace(self, noise=found if found > least else 0.0)
