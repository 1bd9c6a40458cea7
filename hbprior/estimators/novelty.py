"""Telling the rows that are unlike those that a model was fitted on."""

import numpy as np

from hbprior.inference.fitted import Fitted
from hbprior.latent.layout import TASK_MEANS, TIME
from hbprior.matrices import Matrix, as_dense, squared_lengths
from hbprior.text.geometry import GEOMETRY

_NEIGHBOURS, _FEWEST_KNOWN, _MOST_KNOWN = 2, 10, 2000
# A new kind of document lies among the old ones, so a wider margin has to be given up for it.
_TAIL_OF_DOCUMENTS, _TAIL_OF_A_TABLE = 0.1, 0.05


class Familiar:
    """A row is unlike the known ones if only a `tail` of them are as far from their neighbours.

    They are the vectors of the prior's sample of the pool, or else the distinct labelled rows.
    """

    def __init__(self, fit: Fitted) -> None:
        layout = fit.prior.layout
        self._has_pool = GEOMETRY in layout and len(layout[GEOMETRY].anchor_vectors) > 0
        if self._has_pool:
            geometry, columns = layout[GEOMETRY], np.arange(layout.width)
            self._columns = np.concatenate([columns[layout.slices[name]] for name in geometry.over])
            self._known, self.tail = geometry.anchors.vectors, _TAIL_OF_DOCUMENTS
        else:
            is_compared = layout.is_slope.copy()
            for name in {TASK_MEANS, TIME} & {*layout.slices}:  # in these, all later rows differ
                is_compared[layout.slices[name]] = False
            self._columns, self.tail = np.flatnonzero(is_compared), _TAIL_OF_A_TABLE
            distinct = np.flatnonzero(fit.copies.is_first)
            self._known = fit.labelled.rows[distinct[-_MOST_KNOWN:]][:, self._columns]
        self._cutoff = -np.inf
        if self._known.shape[0] >= _FEWEST_KNOWN:
            among = self._closeness(self._known)
            np.fill_diagonal(among, -np.inf)
            self._cutoff = np.quantile(_to_nearest(among), self.tail, method="lower") - 1e-6

    def is_unlike(self, rows: Matrix) -> np.ndarray:
        if np.isinf(self._cutoff):
            return np.zeros(rows.shape[0], dtype=bool)
        return _to_nearest(self._closeness(rows[:, self._columns])) < self._cutoff

    def _closeness(self, rows: Matrix) -> np.ndarray:
        """For documents it is the cosine, by which an empty one is close to nothing."""
        if self._has_pool:
            return as_dense(rows) @ self._known.T
        lengths = squared_lengths(rows)[:, None] + squared_lengths(self._known)
        return as_dense(rows @ self._known.T) - lengths / 2


def _to_nearest(closeness: np.ndarray) -> np.ndarray:
    return np.partition(closeness, -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS:].mean(axis=1)
