"""One model of many tasks: its loss on real tables, and its speed on simulated ones."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats
from threadpoolctl import threadpool_limits

import hbprior
from experiments import grouped, grouped_peers
from experiments.common import TABLES, logistic_regression, peak_gb, publish, remembered, table
from experiments.grouped_peers import ROUNDS, expected_of, loss_of, tree_settings
from experiments.speed import apart, in_turns, report

OUTCOMES = dict.fromkeys(TABLES, "classes") | grouped.OUTCOMES


def halves(name: str) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """The last is whether each row is in the random half of its task that is trained on."""
    if name in TABLES:
        X, y, task = table(name)
        y, task = pd.factorize(y, sort=True)[0], pd.factorize(task)[0]
    else:
        X, y, task = grouped.grouped_table(name)
    shuffled = pd.Series(np.random.default_rng(0).random(len(y)))
    return X, y, task, (shuffled.groupby(task).rank() % 2 == 1).to_numpy()


def _peers(name: str) -> Iterator[tuple[str, float]]:
    (X, y, task, known), outcome = halves(name), OUTCOMES[name]
    X, scale = grouped_peers.for_trees(X), y[known].std() if outcome == "number" else 1
    y = (y - y[known].mean()) / scale if outcome == "number" else y
    with_task = X.assign(task=pd.Categorical(task))
    for leaves in (4, 16):
        settings = tree_settings(outcome, y, leaves)
        # By default a category needs 100 rows to count, which few of these tasks have.
        for small in ({}, {"min_data_per_group": 5, "cat_smooth": 2}):
            data = lightgbm.Dataset(with_task[known], y[known])
            plain = lightgbm.train(settings | small, data, ROUNDS[-1])
            for rounds in ROUNDS:
                scores = plain.predict(
                    with_task[~known], num_iteration=rounds, raw_score=True, num_threads=1
                )
                expected = expected_of(outcome, scores.reshape(len(scores), -1))
                yield "LightGBM", scale**2 * loss_of(outcome, expected, y[~known])
        for rounds in ROUNDS[1:]:
            mixed = grouped_peers.mixed_trees(
                outcome, X[known], y[known], task[known], leaves, rounds
            )
            if mixed:
                expected = mixed.predict(X[~known], group_data_pred=task[~known])["response_mean"]
                expected = np.c_[1 - expected, expected] if outcome == "classes" else expected
                yield "GPBoost", scale**2 * loss_of(outcome, expected, y[~known])


@remembered
def peers_on_halves(name: str) -> pd.Series:
    return pd.DataFrame(_peers(name)).groupby(0)[1].min()


def model_for(outcome: str) -> hbprior.MultiTaskClassifier | hbprior.MultiTaskRegressor:
    if outcome == "classes":
        return hbprior.MultiTaskClassifier()
    return hbprior.MultiTaskRegressor(outcome=outcome)


def _line(name: str) -> dict:
    (X, y, task, known), outcome = halves(name), OUTCOMES[name]
    X, model = X.assign(task=task), model_for(outcome)
    with warnings.catch_warnings(action="ignore"):
        model.fit(X[known], y[known])
        expected = (model.predict_proba if outcome == "classes" else model.predict)(X[~known])
    ours, theirs = loss_of(outcome, expected, y[~known]), peers_on_halves(name)
    return {"table": name, **theirs, "hbprior": ours, "ratio": ours / theirs.min()}


def real_tables() -> None:
    found = pd.DataFrame(Parallel(2)(map(delayed(_line), OUTCOMES)))
    mean = pd.DataFrame([{"table": "geometric mean", "ratio": stats.gmean(found["ratio"])}])
    publish("many-tasks", pd.concat([found, mean]))


def simulated(sizes: np.ndarray, seed: int = 1) -> tuple[pd.DataFrame, np.ndarray]:
    rng, task = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    weights = np.linspace(-1, 1, 10) + rng.normal(0, 0.3, (len(sizes), 10))
    X = rng.normal(size=(len(task), 10))
    y = rng.random(len(task)) < special.expit(np.einsum("ij,ij->i", X, weights[task]))
    return pd.DataFrame(X).add_prefix("x").assign(task=task), y


def _model() -> hbprior.MultiTaskClassifier:
    X, y = simulated(np.full(100, 50), seed=0)
    return hbprior.MultiTaskClassifier(hbprior.learn_prior(X, y, task=X.pop("task")))


def _fit_and_predict(model: hbprior.MultiTaskClassifier, sizes: np.ndarray) -> float:
    X, y = simulated(sizes)
    return in_turns(3, lambda: model.fit(X, y).predict_proba(X))[0]


def _a_million_rows() -> tuple[float, float, float]:
    model = _model().fit(*simulated(np.full(10_000, 10)))
    X = simulated(np.full(10_000, 100))[0].sample(frac=1, random_state=0)
    one, rows = model[0], X.drop(columns="task")
    mixed, single = in_turns(3, lambda: model.predict_proba(X), lambda: one.predict_proba(rows))
    return mixed, single, peak_gb()


def speed() -> None:
    warnings.simplefilter("ignore", hbprior.HbpriorWarning)
    mixed_rows, one_task, peak = apart(_a_million_rows)  # first, since a child inherits the peak
    model, (X, y) = _model(), simulated(np.full(10_000, 10))
    [first] = in_turns(1, lambda: model.fit(X, y).predict_proba(X))
    each = zip(
        np.split(X.drop(columns="task").to_numpy(), 10_000), np.split(y, 10_000), strict=True
    )
    mixed = [(rows, labels) for rows, labels in each if labels.any() and not labels.all()]
    with threadpool_limits(1):  # which is faster for such small fits
        [tenth] = in_turns(
            1, lambda: [logistic_regression(1).fit(*it).predict_proba(it[0]) for it in mixed[::10]]
        )
    loop = 10 * tenth
    small = _fit_and_predict(model, np.full(10_000, 10))
    tiny, huge = np.full(5000, 3), np.array([100_000])
    both, *parts = (_fit_and_predict(model, it) for it in (np.append(tiny, huge), tiny, huge))
    lines = [
        ("Fit and predict 10,000 tasks of 10 rows", small, "a scikit-learn loop", loop),
        ("The same, with compilation", first, "a scikit-learn loop", loop),
        ("A task of 100,000 rows among 5,000 of 3", both, "the two apart", sum(parts)),
        (
            f"Predict a million rows of 10,000 tasks, in {peak:.1f} GB",
            mixed_rows,
            "one task",
            one_task,
        ),
    ]
    report("many-tasks", lines)


def _a_million_tasks() -> tuple[float, float, float, float]:
    warnings.simplefilter("ignore", hbprior.HbpriorWarning)
    prior = _model().prior

    def fitting(n_tasks: int) -> Callable[[], object]:
        X, y = simulated(np.full(n_tasks, 5))
        return lambda: hbprior.MultiTaskClassifier(prior).fit(X, y)

    small, medium = in_turns(3, fitting(10_000), fitting(100_000))
    return small, medium, *in_turns(1, fitting(1_000_000)), peak_gb()


def a_million_tasks() -> None:
    small, medium, large, peak = apart(_a_million_tasks)
    lines = [
        ("Fit 100,000 tasks of 5 rows", medium, "10,000 tasks", small),
        (f"Fit a million, in {peak:.1f} GB with the data", large, "100,000 tasks", medium),
    ]
    report("a-million-tasks", lines)


def explaining() -> None:
    warnings.simplefilter("ignore", hbprior.HbpriorWarning)
    X, y, task = table("churn")
    cases = {
        "10,000 tasks of 10 rows": (_model(), *simulated(np.full(10_000, 10))),
        "churn, with trees": (hbprior.MultiTaskClassifier(), X.assign(task=task), y),
    }
    lines = []
    for name, (model, X, y) in cases.items():
        methods = model.fit(X, y).predict_proba, model.predict_interval, model.explain
        plain, interval, explained = in_turns(5, *(partial(each, X) for each in methods))
        lines.append((f"`predict_interval` on {name}", interval, "`predict_proba`", plain))
        lines.append(("`explain` on the same", explained, "`predict_interval`", interval))
    report("explaining", lines)
