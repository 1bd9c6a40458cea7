"""PubMed's, BibTeX's and Web of Science's own formats, each through its library."""

import io
import logging
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hbprior.files.references.fields import sheet_of
from hbprior.files.references.latex import plain_text
from hbprior.files.references.ris import is_ris, read_ris
from hbprior.files.sheet import Sheet
from hbprior.messages import InputError

Entries = Iterator[tuple[int, dict[str, str]]]  # each with the line on which it starts


def reader_for(sample: str) -> Callable[[str, str], Sheet] | None:
    """Text above the first record may be a banner, but a quotation mark shows a cell of a table."""
    if is_ris(sample):
        return partial(_read_one_format, read_ris, _RIS_RECORD)
    lines = sample.removeprefix("\ufeff").splitlines()
    top = "\n".join([line for line in lines if not line.lstrip().startswith(("%", "#"))][:40])
    for start, entries in _FORMATS.items():
        if re.match(rf'([^"\n]*\n)*{start}', top):
            return partial(_read_one_format, partial(_read, entries), start)
    return None


def _read_one_format(read: Callable[[str, str], Sheet], start: str, name: str, text: str) -> Sheet:
    """Records in a second format would be passed over, or fused with one of the first."""
    text = re.sub(r"\r\n?", "\n", text)
    others = "|".join(other for other in (_RIS_RECORD, *_FORMATS) if other != start)
    if foreign := re.search(rf"^(ER  - ?)?\ufeff?({others})", text, re.MULTILINE):
        line = text.count("\n", 0, foreign.start()) + 1
        raise InputError(
            f"{name} changes to another format at line {line}. Give each export as its own file."
        )
    return read(name, text)


def _read(entries: Callable[[str, str], Entries], name: str, text: str) -> Sheet:
    lines = text.replace("\ufeff", "").split("\n")
    if not (records := [*entries(name, "\n".join(map(str.rstrip, lines)))]):
        raise InputError(f"{name} holds no record. Export the search again.")
    return sheet_of(name, [entry for _, entry in records], [line for line, _ in records])


def _records(text: str, start: str) -> Iterator[tuple[int, str]]:
    """Cut apart here, so that joined files and a missing end lose no record."""
    above, *parts = re.split(f"(?={start})", text, flags=re.MULTILINE)
    line = above.count("\n") + 1
    for part in parts:
        yield line, part
        line += part.count("\n")


def _pubmed(name: str, text: str) -> Entries:
    """ERIC writes this format too, with no PMID."""
    from Bio import Medline

    # A word processor makes a tag's spaces unbreakable, and its hyphen a dash.
    text = re.sub(
        r"(?m)^([A-Z][A-Z0-9 \xa0]{3})[-–][ \xa0]?", lambda tag: f"{tag[1].strip():4}- ", text
    )
    # A file that lacks its last line break leaves the next one's start in mid-line.
    for line, record in _records(text, r"^PMID-|PMID- ?[0-9]+\n[A-Z ]{4}- |OWN - ERIC$"):
        # The parser takes a wrapped line for another value, and knows only an indent of six.
        fields = re.split(r"\n(?=[A-Z][A-Z0-9 ]{3}-)", record)
        tags = Medline.read(field[:6].ljust(6) + " ".join(field[6:].split()) for field in fields)
        ids = " ".join([*tags.get("AID", []), tags.get("LID", "")])
        doi = re.search(r"10\.\S+(?= \[doi\])|(?<=doi\.org/)10\.\S+", ids)
        yield line, _renamed(tags, _PUBMED_TAGS) | {"doi": doi[0] if doi else ""}


def _web_of_science(name: str, text: str) -> Entries:
    from wosfile import PlainTextReader

    for line, record in _records(text, r"^PT [A-Z]|(?<=^E[RF])PT [A-Z]$"):
        # The parser takes no tag without a value.
        body = re.sub(r"(?m)^[A-Z][A-Z0-9] *$", "", re.split(r"(?m)^E[RF] *(FN .*)?$", record)[0])
        try:
            with warnings.catch_warnings(action="ignore"):  # of tags that it does not know
                [tags] = PlainTextReader(io.StringIO(f"FN\nVR 1.0\n{body}\nER\nEF\n"))
        except ValueError as error:
            raise _damaged(name, line) from error
        yield line, _renamed(tags, _WEB_OF_SCIENCE_TAGS)


def _bibtex(name: str, text: str) -> Entries:
    import bibtexparser
    from bibtexparser import model

    logging.getLogger("bibtexparser").addHandler(_UNHEARD)
    # Exports repeat keys and fields, which makes an entry wrong for LaTeX but no less a record.
    library = bibtexparser.parse_string(_without_comments(text), parse_stack=[])
    strings = {string.key.lower(): string.value for string in library.strings}
    for block in library.blocks:
        if isinstance(block, model.ParsingFailedBlock) and block.ignore_error_block is None:
            raise _damaged(name, (block.start_line or 0) + 1)
        if isinstance(entry := getattr(block, "ignore_error_block", block), model.Entry):
            values = {
                field.key.lower(): strings.get(field.value.lower(), field.value)
                for field in entry.fields
            }
            yield (entry.start_line or 0) + 1, _plain_fields(values)


def _without_comments(bibtex: str) -> str:
    """A % starts a comment between fields, and is a percent sign within one."""
    kept, depth, is_quoted, position = [], 0, False, 0
    for token in re.finditer(r'\\.|[{}"%]', bibtex):
        if token.start() < position:
            continue
        if token[0] == "%" and depth <= 1 and not is_quoted:
            kept.append(bibtex[position : token.start()])
            position = end if (end := bibtex.find("\n", token.start())) >= 0 else len(bibtex)
        depth = max(depth + (token[0] == "{") - (token[0] == "}"), 0)
        is_quoted = depth > 0 and is_quoted != (token[0] == '"' and depth == 1)
    return "".join([*kept, bibtex[position:]])


def _plain_fields(values: dict[str, str]) -> dict[str, str]:
    bare = {
        key: value[1:-1] if value.startswith(("{", '"')) else value for key, value in values.items()
    }
    latex = _renamed(bare, _BIBTEX_TAGS)
    latex["title"] = ": ".join(filter(None, [latex["title"], bare.get("subtitle")]))
    # An "and" within braces is part of a group's name.
    latex["authors"] = re.sub(r"\s+and\s+(?![^{]*\})", "; ", latex["authors"])
    doi = re.sub(r"[{}\\]", "", latex.pop("doi"))
    return {field: plain_text(value) for field, value in latex.items()} | {"doi": doi}


def _renamed(record: dict[str, Any], tags: dict[str, str]) -> dict[str, str]:
    """Each field from the first of its tags that the record has."""
    values = (next(filter(None, map(record.get, choices.split())), "") for choices in tags.values())
    texts = (value if isinstance(value, str) else "; ".join(value) for value in values)
    return dict(zip(tags, texts, strict=True))


def _damaged(name: str, line: int) -> InputError:
    return InputError(f"The record at line {line} of {name} is damaged. Mend it, or export again.")


_UNHEARD = logging.NullHandler()
_PUBMED_TAGS = {
    "title": "TI BTI TT",
    "abstract": "AB OAB",
    "authors": "FAU AU CN",
    "year": "DP",
    "journal": "JT TA",
    "volume": "VI",
    "issue": "IP",
    "pages": "PG",
}
_WEB_OF_SCIENCE_TAGS = {
    "title": "TI",
    "abstract": "AB",
    "authors": "AU AF",
    "year": "PY EA",
    "journal": "SO",
    "volume": "VL",
    "issue": "IS",
    "pages": "BP",
    "last_page": "EP",
    "doi": "DI",
}
_BIBTEX_TAGS = {
    "title": "title",
    "abstract": "abstract",
    "authors": "author editor",
    "year": "year date",
    "journal": "journal journaltitle booktitle",
    "volume": "volume",
    "issue": "number issue",
    "pages": "pages",
    "doi": "doi",
}
_RIS_RECORD = r"TY  - [A-Z]+ *\n[A-Z][A-Z0-9]  - "
# By how a file of each begins.
_FORMATS = {
    r"(PMID- ?[0-9]+|OWN - ERIC)\s+[A-Z]{2,4} *- ": _pubmed,
    r"[ \t]*@((?i:comment|preamble) ?\{|[A-Za-z]+ ?\{([^,\n]*,)?(\s|%.*\n)*[\w-]+\s*=)": _bibtex,
    r"(FN .*\s+VR [0-9]|PT [A-Z]\s+(AU|TI) )": _web_of_science,
}
