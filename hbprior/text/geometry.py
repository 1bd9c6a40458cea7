"""The shape of the unlabelled pool: its principal components, and its graph's smooth modes.

Both are found on a bounded sample of the pool, the anchors. Any document, in the pool or not, is
placed by its cosines with them, taken about their centre over all views together.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hbprior.latent.layout import INTERCEPT, Layout
from hbprior.latent.term import Contributions, Pool, Rows, Term
from hbprior.matrices import Matrix, inverse_lengths, selection, side_by_side, squared_lengths
from hbprior.text.spectra import Graph, principal_components
from hbprior.text.vectors import POOL_AVERAGE
from hbprior.text.words import WORDS
from hbprior.value import Value

GEOMETRY = "geometry"


@dataclass(frozen=True, eq=False)
class Filter(Value):
    """A block of columns, with variance λ ** `power` along each direction of the pool.

    On the `graph`, those are its modes, and λ is the inverse of the Laplacian's eigenvalue.
    Otherwise they are the principal components, and λ is their variance. If `levelled`, every
    document is then rescaled to the same prior variance.
    """

    name: str
    graph: bool
    power: float
    levelled: bool = False


FILTERS = (
    Filter("pool covariance", False, 1),
    Filter("pool covariance^3", False, 3),
    Filter("pool covariance^8", False, 8),
    Filter("levelled pool covariance", False, 1, levelled=True),
    Filter("levelled pool covariance^3", False, 3, levelled=True),
    Filter("graph^0.5", True, 0.5),
    Filter("graph", True, 1),
    Filter("graph^2", True, 2),
    Filter("levelled graph", True, 1, levelled=True),
    Filter("levelled graph^2", True, 2, levelled=True),
)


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
class Geometry(Term):
    """A filter's columns are (k(x) · A) ⊙ g, or on the graph (w(x) · M) ⊙ g.

    k(x) holds a row's cosines with the anchors, and w(x) its links to the nearest of them.

    Attributes:
        over: The terms of vectors that the cosines are taken over, beside the words if any.
        axes: A, from the anchors to the principal components.
        modes: M, the graph's modes at the anchors.
        gains: g, with a row for each of the `filters`.
    """

    name = GEOMETRY
    adapts = True
    over: tuple[str, ...]
    filters: tuple[Filter, ...]
    graph: Graph
    anchor_words: sparse.csr_array
    anchor_vectors: np.ndarray
    axes: np.ndarray
    modes: np.ndarray
    gains: np.ndarray

    @classmethod
    def unadapted(cls, over: tuple[str, ...], rank: int = 32) -> "Geometry":
        blank, gains = np.zeros((0, rank)), np.zeros((len(FILTERS), rank))
        return cls(over, FILTERS, Graph(), sparse.csr_array((0, 0)), blank, blank, blank, gains)

    @property
    def rank(self) -> int:
        return self.gains.shape[1]

    @cached_property
    def names(self) -> list[str]:
        return [
            f"({spectral_filter.name} {k + 1})"
            for spectral_filter in self.filters
            for k in range(self.rank)
        ]

    @property
    def blocks(self) -> dict[str, slice]:
        return {
            spectral_filter.name: slice(k * self.rank, (k + 1) * self.rank)
            for k, spectral_filter in enumerate(self.filters)
        }

    def points(self, rows: Rows) -> Points:
        vectors = np.hstack([rows.columns[name] for name in self.over])
        return Points(rows.columns.get(WORDS, sparse.csr_array((len(vectors), 0))), vectors)

    def adapt(self, pool: Pool, sample: Rows) -> "Geometry":
        anchors = self.points(sample)
        blank = np.zeros((len(anchors.vectors), self.rank))
        parts = anchors.words, anchors.vectors.astype(np.float32), blank, blank, 0 * self.gains
        flat = Geometry(self.over, self.filters, self.graph, *parts)
        if len(blank) < 3:
            return flat
        cosines = flat.cosines(anchors)
        links = self.graph.links(cosines)
        axes, spreads = principal_components(cosines, self.rank)
        modes, smoothness = self.graph.smooth_modes(links.toarray(), self.rank)
        gains = []
        for block in self.filters:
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
        squares, centre_squared = points.squared_lengths, sum(part @ part for part in self.centre)
        along = points.dot(*self.centre) - centre_squared
        squared_distances = squares - 2 * along - centre_squared
        return along, inverse_lengths(squared_distances * (squares > 0))[:, 0]

    def cosines(self, points: Points) -> np.ndarray:
        products = points.vectors @ self.anchors.vectors.T
        products += (points.words @ self.anchors.words.T).toarray()
        anchors_along, anchor_scales = self.about_centre(self.anchors)
        products -= points.dot(*self.centre)[:, None]
        products -= anchors_along
        products *= self.about_centre(points)[1][:, None]
        products *= anchor_scales
        return products

    def encode(self, rows: Rows) -> np.ndarray:
        return self.columns_of(self.points(rows))

    def columns_of(self, points: Points) -> np.ndarray:
        cosines = self.cosines(points)
        blocks = self._placed(cosines, self.graph.links(cosines))
        return np.hstack([placed * scale for placed, scale in blocks])

    def spectrum(self, on_graph: bool) -> np.ndarray:
        """The pool's deviation along each mode or principal component, up to a common factor."""
        settings = [
            (spectral_filter.graph, spectral_filter.power, spectral_filter.levelled)
            for spectral_filter in self.filters
        ]
        return self.gains[settings.index((on_graph, 1, False))]

    def split(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        """Given its length and neighbours, a row is weighed along a direction made of anchors.

        The terms that it is built on split that among the words.
        """
        points = self.points(rows)
        on_anchors = self._anchor_weights(points, weights)
        (centre_words, centre_vectors), total = self.centre, on_anchors.sum(axis=1, keepdims=True)
        used = np.unique(points.words.indices)
        along_words = on_anchors @ self.anchor_words[:, used] - total * centre_words[used]
        by_stem = sparse.csr_array(points.words[:, used] * along_words)
        by_stem = by_stem @ selection(used, len(centre_words))
        parts = rows.terms[WORDS].among_forms(rows, by_stem) if WORDS in rows.terms else []

        ends = np.cumsum([rows.columns[name].shape[1] for name in self.over])
        along_vectors = np.hsplit(on_anchors @ self.anchors.vectors - total * centre_vectors, ends)
        for name, directions in zip(self.over, along_vectors, strict=False):
            parts += rows.terms[name].split(rows, directions)
        average = -on_anchors @ self.about_centre(self.anchors)[0]
        return [*parts, Contributions(average[:, None], [POOL_AVERAGE])]

    def _anchor_weights(self, points: Points, weights: np.ndarray) -> np.ndarray:
        """The score under `weights` is Σₐ vₐ (x - c) · (a - c), over the anchors a. This is v."""
        cosines = self.cosines(points)
        links = self.graph.links(cosines)
        shares = links.toarray() / np.where(cosines > 0, cosines, np.inf)
        votes = np.zeros_like(cosines)
        placed, scaled = self._placed(cosines, links), self.gains * weights.reshape(-1, self.rank)
        for block, (_, scale), columns in zip(self.filters, placed, scaled, strict=True):
            on_anchors = shares * (self.modes @ columns) if block.graph else self.axes @ columns
            votes += scale * on_anchors
        return votes * np.outer(self.about_centre(points)[1], self.about_centre(self.anchors)[1])

    def _placed(
        self, cosines: np.ndarray, links: sparse.csr_array
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each block's columns before levelling, and the factor that levels each row."""
        along_axes, along_modes, by_filter = cosines @ self.axes, links @ self.modes, []
        for block, gain in zip(self.filters, self.gains, strict=True):
            placed = (along_modes if block.graph else along_axes) * gain
            squared = squared_lengths(placed) if block.levelled else np.ones(len(placed))
            by_filter.append((placed, inverse_lengths(squared)))
        return by_filter


def encoded_anchors(layout: Layout) -> Matrix | None:
    """A sample of the pool as encoded rows, if the layout keeps all that those need."""
    if GEOMETRY not in layout:
        return None
    geometry: Geometry = layout[GEOMETRY]
    if {*layout.slices} - {WORDS, *geometry.over, GEOMETRY, INTERCEPT}:
        return None
    anchors = geometry.anchors
    return side_by_side(*anchors, geometry.columns_of(anchors), np.ones((len(anchors.vectors), 1)))
