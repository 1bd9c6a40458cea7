"""The public names, arguments and flags that the fourth release added, called as its manual says.

Programs rely on all of it, so this file is never edited to make a change pass.
"""

import inspect
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import hierarchical, papers
from tests.cli.running import run, table
from tests.fixtures import kinds_3, make, panels

pytestmark = pytest.mark.filterwarnings("ignore::hbprior.HbpriorWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORES = panels.stores()["groups"][0][::100]
NUMBERS = pd.DataFrame({"x": [-1.0, 0.0, 1.0, 2.0]})
TOTAL, DIFFERENCE = ["total", "low", "high"], ["difference", "low", "high", "p_greater"]
MIXTURE = {"names", "weights", "means", "covariances"}


def saved(name):
    return FIXTURES / "version-3" / f"{name}.hbp"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_papers_functions():
    X, y, mean, root = np.eye(2), np.array([1, 0]), np.zeros(2), np.eye(2)
    weights = papers.map_weights(X=X, y=y, mean=mean, root=root)
    at_the_mean = papers.map_objective(weights=mean, X=X, y=y, mean=mean, root=root)
    assert papers.map_objective(weights, X, y, mean, root) < at_the_mean
    mu, sigma = papers.marx_prior(weights=np.array([[1.0, 0], [3, 0]]))
    assert mu.tolist() == [2, 0] and sigma[0] > sigma[1]

    pairs = {"features": root[..., None], "estimates": 2 * root, "observed": root > 0}
    psi, covariance = papers.fit_covariance(**pairs, psd_weight=1.0)
    assert np.asarray(covariance) == pytest.approx(2 * root, abs=1e-2)
    assert papers.psi_objective(psi=psi, **pairs, psd_weight=1.0) == pytest.approx(0, abs=1e-3)


def test_priors_come_in_and_go_out():
    coefficients = pd.DataFrame({"(intercept)": [-1.0, 0, 1], "x": [1.9, 2, 2.1]})
    fits = {"coefficients": coefficients, "covariances": np.tile(0.01 * np.eye(2), (3, 1, 1))}
    method = hbprior.EmpiricalBayes(most_clusters=1)
    counts = hbprior.learn_prior_from_fits(**fits, outcome="count", method=method, random_state=1)
    numbers = hbprior.learn_prior_from_fits(**fits, noise=0.5)
    classes = hbprior.learn_prior_from_fits(**fits, classes=["no", "yes"])
    assert classes.predict(NUMBERS)[[0, -1]].tolist() == ["no", "yes"]
    assert (counts.predict(NUMBERS) > 0).all() and numbers.predict(NUMBERS)[0] < 0
    published = hbprior.GaussianPrior([0, 2], np.eye(2), feature_names=coefficients.columns)

    for mixture in (
        numbers.distribution(n_labels=10),
        published.distribution(),
        hbprior.PriorRegressor(numbers).fit(NUMBERS, 2 * NUMBERS["x"]).distribution(),
        hbprior.PriorClassifier(classes).fit(NUMBERS, ["no", "no", "yes", "yes"]).distribution(),
    ):
        assert list(mixture.names) == ["(intercept)", "x"] and {*mixture.to_dict()} == MIXTURE
        assert (mixture.weights @ mixture.means)[1] == pytest.approx(2, abs=0.5)
        assert mixture.covariances.shape == (len(mixture.weights), 2, 2)
    assert mixture.to_numpyro().event_shape == (2,)


@pytest.mark.parametrize("kind", ["prior", "regressor", "classifier", "many", "many with classes"])
def test_draws_totals_and_differences(kind):
    name, X = {
        "prior": ("from-fits", NUMBERS),
        "regressor": ("time-steps", NUMBERS.assign(step=12)),
        "classifier": ("table-classifier", make.TABLE[:4]),
        "many": ("panel-groups", STORES[:4]),
        "many with classes": ("shops-classes-many", NUMBERS.assign(price=0, size=0, shop=0)),
    }[kind]
    model, X = hbprior.load(saved(name)), X.assign(region=list("aabb"))
    for of in ("label", "mean"):
        assert model.draws(X=X, n=5, of=of, random_state=1).shape[:2] == (5, 4)
    totals = model.totals(X=X, by="region", level=0.5, random_state=1)
    assert list(totals) == ["region", *["class"] * ("class" in kind), *TOTAL]
    same = model.compare(X=X, other=X, by=["region"], level=0.5, random_state=1)
    assert same.columns[0] == "region" and list(same)[-4:] == DIFFERENCE
    assert same["difference"].abs().max() < 1e-9
    if "many" in kind:
        columns = "task n_labels expected low high p_above_average rank rank_low rank_high"
        ranking = model.ranking(level=0.5, random_state=1).drop(columns="class", errors="ignore")
        assert list(ranking) == columns.split()


def test_the_commands_that_decide():
    shutil.copy(saved("panel-groups"), "model")
    STORES.assign(label=1.0).to_csv("rows.csv", index=False)
    narrow, wide = (table(run(f"predict model rows.csv --level {level}")) for level in (0.5, 0.99))
    assert (wide["low"] < narrow["low"]).all()
    by = "--by store --by clerk --level 0.5"
    assert list(table(run(f"predict model rows.csv --total {by}"))) == ["store", "clerk", *TOTAL]
    for change in ("--set price=1 --set clerk=2", "--scale price=1.1"):
        shown = table(run(f"compare model rows.csv {change} {by} --label label"))
        assert list(shown) == ["store", "clerk", *DIFFERENCE]
    for line in ("predict model rows.csv --total", "compare model rows.csv --set price=1"):
        assert json.loads(run(f"{line} --json").stdout)

    assert "total_over_the_real_one" in json.loads(run("score model rows.csv --json").stdout)
    shutil.copy(saved("from-fits"), "prior")
    assert {*json.loads(run("inspect prior --json").stdout)["distribution"]} == MIXTURE


def test_a_period_is_sent_again():
    model, rows = hbprior.load(saved("time-months")), kinds_3.months()[1][:1]
    assert "season" in model.summary().tables
    n_labels, label = model.ranking()["n_labels"].sum(), model.predict(rows) + 0.1
    model.partial_fit(rows, label, replace=True).save("model")
    rows.assign(label=label).to_csv("rows.csv", index=False)
    run("fit rows.csv --update model --replace")
    assert hbprior.load("model").ranking()["n_labels"].sum() == n_labels

    one, rows = hbprior.load(saved("time-steps")), NUMBERS[:1].assign(step=11)
    once = one.partial_fit(rows, [-4.0], replace=True).predict(rows)
    assert one.partial_fit(rows, [-4.0], replace=True).predict(rows) == pytest.approx(once, 1e-3)


def test_forecasts_and_their_backtest():
    assert hbprior.load(saved("panel-series")).summary().facts["moves_in_proportion"]
    rng, task, step, x = kinds_3.grid(5, 4)
    design = {"sizes": [1], "folds": 2, "episodes": 2, "method": panels.LINEAR}
    X, y = pd.DataFrame({"x": x, "step": step}), x + rng.normal(size=len(x))
    horizons = hbprior.evaluate(X, y, task=task, time="step", **design).horizons
    assert {"percentage_error", "predicted_total", "real_total", "coverage"} <= {*horizons}
    assert "each task alone" in {*horizons["model"]}


def test_assessing_rows_like_the_labelled_ones():
    model = hbprior.load(saved("table-classifier"))
    assert "accuracy" in model.assess(X=make.TABLE, same_population=True).index


def test_the_plain_prior():
    rows = NUMBERS.assign(note=["too cold", "cold", "warm", "too warm"], label=[0, 0, 1, None])
    rows.to_csv("rows.csv", index=False)
    run("fit rows.csv --prior plain --text-feature note -o model")
    assert table(run("predict model rows.csv"))["prediction"].iloc[[0, -1]].tolist() == [0, 1]
    run("label rows.csv --prior plain --text-feature note -o labels.csv", input="1\nq\n")
    assert pd.read_csv("labels.csv")["label"].tolist() == [1]


def test_pair_features_for_the_sampler():
    """Sampling is slow, so the tests of `hierarchical` are left to run it."""
    for function in (hierarchical.sample, hierarchical.model_arguments):
        assert "pair_features" in inspect.signature(function).parameters


@pytest.mark.parametrize("output", ["labels.csv", "labels.ris"])
def test_a_search_resumes_with_its_class_its_split_and_all_that_can_be_undone(output):
    """Ann answered, added b.ris, split a work, answered with a new class, and renamed two."""
    shutil.copytree(FIXTURES / "labels-4", ".", dirs_exist_ok=True)
    before, line = Path(output).read_bytes(), f"label a.ris b.ris -o {output} --who Ann"
    said = run(line, input="q\n").stderr
    assert "[1] relevant  [2] other  [3] maybe" in said and Path(output).read_bytes() == before
    assert "Found 1 in 2 labels, with 3 unread" in said and "include 2 duplicates" in said

    said = run(line, input="u\n" * 5).stderr.splitlines()
    assert [line.removeprefix("Undone: ") for line in said if line.startswith("Undone")] == [
        "the change to otters.",
        "the change to unsure.",
        "the answer unsure.",
        "the change to the duplicates.",
        "the answer otters.",
    ]


def test_a_tag_that_was_removed_comes_back_on_its_row():
    shutil.copytree(FIXTURES / "labels-4", ".", dirs_exist_ok=True)
    said = run("label a.ris -o tags.csv", input="u\nq\n").stderr.splitlines()
    assert said.index("otters 2, kelp 1") < said.index("otters 2, kelp 1, fish 1")
