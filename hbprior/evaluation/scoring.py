"""Running priors and baselines on the same episodes, and scoring them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from hbprior.data.tasks import Tasks
from hbprior.evaluation.baselines import baseline_logits
from hbprior.evaluation.episodes import Trial
from hbprior.methods.method import Method, map_tasks
from hbprior.model.families.yes_no import YES_NO
from hbprior.model.family import Scores as RowScores
from hbprior.model.fitted import Labelled
from hbprior.model.prior import Prior
from hbprior.model.rows import take
from hbprior.solve.single import fit

METRICS = ("log_loss", "error", "auc")
_BINS = 10


class Scores(NamedTuple):
    """`tasks` has a line for each model, label count and task; `bins` holds calibration sums."""

    tasks: pd.DataFrame
    bins: pd.DataFrame


def score_folds(
    tasks: Tasks,
    folds: Sequence[tuple[np.ndarray, list[Trial]]],
    methods: Mapping[str, Method],
    sizes: Sequence[int],
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> Scores:
    """Score each method, and each baseline at its best setting for each label count."""

    def score(fold: int, rng: np.random.Generator) -> Scores:
        old, trials = folds[fold]
        priors = {name: each.learn(tasks.subset(old), rng, None) for name, each in methods.items()}
        return score_priors(tasks, old, trials, priors, sizes)

    parts = map_tasks(score, range(len(folds)), rng, n_jobs, "Testing on held-out tasks")
    bins = pd.concat([part.bins for part in parts])
    bins = bins.groupby(["model", "n_labels", "bin"], as_index=False, sort=True).sum()
    return Scores(best_settings(pd.concat([part.tasks for part in parts])), bins)


def best_settings(scores: pd.DataFrame) -> pd.DataFrame:
    keys = ["model", "n_labels", "setting"]
    losses = scores.groupby(keys, as_index=False, sort=False)["log_loss"].mean()
    best = losses.loc[losses.groupby(keys[:2], sort=False)["log_loss"].idxmin(), keys]
    return best.merge(scores).drop(columns="setting")


def score_priors(
    tasks: Tasks,
    old: np.ndarray,
    trials: list[Trial],
    priors: Mapping[str, Prior],
    sizes: Sequence[int],
) -> Scores:
    """Score priors that were learned on the tasks `old`, and the baselines at every setting."""
    scores, bins = [], []
    for name, prior in priors.items():
        logits = [prior_logits(prior, tasks, trial, sizes) for trial in trials]
        scores.append(measure(tasks, trials, sizes, logits).assign(model=name, setting=0))
        bins.append(_calibration_sums(tasks, trials, sizes, logits).assign(model=name))
    for name, setting, logits in baseline_logits(tasks, prior.layout, old, trials, sizes):
        scores.append(measure(tasks, trials, sizes, logits).assign(model=name, setting=setting))
    return Scores(pd.concat(scores), pd.concat(bins))


def prior_logits(prior: Prior, tasks: Tasks, trial: Trial, sizes: Sequence[int]) -> np.ndarray:
    """Test logits as (episodes, sizes, rows)."""
    X, y = tasks.task(trial.task)
    prior = prior.adapt(take(X, trial.pool))
    rows = prior.layout.encode(X)
    logits = np.empty((len(trial.train), len(sizes), trial.test.shape[1]))
    for episode, (train, test) in enumerate(zip(trial.train, trial.test, strict=True)):
        test_rows = rows[test]
        for column, size in enumerate(sizes):
            fitted = fit(prior, Labelled.of(rows[train[:size]], y[train[:size]]))
            logits[episode, column] = fitted.scores(test_rows)[:, 0]
    return logits


def measure(
    tasks: Tasks, trials: Sequence[Trial], sizes: Sequence[int], logits: Sequence[np.ndarray]
) -> pd.DataFrame:
    """Each task's metrics at each label count, averaged over its episodes."""
    values = [
        metrics(scores, _test_labels(tasks, trial))
        for trial, scores in zip(trials, logits, strict=True)
    ]
    table = pd.DataFrame(np.vstack(values), columns=METRICS)
    names = [tasks.names[trial.task] for trial in trials for _ in sizes]
    return table.assign(task=names, n_labels=list(sizes) * len(trials))


def metrics(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Log loss, error and AUC along the last axis, averaged over the first."""
    margins = (2 * y - 1) * logits
    log_loss = YES_NO.loss(logits, y).mean(axis=(0, -1))
    error = np.heaviside(-margins, 0.5).mean(axis=(0, -1))
    n_yes, n_no = y.sum(axis=-1), (1 - y).sum(axis=-1)
    wins = (stats.rankdata(logits, axis=-1) * y).sum(axis=-1) - n_yes * (n_yes + 1) / 2
    ranked = np.count_nonzero(n_yes * n_no) or np.nan  # a test set of one class has no AUC
    auc = (wins / np.maximum(n_yes * n_no, 1)).sum(axis=0) / ranked
    return np.stack([log_loss, error, auc], axis=-1)


def _test_labels(tasks: Tasks, trial: Trial) -> np.ndarray:
    return tasks.y[tasks.members[trial.task]][trial.test][:, None]


def _calibration_sums(
    tasks: Tasks, trials: Sequence[Trial], sizes: Sequence[int], logits: Sequence[np.ndarray]
) -> pd.DataFrame:
    y = np.concatenate([_test_labels(tasks, trial).ravel() for trial in trials])
    parts = []
    for column, size in enumerate(sizes):
        centres = np.concatenate([each[:, column].reshape(-1, 1) for each in logits])
        p = tasks.family.expected(RowScores(centres))[:, 1]
        rows = pd.DataFrame({"predicted": p, "observed": y, "count": 1})
        sums = rows.groupby(np.minimum(p * _BINS, _BINS - 1).astype(int)).sum()
        parts.append(sums.reset_index(names="bin").assign(n_labels=size))
    return pd.concat(parts)
