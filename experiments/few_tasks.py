"""Whether intervals hold with a handful of old tasks, and agree with the sampler's."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats

import hbprior
from experiments.common import data_file, publish
from hbprior import hierarchical

N_TABLES = 200
SAME_HYPERPRIOR = {"mu_scale": 10**0.5 / 2.5, "sigma_scale": 1.5 / 2.5}  # for a level


def _of_studies(n_studies: int, error: float, seed: int) -> dict[str, float]:
    """Simulated estimates, whose true values have a spread of 1. The intervals are of 95%."""
    rng = np.random.default_rng([seed, n_studies])
    effects = rng.normal(size=n_studies)
    X = pd.DataFrame({"task": range(n_studies + 1), "se": error})
    with warnings.catch_warnings(action="ignore"):
        model = hbprior.MultiTaskRegressor(standard_error="se").fit(
            X[:-1], rng.normal(effects, error)
        )
        low, high = model.predict_interval(X, level=0.95).T
    mean = model.prior_.effects(level=0.95).iloc[0]
    return {
        "studies": n_studies,
        "standard error": error,
        "a new study": stats.norm.cdf(high[-1]) - stats.norm.cdf(low[-1]),
        "their own effects": np.mean((low[:-1] < effects) & (effects < high[:-1])),
        "the mean": 1.0 * (mean["mean_low"] < 0 < mean["mean_high"]),
    }


def studies() -> None:
    cases = product((3, 5, 8), (1.0, 0.2), range(N_TABLES))
    lines = pd.DataFrame(Parallel(2)(delayed(_of_studies)(*case) for case in cases))
    publish("few-studies", lines.groupby(["standard error", "studies"], as_index=False).mean())


def _of_rows(outcome: str, seed: int, n_tasks: int = 5, n_rows: int = 30) -> dict[str, object]:
    """Simulated rows with three slopes, each with a spread of 0.4. The intervals are of 90%."""
    rng, task, names = np.random.default_rng(seed), np.arange(n_tasks).repeat(n_rows), [*"abc"]
    means, X = (
        np.array([0.8, -0.4, 0]),
        pd.DataFrame(rng.normal(size=(len(task), 3)), columns=names),
    )
    slopes = rng.normal(means, 0.4, (n_tasks, 3))
    scores = rng.normal(size=n_tasks)[task] + np.vecdot(X.to_numpy(), slopes[task])
    with warnings.catch_warnings(action="ignore"):
        if outcome == "number":
            model = hbprior.MultiTaskRegressor().fit(X.assign(task=task), rng.normal(scores))
        else:
            model = hbprior.MultiTaskClassifier().fit(X.assign(task=task), rng.logistic(scores) > 0)
    own = model.task_effects().query("feature in @names")
    usual = model.prior_.effects().set_index("feature").loc[names]
    return {
        "outcome": outcome,
        "the tasks' slopes": np.mean(
            (own["low"] < slopes.ravel()) & (slopes.ravel() < own["high"])
        ),
        "their means": np.mean((usual["mean_low"] < means) & (means < usual["mean_high"])),
        "their spreads": np.mean((usual["spread_low"] < 0.4) & (usual["spread_high"] > 0.4)),
    }


def slopes() -> None:
    cases = product(("number", "yes/no"), range(N_TABLES // 2))
    lines = pd.DataFrame(Parallel(2)(delayed(_of_rows)(*case) for case in cases))
    publish("few-tasks", lines.groupby("outcome", as_index=False).mean())


def sampler() -> None:
    """The ends of 90% intervals. A new task's is of its true value, and has the guard in it."""
    lines = []
    for name, part in {"schools": "standard_error", "spondylitis": "trials"}.items():
        rows = pd.read_csv(data_file(f"summaries/{name}.csv"))
        X, y, task = rows.iloc[:, 2:], rows["label"], rows["task"]
        roles = {"task": task, part: X.columns[0]}
        prior = hbprior.learn_prior(X, y, **roles)
        sampled = hierarchical.sample(X, y, **roles, **SAME_HYPERPRIOR, folds=0, n_jobs=1)
        mean, spread = (np.ravel(sampled.idata.posterior[site]) for site in ("mu", "sigma"))
        new_task = np.random.default_rng(0).normal(mean, spread, (10, len(mean)))
        new_task = special.expit(new_task) if part == "trials" else new_task

        ours = prior.effects().filter(regex="low|high").to_numpy().reshape(2, 2).tolist()
        ours.append(np.quantile(prior.draws(X[:1], n=100_000, of="mean"), [0.05, 0.95]))
        theirs = {"the mean": mean, "the spread": spread, "a new task": new_task}
        for (of, draws), ends in zip(theirs.items(), ours, strict=True):
            exact = np.quantile(draws, [0.05, 0.95])
            lines.append([name, of, *ends, *exact, np.abs(ends - exact).max() / np.ptp(exact)])
    columns = ["table", "of", "low", "high", "sampled low", "sampled high", "gap over width"]
    publish("few-tasks-sampled", pd.DataFrame(lines, columns=columns))
