"""Rows of a table that are not examples: units under the header, and totals."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd

from hbprior.data.outcomes import is_total
from hbprior.files.cells import numbers_in
from hbprior.files.sheet import Sheet
from hbprior.messages import listing, warn

_TOTAL = r"(?i)(.*[ :-])?(sub-?)?(totals?|sum|summe|gesamt|totaa?le?)([ :].*)?"
_MEAN = r"(?i)(.* )?(mean|average|avg)([ :].*)?"
_FEWEST_ROWS = 4


def stray_lines(sheet: Sheet, label: str, task: str, others: Sequence[str] = ()) -> pd.Index:
    """The lines that hold units or totals. A warning names them.

    If there are no labels to bear a total out, the first filled one of the `others` has to.
    """
    by_kind, cells = {"units": _units(sheet, label, task)}, sheet.cells
    filled = (name for name in (label, *others) if name in cells and (cells[name] != "").any())
    if len(cells) >= _FEWEST_ROWS and (summed := next(filled, None)):
        by_kind["totals or averages"] = _totals(sheet, summed, task)
    for what, lines in by_kind.items():
        if len(lines):
            where = f"line{'s' * (len(lines) > 1)} {listing(lines, 5)} of {sheet.name}"
            warn(f"Left out {where}, taken to hold {what} rather than an example.")
    return reduce(pd.Index.union, by_kind.values())


def without(sheet: Sheet, lines: pd.Index) -> Sheet:
    return sheet._replace(
        cells=sheet.cells.drop(lines), numbers=sheet.numbers.drop(lines, errors="ignore")
    )


def blanked(
    sheet: Sheet, lines: pd.Index, label: str, numbers: Sequence[str], keys: Sequence[str]
) -> Sheet:
    """For when every row must stay: those lines lose their label and their words among numbers.

    They lose their `keys` too, or "Total" would become a task, a group or a time.
    """
    if not len(lines):
        return sheet
    cells = sheet.cells.copy()
    for name in cells.columns.intersection(list(numbers)):
        cells.loc[cells.index.isin(lines) & numbers_in(sheet, name)[1], name] = ""
    cells.loc[lines, cells.columns.isin([label, *keys])] = ""
    stored = sheet.numbers.copy()
    if label in stored:
        stored.loc[lines, label] = np.nan
    return sheet._replace(cells=cells, numbers=stored)


def _units(sheet: Sheet, label: str, task: str) -> pd.Index:
    """The first row, if it has words and no number where the rows below have numbers."""
    top = sheet._replace(cells=sheet.cells.head(50), numbers=sheet.numbers.head(50))
    read = [numbers_in(top, name) for name in top.cells if name != task]
    numeric = [(values[0], is_word[0]) for values, is_word in read if _is_numeric(values, is_word)]
    n_words = sum(word for _, word in numeric)
    has_number = any(np.isfinite(number) for number, _ in numeric)
    # One word alone, in a row that has a label and a task, is more likely a slip.
    in_no_task = task in top.cells and (top.cells[task] == top.cells[task].iloc[0]).sum() == 1
    n_signs = n_words + in_no_task + (label not in top.cells)
    return sheet.cells.index[: int(not has_number and n_signs > 1 and n_words > 0)]


def _is_numeric(values: np.ndarray, is_word: np.ndarray) -> bool:
    return np.isfinite(values[1:]).sum() > 4 * is_word[1:].sum()


def _totals(sheet: Sheet, label: str, task: str) -> pd.Index:
    """Rows that say so and whose label bears it out, and a last one that sums the others."""
    cells = sheet.cells
    titled = cells[list({cells.columns[0], label, task} & set(cells))]
    says_total, says_mean = (_any_cell(titled, words) for words in (_TOTAL, _MEAN))
    says_total[-3:] |= _any_cell(cells.tail(3), _TOTAL)
    says_mean[-3:] |= _any_cell(cells.tail(3), _MEAN)
    if not (says_total | says_mean).any() and not _could_end_in_a_sum(sheet, label):
        return cells.index[:0]

    y = numbers_in(sheet, label)[0]
    is_stray, start = np.zeros(len(y), dtype=bool), 0
    for row in np.flatnonzero(says_total | says_mean).tolist():
        above = [y[first:row][~is_stray[first:row]] for first in (0, start)]
        above = [column[~np.isnan(column)] for column in above]
        summaries = [
            column.sum() if says_total[row] else column.mean()
            for column in above
            if len(column) > 1
        ]
        is_borne_out = np.isclose(y[row], summaries, rtol=2e-3).any()
        is_stray[row] = is_borne_out and (says_total[row] or _stands_alone(cells, task, row))
        if row >= len(y) - 3 and _stands_alone(cells, task, row):
            is_stray[row] |= _any_cell(titled.iloc[[row]], f"{_TOTAL}|{_MEAN[4:]}")[0]
        start = row + 1 if is_stray[row] else start
    is_stray[-1] |= is_total(np.where(is_stray, np.nan, y))
    return cells.index[is_stray & (cells[label].str.strip() != "").to_numpy()]


def _could_end_in_a_sum(sheet: Sheet, label: str) -> bool:
    """From the last few rows, since reading a long column's numbers takes a while."""
    end = sheet._replace(cells=sheet.cells.tail(50), numbers=sheet.numbers.tail(50))
    sizes = np.abs(numbers_in(end, label)[0])
    return not (sizes[:-1] > sizes[-1]).any()


def _stands_alone(cells: pd.DataFrame, task: str, row: int) -> bool:
    """Whether no other row is of its task."""
    firsts = cells[task if task in cells else cells.columns[0]].str.strip()
    return not firsts.iloc[row] or (firsts == firsts.iloc[row]).sum() == 1


def _any_cell(cells: pd.DataFrame, words: str) -> np.ndarray:
    matches = [column.str.strip().str.fullmatch(words) for _, column in cells.items()]
    return np.any(matches, axis=0)
