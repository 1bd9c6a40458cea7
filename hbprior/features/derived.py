"""A term that is a function of other terms' columns, and is listed only through them."""

from dataclasses import dataclass

import numpy as np

from hbprior.latent.term import Rows, Term


@dataclass(frozen=True, eq=False)
class Derived(Term):
    """`linear` is its least-squares imitation by each term in `over`, and by the intercept."""

    listed, needs_labels = False, True
    over: tuple[str, ...]
    linear: dict[str, np.ndarray]

    def inputs(self, rows: Rows) -> np.ndarray:
        return np.hstack([rows.columns[name] for name in self.over])

    def input_sources(self, rows: Rows) -> list[str]:
        return [source for name in self.over for source in rows.terms[name].sources]

    @property
    def stand_ins(self) -> dict[str, np.ndarray]:
        return self.linear
