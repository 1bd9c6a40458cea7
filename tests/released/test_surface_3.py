"""The public names, arguments and flags that the third release added, called as its manual says.

Programs rely on all of it, so this file is never edited to make a change pass.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import hierarchical
from tests.cli.running import run, table
from tests.tagged import POOL, TAGS

pytestmark = pytest.mark.filterwarnings("ignore::hbprior.HbpriorWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures"
LINEAR = hbprior.EmpiricalBayes(most_clusters=1, trees=False)
rng, (TASK, WEEK) = np.random.default_rng(0), np.indices((6, 24)).reshape(2, -1)
X = pd.DataFrame({"x": rng.normal(size=144), "week": WEEK, "item": rng.choice([*"abcd"], 144)})
Y = X["x"] + rng.normal(size=(6, 24)).cumsum(axis=1).ravel() + rng.normal(0, 0.2, 144)
LABELS = {
    "amount": ({}, np.exp(X["x"]) * rng.poisson(1, 144), None),
    "successes": ({"trials": "part"}, rng.binomial(20, 0.3, 144), 20),
    "number": ({"standard_error": "part"}, Y, 0.5),
    "duration": ({"event": "part"}, rng.exponential(size=144), rng.integers(2, size=144)),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("outcome", LABELS)
def test_the_outcomes(outcome):
    (role, y, part), new = LABELS[outcome], X[["x"]][:3]
    rows = X[["x"]].assign(part=part) if role else X[["x"]]
    prior = hbprior.learn_prior(rows, y, task=TASK, outcome=outcome, method=LINEAR, **role)
    one = hbprior.PriorRegressor(prior).fit(rows[:5], y[:5])
    many = hbprior.MultiTaskRegressor(outcome=outcome, method=LINEAR, **role)
    many.fit(rows.assign(task=TASK), y)
    for model, given in ((prior, new), (one, new), (many, new.assign(task=0))):
        assert model.predict_interval(given).shape == (3, 2)
        assert outcome != "duration" or model.predict_survival(X=given, times=[1, 2]).shape == (
            3,
            2,
        )
    assert {"mean_low", "mean_high", "spread_low", "spread_high"} <= {*prior.effects(level=0.8)}

    rows.assign(task=TASK, label=y).to_csv("rows.csv", index=False)
    flags = f"--outcome {outcome} " + "".join(f"--{it.replace('_', '-')} part" for it in role)
    run(f"learn rows.csv {flags} --no-trees -o prior")
    run(f"fit rows.csv --task task {flags} --no-trees -o model")
    if outcome == "duration":
        assert "survival_at_2" in table(run("predict model rows.csv --at 1 --at 2"))


@pytest.mark.slow
def test_time_and_groups():
    roles = {"time": "week", "groups": ["item"], "method": LINEAR}
    summary = hbprior.learn_prior(X, Y, task=TASK, **roles).summary()
    assert {"variance", "effects_of_item"} <= {*summary.tables}
    for model, y in ((hbprior.MultiTaskRegressor, Y), (hbprior.MultiTaskClassifier, Y > 0)):
        model(**roles).fit(X.assign(task=TASK), y).report(path="page.html", tasks=[0])
    early = WEEK < 8  # a backtest learns anew at every other origin, and eight weeks have two
    design = {"sizes": [2], "folds": 2, "episodes": 4}
    result = hbprior.evaluate(X[early], Y[early], task=TASK[early], **design, **roles)
    assert "horizon" in result.horizons and len(result.coverage) and result.plot("horizons").axes
    short = {"draws": 20, "warmup": 20, "chains": 1, "folds": 0, "n_jobs": 1}
    drawn = hierarchical.sample(X[["x", "item"]], Y, task=TASK, groups=["item"], **short)
    assert len(drawn.contrasts())

    X.assign(task=TASK, label=Y)[early].to_csv("rows.csv", index=False)
    flags = "--time week --group item --no-trees"
    run(f"learn rows.csv {flags} -o prior --jobs -1")
    run(f"fit rows.csv --task task {flags} -o model")
    shown = run(f"evaluate rows.csv {flags} --size 2 --folds 2 --episodes 4 --json").stdout
    assert "horizons" in json.loads(shown)


def test_guesses_routing_and_tags():
    prior, truth = hbprior.generic_prior(), np.array([str("space" in it) for it in TAGS], object)
    y = np.where(np.arange(len(POOL)) < 40, truth, None)
    model = hbprior.PriorClassifier(prior).fit(POOL, y, guesses=truth)
    assert {*model.route(X=POOL, precision=0.8)} <= {"True", "False", None}
    assert "guess_accuracy" in model.assess(POOL).index
    tagged = hbprior.PriorClassifier(prior).fit(POOL, [*TAGS[:-1], None])
    assert tagged.predict_proba(POOL).shape == (100, 2) and tagged.predict(POOL)[2] == TAGS[2]

    tags = [";".join(it) or "(none)" for it in TAGS]
    pd.DataFrame({"text": POOL, "label": y, "llm": truth, "tags": tags}).to_csv("a", index=False)
    assert hbprior.read_rows("a", model=prior, label="tags", tags=True).y.tolist() == TAGS
    run("fit a --prior generic --guesses llm -o model")
    assert "prediction" in table(run("predict model a --precision 0.8"))
    assert {"by_class", "confusion", "routing"} <= {*json.loads(run("score model a --json").stdout)}
    run("fit a --prior generic --label tags --tags -o model")
    run("label a --guesses llm --text text -o b.csv", input="q\n")
    assert all(it in run("label --help").stdout for it in ("--browser", "--port", "--host"))


def test_references():
    found = hbprior.read_references(*[FIXTURES / "labels-3" / it for it in ("a.ris", "b.csv")])
    fields = "title abstract authors year journal volume issue pages doi label source work"
    assert {*fields.split()} <= {*found} and found["work"].nunique() == len(found) - 1


@pytest.mark.parametrize("output", ["labels.csv", "labels.ris"])
def test_the_files_of_two_people_resume_with_their_conflict_and_their_undo(output):
    shutil.copytree(FIXTURES / "labels-3", ".", dirs_exist_ok=True)
    line = f"label a.ris b.csv -o {output} --who Bo --double 1 --report page.html"
    assert "include 1, exclude 0" in run(line, input="q\n").stderr
    assert "In conflict" in Path("page.html").read_text("utf-8")
    assert "include 2, exclude 0" in run(line, input="u\nq\n").stderr


def test_a_file_of_tags_resumes_as_one():
    shutil.copytree(FIXTURES / "labels-3", ".", dirs_exist_ok=True)
    assert "otters 2, kelp 1" in run("label a.ris -o tags.csv", input="q\n").stderr
