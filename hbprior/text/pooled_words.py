"""For shared labels: the score of one model of all the old documents, which carries the mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.features.intercept import SHOWN_AS
from hbprior.latent.term import Contributions, Rows, Term
from hbprior.matrices import inverse_lengths, scale_columns, selection, squared_lengths
from hbprior.text.vectors import split_vectors
from hbprior.text.vocabulary import Bag

OLD_TASKS = "old tasks' logit"


@dataclass(frozen=True, eq=False)
class PooledWords(Term):
    """Weights on the old phrases' TF-IDF and on uncentred vectors. None depends on a pool."""

    name = OLD_TASKS
    names = (f"({OLD_TASKS} 1)",)
    phrases: tuple[str, ...]
    idf: np.ndarray
    on_phrases: np.ndarray
    on_vectors: np.ndarray
    intercept: float

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.phrases, dtype=object)

    def _by_phrase(self, bag: Bag) -> sparse.csr_array:
        known = selection(self._index.get_indexer(bag.words), len(self.phrases))
        return scale_columns(tf_idf(bag.presence @ known, self.idf), self.on_phrases)

    def encode(self, rows: Rows) -> np.ndarray:
        from_vectors = np.hstack(rows.read.vectors) @ self.on_vectors
        from_phrases = self._by_phrase(rows.read.phrases).sum(axis=1)
        return (from_phrases + from_vectors + self.intercept)[:, None]

    def split(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        documents, by_phrase = rows.read, self._by_phrase(rows.read.phrases)
        used = np.unique(by_phrase.indices)
        ends = np.cumsum([view.shape[1] for view in documents.vectors])[:-1]
        directions = np.split(weights[0] * self.on_vectors, ends)
        intercepts = np.full((by_phrase.shape[0], 1), weights[0] * self.intercept)
        return [
            Contributions(weights[0] * by_phrase[:, used], self._index[used]),
            *(split_vectors(documents, view, along) for view, along in enumerate(directions)),
            Contributions(intercepts, [SHOWN_AS]),
        ]


def tf_idf(presence: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    weighted = scale_columns(presence, idf)
    return sparse.csr_array(weighted * inverse_lengths(squared_lengths(weighted)))
