"""No value is misread."""

import uuid
import zipfile
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from hbprior import FileFormat, read_rows, read_tasks

MIXED = pd.DataFrame({"label": ["a", "b"], "typed": [1.111, 2.5e-7], "written": ["1,5", "2,25"]})
WRITERS = {
    "parquet": MIXED.to_parquet,
    "xlsx": lambda path: MIXED.to_excel(path, index=False),
    "json": lambda path: MIXED.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_typed_number_stays_itself_beside_decimal_commas(tmp_path, kind, decimal):
    WRITERS[kind](path := tmp_path / f"rows.{kind}")
    X = read_tasks(path, file_format=FileFormat(decimal=decimal)).X
    assert X.to_dict("list") == {"typed": [1.111, 2.5e-7], "written": [1.5, 2.25]}


def test_typed_and_written_numbers_in_one_column(tmp_path):
    MIXED.assign(typed=[1.111, "2,5"]).to_excel(tmp_path / "rows.xlsx", index=False)
    assert read_tasks(tmp_path / "rows.xlsx").X["typed"].tolist() == [1.111, 2.5]


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)])
def test_uuids_and_decimals(tmp_path, kind):
    ids = [uuid.UUID(int=2**127 + number) for number in (1, 2)]
    columns = {"label": ["a", "b"], "price": [Decimal("1.111"), Decimal("2.500")]}
    tasks = pa.array([each.bytes for each in ids], kind)
    parquet.write_table(pa.table({"task": tasks, **columns}), tmp_path / "rows")
    X, _, task = read_tasks(tmp_path / "rows")
    assert [*map(uuid.UUID, task)] == ids and X["price"].tolist() == [1.111, 2.5]


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in (["Survey"], ["task", "label", "x"], ["a", 0, 1.5], [None, 1, None], ["b", 0, 3]):
        sheet.append(row)
    for cells in ("A1:C1", "A3:A4", "C3:C4"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "rows.xlsx")
    X, _, task = read_tasks(tmp_path / "rows.xlsx")
    assert (task.tolist(), X["x"].tolist()) == (["a", "a", "b"], [1.5, 1.5, 3])


def test_a_workbook_whose_format_hides_merged_cells(tmp_path):
    office = "urn:oasis:names:tc:opendocument:xmlns"
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>"
        for row in (["task", "label", "x"], "a01", "b12")
    )
    spaces = " ".join(f'xmlns:{name}="{office}:{name}:1.0"' for name in ("office", "table", "text"))
    with zipfile.ZipFile(tmp_path / "rows.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        table = f'<table:table table:name="one">{rows}</table:table>'
        book.writestr("content.xml", f"<office:document {spaces}>{table}</office:document>")
    assert read_tasks(tmp_path / "rows.ods").X["x"].tolist() == [1, 2]


def test_a_folder_from_spark_is_one_table(saved, tmp_path, table_prior, person):
    rows = person[0].assign(label=person[1])
    for number, part in enumerate((rows[:5], rows[:0], rows[5:])):
        part.to_parquet(tmp_path / f"part-{number:05}-8f2c-c000.snappy.parquet")
    saved("", "_SUCCESS"), saved("crc", "._SUCCESS.crc")
    X, y, task = read_tasks(tmp_path)
    assert (X["hours"].tolist(), y.tolist(), task) == (list(rows["hours"]), list(person[1]), None)
    assert len(read_rows(tmp_path, model=table_prior).X) == len(rows)


def test_partition_folders_give_their_column(tmp_path):
    MIXED.assign(task=["New York", "007"]).to_parquet(tmp_path, partition_cols=["task"])
    X, _, task = read_tasks(tmp_path)
    assert dict(zip(task, X["typed"], strict=True)) == {"New York": 1.111, "007": 2.5e-7}


@pytest.mark.parametrize("text", ["\x1b[31mERROR\x1b[0m \x07\x01", "é", "1+1-2 +AGE-", "~{<:~}"])
def test_valid_utf_8_is_utf_8(saved, text):
    assert read_tasks(saved("label,text\n" + f"a,{text}\n" * 10)).X.tolist() == [text] * 10
