"""Dates as people save them. Where day and month cannot be told apart, none is guessed."""

from datetime import date, timezone

import numpy as np
import pandas as pd

DAY_FIRST, MONTH_FIRST, UNKNOWN = "day first", "month first", "unknown"
UNSTATED_LAST_YEAR = 2075  # for priors that were saved without one
HOW_TO_SETTLE = (
    "Write dates year first, as in 2024-03-05, or convert them with pd.to_datetime(…, dayfirst=)."
)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d{1,2}(?:st|nd|rd|th)?", r"(?:\d{4}|\d{2})"
_TIME = r"(?:[t ,]+\d{1,2}:\d{2}(?::\d{2}(?:\.\d+)?)?(?: ?[ap]m)?)?"
_ZONE = r"(:\d{2}(?:\.\d+)?(?: ?[ap]m)?) ?(z|utc|gmt|[+-]\d{2}(?::?\d{2})?)$"
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_YEAR_FIRST = rf"[12]\d{{3}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}{_TIME}"
_IN_WORDS = rf"(?:{_DAY}[-/. ]+{_MONTH}|{_MONTH}[-/ ]+{_DAY})[-/, ]+{_YEAR}{_TIME}"
_IN_NUMBERS = rf"^(\d{{1,2}})[-/.] ?(\d{{1,2}})[-/.] ?({_YEAR}{_TIME})$"
_MOSTLY = 0.9
_YEARS_AHEAD = 20
_SAMPLED = 200


def holds_dates(column: pd.Series) -> bool:
    if _is_typed(column):
        return True
    cells = column.dropna()
    text = _tidied(cells.iloc[:: 1 + len(cells) // _SAMPLED])
    is_date = text.str.fullmatch(f"{_YEAR_FIRST}|{_IN_WORDS}") | _numbers(text)[0].notna()
    return bool(len(text)) and is_date.mean() >= _MOSTLY


def order_of(column: pd.Series) -> str | None:
    """Which of day and month comes first. UNKNOWN if no cell depends on it; None if in doubt."""
    if _is_typed(column):
        return UNKNOWN
    first, second = _numbers(_tidied(column.dropna().drop_duplicates()))
    if not (first.notna() & (first != second)).any():
        return UNKNOWN
    orders = {(True, False): DAY_FIRST, (False, True): MONTH_FIRST}
    return orders.get((bool((first > 12).any()), bool((second > 12).any())))


def order_of_month_starts(column: pd.Series) -> str | None:
    """The order under which every cell that depends on it is the first of a month, if one is."""
    first, second = (part.dropna() for part in _numbers(_tidied(column.dropna().drop_duplicates())))
    orders = {(True, False): DAY_FIRST, (False, True): MONTH_FIRST}
    return orders.get((bool((first == 1).all()), bool((second == 1).all())))


def witnesses(column: pd.Series) -> pd.Series:
    """A few hundred cells at most, which settle the order of day and month as all of them do."""
    cells = column.dropna().drop_duplicates()
    return cells[~pd.concat(_numbers(_tidied(cells)), axis=1).duplicated().to_numpy()]


def last_year_of(column: pd.Series, order: str) -> int:
    """The end of the hundred years in which this column's two-digit years lie.

    They surround the column's own years, but reach only a little way into the future.
    """
    now, cells = date.today().year, column.dropna().drop_duplicates()
    years = as_dates(cells, order, now + _YEARS_AHEAD // 2).dt.year.dropna()
    if years.empty:
        return now + _YEARS_AHEAD
    first, last = np.quantile(years, [0.02, 0.98], method="nearest")
    if not _is_typed(column) and _has_short_year(_tidied(cells)).mean() > 0.5:
        first, last = _unbroken(np.unique(years), now)
    return int(max(last, min((first + last) // 2 + 50, max(last, now) + _YEARS_AHEAD)))


def _unbroken(years: np.ndarray, now: int) -> tuple[int, int]:
    """Two-digit years as one run, cut at their widest gap, that is not mostly in the future."""
    cut = np.diff(years, prepend=years[-1] - 100).argmax()
    run = np.append(years[cut:], years[:cut] + 100)
    run -= 100 * (np.median(run) > now + _YEARS_AHEAD // 2)
    return run[0], run[-1]


def zones_of(column: pd.Series) -> tuple[str, ...]:
    """The offsets from UTC that the cells state, and a typed column's zone by name."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        offsets = (column.dt.tz_localize(None) - column.dt.tz_convert(None)).dropna().unique()
        named = [*filter(None, [getattr(column.dt.tz, "key", getattr(column.dt.tz, "zone", None))])]
        return tuple(sorted({*named, *(timezone(offset).tzname(None) for offset in offsets)}))
    if pd.api.types.is_datetime64_any_dtype(column):
        return ()
    text = _lowered(column.dropna().drop_duplicates())
    digits = (
        text.str.extract(_ZONE)[1].dropna().drop_duplicates().str.replace("[a-z:]", "", regex=True)
    )
    offsets = (number.ljust(5, "0") for number in digits)
    return tuple(
        sorted({f"UTC{offset[:3]}:{offset[3:]}" if int(offset) else "UTC" for offset in offsets})
    )


def as_dates(column: pd.Series, order: str, last_year: int) -> pd.Series:
    """By the clock where they were written. What is not a date becomes a gap."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return pd.to_datetime(column).dt.tz_localize(None).astype("datetime64[us]")
    codes, cells = pd.factorize(column)
    text = _tidied(pd.Series(cells))
    first, second = _numbers(text)
    in_numbers = first.notna() & ((order != UNKNOWN) | (first == second))
    in_numbers &= (second if order == DAY_FIRST else first) <= 12
    month_first = text.str.replace(
        _IN_NUMBERS, r"\2/\1/\3" if order == DAY_FIRST else r"\1/\2/\3", regex=True
    )
    plain = month_first.where(in_numbers | text.str.fullmatch(f"{_YEAR_FIRST}|{_IN_WORDS}"))
    dates = pd.to_datetime(plain.str.upper(), format="mixed", errors="coerce").astype(
        "datetime64[us]"
    )
    centuries = ((last_year - dates.dt.year) // 100).where(_has_short_year(text))
    for shift in centuries.dropna().unique():
        dates[centuries == shift] += pd.DateOffset(years=100 * int(shift))
    return pd.Series(np.append(dates, np.datetime64("NaT", "us"))[codes], column.index)


def _is_typed(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in ("datetime64", "datetime", "date")


def _has_short_year(text: pd.Series) -> pd.Series:
    return ~text.str.contains(r"^[^:]*\d{4}")


def _lowered(cells: pd.Series) -> pd.Series:
    return cells.astype(object).astype("str").str.normalize("NFKC").str.strip().str.lower()


def _tidied(cells: pd.Series) -> pd.Series:
    return (
        _lowered(cells).str.replace(_WEEKDAY, "", regex=True).str.replace(_ZONE, r"\1", regex=True)
    )


def _numbers(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The two numbers before the year, where they could be a day and a month."""
    parts = text.str.extract(_IN_NUMBERS)[[0, 1]].astype(float)
    lower, higher = parts.min(axis=1), parts.max(axis=1)
    parts = parts.where(lower.between(1, 12) & (higher <= 31), axis=0)
    return parts[0], parts[1]
