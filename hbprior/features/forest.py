"""Small regression trees as arrays, evaluated all at once with a bit for each leaf.

A split rules out the leaves on its other side, and a row's leaf is the one left standing
(Lucchese et al. 2015). So each column is one table lookup, whatever the number of trees.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import sparse

from hbprior.matrices import as_dense
from hbprior.value import Value

MOST_LEAVES = 16
_CELLS_AT_ONCE = 200_000
_MOST_DENSE = 2_000_000


@dataclass(frozen=True, eq=False)
class Forest(Value):
    """Split s of `tree`[s] keeps the leaves `left`[s] where `column`[s] ≤ `threshold`[s].

    Otherwise it keeps `right`[s]. `values` and `sizes` are (trees, leaves), and each tree adds to
    one `output`.
    """

    tree: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray
    sizes: np.ndarray
    output: np.ndarray

    @classmethod
    def side_by_side(cls, forests: Sequence["Forest"], n_outputs: int) -> "Forest":
        """One forest with the outputs of the first, then those of the second, and so on.

        With `n_outputs` 0, they add to the same outputs.
        """
        firsts = accumulate((len(forest.values) for forest in forests), initial=0)
        moved = [
            replace(forest, tree=forest.tree + first, output=forest.output + position * n_outputs)
            for position, (forest, first) in enumerate(zip(forests, firsts, strict=False))
        ]
        return cls(
            *(
                np.concatenate([getattr(forest, field.name) for forest in moved])
                for field in fields(cls)
            )
        )

    @cached_property
    def _tables(self) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """For each column: its thresholds, and between each two the leaves that are possible."""
        tables = []
        for column in np.unique(self.column):
            is_split_on = self.column == column
            thresholds, place = np.unique(self.threshold[is_split_on], return_inverse=True)
            at_most, above = np.full((2, len(thresholds) + 1, len(self.values)), 0xFFFF, np.uint16)
            np.bitwise_and.at(at_most, (place, self.tree[is_split_on]), ~self.right[is_split_on])
            np.bitwise_and.at(above, (place + 1, self.tree[is_split_on]), ~self.left[is_split_on])
            by_higher_splits = np.bitwise_and.accumulate(at_most[::-1])[::-1]
            by_lower_splits = np.bitwise_and.accumulate(above)
            tables.append((column, thresholds, by_higher_splits & by_lower_splits))
        return tables

    def _leaves(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Positions in the flattened `values`, for a few rows at a time."""
        step, n_trees = 1 + _CELLS_AT_ONCE // max(len(self.values), 1), len(self.values)
        places = [
            thresholds.searchsorted(rows[:, column]) for column, thresholds, _ in self._tables
        ]
        for start in range(0, max(len(rows), 1), step):
            standing = np.full((len(rows[start : start + step]), n_trees), 0xFFFF, np.uint16)
            for place, (*_, table) in zip(places, self._tables, strict=True):
                standing &= table[place[start : start + step]]
            lowest = np.bitwise_count(~standing & (standing - np.uint16(1)))
            yield lowest + MOST_LEAVES * np.arange(n_trees)

    def scores(self, rows: np.ndarray, n_outputs: int) -> np.ndarray:
        outputs = np.eye(n_outputs)[self.output]
        return np.vstack([self.values.take(leaves) @ outputs for leaves in self._leaves(rows)])

    def contributions(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """How far each column's splits move the outputs' weighted sum, along each row's paths."""
        bits = np.arange(MOST_LEAVES)
        left, right = ((side[:, None] >> bits) & 1 for side in (self.left, self.right))
        values, sizes = (self.values * weights[self.output, None])[self.tree], self.sizes[self.tree]

        def mean(leaves: np.ndarray) -> np.ndarray:
            return np.average(values, axis=1, weights=leaves * sizes, keepdims=True)

        moves = left * mean(left) + right * mean(right) - (left + right) * mean(left + right)
        places = (MOST_LEAVES * self.tree[:, None] + bits).ravel(), self.column.repeat(MOST_LEAVES)
        by_leaf = sparse.csr_array((moves.ravel(), places), (self.values.size, rows.shape[1]))
        by_leaf = as_dense(by_leaf) if math.prod(by_leaf.shape) <= _MOST_DENSE else by_leaf

        def summed(leaves: np.ndarray) -> np.ndarray:
            starts = np.arange(len(leaves) + 1) * leaves.shape[1]
            entries = np.ones(leaves.size), leaves.ravel(), starts
            return as_dense(sparse.csr_array(entries, (len(leaves), self.values.size)) @ by_leaf)

        return np.vstack([*map(summed, self._leaves(rows))])
