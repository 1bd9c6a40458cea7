"""RIS, as reference managers export it. A decision is written back as a keyword."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
import rispy

from hbprior.files.audit import AUDIT
from hbprior.files.references.fields import EARLIER, EXCLUDE, INCLUDE, sheet_of
from hbprior.files.sheet import Sheet

# A file that lacks its last line break leaves the next one's start in mid-line.
_START = re.compile(
    rf"^[\ufeff \t]*(?=TY  -)|\ufeff?(?=TY  - (?:{'|'.join(rispy.TYPE_OF_REFERENCE_MAPPING)}) *$)",
    re.MULTILINE,
)
_END = re.compile(r"^[ \t]*ER  -", re.MULTILINE)
# A word processor makes a tag's spaces unbreakable, and its hyphen a dash.
_TAG = re.compile(r"^([A-Z][A-Z0-9])[ \xa0]{2}[-–][ \xa0]?", re.MULTILINE)
_NEXT_TAG = re.compile(r"\n(?=[A-Z][A-Z0-9]  -)")
# EndNote writes all the keywords under one tag, a line each, and so too all the notes.
_BLOCKS = "KW  - ", "N1  - "
_OURS = re.compile(rf"(hbprior|{'|'.join(AUDIT)}): (.*)")
_ASREVIEW = {"ASReview_relevant": INCLUDE, "ASReview_irrelevant": EXCLUDE}
_NOT_SEEN = "ASReview_not_seen"
# The tags that hold each field, the usual one first.
_TAGS = {
    "title": ("TI", "T1", "CT", "BT", "ST", "TT"),
    "abstract": ("AB", "N2"),
    "authors": ("AU", "A1"),
    "year": ("PY", "Y1", "DA"),
    "journal": ("JF", "T2", "JO", "JA", "J2"),
    "volume": ("VL",),
    "issue": ("IS",),
    "pages": ("SP",),
    "last_page": ("EP",),
    "doi": ("DO", "L3"),
}
_TITLE = re.compile(rf"^({'|'.join(_TAGS['title'])})  - ", re.MULTILINE)
_READ = {tag: tag for tags in (("TY", "ER", "UK"), *_TAGS.values()) for tag in tags}


def is_ris(start: str) -> bool:
    """Some databases put a few lines of their own above the first record."""
    return any(map(_START.match, _TAG.sub(r"\1  - ", start).splitlines()[:10]))


def read_ris(name: str, text: str) -> Sheet:
    """Records are parsed one by one, so none is lost."""
    lines, records = zip(*_records(_TAG.sub(r"\1  - ", text)), strict=True)
    sheet = sheet_of(name, [*map(_entry, records)], lines)
    said = [
        {ours[1]: ours[2] for ours in map(_OURS.fullmatch, _remarks(record)) if ours}
        for record in records
    ]
    ours = pd.DataFrame(said, sheet.cells.index, dtype="str").rename(columns={"hbprior": "label"})
    return sheet._replace(cells=sheet.cells.join(ours.fillna("")), records=records)


def _records(text: str) -> Iterator[tuple[int, str]]:
    """Each with its first line. One that lacks its type is known by its title."""
    line = 1
    for part in _START.split(text):
        for piece in _END.split(part):
            if piece.startswith("TY  -"):
                yield line, piece.rstrip()
            elif _TITLE.search(piece) and (tag := _TAG.search(piece)):
                above, tagged = piece[: tag.start()], piece[tag.start() :]
                yield line + above.count("\n"), f"TY  - GEN\n{tagged.rstrip()}"
            line += piece.count("\n")


def _entry(record: str) -> dict[str, str]:
    # The parser cannot continue a tag that was repeated.
    tagged = (
        " ".join([*field.split("\n"), ""])
        for field in _NEXT_TAG.split(record)
        if field[:2] in _READ
    )
    text = "\n".join([*tagged, "ER  - \n"])
    [values] = rispy.loads(text, mapping=_READ, list_tags=["AU", "A1"], enforce_list_tags=False)
    if not str(values.get("L3")).startswith("10."):  # EBSCO's tag for a DOI is a link elsewhere
        values.pop("L3", None)
    entry = {
        field: _joined(next((values[tag] for tag in tags if values.get(tag)), ""))
        for field, tags in _TAGS.items()
    }
    earlier = re.findall("|".join(_ASREVIEW), "\n".join(_remarks(record)))
    return entry | {EARLIER: _ASREVIEW[earlier[-1]] if earlier else ""}


def _joined(value: Any) -> str:
    return value if isinstance(value, str) else "; ".join(value)


def _remarks(record: str) -> list[str]:
    """Each keyword, and each line of the notes."""
    blocks = (field for field in _NEXT_TAG.split(record) if field.startswith(_BLOCKS))
    return [line.strip() for block in blocks for line in block[6:].split("\n")]


def with_decision(record: str, label: str, audit: Mapping[str, str] = {}) -> str:
    """The record as it was read, with this decision in place of any earlier one."""
    tagged = []
    for field in _NEXT_TAG.split(record):
        if not field.startswith(_BLOCKS):
            tagged.append(field)
        elif kept := [line for line in field[6:].split("\n") if not _OURS.fullmatch(line.strip())]:
            tagged.append(field[:6] + "\n".join(kept))
    tagged += [f"KW  - hbprior: {label}"] * bool(label)
    tagged += [f"N1  - {name}: {cell}" for name, cell in audit.items() if cell]
    return "\n".join([*tagged, "ER  - \n\n"])


def with_asreview_note(record: str, decision: str) -> str:
    """If ASReview wrote a note, it now says INCLUDE, EXCLUDE, or else that this is undecided."""
    note = next((note for note, meaning in _ASREVIEW.items() if meaning == decision), _NOT_SEEN)
    return re.sub("|".join([*_ASREVIEW, _NOT_SEEN]), note, record)


def undecided(record: str) -> str:
    """The record as it is before and after any decision."""
    return with_asreview_note(with_decision(record, ""), "")


def records_of(fields: pd.DataFrame) -> tuple[str, ...]:
    """RIS for references that came in another format."""

    def record(entry: dict[str, str]) -> str:
        first, _, last = entry["pages"].partition("-")
        entry |= {"pages": first, "last_page": last.lstrip("-")}
        lines = [
            f"{tags[0]}  - {value}"
            for field, tags in _TAGS.items()
            for value in (entry[field].split("; ") if field == "authors" else [entry[field]])
            if value
        ]
        return "\n".join(["TY  - JOUR", *lines])

    return tuple(map(record, fields.to_dict("records")))
