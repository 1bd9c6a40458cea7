"""A row's score is a sum over terms: each term's columns times its weights."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from hbprior.latent.rows import ROWS_AT_ONCE, Features
from hbprior.matrices import Matrix, as_dense, scale_columns
from hbprior.value import Value

FEWEST_ROWS_SHOWN = 5  # behind a level or a period, for a prior to keep it
# A model of many tasks adds this column to its rows, for terms that hold something of each task.
TASK_POSITION = "\0task"


class Contributions(NamedTuple):
    """Parts of each row's score, with a column for each of the user's columns or words."""

    amounts: Matrix
    names: Sequence[str]


class Details(NamedTuple):
    """What a part adds to a summary."""

    facts: dict[str, Any]
    tables: dict[str, pd.DataFrame]


class Pool(NamedTuple):
    """A new task's unlabelled rows: what is counted over the `whole`, and a `sample` as read."""

    size: int
    whole: Any
    sample: Any


class Reader(Value, ABC):
    """Checks a user's X, and does once the work that several terms need, such as tokenising."""

    explained_at_once: ClassVar[int] = ROWS_AT_ONCE

    @abstractmethod
    def accept(self, X: Any) -> Features:
        """X in the form that `read` takes, or an error that says why it cannot be."""

    def read(self, X: Features) -> Any:
        return X

    def pool(self, X: Features) -> Pool:
        return Pool(X.shape[0], X, self.read(X))

    def specimen(self) -> Any:
        """One row as read, with which a loaded layout is checked."""
        raise NotImplementedError

    @property
    def facts(self) -> dict[str, Any]:
        return {}


@dataclass
class Rows:
    """Rows on their way through a layout: as `read`, and as each term so far encoded them."""

    reader: Any
    read: Any
    terms: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Matrix] = field(default_factory=dict)

    def add(self, term: "Term") -> None:
        self.terms[term.name], self.columns[term.name] = term, term.encode(self)


class Term(Value, ABC):
    """Rows as named columns. A term may be built on the columns of those before it."""

    adapts: ClassVar[bool] = False
    # Whether its columns are among those that a user is shown weights for.
    listed: ClassVar[bool] = True
    # Whether the old tasks' labels shaped its columns.
    needs_labels: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def names(self) -> Sequence[str]:
        """Of its columns."""

    @abstractmethod
    def encode(self, rows: Rows) -> Matrix: ...

    def check(self, X: Features) -> None:
        """Warn of accepted rows that are unlike those that the term was learned from."""

    def adapt(self, pool: Pool, sample: Rows) -> Self:
        return self

    def split(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        """The term's part of each row's score, under names that a user knows."""
        return [Contributions(scale_columns(rows.columns[self.name], weights), self.sources)]

    def split_by_row(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        """The same where each row has `weights` of its own. A split is linear in them."""
        if type(self).split is Term.split:
            return [Contributions(as_dense(rows.columns[self.name]) * weights, self.sources)]
        return [
            Contributions(amounts * row_weights[:, None], names)
            for unit, row_weights in zip(np.eye(weights.shape[1]), weights.T, strict=True)
            for amounts, names in self.split(rows, unit)
        ]

    @property
    def sources(self) -> Sequence[str]:
        """The user's column behind each of its own."""
        return self.names

    def held_out(self, fold: int) -> Self:
        """As it would be without the labels of one fold of the old tasks."""
        return self

    def anonymised(self) -> Self:
        """Without what only a few of the old rows stand behind."""
        return self

    @property
    def stand_ins(self) -> Mapping[str, np.ndarray]:
        """If it is not listed: the weights on other terms that best imitate each column."""
        return {}

    @property
    def details(self) -> Details:
        return Details({}, {})

    def units(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and scale such that each column is (the user's value - centre) / scale."""
        return np.zeros(len(self.names)), np.ones(len(self.names))

    @property
    def blocks(self) -> Mapping[str, np.ndarray | slice]:
        """Groups of its columns that are alike, and so may share a variance."""
        return {self.name: slice(None)}

    @property
    def examples(self) -> Sequence[str]:
        """Tiny inputs whose scores say more to a reader than the weights do, if there are such."""
        return ()


class KnownTerm(Term):
    """Its columns are on the score's own scale, so its weights are known and are not learned."""

    listed = False

    def weights(self, n_scores: int) -> tuple[np.ndarray, np.ndarray]:
        """Their mean, (scores, columns), and any such directions in which they are unsure."""
        return np.eye(n_scores), np.empty((0, n_scores, n_scores))
