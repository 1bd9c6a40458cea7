"""What trees and splines would have added past the old rows' range, where they are flat."""

from dataclasses import dataclass

import numpy as np

from hbprior.model.term import Contributions, KnownTerm, Rows
from hbprior.terms.derived import Derived

_DOUBT = 0.5  # the deviation of the weight with which a trend is carried on


@dataclass(frozen=True, eq=False)
class Extrapolation(KnownTerm, Derived):
    """Σⱼ `slopes`ⱼ · how far input j lies outside its `ends`, with a column for each score.

    The slopes are the curved terms' best linear summary, so a trend goes on at that rate.
    """

    name = "extrapolation"

    ends: np.ndarray
    slopes: np.ndarray

    @property
    def names(self) -> list[str]:
        return [f"({self.name} {k + 1})" for k in range(self.slopes.shape[1])]

    def weights(self, n_scores: int) -> tuple[np.ndarray, np.ndarray]:
        return np.eye(n_scores), _DOUBT * np.eye(n_scores)[None]

    def _beyond(self, rows: Rows) -> np.ndarray:
        return (inputs := self.inputs(rows)) - inputs.clip(*self.ends)

    def encode(self, rows: Rows) -> np.ndarray:
        return self._beyond(rows) @ self.slopes

    def split(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        return [
            Contributions(self._beyond(rows) * (self.slopes @ weights), self.input_sources(rows))
        ]
