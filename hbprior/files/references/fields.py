"""The fields that every export comes down to, and the sheet that the commands make of them."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from hbprior.files.sheet import Sheet

FIELDS = "title", "abstract", "authors", "year", "journal", "volume", "issue", "pages", "doi"
COLUMNS = ["title", "authors", "year", "doi", "text"]  # of a format that has none of its own
# What ASReview had been told of a record.
EARLIER, INCLUDE, EXCLUDE = "earlier", "include", "exclude"
_BOILERPLATE = re.compile(
    r";? ?Copyright of .{1,400}? is the property of .*|\[ABSTRACT FROM [A-Z]+\]|"
    r"^\[No abstract available\]$"
)
_DOI_RESOLVER = r"^(?:https?://(?:dx\.)?doi\.org/|doi: ?)"


def tidy_fields(exported: pd.DataFrame) -> pd.DataFrame:
    """Every field as text, from those that an export has. `pages` may end in `last_page`."""
    table = (
        exported.astype(object)
        .fillna("")
        .reindex(columns=[*FIELDS, EARLIER, "last_page"], fill_value="")
    )
    table = table.map(lambda cell: " ".join(cell.split())).astype("str")
    last = table.pop("last_page")
    return table.assign(
        abstract=table["abstract"].map(without_boilerplate),
        year=table["year"].str.extract(r"\b([12]\d{3})", expand=False).fillna(""),
        pages=table["pages"].mask(
            (table["pages"] != "") & (last != ""), table["pages"] + "-" + last
        ),
        doi=table["doi"].str.replace(_DOI_RESOLVER, "", regex=True),
    ).astype("str")


def without_boilerplate(text: str) -> str:
    return _BOILERPLATE.sub("", text).strip()


def text_of(fields: pd.DataFrame) -> pd.Series:
    return (fields["title"] + "\n" + fields["abstract"]).str.strip()


def sheet_of(name: str, entries: Sequence[Mapping[str, str]], lines: Iterable[int]) -> Sheet:
    """Entries as every command sees them: `text` is the title and the abstract."""
    table = pd.DataFrame(entries, index=list(lines), dtype="str")
    fields = tidy_fields(table)
    cells = fields.assign(text=text_of(fields))[COLUMNS]
    return Sheet(name, cells, fields=fields)
