"""Table 2: the features of a word, for Σ's diagonal, and of a pair, for the rest."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hbprior.papers.raina import wordnet
from hbprior.text.word_vectors import word_vectors

SIMILARITY, SYNONYMS, HYPERNYMS = "similarity", "synonyms", "hypernyms"
DOCUMENTS_FOR_LOGS = 10_000  # the log features count occurrences in this many documents


class PairFeatures(NamedTuple):
    """`word` is (features, n). `pair` is (features, n, n), symmetric, with a zero diagonal."""

    names: tuple[str, ...]
    word: np.ndarray
    pair: np.ndarray

    @property
    def n_words(self) -> int:
        return self.word.shape[1]

    def matrix(self, psi: np.ndarray) -> np.ndarray:
        """Equation (2): the candidate Σ, which need not be positive semidefinite."""
        on_diagonal, off_diagonal = np.split(psi, [len(self.word)])
        return np.diag(on_diagonal @ self.word) + np.tensordot(off_diagonal, self.pair, 1)

    def at(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Fᵢⱼ, one row for each position."""
        return np.vstack([self.word[:, i] * (i == j), self.pair[:, i, j]]).T

    def among(self, words: np.ndarray) -> "PairFeatures":
        return PairFeatures(self.names, self.word[:, words], self.pair[:, words[:, None], words])

    def diagonal_only(self) -> "PairFeatures":
        return PairFeatures(self.names[: len(self.word)], self.word, self.pair[:0])


def projected_root(matrix: np.ndarray) -> np.ndarray:
    """L such that LLᵀ is the positive semidefinite matrix nearest to `matrix`."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-12 * np.abs(values).max()
    return vectors[:, kept] * np.sqrt(values[kept])


def toward_isotropic(root: np.ndarray, share: float) -> np.ndarray:
    """A root of (1 - share) Σ + share · vI, where v is Σ's mean variance."""
    if not share:
        return root
    level = max((root**2).sum() / len(root), 1e-12)
    return np.linalg.cholesky((1 - share) * root @ root.T + share * level * np.eye(len(root)))


def table_2(
    together: np.ndarray,
    extra: Mapping[str, np.ndarray],
    documents_for_logs: int = DOCUMENTS_FOR_LOGS,
) -> PairFeatures:
    """Features from the share of documents that hold each two words, and from `extra` matrices."""
    totals = together.sum(axis=1)
    inverse_root = np.where(totals > 0, totals, np.inf) ** -0.5
    normalised = together * np.outer(inverse_root, inverse_root)
    squared = normalised @ normalised
    values, vectors = np.linalg.eigh(normalised)
    leading = np.argsort(-np.abs(values))[: max(len(values) // 5, 1)]
    matrices = {
        "constant": np.broadcast_to(1.0, together.shape),
        "cooccurrence": normalised,
        "cooccurrence^2": squared,
        "cooccurrence^3": squared @ normalised,
        "low rank": (vectors[:, leading] * values[leading]) @ vectors[:, leading].T,
        "frequency": together,
        "log frequency": np.log1p(documents_for_logs * together),
        **extra,
    }
    pairs_only = {"cooccurrence", SIMILARITY, SYNONYMS, HYPERNYMS}
    word = {name: np.diag(matrix) for name, matrix in matrices.items() if name not in pairs_only}
    pair = np.array(list(matrices.values()), dtype=float)
    np.einsum("fii->fi", pair)[:] = 0
    names = (*(f"word: {name}" for name in word), *(f"pair: {name}" for name in matrices))
    return PairFeatures(names, np.array(list(word.values()), dtype=float), pair)


def linguistic(words: Sequence[str], with_wordnet: bool) -> dict[str, np.ndarray]:
    """Cosines of static word vectors stand in for Infomap's distributional similarity."""
    vectors = word_vectors().of(words).astype(float)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    matrices = {SIMILARITY: vectors @ vectors.T}
    if with_wordnet:
        matrices[SYNONYMS], matrices[HYPERNYMS] = wordnet.relations(words)
    return matrices
