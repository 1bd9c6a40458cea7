"""Integrating out what belongs to each task alone: any block of its own, and then its weights.

Given the sites, a task is a normal linear model. With H the sites' precision and C the posterior
covariance of its rows' scores, the labels' marginal precision is V⁻¹ = H - HCH. Whatever is not the
task's own, be it μ or a shared effect, reaches the labels only through that.

Values over a batch's scores are (tasks, rows × scores, columns).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.linalg import lapack

from hbprior.inference.sites import Sites
from hbprior.latent.blocks import Placement
from hbprior.latent.markov import Chains, Process, distinct_pairs
from hbprior.matrices import selection

_LARGEST_SUBSTITUTED = 16  # for larger triangles, a loop over LAPACK is faster


class LocalNodes(NamedTuple):
    """A batch's rows in the block that each task has to itself.

    Each node has a `task`, a `chain` and a `time`, and each row a `node` and `multipliers`.
    """

    task: np.ndarray
    chain: np.ndarray
    time: np.ndarray
    node: np.ndarray
    multipliers: np.ndarray

    @classmethod
    def of(cls, placement: Placement, n_tasks: int) -> "LocalNodes":
        task_of_row = np.arange(n_tasks).repeat(len(placement.chain) // n_tasks)
        task_of_chain, _, chain_of_row = distinct_pairs(task_of_row, placement.chain)
        chain, time, node = distinct_pairs(chain_of_row, placement.time)
        return cls(task_of_chain[chain], chain, time, node, placement.multipliers)


class LocalEffects:
    """The posterior of that block, such as drift, given each task's weights."""

    def __init__(self, process: Process, nodes: LocalNodes, sites: Sites) -> None:
        n_scores, n_nodes = sites.precision.shape[2], len(nodes.task)
        self._process = process
        self._nodes = nodes
        self._loadings = process.loadings(nodes.multipliers)
        self.design = state_design(self._loadings, nodes.node, n_nodes, n_scores)

        by_row = sites.precision.reshape(-1, n_scores, n_scores)
        by_row = np.einsum("rm,rl,rsu->rmslu", self._loadings, self._loadings, by_row)
        by_node = selection(nodes.node, n_nodes).T @ by_row.reshape(len(by_row), -1)
        self._precision = by_node.reshape(n_nodes, process.n_states * n_scores, -1)
        self.chains = Chains(process, nodes.chain, nodes.time, self._precision)
        self.log_determinant_ratios = np.bincount(nodes.task, self.chains.log_determinant_ratios)

    @cached_property
    def prior(self) -> Chains:
        return Chains(self._process, self._nodes.chain, self._nodes.time, 0 * self._precision)

    def covariance_times(self, values: np.ndarray, chains: Chains | None = None) -> np.ndarray:
        """By its covariance between the rows: the posterior's, or that of other `chains`."""
        information = self.design.T @ values.reshape(self.design.shape[0], values.shape[2])
        return (self.design @ (chains or self.chains).solve(information)).reshape(values.shape)

    def means(self, gradient: np.ndarray) -> np.ndarray:
        """At each row, given the loss's gradient at the posterior mean."""
        return -self.covariance_times(gradient, self.prior)

    @cached_property
    def covariances(self) -> np.ndarray:
        """(rows, scores, scores)"""
        loadings, by_node = self._loadings, self.chains.covariances
        shape = self._process.n_states, by_node.shape[1] // self._process.n_states
        by_row = by_node.reshape(len(by_node), *shape, *shape)[self._nodes.node]
        return np.einsum("rm,rmslu,rl->rsu", loadings, by_row, loadings)


class Solution(NamedTuple):
    """For each task: its log evidence, and its `membership` of each cluster.

    The others have a column for each cluster. They are the posterior mean of the `scores`, the
    loss's `gradient` there, and the `coordinates` of that mean in the elimination's design.
    """

    log_evidence: np.ndarray
    membership: np.ndarray
    scores: np.ndarray
    gradient: np.ndarray
    coordinates: np.ndarray


class Elimination:
    """Tasks whose scores are `design` · z, with z ~ N(0, I), plus any `local` effects.

    C is `root` · `root`ᵀ, plus the local effects' covariance given z.
    """

    def __init__(self, sites: Sites, design: np.ndarray, local: LocalEffects | None = None) -> None:
        self.sites, self.design, self.local = sites, design, local
        net_design = design - local.covariance_times(sites.weighted(design)) if local else design
        precision = design.mT @ sites.weighted(net_design) + np.eye(design.shape[2])
        lower = np.linalg.cholesky(precision)
        self.coordinate_root = _inverse_transposed(lower)
        self.root = net_design @ self.coordinate_root
        self._log_determinant_ratios = 2 * np.log(np.einsum("tkk->tk", lower)).sum(axis=1)
        if local:
            self._log_determinant_ratios += local.log_determinant_ratios

    @cached_property
    def weighted_root(self) -> np.ndarray:
        return self.sites.weighted(self.root)

    def covariance_times(self, values: np.ndarray) -> np.ndarray:
        """C times `values`."""
        product = self.root @ (self.root.mT @ values)
        return product + self.local.covariance_times(values) if self.local else product

    def left_of(self, change: np.ndarray) -> np.ndarray:
        """What is left of a `change` to the scores, once each task has fitted itself again."""
        return change - self.covariance_times(self.sites.weighted(change))

    def left_in_first(self, n_rows: int) -> np.ndarray:
        """`left_of` as a matrix for each task, cut to its first rows' scores."""
        (n_tasks, n_values, _), n_scores = self.root.shape, self.sites.precision.shape[2]
        first = np.tile(np.eye(n_values, n_rows * n_scores), (n_tasks, 1, 1))
        return (first - self.sites.weighted(self.covariance_times(first))).mT

    def marginal_precision_times(self, change: np.ndarray) -> np.ndarray:
        """V⁻¹ times a `change` to the scores."""
        return self.sites.weighted(self.left_of(change))

    def solve(
        self, prior_scores: np.ndarray, mixture_weights: np.ndarray | float = 1.0
    ) -> Solution:
        """`prior_scores` holds the scores at z = 0, with a column for each cluster."""
        sites, gap = self.sites, prior_scores - self.sites.centre
        gradient = sites.gradient + sites.weighted(gap)
        step = -self.root.mT @ gradient
        move = self.root @ step
        if self.local:
            move -= self.local.covariance_times(gradient)

        least_loss = (
            sites.value[:, None] + (gap * sites.gradient + (gap + move) * gradient).sum(1) / 2
        )
        log_joint = np.log(mixture_weights) - least_loss - self._log_determinant_ratios[:, None] / 2
        return Solution(
            np.logaddexp.reduce(log_joint, axis=1),
            special.softmax(log_joint, axis=1),
            prior_scores + move,
            gradient + sites.weighted(move),
            self.coordinate_root @ step,
        )

    @property
    def covariances(self) -> np.ndarray:
        """(tasks, rows, scores, scores): each row's part of C."""
        covariances = self.by_row(self.root)
        return (
            covariances + self.local.covariances.reshape(covariances.shape)
            if self.local
            else covariances
        )

    def by_row(self, root: np.ndarray) -> np.ndarray:
        """(tasks, rows, scores, scores): each row's part of `root` · `root`ᵀ."""
        n_scores = self.sites.precision.shape[2]
        root = root.reshape(len(root), root.shape[1] // n_scores, n_scores, root.shape[2])
        if n_scores > 1:
            return root @ root.mT
        return np.einsum("trsk,trsk->trs", root, root)[..., None]

    def over_clusters(self, solution: Solution) -> tuple[np.ndarray, np.ndarray | float]:
        """Each row's mean scores, and their covariance between the clusters."""
        if solution.membership.shape[1] == 1:
            return solution.scores.reshape(self.sites.precision.shape[:3]), 0.0
        mean = solution.scores @ solution.membership[..., None]
        apart = (solution.scores - mean) * solution.membership[:, None] ** 0.5
        return mean.reshape(self.sites.precision.shape[:3]), self.by_row(apart)

    def deviations(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws from N(0, C)."""
        return self._drawn(self.root, self.local.chains if self.local else None, n_draws, rng)

    def perturbations(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws from N(0, V⁻¹), made by simulating labels from the prior."""
        scores = self._drawn(self.design, self.local.prior if self.local else None, n_draws, rng)
        information = self.sites.weighted(scores) + self.sites.noise(
            rng.standard_normal(scores.shape)
        )
        return information - self.sites.weighted(self.covariance_times(information))

    def _drawn(
        self, root: np.ndarray, chains: Chains | None, n_draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        scores = root @ rng.standard_normal((len(root), root.shape[2], n_draws))
        if self.local and chains:
            states = chains.deviations(rng.standard_normal((chains.size, n_draws)))
            scores += (self.local.design @ states).reshape(scores.shape)
        return scores

    def information_about_weights(self, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Σₜ shareₜ · XᵀV⁻¹X, for each column of the tasks' `shares`."""
        n_scores, flat = self.sites.precision.shape[2], rows.reshape(-1, rows.shape[2])
        absorbed, information = on_weights(rows, self.weighted_root, n_scores), []
        for share in shares.T:
            precision = share[:, None, None, None] * self.sites.precision
            precision = precision.reshape(len(flat), n_scores, n_scores).T
            if n_scores == 1:  # a product with its own transpose takes half the time
                rooted = np.sqrt(precision[0, 0].clip(0))[:, None] * flat
                whole = rooted.T @ rooted
            else:
                whole = np.block(
                    [[flat.T @ (pair[:, None] * flat) for pair in line] for line in precision]
                )
            by_weights = (np.sqrt(share)[:, None, None] * absorbed).reshape(-1, len(whole))
            information.append(whole - by_weights.T @ by_weights)
        if not self.local:
            return np.array(information)
        weighted = self.sites.weighted(scores_of(rows, np.eye(len(information[0]))))
        by_local = on_weights(
            rows, self.sites.weighted(self.local.covariance_times(weighted)), n_scores
        )
        return np.array(information) - np.tensordot(shares.T, by_local, 1)


def narrowed(design: np.ndarray) -> np.ndarray:
    """With no more columns than rows, and the same inner products between rows."""
    if design.shape[1] >= design.shape[2]:
        return design
    kernel = design @ design.mT
    diagonal = np.einsum("tii->ti", kernel)
    diagonal += 1e-12 * diagonal.max(axis=1, keepdims=True) + 1e-100  # rows may be alike
    return np.linalg.cholesky(kernel)


def scores_of(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For columns of weights, each of which lists one score's after another's."""
    (n_tasks, n_rows, width), n_columns = rows.shape, weights.shape[1]
    n_scores = len(weights) // width
    by_score = weights.reshape(n_scores, width, n_columns).swapaxes(0, 1).reshape(width, -1)
    return (rows.reshape(-1, width) @ by_score).reshape(n_tasks, n_rows * n_scores, n_columns)


def on_weights(rows: np.ndarray, values: np.ndarray, n_scores: int) -> np.ndarray:
    """(tasks, columns, weights): the transpose of `scores_of`, task by task."""
    (n_tasks, n_rows, width), n_columns = rows.shape, values.shape[2]
    products = values.reshape(n_tasks, n_rows, n_scores * n_columns).mT @ rows
    by_column = products.reshape(n_tasks, n_scores, n_columns, width).swapaxes(1, 2)
    return by_column.reshape(n_tasks, n_columns, n_scores * width)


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


def _inverse_transposed(lower: np.ndarray) -> np.ndarray:
    """NumPy has no stacked triangular inverse."""
    n_tasks, size, _ = lower.shape
    if size > min(_LARGEST_SUBSTITUTED, n_tasks):
        return np.array([lapack.dtrtri(triangle.T)[0] for triangle in lower])
    inverse = np.zeros_like(lower)
    for j in range(size):
        inverse[:, :j, j] = -(inverse[:, :j, :j] @ lower[:, j, :j, None])[..., 0]
        inverse[:, j, j] = 1
        inverse[:, : j + 1, j] /= lower[:, j, j, None]
    return inverse
