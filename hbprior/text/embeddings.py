"""A user's own embeddings of anything: text, images or sound."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hbprior.features.inputs import as_features
from hbprior.features.intercept import Intercept
from hbprior.latent.layout import Layout
from hbprior.latent.term import Contributions, Pool, Reader, Rows
from hbprior.matrices import inverse_lengths, squared_lengths
from hbprior.messages import InputError
from hbprior.text.geometry import Geometry
from hbprior.text.vectors import POOL_AVERAGE, Vectors

EMBEDDING = "embedding"


class Embedded(NamedTuple):
    vectors: tuple[np.ndarray]


@dataclass(frozen=True, eq=False)
class Embeddings(Reader):
    """Rows of `width` numbers, of which only the direction counts."""

    width: int
    most_anchors: int = 1500

    def accept(self, X: Any) -> np.ndarray:
        if not isinstance(X := as_features(X), np.ndarray) or X.shape[1] != self.width:
            raise InputError(
                f"This prior was adapted to embeddings of {self.width} numbers, but X has the "
                f"shape {X.shape}. Give a 2-D array from the same encoder."
            )
        if len(broken := np.flatnonzero(~np.isfinite(X).all(axis=1))):
            raise InputError(
                f"Row {broken[0]} of X holds a missing value or an infinity. Embed it again, or "
                "leave it out."
            )
        return X

    def read(self, X: Any) -> Embedded:
        return Embedded((X * inverse_lengths(squared_lengths(X)),))

    def pool(self, X: Any) -> Pool:
        distinct = np.unique(X[X.any(axis=1)], axis=0)  # so row order cannot matter
        sample = np.sort(np.random.default_rng(0).permutation(len(distinct))[: self.most_anchors])
        return Pool(len(distinct), None, self.read(distinct[sample]))

    def specimen(self) -> Embedded:
        return self.read(np.ones((1, self.width)))

    @property
    def facts(self) -> dict[str, Any]:
        return {"embedding_size": self.width}


@dataclass(frozen=True, eq=False)
class Embedding(Vectors):
    name = EMBEDDING

    @property
    def names(self) -> list[str]:
        return [f"x{number}" for number in range(len(self.centre))]

    def split(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        directions = weights * self._to_unit_length(rows)
        average = Contributions(-(directions @ self.centre)[:, None], [POOL_AVERAGE])
        return [Contributions(directions * rows.read.vectors[0], self.names), average]


def embedding_layout(width: int) -> Layout:
    """As it is before it meets a pool."""
    reader = Embeddings(width)
    terms = Embedding(0, np.zeros(width)), Geometry.unadapted((EMBEDDING,)), Intercept()
    return Layout(reader, terms).adapt(reader.pool(np.empty((0, width))))
