"""A column of dates as a trend, a season, a weekday and a time of day."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hbprior.latent.term import Rows, Term

_WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_THURSDAY, YEAR = 3, 365.2425  # of 1 January 1970, and in days
_PARTS = (
    "days",
    "season (sine)",
    "season (cosine)",
    *_WEEKDAYS,
    "time of day (sine)",
    "time of day (cosine)",
)


@dataclass(frozen=True, eq=False)
class Dates(Term):
    """Of `_PARTS`, those at `kept`, each as (value - `centre`) / `scale`. A gap is the average.

    The trend stops at the days in `reach`, so that a date such as 9999-12-31 does little harm.
    """

    column: str
    kept: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    reach: np.ndarray

    @classmethod
    def of(cls, column: str, dates: pd.Series, is_the_time: bool = False) -> "Dates":
        """The column that is the model's time gets its trend and its year elsewhere."""
        days = days_of(dates.dropna())
        first, last = np.quantile(days, [0.02, 0.98], method="nearest")
        reach = np.array([2 * first - last - 1, 2 * last - first + 1]).round()
        values = _parts(days, reach)
        varies = np.ptp(values, axis=0) > 1e-9
        # Over less than half a year, a season is only the trend again.
        varies[1:3] &= last - first > YEAR / 2
        varies[:3] &= not is_the_time
        # Monthly dates fall on any weekday, which would only tell one month from another.
        steps = np.diff(np.unique(days))
        if len(steps) and np.median(steps) >= 28:
            varies &= ~np.isin(_PARTS, _WEEKDAYS)
        whole = cls(
            column, np.flatnonzero(varies), values.mean(axis=0), np.ones(len(_PARTS)), reach
        )
        scale = np.where(whole.kept == 0, values[:, 0].std(), 1)
        return replace(whole, centre=whole.centre[whole.kept], scale=scale)

    @property
    def name(self) -> str:
        return f"dates in {self.column}"

    @cached_property
    def names(self) -> list[str]:
        return [f"{self.column}: {_PARTS[part]}" for part in self.kept]

    def units(self) -> tuple[np.ndarray, np.ndarray]:
        return self.centre, self.scale

    def encode(self, rows: Rows) -> np.ndarray:
        if self.column not in rows.read:
            return np.zeros((len(rows.read), len(self.kept)))
        days = days_of(rows.read[self.column])
        encoded = (_parts(days, self.reach)[:, self.kept] - self.centre) / self.scale
        return np.where(np.isnan(days)[:, None], 0, encoded)

    @property
    def sources(self) -> list[str]:
        return [self.column] * len(self.kept)


def days_of(dates: pd.Series) -> np.ndarray:
    return (dates.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _parts(days: np.ndarray, reach: np.ndarray) -> np.ndarray:
    season, hour = 2 * np.pi * days / YEAR, 2 * np.pi * (days % 1)
    weekday = (np.floor(days)[:, None] + _THURSDAY) % 7 == np.arange(7)
    circles = [np.sin(season), np.cos(season)], [np.sin(hour), np.cos(hour)]
    return np.column_stack([days.clip(*reach), *circles[0], weekday, *circles[1]])
