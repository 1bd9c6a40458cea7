"""Further groups, nested or crossed."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

import hbprior
from hbprior import EmpiricalBayes, MultiTaskRegressor, PriorRegressor
from tests.simulated import learn

PLAIN = EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)


@cache
def pupils(n_pupils=120, n_items=30):
    """Pupils lie within schools, and are crossed with items."""
    rng, task = np.random.default_rng(0), np.arange(n_pupils).repeat(5)
    X = pd.DataFrame(
        {"task": task, "school": task // 8, "item": rng.integers(n_items, size=len(task))}
    )
    effects = {name: rng.normal(0, 1, X[name].max() + 1) for name in X}
    y = sum(effects[name][X[name]] for name in X) + rng.normal(0, 0.7, len(X))
    return X, y, effects, MultiTaskRegressor(groups=["school", "item"], method=PLAIN).fit(X, y)


def test_variances_and_predictions_are_remls():
    X, y, _, model = pupils()
    kernels = [np.equal.outer(*[X[name].to_numpy()] * 2) for name in X] + [np.eye(len(y))]

    def restricted(logs):
        factor = scipy.linalg.cho_factor(np.tensordot(np.exp(logs), kernels, 1))
        ones, labels = scipy.linalg.cho_solve(factor, np.c_[np.ones(len(y)), y]).T
        squares = y @ labels - labels.sum() ** 2 / ones.sum()
        return 2 * np.log(np.diag(factor[0])).sum() + np.log(ones.sum()) + squares

    variances = np.exp(scipy.optimize.minimize(restricted, np.zeros(4), tol=1e-2).x)
    ours = model.summary().tables["variance"].set_index("source")["variance"]
    assert ours[["tasks", "school", "item", "noise"]].to_numpy() == pytest.approx(
        variances, rel=0.03
    )
    inverse = np.linalg.inv(np.tensordot(variances, kernels, 1))
    mean = inverse.sum(axis=0) @ y / inverse.sum()
    assert model.predict(X) == pytest.approx(y - variances[-1] * inverse @ (y - mean), abs=0.03)


def test_each_level_has_an_effect_and_an_interval():
    *_, effects, model = pupils()
    table = model.summary().tables["effects_of_item"]
    truth = (effects["item"] - effects["item"].mean())[table["level"].astype(int)]
    errors = (table["effect"] - truth) / (table["high"] - table["effect"]) * 1.645
    assert 0.5 < np.std(errors) < 1.3  # the intervals allow for the levels' mean, which this lacks
    assert np.corrcoef(table["effect"], truth)[0, 1] > 0.95


def test_a_new_task_borrows_from_its_group():
    *_, effects, model = pupils()
    new = pd.DataFrame({"task": -1, "school": [*range(15), 99], "item": 0})
    for found in (model.predict(new), model.prior_.predict(new.drop(columns="task"))):
        assert np.corrcoef(found[:-1], effects["school"])[0, 1] > 0.8
    *known, unknown = np.diff(model.predict_interval(new))
    assert unknown > 1.1 * max(known)


def test_an_update_moves_levels_adds_new_ones_and_equals_one_fit(tmp_path):
    X, y, _, learned = pupils()
    X = X.assign(task=X["task"] + 500, item=X["item"] + 10)
    whole, half = MultiTaskRegressor(learned.prior_).fit(X, y), X["item"] < 35
    MultiTaskRegressor(learned.prior_).fit(X[half], y[half]).save(tmp_path / "model")
    updated = hbprior.load(tmp_path / "model").partial_fit(X[~half], y[~half])
    assert updated.predict_interval(X) == pytest.approx(whole.predict_interval(X), abs=1e-6)
    assert len(updated.summary().tables["effects_of_item"]) == 40


def test_one_task_learns_of_a_new_level():
    prior = pupils()[3].prior_
    rows = pd.DataFrame({"school": 0, "item": ["easy"] * 3 + ["hard"] * 3})
    model = (
        PriorRegressor(prior).fit(rows[:3], [2, 2.1, 1.9]).partial_fit(rows[3:], [-2, -2.1, -1.9])
    )
    assert model.predict(rows[2:4]) @ [1, -1] == pytest.approx(3.5, abs=0.3)
    assert model.prior_.predict(rows[2:4]) @ [1, -1] == 0


def test_past_the_dense_size_the_variances_stay_close(monkeypatch):
    X, y, _, model = pupils()
    monkeypatch.setattr("hbprior.inference.shared.MOST_DENSE", 0)
    rough = learn((X[["school", "item"]], y, X["task"]), groups=["school", "item"], method=PLAIN)
    exact, found = (it.summary().tables["variance"]["variance"] for it in (model, rough))
    assert found.to_numpy() == pytest.approx(exact, rel=0.12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_gain_from_groups(n_classes):
    X, y, *_ = pupils()
    y, known = pd.qcut(y, n_classes, labels=False), np.arange(len(y)) % 5 > 0
    scores = [
        hbprior.MultiTaskClassifier(groups=groups, method=EmpiricalBayes(trees=False))
        .fit(X[["task", *groups]][known], y[known])
        .predict_log_proba(X[["task", *groups]][~known])[np.arange(120), y[~known]]
        .mean()
        for groups in (["item"], [])
    ]
    assert scores[0] > scores[1] + 0.05


def test_tasks_that_interact_with_a_group_get_an_effect_at_each_level(tmp_path):
    rng, (task, trial, plot) = np.random.default_rng(0), np.indices((30, 12, 3)).reshape(3, -1)
    X, cells = pd.DataFrame({"task": task, "trial": trial}), rng.normal(size=(30, 12))
    y = rng.normal(size=12)[trial] + cells[task, trial] + rng.normal(0, 0.3, len(X))
    model = MultiTaskRegressor(groups=["trial"]).fit(X[plot > 0], y[plot > 0])
    model.save(tmp_path / "model")
    assert model.summary().facts["spread_of_tasks_by_trial"] == pytest.approx(1, abs=0.15)
    assert np.std(hbprior.load(tmp_path / "model").predict(X[plot == 0]) - y[plot == 0]) < 0.42
    assert model[1].predict(X[["trial"]][36:72]) == pytest.approx(model.predict(X[36:72]))
    assert model.prior_.random_effects.local.known is None


def test_one_task_is_updated_as_the_whole_model_would_be(tmp_path):
    X, y, _, model = pupils()
    rows, labels = X[X["task"] == 3], y[X["task"] == 3] + 1
    model[3].save(tmp_path / "pupil")
    whole, alone = copy.copy(model), hbprior.load(tmp_path / "pupil")
    for update in (slice(0, 1), slice(1, 2)):  # only the first has labels to take out of its prior
        whole.partial_fit(rows[update], labels[update])
        alone.partial_fit(rows[update].drop(columns="task"), labels[update])
        intervals = alone.predict_interval(rows.drop(columns="task"))
        assert intervals == pytest.approx(whole.predict_interval(rows))


def test_an_absent_column_of_groups_is_a_column_of_missing_ones():
    X, y, _, model = pupils()
    rows, one = X.drop(columns="task")[:5], PriorRegressor(model.prior_)
    expected = one.fit(rows.assign(item=None), y[:5]).predict(rows.assign(item=None))
    with pytest.warns(hbprior.HbpriorWarning, match="Missing columns"):
        found = one.fit(rows[["school"]], y[:5]).predict(rows[["school"]])
    np.testing.assert_allclose(found, expected)


def test_intervals_hold_nine_labels_in_ten_for_schools_in_districts():
    rng, school = np.random.default_rng(0), np.arange(60).repeat(40)
    X = pd.DataFrame({"task": school, "district": school // 2, "x": rng.normal(size=len(school))})
    y = rng.normal(0, 1.5, 30)[school // 2] + rng.normal(0, 0.7, 60)[school] + X["x"]
    y += rng.normal(0, 0.3, len(X))
    low, high = (
        MultiTaskRegressor(groups=["district"]).fit(X[::4], y[::4]).predict_interval(X[1::2]).T
    )
    assert 0.87 < y[1::2].between(low, high).mean() < 0.93


def test_the_shared_nested_file_is_covered_nine_times_in_ten(data):
    X = pd.read_csv(data / "misread/nested.csv")
    y, model = X.pop("label"), MultiTaskRegressor(groups=["district"])
    low, high = model.fit(X[::2], y[::2]).predict_interval(X[1::2]).T
    assert 0.87 < y[1::2].between(low, high).mean() < 0.93


@cache
def default_prior():
    X, y, *_ = pupils()
    return learn((X[["school", "item"]], y, X["task"]), groups=["school", "item"])


def test_a_task_in_other_units_is_followed_and_moves_no_group():
    X, y, *_ = pupils()
    odd, prior = pd.DataFrame({"school": 0, "item": range(6)}), default_prior()
    with pytest.warns(hbprior.HbpriorWarning, match="contradict"):
        alone = PriorRegressor(prior).fit(odd, 300 + np.arange(6) / 3)
    assert alone.predict(odd) == pytest.approx(301, abs=3) and alone.conflict_ > 0.99

    with pytest.warns(hbprior.HbpriorWarning, match="contradict"):
        many = MultiTaskRegressor(prior).fit(
            pd.concat([X, odd.assign(task=-1)]), np.r_[y, [300] * 6]
        )
    assert many.predict(X) == pytest.approx(
        MultiTaskRegressor(prior).fit(X, y).predict(X), abs=0.15
    )


@pytest.mark.filterwarnings("ignore:.*set aside")
def test_noise_that_depends_on_the_row_goes_with_groups():
    X, y, *_ = pupils(400)
    rng = np.random.default_rng(1)
    X = X.assign(x=rng.normal(size=len(X)))
    y = y + rng.normal(0, 3, len(X)) * np.exp(X["x"] / 2)
    model = MultiTaskRegressor(groups=["school", "item"], method=EmpiricalBayes(trees=False))
    model.fit(X[X.index % 5 > 0], y[X.index % 5 > 0])
    low, high = model.predict_interval(X[::5]).T
    held = y[::5].between(low, high).groupby(X["x"] > 0).mean()
    assert held.between(0.84, 0.96).all()
    assert (high - low)[X["x"][::5] > 1].mean() > 2 * (high - low)[X["x"][::5] < -1].mean()


@cache
def own_labels():
    """In each task, the items have effects of their own."""
    rng, (task, item, _) = np.random.default_rng(0), np.indices((20, 6, 8)).reshape(3, -1)
    X = pd.DataFrame({"item": item, "x": rng.normal(size=len(task))})
    is_yes = rng.logistic(rng.normal(0, 2.5, (20, 6))[task, item]) > 0
    y = [f"{name}-{answer}" for name, answer in zip(task, is_yes, strict=True)]
    return learn((X, y, task), groups=["item"], labels="own"), X[:48]


def test_own_labels_with_groups_take_three_classes(tmp_path):
    prior, X = own_labels()
    y = np.array(list("abc"))[X["item"] % 3]
    hbprior.PriorClassifier(prior).fit(X[::2], y[::2]).save(tmp_path / "model")
    model = hbprior.load(tmp_path / "model")
    assert model.score(X[1::2], y[1::2]) == 1
    assert model.predict_proba(X[:1].assign(item=99))[0] == pytest.approx(1 / 3, abs=0.1)
    many = hbprior.MultiTaskClassifier(prior).fit(X[::2].assign(task=0), y[::2])
    assert many.predict_proba(X.assign(task=0)) == pytest.approx(model.predict_proba(X))


def test_tags_and_guesses_go_with_groups(tmp_path):
    prior, X = own_labels()
    tags = [
        {tag for tag, divisor in (("even", 2), ("third", 3)) if not item % divisor}
        for item in X["item"]
    ]
    hbprior.PriorClassifier(prior).fit(X[::2], tags[::2]).save(tmp_path / "model")
    assert hbprior.load(tmp_path / "model").score(X[1::2], tags[1::2]) == 1

    y = (X["item"] % 2).where(X.index % 2 == 0)
    model = hbprior.PriorClassifier(prior).fit(X, y, guesses=1 * (X["x"] > 0))
    assert model.score(X[1::2], X["item"][1::2] % 2) == 1  # the guesses are no help, and do no harm


def test_suggest_spreads_its_picks_over_unseen_levels():
    rows = pd.DataFrame({"school": 0, "item": np.repeat(["new a", "new b", "new c"], 4)})
    assert rows["item"][hbprior.suggest(pupils()[3].prior_, rows, n=3)].nunique() == 3


@pytest.mark.parametrize("has_groups", [False, True])
def test_a_fit_that_runs_out_of_passes_says_so(has_groups, monkeypatch):
    prior, X = own_labels()
    prior = prior if has_groups else replace(prior, random_effects=None)
    monkeypatch.setattr(f"hbprior.inference.{'joint' if has_groups else 'passes'}.MOST_PASSES", 1)
    with pytest.warns(ConvergenceWarning):
        assert not hbprior.PriorClassifier(prior).fit(X, X["item"] % 2).converged_


def test_a_fit_that_runs_out_of_conjugate_gradient_steps_says_so(monkeypatch):
    X, y, _, learned = pupils()
    monkeypatch.setattr("hbprior.inference.shared.MOST_DENSE", 0)
    monkeypatch.setattr("hbprior.inference.shared.MOST_STEPS", 1)
    with pytest.warns(ConvergenceWarning):
        model = PriorRegressor(learned.prior_).fit(X[["school", "item"]][:40] + 500, y[:40])
    assert not model.converged_
