"""Where a backtest cuts: the same origins for all tasks, and the periods after each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.families.checks import known_after
from hbprior.features.dates import YEAR
from hbprior.features.time_column import TimeColumn
from hbprior.messages import InputError, counted
from hbprior.summaries.summary import shown

_FEWEST_TIMES, _MOST_TESTED = 3, 7
_UNITS = {"year": YEAR, "quarter": YEAR / 4, "month": YEAR / 12, "week": 7, "day": 1}


@dataclass(frozen=True, eq=False)
class Calendar:
    """Row i is at `times[i]`, in the `period[i]`. Each period holds equally many distinct times.

    An origin is the end of a period, and is known by that period's number. `ends` holds their
    times, and the last `n_tested` periods are forecast.
    """

    column: TimeColumn
    times: np.ndarray
    period: np.ndarray
    ends: np.ndarray
    n_tested: int
    is_censored: bool

    @property
    def n_horizons(self) -> int:
        return (self.n_tested + 1) // 2

    @cached_property
    def origins(self) -> range:
        """Each has all the horizons after it, so that those compare fairly."""
        last = len(self.ends) - 1
        return range(last - self.n_tested, last - self.n_horizons + 1)

    def after(self, origin: int) -> np.ndarray:
        """The rows that are forecast from it."""
        return np.flatnonzero((self.period > origin) & (self.period <= origin + self.n_horizons))

    def has_label(self, origin: int) -> np.ndarray:
        """Whether each row had one by then. A duration that only just began has none."""
        end = self.ends[origin]
        return self.times < end if self.is_censored else self.times <= end

    def labels_known(self, tasks: Tasks, origin: int) -> np.ndarray:
        """Earlier rows' labels as they stood at the origin. Later rows keep theirs, as a test."""
        elapsed = np.where(self.period <= origin, self.ends[origin] - self.times, np.inf)
        return known_after(tasks.family, tasks.y, elapsed)

    def take(self, rows: np.ndarray) -> "Calendar":
        return replace(self, times=self.times[rows], period=self.period[rows])

    @property
    def facts(self) -> dict[str, Any]:
        ends = self.ends
        length = (ends[-1] - ends[self.origins[0]]) / self.n_tested
        facts = {
            "origins": self.column.in_words(ends[self.origins]),
            "one_period": self._in_units(float(length)),
            "farthest_horizon": self._in_units(float(length * self.n_horizons)),
        }
        if self.is_censored:  # nothing in a table says what its durations are counted in
            unit = "days" if self.column.is_dated else f"units of {self.column.name}"
            facts["durations"] = f"taken to be in {unit}, and censored at each origin"
        return facts

    def _in_units(self, length: float) -> str:
        if not self.column.is_dated:
            return f"{shown(length)} unit{'s' * (length != 1)} of {self.column.name}"
        for unit, days in _UNITS.items():
            count = round(length / days)
            if count and abs(length / days - count) < 0.06:  # months differ
                return counted(count, unit)
        return f"{shown(length)} days"


def on_a_calendar(tasks: Tasks) -> Calendar:
    """About the last quarter of the times is tested, and more of a short table."""
    assert tasks.time_column
    distinct, rank = np.unique(tasks.times, return_inverse=True)
    if len(distinct) < _FEWEST_TIMES:
        raise InputError(
            f"The time {tasks.time!r} has {counted(len(distinct), 'value')}, and a backtest needs "
            f"{_FEWEST_TIMES}. Add earlier rows, or leave the time out."
        )
    n_tested = min(3 * len(distinct) // 8, _MOST_TESTED)
    length = max(round(len(distinct) / 4 / n_tested), 1)
    period = (rank + -len(distinct) % length) // length
    ends = pd.Series(tasks.times).groupby(period).max().to_numpy()
    is_censored = "event" in tasks.family.parts
    return Calendar(tasks.time_column, tasks.times, period, ends, n_tested, is_censored)


def among(tasks: Tasks, rows: np.ndarray) -> Tasks:
    """With only these rows, which are in order, and the tasks that have some."""
    kept, starts = np.unique(tasks.index[rows], return_index=True)
    return tasks.regrouped(np.split(rows, starts[1:]), [tasks.names[task] for task in kept])
