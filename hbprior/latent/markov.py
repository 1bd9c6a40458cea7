"""Gaussian Markov processes, and their smoother as one banded Cholesky factorisation.

A chain's precision is block tridiagonal, so the cost is linear in its nodes. Many chains lie end
to end in the same band, and need no loop.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, special

from hbprior.latent.panels import Panels
from hbprior.value import Value

_FORGOTTEN = 50  # timescales. Exact zeros let nodes be solved apart, and leave no denormals
_MANY_COLUMNS = 32  # of a solve, from which cutting the factor into panels pays
LEVEL = -1


@dataclass(frozen=True, eq=False)
class Process(Value):
    """A sum of independent stationary parts, each with a deviation and a timescale.

    A part of order 1 is Ornstein–Uhlenbeck, with correlation exp(-Δ / timescale). One of order 2
    has a second state, its rate of change, which fades over one of the `rate_timescales`: a damped
    trend. With none of those it is Matérn 3/2. A part of order 0 never changes, and has no state.
    A part moves the score itself, or is the effect of one of the encoded `columns`.
    """

    deviations: np.ndarray
    timescales: np.ndarray
    orders: np.ndarray
    columns: np.ndarray
    rate_timescales: np.ndarray | None = None

    @classmethod
    def of_levels(cls, deviation: float) -> "Process":
        """For groups, each of which is a chain of one node."""
        return cls(np.array([deviation]), np.ones(1), np.ones(1, int), np.array([LEVEL]))

    @cached_property
    def _first_states(self) -> np.ndarray:
        return self.orders.cumsum() - self.orders

    @property
    def is_lasting(self) -> np.ndarray:
        return self.orders == 0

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
        moves = ~self.is_lasting
        loadings[:, self._first_states[moves]] = (self.deviations * multipliers)[:, moves]
        return loadings

    @property
    def level_loadings(self) -> np.ndarray:
        """(states,): the loadings of a row whose columns are all zero."""
        return self.loadings((self.columns == LEVEL)[None])[0]

    def transitions(self, gaps: np.ndarray) -> np.ndarray:
        """The A in E[state after a gap] = A · state."""
        transitions = np.zeros((len(gaps), self.n_states, self.n_states))
        for part in np.flatnonzero(~self.is_lasting).tolist():
            first = self._first_states[part]
            states = slice(first, first + self.orders[part])
            transitions[:, states, states] = np.moveaxis(self._transition(part, gaps), -1, 0)
        return transitions

    @property
    def _rate_timescales(self) -> np.ndarray:
        return self.timescales if self.rate_timescales is None else self.rate_timescales

    def _transition(self, part: int, gaps: np.ndarray) -> np.ndarray:
        """(states, states, *gaps)"""
        timescale = self.timescales[part]
        x = (gaps / timescale).clip(max=_FORGOTTEN)
        quicker = timescale / self._rate_timescales[part]
        shape = [[1 + 0 * x]] if self.orders[part] == 1 else _trend(x, quicker)
        return np.exp(-x) * (x < _FORGOTTEN) * shape

    @cached_property
    def sets_alike(self) -> list[np.ndarray]:
        """The parts that change, in sets that have the same correlations."""
        parts = np.flatnonzero(~self.is_lasting)
        shapes = np.column_stack([self.orders, self.timescales, self._rate_timescales])[parts]
        shape = np.unique(shapes, axis=0, return_inverse=True)[1].ravel()
        return [parts[shape == k] for k in range(shape.max() + 1)]

    def correlations(self, part: int, gaps: np.ndarray) -> np.ndarray:
        """Of one part with itself."""
        return self._transition(part, gaps)[0, 0]

    def starting_from(self, other: "Process") -> "Process":
        """With the values of the parts that both have."""
        shared = len(other.orders)
        deviations = np.append(other.deviations, self.deviations[shared:])
        timescales = np.append(other.timescales, self.timescales[shared:])
        return replace(self, deviations=deviations, timescales=timescales)

    @property
    def spread(self) -> float:
        """The level's standard deviation."""
        return float(np.linalg.norm(self.level_loadings))

    def semivariances(self, gaps: np.ndarray) -> np.ndarray:
        """Half the variance of the level's change over each gap."""
        covariances = self.level_loadings @ self.transitions(gaps) @ self.level_loadings
        return self.spread**2 - covariances


def _trend(x: np.ndarray, quicker: float) -> list[list[np.ndarray]]:
    """A damped trend's transition over x timescales, but for the factor exp(-x).

    Its rate fades so many times `quicker` than its level.
    """
    carried = x * special.exprel((1 - quicker) * x)
    across = np.sqrt(quicker) * carried
    return [[1 + carried, across], [-across, 1 - quicker * carried]]


class Chains:
    """The posterior of a process at nodes that are sorted by `chain`, and then by `time`.

    With several scores, a node has the process's states for each. `precision`, as (nodes, width,
    width) with width = states × scores, is what the rows at each node add to the prior's.
    Values over the states are flat, node after node, and may have a second axis of columns.
    """

    def __init__(self, diagonal: np.ndarray, below: np.ndarray, of_prior: np.ndarray) -> None:
        """From the precision's blocks, and each node's part of the prior's log determinant."""
        self._diagonal, self._below, self._of_prior = diagonal, below, of_prior
        self._band = _factorised(diagonal, below)

    @classmethod
    def of(
        cls, process: Process, chain: np.ndarray, time: np.ndarray, precision: np.ndarray
    ) -> "Chains":
        width, gaps = precision.shape[1], np.diff(time, prepend=0.0)
        gaps[:1] = gaps[1:][chain[1:] != chain[:-1]] = np.inf
        distinct_gaps, gap = np.unique(gaps, return_inverse=True)
        moves = np.kron(process.transitions(distinct_gaps), np.eye(width // process.n_states))
        innovation_precision = np.linalg.inv(np.eye(width) - moves @ moves.mT)

        diagonal = precision + innovation_precision[gap]
        diagonal[:-1] += (moves.mT @ innovation_precision @ moves)[gap[1:]]
        below = -(innovation_precision @ moves)[gap[1:]]
        return cls(diagonal, below, np.linalg.slogdet(innovation_precision)[1][gap])

    def with_more_precision(self, precision: np.ndarray) -> "Chains":
        return Chains(self._diagonal + precision, self._below, self._of_prior)

    @property
    def log_determinant_ratios(self) -> np.ndarray:
        """Node by node, log det(posterior precision) - log det(prior precision)."""
        by_state = 2 * np.log(self._band[0]).reshape(self._diagonal.shape[:2])
        return by_state.sum(axis=1) - self._of_prior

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
        if information.size >= _MANY_COLUMNS * self.size > 0:
            return self._panels.solve(information)
        return linalg.cho_solve_banded((self._band, True), information, check_finite=False)

    @cached_property
    def _panels(self) -> Panels:
        return Panels(self._band)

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

    def n_determined_beyond(self, prior: "Chains") -> np.ndarray:
        """The diagonal of (the precision that was added to the `prior`'s) · the covariance."""
        return np.einsum("nij,nji->ni", self._diagonal - prior._diagonal, self.covariances).ravel()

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
