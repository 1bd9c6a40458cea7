"""What trees and splines would have added past the old rows' range, where they are flat."""

from dataclasses import dataclass

import numpy as np

from hbprior.features.derived import Derived
from hbprior.latent.term import Contributions, KnownTerm, Rows

_DOUBT = 0.5  # the deviation of the weight with which a trend is carried on


@dataclass(frozen=True, eq=False)
class Extrapolation(KnownTerm, Derived):
    """Σⱼ `slopes`ⱼ · how far input j lies outside its `ends`, for each column of the curved terms.

    `slopes` is (2, inputs, those columns): each one's slope over each input's lower half, and over
    its upper half. A belief ties the weights to those columns' own, so each task's curve goes on at
    the rate at which it ended, give or take a multiple of the `usual` weights.
    """

    name = "extrapolation"

    ends: np.ndarray
    slopes: np.ndarray
    usual: np.ndarray | None = None

    @property
    def names(self) -> list[str]:
        return [f"({self.name} {k + 1})" for k in range(self.slopes.shape[2])]

    def weights(self, n_scores: int) -> tuple[np.ndarray, np.ndarray]:
        assert self.usual is not None
        return 0 * self.usual, _DOUBT * self.usual[None]

    def _by_input(self, rows: Rows) -> np.ndarray:
        beyond = ((inputs := self.inputs(rows)) - inputs.clip(*self.ends))[..., None]
        return beyond * np.where(beyond < 0, *self.slopes)

    def encode(self, rows: Rows) -> np.ndarray:
        return self._by_input(rows).sum(axis=1)

    def split(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        amounts = (self._by_input(rows) * np.atleast_2d(weights)[:, None]).sum(axis=2)
        return [Contributions(amounts, self.input_sources(rows))]
