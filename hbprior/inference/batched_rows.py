"""Rows laid out for elimination: task by task in batches, and node by node in each block."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from hbprior.inference.batches import batches
from hbprior.inference.elimination import Elimination, scores_of
from hbprior.inference.local_effects import LocalEffects, LocalNodes, ShortPaths, state_design
from hbprior.inference.sites import Sites
from hbprior.latent.blocks import Block, Nodes, Placement, RandomEffects
from hbprior.latent.markov import Process, distinct_pairs
from hbprior.matrices import Matrix

_SHORT = 200  # rows of a task, up to which whole matrices are quicker
_CELLS_OF_SHORT_PATHS = 50_000_000  # in all of those matrices, which a fit holds at once
_CELLS_IN_A_ROW = 64  # the same for every design, so that one can resume from another's marginals


class BlockRows:
    """One block at all the batches' rows.

    `nodes` is what was known of their chains before these rows, and `members` takes the nodes'
    effects to the rows' scores.
    """

    def __init__(self, block: Block, placement: Placement, n_scores: int, n_factors: int) -> None:
        known = block.known or Nodes.none(block.process.n_states * n_scores, n_factors)
        self.block, self.n_scores = block, n_scores
        self.nodes, self.node = known.around(placement, block.process)
        self.multiplier = placement.multipliers[:, :1]  # in these blocks, the same for every part
        self.members = state_design(self.multiplier, self.node, len(self.nodes.chain), n_scores)

    @property
    def size(self) -> int:
        return len(self.nodes.flat_means)

    def loadings(self, process: Process) -> sparse.csr_array:
        """From the states to the nodes' effects."""
        n_nodes = len(self.nodes.chain)
        loadings = np.tile(process.level_loadings, (n_nodes, 1))
        return state_design(loadings, np.arange(n_nodes), n_nodes, self.n_scores)

    def on_states(self, process: Process, precision: np.ndarray) -> np.ndarray:
        """A `precision` of each node's effect on each score, as one over that node's states."""
        loadings, width = process.level_loadings, process.n_states * self.n_scores
        by_node = np.einsum(
            "m,l,ns,su->nmslu", loadings, loadings, precision, np.eye(self.n_scores)
        )
        return by_node.reshape(len(precision), width, width)


class TaskColumns:
    """The few columns of a batch's sparse design A that each task touches, packed side by side.

    `columns` is (tasks, slots). A slot that a task does not need has a column of zeros.
    """

    def __init__(self, design: sparse.csr_array, n_tasks: int) -> None:
        entries = sparse.coo_array(design)
        task, column, cell = distinct_pairs(
            entries.row // (design.shape[0] // n_tasks), entries.col
        )
        slot = np.arange(len(task)) - task.searchsorted(task)
        self.columns = np.zeros((n_tasks, slot.max() + 1), int)
        self.columns[task, slot] = column
        places = (task * self.columns.shape[1] + slot)[cell], entries.row
        self._to_slots = sparse.csr_array(
            (entries.data, places), (self.columns.size, design.shape[0])
        )

    def gathered(self, values: np.ndarray) -> np.ndarray:
        """Aᵀ · `values`, task by task: (tasks, slots, columns)."""
        flat = values.reshape(self._to_slots.shape[1], values.shape[2])
        return (self._to_slots @ flat).reshape(*self.columns.shape, values.shape[2])

    def design(self) -> np.ndarray:
        """A, task by task: (tasks, rows × scores, slots)."""
        (n_tasks, n_slots), entries = self.columns.shape, sparse.coo_array(self._to_slots)
        packed = np.zeros((entries.shape[1], n_slots))
        packed[entries.col, entries.row % n_slots] = entries.data
        return packed.reshape(n_tasks, -1, n_slots)


class BatchedRows:
    """`members` lists the positions of each task's rows in turn, and `sizes` how many there are.

    There is one of the `placements` for each of the `effects`' blocks. Values over all the batches'
    scores are flat, one batch after another, with a second axis of columns.
    """

    def __init__(
        self,
        rows: Matrix,
        sizes: np.ndarray,
        members: np.ndarray,
        n_scores: int,
        effects: RandomEffects | None = None,
        placements: Sequence[Placement] = (),
    ) -> None:
        self.batches = [*batches(sizes, members, _CELLS_IN_A_ROW * n_scores**2)]
        self.rows = [batch.take(rows) for batch in self.batches]
        self.n_scores, self.blocks, self.local = n_scores, [], []
        self.slices = slices_of([batch.real.size * n_scores for batch in self.batches])
        self._task_columns: dict[tuple[int, ...], list[TaskColumns]] = {}
        self._n_factors = effects.n_factors if effects else 0
        has_room = n_scores == 1 and sizes @ sizes.clip(max=_SHORT) <= _CELLS_OF_SHORT_PATHS
        may_be_short = bool(effects and effects.drift and has_room)
        self._is_short = [may_be_short and rows.shape[1] <= _SHORT for rows in self.rows]
        if effects is None:
            return
        positions = [batch.positions.ravel() for batch in self.batches]
        self.blocks = [
            BlockRows(block, placement.take(np.concatenate(positions)), n_scores, effects.n_factors)
            for block, placement in zip(effects.blocks, placements, strict=False)
        ]
        if effects.local:
            by_batch = map(placements[-1].take, positions)
            self.local = [*map(LocalNodes.of, by_batch, map(len, self.rows))]

    @property
    def n_values(self) -> int:
        return self.slices[-1].stop

    @property
    def has_short_paths(self) -> bool:
        """Whether all the tasks do, so that a solve for every period costs little."""
        return all(self._is_short)

    def eliminations(
        self,
        batch: int,
        components: Iterable[tuple[Sites, np.ndarray]],
        process: Process | None,
        scales: np.ndarray | None = None,
    ) -> list[Elimination]:
        """One for each component's sites and design. `scales` are those of the local `process`."""
        kind, done = ShortPaths if self._is_short[batch] else LocalEffects, list[Elimination]()
        for sites, design in components:
            # Numbers mostly weigh their rows alike under every component.
            if done and np.array_equal(sites.precision, done[0].sites.precision):
                local = done[0].local
            else:
                local = kind(process, self.local[batch], sites, scales) if process else None
            done.append(Elimination(sites, design, local))
        return done

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        return [
            values[part].reshape(len(rows), rows.shape[1] * self.n_scores, values.shape[1])
            for part, rows in zip(self.slices, self.rows, strict=True)
        ]

    def scores_of(self, weights: np.ndarray) -> np.ndarray:
        return joined([scores_of(rows, weights) for rows in self.rows])

    def design(self, processes: Sequence[Process]) -> sparse.csr_array:
        """From all the blocks' states to the scores."""
        pairs = zip(self.blocks, processes, strict=True)
        designs = [block.members @ block.loadings(process) for block, process in pairs]
        return sparse.hstack(designs, "csr") if designs else sparse.csr_array((self.n_values, 0))

    @cached_property
    def known_design(self) -> sparse.csr_array:
        """The same, under the blocks' own processes."""
        return self.design([rows.block.process for rows in self.blocks])

    @cached_property
    def known_states(self) -> np.ndarray:
        """(states, 1 + factors)"""
        return np.vstack(
            [np.empty((0, 1 + self._n_factors)), *(rows.nodes.flat_means for rows in self.blocks)]
        )

    def known_scores(self) -> np.ndarray:
        """What was known of the blocks adds this to the scores: (scores, 1 + factors)."""
        return self.known_design @ self.known_states

    def members(self, blocks: Sequence[int]) -> sparse.csr_array:
        """From these blocks' effects, side by side, to the scores."""
        return sparse.hstack([self.blocks[block].members for block in blocks], "csr")

    def task_columns(self, blocks: Sequence[int]) -> list[TaskColumns]:
        """Each batch's, among these blocks' effects."""
        if (key := tuple(blocks)) not in self._task_columns:
            members, pairs = self.members(blocks), zip(self.slices, self.rows, strict=True)
            self._task_columns[key] = [
                TaskColumns(members[part], len(rows)) for part, rows in pairs
            ]
        return self._task_columns[key]


def joined(by_batch: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate(
        [values.reshape(values.shape[0] * values.shape[1], values.shape[2]) for values in by_batch]
    )


def slices_of(sizes: Sequence[int]) -> list[slice]:
    ends = np.cumsum(sizes, dtype=int).tolist()
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
