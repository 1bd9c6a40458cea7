"""The column of X that says when each row was: what kind of time it holds, and how to read it."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from hbprior.features.date_spellings import (
    HOW_TO_SETTLE,
    UNKNOWN,
    UNSTATED_LAST_YEAR,
    as_dates,
    holds_dates,
    last_year_of,
    order_of,
    order_of_month_starts,
)
from hbprior.features.dates import days_of
from hbprior.features.inputs import in_days, is_timedelta
from hbprior.features.period_spellings import DAYS, MONTHS, PERIODS, QUARTERS, Period
from hbprior.messages import InputError, listing, places, warn

NUMBERS, DATES = "numbers", DAYS.name
_MOSTLY, _SAMPLED = 0.9, 200
_SERIAL_DATES = 25_569, 54_789  # 1970 and 2050, as spreadsheets count days
_EXAMPLE = date(2024, 3, 5)
_END_OF_RANGE = r"(?<=\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$"  # as pandas writes a week


@dataclass(frozen=True)
class TimeColumn:
    """Its `kind` is NUMBERS, DATES or the name of a longer period, which is read as its first day.

    `order` is that of day and month in the old rows, and `largest` bounds the size of old numbers.
    """

    name: str
    kind: str
    order: str = UNKNOWN
    largest: float | None = None

    @classmethod
    def of(cls, cells: pd.Series) -> "TimeColumn":
        """The reading that the whole column supports."""
        name, cells = str(cells.name), cells.dropna()
        if cells.dtype.kind == "M":
            return cls(name, DATES)
        if not is_timedelta(cells) and (periods := _likeliest_periods(cells)):
            if len(periods) > 1 and _numbers(cells).notna().all():
                _say_in_doubt(cells, periods)
            return cls(name, periods[0].name, order_of(cells) or UNKNOWN)
        if not holds_dates(_range_starts(cells)):
            numbers = _numbers(cells)
            if len(numbers) and numbers.between(*_SERIAL_DATES).all():
                _say_may_be_serial(cells)
            size = np.abs(numbers).max()
            return cls(name, NUMBERS, largest=10.0 ** len(f"{size:.0f}"))
        if order := order_of(cells):
            return cls(name, DATES, order)
        return cls(name, MONTHS.name, _order_of_months(cells))

    @property
    def is_dated(self) -> bool:
        return self.kind != NUMBERS

    def dates(self, cells: pd.Series, order: str, last_year: int) -> pd.Series:
        """Whether they are written as dates or as its periods. Anything else becomes a gap."""
        if cells.dtype.kind == "M":
            return as_dates(cells, order, last_year)
        codes, distinct = pd.factorize(cells)
        written = _range_starts(pd.Series(distinct))
        if order == UNKNOWN and self.kind in (MONTHS.name, QUARTERS.name):
            order = order_of_month_starts(written) or UNKNOWN
        dates = np.append(as_dates(written, order, last_year), np.datetime64("NaT", "us"))
        others = np.flatnonzero(np.isnat(dates[:-1]))
        dates[others] = PERIODS[self.kind].first_days(written.iloc[others], last_year)
        return pd.Series(dates[codes], cells.index)

    def check(self, cells: pd.Series, dates: pd.Series | None = None) -> None:
        """Refuse a time of another kind. If it `is_dated`, the cells were read as `dates`."""
        is_fit = self._are_numbers(cells) if dates is None else self._are_starts(dates)
        if len(unfit := cells[cells.notna().to_numpy() & ~is_fit]):
            shown = unfit.iloc[:1].astype(str if unfit.dtype.kind == "M" else object)
            raise InputError(
                f"The time {self.name!r} holds {self._described}, but is {listing(shown)} at "
                f"{places(unfit.index[:1])}"
                + f", and does not fit in {len(unfit) - 1:,} more" * (len(unfit) > 1)
                + f". Write every time in that way{self._other_remedy(unfit)}."
            )

    def read(self, cells: pd.Series) -> pd.Series:
        """The rows that it was learned from, as numbers or dates. Anything else becomes a gap."""
        if not self.is_dated:
            return _numbers(cells)
        return self.dates(cells, self.order, last_year_of(cells, self.order))

    def old_times(self, cells: pd.Series) -> np.ndarray:
        """As `times_in` counts them, for the rows that it was learned from."""
        check_given(cells)
        times = self.read(cells)
        self.check(cells, times if self.is_dated else None)
        return days_of(times) if self.is_dated else times.to_numpy()

    def in_words(self, times: np.ndarray) -> list[str]:
        """Times as `times_in` counts them, with no more digits than they have."""
        if not self.is_dated:
            return [np.format_float_positional(t, 10, fractional=False, trim="-") for t in times]
        dates = pd.Series(np.round(times * 86_400).astype("datetime64[s]"))
        if self.kind == DATES:
            return dates.astype(str).tolist()
        period = PERIODS[self.kind]
        # From its middle, since a model may have rounded a first day down.
        return [*map(period.written, dates + pd.Timedelta(days=period.days // 2))]

    def _are_numbers(self, cells: pd.Series) -> np.ndarray:
        """Among years or steps, 202401 is a month or a week, and not the far future."""
        numbers = _numbers(cells)
        far = numbers[numbers > 10 * (self.largest or np.inf)].drop_duplicates()
        spelt = [far[np.isfinite(_steps(far, period))] for period in PERIODS.values()]
        return (np.isfinite(numbers) & ~numbers.isin(np.concatenate(spelt))).to_numpy()

    def _are_starts(self, dates: pd.Series) -> np.ndarray:
        if self.kind == DATES:
            return dates.notna().to_numpy()
        days = dates.dropna().dt.normalize().drop_duplicates()
        starts = [day for day in days if PERIODS[self.kind].begins_on(day.date())]
        return dates.isin(starts).to_numpy()

    @property
    def _described(self) -> str:
        if not self.is_dated:
            return "plain numbers"
        if self.kind == DATES:
            return f"dates, such as {_EXAMPLE}"
        return f"{self.kind}, such as {PERIODS[self.kind].written(_EXAMPLE)}, or their first days"

    def _other_remedy(self, unfit: pd.Series) -> str:
        if self.kind == DATES and order_of(unfit) is None:
            return ", since day and month cannot be told apart there"
        return ", or learn the prior again on times of the other kind" * (len(unfit) > 1)


def check_given(cells: pd.Series) -> None:
    if len(gaps := cells.index[cells.isna()]):
        raise InputError(
            f"The time {cells.name!r} is missing at {places(gaps)}. Give every row one."
        )


def times_in(X: Any, column: str) -> np.ndarray:
    """As numbers. Dates and periods have been read already, and count in days."""
    if not isinstance(X, pd.DataFrame) or column not in X:
        raise InputError(f"The time {column!r} is not among the columns. Every row needs it.")
    cells = X[column]
    times = days_of(cells) if cells.dtype.kind == "M" else _numbers(cells).to_numpy()
    check_given(pd.Series(times, cells.index, name=column))
    return times


def spells_periods(cells: pd.Series) -> bool:
    return bool(_likeliest_periods(cells.dropna()))


def _numbers(cells: pd.Series) -> pd.Series:
    """NaN for anything else. A pandas period of a year is its number."""
    if (cells := in_days(cells)).dtype.kind not in "biuf":
        cells = pd.to_numeric(cells.astype(str), errors="coerce")
    return pd.Series(cells.to_numpy(dtype=float, na_value=np.nan), cells.index)


def _range_starts(cells: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(cells)
    starts = pd.Series(distinct).astype(str).str.replace(_END_OF_RANGE, "", regex=True)
    return starts.take(codes)


def _likeliest_periods(cells: pd.Series) -> list[Period]:
    """The kinds under which the calendar is least broken.

    So 202112 and 202201 are months, and 202152 and 202201 weeks. Whole numbers that run on more
    smoothly than any calendar are plain numbers.
    """
    sample = cells.iloc[:: 1 + len(cells) // _SAMPLED]
    are_numbers = (_numbers(sample) % 1 == 0).all()
    # Text has no other reading, so a few slips in it must not hide what it is.
    fewest_read = len(sample) * (_MOSTLY if are_numbers else 0.5)
    periods = [
        period
        for period in PERIODS.values()
        if np.isfinite(_steps(sample, period)).sum() >= fewest_read > 0
    ]
    if not periods:
        return []
    distinct = cells.drop_duplicates()
    breaks = {period: _breaks(_steps(distinct, period)) for period in periods}
    fewest = min(breaks.values())
    if are_numbers and _breaks(_numbers(distinct).to_numpy()) < fewest:
        return []
    return [period for period in periods if breaks[period] == fewest]


def _steps(cells: pd.Series, period: Period) -> np.ndarray:
    return days_of(pd.Series(period.first_days(cells, UNSTATED_LAST_YEAR))) / period.days


def _breaks(steps: np.ndarray) -> int:
    """How many steps are left out between the first and the last, and how many are unread."""
    read = np.unique(steps[~np.isnan(steps)])
    return round(np.ptp(read)) + 1 - len(read) + int(np.isnan(steps).sum())


def _say_in_doubt(cells: pd.Series, periods: list[Period]) -> None:
    first, second = periods[:2]
    warn(
        f"The time {cells.name!r} has values such as {listing(cells.iloc[:1])}, which could be "
        f"{first.name} or {second.name}. They are read as {first.name}. To settle it, write them "
        f"as in {first.written(_EXAMPLE)} or {second.written(_EXAMPLE)}."
    )


def _say_may_be_serial(cells: pd.Series) -> None:
    warn(
        f"The time {cells.name!r} has values such as {listing(cells.iloc[:1])}, which could be a "
        "spreadsheet's serial dates. They are read as plain numbers, which have no season or "
        "weekday. Format the column as dates, or if they are no dates, count them from 0."
    )


def _order_of_months(cells: pd.Series) -> str:
    """For dates in which neither number passes 12. A spreadsheet gives a month as its first day."""
    example = listing(cells.drop_duplicates(), 3)
    if not (order := order_of_month_starts(cells)):
        raise InputError(
            f"The time {cells.name!r} holds dates whose day and month cannot be told apart, such "
            f"as {example}. {HOW_TO_SETTLE}"
        )
    if as_dates(cells, order, last_year_of(cells, order)).dt.year.nunique() == 1:
        warn(
            f"The time {cells.name!r} has values such as {example}, which could be months or days "
            f"of January. They are read as months. {HOW_TO_SETTLE}"
        )
    return order
