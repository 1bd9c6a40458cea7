"""A category's effect is a contrast, with that contrast's own interval."""

import numpy as np
import pandas as pd
import pytest

import hbprior

PLAIN = hbprior.EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)


def trials(arms, effects):
    rng, task = np.random.default_rng(0), np.arange(12).repeat(60)
    arm = rng.integers(len(arms), size=len(task))
    y = rng.normal(effects, 0.5, (12, len(arms)))[task, arm] + rng.normal(size=len(task))
    return pd.DataFrame({"task": task, "arm": np.array(arms)[arm]}), y


def test_two_levels_are_learned_and_shown_as_their_column_of_zeros_and_ones(tmp_path):
    X, y = trials(["no", "yes"], [0, 1])
    coded = X.assign(arm=1 * (X["arm"] == "yes"))
    hbprior.MultiTaskRegressor().fit(X, y).save(tmp_path / "model")
    words, numbers = hbprior.load(tmp_path / "model"), hbprior.MultiTaskRegressor().fit(coded, y)
    assert words.predict(X) == pytest.approx(numbers.predict(coded))
    for ours, theirs in (
        (words.task_effects(), numbers.task_effects()),
        (words.prior_.effects(), numbers.prior_.effects()),
    ):
        pd.testing.assert_frame_equal(ours.replace("arm=yes", "arm"), theirs)


def test_a_levels_interval_is_that_of_its_gap_to_the_mean_level():
    X, y = trials(["a", "b", "c"], [0, 1, 3])
    model = hbprior.MultiTaskRegressor(method=PLAIN).fit(X, y)
    lines = model.task_effects().query("task == 0").set_index("feature")
    predicted = model.predict(pd.DataFrame({"task": 0, "arm": ["a", "b", "c"]}))
    levels = lines.loc[["arm=a", "arm=b", "arm=c"]]
    assert levels["effect"].to_numpy() == pytest.approx(predicted - predicted.mean())
    assert lines["effect"]["(intercept)"] == pytest.approx(predicted.mean())
    alone = 2 * 1.645 * np.sqrt(2 / 3 / 20)  # the width from the task's own twenty rows an arm
    assert (levels["high"] - levels["low"]).between(0.7 * alone, 1.15 * alone).all()


def test_a_prior_without_intervals_shows_contrasts_too():
    X, y = trials(["a", "b", "c"], [0, 1, 3])
    prior = hbprior.learn_prior(X[["arm"]], y, task=X["task"], method="ensemble")
    effects = prior.effects().sort_values("feature")
    centring = np.eye(3) - 1 / 3
    assert effects["mean"].sum() == pytest.approx(0)
    variances = np.diag(centring @ prior.covariance().to_numpy() @ centring)
    assert effects["spread"].to_numpy() ** 2 == pytest.approx(variances)
