"""What the methods have in common."""

import warnings
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hbprior.data.features import is_text
from hbprior.data.screening import screen
from hbprior.data.table import TableEncoding
from hbprior.data.tasks import Tasks
from hbprior.gaussian.covariance import Matrix
from hbprior.messages import InputError
from hbprior.prior.prior import Prior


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


def check_convergence(converged: np.ndarray | bool, what: str) -> None:
    if not np.all(converged):
        message = f"{what} did not converge, so the prior may be off. Look for extreme values."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def require(condition: bool, setting: str, value: object, allowed: str) -> None:
    if not condition:
        raise InputError(f"{setting} is {value!r}. Make it {allowed}.")
