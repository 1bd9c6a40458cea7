"""Which rows of a file of labels are which rows of the input."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from hbprior.files.references.fields import without_boilerplate
from hbprior.files.references.ris import undecided
from hbprior.files.sheet import Sheet
from hbprior.labelling.duplicates import Citation, is_refreshed, likeness
from hbprior.messages import counted, logger

_MOST_COMPARED = 100  # of the records that share a DOI or a title
_OF_A_WORK = "doi", "year"
_FEWEST_WORDS = 6  # a shorter text, such as "Letter to the editor", does not identify a work


def repeats_in(rows: Sheet, labelled: Collection[int]) -> dict[int, int]:
    """By document that is not asked about, the one alike in every cell: labelled, or the first."""
    keys = pd.Series(_identities(rows.cells))
    keys[: len(rows.records)] += pd.Series([*map(undecided, rows.records)], dtype="str")
    if repeats := keys.duplicated().sum():
        logger.info("%s has %s, asked only once.", rows.name, counted(repeats, "exact repeat"))
    repeated = keys[keys.duplicated(keep=False)].to_dict()
    first_of = {key: row for row, key in reversed(repeated.items())}
    first_of |= {key: row for row, key in repeated.items() if row in labelled}
    return {
        row: first_of[key]
        for row, key in repeated.items()
        if row != first_of[key] and row not in labelled
    }


def positions_in(
    source: Sheet, saved: Sheet, text: Sequence[str], expected: Mapping[int, int]
) -> dict[int, int]:
    """By row of `saved`, its row of `source`. Of equal rows it is the `expected`, or the first.

    Neither has its labels, and both spell their columns alike. `text` names those of a document.
    """
    positions: dict[int, int] = {}
    for ours, theirs in _keys(source, saved, text):
        taken = set(positions.values())
        for line, row in expected.items():
            is_open = line < len(theirs) and line not in positions and row not in taken
            if is_open and ours[row] is not None and ours[row] == theirs[line]:
                taken.add(positions.setdefault(line, row))
        free = defaultdict[Any, deque[int]](deque)
        for row, key in enumerate(ours):
            if key is not None and row not in taken:
                free[key].append(row)
        for line, key in enumerate(theirs):
            if line not in positions and free[key]:
                positions[line] = free[key].popleft()
        if len(positions) == len(saved.cells):
            return positions
    if text and len(source.fields) and len(saved.fields):
        positions |= _refreshed(source.fields, saved.fields, positions)
    return positions


def _refreshed(source: pd.DataFrame, saved: pd.DataFrame, known: dict[int, int]) -> dict[int, int]:
    """For the references not yet `known`, their selves in an export that has corrected them."""
    ours = source.reset_index(drop=True).drop(list(known.values()), errors="ignore")
    theirs = saved.reset_index(drop=True).drop(list(known))
    positions: dict[int, int] = {}
    for field in ("doi", "title"):
        rows_with = ours.groupby(ours[field].str.lower()).groups
        for line, record in theirs[theirs[field] != ""].iterrows():
            free = {*rows_with.get(record[field].lower(), ())} - {*positions.values()}
            selves = [
                row
                for row in sorted(free)[:_MOST_COMPARED]
                if is_refreshed(Citation.of(record), Citation.of(ours.loc[row]))
            ]
            if selves and line not in positions:
                positions[line] = max(selves, key=lambda row: likeness(record, ours.loc[row]))
    return positions


def _keys(source: Sheet, saved: Sheet, text: Sequence[str]) -> Iterator[list[Sequence[Any]]]:
    """From the strictest to the loosest, since a spreadsheet may have retyped ids and dates."""
    sheets = source, saved
    if source.records and saved.records:
        yield [[*map(undecided, sheet.records)] for sheet in sheets]
    common = [name for name in source.cells if name in saved.cells]
    if text or len(common) >= source.cells.shape[1] / 2:  # with fewer, it is another table
        yield [_identities(sheet.cells[common]) for sheet in sheets]
    if text:
        columns = [name for name in common if name in text or name.lower() in _OF_A_WORK]
        keys = _identities(source.cells[columns])
        lengths = (len(words.split()) for words in _identities(source.cells[list(text)]))
        long = [key if n >= _FEWEST_WORDS else None for key, n in zip(keys, lengths, strict=True)]
        yield [long, _identities(saved.cells[columns])]
    if text and len(source.fields) and len(saved.fields):
        yield [_citations(sheet, text) for sheet in sheets]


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
