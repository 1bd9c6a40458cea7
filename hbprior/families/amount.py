"""An amount of zero or more: Tweedie's compound Poisson sum of gamma variables, with a log link."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from hbprior.families.dispersion import likelier, thinned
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
    rounded,
    special_functions,
)
from hbprior.families.log_link import LogLink
from hbprior.families.quantiles import mixture_quantile

POWERS = 1.05, 1.995
_VARIATIONS = 1e-4, 100.0
_TERMS, _TABULATED = 20, 512
_LARGEST_EXPONENT = 100.0


@dataclass(frozen=True)
class Amount(LogLink):
    """In units of a `typical` amount, a label of mean μ has the variance `variation`² · μ^`power`.

    Near a power of 1 it is like a count, and near 2 like a gamma variable, which is never zero.

    That variance takes a short exposure to have small claims rather than only few, so a claim in
    one counts for much. Where that spoils the total, each row is weighted by its exposure to the
    `exposure_power`, which is 1 at the `usual_offset`. At `power` - 1, claims and exposures are
    simply added up, as in an actuary's weighted model of their ratio.
    """

    outcome = "amount"
    noun = "an amount"
    variation: float = 1.0
    power: float = 1.5
    typical: float = 1.0
    exposure_power: float = 0.0
    usual_offset: float = 0.0

    def faults(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"zero or more (for other numbers, use the outcome 'number')": y < 0}

    def exposure_weights(self, offset: np.ndarray) -> Values:
        return np.exp(self.exposure_power * (offset - self.usual_offset))

    def simpler(self, learned: Any, offset: np.ndarray) -> "Amount | None":
        """The usual offset is the one that leaves the labels' information as it was."""
        if not np.ptp(offset):
            return None
        power = learned.power - 1
        usual = (special.logsumexp(offset) - special.logsumexp((1 - power) * offset)) / power
        return replace(self, exposure_power=power, usual_offset=float(usual))

    def _terms(self, scores: Values, y: Values, variance: Values = 0.0) -> tuple[Values, Values]:
        """The mean number of gamma variables, and y over their scale, averaged over a score."""
        xp, rising, falling = namespace(scores), 2 - self.power, self.power - 1

        def mean_power(exponent: Values) -> Values:
            logs = exponent * (scores - xp.log(self.typical)) + exponent**2 * variance / 2
            return xp.exp(xp.minimum(logs, _LARGEST_EXPONENT)) / self.variation**2

        return mean_power(rising) / rising, y / self.typical * mean_power(-falling) / falling

    def averaged(
        self, scores: Values, variance: Values, y: Values
    ) -> tuple[Values, Values, Values]:
        rate, scaled = self._terms(scores, y, variance)
        return rate + scaled - self._log_normaliser(y), *self._derivatives(rate, scaled)

    def _derivatives(self, rate: Values, scaled: Values) -> tuple[Values, Values]:
        rising, falling = 2 - self.power, self.power - 1
        return rising * rate - falling * scaled, rising**2 * rate + falling**2 * scaled

    def loss(self, scores: Values, y: Values) -> Values:
        return sum(self._terms(scores, y)) - self._log_normaliser(y)

    def derivatives(self, scores: Values, y: Values) -> tuple[Values, HessianVectorProduct]:
        gradient, curvature = self._derivatives(*self._terms(scores, y))
        return gradient, lambda change: curvature[..., None] * change

    def _log_normaliser(self, y: Values) -> Values:
        """The part of the log density that does not depend on the mean."""
        xp, rising = namespace(y), 2 - self.power
        logs = xp.log(xp.where(y > 0, y, self.typical))
        log_mode = rising * (logs - xp.log(self.typical)) - xp.log(self.variation**2 * rising)
        if xp is np and y.size > _TABULATED:
            grid = np.linspace(log_mode.min(), log_mode.max(), _TABULATED)
            rest = np.interp(log_mode, grid, self._log_series(grid))
        else:
            rest = self._log_series(log_mode)
        return xp.where(y > 0, rest + xp.exp(log_mode) / (self.power - 1) - logs, 0)

    def _log_series(self, log_mode: Values) -> Values:
        """Dunn and Smyth's (2005) sum over the number of gamma variables, less its leading order.

        Its terms form a bell about the mode. A wide bell is summed in strides of one deviation.
        """
        xp, shape = namespace(log_mode), (2 - self.power) / (self.power - 1)
        log_mode, mode = log_mode[..., None], xp.exp(log_mode[..., None])
        stride = xp.maximum(xp.floor(xp.sqrt(mode / (1 + shape))), 1)
        j = xp.maximum(xp.round(mode) - (_TERMS // 2 - 1) * stride, 1) + stride * np.arange(_TERMS)
        terms = j * ((1 + shape) * log_mode + shape * xp.log(shape)) - (1 + shape) * mode
        terms += xp.log(stride) - log_gamma(j + 1) - log_gamma(j * shape)
        return special_functions(terms).logsumexp(terms, axis=-1)

    def deviance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """At a power of 1.5, so that all models are compared alike."""
        root = np.exp(scores / 2)
        return 4 * (np.sqrt(y) - root) ** 2 / root

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        """Of a new label. A sum of two or more gamma variables is matched by its moments."""
        mean, widening = np.swapaxes([*map(self._at_nodes, parts)], 0, 1)
        rate = self._terms(np.log(mean), 0)[0].clip(1e-9)
        # The squared coefficient of variation of one gamma variable, which takes the widening.
        squared_cv = widening / (2 - self.power) + rate * (widening - 1) - 1
        none, one, several = np.exp(-rate), rate * np.exp(-rate), special.gammainc(2, rate)
        count = -rate * np.expm1(-rate) / several
        variance = np.maximum(rate**2 / several + count - count**2, 0) + count * squared_cv

        gammas = mean / rate, none, one, several, squared_cv, count, variance
        high = np.log(mean.max(axis=(0, 2)) / (1 - level))  # by Markov's inequality
        is_zero = mixed(mixture_weights, none @ NODE_SHARES) >= level
        bracket = high - 50 * ~is_zero, high
        return ~is_zero * np.exp(mixture_quantile(_cdf, gammas, mixture_weights, level, bracket))

    def information(self, expected: np.ndarray) -> np.ndarray:
        return (expected / self.typical) ** (2 - self.power) / self.variation**2

    def draw(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rate, per_unit = self._terms(
            np.minimum(scores, self.highest + _LARGEST_EXPONENT, dtype=float), 1
        )
        count = rng.poisson(np.minimum(rate, 1e15))
        return rng.gamma(count * (2 - self.power) / (self.power - 1)) / per_unit

    def start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray) -> Start:
        """The first variation is enough to explain the zeros. With less, tasks would have to."""
        typical = float(rounded(np.average(y, weights=weight))) or 1.0
        nonzero = np.average(y > 0, weights=weight) or 1.0
        variation = float(np.clip(((2 - self.power) * nonzero) ** -0.5, *_VARIATIONS))
        family = replace(self, typical=typical, variation=variation)
        return family._start(y, offset, weight, small=typical / 10)

    def refitted(self, residuals: Residuals) -> "Amount":
        """A step in the variation, and one in the odds (power - 1) / (2 - power)."""
        y, centre, variance, weight, *_ = thinned(residuals)

        def at(variation: float, odds: float) -> Amount:
            return replace(self, variation=variation, power=1 + odds / (1 + odds))

        def cost(variation: float, odds: float) -> float:
            return weight @ at(variation, odds).averaged(centre, variance, y)[0]

        odds, *ends = ((power - 1) / (2 - power) for power in (self.power, *POWERS))
        variation = likelier(lambda value: cost(value, odds), self.variation, *_VARIATIONS)
        return at(variation, likelier(lambda value: cost(variation, value), odds, *ends))


def _cdf(log_point: np.ndarray, *gammas: np.ndarray) -> np.ndarray:
    """Of no gamma variable, one or several, averaged over the nodes."""
    mean_of_one, none, one, several, squared_cv, count, variance = gammas
    point = np.exp(log_point)[:, None] / mean_of_one
    below = none + one * special.gammainc(1 / squared_cv, point / squared_cv)
    below += several * special.gammainc(count**2 / variance, point * count / variance)
    return below @ NODE_SHARES
