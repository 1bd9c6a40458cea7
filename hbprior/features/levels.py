"""A category with very many levels, as one column: each level's effect over all the old tasks."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hbprior.features.columns import codes_among
from hbprior.latent.term import Details, Rows, Term
from hbprior.matrices import selection

_LISTED = 10


@dataclass(frozen=True, eq=False)
class Levels(Term):
    """`effects` is (levels, scores), and each column is divided by its `scale`.

    An unknown level has none. `by_fold` holds the effects without each fold of the old tasks,
    and `rare` the positions of the levels with too few rows to be shown to others.
    """

    needs_labels = True
    column: str
    levels: tuple[str, ...]
    effects: np.ndarray
    scale: np.ndarray
    by_fold: np.ndarray
    rare: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @property
    def name(self) -> str:
        return f"levels of {self.column}"

    @property
    def names(self) -> list[str]:
        if len(self.scale) == 1:
            return [f"{self.column}: shared effect"]
        return [f"{self.column}: shared effect {k + 1}" for k in range(len(self.scale))]

    @property
    def sources(self) -> list[str]:
        return [self.column] * len(self.scale)

    def units(self) -> tuple[np.ndarray, np.ndarray]:
        return 0 * self.scale, self.scale

    @cached_property
    def _position(self) -> dict[str, int]:
        return {level: index for index, level in enumerate(self.levels)}

    def encode(self, rows: Rows) -> np.ndarray:
        if self.column not in rows.read:
            return np.zeros((len(rows.read), len(self.scale)))
        codes = codes_among(rows.read[self.column], self._position)
        return selection(codes, len(self.levels)) @ self.effects / self.scale

    def held_out(self, fold: int) -> "Levels":
        return replace(self, effects=self.by_fold[fold]) if len(self.by_fold) else self

    def anonymised(self) -> "Levels":
        """Nor the folds, since one of them may hold a single row of a level."""
        if not len(self.by_fold):
            return self
        kept = np.setdiff1d(np.arange(len(self.levels)), self.rare)
        levels = tuple(self.levels[position] for position in kept)
        return Levels(self.column, levels, self.effects[kept], self.scale, self.by_fold[:0, kept])

    @property
    def details(self) -> Details:
        facts = {f"shared_effects_of_{self.column}": f"{len(self.levels):,} levels"}
        if len(self.scale) > 1:
            return Details(facts, {})
        largest = np.argsort(-np.abs(self.effects[:, 0]), kind="stable")[:_LISTED]
        table = {"level": [self.levels[k] for k in largest], "effect": self.effects[largest, 0]}
        return Details(facts, {f"largest_effects_of_{self.column}": pd.DataFrame(table)})
