"""The terms and blocks that `time` asks for, with a first guess at each one's size.

Timescales are not learned. Each task mixes a few fixed ones, which between them stand for any.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.families.family import Start
from hbprior.features import time_blocks
from hbprior.features.dates import YEAR
from hbprior.features.season import Growth, Season
from hbprior.features.time_blocks import Drift, Recurring, SharedLevel
from hbprior.features.time_column import times_in
from hbprior.inference.dynamics import SQUARED_STEP_IN_NOISES
from hbprior.inference.steps import Steps
from hbprior.latent.blocks import Block
from hbprior.latent.dynamics import (
    GROWTH,
    MOST_STEPS,
    NO_KIND,
    NOISE,
    SEASON,
    STEP,
    SWINGS,
    TREND,
    WALK,
    Dynamics,
)
from hbprior.latent.layout import Layout
from hbprior.latent.markov import LEVEL, Process
from hbprior.latent.term import Term
from hbprior.messages import InputError

_MOST_PERIODS = 4000
# In spans of the old rows. A level that takes so long to return is a random walk in all but name,
# and unlike one it has a variance for a task that has no label.
_NEVER = 3.0
_SEASON_LASTS = 15 * YEAR  # before a task's own is unlike what it was
_MOST_SCORES_IN_FULL = 4  # a node's cost is cubic in its states × classes, so more get one state
_MOST_CELLS = 30_000_000  # rows × classes², of which a fit holds a dozen arrays

# The first guess at what each kind adds to a typical task's variance over its span, in noises.
_GUESSES = {NOISE: 1.0, SWINGS: 0.5, WALK: 10.0, TREND: 3.0, GROWTH: 10.0, SEASON: 0.5}
_SHARED_SHOCKS, _SHARED_WALK, _RECURRING = 0.25, 10.0, 0.25  # the same, in a quiet task's noises
_LONG = 20  # steps. A shorter task has wandered less far, and grown less still
_QUIET = 0.1  # the quantile of that task: shared effects must not start by drowning small tasks
_NOISE_IN_UNITS = 0.3  # where a family has no noise to go by
_SPREAD_OF_LOGS = 2.0  # among tasks, of each log variance beside their scale: a factor of 7


class _Part(NamedTuple):
    """One part of a task's drift. Its first variance is `stretch` times its kind's guess."""

    kind: str
    order: int
    timescale: float
    column: int = LEVEL
    stretch: float = 1.0


@dataclass(frozen=True, eq=False)
class Timeline:
    """The old rows' `times`, of which there are at least two distinct ones."""

    tasks: Tasks
    column: str
    times: np.ndarray
    is_dated: bool

    @classmethod
    def of(cls, tasks: Tasks, frame: pd.DataFrame) -> "Timeline | None":
        """`frame` is X as read."""
        if not tasks.time or not np.ptp(times := times_in(frame, tasks.time)):
            return None
        if (n_classes := tasks.family.n_scores) > 1 and len(times) * n_classes**2 > _MOST_CELLS:
            raise InputError(
                f"With time, {n_classes} classes allow at most {_MOST_CELLS // n_classes**2:,} "
                f"rows, and there are {len(times):,}. Merge rare classes, keep only the latest "
                "rows, or leave the time out."
            )
        return cls(tasks, tasks.time, times, frame[tasks.time].dtype.kind == "M")

    @cached_property
    def _periods(self) -> np.ndarray:
        """The distinct times, without strays such as 9999, which must not stretch the clock."""
        periods = np.unique(self.times)
        first, last = np.quantile(periods, [0.2, 0.8], method="nearest")
        reach = _NEVER * (last - first or np.ptp(periods))
        return periods[(first - reach <= periods) & (periods <= last + reach)]

    @property
    def _span(self) -> float:
        return float(np.ptp(self._periods))

    @property
    def _step(self) -> float:
        return float(np.median(np.diff(self._periods)))

    @property
    def _resolution(self) -> float:
        """A power of two, so that whole numbers stay as they are."""
        return float(2 ** np.ceil(np.log2(self._span / _MOST_PERIODS)))

    @cached_property
    def _task_span(self) -> float:
        """That of a typical row's task."""
        by_task = pd.Series(self.times).groupby(self.tasks.index)
        spans = by_task.transform("max") - by_task.transform("min")
        return float(np.clip(spans.median(), self._step, self._span))

    @property
    def _is_in_full(self) -> bool:
        return self.tasks.family.n_scores <= _MOST_SCORES_IN_FULL

    @cached_property
    def _seasons(self) -> list[Season]:
        return Season.of(self.column, self._periods) if self.is_dated else []

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        growth = Growth(self.column, self._periods[-1], self._task_span, _NEVER * self._span)
        return growth, *(self._seasons if self._is_in_full else ())

    def blocks(self, layout: Layout, start: Start) -> list[Block]:
        """Tasks with labels of their own can share no effect, and so have only drift."""
        log_noises, resolution = self._log_noises(start), self._resolution
        dynamics = self._dynamics(self._parts(layout), log_noises)
        drift = Drift(self.column, dynamics, resolution, self.is_dated, span=self._task_span)
        if not self.tasks.schema.shared:
            return [drift]

        quiet = np.exp(np.quantile(log_noises, _QUIET) / 2)
        level = self._shared_level(quiet)
        recurring = Process.of_levels(quiet * np.sqrt(_RECURRING))
        return [
            SharedLevel(self.column, level, resolution, self.is_dated, span=self._span),
            *(Recurring(self.column, recurring, position) for position in self._recurrences),
            *(
                Recurring(self.column, recurring, time_blocks.MONTH, group)
                for group in self.tasks.groups
                if self._seasons
            ),
            drift,
        ]

    def _shared_level(self, noise: float) -> Process:
        """A walk, swings, and shocks of one period. Many classes get the walk alone."""
        parts = [
            (_NEVER * self._span, _SHARED_WALK * _NEVER / 2),
            (self._a_while, _SHARED_SHOCKS),
            (max(self._step, self._resolution) / 4, _SHARED_SHOCKS),
        ]
        timescales, variances = np.transpose(parts if self._is_in_full else parts[:1])
        ones = np.ones(len(timescales), int)
        return Process(noise * np.sqrt(variances), timescales, ones, LEVEL * ones)

    @property
    def _recurrences(self) -> list[str]:
        """The positions in the calendar that have come round again and have no columns."""
        if not self.is_dated:
            return []
        is_daily, has_years = self._step <= 1, self._span > YEAR
        has_recurred = {
            time_blocks.MONTH: self._seasons and not self._is_in_full,
            time_blocks.DAY_OF_MONTH: is_daily and self._span > YEAR / 6,
            time_blocks.DAY_OF_YEAR: is_daily and has_years,
            time_blocks.WEEK: 1 < self._step <= 7 and has_years,
        }
        return [position for position, applies in has_recurred.items() if applies]

    def _log_noises(self, start: Start) -> np.ndarray:
        """A first guess at the log variance of each task's noise, where its steps give one."""
        usual = np.array([2 * np.log(_NOISE_IN_UNITS * start.unit)])
        if start.family.is_curved or start.family.parts:
            return usual
        task, y = self.tasks.index, start.family.as_score(self.tasks.y)
        mean_square = Steps.of(task, self.times, y, self.is_dated).mean_square
        by_task = mean_square[np.unique(task, return_index=True)[1]]
        noises = by_task[by_task > 0] / SQUARED_STEP_IN_NOISES
        return np.log(noises) if len(noises) else usual

    def _parts(self, layout: Layout) -> list[_Part]:
        if not self._is_in_full:
            return [_Part(WALK, 1, self._task_span)]
        never = _NEVER * self._span
        length = min(self._task_span / self._step / _LONG, 1)
        # A part that takes so long to return has reached only this share of its variance.
        share_reached = 2 * self._task_span / never
        growth, *months = np.r_[*(layout.slices[term.name] for term in self.terms)]
        # A season that changes has a state for each month, which days and weeks cannot afford.
        order = int(self._step > YEAR / 13 and self.tasks.family.n_scores == 1)
        return [
            _Part(SWINGS, 1, self._a_while),
            _Part(WALK, 1, never, stretch=length / share_reached),
            _Part(TREND, 2, never, stretch=length**2 / share_reached),
            _Part(GROWTH, 0, never, growth, stretch=length**2),
            *(_Part(SEASON, order, _SEASON_LASTS, month) for month in months),
            *[_Part(STEP, 0, never)] * (MOST_STEPS if self.tasks.family.robust else 0),
        ]

    @property
    def _a_while(self) -> float:
        """About halfway, on a log scale, from one step to a task's whole span."""
        return float(np.sqrt(self._step * self._task_span) / 2)

    def _dynamics(self, parts: list[_Part], log_noises: np.ndarray) -> Dynamics:
        names, orders, timescales, columns, _ = zip(*parts, strict=True)
        guesses = {
            part.kind: _GUESSES[part.kind] * part.stretch for part in parts if part.kind != STEP
        }
        kinds = (NOISE, *guesses)
        opening = np.median(log_noises) + np.log([_GUESSES[NOISE], *guesses.values()])
        covariance = _SPREAD_OF_LOGS**2 * np.eye(len(kinds)) + log_noises.var()
        return Dynamics(
            np.ones(len(parts)),
            np.array(timescales),
            np.array(orders),
            np.array(columns),
            np.full(len(parts), self._a_while),
            kinds=kinds,
            kind_of_part=np.array(
                [NO_KIND if name == STEP else kinds.index(name) for name in names]
            ),
            noise=1.0,
            covariance=covariance,
            opening=opening,
        ).with_mean(opening)
