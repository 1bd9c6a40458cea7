"""Running priors and baselines on the same episodes, and scoring them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.evaluation.baselines import baseline_logits
from hbprior.evaluation.episodes import Trial
from hbprior.evaluation.metrics import metrics, metrics_in, scorer_for
from hbprior.families.checks import CHECKED_LEVEL, is_inside
from hbprior.families.duration import survival_times
from hbprior.features.task_means import with_task_means
from hbprior.inference.fitted import Fitted
from hbprior.inference.labelled import Labelled
from hbprior.inference.updating import fit_one
from hbprior.latent.prior import Prior
from hbprior.latent.rows import take
from hbprior.learning.method import Method, map_tasks
from hbprior.matrices import squeezed

_BINS = 10
_TRIALS_WITH_INTERVALS, _ROWS_WITH_INTERVALS = 50, 100


class Results(NamedTuple):
    """`tasks` has a line for each model, label count and task; `bins` holds calibration sums.

    For durations, `survival` holds some test rows' predicted curves, and those rows' positions.
    Each of `intervals` is a label count, the weight of some rows, and that of those in their own.
    """

    tasks: pd.DataFrame
    bins: pd.DataFrame
    survival: tuple[tuple[np.ndarray, np.ndarray], ...] = ()
    intervals: tuple[tuple[int, float, float], ...] = ()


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
        priors = {
            name: method.learn(tasks.subset(old), rng, None) for name, method in methods.items()
        }
        return score_priors(tasks, old, trials, priors, sizes)

    return joined(map_tasks(score, range(len(folds)), rng, n_jobs, "Testing on held-out tasks"))


def joined(parts: Sequence[Results]) -> Results:
    scores, bins, survival, intervals = zip(*parts, strict=True)
    sums = pd.concat(bins).groupby(["model", "n_labels", "bin"], as_index=False, sort=True).sum()
    return Results(best_settings(pd.concat(scores)), sums, sum(survival, ()), sum(intervals, ()))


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
    """Score priors that were learned on the tasks `old`, and the baselines at every setting.

    The survival curves and the intervals are the first prior's.
    """
    results, times = [], survival_times(tasks.family, tasks.y)
    for name, prior in priors.items():
        # Its learned fields give scores a meaning.
        tasks = replace(tasks, family=prior.family.as_compared(tasks.y))
        results.append(score_prior(tasks, trials, name, prior, sizes, times)[0])
    scores = [result.tasks for result in results]
    for name, setting, logits in baseline_logits(tasks, prior, old, trials, sizes):
        scores.append(measure(tasks, trials, sizes, logits).assign(model=name, setting=setting))
    return results[0]._replace(
        tasks=pd.concat(scores), bins=pd.concat([result.bins for result in results])
    )


def score_prior(
    tasks: Tasks,
    trials: Sequence[Trial],
    name: str,
    prior: Prior,
    sizes: Sequence[int],
    times: np.ndarray,
) -> tuple[Results, list[np.ndarray], list[np.ndarray]]:
    """With each trial's `prior_logits`, and at each size which test labels its intervals held.

    Intervals are slow, so only some rows of some trials have one. Survival is taken at `times`.
    """
    logits, inside, survival, intervals = [], [], [], []
    stride = -(-len(trials) // _TRIALS_WITH_INTERVALS)
    for number, trial in enumerate(trials):
        fits, rows = _fits(prior, tasks, trial, sizes), tasks.members[trial.task][trial.test[0]]
        first = [*islice(fits, len(sizes))]
        logits.append(_scores(chain(first, fits), trial))
        inside.append(np.full((len(sizes), len(rows)), np.nan))
        if scorer_for(tasks.family).checks_intervals and not number % stride:
            some = slice(None, None, -(-len(rows) // _ROWS_WITH_INTERVALS))
            weight = tasks.weight[rows[some]]
            for size, is_held, (fitted, tested) in zip(sizes, inside[-1], first, strict=True):
                is_held[some] = _held_by_intervals(fitted, tested.take(some))
                intervals.append((size, weight.sum(), weight @ is_held[some]))
        if len(times):
            fitted, tested = first[-1]
            survival.append((fitted.at(tested.index).survival(tested.rows, times), rows))
    scores = measure(tasks, trials, sizes, logits).assign(model=name, setting=0)
    bins = _calibration_sums(tasks, trials, sizes, logits).assign(model=name)
    return Results(scores, bins, tuple(survival), tuple(intervals)), logits, inside


def _held_by_intervals(fit: Fitted, tested: Labelled) -> np.ndarray:
    """Whether each label is in its 90% interval."""
    ends = fit.at(tested.index).interval(tested.rows, CHECKED_LEVEL)
    return is_inside(fit.family, ends, tested.y)


def prior_logits(prior: Prior, tasks: Tasks, trial: Trial, sizes: Sequence[int]) -> np.ndarray:
    """Test scores as (episodes, sizes, rows), with a last axis of classes if there are many."""
    return _scores(_fits(prior, tasks, trial, sizes), trial)


def _scores(fits: Iterable[tuple[Fitted, Labelled]], trial: Trial) -> np.ndarray:
    scores = np.array(
        [fitted.at(tested.index).compared_scores(tested.rows) for fitted, tested in fits]
    )
    return squeezed(scores.reshape(len(trial.train), -1, *scores.shape[1:]))


def _fits(
    prior: Prior, tasks: Tasks, trial: Trial, sizes: Sequence[int]
) -> Iterator[tuple[Fitted, Labelled]]:
    """For each episode and then each size, the fit and the test rows as it encodes them."""
    X, y = tasks.task(trial.task)
    prior = prior.adapt(take(X, trial.pool))
    weight = tasks.weight[tasks.members[trial.task]]
    labelled = Labelled(prior.layout.encode(X), y, weight, prior.index_of(X))
    for train, test in zip(trial.train, trial.test, strict=True):
        tested, task = labelled.take(test), np.zeros(len(test), int)
        for size in sizes:
            fitted = fit_one(prior, labelled.take(train[:size]))
            rows = with_task_means(fitted.prior.layout, tested.rows, task)
            yield fitted, replace(tested, rows=rows)


def measure(
    tasks: Tasks, trials: Sequence[Trial], sizes: Sequence[int], logits: Sequence[np.ndarray]
) -> pd.DataFrame:
    """Each task's metrics at each label count, averaged over its episodes."""
    values = [
        metrics(scores, _test_labels(tasks, trial), tasks.family, _test_weights(tasks, trial))
        for trial, scores in zip(trials, logits, strict=True)
    ]
    table = pd.DataFrame(np.vstack(values), columns=scorer_for(tasks.family).names)
    names = [tasks.names[trial.task] for trial in trials for _ in sizes]
    return table.assign(task=names, n_labels=list(sizes) * len(trials))


def _test_labels(tasks: Tasks, trial: Trial) -> np.ndarray:
    return tasks.y[tasks.members[trial.task]][trial.test][:, None]


def _test_weights(tasks: Tasks, trial: Trial) -> np.ndarray:
    return tasks.weight[tasks.members[trial.task]][trial.test][:, None]


def _calibration_sums(
    tasks: Tasks, trials: Sequence[Trial], sizes: Sequence[int], logits: Sequence[np.ndarray]
) -> pd.DataFrame:
    scorer = scorer_for(tasks.family)
    edges = scorer.bin_edges(tasks.y, np.arange(1, _BINS) / _BINS)
    parts = []
    for column, size in enumerate(sizes):
        by_trial = (
            scorer.calibration(scores[:, column], _test_labels(tasks, trial)[:, 0])
            for trial, scores in zip(trials, logits, strict=True)
        )
        binned_by, predicted, observed = np.hstack([[*map(np.ravel, three)] for three in by_trial])
        rows = pd.DataFrame({"predicted": predicted, "observed": observed, "count": 1})
        sums = rows.groupby(edges.searchsorted(binned_by, side="right")).sum()
        parts.append(sums.reset_index(names="bin").assign(n_labels=size))
    return pd.concat(parts)
