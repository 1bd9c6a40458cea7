"""What the methods have in common."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.exceptions import ConvergenceWarning

from hbprior.data.screening import screen
from hbprior.data.tasks import Tasks
from hbprior.estimators.prior import Prior
from hbprior.messages import InputError, track
from hbprior.model.covariance import Matrix
from hbprior.terms.columns import TableEncoding
from hbprior.terms.inputs import is_text

T = TypeVar("T")


class Method(ABC):
    """A way to learn a prior. Each is a frozen dataclass of its settings."""

    name: ClassVar[str]

    @abstractmethod
    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior: ...


def encode_table(tasks: Tasks, method: str, most_features: int) -> tuple[TableEncoding, Matrix]:
    if is_text(tasks.X):
        raise InputError(
            f"The method {method!r} is for tables, and these tasks are text. Use 'blocks' or "
            "'pair-covariance'."
        )
    _check_width(tasks.X.shape[1], method, most_features)
    encoding = TableEncoding.learn(tasks.X)
    _check_width(len(encoding.scale), method, most_features)
    rows = encoding.encode(tasks.X)
    screen(tasks, encoding, rows)
    return encoding, rows


def _check_width(width: int, method: str, most: int) -> None:
    if width > most:
        raise InputError(
            f"There are {width:,} features, and {method!r} takes at most {most:,}. Keep fewer "
            "columns (--features), or for wide data use the method 'ensemble'."
        )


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
    jobs = map(delayed(work), positions, rng.spawn(len(positions)))
    # A generator lets progress show, and not every backend can give one.
    results = Parallel(n_jobs, return_as="generator" if effective_n_jobs(n_jobs) == 1 else "list")
    return list(track(results(jobs), description, len(positions)))


def check_convergence(converged: np.ndarray | bool, what: str) -> None:
    if not np.all(converged):
        message = f"{what} did not converge, so the prior may be off. Look for extreme values."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def require(condition: bool, setting: str, value: object, allowed: str) -> None:
    if not condition:
        raise InputError(f"{setting} is {value!r}. Make it {allowed}.")
