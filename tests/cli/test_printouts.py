"""What `inspect` and `score` print for people. The rows are simulated."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import log_loss, mean_poisson_deviance

import hbprior
from hbprior.summaries.describe import prior_summary
from tests.cli.running import run
from tests.simulated import shop_prior, shops


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def visits():
    """The new arm doubles the count, for each hour."""
    rng, site = np.random.default_rng(0), np.arange(10).repeat(60)
    X = pd.DataFrame({"task": site, "arm": rng.choice(["control", "new"], 600)})
    X["log_hours"] = rng.normal(2, 0.5, 600)
    y = rng.poisson(np.exp(X["log_hours"] + site / 20) * np.where(X["arm"] == "new", 2, 1))
    method = hbprior.EmpiricalBayes(trees=False)
    model = hbprior.MultiTaskRegressor(outcome="count", offset="log_hours", method=method)
    return X, y, model.fit(X, y)


def test_effects_lead_and_the_workings_are_for_scripts(visits):
    visits[2].save("model")
    text = run("inspect model").stdout
    caption, _, effect = text.splitlines()[2:5]
    assert caption.startswith("Effects on the log of the count")
    assert effect.split()[:3] == ["arm=new", "vs", "control"]
    assert float(effect.split()[7]) == pytest.approx(2, abs=0.08)
    assert "Factors" not in text and "Shrinkage" not in text and "Clusters" not in text
    assert {"factors", "shrinkage_in_tasks"} < {*json.loads(run("inspect model --json").stdout)}


@pytest.mark.parametrize(
    ("worth", "said"), [(12.6, "about 13 labels."), (1234, "about 1,200"), (0.2, "less than one")]
)
def test_the_priors_worth_is_a_sentence(worth, said):
    prior = shop_prior("number")
    origin = replace(prior.origin, facts={"labels_worth": worth})
    assert f"the prior is worth {said}" in str(prior_summary(replace(prior, origin=origin)))


def test_the_baseline_of_counts_is_a_constant_rate(visits):
    X, y, model = visits
    model.save("model"), X.assign(label=2 * y).to_csv("rows.csv", index=False)
    facts = json.loads(run("score model rows.csv --json").stdout)
    null = sm.GLM(2 * y, np.ones(600), sm.families.Poisson(), offset=X["log_hours"]).fit()
    assert facts["baseline_deviance"] == pytest.approx(mean_poisson_deviance(2 * y, null.mu))
    assert facts["total_over_the_real_one"] == pytest.approx(model.predict(X).sum() / (2 * y).sum())
    text = run("score model rows.csv").stdout
    assert f"{facts['total_over_the_real_one']:.3f} times the real {2 * y.sum():,}" in text


def test_the_baseline_of_classes_is_their_shares():
    (X, y, _), prior = shops("yes/no", n_tasks=2, seed=1), shop_prior("yes/no")
    prior.save("prior"), X.assign(label=y).to_csv("rows.csv", index=False)
    facts, is_yes = json.loads(run("score prior rows.csv --json").stdout), np.asarray(y) == "yes"
    shares = np.full(len(X), is_yes.mean())
    assert facts["baseline_log_loss"] == pytest.approx(log_loss(is_yes, shares))
    ratio = prior.predict_proba(X)[:, 1].sum() / is_yes.sum()
    assert facts["total_over_the_real_one"] == pytest.approx(ratio)
    assert facts["by_class"][1]["total_over_the_real_one"] == pytest.approx(ratio)


@pytest.mark.parametrize(
    ("outcome", "labels", "loss"),
    [("number", [-1e6, 3e6], 4e12), ("count", [0, 0], 0), ("yes/no", ["no", "no"], 0)],
)
def test_labels_of_both_signs_or_with_no_total_have_no_ratio(outcome, labels, loss):
    shop_prior(outcome).save("prior")
    shops(outcome, n_tasks=2)[0][:2].assign(label=labels).to_csv("rows.csv", index=False)
    facts = json.loads(run("score prior rows.csv --json").stdout)
    assert facts["total_over_the_real_one"] is None
    baseline = next(value for name, value in facts.items() if name.startswith("baseline"))
    assert baseline == pytest.approx(loss, abs=1e-6, rel=1e-6)
    assert "against the real" in run("score prior rows.csv").stdout
