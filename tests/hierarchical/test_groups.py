"""Further groups and task-level columns under the correlated model."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hbprior
from hbprior import InputError, hierarchical

SHORT = {"chains": 1, "warmup": 200, "draws": 600, "n_jobs": 1, "folds": 0}
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::hbprior.messages.HbpriorWarning"),
]


def crossed():
    rng, task, item = np.random.default_rng(0), *np.indices((15, 12)).reshape(2, -1)
    size, effects = stats.zscore(rng.normal(size=15))[task], rng.normal(0, 1, 12)
    score = size + rng.normal(0, 0.5, 15)[task] + effects[item]
    return pd.DataFrame({"size": size, "item": item}), score, task, rng


@pytest.fixture(scope="module")
def numbers():
    X, score, task, rng = crossed()
    y = score + rng.normal(0, 0.5, len(X))
    return X, y, task, hierarchical.sample(X, y, task=task, groups=["item"], **SHORT)


def test_the_spreads_agree_with_quadrature_of_the_exact_marginal(numbers):
    X, y, task, posterior = numbers
    unit, size, draws = y.std(), X["size"].to_numpy(), posterior.idata.posterior.isel(chain=0)
    found = np.c_[draws["sigma"][:, 1], draws["group_sigma"], draws["noise"]]
    parts = [np.equal.outer(it, it) for it in (task, X["item"].to_numpy(), np.arange(len(y)))]
    from_means = unit**2 * (np.outer(size, size) + 2.5**2)
    # The design is balanced, so every covariance has the same eigenvectors.
    axes = np.linalg.eigh(from_means + np.tensordot([1, 2, 3], parts, 1))[1]
    fixed, *each = (np.diag(axes.T @ it @ axes) for it in (from_means, *parts))
    sides = np.linspace(0.02, 2, 40), np.linspace(0.02, 3, 40), np.linspace(0.3, 0.8, 30)
    grid = np.stack(np.meshgrid(*sides), -1).reshape(-1, 3)
    log = stats.norm.logpdf(axes.T @ (y - y.mean()), 0, np.sqrt(fixed + grid**2 @ each)).sum(1)
    log += stats.norm.logpdf(grid, 0, unit * np.array([2.5, 1, 1])).sum(1)
    exact = np.average(grid, axis=0, weights=np.exp(log - log.max()))
    assert np.abs((found.mean(axis=0) - exact) / found.std(axis=0)).max() < 0.35


def test_a_task_level_column_has_a_mean_alone_and_the_points_are_checked(numbers):
    table = numbers[3].compare().dropna(subset="inside")
    assert table["kind"].tolist() == ["mu", "mu", "sigma", "noise", "group_sigma"]
    assert table["inside"].all()
    assert not numbers[3].contrasts(0, 1).set_index("feature")["estimate"]["size"]


def test_the_prior_knows_the_levels(numbers, tmp_path):
    X, _, _, posterior = numbers
    posterior.to_prior().save(tmp_path / "prior.hbp")
    full, point = (
        it.predict(X) for it in (hbprior.load(tmp_path / "prior.hbp"), posterior.point_prior)
    )
    assert full == pytest.approx(point, abs=0.25)
    assert posterior.idata.log_likelihood["y"].mean() > -0.85  # -0.73 for noise of 0.5


def test_classes_take_two_kinds_of_group():
    X, score, task, rng = crossed()
    y = np.array([*"abc"])[(np.outer(score, [-2, 0, 2]) + rng.gumbel(size=(180, 3))).argmax(1)]
    X = X.assign(x=rng.normal(size=180), day=rng.integers(9, size=180))
    options = SHORT | {"warmup": 100, "draws": 100, "groups": ["item", "day"]}
    posterior = hierarchical.sample(X, y, task=task, **options)
    item, day = posterior.idata.posterior["group_sigma"].mean(["chain", "draw"])
    assert item > 2 * day
    assert (posterior.to_prior().predict(X) == y).mean() > 0.65
    assert posterior.compare().query("kind == 'sigma'")["name"].str.contains("size").sum() == 0


def test_what_is_not_sampled_is_refused():
    X, score, task, _ = crossed()
    with pytest.raises(InputError, match="No sampled model has drift"):
        hierarchical.sample(X, score, task=task, time="item")
    with pytest.raises(InputError, match="ensemble model takes no groups"):
        hierarchical.sample(X, score > 0, task=task, groups=["item"], model="ensemble")


def test_a_new_tasks_weights_are_sampled_with_its_groups_integrated_out():
    rng, task = np.random.default_rng(0), np.arange(25).repeat(30)
    X = pd.DataFrame({"x": rng.normal(size=len(task)), "item": rng.integers(12, size=len(task))})
    levels, of_items = rng.normal(1, 0.5, 25), rng.normal(size=13)
    y = rng.poisson(np.exp(levels[task] + of_items[X["item"]] + X["x"] / 2))
    prior = hbprior.learn_prior(X, y, task=task, outcome="count", groups=["item"])
    rows = X[:10].assign(item=[12] * 5 + [0] * 5)  # the first is a new item
    labels = rng.poisson(np.exp(1.3 + of_items[rows["item"]] + rows["x"] / 2))
    many = hbprior.MultiTaskRegressor(prior).fit(rows.assign(task=0), labels)
    model = hbprior.PriorRegressor(prior).fit(rows, labels)
    draws = hierarchical.sample_weights(model, chains=2, draws=3000).posterior["weights"]
    ends = np.quantile(np.concatenate(draws.values), [0.05, 0.95], axis=0).T
    assert ends == pytest.approx(many.task_effects()[["low", "high"]].to_numpy(), abs=0.06)
