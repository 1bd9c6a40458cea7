"""What follows from a row's time alone: steady growth, and the season."""

import calendar
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hbprior.features.dates import YEAR, days_of
from hbprior.features.time_column import times_in
from hbprior.latent.layout import TIME
from hbprior.latent.term import Rows, Term

SHORTEST_MONTH = 28


@dataclass(frozen=True, eq=False)
class Growth(Term):
    """The time since `origin`, in multiples of `unit`. It stops at the ends of its `reach`."""

    name = TIME
    listed = False

    column: str
    origin: float
    unit: float
    reach: float

    @property
    def names(self) -> list[str]:
        return [f"(growth in {self.column})"]

    @property
    def sources(self) -> list[str]:
        return [self.column]

    def at(self, times: np.ndarray) -> np.ndarray:
        return ((times - self.origin).clip(-self.reach, self.reach) / self.unit)[:, None]

    def encode(self, rows: Rows) -> np.ndarray:
        if self.column not in rows.read or rows.read[self.column].isna().all():
            return np.zeros((len(rows.read), 1))
        return self.at(times_in(rows.read, self.column))


@dataclass(frozen=True, eq=False)
class Season(Term):
    """A column for each of the `months`, counted from 0, so that any of them can stand alone.

    Unless its dates are `whole_months`, a day is shared between the two months whose middles it
    lies between. Over a year each column adds up to zero. Each also holds some `smoothness` of one
    wave a year, or under independent weights a gentle season would pass for a changing trend.
    """

    listed = False

    column: str
    months: np.ndarray
    whole_months: bool
    smoothness: float = 1.0

    @classmethod
    def of(cls, column: str, days: np.ndarray) -> list["Season"]:
        """One, if the distinct `days` come round again, and fall in more than one month."""
        step, months = np.median(np.diff(days)), np.unique(_month_of(days))
        if np.ptp(days) < YEAR - 1 or step > YEAR * 3 / 4 or len(months) < 2:
            return []
        if step < SHORTEST_MONTH:
            return [cls(column, np.arange(12), False)]
        return [cls(column, months, True)]

    @property
    def name(self) -> str:
        return f"season in {self.column}"

    @property
    def month_names(self) -> list[str]:
        return [calendar.month_name[month + 1] for month in self.months]

    @property
    def names(self) -> list[str]:
        return [f"({self.column}: {month})" for month in self.month_names]

    @property
    def sources(self) -> list[str]:
        return [self.column] * len(self.months)

    def encode(self, rows: Rows) -> np.ndarray:
        if self.column not in rows.read:
            return np.zeros((len(rows.read), len(self.months)))
        days = np.nan_to_num(days_of(rows.read[self.column]))
        return self.at(_month_of(days) if self.whole_months else 12 * days / YEAR - 0.5)

    def at(self, month: np.ndarray) -> np.ndarray:
        shares = [
            np.interp(month, self.months, is_this, period=12)
            for is_this in np.eye(len(self.months))
        ]
        return np.transpose(shares) @ self._shapes

    @cached_property
    def _shapes(self) -> np.ndarray:
        """(months, columns): a spike in each month, on a wave that peaks there."""
        count, angles = len(self.months), 2 * np.pi / 12 * np.subtract.outer(*[self.months] * 2)
        shapes = np.eye(count) + self.smoothness * 2 / count * np.cos(angles)
        shapes -= shapes.mean(axis=0)
        return shapes / np.sqrt(np.sum(shapes**2) / count)


def _month_of(days: np.ndarray) -> np.ndarray:
    return pd.DatetimeIndex(np.floor(days).astype("datetime64[D]")).month.to_numpy() - 1


@dataclass(frozen=True, eq=False)
class Harmonics(Term):
    """The season of a version 2 file: the year's harmonics from the second to the `highest`."""

    listed = False

    column: str
    highest: int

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
        days = np.nan_to_num(days_of(rows.read[self.column]))
        angles = 2 * np.pi / YEAR * days[:, None] * harmonics
        return np.hstack([np.sin(angles), np.cos(angles)]) / np.tile(harmonics, 2)
