import lightgbm
import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import EmpiricalBayes, HbpriorWarning
from hbprior.learning.empirical_bayes.boosting import forest_of
from tests.simulated import estimator, learn, shop_prior, shops

LINEAR = EmpiricalBayes(trees=False, most_clusters=1)
OUTCOMES = ["yes/no", "classes", "number", "count"]


def error(model, X, y):
    found = model.predict(X)
    return np.mean(found != y) if found.dtype.kind in "UO" else np.mean((found - y) ** 2)


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.filterwarnings("ignore:The prior failed.*so wide")  # a line errs by the whole step
def test_trees_find_a_curve_and_leave_the_names_as_they_were(outcome):
    curved, straight = shop_prior(outcome, curved=True), shop_prior(outcome)
    linear = learn(
        shops(outcome, curved=True), outcome=outcome.replace("yes/no", "auto"), method=LINEAR
    )
    X, y, _ = shops(outcome, 60, curved=True, seed=1)
    assert error(curved, X, y) < 0.8 * error(linear, X, y)
    assert "likelier" in curved.summary().facts["curved_effects"]
    assert "none" in straight.summary().facts["curved_effects"]
    assert curved.feature_names == linear.feature_names
    assert curved.covariance().shape == linear.covariance().shape
    assert curved.effects().shape == linear.effects().shape


def test_the_coefficients_are_the_best_linear_summary():
    X, y, _ = shops("number", curved=True)
    model = estimator(shop_prior("number", curved=True)).fit(X[:20], y[:20])
    columns = np.c_[X[["price", "size"]], X["day"] == "end", np.ones(len(X))]
    best = np.linalg.lstsq(columns, model.predict(X))[0]
    assert model.coef_[:2] == pytest.approx(best[:2], abs=0.3)


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_an_explanation_adds_up_and_credits_the_curved_column(outcome):
    X, y, _ = shops(outcome, 1, curved=True, seed=1)
    model = estimator(shop_prior(outcome, curved=True)).fit(X[:10], y[:10])
    parts = model.explain(X)
    if outcome in ("number", "count"):
        whole = np.log(model.predict(X)) if outcome == "count" else model.predict(X)
    else:
        whole = model.decision_function(X)
        whole = whole.max(axis=1) if whole.ndim == 2 else whole
    assert parts.groupby("row")["contribution"].sum().to_numpy() == pytest.approx(whole)
    own = parts[parts["feature"].isin(X.columns)]
    sizes = own["contribution"].abs().groupby(own["feature"]).mean()
    assert sizes.idxmax() == "size"


def test_a_task_can_have_a_curve_of_its_own():
    def wavy(seed):
        X, y, task = shops("number", curved=True, seed=seed)
        heights = np.random.default_rng(seed).normal(0, 10, 20)
        return X, y + heights[task] * np.cos(2 * X["price"]), task, heights

    prior = learn(wavy(0)[:3], method=EmpiricalBayes(most_clusters=1))
    assert "a curve for each task" in prior.summary().facts["curved_effects"]
    assert (
        "a curve for each"
        not in shop_prior("number", curved=True).summary().facts["curved_effects"]
    )
    X, y, task, heights = wavy(1)
    own = task == np.abs(heights - 10).argmin()
    model = estimator(prior).fit(X[own], y[own])
    line = pd.DataFrame({"price": [-np.pi / 2, 0, np.pi / 2], "size": 0, "day": "end"})
    assert model.predict(line) @ [-0.25, 0.5, -0.25] == pytest.approx(10, abs=4)
    assert model.explain(line).groupby("row")["contribution"].sum().to_numpy() == pytest.approx(
        model.predict(line)
    )


def test_a_forest_predicts_what_lightgbm_does():
    rng = np.random.default_rng(0)
    bins = rng.integers(20, size=(2000, 3)).astype(float)
    y = (bins[:, 0] * (bins[:, 1] > 8) + bins[:, 2]).astype(int) % 3
    settings = {"objective": "multiclass", "num_class": 3, "num_leaves": 16, "verbosity": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(bins, y), 20)
    forest = forest_of(booster.dump_model(), 20, [np.arange(20) + 0.5] * 3, 1)
    assert forest.scores(bins, 3) == pytest.approx(booster.predict(bins, raw_score=True))


def test_without_openmp_it_goes_on_linear_and_says_so(monkeypatch):
    def failing(name, *arguments, real=__import__):
        if name == "lightgbm":
            raise OSError("libomp.dylib not found")
        return real(name, *arguments)

    monkeypatch.setattr(
        "builtins.__import__", lambda name, *rest, **named: failing(name, *rest, *named.values())
    )
    with pytest.warns(HbpriorWarning, match="libomp"):
        prior = learn(shops("yes/no", curved=True), method=EmpiricalBayes(most_clusters=1))
    assert "none" in prior.summary().facts["curved_effects"]


def clerks(size):
    (X, y, task), rng = shops("number", n_rows=600), np.random.default_rng(0)
    clerk, effects = rng.integers(1500, size=len(y)), size * rng.normal(size=1500)
    return (X.assign(clerk=[f"c{k}" for k in clerk]), y + effects[clerk], task), effects


def test_a_wide_category_gets_shrunken_effects():
    data, effects = clerks(size=4)
    prior = learn(data, method=LINEAR)
    names = [*(f"C{k}" for k in range(1500)), "someone new"]
    rows = pd.DataFrame({"price": 0, "size": 0, "day": "end", "clerk": names})
    *found, unknown = prior.predict(rows)
    assert len(prior.feature_names) < 10
    is_kept = data[0]["clerk"].value_counts().reindex(map(str.lower, names[:-1])).to_numpy() >= 5
    errors = np.array(found) - unknown - effects * is_kept
    assert np.mean(errors[is_kept] ** 2) < 0.12 * effects.var()
    assert errors[~is_kept] == pytest.approx(0, abs=1e-9)


def test_an_id_that_means_nothing_is_left_out():
    with pytest.warns(HbpriorWarning, match="'clerk' looks like a row id"):
        prior = learn(clerks(size=0)[0], method=LINEAR)
    assert prior.feature_names == shop_prior("number").feature_names


@pytest.mark.filterwarnings("ignore:.*categories that the old tasks lack")
def test_one_odd_task_does_not_blow_a_variance_up(data):
    rows = pd.read_csv(data / "tables/ames.csv")
    method = EmpiricalBayes(noise="plain", most_clusters=1)
    for seed in range(3):
        kept = np.random.default_rng(seed).permutation(rows["task"].unique())[:16]
        old = rows[rows["task"].isin(kept)]
        X = old.drop(columns=["task", "label"])
        prior = hbprior.learn_prior(X, old["label"], task=old["task"], method=method)
        assert np.diff(prior.predict_interval(X)).max() < 30 * old["label"].std()
