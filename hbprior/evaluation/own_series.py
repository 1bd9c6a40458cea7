"""What a forecaster could do with each task as a series: seasonal naive, and exponential smoothing.

A series holds a task's mean label at each step of a regular grid. Except for numbers, that is taken
as a multiple of what an average row predicts, which serves every outcome, and an offset.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.evaluation.calendar import Calendar
from hbprior.evaluation.metrics import scorer_for
from hbprior.evaluation.smoothing import Series, seasonal_naive, smoothed
from hbprior.families.checks import expected_at, totals
from hbprior.features.dates import YEAR
from hbprior.matrices import squeezed

SEASONAL_NAIVE, EACH_ALONE = "seasonal naive", "each task alone"

_MONTH = YEAR / 12
_CYCLES_IN_DAYS, _USUAL_CYCLES = (1, 7, YEAR), (4, 7, 12, 24, 52)
_MOST_STEPS, _STEPS_KEPT = 20_000, 2000
_LEAST_CORRELATION = 0.1
_FLOOR = 0.05  # as a share of a series' mean: a run of zeros must not predict a certainty


@dataclass(frozen=True, eq=False)
class OwnSeries:
    """Times lie on a grid of one `step`, and a season lasts a `cycle` of those; 1 is none."""

    tasks: Tasks
    calendar: Calendar
    step: float
    cycle: int = 1

    @classmethod
    def of(cls, tasks: Tasks, calendar: Calendar, first_origin: int) -> "OwnSeries":
        """Dates show their cycle. Other times get a usual one, if the past suggests it."""
        is_past, is_dated = calendar.has_label(first_origin), calendar.column.is_dated
        step = _step(calendar.times[is_past], tasks.index[is_past], is_dated)
        unseasonal = cls(tasks, calendar, step)
        series = unseasonal._series(first_origin)[0]
        cycle = _cycle_of_dates(step) if is_dated else _likeliest_cycle(series)
        return replace(unseasonal, cycle=cycle) if cycle <= len(series.values) else unseasonal

    def forecasts(self, origin: int, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Each rule's scores for later rows, of tasks that have earlier ones."""
        tasks, family = self.tasks, self.tasks.family
        series, centre = self._series(origin)
        ahead, place = np.unique(np.maximum(self._steps(origin)[rows], 1), return_inverse=True)
        rules = {SEASONAL_NAIVE: seasonal_naive} if self.cycle > 1 else {}
        for name, rule in (rules | {EACH_ALONE: smoothed}).items():
            by_series = rule(series, self.cycle, ahead)
            if family.is_curved:
                n_values = series.weights.sum(axis=0)
                usual = np.where(series.means > 0, series.means, 1 / (1 + n_values))
                by_series = np.maximum(by_series, _FLOOR * usual)
            forecast = by_series.reshape(len(ahead), len(tasks), -1)[place, tasks.index[rows]]
            if family.is_curved:
                average = expected_at(family, self._average_scores(rows, centre))
                yield name, squeezed(scorer_for(family).scores_for(average * squeezed(forecast)))
            else:
                yield name, tasks.offsets[rows] + forecast[:, 0]

    def _steps(self, origin: int) -> np.ndarray:
        """Each row's, with 0 at the origin."""
        return np.round((self.calendar.times - self.calendar.ends[origin]) / self.step).astype(int)

    def _average_scores(self, rows: np.ndarray, centre: float) -> np.ndarray:
        offsets = self.tasks.offsets[rows, None]
        return squeezed(offsets + np.full(self.tasks.family.n_scores, centre))

    def _series(self, origin: int) -> tuple[Series, float]:
        """One for each task, or for each of its classes; and the score of an average row."""
        tasks, family, steps = self.tasks, self.tasks.family, self._steps(origin)
        rows = np.flatnonzero(self.calendar.has_label(origin) & (steps > -_STEPS_KEPT))
        y, weight = self.calendar.labels_known(tasks, origin)[rows], tasks.weight[rows]
        centre = family.start(y, tasks.offsets[rows], weight).centre
        if family.is_curved:
            exposure, seen = totals(family, self._average_scores(rows, centre), y)
        else:
            exposure, seen = np.ones(len(rows)), family.observed(y) - tasks.offsets[rows]

        first = steps[rows].min()
        sums, exposures = np.zeros((2, 1 - first, len(tasks), *seen.shape[1:]))
        for grid, by_row in ((sums, seen), (exposures, exposure)):
            np.add.at(grid, (steps[rows] - first, tasks.index[rows]), (weight * by_row.T).T)
        sums, exposures = sums.reshape(len(sums), -1), exposures.reshape(len(sums), -1)
        is_seen = exposures > 0
        usual = exposures.sum(axis=0) / np.maximum(is_seen.sum(axis=0), 1)
        values = sums / np.where(is_seen, exposures, 1)
        return Series(values, exposures / np.where(usual > 0, usual, 1)), centre


def _step(times: np.ndarray, task: np.ndarray, is_dated: bool) -> float:
    """The usual gap within a task. For dates it is whole months or days, or a part of a day."""
    ordered = pd.DataFrame({"task": task, "time": times}).drop_duplicates().sort_values("time")
    gaps = ordered.groupby("task")["time"].diff().dropna()
    span = np.ptp(np.quantile(times, [0.02, 0.98], method="nearest"))
    step = max(gaps.median() if len(gaps) else span, span / _MOST_STEPS) or 1.0
    if not is_dated:
        return step
    unit = _MONTH if step >= 28 else 1
    return unit * round(step / unit) if step >= 1 else 1 / round(1 / step)


def _cycle_of_dates(step: float) -> int:
    """The steps in a day, a week or a year, whichever is the first that whole steps fill."""
    counts = (days / step for days in _CYCLES_IN_DAYS)
    return next((round(n) for n in counts if n >= 2 and abs(n / round(n) - 1) < 0.03), 1)


def _likeliest_cycle(series: Series) -> int:
    """The shortest at which changes recur about as strongly as at any."""
    changes = np.diff(np.where(series.weights > 0, series.values, np.nan), axis=0)
    changes = pd.DataFrame(changes).pipe(lambda table: (table - table.mean()) / table.std())
    correlations = {
        cycle: (changes * changes.shift(cycle)).mean(axis=None)
        for cycle in _USUAL_CYCLES
        if 1.5 * cycle <= len(changes)
    }
    enough = max([_LEAST_CORRELATION, *(0.8 * value for value in correlations.values())])
    return next((cycle for cycle, value in correlations.items() if value >= enough), 1)
