"""Days, weeks, months, quarters and years as people write them, each read as its first day."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from hbprior.features.dates import YEAR

_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_YEAR = r"(?P<year>(?:1[789]|2[01])\d\d)"
_NUMBER, _TWO_DIGITS = r"(?P<number>\d\d?)", r"(?P<number>\d\d)"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_GAP, _WEEK = r"[-/_, ]*", r"(?:w|wk|week)[- ]?"


class Period(NamedTuple):
    """One kind of period. Each is known by a year and a number in it, which `patterns` capture.

    `start` gives its first day, or raises ValueError. `written` spells the one that holds a day.
    """

    name: str
    days: float
    patterns: tuple[str, ...]
    start: Callable[[int, int], date]
    written: Callable[[date], str]

    def first_days(self, cells: pd.Series, last_year: int) -> np.ndarray:
        """NaT where a cell spells none. A year of two digits is `last_year` at the latest."""
        return np.array([self._first_day(_tidied(cell), last_year) for cell in cells], "M8[us]")

    def begins_on(self, day: date) -> bool:
        return self._first_day(_tidied(self.written(day)), day.year) == day

    def _first_day(self, text: str, last_year: int) -> date | None:
        for match in filter(None, (re.fullmatch(pattern, text) for pattern in self.patterns)):
            parts = match.groupdict()
            number = _MONTHS.index(parts["month"]) + 1 if "month" in parts else int(parts["number"])
            if (year := int(parts["year"])) < 100:
                year = last_year - (last_year - year) % 100
            with suppress(ValueError):
                return self.start(year, number)
        return None


def _tidied(cell: object) -> str:
    """pandas turns whole numbers with gaps into floats."""
    return unicodedata.normalize("NFKC", str(cell)).strip().lower().removesuffix(".0")


def _split_year(year: int, next_year: int) -> date:
    if next_year != (year + 1) % 100:
        raise ValueError("the years do not follow each other")
    return date(year, 1, 1)


DAYS = Period(
    "dates",
    1,
    (rf"{_YEAR}(?P<number>\d{{4}})",),
    lambda year, digits: date(year, *divmod(digits, 100)),
    lambda day: f"{day:%Y%m%d}",
)
WEEKS = Period(
    "weeks",
    7,
    (
        rf"{_YEAR}{_GAP}{_WEEK}{_NUMBER}",
        rf"{_WEEK}{_NUMBER}{_GAP}{_YEAR}",
        rf"{_YEAR}{_TWO_DIGITS}",
        rf"{_YEAR}[-/_ ]{_NUMBER}",
        rf"{_NUMBER}[-/.]{_YEAR}",
    ),
    lambda year, week: date.fromisocalendar(year, week, 1),
    lambda day: f"{day:%G-W%V}",
)
MONTHS = Period(
    "months",
    YEAR / 12,
    (
        rf"{_YEAR}{_TWO_DIGITS}",
        rf"{_YEAR}(?:[-/_ ]|{_GAP}m){_NUMBER}",
        rf"{_NUMBER}[-/.]{_YEAR}",
        rf"{_YEAR}{_GAP}{_MONTH}",
        rf"{_MONTH}{_GAP}{_YEAR}",
        rf"{_MONTH}(?:-| ?['’])(?P<year>\d\d)",  # a spreadsheet writes a day as 21-Jan
    ),
    lambda year, month: date(year, month, 1),
    lambda day: f"{day:%Y-%m}",
)
QUARTERS = Period(
    "quarters",
    YEAR / 4,
    (
        rf"{_YEAR}{_GAP}q?{_NUMBER}",
        rf"q(?P<number>\d){_GAP}{_YEAR}",
        rf"(?P<number>\d)q{_GAP}{_YEAR}",
    ),
    lambda year, quarter: date(year, 3 * quarter - 2, 1),
    lambda day: f"{day.year}Q{(day.month + 2) // 3}",
)
SPLIT_YEARS = Period(
    "split years",
    YEAR,
    (rf"{_YEAR}[-/]?{_TWO_DIGITS}",),
    _split_year,
    lambda day: f"{day.year}-{(day.year + 1) % 100:02}",
)
# Where a column suits two equally well, the earlier is the more usual.
PERIODS = {period.name: period for period in (DAYS, MONTHS, WEEKS, QUARTERS, SPLIT_YEARS)}
