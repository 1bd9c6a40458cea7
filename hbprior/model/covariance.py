"""Covariance structures. Each is used only through a root L with Σ = LLᵀ."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeAlias

import numpy as np
from scipy import sparse

Matrix: TypeAlias = np.ndarray | sparse.csr_array


class Covariance(ABC):
    kind: ClassVar[str]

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

    def to_dense(self) -> np.ndarray:
        root = self.whiten(np.eye(len(self.variances)))
        return root @ root.T


@dataclass(frozen=True, eq=False)
class Diagonal(Covariance):
    """Σ = diag(`diagonal`)."""

    kind = "diagonal"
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
    """Σ = `matrix`, positive semidefinite."""

    kind = "dense"
    matrix: np.ndarray

    @cached_property
    def root(self) -> np.ndarray:
        # Through the correlations, so that variances of 1e-8 survive beside those of 1e8.
        deviations = np.sqrt(self.variances)
        values, vectors = np.linalg.eigh(correlations(self.matrix))
        kept = values > 1e-14 * len(values)
        return deviations[:, None] * vectors[:, kept] * np.sqrt(values[kept])

    @property
    def variances(self) -> np.ndarray:
        return np.maximum(np.diag(self.matrix), 0)

    def whiten(self, rows: Matrix) -> Matrix:
        return rows @ self.root

    def colour(self, z: np.ndarray) -> np.ndarray:
        return self.root @ z


@dataclass(frozen=True, eq=False)
class LowRank(Covariance):
    """Σ = FFᵀ + diag(`diagonal`), with F = `factor`, so L = [diag(√diagonal), F]."""

    kind = "low-rank"
    factor: np.ndarray
    diagonal: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        return self.diagonal + (self.factor**2).sum(axis=1)

    @cached_property
    def _own(self) -> np.ndarray:
        """The weights that have variance of their own. L leaves out the other, empty, columns."""
        return np.flatnonzero(self.diagonal)

    def whiten(self, rows: Matrix) -> Matrix:
        own = scale_columns(rows[:, self._own], np.sqrt(self.diagonal[self._own]))
        return side_by_side(own, rows @ self.factor)

    def colour(self, z: np.ndarray) -> np.ndarray:
        own, shared = np.split(z, [len(self._own)])
        weights = self.factor @ shared
        weights[self._own] += np.sqrt(self.diagonal[self._own])[:, None] * own
        return weights


def correlations(matrix: np.ndarray) -> np.ndarray:
    deviations = np.sqrt(np.abs(np.diag(matrix)))
    deviations[deviations == 0] = 1
    return matrix / np.outer(deviations, deviations)


def scale_columns(rows: Matrix, scales: np.ndarray) -> Matrix:
    if isinstance(rows, np.ndarray):
        return rows * scales
    values = rows.data * scales[rows.indices]
    return sparse.csr_array((values, rows.indices, rows.indptr), shape=rows.shape)


def side_by_side(*blocks: Matrix) -> Matrix:
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.hstack(blocks)
    return sparse.hstack([_as_csr(block) for block in blocks], format="csr")


def stacked(*blocks: Matrix) -> Matrix:
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.vstack(blocks)
    return sparse.vstack([_as_csr(block) for block in blocks], format="csr")


def as_dense(rows: Matrix) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def mostly_filled(rows: Matrix) -> np.ndarray:
    """The columns that are faster to multiply as a dense block."""
    if isinstance(rows, np.ndarray):
        return np.ones(rows.shape[1], dtype=bool)
    return np.bincount(rows.indices, minlength=rows.shape[1]) > rows.shape[0] / 10


def squared_lengths(rows: Matrix) -> np.ndarray:
    if isinstance(rows, np.ndarray):
        return np.einsum("ij,ij->i", rows, rows)
    squares = sparse.csr_array((rows.data**2, rows.indices, rows.indptr), shape=rows.shape)
    return squares @ np.ones(rows.shape[1])


def _as_csr(block: Matrix) -> sparse.csr_array:
    if not isinstance(block, np.ndarray):
        return block
    # Storing the few zeros is several times faster than searching for them.
    height, width = block.shape
    columns = np.tile(np.arange(width, dtype=np.int32), height)
    starts = np.arange(height + 1, dtype=np.int32) * width
    return sparse.csr_array((block.ravel(), columns, starts), shape=block.shape)
