"""Predicting later rows: hbprior fitted once and then updated, against peers refitted on lags."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats

import hbprior
from experiments.common import publish, remembered, seconds, table
from experiments.grouped_peers import expected_of, for_linear, linear_scores, loss_of, tree_settings
from experiments.speed import report

HALF_LIVES, ROUNDS = (0.1, 1, 3, 1000), (40, 80, 150, 300)


class Panel(NamedTuple):
    """A period is so many of the time column's units, or for dates months."""

    outcome: str
    time: str
    period: int
    n_predicted: int


PANELS = {
    "wages": Panel("number", "year", 1, 3),
    "unions": Panel("classes", "year", 1, 3),
    "cigarettes": Panel("number", "year", 1, 4),
    "housing": Panel("count", "month", 3, 4),
    "goals": Panel("count", "date", 6, 4),
    "hotel": Panel("number", "arrival_date", 1, 4),
    "homeruns": Panel("count", "year", 5, 4),
    "visits": Panel("count", "year", 1, 2),
    "fares": Panel("number", "year", 1, 1),
}


def rows_of(name: str) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """The last is each row's period, counted from 0."""
    (X, y, task), panel = table(name), PANELS[name]
    X, time = X.assign(log_ab=np.log(X["ab"])) if name == "homeruns" else X, X[panel.time]
    if not pd.api.types.is_numeric_dtype(time):
        time = 12 * (dates := pd.to_datetime(time)).dt.year + dates.dt.month - 1
    period = np.unique(time // panel.period, return_inverse=True)[1]
    labels = y.to_numpy(int if panel.outcome == "classes" else float)
    return X, labels, pd.factorize(task)[0], period


def predicted_periods(name: str, period: np.ndarray) -> range:
    return range(period.max() + 1 - PANELS[name].n_predicted, period.max() + 1)


def ours(name: str) -> dict:
    (X, y, task, period), (outcome, time, *_) = rows_of(name), PANELS[name]
    model = hbprior.MultiTaskClassifier(time=time)
    model = (
        model if outcome == "classes" else hbprior.MultiTaskRegressor(outcome=outcome, time=time)
    )
    X, (first, *_), found, inside = X.assign(task=task), predicted_periods(name, period), [], []
    with warnings.catch_warnings(action="ignore"):
        model.fit(X[period < first], y[period < first])
        for now in (period == each for each in predicted_periods(name, period)):
            found.append((model.predict_proba if outcome == "classes" else model.predict)(X[now]))
            low, high = model.predict_interval(X[now]).T
            inside.append((low <= y[now]) & (y[now] <= high))
            model.partial_fit(X[now], y[now])
    truth = y[period >= first][np.argsort(period[period >= first], kind="stable")]
    covered = np.nan if outcome == "classes" else np.concatenate(inside).mean()
    loss = loss_of(outcome, np.concatenate(found), truth)
    total = np.concatenate(found).reshape(len(truth), -1)[:, -1].sum() / truth.sum()
    return {"table": name, "hbprior": loss, "covered": covered, "total": total}


def lags(y: np.ndarray, task: np.ndarray, period: np.ndarray) -> pd.DataFrame:
    """From earlier periods only. A task with none gets everyone's mean in the period before."""
    sums, counts = np.zeros((2, period.max() + 1, task.max() + 1))
    np.add.at(sums, (period, task), y)
    np.add.at(counts, (period, task), 1)
    ages = np.arange(len(sums))[:, None] - np.arange(len(sums))
    everyone = np.roll(sums.sum(axis=1) / counts.sum(axis=1), 1)
    everyone[0] = everyone[1]
    found = {"everyone": everyone[period], "rows": ((ages > 0) @ counts)[period, task]}
    for life in HALF_LIVES:
        decay = np.where(ages > 0, 0.5 ** (ages.clip(0) / life), 0)
        total, size = ((decay @ each)[period, task] for each in (sums, counts))
        found[f"average {life}"] = np.where(size > 0, total / size.clip(1e-300), found["everyone"])
    last = np.maximum.accumulate(np.where(counts > 0, np.arange(len(sums))[:, None], -1))
    return pd.DataFrame(found | {"gap": period - np.where(period, last[period - 1, task], -1)})


def _peers(name: str, now: int) -> Iterator[tuple[str, str, np.ndarray]]:
    (X, y, task, period), (outcome, time, *_) = rows_of(name), PANELS[name]
    if not pd.api.types.is_numeric_dtype(X[time]):
        dates = pd.to_datetime(X[time])
        X = X.assign(**{time: (dates - dates.min()).dt.days}, month_name=dates.dt.month_name())
    X, history = (
        X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")),
        lags(y, task, period),
    )
    averages = history.filter(regex="average|everyone")
    if outcome != "number":
        link = (
            special.logit(0.04 + 0.92 * averages)
            if outcome == "classes"
            else np.log(averages + 0.1)
        )
        history = history.assign(**(averages := link))
    old, new, X = (period < now) & (period > 0), period == now, X.join(history)
    for column in averages:
        yield "moving average", column, averages[[column]].to_numpy()[new]
    # From two or three periods, a slope on what only time moves is extrapolated wildly.
    for left_out in ([], [time, "everyone", "rows"]):
        rows = for_linear(X.drop(columns=left_out), old)
        for alpha, scores in linear_scores(outcome, rows, y, old):
            yield "linear on lags", f"{alpha} without {left_out}", scores[new]
    for column in (None, *averages.filter(like="average")):
        start = averages[column].to_numpy() if column else np.zeros(len(y))
        data = lightgbm.Dataset(X[old], y[old], init_score=start[old] if column else None)
        trees = lightgbm.train(tree_settings(outcome, y, 12), data, ROUNDS[-1])
        for rounds in ROUNDS:
            scores = trees.predict(X[new], num_iteration=rounds, raw_score=True, num_threads=1)
            yield "trees on lags", f"{column} {rounds}", (start[new] + scores)[:, None]


@remembered
def peers(name: str) -> pd.Series:
    (_, y, _, period), outcome = rows_of(name), PANELS[name].outcome
    lines = [
        (
            peer,
            setting,
            len(scores),
            len(scores) * loss_of(outcome, expected_of(outcome, scores), y[period == now]),
        )
        for now in predicted_periods(name, period)
        for peer, setting, scores in _peers(name, now)
    ]
    totals = pd.DataFrame(lines).groupby([0, 1]).sum()
    return (totals[3] / totals[2]).groupby(level=0).min()


def _line(name: str) -> dict:
    found, theirs = ours(name), peers(name)
    return {"table": name, **theirs, **found, "ratio": found["hbprior"] / theirs.min()}


def real_panels() -> None:
    found = pd.DataFrame(Parallel(2)(map(delayed(_line), PANELS)))
    others = found[~found["table"].isin(["hotel", "homeruns"])]
    means = {"geometric mean": found, "without hotel and homeruns": others}
    mean = pd.DataFrame(
        {"table": name, "ratio": stats.gmean(lines["ratio"])} for name, lines in means.items()
    )
    publish("later-rows", pd.concat([found, mean]))


def simulated(n_tasks: int, n_periods: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng, (task, week) = np.random.default_rng(0), np.indices((n_tasks, n_periods)).reshape(2, -1)
    x, paths = rng.normal(size=len(task)), rng.normal(0, 0.2, (n_tasks + 1, n_periods)).cumsum(1)
    y = x + rng.normal(size=n_tasks)[task] + paths[task, week] + paths[-1, week]
    return pd.DataFrame({"task": task, "week": week, "x": x}), y + rng.normal(size=len(task))


def speed() -> None:
    warnings.simplefilter("ignore", hbprior.HbpriorWarning)
    model = hbprior.MultiTaskRegressor(time="week", method=hbprior.EmpiricalBayes(trees=False))
    short, long = (seconds(lambda n=n: model.fit(*simulated(100, n))) for n in (50, 500))
    X, y = simulated(10_000, 51)
    past = (X["week"] < 50).to_numpy()
    first = seconds(lambda: model.fit(X[past], y[past]))
    update = seconds(lambda: model.partial_fit(X[~past], y[~past]))
    lines = [
        ("Learn and fit 100 tasks of 500 periods", long, "50 periods", short),
        ("Add a period to 10,000 tasks of 50", update, "learning and fitting those", first),
    ]
    report("later-rows", lines)
