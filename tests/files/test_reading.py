import io
import sys

import pandas as pd
import pytest

from hbprior import FileFormat, InputError, read_rows, read_tasks
from hbprior.files import opening
from hbprior.files.output import write_csv
from hbprior.store.replacing import replacing

CLEAN = pd.DataFrame(
    {
        "task": ["007", "007", "Zoë", "Zoë"],
        "label": ["yes", "no", "yes", "no"],
        "income": [1234.5, 20.25, None, 69487.0],
        "town": ["Málaga", "Köln", "Besançon", "Köln"],
    }
)
CSV = CLEAN.to_csv(index=False)


def binary(write, **options):
    write(stream := io.BytesIO(), index=False, **options)
    return stream.getvalue()


SAVED = {
    "bom and crlf": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CSV.replace("\n", "\r").encode(),
    "windows": CSV.encode("cp1252"),
    "utf-16 tabs": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "continental": CLEAN.to_csv(index=False, sep=";", decimal=",").encode(),
    "titles and blanks": (
        "Our survey\n\n" + CSV.replace("\nZoë,yes", "\n,,,\nZoë,yes") + "\n\n"
    ).encode(),
    "spaces": CSV.replace(",", " , ").encode(),
    "question mark": CSV.replace(",,", ",?,").encode(),
    "thousands": CSV.replace("69487.0", '"69,487.00"').replace(",,", ",NA,").encode(),
    "letter case": CSV.replace("task,label", "Task,LABEL").replace("007,yes", "007, Yes").encode(),
    "excel": binary(CLEAN.to_excel, startrow=2),
    "parquet": binary(CLEAN.to_parquet),
    "json lines": CLEAN.to_json(orient="records", lines=True).encode(),
}


@pytest.mark.parametrize("variant", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved, variant):
    X, y, task = read_tasks(saved(SAVED[variant]))
    pd.testing.assert_frame_equal(X, CLEAN[["income", "town"]])
    assert (y.tolist(), task.tolist()) == (CLEAN["label"].tolist(), CLEAN["task"].tolist())


def test_a_nul_inside_text_is_kept(saved):
    assert (
        read_tasks(saved("label,text\na,one two\0three\nb,four five six")).X[0] == "one two\0three"
    )


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    assert read_tasks("-").task.tolist() == CLEAN["task"].tolist()


def test_one_file_for_each_task(saved):
    X, _, task = read_tasks(saved("label,x\n0,1\n1,2", "a.csv"), saved("X;Label\n3,5;0", "b.csv"))
    assert (X["x"].tolist(), task.tolist()) == ([1, 2, 3.5], ["a", "a", "b"])


def test_a_folder_for_each_class(saved, tmp_path):
    saved("To the moon", "space/1.txt"), saved("Bake it", "food/1.txt"), saved("", "food/.hidden")
    X, y, task = read_tasks(tmp_path)
    assert (X.tolist(), y.tolist(), task) == (["Bake it", "To the moon"], ["food", "space"], None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("task,label,x\n", "no rows"),
        ("task,verdict,x\na,1,2", "no column 'label'.*--label"),
        ("task,label,x\na,1,2\na,0,3\na,1,4o", "'4o' at line 4"),
        ("task;label;x\na;1;1.234\na;0;2.345", "--decimal"),
        ("task,label,x\na,1,2\nb,0,3,4\nb,0,3", "Line 3.*4 cells"),
        ("task,label,x,x\na,1,2,3", "several columns named 'x'"),
        ('task,label,x\na,1,"2\na,0,3', "quotation mark"),
        (b"PK\x03\x04 cut off", "not a readable workbook"),
    ],
)
def test_what_cannot_be_read_is_explained(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_tasks(saved(content))


def test_a_named_decimal_mark_settles_the_doubt(saved):
    path = saved("task;label;x\na;1;1.234\na;0;2.345")
    assert read_tasks(path, file_format=FileFormat(decimal=",")).X["x"].tolist() == [1234, 2345]


def test_a_file_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(opening, "MOST_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read_tasks(saved(CSV))


def test_new_rows_take_the_priors_spelling(saved, table_prior):
    X, y, cells = read_rows(saved("Label,HOURS,id\n YES ,1.5,007\n,2,008"), model=table_prior)
    assert (y.tolist(), X["hours"].tolist(), cells["id"].tolist()) == (
        ["yes", None],
        [1.5, 2],
        ["007", "008"],
    )


def test_formulas_are_written_as_text_and_read_back(saved):
    texts, stream = ["=1+1", "@cmd", "-2+3", "-5", "'=x"], io.StringIO()
    write_csv(pd.DataFrame({"label": "a", "text": texts}), stream)
    assert stream.getvalue().split()[1:] == ["a,'=1+1", "a,'@cmd", "a,'-2+3", "a,-5", "a,''=x"]
    assert read_tasks(saved(stream.getvalue())).X.tolist() == texts


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt, KeyboardInterrupt), (OSError(28, "No space"), InputError)],
)
def test_a_failed_write_leaves_the_old_file_alone(saved, tmp_path, failure, raised):
    path = saved("old")
    with pytest.raises(raised), replacing(path) as scratch:
        scratch.write_text("half")
        raise failure
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
