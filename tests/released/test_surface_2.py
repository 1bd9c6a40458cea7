"""The public names, arguments and flags that the second release added, called as its manual says.

Programs rely on all of it, so this file is never edited to make a change pass.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import hierarchical
from tests import simulated
from tests.cli.running import run, table

pytestmark = pytest.mark.filterwarnings("ignore::hbprior.HbpriorWarning")

X, Y, TASK = simulated.shops("count", n_tasks=6)
X, ONES = X.drop(columns="day").assign(hours=0.1), np.ones(len(Y))
RELATION = {"task": TASK, "outcome": "count", "offset": "hours", "sample_weight": ONES}
RELATION["text_features"] = ()
METHOD = hbprior.EmpiricalBayes(most_clusters=1, trees=False, noise="plain")
NEW = simulated.documents("space", "cooking", per_topic=20)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def prior():
    return hbprior.learn_prior(X, Y, method=METHOD, **RELATION)


def test_the_regressor(prior):
    assert prior.predict(X=X).shape == (240,)
    assert prior.predict_interval(X=X, level=0.5).shape == (240, 2)
    model = hbprior.PriorRegressor(prior=prior).fit(X=X[:4], y=Y[:4], sample_weight=ONES[:4])
    assert model.partial_fit(X=X[4:8], y=Y[4:8], sample_weight=ONES[:4]) is model
    low, high = model.predict_interval(X=X, level=0.9).T
    assert (low <= model.predict(X=X)).all() and (low < high).any() and model.score(X, Y) < 1
    assert {"row", "feature", "contribution"} <= set(model.explain(X=X[:1], top=1))
    assert model.converged_ and model.log_evidence_ < 0 <= model.conflict_ and model.prior_ is prior
    assert model.coef_.shape == model.feature_names_.shape and np.isfinite(model.intercept_)
    model.save(path="model")
    assert hbprior.load("model").summary().to_dict() == model.summary().to_dict()


def test_many_tasks(prior):
    rows, shared = X.assign(shop=TASK), {"text_features": (), "random_state": 1, "n_jobs": 1}
    counts = hbprior.MultiTaskRegressor(
        prior=prior, task="shop", outcome="count", offset="hours", **shared
    )
    classes = hbprior.MultiTaskClassifier(
        prior=None, task="shop", classes=[False, True], offset=None, **shared
    )
    for model, y in ((counts, Y), (classes, Y > 2)):
        model.fit(X=rows[:200], y=y[:200], sample_weight=ONES[:200])
        model.partial_fit(X=rows[200:], y=y[200:], sample_weight=ONES[200:])
        assert model.tasks_.tolist() == [*range(6)] and 5 in model and 6 not in model
        assert model[0].predict(X[:3]) == pytest.approx(model.predict(X=rows[:3]))
        assert model.predict_interval(X=rows, level=0.5).shape == (240, 2)
        columns = ["task", "n_labels", "feature", "effect", "low", "high"]
        assert list(model.task_effects(level=0.5)) == columns
        assert len(model.explain(X=rows[:1], top=1)) and model.summary().facts
        model.report(path="page"), model.save(path="model")
        assert type(hbprior.load("model")) is type(model) and Path("page").exists()
    assert classes.predict_proba(X=rows).shape == (240, len(classes.classes_))


def test_the_labelling_loop():
    pool, said = NEW["text"], {"space": "astronomy", "cooking": None}
    prior = hbprior.generic_prior(encoder=None).adapt(pool)
    model = hbprior.PriorClassifier(prior, descriptions=said, prevalence={"space": 0.5})
    assert model.fit(pool, [None] * 40).score(pool, NEW["label"]) > 0.9
    model.fit(pool[:6], NEW["label"][:6])
    picks = hbprior.suggest(model, pool, n=3, goal="find", target="space")
    assert set(NEW["label"][picks]) == {"space"}
    assessed = model.assess(X=pool)
    assert list(assessed.index) == ["accuracy", "share_cooking", "share_space"]
    assert list(assessed) == ["estimate", "low", "high"]
    columns = ["row", "label", "probability", "alternative", "its_probability"]
    assert list(model.doubts(n=2)) == columns
    found = hbprior.progress(model=model, X=pool, goal="find", recall=0.9, target="space")
    assert not found.stop and found.p_value > 0.05 and "Go on" in found.verdict
    learned = hbprior.progress(model, pool, goal="learn", random_state=1)
    # Neither gain can be negative, so the test is that they follow what is left to learn.
    unsure = hbprior.progress(hbprior.PriorClassifier(prior).fit(pool[:0:-20], ["a", "b"]), pool)
    assert unsure.gain > 2 * learned.gain and unsure.accuracy_gain > learned.accuracy_gain + 0.01


def test_evaluation_in_order():
    design = {"sizes": [2], "folds": 2, "episodes": 6, "order": "size"}
    assert "deviance" in hbprior.evaluate(X, Y, method=METHOD, **design, **RELATION).curves


@pytest.mark.slow
def test_full_bayes():
    scales = {"mu_scale": 2.0, "sigma_scale": 2.0, "concentration": 1.0}
    short = {"chains": 1, "warmup": 20, "draws": 20, "folds": 0, "n_jobs": 1}
    posterior = hierarchical.sample(X, Y, model="correlated", **RELATION, **scales, **short)
    assert {"mu", "sigma", "correlation"} <= set(posterior.idata.posterior)
    columns = {"feature", "estimate", "low", "high", "p_positive"}
    for tasks in ((), (0,), (0, 1)):
        assert columns <= set(posterior.contrasts(*tasks, level=0.5))
    assert {"setting", "value", "name", "moves"} <= set(posterior.sensitivity())


def test_the_commands_on_a_table():
    X.assign(shop=TASK, label=Y, w=1).to_csv("rows.csv", index=False)
    flags = "--task shop --outcome count --offset hours --weight w"
    run(f"learn rows.csv {flags} --no-trees --header 1 -o prior")
    run("fit rows.csv --task shop --prior prior --weight w --jobs 1 -o model")
    run("fit rows.csv --update model -o updated")
    assert list(table(run("predict updated rows.csv")))[-3:] == ["prediction", "low", "high"]
    assert json.loads(run("score model rows.csv --weight w --json -o scores").stdout)
    assert len(pd.read_csv("scores")) == 6
    run("inspect model --report page")
    assert Path("page").exists()


def test_the_commands_on_text():
    NEW[["text"]].to_csv("pool.csv", index=False)
    said = "--describe space=astronomy --describe cooking= --prevalence space=0.5"
    run(f"fit pool.csv --prior generic {said} -o model")
    assert set(table(run("predict model pool.csv --threshold 0.001"))["prediction"]) >= {"space"}
    assert len(table(run("suggest model pool.csv -n 2 --find space"))) == 2
    run(f"label pool.csv -o labels.csv --prior generic --find space {said}", input="space\nq\n")
    assert pd.read_csv("labels.csv")["label"].tolist() == ["space"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("learn", "--text-feature"),
        ("evaluate", "--order --outcome --offset --weight --text-feature --no-trees"),
        ("sample", "--mu-scale --sigma-scale --concentration --outcome --offset --weight"),
        ("fit", "--features --ignore --category --text-feature --outcome --offset --encoder"),
        ("suggest", "--encoder"),
        ("label", "--label --text --classes --encoder --seed"),
        ("demo", "many label bayes"),
    ],
)
def test_the_remaining_flags(command, words):
    shown = run(f"{command} --help").stdout
    assert [word for word in words.split() if word not in shown] == []


@pytest.mark.parametrize("n_seen", [3, 2])
@pytest.mark.parametrize("classes", [[1, 2, 3], ["a", "b", "c"], ["1", "2", "other"]])
@pytest.mark.parametrize(
    "flags",
    [
        "--classes {0},{1},{2} --task who",
        "--classes {0},{1},{2} --prevalence {2}=0.2",
        "--describe {0}=astronomy --describe {1}=food --describe {2}=",
    ],
)
def test_classes_need_not_have_a_label_yet(flags, classes, n_seen):
    rows = NEW[:6].assign(label=(classes[:n_seen] * 3)[:6], who=[7, 7, 7, 8, 8, 8])
    rows.to_csv("new.csv", index=False)
    run(f"fit new.csv --prior generic -o model {flags.format(*classes)}")
    NEW[6:7].assign(label=classes[2], who=9).to_csv("more.csv", index=False)
    run("fit more.csv --update model")
    assert hbprior.load("model").classes_.tolist() == classes
