"""A search's exports through `label`: duplicates, several people, and the report."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import hbprior
from tests import simulated
from tests.cli.running import run

TEXTS = simulated.documents("space", "cooking", per_topic=4)["text"]
SEARCH = pd.DataFrame(
    {
        "Title": [f"Study {k} of a simulated search" for k in range(8)],
        "Abstract": TEXTS,
        "DOI": [f"10.1/{k}" for k in range(8)],
    }
)
LABEL = "label search -o labels.csv --find yes "
RELEASED = Path(__file__).parents[1] / "fixtures" / "labels-2"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Eight works in a table, of which three are in a RIS file too."""
    monkeypatch.chdir(tmp_path)
    Path("search").mkdir()
    SEARCH.to_csv("search/scopus.csv", index=False)
    records = (
        f"TY  - JOUR\nTI  - {it.Title}.\nDO  - {it.DOI}\nER  - \n" for it in SEARCH[:3].itertuples()
    )
    Path("search/ovid.ris").write_text("".join(records))


def read(name="labels.csv"):
    return pd.read_csv(name, dtype=str, keep_default_na=False)


def counts(page):
    cells = re.findall(r"<tr><td>([^<]*)</td><td[^>]*>([\d,]+)</td>", Path(page).read_text())
    return {name: int(count) for name, count in cells}


@pytest.mark.parametrize("output", ["labels.csv", "labels.ris", "search/labels.csv"])
def test_a_work_is_asked_once_and_decided_on_every_copy(output):
    line = f"label search -o {output} --find yes --who Ann"
    said = [run(line, input=keys).stderr for keys in ("1\n2\n1\n", "u\n1\n" + "2\n1\n" * 4)]
    assert "Found 4 in 8 labels, with 0 unread" in said[1] and "[no text]" not in "".join(said)
    found = hbprior.read_references(output)
    assert len(found) == 11 and set(found.groupby("doi")["label"].nunique(dropna=False)) == {1}
    assert not [*Path().rglob("labels-1*")]
    assert "Warning" not in run(f"fit {output} search/ovid.ris --prior generic -o model").stderr
    assert hbprior.load("model").summary().facts["labels_per_class"] == [4, 4]


def test_a_copy_in_a_later_export_gets_the_decision_unasked():
    run("label search/scopus.csv -o labels.csv --find yes", input="1\n" * 8)
    assert "No row is left" in run(LABEL).stderr and read()["label"].tolist() == ["yes"] * 11


@pytest.mark.parametrize("flags", ["--text title --text abstract", "--label verdict"])
def test_ris_resumes_whatever_the_columns_are_called(flags):
    SEARCH.assign(verdict="").to_csv("search/scopus.csv", index=False)
    line = f"label search/scopus.csv -o labels.ris --find yes {flags}"
    run(line, input="1\n2\n")
    assert "Found 2 in 3 labels, with 5 unread" in run(line, input="1\n").stderr


def test_a_table_with_short_titles_is_still_a_table():
    films = {"title": ["Up", "Jaws", "Heat"], "year": [2009, 1975, 1995], "author": [*"abc"]}
    pd.DataFrame(films).to_csv("films.csv", index=False)
    assert "plain logistic" in run("label films.csv -o labels.csv --classes a1,b1").stderr


def test_a_split_lasts_and_the_copy_is_asked():
    SEARCH[:1].to_csv("search/scopus.csv", index=False)
    Path("search/ovid.ris").write_text(f"TY  - JOUR\nTI  - {SEARCH['Title'][0]}\nDO  - 10.1/0\n")
    assert "Also as: Study 0" in run(LABEL, input="/\n").stderr
    run(LABEL, input="1\n")
    assert "with 1 unread" in run(LABEL, input="1\n").stderr and len(read()) == 2


def test_copies_that_were_given_two_labels_keep_them():
    run(LABEL, input="1\n" * 8)
    edited = read()
    edited.loc[edited["hbprior_duplicate"].idxmax(), "label"] = "not yes"
    edited.to_csv("labels.csv", index=False)
    assert "Found 8 in 9 labels" in run(LABEL).stderr


@pytest.mark.parametrize("label", ["not yes", ""])
def test_correcting_a_works_main_line_corrects_its_copies(label):
    run(LABEL + "--who Ann", input="1\n" * 8)
    edited = read()[::-1]
    edited.loc[(edited["doi"] == "10.1/0") & (edited["hbprior_duplicate"] == ""), "label"] = label
    edited.to_csv("labels.csv", index=False)
    for _ in range(2):
        assert f"Found 7 in {7 + bool(label)} labels" in run(LABEL).stderr
        assert read().query("doi == '10.1/0'")["label"].tolist() == [label] * 2


@pytest.mark.parametrize("output", ["labels.csv", "labels.ris"])
def test_a_refreshed_export_is_not_asked_again(output):
    run(line := f"label search/scopus.csv -o {output}", input="1\n2\n" * 4)
    refreshed = SEARCH.assign(
        Abstract="AIMS: " + TEXTS, Year="2021", Title=SEARCH["Title"] + ": II"
    )
    refreshed.loc[7, ["Title", "Abstract"]] = "Another talk in that supplement", "Stews."
    refreshed.to_csv("search/scopus.csv", index=False)
    assert "Found 4 in 8 labels, with 1 unread" in run(line).stderr


def test_a_split_outlasts_a_refreshed_export():
    SEARCH[:1].to_csv("search/scopus.csv", index=False)
    Path("search/ovid.ris").write_text(
        record := f"TY  - JOUR\nTI  - {SEARCH['Title'][0]}\nDO  - 10.1/0\n"
    )
    run(LABEL, input="/\n")
    Path("search/ovid.ris").write_text(record + "PY  - 2021\n")
    assert "with 2 unread" in run(LABEL).stderr


def test_the_terminal_splits_and_joins_and_undoes_either_after_a_restart():
    SEARCH[:1].to_csv("search/scopus.csv", index=False)
    record = f"TY  - JOUR\nTI  - {SEARCH['Title'][0]}\nDO  - 10.1/0\nPY  - 202{{}}\nER  - \n"
    Path("search/ovid.ris").write_text("".join(map(record.format, range(3))))
    assert "with 2 unread" in run(LABEL, input="/\n1, 3\n").stderr.splitlines()[-1]
    assert "with 1 unread" in run(LABEL, input="=\n\n1\n").stderr.splitlines()[-1]
    assert "with 1 unread" in run(LABEL, input="u\n1\n").stderr and len(read()) == 2
    assert "Undone: the change to the duplicates" in run(LABEL, input="u\nu\n1\n").stderr
    assert read()["label"].tolist() == ["yes"] * 4


def test_references_are_searched_in_the_terminal_too_and_a_third_class_is_shown_apart():
    line = "label search -o labels.csv --report report.html"
    assert "[1] include  [2] exclude  [a]" in run(line, input="1\n2\na\nmaybe\n").stderr
    assert "Found 1 in 3 labels, with 5 unread. Go on" in run(line).stderr
    stages = {"Sought for retrieval": 1, "Excluded": 1, "Marked maybe": 1}
    assert stages.items() <= counts("report.html").items()
    assert re.search(r"Screening report.*Written on \d{4}-", Path("report.html").read_text(), re.S)


def test_asreviews_note_follows_the_decision():
    record = "TY  - JOUR\nTI  - Work {}\nN1  - ASReview_{}\nER  - \n"
    Path("in.ris").write_text(
        "".join(record.format(k, "not_seen") for k in "ABC") + record.format("D", "relevant")
    )
    run(line := "label in.ris -o out.ris --who ASReview", input="u\n2\n1\n2\na\nmaybe\n")
    notes = re.findall(r"ASReview_(\w+)\nKW  - hbprior: (\w+)", Path("out.ris").read_text())
    assert {*notes} == {("relevant", "include"), ("irrelevant", "exclude"), ("not_seen", "maybe")}
    assert "Found 1 in 4 labels, with 0 unread" in run(line).stderr and len(notes) == 4


def test_rows_with_one_citation_and_other_texts_are_no_duplicates():
    SEARCH.assign(Title=SEARCH["Title"][0], DOI="10.1/0", text=TEXTS + " x", Abstract="").to_csv(
        "parts.csv"
    )
    run("label parts.csv -o labels.csv --classes a1,b1", input="1\n2\n" * 4)
    assert read()["label"].tolist() == ["a1", "b1"] * 4


def test_asreviews_decisions_are_taken_over():
    SEARCH.assign(asreview_label=["1", "0", "0", *[""] * 5]).to_csv("search/scopus.csv")
    assert "Found 1 in 3 labels, with 5 unread" in run(LABEL).stderr
    assert read()["label"].tolist() == ["yes"] * 2 + ["not yes"] * 4
    assert set(read()["hbprior_who"]) == {"ASReview"}


@pytest.mark.parametrize("loses_notes", [False, True])
def test_two_people_answer_blind_and_a_conflict_has_no_label_until_it_is_settled(loses_notes):
    line, ann, bo = (
        "label search/scopus.csv -o labels.csv --classes 1,2 --double 1 ",
        "11112222",
        "11122212",
    )
    run(line + "--who Ann", input="\n".join(ann))
    said = run(line + "--who Bo", input="\n".join(bo)).stderr
    assert "Ann said" not in said
    assert f"agreed on 6 of 8 (kappa {cohen_kappa_score([*ann], [*bo]):.2f})" in said
    assert read()["label"].tolist() == [*"111", "", *"22", "", "2"]
    assert read()["hbprior_answers"][3] == "1 | 2" and set(read()["hbprior_who"]) == {"Ann | Bo"}
    if loses_notes:
        Path(".labels.csv.json").unlink()
    said = run(line + "--who Cy", input="d\n2\n1\nu\n").stderr
    assert "Ann said 1.\nBo said 2." in said and "agreed on 6 of 8" in said.splitlines()[-3]
    assert read()["label"].tolist() == [*"111222", "", "2"]


def test_names_stay_with_their_rows_when_the_file_is_sorted():
    line = "label search/scopus.csv -o labels.csv --find yes --who "
    for who in ("Ann", "Bo"):
        run(line + who, input="2\n")
    (before := read()[::-1]).to_csv("labels.csv", index=False)
    run(line + "Cy", input="2\n")
    assert read()[:2].to_numpy().tolist() == before.to_numpy().tolist()


def test_only_the_chosen_share_goes_to_a_second_person():
    simulated.documents("space", "law", per_topic=20)[["text"]].assign(label="").to_csv("docs.csv")
    line = "label docs.csv -o labels.csv --find yes "
    run(line + "--who Ann --double 0.25", input="2\n" * 40)
    run(line + "--who Bo", input="2\n" * 40)
    assert 6 <= (read()["hbprior_who"] == "Ann | Bo").sum() <= 14 and len(read()) == 40


def test_the_report_accounts_for_every_record():
    run(LABEL + "--report report.html --who '<b>Ann</b>'", input="1\n2\n2\n1\n2\n")
    stages = {"Records identified": 11, "Duplicates removed": 3, "Records screened": 5}
    stages |= {
        "Sought for retrieval": 2,
        "Excluded": 3,
        "Left unread": 3,
        "ovid.ris": 3,
        "scopus.csv": 8,
    }
    assert stages.items() <= counts("report.html").items()
    page = Path("report.html").read_text()
    assert "The rule was not met" in page and "<b>" not in page


def test_a_long_document_has_pages():
    pd.DataFrame({"text": ["\n".join(f"line {k}" for k in range(130))]}).to_csv(
        "long.csv", index=False
    )
    said = run("label long.csv -o labels.csv --classes a1,b1", input=">\n>\n<\n1\n").stderr
    assert re.findall(r"page (\d) of 3", said) == [*"1232"] and "line 129\n" in said
    assert read()["label"].tolist() == ["a1"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("suggest generic search -o ask.ris", "would not be RIS"),
        (LABEL + "--double 0.2", "Add --who"),
        (LABEL + "--port 80", "Add --browser"),
        (LABEL + "--report labels.csv", "name one file"),
        (LABEL + "--report search/ovid.ris", "also an input"),
    ],
)
def test_refusals(line, said):
    assert said in run(line, 2).stderr


@pytest.mark.parametrize("output", ["labels.csv", "labels.ris"])
def test_labels_from_the_last_release_resume(output):
    """It asked both copies of one work, and kept EBSCO's notice in the text."""
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    said = run(f"label search.ris -o {output} --find include", input="2\n").stderr
    assert "Found 2 in 3 labels, with 1 unread" in said and "Found 2 in 4 labels, with 0" in said
    found = hbprior.read_references(output)
    assert len(found) == 5 and (found["label"] == "include").sum() == 3


@pytest.mark.parametrize("output", ["labels.csv", "labels.ris"])
def test_a_released_search_resumes_with_its_names_notes_and_splits(output):
    """Of seven records, two were split from their works. One of those is still unread."""
    shutil.copytree(RELEASED.with_name("labels-3-splits"), ".", dirs_exist_ok=True)
    before = Path(output).read_text()
    line = f"label a.ris b.ris -o {output} --report report.html --who bo"
    said = run(line, input="2\nu\n").stderr
    assert "Found 2 in 4 labels, with 2 unread" in said.splitlines()[-4] and "earlier" not in said
    assert "[1] include  [2] exclude  [3] maybe" in said and Path(output).read_text() == before
    assert {"Ann": 2, "Bo": 2, "Duplicates removed": 1}.items() <= counts("report.html").items()
    assert "Undone: the answer maybe" in run(line, input="u\n").stderr
