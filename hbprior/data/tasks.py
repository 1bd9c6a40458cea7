"""Old tasks: labelled rows grouped by task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.roles import NO_ROLES, ColumnRoles
from hbprior.families.family import Family
from hbprior.families.yes_no import YES_NO
from hbprior.features.kinds import Kind, kind_of
from hbprior.features.offset import offsets_in
from hbprior.features.time_column import TimeColumn
from hbprior.latent.prior import Schema
from hbprior.latent.rows import Features, take


@dataclass(frozen=True, eq=False)
class Tasks:
    """Task `names[t]` holds the rows `members[t]` of X, and y is as the family takes it."""

    X: Features
    y: np.ndarray
    weight: np.ndarray
    members: list[np.ndarray]
    names: list[Any]
    schema: Schema
    family: Family = YES_NO
    roles: ColumnRoles = NO_ROLES
    inferred: bool = False
    when: np.ndarray | None = None
    time_column: TimeColumn | None = None

    def __len__(self) -> int:
        return len(self.members)

    @property
    def offset(self) -> str | None:
        return self.roles.offset

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(self.roles.text_features)

    @property
    def time(self) -> str | None:
        return self.roles.time

    @cached_property
    def times(self) -> np.ndarray:
        """Each row's, with dates and periods in days."""
        assert self.time_column and isinstance(self.X, pd.DataFrame)
        return self.time_column.old_times(self.X[self.time_column.name])

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(self.roles.groups)

    @property
    def kind(self) -> Kind:
        return kind_of(self.X)

    @property
    def is_plain_yes_no(self) -> bool:
        """As in both papers: two classes, with no offset or weights."""
        return self.family == YES_NO and self.offset is None and bool((self.weight == 1).all())

    @cached_property
    def index(self) -> np.ndarray:
        """Each row's task. Rows are stored task by task."""
        return np.repeat(np.arange(len(self)), [len(rows) for rows in self.members])

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.zeros(len(self.y)) if self.offset is None else offsets_in(self.X, self.offset)

    def task(self, position: int) -> tuple[Features, np.ndarray]:
        rows = self.members[position]
        return take(self.X, rows), self.y[rows]

    def subset(self, positions: Sequence[int] | np.ndarray) -> "Tasks":
        groups = [self.members[position] for position in positions]
        return self.regrouped(groups, [self.names[position] for position in positions])

    def regrouped(self, groups: list[np.ndarray], names: list[Any]) -> "Tasks":
        rows = np.concatenate(groups)
        members = np.split(np.arange(len(rows)), np.cumsum([len(group) for group in groups])[:-1])
        return replace(
            self,
            X=take(self.X, rows),
            y=self.y[rows],
            weight=self.weight[rows],
            members=members,
            names=names,
            when=None if self.when is None else self.when[rows],
        )


def draw_labels(
    y: np.ndarray, size: int, rng: np.random.Generator, share: float | None = None
) -> np.ndarray:
    """Positions of `size` rows with both classes, `share` of them positive (or as in y)."""
    no, yes = rng.permutation(np.flatnonzero(y == 0)), rng.permutation(np.flatnonzero(y == 1))
    n_yes = np.clip(round(size * (y.mean() if share is None else share)), 1, size - 1)
    return np.concatenate([no[: size - n_yes], yes[:n_yes]])
