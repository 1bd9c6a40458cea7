"""Several files as one table, under the expected spelling of its columns."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hbprior.files.cells import feature_columns
from hbprior.files.sheet import FileFormat, Sheet, Source
from hbprior.messages import FILE_AND_LINE, InputError, listing, logger, warn
from hbprior.spelling import name_key


def each_once(sources: Iterable[Source]) -> list[Source]:
    by_identity: dict[Any, Source] = {}
    for source in sources:
        path = Path(source).expanduser()
        identity = (path.stat().st_dev, path.stat().st_ino or path) if path.exists() else path
        if identity in by_identity:
            logger.info("%s is given twice, and counts once.", source)
        by_identity.setdefault(identity, source)
    if not by_identity:
        raise InputError("No file was given. Name at least one.")
    return list(by_identity.values())


def respelt(sheet: Sheet, expected: Sequence[str]) -> Sheet:
    """Give columns the expected names that they spell in another way."""
    spelling = {name_key(name): name for name in expected[::-1] if name not in sheet.cells}
    names = [
        name if name in expected else spelling.get(name_key(name), name) for name in sheet.cells
    ]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{sheet.name} has several columns named {listing(repeated)}. Rename one.")
    if sheet.cells.empty:
        raise InputError(f"{sheet.name} has no rows. Add some.")
    return sheet.renamed(dict(zip(sheet.cells, names, strict=True))).with_joined(expected)


def joined(sheets: Sequence[Sheet]) -> Sheet:
    """The rows of all the sheets, indexed by their file and line."""
    parts, names = [sheet.cells for sheet in sheets], [sheet.name for sheet in sheets]
    cells = pd.concat(parts, keys=names, names=FILE_AND_LINE).fillna("")
    return Sheet(sheets[0].name if len(sheets) == 1 else "The input", cells)


def check_shared(sheets: Sequence[Sheet], columns: Collection[str]) -> None:
    """Name those of `columns` that only some of the files have, as after a slip in a header."""
    lacking = {
        sheet.name: absent
        for sheet in sheets
        if (absent := [name for name in columns if name not in sheet.cells])
    }
    if lacking:
        cases = "; ".join([f"{name} lacks {listing(lacking[name])}" for name in lacking][:5])
        warn(
            f"Only some of the files have every column: {cases}. Those cells are taken to be "
            "empty. Check how the headers are spelt."
        )


def require(sheet: Sheet, names: Sequence[str | None], flag: str) -> None:
    if absent := [name for name in names if name is not None and name not in sheet.cells]:
        raise InputError(
            f"{sheet.name} has no column {listing(absent)}. Its columns are "
            f"{listing(sheet.cells, 20)}. Name the right one with {flag}. If those are not "
            "its columns, give the header's line with --header, or --header none."
        )


def joined_features(
    sheets: Sequence[Sheet],
    kept: Sequence[str],
    numbers: Sequence[str],
    unknown: Sequence[str],
    form: FileFormat,
) -> pd.DataFrame:
    """Each file may have its own decimal mark, but a column has one type in all of them."""

    def read(numbers: Sequence[str], unknown: Sequence[str]) -> list[pd.DataFrame]:
        padded = (sheet.cells.reindex(columns=kept, fill_value="") for sheet in sheets)
        return [
            feature_columns(sheet._replace(cells=cells), numbers, unknown, form.decimal)
            for sheet, cells in zip(sheets, padded, strict=True)
        ]

    parts = read(numbers, unknown)
    kinds = {
        name: {part[name].dtype == float for part in parts if part[name].notna().any()}
        for name in unknown
    }
    if any(part[name].dtype != parts[0][name].dtype for part in parts for name in unknown):
        if mixed := [name for name, kind in kinds.items() if len(kind) > 1]:
            raise InputError(
                f"Some files have numbers in {listing(mixed)} and others have words or codes. Make "
                "them agree, or use the column as categories (--category)."
            )
        parts = read([name for name, kind in kinds.items() if True in kind], ())
    return pd.concat(parts, ignore_index=True)
