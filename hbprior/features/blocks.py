"""The blocks of random effects that a table's columns of groups stand for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from hbprior.features.ids import KnownIds
from hbprior.latent.blocks import Block, Index, Nodes, Placement
from hbprior.latent.term import FEWEST_ROWS_SHOWN, Details

NO_LEVEL = "(missing)"
_MOST_LEVELS = 2**30  # known or not: far more than a saved file can hold


@dataclass(frozen=True, eq=False)
class Groups(Block):
    """An effect for each of a column's `levels`, and for any new one, from one normal law.

    Only the first `n_shown` had enough old rows to be shown to others. They come first so that they
    keep their positions without the rest.
    """

    levels: tuple[str, ...] = ()
    n_shown: int | None = None

    @property
    def name(self) -> str:
        return self.column

    @cached_property
    def ids(self) -> KnownIds:
        return KnownIds(pd.Index(self.levels, dtype=object), self.column)

    def _ids_in(self, X: pd.DataFrame) -> np.ndarray:
        cells = X[self.column] if self.column in X else pd.Series([None] * len(X))
        return np.where(cells.isna(), NO_LEVEL, cells.astype(object))

    def knowing(self, X: pd.DataFrame) -> Self:
        if not (new := self.ids.unknown(self._ids_in(X))):
            return self
        common = [level for level, n_rows in new.items() if n_rows >= FEWEST_ROWS_SHOWN]
        n_shown = (len(self.levels) or len(common)) if self.n_shown is None else self.n_shown
        return replace(
            self, levels=(*self.levels, *dict.fromkeys([*common, *new])), n_shown=n_shown
        )

    def announce_new(self, X: pd.DataFrame) -> None:
        if self.column in X:
            self.ids.announce(self.ids.unknown(X[self.column].dropna()), "and so count as new")

    def anonymised(self) -> Self:
        if self.n_shown is None or self.n_shown == len(self.levels):
            return self
        known = self.known and self.known.take(self.known.chain < self.n_shown)
        levels = self.levels[: self.n_shown]
        return replace(self, levels=levels, known=known if levels else None)

    def pooled(self, placement: Placement) -> Self:
        """A model of the old tasks shows their rare levels, so those stay until `anonymised`."""
        return self

    def indexed(self, index: Index, X: pd.DataFrame) -> Index:
        positions = self.ids.distinct_positions(self._ids_in(X))
        return replace(index, levels=index.levels | {self.column: positions})

    def chain_of(self, task: np.ndarray, index: Index) -> np.ndarray:
        return index.levels[self.column]

    def details(self) -> Details:
        facts = {
            f"levels_of_{self.column}": len(self.levels),
            f"spread_among_{self.column}": self.process.spread,
        }
        tables = {f"effects_of_{self.column}": self._effects(self.known)} if self.known else {}
        return Details(facts, tables)

    def _effects(self, known: Nodes) -> pd.DataFrame:
        """Each level's, largest first, with a 90% interval."""
        count = len(self.levels)
        every_level = Placement(np.arange(count), np.zeros(count), np.ones((count, 1)))
        nodes, _ = known.around(every_level, self.process)
        given_factors = np.einsum("nss->ns", nodes.chains(self.process).covariances).ravel()
        variances = given_factors + (nodes.flat_means[:, 1:] ** 2).sum(axis=1)
        means = self.process.spread * nodes.flat_means[:, 0]
        margin = self.process.spread * special.ndtri(0.95) * np.sqrt(variances)

        n_scores = nodes.means.shape[1]
        table = pd.DataFrame({"level": np.repeat(self.levels, n_scores), "effect": means})
        if n_scores > 1:
            table.insert(1, "class", np.resize(np.arange(n_scores) + 1, len(table)))
        table = table.assign(low=means - margin, high=means + margin)
        return table.sort_values("effect", key=abs, ascending=False, ignore_index=True)


@dataclass(frozen=True, eq=False)
class Interactions(Groups):
    """An effect for each task at each level, such as a variety's in one trial."""

    is_per_task = True

    @property
    def name(self) -> str:
        return f"tasks by {self.column}"

    def chain_of(self, task: np.ndarray, index: Index) -> np.ndarray:
        return (2 * task.astype(np.int64) + 1) * _MOST_LEVELS + index.levels[self.column]

    def of_task(self, task: int) -> Self:
        if self.known is None:
            return self
        owner, level = np.divmod(self.known.chain, 2 * _MOST_LEVELS)
        return replace(self, known=replace(self.known, chain=level).take(owner == task))

    def details(self) -> Details:
        return Details({f"spread_of_tasks_by_{self.column}": self.process.spread}, {})
