"""Covariance structures. Each is used only through a root L with Σ = LLᵀ."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hbprior.matrices import Matrix, scale_columns, side_by_side
from hbprior.value import Value


class Covariance(Value, ABC):
    @property
    @abstractmethod
    def variances(self) -> np.ndarray:
        """The diagonal of Σ."""

    @abstractmethod
    def whiten(self, rows: Matrix) -> Matrix:
        """XL. Sparse rows stay sparse where L allows."""

    @abstractmethod
    def colour(self, z: np.ndarray) -> np.ndarray:
        """Lz, for each column of z."""

    @cached_property
    def n_directions(self) -> int:
        """The length of z."""
        return self.whiten(np.empty((0, len(self.variances)))).shape[1]

    def dense_root(self) -> np.ndarray:
        return self.whiten(np.eye(len(self.variances)))

    def to_dense(self) -> np.ndarray:
        root = self.dense_root()
        return root @ root.T


@dataclass(frozen=True, eq=False)
class Diagonal(Covariance):
    """Σ = diag(`diagonal`)."""

    diagonal: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        return self.diagonal

    def whiten(self, rows: Matrix) -> Matrix:
        return scale_columns(rows, np.sqrt(self.diagonal))

    def colour(self, z: np.ndarray) -> np.ndarray:
        return np.sqrt(self.diagonal)[:, None] * z


@dataclass(frozen=True, eq=False)
class Dense(Covariance):
    """Σ = `root` · `root`ᵀ. A posterior is stated in the root's coordinates, so it is kept."""

    root: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Dense":
        # Through the correlations, so that variances of 1e-8 survive beside those of 1e8.
        deviations = np.sqrt(np.maximum(np.diag(matrix), 0))
        values, vectors = np.linalg.eigh(correlations(matrix))
        kept = values > 1e-14 * len(values)
        return cls(deviations[:, None] * vectors[:, kept] * np.sqrt(values[kept]))

    @property
    def variances(self) -> np.ndarray:
        return (self.root**2).sum(axis=1)

    def whiten(self, rows: Matrix) -> Matrix:
        return rows @ self.root

    def colour(self, z: np.ndarray) -> np.ndarray:
        return self.root @ z


@dataclass(frozen=True, eq=False)
class LowRank(Covariance):
    """Σ = FFᵀ + diag(`diagonal`), with F = `factor`, so L = [diag(√diagonal), F]."""

    factor: np.ndarray
    diagonal: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        return self.diagonal + (self.factor**2).sum(axis=1)

    @cached_property
    def _on_diagonal(self) -> np.ndarray:
        """The weights that have variance of their own. L leaves out the other, empty, columns."""
        return np.flatnonzero(self.diagonal)

    def whiten(self, rows: Matrix) -> Matrix:
        on_diagonal = scale_columns(
            rows[:, self._on_diagonal], np.sqrt(self.diagonal[self._on_diagonal])
        )
        return side_by_side(on_diagonal, rows @ self.factor)

    def colour(self, z: np.ndarray) -> np.ndarray:
        on_diagonal, shared = np.split(z, [len(self._on_diagonal)])
        weights = self.factor @ shared
        weights[self._on_diagonal] += (
            np.sqrt(self.diagonal[self._on_diagonal])[:, None] * on_diagonal
        )
        return weights


def correlations(matrix: np.ndarray) -> np.ndarray:
    deviations = np.sqrt(np.abs(np.diag(matrix)))
    deviations[deviations == 0] = 1
    return matrix / np.outer(deviations, deviations)
