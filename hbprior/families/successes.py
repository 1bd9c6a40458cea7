"""Successes among trials: beta-binomial, with a mean share of 1 / (1 + exp(-score))."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from hbprior.families.dispersion import (
    likelier,
    log_rising,
    log_rising_derivatives,
    with_repeats,
)
from hbprior.families.family import (
    NODE_SHARES,
    NODES,
    Family,
    HessianVectorProduct,
    Residuals,
    Scores,
    Start,
    Values,
    log_gamma,
    moments_of,
    namespace,
    rounded,
    special_functions,
)
from hbprior.families.quantiles import mixture_quantile
from hbprior.families.yes_no import YES_NO, YesNo

_LARGEST_SCORE = 100.0
_NEGLIGIBLE = 1e-3  # of the binomial variance


@dataclass(frozen=True)
class Successes(Family):
    """y is the successes and the trials. A row's own rate is beta-distributed about its mean.

    The `overdispersion` is 1 / (α + β) of that distribution, and is learned up to `most`. At 0 the
    successes are binomial. For an interval, the share `on_nodes` of a score's variance is spread
    over quadrature nodes, and the rest widens the distribution at each node. `reflects` is as in
    `YesNo`.
    """

    outcome = "successes"
    noun = "a count of successes"
    parts = ("trials",)
    overdispersion: float = 0.0
    most: float = field(default=10.0, metadata={"static": True})
    typical_trials: float = 1.0
    on_nodes: float = 0.8
    reflects: bool = field(default=False, metadata={"static": True})

    def faults(self, y: np.ndarray) -> dict[str, np.ndarray]:
        is_no_count = (y < 0) | (y % 1 > 0)
        return {
            "a whole number of successes among a whole number of trials": is_no_count.any(axis=1),
            "possible, with more successes than trials": y[:, 0] > y[:, 1],
        }

    def observed(self, y: np.ndarray) -> np.ndarray:
        return y[..., 0] / namespace(y).maximum(y[..., 1], 1)

    def plain(self) -> "Successes":
        return replace(self, overdispersion=0.0, most=0.0)

    @property
    def _is_binomial(self) -> bool:
        """A traced overdispersion may be 0 unseen, and the general formulas then give the same."""
        return not self.most or (isinstance(self.overdispersion, float) and not self.overdispersion)

    def _shares(self, scores: Values) -> tuple[Values, Values, Values]:
        """Of successes and of failures, and α + β."""
        xp, expit = namespace(scores), special_functions(scores).expit
        scores = xp.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE)
        return expit(scores), expit(-scores), 1 / (self.overdispersion + 1e-20)

    def _log_ways(self, y: Values) -> Values:
        successes, trials = y[..., 0], y[..., 1]
        return log_gamma(trials + 1) - log_gamma(successes + 1) - log_gamma(trials - successes + 1)

    def loss(self, scores: Values, y: Values) -> Values:
        successes, trials = y[..., 0], y[..., 1]
        if self._is_binomial:
            return trials * YES_NO.loss(scores, self.observed(y)) - self._log_ways(y)
        p, q, size = self._shares(scores)
        log_numerator = log_rising(size * p, successes) + log_rising(size * q, trials - successes)
        return log_rising(size, trials) - log_numerator - self._log_ways(y)

    def derivatives(self, scores: Values, y: Values) -> tuple[Values, HessianVectorProduct]:
        """Far from its label an overdispersed loss can bend the other way. That counts as flat."""
        successes, trials, (p, q, size) = y[..., 0], y[..., 1], self._shares(scores)
        if self._is_binomial:
            return trials * p - successes, lambda change: (trials * p * q)[..., None] * change
        yes, yes_again = log_rising_derivatives(size * p, successes)
        no, no_again = log_rising_derivatives(size * q, trials - successes)
        curvature = p * q * (yes + no) - q * q * yes_again - p * p * no_again
        curvature = namespace(scores).maximum(curvature, 0)
        return p * no - q * yes, lambda change: curvature[..., None] * change

    def deviance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The binomial's, which does not depend on the overdispersion."""
        share = self.observed(y)
        excess = YES_NO.loss(scores, share) - special.entr(share) - special.entr(1 - share)
        return 2 * y[..., 1] * excess

    def expected(self, scores: Scores) -> np.ndarray:
        return YesNo(self.reflects).expected(scores)[:, 1]

    def link(self, expected: np.ndarray) -> np.ndarray:
        return special.logit(expected.clip(1e-300, 1 - 1e-16))[:, None]

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        """Of the row's own rate: its share of successes among very many trials."""
        if self._is_binomial:
            return YES_NO.quantile(parts, mixture_weights, level)
        centres, variances = moments_of(parts)
        rest = np.minimum((1 - self.on_nodes) * variances, 2)
        p, q, size = self._shares(centres + np.sqrt(self.on_nodes * variances) * NODES)
        size = 1 / (1 / size + p * q * np.expm1(rest))

        def cdf(score: np.ndarray, alpha: np.ndarray, beta: np.ndarray) -> np.ndarray:
            return special.betainc(alpha, beta, special.expit(score)[:, None]) @ NODE_SHARES

        shapes, reach = (size * p, size * q), np.full(p.shape[1], 30.0)
        return special.expit(mixture_quantile(cdf, shapes, mixture_weights, level, (-reach, reach)))

    def information(self, expected: np.ndarray) -> np.ndarray:
        trials = self.typical_trials / (1 + self.overdispersion * (self.typical_trials - 1))
        return trials * expected * (1 - expected)

    def draw(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        p, q, size = self._shares(scores.astype(float))
        rate = p if self._is_binomial else rng.beta(size * p, size * q)
        return np.column_stack([rng.binomial(y[:, 1].astype(int), rate), y[:, 1]])

    def start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray) -> Start:
        successes, trials = weight @ y
        usual_offset = np.average(offset, weights=weight)
        centre = special.logit((successes + 0.5) / (trials + 1)) - usual_offset
        log_odds = special.logit((y[:, 0] + 0.5) / (y[:, 1] + 1)) - offset
        spread = np.sqrt(np.cov(log_odds, aweights=weight, ddof=0) + len(y) / (y[:, 1].sum() + 1))
        family = replace(self, typical_trials=float(rounded(max(np.median(y[:, 1]), 1))))
        return Start(family, float(centre), float(min(spread, 1)))

    def refitted(self, residuals: Residuals) -> "Successes":
        y, centre, variance, weight, *_ = with_repeats(residuals)
        if not self.most or y[:, 1].max(initial=0) <= 1:
            return self
        least, nodes = _NEGLIGIBLE / y[:, 1].max(), centre + np.sqrt(variance) * [[-1], [1]]

        def cost(overdispersion: float) -> float:
            return replace(self, overdispersion=overdispersion).loss(nodes, y).mean(axis=0) @ weight

        likeliest = likelier(cost, self.overdispersion, least, self.most)
        return replace(self, overdispersion=likeliest if likeliest > least else 0.0)
