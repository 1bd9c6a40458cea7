"""A count: negative binomial, with mean exp(score) and variance mean + mean² / shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from hbprior.model.families.yes_no import YES_NO
from hbprior.model.family import (
    Family,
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
_HEADROOM = 3.0
_FLOOR = 1e-4  # as a share of the mean count
_ROWS_FOR_SHAPE = 20_000
_LARGEST_VARIANCE = 2.0
_LARGEST_DRAWN = 30.0  # a score
_NODES, _NODE_SHARES = np.polynomial.hermite_e.hermegauss(7)
_ON_NODES = 0.8  # of a score's variance; the rest widens the distribution at each node


@dataclass(frozen=True)
class Count(Family):
    """The link is bounded: a score, less its offset, predicts as if within `lowest` and `highest`.

    A task's own labels can raise that ceiling.
    """

    outcome = "count"
    score_name = "log of the count"
    shape: float = 3.0
    lowest: float = -30.0
    highest: float = 30.0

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

    def _mean(self, scores: Scores, log_mean: np.ndarray) -> np.ndarray:
        highest = np.maximum(self.highest, scores.peak)
        return np.exp(scores.offset + np.clip(log_mean - scores.offset, self.lowest, highest))

    def expected(self, scores: Scores) -> np.ndarray:
        # The mean of a very wide log-normal is all in a tail that no old task has shown.
        spread = 0 if scores.variance is None else np.minimum(scores.variance, _LARGEST_VARIANCE)
        return self._mean(scores, scores.centre + spread / 2)[:, 0]

    def link(self, expected: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(expected, 1e-300))[:, None]

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        """Of a new label: the least count with at least `level` of the mass up to it."""
        means, shapes = [], []
        for part in parts:
            variance = np.asarray(part.variance)
            rest = np.minimum((1 - _ON_NODES) * variance, _LARGEST_VARIANCE)
            nodes = part.centre + np.sqrt(_ON_NODES * variance) * _NODES
            means.append(self._mean(part, nodes + rest / 2))
            shapes.append(1 / ((1 + 1 / self.shape) * np.exp(rest) - 1))
        mean, shape = np.array(means), np.array(shapes)
        low = np.full(mean.shape[1], -1.0)
        high = np.ceil(mean.max(axis=(0, 2)) / (1 - level))  # by Markov's inequality
        for _ in range(int(np.log2(high.max(initial=1) + 1)) + 1):
            middle = np.ceil((low + high) / 2)
            mass = special.betainc(shape, middle[:, None] + 1, shape / (shape + mean))
            enough = mixed(mixture_weights, mass @ _NODE_SHARES) >= level * _NODE_SHARES.sum()
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high

    def information(self, expected: np.ndarray) -> np.ndarray:
        return expected * self.shape / (expected + self.shape)

    def draw(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        mean = np.exp(np.minimum(scores, _LARGEST_DRAWN, dtype=float))
        return rng.poisson(rng.gamma(self.shape, mean / self.shape))

    def peaks(self, y: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return np.where(y > 0, np.log(_HEADROOM * np.maximum(y, 1)) - offset, -np.inf)

    def start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray) -> Start:
        centre = float(np.log(weight @ y + 0.5) - special.logsumexp(offset, b=weight))
        highest = max(self.peaks(y, offset).max(), centre + np.log(_HEADROOM))
        logs = np.log(y + 0.5) - np.log(np.exp(centre + offset) + 0.5)
        spread = np.sqrt(
            np.cov(logs, aweights=weight, ddof=0) + 1 / (np.average(y, weights=weight) + 1)
        )
        # Rounded up, so that it gives away no row's label.
        bounds = float(centre + np.log(_FLOOR)), float(np.ceil(4 * highest) / 4)
        return Start(Count(self.shape, *bounds), centre, float(min(spread / 2, 1)))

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
