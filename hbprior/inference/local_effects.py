"""The block that each task has to itself, such as drift, given the task's weights and its sites.

Values over a batch's scores are (tasks, rows × scores, columns).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from hbprior.inference.sites import Sites, semidefinite_root
from hbprior.latent.blocks import Placement
from hbprior.latent.markov import Chains, Process, distinct_pairs
from hbprior.matrices import selection


@dataclass
class LocalNodes:
    """A batch's rows in that block.

    Each node has a `task`, a `chain` and a `time`, and each row a `node` and `multipliers`.
    """

    task: np.ndarray
    chain: np.ndarray
    time: np.ndarray
    node: np.ndarray
    multipliers: np.ndarray
    _prior: Chains | None = field(default=None, init=False)
    _correlations: tuple[list[np.ndarray], np.ndarray] | None = field(default=None, init=False)

    @classmethod
    def of(cls, placement: Placement, n_tasks: int) -> "LocalNodes":
        task_of_row = np.arange(n_tasks).repeat(len(placement.chain) // n_tasks)
        task_of_chain, _, chain_of_row = distinct_pairs(task_of_row, placement.chain)
        chain, time, node = distinct_pairs(chain_of_row, placement.time)
        return cls(task_of_chain[chain], chain, time, node, placement.multipliers)

    def prior(self, process: Process, n_scores: int) -> Chains:
        """It is kept, since passes change only the deviations, which the states do not have."""
        if self._prior is None:
            width = process.n_states * n_scores
            nothing = np.zeros((len(self.chain), width, width))
            self._prior = Chains.of(process, self.chain, self.time, nothing)
        return self._prior

    def correlations(self, process: Process) -> tuple[list[np.ndarray], np.ndarray]:
        """For each set of like parts, (patterns of times, rows, rows); and each task's pattern."""
        if self._correlations is None:
            times = self.time[self.node].reshape(self.task[-1] + 1, -1)
            patterns, pattern = np.unique(times, axis=0, return_inverse=True)
            gaps = np.abs(patterns[:, :, None] - patterns[:, None])
            by_set = [process.correlations(parts[0], gaps) for parts in process.sets_alike]
            self._correlations = by_set, pattern.ravel()
        return self._correlations


class LocalEffects:
    """The posterior of the block's states. Each task multiplies its parts' deviations by `scales`.

    The parts that never change are left to be integrated out with the weights: they add `lasting` ·
    standard normal values to the scores.
    """

    def __init__(
        self, process: Process, nodes: LocalNodes, sites: Sites, scales: np.ndarray | None = None
    ) -> None:
        n_tasks, n_rows, n_scores, _ = sites.precision.shape
        self._process, self._nodes, self._sites, self._n_scores = process, nodes, sites, n_scores
        self._multipliers = nodes.multipliers * (1 if scales is None else scales.repeat(n_rows, 0))
        self._deviations = (process.deviations * self._multipliers).reshape(n_tasks, n_rows, -1)
        lasting = self._deviations[..., process.is_lasting]
        self.lasting = np.kron(lasting, np.eye(n_scores)) if n_scores > 1 else lasting

    @cached_property
    def _loadings(self) -> np.ndarray:
        return self._process.loadings(self._multipliers)

    @cached_property
    def design(self) -> sparse.csr_array:
        return state_design(self._loadings, self._nodes.node, len(self._nodes.task), self._n_scores)

    @property
    def _precision(self) -> np.ndarray:
        """What the rows at each node add to the prior's."""
        n_nodes, n_scores = len(self._nodes.task), self._n_scores
        by_row = self._sites.precision.reshape(-1, n_scores, n_scores)
        by_row = np.einsum("rm,rl,rsu->rmslu", self._loadings, self._loadings, by_row)
        by_node = selection(self._nodes.node, n_nodes).T @ by_row.reshape(len(by_row), -1)
        return by_node.reshape(n_nodes, self._process.n_states * n_scores, -1)

    @property
    def prior(self) -> Chains:
        return self._nodes.prior(self._process, self._n_scores)

    @cached_property
    def chains(self) -> Chains:
        return self.prior.with_more_precision(self._precision)

    @cached_property
    def log_determinant_ratios(self) -> np.ndarray:
        return np.bincount(self._nodes.task, self.chains.log_determinant_ratios)

    def _on_states(self, values: np.ndarray) -> np.ndarray:
        return self.design.T @ values.reshape(self.design.shape[0], values.shape[2])

    def covariance_times(self, values: np.ndarray) -> np.ndarray:
        """By the states' posterior covariance between the rows."""
        return (self.design @ self.chains.solve(self._on_states(values))).reshape(values.shape)

    @cached_property
    def covariances(self) -> np.ndarray:
        """(rows, scores, scores)"""
        loadings, by_node = self._loadings, self.chains.covariances
        shape = self._process.n_states, self._n_scores
        by_row = by_node.reshape(len(by_node), *shape, *shape)[self._nodes.node]
        return np.einsum("rm,rmslu,rl->rsu", loadings, by_row, loadings)

    def deviations(self, n_draws: int, rng: np.random.Generator, is_prior: bool) -> np.ndarray:
        """Draws of what the states add to the scores: under their prior, or about their mean."""
        chains = self.prior if is_prior else self.chains
        states = chains.deviations(rng.standard_normal((chains.size, n_draws)))
        return (self.design @ states).reshape(len(self.lasting), -1, n_draws)

    # What each part does, with Kⱼ as its prior covariance between the rows.

    @cached_property
    def _parts_of_states(self) -> np.ndarray:
        """(states × scores, parts): indicators."""
        orders = self._process.orders
        return np.eye(len(orders)).repeat(orders * self._n_scores, axis=0)

    @cached_property
    def _parts_of_lasting(self) -> np.ndarray:
        is_lasting = self._process.is_lasting
        return np.eye(len(is_lasting)).repeat(is_lasting * self._n_scores, axis=0)

    def means_of(self, sets_of_parts: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """At each row, with a column for each set in (parts, sets) of indicators. `gradient` is the
        loss's, at the posterior mean.
        """
        lasting = self.lasting.mT @ gradient * (self._parts_of_lasting @ sets_of_parts)
        return -self._prior_times(sets_of_parts, gradient) - self.lasting @ lasting

    def n_determined(self, taken: np.ndarray, lasting_variances: np.ndarray) -> np.ndarray:
        """(tasks, parts): tr(V⁻¹Kⱼ), which is how many of a part's values the labels determine.

        V⁻¹ is what the states alone leave of the sites' precision, less `taken` · `taken`ᵀ. The
        `lasting_variances` are those of the standard normal values under that V.
        """
        return self._n_states_determined(taken) + (1 - lasting_variances) @ self._parts_of_lasting

    def _prior_times(self, sets_of_parts: np.ndarray, values: np.ndarray) -> np.ndarray:
        states = self.prior.solve(self._on_states(values)).reshape(len(self._nodes.task), -1, 1)
        states = states * (self._parts_of_states @ sets_of_parts)
        return (self.design @ states.reshape(-1, states.shape[2])).reshape(*values.shape[:2], -1)

    def _n_states_determined(self, taken: np.ndarray) -> np.ndarray:
        by_themselves = self.chains.n_determined_beyond(self.prior)
        on_states = self._on_states(taken)
        by_others = np.vecdot(on_states, self.prior.solve(on_states))
        by_node = (by_themselves - by_others).reshape(len(self._nodes.task), -1)
        return selection(self._nodes.task, len(taken)).T @ by_node @ self._parts_of_states


class ShortPaths(LocalEffects):
    """The same for drift in one score, as whole matrices over each task's rows.

    That is cubic in the rows. But a pass solves for hundreds of columns, which a banded solver
    takes one number at a time, so for short tasks it is several times quicker.
    """

    def _kernels(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each set of like parts, their loadings (tasks, rows, parts), and their correlations."""
        by_set, pattern = self._nodes.correlations(self._process)
        for parts, correlations in zip(self._process.sets_alike, by_set, strict=True):
            by_task = correlations[pattern] if len(correlations) > 1 else correlations
            yield parts, self._deviations[..., parts], by_task

    def _kernel(self) -> np.ndarray:
        """K"""
        kernel = np.zeros((*self.lasting.shape[:2], self.lasting.shape[1]))
        for _, loadings, correlations in self._kernels():
            of_these = np.einsum("tip,tjp->tij", loadings, loadings, optimize=loadings.shape[2] > 1)
            of_these *= correlations
            kernel += of_these
        return kernel

    @cached_property
    def _solved(self) -> tuple[np.ndarray, np.ndarray]:
        """C = (I + KH)⁻¹K, which unlike K - KV⁻¹K keeps its digits; and log det(I + KH)."""
        kernel = self._kernel()
        system = kernel * self._sites.precision[..., 0].mT
        np.einsum("tii->ti", system)[:] += 1
        log_determinants = np.empty(len(kernel))
        for task, matrices in enumerate(zip(system.mT, kernel.mT, strict=True)):
            factor, pivots, _ = lapack.dgetrf(matrices[0], overwrite_a=True)
            lapack.dgetrs(factor, pivots, matrices[1], trans=1, overwrite_b=True)
            log_determinants[task] = np.log(np.abs(factor.diagonal())).sum()
        return kernel.mT, log_determinants

    @cached_property
    def log_determinant_ratios(self) -> np.ndarray:
        return self._solved[1]

    def covariance_times(self, values: np.ndarray) -> np.ndarray:
        return self._solved[0] @ values

    @cached_property
    def covariances(self) -> np.ndarray:
        return np.einsum("tii->ti", self._solved[0]).reshape(-1, 1, 1)

    @cached_property
    def _root(self) -> np.ndarray:
        return semidefinite_root(self._solved[0])

    def deviations(self, n_draws: int, rng: np.random.Generator, is_prior: bool) -> np.ndarray:
        root = semidefinite_root(self._kernel()) if is_prior else self._root
        return root @ rng.standard_normal((*root.shape[:2], n_draws))

    def _prior_times(self, sets_of_parts: np.ndarray, values: np.ndarray) -> np.ndarray:
        by_set = [
            loadings * (within @ (loadings * values)) @ sets_of_parts[parts]
            for parts, loadings, within in self._kernels()
        ]
        return np.sum(by_set, axis=0)

    def _n_states_determined(self, taken: np.ndarray) -> np.ndarray:
        precision = self._sites.precision[..., 0]
        lost = precision * self._solved[0]
        lost *= precision.mT
        lost += taken @ taken.mT
        counts = np.zeros((len(taken), len(self._process.orders)))
        for parts, loadings, within in self._kernels():
            by_row = precision * loadings - (lost * within) @ loadings
            counts[:, parts] = (loadings * by_row).sum(axis=1)
        return counts


def state_design(
    loadings: np.ndarray, node: np.ndarray, n_nodes: int, n_scores: int
) -> sparse.csr_array:
    """From the flattened states of all nodes to the flattened scores of all rows."""
    n_rows, n_states = loadings.shape
    states = (node[:, None] * n_states + np.arange(n_states))[:, None] * n_scores
    columns = (states + np.arange(n_scores)[:, None]).ravel()
    starts = n_states * np.arange(n_rows * n_scores + 1)
    entries = loadings.repeat(n_scores, axis=0).ravel(), columns, starts
    return sparse.csr_array(entries, (n_rows * n_scores, n_nodes * n_states * n_scores))
