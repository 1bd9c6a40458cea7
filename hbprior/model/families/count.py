"""A count: negative binomial, with mean exp(score) and variance mean + mean² / shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from hbprior.model.families.log_link import LogLink
from hbprior.model.families.yes_no import YES_NO
from hbprior.model.family import (
    NODE_SHARES,
    HessianVectorProduct,
    Parameter,
    Residuals,
    Scores,
    Start,
    Values,
    log_gamma,
    mixed,
    namespace,
)

_SHAPE_RANGE = 0.02, 1e4
_ROWS_FOR_SHAPE = 20_000
_LARGEST_DRAWN = 30.0  # a score


@dataclass(frozen=True)
class Count(LogLink):
    outcome = "count"
    noun = "a count"
    score_name = "log of the count"
    loss_meaning = "Poisson deviance is 0 for perfect predictions, and forgives large counts more."
    shape: float = 3.0

    def faults(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"a count (for other numbers, use the outcome 'number')": (y < 0) | (y % 1 > 0)}

    @property
    def facts(self) -> dict[str, Any]:
        return {"overdispersion": 1 / self.shape}

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {"overdispersion": Parameter(1 / self.shape)}

    def with_parameters(self, values: Mapping[str, Values]) -> "Count":
        return replace(self, shape=1 / values["overdispersion"])

    def statistic(self, y: np.ndarray, observed: np.ndarray) -> tuple[str, np.ndarray]:
        return "Mean of log(1 + label)", np.log1p(y)

    def loss(self, scores: Values, y: Values) -> Values:
        """y + shape trials, of which y succeed at odds of mean / shape."""
        xp, trials = namespace(scores), y + self.shape
        ways = log_gamma(trials) - log_gamma(xp.asarray(self.shape)) - log_gamma(y + 1)
        return trials * YES_NO.loss(scores - xp.log(self.shape), y / trials) - ways

    def derivatives(self, scores: Values, y: Values) -> tuple[Values, HessianVectorProduct]:
        trials = y + self.shape
        gradient, hessian_times = YES_NO.derivatives(
            scores - namespace(scores).log(self.shape), y / trials
        )
        return trials * gradient, lambda change: trials[..., None] * hessian_times(change)

    def deviance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Poisson's, which does not depend on the shape."""
        return 2 * (special.xlogy(y, y) - y * scores - y + np.exp(scores))

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        """Of a new label: the least count with at least `level` of the mass up to it."""
        mean, widening = np.swapaxes([*map(self._at_nodes, parts)], 0, 1)
        shape = 1 / ((1 + 1 / self.shape) * widening - 1)
        low = np.full(mean.shape[1], -1.0)
        high = np.ceil(mean.max(axis=(0, 2)) / (1 - level))  # by Markov's inequality
        for _ in range(int(np.log2(high.max(initial=1) + 1)) + 1):
            middle = np.ceil((low + high) / 2)
            mass = special.betainc(shape, middle[:, None] + 1, shape / (shape + mean))
            enough = mixed(mixture_weights, mass @ NODE_SHARES) >= level
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high

    def information(self, expected: np.ndarray) -> np.ndarray:
        return expected * self.shape / (expected + self.shape)

    def draw(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        mean = np.exp(np.minimum(scores, _LARGEST_DRAWN, dtype=float))
        return rng.poisson(rng.gamma(self.shape, mean / self.shape))

    def start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray) -> Start:
        return self._start(y, offset, weight, small=0.5)

    def refitted(self, residuals: Residuals) -> "Count":
        """A Newton step in the log shape, on the Laplace evidence with the modes held still."""
        every = slice(None, None, 1 + len(residuals.y) // _ROWS_FOR_SHAPE)
        y, centre, variance, weight, *_ = (part[every] for part in residuals)

        def cost(change: float) -> float:
            family = replace(self, shape=self.shape * np.exp(change))
            narrowing = family.derivatives(centre, y)[1](variance[:, None])[:, 0]
            return weight @ (family.loss(centre, y) + narrowing / 2)

        step = 0.1
        below, here, above = map(cost, (-step, 0, step))
        gradient, curvature = (above - below) / (2 * step), (above - 2 * here + below) / step**2
        change = -gradient / max(curvature, abs(gradient), 1e-12)
        return replace(self, shape=float(np.clip(self.shape * np.exp(change), *_SHAPE_RANGE)))
