"""Random effects beside a task's own weights, and what is known of those that tasks share.

    score = columns · weights + Σ over blocks (loadings · the states at the row's node)

A block is a Markov `Process` on chains of nodes. A kind of group has a chain of one node for each
level, the level that all tasks share is one chain in time, and drift has a chain for each task.

Labels tie the blocks to each other and to μ. That is kept through common factors ξ ~ N(0, I): given
ξ, the blocks are independent again. Arrays with a last axis of (1 + factors) hold a mean, and then
its loadings on ξ.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from hbprior.latent.dynamics import Dynamics
from hbprior.latent.markov import Chains, Process, distinct_pairs
from hbprior.latent.term import FEWEST_ROWS_SHOWN, Details
from hbprior.matrices import selection
from hbprior.value import Value

EXACT = 1e30  # the precision of a node that the common factors determine
_PINNED = 1e8  # the same for a level alone, beside which the other states must keep their digits


@dataclass(frozen=True, eq=False)
class Index(Value):
    """Each row's time, and its level in each column of groups.

    Levels that the blocks do not know are negative, and still differ from each other.
    """

    times: np.ndarray
    levels: dict[str, np.ndarray] = field(default_factory=dict)

    def take(self, rows: np.ndarray | slice) -> "Index":
        return Index(self.times[rows], {name: codes[rows] for name, codes in self.levels.items()})

    def __add__(self, other: "Index") -> "Index":
        levels = {name: np.append(codes, other.levels[name]) for name, codes in self.levels.items()}
        return Index(np.append(self.times, other.times), levels)


class Placement(NamedTuple):
    """Where rows are in one block, and what each part of its process multiplies: (rows, parts)."""

    chain: np.ndarray
    time: np.ndarray
    multipliers: np.ndarray

    def take(self, rows: np.ndarray) -> "Placement":
        return Placement(self.chain[rows], self.time[rows], self.multipliers[rows])

    def joined(self, other: "Placement") -> "Placement":
        return Placement(*map(np.concatenate, zip(self, other, strict=True)))

    def scaled(self, factor: np.ndarray | float) -> "Placement":
        return self._replace(multipliers=factor * self.multipliers)


@dataclass(frozen=True, eq=False)
class Nodes(Value):
    """What labels have said of a block, at nodes that are sorted by `chain` and then by `time`.

    Given ξ, they added `precision` (nodes, width, width) to the process's, and left the states'
    `means` at (nodes, width, 1 + factors). The width is the process's states × the scores.
    """

    chain: np.ndarray
    time: np.ndarray
    precision: np.ndarray
    means: np.ndarray

    @classmethod
    def none(cls, width: int, n_factors: int) -> "Nodes":
        precision, means = np.empty((0, width, width)), np.empty((0, width, 1 + n_factors))
        return cls(np.empty(0, int), np.empty(0), precision, means)

    def take(self, nodes: np.ndarray) -> "Nodes":
        return Nodes(self.chain[nodes], self.time[nodes], self.precision[nodes], self.means[nodes])

    def merged(self, other: "Nodes") -> "Nodes":
        """With the nodes of other chains."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        both = Nodes(*map(np.concatenate, pairs))
        return both.take(np.argsort(both.chain, kind="stable"))

    @property
    def flat_means(self) -> np.ndarray:
        return self.means.reshape(-1, self.means.shape[2])

    def chains(self, process: Process, more_precision: np.ndarray | float = 0.0) -> Chains:
        return Chains.of(process, self.chain, self.time, self.precision + more_precision)

    def around(self, placement: Placement, process: Process) -> tuple["Nodes", np.ndarray]:
        """The chains that some rows are in, with a node for each row; and which node that is."""
        known = self.take(np.flatnonzero(np.isin(self.chain, placement.chain)))
        chain, time, place = distinct_pairs(
            np.append(known.chain, placement.chain), np.append(known.time, placement.time)
        )
        old, node = np.split(place, [len(known.chain)])
        precision = np.zeros((len(chain), *self.precision.shape[1:]))
        means = np.zeros((len(chain), *self.means.shape[1:]))
        precision[old], means[old] = known.precision, known.means
        nodes = Nodes(chain, time, precision, means)

        is_new = np.isin(np.arange(len(chain)), old, invert=True)
        if not np.isin(chain[is_new], known.chain).any():
            return nodes, node
        # A new time in a known chain follows from the times around it.
        means[old] = known.chains(process).times(known.flat_means).reshape(known.means.shape)
        smoothed = nodes.chains(process).solve(nodes.flat_means)
        return replace(nodes, means=smoothed.reshape(means.shape)), node

    def pooled(self, n_rows: np.ndarray, process: Process) -> "Nodes | None":
        """A node in the middle of each run of nodes with enough rows, and no chain without one.

        Only the runs' average levels are kept, and the states follow from those. So no sum of
        what is left tells one row's label from the others in its run.
        """
        if (run := _runs(self.chain, n_rows)).max() < 0:
            return None
        members = selection(run, run.max() + 1).T
        shares = members * n_rows / (members @ n_rows)[:, None]
        middle = np.round(shares @ np.arange(len(run))).astype(int)

        width = self.means.shape[1]
        to_levels = np.kron(process.level_loadings, np.eye(width // process.n_states))
        to_levels /= np.linalg.norm(process.level_loadings)
        pinning = _PINNED * to_levels.T @ to_levels
        information = shares @ (pinning @ self.means).reshape(len(run), -1)
        pinned = replace(self.take(middle), precision=np.tile(pinning, (len(middle), 1, 1)))
        means = pinned.chains(process).solve(information.reshape(len(middle) * width, -1))

        precision = pinned.precision
        if self.precision.max() < EXACT:
            precision = (members @ self.precision.reshape(len(run), -1)).reshape(precision.shape)
        return replace(pinned, precision=precision, means=means.reshape(len(middle), width, -1))


def _runs(chain: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
    """Each node's run, or -1. They are cut from the latest node back, which matters most."""
    run, n_runs = np.full(len(chain), -1), 0
    for nodes in np.split(np.arange(len(chain)), np.flatnonzero(np.diff(chain)) + 1):
        is_last, waiting = np.zeros(len(nodes), bool), 0
        for place in reversed(range(len(nodes))):
            is_last[place], waiting = not waiting, waiting + n_rows[nodes[place]]
            waiting *= waiting < FEWEST_ROWS_SHOWN
        if waiting:  # the earliest rows are too few, and join the next run if there is one
            is_last[is_last.argmax()] = False
        if is_last.any():
            run[nodes] = n_runs + is_last.cumsum() - is_last
            n_runs += is_last.sum()
    return run


@dataclass(frozen=True, eq=False)
class Block(Value, ABC):
    """A `process` over the values of a user's `column`. Before any label, nothing is `known`."""

    # Whether each task has chains of its own, which say nothing of any other task.
    is_per_task: ClassVar[bool] = False
    # Whether it has many nodes that every task meets, so that their matrix is dear to fill.
    has_periods: ClassVar[bool] = False
    # Whether a chain is more than one node.
    is_in_time: ClassVar[bool] = False

    column: str
    process: Process
    known: Nodes | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def name(self) -> str:
        """As in the summary's table of variances."""

    @property
    def source(self) -> str:
        """As in an explanation."""
        return self.column

    @abstractmethod
    def indexed(self, index: Index, X: pd.DataFrame) -> Index:
        """With this block's column of the accepted rows."""

    @abstractmethod
    def chain_of(self, task: np.ndarray, index: Index) -> np.ndarray: ...

    @abstractmethod
    def details(self) -> Details: ...

    def placement(self, task: np.ndarray, index: Index, rows: np.ndarray) -> Placement:
        time = index.times if self.is_in_time else np.zeros(len(task))
        return Placement(self.chain_of(task, index), time, self.process.multipliers(rows))

    def knowing(self, X: pd.DataFrame) -> Self:
        """With a level for whatever is new in these accepted rows."""
        return self

    def announce_new(self, X: pd.DataFrame) -> None:
        """Tell the user of whatever it does not know in these rows."""

    def anonymised(self) -> Self:
        """Without what only a few rows stand behind."""
        return self

    def pooled(self, placement: Placement) -> Self:
        """So that nothing `known` rests on only a few of the rows that were placed so."""
        if self.known is None:
            return self
        nodes, node = self.known.around(placement, self.process)
        n_rows = np.bincount(node, minlength=len(nodes.chain))
        if n_rows.min() >= FEWEST_ROWS_SHOWN:
            return self
        return replace(self, known=nodes.pooled(n_rows, self.process))

    def of_task(self, task: int) -> Self:
        """For a fit of that task alone, in which its position is 0."""
        return self

    def following(self, task: np.ndarray, index: Index, steps: np.ndarray) -> Self:
        """Ready for a fit of these labelled rows, at which their tasks took lasting `steps`."""
        return self

    def forgotten(self) -> Self:
        """As before any label."""
        return replace(self, known=None)

    @property
    def spread(self) -> float:
        """The standard deviation of what it adds to a score."""
        return self.process.spread


@dataclass(frozen=True, eq=False)
class RandomEffects(Value):
    """All of a model's blocks, and the doubt in μ, which they are tied to.

    The `blocks` are solved for together. One block that each task has to itself may be `local`
    instead, and is then integrated out with that task's weights. Drift always is.
    Every task's weights are moved by `mean_shift`, (weights, 1 + factors). Before any label that
    was the `hyperprior`, which has factors of its own.
    """

    blocks: tuple[Block, ...]
    local: Block | None
    mean_shift: np.ndarray
    hyperprior: np.ndarray

    @classmethod
    def of(cls, blocks: Sequence[Block], n_weights: int = 0) -> "RandomEffects":
        """With no doubt in μ."""
        per_task = sorted(
            (block for block in blocks if block.is_per_task), key=lambda block: block.is_in_time
        )
        local, no_shift = per_task[-1] if per_task else None, np.zeros((n_weights, 1))
        return cls(
            tuple(block for block in blocks if block is not local), local, no_shift, no_shift
        )

    @property
    def drift(self) -> Block | None:
        return self.local if self.local and self.local.is_in_time else None

    @property
    def dynamics(self) -> Dynamics | None:
        """The drift's process, unless it is the same for every task, as in version 2 files."""
        process = self.local and self.local.process
        return process if isinstance(process, Dynamics) else None

    @property
    def every_block(self) -> tuple[Block, ...]:
        return (*self.blocks, self.local) if self.local else self.blocks

    @property
    def n_factors(self) -> int:
        return self.mean_shift.shape[1] - 1

    def verify(self) -> None:
        """Raise ValueError unless these, just read from a file, hang together."""
        for known in (block.known for block in self.blocks if block.known):
            count, width, _ = known.precision.shape
            has_shapes = known.means.shape == (count, width, 1 + self.n_factors)
            if not has_shapes or len(distinct_pairs(known.chain, known.time)[0]) != count:
                raise ValueError("its random effects do not match their nodes")

    def index(self, X: pd.DataFrame) -> Index:
        index = Index(np.zeros(len(X)))
        for block in self.every_block:
            index = block.indexed(index, X)
        return index

    def knowing(self, X: pd.DataFrame) -> "RandomEffects":
        return self._with_each_block(lambda block: block.knowing(X))

    def anonymised(self) -> "RandomEffects":
        anonymised = self._with_each_block(lambda block: block.anonymised())
        return self if anonymised.every_block == self.every_block else anonymised

    def forgotten(self) -> "RandomEffects":
        """As before any label."""
        return replace(
            self._with_each_block(lambda block: block.forgotten()), mean_shift=self.hyperprior
        )

    def following(self, task: np.ndarray, index: Index, steps: np.ndarray) -> "RandomEffects":
        return self._with_each_block(lambda block: block.following(task, index, steps))

    def with_drift(self, **changes: Any) -> "RandomEffects":
        assert self.drift
        return replace(self, local=replace(self.drift, **changes))

    def unfollowed(self) -> "RandomEffects":
        return replace(self, local=self.local and self.local.forgotten())

    def _with_each_block(self, change: Callable[[Block], Block]) -> "RandomEffects":
        local = self.local and change(self.local)
        return replace(self, blocks=tuple(map(change, self.blocks)), local=local)

    def as_known_to(self, other: "RandomEffects") -> "RandomEffects":
        """With these blocks' levels, and only what `other` knows of them."""
        pairs = zip(self.blocks, other.blocks, strict=True)
        blocks = tuple(replace(block, known=earlier.known) for block, earlier in pairs)
        return replace(other, blocks=blocks, local=self.local)

    def of_task(self, task: int) -> "RandomEffects":
        return self._with_each_block(lambda block: block.of_task(task))

    def shared_only(self) -> "RandomEffects":
        """Without what is known of single tasks."""
        return self._with_each_block(
            lambda block: block.forgotten() if block.is_per_task else block
        )
