"""Curved effects: the score of boosted trees that were fitted to all the old tasks together."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hbprior.features.derived import Derived
from hbprior.features.forest import Forest
from hbprior.features.intercept import SHOWN_AS
from hbprior.latent.term import Contributions, Rows

TREES = "trees"


@dataclass(frozen=True, eq=False)
class Trees(Derived):
    """(The `forests`' mean score - `centre`) / `scale`. Each left out a fold of the old tasks."""

    name = TREES
    forests: tuple[Forest, ...]
    centre: np.ndarray
    scale: np.ndarray

    @property
    def names(self) -> list[str]:
        return [f"(trees {k + 1})" for k in range(len(self.scale))]

    @cached_property
    def _together(self) -> Forest:
        return Forest.side_by_side(self.forests, 0)

    def encode(self, rows: Rows) -> np.ndarray:
        scores = self._together.scores(self.inputs(rows), len(self.scale)) / len(self.forests)
        return (scores - self.centre) / self.scale

    def split(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        on_scores = weights / self.scale / len(self.forests)
        amounts = self._together.contributions(self.inputs(rows), on_scores)
        constant = rows.columns[self.name] @ weights - amounts.sum(axis=1)
        return [
            Contributions(amounts, self.input_sources(rows)),
            Contributions(constant[:, None], [SHOWN_AS]),
        ]

    def held_out(self, fold: int) -> "Trees":
        return replace(self, forests=(self.forests[fold],))
