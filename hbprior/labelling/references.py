"""From the exports of a search to one table of records, each with its source and its work."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hbprior.files.audit import AUDIT
from hbprior.files.header import Expected
from hbprior.files.joining import each_once
from hbprior.files.opening import files_of_rows, open_sheet
from hbprior.files.references.fields import EARLIER, FIELDS
from hbprior.files.references.ris import undecided
from hbprior.files.references.tables import HEADER_NAMES, with_fields
from hbprior.files.sheet import FileFormat, Sheet, Source
from hbprior.labelling.duplicates import works_of
from hbprior.messages import InputError, listing
from hbprior.spelling import name_key

MOST_RECORDS = 1_000_000
_DEFAULT_FORMAT = FileFormat()


def read_references(*sources: Source, file_format: FileFormat = _DEFAULT_FORMAT) -> pd.DataFrame:
    """Read the exports of a literature search, and find the records that are one work.

    Args:
        *sources: RIS, PubMed, BibTeX, Web of Science, CSV or Excel files, or folders of them.
        file_format: What to assume, where it cannot be told from a file.

    Returns:
        A row for each record, with its `title`, `abstract`, `authors`, `year`, `journal`, `volume`,
        `issue`, `pages` and `doi` as text, which is empty where the export has none. `label` is an
        earlier decision by hbprior or ASReview, or a gap. `source` names the file. `work` is a
        number that duplicates share, so `drop_duplicates("work")` keeps one of each.

    Examples:
        >>> import hbprior, pathlib
        >>> _ = pathlib.Path("a.ris").write_text("TY  - JOUR\\nTI  - Otters.\\nDO  - 10.1/x")
        >>> _ = pathlib.Path("b.csv").write_text("Title,DOI\\nOtters,10.1/X\\nOtters,10.1/y\\n")
        >>> hbprior.read_references("a.ris", "b.csv")[["title", "source", "work"]]
             title source  work
        0  Otters.  a.ris     1
        1   Otters  b.csv     1
        2   Otters  b.csv     2
    """
    expected = Expected.of(["text", *HEADER_NAMES], documents=True)
    files = each_once(file for source in sources for file in files_of_rows(source))
    sheets = [_as_export(open_sheet(file, expected, file_format)) for file in files]
    table = references_in(sheets)
    labels = pd.concat([_labels(sheet) for sheet in sheets], ignore_index=True)
    label = labels.mask(labels == "", table[EARLIER])
    return table[list(FIELDS)].assign(label=label.mask(label == ""), **table[["source", "work"]])


def _as_export(sheet: Sheet) -> Sheet:
    """A title is enough here, where the caller has said that these are references."""
    sheet = sheet if len(sheet.fields) else with_fields(sheet)
    if not sheet.records and not (sheet.fields[["title", "abstract", "doi"]] != "").any(axis=None):
        raise InputError(
            f"{sheet.name} has no column of titles. Its columns are {listing(sheet.cells, 20)}. "
            "Name one of them 'title', or export the records as RIS."
        )
    return sheet


def _labels(sheet: Sheet) -> pd.Series:
    names = [name for name in sheet.cells if name_key(name) == "label"]
    return sheet.cells[names[0]].str.strip() if names else pd.Series("", sheet.cells.index, "str")


def references_in(sheets: Sequence[Sheet]) -> pd.DataFrame:
    """The sheets' fields, with each record's `source` and `work`."""
    fields = pd.concat([sheet.fields for sheet in sheets], ignore_index=True)
    if len(fields) > MOST_RECORDS:
        raise InputError(f"There are more than the limit of {MOST_RECORDS:,} records. Give fewer.")
    work = works_of(fields, [identity for sheet in sheets for identity in _identities(sheet)])
    return fields.assign(source=sources_of(sheets), work=work)


def sources_of(sheets: Sequence[Sheet]) -> np.ndarray:
    """Each row's file, by its name alone if that tells them apart."""
    names = [Path(sheet.name).name for sheet in sheets]
    names = names if len(set(names)) == len(names) else [sheet.name for sheet in sheets]
    return np.repeat(names, [len(sheet.cells) for sheet in sheets])


def _identities(sheet: Sheet) -> list[object]:
    """Records that are alike in all that the file says are copies, however little that is."""
    if sheet.records:
        return [*map(undecided, sheet.records)]
    cells = sheet.cells.drop(columns=list(AUDIT), errors="ignore")
    return [*map(tuple, np.hstack([cells.to_numpy(), sheet.fields.to_numpy()]))]
