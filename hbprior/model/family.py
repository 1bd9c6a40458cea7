"""How a label follows from a row's score. The solver, the evidence, the scoring and the sampler
all ask a `Family`, and know no likelihood of their own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import special

# NumPy's arrays or JAX's. Code that takes both gets its functions from `namespace`.
Values: TypeAlias = Any
Curve: TypeAlias = Callable[[Values], Values]


def namespace(values: Values) -> Any:
    return values.__array_namespace__()


class Scores(NamedTuple):
    """A Gaussian over each row's scores. `centre` is (rows, scores).

    `variance` is a column, or for many classes (rows, classes, classes): that of each difference
    between two scores. It is None where only the centre counts.
    """

    centre: np.ndarray
    variance: np.ndarray | None = None


class Family(ABC):
    """A frozen dataclass, which JAX takes as a tree of its fields.

    `loss` and `derivatives` take one score a row, or where there are several a last axis of them.
    """

    @property
    def n_scores(self) -> int:
        return 1

    @abstractmethod
    def loss(self, scores: Values, y: Values) -> Values:
        """-log p(y | scores), for each row."""

    @abstractmethod
    def derivatives(self, scores: Values, y: Values) -> tuple[Values, Curve]:
        """The loss's slope, and a function that multiplies by its curvature.

        That function takes changes to the scores, with one more axis to list them.
        """

    @abstractmethod
    def expected(self, scores: Scores) -> np.ndarray:
        """The prediction for each row: for classes, the probability of each."""

    @abstractmethod
    def link(self, expected: np.ndarray) -> np.ndarray:
        """The scores that would give that prediction if they were certain."""

    @abstractmethod
    def quantile(self, parts: Sequence[Scores], shares: np.ndarray, level: float) -> np.ndarray:
        """One end of an interval, under a mixture of `parts`."""

    @abstractmethod
    def information(self, expected: np.ndarray) -> np.ndarray:
        """How much each row's label would tell about its score: the expected curvature."""

    @abstractmethod
    def counts(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """All that a belief may know of the labels: how many there are of each class."""


def normal_quantile(
    centres: np.ndarray, variances: np.ndarray, shares: np.ndarray, level: float
) -> np.ndarray:
    """The quantile of a mixture of normal distributions, whose components lie along axis 0."""
    deviations = np.sqrt(np.maximum(variances, 1e-300))
    each = centres + special.ndtri(level) * deviations

    def mass_below(point: np.ndarray) -> np.ndarray:
        return np.tensordot(shares, special.ndtr((point - centres) / deviations), 1)

    # A mixture's quantile lies between those of its components.
    return bisect(mass_below, level, each.min(axis=0), each.max(axis=0))


def bisect(
    rising: Callable[[np.ndarray], np.ndarray], level: float, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    for _ in range(40 if (high > low).any() else 0):
        middle = (low + high) / 2
        below = rising(middle) < level
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2
