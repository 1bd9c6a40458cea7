"""From a pool's cosines: its principal components, and its neighbour graph's smoothest modes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hbprior.matrices import inverse_lengths
from hbprior.value import Value


@dataclass(frozen=True, eq=False)
class Graph(Value):
    """Each row is linked to its nearest `neighbours`, but not to those so near as to be `itself`.

    `teleport` joins the graph weakly, so that a few near-duplicates are not its main mode.
    """

    neighbours: int = 15
    itself: float = 0.999
    teleport: float = 0.02

    def links(self, cosines: np.ndarray) -> sparse.csr_array:
        """Weights on each row's nearest anchors, which sum to 1 and fade to 0 at the next one."""
        height, size = cosines.shape
        if size < 3:
            return sparse.csr_array((height, size))
        others = np.where(cosines > self.itself, -1, cosines).astype(np.float32)
        kept = min(self.neighbours, size // 2) + 1
        nearest = np.argpartition(others, -kept, axis=1)[:, -kept:]
        closeness = np.take_along_axis(cosines, nearest, axis=1)
        closeness[closeness > self.itself] = 0
        weights = (closeness - closeness.min(axis=1, keepdims=True).clip(0)).clip(0)
        weights /= weights.sum(axis=1, keepdims=True).clip(1e-12)
        starts = np.arange(height + 1) * kept
        return sparse.csr_array((weights.ravel(), nearest.ravel(), starts), shape=cosines.shape)

    def smooth_modes(self, links: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """The random walk's slowest modes, and the inverse of the graph Laplacian along each."""
        affinity = links + links.T + self.teleport / len(links)
        scales = inverse_lengths(affinity.sum(axis=1))
        values, vectors = _leading(scales * affinity * scales.T, rank + 1)
        return (scales * vectors)[:, 1:], 1 / (1 + self.teleport - values[1:])


def principal_components(cosines: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The map from cosines to coordinates, and their variances as shares of the largest."""
    values, vectors = _leading(cosines, rank)
    values = values.clip(0)
    return vectors * inverse_lengths(values * (values > 1e-4)).T, values / max(values[0], 1e-12)


def _leading(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenpairs first, padded with zeros to `count`."""
    from scipy import linalg

    size, absent = len(matrix), max(count - len(matrix), 0)
    values, vectors = linalg.eigh(matrix, subset_by_index=[size - count + absent, size - 1])
    absent = count - len(values)
    return np.pad(values[::-1], (0, absent)), np.pad(vectors[:, ::-1], ((0, 0), (0, absent)))
