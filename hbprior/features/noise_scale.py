"""Noise that depends on the row."""

from dataclasses import dataclass

import numpy as np

from hbprior.features.derived import Derived
from hbprior.latent.layout import NOISE_SCALE
from hbprior.latent.term import KnownTerm, Rows


@dataclass(frozen=True, eq=False)
class NoiseScale(KnownTerm, Derived):
    """The log of a row's noise over its task's usual one: linear in its inputs, within `ends`.

    It is no part of the score, so its weight is 0.
    """

    name = NOISE_SCALE
    names = (f"({NOISE_SCALE})",)

    slopes: np.ndarray
    ends: np.ndarray

    def weights(self, n_scores: int) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros((1, 1)), np.empty((0, 1, 1))

    def logs(self, inputs: np.ndarray) -> np.ndarray:
        return (inputs @ self.slopes[:-1] + self.slopes[-1]).clip(*self.ends)

    def encode(self, rows: Rows) -> np.ndarray:
        return self.logs(self.inputs(rows))[:, None]
