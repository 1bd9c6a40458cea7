"""Where a backtest cuts: the same origins for all tasks, and the periods after each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.features.blocks import times_in
from hbprior.features.table_layout import plan_for
from hbprior.messages import InputError, counted
from hbprior.summaries.paths import in_words
from hbprior.summaries.summary import shown

_FEWEST_TIMES, _MOST_TESTED = 3, 7


@dataclass(frozen=True, eq=False)
class Calendar:
    """Row i is at `times[i]`, in the `period[i]`. Each period holds equally many distinct times.

    An origin is the end of a period, and is known by that period's number. The last `n_tested`
    periods are forecast.
    """

    column: str
    is_dated: bool
    times: np.ndarray
    period: np.ndarray
    n_tested: int

    @property
    def n_horizons(self) -> int:
        return (self.n_tested + 1) // 2

    @cached_property
    def origins(self) -> range:
        """Each has all the horizons after it, so that those compare fairly."""
        last = int(self.period.max())
        return range(last - self.n_tested, last - self.n_horizons + 1)

    def after(self, origin: int) -> np.ndarray:
        """The rows that are forecast from it."""
        return np.flatnonzero((self.period > origin) & (self.period <= origin + self.n_horizons))

    def take(self, rows: np.ndarray) -> "Calendar":
        return replace(self, times=self.times[rows], period=self.period[rows])

    @property
    def facts(self) -> dict[str, Any]:
        ends = pd.Series(self.times).groupby(self.period).max().to_numpy()
        origins = ends[self.origins]
        if self.is_dated:
            origins = np.round(origins * 86_400).astype("datetime64[s]")
        length = (ends[-1] - ends[self.origins[0]]) / self.n_tested
        plural = "s" * bool(length != 1)
        unit = f"day{plural}" if self.is_dated else f"unit{plural} of {self.column}"
        return {"origins": in_words(origins), "one_period": f"{shown(float(length))} {unit}"}


def on_a_calendar(tasks: Tasks) -> tuple[Tasks, Calendar]:
    """About the last quarter of the times is tested, and more of a short table.

    The tasks' dates come back as read, since part of a column may not show how to read it.
    """
    X: Any = tasks.X
    column = str(tasks.time)
    frame = plan_for(X[[column]], time=column).frame
    distinct, rank = np.unique(times := times_in(frame, column), return_inverse=True)
    if len(distinct) < _FEWEST_TIMES:
        raise InputError(
            f"The time {column!r} has {counted(len(distinct), 'value')}, and a backtest needs "
            f"{_FEWEST_TIMES}. Add earlier rows, or leave the time out."
        )
    n_tested = min(3 * len(distinct) // 8, _MOST_TESTED)
    length = max(round(len(distinct) / 4 / n_tested), 1)
    period = (rank + -len(distinct) % length) // length
    if is_dated := frame[column].dtype.kind == "M":
        is_read = X[column].dtype.kind == "M"  # and so keeps its time zone
        tasks = tasks if is_read else replace(tasks, X=X.assign(**{column: frame[column].array}))
    return tasks, Calendar(column, is_dated, times, period, n_tested)


def among(tasks: Tasks, rows: np.ndarray) -> Tasks:
    """With only these rows, which are in order, and the tasks that have some."""
    kept, starts = np.unique(tasks.index[rows], return_index=True)
    return tasks.regrouped(np.split(rows, starts[1:]), [tasks.names[task] for task in kept])
