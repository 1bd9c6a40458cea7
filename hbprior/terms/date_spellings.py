"""Dates as people save them. Where day and month cannot be told apart, none is guessed."""

import numpy as np
import pandas as pd

DAY_FIRST, MONTH_FIRST, UNKNOWN = "day first", "month first", "unknown"
HOW_TO_SETTLE = (
    "Write dates year first, as in 2024-03-05, or convert them with pd.to_datetime(…, dayfirst=)."
)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d{1,2}(?:st|nd|rd|th)?", r"(?:\d{4}|\d{2})"
_TIME = r"(?:[t ,]+\d{1,2}:\d{2}(?::\d{2}(?:\.\d+)?)?(?: ?[ap]m)?)?"
_ZONE = r"(:\d{2}(?:\.\d+)?(?: ?[ap]m)?) ?(?:z|utc|gmt|[+-]\d{2}(?::?\d{2})?)$"
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_YEAR_FIRST = rf"[12]\d{{3}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}{_TIME}"
_IN_WORDS = rf"(?:{_DAY}[-/. ]+{_MONTH}|{_MONTH}[-/ ]+{_DAY})[-/, ]+{_YEAR}{_TIME}"
_IN_NUMBERS = rf"^(\d{{1,2}})[-/.] ?(\d{{1,2}})[-/.] ?({_YEAR}{_TIME})$"
_MOSTLY = 0.9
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


def as_dates(column: pd.Series, order: str) -> pd.Series:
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
    return pd.Series(np.append(dates, np.datetime64("NaT", "us"))[codes], column.index)


def _is_typed(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in ("datetime64", "datetime", "date")


def _tidied(cells: pd.Series) -> pd.Series:
    text = cells.astype(object).astype("str").str.normalize("NFKC").str.strip().str.lower()
    return text.str.replace(_WEEKDAY, "", regex=True).str.replace(_ZONE, r"\1", regex=True)


def _numbers(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The two numbers before the year, where they could be a day and a month."""
    parts = text.str.extract(_IN_NUMBERS)[[0, 1]].astype(float)
    lower, higher = parts.min(axis=1), parts.max(axis=1)
    parts = parts.where(lower.between(1, 12) & (higher <= 31), axis=0)
    return parts[0], parts[1]
