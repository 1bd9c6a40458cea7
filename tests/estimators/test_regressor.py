import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

import hbprior
from hbprior import HbpriorWarning, InputError, PriorClassifier, PriorRegressor
from tests.simulated import estimator, shop_prior, shops


@pytest.fixture
def shop():
    return shops("number", 1, 200, seed=5)[:2]


@parametrize_with_checks([PriorRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_without_a_prior_it_is_ridge_regression(shop):
    X, y = shop[0][["price", "size"]], shop[1]
    assert PriorRegressor().fit(X, y).predict(X) == pytest.approx(Ridge().fit(X, y).predict(X))


def test_one_wild_label_is_set_aside_and_named(shop):
    (X, y), model = shop, PriorRegressor(shop_prior("number"))
    clean = model.fit(X[1:8], y[1:8]).predict(X)
    with pytest.warns(HbpriorWarning, match="label 9999, at .* is far from"):
        model.fit(X[:8], [9999, *y[1:8]])
    assert model.predict(X) == pytest.approx(clean, abs=0.3)


def test_a_noisy_task_gets_wider_intervals(shop):
    (X, y), model = shop, PriorRegressor(shop_prior("number"))
    noisy = y + np.random.default_rng(0).normal(0, 4, len(y))
    quiet, loud = (np.diff(model.fit(X, each).predict_interval(X)).mean() for each in (y, noisy))
    assert loud > 1.4 * quiet


@pytest.mark.parametrize("change", [lambda y: 200 - y, lambda y: y + 500], ids=["sign", "level"])
def test_a_task_unlike_the_old_ones_warns_and_is_followed(shop, change):
    X, y = shop[0], change(shop[1])
    with pytest.warns(HbpriorWarning, match="contradict the old tasks"):
        model = PriorRegressor(shop_prior("number")).fit(X[:16], y[:16])
    assert model.score(X[16:], y[16:]) > 0.6


def test_a_count_stays_bounded_far_from_the_old_rows():
    X, y, _ = shops("count")
    with pytest.warns(HbpriorWarning, match="price"):
        found = shop_prior("count").predict(X.assign(price=-1e4))
    assert y.max() < found.max() < 4 * y.max()


@pytest.mark.parametrize("outcome", ["number", "count", "classes"])
def test_adding_labels_and_saving_change_nothing(outcome, tmp_path):
    prior, (X, y, _) = shop_prior(outcome, curved=True), shops(outcome, 1, curved=True, seed=1)
    whole = estimator(prior).fit(X[:9], y[:9])
    estimator(prior).fit(X[:4], y[:4]).partial_fit(X[4:9], y[4:9]).save(tmp_path / "model")
    loaded = hbprior.load(tmp_path / "model")
    assert type(loaded) is type(whole)
    assert loaded.predict_interval(X) == pytest.approx(whole.predict_interval(X))


@pytest.mark.parametrize("outcome", ["number", "count"])
def test_suggest_prefers_rows_that_say_more(outcome):
    X = shops(outcome, 1, 200, seed=5)[0]
    picked = X.iloc[hbprior.suggest(shop_prior(outcome), X, n=8)][["price", "size"]]
    assert (picked**2).mean(axis=None) > 1.1 * (X[["price", "size"]] ** 2).mean(axis=None)


def test_suggest_prefers_rows_whose_class_is_in_doubt():
    X, prior = shops("classes", 1, 200, seed=5)[0], shop_prior("classes")
    sureness = prior.predict_proba(X).max(axis=1)
    assert sureness[hbprior.suggest(prior, X, n=8)].mean() < np.quantile(sureness, 1 / 3)


def test_the_wrong_estimator_names_the_right_one(shop, table_prior):
    with pytest.raises(InputError, match="Use PriorRegressor"):
        PriorClassifier(shop_prior("number")).fit(*shop)
    with pytest.raises(InputError, match="Use PriorClassifier"):
        PriorRegressor(table_prior).fit(*shop)
    with pytest.raises(InputError, match=r"'lots'.* not a finite number"):
        PriorRegressor(shop_prior("number")).fit(shop[0][:2], pd.Series([1, "lots"]))
