"""For shared labels: one model of all the old documents, whose logit carries the mean over."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hbprior.data.encoding import with_intercept
from hbprior.gaussian import posterior
from hbprior.gaussian.distributions import Gaussian
from hbprior.methods.blocks.views import Documents, TfIdf
from hbprior.methods.method import check_convergence

import os
_VARIANCE = float(os.environ.get("PV", 5))
_FEWEST_DOCUMENTS = 3  # rarer words say little, and would give single documents away


@dataclass(frozen=True, eq=False)
class PooledModel:
    """Weights on the old words, the uncentred vectors and 1. None of these depends on a pool."""

    kind: ClassVar[str] = "pooled-model"
    words: TfIdf
    weights: np.ndarray

    @classmethod
    def of(cls, documents: Documents, y: np.ndarray) -> "PooledModel":
        words = TfIdf.of(documents.bag, stop_weight=1, fewest_documents=_FEWEST_DOCUMENTS)
        rows = with_intercept(words.rows(documents.bag), *documents.vectors)
        prior = Gaussian.isotropic(rows.shape[1], _VARIANCE, _VARIANCE)
        fit = posterior.fit(prior, rows, y, np.ones(len(y)))
        check_convergence(fit.converged, "The pooled fit")
        return cls(words, fit.mode[:, 0])

    @property
    def parts(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The weights on words and on vectors, and the intercept."""
        n_words = len(self.words.vocabulary)
        return self.weights[:n_words], self.weights[n_words:-1], self.weights[-1]

    def logits(self, documents: Documents) -> np.ndarray:
        on_words, on_vectors, intercept = self.parts
        from_words = self.words.rows(documents.bag) @ on_words
        return from_words + np.hstack(documents.vectors) @ on_vectors + intercept
