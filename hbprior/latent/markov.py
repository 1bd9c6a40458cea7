"""Gaussian Markov processes, and their smoother as one banded Cholesky factorisation.

A chain's precision is block tridiagonal, so the cost is linear in its nodes. Many chains lie end
to end in the same band, and need no loop.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from hbprior.value import Value

LEVEL = -1


@dataclass(frozen=True, eq=False)
class Process(Value):
    """A sum of independent stationary parts, each with a deviation and a timescale.

    A part of order 1 is Ornstein–Uhlenbeck, with correlation exp(-Δ / timescale). One of order 2
    is the smoother Matérn 3/2, whose second state is its rate of change, so that a trend goes on.
    A part moves the score itself, or is the effect of one of the encoded `columns`.
    """

    deviations: np.ndarray
    timescales: np.ndarray
    orders: np.ndarray
    columns: np.ndarray

    @classmethod
    def of_levels(cls, deviation: float) -> "Process":
        """For groups, each of which is a chain of one node."""
        return cls(np.array([deviation]), np.ones(1), np.ones(1, int), np.array([LEVEL]))

    @cached_property
    def _firsts(self) -> np.ndarray:
        return self.orders.cumsum() - self.orders

    @property
    def width(self) -> int:
        return int(self.orders.sum())

    def loadings(self, rows: np.ndarray) -> np.ndarray:
        """What each state, whose variance is 1, adds to the score of each encoded row."""
        found = np.zeros((len(rows), self.width))
        found[:, self._firsts] = self.deviations
        for first, column in zip(self._firsts, self.columns, strict=True):
            found[:, first] *= 1 if column == LEVEL else rows[:, column]
        return found

    def transitions(self, gaps: np.ndarray) -> np.ndarray:
        """The A in E[state after a gap] = A · state."""
        found = np.zeros((len(gaps), self.width, self.width))
        for first, order, timescale in zip(self._firsts, self.orders, self.timescales, strict=True):
            own, x = slice(first, first + order), (gaps / timescale).clip(max=700)
            shape = [[1 + x, x], [-x, 1 - x]] if order == 2 else [[1 + 0 * x]]
            found[:, own, own] = np.moveaxis(np.exp(-x) * shape, -1, 0)
        return found

    def with_effects(self, columns: np.ndarray, deviation: float) -> "Process":
        """With a part like the first for the effect of each of these columns."""
        more = deviation, self.timescales[0], 1, columns
        parts = self.deviations, self.timescales, self.orders, self.columns
        each = np.ones(len(columns), int)
        return Process(*(np.append(it, own * each) for it, own in zip(parts, more, strict=True)))

    def starting_from(self, other: "Process") -> "Process":
        """With the values of the parts that both have."""
        shared = len(other.orders)
        deviations = np.append(other.deviations, self.deviations[shared:])
        timescales = np.append(other.timescales, self.timescales[shared:])
        return Process(deviations, timescales, self.orders, self.columns)

    @property
    def spread(self) -> float:
        """The level's standard deviation."""
        return float(np.linalg.norm(self.deviations[self.columns == LEVEL]))

    @property
    def half_life(self) -> float:
        """How long it takes for the level's correlation with itself to fall to a half."""
        [loadings] = self.loadings(np.zeros((1, self.columns.max() + 1)))
        gaps = np.geomspace(3 * self.timescales.max(), self.timescales.min() / 9, 200)
        covariances = loadings @ self.transitions(gaps) @ loadings
        return float(np.interp(self.spread**2 / 2, covariances, gaps))


class Chains:
    """The posterior of a process at nodes that are sorted by `owner`, and then by time.

    Each owner has a path of its own, and with several scores one for each. `precision`, as
    (nodes, states × scores, states × scores), is what the rows at each node add.
    """

    def __init__(
        self, process: Process, owner: np.ndarray, times: np.ndarray, precision: np.ndarray
    ) -> None:
        is_first = np.diff(owner, prepend=np.nan) != 0
        gaps, place = np.unique(
            np.where(is_first, np.inf, np.diff(times, prepend=0)), return_inverse=True
        )
        moves = np.kron(process.transitions(gaps), np.eye(precision.shape[1] // process.width))
        innovation = np.linalg.inv(np.eye(precision.shape[1]) - moves @ moves.mT)
        self._diagonal = precision + innovation[place]
        self._diagonal[:-1] += (moves.mT @ innovation @ moves)[place[1:]]
        self._below = -(innovation @ moves)[place[1:]]
        self._band = _factorised(self._diagonal, self._below)
        prior = np.linalg.slogdet(innovation)[1][place].sum()
        self.log_narrowing = 2 * np.log(self._band[0]).sum() - prior

    def solve(self, pull: np.ndarray) -> np.ndarray:
        """The posterior covariance times columns of flattened states."""
        return linalg.cho_solve_banded((self._band, True), pull, check_finite=False)

    def draw(self, normal: np.ndarray) -> np.ndarray:
        """Deviations from the posterior mean, one for each column of standard normal numbers."""
        return linalg.lapack.dtbtrs(self._band, normal, "L", "T")[0]

    def times(self, states: np.ndarray) -> np.ndarray:
        """The posterior precision times flattened states."""
        by_node = states.reshape(len(self._diagonal), -1, 1)
        found = self._diagonal @ by_node
        found[1:] += self._below @ by_node[:-1]
        found[:-1] += self._below.mT @ by_node[1:]
        return found.ravel()

    @cached_property
    def covariances(self) -> np.ndarray:
        """At each node. A sweep from either end gives the precision from that side, and its own."""
        backward = _factorised(self._diagonal[::-1], self._below[::-1].mT)
        return np.linalg.inv(_pivots(self._band) + _pivots(backward)[::-1] - self._diagonal)


def nodes_of(owner: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs in order, as their owners and their times; and each row's pair."""
    pairs, node = np.unique(owner + 1j * times, return_inverse=True)
    return pairs.real.astype(int), pairs.imag, node


def _factorised(diagonal: np.ndarray, below: np.ndarray) -> np.ndarray:
    n_nodes, width, _ = diagonal.shape
    blocks = np.zeros((n_nodes, 3 * width, width))
    blocks[:, :width], blocks[:-1, width : 2 * width] = diagonal, below
    offset, column = np.indices((2 * width, width))
    band = blocks[:, offset + column, column].swapaxes(0, 1).reshape(2 * width, -1)
    return linalg.cholesky_banded(band, lower=True, check_finite=False)


def _pivots(band: np.ndarray) -> np.ndarray:
    """LLᵀ for each diagonal block L of a banded factor."""
    width = len(band) // 2
    row, column = np.tril_indices(width)
    lower = np.zeros((band.shape[1] // width, width, width))
    lower[:, row, column] = band.reshape(2 * width, -1, width)[row - column, :, column].T
    return lower @ lower.mT
