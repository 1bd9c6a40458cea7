"""Effects that can be quoted: their intervals, task-level columns, task means and uneven noise."""

import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import EmpiricalBayes, MultiTaskRegressor, PriorRegressor
from tests.simulated import learn

LINEAR = EmpiricalBayes(trees=False, most_clusters=1)


def sites(spread, seed=0, n_tasks=25, n_rows=40):
    rng, task = np.random.default_rng(seed), np.arange(n_tasks).repeat(n_rows)
    X = pd.DataFrame({"x": rng.normal(size=len(task))})
    score = rng.normal(size=n_tasks)[task] + rng.normal(0.5, spread, n_tasks)[task] * X["x"]
    return X, score, task, rng


@pytest.mark.slow
def test_intervals_hold_the_truth_and_no_spread_is_not_called_varying():
    def effect(spread, seed):
        X, score, task, rng = sites(spread, seed)
        return learn((X, score + rng.normal(size=len(X)), task), method=LINEAR).effects().iloc[0]

    varying, same = (pd.DataFrame([effect(it, seed) for seed in range(25)]) for it in (0.3, 0))
    for name, truth in (("mean", 0.5), ("spread", 0.3)):
        assert np.mean((varying[f"{name}_low"] < truth) & (truth < varying[f"{name}_high"])) > 0.75
        assert (varying[f"{name}_high"] - varying[f"{name}_low"]).mean() < 0.27
    assert (
        (varying["pattern"] == "varies").mean() > 0.9 > 0.15 > (same["pattern"] == "varies").mean()
    )
    assert same["spread"].median() < 0.05


def test_chance_correlations_do_not_make_an_effect_vary():
    """With no prior on Σ, a spread of zero is fitted as a small one with a correlation of ±1."""
    plain = EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)

    def steady(seed):
        X, score, task, rng = sites(0.4, seed)
        X["steady"] = rng.normal(size=len(X))
        y = score + X["steady"] + rng.normal(size=len(X))
        return learn((X, y, task), method=plain).effects().set_index("feature").loc["steady"]

    found = pd.DataFrame(map(steady, range(20)))
    assert (found["pattern"] == "varies").mean() <= 0.15
    assert (found["spread_low"] == 0).mean() >= 0.85


def test_a_category_is_stated_in_contrasts_and_a_higher_level_is_wider():
    X, score, task, rng = sites(0)
    X["arm"] = rng.choice(["drug", "placebo"], len(X))
    prior = learn(
        (X, score + (X["arm"] == "placebo") + rng.normal(size=len(X)), task), method=LINEAR
    )
    usual, wide = (
        prior.effects(level=it).set_index("feature").loc["arm=placebo"] for it in (0.9, 0.99)
    )
    assert 0.7 < wide["mean_low"] < usual["mean_low"] < usual["mean_high"] < wide["mean_high"] < 1.3


def test_a_task_level_column_moves_the_mean_and_has_no_spread():
    X, score, task, rng = sites(0.3)
    X["size"] = rng.normal(size=25)[task]
    prior = learn((X, score + 2 * X["size"] + rng.normal(size=len(X)), task), method=LINEAR)
    size = prior.effects().set_index("feature").loc["size"]
    assert size["mean_low"] < 2 < size["mean_high"] < size["mean_low"] + 1
    assert (size["spread"], size["pattern"]) == (0, "shared")


def test_within_and_between_effects_are_told_apart(tmp_path):
    rng, task = np.random.default_rng(0), np.arange(150).repeat(5)
    means = rng.normal(size=150)[task]
    X = pd.DataFrame({"task": task, "x": means + rng.normal(0, 0.5, len(task))})
    y = 3 * means - X["x"] + rng.normal(0, 0.3, 150)[task] + rng.normal(size=len(task))
    MultiTaskRegressor(method=LINEAR).fit(X, y).save(tmp_path / "model")
    model = hbprior.load(tmp_path / "model")
    [both] = model.summary().tables["within_and_between"].to_dict("records")
    assert (both["within_tasks"], both["between_tasks"]) == pytest.approx((-1, 2), abs=0.2)
    assert model.prior_.effects()["pattern"][0] == "shared"
    new = X.assign(task=-1)
    assert np.polyfit(X["x"], model.predict(new), 1)[0] == pytest.approx(1.4, abs=0.2)
    low, high = model.predict_interval(new).T
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.9, abs=0.04)
    assert model.predict(X[3:4]) == pytest.approx(model.predict(X)[3])
    alone = PriorRegressor(model.prior_).fit(X[["x"]][:2], y[:2]).partial_fit(X[["x"]][2:5], y[2:5])
    assert alone.predict_interval(X[["x"]][:5]) == pytest.approx(model.predict_interval(X[:5]))


@pytest.mark.filterwarnings("ignore:.*set aside")
def test_intervals_follow_noise_that_depends_on_the_row(tmp_path):
    X, score, task, rng = sites(0.3, n_rows=120)
    X = X.assign(task=task, kind=rng.choice(["quiet", "loud"], len(X), p=[0.75, 0.25]))
    y = score + np.where(X["kind"] == "loud", 4, 1) * rng.normal(size=len(X))
    MultiTaskRegressor(method=LINEAR).fit(X[::2], y[::2]).save(tmp_path / "model")
    low, high = hbprior.load(tmp_path / "model").predict_interval(X[1::2]).T
    assert y[1::2].between(low, high).groupby(X["kind"]).mean().between(0.86, 0.94).all()


def test_exam_reads_as_a_mixed_model_does(data):
    """lme4 finds that standLRT's slope has a spread of 0.12, which a likelihood test keeps."""
    rows = pd.read_csv(data / "tables/exam.csv")
    model = MultiTaskRegressor().fit(rows.drop(columns="label"), rows["label"])
    effects = model.prior_.effects().set_index("feature")
    assert effects.loc["standLRT", "pattern"] == "varies"
    assert effects.loc["standLRT", "spread_low"] < 0.11 < effects.loc["standLRT", "spread_high"]
    assert (effects.filter(regex="^sch", axis=0)["pattern"] == "shared").all()
    assert model.summary().facts["tasks_in_conflict"] == 0
