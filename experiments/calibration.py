"""Whether 90% intervals hold a known truth, for every outcome under every structure.

Each table is simulated: 40 tasks of 24 rows are fitted with default settings. As many further rows
of those tasks are predicted, and of 20 tasks that the model has not seen.
"""

import warnings
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import hbprior
from experiments.common import publish

OUTCOMES = "number", "yes/no", "classes", "count", "amount", "successes", "estimate", "duration"
CONTINUOUS = "number", "estimate", "duration"
STRUCTURES = {
    "none": {},
    "nested": {"groups": ["region"]},
    "crossed": {"groups": ["item"]},
    "time": {"time": "week"},
    "both": {"time": "week", "groups": ["region", "item"]},
}
N_TASKS, N_UNSEEN, N_ROWS, N_REGIONS, N_ITEMS, N_WEEKS = 40, 20, 24, 12, 25, 16
N_TABLES = 4
_TRIALS, _ERROR, _FOLLOW_UP = 20, 0.7, 4.0


class Truth(NamedTuple):
    """For each score: tasks' `levels`, `slopes` and weekly `drift`, and rows' `shared` part."""

    levels: np.ndarray
    slopes: np.ndarray
    drift: np.ndarray
    shared: np.ndarray

    def scores(self, X: pd.DataFrame) -> np.ndarray:
        task = X["task"].to_numpy()
        lasting = self.levels[task] + self.slopes[task] * X[["x"]].to_numpy()
        return lasting + self.drift[X.get("week", 0), task] + self.shared[X.index]


def _paths(count: int, n_scores: int, rng: np.random.Generator) -> np.ndarray:
    """(weeks, paths, scores), each with a deviation of 1 and a half-life of three weeks."""
    paths = rng.normal(size=(N_WEEKS, count, n_scores))
    for week in range(1, N_WEEKS):
        paths[week] = 0.8 * paths[week - 1] + 0.6 * paths[week]
    return paths


def simulate(structure: str, n_scores: int, rng: np.random.Generator) -> tuple[pd.DataFrame, Truth]:
    n_tasks, roles = N_TASKS + N_UNSEEN, STRUCTURES[structure]
    task = np.arange(n_tasks).repeat(2 * N_ROWS)
    X = pd.DataFrame({"task": task, "x": rng.normal(size=len(task))})
    shared, drift = np.zeros((len(task), n_scores)), np.zeros((N_WEEKS, n_tasks, n_scores))
    if "region" in roles.get("groups", ()):
        X["region"] = task % N_REGIONS
        shared += rng.normal(0, 0.6, (N_REGIONS, n_scores))[X["region"]]
    if "item" in roles.get("groups", ()):
        X["item"] = rng.integers(N_ITEMS, size=len(task))
        shared += rng.normal(0, 0.6, (N_ITEMS, n_scores))[X["item"]]
    if "time" in roles:
        X["week"], paths = rng.integers(N_WEEKS, size=len(task)), _paths(n_tasks + 1, n_scores, rng)
        shared, drift = shared + 0.6 * paths[X["week"], -1], 0.6 * paths
    levels, slopes = rng.normal(0, 0.7, (2, n_tasks, n_scores)) * [[[1]], [[0.6]]]
    return X, Truth(levels, slopes + 0.5 * np.linspace(1, -1, n_scores), drift, shared)


def true_means(outcome: str, scores: np.ndarray) -> np.ndarray:
    """(rows, columns), with a column for each of more than two classes."""
    if outcome == "classes":
        return special.softmax(scores, axis=1)
    if outcome in ("yes/no", "successes"):
        return special.expit(scores)
    return {"count": np.exp(scores), "amount": np.exp(scores), "duration": np.exp(-scores)}.get(
        outcome, scores
    )


def labels_of(outcome: str, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if outcome == "classes":
        return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    mean = true_means(outcome, scores)[:, 0]
    return {
        "number": lambda: rng.normal(mean, _ERROR),
        "estimate": lambda: rng.normal(mean, _ERROR),
        "yes/no": lambda: 1 * (rng.random(len(mean)) < mean),
        "count": lambda: rng.poisson(rng.gamma(5, mean / 5)),
        "amount": lambda: rng.gamma(rng.poisson(2 * mean**0.5)) * mean**0.5 / 2,  # a power of 1.5
        "successes": lambda: rng.binomial(_TRIALS, mean),
        "duration": lambda: rng.exponential(mean),
    }[outcome]()


def fitted(
    outcome: str, structure: str, X: pd.DataFrame, y: np.ndarray
) -> hbprior.MultiTaskRegressor:
    roles = STRUCTURES[structure]
    if outcome in ("yes/no", "classes"):
        return hbprior.MultiTaskClassifier(**roles).fit(X, y)
    if outcome == "duration":
        X, y = X.assign(part=y < _FOLLOW_UP), y.clip(max=_FOLLOW_UP)
    part = {"successes": "trials", "estimate": "standard_error", "duration": "event"}.get(outcome)
    options = {"outcome": outcome.replace("estimate", "number")} | ({part: "part"} if part else {})
    return hbprior.MultiTaskRegressor(**roles, **options).fit(X, y)


def _held(low: object, high: object, truth: np.ndarray, is_whole: bool = False) -> float:
    """A whole number on an end is half inside, or no right interval would hold only 90%."""
    low, high = (np.reshape(end, truth.shape) for end in (low, high))
    inside = (low <= truth) & (truth <= high)
    return np.mean((inside + 1.0 * ((low < truth) & (truth < high))) / 2 if is_whole else inside)


def coverages(outcome: str, structure: str, seed: int) -> dict[str, float]:
    """The share of each kind of 90% interval that holds its truth, in one table."""
    rng = np.random.default_rng([seed, OUTCOMES.index(outcome), [*STRUCTURES].index(structure)])
    X, truth = simulate(structure, 3 if outcome == "classes" else 1, rng)
    if outcome in ("successes", "estimate"):
        X["part"] = _TRIALS if outcome == "successes" else _ERROR
    y, is_known = labels_of(outcome, truth.scores(X), rng), X["task"] < N_TASKS
    is_fitted = is_known & (X.index % 2 == 0)
    with warnings.catch_warnings(action="ignore"):
        model = fitted(outcome, structure, X[is_fitted], y[is_fitted])
        later = X[X.index % 2 == 1]
        shares = _of_rows(model, outcome, later[is_known[later.index]], y, truth)
        shares |= _of_tasks(model, outcome, X[is_fitted], truth)
        for tasks, rows in later.groupby(np.where(is_known[later.index], "known", "unseen")):
            sums = _of_sums(model, outcome, rows, y, truth)
            shares |= {f"{name}, {tasks}": share for name, share in sums.items()}
    return shares


def _of_rows(model: object, outcome: str, X: pd.DataFrame, y: np.ndarray, truth: Truth) -> dict:
    means, y = true_means(outcome, truth.scores(X)), y[X.index]
    shares = {"means": _held(*np.quantile(model.draws(X, of="mean"), [0.05, 0.95], axis=0), means)}
    if outcome == "estimate":  # its interval is of the true value, and its draws of a new estimate
        shares["labels"] = _held(*np.quantile(model.draws(X), [0.05, 0.95], axis=0), y)
    elif outcome in CONTINUOUS:
        shares["labels"] = _held(*model.predict_interval(X).T, y)
    return shares


def _of_tasks(model: object, outcome: str, X: pd.DataFrame, truth: Truth) -> dict:
    weights = np.stack([truth.slopes, truth.levels], axis=1)[:N_TASKS]  # (tasks, weights, scores)
    weights = weights - weights.mean(axis=2, keepdims=True) * (outcome == "classes")
    effects = model.task_effects().query("feature in ('x', '(intercept)')")
    if outcome == "duration":  # the baseline hazard takes the levels' mean
        effects, weights = effects.query("feature == 'x'"), weights[:, :1]

    ranking = model.ranking().sort_values([*["class"] * (outcome == "classes"), "task"])
    expected = [
        true_means(outcome, truth.scores(X.assign(task=task))).mean(axis=0)
        for task in range(N_TASKS)
    ]
    ranks = pd.DataFrame(expected).rank(ascending=False).to_numpy().T
    return {
        "effects": _held(effects["low"], effects["high"], weights),
        "ranks": _held(ranking["rank_low"], ranking["rank_high"], ranks, is_whole=True),
    }


def _of_sums(model: object, outcome: str, X: pd.DataFrame, y: np.ndarray, truth: Truth) -> dict:
    y, task, is_class = y[X.index], X["task"].to_numpy(), outcome in ("yes/no", "classes")
    totals = model.totals(X, by="task")
    real = pd.DataFrame(np.eye(len(model.classes_))[y] if is_class else y).groupby(task).sum()
    is_whole = is_class or outcome in ("count", "successes")

    raised = X.assign(x=X["x"] + 0.5)
    differences = model.compare(X, raised, by="task")
    gaps = true_means(outcome, truth.scores(raised)) - true_means(outcome, truth.scores(X))
    gaps = pd.DataFrame(gaps).groupby(task).mean().to_numpy()
    return {
        "totals": _held(totals["low"], totals["high"], real.to_numpy(), is_whole),
        "differences": _held(differences["low"], differences["high"], gaps),
    }


def grid() -> None:
    cases = [*product(OUTCOMES, STRUCTURES, range(N_TABLES))]
    shares = pd.DataFrame(Parallel(2)(delayed(coverages)(*case) for case in cases))
    cells = pd.DataFrame(cases, columns=["outcome", "structure", "seed"]).drop(columns="seed")
    publish("calibration", cells.join(shares).groupby([*cells], sort=False).mean().reset_index())
