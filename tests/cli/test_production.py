"""Guesses, routing and tags from the command line, on simulated documents."""

import json
import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import hbprior
from hbprior.labelling import keyboard
from tests import simulated
from tests.cli.running import run, table
from tests.tagged import POOL, TAGS

ROWS = simulated.documents("space", "cooking")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guesses = ROWS["label"].where(ROWS.index % 9 > 0, "Space")
    labels = ROWS["label"].where(ROWS.index < 40)
    ROWS.assign(label=labels, LLM=guesses).to_csv("rows.csv", index=False)
    ROWS[["text"]].assign(llm=guesses).to_csv("guessed.csv", index=False)
    POOL.to_frame("text").to_csv("pool.csv", index=False)


def test_guesses_fit_as_in_the_library_and_new_rows_need_none():
    run("fit rows.csv --prior generic --guesses llm -o model")
    rows = pd.read_csv("rows.csv")
    model = hbprior.PriorClassifier(hbprior.generic_prior())
    model.fit(rows["text"], rows["label"], guesses=rows["LLM"])
    found = table(run("predict model pool.csv"))["p_space"]
    np.testing.assert_allclose(found, model.predict_proba(POOL)[:, 1], atol=1e-3)
    assert "--guesses" in run("fit rows.csv --prior generic --guesses gpt -o m", 2).stderr
    run("fit guessed.csv --prior generic --guesses llm -o alone")
    assert table(run("predict alone pool.csv --explain"))["explanation"].notna().all()
    assert json.loads(run("score alone rows.csv --json").stdout)["error"] < 0.1


def test_label_takes_its_classes_and_its_first_rows_from_the_guesses():
    shown = run("label guessed.csv -o a.csv --guesses llm", input="1\n2\n1\nq\n").stderr
    assert "[1] cooking  [2] space" in shown and len(pd.read_csv("a.csv")) == 3
    run("label guessed.csv -o b.csv --guesses llm --find cooking", input="cooking\n" * 5)
    assert {*pd.read_csv("b.csv")["llm"]} == {"cooking"}


def test_precision_leaves_new_kinds_unrouted_and_score_counts_them_as_errors():
    run("fit rows.csv --prior generic -o model")
    simulated.documents("space", "cooking", "music", seed=1).to_csv("new.csv", index=False)
    routed = table(done := run("predict model new.csv --precision 0.9"))
    shares = routed["prediction"].notna().groupby(routed["label"]).mean()
    assert shares["music"] < 0.2 < 0.7 < shares["space"] and "unlike those" in done.stderr

    found = table(run("predict model new.csv"))
    scored = json.loads((done := run("score model new.csv --json")).stdout)
    pair, order = (found["label"], found["prediction"]), ["cooking", "space", "music"]
    assert scored["error"] == pytest.approx(np.mean(pair[0] != pair[1])) and "music" in done.stderr
    rates = precision_recall_fscore_support(*pair, labels=order, zero_division=np.nan)
    by_class = pd.DataFrame(scored["by_class"])[["precision", "recall", "f1", "rows"]]
    np.testing.assert_allclose(by_class.T, rates)
    confusion = pd.DataFrame(scored["confusion"]).set_index("class")
    np.testing.assert_array_equal(confusion, confusion_matrix(*pair, labels=order)[:, :2])
    surest = found[["p_cooking", "p_space"]].max(axis=1).nlargest(91).index
    half = next(it for it in scored["routing"] if round(180 * it["share_routed"]) == 91)
    assert half["precision"] == pytest.approx((pair[0] == pair[1])[surest].mean())

    simulated.documents("music").to_csv("new.csv", index=False)
    scored = json.loads(run("score model new.csv --json").stdout)
    assert (scored["error"], scored["log_loss"]) == (1, None)


def test_tags_are_fitted_predicted_and_scored():
    typed = ["space", "cooking", "Space ; cooking;", "(none)"] * 25
    rows = pd.DataFrame({"text": POOL, "label": typed})
    rows.to_csv("all.csv", index=False)
    rows.assign(label=rows["label"][:30]).to_csv("some.csv", index=False)
    assert "--tags" in run("fit some.csv --prior generic -o model").stderr
    run("fit some.csv --prior generic --tags -o model")
    found = table(run("predict model pool.csv --explain"))
    assert found["prediction"][:4].tolist() == ["space", "cooking", "cooking;space", "(none)"]
    assert found["explanation_space"].notna().all()
    scored = json.loads(run("score model all.csv --json -o tags.csv").stdout)
    is_true = [[tag in it for tag in ("cooking", "space")] for it in TAGS]
    rates = precision_recall_fscore_support(is_true, found[["p_cooking", "p_space"]] >= 0.5)
    np.testing.assert_allclose(pd.DataFrame(scored["by_tag"])["f1"], rates[2])
    assert "cooking" in run("inspect model").stdout
    assert len(table(done := run("suggest model some.csv -n 3 --find Space"))) == 3
    assert "fit --tags" in done.stderr
    y = hbprior.read_rows("all.csv", model=hbprior.generic_prior(), tags=True).y
    assert y.tolist() == TAGS
    rows[30:34].to_csv("more.csv", index=False)
    run("fit more.csv --update model")
    assert hbprior.load("model").summary().tables["tags"]["labels"].tolist() == [17, 17]


def test_tags_from_a_pipe_resume_without_the_flag():
    run("label pool.csv -o a.csv --tags --classes space,cooking", input="1;2\n(none)\nspace\nq\n")
    shown = run("label pool.csv -o a.csv", input="u\n2\na\nmusic\nq\n").stderr
    assert pd.read_csv("a.csv")["label"].tolist() == ["cooking;space", "(none)", "cooking", "music"]
    assert "space 1, cooking 2, music 1" in shown
    run("fit a.csv pool.csv --prior generic --tags -o model")
    assert hbprior.load("model").classes_.tolist() == ["cooking", "music", "space"]


def test_a_report_counts_rows_not_tags_and_classes_do_not_turn_into_tags():
    flags = "--classes space,cooking"
    run(f"label pool.csv -o a.csv --tags {flags} --report a.html", input="1;2\n1;2\n(none)\nq\n")
    assert re.search(r"Rows read\D*3\D", Path("a.html").read_text("utf-8"))
    run(f"label pool.csv -o b.csv {flags}", input="1\nq\n")
    assert "one class a row" in run("label pool.csv -o b.csv --tags", 2).stderr


def test_keys_turn_tags_on_and_off_and_enter_saves(monkeypatch):
    class Typed(keyboard.Keys):
        def __init__(self):
            self._keys = iter("121\r\rau\r1\r2\ru\rq")

        def drop_early_keys(self):
            return False

    monkeypatch.setattr(keyboard, "keyboard", lambda: nullcontext(Typed()))
    run("label pool.csv -o a.csv --tags --classes space,cooking")
    assert pd.read_csv("a.csv")["label"].tolist() == ["cooking", "(none)", "space;u", "cooking"]
