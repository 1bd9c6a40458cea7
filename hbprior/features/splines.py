"""A curve of each task's own along one number, such as time."""

from dataclasses import dataclass

import numpy as np

from hbprior.features.derived import Derived
from hbprior.latent.term import Contributions, Rows

_HEIGHT = 2.0  # so that a hat varies about as much as a standardised number


@dataclass(frozen=True, eq=False)
class LinearSpline(Derived):
    """A hat at each of the `knots` along input `column`, less `centre`. It is flat beyond them."""

    column: int
    knots: np.ndarray
    centre: np.ndarray

    @property
    def name(self) -> str:
        return f"bends along input {self.column}"

    @property
    def names(self) -> list[str]:
        return [f"({self.name}, knot {k + 1})" for k in range(len(self.knots))]

    def encode(self, rows: Rows) -> np.ndarray:
        return hat_basis(self.inputs(rows)[:, self.column], self.knots) - self.centre

    def split(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        source = self.input_sources(rows)[self.column]
        return [Contributions(rows.columns[self.name] @ weights[:, None], [source])]


def hat_basis(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    return np.column_stack(
        [np.interp(values, knots, heights) for heights in _HEIGHT * np.eye(len(knots))]
    )
