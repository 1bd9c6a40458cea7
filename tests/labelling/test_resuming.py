"""No answer is lost, no record goes unseen, and "You can stop" rests on a recorded order."""

import os
import re
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import hbprior
from hbprior.labelling import keyboard
from tests import simulated
from tests.cli.running import run, table

ROWS = simulated.documents("space", "cooking", "law", "cars", per_topic=15)
LABEL = "label docs.csv -o labels.csv "
STOP = "You can stop"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(ROWS[["text"]].assign(id=[f"{k:03}" for k in range(len(ROWS))]))


def write(rows, name="docs.csv"):
    rows.to_csv(name, index=False)


def read(name="labels.csv"):
    return pd.read_csv(name, dtype=str, keep_default_na=False)


def typing(monkeypatch, *steps):
    """Each step is a key, or something that happens while the row is on the screen."""
    steps, usual = iter(steps), keyboard.Pipe.key

    def key(self):
        while callable(step := next(steps, None)):
            monkeypatch.setattr(keyboard.Pipe, "key", usual)
            step()
            monkeypatch.setattr(keyboard.Pipe, "key", key)
        return step

    monkeypatch.setattr(keyboard.Pipe, "key", key)


@pytest.mark.parametrize("other", ["docs.csv", "more.csv"])
def test_two_runs_on_one_output_keep_all_their_answers(monkeypatch, other):
    write(simulated.documents("space", "law", seed=5)[["text"]], "more.csv")

    def second():
        run(f"label {other} -o labels.csv", input="a\ntheirs\ntheirs\n")

    typing(monkeypatch, second, "mine", second, "mine", "mine", second, "u")
    run(LABEL + "--classes mine,unused")
    assert read()["label"].value_counts().drop("", errors="ignore").to_dict() == {
        "theirs": 6,
        "mine": 2,
    }
    assert read()["text"].is_unique and not Path("labels-1.csv").exists()


def test_two_answers_for_the_last_row_are_not_settled_in_silence(monkeypatch):
    write(ROWS[["text"]][:1])
    typing(monkeypatch, lambda: run(LABEL + "--classes up,down", input="2\n"), "1", "u")
    assert "just given row 1 the label down" in run(LABEL + "--classes up,down").stderr
    assert read()["label"].tolist() == ["down"]


@pytest.mark.parametrize("comes_back", [True, False])
def test_an_answer_whose_write_fails_is_kept(monkeypatch, tmp_path, comes_back):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Path("disk").mkdir()
    back = [lambda: Path("away").rename("disk")] * comes_back

    def unplug():
        Path("disk").rename("away")
        Path("disk").symlink_to(os.devnull)

    typing(monkeypatch, "1", unplug, "2", "2", *[Path("disk").unlink] * comes_back, *back, "1")
    said = run("label docs.csv -o disk/labels.csv --classes up,down", 0 if comes_back else 2).stderr
    spare = Path(re.search(r"your labels are in (.*)\.\n", said)[1])
    kept = read("disk/labels.csv" if comes_back else spare)
    assert kept["label"].tolist() == ["up", "down", "down", "up"] and spare.exists() != comes_back


@pytest.mark.parametrize("is_deleted", [True, False])
def test_answers_outlive_an_older_copy_saved_over_the_output(monkeypatch, is_deleted):
    def save_over():
        Path("labels.csv").unlink() if is_deleted else write(read()[:1], "labels.csv")

    typing(monkeypatch, "1", "2", "2", save_over, "1", save_over)
    run(LABEL + "--classes up,down")
    assert read()["label"].tolist() == ["up", "down", "down", "up"]


def test_deleting_the_output_between_runs_starts_afresh():
    run(LABEL + "--classes up,down", input="1\n")
    Path("labels.csv").unlink()
    for _ in range(2):
        said = run(LABEL + "--classes left,right", input="2\n").stderr
    assert "[1] left  [2] right  [a]dd" in said and read()["label"].tolist() == ["right"] * 2


def test_classes_keep_their_keys():
    run(LABEL + "--classes 7,unused,8", input="8\na\nN/A\na\nlate\nu\n")
    said = run(LABEL, input="2\n").stderr
    assert "[7] 7  [1] unused  [8] 8  [2] N/A  [a]dd" in said
    assert read()["label"].tolist() == ["8", "N/A", "N/A"] and not Path("labels-1.csv").exists()


def test_a_restart_drops_a_mistyped_class_or_points_it_out():
    run(LABEL + "--classes biling,outgae,other", input="2\n3\n")
    said = run(LABEL + "--classes billing,outage,other", input="#\n2\noutage\n").stderr
    assert "slip for 'outage'" in said and "[3] other  [1] billing  [4] outage  [a]" in said
    assert read()["label"].tolist() == ["outage", "other"]


def test_a_renamed_class_stays_so_for_the_same_command_and_the_inputs_labels():
    write(read("docs.csv").assign(label=["hit", "dud"] + [""] * 58))
    line = LABEL + "--classes hit,miss,dud,spare --find hit --describe hit=rockets"
    line += " --prevalence hit=0.2"
    run(line, input="#\nhit\nspace\n#\ndud\nmiss\n#\nspare\n-\n")
    said = run(line, input="1\n").stderr
    assert "[1] space  [2] miss  [a]" in said and "space 2, miss 1 |" in said
    assert "Found 2 in 3 labels" in said and read()["label"].tolist() == ["space"]


def test_merging_into_the_sought_class_starts_its_run_again(searched):
    assert STOP in run(LABEL, input="u\na\nnear\n").stderr.splitlines()[-3]
    assert "Go on" in run(LABEL, input="#\nnear\nhit\n").stderr.splitlines()[-3]
    assert STOP in run(LABEL, input="u\n").stderr.splitlines()[-3]


def test_a_file_from_before_there_were_notes_resumes():
    write(
        before := read("docs.csv").iloc[[9, 3, 5]].assign(label=["up", "N/A", "up"]), "labels.csv"
    )
    assert "up 2, N/A 1" in run(LABEL, input="u\n2\n1\n").stderr
    assert read()["label"].tolist() == ["up", "N/A", "N/A", "up"]
    assert read()["id"][:3].tolist() == before["id"].tolist() and read()["id"].is_unique


def test_undo_works_when_no_row_is_left_and_takes_back_a_correction():
    rows = simulated.documents("space", "cooking", per_topic=8)[["text", "label"]]
    rows.loc[4, "label"] = "cooking"
    write(rows[["text"]])
    write(rows, "labels.csv")
    assert "No row is left" in run(LABEL, input="d\nspace\n").stderr
    assert read()["label"][4] == "space"
    run(LABEL, input="u\n")
    assert read()["label"].tolist() == rows["label"].tolist()


@pytest.mark.parametrize("change", ["column", "ids"])
def test_rows_are_recognised_in_a_changed_input(change):
    write(rows := read("docs.csv")[:4])
    run(LABEL + "--classes up,down", input="1\n2\n")
    write(rows.assign(owner="me") if change == "column" else rows.assign(id=range(4)))
    run(LABEL, input="1\n" * 4)
    assert sorted(read()["text"]) == sorted(rows["text"])
    assert change == "ids" or set(read()["owner"]) == {"me"}


def test_a_table_keeps_its_decimal_mark_and_may_gain_a_column():
    Path("docs.csv").write_text("a;b\n1,250;1\n2,500;2\n3,750;3\n")
    run(LABEL + "--classes up,down --decimal ,", input="1\n")
    Path("docs.csv").write_text("a;b;c\n1,250;1;x\n2,500;2;y\n3,750;3;x\n")
    run(LABEL, input="2\n")
    Path("docs.csv").write_text("a;b;c\n4,125;1;x\n")
    assert "up 2, down 1" in run(LABEL, input="1\n").stderr and read()["a"].is_unique


@pytest.fixture
def searched():
    """One relevant record, and then so many others that the search may stop."""
    write(read("docs.csv").assign(label=["hit"] + [""] * 59))
    said = run(LABEL + "--find hit", input="2\n" * 58).stderr
    assert said.count(STOP) == 2 and "with 1 unread" in said


def test_a_search_resumes_its_run_until_there_are_new_records(searched):
    write(read("docs.csv")[::-1].assign(owner="me"))
    assert STOP in run(LABEL + "--find hit").stderr
    rows = read("docs.csv")
    rows.loc[~rows["id"].isin(read()["id"]) & (rows["label"] == ""), "text"] = "Another record"
    write(rows)
    said = run(LABEL + "--find hit").stderr
    assert STOP not in said and "with 1 unread" in said and "59 earlier labels" in said


def test_a_sorted_file_is_no_run():
    run(LABEL + "--find hit", input="2\n" * 58 + "1\n")
    write(read().sort_values("label"), "labels.csv")
    said = run(LABEL + "--find hit").stderr
    assert "Found 1 in 59 labels, with 1 unread. Go on" in said


def test_labels_in_the_input_are_no_run():
    write(read("docs.csv").assign(label=["hit"] + ["miss"] * 58 + [""]))
    assert "Found 1 in 59 labels, with 1 unread. Go on" in run(LABEL + "--find hit").stderr


@pytest.mark.parametrize("output", ["out.ris", "out.csv"])
def test_works_with_one_title_or_none_are_each_shown(output):
    fields = [f"TI  - Letter to the editor\n{it}" for it in ("PY  - 2010", "PY  - 2011")]
    fields += [f"{fields[0]}\nJO  - Another journal", "DO  - 10.9999/z", "DO  - 10.9999/w"]
    Path("in.ris").write_text("".join(f"TY  - JOUR\n{it}\nER  - \n" for it in fields + fields[:1]))
    runs = [run(f"label in.ris -o {output} --find yes", input="1\n2\n").stderr for _ in range(3)]
    assert "in 5 labels, with 0 unread" in runs[-1] and "1 duplicate" in runs[0]
    assert all(it in "".join(runs) for it in ("year: 2011", "doi: 10.9999/z\n[no text]"))


def test_a_repeated_text_flag_joins_the_columns_and_a_model_remembers_them():
    rows = pd.DataFrame({"Title": ["Otters", "Rockets", "Stews"], "abstract": ["", "", "Onions."]})
    write(rows)
    flags = "--text title --text abstract"
    said = run(f"{LABEL}{flags} --classes up,down", input="1\n2\n1\n").stderr
    assert all(f"\n{it}\n" in said for it in ("Otters", "Rockets", "Stews\nOnions."))
    assert list(read()) == ["Title", "abstract", "label"] and "ignoring" not in said
    run(f"fit labels.csv --prior generic {flags} -o model")
    found = table(run("predict model docs.csv"))
    expected = hbprior.load("model").predict_proba(["Otters", "Rockets", "Stews\nOnions."])
    assert found["p_up"].tolist() == pytest.approx(expected[:, 1]) and found.shape[1] == 5


@pytest.mark.parametrize("name", ["docs.csv", "labels.csv"])
def test_a_repeated_column_name_is_refused(name):
    Path(name).write_text("a,a,label\n1,2,\n3,4,\n")
    assert "several columns named 'a'" in run(LABEL, 2).stderr


@pytest.mark.parametrize("source", ["letters.ris", "no-abstract.csv --text title --text abstract"])
def test_the_misread_files_show_five_records(source, data):
    run(f"label {data}/misread/{source} -o labels.csv --find yes", input="2\n" * 9)
    assert len(read()) == 5
