"""Thirteen real tables of every outcome, against a linear mixed model and against boosted trees.

Three folds over tasks. Each episode fits on the first 0, 2 and 8 of eight random rows of a held-out
task, and tests on up to 100 others.
"""

import time
import warnings
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

import hbprior
from experiments import grouped_peers
from experiments.common import publish, remembered, table
from experiments.grouped_peers import SIZES, Episode, loss_of
from hbprior.inference.labelled import Labelled
from hbprior.inference.predictive import Predictive
from hbprior.inference.updating import fit_encoded

YES_NO = "flights", "churn", "swings", "crashes", "train", "lectures"
OUTCOMES = dict.fromkeys((*YES_NO, "cracker"), "classes")
OUTCOMES |= dict.fromkeys(("exam", "ames", "remifentanil", "hotel"), "number")
OUTCOMES |= dict.fromkeys(("stays", "homeruns"), "count")
FOLDS, EPISODES = 3, 400


class Fold(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    task: np.ndarray
    old: np.ndarray
    episodes: list[Episode]


def grouped_table(name: str) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    X, y, task = table(name)
    X = X.assign(log_ab=np.log(X["ab"])) if name == "homeruns" else X
    labels = pd.factorize(y, sort=True)[0] if OUTCOMES[name] == "classes" else y.to_numpy(float)
    return X, labels, pd.factorize(task)[0]


def fold_of(name: str, fold: int) -> Fold:
    X, y, task = grouped_table(name)
    dealt = np.random.default_rng(0).permutation(task.max() + 1) % FOLDS
    held_out = np.flatnonzero((dealt == fold) & (np.bincount(task) >= 12))
    rng, repeats = np.random.default_rng(fold), max(round(EPISODES / FOLDS / len(held_out)), 1)
    orders = [rng.permutation(np.flatnonzero(task == each)) for each in held_out.repeat(repeats)]
    return Fold(X, y, task, dealt[task] != fold, [Episode(it[:8], it[8:108]) for it in orders])


def ours(name: str, fold: int) -> Iterator[dict]:
    (X, y, task, old, episodes), outcome = fold_of(name, fold), OUTCOMES[name]
    started = time.perf_counter()
    prior = hbprior.learn_prior(X[old], y[old], task=task[old], outcome=outcome, labels="shared")
    taken = time.perf_counter() - started
    with warnings.catch_warnings(action="ignore"):
        rows = prior.layout.encode(prior.layout.accept(X))
    train = np.array([each.train for each in episodes])
    test = np.concatenate([each.test for each in episodes])
    episode = np.repeat(np.arange(len(episodes)), [len(each.test) for each in episodes])
    for size in SIZES:
        first, owner = train[:, :size].ravel(), np.arange(len(episodes)).repeat(size)
        many = fit_encoded(prior, Labelled.of(rows[first], y[first]), owner, len(episodes))
        expected = many.apply_encoded(Predictive.expected, rows[test], episode, None)
        if outcome != "classes":
            interval = partial(Predictive.interval, level=0.9)
            low, high = many.apply_encoded(interval, rows[test], episode, None).T
        for own in pd.Series(test).groupby(episode).indices.values():
            line = {"table": name, "labels": size, "seconds": taken}
            line["loss"] = loss_of(outcome, expected[own], truth := y[test[own]])
            if outcome != "classes":
                line["covered"] = np.mean((low[own] <= truth) & (truth <= high[own]))
            yield line | {"trees": "trees" in prior.layout}


@remembered
def peer_losses(name: str, fold: int) -> pd.DataFrame:
    found = grouped_peers.losses(OUTCOMES[name], *fold_of(name, fold))
    return pd.DataFrame(found).assign(table=name)


def _ours(name: str, fold: int) -> pd.DataFrame:
    return pd.DataFrame(ours(name, fold))


def compare(names: list[str]) -> pd.DataFrame:
    cases, cell = [(name, fold) for name in names for fold in range(FOLDS)], ["table", "labels"]
    theirs = pd.concat(Parallel(2)(delayed(peer_losses)(*case) for case in cases))
    totals = theirs.groupby([*cell, "peer", "setting"])[["total", "episodes"]].sum()
    best = (totals["total"] / totals["episodes"]).groupby([*cell, "peer"]).min().unstack()
    found = pd.concat(Parallel(2)(delayed(_ours)(*case) for case in cases))
    found = (
        found.groupby(cell, sort=False).mean().rename(columns={"trees": "kept trees"}).join(best)
    )
    return found.assign(ratio=found["loss"] / best.min(axis=1)).reset_index()


def new_tasks() -> None:
    found = compare(list(OUTCOMES))
    is_yes_no = found["table"].isin(YES_NO).map({True: "yes/no tables", False: "the others"})
    means = found.groupby(is_yes_no)["ratio"].agg(stats.gmean).reset_index()
    publish("grouped", pd.concat([found.drop(columns="seconds"), means]))
