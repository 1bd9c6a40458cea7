"""A number: label = score + normal noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from hbprior.model.families.noise import Weigher, log_ratio
from hbprior.model.family import (
    Curve,
    Family,
    Noise,
    Parameter,
    Residuals,
    Scores,
    Start,
    Values,
    bisect,
    mixed,
    namespace,
)

CERTAIN = 1e9  # a worth at which every task has the same noise
_WORTH_RANGE = 2.5, 50.0
_ORDINARY = 0.98  # the share of old labels that are surely not wild
_QUIETEST = 0.1  # of the pooled variance: tasks with next to no noise must not set the usual one
UNITS_IN_A_DEVIATION = 3


@dataclass(frozen=True)
class Number(Family):
    """A task's noise is about `variance`, as surely as if `worth` errors had shown it.

    Errors up to a few times `tail` are ordinary. With no `tail`, no label is ever wild.
    """

    outcome = "number"
    score_name = "label"
    is_curved = False
    variance: float = 1.0
    worth: float = 10.0
    tail: float = 1.0

    @property
    def weigher(self) -> Weigher | None:
        is_plain = self.worth >= CERTAIN and not self.tail
        return None if is_plain else Weigher(Noise(self.variance, self.worth), self.tail)

    @property
    def facts(self) -> dict[str, Any]:
        return {"noise": float(np.sqrt(self.variance))}

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {"noise": Parameter(self.variance**0.5, in_score_units=True)}

    def with_parameters(self, values: Mapping[str, Values]) -> "Number":
        return replace(self, variance=values["noise"] ** 2)

    def score_unit(self, start: Start) -> float:
        """The labels' standard deviation."""
        return UNITS_IN_A_DEVIATION * start.unit

    @property
    def normal_variance(self) -> Values:
        return self.variance

    def plain(self) -> "Number":
        return Number(self.variance, CERTAIN, 0.0)

    def loss(self, scores: Values, y: Values) -> Values:
        constant = namespace(scores).log(2 * np.pi * self.variance)
        return ((y - scores) ** 2 / self.variance + constant) / 2

    def derivatives(self, scores: Values, y: Values) -> tuple[Values, Curve]:
        return (scores - y) / self.variance, lambda change: change / self.variance

    def deviance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (y - scores) ** 2

    def expected(self, scores: Scores) -> np.ndarray:
        return scores.centre[:, 0]

    def link(self, expected: np.ndarray) -> np.ndarray:
        return expected[:, None]

    def quantile(self, parts: Sequence[Scores], shares: np.ndarray, level: float) -> np.ndarray:
        """Of a new label. Each part is Student's t, with Satterthwaite's degrees of freedom."""
        each = []
        for part in parts:
            variance, worth = part.noise or Noise(self.variance, self.worth)
            total = part.variance + variance
            each.append((part.centre, np.sqrt(total), worth * (total / variance) ** 2))
        centres, scales, degrees = np.swapaxes(each, 0, 1)[..., 0]
        ends = centres + scales * special.stdtrit(degrees, level)

        def mass_below(point: np.ndarray) -> np.ndarray:
            return mixed(shares, special.stdtr(degrees, (point - centres) / scales))

        return bisect(mass_below, level, ends.min(axis=0), ends.max(axis=0))

    def information(self, expected: np.ndarray) -> np.ndarray:
        return np.full(len(expected), 1 / self.variance)

    def draw(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(scores, np.sqrt(self.variance))

    def start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray) -> Start:
        values, ends = y - offset, [1 - _ORDINARY, _ORDINARY]
        low, high = np.quantile(values, ends, weights=weight, method="inverted_cdf")
        # Where nearly all labels are the same, the rest are the signal and not slips.
        has_wild = bool(self.tail and high > low)
        if has_wild:
            values = values.clip(2 * low - high, 2 * high - low)
        centre = float(np.average(values, weights=weight))
        spread = float(np.sqrt(np.average((values - centre) ** 2, weights=weight)))
        spread = spread if spread > 1e-12 * abs(centre) else abs(centre) or 1.0
        family = replace(self, variance=spread**2 / 2, tail=spread * has_wild)
        return Start(family, centre, spread / UNITS_IN_A_DEVIATION)

    def refitted(self, residuals: Residuals) -> "Number":
        """By each task's squared errors, over the degrees of freedom that its fit left them."""
        y, centre, variance, weight, trust, precision, task = residuals
        errors, counted = y - centre, weight * trust
        squares = np.bincount(task, counted * errors**2)
        free = np.maximum(1 - variance * precision / self.variance, 1e-3)
        n_free = np.bincount(task, counted * free)
        # Rounding error is noise too, and a perfect fit must not divide by zero.
        least = 1e-9 * np.average((centre - np.average(centre)) ** 2) + 1e-3 * self.variance
        pooled = float(max(squares.sum() / n_free.sum(), least))
        if self.worth >= CERTAIN:
            return replace(self, variance=pooled)
        sizes = np.abs(errors) / np.sqrt(free)
        tail = np.quantile(sizes, _ORDINARY, weights=weight, method="inverted_cdf")
        tail = max(tail / special.ndtri((1 + _ORDINARY) / 2), np.sqrt(least))
        usual = _likeliest_noise(np.maximum(squares, _QUIETEST * pooled * n_free), n_free, pooled)
        return Number(float(usual.variance), float(usual.worth), float(tail) if self.tail else 0.0)


def _likeliest_noise(squares: np.ndarray, n_free: np.ndarray, pooled: float) -> Noise:
    """Over a grid of worths, with a fixed-point iteration for the variance at each."""
    worth = np.geomspace(*_WORTH_RANGE, 16)[:, None]
    variance = np.full_like(worth, pooled)
    for _ in range(12):
        own = (worth * variance + squares) / (worth + n_free)
        variance = variance * (squares / (own * (worth + n_free))).sum(axis=1, keepdims=True)
        variance /= (n_free / (worth + n_free)).sum(axis=1, keepdims=True)
    after = Noise((worth * variance + squares) / (worth + n_free), worth + n_free)
    best = log_ratio(Noise(variance, worth), after).sum(axis=1).argmax()
    return Noise(variance[best, 0], worth[best, 0])
