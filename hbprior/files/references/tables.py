"""The databases' CSV and Excel files, known by the names of their columns."""

from collections.abc import Iterable

import pandas as pd

from hbprior.files.references.fields import EARLIER, EXCLUDE, INCLUDE, text_of, tidy_fields
from hbprior.files.sheet import Sheet
from hbprior.spelling import name_key

# As Scopus, Embase, PubMed, Web of Science, Ovid, IEEE, Springer, Zotero, RefWorks and screening
# tools name each field, the surest first.
_NAMES = {
    "title": "title; article title; document title; item title; primary title; title primary; "
    "study title; ti; t1",
    "abstract": "abstract; abstract note; notes abstract; brief summary; ab; n2",
    "authors": "authors; author; author names; author(s); author/s; first authors; "
    "authors, primary; contributors; au",
    "year": "year; publication year; published year; pubyear; pub year; yr; py; publication date; "
    "publicationdate; date",
    "journal": "journal; source title; publication title; journal/book; journal name; "
    "periodical full; secondary title; pubtitle; jn; so; source",
    "volume": "volume; journal volume; vl",
    "issue": "issue; journal issue; number; is",
    "pages": "pages; page start; start page; first page; pagination; bp; pg",
    "last_page": "page end; end page; last page; other pages; ep",
    "doi": "doi; item doi; digitalobjectidentifier; di; do",
}
_COLUMNS = {field: names.split("; ") for field, names in _NAMES.items()}
HEADER_NAMES = frozenset(_COLUMNS["title"] + _COLUMNS["abstract"])
# Any table may have these.
_VAGUE = {"source", "date", "number"}
_DECISIONS = {"1": INCLUDE, "1.0": INCLUDE, "0": EXCLUDE, "0.0": EXCLUDE}


def is_export(names: Iterable[str]) -> bool:
    """A title with an abstract or a DOI, or with two of the authors, the year and the journal."""
    keys = {*map(name_key, names)} - _VAGUE
    has = {field for field, spellings in _COLUMNS.items() if keys.intersection(spellings)}
    is_cited = has & {"abstract", "doi"} or len(has & {"authors", "year", "journal"}) > 1
    return "title" in has and bool(is_cited)


def with_fields(sheet: Sheet) -> Sheet:
    """A column whose name is repeated is numbered, since nobody chose an export's names."""
    sheet = _without_dividers(sheet)
    names = pd.Series(sheet.cells.columns)
    repeat = names.groupby(names).cumcount()
    cells = sheet.cells.set_axis(
        names.mask(repeat > 0, names + " " + (repeat + 1).astype("str")), axis=1
    )
    by_key = {name_key(name): column for name, column in reversed([*cells.items()])}
    columns = {
        field: by_key[present[0]]
        for field, spellings in _COLUMNS.items()
        if (present := [name for name in spellings if name in by_key])
    }
    if any(key.startswith("asreview ") for key in by_key):
        earlier = by_key.get("asreview label", by_key.get("included", pd.Series()))
        columns[EARLIER] = earlier.map(_DECISIONS)
    fields = tidy_fields(pd.DataFrame(columns, cells.index))
    fields["authors"] = fields["authors"].str.replace(" and ", "; ")
    numbers = pd.DataFrame() if repeat.any() else sheet.numbers
    return sheet._replace(cells=cells, numbers=numbers, fields=fields)


def _without_dividers(sheet: Sheet) -> Sheet:
    """Abstrackr heads its sections with a sentence in the first column, which holds its ids."""
    cells = sheet.cells
    if name_key(cells.columns[0]) != "(internal) id":
        return sheet
    is_record = (cells.iloc[:, 1:] != "").any(axis=1)
    return sheet._replace(
        cells=cells[is_record], numbers=sheet.numbers.drop(cells.index[~is_record], errors="ignore")
    )


def with_text(sheet: Sheet) -> Sheet:
    """With the title and the abstract as `text`, unless it has such a column."""
    if "text" in map(name_key, sheet.cells):
        return sheet
    return sheet._replace(cells=sheet.cells.assign(text=text_of(sheet.fields)))
