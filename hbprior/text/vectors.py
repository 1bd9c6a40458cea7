"""A document's vector, taken about the pool's centre and scaled back to unit length."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from hbprior.latent.term import Contributions, Pool, Rows, Term
from hbprior.matrices import inverse_lengths, squared_lengths
from hbprior.text.reader import Documents
from hbprior.text.word_vectors import word_vectors

VIEWS = "word vectors", "sentence encoder"
POOL_AVERAGE = "(pool average)"


@dataclass(frozen=True, eq=False)
class Vectors(Term):
    """`view` is the vector's position among those that the reader gives."""

    adapts = True
    view: int
    centre: np.ndarray

    @property
    def name(self) -> str:
        return VIEWS[self.view]

    @property
    def names(self) -> list[str]:
        return [f"({self.name} {number + 1})" for number in range(len(self.centre))]

    def adapt(self, pool: Pool, sample: Rows) -> "Vectors":
        vectors = sample.read.vectors[self.view]
        # As if there were one more document, at zero: a tiny pool is not wholly its own centre.
        return replace(self, centre=vectors.sum(axis=0) / (len(vectors) + 1))

    def encode(self, rows: Rows) -> np.ndarray:
        return (rows.read.vectors[self.view] - self.centre) * self._to_unit_length(rows)

    def _to_unit_length(self, rows: Rows) -> np.ndarray:
        """An empty document stays at zero."""
        vectors = rows.read.vectors[self.view]
        return inverse_lengths(squared_lengths(vectors - self.centre) * vectors.any(axis=1))

    def split(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        """Each row may have `weights` of its own."""
        directions = weights * self._to_unit_length(rows)
        average = Contributions(-(directions @ self.centre)[:, None], [POOL_AVERAGE])
        return [split_vectors(rows.read, self.view, directions), average]


def split_vectors(documents: Documents, view: int, directions: np.ndarray) -> Contributions:
    """Each vector along its direction. A static one is split among the words that it sums."""
    if view:
        along = (directions * documents.vectors[view]).sum(axis=1, keepdims=True)
        return Contributions(along, [f"({VIEWS[view]})"])
    bag = documents.bag
    vectors = word_vectors().of(bag.words).astype(float)
    scales = inverse_lengths(squared_lengths(bag.presence @ vectors))
    return Contributions(
        sparse.csr_array(bag.presence * ((scales * directions) @ vectors.T)), bag.words
    )
