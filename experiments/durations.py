"""Times to an event, against a Cox model with Breslow's baseline and a gamma frailty.

The episodes are those of `grouped`. Time is cut at the quintiles of the old tasks' event times. An
event scores the log loss of its fifth, and a censored row that of passing the last cut before it.
"""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import optimize, stats

import hbprior
from experiments.common import publish, table
from experiments.grouped import EPISODES, FOLDS
from experiments.grouped_peers import SIZES, Episode

TABLES = "herds", "gastric", "bladder"
FRAILTY_VARIANCES, RIDGES = (0.003, 0.01, 0.03, 0.1, 0.2, 0.4), (0.1, 10, 100)


def durations(name: str) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Bladder has two kinds of event, of which either counts."""
    X, y, task = table(name)
    return X.assign(event=(X["event"] > 0).astype(int)), y, task


def losses(
    survival: np.ndarray, cuts: np.ndarray, time: np.ndarray, event: np.ndarray
) -> np.ndarray:
    curve, rows = np.c_[np.ones(len(time)), survival, np.zeros(len(time))], np.arange(len(time))
    fifth = cuts.searchsorted(time)
    return -np.log(curve[rows, fifth] - event * curve[rows, fifth + 1])


def frailty_model(
    rows: np.ndarray,
    time: np.ndarray,
    event: np.ndarray,
    task: np.ndarray,
    variance: float,
    ridge: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By EM: the slopes, the distinct times, and Breslow's cumulative hazard after each."""
    times, position = np.unique(time, return_inverse=True)
    deaths, slopes, frailty = (
        np.bincount(position, event),
        np.zeros(rows.shape[1]),
        np.ones(task.max() + 1),
    )

    def steps(risk: np.ndarray) -> np.ndarray:
        return deaths / np.bincount(position, risk)[::-1].cumsum()[::-1]

    def partial_likelihood(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        each = steps(risk := frailty[task] * np.exp(rows @ slopes))
        value = (
            event @ (rows @ slopes + np.log(each[position] + 1e-300)) - ridge * slopes @ slopes / 2
        )
        return -value, ridge * slopes - (event - risk * each.cumsum()[position]) @ rows

    for _ in range(20):
        slopes = optimize.minimize(partial_likelihood, slopes, jac=True, method="L-BFGS-B").x
        cumulative = steps(frailty[task] * np.exp(rows @ slopes)).cumsum()
        expected = np.bincount(task, np.exp(rows @ slopes) * cumulative[position])
        frailty = (1 / variance + np.bincount(task, event)) / (1 / variance + expected)
        frailty /= frailty[np.unique(task)].mean()
    return slopes, times, cumulative


def episodes_of(task: np.ndarray, fold: int) -> tuple[np.ndarray, list[Episode]]:
    dealt = np.random.default_rng(0).permutation(task.max() + 1) % FOLDS
    held_out = np.flatnonzero((dealt == fold) & (np.bincount(task) >= 12))
    rng, repeats = np.random.default_rng(fold), max(round(EPISODES / FOLDS / len(held_out)), 1)
    orders = [rng.permutation(np.flatnonzero(task == each)) for each in held_out.repeat(repeats)]
    return dealt[task] != fold, [Episode(it[:8], it[8:108]) for it in orders]


def fold_losses(name: str, fold: int) -> Iterator[dict]:
    X, y, task = durations(name)
    time, event, task = y.to_numpy(float), X["event"].to_numpy(), pd.factorize(task)[0]
    old, episodes = episodes_of(task, fold)
    cuts = np.quantile(time[old & (event == 1)], [0.2, 0.4, 0.6, 0.8])
    train, test = (
        np.array([it.train for it in episodes]),
        np.concatenate([it.test for it in episodes]),
    )
    sizes = np.array([len(each.test) for each in episodes])
    owner = np.arange(len(sizes)).repeat(sizes)

    def line(model: str, setting: object, size: int, survival: np.ndarray) -> dict:
        total = (losses(survival, cuts, time[test], event[test]) / sizes[owner]).sum()
        found = {"table": name, "labels": size, "model": model, "setting": str(setting)}
        return found | {"total": total, "episodes": len(sizes)}

    features = X.drop(columns="event")
    rows = ((features - features[old].mean()) / features[old].std()).fillna(0).to_numpy()
    for setting in ((variance, ridge) for variance in FRAILTY_VARIANCES for ridge in RIDGES):
        slopes, times, cumulative = frailty_model(
            rows[old], time[old], event[old], task[old], *setting
        )
        risk, cumulative = np.exp(rows @ slopes), np.append(0, cumulative)
        expected = risk * cumulative[times.searchsorted(time, side="right")]
        at_cuts = np.outer(risk[test], cumulative[times.searchsorted(cuts, side="right")])
        for size in SIZES:
            shape, rate = (
                (1 / setting[0] + it[train[:, :size]].sum(axis=1))[owner, None]
                for it in (event, expected)
            )
            yield line("frailty model", setting, size, (1 + at_cuts / rate) ** -shape)

    prior = hbprior.learn_prior(
        X[old], time[old], task=task[old], outcome="duration", event="event"
    )
    for size in SIZES:
        model, first, asked = prior, train[:, :size].ravel(), X.iloc[test]
        with warnings.catch_warnings(action="ignore"):
            if size:
                labelled = X.iloc[first].assign(task=np.arange(len(train)).repeat(size))
                model, asked = (
                    hbprior.MultiTaskRegressor(prior).fit(labelled, time[first]),
                    asked.assign(task=owner),
                )
            survival = model.predict_survival(asked, cuts)
        yield line("hbprior", "", size, survival)


def new_tasks() -> None:
    found = pd.DataFrame(
        it for name in TABLES for fold in range(FOLDS) for it in fold_losses(name, fold)
    )
    totals = found.groupby(["table", "labels", "model", "setting"], sort=False).sum()
    best = (
        (totals["total"] / totals["episodes"]).groupby(level=[0, 1, 2], sort=False).min().unstack()
    )
    best = best.assign(ratio=best["hbprior"] / best["frailty model"]).reset_index()
    publish(
        "durations",
        pd.concat([best, pd.DataFrame([{"table": "all", "ratio": stats.gmean(best["ratio"])}])]),
    )


def events() -> None:
    """In sample, the cumulative hazards at the rows' own times should add up to the events."""
    lines = []
    for name in TABLES:
        X, y, task = durations(name)
        model = hbprior.MultiTaskRegressor(outcome="duration", event="event").fit(
            X := X.assign(task=task), y
        )
        own = (
            model.predict_survival(X.iloc[rows], [time])
            for time, rows in y.groupby(y).indices.items()
        )
        expected = -sum(np.log(each).sum() for each in own)
        lines.append(
            {
                "table": name,
                "events": X["event"].sum(),
                "expected over seen": expected / X["event"].sum(),
            }
        )
    publish("durations-events", pd.DataFrame(lines))
