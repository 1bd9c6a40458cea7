"""An estimate with a known standard error, as in meta-analysis and small-area estimation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hbprior.families.dispersion import likelier, with_repeats
from hbprior.families.family import (
    Family,
    HessianVectorProduct,
    Residuals,
    Scores,
    Start,
    Values,
    moments_of,
    namespace,
    rounded,
)
from hbprior.families.number import UNITS_IN_A_DEVIATION
from hbprior.families.quantiles import normal_quantile

_NEGLIGIBLE = 0.03  # of the smallest standard error
_FINEST = 1e-5  # of the estimates' spread


@dataclass(frozen=True)
class Measurement(Family):
    """y is the estimate and its error: estimate ~ N(score, error² + `noise`²).

    The `noise` is how far a row's true value lies from its score. If it `learns_noise`, that is
    from the tasks with several rows: with one row, all that is not error belongs to the task.
    In a fit no error is below the `least_error`, or it would round the prior away.
    """

    outcome = "number"
    noun = "an estimate"
    parts = ("standard_error",)
    is_curved = False
    noise: float = 0.0
    typical_error: float = 1.0
    least_error: float = 0.0
    learns_noise: bool = field(default=True, metadata={"static": True})

    def faults(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"an estimate with a standard error above zero": y[:, 1] <= 0}

    def plain(self) -> "Measurement":
        return replace(self, noise=0.0, learns_noise=False)

    def _variance(self, y: Values) -> Values:
        """Padding has an error of zero."""
        xp, error = namespace(y), y[..., 1]
        return xp.where(error > 0, xp.maximum(error, self.least_error) ** 2 + self.noise**2, 1)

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

    def expected(self, scores: Scores) -> np.ndarray:
        return scores.centre[:, 0]

    def link(self, expected: np.ndarray) -> np.ndarray:
        return expected[:, None]

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        """Of the true value, which an estimate with no error would show."""
        centres, variances = moments_of(parts)
        return normal_quantile(centres, variances + self.noise**2, mixture_weights, level)[:, 0]

    def information(self, expected: np.ndarray) -> np.ndarray:
        return np.full(len(expected), 1 / (self.typical_error**2 + self.noise**2))

    def draw(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.column_stack([rng.normal(scores, np.sqrt(self._variance(y))), y[:, 1]])

    def start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray) -> Start:
        typical, values = float(rounded(np.median(y[:, 1]))), y[:, 0] - offset
        weight = weight / (y[:, 1] ** 2 + typical**2)
        spread = max(float(np.sqrt(np.cov(values, aweights=weight, ddof=0))), typical)
        centre = float(np.average(values, weights=weight))
        least = float(rounded(_FINEST * spread))
        family = replace(self, typical_error=max(typical, least), least_error=least)
        return Start(family, centre, spread / UNITS_IN_A_DEVIATION)

    def refitted(self, residuals: Residuals) -> "Measurement":
        y, centre, variance, weight, *_ = with_repeats(residuals)
        if not (self.learns_noise and len(y)):
            return self.plain()

        def cost(noise: float) -> float:
            return weight @ replace(self, noise=noise).averaged(centre, variance, y)[0]

        least = _NEGLIGIBLE * max(y[:, 1].min(), self.least_error)
        likeliest = likelier(cost, self.noise, least, np.inf)
        return replace(self, noise=likeliest if likeliest > least else 0.0)
