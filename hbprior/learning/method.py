"""What the methods have in common."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from joblib import delayed
from sklearn.exceptions import ConvergenceWarning

from hbprior.data.tasks import Tasks
from hbprior.features.kinds import Kind, kind_of
from hbprior.inference.many import NONE
from hbprior.inference.workers import in_parallel
from hbprior.latent.distributions import Mixture
from hbprior.latent.prior import Origin, Prior
from hbprior.latent.rows import Features
from hbprior.messages import InputError

T = TypeVar("T")


class Learned(NamedTuple):
    """A prior, and what lets each old task be fitted without its labels counting twice: the fold
    whose pooled terms never saw it, and if tasks are few the mixture that the others alone give.
    """

    prior: Prior
    folds: np.ndarray
    mixtures: tuple[Mixture, ...] = ()

    def placed(self, positions: np.ndarray, n_tasks: int) -> dict[str, Any]:
        """As fields of a fit of so many tasks, among which the old ones have these `positions`."""
        folds, mixtures = np.full(n_tasks, NONE), dict(zip(positions, self.mixtures, strict=False))
        folds[positions] = self.folds
        by_task = map(mixtures.get, range(max(mixtures, default=-1) + 1))
        return {"folds": folds, "mixtures": tuple(by_task)}


class Method(ABC):
    """A recipe that fills in the parts of a prior. Each is a frozen dataclass of its settings."""

    name: ClassVar[str]
    reads: ClassVar[tuple[Kind, ...]]
    takes_any_outcome: ClassVar[bool] = False
    takes_effects: ClassVar[bool] = False

    @classmethod
    def suits(cls, X: Features, n_scores: int = 1) -> bool:
        return kind_of(X) in cls.reads

    def learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None = None) -> Prior:
        require_kind(tasks, self.reads, f"The method {self.name!r}", "leave the method out")
        if not self.takes_any_outcome:
            require_yes_no(tasks, f"The method {self.name!r}", "for a table use the default method")
        if tasks.roles.has_effects and not self.takes_effects:
            raise InputError(
                f"The method {self.name!r} takes no time or groups. Leave those out, or for a "
                "table use the method 'empirical-bayes'."
            )
        return self._learn(tasks, rng, n_jobs).anonymised()

    def learn_for_old_tasks(
        self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None
    ) -> Learned:
        return Learned(self.learn(tasks, rng, n_jobs), np.zeros(len(tasks), int))

    @abstractmethod
    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior: ...


def require_kind(tasks: Tasks, kinds: Sequence[Kind], what: str, remedy: str) -> None:
    if tasks.kind not in kinds:
        raise InputError(
            f"{what} is for {kinds[0].name}, and these tasks are {tasks.kind.name}. "
            f"{kinds[0].remedy}, or {remedy}."
        )


def require_yes_no(tasks: Tasks, what: str, remedy: str) -> None:
    if not tasks.is_plain_yes_no:
        raise InputError(
            f"{what} takes only two classes a task, with no offset or weights. Leave those out, "
            f"or {remedy}."
        )


def origin_of(method: str, tasks: Tasks) -> Origin:
    return Origin(method, len(tasks), len(tasks.y))


def sample_tasks(tasks: Tasks, most: int, rng: np.random.Generator) -> list[int]:
    """Up to `most` random tasks that have both classes, and rows to spare for testing."""
    usable = [
        task
        for task, rows in enumerate(tasks.members)
        if np.bincount(tasks.y[rows], minlength=2).min() >= 2
    ]
    if not usable:
        raise InputError("No old task has two rows of each class. Give more labelled rows.")
    return rng.permutation(usable)[:most].tolist()


def map_tasks(
    work: Callable[[int, np.random.Generator], T],
    positions: Sequence[int],
    rng: np.random.Generator,
    n_jobs: int | None,
    description: str,
) -> list[T]:
    """Run `work` on each position through joblib. Each gets its own stream of random numbers."""
    jobs = [*map(delayed(work), positions, rng.spawn(len(positions)))]
    return in_parallel(jobs, n_jobs, description)


def check_convergence(converged: np.ndarray | bool, what: str) -> None:
    if not np.all(converged):
        message = f"{what} did not converge, so the prior may be off. Look for extreme values."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def require(condition: bool, setting: str, value: object, allowed: str) -> None:
    if not condition:
        raise InputError(f"{setting} is {value!r}. Make it {allowed}.")
