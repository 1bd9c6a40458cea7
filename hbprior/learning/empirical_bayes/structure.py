"""Forms for Σ, each with a fixed-point step up the evidence and a penalty for its complexity.

With M = Σₜ ggᵀ and J = Σₜ Jₜ, the evidence is stationary where M = J. The steps multiply by their
ratio, as in MacKay (1992), which is far faster than EM when each task says little.
An intercept is never shrunk toward the slopes.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

# Weak hyperpriors, each as a guess for standardised features and its size in tasks.
_SLOPE_VARIANCE, _INTERCEPT_VARIANCE, _PRIOR_SIZE = 0.1, 1.0, 1.0
_COMMON_PRIOR_SIZE = 4.0
_SHRINKAGE_RANGE = 2.0, 1e7
_NO_SHRINKAGE = 1e-3  # but enough to keep Σ positive definite
_MOMENTUM, _CREEPING = 0.7, 0.2


class Gradient(NamedTuple):
    scatter: np.ndarray
    information: np.ndarray
    n_tasks: int


@dataclass(frozen=True, eq=False)
class Factored:
    """Σ = diag(`diagonal`) + FFᵀ, with the slopes' variances shrunk toward their common value."""

    diagonal: np.ndarray
    factor: np.ndarray
    is_slope: np.ndarray
    last_move: np.ndarray | float = 0.0
    rate: np.ndarray | float = 0.5
    last_stretch: np.ndarray | float = 0.0

    @classmethod
    def guess(cls, is_slope: np.ndarray) -> "Factored":
        width = len(is_slope)
        diagonal = np.where(is_slope, min(_SLOPE_VARIANCE, 2 / width), _INTERCEPT_VARIANCE)
        return cls(diagonal, np.empty((width, 0)), is_slope)

    @property
    def matrix(self) -> np.ndarray:
        return np.diag(self.diagonal) + self.factor @ self.factor.T

    @property
    def rank(self) -> int:
        return self.factor.shape[1]

    def step(self, gradient: Gradient) -> "Factored":
        seen = self.diagonal * np.diag(gradient.scatter)
        expected = self.diagonal * np.diag(gradient.information)
        slopes = self.is_slope
        common = 1 / np.mean(1 / self.diagonal[slopes]) if slopes.any() else _SLOPE_VARIANCE
        # All slopes move together first: each alone may say too little to move their common value.
        growth = _ratio(seen[slopes].sum(), expected[slopes].sum(), _SLOPE_VARIANCE / common)
        own = _ratio(seen / growth, expected, common / self.diagonal, _COMMON_PRIOR_SIZE)
        intercept = _ratio(seen, expected, _INTERCEPT_VARIANCE / self.diagonal)
        # A variance that the tasks say little about creeps, so it gathers momentum.
        stretch = np.log(np.where(slopes, growth * own, intercept).clip(1e-3, 1e3))
        is_steady = (stretch * self.last_stretch > 0) & (np.abs(stretch) < _CREEPING)
        stretch += _MOMENTUM * is_steady * np.clip(self.last_stretch, -2 * _CREEPING, 2 * _CREEPING)
        diagonal = self.diagonal * np.exp(stretch)
        # Halfway, since the whole step would swing from side to side, as in Heron's square root.
        target = linalg.solve(self._resistance(gradient), gradient.scatter @ self.factor)
        move = target - self.factor
        # Where one task holds most of what is known of a weight, even that swings ever wider.
        rate = np.where(move * self.last_move < -(self.last_move**2) / 2, self.rate / 3, self.rate)
        return Factored(diagonal, self.factor + rate * move, slopes, move, rate, stretch)

    def with_more_factors(self, gradient: Gradient) -> tuple["Factored", float]:
        """With the directions in which tasks vary most beyond Σ and that pay, and their gain."""
        width, n_tasks = len(self.diagonal), gradient.n_tasks
        if (room := min(width // 2, n_tasks // 4, 2 * self.rank + 2) - self.rank) < 1:
            return self, 0.0
        excess, directions = linalg.eigh(
            gradient.scatter, self._resistance(gradient), subset_by_index=[width - room, width - 1]
        )
        excess = excess.clip(1)
        columns = directions * np.sqrt(n_tasks * (excess - 1))
        each = (columns / np.sqrt(excess)).T[..., None]
        penalties = [replace(self, factor=it).penalty(gradient) for it in each]
        gains = n_tasks / 2 * (excess - 1 - np.log(excess)) - penalties
        factor = np.hstack([self.factor, columns[:, gains > 0]])
        richer = replace(self, factor=factor, last_move=0.0, rate=Factored.rate)
        return richer, gains.clip(0).sum()

    def penalty(self, gradient: Gradient) -> float:
        """The Occam factor of F, in nats: how far the tasks narrow each loading from its prior."""
        reliability = np.einsum("dr,de,er->r", self.factor, gradient.information, self.factor)
        informed = self.diagonal * np.diag(gradient.information)
        narrowing = np.log1p(np.outer(informed, reliability / gradient.n_tasks)).sum()
        return (narrowing + (self.factor.T**2 / self.diagonal).sum()) / 2

    def _resistance(self, gradient: Gradient) -> np.ndarray:
        return gradient.information + np.diag(1 / self.diagonal)


@dataclass(frozen=True, eq=False)
class Shrunk:
    """A full Σ, shrunk toward `target` as if by `shrinkage` more tasks. The evidence sets that."""

    matrix: np.ndarray
    target: Factored
    shrinkage: float

    @classmethod
    def unstructured(cls, guess: Factored) -> "Shrunk":
        """Never shrunk, so that it ends at the REML estimate."""
        return cls(guess.matrix, guess, _NO_SHRINKAGE)

    @classmethod
    def around(cls, target: Factored) -> "Shrunk":
        return cls(target.matrix, target, 2.0 * len(target.diagonal))

    def step(self, gradient: Gradient) -> "Shrunk":
        root = np.linalg.cholesky(self.matrix)
        reliabilities, axes = np.linalg.eigh(root.T @ gradient.information @ root)
        root = root @ axes
        unroot = np.linalg.inv(root)
        seen = (
            root.T @ gradient.scatter @ root
            + self.shrinkage * unroot @ self.target.matrix @ unroot.T
        )
        root = root / np.sqrt(reliabilities + self.shrinkage)
        matrix = root @ seen @ root.T
        moved = replace(self, matrix=(matrix + matrix.T) / 2)

        if self.shrinkage == _NO_SHRINKAGE:
            return moved
        informed = self._entry_information(reliabilities, gradient.n_tasks)
        well_determined = self._free_share * (informed / (informed + self.shrinkage)).sum()
        shrinkage = np.clip(well_determined / max(moved._distance, 1e-12), *_SHRINKAGE_RANGE)
        return replace(moved, shrinkage=float(shrinkage))

    def penalty(self, gradient: Gradient) -> float:
        if self.shrinkage == _NO_SHRINKAGE:
            return 0.0
        root = np.linalg.cholesky(self.matrix)
        reliabilities = np.linalg.eigvalsh(root.T @ gradient.information @ root)
        informed = self._entry_information(reliabilities, gradient.n_tasks)
        narrowing = self._free_share * np.log1p(informed / self.shrinkage).sum()
        return self.target.penalty(gradient) + (self.shrinkage * self._distance + narrowing) / 2

    @property
    def _distance(self) -> float:
        """Twice the Kullback–Leibler divergence from the target."""
        ratios = linalg.eigvalsh(self.target.matrix, self.matrix)
        return (ratios - 1 - np.log(ratios)).sum()

    @property
    def _free_share(self) -> float:
        """The share of Σ's entries that the target has not already fitted."""
        return max(1 - 2 * (1 + self.target.rank) / (len(self.matrix) + 1), 0.1)

    @staticmethod
    def _entry_information(reliabilities: np.ndarray, n_tasks: int) -> np.ndarray:
        products = np.outer(reliabilities, reliabilities).clip(0) / n_tasks
        return products[np.triu_indices(len(reliabilities))]


def _ratio(
    seen: np.ndarray,
    expected: np.ndarray,
    guess: np.ndarray | float,
    prior_size: float = _PRIOR_SIZE,
) -> np.ndarray:
    return (seen + prior_size * guess) / (expected + prior_size)
