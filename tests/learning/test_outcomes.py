import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import EmpiricalBayes, HbpriorWarning, InputError, PriorRegressor
from tests.simulated import estimator, learn, shop_prior, shops

LINEAR = EmpiricalBayes(trees=False, most_clusters=1)


def test_the_plain_setting_agrees_with_a_mixed_model_on_exam(data):
    from statsmodels.formula.api import mixedlm

    rows = pd.read_csv(data / "tables/exam.csv")
    peer = mixedlm("label ~ standLRT", rows, "~standLRT", groups="task").fit()
    plain = EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)
    prior = learn((rows[["standLRT"]], rows["label"], rows["task"]), method=plain)
    slope, at_zero = prior.effects().iloc[0], pd.DataFrame({"standLRT": [0.0]})
    assert [*prior.predict(at_zero), slope["mean"]] == pytest.approx(
        peer.fe_params.values, abs=0.005
    )
    assert prior.summary().facts["noise"] ** 2 == pytest.approx(peer.scale, rel=0.01)
    assert slope["spread"] ** 2 == pytest.approx(peer.cov_re.iloc[1, 1], rel=0.15)
    half_width = np.diff(prior.predict_interval(at_zero, level=0.6827)).item() / 2
    assert half_width**2 - peer.scale == pytest.approx(peer.cov_re.iloc[0, 0], rel=0.1)
    for school, own in rows.groupby("task"):
        model = PriorRegressor(prior).fit(own[["standLRT"]], own["label"])
        theirs = peer.fe_params.to_numpy() + peer.random_effects[school].to_numpy()
        assert [model.intercept_, *model.coef_] == pytest.approx(theirs, abs=0.03)


@pytest.mark.parametrize("method", [LINEAR, "ensemble"], ids=["default", "ensemble"])
@pytest.mark.parametrize(("outcome", "effect"), [("number", -6), ("count", -0.6)])
def test_a_known_effect_is_recovered(method, outcome, effect):
    effects = learn(shops(outcome), outcome=outcome, method=method).effects()
    assert effects.set_index("feature").loc["price", "mean"] == pytest.approx(effect, rel=0.2)


def test_the_noise_and_the_overdispersion_are_recovered():
    assert shop_prior("number").summary().facts["noise"] == pytest.approx(3, rel=0.1)
    assert shop_prior("count").summary().facts["overdispersion"] == pytest.approx(0.25, rel=0.25)


@pytest.mark.parametrize("method", [LINEAR, "ensemble"], ids=["default", "ensemble"])
def test_many_shared_classes_are_predicted_with_no_labels(method):
    prior, (X, y, _) = learn(shops("classes"), method=method), shops("classes", seed=1)
    assert prior.classes_.tolist() == ["cake", "tea", "water"]
    assert (prior.predict(X) == y).mean() > y.value_counts(normalize=True).max() + 0.08
    effects = prior.effects().set_index(["toward", "feature"])["mean"]
    assert effects["cake", "size"] - effects["water", "size"] == pytest.approx(1, abs=0.35)


@pytest.mark.parametrize("outcome", ["number", "count"])
@pytest.mark.filterwarnings("ignore:These labels")
@pytest.mark.parametrize("n_labels", [0, 5])
def test_intervals_hold_new_rows_of_new_tasks(outcome, n_labels):
    prior, (X, y, task), held = shop_prior(outcome), shops(outcome, 60, seed=1), []
    for own in np.split(np.arange(len(task)), 60):
        few, rest = own[:n_labels], own[n_labels:]
        model = PriorRegressor(prior).fit(X.iloc[few], y[few]) if n_labels else prior
        held.append(y[rest].between(*model.predict_interval(X.iloc[rest]).T).mean())
    assert 0.87 < np.mean(held) < (0.94 if outcome == "number" else 0.98)


def test_whole_numbers_are_ambiguous_and_fractions_are_not():
    assert shop_prior("number").summary().facts["outcome"] == "number"
    assert learn(shops("number"), method="ensemble").summary().facts["outcome"] == "number"
    with pytest.raises(InputError, match=r"(?s)outcome.*positive|positive.*outcome"):
        learn(shops("count"))
    with pytest.raises(InputError, match="not a count"):
        learn(shops("number"), outcome="count")


def test_the_labels_units_change_nothing_else():
    X, y, task = shops("number")
    plain, other = (learn((X, each, task), method=LINEAR) for each in (y, 1e6 * y - 3e9 + 0.5))
    assert other.predict_interval(X) == pytest.approx(
        1e6 * plain.predict_interval(X) - 3e9, rel=1e-5
    )


def test_a_wild_old_label_does_little_harm():
    X, y, task = shops("number")
    prior = learn((X, y.mask(y.index == 7, 1e6), task), method=LINEAR)
    assert prior.predict(X) == pytest.approx(shop_prior("number").predict(X), abs=1)


def test_an_exposure_multiplies_a_count():
    (X, y, task), rng = shops("count"), np.random.default_rng(0)
    share = rng.uniform(0.1, 1, len(y))
    X, y = X.assign(exposure=np.log(share)), rng.binomial(y, share)
    prior = learn((X, y, task), outcome="count", offset="exposure", method=LINEAR)
    assert "exposure" not in prior.feature_names
    for model in (prior, estimator(prior).fit(X[:9], y[:9])):
        more = model.predict(X.assign(exposure=X["exposure"] + np.log(50)))
        assert more == pytest.approx(50 * model.predict(X))
        with pytest.raises(InputError, match="offset 'exposure'"):
            model.predict(X.assign(exposure=np.nan))


@pytest.mark.parametrize("outcome", ["number", "count", "yes/no"])
def test_a_weight_of_two_is_the_row_twice(outcome):
    X, y, task = shops(outcome, n_tasks=8)
    twice = np.r_[: len(y), : len(y) : 3]
    options = {"method": LINEAR, "outcome": outcome.replace("yes/no", "auto")}
    weighted = learn((X, y, task), sample_weight=np.bincount(twice), **options)
    repeated = learn((X.iloc[twice], y[twice], task[twice]), **options)
    assert weighted.predict_interval(X) == pytest.approx(
        repeated.predict_interval(X), rel=0.04, abs=outcome == "count" or 0.01
    )


def test_text_takes_only_classes():
    with pytest.raises(InputError, match="are for classes"):
        hbprior.learn_prior(["a cat", "a dog"] * 9, np.arange(18) / 7, task=np.arange(18) % 3)


def test_the_plain_setting_keeps_a_categorys_spread_finite(data):
    rows = pd.read_csv(data / "tables/exam.csv")
    plain = EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)
    prior = learn((rows.drop(columns=["task", "label"]), rows["label"], rows["task"]), method=plain)
    assert np.diag(prior.covariance()).max() < rows["label"].var()


def test_a_median_beyond_all_follow_up_is_said_to_be_so():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    time = rng.exponential(30 * np.exp(-x))
    X, task = pd.DataFrame({"x": x, "came": time < 60}), np.arange(400) % 20
    prior = learn((X, time.clip(max=60), task), event="came", method=LINEAR)
    assert prior.predict(pd.DataFrame({"x": [0.0]})) == pytest.approx(30 * np.log(2), rel=0.2)
    with pytest.warns(HbpriorWarning, match="beyond all the old tasks' follow-up"):
        assert prior.predict(pd.DataFrame({"x": [-2.0]})) > 60
