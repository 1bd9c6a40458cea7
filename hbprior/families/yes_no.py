"""Two classes: p(y = 1) = 1 / (1 + exp(-score))."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from hbprior.families.family import (
    ClassFamily,
    HessianVectorProduct,
    Scores,
    Values,
    moments_of,
    namespace,
)
from hbprior.families.quantiles import normal_quantile

# The logistic function as a mixture of normal distribution functions, Σₖ shareₖ Φ(slopeₖ x),
# good to 5e-5 (Monahan and Stefanski 1992). Each term has an exact Gaussian average.
_SHARES = np.array([0.252201578098282, 0.585225059235736, 0.162573362665982])
_SLOPES = np.array([0.907930837449693, 0.577787276140136, 0.364037729479770])
_TAIL_SHARES = _SHARES * np.exp(_SLOPES**-2 / 2)


@dataclass(frozen=True)
class YesNo(ClassFamily):
    """A label is 0 or 1, or the share of ones among several rows that are alike.

    An error of 5e-5 would swamp a rare class. But σ(x) = eˣ σ(-x), so the mean of σ over N(m, v)
    is exp(m + v/2) times its mean over N(-m - v, v), which is not small. If it `reflects` the tail
    in that way, the error is relative.
    """

    reflects: bool = field(default=False, metadata={"static": True})

    def loss(self, scores: Values, y: Values) -> Values:
        # Each term is non-negative, so tiny losses on separable data keep their digits.
        xp = namespace(scores)
        above, below = xp.maximum(scores, 0), xp.maximum(-scores, 0)
        return y * below + (1 - y) * above + xp.log1p(xp.exp(-above - below))

    def derivatives(self, scores: Values, y: Values) -> tuple[Values, HessianVectorProduct]:
        """p - y and p(1 - p)."""
        xp = namespace(scores)
        odds = xp.exp(-xp.abs(scores))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        gradient = xp.where(scores > 0, (1 - y) - rarer, rarer - y)
        return gradient, lambda change: (rarer * likelier)[..., None] * change

    def averaged(
        self, scores: Values, variance: Values, y: Values
    ) -> tuple[Values, Values, Values]:
        """In closed form, from the rarer class's side so that small losses keep their digits."""
        size = np.abs(scores)
        is_reflected, factor, probits, widths = self._probits(-size, variance)
        chance = special.ndtr(probits) @ _SHARES
        density = np.exp(-(probits**2) / 2) / np.sqrt(2 * np.pi)
        slope = (density / widths) @ _SHARES
        rarer, curvature = factor * chance, factor * np.where(is_reflected, chance - slope, slope)

        # The commoner class's loss is the integral of the rarer one's chance over the score.
        beyond = special.ndtr(-(size[..., None] + _SLOPES**-2) / widths) @ _TAIL_SHARES
        loss = np.where(is_reflected, rarer + beyond, (density * widths) @ _SHARES - size * rarer)
        is_rarer = np.where(scores > 0, 1 - y, y)
        return loss + size * is_rarer, np.where(scores > 0, 1, -1) * (is_rarer - rarer), curvature

    def _probits(self, centre: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        """Which rows are reflected, and by what factor; and each term's probit and width."""
        log_mean_odds = centre + variance / 2
        is_reflected = self.reflects & (log_mean_odds < 0)
        widths = np.sqrt(variance[..., None] + _SLOPES**-2)
        probits = np.where(is_reflected, -centre - variance, centre)[..., None] / widths
        return is_reflected, np.exp(np.where(is_reflected, log_mean_odds, 0)), probits, widths

    def expected(self, scores: Scores) -> np.ndarray:
        if scores.variance is None:
            return special.expit(np.hstack([-scores.centre, scores.centre]))
        _, factor, probits, _ = self._probits(-np.abs(scores.centre), scores.variance)
        rarer = factor * (special.ndtr(probits) @ _SHARES)
        return np.where(np.hstack([scores.centre > 0, scores.centre <= 0]), rarer, 1 - rarer)

    def link(self, expected: np.ndarray) -> np.ndarray:
        return np.diff(np.log(np.maximum(expected, 1e-300)))

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        """Of the probability of a yes."""
        centres, variances = moments_of(parts)
        return special.expit(normal_quantile(centres, variances, mixture_weights, level))[:, 0]

    def information(self, expected: np.ndarray) -> np.ndarray:
        return expected.prod(axis=1)

    def counts(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.bincount(y, weight, 2)

    def draw(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.random(scores.shape, np.float32) < special.expit(scores)


YES_NO = YesNo(reflects=True)
