"""Files as people save them, opened as tables of text cells."""

import csv
import io
import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hbprior.data.spelling import name_key
from hbprior.files.output import restore_formulas
from hbprior.messages import InputError, counted, listing, warn

MOST_BYTES = 2**31
MOST_COLUMNS = 100_000
STANDARD_INPUT = "-"
_HEADER_WITHIN = 50
_CELLS_AT_ONCE = 500_000
_SAMPLE_CHARACTERS = 30_000

Source = str | os.PathLike[str]
Record = tuple[int, list[str]]


@dataclass(frozen=True, kw_only=True)
class FileFormat:
    """What to assume about a file, where it cannot be told from the file itself."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is {self.decimal!r}. Use '.' or ','.")
        if self.separator is not None and len(self.separator) != 1:
            raise InputError(f"The separator is {self.separator!r}. Give a single character.")


class Sheet(NamedTuple):
    """Cells as typed, indexed by their line in the file `name`."""

    name: str
    cells: pd.DataFrame
    separator: str | None = None


def open_sheet(source: Source, expected: Collection[str], form: FileFormat) -> Sheet:
    """The format is told from the content. The header is the row with the `expected` names."""
    name, keys = str(source), {name_key(each) for each in expected}
    if name != STANDARD_INPUT and Path(source).expanduser().is_dir():
        return _folder(Path(source).expanduser(), form)
    data = _bytes(source)
    name = "standard input" if name == STANDARD_INPUT else name
    if data.startswith(b"PAR1"):
        return Sheet(name, _parquet(name, data))
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return Sheet(name, _workbook(name, data, keys, form.sheet))
    with _decoded(name, data, form.encoding) as text:
        sample = text.read(_SAMPLE_CHARACTERS).replace("\0", "")  # the dialect detector refuses NUL
        text.seek(0)
        if re.match(r'\ufeff?\s*(\[\s*)?\{\s*"', sample):
            return Sheet(name, _json_records(name, text.read().removeprefix("\ufeff")))
        return _delimited(name, text, sample, keys, form.separator)


def visible(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if not path.name.startswith((".", "~$")))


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
def _decoded(name: str, data: bytes, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    import chardet

    detect = {"max_bytes": max(len(data), 1), "prefer_superset": True}
    encoding = encoding or chardet.detect(data, **detect)["encoding"]  # type: ignore[arg-type]
    if encoding is None:
        raise InputError(
            f"{name} is not text, Excel or Parquet. Unpack it or save it as CSV, or if it is text, "
            "name its encoding (--encoding)."
        )
    try:
        yield io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{name} could not be read as {encoding} ({error}). Name its encoding (--encoding), or "
            "save it as UTF-8."
        ) from error


def _delimited(
    name: str, text: io.TextIOWrapper, sample: str, keys: set[str], separator: str | None
) -> Sheet:
    import clevercsv

    whole_lines = sample if len(sample) < _SAMPLE_CHARACTERS else sample.rpartition("\n")[0]
    dialect = clevercsv.Detector().detect(whole_lines or sample or " ", list(separator or ",;\t|"))
    separator = separator or (dialect and dialect.delimiter) or ","
    bare_quotes = separator == "\t" and dialect and not dialect.quotechar and '"' in sample
    quoting: Any = csv.QUOTE_NONE if bare_quotes else csv.QUOTE_MINIMAL
    reader = csv.reader(
        text, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
    )
    limit = csv.field_size_limit(MOST_BYTES - 1)  # one cell may be a whole document
    try:
        return Sheet(
            name, _table(name, ((reader.line_num, row) for row in reader), keys), separator
        )
    except csv.Error as error:
        raise InputError(
            f"{name} has a stray or unclosed quotation mark at or before line {reader.line_num} "
            f'({error}). Put such a cell in quotes, and double ("") the quotes inside it.'
        ) from error
    finally:
        csv.field_size_limit(limit)


def _workbook(name: str, data: bytes, keys: set[str], wanted: str | None) -> pd.DataFrame:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {each: book.get_sheet_by_name(each) for each in book.sheet_names}
    except CalamineError as error:
        raise InputError(
            f"{name} is not a readable workbook ({error}). Give a table of rows: CSV, Excel, "
            "Parquet or JSON Lines."
        ) from error
    if wanted is not None and wanted not in sheets:
        raise InputError(f"{name} has no sheet {wanted!r}. Choose from {listing(sheets)}.")
    filled = [each for each, sheet in sheets.items() if sheet.height and wanted in (None, each)]
    matches = {
        each: max(_matches(row, keys) for row in sheets[each].to_python(nrows=_HEADER_WITHIN))
        for each in filled
    }
    best = [each for each in filled if matches[each] == max(matches.values())]
    if len(best) > 1:
        raise InputError(f"{name} has a table on each of {listing(best)}. Choose one with --sheet.")
    rows = sheets[best[0]].to_python(skip_empty_area=False) if best else []
    return _table(name, enumerate(([*map(_text, row)] for row in rows), start=1), keys)


def _parquet(name: str, data: bytes) -> pd.DataFrame:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Copy it again.") from error
    columns = {}
    for title, column in zip(table.column_names, table.columns, strict=True):
        flat = not pa.types.is_nested(column.type) and column.type != pa.binary()
        cells = column.cast(pa.string()).to_pandas() if flat else map(_text, column.to_pylist())
        if not title.startswith("__index_level_"):
            columns[title] = pd.Series(cells, dtype="str").fillna("")
    return pd.DataFrame(columns).set_axis(range(1, len(table) + 1))


def _json_records(name: str, text: str) -> pd.DataFrame:
    lines = [text] if text.lstrip().startswith("[") else re.split(r"\r\n?|\n", text)
    records: dict[int, Any] = {}
    for number, line in enumerate(lines, start=1):
        try:
            found = json.loads(line) if line.strip() else []
            for position, record in enumerate(found if isinstance(found, list) else [found]):
                records[number + position] = {key: _text(each) for key, each in record.items()}
        except (ValueError, AttributeError, RecursionError) as error:
            raise InputError(
                f"Line {number} of {name} is not a JSON object ({error}). Put one whole object, "
                'such as {"label": "yes", "age": 41}, on each line.'
            ) from error
    return pd.DataFrame(list(records.values()), index=list(records), dtype="str").fillna("")


def _folder(folder: Path, form: FileFormat) -> Sheet:
    """Documents at class/file or task/class/file. Those at the top have no label."""
    records = []
    for path in visible(chain(*(folder.glob(each) for each in ("*", "[!.]*/*", "[!.]*/[!.]*/*")))):
        if path.is_file():
            *_, task, label, _ = "", "", *path.relative_to(folder).parts
            with _decoded(str(path), _bytes(path), form.encoding) as text:
                records.append((path.relative_to(folder).as_posix(), task, label, text.read()))
    cells = pd.DataFrame(records, columns=["file", "task", "label", "text"], dtype="str")
    cells = cells if cells["task"].any() else cells.drop(columns="task")
    return Sheet(str(folder), cells.set_axis(range(1, len(cells) + 1)))


def _text(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e16
    text = "" if value is None else str(int(value) if whole else value)
    return text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair


def _matches(row: Iterable[Any], keys: set[str]) -> int:
    return len(keys.intersection(name_key(str(cell)[:200].lstrip("\ufeff")) for cell in row))


def _table(name: str, records: Iterator[Record], keys: set[str]) -> pd.DataFrame:
    """Skip titles above the header, blank rows and repeated headers."""
    records = (record for record in records if any(map(str.strip, record[1])))
    if not (first := list(islice(records, _HEADER_WITHIN))):
        raise InputError(f"{name} is empty. Give a file with a header row and rows below it.")
    filled = [sum(map(bool, row)) for _, row in first]
    fitness = [
        (_matches(row, keys), count > max(filled) / 2)
        for (_, row), count in zip(first, filled, strict=True)
    ]
    top = fitness.index(max(fitness))
    header = first[top][1]
    if len(header) > MOST_COLUMNS:
        raise InputError(f"{name} has more than the limit of {MOST_COLUMNS:,} columns. Keep fewer.")

    short: list[int] = []
    body = (
        record if len(record[1]) == len(header) else _evened(name, record, len(header), short)
        for record in chain(first[top + 1 :], records)
        if record[1] != header
    )
    parts = []
    while part := dict(islice(body, _CELLS_AT_ONCE // len(header))):
        parts.append(pd.DataFrame(list(part.values()), index=list(part), dtype="str"))
    if not parts:
        raise InputError(f"{name} has a header but no rows. Add rows below it.")
    if short:
        warn(
            f"{name} has {counted(len(short), 'row')} shorter than the header, first at line "
            f"{short[0]}. The cells missing at the end are taken to be empty."
        )
    cells = pd.concat(parts).apply(restore_formulas)
    titles = restore_formulas(pd.Series(header, dtype="str").str.lstrip("\ufeff").str.strip())
    kept = [column for column, title in titles.items() if title or cells[column].str.strip().any()]
    return cells[kept].set_axis([titles[column] or f"Unnamed: {column}" for column in kept], axis=1)


def _evened(name: str, record: Record, width: int, short: list[int]) -> Record:
    line, row = record
    if any(map(str.strip, row[width:])):
        raise InputError(
            f"Line {line} of {name} has {len(row)} cells, but the header has {width}. Put cells "
            "that hold the separator in quotes, or name the right separator (--separator)."
        )
    if len(row) < width:
        short.append(line)
    return line, (row + [""] * width)[:width]
