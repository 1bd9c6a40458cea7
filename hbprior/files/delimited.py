"""CSV, its relatives, and plain lines of text."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TextIO

import numpy as np

from hbprior.files.grid import tabulate
from hbprior.files.header import Expected, Top
from hbprior.files.sheet import FileFormat, Record, Sheet
from hbprior.messages import InputError, warn

_NO_SEPARATOR = "\uffff"  # Unicode keeps this one out of text
_FEWEST_JOINED = 3
_LINE_ENDS = re.compile(r"[\r\n]+")


class _StrayQuote(InputError): ...


class _Dialect(NamedTuple):
    separator: str
    quoted: bool = True
    strict: bool = True


def read_delimited(
    name: str, text: TextIO, sample: str, expected: Expected, form: FileFormat, in_parts: bool
) -> Iterator[Sheet]:
    """`sample` is the text's first whole lines."""
    separator = form.separator or _separator(sample)
    with _cells_of_any_length():
        lenient = _Dialect(separator, strict=False)
        top = Top.of(name, _records(name, text, lenient), expected, form)
        if top.is_one_column(expected):
            dialect = _Dialect(_NO_SEPARATOR, quoted=not _is_plain_lines(name, text, form))
        elif separator == "\t":
            dialect = _Dialect(
                separator, quoted=not _has_bare_quotes(name, text, len(top.titles()))
            )
        else:
            dialect = _Dialect(separator)
        for sheet in tabulate(name, _records(name, text, dialect), expected, form, None, in_parts):
            _check_for_joined_rows(sheet, dialect.separator)
            yield sheet._replace(separator=separator)


def _separator(sample: str) -> str:
    import clevercsv

    # The detector refuses NUL.
    dialect = clevercsv.Detector().detect(sample.replace("\0", "") or " ", list(",;\t|"))
    return (dialect and dialect.delimiter) or ","


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _records(name: str, text: TextIO, dialect: _Dialect) -> Iterator[Record]:
    """The rows that are not blank. An empty cell in quotes was written on purpose."""
    latest = ""

    def lines() -> Iterator[str]:
        nonlocal latest
        text.seek(0)
        for line in text:
            latest = line.removeprefix("\ufeff")  # each of several joined files may bring one
            yield latest

    reader = csv.reader(
        lines(),
        delimiter=dialect.separator,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=dialect.strict,
    )
    start = 1
    try:
        for row in reader:
            if any(map(str.strip, row)) or '"' in latest:
                yield start, row
            start = reader.line_num + 1
    except csv.Error as error:
        raise _StrayQuote(
            f"{name} has a stray or unclosed quotation mark in the row at line {start} ({error}). "
            'Put such a cell in quotes, and double ("") the quotes inside it.'
        ) from error


def _has_bare_quotes(name: str, text: TextIO, width: int) -> bool:
    """Many programs write tabs and no quoting, and then a quotation mark is only text."""
    try:
        rows = ("\t".join(row) for _, row in _records(name, text, _Dialect("\t")))
        return any(_rows_within(row, "\t", width) > 1 for row in rows)
    except _StrayQuote:
        return True


def _is_plain_lines(name: str, text: TextIO, form: FileFormat) -> bool:
    """Whether one column of text cannot be CSV, which puts every comma inside quotes."""
    try:
        cells = [row[0] for _, row in _records(name, text, _Dialect(_NO_SEPARATOR))]
        if not any(map(_LINE_ENDS.search, cells)):
            return False
        return any(len(row) > 1 for _, row in _records(name, text, _Dialect(form.separator or ",")))
    except _StrayQuote:
        return True


def _rows_within(row: str, separator: str, width: int) -> int:
    """How many lines a row spans, if each would be a whole row but for the quotes, or else 0."""
    lines = _LINE_ENDS.split(row.strip("\r\n"))
    return len(lines) if all(line.count(separator) == width - 1 for line in lines) else 0


def _check_for_joined_rows(sheet: Sheet, separator: str) -> None:
    """Two stray quotation marks are valid CSV, so the only sign is a rare cell full of rows."""
    cells, width = sheet.cells, sheet.cells.shape[1]
    spans_lines = np.diff(cells.index, append=cells.index[-1] + _FEWEST_JOINED) >= _FEWEST_JOINED
    spanning = {line: separator.join(row) for line, *row in cells[spans_lines].itertuples()}
    spanning = {line: row for line, row in spanning.items() if _LINE_ENDS.search(row)}
    quotes_its_commas = width == 1 and cells[~spans_lines].iloc[:, 0].str.contains(",").any()
    if len(spanning) > len(cells) / 20 or quotes_its_commas:
        return
    for line, row in spanning.items():
        if (joined := _rows_within(row, separator, width)) >= _FEWEST_JOINED:
            warn(
                f"Quotation marks join {joined} lines of {sheet.name} into one row, from line "
                f'{line}. If they are rows of their own, put the cells that hold a " in quotes, '
                'and double ("") the quotes inside them.'
            )
            return
