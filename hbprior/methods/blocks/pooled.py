"""For shared labels: one model of all the old documents, whose logit carries the mean over."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.data.encoding import with_intercept
from hbprior.methods.blocks.views import Documents, inverse_lengths
from hbprior.methods.method import check_convergence
from hbprior.model.covariance import scale_columns, squared_lengths
from hbprior.model.distributions import Gaussian
from hbprior.solve import posterior
from hbprior.terms.text.vocabulary import Bag, selection

_PHRASE_VARIANCE, _VECTOR_VARIANCE, _INTERCEPT_VARIANCE = 15.0, 0.5, 10.0
_FEWEST_DOCUMENTS = 3  # rarer phrases say little, and would give single documents away
_MOST_PHRASES = 200_000


@dataclass(frozen=True, eq=False)
class PooledModel:
    """Weights on the old phrases' TF-IDF and on uncentred vectors. None depends on a pool."""

    kind: ClassVar[str] = "pooled-model"
    phrases: tuple[str, ...]
    idf: np.ndarray
    on_phrases: np.ndarray
    on_vectors: np.ndarray
    intercept: float

    @classmethod
    def of(cls, documents: Documents, y: np.ndarray) -> "PooledModel":
        bag, vectors = documents.phrases, np.hstack(documents.vectors)
        counts = bag.presence.sum(axis=0)
        common = sorted(
            np.flatnonzero(counts >= _FEWEST_DOCUMENTS), key=lambda k: (-counts[k], bag.words[k])
        )
        kept = np.array(common[:_MOST_PHRASES], dtype=int)
        idf = 1 + np.log1p(len(y)) - np.log1p(counts[kept])
        rows = with_intercept(_tf_idf(bag.presence[:, kept], idf), vectors)
        widths = [len(kept), vectors.shape[1], 1]
        variances = np.repeat([_PHRASE_VARIANCE, _VECTOR_VARIANCE, _INTERCEPT_VARIANCE], widths)
        fit = posterior.fit(Gaussian.diagonal(variances), rows, y, np.ones(len(y)))
        check_convergence(fit.converged, "The pooled fit")
        on_phrases, on_vectors, [intercept] = np.split(fit.mode[:, 0], np.cumsum(widths)[:-1])
        return cls(tuple(bag.words[k] for k in kept), idf, on_phrases, on_vectors, float(intercept))

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.phrases, dtype=object)

    def terms(self, bag: Bag) -> sparse.csr_array:
        """Each phrase's part in each document's logit."""
        known = selection(self._index.get_indexer(bag.words), len(self.phrases))
        return sparse.csr_array(
            scale_columns(_tf_idf(bag.presence @ known, self.idf), self.on_phrases)
        )

    def logits(self, documents: Documents) -> np.ndarray:
        from_vectors = np.hstack(documents.vectors) @ self.on_vectors
        return self.terms(documents.phrases).sum(axis=1) + from_vectors + self.intercept


def _tf_idf(presence: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    weighted = scale_columns(presence, idf)
    return sparse.csr_array(weighted * inverse_lengths(squared_lengths(weighted)))
