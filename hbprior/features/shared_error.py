"""Error that one study's estimates have in common, as when they come from the same people."""

from dataclasses import dataclass

import numpy as np

from hbprior.latent.layout import SHARED_ERROR
from hbprior.latent.term import Details, KnownTerm, Rows


@dataclass(frozen=True, eq=False)
class SharedError(KnownTerm):
    """Any two errors in a task have this `correlation`, so a part of each is one standard normal
    weight times its size. That is no part of a true value, so the column is 0 but in a fit.
    """

    name = SHARED_ERROR
    names = (f"({SHARED_ERROR})",)

    correlation: float

    def weights(self, n_scores: int) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros((1, 1)), np.ones((1, 1, 1))

    def encode(self, rows: Rows) -> np.ndarray:
        return np.zeros((rows.read.shape[0], 1))

    def separated(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The size of each error's shared part, and the estimates with only the rest of it."""
        return self.correlation**0.5 * y[:, 1], y * [1, (1 - self.correlation) ** 0.5]

    @property
    def details(self) -> Details:
        return Details({"correlation_of_errors_within_a_task": self.correlation}, {})
