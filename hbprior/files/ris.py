"""RIS, as reference managers export it. A decision is written back as a keyword."""

import re
from typing import Any

import pandas as pd
import rispy

from hbprior.files.sheet import Sheet

_KEYWORD = "hbprior: "
_START = re.compile(r"^\ufeff?(?=TY  -)", re.MULTILINE)
# A word processor makes a tag's spaces unbreakable, and its hyphen a dash.
_TAG = re.compile(r"^([A-Z][A-Z0-9])[ \xa0]{2}[-–][ \xa0]?", re.MULTILINE)
_NEXT_TAG = re.compile(r"\n(?=[A-Z][A-Z0-9]  -)")
# The tags that hold each column, the usual one first.
_TAGS = {
    "title": ("title", "primary_title", "short_title"),
    "abstract": ("abstract", "notes_abstract"),
    "authors": ("authors", "first_authors"),
    "year": ("year", "publication_year"),
    "doi": ("doi",),
}


def is_ris(start: str) -> bool:
    """Some databases put a few lines of their own above the first record."""
    return any(map(_START.match, _TAG.sub(r"\1  - ", start).splitlines()[:10]))


def read_ris(name: str, text: str) -> Sheet:
    """`text` is the title and the abstract. Records are parsed one by one, so none is lost."""
    above, *parts = _START.split(_TAG.sub(r"\1  - ", re.sub(r"\r\n?", "\n", text)))
    records = tuple(re.split(r"\nER  -", part)[0].rstrip() for part in parts)
    cells = pd.DataFrame([*map(_row, records)], dtype="str")
    cells["text"] = (cells["title"] + "\n" + cells.pop("abstract")).str.strip()
    lines = pd.Series([part.count("\n") for part in (above, *parts[:-1])]).cumsum() + 1
    cells = cells if cells["label"].any() else cells.drop(columns="label")
    return Sheet(name, cells.set_axis(list(lines)), records=records)


def _row(record: str) -> dict[str, str]:
    # The parser cannot continue a tag that was repeated. A bare line among keywords is another one.
    fields = _NEXT_TAG.split(record)
    record = "\n".join(it if it.startswith("KW") else re.sub(r"\s*\n\s*", " ", it) for it in fields)
    [entry] = rispy.loads(f"{record}\nER  - \n", enforce_list_tags=False)
    row = {
        column: _joined(next((entry[tag] for tag in tags if entry.get(tag)), ""))
        for column, tags in _TAGS.items()
    }
    decisions = [each for each in entry.get("keywords", ()) if each.startswith(_KEYWORD)]
    return row | {"label": decisions[-1].removeprefix(_KEYWORD) if decisions else ""}


def _joined(value: Any) -> str:
    return value if isinstance(value, str) else "; ".join(value)


def with_decision(record: str, label: str) -> str:
    """The record as it was read, with this decision in place of any earlier one."""
    lines = [each for each in record.split("\n") if not each.startswith(f"KW  - {_KEYWORD}")]
    return "\n".join([*lines, *[f"KW  - {_KEYWORD}{label}"] * bool(label), "ER  - \n\n"])
