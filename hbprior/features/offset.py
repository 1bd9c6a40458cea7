"""A column that is added to the score as it is: a log exposure, or another model's log odds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hbprior.features.inputs import in_days
from hbprior.latent.layout import OFFSET
from hbprior.latent.rows import Features
from hbprior.latent.term import KnownTerm, Rows
from hbprior.messages import InputError


@dataclass(frozen=True, eq=False)
class Offset(KnownTerm):
    """A belief holds its weight at 1."""

    name = OFFSET
    column: str

    @property
    def names(self) -> tuple[str]:
        return (self.column,)

    def check(self, X: Features) -> None:
        offsets_in(X, self.column)

    def encode(self, rows: Rows) -> np.ndarray:
        return offsets_in(rows.read, self.column)[:, None]


def offsets_in(X: Features, column: str) -> np.ndarray:
    if not isinstance(X, pd.DataFrame) or column not in X:
        raise InputError(
            f"The offset {column!r} is not among the columns. Every row needs it: add that column, "
            "or name the right one (offset=, --offset)."
        )
    numbers = pd.to_numeric(in_days(X[column]), errors="coerce")
    values = numbers.to_numpy(dtype=float, na_value=np.nan)
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        raise InputError(
            f"The offset {column!r} is {X[column].iloc[bad[0]]} at data row {bad[0] + 1}. Give "
            "every row a finite number, and leave out rows whose exposure is zero."
        )
    return values
