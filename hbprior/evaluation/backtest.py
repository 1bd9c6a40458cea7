"""A backtest: all tasks are cut at the same origins, and nothing later reaches what is fitted.

Known tasks are forecast as a model of many tasks would be in use. New ones are held out in folds,
each at an origin of its own, and are given only their latest few labels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.evaluation.baselines import ALONE, POOLED, baseline_logits
from hbprior.evaluation.calendar import Calendar, among, on_a_calendar
from hbprior.evaluation.episodes import latest_first_folds
from hbprior.evaluation.horizons import KNOWN, NEW, PRIOR, Backtest, tally
from hbprior.evaluation.lags import Rules
from hbprior.evaluation.metrics import scorer_for
from hbprior.evaluation.own_series import OwnSeries
from hbprior.evaluation.scoring import Results, joined, measure, score_prior
from hbprior.families.checks import CHECKED_LEVEL, is_inside
from hbprior.families.duration import survival_times
from hbprior.inference.labelled import Given, Labelled
from hbprior.inference.many import NONE, ManyFitted
from hbprior.inference.predictive import Predictive
from hbprior.inference.updating import with_labels
from hbprior.latent.prior import Prior
from hbprior.latent.rows import take
from hbprior.learning.method import Method, map_tasks
from hbprior.matrices import as_dense, squeezed
from hbprior.messages import InputError

_MOST_INTERVALS = 3000  # at an origin
_ORIGINS_A_PRIOR = 2


class _Study(NamedTuple):
    tasks: Tasks
    calendar: Calendar
    method: Method


def backtest(
    tasks: Tasks,
    method: Method,
    sizes: Sequence[int] | None,
    n_folds: int,
    n_episodes: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Results, Backtest]:
    """The new tasks' results as `score_folds` gives them, and everyone's by horizon."""
    calendar = on_a_calendar(tasks)
    if len(np.unique(tasks.index[calendar.has_label(calendar.origins[0])])) < 3:
        raise InputError(
            f"Fewer than three tasks have rows up to {calendar.facts['origins'][0]}, where the "
            "backtest starts. Add earlier rows, or leave the time out."
        )
    study = _Study(tasks, calendar, method)
    sizes, folds = latest_first_folds(tasks, calendar, sizes, n_folds, n_episodes, rng)
    runs = [
        calendar.origins[start : start + _ORIGINS_A_PRIOR]
        for start in range(0, len(calendar.origins), _ORIGINS_A_PRIOR)
    ]

    def work(job: int, rng: np.random.Generator) -> tuple[Any, pd.DataFrame]:
        if job < len(runs):
            return None, pd.concat(_known_tasks(study, runs[job], rng))
        return _new_tasks(study, *folds[job - len(runs)], sizes, rng)

    parts = map_tasks(work, range(len(runs) + len(folds)), rng, n_jobs, "Forecasting from the past")
    results, tallies = zip(*parts, strict=True)
    tallied = Backtest.of(pd.concat(tallies), tasks.family, calendar.facts)
    return joined(results[len(runs) :]), tallied


def _known_tasks(study: _Study, origins: range, rng: np.random.Generator) -> Iterator[pd.DataFrame]:
    """The prior is learned at the first origin, and at the others the tasks are only updated."""
    tasks, calendar, method = study
    past = np.flatnonzero(calendar.has_label(origins[0]))
    at_first = replace(tasks, y=calendar.labels_known(tasks, origins[0]))
    learned = method.learn_for_old_tasks(among(at_first, past), rng, None)
    prior, none = learned.prior, np.empty(0, int)
    names, nothing = pd.Series(np.arange(len(tasks))), Labelled.none(prior.layout.width)
    empty = ManyFitted(prior, prior.family, prior.schema, "task", names, none, nothing, none)
    empty = replace(empty, **learned.placed(np.unique(tasks.index[past]), len(tasks)))
    tasks = _as_read_by(prior, tasks)
    rules = Rules(_plain(tasks), calendar, _features(tasks, prior), np.ones(len(tasks.y), bool))
    series = OwnSeries.of(_plain(tasks), calendar, calendar.origins[0])
    for origin in origins:
        y = calendar.labels_known(tasks, origin)
        given = Given(tasks.X, y, tasks.weight, calendar.has_label(origin))
        many = with_labels(empty, given, tasks.index, None)
        rows = calendar.after(origin)
        is_known = many.n_labels[tasks.index[rows]] > 0
        lines = pd.DataFrame(
            {
                "tasks": np.where(is_known, KNOWN, NEW),
                "n_labels": np.where(is_known, NONE, 0),
                "origin": origin,
                "horizon": calendar.period[rows] - origin,
            }
        )
        scores, inside = _forecast(many, tasks, rows, rng)
        yield tally(tasks, rows, lines.assign(model=PRIOR, setting=0), scores, inside)
        for name, setting, scores in rules.forecasts(origin, rows, rules.trees(origin, rng)):
            yield tally(tasks, rows, lines.assign(model=name, setting=setting), squeezed(scores))
        rows, lines = rows[is_known], lines[is_known]
        for name, scores in series.forecasts(origin, rows) if len(rows) else ():
            yield tally(tasks, rows, lines.assign(model=name, setting=0), scores)


def _forecast(
    many: ManyFitted, tasks: Tasks, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' scores, and for some whether the label is in its interval."""
    owner, X = tasks.index[rows], take(tasks.X, rows)
    scores = many.apply_accepted(Predictive.compared_scores, X, owner)
    inside, some = np.full(len(rows), np.nan), rng.permutation(len(rows))[:_MOST_INTERVALS]
    if scorer_for(many.family).checks_intervals:
        interval = partial(Predictive.interval, level=CHECKED_LEVEL)
        ends = many.apply_accepted(interval, take(X, some), owner[some])
        inside[some] = is_inside(many.family, ends, tasks.y[rows[some]])
    return squeezed(scores), inside


def _new_tasks(
    study: _Study, origin: int, trials: list, sizes: Sequence[int], rng: np.random.Generator
) -> tuple[Results, pd.DataFrame]:
    whole, calendar, method = study
    is_held_out = np.isin(whole.index, [trial.task for trial in trials])
    kept = np.flatnonzero(is_held_out | calendar.has_label(origin))
    tasks, calendar, is_old = among(whole, kept), calendar.take(kept), ~is_held_out[kept]
    tasks = replace(tasks, y=calendar.labels_known(tasks, origin))
    places = np.unique(whole.index[kept]).searchsorted([trial.task for trial in trials])
    trials = [trial._replace(task=place) for trial, place in zip(trials, places, strict=True)]
    old = np.unique(tasks.index[is_old])
    prior = method.learn(tasks.subset(old), rng, None)
    tasks = _as_read_by(prior, tasks)
    times = survival_times(whole.family, whole.y)
    results, logits, inside = score_prior(tasks, trials, PRIOR, prior, sizes, times)
    survival = tuple((curves, kept[rows]) for curves, rows in results.survival)
    usual = baseline_logits(tasks, prior, old, trials, sizes)
    alone_and_pooled = takewhile(lambda baseline: baseline[0] in (ALONE, POOLED), usual)
    scores = [
        measure(tasks, trials, sizes, forecast).assign(model=name, setting=setting)
        for name, setting, forecast in alone_and_pooled
    ]

    tested = [tasks.members[trial.task][trial.test[0]] for trial in trials]
    rows, ends = np.concatenate(tested), np.cumsum([*map(len, tested)])[:-1]
    forecasts = {(PRIOR, 0): np.concatenate([logit[0] for logit in logits], axis=1)}
    rules = Rules(_plain(tasks), calendar, _features(tasks, prior), is_old, counts_rows=False)
    trees, by_rule = rules.trees(origin, rng), dict[tuple[str, int], list]()
    for size in sizes:
        is_known = is_old.copy()
        for trial in trials:
            is_known[tasks.members[trial.task][trial.train[0, :size]]] = True
        with_labels_known = replace(rules, is_known=is_known)
        for name, setting, forecast in with_labels_known.forecasts(origin, rows, trees):
            by_rule.setdefault((name, setting), []).append(squeezed(forecast))
    for (name, setting), by_size in by_rule.items():
        forecasts[name, setting] = np.array(by_size)
        by_trial = np.split(forecasts[name, setting][None], ends, axis=2)
        scores.append(measure(tasks, trials, sizes, by_trial).assign(model=name, setting=setting))

    lines = pd.DataFrame(
        {"tasks": NEW, "origin": origin, "horizon": calendar.period[rows] - origin}
    )
    tallies = [
        tally(
            tasks,
            rows,
            lines.assign(n_labels=size, model=name, setting=setting),
            forecast[column],
            np.hstack(inside)[column] if name == PRIOR else np.nan,
        )
        for (name, setting), forecast in forecasts.items()
        for column, size in enumerate(sizes)
    ]
    results = results._replace(tasks=pd.concat([results.tasks, *scores]), survival=survival)
    return results, pd.concat(tallies)


def _as_read_by(prior: Prior, tasks: Tasks) -> Tasks:
    X, family = prior.layout.reader.read(tasks.X), prior.family.as_compared(tasks.y)
    return replace(tasks, X=X, family=family)


def _plain(tasks: Tasks) -> Tasks:
    return replace(tasks, family=tasks.family.without_robust_weights())


def _features(tasks: Tasks, prior: Prior) -> np.ndarray:
    return as_dense(tasks.kind.usual_features(tasks.X, tasks.X, prior.layout))
