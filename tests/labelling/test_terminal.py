import os
import pty
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import hbprior
from hbprior.labelling.page import server
from tests import simulated
from tests.cli.running import run, table

ROWS = simulated.documents("space", "cooking", "law", "cars", per_topic=15)
LABEL = "label docs.csv -o labels.csv "


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS[["text"]].assign(id=[f"{k:03}" for k in range(len(ROWS))]).to_csv("docs.csv", index=False)


def labels():
    return pd.read_csv("labels.csv", dtype=str)


def test_answers_come_from_a_pipe_and_fit_reads_them():
    said = run(LABEL + "--classes up,down", input="1\n?\ndown\ns\n2\nq\n1\n").stderr
    assert labels()["label"].tolist() == ["up", "down", "down"]
    assert ROWS["text"][labels()["id"].astype(int)].tolist() == labels()["text"].tolist()
    assert "up 1, down 2 | accuracy about" in said and "'?' is neither" in said
    run("fit labels.csv docs.csv --prior generic -o model")
    assert hbprior.load("model").summary().facts["labels_per_class"] == [2, 1]


def test_it_resumes_and_undoes_even_an_earlier_runs_answer():
    run(LABEL, input="a\nup\na\ndown\n1\n")
    before = labels()
    run(LABEL, input="u\n2\n1\n1\nu\n")
    assert labels()["label"].tolist() == ["up", "down", "down", "up"]
    assert labels()["id"][:3].equals(before["id"]) and labels()["id"].is_unique
    assert sorted(map(str, Path().glob("[!.]*"))) == ["docs.csv", "labels.csv"]


def test_a_file_that_was_edited_by_hand_is_kept():
    Path("labels.csv").write_text(typed := "text;label;note\nnot in the input;up;mine\n")
    run(LABEL, input="a\ndown\n")
    assert labels()["label"].tolist() == ["up", "down"] and labels()["note"][0] == "mine"
    assert Path("labels-1.csv").read_text() == typed


def test_another_file_is_not_taken_for_labels():
    Path("labels.csv").write_text(typed := "text,price\nprecious,3\n")
    assert "no column 'label'" in run(LABEL + "--classes a,b", 2, input="1\n").stderr
    assert Path("labels.csv").read_text() == typed


def test_labels_in_the_input_count_and_every_row_is_asked_once():
    few = ROWS[:6].assign(label=ROWS["label"][:2])
    pd.concat([few, few[-1:]]).to_csv("docs.csv", index=False)
    assert "No row is left" in run(LABEL, input="space\n" * 9).stderr
    assert sorted(labels()["text"]) == sorted(ROWS["text"][2:6])


def test_finding_starts_from_a_description_and_says_when_to_stop():
    said = run(LABEL + "--find space --describe space=astronomy", input="1\n" * 8).stderr
    assert set(ROWS["label"][labels()["id"].astype(int)]) == {"space"}
    assert "Found 8 in 8 labels, with 52 unread. Go on" in said


def test_suggest_finds_under_a_model():
    run("fit docs.csv --prior generic --describe law=courts --describe other= -o model")
    found = table(run("suggest model docs.csv --find law -n 8"))
    assert set(ROWS["label"][found["id"]]) == {"law"}
    assert "no class 'lw'" in run("suggest model docs.csv --find lw", 2).stderr


def test_a_doubted_label_can_be_corrected():
    rows = simulated.documents("space", "cooking", per_topic=15)
    rows[["text"]].to_csv("docs.csv", index=False)
    rows.loc[4, "label"] = "cooking"
    rows[["text", "label"]][:16].to_csv("labels.csv", index=False)
    assert "You said cooking" in run(LABEL, input="d\nspace\n").stderr
    assert labels()["label"].tolist() == ["space", "cooking"] * 8


@pytest.mark.parametrize("with_prior", [True, False])
def test_a_table(table_prior, person, with_prior):
    table_prior.save("prior")
    person[0].to_csv("docs.csv", index=False)
    flags = "--prior prior" if with_prior else "--classes no,yes"
    assert "calendar_conflict: " in run(LABEL + flags, input="yes\nno\n").stderr
    run(LABEL + flags, input="yes\n")
    assert labels()["label"].tolist() == ["yes", "no", "yes"]
    run("fit labels.csv --prior prior -o model")


@pytest.mark.parametrize("columns", ["x size", "x size comments", "id comments", "comments"])
def test_a_table_starts_and_its_advice_makes_a_model(columns):
    rows = pd.DataFrame({"id": ROWS.index, "x": ROWS.index % 7, "size": [*"SML"] * 20})
    rows.assign(comments=ROWS["text"])[columns.split()].to_csv("docs.csv", index=False)
    said = run(LABEL + "--classes up,down --report page.html", input="1\n2\n1\n").stderr
    fitted = run(said.splitlines()[-1].removeprefix("hbprior "))
    assert "Warning" not in said and "3 labels" in fitted.stderr
    assert len(table(run("predict model.hbp docs.csv"))) == 60
    assert "Screening" not in Path("page.html").read_text()


def test_the_advice_to_name_a_column_of_short_texts_can_be_followed():
    rows = pd.DataFrame({"x": ROWS.index % 7, "size": [*"SML"] * 20})
    rows.assign(subject=[f"{it.split()[0]} {k}" for k, it in ROWS["text"].items()]).to_csv(
        "docs.csv", index=False
    )
    assert "--text-feature" in run(LABEL).stderr
    said = run(LABEL + "--classes up,down --text-feature subject", input="1\n2\n").stderr
    assert "Warning" not in said + run(said.splitlines()[-1].removeprefix("hbprior ")).stderr


def test_skipped_rows_can_be_brought_back():
    ROWS[["text"]][:2].to_csv("docs.csv", index=False)
    said = run(LABEL + "--classes up,down", input="s\ns\n-\n1\n2\n").stderr
    assert "[-] skipped (2)" in said and labels()["label"].tolist() == ["up", "down"]


def test_an_exact_repeat_has_its_label_in_the_predictions(monkeypatch):
    pd.concat([ROWS[["text"]][:2]] * 2).to_csv("docs.csv", index=False)
    run(LABEL + "--classes up,down", input="1\n2\n")
    monkeypatch.setattr(server, "serve", lambda session, *_: sessions.append(session))
    sessions = []
    run(LABEL + "--browser")
    predicted = sessions[0].predictions(sessions[0].loop.labels, {})
    assert predicted["label"].tolist() == [*labels().set_index("text")["label"][predicted["text"]]]


@pytest.mark.parametrize("name", ["None", "N/A"])
def test_a_tag_that_a_file_would_lose_is_refused(name):
    assert "cannot be called" in run(f"{LABEL}--tags --classes a1,{name}", 2).stderr
    assert "cannot be called" in run(LABEL + "--tags", input=f"a\n{name}\n").stderr
    assert not Path("labels.csv").exists()


def test_control_characters_and_formulas_stay_text():
    pd.DataFrame({"text": ["=SUM(1) \x1b[2J wiped \x07"]}).to_csv("docs.csv", index=False)
    said = run(LABEL + "--classes a1,b1", input="1\n").stderr
    assert "\x1b" not in said and "\\x1b[2J" in said and labels()["text"][0].startswith("'=SUM")
    assert "No row is left" in run(LABEL).stderr


def test_decisions_go_back_into_ris():
    records = [
        f"TY  - JOUR\nTI  - {it}\nZZ  - kept {k}\nER  - \n\n" for k, it in ROWS["text"].items()
    ]
    Path("in.ris").write_text("".join(records))
    for _ in range(2):
        run("label in.ris -o out.ris --find include", input="1\n2\n")
    written = Path("out.ris").read_text()
    assert written.count("KW  - hbprior: include\n") == 2 and written.count("ZZ  - kept") == 4
    run("fit out.ris in.ris --prior generic -o model")
    assert hbprior.load("model").classes_.tolist() == ["exclude", "include"]
    assert "Only references" in run("label docs.csv -o other.ris", 2).stderr


@pytest.mark.slow
def test_a_terminal_takes_single_keys_and_closing_it_writes_the_report():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "hbprior", *LABEL.split(), "--classes", "up,down"]
    command += ["--report", "report.html"]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)

    def until(prompt):
        seen = b""
        while prompt not in seen:
            assert b"Traceback" not in seen and select.select([ours], [], [], 120)[0], seen
            seen += os.read(ours, 4096)

    try:
        until(b"[q]uit")
        # Up, Shift+Down, F9, Alt+1, Escape, and a sequence that only some terminals send
        others = b"\x1b[A", b"\x1b[1;2B", b"\x1b[20~", b"\x1b1", b"\x1b", b"\x1b[49;2u"
        steps = [(b"1", b"[q]uit"), *((each, b"neither") for each in others)]
        for keys, prompt in (
            *steps,
            (b"a", b"name:"),
            (b"nee\x7fw\r", b"[q]uit"),
        ):
            os.write(ours, keys)
            until(prompt)
        os.write(ours, b"2")
        time.sleep(0.15)
        os.write(ours, b"2")
        until(b"is ignored")
        os.close(ours)
        process.send_signal(signal.SIGHUP)
        process.wait(120)
        assert "3 rows read" in Path("report.html").read_text()
    finally:
        process.kill()
        process.wait()
    assert labels()["label"].tolist() == ["up", "new", "down"]
