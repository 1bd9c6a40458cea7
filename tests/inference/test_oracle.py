"""The posterior against the whole model as one dense Gaussian, conditioned as in a textbook."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, special

import hbprior
from hbprior import EmpiricalBayes, MultiTaskRegressor, PriorRegressor
from hbprior.inference import batched_rows, joint, shared
from hbprior.latent.markov import Chains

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


def in_time(process, deviations, weeks, growth):
    """Each part's textbook kernel: exponential, a difference of two of those, or a line."""
    gaps, total = np.abs(np.subtract.outer(weeks, weeks)), 0
    for part, (order, level) in enumerate(zip(process.orders, process.timescales, strict=True)):
        if not order and process.columns[part] < 0:  # a lasting step, which no task here takes
            continue
        if order == 2:
            rate = process.rate_timescales[part]
            shape = (level * np.exp(-gaps / level) - rate * np.exp(-gaps / rate)) / (level - rate)
        else:
            shape = np.exp(-gaps / level) if order else np.outer(growth, growth)
        total += np.outer(*[deviations[..., part] * np.ones(len(weeks))] * 2) * shape
    return total


def encoded(prior, X):
    """The slope's column and the intercept's."""
    columns = prior.layout["columns"]
    return np.column_stack([(X["x"] - columns.centre) / columns.scale, np.ones(len(X))])


def kernel(prior, X, scales=1.0):
    """Of the scores, about the fixed effects, under the variances that were learned.

    Each row's task multiplies its drift's deviations by that row of `scales`.
    """
    same = {name: np.equal.outer(*[X[name].to_numpy()] * 2) for name in X}
    is_weight = np.isin(prior.layout.names, ["x", "(intercept)"])
    rows, gaussian = encoded(prior, X), prior.belief.gaussians.components[0]
    total = same["task"] * (rows @ gaussian.covariance.to_dense()[is_weight][:, is_weight] @ rows.T)
    if "week" in X:
        growth = (X["week"].to_numpy() - prior.layout["time"].origin) / prior.layout["time"].unit
        total += np.outer(growth, growth) * np.sum(prior.random_effects.hyperprior[1, 1:] ** 2)
    for block in prior.random_effects.every_block:
        covariance = block.process.spread**2 * same[block.column]
        if block.is_in_time:
            deviations = block.process.deviations * (scales if block.is_per_task else 1)
            covariance = in_time(block.process, deviations, X["week"].to_numpy(), growth)
        total += covariance * (same["task"] if block.is_per_task else 1)
    return total


def oracle(prior, X, y, later, scales=1.0):
    """The mean and covariance of the `later` rows' scores, under a flat prior on μ."""
    both, n = pd.concat([X, later]), len(X)
    covariance, (old, new) = kernel(prior, both, scales), np.split(encoded(prior, both), [n])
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


@pytest.mark.parametrize("longest_short_path", [0, 200], ids=["banded", "whole matrices"])
def test_each_tasks_variances_are_the_mode_of_their_posterior(longest_short_path, monkeypatch):
    monkeypatch.setattr(batched_rows, "_SHORT", longest_short_path)
    monkeypatch.setattr(batched_rows.BatchedRows, "has_short_paths", True)  # the periods together
    monkeypatch.setattr(joint, "_PASSES_FOR_DYNAMICS", 80)
    monkeypatch.setattr(joint, "FEW_DRAWS", 5000)
    (X, y), learned = table(), fitted("time").prior_
    X, y = columns_of(X, "time")[X["task"] < 3], y[X["task"] < 3]
    effects = learned.random_effects.forgotten()
    dynamics = replace(effects.dynamics, covariance=np.eye(5) + 0.5)
    effects = replace(effects, local=replace(effects.local, process=dynamics))
    family = replace(learned.family, degrees_of_freedom=10.0)  # so that each has its own noise
    prior = replace(learned, random_effects=effects, family=family)
    model = MultiTaskRegressor(prior).fit(X, y)
    ours = model.as_fitted().random_effects.drift.tasks.log_variances

    rows, task = encoded(prior, X), X["task"].to_numpy()
    others = linalg.null_space(rows.T)  # a flat prior on μ leaves these contrasts

    def cost(flat):
        apart = flat.reshape(ours.shape) - dynamics.mean
        covariance = kernel(prior, X, np.exp(apart[task, 1:] / 2))
        covariance = others.T @ (covariance + np.diag(np.exp(flat[::5][task]))) @ others
        squares = y @ others @ np.linalg.solve(covariance, y @ others)
        of_prior = np.sum(apart @ np.linalg.inv(dynamics.covariance) * apart)
        return (squares + np.linalg.slogdet(covariance)[1] + of_prior) / 2

    mode = optimize.minimize(cost, np.tile(dynamics.mean, 3)).x.reshape(ours.shape)
    assert np.abs(mode - dynamics.mean).max() > 0.3
    assert ours == pytest.approx(mode, abs=1e-3)


@pytest.mark.parametrize("n_columns", [1, 40], ids=["by the band", "by panels"])
def test_chains_are_solved_as_their_dense_matrix_is(n_columns):
    rng, process = np.random.default_rng(0), fitted("time").prior_.random_effects.dynamics
    chain, time = np.repeat([0, 1, 2], [1, 19, 7]), rng.uniform(0.5, 2, 27).cumsum()
    chains = Chains.of(process, chain, time, rng.random((27, 1, 1)) * np.eye(process.n_states))
    chains.add_precision_to(precision := np.zeros((chains.size, chains.size)))
    right = rng.normal(size=(chains.size, n_columns))
    assert chains.solve(right) == pytest.approx(np.linalg.solve(precision, right), abs=1e-8)


def test_a_precision_that_rounding_has_made_indefinite_is_still_factorised():
    precision = 1e18 * np.array([[1, 1 + 1e-12], [1 + 1e-12, 1]]) + np.eye(2)
    lower = shared._cholesky(precision)
    assert lower @ lower.T == pytest.approx(precision, rel=1e-10)
