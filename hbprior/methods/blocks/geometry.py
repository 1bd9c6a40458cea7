"""The shape of the unlabelled pool: its main axes, and the smooth modes of its neighbour graph.

Both are found on a bounded sample of the pool, the anchors. Any document, in the pool or not, is
placed by its cosines with them, taken about their centre over all views together.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import linalg, sparse

from hbprior.methods.blocks.views import inverse_lengths
from hbprior.model.covariance import squared_lengths

RANK = 32
_NEIGHBOURS = 15
_ITSELF = 0.999
_TELEPORT = 0.02  # joins the graph weakly, so that a few near-duplicates are not its main mode


class Filter(NamedTuple):
    """A block: variance `strength` ** `power` along each axis or mode.

    If `levelled`, every document is then rescaled to the same prior variance.
    """

    graph: bool
    power: float
    levelled: bool = False


FILTERS = {
    "pool covariance": Filter(False, 1),
    "pool covariance^3": Filter(False, 3),
    "pool covariance^8": Filter(False, 8),
    "levelled pool covariance": Filter(False, 1, levelled=True),
    "levelled pool covariance^3": Filter(False, 3, levelled=True),
    "graph^0.5": Filter(True, 0.5),
    "graph": Filter(True, 1),
    "graph^2": Filter(True, 2),
    "levelled graph": Filter(True, 1, levelled=True),
    "levelled graph^2": Filter(True, 2, levelled=True),
}


class Points(NamedTuple):
    """Documents in all views side by side, in a sparse part and a dense one."""

    words: sparse.csr_array
    vectors: np.ndarray

    def dot(self, words: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return self.words @ words + self.vectors @ vectors

    @property
    def squared_lengths(self) -> np.ndarray:
        return squared_lengths(self.words) + squared_lengths(self.vectors)


@dataclass(frozen=True, eq=False)
class Geometry:
    """The anchors; maps from them to `axes` and `modes`; and each block's gain on each of those."""

    kind: ClassVar[str] = "pool-geometry"
    anchor_words: sparse.csr_array
    anchor_vectors: np.ndarray
    axes: np.ndarray
    modes: np.ndarray
    gains: np.ndarray

    @classmethod
    def of(cls, anchors: Points) -> "Geometry":
        size = len(anchors.vectors)
        blank = np.zeros((size, RANK))
        vectors = anchors.vectors.astype(np.float32)
        flat = cls(anchors.words, vectors, blank, blank, np.zeros((len(FILTERS), RANK)))
        if size < 3:
            return flat
        cosines = flat.cosines(anchors)
        links = _links(cosines)
        (axes, spreads), (modes, smoothness) = _main_axes(cosines), _smooth_modes(links.toarray())
        gains = []
        for block in FILTERS.values():
            gain = (smoothness if block.graph else spreads) ** (block.power / 2)
            placed = (links @ modes if block.graph else cosines @ axes) * gain
            gains.append(gain * inverse_lengths(squared_lengths(placed).mean(keepdims=True))[0])
        return replace(flat, axes=axes, modes=modes, gains=np.array(gains))

    @cached_property
    def anchors(self) -> Points:
        return Points(self.anchor_words, self.anchor_vectors.astype(float))

    @cached_property
    def centre(self) -> tuple[np.ndarray, np.ndarray]:
        size = max(len(self.anchor_vectors), 1)
        return self.anchors.words.sum(axis=0) / size, self.anchors.vectors.sum(axis=0) / size

    def about_centre(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """c · (x - c) for the centre c, and 1 / ‖x - c‖, which is 0 for an empty document."""
        lengths, own = points.squared_lengths, sum(part @ part for part in self.centre)
        along = points.dot(*self.centre) - own
        return along, inverse_lengths((lengths - 2 * along - own) * (lengths > 0))[:, 0]

    def cosines(self, points: Points) -> np.ndarray:
        products = points.vectors @ self.anchors.vectors.T
        products += (points.words @ self.anchors.words.T).toarray()
        anchors_along, anchor_scales = self.about_centre(self.anchors)
        products -= points.dot(*self.centre)[:, None]
        products -= anchors_along
        products *= self.about_centre(points)[1][:, None]
        products *= anchor_scales
        return products

    def blocks(self, points: Points) -> list[np.ndarray]:
        """Each of `FILTERS`' columns."""
        cosines = self.cosines(points)
        return [placed * scale for placed, scale in self._placed(cosines, _links(cosines))]

    def pulls(self, points: Points, weights: np.ndarray) -> np.ndarray:
        """The logit under `weights` is Σₐ pullₐ (x - c) · (a - c), over the anchors a."""
        cosines = self.cosines(points)
        links = _links(cosines)
        shares = links.toarray() / np.where(cosines > 0, cosines, np.inf)
        votes = np.zeros_like(cosines)
        each = (
            FILTERS.values(),
            self._placed(cosines, links),
            self.gains * weights.reshape(-1, RANK),
        )
        for block, (_, scale), own in zip(*each, strict=True):
            votes += scale * (shares * (self.modes @ own) if block.graph else self.axes @ own)
        return votes * np.outer(self.about_centre(points)[1], self.about_centre(self.anchors)[1])

    def _placed(
        self, cosines: np.ndarray, links: sparse.csr_array
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each block's columns before levelling, and the factor that levels each row."""
        along_axes, along_modes, found = cosines @ self.axes, links @ self.modes, []
        for block, gain in zip(FILTERS.values(), self.gains, strict=True):
            placed = (along_modes if block.graph else along_axes) * gain
            squared = squared_lengths(placed) if block.levelled else np.ones(len(placed))
            found.append((placed, inverse_lengths(squared)))
        return found


def _links(cosines: np.ndarray) -> sparse.csr_array:
    """Weights on each row's nearest anchors, which sum to 1 and fade to 0 at the next nearest."""
    height, size = cosines.shape
    if size < 3:
        return sparse.csr_array((height, size))
    others = np.where(cosines > _ITSELF, -1, cosines).astype(np.float32)
    kept = min(_NEIGHBOURS, size // 2) + 1
    nearest = np.argpartition(others, -kept, axis=1)[:, -kept:]
    closeness = np.take_along_axis(cosines, nearest, axis=1)
    closeness[closeness > _ITSELF] = 0
    weights = (closeness - closeness.min(axis=1, keepdims=True).clip(0)).clip(0)
    weights /= weights.sum(axis=1, keepdims=True).clip(1e-12)
    starts = np.arange(height + 1) * kept
    return sparse.csr_array((weights.ravel(), nearest.ravel(), starts), shape=cosines.shape)


def _main_axes(cosines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Kernel PCA: the map from cosines to coordinates, and variances as shares of the largest."""
    values, vectors = _leading(cosines, RANK)
    values = values.clip(0)
    return vectors * inverse_lengths(values * (values > 1e-4)).T, values / max(values[0], 1e-12)


def _smooth_modes(links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The random walk's slowest modes, and the inverse of the graph Laplacian along each."""
    affinity = links + links.T + _TELEPORT / len(links)
    scales = inverse_lengths(affinity.sum(axis=1))
    values, vectors = _leading(scales * affinity * scales.T, RANK + 1)
    return (scales * vectors)[:, 1:], 1 / (1 + _TELEPORT - values[1:])


def _leading(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenpairs first, padded with zeros to `count`."""
    size, absent = len(matrix), max(count - len(matrix), 0)
    values, vectors = linalg.eigh(matrix, subset_by_index=[size - count + absent, size - 1])
    absent = count - len(values)
    return np.pad(values[::-1], (0, absent)), np.pad(vectors[:, ::-1], ((0, 0), (0, absent)))
