"""The cases that a reader of a textbook would try first."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from hbprior import InputError, hierarchical
from tests import simulated

SHORT = {"chains": 1, "warmup": 150, "draws": 200, "n_jobs": 1, "folds": 0}
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::hbprior.messages.HbpriorWarning"),
]


def test_the_eight_schools_agree_with_a_grid():
    """Rubin (1981)."""
    y, se = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]], float)
    schools = {"X": pd.DataFrame({"se": se}), "y": y, "task": [*"ABCDEFGH"], "standard_error": "se"}
    posterior = hierarchical.sample(**schools, **SHORT | {"draws": 4000})
    _, centre, scale = posterior._problem._design.start
    mu, tau = np.meshgrid(np.linspace(-30, 45, 300), np.linspace(0.05, 60, 600))
    log = stats.norm.logpdf(mu, centre, 2.5 * scale) + stats.halfnorm.logpdf(tau, 0, 2.5 * scale)
    log += stats.norm.logpdf(y, mu[..., None], np.hypot(se, tau[..., None])).sum(axis=-1)
    shares, draws = special.softmax(log), posterior.idata.posterior
    first = mu + (y[0] - mu) * tau**2 / (tau**2 + se[0] ** 2)
    for drawn, grid in (
        (draws["mu"], mu),
        (draws["sigma"], tau),
        (draws["weights"][:, :, 0], first),
    ):
        error = drawn.std().item() / np.sqrt(1000)  # at least a quarter of the draws are effective
        assert drawn.mean().item() == pytest.approx((shares * grid).sum(), abs=3 * error)
    assert "noise" not in draws and "Of 2 point estimates" in posterior.verdict


@pytest.mark.parametrize(("n_rows", "is_overdispersed"), [(2, False), (4, True)])
def test_successes_are_overdispersed_only_where_rows_can_show_it(n_rows, is_overdispersed):
    rng, task = np.random.default_rng(0), np.arange(8).repeat(n_rows)
    X = pd.DataFrame({"treated": np.arange(len(task)) % 2, "patients": 100})
    y = rng.binomial(100, rng.beta(3, 7, len(task)))
    options = SHORT | {"warmup": 20, "draws": 20}
    posterior = hierarchical.sample(X, y, task=task, trials="patients", **options)
    assert ("overdispersion" in posterior.idata.posterior) == is_overdispersed
    assert (posterior.point_prior.family.overdispersion > 0) == is_overdispersed


def test_effects_are_in_the_columns_own_units_and_each_takes_its_own_hyperprior():
    rng, task = np.random.default_rng(0), np.arange(18).repeat(10)
    X = pd.DataFrame({"days": np.arange(180) % 10, "age": rng.normal(50, 10, 180)})
    y = rng.normal(250, 25, 18)[task] + rng.normal(10, 5, 18)[task] * X["days"] + 2 * X["age"]
    y += rng.normal(0, 10, 180)
    scales = {"mu_scale": {"days": 3}, "sigma_scale": [1, 1e-3]}
    posterior = hierarchical.sample(X, y, task=task, **scales, **SHORT)
    fits = np.array(
        [np.linalg.lstsq(np.c_[X, np.ones(180)][task == k], y[task == k])[0] for k in range(18)]
    )
    draws = posterior.idata.posterior.mean(["chain", "draw"])
    assert draws["mu"].values == pytest.approx(fits.mean(axis=0), rel=0.06)
    assert draws["sigma"][0].item() == pytest.approx(fits[:, 0].std(), rel=0.25)
    assert draws["sigma"][1].item() < 0.01
    lines = posterior.compare().query("kind == 'mu'")
    assert lines["point"].to_numpy() == pytest.approx(fits.mean(axis=0), rel=0.06)
    assert posterior.sensitivity()["value"].tolist()[:2] == [0.5, 2]
    with pytest.raises(InputError, match=r"mu_scale names 'weeks'.*'days'"):
        hierarchical.sample(X, y, task=task, mu_scale={"weeks": 2})


def test_pair_features_choose_the_covariance_model_whose_verdict_owns_up():
    """The labels follow one column perfectly, so the features are no help and q has no bound."""
    X, _, task = simulated.logistic_tasks(np.ones((4, 5)), 24)
    y = X[np.arange(len(X)), task] > 0
    features = {"all": np.ones((4, 4))}
    posterior = hierarchical.sample(X, y, task=task, labels="own", pair_features=features, **SHORT)
    assert posterior.idata.posterior["pair_feature"].values.tolist() == ["pair: own all"]
    assert "q follows its hyperprior" in posterior.verdict
    assert "to the identity" in posterior.verdict
