"""The blocks of random effects that a column of times stands for."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from hbprior.features.dates import YEAR
from hbprior.features.time_column import times_in
from hbprior.latent.blocks import Block, Index, Placement
from hbprior.latent.dynamics import GROWTH, MOST_STEPS, NEVER, SEASON, STEP, Dynamics, FollowedTasks
from hbprior.latent.term import Details

MONTH, WEEK, DAY_OF_MONTH, DAY_OF_YEAR = "month", "week", "day of the month", "day of the year"
_DAYS = {"days": 1, "weeks": 7, "months": YEAR / 12, "years": YEAR}
_TWO_CYCLES = 1.7 * YEAR  # from the first label to the last, which eight quarters just pass
_MOST_POSITIONS = 400


@dataclass(frozen=True, eq=False)
class SharedLevel(Block):
    """The level that all tasks share, along a column of numbers, or of dates counted in days.

    Times are rounded to multiples of `resolution`, so that no nodes are too close to tell apart.
    A level need not return, so its spread is given over the `span` of the old rows.
    """

    has_periods = is_in_time = True

    resolution: float
    is_dated: bool
    span: float | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        return f"shared level in {self.column}"

    def indexed(self, index: Index, X: pd.DataFrame) -> Index:
        steps = np.round(times_in(X, self.column) / self.resolution)
        return replace(index, times=steps * self.resolution)

    def chain_of(self, task: np.ndarray, index: Index) -> np.ndarray:
        return np.zeros(len(task), int)

    def when(self, times: np.ndarray) -> np.ndarray:
        """In the user's own form."""
        return _dates(times) if self.is_dated else times

    @property
    def spread(self) -> float:
        return float(np.sqrt(self.process.semivariances(np.array([self.span or np.inf]))[0]))

    @property
    def half_life(self) -> float:
        """How soon two times differ by half of the variance that they come to differ by."""
        longest = self.span or 9 * self.process.timescales.max()
        gaps = np.geomspace(self.process.timescales.min() / 9, longest, 200)
        semivariances = self.process.semivariances(gaps)
        return float(np.interp(semivariances[-1] / 2, semivariances, gaps))

    def _facts(self, what: str) -> dict[str, Any]:
        length = self.half_life
        unit = next((name for name, days in reversed(_DAYS.items()) if length >= 2 * days), "days")
        in_units = f"{length / _DAYS[unit]:.2g} {unit}"
        half_life = in_units if self.is_dated else f"{length:.3g} in {self.column}"
        return {f"spread_of_{what}": self.spread, f"half_life_of_{what}": half_life}

    def details(self) -> Details:
        return Details(self._facts("the_shared_level"), {})


@dataclass(frozen=True, eq=False)
class Drift(SharedLevel):
    """Each task's own path about its lasting weights. `drifting` features' effects move too.

    Where the process is `Dynamics`, a fit leaves here what it found of its `tasks`. Their
    forecasts' deviations are multiplied by the `widening` that the old tasks' own called for.
    """

    is_per_task = True

    drifting: tuple[str, ...] = ()
    tasks: FollowedTasks | None = None
    widening: float = 1.0

    @property
    def name(self) -> str:
        return f"drift in {self.column}"

    @property
    def source(self) -> str:
        return f"{self.column}: own drift"

    def chain_of(self, task: np.ndarray, index: Index) -> np.ndarray:
        return task

    @property
    def spread(self) -> float:
        """The median task's, with its own growth over the span."""
        if not isinstance(self.process, Dynamics):
            return super().spread
        [growth] = self.process.deviations[self.process.is_of(GROWTH)].tolist() or [0.0]
        return float(np.hypot(super().spread, growth / np.sqrt(2)))

    def followed(self, task: np.ndarray) -> FollowedTasks | None:
        if not isinstance(self.process, Dynamics):
            return None
        tasks = self.tasks or FollowedTasks.without_labels(0, self.process)
        return tasks.take(task, self.process)

    def placement(self, task: np.ndarray, index: Index, rows: np.ndarray) -> Placement:
        placement = super().placement(task, index, rows)
        if not (tasks := self.followed(task)):
            return placement
        assert isinstance(self.process, Dynamics)
        scales = self.process.scales(tasks.log_variances)
        scales[:, self.process.is_of(SEASON)] *= tasks.has_season[:, None]
        if (is_step := self.process.is_of(STEP)).any():
            scales[:, is_step] = tasks.step_size * (index.times[:, None] >= tasks.step_time)
        return placement.scaled(scales)

    def deviation_scales(self, task: np.ndarray, index: Index) -> np.ndarray | float:
        """For each row, as a column."""
        if self.widening == 1 or not (tasks := self.followed(task)):
            return 1.0
        return np.where(index.times > tasks.latest, self.widening, 1.0)[:, None]

    def following(self, task: np.ndarray, index: Index, steps: np.ndarray) -> Self:
        if not isinstance(self.process, Dynamics):
            return self
        step_time, step_size = np.zeros((2, task.max() + 1, MOST_STEPS))
        for k in range(MOST_STEPS):  # from the latest back
            times = np.nan_to_num(_latest(task, np.where(steps, index.times, np.nan)), nan=NEVER)
            taken = steps * (index.times == times[task])
            step_time[:, k], step_size[:, k] = times, np.bincount(task, taken)
            steps = steps - taken
        tasks = replace(
            FollowedTasks.without_labels(len(step_time), self.process),
            latest=np.nan_to_num(_latest(task, index.times), nan=NEVER),
            has_season=spans_two_cycles(task, index.times),
            step_time=step_time,
            step_size=step_size,
        )
        return replace(self, tasks=tasks)

    def of_task(self, task: int) -> Self:
        return replace(self, tasks=self.followed(np.array([task])))

    def forgotten(self) -> Self:
        return replace(self, tasks=None)

    def details(self) -> Details:
        facts: dict[str, Any] = {"effects_that_drift": list(self.drifting)} if self.drifting else {}
        facts |= {"forecast_intervals_widened_by": self.widening} if self.widening > 1 else {}
        return Details(facts | self._facts("a_task's_drift"), {})


@dataclass(frozen=True, eq=False)
class Recurring(Block):
    """An effect for each `position` in the calendar: for all tasks, or for each level of a
    column of groups, `within`.
    """

    has_periods = True

    position: str
    within: str | None = None

    @property
    def name(self) -> str:
        return f"{self.position} in {self.column}" + (f" by {self.within}" if self.within else "")

    def indexed(self, index: Index, X: pd.DataFrame) -> Index:
        dates = pd.DatetimeIndex(_dates(times_in(X, self.column)))
        positions = {
            MONTH: dates.month,
            WEEK: dates.day_of_year // 7,
            DAY_OF_MONTH: np.where(dates.is_month_end, 31, dates.day),
            DAY_OF_YEAR: 31 * (dates.month - 1) + dates.day,
        }[self.position]
        return replace(index, levels=index.levels | {self.name: np.asarray(positions, int)})

    def chain_of(self, task: np.ndarray, index: Index) -> np.ndarray:
        level = index.levels[self.within] if self.within else 0
        return level * _MOST_POSITIONS + index.levels[self.name]

    def details(self) -> Details:
        return Details({f"spread_by_{self.name}".replace(" ", "_"): self.spread}, {})


def spans_two_cycles(task: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each task, by its position. One with no rows is not held to be short."""
    return ~(_latest(task, times) + _latest(task, -times) < _TWO_CYCLES)


def _latest(task: np.ndarray, times: np.ndarray) -> np.ndarray:
    latest = np.full(task.max() + 1, np.nan)
    np.fmax.at(latest, task, times)
    return latest


def _dates(days: np.ndarray) -> np.ndarray:
    return np.round(days * 86_400).astype("datetime64[s]")
