"""However a table is saved it reads back the same, and no file ends in a traceback."""

import csv
import io
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hbprior
from hbprior import FileFormat, InputError
from hbprior.features.date_spellings import DAY_FIRST, MONTH_FIRST, as_dates, order_of, witnesses
from hbprior.files.new_rows import RowReader
from hbprior.files.output import write_csv
from tests.properties import seeded

pytestmark = pytest.mark.filterwarnings("ignore::hbprior.HbpriorWarning")

PRIOR = hbprior.GaussianPrior(0, 1, feature_names=["x"])
NOTES = st.text("ab1é中 ,;|\t\n\"'=-@", max_size=8).map(str.strip)
NUMBERS = st.floats(-1e9, 1e9).map(lambda number: round(number, 2))
TABLES = st.lists(st.tuples(NUMBERS, NOTES, st.sampled_from([0, 1])), min_size=1, max_size=12).map(
    lambda rows: pd.DataFrame(rows, columns=["x", "note", "label"])
)
DIALECTS = st.fixed_dictionaries(
    {
        "sep": st.sampled_from(",;\t|"),
        "decimal": st.sampled_from(".,"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows"


def assert_reads_as(table, path, **options):
    X, y, cells = hbprior.read_rows(path, model=PRIOR, **options)
    assert X["x"].tolist() == pytest.approx(table["x"].tolist(), rel=1e-7)
    assert y.tolist() == table["label"].tolist()
    return cells["note"].tolist()


def is_plain(table):
    """An apostrophe before a formula is taken for the one that `write_csv` adds."""
    return not table["note"].str.startswith("'").any()


@seeded(60)
@given(table=TABLES.filter(is_plain), dialect=DIALECTS)
def test_any_dialect_of_csv_gives_the_table(table, dialect, path):
    table.to_csv(path, index=False, **dialect)
    assert assert_reads_as(table, path) == table["note"].tolist()


@seeded(20)
@given(table=TABLES, form=st.sampled_from(["parquet", "json", "lines"]))
def test_so_does_a_typed_format(table, form, path):
    if form == "parquet":
        table.to_parquet(path)
    else:
        table.to_json(path, orient="records", lines=form == "lines")
    assert assert_reads_as(table, path) == table["note"].tolist()


@seeded(40)
@given(table=TABLES)
def test_what_is_written_holds_no_formula_and_reads_back(table, path):
    write_csv(table, stream := io.StringIO())
    path.write_text(stream.getvalue(), "utf-8", newline="")
    assert assert_reads_as(table, path) == table["note"].tolist()
    cells = (cell for row in csv.reader(io.StringIO(stream.getvalue())) for cell in row)
    assert not any(cell.startswith(("=", "@")) for cell in cells)


@seeded(20)
@given(table=TABLES, cells_at_once=st.integers(20, 60))
def test_a_file_in_parts_gives_the_same_rows(table, cells_at_once, path):
    table.to_csv(path, index=False)
    [whole] = RowReader(PRIOR, FileFormat()).stream(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hbprior.files.opening._LARGEST_WHOLE", path.stat().st_size - 1)
        patch.setattr("hbprior.files.grid.CELLS_AT_ONCE", cells_at_once)
        parts = [*RowReader(PRIOR, FileFormat()).stream(path)]
    assert pd.concat([part.X for part in parts], ignore_index=True).equals(whole.X)
    assert pd.concat([part.cells for part in parts], ignore_index=True).equals(whole.cells)


PIECES = [
    *(b"label", b"x", b"task", b"text", b"Total", b"NA", b"1", b"2,5", b"1e999", b"a", b"\xe9"),
    *(b",", b";", b"\t", b"\n", b"\r", b'"', b" ", b"\0", b"\xef\xbb\xbf", b"sep=", b"x,label\n"),
    *(b'{"x":', b"[", b"]", b"}", b"TY  - ", b"TI  - ", b"ER  - ", b"PAR1", b"PK\x03\x04"),
]


@seeded(150)
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_bytes_give_rows_or_a_message(pieces, path):
    path.write_bytes(b"".join(pieces))
    with suppress(InputError):
        X, y, _ = hbprior.read_tasks(path)
        assert len(X) == len(y)
    for model in (PRIOR, hbprior.generic_prior()):
        with suppress(InputError):
            X, y, cells = hbprior.read_rows(path, model=model)
            assert len(X) == len(y) == len(cells)
    with suppress(InputError):
        assert all(len(it.X) <= len(it.cells) for it in RowReader(PRIOR, FileFormat()).stream(path))


@seeded(30)
@given(
    days=st.lists(st.integers(0, 36_000), min_size=1, max_size=8),
    order=st.sampled_from([DAY_FIRST, MONTH_FIRST]),
    year=st.sampled_from(["%Y", "%y"]),
    mark=st.sampled_from("/.-"),
)
def test_dates_read_back_and_their_order_is_never_mistaken(days, order, year, mark):
    dates = pd.Series(pd.Timestamp("1941-01-01") + pd.to_timedelta(days, "D"))
    cells = dates.dt.strftime(mark.join([*["%d", "%m"][:: 1 if order == DAY_FIRST else -1], year]))
    assert as_dates(cells, order, 2040).tolist() == dates.tolist()
    assert order_of(witnesses(cells)) == order_of(cells)
    assert (order_of(cells) == order) == (dates.dt.day > 12).any()
