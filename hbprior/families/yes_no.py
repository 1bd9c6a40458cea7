"""Two classes: p(y = 1) = 1 / (1 + exp(-score))."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from hbprior.families.family import (
    ClassFamily,
    HessianVectorProduct,
    Scores,
    Values,
    namespace,
    special_functions,
)
from hbprior.families.quantiles import normal_quantile

# The logistic function as a mixture of normal distribution functions, Σₖ shareₖ Φ(slopeₖ x),
# good to 5e-5 (Monahan and Stefanski 1992). Each term has an exact Gaussian average.
_SHARES = np.array([0.252201578098282, 0.585225059235736, 0.162573362665982])
_SLOPES = np.array([0.907930837449693, 0.577787276140136, 0.364037729479770])


@dataclass(frozen=True)
class YesNo(ClassFamily):
    """A label is 0 or 1, or the share of ones among several rows that are alike."""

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
        xp, size = namespace(scores), namespace(scores).abs(scores)
        widths = xp.sqrt(variance[..., None] + _SLOPES**-2)
        probits = size[..., None] / widths
        rarer = special_functions(scores).ndtr(-probits) @ _SHARES
        density = xp.exp(-(probits**2) / 2) / np.sqrt(2 * np.pi)
        is_rarer = xp.where(scores > 0, 1 - y, y)
        loss = (density * widths) @ _SHARES + size * (is_rarer - rarer)
        return loss, xp.where(scores > 0, 1, -1) * (is_rarer - rarer), (density / widths) @ _SHARES

    def expected(self, scores: Scores) -> np.ndarray:
        if scores.variance is None:
            return special.expit(np.hstack([-scores.centre, scores.centre]))
        probits = scores.centre * _SLOPES / np.sqrt(1 + _SLOPES**2 * scores.variance)
        return np.column_stack([special.ndtr(-probits) @ _SHARES, special.ndtr(probits) @ _SHARES])

    def link(self, expected: np.ndarray) -> np.ndarray:
        return np.diff(np.log(np.maximum(expected, 1e-300)))

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        """Of the probability of a yes."""
        centres, variances = np.swapaxes([(part.centre, part.variance) for part in parts], 0, 1)
        return special.expit(normal_quantile(centres, variances, mixture_weights, level))[:, 0]

    def information(self, expected: np.ndarray) -> np.ndarray:
        return expected.prod(axis=1)

    def counts(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.bincount(y, weight, 2)

    def draw(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.random(scores.shape, np.float32) < special.expit(scores)


YES_NO = YesNo()
