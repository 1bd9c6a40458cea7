"""A file, a folder or standard input, opened in the format that its content shows."""

import io
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import pandas as pd

from hbprior.files import folders
from hbprior.files.delimited import read_delimited
from hbprior.files.header import Expected
from hbprior.files.merging import merged
from hbprior.files.references.tables import HEADER_NAMES, is_export, with_fields, with_text
from hbprior.files.references.tagged import reader_for
from hbprior.files.sheet import FileFormat, Sheet, Source
from hbprior.files.typed import read_json, read_parquet, read_workbook
from hbprior.messages import InputError, listing, warn
from hbprior.spelling import name_key

MOST_BYTES = 2**31
STANDARD_INPUT = "-"
_SAMPLE_CHARACTERS = 30_000
_LARGEST_WHOLE = 2**25  # bytes
_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_OF_ROWS = ".csv", ".tsv", ".xls", ".xlsx", ".ods", ".jsonl", ".ris", ".nbib", ".bib", ".ciw"
_FILES_SAMPLED = 50


def open_sheet(source: Source, expected: Expected, form: FileFormat) -> Sheet:
    name = str(source)
    if name != STANDARD_INPUT and (folder := Path(source).expanduser()).is_dir():
        if parts := folders.parquet_parts(folder):
            return _table_in_parts(folder, parts)
        if (files := files_of_rows(folder)) == [folder]:
            return _documents(folder, form)
        return merged([open_sheet(file, expected, form) for file in files], name, [*expected.keys])
    data = _bytes(source)
    name = "standard input" if name == STANDARD_INPUT else name
    [sheet] = _sheets(name, io.BytesIO(data), data, expected, form, in_parts=False)
    return sheet


def files_of_rows(source: Source, but: Collection[Path] = ()) -> list[Source]:
    """The tables and exports in a folder that is mostly of those. Any other source is itself."""
    is_folder = str(source) != STANDARD_INPUT and (folder := Path(source).expanduser()).is_dir()
    files = folders.documents(folder) if is_folder else []
    files = [
        file
        for file in files
        if not any(file.name == no.name and file.resolve() == no.resolve() for no in but)
    ]
    sample = files[:: 1 + len(files) // _FILES_SAMPLED]
    # In a subfolder, a text file is a document of that class, whatever it holds.
    able = [file for file in sample if file.parent == folder or file.suffix.lower() in _OF_ROWS]
    if not files or sum(map(_holds_rows, able)) < len(sample) / 2:
        return [source]
    kept: list[Source] = [*filter(_holds_rows, files)]
    if others := [path.name for path in files if path not in kept]:
        warn(f"{source} also holds {listing(others)}, which is left out as no table or export.")
    return kept


def _holds_rows(path: Path) -> bool:
    if path.suffix.lower() in _OF_ROWS:
        return True
    with path.open("rb") as stream:
        start = stream.read(_SAMPLE_CHARACTERS)
    sample = start.replace(b"\0", b"").decode("ascii", "ignore")  # tags are ASCII in any encoding
    return bool(reader_for(sample)) or is_export(sample.partition("\n")[0].split("\t"))


def open_in_parts(source: Source, expected: Expected, form: FileFormat) -> Iterator[Sheet]:
    """A large CSV or Parquet file a part at a time, and anything else as one."""
    path = Path(source).expanduser()
    if str(source) != STANDARD_INPUT and path.is_file() and path.stat().st_size > _LARGEST_WHOLE:
        with path.open("rb") as stream:
            start = stream.read(_LARGEST_WHOLE) + stream.readline(_LARGEST_WHOLE)
            if not start.startswith(_WORKBOOKS):
                stream.seek(0)
                yield from _sheets(str(source), stream, start, expected, form, in_parts=True)
                return
    yield open_sheet(source, expected, form)


def _sheets(
    name: str, stream: BinaryIO, start: bytes, expected: Expected, form: FileFormat, in_parts: bool
) -> Iterator[Sheet]:
    """Where documents are wanted, a table of references has its titles and abstracts as `text`."""
    wants_text = expected.documents and "text" in expected.keys
    expected = expected._replace(together=HEADER_NAMES) if wants_text else expected
    for sheet in _as_written(name, stream, start, expected, form, in_parts):
        if expected.documents and not len(sheet.fields) and is_export(sheet.cells):
            text_names = expected.keys - {"label", "task"}
            has_its_column = not text_names.isdisjoint(map(name_key, sheet.cells))
            sheet = with_fields(sheet)
            sheet = with_text(sheet) if wants_text and not has_its_column else sheet
        yield sheet


def _as_written(
    name: str, stream: BinaryIO, start: bytes, expected: Expected, form: FileFormat, in_parts: bool
) -> Iterator[Sheet]:
    """`start` is what the stream begins with: all of it, unless it is read `in_parts`."""
    if start.startswith(b"PAR1"):
        yield from read_parquet(name, stream, in_parts)
    elif start.startswith(_WORKBOOKS):
        yield read_workbook(name, start, expected, form)
    else:
        with _decoded(name, stream, form.encoding or _encoding(start)) as text:
            sample = text.read(_SAMPLE_CHARACTERS) + text.readline(_SAMPLE_CHARACTERS)
            if re.match(r'\ufeff?\s*(\[\s*)?\{\s*"', sample):
                yield read_json(name, (sample + text.read()).removeprefix("\ufeff"))
            elif read := reader_for(sample):
                yield read(name, sample + text.read())
            else:
                yield from read_delimited(name, text, sample, expected, form, in_parts)


def _bytes(source: Source) -> bytes:
    try:
        if str(source) == STANDARD_INPUT:
            data = sys.stdin.buffer.read(MOST_BYTES + 1)
            size = len(data)
        else:
            size = (path := Path(source).expanduser()).stat().st_size
            data = path.read_bytes() if size <= MOST_BYTES else b""
    except OSError as error:
        raise InputError(f"Could not open {source}: {error.strerror}. Check the path.") from error
    if size > MOST_BYTES:
        raise InputError(f"{source} is larger than the limit of 2 GiB. Split it, or take a sample.")
    return data


@contextmanager
def _decoded(name: str, stream: BinaryIO, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    if encoding is None:
        raise InputError(
            f"{name} is not text, Excel or Parquet. Unpack it or save it as CSV, or if it is text, "
            "name its encoding (--encoding)."
        )
    remedy = "Name its encoding (--encoding), or save it as UTF-8."
    try:
        text = io.TextIOWrapper(stream, encoding, newline="")
    except LookupError as error:
        raise InputError(f"{name} could not be read as {encoding} ({error}). {remedy}") from error
    try:
        yield text
    except UnicodeError as error:
        raise InputError(f"{name} could not be read as {encoding} ({error}). {remedy}") from error


def _encoding(data: bytes) -> str | None:
    # UTF-16 without its mark is valid UTF-8 too, but has a NUL in its first character.
    if b"\0" not in data[:2] and data.decode(errors="ignore").encode() == data:
        return "utf-8-sig"

    import chardet

    return chardet.detect(data, max_bytes=len(data), prefer_superset=True)["encoding"]


def _table_in_parts(folder: Path, paths: list[Path]) -> Sheet:
    """Subfolders named column=value hold a column that the parts themselves lack."""

    def read(path: Path) -> Sheet:
        pairs = re.findall(r"([^/=]+)=([^/]*)/", path.relative_to(folder).as_posix())
        constants = {
            unquote(column): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
            for column, value in pairs
        }
        [sheet] = read_parquet(str(path), io.BytesIO(_bytes(path)))
        return sheet._replace(cells=sheet.cells.assign(**constants))

    parts = [*map(read, paths)]
    cells = pd.concat([part.cells for part in parts]).fillna("")
    numbers, lines = pd.concat([part.numbers for part in parts]), range(1, len(cells) + 1)
    return Sheet(str(folder), cells.set_axis(lines), numbers=numbers.set_axis(lines))


def _documents(folder: Path, form: FileFormat) -> Sheet:
    """Documents at class/file or task/class/file. Those at the top have no label."""
    records = []
    for path in folders.documents(folder):
        *_, task, label, _ = "", "", *path.relative_to(folder).parts
        data = _bytes(path)
        with _decoded(str(path), io.BytesIO(data), form.encoding or _encoding(data)) as text:
            records.append((path.relative_to(folder).as_posix(), task, label, text.read()))
    cells = pd.DataFrame(records, columns=["file", "task", "label", "text"], dtype="str")
    cells = cells if cells["task"].any() else cells.drop(columns="task")
    return Sheet(str(folder), cells.set_axis(range(1, len(cells) + 1)))
