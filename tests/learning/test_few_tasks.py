"""With few tasks the default averages over their spread. The oracle is a fine grid over it."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import hbprior
from hbprior import EmpiricalBayes, HbpriorWarning, MultiTaskRegressor, PriorRegressor
from hbprior.learning.empirical_bayes import tuning

UNGUARDED = EmpiricalBayes(guard=0)
# Rubin's (1981) eight schools, and the control arms of Baeten et al. (2013).
SCHOOLS = np.array([[28, 8, -3, 7, -1, 1, 18, 12.0], [15, 10, 16, 11, 9, 11, 10, 18]])
ARMS = np.array([[23, 12, 19, 9, 39, 6, 9, 10], [107, 44, 51, 39, 139, 20, 78, 35]])


def table(errors):
    return pd.DataFrame({"task": range(len(errors)), "se": errors})


def exact_intervals(y, errors, level):
    """Of each study's effect, a new one's, the mean and the spread (Gelman et al., BDA3, 5.4)."""
    weights = 1 / (errors**2 + np.median(errors) ** 2)
    centre = np.average(y, weights=weights)
    unit = max(np.sqrt(np.average((y - centre) ** 2, weights=weights)), np.median(errors))
    spread = np.linspace(1e-4, 8, 4000)[:, None] * unit
    precisions, of_prior = 1 / (errors**2 + spread**2), 1 / tuning.MEAN_INTERCEPT_VARIANCE / unit**2
    doubt = 1 / (precisions.sum(axis=1, keepdims=True) + of_prior)
    mean = doubt * ((precisions * y).sum(axis=1, keepdims=True) + of_prior * centre)
    log_density = (np.log(precisions) - precisions * (y - mean) ** 2).sum(axis=1, keepdims=True)
    log_density += np.log(doubt) - of_prior * (mean - centre) ** 2
    masses = special.softmax((log_density - (spread / tuning.LEVEL_SPREAD_SCALE / unit) ** 2) / 2)

    pooling, tails = errors**2 * precisions, [(1 - level) / 2, (1 + level) / 2]
    centres = np.hstack([y + pooling * (mean - y), mean, mean])
    variances = np.hstack([pooling * spread**2 + pooling**2 * doubt, spread**2 + doubt, doubt])

    def quantile(line, tail):
        below = stats.norm(centres[:, line], np.sqrt(variances[:, line])).cdf
        return optimize.brentq(lambda x: masses[:, 0] @ below(x) - tail, -1e3, 1e3)

    ends = [[quantile(line, tail) for tail in tails] for line in range(len(y) + 2)]
    return np.vstack([ends, np.interp(tails, masses.cumsum(), spread[:, 0])])


@pytest.mark.parametrize("n_studies", [3, 5, 8])
@pytest.mark.parametrize("precision", [1, 4])
def test_intervals_are_those_of_exact_bayes(n_studies, precision, tmp_path):
    y, errors = SCHOOLS[:, :n_studies] / [[1], [precision]]
    MultiTaskRegressor(standard_error="se", method=UNGUARDED).fit(table(errors), y).save(
        tmp_path / "model"
    )
    model = hbprior.load(tmp_path / "model")
    of_level = model.prior_.effects(level=0.9).filter(regex="low|high").to_numpy().reshape(2, 2)
    ours = np.vstack([model.predict_interval(table([*errors, 1]), level=0.9), of_level])
    exact = exact_intervals(y, errors, 0.9)
    assert np.abs((ours - exact) / np.diff(exact)).max() < 0.05


def test_a_spread_that_the_schools_cannot_settle_is_not_called_shared():
    model = MultiTaskRegressor(standard_error="se", method=UNGUARDED).fit(
        table(SCHOOLS[1]), SCHOOLS[0]
    )
    [line] = model.prior_.effects().itertuples()
    new_school = model.draws(table([1]).assign(task=99), n=20_000, of="mean")
    assert line.pattern == "unclear"
    assert line.same_sign == pytest.approx((new_school > 0).mean(), abs=0.01)
    assert "chance_of_each_cluster" not in model[0].summary().facts


def test_a_model_of_few_tasks_takes_new_labels_and_tasks():
    (y, errors), later = SCHOOLS, pd.DataFrame({"task": [0, 50, 51], "se": 5.0})
    model = MultiTaskRegressor(standard_error="se").fit(table(errors), y)
    alone = model[0].partial_fit(later[["se"]][:1], [20]).predict(later[["se"]][:1])
    new = PriorRegressor(model.prior_).fit(later[["se"]][:1], [20]).predict(later[["se"]][:1])
    assert model.partial_fit(later, [20, 20, 20]).predict(later) == pytest.approx(
        [*alone, *new, *new]
    )


@cache
def controls():
    patients = pd.DataFrame({"patients": ARMS[1]})
    return hbprior.learn_prior(patients, ARMS[0], task=np.arange(8), trials="patients")


def test_historical_controls_give_way_to_an_arm_that_is_unlike_them():
    arm = pd.DataFrame({"patients": [20]})
    assert PriorRegressor(controls()).fit(arm, [5]).conflict_ < 0.05
    with pytest.warns(HbpriorWarning, match="contradict the old tasks"):
        assert PriorRegressor(controls()).fit(arm, [20]).predict(arm) > 0.8


def test_a_prior_is_worth_as_many_trials_as_the_beta_with_its_moments():
    rates = controls().draws(pd.DataFrame({"patients": [1]}), n=20_000, of="mean")
    worth = rates.mean() * (1 - rates.mean()) / rates.var() - 1
    # The guard is in those draws, and not in the worth.
    assert worth < controls().summary().facts["labels_worth"] < 1.6 * worth


def test_a_column_that_describes_the_studies_has_no_spread_and_the_level_has_a_line():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(5, 2, 60), "se": 0.2})
    y = rng.normal(0.3 * X["dose"], np.hypot(0.2, 0.5))
    prior = hbprior.learn_prior(X, y, task=np.arange(60), standard_error="se")
    effects, line = prior.effects().set_index("feature"), stats.linregress(X["dose"], y)
    residual = np.std(y - line.slope * X["dose"], ddof=2)
    assert effects.loc["dose", ["mean", "spread"]].tolist() == pytest.approx(
        [line.slope, 0], abs=0.01
    )
    assert effects.loc["(intercept)", "spread"] == pytest.approx(
        (residual**2 - 0.04) ** 0.5, rel=0.05
    )


def test_a_group_with_few_levels_keeps_a_spread_that_they_do_not_rule_out():
    rng, task = np.random.default_rng(1), np.arange(30).repeat(10)
    X, y = pd.DataFrame({"region": task % 3}), rng.normal(size=30)[task] + rng.normal(size=300)
    y -= pd.Series(y).groupby(task % 3).transform("mean")
    prior = hbprior.learn_prior(X, y, task=task, groups=["region"])
    # Three equal means, each with this error, under the half-normal.
    spread, error = np.linspace(0, 10, 2000), np.sqrt(y.groupby(task).mean().var() / 10)
    density = stats.norm.pdf(spread, 0, tuning.LEVEL_SPREAD_SCALE * y.std()) / (
        spread**2 + error**2
    )
    expected = np.sqrt(np.average(spread**2, weights=density))
    assert prior.random_effects.blocks[0].process.spread == pytest.approx(expected, rel=0.1)
