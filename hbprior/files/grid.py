"""Rows of cells, from text or a workbook, as a table under its header."""

from collections.abc import Iterator
from itertools import chain, islice

import pandas as pd

from hbprior.files.header import Expected, Top
from hbprior.files.output import restore_formulas
from hbprior.files.sheet import FileFormat, Record, Sheet
from hbprior.messages import InputError, counted, logger, warn

MOST_COLUMNS = 100_000
CELLS_AT_ONCE, _ROWS_AT_ONCE = 1_000_000, 100_000


def tabulate(
    name: str,
    records: Iterator[Record],
    expected: Expected,
    form: FileFormat,
    numbers: pd.DataFrame | None = None,
    in_parts: bool = False,
) -> Iterator[Sheet]:
    """One sheet, or several `in_parts`. `numbers` holds typed numbers by line and position."""
    top = Top.of(name, records, expected, form)
    if not isinstance(form.header, int):
        top.announce(name, expected)
    header, has_header = top.titles(), top.position is not None
    if len(header) > MOST_COLUMNS:
        raise InputError(f"{name} has more than the limit of {MOST_COLUMNS:,} columns. Keep fewer.")

    body = _evened(name, chain(top.body, records), len(header))
    if has_header and expected.matches(header) + len(header) > 1:
        body = _without_repeats(name, body, header)
    parts = _frames(body, len(header))
    if (first := next(parts, None)) is None:
        raise InputError(f"{name} has a header but no rows. Add rows, or say --header none.")
    titles = restore_formulas(pd.Series(header, dtype="str").str.strip())
    for cells in chain([first], parts) if in_parts else [pd.concat([first, *parts])]:
        # A column with no name is dropped if it is empty, which one part cannot tell.
        kept = [k for k, title in titles.items() if title or in_parts or cells[k].str.strip().any()]
        names = [titles[column] or f"Unnamed: {column}" for column in kept]
        sheet = Sheet(name, cells[kept].set_axis(names, axis=1), has_header=has_header)
        if numbers is not None:
            sheet = sheet._replace(numbers=numbers.loc[cells.index, kept].set_axis(names, axis=1))
        yield sheet


def _frames(body: Iterator[Record], width: int) -> Iterator[pd.DataFrame]:
    while part := dict(islice(body, min(CELLS_AT_ONCE // width, _ROWS_AT_ONCE))):
        yield pd.DataFrame(list(part.values()), list(part), dtype="str").apply(restore_formulas)


def _without_repeats(name: str, body: Iterator[Record], header: list[str]) -> Iterator[Record]:
    repeats = []
    for record in body:
        if record[1] == header:
            repeats.append(record[0])
        else:
            yield record
    if repeats:
        logger.info(
            "Skipped %s of the header in %s, first at line %d.",
            *(counted(len(repeats), "repeat"), name, repeats[0]),
        )


def _evened(name: str, body: Iterator[Record], width: int) -> Iterator[Record]:
    short = []
    for line, row in body:
        if len(row) != width:
            if any(map(str.strip, row[width:])):
                raise InputError(
                    f"Line {line} of {name} has {len(row)} cells, but the header has {width}. Put "
                    "cells that hold the separator in quotes, or name the right separator "
                    "(--separator) or the header's line (--header)."
                )
            if len(row) < width:
                short.append(line)
            row = (row + [""] * width)[:width]
        yield line, row
    if short:
        warn(
            f"{name} has {counted(len(short), 'row')} shorter than the header, first at line "
            f"{short[0]}. The cells missing at the end are taken to be empty."
        )
