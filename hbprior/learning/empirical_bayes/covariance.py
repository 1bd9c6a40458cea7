"""Forms for Σ, each with a fixed-point step up the objective, and an Occam factor.

With M = Σₜ ggᵀ and J = Σₜ Jₜ, the evidence is stationary where M = J. The steps multiply by their
ratio, as in MacKay (1992), which is far faster than EM when each task says little.
An intercept is never shrunk toward the slopes.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from hbprior.learning.empirical_bayes import tuning

_NO_SHRINKAGE = 1e-3  # but enough to keep Σ positive definite
_SHRINKAGE_RANGE = 2.0, 1e7  # in tasks: from next to none, to Σ being its target
_MOST_STRETCH = 1e3  # of a variance in one step


class Gradient(NamedTuple):
    """The gradient in Σ is half of M − J: the `scatter` less the `information`."""

    scatter: np.ndarray
    information: np.ndarray
    n_tasks: int


@dataclass(frozen=True, eq=False)
class Factored:
    """Σ = diag(`diagonal`) + FFᵀ, with the slopes' variances shrunk toward their common value.

    The last three fields are the steps' memory: F's last move, the share of a move that each
    loading takes, and the last change in the log of the diagonal.
    """

    diagonal: np.ndarray
    factor: np.ndarray
    is_slope: np.ndarray
    last_move: np.ndarray | float = 0.0
    rate: np.ndarray | float = 0.5
    last_stretch: np.ndarray | float = 0.0

    @classmethod
    def guess(cls, is_slope: np.ndarray) -> "Factored":
        width = len(is_slope)
        diagonal = np.where(
            is_slope,
            min(tuning.SLOPE_VARIANCE, tuning.FIRST_SCORE_VARIANCE / width),
            tuning.INTERCEPT_VARIANCE,
        )
        return cls(diagonal, np.empty((width, 0)), is_slope)

    @property
    def matrix(self) -> np.ndarray:
        return np.diag(self.diagonal) + self.factor @ self.factor.T

    @property
    def rank(self) -> int:
        return self.factor.shape[1]

    def step(self, gradient: Gradient) -> "Factored":
        stretch = np.log(self._growth(gradient).clip(1 / _MOST_STRETCH, _MOST_STRETCH))
        # A variance that the tasks say little about creeps, so it gathers momentum.
        is_creeping = (stretch * self.last_stretch > 0) & (np.abs(stretch) < tuning.CREEPING)
        carried = np.clip(self.last_stretch, -2 * tuning.CREEPING, 2 * tuning.CREEPING)
        stretch += tuning.MOMENTUM * is_creeping * carried
        diagonal = self.diagonal * np.exp(stretch)

        # F goes halfway, since a whole step would swing from side to side, as in Heron's root.
        fixed_point = linalg.solve(self._precision(gradient), gradient.scatter @ self.factor)
        move = fixed_point - self.factor
        # Where one task holds most of what is known of a weight, even that swings ever wider.
        swings = move * self.last_move < -(self.last_move**2) / 2
        rate = np.where(swings, self.rate / 3, self.rate)
        return Factored(diagonal, self.factor + rate * move, self.is_slope, move, rate, stretch)

    def _growth(self, gradient: Gradient) -> np.ndarray:
        """The ratio by which the fixed-point step multiplies the diagonal."""
        seen = self.diagonal * np.diag(gradient.scatter)
        expected = self.diagonal * np.diag(gradient.information)
        of_intercepts = _ratio(seen, expected, tuning.INTERCEPT_VARIANCE / self.diagonal)
        if not (slopes := self.is_slope).any():
            return of_intercepts
        # All slopes move together first: each alone may say too little to move their common value.
        common = 1 / np.mean(1 / self.diagonal[slopes])
        together = _ratio(
            seen[slopes].sum(), expected[slopes].sum(), tuning.SLOPE_VARIANCE / common
        )
        alone = _ratio(seen / together, expected, common / self.diagonal, tuning.POOLING_IN_TASKS)
        return np.where(slopes, together * alone, of_intercepts)

    def with_more_factors(self, gradient: Gradient) -> tuple["Factored", float]:
        """With the directions in which tasks vary most beyond Σ, and the gain that they promise."""
        width, n_tasks = len(self.diagonal), gradient.n_tasks
        # No more than the weights and the tasks can determine, and only a few at a time.
        n_new = min(width // 2, n_tasks // 4, 2 * self.rank + 2) - self.rank
        if n_new < 1:
            return self, 0.0
        excess, directions = linalg.eigh(
            gradient.scatter, self._precision(gradient), subset_by_index=[width - n_new, width - 1]
        )
        excess = excess.clip(1)  # the ratio of the variance seen to the one expected
        columns = directions * np.sqrt(n_tasks * (excess - 1))
        penalties = [
            replace(self, factor=column[:, None]).penalty(gradient)
            for column in (columns / np.sqrt(excess)).T
        ]
        gains = n_tasks / 2 * (excess - 1 - np.log(excess)) - penalties
        factor = np.hstack([self.factor, columns[:, gains > 0]])
        richer = replace(self, factor=factor, last_move=0.0, rate=Factored.rate)
        return richer, gains.clip(0).sum()

    def penalty(self, gradient: Gradient) -> float:
        """The Occam factor of F, in nats. Each loading's prior variance is its row's `diagonal`."""
        reliability = np.einsum("dr,de,er->r", self.factor, gradient.information, self.factor)
        informed = self.diagonal * np.diag(gradient.information)
        log_determinant_ratio = np.log1p(np.outer(informed, reliability / gradient.n_tasks)).sum()
        return (log_determinant_ratio + (self.factor.T**2 / self.diagonal).sum()) / 2

    def _precision(self, gradient: Gradient) -> np.ndarray:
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
        # In coordinates in which Σ is the identity and J is diagonal.
        root = np.linalg.cholesky(self.matrix)
        reliabilities, axes = np.linalg.eigh(root.T @ gradient.information @ root)
        root = root @ axes
        whiten = np.linalg.inv(root)
        target = whiten @ self.target.matrix @ whiten.T
        seen = root.T @ gradient.scatter @ root + self.shrinkage * target
        root = root / np.sqrt(reliabilities.clip(0) + self.shrinkage)
        matrix = root @ seen @ root.T
        moved = replace(self, matrix=(matrix + matrix.T) / 2)

        if self.shrinkage == _NO_SHRINKAGE:
            return moved._at_target_where_unseen(gradient)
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
        log_determinant_ratio = self._free_share * np.log1p(informed / self.shrinkage).sum()
        of_the_gap = (self.shrinkage * self._distance + log_determinant_ratio) / 2
        return self.target.penalty(gradient) + of_the_gap

    def _at_target_where_unseen(self, gradient: Gradient) -> "Shrunk":
        """No row can tell a category's levels' sum from the intercept, so Σ could run off there."""
        unseen = linalg.null_space(gradient.information, rcond=1e-10)
        unseen = unseen @ unseen.T
        seen = np.eye(len(unseen)) - unseen
        return replace(
            self, matrix=seen @ self.matrix @ seen + unseen @ self.target.matrix @ unseen
        )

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
        """How many tasks' worth is known of each entry of Σ, in the step's coordinates."""
        products = np.outer(reliabilities, reliabilities).clip(0) / n_tasks
        return products[np.triu_indices(len(reliabilities))]


def _ratio(
    seen: np.ndarray, expected: np.ndarray, guess: np.ndarray | float, n_tasks: float = 1.0
) -> np.ndarray:
    """With a `guess` at it that counts as `n_tasks` more tasks."""
    return (seen + n_tasks * guess) / (expected + n_tasks)
