"""A prior over dynamics: Marx et al.'s Gaussian over tasks, put on how each task moves in time.

    a task's path = Σ over parts (the task's deviation for that kind of part · the part)
    its log variances, with that of its noise ~ N(mean, covariance)

So one task may be noisy and level, and another smooth and growing. The mean is what most tasks are
like. The covariance says how far they differ, and its longest axis is a task's overall scale.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from hbprior.latent.markov import Process
from hbprior.value import Value

# The kinds of variance. The noise comes first, and is a task's own only for numbers.
NOISE, SWINGS, WALK, TREND, GROWTH, SEASON = "noise", "swings", "walk", "trend", "growth", "season"
STEP, NO_KIND = "step", -1  # a lasting step has no variance to learn, since its size is seen
MOST_STEPS = 2  # so that a closure can have both its ends
NEVER = 1e300  # a time that no row reaches, and that a file can hold
_NEXT_TO_NOTHING = 1e-10


@dataclass(frozen=True, eq=False, kw_only=True)
class Dynamics(Process):
    """Part j has the variance of `kinds[kind_of_part[j]]`. The `deviations` and the `noise` are
    those of the median task.

    A fit starts each task at the log variances in `opening`, under which every part has a say: the
    evidence is flat in a part that starts at next to nothing, however much the task needs it.
    """

    kinds: tuple[str, ...]
    kind_of_part: np.ndarray
    noise: float
    covariance: np.ndarray
    opening: np.ndarray

    @cached_property
    def parts_of_kinds(self) -> np.ndarray:
        """(parts, kinds): indicators."""
        return 1.0 * (self.kind_of_part[:, None] == np.arange(len(self.kinds)))

    @property
    def mean(self) -> np.ndarray:
        first_parts = self.parts_of_kinds[:, 1:].argmax(axis=0)
        return 2 * np.log(np.append(self.noise, self.deviations[first_parts]))

    def with_mean(self, mean: np.ndarray) -> Self:
        deviations = np.exp(self.parts_of_kinds @ mean / 2)
        return replace(self, noise=float(np.exp(mean[0] / 2)), deviations=deviations)

    def common(self) -> Self:
        """The same for every task, as in a plain mixed model."""
        return replace(self, covariance=_NEXT_TO_NOTHING * np.eye(len(self.kinds)))

    @property
    def is_common(self) -> bool:
        return bool(self.covariance.max() <= _NEXT_TO_NOTHING)

    def scales(self, log_variances: np.ndarray) -> np.ndarray:
        """(tasks, parts): each task's deviations, over the median task's."""
        return np.exp((log_variances - self.mean) @ self.parts_of_kinds.T / 2)

    def is_of(self, kind: str) -> np.ndarray:
        """For each part."""
        return np.array([*self.kinds, STEP])[self.kind_of_part] == kind

    def with_effects(self, columns: np.ndarray, names: tuple[str, ...]) -> Self:
        """With a part like the first for the effect of each of these columns."""
        assert self.rate_timescales is not None
        ones, first_kind = np.ones(len(columns), int), self.kind_of_part[0]
        added = np.eye(len(columns)) * self.covariance[first_kind, first_kind]
        return replace(
            self,
            deviations=np.append(self.deviations, self.deviations[0] * ones),
            timescales=np.append(self.timescales, self.timescales[0] * ones),
            rate_timescales=np.append(self.rate_timescales, self.timescales[0] * ones),
            orders=np.append(self.orders, ones),
            columns=np.append(self.columns, columns),
            kinds=(*self.kinds, *(f"effect of {name}" for name in names)),
            kind_of_part=np.append(self.kind_of_part, len(self.kinds) + np.arange(len(columns))),
            covariance=linalg.block_diag(self.covariance, added),
            opening=np.append(self.opening, self.opening[first_kind] * ones),
        )

    def starting_from(self, other: Process) -> Process:
        assert isinstance(other, Dynamics)
        shared = len(other.kinds)
        covariance = linalg.block_diag(other.covariance, self.covariance[shared:, shared:])
        return replace(self, covariance=covariance).with_mean(
            np.append(other.mean, self.mean[shared:])
        )


@dataclass(frozen=True, eq=False)
class FollowedTasks(Value):
    """What each task's labels have shown, by its position. With none, the times are `NEVER`.

    `latest` is the time of its last label. Fewer than two cycles cannot tell a season from a step,
    so unless it `has_season`, that counts as noise. It made its last few lasting steps, of
    about `step_size`, at `step_time`.
    """

    latest: np.ndarray
    has_season: np.ndarray
    step_time: np.ndarray
    step_size: np.ndarray
    log_variances: np.ndarray

    @classmethod
    def without_labels(cls, n_tasks: int, dynamics: Dynamics) -> "FollowedTasks":
        never, usual = np.full(n_tasks, NEVER), np.tile(dynamics.mean, (n_tasks, 1))
        no_steps = np.zeros((n_tasks, MOST_STEPS))
        return cls(never, np.ones(n_tasks, bool), no_steps + NEVER, no_steps, usual)

    def take(self, task: np.ndarray, dynamics: Dynamics) -> "FollowedTasks":
        """Any other position is a task with no labels."""
        place = np.where((task >= 0) & (task < len(self.latest)), task, -1)
        pairs = zip(
            vars(self).values(), vars(self.without_labels(1, dynamics)).values(), strict=True
        )
        return FollowedTasks(*(np.concatenate(pair)[place] for pair in pairs))
