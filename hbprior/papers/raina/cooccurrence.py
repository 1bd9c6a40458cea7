"""How often words share a document: in a corpus at hand, or as a table saved without it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hbprior.matrices import selection
from hbprior.text.vocabulary import Vocabulary
from hbprior.value import Value

SAVED_WORDS = 4000
_DOCUMENTS_AT_ONCE = 4096
HALF_WEIGHT_POOL = 50


def count_together(presence: sparse.csr_array) -> np.ndarray:
    counts = np.zeros((presence.shape[1],) * 2)
    for start in range(0, presence.shape[0], _DOCUMENTS_AT_ONCE):
        block = presence[start : start + _DOCUMENTS_AT_ONCE].astype(np.float32).toarray()
        counts += block.T @ block
    return counts


def shares_together(presence: sparse.csr_array) -> np.ndarray:
    return count_together(presence) / max(presence.shape[0], 1)


def blend(
    source: np.ndarray, pool: sparse.csr_array, half_weight: int = HALF_WEIGHT_POOL
) -> np.ndarray:
    """(1 - a) · source + a · the pool's own, with a = ½ n / (n + `half_weight`) for n documents."""
    of_pool = 0.5 * pool.shape[0] / (pool.shape[0] + half_weight)
    return (1 - of_pool) * source + of_pool * shares_together(pool)


def most_frequent(presence: sparse.csr_array, size: int) -> np.ndarray:
    counts = presence.sum(axis=0)
    return np.argsort(-counts, kind="stable")[: min(size, np.count_nonzero(counts))]


@dataclass(frozen=True, eq=False)
class Cooccurrence(Value):
    """The upper triangle of the counts among a corpus's commonest words, commonest first."""

    vocabulary: Vocabulary
    counts: np.ndarray
    n_documents: int

    @classmethod
    def of(cls, vocabulary: Vocabulary, presence: sparse.csr_array) -> "Cooccurrence":
        kept = most_frequent(presence, SAVED_WORDS)
        counts = np.triu(count_together(presence[:, kept]))
        counts[counts < 2] = 0  # a single document's words are not an aggregate
        repeated = np.count_nonzero(np.diag(counts))
        counts = counts[:repeated, :repeated].astype(np.min_scalar_type(presence.shape[0]))
        return cls(vocabulary.select(kept[:repeated]), counts, presence.shape[0])

    def with_every_word(self, vocabulary: Vocabulary) -> np.ndarray:
        """The share of documents that hold both a word of `vocabulary` and a saved word."""
        positions = self.vocabulary.find(vocabulary.stems)
        rows, known = np.zeros((len(positions), len(self.vocabulary))), positions[positions >= 0]
        rows[positions >= 0] = np.maximum(self.counts[known], self.counts[:, known].T)
        return rows / self.n_documents

    def among(self, vocabulary: Vocabulary) -> np.ndarray:
        columns = selection(self.vocabulary.find(vocabulary.stems), len(self.vocabulary))
        return self.with_every_word(vocabulary) @ columns.T

    def filled_up(self, vocabulary: Vocabulary, size: int) -> Vocabulary:
        """A small pool's vocabulary, extended by the saved words that go with it most."""
        if len(vocabulary) >= size:
            return vocabulary
        frequency = np.diag(self.counts).astype(float)
        affinity = self.with_every_word(vocabulary).sum(axis=0) / np.sqrt(frequency)
        order = np.argsort(-affinity, kind="stable")
        absent = order[vocabulary.find(self.vocabulary.stems)[order] < 0]
        return vocabulary + self.vocabulary.select(absent[: size - len(vocabulary)])
