"""Curved effects: the score of boosted trees that were fitted to all the old tasks together."""

from dataclasses import dataclass, replace

import numpy as np

from hbprior.model.term import Rows, Shares, Term
from hbprior.terms.forest import Forest
from hbprior.terms.intercept import SHOWN_AS

TREES = "trees"


@dataclass(frozen=True, eq=False)
class Trees(Term):
    """(The `forests`' mean score - `centre`) / `scale`, on the columns of the terms in `over`.

    Each forest left out one fold of the old tasks. `linear` is the least-squares imitation of this
    term by each of those terms and the intercept.
    """

    name = TREES
    listed = False
    over: tuple[str, ...]
    forests: tuple[Forest, ...]
    centre: np.ndarray
    scale: np.ndarray
    linear: dict[str, np.ndarray]

    @property
    def names(self) -> list[str]:
        return [f"(trees {k + 1})" for k in range(len(self.scale))]

    def _inputs(self, rows: Rows) -> np.ndarray:
        return np.hstack([rows.columns[name] for name in self.over])

    def encode(self, rows: Rows) -> np.ndarray:
        inputs = self._inputs(rows)
        scores = np.mean([each.scores(inputs, len(self.scale)) for each in self.forests], axis=0)
        return (scores - self.centre) / self.scale

    def split(self, rows: Rows, weights: np.ndarray) -> list[Shares]:
        inputs, on_scores = self._inputs(rows), weights / self.scale
        amounts = np.mean([each.contributions(inputs, on_scores) for each in self.forests], axis=0)
        constant = rows.columns[self.name] @ weights - amounts.sum(axis=1)
        sources = [source for name in self.over for source in rows.terms[name].sources]
        return [Shares(amounts, sources), Shares(constant[:, None], [SHOWN_AS])]

    def held_out(self, fold: int) -> "Trees":
        return replace(self, forests=(self.forests[fold],))

    @property
    def stand_ins(self) -> dict[str, np.ndarray]:
        return self.linear
