"""Rows that may be dense or sparse, and the few things done to both alike."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

Matrix: TypeAlias = np.ndarray | sparse.csr_array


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
        return np.einsum("...j,...j->...", rows, rows)
    squares = sparse.csr_array((rows.data**2, rows.indices, rows.indptr), shape=rows.shape)
    return squares @ np.ones(rows.shape[1])


def inverse_lengths(squared: np.ndarray) -> np.ndarray:
    """What scales each row to unit length, as a column. A row of zeros stays so."""
    return np.where(squared > 1e-12, squared, np.inf)[:, None] ** -0.5


def gram(rows: Matrix) -> np.ndarray:
    """XXᵀ, with the columns that are mostly filled multiplied as a dense block."""
    if isinstance(rows, np.ndarray):
        return rows @ rows.T
    filled = mostly_filled(rows)
    thin = rows[:, ~filled]
    return gram(rows[:, filled].toarray()) + (thin @ thin.T).toarray()


def selection(positions: np.ndarray, width: int) -> sparse.csr_array:
    """The matrix that moves column i to `positions[i]`, and drops it where that is -1."""
    kept = np.flatnonzero(positions >= 0)
    entries = np.ones(len(kept)), (kept.astype(np.int32), positions[kept].astype(np.int32))
    return sparse.csr_array(entries, shape=(len(positions), width))


def _as_csr(block: Matrix) -> sparse.csr_array:
    if not isinstance(block, np.ndarray):
        return block
    # Storing the few zeros is several times faster than searching for them.
    height, width = block.shape
    columns = np.tile(np.arange(width, dtype=np.int32), height)
    starts = np.arange(height + 1, dtype=np.int32) * width
    return sparse.csr_array((block.ravel(), columns, starts), shape=block.shape)


def by_score(rows: Matrix, n_scores: int) -> np.ndarray:
    """(…, width) as (…, scores, scores × width): each score's row over all scores' weights."""
    rows = as_dense(rows)
    spread = np.eye(n_scores)[:, :, None] * rows[..., None, None, :]
    return spread.reshape(*rows.shape[:-1], n_scores, n_scores * rows.shape[-1])


def squeezed(scores: np.ndarray) -> np.ndarray:
    """(…, scores) as a family takes them: with that last axis only if a row has several."""
    return scores if scores.shape[-1] > 1 else scores[..., 0]
