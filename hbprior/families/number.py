"""A number: label = score + normal noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from hbprior.families.family import (
    Family,
    HessianVectorProduct,
    Noise,
    Residuals,
    Scores,
    Start,
    Values,
    namespace,
)
from hbprior.families.noise import DEGREES_RANGE, RobustWeights, log_ratio
from hbprior.families.quantiles import mixture_quantile

CERTAIN = 1e9  # degrees of freedom at which every task has the same noise
_ORDINARY = 0.98  # the share of old labels that are surely no outliers
_QUIETEST = 0.1  # of a typical variance: tasks with next to no noise must not set the usual one
UNITS_IN_A_DEVIATION = 3
_FAR_DEGREES = 0.1
_ENOUGH_FOR_A_SCALE, _LONGEST_RATING, _PILE = 50, 10, 0.03
_LOPSIDED = 1.4  # how much longer one tail of the ordinary errors must be, for them to be skewed
# In steps between neighbouring errors' logs: the gap that parts outliers from the rest, and the
# room that is left above the largest of the rest.
_ISOLATED, _HEADROOM = 6, 2


@dataclass(frozen=True)
class Number(Family):
    """A task's noise is about `variance`, as surely as if `degrees_of_freedom` errors had shown it.

    Errors up to a few times `tail` are ordinary. With no `tail`, none is an outlier. For a
    task in other units, `far_degrees` stands in for `degrees_of_freedom`, or if all tasks share one
    noise, the variance is `far_variances` times that. The outliers' fields are `RobustWeights`'s.
    If the old labels kept to a scale, `lowest` and `highest` are its ends, for a warning.
    """

    outcome = "number"
    noun = "a number"
    is_curved = False
    variance: float = 1.0
    degrees_of_freedom: float = 10.0
    tail: float = 1.0
    far_degrees: float = CERTAIN
    far_variances: float = 100.0
    outlier_deviations: float = 5.0
    outlier_share: float = 1e-3
    outlier_spread: float = 10.0
    lowest: float | None = None
    highest: float | None = None

    @property
    def robust(self) -> RobustWeights | None:
        if self.degrees_of_freedom >= CERTAIN and not self.tail:
            return None
        outliers = self.outlier_deviations, self.outlier_share, self.outlier_spread
        return RobustWeights(Noise(self.variance, self.degrees_of_freedom), self.tail, *outliers)

    def plain(self) -> "Number":
        return replace(self, degrees_of_freedom=CERTAIN, tail=0.0, far_degrees=CERTAIN)

    def simpler(self, learned: Family, offset: np.ndarray) -> "Number | None":
        """With skewed labels the noisy tasks are the high ones, and must not count for less."""
        return (
            replace(self, degrees_of_freedom=CERTAIN) if self.degrees_of_freedom < CERTAIN else None
        )

    def in_other_units(self) -> "Number":
        if self.degrees_of_freedom >= CERTAIN > self.far_degrees:
            # Or every quiet task would seem to be one.
            return replace(
                self, variance=self.far_variances * self.variance, degrees_of_freedom=2.0
            )
        return replace(self, degrees_of_freedom=min(self.degrees_of_freedom, self.far_degrees))

    def averaged(
        self, scores: Values, variance: Values, y: Values
    ) -> tuple[Values, Values, Values]:
        precision = np.full(scores.shape, 1 / self.variance)
        return self.loss(scores, y) + precision * variance / 2, precision * (scores - y), precision

    def loss(self, scores: Values, y: Values) -> Values:
        constant = namespace(scores).log(2 * np.pi * self.variance)
        return ((y - scores) ** 2 / self.variance + constant) / 2

    def derivatives(self, scores: Values, y: Values) -> tuple[Values, HessianVectorProduct]:
        return (scores - y) / self.variance, lambda change: change / self.variance

    def deviance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (y - scores) ** 2

    def expected(self, scores: Scores) -> np.ndarray:
        return scores.centre[:, 0]

    def link(self, expected: np.ndarray) -> np.ndarray:
        return expected[:, None]

    def noise_of(self, scores: Scores) -> Noise:
        """At each row."""
        variance, degrees = scores.noise or Noise(self.variance, self.degrees_of_freedom)
        scale = 1 if scores.noise_scale is None else scores.noise_scale
        return Noise(variance * scale**2, degrees)

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        """Of a new label. Each part is Student's t, with Satterthwaite's degrees of freedom."""
        by_component = []
        for part in parts:
            variance, degrees_of_freedom = self.noise_of(part)
            total = part.variance + variance
            by_component.append(
                (part.centre, np.sqrt(total), degrees_of_freedom * (total / variance) ** 2)
            )
        centres, scales, freedom = np.swapaxes(by_component, 0, 1)[..., 0]
        ends = centres + scales * special.stdtrit(freedom, level)

        def cdf(point: np.ndarray, *student: np.ndarray) -> np.ndarray:
            centre, scale, degrees_of_freedom = student
            return special.stdtr(degrees_of_freedom, (point - centre) / scale)

        bracket = ends.min(axis=0), ends.max(axis=0)
        return mixture_quantile(cdf, (centres, scales, freedom), mixture_weights, level, bracket)

    def information(self, expected: np.ndarray) -> np.ndarray:
        return np.full(len(expected), 1 / self.variance)

    def draw(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(scores, np.sqrt(self.variance))

    def start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray) -> Start:
        values, ends = y - offset, [1 - _ORDINARY, _ORDINARY]
        low, high = np.quantile(values, ends, weights=weight, method="inverted_cdf")
        # Where nearly all labels are the same, the rest are the signal and not slips.
        has_outliers = bool(self.tail and high > low)
        if has_outliers:
            values = values.clip(2 * low - high, 2 * high - low)
        centre = float(np.average(values, weights=weight))
        spread = _spread(values, weight)
        family = replace(
            self, variance=spread**2 / 2, tail=spread * has_outliers, far_degrees=_FAR_DEGREES
        )
        return Start(replace(family, **_scale_of(y)), centre, spread / UNITS_IN_A_DEVIATION)

    def refitted(self, residuals: Residuals) -> "Number":
        """By each task's squared errors, over the degrees of freedom that its fit left them."""
        y, centre, variance, weight, inlier, precision, task = residuals
        errors, counted = y - centre, weight * inlier
        squares = np.bincount(task, counted * errors**2)
        free = np.maximum(1 - variance * precision / self.variance, 1e-3)
        n_free = np.bincount(task, counted * free)
        # Rounding error is noise too, and a perfect fit must not divide by zero.
        least = 1e-8 * _spread(y, counted) ** 2 + 1e-3 * self.variance
        pooled = float(max(squares.sum() / n_free.sum(), least))
        usual = Noise(pooled, self.degrees_of_freedom)
        if self.degrees_of_freedom < CERTAIN:
            typical = np.quantile((squares / n_free.clip(1e-9))[n_free > 0], 0.75)
            quietest = max(_QUIETEST * min(typical, pooled), least)
            usual = _likeliest_noise(np.maximum(squares, quietest * n_free), n_free, pooled)
        tail = self.tail and max(
            _tail(errors / np.sqrt(free), weight, self.outlier_deviations), float(np.sqrt(least))
        )
        return replace(
            self,
            variance=float(usual.variance),
            degrees_of_freedom=float(usual.degrees_of_freedom),
            tail=tail,
        )


def _scale_of(y: np.ndarray) -> dict[str, Any]:
    """An end at which labels pile up is the scale's. So are both ends of a rating."""
    is_rating = len(y) >= _ENOUGH_FOR_A_SCALE and np.ptp(y) <= _LONGEST_RATING and not (y % 1).any()
    pile = max(_PILE * len(y), _ENOUGH_FOR_A_SCALE / 5)
    ends = {"lowest": float(y.min()), "highest": float(y.max())}
    return {
        name: end
        for name, end in ends.items()
        if np.ptp(y) and (is_rating or np.sum(y == end) >= pile)
    }


def _spread(values: np.ndarray, weight: np.ndarray) -> float:
    """The standard deviation. Constant values have only their size to go by."""
    centre = float(np.average(values, weights=weight))
    spread = float(np.sqrt(np.average((values - centre) ** 2, weights=weight)))
    return spread if spread > 1e-12 * abs(centre) else abs(centre) or 1.0


def _tail(errors: np.ndarray, weight: np.ndarray, deviations: float) -> float:
    """The scale of large but ordinary errors: a normal one's, unless the errors are skewed.

    Then only those that stand far apart from all the others are outliers. How far is judged by
    the spacing of the largest ones, which is Hill's (1975) tail index.
    """

    def quantile(values: np.ndarray, level: float) -> float:
        return float(np.quantile(values, level, weights=weight, method="inverted_cdf"))

    normal = quantile(np.abs(errors), _ORDINARY) / special.ndtri((1 + _ORDINARY) / 2)
    sides = [quantile(signed, _ORDINARY) - quantile(signed, 0.5) for signed in (errors, -errors)]
    if max(sides) <= _LOPSIDED * min(sides):
        return normal
    largest = np.log(-np.sort(-np.abs(errors))[: max(len(errors) // 20, 12)] + 1e-300)
    gaps = -np.diff(largest, append=largest[-1])
    index = np.median(gaps * np.arange(1, len(gaps) + 1)) / np.log(2)
    suspects = gaps[: 1 + int((1 - _ORDINARY) * len(errors))]
    n_outliers = max(np.flatnonzero(suspects > _ISOLATED * index), default=-1) + 1
    return max(normal, float(np.exp(largest[n_outliers] + _HEADROOM * index)) / deviations)


def _likeliest_noise(squares: np.ndarray, n_free: np.ndarray, pooled: float) -> Noise:
    """Over a grid of degrees of freedom, with a fixed-point iteration for the variance at each."""
    degrees = np.geomspace(*DEGREES_RANGE, 16)[:, None]
    variance, degrees_after = np.full_like(degrees, pooled), degrees + n_free

    def given_errors(usual_variance: np.ndarray) -> Noise:
        return Noise((degrees * usual_variance + squares) / degrees_after, degrees_after)

    for _ in range(12):
        seen = squares / (given_errors(variance).variance * degrees_after)
        variance = variance * seen.sum(axis=1, keepdims=True)
        variance /= (n_free / degrees_after).sum(axis=1, keepdims=True)
    best = log_ratio(Noise(variance, degrees), given_errors(variance)).sum(axis=1).argmax()
    return Noise(variance[best, 0], degrees[best, 0])
