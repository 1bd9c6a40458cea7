"""Whether `assess`, `doubts` and `progress` tell the truth, on the tasks of any label."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from experiments.common import publish, remembered
from experiments.gate import held_out_gates, with_gate
from experiments.label_kinds import ANY, PAIR, Task, all_tasks
from hbprior import PriorClassifier, generic_prior
from hbprior.estimators.assessing import assess
from hbprior.estimators.progress import likely_gain
from hbprior.estimators.routing import Router
from hbprior.estimators.shift import CHANCE_OF_A_SHIFT
from hbprior.estimators.suggest import most_telling
from hbprior.families.classes import family_of
from hbprior.inference.fitted import Fitted
from hbprior.inference.labelled import Labelled
from hbprior.inference.left_out import doubts
from hbprior.inference.runtime import one_off
from hbprior.inference.single import fit
from hbprior.latent.prior import Prior
from hbprior.learning.text.gate import Gate

SIZES, RUNS, FLIPPED = (30, 60, 100), 4, 5
_CANDIDATES = 500
TABLE = "table"
SHIFTED_RUNS, REPEATED_RUNS = 40, 16
SHIFTS = {
    "moved to 10%": (0.1, CHANCE_OF_A_SHIFT),
    "unmoved": (0.5, CHANCE_OF_A_SHIFT),
    "unmoved, same_population": (0.5, 0.0),
}
REPEATS = {"single": (1, 1.0), "three copies": (3, 1.0), "weight five": (1, 5.0)}


class Trial:
    """One task, encoded once."""

    def __init__(self, task: Task, prior: Prior) -> None:
        self.task, self._family = task, family_of(len(task.classes))
        self._prior = replace(prior, schema=replace(prior.schema, classes=tuple(task.classes)))
        self.pool, self.test = (prior.layout.encode(task.text[it]) for it in (task.pool, task.test))

    @classmethod
    def of(cls, task: Task, gate: Gate | None = None) -> "Trial":
        """Text is under the generic prior, with a gate that has not seen it. A table has none."""
        if task.corpus == TABLE:
            return cls(task, PriorClassifier().fit(task.text, task.y).prior_)
        prior = with_gate(generic_prior(), gate or held_out_gates()[task.corpus])
        with warnings.catch_warnings(action="ignore"):
            return cls(task, prior.adapt(task.text[task.pool]))

    def fitted(self, rows: np.ndarray, y: np.ndarray | None = None, weight: float = 1.0) -> Fitted:
        if not len(rows):
            return Fitted.without_labels(self._prior, self._family)
        labels = self.task.y[rows] if y is None else y
        labelled = Labelled(self.pool[rows], labels, np.full(len(rows), weight))
        with one_off():
            return fit(self._prior, labelled, self._family)

    def ten_more(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        left = rng.permutation(np.setdiff1d(self.task.pool, rows))[:_CANDIDATES]
        return np.append(rows, left[most_telling(self.fitted(rows), self.pool[left], None, 10)])

    def log_loss(self, rows: np.ndarray) -> float:
        p, y = self.fitted(rows).expected(self.test), self.task.y[self.task.test]
        return -np.log(p[np.arange(len(y)), y]).mean()


@remembered
def _suggested(number: int, gate: Gate) -> list[np.ndarray]:
    trial, runs = Trial.of(all_tasks()[number], gate), []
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
    trial, rng = Trial.of(task := all_tasks()[number], gate), np.random.default_rng(number)
    at_random = [rng.permutation(task.pool) for _ in range(2 * RUNS)]
    return [
        {"task": task.name, "chosen": chosen, "labels": size, **_assessed(trial, rows[:size])}
        for chosen, runs in {"at random": at_random, "by suggest": _suggested(number, gate)}.items()
        for rows in runs
        for size in SIZES
    ]


def _over_tasks(work: object) -> pd.DataFrame:
    gates, tasks = held_out_gates(), enumerate(all_tasks())
    parts = Parallel(-1)(delayed(work)(k, gates[it.corpus]) for k, it in tasks if it.kind == ANY)
    return pd.DataFrame([line for part in parts for line in part])


def intervals() -> None:
    table = _over_tasks(_intervals)
    means = table.drop(columns="task").groupby(["chosen", "labels"]).mean()
    worst = table.groupby(["chosen", "task"])["accuracy held"].mean().groupby("chosen").min()
    publish("assess", means.join(worst.rename("worst task")).reset_index())


def _at_share(
    y: np.ndarray, rows: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """As many of `rows` as can be kept, with class 1 at that share."""
    no, yes = (rng.permutation(rows[y[rows] == label]) for label in (0, 1))
    size = min(len(no) / (1 - share), len(yes) / share)
    return rng.permutation(np.append(no[: round(size * (1 - share))], yes[: round(size * share)]))


def _simulated_table(name: str, separation: float, width: int = 4) -> Task:
    """Normal columns, of which the first is `separation` higher in class 1."""
    rng = np.random.default_rng(0)
    y, X = rng.integers(2, size=4000), rng.normal(size=(4000, width))
    X[:, 0] += separation * y
    return Task(TABLE, f"simulated table, {name}", ANY, X, y, ["0", "1"])


def _two_class_tasks() -> Iterator[Task]:
    """Each with its classes evened out."""
    named = "reviews, MR", "reviews, books", "reviews, electronics", "tweets, irony", "sms"
    pairs = [task for task in all_tasks() if task.kind == PAIR and task.corpus == "dmoz"]
    for task in [*(task for task in all_tasks() if task.name in named), *pairs[:2]]:
        rows = _at_share(task.y, np.arange(len(task.y)), 0.5, np.random.default_rng(0))
        yield task._replace(text=task.text[rows].reset_index(drop=True), y=task.y[rows])
    for name, separation in {"weak": 0.5, "fair": 1.5, "strong": 3.0}.items():
        yield _simulated_table(name, separation)


def _shifted(task: Task) -> Iterator[dict]:
    trial, rng = Trial.of(task), np.random.default_rng(0)
    y = task.y[task.test]
    for number in range(SHIFTED_RUNS):
        fitted = trial.fitted(rng.permutation(task.pool)[: (40, 100)[number % 2]])
        p, falling = fitted.expected(trial.test), number // 2 % 2
        for case, (share, chance) in SHIFTS.items():
            batch = _at_share(y == falling, np.arange(len(y)), share, rng)
            table = assess(fitted, p[batch], chance).table
            estimate, low, high = table.iloc[1 + falling]
            yield {"task": task.name, "case": case, "estimate": estimate, "width": high - low} | {
                "held": low <= np.mean(y[batch] == falling) <= high,
                "accuracy": np.mean(p.argmax(axis=1) == y),
            }


def shifts() -> None:
    """The share of one class in a later batch, from 40 or 100 labels on a pool where it is half."""
    runs = pd.DataFrame([line for task in _two_class_tasks() for line in _shifted(task)])
    runs = pd.concat([runs, runs.assign(task="all")])
    publish("assess-shifts", runs.groupby(["case", "task"], sort=False).mean().reset_index())


def _repeated(task: Task) -> Iterator[dict]:
    trial, rng = Trial.of(task), np.random.default_rng(0)
    y = task.y[task.test]
    for number in range(REPEATED_RUNS):
        rows = rng.permutation(task.pool)[: (40, 100)[number % 2]]
        for labels, (n_copies, weight) in REPEATS.items():
            fitted = trial.fitted(np.tile(rows, n_copies), weight=weight)
            p = fitted.expected(trial.test)
            is_right = p.argmax(axis=1) == y
            _, low, high = assess(fitted, p).table.loc["accuracy"]
            is_routed = Router(fitted, 0.9).choose(fitted, trial.test) >= 0
            precision = is_right[is_routed].mean() if is_routed.any() else np.nan
            yield {"rows": "tables" if task.corpus == TABLE else "text", "labels": labels} | {
                "accuracy held": low <= is_right.mean() <= high,
                "width": high - low,
                "routed": is_routed.mean(),
                "precision": precision,
                "reached": float(precision >= 0.9) if is_routed.any() else np.nan,
            }


def repeats() -> None:
    """`assess` and `route(precision=0.9)`, with 40 or 100 labels that are copied or weighted."""
    named = "reviews, books", "reviews, MR", "sms", "questions", "dmoz, five classes"
    tasks = [task for task in all_tasks() if task.name in named]
    tasks += [_simulated_table("wide", separation, width=20) for separation in (0.5, 2.0, 3.5)]
    runs = pd.DataFrame([line for task in tasks for line in _repeated(task)])
    groups = runs.groupby(["rows", "labels"], sort=False)
    table = groups.mean().assign(runs=groups.size(), routing=groups["reached"].count())
    publish("repeats", table.reset_index())


def _flips(number: int, gate: Gate) -> list[dict]:
    trial, rng = Trial.of(task := all_tasks()[number], gate), np.random.default_rng(number)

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
    trial, rng = Trial.of(task := all_tasks()[number], gate), np.random.default_rng(number)
    runs, lines = _suggested(number, gate), []
    for size in (20, 80):
        rows = runs[0][:size]
        said = likely_gain(trial.fitted(rows), trial.pool[:_CANDIDATES], None, rng)
        real = np.mean([trial.log_loss(it[:size]) - trial.log_loss(it[: size + 10]) for it in runs])
        lines.append({"task": task.name, "labels": size, "forecast": said.gain, "real": real})
    return lines


def gains() -> None:
    publish("progress", _over_tasks(_gains))
