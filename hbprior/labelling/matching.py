"""Which rows of a file of labels are which rows of the input."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hbprior.files.references.fields import without_boilerplate
from hbprior.files.references.ris import with_decision
from hbprior.files.sheet import Sheet
from hbprior.messages import counted, logger

_OF_A_WORK = "doi", "year"
_FEWEST_WORDS = 6  # a shorter text, such as "Letter to the editor", does not identify a work


def once_each(rows: Sheet, labelled: list[int]) -> np.ndarray:
    """Which documents to ask about: of those alike in every cell, a labelled one or the first."""
    keys = pd.Series(_identities(rows.cells))
    keys[: len(rows.records)] += pd.Series(_undecided(rows), dtype="str")
    if repeats := keys.duplicated().sum():
        logger.info("%s has %s, asked only once.", rows.name, counted(repeats, "exact repeat"))
    is_labelled = keys.index.isin(labelled)
    return is_labelled | ~(keys.duplicated() | keys.isin(keys[is_labelled])).to_numpy()


def positions_in(source: Sheet, saved: Sheet, text: Sequence[str]) -> dict[int, int]:
    """By row of `saved`, its row of `source`. Equal rows are paired off in order.

    Neither has its labels, and both spell their columns alike. `text` names those of a document.
    """
    found: dict[int, int] = {}
    for ours, theirs in _keys(source, saved, text):
        free, taken = defaultdict[Any, deque[int]](deque), set(found.values())
        for row, key in enumerate(ours):
            if key is not None and row not in taken:
                free[key].append(row)
        for row, key in enumerate(theirs):
            if row not in found and free[key]:
                found[row] = free[key].popleft()
        if len(found) == len(saved.cells):
            break
    return found


def _keys(source: Sheet, saved: Sheet, text: Sequence[str]) -> Iterator[list[Sequence[Any]]]:
    """From the strictest to the loosest, since a spreadsheet may have retyped ids and dates."""
    sheets = source, saved
    if source.records and saved.records:
        yield [_undecided(each) for each in sheets]
    common = [name for name in source.cells if name in saved.cells]
    if text or len(common) >= source.cells.shape[1] / 2:  # with fewer, it is another table
        yield [_identities(each.cells[common]) for each in sheets]
    if text:
        columns = [name for name in common if name in text or name.lower() in _OF_A_WORK]
        keys = _identities(source.cells[columns])
        lengths = (len(it.split()) for it in _identities(source.cells[list(text)]))
        long = [key if n >= _FEWEST_WORDS else None for key, n in zip(keys, lengths, strict=True)]
        yield [long, _identities(saved.cells[columns])]
    if text and len(source.fields) and len(saved.fields):
        yield [_citations(each, text) for each in sheets]


def _citations(rows: Sheet, text: Sequence[str]) -> list[str | None]:
    """These outlast a change in how a year or an abstract is read, or in the other columns."""
    fields, texts = rows.fields, rows.cells[list(text)].map(without_boilerplate)
    cited, said = _identities(fields[["title", "authors", "year"]]), _identities(texts)
    return [
        f"{one} | {other}" if authors or len(other.split()) >= _FEWEST_WORDS else None
        for one, other, authors in zip(cited, said, fields["authors"], strict=False)
    ]


def _identities(cells: pd.DataFrame) -> list[str]:
    return [" ".join(" | ".join(row).split()) for row in cells.to_numpy()]


def _undecided(rows: Sheet) -> list[str]:
    return [with_decision(record, "") for record in rows.records]
