"""The plain setting on made-up summaries, against what R finds."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import hbprior

PLAIN = hbprior.EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)


def agrees(model, X, mean, error, spread, effects, errors, link=lambda it: it):
    assert model.prior_.effects()[["mean", "spread"]].to_numpy()[0] == pytest.approx(
        [mean, spread], abs=error / 10
    )
    low, high = link(model.prior_.predict_interval(X[:1].drop(columns="task"))[0])
    assert (low + high) / 2 == pytest.approx(mean, abs=error / 10)
    assert (high - low) / 2 / special.ndtri(0.95) == pytest.approx(
        np.hypot(spread, error), abs=error / 10
    )
    # A task's prior includes the doubt about the mean, so among so few it shrinks a little less.
    assert (np.abs(model.task_effects()["effect"] - effects) < np.array(errors) / 8).all()


def test_estimates_agree_with_metafor():
    """The values are those of `rma(y, sei=se)` and its `blup`, in metafor 3.8."""
    X = pd.DataFrame({"task": range(8), "se": [0.2, 0.4, 0.3, 0.1, 0.5, 0.25, 0.15, 0.6]})
    y = [0.1, 0.9, -0.3, 0.55, 1.4, 0.2, 0.7, -0.1]
    model = hbprior.MultiTaskRegressor(standard_error="se", method=PLAIN).fit(X, y)
    effects = [0.180, 0.615, 0.012, 0.539, 0.721, 0.274, 0.652, 0.287]
    errors = [0.177, 0.274, 0.235, 0.097, 0.300, 0.209, 0.140, 0.318]
    agrees(model, X, 0.410, 0.157, 0.338, effects, errors)


def test_successes_agree_with_lme4():
    """The values are those of `glmer(cbind(y, n - y) ~ (1 | task), binomial)`, in lme4 1.1-31."""
    trials = [20, 25, 18, 22, 30, 21, 26, 19, 28, 33, 15, 24, 27, 20]
    X = pd.DataFrame({"task": np.arange(14) // 2, "n": trials})
    y = [2, 4, 0, 1, 9, 7, 3, 2, 12, 15, 1, 0, 6, 4]
    model = hbprior.MultiTaskRegressor(outcome="successes", trials="n", method=PLAIN).fit(X, y)
    effects = [-1.862, -2.924, -0.864, -2.033, -0.323, -2.906, -1.362]
    errors = [0.403, 0.591, 0.294, 0.425, 0.252, 0.593, 0.342]
    agrees(model, X, -1.806, 0.440, 1.037, effects, errors, special.logit)
