"""Simulated amounts, successes, estimates and durations, from learning to everything downstream."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import hbprior
from hbprior import InputError, hierarchical
from hbprior.messages import HbpriorWarning

LINEAR = hbprior.EmpiricalBayes(trees=False, most_clusters=1)
ROLES = {
    "amount": {"outcome": "amount", "offset": "log_exposure"},
    "successes": {"outcome": "successes", "trials": "visitors"},
    "estimate": {"standard_error": "se"},
    "duration": {"outcome": "duration", "event": "died"},
}
N_TASKS, N_ROWS = 20, 40
TASK = np.repeat(np.arange(N_TASKS), N_ROWS)
LAST = TASK == N_TASKS - 1
# These durations are a lucky draw: Cox's model with a gamma frailty finds 0.653 in them too.
SLOPES = dict.fromkeys(ROLES, 0.5) | {"duration": 0.653}
every_kind = pytest.mark.parametrize("kind", ROLES)


@cache
def simulated(kind):
    """X, y, and the true value of what `predict` gives. The slope on the score is 0.5."""
    rng, n = np.random.default_rng(0), len(TASK)
    X = pd.DataFrame({"x": rng.normal(size=n)})
    score = 0.5 * X["x"].to_numpy() + np.linspace(-0.8, 0.8, N_TASKS)[TASK]
    if kind == "amount":  # Tweedie's, with a power of 1.5
        mean = np.exp(score + 4 + (offset := rng.normal(0, 0.5, n)))
        y = rng.gamma(rng.poisson(mean**0.5 / 6)) * 6 * mean**0.5
        return X.assign(log_exposure=offset), y, mean
    if kind == "successes":  # with an overdispersion of 0.02
        trials, p = rng.integers(20, 400, n), special.expit(score - 1)
        return X.assign(visitors=trials), rng.binomial(trials, rng.beta(50 * p, 50 - 50 * p)), p
    if kind == "estimate":  # with a noise of 0.3
        error = rng.uniform(0.1, 0.8, n)
        return X.assign(se=error), rng.normal(score + 5, np.hypot(error, 0.3)), score + 5
    time, watched = 30 * (rng.exponential(size=n) / np.exp(score)) ** 0.5, rng.uniform(0, 70, n)
    median = 30 * (np.log(2) / np.exp(score)) ** 0.5  # of Weibull's, with a shape of 2
    return X.assign(died=time <= watched), np.minimum(time, watched), median


@cache
def prior_for(kind):
    X, y, _ = simulated(kind)
    return hbprior.learn_prior(X[~LAST], y[~LAST], task=TASK[~LAST], method=LINEAR, **ROLES[kind])


def to_predict(X):
    return X.filter(["x", "log_exposure", "task"])


@pytest.mark.parametrize(
    ("kind", "fact", "truth"),
    [
        ("amount", "variance_power", 1.5),
        ("successes", "overdispersion", 0.02),
        ("estimate", "noise_beyond_the_standard_errors", 0.3),
        ("duration", "held_out_total_over_the_real_one", 1),
    ],
)
def test_the_prior_finds_the_truth_and_passes_its_check(kind, fact, truth):
    prior = prior_for(kind)
    facts = prior.summary().facts
    assert prior.feature_names == ["x"]
    assert prior.effects().set_index("feature").loc["x", "mean"] == pytest.approx(
        SLOPES[kind], abs=0.1
    )
    assert facts[fact] == pytest.approx(truth, rel=0.12)
    assert 0.86 < facts["held_out_share_in_90%_interval"] < 0.97


@every_kind
def test_one_task_and_many_are_fitted_updated_and_saved_alike(kind, tmp_path):
    (X, y, truth), prior = simulated(kind), prior_for(kind)
    own, labels, new = X[LAST], y[LAST], to_predict(X[LAST])
    one = hbprior.PriorRegressor(prior).fit(own[:9], labels[:9]).partial_fit(own[9:], labels[9:])
    many = hbprior.MultiTaskRegressor(prior).fit(X.assign(task=TASK), y)
    many.save(tmp_path / "model")
    many, predicted = hbprior.load(tmp_path / "model"), one.predict(new)
    assert many.predict(new.assign(task=N_TASKS - 1)) == pytest.approx(predicted, rel=1e-3)
    before, after = (
        np.abs(np.log(it / truth[LAST])).mean() for it in (prior.predict(new), predicted)
    )
    assert after < before / 2
    low, high = one.predict_interval(new).T
    assert (low >= 0).all() and (low < predicted).all() and (predicted < high).all()
    terms = one.explain(new).groupby("row")["contribution"].sum()
    assert abs(stats.spearmanr(terms, predicted)[0]) > 0.999
    assert len(set(hbprior.suggest(one, new, n=3))) == 3


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["estimate", "duration"])
def test_evaluation_shows_that_the_prior_helps(kind, tmp_path):
    X, y, _ = simulated(kind)
    design = {"sizes": [2], "folds": 2, "episodes": 40, "method": LINEAR}
    result = hbprior.evaluate(X, y, task=TASK, **design, **ROLES[kind])
    assert "help" in result.verdict and "not help" not in result.verdict
    result.report(tmp_path / "page.html")
    assert ("Kaplan" in (tmp_path / "page.html").read_text("utf-8")) == (kind == "duration")


@pytest.mark.slow
@every_kind
@pytest.mark.filterwarnings("ignore::hbprior.messages.HbpriorWarning")
def test_the_sampler_agrees_with_the_point_estimate(kind):
    (X, y, _), some = simulated(kind), TASK % 3 == 0
    short = {"chains": 1, "warmup": 100, "draws": 100, "folds": 0, "n_jobs": 1}
    posterior = hierarchical.sample(X[some], y[some], task=TASK[some], **short, **ROLES[kind])
    assert posterior.compare()["inside"].mean() > 0.8
    assert posterior.to_prior().effects()["mean"].item() == pytest.approx(SLOPES[kind], abs=0.17)


def test_survival_curves_follow_the_truth():
    (X, y, median), times = simulated("duration"), np.array([0, 10, 25, 40])
    model = hbprior.MultiTaskRegressor(prior_for("duration")).fit(X := X.assign(task=TASK), y)
    curves = model.predict_survival(to_predict(X), times)
    assert np.abs(curves - 0.5 ** ((times / median[:, None]) ** 2)).mean() < 0.045
    at_median = model.predict_survival(X[:1], pd.to_timedelta(model.predict(X[:1]), "D"))
    assert at_median.item() == pytest.approx(0.5, abs=1e-6)
    with pytest.raises(InputError, match="zero or more"):
        model.predict_survival(X, [-1])
    with pytest.raises(InputError, match="only a duration has a survival curve"):
        prior_for("estimate").predict_survival(X[["x"]], times)


def test_times_in_whole_months_give_kaplan_and_meiers_curve():
    months = np.random.default_rng(0).geometric(0.3, len(TASK))
    X = pd.DataFrame({"left": months <= 6})
    prior = hbprior.learn_prior(X, months.clip(max=6), task=TASK, event="left")
    seen = [np.mean(months > each) for each in (1, 2, 4)]
    assert prior.predict_survival(X[:1], [1, 2, 4])[0] == pytest.approx(seen, abs=0.015)


@pytest.mark.parametrize(
    ("kind", "column", "value", "message"),
    [
        ("amount", "label", -3, "-3.0, at row 7, is not zero or more"),
        ("successes", "visitors", 1, "at row 7, is not possible, with more successes than trials"),
        ("estimate", "se", 0, "at row 7, is not an estimate with a standard error above zero"),
        ("duration", "died", 2, "'died' of 2.0, at row 7, is not a time with an event of 1"),
        ("duration", "died", np.nan, "at row 7, is not a finite number in each part"),
    ],
)
def test_a_bad_label_is_refused_with_its_row(kind, column, value, message):
    X, y, _ = simulated(kind)
    rows = X.assign(label=y).astype(float)
    rows.loc[7, column] = value
    with pytest.raises(InputError, match=message):
        hbprior.PriorRegressor(prior_for(kind)).fit(rows[list(X)], rows["label"])


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"outcome": "successes"}, r"needs a further column. Name it with trials= \(--trials\)"),
        ({"outcome": "count", "trials": "visitors"}, "goes with the outcome 'successes'"),
    ],
)
def test_an_outcome_and_its_parts_go_together(roles, message):
    X, y, _ = simulated("successes")
    with pytest.raises(InputError, match=message):
        hbprior.learn_prior(X, y, task=TASK, **roles)


@pytest.mark.parametrize("outcome", ["classes", "number", "count", "amount"])
@pytest.mark.filterwarnings("ignore:Some intervals reach")
def test_a_table_needs_no_feature(outcome):
    y = np.random.default_rng(0).poisson(np.linspace(0.3, 3, N_TASKS)[TASK])
    y, X = y > 0 if outcome == "classes" else y, pd.DataFrame({"task": TASK})
    if outcome == "classes":
        predicted = hbprior.MultiTaskClassifier().fit(X, y).predict_proba(X)[:, 1]
    else:
        predicted = hbprior.MultiTaskRegressor(outcome=outcome).fit(X, y).predict(X)
    assert predicted.mean() == pytest.approx(y.mean(), rel=0.03)
    assert np.corrcoef(predicted, TASK)[0, 1] > 0.85


@pytest.mark.parametrize(("mean", "extra_zeros"), [(400_000, 0), (12, 0.4)])
def test_a_counts_interval_is_as_narrow_as_the_truth(mean, extra_zeros):
    rng, (X, *_) = np.random.default_rng(0), simulated("estimate")
    means = mean * np.exp(0.2 * X["x"].to_numpy() + np.linspace(-0.3, 0.3, N_TASKS)[TASK])
    y, X = rng.poisson(means) * (rng.random(len(TASK)) >= extra_zeros), X[["x"]].assign(task=TASK)
    model = hbprior.MultiTaskRegressor(outcome="count", method=LINEAR).fit(X, y)
    levels = (np.array([[0.05], [0.95]]) - extra_zeros) / (1 - extra_zeros)
    low, high = stats.poisson.ppf(levels.clip(1e-12), means) * (levels > 0)
    assert np.ptp(model.predict_interval(X), axis=1).mean() == pytest.approx(
        np.mean(high - low), rel=0.15
    )


def test_a_number_that_is_an_amount_or_a_rating_is_named(caplog):
    X, y, _ = simulated("amount")
    with caplog.at_level("INFO", "hbprior"):
        prior = hbprior.learn_prior(X, y, task=TASK, method="ensemble")
    assert "the outcome 'amount' may fit better" in caplog.text
    with pytest.warns(HbpriorWarning, match="intervals reach below 0"):
        prior.predict_interval(X)
    stars = (4 + X["x"]).round().clip(1, 5)
    prior = hbprior.learn_prior(
        X[["log_exposure"]], stars, task=TASK, outcome="number", method="ensemble"
    )
    with pytest.warns(HbpriorWarning, match="intervals reach above 5"):
        prior.predict_interval(X[["log_exposure"]])


def test_score_sets_shares_against_shares():
    X, y, _ = simulated("successes")
    model = hbprior.PriorRegressor(prior_for("successes")).fit(X[LAST], y[LAST])
    shares = y[LAST] / X["visitors"][LAST]
    residuals = shares - model.predict(X[LAST])
    assert model.score(X[LAST], y[LAST]) == pytest.approx(
        1 - np.mean(residuals**2) / np.var(shares)
    )
