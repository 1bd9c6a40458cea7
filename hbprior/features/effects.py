"""Random effects beside a task's own weights: further groups, a shared level in time, and drift.

A fit solves for them together with the tasks, so they move in an update.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from hbprior.features.columns import category, codes_among
from hbprior.features.dates import days_of
from hbprior.features.inputs import in_days
from hbprior.latent.markov import Chains, Process, nodes_of
from hbprior.latent.rows import Features
from hbprior.latent.term import Details, MovingTerm, Scope
from hbprior.messages import InputError, counted, listing

NO_LEVEL = "(missing)"
_MOST_LEVELS = 2**26  # more than a saved file can hold
_DAYS = {"days": 1, "weeks": 7, "months": 30.44, "years": 365.25}


@dataclass(frozen=True, eq=False)
class Effects(MovingTerm):
    """A Gaussian `process`, with what rows have said of it at the nodes (`owner`, `times`).

    That is a `precision`, (nodes, states, states), and a `pull`, which is the precision times the
    mean. A row's key says which node it is at.
    """

    scope = Scope.GROUP

    column: str
    process: Process
    owner: np.ndarray
    times: np.ndarray
    precision: np.ndarray
    pull: np.ndarray

    @classmethod
    def unseen(cls, column: str, process: Process, n_scores: int, **more: Any) -> Self:
        width = process.width * n_scores
        nothing = np.empty(0, int), np.empty(0), np.empty((0, width, width)), np.empty((0, width))
        return cls(column, process, *nothing, **more)

    @property
    def n_scores(self) -> int:
        return self.pull.shape[1] // self.process.width

    @property
    def sources(self) -> list[str]:
        return [self.column] * len(self.names)

    @property
    def variances(self) -> dict[str, float]:
        return {self.name.removeprefix("groups in "): self.process.spread**2}

    def forgotten(self) -> Self:
        return self._only(slice(0), self.owner)

    def _only(self, nodes: Any, owner: np.ndarray) -> Self:
        sites = {name: getattr(self, name)[nodes] for name in ("times", "precision", "pull")}
        return replace(self, owner=owner[nodes], **sites)

    @abstractmethod
    def nodes(self, keys: np.ndarray, task: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The owner and the time of each row."""

    def columns(self, keys: np.ndarray, task: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if not len(keys):
            return np.empty((0, len(self.names)))
        chains, owner, precision, pull, node = self.around(*self.nodes(keys, task))
        loadings, shape = self.process.loadings(rows), (self.process.width, self.n_scores)
        means = np.einsum(
            "nm,nms->ns", loadings, chains.solve(pull.ravel()).reshape(-1, *shape)[node]
        )
        covariances = chains.covariances.reshape(-1, *shape, *shape)[node]
        variances = np.einsum("nm,nmsls,nl->ns", loadings, covariances, loadings)
        variances += self._more_variance(chains, owner, precision, node, loadings)
        return np.column_stack([means, np.sqrt(variances.clip(0)), keys])

    def around(self, owner: np.ndarray, times: np.ndarray) -> tuple[Any, ...]:
        """The chains of these owners, through these times too; their nodes' owners, precisions and
        pulls; and the node of each pair that was given.
        """
        own = np.flatnonzero(np.isin(self.owner, owner))
        every = np.append(self.owner[own], owner), np.append(self.times[own], times)
        owner, times, node = nodes_of(*every)
        precision, pull = (
            np.zeros((len(owner), *it.shape[1:])) for it in (self.precision, self.pull)
        )
        precision[node[: len(own)]], pull[node[: len(own)]] = self.precision[own], self.pull[own]
        return (
            Chains(self.process, owner, times, precision),
            owner,
            precision,
            pull,
            node[len(own) :],
        )

    def _more_variance(self, *posterior: Any) -> Any:
        return 0.0


@dataclass(frozen=True, eq=False)
class Groups(Effects):
    """An effect for each of a column's `levels`, and for any new one, from one normal law."""

    levels: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"groups in {self.column}"

    @cached_property
    def _position(self) -> dict[str, int]:
        return {level: index for index, level in enumerate(self.levels)}

    def _ids(self, X: Any) -> pd.Series:
        cells = X[self.column] if self.column in X else pd.Series([None] * len(X))
        return pd.Series(np.where(cells.isna(), NO_LEVEL, cells.astype(object)), dtype=object)

    def knowing(self, X: Features) -> Self:
        found = map(category, self._ids(X).unique())
        return replace(self, levels=tuple(dict.fromkeys([*self.levels, *found])))

    def with_keys_of(self, other: Self) -> Self:
        return replace(self, levels=other.levels)

    def keys(self, X: Any) -> np.ndarray:
        return codes_among(self._ids(X), self._position)

    def nodes(self, keys: np.ndarray, task: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return keys.astype(int), np.zeros(len(keys))

    @property
    def details(self) -> Details:
        spread, count = float(self.process.deviations[0]), len(self.levels)
        facts = {f"levels_of_{self.column}": count, f"spread_among_{self.column}": spread}
        return Details(facts, {f"effects_of_{self.column}": self.effects(1.645)})

    def effects(self, width: float) -> pd.DataFrame:
        """Each level's, largest first, with an interval of `width` deviations either side."""
        keys = np.arange(len(self.levels))
        found = self.columns(keys, keys, np.empty((len(keys), 0)))[:, :-1]
        means, deviations = (each.ravel() for each in np.hsplit(found, 2))
        table = pd.DataFrame({"level": np.repeat(self.levels, self.n_scores), "effect": means})
        if self.n_scores > 1:
            table.insert(1, "class", np.resize(np.arange(self.n_scores) + 1, len(table)))
        table = table.assign(low=means - width * deviations, high=means + width * deviations)
        return table.sort_values("effect", key=abs, ascending=False, ignore_index=True)


@dataclass(frozen=True, eq=False)
class Interactions(Groups):
    """An effect for each task at each level, such as a variety's in one trial."""

    scope = Scope.TASK

    @property
    def name(self) -> str:
        return f"tasks by {self.column}"

    def nodes(self, keys: np.ndarray, task: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return task * _MOST_LEVELS + keys.astype(int) + 1, np.zeros(len(keys))

    def of_task(self, task: int) -> Self:
        return self._only(self.owner // _MOST_LEVELS == task, self.owner % _MOST_LEVELS)

    @property
    def details(self) -> Details:
        return Details({f"spread_of_tasks_by_{self.column}": self.process.spread}, {})


@dataclass(frozen=True, eq=False)
class SharedLevel(Effects):
    """The level that all tasks share, along a column of numbers, or of dates counted in days.

    Times are rounded to multiples of `resolution`, so that no nodes are too close to tell apart.
    """

    resolution: float = 1.0
    is_dated: bool = False

    @property
    def name(self) -> str:
        return f"shared level in {self.column}"

    def check(self, X: Features) -> None:
        times_in(X, self.column)

    def keys(self, X: Any) -> np.ndarray:
        times = times_in(X, self.column) if self.column in X else np.zeros(len(X))
        return np.round(times / self.resolution) * self.resolution

    def nodes(self, keys: np.ndarray, task: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(keys), int), keys

    def when(self, keys: np.ndarray) -> np.ndarray:
        """In the user's own form."""
        return np.round(keys * 86_400).astype("datetime64[s]") if self.is_dated else keys

    def _span(self, length: float) -> str:
        if not self.is_dated:
            return f"{length:.3g} in {self.column}"
        unit = next((name for name, days in reversed(_DAYS.items()) if length >= 2 * days), "days")
        return f"{length / _DAYS[unit]:.2g} {unit}"

    @property
    def details(self) -> Details:
        facts = {"spread_of_the_shared_level": self.process.spread}
        return Details(
            facts | {"half_life_of_the_shared_level": self._span(self.process.half_life)}, {}
        )


@dataclass(frozen=True, eq=False)
class Drift(SharedLevel):
    """Each task's own path about its lasting weights.

    `level_variance` is that of a task's lasting level, which its path can partly stand in for.
    `drifting` names the features whose effects drift too.
    """

    scope = Scope.TASK

    level_variance: float = 0.0
    drifting: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"drift in {self.column}"

    @property
    def sources(self) -> list[str]:
        return [f"{self.column}: own drift"] * len(self.names)

    def nodes(self, keys: np.ndarray, task: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return task, keys

    def of_task(self, task: int) -> Self:
        return self._only(self.owner == task, 0 * self.owner)

    def _more_variance(self, *posterior: Any) -> Any:
        """A task's posterior takes its path as known. This is what doubt in both together adds."""
        (chains, owner, precision, node, loadings), scale = posterior, self.process.deviations[0]
        if self.n_scores > 1 or not self.level_variance:
            return 0.0
        owner, with_level = np.unique(owner, return_inverse=True)[1], precision[:, 0] / scale
        taken = chains.solve(with_level.ravel()).reshape(with_level.shape)
        given_path = 1 / self.level_variance + np.bincount(owner, with_level[:, 0] / scale)
        alone = given_path - np.bincount(owner, (with_level * taken).sum(axis=1))
        left = 1 - (loadings * taken[node]).sum(axis=1)
        return (left**2 / alone[owner[node]] - 1 / given_path[owner[node]])[:, None]

    @property
    def details(self) -> Details:
        facts: dict[str, Any] = {"effects_that_drift": list(self.drifting)} if self.drifting else {}
        facts |= {"spread_of_a_task's_drift": self.process.spread}
        return Details(
            facts | {"half_life_of_a_task's_drift": self._span(self.process.half_life)}, {}
        )


def times_in(X: Any, column: str) -> np.ndarray:
    """As numbers. Dates have been read already, and count in days."""
    if not isinstance(X, pd.DataFrame) or column not in X:
        raise InputError(f"The time {column!r} is not among the columns. Every row needs it.")
    if pd.api.types.is_datetime64_any_dtype(cells := X[column]):
        times = days_of(cells)
    else:
        times = pd.to_numeric(in_days(cells), errors="coerce").to_numpy(
            dtype=float, na_value=np.nan
        )
    if len(bad := np.flatnonzero(~np.isfinite(times))):
        raise InputError(
            f"The time {column!r} is not a number or a date in {counted(len(bad), 'row')}, such as "
            f"{listing(cells.iloc[bad[:1]])}. Give every row one, and write dates year first."
        )
    return times
