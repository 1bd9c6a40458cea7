"""The posterior against the whole model as one dense Gaussian, conditioned as in a textbook."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special

import hbprior
from hbprior import EmpiricalBayes, MultiTaskRegressor, PriorRegressor
from hbprior.inference import shared

PLAIN = EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)
ONE_DEVIATION = special.ndtr(1) - special.ndtr(-1)
STRUCTURES = {
    "nested": {"groups": ["region"]},
    "crossed": {"groups": ["item"]},
    "nested and crossed": {"groups": ["region", "item"]},
    "time": {"time": "week"},
    "time with groups": {"time": "week", "groups": ["region", "item"]},
}
structures = pytest.mark.parametrize("structure", STRUCTURES)


@cache
def table(n_tasks=18, n_rows=16, n_items=9):
    """Simulated: tasks of unequal size within regions, crossed with items, and drifting."""
    rng, task = np.random.default_rng(0), np.arange(n_tasks).repeat(n_rows)
    week, item = rng.integers(12, size=len(task)), rng.integers(n_items, size=len(task))
    X = pd.DataFrame({"task": task, "region": task // 3, "item": item, "week": week})
    X["x"] = rng.normal(3, 1, len(X))
    paths = rng.normal(0, 0.5, (n_tasks + 1, 12)).cumsum(axis=1)
    y = sum(rng.normal(size=X[name].max() + 1)[X[name]] for name in ("task", "region", "item"))
    y += paths[task, week] + paths[-1, week] + rng.normal(1, 0.4, n_tasks)[task] * X["x"]
    is_kept = rng.random(len(X)) < rng.uniform(0.3, 1, n_tasks)[task]
    return X[is_kept], (y + rng.normal(0, 0.5, len(X)))[is_kept].to_numpy()


def asked(X):
    """Some labelled rows, and then the same with unseen tasks, levels and times."""
    some = X[::9].reset_index(drop=True)
    two_unseen = 1000 + some.index % 2
    changes = [{}, {"task": two_unseen}, {"item": two_unseen}, {"region": two_unseen}]
    changes += [{"week": some["week"] + 0.5}, {"week": 12 + some.index % 3}]
    return pd.concat([some.assign(**change) for change in changes], ignore_index=True)


def columns_of(X, structure):
    roles = STRUCTURES[structure]
    return X[["task", "x", *roles.get("groups", []), *filter(None, [roles.get("time")])]]


@cache
def fitted(structure, *size):
    X, y = table(*size)
    return MultiTaskRegressor(method=PLAIN, **STRUCTURES[structure]).fit(
        columns_of(X, structure), y
    )


def in_time(process, gaps):
    x = np.abs(gaps)[..., None] / process.timescales
    return np.where(process.orders == 2, 1 + x, 1) * np.exp(-x) @ process.deviations**2


def encoded(prior, X):
    """The slope's column and the intercept's."""
    columns = prior.layout["columns"]
    return np.column_stack([(X["x"] - columns.centre) / columns.scale, np.ones(len(X))])


def kernel(prior, X):
    """Of the scores, about the fixed effects, under the variances that were learned."""
    same = {name: np.equal.outer(*[X[name].to_numpy()] * 2) for name in X}
    rows, [gaussian] = encoded(prior, X), prior.belief.gaussians.components
    total = same["task"] * (rows @ gaussian.covariance.to_dense() @ rows.T)
    for block in prior.random_effects.every_block:
        values = X[block.column].to_numpy()
        covariance = block.process.spread**2 * same[block.column]
        if block.is_in_time:
            covariance = in_time(block.process, np.subtract.outer(values, values))
        total += covariance * (same["task"] if block.is_per_task else 1)
    return total


def oracle(prior, X, y, later):
    """The mean and covariance of the `later` rows' scores, under a flat prior on μ."""
    both, n = pd.concat([X, later]), len(X)
    covariance, (old, new) = kernel(prior, both), np.split(encoded(prior, both), [n])
    labels = linalg.cho_factor(covariance[:n, :n] + prior.family.variance * np.eye(n))
    gain = linalg.cho_solve(labels, covariance[:n, n:]).T
    of_mean = np.linalg.inv(old.T @ linalg.cho_solve(labels, old))
    mean, left = of_mean @ old.T @ linalg.cho_solve(labels, y), new - gain @ old
    spread = covariance[n:, n:] - gain @ covariance[:n, n:] + left @ of_mean @ left.T
    return gain @ y + left @ mean, spread


def variances(model, X):
    """Of the scores, from the intervals that a user sees."""
    half_widths = np.diff(model.predict_interval(X, level=ONE_DEVIATION))[:, 0] / 2
    return half_widths**2 - getattr(model, "prior_", model).family.variance


def joint_scores(model, X):
    many = model.as_fitted()
    rows, ids = many.split(X)
    encoded_rows, index = many.prior.layout.encode(rows), many.index_of(rows)
    return many.joint(encoded_rows, many.known.distinct_positions(ids), index)


@structures
def test_means_variances_and_covariances_are_exact(structure):
    (X, y), model = table(), fitted(structure)
    later = columns_of(asked(X), structure)
    mean, covariance = oracle(model.prior_, columns_of(X, structure), y, later)

    assert model.predict(later) == pytest.approx(mean, abs=1e-6)
    assert variances(model, later) == pytest.approx(np.diag(covariance), abs=1e-6)
    ours = joint_scores(model, later).covariance_times(0, np.eye(len(later))[:, None])[:, 0]
    assert ours == pytest.approx(covariance, abs=1e-6)


@structures
def test_draws_have_that_covariance(structure):
    (X, y), model, n_draws = table(), fitted(structure), 20_000
    later = columns_of(asked(X), structure)
    covariance = oracle(model.prior_, columns_of(X, structure), y, later)[1]
    draws = joint_scores(model, later).deviations(n_draws, np.random.default_rng(0))[0, :, 0]
    errors = np.sqrt((np.outer(*[np.diag(covariance)] * 2) + covariance**2) / n_draws)
    assert np.abs((draws @ draws.T / n_draws - covariance) / errors).max() < 5


@pytest.mark.parametrize("structure", ["nested", "crossed"])
def test_a_tasks_effects_allow_for_the_shared_ones(structure):
    (X, y), model = table(), fitted(structure)
    X = columns_of(X, structure)
    # In levels of their own, two rows differ from the task's line only by independent effects.
    line = X[X["task"] == 4][:2].assign(x=[0, 1], **{X.columns[2]: 1000})
    mean, covariance = oracle(model.prior_, X, y, line)
    covariance -= model.prior_.random_effects.blocks[0].process.spread ** 2
    readouts = np.array([[-1, 1], [1, 0]])

    effects = model.task_effects(level=ONE_DEVIATION).query("task == 4")
    assert effects["effect"].to_numpy() == pytest.approx(readouts @ mean, abs=1e-6)
    ours = (effects["high"] - effects["effect"]).to_numpy() ** 2
    assert ours == pytest.approx(np.diag(readouts @ covariance @ readouts.T), abs=1e-6)


@structures
def test_a_prior_carries_the_old_tasks_posterior_to_a_new_one(structure, tmp_path):
    X, y = table()
    X, later = columns_of(X, structure), columns_of(asked(X), structure).assign(task=-1)
    fitted(structure).prior_.save(tmp_path / "prior")
    prior, rows = hbprior.load(tmp_path / "prior"), later.drop(columns="task")
    mean, covariance = oracle(prior, X, y, later)
    assert prior.predict(rows) == pytest.approx(mean, abs=1e-3)
    assert variances(prior, rows) == pytest.approx(np.diag(covariance), rel=1e-4)

    labels = mean[::7] + np.cos(np.arange(len(mean[::7])))
    mean, covariance = oracle(prior, pd.concat([X, later[::7]]), np.append(y, labels), later)
    model = PriorRegressor(prior).fit(rows[::7], labels)
    assert model.predict(rows) == pytest.approx(mean, abs=1e-3)
    assert variances(model, rows) == pytest.approx(np.diag(covariance), rel=1e-4)


@pytest.mark.parametrize("structure", ["nested and crossed", "time with groups"])
def test_past_the_dense_size_means_are_exact_and_deviations_close(structure, monkeypatch):
    size = 60, 20, 150
    X, y = table(*size)
    X, later = columns_of(X, structure), columns_of(asked(X), structure)
    monkeypatch.setattr(shared, "MOST_DENSE", 30)
    model = fitted(structure, *size)
    mean, covariance = oracle(model.prior_, X, y, later)
    assert model.predict(later) == pytest.approx(mean, abs=1e-6)
    assert np.sqrt(variances(model, later) / np.diag(covariance)) == pytest.approx(1, abs=0.05)


def test_the_evidence_is_the_labels_density():
    X, y = table()
    X, prior = columns_of(X, "time with groups"), fitted("time with groups").prior_
    later = columns_of(asked(table()[0]), "time with groups")[::7].assign(task=-1)
    mean, covariance = oracle(prior, X, y, later)
    covariance += prior.family.variance * np.eye(len(later))
    model = PriorRegressor(prior).fit(later.drop(columns="task"), mean + 1)
    squares = np.linalg.solve(covariance, np.ones(len(mean))).sum()
    density = -(squares + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    assert model.log_evidence_ == pytest.approx(density, abs=1e-3)
