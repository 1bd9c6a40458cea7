"""The finer shape of a year, for rows that follow one another in time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hbprior.features.dates import YEAR, days_of
from hbprior.latent.term import Rows, Term

_FEWEST_YEARS, _MOST_HARMONICS = 1.5, 6


@dataclass(frozen=True, eq=False)
class Season(Term):
    """The year's harmonics from the second to the `highest`. `Dates` has the first."""

    listed = False

    column: str
    highest: int

    @classmethod
    def of(cls, column: str, dates: pd.Series) -> list["Season"]:
        """One, if the dates are close enough together and come round again."""
        days = np.unique(days_of(dates.dropna()))
        if len(days) < 2 or np.ptp(days) < _FEWEST_YEARS * YEAR:
            return []
        highest = min(round(YEAR / np.median(np.diff(days)) / 2), _MOST_HARMONICS)
        return [cls(column, highest)] * (highest > 1)

    @property
    def name(self) -> str:
        return f"season in {self.column}"

    @property
    def names(self) -> list[str]:
        return [f"({self.name} {k + 1})" for k in range(2 * self.highest - 2)]

    @property
    def sources(self) -> list[str]:
        return [self.column] * len(self.names)

    def encode(self, rows: Rows) -> np.ndarray:
        if self.column not in rows.read:
            return np.zeros((len(rows.read), len(self.names)))
        harmonics = np.arange(2, self.highest + 1)
        angles = (
            2 * np.pi / YEAR * np.nan_to_num(days_of(rows.read[self.column]))[:, None] * harmonics
        )
        # Smaller as they rise, so that one variance for them all favours a smooth year.
        return np.hstack([np.sin(angles), np.cos(angles)]) / np.tile(harmonics, 2)
