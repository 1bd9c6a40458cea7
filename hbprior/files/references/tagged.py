"""PubMed's, BibTeX's and Web of Science's own formats, each through its library."""

import io
import logging
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hbprior.files.references.fields import sheet_of
from hbprior.files.references.ris import is_ris, read_ris
from hbprior.files.sheet import Sheet
from hbprior.messages import InputError

Entries = Iterator[tuple[int, dict[str, str]]]  # each with the line on which it starts


def reader_for(sample: str) -> Callable[[str, str], Sheet] | None:
    """Text above the first record may be a banner, but a quotation mark shows a cell of a table."""
    if is_ris(sample):
        return read_ris
    top = "\n".join(sample.removeprefix("\ufeff").splitlines()[:40])
    for start, entries in _FORMATS.items():
        if re.match(rf'([%#].*\n|(?![%#])[^"\n]*\n)*{start}', top):
            return partial(_read, entries)
    return None


def _read(entries: Callable[[str, str], Entries], name: str, text: str) -> Sheet:
    lines = re.split(r"\r\n?|\n", text.replace("\ufeff", ""))
    if not (found := [*entries(name, "\n".join(map(str.rstrip, lines)))]):
        raise InputError(f"{name} holds no record. Export the search again.")
    return sheet_of(name, [entry for _, entry in found], [line for line, _ in found])


def _records(text: str, start: str) -> Iterator[tuple[int, str]]:
    """Cut apart here, so that joined files and a missing end lose no record."""
    above, *parts = re.split(f"^(?={start})", text, flags=re.MULTILINE)
    line = above.count("\n") + 1
    for part in parts:
        yield line, part
        line += part.count("\n")


def _pubmed(name: str, text: str) -> Entries:
    from Bio import Medline

    for line, record in _records(text, "PMID-"):
        # An editor may have rewrapped the lines, and the parser knows only an indent of six.
        lines = (it for it in record.split("\n") if it.strip())
        found = Medline.read(it if it[4:5] == "-" else f"      {it.strip()}" for it in lines)
        doi = re.search(
            r"(10\.\S+) \[doi\]", " ".join([*found.get("AID", []), found.get("LID", "")])
        )
        yield line, _renamed(found, _PUBMED_TAGS) | {"doi": doi[1] if doi else ""}


def _web_of_science(name: str, text: str) -> Entries:
    from wosfile import PlainTextReader

    for line, record in _records(text, "PT [A-Z]"):
        # The parser takes no tag without a value.
        body = re.sub(r"(?m)^[A-Z][A-Z0-9] *$", "", re.split(r"(?m)^E[RF] *$", record)[0])
        try:
            with warnings.catch_warnings(action="ignore"):  # of tags that it does not know
                [found] = PlainTextReader(io.StringIO(f"FN\nVR 1.0\n{body}\nER\nEF\n"))
        except ValueError as error:
            raise _damaged(name, line) from error
        yield line, _renamed(found, _WEB_OF_SCIENCE_TAGS)


def _bibtex(name: str, text: str) -> Entries:
    import bibtexparser
    from bibtexparser import model

    logging.getLogger("bibtexparser").addHandler(_UNHEARD)
    # Exports repeat keys and fields, which makes an entry wrong for LaTeX but no less a record.
    library = bibtexparser.parse_string(text, parse_stack=[])
    strings = {it.key.lower(): it.value for it in library.strings}
    for block in library.blocks:
        if isinstance(block, model.ParsingFailedBlock) and block.ignore_error_block is None:
            raise _damaged(name, (block.start_line or 0) + 1)
        if isinstance(entry := getattr(block, "ignore_error_block", block), model.Entry):
            found = {it.key.lower(): strings.get(it.value.lower(), it.value) for it in entry.fields}
            fields = {key: _plain(it) for key, it in _renamed(found, _BIBTEX_TAGS).items()}
            fields["authors"] = re.sub(r"\s+and\s+", "; ", fields["authors"])
            yield (entry.start_line or 0) + 1, fields


def _plain(latex: str) -> str:
    """Exports leave % and & as they are, though they mean something else to LaTeX."""
    from pylatexenc.latex2text import LatexNodes2Text

    latex = latex[1:-1] if latex.startswith('"') else latex
    if "\\" not in latex:
        return re.sub("[{}]", "", latex).replace("--", "-")
    return LatexNodes2Text().latex_to_text(re.sub(r"(?<!\\)([%&])", r"\\\1", latex))


def _renamed(found: dict[str, Any], tags: dict[str, str]) -> dict[str, str]:
    """Each field from the first of its tags that the record has."""
    values = (next(filter(None, map(found.get, each.split())), "") for each in tags.values())
    texts = (it if isinstance(it, str) else "; ".join(it) for it in values)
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
# By how a file of each begins.
_FORMATS = {
    r"PMID- ?[0-9]+\s+[A-Z]{2,4} *- ": _pubmed,
    r"[ \t]*@[A-Za-z]+ ?\{([^,\n]*,)?\s*[\w-]+\s*=": _bibtex,
    r"(FN .*\s+VR [0-9]|PT [A-Z]\s+(AU|TI) )": _web_of_science,
}
