"""A count: negative binomial, with mean exp(score) and variance mean + mean² / shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from hbprior.families.dispersion import likelier, log_rising, thinned
from hbprior.families.family import (
    NODE_SHARES,
    HessianVectorProduct,
    Residuals,
    Scores,
    Start,
    Values,
    log_gamma,
    mixed,
    namespace,
)
from hbprior.families.log_link import LogLink
from hbprior.families.yes_no import YES_NO

_LEAST_SHAPE = 0.02
_POISSON = 1e3  # the shape, over the largest count, at which no overdispersion is left
_ROWS_FOR_ZEROS, _FEWEST_ZEROS, _LEAST_GAIN = 3000, 10, 5.0
_LARGEST_DRAWN = 30.0  # a score


@dataclass(frozen=True)
class Count(LogLink):
    """If a share of `extra_zeros` has been found, intervals take the other labels as negative
    binomial with the `shape_of_the_rest`. The mean and the fit stay the same, so totals add up.
    """

    outcome = "count"
    counts_events = True
    noun = "a count"
    shape: float = 3.0
    extra_zeros: float = 0.0
    shape_of_the_rest: float = 1.0

    def faults(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"a count (for other numbers, use the outcome 'number')": (y < 0) | (y % 1 > 0)}

    def loss(self, scores: Values, y: Values) -> Values:
        return _loss(scores, y, self.shape)

    def derivatives(self, scores: Values, y: Values) -> tuple[Values, HessianVectorProduct]:
        trials = y + self.shape
        gradient, hessian_times = YES_NO.derivatives(
            scores - namespace(scores).log(self.shape), y / trials
        )
        return trials * gradient, lambda change: trials[..., None] * hessian_times(change)

    def deviance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Poisson's, which does not depend on the shape."""
        return 2 * (special.xlogy(y, y) - y * scores - y + np.exp(scores))

    def _beside_extra_zeros(self, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the shape at each node."""
        mean, widening = self._at_nodes(scores)
        shape = self.shape_of_the_rest if self.extra_zeros else self.shape
        return mean / (1 - self.extra_zeros), 1 / (widening / shape + (widening - 1))

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        """Of a new label: the least count with at least `level` of the mass up to it."""
        mean, shape = np.swapaxes([*map(self._beside_extra_zeros, parts)], 0, 1)
        level = (level - self.extra_zeros) / (1 - self.extra_zeros)
        low = np.full(mean.shape[1], -1.0)
        high = np.ceil(mean.max(axis=(0, 2)) / (1 - level))  # by Markov's inequality
        for _ in range(int(np.log2(high.max(initial=1) + 1)) + 1):
            middle = np.ceil((low + high) / 2)
            mass = special.betainc(shape, middle[:, None] + 1, shape / (shape + mean))
            enough = mixed(mixture_weights, mass @ NODE_SHARES) >= level
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high + 0.0  # never -0

    def information(self, expected: np.ndarray) -> np.ndarray:
        return expected * self.shape / (expected + self.shape)

    def draw(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        mean = np.exp(np.minimum(scores, _LARGEST_DRAWN, dtype=float))
        if not self.extra_zeros:
            return rng.poisson(rng.gamma(self.shape, mean / self.shape))
        shape, mean = self.shape_of_the_rest, mean / (1 - self.extra_zeros)
        counts = rng.poisson(rng.gamma(shape, mean / shape))
        return counts * (rng.random(mean.shape) >= self.extra_zeros)

    def start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray) -> Start:
        return self._start(y, offset, weight, small=0.5)

    def refitted(self, residuals: Residuals) -> "Count":
        """A step in the shape, on the Laplace evidence with the modes held still."""
        y, centre, variance, weight, *_ = thinned(residuals)

        def cost(shape: float) -> float:
            family = replace(self, shape=shape)
            _, hessian_times = family.derivatives(centre, y)
            leverage = hessian_times(variance[:, None])[:, 0]
            return weight @ (family.loss(centre, y) + leverage / 2)

        as_poisson = _POISSON * max(y.max(), 10)
        return replace(self, shape=likelier(cost, self.shape, _LEAST_SHAPE, as_poisson))

    def finished(self, residuals: Residuals) -> "Count":
        return super().finished(residuals)._with_extra_zeros(residuals)

    def _with_extra_zeros(self, residuals: Residuals) -> "Count":
        """With extra zeros, if they make each label much likelier given its task's other labels."""
        from scipy import optimize

        y, centre, variance, weight, *_ = thinned(residuals, _ROWS_FOR_ZEROS)
        if min(np.sum(y == 0), np.sum(y > 0)) < _FEWEST_ZEROS:
            return self
        _, gradient, curvature = self.averaged(centre, variance, y)
        variance = variance / np.maximum(1 - np.minimum(weight, 1) * variance * curvature, 0.05)
        centre = centre + np.minimum(weight, 1) * variance * gradient
        left_out, y = Scores(centre[:, None], variance[:, None], peak=np.inf), y[:, None]

        def at(point: np.ndarray) -> Count:
            return replace(
                self, extra_zeros=float(point[0]), shape_of_the_rest=float(np.exp(point[1]))
            )

        def cost(point: np.ndarray) -> float:
            mean, shape = at(point)._beside_extra_zeros(left_out)
            chances = np.exp(-_loss(np.log(mean), y, shape)) @ NODE_SHARES
            return -weight @ np.log((1 - point[0]) * chances + point[0] * (y[:, 0] == 0) + 1e-300)

        shapes, share = np.log([_LEAST_SHAPE, _POISSON * y.max()]), np.mean(y == 0)
        without = optimize.minimize_scalar(
            lambda value: cost(np.array([1e-12, value])), bounds=shapes, options={"xatol": 0.03}
        )
        best = optimize.minimize(
            cost, [share / 2, without.x + 1], bounds=[(1e-6, share), shapes], tol=1e-5
        )
        return at(best.x) if best.fun < without.fun - _LEAST_GAIN else self


def _loss(scores: Values, y: Values, shape: Values) -> Values:
    """y + shape trials, of which y succeed at odds of mean / shape."""
    trials, ways = y + shape, log_rising(shape, y) - log_gamma(y + 1)
    return trials * YES_NO.loss(scores - namespace(scores).log(shape), y / trials) - ways
