"""Formats that know a number from text: Excel, Parquet and JSON. Their numbers stay numbers."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from hbprior.files.grid import CELLS_AT_ONCE, tabulate
from hbprior.files.header import WITHIN, Expected
from hbprior.files.sheet import FileFormat, Sheet
from hbprior.messages import InputError, listing


def read_workbook(name: str, data: bytes, expected: Expected, form: FileFormat) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {name: _worksheet(book, name) for name in book.sheet_names}
    except CalamineError as error:
        raise InputError(
            f"{name} is not a readable workbook ({error}). Give a table of rows: CSV, Excel, "
            "Parquet or JSON Lines."
        ) from error
    if form.sheet is not None and form.sheet not in sheets:
        raise InputError(f"{name} has no sheet {form.sheet!r}. Choose from {listing(sheets)}.")
    matches = {
        name: max(map(expected.matches, sheet.to_python(nrows=WITHIN)))
        for name, (sheet, _) in sheets.items()
        if sheet.height and form.sheet in (None, name)
    }
    best = [name for name, count in matches.items() if count == max(matches.values())]
    if len(best) > 1:
        raise InputError(f"{name} has a table on each of {listing(best)}. Choose one with --sheet.")
    rows = dict(enumerate(_unmerged(*sheets[best[0]]) if best else [], start=1))
    numbers = pd.DataFrame([[*map(_number, row)] for row in rows.values()], index=list(rows))
    records = ((line, [*map(_text, row)]) for line, row in rows.items())
    filled = (record for record in records if any(map(str.strip, record[1])))
    [sheet] = tabulate(name, filled, expected, form, numbers)
    return sheet


def _worksheet(book: Any, name: str) -> tuple[Any, list]:
    """And its ranges of merged cells, which cannot be read from OpenDocument files."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges


def _unmerged(sheet: Any, merged: list) -> list[list[Any]]:
    """A merged cell holds for all its rows. Text spread over columns is a title, and stays one."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in merged:
        if top < len(rows) and left < len(rows[top]):
            value = rows[top][left]
            right = left if isinstance(value, str) else min(right, len(rows[top]) - 1)
            for row, column in product(rows[top : bottom + 1], range(left, right + 1)):
                row[column] = value
    return rows


def read_parquet(name: str, stream: BinaryIO, in_parts: bool = False) -> Iterator[Sheet]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        file, line = parquet.ParquetFile(stream), 1
        size = 1 + CELLS_AT_ONCE // max(len(file.schema_arrow), 10)
        for table in file.iter_batches(size) if in_parts else [file.read()]:
            yield _sheet_of(name, pa.table(table), line)
            line += len(table)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Copy it again.") from error


def _sheet_of(name: str, table: Any, first_line: int) -> Sheet:
    import pyarrow as pa

    if repeated := [title for title, count in Counter(table.column_names).items() if count > 1]:
        raise InputError(f"{name} has several columns named {listing(repeated)}. Rename one.")
    cells, numbers = {}, {}
    described = (table.schema.pandas_metadata or {}).get("columns", ())
    dtypes = {column.get("field_name"): str(column.get("numpy_type")) for column in described}
    for title, column in zip(table.column_names, table.columns, strict=True):
        if title.startswith("__index_level_"):
            continue
        if dtypes.get(title, "").startswith("period["):  # stored as a count of periods since 1970
            column = _periods_in_words(column.to_pylist(), dtypes[title])
        cells[title] = pd.Series(_texts(column), dtype="str").fillna("")
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            numbers[title] = column.cast(kind).cast(pa.float64(), safe=False).to_numpy()
    lines = pd.RangeIndex(first_line, first_line + len(table))
    typed = pd.DataFrame(cells).set_axis(lines)
    return Sheet(name, typed, numbers=pd.DataFrame(numbers, index=lines))


def _periods_in_words(ordinals: list[int | None], dtype: str) -> Any:
    import pyarrow as pa

    counts = [pd.NaT.value if ordinal is None else ordinal for ordinal in ordinals]
    periods = pd.PeriodIndex.from_ordinals(counts, freq=pd.PeriodDtype(dtype).freq)
    return pa.array(periods.astype(str).to_numpy(object), pa.string(), mask=periods.isna())


def _texts(column: Any) -> Any:
    import pyarrow as pa

    if not isinstance(column.type, pa.BaseExtensionType):  # such as UUID, whose bytes are not text
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(pa.string()).to_pandas()
    return [*map(_text, column.to_pylist())]


def read_json(name: str, text: str) -> Sheet:
    lines = [text] if text.lstrip().startswith("[") else re.split(r"\r\n?|\n", text)
    cells, numbers = {}, {}
    for line, written in enumerate(lines, start=1):
        try:
            records = json.loads(written) if written.strip() else []
            for row, record in enumerate(records if isinstance(records, list) else [records], line):
                cells[row] = {key: _text(value) for key, value in record.items()}
                numbers[row] = {key: _number(value) for key, value in record.items()}
        except (ValueError, AttributeError, RecursionError) as error:
            raise InputError(
                f"Line {line} of {name} is not a JSON object ({error}). Put one whole object, "
                'such as {"label": "yes", "age": 41}, on each line.'
            ) from error
    return Sheet(
        name,
        pd.DataFrame(list(cells.values()), index=list(cells), dtype="str").fillna(""),
        numbers=pd.DataFrame(list(numbers.values()), index=list(numbers)),
    )


def _number(value: Any) -> float:
    return float(value) if type(value) in (int, float) and abs(value) < 1e308 else np.nan


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.hex()
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e16
    text = "" if value is None else str(int(value) if whole else value)
    return text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
