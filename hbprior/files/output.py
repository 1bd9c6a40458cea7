"""Writing CSV in which users' text stays text, and keeping a file that it would replace."""

import csv
import io
import os
import re
import shutil
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import TextIO

import pandas as pd

from hbprior.messages import printable, say

# What a spreadsheet would evaluate. A sign followed only by a number is left alone.
_FORMULA = r"^(?s:'*(?:[=@\t\r]|[+-].*[^\d\s.,eE%+-]|[+-].*[^eE][+-]))"


def write_csv(table: pd.DataFrame, stream: TextIO, *, header: bool = True) -> None:
    """Write CSV in which a spreadsheet finds no formula: those get a leading apostrophe."""

    def inert(cells: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(cells):
            return cells
        text = cells.astype("str").mask(cells.isna(), "")
        text = text.mask(text.str.contains(_FORMULA), "'" + text)
        return text.map(printable) if stream.isatty() else text

    safe = pd.concat([inert(cells) for _, cells in table.items()], axis=1)
    names = list(inert(pd.Series(table.columns, dtype="str"))) if header else False
    safe.to_csv(stream, header=names, index=False, lineterminator="\n", float_format="%.8g")


def csv_line(cells: Iterable[str]) -> str:
    """One line, as `write_csv` would write it."""
    inert = ("'" + cell if re.match(_FORMULA, cell, re.ASCII) else cell for cell in cells)
    csv.writer(line := io.StringIO(), lineterminator="\n").writerow(inert)
    return line.getvalue()


def restore_formulas(cells: pd.Series) -> pd.Series:
    """Undo `write_csv`'s apostrophes, so that our own files read back as they were."""
    marked = cells.str.startswith("'")
    if not marked.any():
        return cells
    return cells.mask(marked & cells.str.contains(_FORMULA), cells.str[1:])


def copy_aside(path: Path) -> None:
    names = (path.with_stem(f"{path.stem}-{number}") for number in count(1))
    copy = next(name for name in names if not os.path.lexists(name))
    shutil.copy2(path, copy)
    say(f"{path} may hold your labels, so it is kept as {copy}.")
