"""Whether `assess`, `doubts` and `progress` tell the truth, on the tasks of any label."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed

from experiments.any_label import gates_without
from experiments.common import CACHE, publish, run
from experiments.gate import with_gate
from experiments.label_kinds import ANY, Task, all_tasks
from hbprior import generic_prior
from hbprior.estimators.assessing import assess
from hbprior.estimators.progress import likely_gain
from hbprior.estimators.suggest import most_telling
from hbprior.families.classes import family_of
from hbprior.inference.fitted import Fitted
from hbprior.inference.labelled import Labelled
from hbprior.inference.left_out import doubts
from hbprior.inference.single import fit
from hbprior.learning.text.gate import Gate

SIZES, RUNS, FLIPPED = (30, 60, 100), 4, 5
_CANDIDATES = 500


class Trial:
    """One task, encoded once."""

    def __init__(self, task: Task, gate: Gate) -> None:
        with warnings.catch_warnings(action="ignore"):
            prior = with_gate(generic_prior(), gate).adapt(task.text[task.pool])
        self.task, self._family = task, family_of(len(task.classes))
        self._prior = replace(prior, schema=replace(prior.schema, classes=tuple(task.classes)))
        self.pool, self.test = (prior.layout.encode(task.text[it]) for it in (task.pool, task.test))

    def fitted(self, rows: np.ndarray, y: np.ndarray | None = None) -> Fitted:
        if not len(rows):
            return Fitted.without_labels(self._prior, self._family)
        labels = self.task.y[rows] if y is None else y
        return fit(self._prior, Labelled.of(self.pool[rows], labels), self._family)

    def ten_more(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        left = rng.permutation(np.setdiff1d(self.task.pool, rows))[:_CANDIDATES]
        return np.append(rows, left[most_telling(self.fitted(rows), self.pool[left], None, 10)])

    def log_loss(self, rows: np.ndarray) -> float:
        p, y = self.fitted(rows).expected(self.test), self.task.y[self.task.test]
        return -np.log(p[np.arange(len(y)), y]).mean()


@Memory(CACHE, verbose=0).cache
def _suggested(number: int, gate: Gate) -> list[np.ndarray]:
    trial, runs = Trial(all_tasks()[number], gate), []
    for rng in np.random.default_rng(number).spawn(RUNS):
        rows = np.empty(0, dtype=int)
        while len(rows) < max(SIZES):
            rows = trial.ten_more(rows, rng)
        runs.append(rows)
    return runs


def _assessed(trial: Trial, rows: np.ndarray) -> dict:
    fitted, y = trial.fitted(rows), trial.task.y[trial.task.test]
    table, is_typical = assess(fitted, p := fitted.expected(trial.test))
    truth = np.append(np.mean(p.argmax(axis=1) == y), np.bincount(y, minlength=p.shape[1]) / len(y))
    holds = ((table["low"] <= truth) & (truth <= table["high"])).to_numpy()
    low, high = table.loc["accuracy", ["low", "high"]]
    held = {"accuracy held": holds[0], "shares held": holds[1:].mean()}
    return held | {"width for accuracy": high - low, "warned": not is_typical}


def _intervals(number: int, gate: Gate) -> list[dict]:
    trial, rng = Trial(task := all_tasks()[number], gate), np.random.default_rng(number)
    at_random = [rng.permutation(task.pool) for _ in range(2 * RUNS)]
    return [
        {"task": task.name, "chosen": chosen, "labels": size, **_assessed(trial, rows[:size])}
        for chosen, runs in {"at random": at_random, "by suggest": _suggested(number, gate)}.items()
        for rows in runs
        for size in SIZES
    ]


def _over_tasks(work: object) -> pd.DataFrame:
    gates, tasks = gates_without(), enumerate(all_tasks())
    parts = Parallel(-1)(delayed(work)(k, gates[it.corpus]) for k, it in tasks if it.kind == ANY)
    return pd.DataFrame([line for part in parts for line in part])


def intervals() -> None:
    table = _over_tasks(_intervals)
    means = table.drop(columns="task").groupby(["chosen", "labels"]).mean()
    worst = table.groupby(["chosen", "task"])["accuracy held"].mean().groupby("chosen").min()
    publish("assess", means.join(worst.rename("worst task")).reset_index())


def _flips(number: int, gate: Gate) -> list[dict]:
    trial, rng = Trial(task := all_tasks()[number], gate), np.random.default_rng(number)

    def one() -> Iterator[float]:
        rows, n_classes = rng.permutation(task.pool)[:100], len(task.classes)
        y = task.y[rows].copy()
        y[:FLIPPED] = (y[:FLIPPED] + rng.integers(1, n_classes, FLIPPED)) % n_classes
        yield (doubts(trial.fitted(rows, y), 10)["row"] < FLIPPED).sum() / FLIPPED
        yield np.mean(trial.fitted(rows).expected(trial.test).argmax(axis=1) == task.y[task.test])

    caught, accuracy = np.mean([[*one()] for _ in range(8)], axis=0)
    return [{"task": task.name, "accuracy": accuracy, "flips among ten doubts": caught}]


def flipped() -> None:
    publish("doubts", _over_tasks(_flips).sort_values("accuracy"))


def _gains(number: int, gate: Gate) -> list[dict]:
    trial, rng = Trial(task := all_tasks()[number], gate), np.random.default_rng(number)
    runs, lines = _suggested(number, gate), []
    for size in (20, 80):
        rows = runs[0][:size]
        said = likely_gain(trial.fitted(rows), trial.pool[:_CANDIDATES], None, rng)
        real = np.mean([trial.log_loss(it[:size]) - trial.log_loss(it[: size + 10]) for it in runs])
        lines.append({"task": task.name, "labels": size, "forecast": said.gain, "real": real})
    return lines


def gains() -> None:
    table = _over_tasks(_gains)
    publish("progress", table)
    print(table.groupby("labels")[["forecast", "real"]].mean())
    print("Rank correlation:", table["forecast"].corr(table["real"], method="spearman"))


if __name__ == "__main__":
    run(__doc__, intervals, flipped, gains)
