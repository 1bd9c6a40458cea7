"""Solving for the effects that tasks share, with each task's own integrated out.

Their means are exact, by conjugate gradients, at a cost that is linear in the rows. Up to a size,
so is the groups' covariance. Past it, and for periods, each level is taken to be informed alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from hbprior.features.effects import Effects, Groups
from hbprior.inference.passes import Elimination, scores_of, state_design
from hbprior.latent.markov import Chains, Process, nodes_of
from hbprior.matrices import selection

_MOST_DENSE = 2000
_DRAWS = 12


class Factor:
    """A shared term on some batches' rows: a grouping factor, or the periods."""

    def __init__(
        self, term: Effects, keys: Sequence[np.ndarray], tasks: Sequence[np.ndarray]
    ) -> None:
        flat, task = (np.concatenate([each.ravel() for each in it]) for it in (keys, tasks))
        owner, times = term.nodes(flat, task.astype(int))
        self.term, n_old, n_scores = term, len(term.owner), term.n_scores
        self.owner, self.times, node = nodes_of(
            np.append(term.owner, owner), np.append(term.times, times)
        )
        self.precision = np.zeros((len(self.owner), *term.precision.shape[1:]))
        self.pull = np.zeros(self.precision.shape[:2])
        self.precision[node[:n_old]], self.pull[node[:n_old]] = term.precision, term.pull
        self.members = state_design(
            np.ones((len(flat), 1)), node[n_old:], len(self.owner), n_scores
        )
        self.states = np.zeros(self.pull.size)
        self._cells = []  # for each batch: its pairs of a task and a node, and their rows
        for each, own in zip(keys, _by_batch(node[n_old:], keys), strict=True):
            _, nodes, cell = nodes_of(np.arange(len(each)).repeat(each.shape[1]), own)
            to_nodes = selection(nodes.astype(int), len(self.owner)).T
            self._cells.append((to_nodes, selection(cell, len(nodes)).T))

    def loadings(self, process: Process) -> sparse.csr_array:
        """From the states to the nodes' effects."""
        n_nodes = len(self.owner)
        each = process.loadings(np.empty((n_nodes, 0)))
        return state_design(each, np.arange(n_nodes), n_nodes, self.term.n_scores)

    def information(self, eliminations: Sequence[Elimination]) -> np.ndarray:
        """(nodes, scores): what the rows say of each effect, were all the others known."""
        found = np.zeros((len(self.owner), self.term.n_scores))
        for (to_nodes, to_cells), each in zip(self._cells, eliminations, strict=True):
            curvature = np.einsum("thss->ths", each.parabolas.hessian).reshape(-1, found.shape[1])
            taken = to_cells @ each.curved_factor.reshape(len(curvature), -1)
            left = to_cells @ curvature - (taken.reshape(len(taken), found.shape[1], -1) ** 2).sum(
                2
            )
            if each.paths and not isinstance(self.term, Groups):
                deviations = np.sqrt(np.einsum("nss->ns", each.paths.covariances).clip(0))
                left -= (to_cells @ (curvature * deviations)) ** 2
            found += to_nodes @ left.clip(0)
        return found

    def blocks(self, process: Process, information: np.ndarray) -> np.ndarray:
        """The same as a precision over each node's states."""
        [each], identity = process.loadings(np.empty((1, 0))), np.eye(information.shape[1])
        found = np.einsum("m,l,ns,su->nmslu", each, each, information, identity)
        return found.reshape(len(information), len(each) * len(identity), -1)

    def chains(self, process: Process, more: Any = 0.0) -> Chains:
        return Chains(process, self.owner, self.times, self.precision + more)


class SolvedTerm(NamedTuple):
    """A `term` with all that is now known. For learning its process: the rows' `information` and
    `pull` on each effect, and how far they narrowed each state, with μ unknown too.
    """

    term: Effects
    factor: Factor
    information: np.ndarray
    pull: np.ndarray
    narrowing: np.ndarray


class Solved(NamedTuple):
    """For each batch, the `effects` on its scores and a root of their `doubts`. `penalty` is what
    their priors take from the log evidence. μ's covariance is there if it was solved for densely.
    """

    effects: list[np.ndarray]
    doubts: list[np.ndarray]
    mean: np.ndarray
    mean_covariance: np.ndarray | None
    penalty: float
    fitted: list[SolvedTerm]


def solve_shared(
    factors: Sequence[Factor],
    processes: Sequence[Process],
    eliminations: Sequence[Elimination],
    batches: Sequence[tuple[np.ndarray, np.ndarray]],
    mean: np.ndarray,
    mean_precision: np.ndarray | None,
    tolerance: float,
) -> Solved:
    """`batches` holds each one's rows and offsets. With a prior precision, μ is solved for too."""
    is_free, shapes = mean_precision is not None, [offset for _, offset in batches]

    def split(values: np.ndarray) -> list[np.ndarray]:
        parts = zip(_by_batch(values, shapes), shapes, strict=True)
        return [each.reshape(*like.shape[:2], -1) for each, like in parts]

    def marginal(values: np.ndarray) -> np.ndarray:
        """V⁻¹ times columns of changes to the scores."""
        parts = zip(eliminations, split(values), strict=True)
        return _joined([it.parabolas.curved(it.left_of(each)) for it, each in parts])

    free = np.eye(len(mean))
    columns = np.empty((sum(each.size for each in shapes), 0))
    columns = _joined([scores_of(rows, free) for rows, _ in batches]) if is_free else columns
    pairs = list(zip(factors, processes, strict=True))
    loadings = [factor.loadings(process) for factor, process in pairs]
    design = sparse.hstack(
        [it.members @ own for it, own in zip(factors, loadings, strict=True)], "csr"
    )
    own = _slices([factor.states.size for factor in factors])
    priors, n_states = [factor.chains(process) for factor, process in pairs], design.shape[1]
    held = np.empty(0) if mean_precision is None else mean_precision

    def prior_times(point: np.ndarray) -> np.ndarray:
        each = [prior.times(point[its]) for prior, its in zip(priors, own, strict=True)]
        return np.concatenate([*each, held * point[n_states:]])

    def forward(point: np.ndarray) -> np.ndarray:
        return design @ point[:n_states] + columns @ point[n_states:]

    def backward(values: np.ndarray) -> np.ndarray:
        return np.append(design.T @ values, values @ columns)

    def hessian_times(point: np.ndarray) -> np.ndarray:
        return backward(marginal(forward(point))[:, 0]) + prior_times(point)

    point = np.concatenate([*(factor.states for factor in factors), mean[: len(held)]])
    pull = np.concatenate([*(factor.pull.ravel() for factor in factors), 0 * held])
    usual = zip(eliminations, batches, split(design @ point[:n_states]), strict=True)
    gradient = _joined(
        [
            it.solve(offset + effects + scores_of(rows, mean[:, None]), np.ones(1)).gradient
            for it, (rows, offset), effects in usual
        ]
    )[:, 0]
    information = [factor.information(eliminations) for factor in factors]
    curved = marginal(columns) if is_free else columns
    near = _NearlyExact(pairs, information, eliminations, design, curved, columns, held)
    operators = (
        LinearOperator((len(point),) * 2, it, dtype=float) for it in (hessian_times, near.solve)
    )
    right = pull - backward(gradient) - prior_times(point)
    step = cg(next(operators), right, rtol=tolerance, maxiter=1000, M=next(operators))[0]
    point, gradient = point + step, gradient + marginal(forward(step))[:, 0]

    fitted, penalty = [], near.log_narrowing - sum(prior.log_narrowing for prior in priors)
    for k, ((factor, process), its) in enumerate(zip(pairs, own, strict=True)):
        factor.states = states = point[its]
        apart = states - priors[k].solve(factor.pull.ravel())
        penalty += apart @ priors[k].times(apart)
        precision, narrowing = near.precisions[k], near.narrowing[k]
        knows = Chains(process, factor.owner, factor.times, precision).times(states)
        sites = {"precision": precision, "pull": knows.reshape(factor.pull.shape)}
        term = replace(
            factor.term, process=process, owner=factor.owner, times=factor.times, **sites
        )
        drawn = information[k].ravel() * (loadings[k] @ states) - factor.members.T @ gradient
        fitted.append(SolvedTerm(term, factor, information[k], drawn, narrowing))
    effects, doubts = split(design @ point[:n_states]), split(design @ near.root())
    mean = point[n_states:] if is_free else mean
    return Solved(effects, doubts, mean, near.mean_covariance, penalty / 2, fitted)


class _NearlyExact:
    """The posterior precision of the states and μ, as a preconditioner and for their variances."""

    def __init__(
        self,
        pairs: Sequence[tuple[Factor, Process]],
        information: Sequence[np.ndarray],
        eliminations: Sequence[Elimination],
        design: sparse.csr_array,
        curved: np.ndarray,
        columns: np.ndarray,
        held: np.ndarray,
    ) -> None:
        self._own = _slices([factor.states.size for factor, _ in pairs])
        self._size = design.shape[1]
        sizes = {
            k: it.states.size for k, (it, _) in enumerate(pairs) if isinstance(it.term, Groups)
        }
        groups = sorted(sizes, key=sizes.__getitem__) if pairs[0][0].term.n_scores == 1 else []
        groups = groups[: np.searchsorted(np.cumsum([sizes[k] for k in groups]), _MOST_DENSE)]
        self._dense = np.r_[(*(self._own[k] for k in groups), slice(0))].astype(int)
        self.precisions = [
            factor.precision + factor.blocks(process, each)
            for (factor, process), each in zip(pairs, information, strict=True)
        ]
        self._chains = {
            k: Chains(process, factor.owner, factor.times, self.precisions[k])
            for k, (factor, process) in enumerate(pairs)
            if k not in groups
        }
        before = 1 + np.concatenate([[], *(pairs[k][0].precision.ravel() for k in groups)])
        members = design[:, self._dense]
        across = members.T @ curved
        among = _among_levels(members, eliminations) if groups else np.empty((0, 0))
        matrix = np.block([[among, across], [across.T, columns.T @ curved]])
        lower = linalg.cholesky(matrix + np.diag(np.append(before, held)), lower=True)
        self._inverse = linalg.lapack.dtrtri(lower, lower=1)[0] if lower.size else lower
        n_dense, squares = len(before), self._inverse**2
        self.log_narrowing = 2 * np.log(np.diag(lower)[:n_dense]).sum()
        self.log_narrowing += sum(each.log_narrowing for each in self._chains.values())
        last = self._inverse[n_dense:, n_dense:]
        self.mean_covariance = last.T @ last if groups and len(held) else None
        self.narrowing = {
            k: 1 - np.einsum("nii->ni", it.covariances) for k, it in self._chains.items()
        }
        for k, its in zip(groups, _slices([pairs[k][0].states.size for k in groups]), strict=True):
            self.precisions[k] = 1 / squares[:n_dense, its].sum(axis=0)[:, None, None] - 1
            self.narrowing[k] = 1 - squares[:, its].sum(axis=0)

    def solve(self, values: np.ndarray) -> np.ndarray:
        found, dense = np.empty_like(values), np.r_[self._dense, self._size : len(values)]
        found[dense] = self._inverse.T @ (self._inverse @ values[dense])
        for k, chains in self._chains.items():
            found[self._own[k]] = chains.solve(values[self._own[k]])
        return found

    def root(self) -> np.ndarray:
        """A few fixed draws whose outer product stands in for the states' covariance, given μ."""
        found = np.random.default_rng(0).choice([-1.0, 1.0], (self._size, _DRAWS)) / _DRAWS**0.5
        n_dense = len(self._dense)
        found[self._dense] = self._inverse[:n_dense, :n_dense].T @ found[self._dense]
        for k, chains in self._chains.items():
            found[self._own[k]] = chains.draw(found[self._own[k]])
        return found


def _among_levels(members: sparse.csr_array, eliminations: Sequence[Elimination]) -> np.ndarray:
    """AᵀV⁻¹A, for one score."""
    curvature = _joined([each.parabolas.hessian for each in eliminations])
    by_task = [
        state_design(
            it.reshape(-1, it.shape[2]), np.arange(len(it)).repeat(it.shape[1]), len(it), 1
        )
        for it in (each.curved_factor for each in eliminations)
    ]
    taken = sparse.csr_array(sparse.block_diag(by_task, format="csr").T @ members)
    return (members.T @ members.multiply(curvature) - taken.T @ taken).toarray()


def _joined(by_batch: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([each.reshape(-1, each.shape[-1]) for each in by_batch])


def _by_batch(values: np.ndarray, like: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [values[own] for own in _slices([each.size for each in like])]


def _slices(sizes: Sequence[int]) -> list[slice]:
    ends = np.cumsum(sizes, dtype=int)
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
