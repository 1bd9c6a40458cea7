"""Writing files whole or not at all, and keeping users' text inert."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pandas as pd

from hbprior.messages import InputError, printable

# What a spreadsheet would evaluate. A sign followed only by a number is left alone.
_FORMULA = r"^(?s:'*(?:[=@\t\r]|[+-].*[^\d\s.,eE%+-]|[+-].*[^eE][+-]))"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    target = Path(path).expanduser()
    if target.exists() and not target.is_file() and not target.is_dir():
        yield target  # a pipe or a device cannot be replaced
        return
    target = target.resolve()
    scratch = target.with_name(f".{uuid.uuid4().hex[:12]}{target.suffix}")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if target.is_file():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    except OSError as error:
        raise InputError(
            f"Could not write {path}: {error.strerror or error}. Any earlier file there is "
            "unchanged. Choose a file in an existing, writable folder with free space."
        ) from error
    finally:
        if scratch.exists():
            scratch.unlink()


def write_csv(table: pd.DataFrame, stream: TextIO, *, header: bool = True) -> None:
    """Write CSV in which a spreadsheet finds no formula: those get a leading apostrophe."""

    def inert(cells: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(cells):
            return cells
        text = cells.astype("str")
        text = text.mask(text.str.contains(_FORMULA), "'" + text)
        return text.map(printable, na_action="ignore") if stream.isatty() else text

    safe = pd.concat([inert(cells) for _, cells in table.items()], axis=1)
    names = list(inert(pd.Series(table.columns, dtype="str"))) if header else False
    safe.to_csv(stream, header=names, index=False, lineterminator="\n", float_format="%.8g")


def restore_formulas(cells: pd.Series) -> pd.Series:
    """Undo `write_csv`'s apostrophes, so that our own files read back as they were."""
    marked = cells.str.startswith("'")
    if not marked.any():
        return cells
    return cells.mask(marked & cells.str.contains(_FORMULA), cells.str[1:])
