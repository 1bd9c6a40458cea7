"""The column of ones."""

from dataclasses import dataclass

import numpy as np

from hbprior.latent.layout import INTERCEPT
from hbprior.latent.term import Rows, Term

SHOWN_AS = "(intercept)"


@dataclass(frozen=True, eq=False)
class Intercept(Term):
    """It follows another term, whose height it takes."""

    name = INTERCEPT
    names = (SHOWN_AS,)

    def encode(self, rows: Rows) -> np.ndarray:
        return np.ones((next(iter(rows.columns.values())).shape[0], 1))
