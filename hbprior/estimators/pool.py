"""Rows that are encoded once, and then scored under one fit after another."""

import numpy as np
from scipy import sparse

from hbprior.model.family import Scores, mixed
from hbprior.model.fitted import Fitted
from hbprior.model.layout import Layout
from hbprior.model.matrices import as_dense, mostly_filled
from hbprior.model.predictive import Predictive
from hbprior.model.rows import Features, chunks


class EncodedPool:
    """Columns that are mostly filled are held apart, in a third of the memory."""

    def __init__(self, layout: Layout, X: Features) -> None:
        self._X, self._parts = X, []
        for rows in map(layout.encode, chunks(X)):
            filled = mostly_filled(rows)
            dense, thin = as_dense(rows[:, filled]), sparse.csr_array(rows[:, ~filled])
            self._parts.append((filled, dense.astype(np.float32), thin))

    def chances(self, fit: Fitted) -> np.ndarray:
        """Of each class, to single precision."""
        if fit.is_averaged:
            return fit.apply(Predictive.expected, self._X)
        weights = np.hstack([*fit.centres])
        scores = np.vstack(
            [
                dense @ weights[filled].astype(np.float32) + thin @ weights[~filled]
                for filled, dense, thin in self._parts
            ]
        )
        each = np.hsplit(scores, len(fit.shares))
        return mixed(fit.shares, [fit.family.expected(Scores(own)) for own in each])
