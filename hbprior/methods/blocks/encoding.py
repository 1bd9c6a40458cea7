"""Documents as the columns of every block, relative to one pool."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.encoding import Encoding, ranked_weights, with_intercept
from hbprior.methods.blocks.geometry import FILTERS, RANK, Geometry, Points
from hbprior.methods.blocks.pooled import PooledModel
from hbprior.methods.blocks.views import Documents, Encoders, TfIdf, is_stop, recentred
from hbprior.model.covariance import Matrix
from hbprior.terms.inputs import Features
from hbprior.terms.text.vocabulary import Bag, accept_documents

OLD_TASKS = "old tasks' logit"
_VECTOR_BLOCKS = "word vectors", "sentence encoder"
_MOST_ANCHORS = 1500
_WORDS_SHOWN = 100


@dataclass(frozen=True, eq=False)
class PoolEncoding(Encoding):
    """Columns: the pool's words, each view's vector, the geometry's blocks, the pooled logit.

    Vectors are taken about the pool's `centres`, and scaled back to unit length.
    """

    kind = "pool-encoding"
    encoders: Encoders
    words: TfIdf
    centres: tuple[np.ndarray, ...]
    geometry: Geometry
    pool_size: int
    pooled: PooledModel | None = None

    @classmethod
    def of(
        cls, encoders: Encoders, pool: Sequence[str], pooled: PooledModel | None
    ) -> "PoolEncoding":
        distinct = sorted({text for text in pool if text.strip()})  # so row order cannot matter
        sample = np.sort(np.random.default_rng(0).permutation(len(distinct))[:_MOST_ANCHORS])
        anchors = encoders.read(distinct[each] for each in sample)
        bag = anchors.bag if len(sample) == len(distinct) else Bag.of(distinct)
        return cls.around(encoders, bag, anchors, pooled)

    @classmethod
    def around(
        cls, encoders: Encoders, pool: Bag, anchors: Documents, pooled: PooledModel | None
    ) -> "PoolEncoding":
        words = TfIdf.of(pool)
        # As if there were one more document, at zero: a tiny pool is not wholly its own centre.
        centres = tuple(view.sum(axis=0) / (len(view) + 1) for view in anchors.vectors)
        geometry = Geometry.of(_points(words, centres, anchors))
        return cls(encoders, words, centres, geometry, pool.presence.shape[0], pooled)

    @cached_property
    def dense_widths(self) -> dict[str, int]:
        """The blocks between the words and the intercept."""
        widths = dict(zip(_VECTOR_BLOCKS, map(len, self.centres), strict=False))
        return widths | dict.fromkeys(FILTERS, RANK) | ({OLD_TASKS: 1} if self.pooled else {})

    @property
    def block_names(self) -> tuple[str, ...]:
        return "words", "stop words", *self.dense_widths, "intercept"

    @cached_property
    def block_of(self) -> np.ndarray:
        """Each column's position in `block_names`."""
        widths = [*self.dense_widths.values(), 1]
        return np.append(
            is_stop(self.words.vocabulary), np.repeat(2 + np.arange(len(widths)), widths)
        )

    @cached_property
    def names(self) -> tuple[str, ...]:
        widths = self.dense_widths.items()
        others = (f"({name} {number + 1})" for name, width in widths for number in range(width))
        return (*self.words.vocabulary.words, *others)

    @cached_property
    def common_words(self) -> list[str]:
        order = np.argsort(self.words.weights, kind="stable")
        order = order[~is_stop(self.words.vocabulary)[order]][:_WORDS_SHOWN]
        return list(self.words.vocabulary.select(order).words)

    def verify(self) -> None:
        if [len(centre) for centre in self.centres] != self.encoders.sizes:
            raise ValueError("its centres do not match its encoders")
        bag, vectors = Bag.of(["word"]), tuple(centre[None] for centre in self.centres)
        if self.rows(Documents(bag, vectors, bag)).shape[1] != len(self.names) + 1:
            raise ValueError("its blocks do not match its columns")

    def accept(self, X: Any) -> Features:
        return accept_documents(X)

    def encode(self, X: Features) -> Matrix:
        return self.rows(self.read(X))

    def read(self, X: Iterable[str]) -> Documents:
        return self.encoders.read(X, with_phrases=self.pooled is not None)

    def rows(self, documents: Documents) -> Matrix:
        points = self.points(documents)
        score = [self.pooled.logits(documents)[:, None]] if self.pooled else []
        return with_intercept(
            points.words, np.hstack([points.vectors, *self.geometry.blocks(points), *score])
        )

    def points(self, documents: Documents) -> Points:
        return _points(self.words, self.centres, documents)

    def readable(self, weights: np.ndarray) -> pd.DataFrame:
        """The logit of each common word as a document of its own, without the intercept."""
        logits = self.encode(self.common_words)[:, :-1] @ weights[:-1]
        return ranked_weights(self.common_words, logits, np.ones(len(logits)))


def _points(words: TfIdf, centres: Sequence[np.ndarray], documents: Documents) -> Points:
    views = [
        np.multiply(*recentred(*each)) for each in zip(documents.vectors, centres, strict=True)
    ]
    return Points(words.rows(documents.bag), np.hstack(views))
