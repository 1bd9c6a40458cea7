"""What a forecaster could do by hand: the last value, a moving average, and trees on lags.

An average of labels is the one score that fits them best, so these serve every outcome, and an
offset. For plain numbers that score is their weighted mean.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.evaluation.calendar import Calendar
from hbprior.learning.empirical_bayes.boosting import SHAPES, boost, could_gain
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals
from hbprior.matrices import selection, squeezed

LAST, AVERAGE, LAG_TREES = "last value", "moving average", "trees on lags"

_HALF_LIVES = 0, 0.5, 2, 8, np.inf  # in periods; at 0 only a task's last time counts
_SHRINKAGE = 0.03, 1.0  # in rows: a count of 0 or a lone class must not predict a certainty
_NEWTON_STEPS, _SETTLED = 30, 1e-3
_ORIGINS_TRAINED, _MOST_TRAINED, _FOLDS = 24, 30_000, 3


class History(NamedTuple):
    """Each task at an origin. `averages` is (half-lives, shrinkages, tasks, scores)."""

    averages: np.ndarray
    everyone: np.ndarray
    n_rows: np.ndarray
    last_seen: np.ndarray


@dataclass(frozen=True, eq=False)
class Rules:
    """Only the rows that are `is_known`, up to an origin, shape a forecast from that origin.

    A task's count of rows also tells trees the time, so it would mislead them about a new task.
    """

    tasks: Tasks
    calendar: Calendar
    features: np.ndarray
    is_known: np.ndarray
    counts_rows: bool = True
    _histories: dict[int, History] = field(default_factory=dict, init=False)

    def forecasts(
        self, origin: int, rows: np.ndarray, trees: "LagTrees"
    ) -> Iterator[tuple[str, int, np.ndarray]]:
        """Each rule at each setting, with its scores as (rows, scores)."""
        averages = self.history(origin).averages[:, :, self.tasks.index[rows]]
        for setting, (life, shrinkage) in enumerate(np.ndindex(averages.shape[:2])):
            scores = averages[life, shrinkage] + self.tasks.offsets[rows, None]
            yield AVERAGE if life else LAST, setting, scores
        inputs, starts = self._inputs(origin, rows)
        yield LAG_TREES, 0, trees.scores(inputs, starts)

    def trees(self, origin: int, rng: np.random.Generator) -> "LagTrees":
        """Learned on forecasts from earlier origins, of rows that are known by this one."""
        tasks, period, parts = self.tasks, self.calendar.period, []
        recent = range(max(origin - _ORIGINS_TRAINED, 0), origin)
        earlier = [past for past in recent if self.calendar.has_label(past)[self.is_known].any()]
        for past_origin in earlier:
            rows = self.calendar.after(past_origin)
            rows = rows[self.is_known[rows] & (period[rows] <= origin)]
            rows = rng.permutation(rows)[: _MOST_TRAINED // len(earlier)]
            parts.append((rows, *self._inputs(past_origin, rows)))
        if not any(len(part[0]) for part in parts):
            return LagTrees(-1, [])
        rows, inputs, starts = map(np.concatenate, zip(*parts, strict=True))
        # Rows of one period share its shocks, so whole periods are held out to stop the boosting.
        blocks = period[rows] if len(earlier) >= _FOLDS else tasks.index[rows]
        folds = pd.factorize(blocks, sort=True)[0] % _FOLDS
        labels = tasks.family, self.calendar.labels_known(tasks, origin)[rows], tasks.weight[rows]
        by_start = [
            WorkingResiduals(*labels, start, folds, folds) for start in starts.swapaxes(0, 1)
        ]
        best = int(np.argmin([residuals.loss(0) for residuals in by_start]))
        gains = folds.any() and could_gain(inputs, by_start[best], rng)
        return LagTrees(best, boost(inputs, by_start[best], rng, SHAPES[:1])[0] if gains else [])

    def _inputs(self, origin: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What trees split on, and as (rows, averages, scores) what they may start from."""
        task, history = self.tasks.index[rows], self.history(origin)
        averages = history.averages[:, :, task]
        starts = averages.reshape(np.prod(averages.shape[:2]), *averages.shape[2:]).swapaxes(0, 1)
        period, lags = self.calendar.period[rows], averages[:, -1]
        columns = (
            self.features[rows],
            *lags,
            *np.diff(lags, axis=0),
            lags[0] - history.everyone,
            history.n_rows[task] * self.counts_rows,
            period - history.last_seen[task],
            period - origin,
        )
        return np.column_stack(columns), starts + self.tasks.offsets[rows, None, None]

    def history(self, origin: int) -> History:
        if origin not in self._histories:
            self._histories[origin] = self._history(origin)
        return self._histories[origin]

    def _history(self, origin: int) -> History:
        """A task with no rows yet gets everyone's average in the latest period."""
        tasks, calendar, n_tasks = self.tasks, self.calendar, len(self.tasks)
        rows = np.flatnonzero(self.is_known & calendar.has_label(origin))
        task, period, times = (
            values[rows] for values in (tasks.index, calendar.period, calendar.times)
        )
        last_seen, last_time = np.full((2, n_tasks), [[-1.0], [-np.inf]])
        np.maximum.at(last_seen, task, period)
        np.maximum.at(last_time, task, times)
        latest = rows[period == period.max()]
        y = calendar.labels_known(tasks, origin)
        centre = tasks.family.start(y[rows], tasks.offsets[rows], tasks.weight[rows]).centre
        start = np.full(tasks.family.n_scores, centre)
        [everyone] = self._best_scores(y, latest, 1.0, 0 * latest, start, _SHRINKAGE[0], 1)
        shrinkages = _SHRINKAGE if tasks.family.is_curved else (1e-12,)
        averages = []
        for life in _HALF_LIVES:
            decay = 0.5 ** ((last_seen[task] - period) / life) if life else times == last_time[task]
            kept = decay > _SETTLED
            average = partial(self._best_scores, y, rows[kept], decay[kept], task[kept], everyone)
            averages.append([average(shrinkage, n_tasks) for shrinkage in shrinkages])
        n_rows = np.bincount(task, minlength=n_tasks)
        return History(np.array(averages), everyone, n_rows, last_seen)

    def _best_scores(
        self,
        labels: np.ndarray,
        rows: np.ndarray,
        decay: np.ndarray | float,
        owner: np.ndarray,
        centre: np.ndarray,
        shrinkage: float,
        n_owners: int,
    ) -> np.ndarray:
        """By Newton's method, with a ridge about `centre` that is worth `shrinkage` rows."""
        tasks, family = self.tasks, self.tasks.family
        y, offset, scores = labels[rows], tasks.offsets[rows, None], np.tile(centre, (n_owners, 1))
        weight = (decay * tasks.weight[rows] / tasks.weight[rows].mean())[:, None]
        by_owner, ridge = selection(owner, n_owners).T, None
        for _ in range(_NEWTON_STEPS if family.is_curved else 1):
            gradient, curvature = family.diagonal_derivatives(squeezed(offset + scores[owner]), y)
            ridge = shrinkage * min(np.median(curvature), 1) + 1e-300 if ridge is None else ridge
            step = by_owner @ (weight * gradient) + ridge * (scores - centre)
            step /= by_owner @ (weight * curvature) + ridge
            if family.is_curved:
                # Classes' scores move together, which doubles a step on the diagonal alone.
                step = step.clip(-1, 1) / min(family.n_scores, 2)
            scores = scores - step
            if np.abs(step).max() < _SETTLED:
                break
        return scores


class LagTrees(NamedTuple):
    """`forests` add to the average at `start`."""

    start: int
    forests: list

    def scores(self, inputs: np.ndarray, starts: np.ndarray) -> np.ndarray:
        by_forest = (
            forest.scores(inputs, starts.shape[2]) / len(self.forests) for forest in self.forests
        )
        return starts[:, self.start] + sum(by_forest)
