"""Running priors and baselines on the same episodes, and scoring them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.evaluation.baselines import baseline_logits
from hbprior.evaluation.episodes import Trial
from hbprior.evaluation.metrics import metrics, metrics_in
from hbprior.methods.method import Method, map_tasks
from hbprior.model.fitted import Labelled
from hbprior.model.prior import Prior
from hbprior.model.rows import take
from hbprior.solve.joint import fit_one, with_effects

_BINS = 10


class Results(NamedTuple):
    """`tasks` has a line for each model, label count and task; `bins` holds calibration sums.

    For durations, `survival` holds some test rows' predicted curves, and those rows' positions.
    """

    tasks: pd.DataFrame
    bins: pd.DataFrame
    survival: tuple[tuple[np.ndarray, np.ndarray], ...] = ()


def score_folds(
    tasks: Tasks,
    folds: Sequence[tuple[np.ndarray, list[Trial]]],
    methods: Mapping[str, Method],
    sizes: Sequence[int],
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> Results:
    """Score each method, and each baseline at its best setting for each label count."""

    def score(fold: int, rng: np.random.Generator) -> Results:
        old, trials = folds[fold]
        priors = {name: each.learn(tasks.subset(old), rng, None) for name, each in methods.items()}
        found = score_priors(tasks, old, trials, priors, sizes)
        if not len(times := tasks.family.horizons(tasks.y)):
            return found
        first = next(iter(priors.values()))
        return found._replace(survival=tuple(_survival(first, tasks, it, times) for it in trials))

    parts = map_tasks(score, range(len(folds)), rng, n_jobs, "Testing on held-out tasks")
    bins = pd.concat([part.bins for part in parts])
    bins = bins.groupby(["model", "n_labels", "bin"], as_index=False, sort=True).sum()
    survival = tuple(each for part in parts for each in part.survival)
    return Results(best_settings(pd.concat([part.tasks for part in parts])), bins, survival)


def best_settings(scores: pd.DataFrame) -> pd.DataFrame:
    keys = ["model", "n_labels", "setting"]
    loss, *_ = metrics_in(scores)
    losses = scores.groupby(keys, as_index=False, sort=False)[loss].mean()
    best = losses.loc[losses.groupby(keys[:2], sort=False)[loss].idxmin(), keys]
    return best.merge(scores).drop(columns="setting")


def score_priors(
    tasks: Tasks,
    old: np.ndarray,
    trials: list[Trial],
    priors: Mapping[str, Prior],
    sizes: Sequence[int],
) -> Results:
    """Score priors that were learned on the tasks `old`, and the baselines at every setting."""
    scores, bins = [], []
    for name, prior in priors.items():
        tasks = replace(tasks, family=prior.family)  # whose learned fields give scores a meaning
        logits = [prior_logits(prior, tasks, trial, sizes) for trial in trials]
        scores.append(measure(tasks, trials, sizes, logits).assign(model=name, setting=0))
        bins.append(_calibration_sums(tasks, trials, sizes, logits).assign(model=name))
    for name, setting, logits in baseline_logits(tasks, prior, old, trials, sizes):
        scores.append(measure(tasks, trials, sizes, logits).assign(model=name, setting=setting))
    return Results(pd.concat(scores), pd.concat(bins))


def prior_logits(prior: Prior, tasks: Tasks, trial: Trial, sizes: Sequence[int]) -> np.ndarray:
    """Test scores as (episodes, sizes, rows), with a last axis of classes if there are many."""
    X, y = tasks.task(trial.task)
    prior = prior.adapt(take(X, trial.pool))
    rows = prior.layout.encode(X)
    weight, n_scores = tasks.weight[tasks.members[trial.task]], tasks.family.n_scores
    logits = np.empty((len(trial.train), len(sizes), trial.test.shape[1], n_scores))
    for episode, (train, test) in enumerate(zip(trial.train, trial.test, strict=True)):
        test_rows = rows[test]
        for column, size in enumerate(sizes):
            fitted = fit_one(prior, Labelled(*(part[train[:size]] for part in (rows, y, weight))))
            if moved := fitted.prior.layout.effects:
                test_rows = with_effects(test_rows, np.zeros(len(test), int), prior, moved)
            logits[episode, column] = fitted.scores(test_rows)
    return logits if n_scores > 1 else logits[..., 0]


def _survival(
    prior: Prior, tasks: Tasks, trial: Trial, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In the first episode, with all of its labels."""
    train, test = (tasks.members[trial.task][each[0]] for each in (trial.train, trial.test))
    seen, unseen = (prior.layout.encode(take(tasks.X, each)) for each in (train, test))
    fitted = fit_one(prior, Labelled(seen, tasks.y[train], tasks.weight[train]))
    if moved := fitted.prior.layout.effects:
        unseen = with_effects(unseen, np.zeros(len(test), int), prior, moved)
    return fitted.survival(unseen, times), test


def measure(
    tasks: Tasks, trials: Sequence[Trial], sizes: Sequence[int], logits: Sequence[np.ndarray]
) -> pd.DataFrame:
    """Each task's metrics at each label count, averaged over its episodes."""
    values = [
        metrics(scores, _test_labels(tasks, trial), tasks.family, _test_weights(tasks, trial))
        for trial, scores in zip(trials, logits, strict=True)
    ]
    table = pd.DataFrame(np.vstack(values), columns=tasks.family.metric_names)
    names = [tasks.names[trial.task] for trial in trials for _ in sizes]
    return table.assign(task=names, n_labels=list(sizes) * len(trials))


def _test_labels(tasks: Tasks, trial: Trial) -> np.ndarray:
    return tasks.y[tasks.members[trial.task]][trial.test][:, None]


def _test_weights(tasks: Tasks, trial: Trial) -> np.ndarray:
    return tasks.weight[tasks.members[trial.task]][trial.test][:, None]


def _calibration_sums(
    tasks: Tasks, trials: Sequence[Trial], sizes: Sequence[int], logits: Sequence[np.ndarray]
) -> pd.DataFrame:
    family, edges = tasks.family, np.arange(1, _BINS) / _BINS
    edges = edges if family.has_classes else np.quantile(family.observed(tasks.y), edges)
    parts = []
    for column, size in enumerate(sizes):
        each = [
            [
                it.ravel()
                for it in family.calibration(own[:, column], _test_labels(tasks, trial)[:, 0])
            ]
            for trial, own in zip(trials, logits, strict=True)
        ]
        p, predicted, observed = np.hstack(each)
        rows = pd.DataFrame({"predicted": predicted, "observed": observed, "count": 1})
        sums = rows.groupby(edges.searchsorted(p, side="right")).sum()
        parts.append(sums.reset_index(names="bin").assign(n_labels=size))
    return pd.concat(parts)
