"""What typed cells mean: numbers in any usual style, categories, labels and ids."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.features.inputs import in_days
from hbprior.files.sheet import Sheet
from hbprior.messages import InputError, listing, warn
from hbprior.spelling import matching, value_key

_GAPS = ["", "?", "na", "n/a", "#n/a", "nan", "null", "<na>"]
_GAPS_AMONG_NUMBERS = [*_GAPS, "-", "--", "–", "—", ".", "none", "nat"]
_WORDS_FOR_NUMBERS = {"true": "1", "false": "0", "infinity": "inf", "-infinity": "-inf"}
_PLAIN = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?"
_TIMEDELTA = r"-?[0-9]+ days?,? \+?[0-9]+:[0-9]{2}:[0-9]{2}(\.[0-9]+)?"  # as pandas writes one
_CODE = r"0[0-9]+"


class _Numbers(NamedTuple):
    """A column's distinct cells, read with a decimal point and with a decimal comma.

    Cells that the file stores as numbers are in `stored`, and are never read as text.
    """

    codes: np.ndarray
    typed: pd.Series
    gap: np.ndarray
    readings: dict[str, np.ndarray]
    stored: np.ndarray

    @classmethod
    def of(cls, sheet: Sheet, name: str) -> "_Numbers":
        stored = sheet.numbers.get(name, pd.Series(np.nan, sheet.cells.index))
        codes, distinct = pd.factorize(sheet.cells[name].mask(stored.notna().to_numpy(), ""))
        typed = pd.Series(distinct, dtype="str").str.strip()
        text, odd = typed.copy(), ~typed.str.fullmatch(_PLAIN) & (typed != "")
        text[odd] = typed[odd].str.normalize("NFKC").str.casefold()
        gap = text.isin(_GAPS_AMONG_NUMBERS)
        if (decorated := odd & ~gap).any():
            all_cells = (decorated | gap).all() and stored.isna().all()
            text[decorated] = _undecorated(text[decorated], all_cells)
        readings = {mark: _read(text, mark, other) for mark, other in (".,", ",.")}
        if (timed := text.str.fullmatch(_TIMEDELTA)).any():
            days = in_days(pd.to_timedelta(text.where(timed), errors="coerce"))
            readings = {mark: np.where(timed, days, reading) for mark, reading in readings.items()}
        return cls(codes, typed, gap.to_numpy(), readings, stored.to_numpy(float))

    def unreadable(self, *marks: str) -> np.ndarray:
        return np.all([np.isnan(self.readings[mark]) for mark in marks], axis=0) & ~self.gap

    @property
    def marks(self) -> set[str]:
        """The decimal marks under which every cell can be read."""
        return {mark for mark in self.readings if not self.unreadable(mark).any()}

    @property
    def is_mostly_numeric(self) -> bool:
        words = self.unreadable(".", ",")[self.codes].sum()
        is_code = self.typed.str.fullmatch(_CODE).any()
        return not is_code and words <= (~self.gap[self.codes] | ~np.isnan(self.stored)).sum() / 2


def feature_columns(
    sheet: Sheet, numbers: Collection[str], unknown: Collection[str], decimal: str | None
) -> pd.DataFrame:
    """Read `numbers` as numbers, and those of `unknown` that look so. The rest are categories."""
    parsed = {name: _Numbers.of(sheet, name) for name in (*numbers, *unknown)}
    parsed = {
        name: column
        for name, column in parsed.items()
        if name in numbers or column.is_mostly_numeric
    }
    # One column that can be read in only one way settles the others.
    settled = {
        mark for column in parsed.values() if len(column.marks) == 1 for mark in column.marks
    }
    columns = {
        name: _decide(sheet, name, parsed[name], decimal, settled)
        if name in parsed
        else categories(cells)
        for name, cells in sheet.cells.items()
    }
    return pd.DataFrame(columns, index=sheet.cells.index)


def numbers_in(sheet: Sheet, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A column under its likelier decimal mark, with NaN where it has no number; and its words."""
    column = _Numbers.of(sheet, name)
    mark = min(".,", key=lambda mark: column.unreadable(mark).sum())
    read = np.where(np.isnan(column.stored), column.readings[mark][column.codes], column.stored)
    return read, column.unreadable(".", ",")[column.codes]


def categories(cells: pd.Series) -> pd.Series:
    cells = tidied(cells)
    return cells.mask(cells.str.lower().isin(_GAPS))


def tidied(cells: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(cells)
    tidy = pd.Series(distinct, dtype="str").str.strip().str.normalize("NFC")
    return tidy.take(codes).set_axis(cells.index).rename(cells.name)


def identifiers(
    cells: pd.Series, known: Collection[Any] = (), gaps: Collection[str] = _GAPS
) -> pd.Series:
    """Labels or task ids, spelt as in `known` or else as most cells do. Integers become so."""
    cells = tidied(cells)
    typed = cells.value_counts().sort_index().sort_values(kind="stable").index
    commonest: dict[str, Any] = {
        key: value for value in typed if (key := value_key(value)) not in gaps
    }
    are_integers = all(map(pd.api.types.is_integer, known))
    if are_integers and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", key) for key in commonest):
        commonest = {key: int(key) for key in commonest}
    values = [
        value if value in known else commonest.get(value_key(value))
        for value in matching(typed, known)
    ]
    return pd.Series(
        np.array(values, object)[typed.get_indexer(cells)], cells.index, object, cells.name
    )


def _undecorated(text: pd.Series, all_cells: bool) -> pd.Series:
    """Without currency signs, accountants' minus signs, or a unit that every cell has."""
    text = text.replace(_WORDS_FOR_NUMBERS).str.replace("−", "-")
    units = text.str.extract(r"[0-9] ([^\s0-9]{1,8})$")[0]
    if (
        all_cells
        and units.nunique(dropna=False) == 1
        and units.notna().all()
        and units.iloc[0] != "%"
    ):
        text = text.str.removesuffix(f" {units.iloc[0]}")
    for pattern, plain in (
        (r"\s*[$€£¥₹]\s*", ""),
        (r"^\((.*)\)$", r"-\1"),
        (r"^(.*[0-9])-$", r"-\1"),
        (r"\s*%$", "e-2"),
    ):
        text = text.str.replace(pattern, plain, regex=True)
    return text


def _read(text: pd.Series, mark: str, other: str) -> np.ndarray:
    group = f"[{other} '’]"
    whole = rf"[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}}|[0-9]+"
    number = rf"[+-]?(inf|(({whole})([{mark}][0-9]*)?|[{mark}][0-9]+)(e[+-]?[0-9]+)?)"
    plain = text.where(text.str.fullmatch(number)).str.replace(group, "", regex=True)
    plain = plain.str.replace(mark, ".")
    return plain.where(plain.str.count(r"\.") < 2).astype(float).to_numpy()


def _decide(
    sheet: Sheet, name: str, column: _Numbers, decimal: str | None, settled: set[str]
) -> np.ndarray:
    def first(cells: np.ndarray) -> str:
        row = int(np.argmax(cells[column.codes]))
        typed = listing([column.typed[column.codes[row]]])
        return f"Column {name!r} of {sheet.name} has {typed} at line {sheet.cells.index[row]}"

    marks = column.marks & set(decimal or ".,")
    if not marks:
        usual = decimal or min(".,", key=lambda mark: column.unreadable(mark).sum())
        raise InputError(
            f"{first(column.unreadable(usual))}, which is not a number like the others. Correct "
            "or empty that cell. When learning, you can also drop the column (--ignore) or use it "
            "as categories (--category)."
        )
    point, comma = column.readings["."], column.readings[","]
    if len(marks) == 2 and (differs := (point != comma) & ~column.gap).any():
        is_native = sheet.separator in (None, ",") and not column.typed.str.contains(",").any()
        marks = settled if len(settled) == 1 else {"."} if is_native else set()
        if not marks:
            doubt = (
                f"{first(differs)}, where the mark could be a decimal one or separate thousands. "
                "Say which the decimal mark is: --decimal . or --decimal ,"
            )
            if not (sheet.numbers % 1 > 0).any(axis=None):
                raise InputError(doubt)
            warn(f"{doubt} Until then it is taken to be a point.")
    read = column.readings[max(marks, default=".")][column.codes]
    return np.where(np.isnan(column.stored), read, column.stored)
