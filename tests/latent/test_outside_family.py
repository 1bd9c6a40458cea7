"""A family that the package has never seen, whose label has two parts, works everywhere."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import special

import hbprior
from hbprior import hierarchical
from hbprior.families import catalogue
from hbprior.families.family import Family, Start, namespace
from hbprior.families.quantiles import normal_quantile


@dataclass(frozen=True)
class Waiting(Family):
    """The total of so many exponential waits, each with a mean of exp(score)."""

    outcome = "waiting"
    noun = "a total wait"
    parts = ("trials",)

    def faults(self, y):
        return {"above zero": (y <= 0).any(axis=1)}

    def observed(self, y):
        return y[..., 0] / y[..., 1]

    def loss(self, scores, y):
        return y[..., 1] * scores + y[..., 0] * namespace(scores).exp(-scores)

    def derivatives(self, scores, y):
        curvature = y[..., 0] * namespace(scores).exp(-scores)
        return y[..., 1] - curvature, lambda change: curvature[..., None] * change

    def deviance(self, scores, y):
        return self.loss(scores, y) - self.loss(np.log(self.observed(y)), y)

    def start(self, y, offset, weight):
        return Start(self, float(np.log(self.observed(y)).mean()), 0.5)

    def expected(self, scores):
        return np.exp(scores.centre[:, 0])

    def link(self, expected):
        return np.log(expected)[:, None]

    def quantile(self, parts, mixture_weights, level):
        centres, variances = np.swapaxes([(it.centre, it.variance) for it in parts], 0, 1)
        variances = variances + special.polygamma(1, 5)
        return np.exp(normal_quantile(centres, variances, mixture_weights, level))[:, 0]

    def information(self, expected):
        return np.full(len(expected), 5.0)

    def draw(self, scores, y, rng):
        return np.c_[rng.gamma(y[:, 1], np.exp(scores)), y[:, 1]]


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(catalogue, "FAMILIES", [*catalogue.FAMILIES, Waiting()])
    rng, task = np.random.default_rng(0), np.repeat(range(12), 25)
    X = pd.DataFrame({"x": rng.normal(size=len(task)), "n": rng.integers(2, 9, len(task))})
    y = rng.gamma(X["n"], np.exp(1 + 0.5 * X["x"] + np.linspace(-0.8, 0.8, 12)[task]))
    return {"X": X, "y": y, "task": task, "outcome": "waiting", "trials": "n"}


def test_it_learns_fits_and_updates(waits):
    X, y, last = waits["X"], waits["y"], waits["task"] == 11
    prior, usual = hbprior.learn_prior(**waits), pd.DataFrame({"x": [0.0]})
    assert prior.feature_names == ["x"]
    assert prior.effects()["mean"].item() == pytest.approx(0.5, abs=0.07)
    model = hbprior.PriorRegressor(prior).fit(X[last][:9], y[last][:9])
    model.partial_fit(X[last][9:], y[last][9:])
    many = hbprior.MultiTaskRegressor(prior).fit(X.assign(task=waits["task"]), y)
    assert np.log(model.predict(usual)) == pytest.approx(1.8, abs=0.2)
    assert many.predict(usual.assign(task=11)) == pytest.approx(model.predict(usual), rel=1e-4)


def test_it_checks_its_own_label(waits):
    waits["X"].loc[7, "n"] = 0
    with pytest.raises(hbprior.InputError, match="'n' of 0, at row 7, is not above zero"):
        hbprior.learn_prior(**waits)


def test_it_is_evaluated_by_its_own_deviance(waits):
    curves = hbprior.evaluate(**waits, sizes=[2], folds=2, episodes=24).curves
    losses = curves.query("n_labels == 2").set_index("model")["deviance"]
    assert 0.5 < losses["prior"] < min(losses["alone"], losses["pooled"])  # ½ is the noise's own


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::hbprior.messages.HbpriorWarning")
def test_it_is_sampled(waits):
    posterior = hierarchical.sample(**waits, chains=1, warmup=100, draws=100, folds=0, n_jobs=1)
    assert posterior.to_prior().effects()["mean"].item() == pytest.approx(0.5, abs=0.07)
