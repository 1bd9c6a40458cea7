"""Gaussian Markov processes, and their smoother as one banded Cholesky factorisation.

A chain's precision is block tridiagonal, so the cost is linear in its nodes. Many chains lie end
to end in the same band, and need no loop.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from hbprior.value import Value

_FORGOTTEN = 50  # timescales. Exact zeros let nodes be solved apart, and leave no denormals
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
    def _first_states(self) -> np.ndarray:
        return self.orders.cumsum() - self.orders

    @property
    def n_states(self) -> int:
        return int(self.orders.sum())

    def multipliers(self, rows: np.ndarray) -> np.ndarray:
        """(rows, parts): what each part is the effect of, which for a level is 1."""
        multipliers, is_slope = np.ones((rows.shape[0], len(self.orders))), self.columns != LEVEL
        if is_slope.any():
            multipliers[:, is_slope] = rows[:, self.columns[is_slope]]
        return multipliers

    def loadings(self, multipliers: np.ndarray) -> np.ndarray:
        """(rows, states): what each state, whose variance is 1, adds to each row's score."""
        loadings = np.zeros((len(multipliers), self.n_states))
        loadings[:, self._first_states] = self.deviations * multipliers
        return loadings

    @property
    def level_loadings(self) -> np.ndarray:
        """(states,): the loadings of a row whose columns are all zero."""
        return self.loadings((self.columns == LEVEL)[None])[0]

    def transitions(self, gaps: np.ndarray) -> np.ndarray:
        """The A in E[state after a gap] = A · state."""
        transitions = np.zeros((len(gaps), self.n_states, self.n_states))
        parts = zip(self._first_states, self.orders, self.timescales, strict=True)
        for first, order, timescale in parts:
            states, x = slice(first, first + order), (gaps / timescale).clip(max=_FORGOTTEN)
            shape = [[1 + x, x], [-x, 1 - x]] if order == 2 else [[1 + 0 * x]]
            decay = np.exp(-x) * (x < _FORGOTTEN)
            transitions[:, states, states] = np.moveaxis(decay * shape, -1, 0)
        return transitions

    def with_effects(self, columns: np.ndarray, deviation: float) -> "Process":
        """With a part like the first for the effect of each of these columns."""
        ones = np.ones(len(columns), int)
        return Process(
            np.append(self.deviations, deviation * ones),
            np.append(self.timescales, self.timescales[0] * ones),
            np.append(self.orders, ones),
            np.append(self.columns, columns),
        )

    def starting_from(self, other: "Process") -> "Process":
        """With the values of the parts that both have."""
        shared = len(other.orders)
        deviations = np.append(other.deviations, self.deviations[shared:])
        timescales = np.append(other.timescales, self.timescales[shared:])
        return Process(deviations, timescales, self.orders, self.columns)

    @property
    def spread(self) -> float:
        """The level's standard deviation."""
        return float(np.linalg.norm(self.level_loadings))

    @property
    def half_life(self) -> float:
        """How long it takes for the level's correlation with itself to fall to a half."""
        gaps = np.geomspace(3 * self.timescales.max(), self.timescales.min() / 9, 200)
        covariances = self.level_loadings @ self.transitions(gaps) @ self.level_loadings
        return float(np.interp(self.spread**2 / 2, covariances, gaps))


class Chains:
    """The posterior of a process at nodes that are sorted by `chain`, and then by `time`.

    With several scores, a node has the process's states for each. `precision`, as (nodes, width,
    width) with width = states × scores, is what the rows at each node add to the prior's.
    Values over the states are flat, node after node, and may have a second axis of columns.
    """

    def __init__(
        self, process: Process, chain: np.ndarray, time: np.ndarray, precision: np.ndarray
    ) -> None:
        width, gaps = precision.shape[1], np.diff(time, prepend=0.0)
        gaps[:1] = gaps[1:][chain[1:] != chain[:-1]] = np.inf
        distinct_gaps, gap = np.unique(gaps, return_inverse=True)
        moves = np.kron(process.transitions(distinct_gaps), np.eye(width // process.n_states))
        innovation_precision = np.linalg.inv(np.eye(width) - moves @ moves.mT)

        self._diagonal = precision + innovation_precision[gap]
        self._diagonal[:-1] += (moves.mT @ innovation_precision @ moves)[gap[1:]]
        self._below = -(innovation_precision @ moves)[gap[1:]]
        self._band = _factorised(self._diagonal, self._below)

        # Node by node, log det(posterior precision) - log det(prior precision).
        posterior = 2 * np.log(self._band[0]).reshape(-1, width).sum(axis=1)
        self.log_determinant_ratios = posterior - np.linalg.slogdet(innovation_precision)[1][gap]

    @property
    def log_determinant(self) -> float:
        """Of the precision."""
        return 2 * np.log(self._band[0]).sum()

    @property
    def size(self) -> int:
        return self._band.shape[1]

    def solve(self, information: np.ndarray) -> np.ndarray:
        """The covariance times `information`."""
        if len(self._band) == 2 and not self._band[1].any():  # LAPACK goes column by column
            return (information.T / self._band[0] ** 2).T
        return linalg.cho_solve_banded((self._band, True), information, check_finite=False)

    def deviations(self, normal: np.ndarray) -> np.ndarray:
        """A root of the covariance times columns of standard normal numbers."""
        return linalg.lapack.dtbtrs(self._band, normal, "L", "T")[0] if normal.size else normal

    def times(self, states: np.ndarray) -> np.ndarray:
        """The precision times `states`."""
        by_node = states.reshape(*self._diagonal.shape[:2], *states.shape[1:] or (1,))
        product = self._diagonal @ by_node
        product[1:] += self._below @ by_node[:-1]
        product[:-1] += self._below.mT @ by_node[1:]
        return product.reshape(states.shape)

    def add_precision_to(self, matrix: np.ndarray) -> None:
        states = np.arange(self.size).reshape(self._diagonal.shape[:2])
        rows, columns = states[..., None], states[:, None]
        matrix[rows, columns] += self._diagonal
        matrix[rows[1:], columns[:-1]] += self._below
        matrix[rows[:-1], columns[1:]] += self._below.mT

    @cached_property
    def covariances(self) -> np.ndarray:
        """At each node. A sweep from either end gives the precision from that side, and its own."""
        backward = _factorised(self._diagonal[::-1], self._below[::-1].mT)
        return np.linalg.inv(_pivots(self._band) + _pivots(backward)[::-1] - self._diagonal)


def distinct_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct pairs in order, as their firsts and their seconds; and each pair's place."""
    order = np.lexsort((second, first))
    first, second = first[order], second[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (first[1:] != first[:-1]) | (second[1:] != second[:-1])
    place = np.empty_like(order)
    place[order] = is_new.cumsum() - 1
    return first[is_new], second[is_new], place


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
