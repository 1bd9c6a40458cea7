import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import hbprior
from hbprior import HbpriorWarning, InputError, MultiTaskClassifier, MultiTaskRegressor
from hbprior.inference import updating as many
from tests import simulated
from tests.simulated import estimator, shop_prior, shops

pytestmark = pytest.mark.filterwarnings("ignore:These labels", "ignore:.*set aside")
OUTCOMES = ["yes/no", "classes", "number", "count"]
N_LABELS = np.array([0, 1, 2, 3, 9, 40])


def ragged(outcome):
    """Shuffled rows of six shops, which have from no labels to forty."""
    X, y, task = shops(outcome, len(N_LABELS), curved=True, seed=1)
    y = y.where(np.arange(len(y)) % 40 < N_LABELS[task])
    order = np.random.default_rng(0).permutation(len(y))
    return X.assign(shop=[f"s{k}" for k in task]).iloc[order], y.iloc[order]


def model_of(prior, **options):
    is_number = prior.family.outcome != "classes"
    return (MultiTaskRegressor if is_number else MultiTaskClassifier)(prior, "shop", **options)


def said(model, X):
    expected = (
        model.predict(X) if getattr(model, "classes_", None) is None else model.predict_proba(X)
    )
    return np.c_[expected, model.predict_interval(X).reshape(len(X), -1)]


def by_loop(prior, X, y):
    parts = []
    for _, own in X.groupby("shop"):
        rows, labels = own.drop(columns="shop"), y[own.index]
        model = estimator(prior).fit(rows, labels) if labels.count() else prior
        parts.append(pd.DataFrame(said(model, rows), own.index))
    return pd.concat(parts).loc[X.index].to_numpy()


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_it_equals_a_loop_of_single_fits(outcome, tmp_path):
    prior, (X, y) = shop_prior(outcome, curved=True), ragged(outcome)
    model, expected = model_of(prior).fit(X, y), by_loop(prior, X, y)
    model.save(tmp_path / "model")
    for each in (model, hbprior.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert said(each, X) == pytest.approx(expected, abs=1e-6)
        for shop, own in X.groupby("shop"):
            found = said(each[shop], own.drop(columns="shop"))
            assert found == pytest.approx(expected[X["shop"] == shop], abs=1e-6)


@pytest.mark.parametrize("method", ["ensemble", "auto"])
def test_so_it_does_with_more_features_than_labels_and_with_clusters(method):
    prior = simulated.learn(simulated.meetings(researchers=20, military=20), method=method)
    X, y, task = simulated.meetings(researchers=3, military=3, invitations=3, random_state=7)
    X = X.assign(shop=task)
    assert said(model_of(prior).fit(X, y), X) == pytest.approx(by_loop(prior, X, y), abs=1e-6)


def test_so_it_does_for_text(review_prior, tmp_path):
    rows = simulated.reviews("space", "law").groupby("task").head(12)
    model = MultiTaskClassifier(review_prior).fit(rows[["task", "text"]], rows["label"])
    model.save(tmp_path / "model")
    found = hbprior.load(tmp_path / "model").predict_proba(rows[["task", "text"]])
    for task, own in rows.groupby("task"):
        single = hbprior.PriorClassifier(model.prior_).fit(own["text"], own["label"])
        assert found[rows["task"] == task] == pytest.approx(single.predict_proba(own["text"]))
    assert model.summary().facts["tasks"] == 2


@pytest.mark.slow
def test_so_it_does_on_a_dask_cluster():
    from distributed import Client

    prior, (X, y) = shop_prior("yes/no", curved=True), ragged("yes/no")
    local = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with Client(**local) as client, joblib.parallel_config(backend="dask"):
        model = model_of(prior, n_jobs=-1).fit(X, y)
        assert any(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert said(model, X) == pytest.approx(by_loop(prior, X, y), abs=1e-6)


def test_a_task_never_seen_gets_the_priors_prediction():
    prior, (X, y) = shop_prior("number", curved=True), ragged("number")
    model, expected = model_of(prior).fit(X, y), prior.predict(X.drop(columns="shop"))
    assert "s0" in model and "new" not in model
    for unknown in ("new", None, 7):
        assert model.predict(X.assign(shop=unknown)) == pytest.approx(expected)
    assert model["new"].predict(X.drop(columns="shop")) == pytest.approx(expected)
    assert model.predict(X[:0]).shape == (0,)


def test_an_id_is_the_same_as_an_integer_a_float_or_text():
    X, y, task = simulated.logistic_tasks(np.array([[2.0, 0], [-2, 0]]), 30)
    model = MultiTaskClassifier(hbprior.GaussianPrior([0], 4), task=0).fit(np.c_[task, X], y)
    assert model.tasks_.tolist() == [0, 1]
    assert model[0].coef_ == model["0"].coef_ > 1 and model[1.0].coef_ < -1


def test_an_id_may_have_a_fraction():
    X, y, task = simulated.logistic_tasks(np.array([[2.0, 0], [-2, 0]]), 30)
    model = MultiTaskClassifier(task=0).fit(np.c_[2.5 + task / 2, X], y)
    assert model[2.5].coef_ == model["2.5"].coef_ > 0 > model[3].coef_


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_updates_equal_one_fit_and_solve_only_what_changed(outcome, monkeypatch):
    prior, (X, y) = shop_prior(outcome, curved=True), ragged(outcome)
    later = (X["shop"] == "s2") | ((X["shop"] == "s5") & (X["price"] > 0))
    whole, model = model_of(prior).fit(X, y), model_of(prior).fit(X[~later], y[~later])
    solved, solve = [], many._stack
    monkeypatch.setattr(many, "_stack", lambda *given: solved.extend(given[-1]) or solve(*given))
    model.partial_fit(X[later], y[later])
    assert sorted(model.tasks_[solved]) == ["s2", "s5"]
    assert said(model, X) == pytest.approx(said(whole, X), abs=1e-6)


def test_a_failed_update_changes_nothing_and_a_repeated_one_warns():
    X, y = ragged("yes/no")
    model = model_of(shop_prior("yes/no", curved=True)).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(InputError, match="task is missing at row"):
        model.partial_fit(X.assign(shop=X["shop"].mask(X["shop"] == "s1")), y)
    assert (model.predict_proba(X) == before).all()
    with pytest.warns(HbpriorWarning, match="count twice"):
        model.partial_fit(X, y)


@pytest.fixture(scope="module")
def self_taught():
    X, y, task = shops("number", curved=True)
    return MultiTaskRegressor(task="shop").fit(X := X.assign(shop=task), y), X, y


def test_a_tasks_trees_never_saw_its_labels(self_taught):
    """Trees fit the rows that they were boosted on better than others."""
    model, X, y = self_taught
    rows = X.drop(columns="shop")
    folds, layout = model.as_fitted().folds[X["shop"]], model.prior_.layout
    at = layout.slices["trees"].start
    errors = np.array(
        [(layout.held_out(k).encode(rows)[:, at] * layout["trees"].scale[0] - y) for k in range(10)]
    )
    errors = (errors - errors.mean(axis=1, keepdims=True)) ** 2
    for fold in range(10):
        by_forest = errors[:, folds == fold].mean(axis=1)
        assert by_forest[fold] > np.delete(by_forest, fold).mean()
    for shop in (0, 1, 2):
        own, fold = X["shop"] == shop, model.as_fitted().folds[shop]
        assert model[shop].prior_.layout["trees"].forests == (layout["trees"].forests[fold],)
        single = hbprior.PriorRegressor(model[shop].prior_).fit(rows[own], y[own])
        assert model.predict(X[own]) == pytest.approx(single.predict(rows[own]))


def test_a_loaded_model_that_taught_itself_learns_again_when_cloned(self_taught, tmp_path):
    self_taught[0].save(tmp_path / "model")
    assert clone(hbprior.load(tmp_path / "model")).get_params() == self_taught[0].get_params()


def test_it_works_in_scikit_learns_cross_validation():
    X, y, task = shops("number", seed=1)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X.assign(shop=task).iloc[order], y[order]
    assert cross_val_score(model_of(shop_prior("number")), X, y, cv=2).min() > 0.8


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_task_effects_are_each_tasks_coefficients(outcome):
    X, y = ragged(outcome)
    model = model_of(shop_prior(outcome, curved=True)).fit(X, y)
    effects = model.task_effects()
    assert effects.groupby("task")["n_labels"].first().tolist() == N_LABELS.tolist()
    for shop, own in effects.groupby("task"):
        expected = np.column_stack([np.atleast_2d(model[shop].coef_), model[shop].intercept_])
        assert own["effect"].to_numpy() == pytest.approx(expected.T.ravel())
    widths = (effects["high"] - effects["low"]).groupby(effects["task"]).mean()
    assert widths["s5"] < widths["s0"]


def test_their_intervals_hold_the_true_effects():
    weights = np.random.default_rng(1).normal([1, -1, 0], 0.7, (300, 3))
    X, y, task = simulated.logistic_tasks(weights, 20)
    effects = MultiTaskClassifier(task=2).fit(np.c_[X, task], y).task_effects()
    assert 0.86 < pd.Series(weights.ravel()).between(effects["low"], effects["high"]).mean() < 0.95


def test_odd_tasks_are_named():
    X, y, task = shops("number", seed=1)
    y = y.mask(task == 3, 200 - y) + 5 * (task == 7) * X["price"]
    with pytest.warns(HbpriorWarning, match="contradict the prior: 3"):
        tables = model_of(shop_prior("number")).fit(X.assign(shop=task), y).summary().tables
    assert tables["conflicting_tasks"]["task"].iloc[0] == 3
    assert tables["most_unusual_tasks"].set_index("task")["feature"][7] == "price"


@pytest.mark.parametrize("top", [None, 1])
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_rows_of_many_tasks_are_explained_as_each_task_explains_them(outcome, top):
    X, y = ragged(outcome)
    model = model_of(shop_prior(outcome, curved=True)).fit(X, y)
    lines = model.explain(X, top=top)
    for task in ("s3", "s5"):
        own = np.flatnonzero(X["shop"] == task)
        alone = model[task].explain(X.iloc[own].drop(columns="shop"), top=top)
        found = lines[lines["row"].isin(own)].reset_index(drop=True)
        pd.testing.assert_frame_equal(found, alone.assign(row=own[alone["row"]]))


def test_explanations_and_suggestions_are_each_tasks_own():
    X, y = ragged("number")
    model = model_of(shop_prior("number", curved=True)).fit(X, y)
    totals = model.explain(X).groupby("row")["contribution"].sum()
    assert totals.to_numpy() == pytest.approx(model.predict(X))
    own = X[X["shop"] == "s3"]
    assert (
        hbprior.suggest(model, own) == hbprior.suggest(model["s3"], own.drop(columns="shop"))
    ).all()
    with pytest.raises(InputError, match="one task at a time"):
        hbprior.suggest(model, X)


def test_mistakes_name_their_remedy():
    X, y = ragged("number")
    with pytest.raises(InputError, match="Use MultiTaskRegressor"):
        MultiTaskClassifier(shop_prior("number"), "shop").fit(X, y)
    with pytest.raises(InputError, match=r"one column 'task'.*'shop'"):
        MultiTaskRegressor().fit(X, y)
