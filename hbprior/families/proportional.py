"""A positive number that moves in proportion to its size: its log is a `Number`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hbprior.families.family import Family, Scores, Start, rounded
from hbprior.families.number import Number

_MOST_ZEROS = 0.1  # of the labels. With more, the log would be about which of them are zero
_SMALL = 0.02  # the quantile of the positive labels that is added to all, if there are zeros
_NEGLIGIBLE = 0.01  # of that, which is added if there are none, in case a zero comes later


@dataclass(frozen=True)
class Proportional(Number):
    """log(label + `shift`) = score + normal noise.

    The mean of a very wide log-normal is all in a tail that no old task has shown, so a variance
    counts toward it up to `largest_variance`.
    """

    noun = "a number that moves in proportion to its size"
    shift: float = 0.0
    largest_variance: float = 2.0

    @classmethod
    def instead_of(cls, family: Family, y: np.ndarray) -> "Proportional | None":
        """If the `family` is a number, and these labels allow a log."""
        if type(family) is not Number or y.min() < 0 or np.mean(y == 0) > _MOST_ZEROS:
            return None
        small = np.quantile(y[y > 0], _SMALL) * (_NEGLIGIBLE if y.min() > 0 else 1)
        return cls(**vars(family), shift=float(rounded(small, 1)))

    @property
    def has_log_link(self) -> bool:
        return True

    def faults(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"zero or more, as all the old ones were (or else learn the prior again)": y < 0}

    def as_score(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(y, 0) + self.shift)

    def as_label(self, scores: np.ndarray) -> np.ndarray:
        return np.maximum(np.exp(scores.clip(max=300)) - self.shift, 0)

    def as_compared(self, y: np.ndarray | None = None) -> Number:
        return Number(self.variance * (1.0 if y is None else np.median(y) + self.shift) ** 2)

    def start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray) -> Start:
        start = super().start(self.as_score(y), offset, weight)
        assert isinstance(start.family, Number)
        return start._replace(family=replace(start.family, lowest=None, highest=None))

    def mean_at(self, scores: Scores, variance: np.ndarray | float) -> np.ndarray:
        return self.as_label(scores.centre + np.minimum(variance, self.largest_variance) / 2)

    def expected(self, scores: Scores) -> np.ndarray:
        if scores.variance is None:
            return self.as_label(scores.centre[:, 0])
        return self.mean_at(scores, scores.variance + self.noise_of(scores).variance)[:, 0]

    def link(self, expected: np.ndarray) -> np.ndarray:
        return self.as_score(expected)[:, None]

    def deviance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (y - self.as_label(scores)) ** 2

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        return self.as_label(super().quantile(parts, mixture_weights, level))

    def draw(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.as_label(super().draw(scores, y, rng))
