"""The posterior of what tasks share, with each task's own values integrated out.

The unknowns u are the blocks' states, less what was known of them, and then the common factors ξ,
which carry μ. They add A·u to the scores, so their precision is

    Q = (their prior's) + Σ over tasks and components (share · AᵀV⁻¹A).

The mean is exact at any size, by conjugate gradients, at a cost that is linear in the rows. Up to
`MOST_DENSE` states, so is the covariance. Past that, joint draws stand in for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from hbprior.inference.batched_rows import BatchedRows, slices_of
from hbprior.inference.elimination import Elimination
from hbprior.latent.blocks import EXACT, Nodes, RandomEffects
from hbprior.latent.markov import Chains, Process

MOST_DENSE = 2000  # states: each pass factorises a matrix of this size
_FEW_STATES = 600  # whose matrix is factorised sooner than conjugate gradients would converge
MOST_STEPS = 1000
FEW_DRAWS = 12  # enough for sites and for gradients, which average over many rows
_DRAWS = 64, 2000  # a deviation is off by about 1 / √(2 · draws), and a long table gets fewer
_VALUES_DRAWN, _VALUES_AT_ONCE = 50_000_000, 4_000_000
_COST_OF_DRIFT = 10  # times that of a value without it, in a draw's solve
_ROUNDINGS = 0, 1e-13, 1e-11, 1e-9, 1e-7, 1e-5
_MOST_COUPLED = 200  # states of which a prior keeps the whole covariance


class Eliminated(NamedTuple):
    """A batch under one component, and each task's `share` in that component.

    `prior_scores` are its scores with none of the shared effects, and with its own values at zero.
    """

    elimination: Elimination
    prior_scores: np.ndarray
    share: np.ndarray


class SharedSystem:
    """Q, and the mean of u. `tasks` lists each batch under each component.

    `mean_shift` is as in `RandomEffects`, and the search for the mean begins at `start`.
    """

    def __init__(
        self,
        rows: BatchedRows,
        tasks: Sequence[Sequence[Eliminated]],
        processes: Sequence[Process],
        mean_shift: np.ndarray,
        tolerance: float,
        start: np.ndarray | None = None,
    ) -> None:
        self.rows, self.tasks, self.processes = rows, tasks, processes
        self._mean_shift, self._design = mean_shift, rows.design(processes)
        self.slices = slices_of([block.size for block in rows.blocks])
        self.n_states = self._design.shape[1]
        self.size = self.n_states + mean_shift.shape[1] - 1
        self.priors = [
            block.nodes.chains(process)
            for block, process in zip(rows.blocks, processes, strict=True)
        ]

        known = rows.scores_of(mean_shift)
        if any(block.block.known for block in rows.blocks):
            known += rows.known_scores()
        self._known_scores, self._factor_columns = known[:, :1], known[:, 1:]

        # Periods are many, and tied to every task, so with long tasks a pass would spend its time
        # on their matrix.
        self._has_periods = any(block.block.has_periods for block in rows.blocks)
        self._is_with_periods = rows.has_short_paths and self.n_states <= _FEW_STATES
        self.approximation = _Approximation(self, self._is_with_periods)
        start = np.zeros((self.size, 1)) if start is None else start[:, None]
        gradient = self._transposed(self._gradient(start)) + self._prior_times(start)
        step, self.converged = self.solve(-gradient, tolerance)
        self.mean = (start + step)[:, 0]

    @cached_property
    def scores(self) -> list[np.ndarray]:
        """What the shared effects add to each batch's scores, at their mean."""
        return self.rows.split(self._known_scores + self._times(self.mean[:, None]))

    @property
    def block_scores(self) -> np.ndarray:
        """What the blocks' states alone add to all the scores."""
        return self._design @ self.mean[: self.n_states]

    def changes(self, root: np.ndarray) -> list[np.ndarray]:
        """What each column of `root`, as a change in u, adds to each batch's scores."""
        return self.rows.split(self._times(root))

    @cached_property
    def gradient(self) -> np.ndarray:
        """The loss's in each score, at the posterior mean."""
        return self._gradient(self.mean[:, None])[:, 0]

    @property
    def penalty(self) -> float:
        """What the states' prior takes from the log evidence, for a given μ."""
        states = self.mean[: self.n_states]
        squares = states @ self._prior_times(self.mean[:, None])[: self.n_states, 0]
        return (squares + self.approximation.log_determinant_ratio) / 2

    @property
    def whole_penalty(self) -> float:
        """The same with μ unknown too, and as exactly as can be afforded."""
        squares = self.mean @ self._prior_times(self.mean[:, None])[:, 0]
        best = self.best_approximation
        return (squares + best.log_determinant_ratio + best.factors_log_determinant_ratio) / 2

    def _times(self, u: np.ndarray) -> np.ndarray:
        """A·u"""
        return self._design @ u[: self.n_states] + self._factor_columns @ u[self.n_states :]

    def _transposed(self, values: np.ndarray) -> np.ndarray:
        """Aᵀ·values"""
        return np.vstack([self._design.T @ values, self._factor_columns.T @ values])

    def _gradient(self, u: np.ndarray) -> np.ndarray:
        """The mean over each task's components, by its shares."""
        shared = self.rows.split(self._known_scores + self._times(u))
        result = np.zeros((self.rows.n_values, u.shape[1]))
        totals = self.rows.split(result)  # views
        for components, part, total in zip(self.tasks, shared, totals, strict=True):
            for elimination, prior_scores, share in components:
                total += share[:, None, None] * elimination.solve(prior_scores + part).gradient
        return result

    def marginal_precision_times(self, change: np.ndarray) -> np.ndarray:
        result = np.zeros(change.shape)
        totals = self.rows.split(result)  # views
        for components, part, total in zip(
            self.tasks, self.rows.split(change), totals, strict=True
        ):
            by_local: dict[int, np.ndarray] = {}  # components may have the same local effects
            for elimination, _, share in components:
                if (key := id(elimination.local or elimination)) not in by_local:
                    by_local[key] = elimination.precision_given_weights_times(part)
                by_weights = elimination.weighted_root @ (elimination.weighted_root.mT @ part)
                total += share[:, None, None] * (by_local[key] - by_weights)
        return result

    def _prior_times(self, u: np.ndarray) -> np.ndarray:
        states = (
            prior.times(u[part]) for prior, part in zip(self.priors, self.slices, strict=True)
        )
        return np.vstack([*states, u[self.n_states :]])

    def solve(
        self, right: np.ndarray, tolerance: float, approximation: "_Approximation | None" = None
    ) -> tuple[np.ndarray, bool]:
        """Q⁻¹ · `right`, and whether every column got within the `tolerance`."""
        approximation = approximation or self.approximation
        if approximation.is_exact:
            return approximation.solve(right), True

        def precision_times(u: np.ndarray) -> np.ndarray:
            from_labels = self._transposed(self.marginal_precision_times(self._times(u)))
            return from_labels + self._prior_times(u)

        return _conjugate_gradients(precision_times, approximation.solve, right, tolerance)

    @cached_property
    def _site_precision(self) -> np.ndarray:
        """H, over each task's components: (rows, scores, scores)."""
        by_batch = [
            np.sum(
                [
                    share[:, None, None, None] * elimination.sites.precision
                    for elimination, _, share in components
                ],
                axis=0,
            )
            for components in self.tasks
        ]
        return np.concatenate([part.reshape(-1, *part.shape[2:]) for part in by_batch])

    def scores_without(self, block: int, information: np.ndarray) -> np.ndarray:
        """The log evidence's gradient in one block's effects, were they zero."""
        rows = self.rows.blocks[block]
        effects = rows.loadings(self.processes[block]) @ self.mean[self.slices[block]]
        gradient = rows.members.T @ self.gradient
        shape = information.shape
        return information * effects.reshape(shape) - gradient.reshape(shape)

    def information(self, block: int) -> np.ndarray:
        """(nodes, scores): the diagonal of AᵀV⁻¹A over one block's effects.

        Drift takes its part as if a task's rows at a period were all at one time, and those at a
        day that recurs were each at another. Other local effects are left out.
        """
        rows = self.rows.blocks[block]
        information = rows.members.power(2).T @ np.einsum("rss->rs", self._site_precision).ravel()
        for touched, components in zip(self.rows.task_columns([block]), self.tasks, strict=True):
            for elimination, _, share in components:
                squares = (touched.gathered(elimination.weighted_root) ** 2).sum(axis=2)
                if elimination.local and rows.block.has_periods:
                    precision = elimination.sites.precision
                    covariances = elimination.local.covariances.reshape(precision.shape)
                    by_row = np.einsum("trss->trs", precision @ covariances @ precision).clip(0)
                    by_drift = np.sqrt(by_row).reshape(len(share), -1, 1)
                    if rows.block.is_in_time:
                        squares += touched.gathered(by_drift)[..., 0] ** 2
                    else:
                        squares += touched.gathered(by_drift**2)[..., 0]
                by_slot = share[:, None] * squares
                np.subtract.at(information, touched.columns, by_slot)
        return information.clip(0).reshape(-1, rows.n_scores)

    def _information_among(self, blocks: Sequence[int]) -> np.ndarray:
        """AᵀV⁻¹A over these blocks' effects: AᵀHA, less what each task's own values absorb."""
        members, precision = self.rows.members(blocks), self._site_precision
        diagonal = np.arange(len(precision) + 1)
        site_precision = sparse.bsr_array((precision, diagonal[:-1], diagonal)).tocsr()
        information = (members.T @ site_precision @ members).toarray("C")
        for touched, components in zip(self.rows.task_columns(blocks), self.tasks, strict=True):
            absorbed = np.zeros((*touched.columns.shape, touched.columns.shape[1]))
            by_local: dict[int, np.ndarray] = {}  # components may have the same local effects
            for elimination, _, share in components:
                by_weights = touched.gathered(elimination.weighted_root)
                by_task = by_weights @ by_weights.mT
                if local := elimination.local:
                    if id(local) not in by_local:
                        weighted = elimination.sites.weighted(touched.design())
                        by_local[id(local)] = weighted.mT @ local.covariance_times(weighted)
                    by_task += by_local[id(local)]
                absorbed += share[:, None, None] * by_task
            places = len(information) * touched.columns[..., None] + touched.columns[:, None]
            np.subtract.at(information.ravel(), places.ravel(), absorbed.ravel())
        return information

    def positions(self, blocks: Sequence[int]) -> np.ndarray:
        """In u, of these blocks' states and then of the factors."""
        parts = [*(self.slices[block] for block in blocks), slice(self.n_states, self.size)]
        return np.concatenate([np.arange(part.start, part.stop) for part in parts])

    def dense_precision(self, blocks: Sequence[int]) -> np.ndarray:
        """Q, over these blocks' states and then the factors."""
        with_factors = self._transposed(self.marginal_precision_times(self._factor_columns))
        n_states = sum(self.rows.blocks[block].size for block in blocks)
        across, factors = np.split(with_factors[self.positions(blocks)], [n_states])
        among = np.empty((0, 0))
        if blocks:
            chosen = [(self.rows.blocks[block], self.processes[block]) for block in blocks]
            loadings = sparse.block_diag(
                [block.loadings(process) for block, process in chosen], "csr"
            )
            among = loadings.T @ (loadings.T @ self._information_among(blocks)).T
            for block, part in zip(
                blocks, slices_of([rows.size for rows, _ in chosen]), strict=True
            ):
                self.priors[block].add_precision_to(among[part, part])
        return np.block([[among, across], [across.T, factors + np.eye(len(factors))]])

    def smallest_blocks(self, most_states: int, among: Sequence[int]) -> list[int]:
        """As many as fit."""
        by_size = sorted(among, key=lambda block: self.rows.blocks[block].size)
        totals = np.cumsum([self.rows.blocks[block].size for block in by_size])
        return by_size[: np.searchsorted(totals, most_states, side="right")]

    @cached_property
    def best_approximation(self) -> "_Approximation":
        if self._is_with_periods or not self._has_periods:
            return self.approximation
        return _Approximation(self, with_periods=True)

    def posterior(self, before: RandomEffects) -> tuple[RandomEffects, bool]:
        """All that is now known, with new factors that determine every node that has a row; and
        whether their solve converged.
        """
        approximation, converged = self.best_approximation, True
        if approximation.is_exact:
            root = approximation.root(self.size)
        else:
            root, converged = self._draws(approximation)
        return self._effects(before, root, [EXACT] * len(self.slices)), converged

    def summary(self, before: RandomEffects) -> RandomEffects:
        """The same for new tasks, in far fewer numbers. The factors determine μ and the smallest
        blocks. Given those, each node of a larger block is taken to be informed by itself.
        """
        shared = [k for k, block in enumerate(before.blocks) if not block.is_per_task]
        coupled = self.smallest_blocks(_MOST_COUPLED, shared)
        chosen = self.positions(coupled)
        unit_vectors = np.zeros((self.size, len(chosen)))
        unit_vectors[chosen, np.arange(len(chosen))] = 1
        covariance = self.solve(unit_vectors, 1e-5, self.best_approximation)[0]

        # Through the correlations, since a flat hyperprior makes a factor's variance tiny.
        deviations = np.sqrt(np.diag(covariance[chosen]))
        eigenvalues, axes = np.linalg.eigh(covariance[chosen] / np.outer(deviations, deviations))
        kept = eigenvalues > 1e-10
        root = covariance / deviations @ (axes[:, kept] / np.sqrt(eigenvalues[kept]))
        precisions = [
            EXACT if k in coupled else block.on_states(self.processes[k], self.information(k))
            for k, block in enumerate(self.rows.blocks)
        ]
        return self._effects(before, root, precisions).shared_only()

    def _draws(self, approximation: "_Approximation") -> tuple[np.ndarray, bool]:
        """Columns whose outer product estimates Q⁻¹. Each solves Q·u = a draw from N(0, Q)."""
        n_values, rng = self.rows.n_values, np.random.default_rng(0)
        cost = n_values * (_COST_OF_DRIFT if self._has_periods else 1)
        n_draws = int(np.clip(_VALUES_DRAWN // cost, *_DRAWS))

        def drawn(count: int) -> tuple[np.ndarray, bool]:
            from_labels = np.zeros((n_values, count))
            for components, total in zip(self.tasks, self.rows.split(from_labels), strict=True):
                for elimination, _, share in components:
                    total += np.sqrt(share)[:, None, None] * elimination.perturbations(count, rng)
            from_prior = rng.standard_normal((self.size, count))
            for prior, part in zip(self.priors, self.slices, strict=True):
                from_prior[part] = prior.times(prior.deviations(from_prior[part]))
            return self.solve(self._transposed(from_labels) + from_prior, 1e-2, approximation)

        n_parts = min(n_draws, -(-n_draws * n_values // _VALUES_AT_ONCE))
        counts = map(len, np.array_split(np.arange(n_draws), n_parts))
        draws, converged = zip(*map(drawn, counts), strict=True)
        return np.hstack(draws) / np.sqrt(n_draws), all(converged)

    def _effects(
        self, before: RandomEffects, root: np.ndarray, precisions: Sequence[np.ndarray | float]
    ) -> RandomEffects:
        """With u = its mean + `root` · (new factors), and each block's nodes more precise."""
        u = np.column_stack([self.mean, root])

        def in_new_factors(values: np.ndarray) -> np.ndarray:
            n_loadings = values.shape[-1] - 1  # none, for a block that is still being learned
            restated = values[..., 1:] @ u[self.n_states : self.n_states + n_loadings]
            restated[..., 0] += values[..., 0]
            return restated

        blocks = []
        for k, (block, rows) in enumerate(zip(before.blocks, self.rows.blocks, strict=True)):
            nodes, added = rows.nodes, precisions[k]
            means = in_new_factors(nodes.means)
            means += u[self.slices[k]].reshape(means.shape)
            added = added if np.ndim(added) else added * np.eye(means.shape[1])
            known = Nodes(nodes.chain, nodes.time, nodes.precision + added, means)
            if block.known:
                others = block.known.take(np.isin(block.known.chain, nodes.chain, invert=True))
                known = known.merged(replace(others, means=in_new_factors(others.means)))
            blocks.append(replace(block, process=self.processes[k], known=known))
        return replace(before, blocks=tuple(blocks), mean_shift=in_new_factors(self._mean_shift))


class _Approximation:
    """Q in full over the factors and the smallest blocks, and each other block by itself.

    It is the preconditioner, and gives a pass its variances.
    """

    def __init__(self, system: SharedSystem, with_periods: bool) -> None:
        blocks, self._slices, self._size = system.rows.blocks, system.slices, system.size
        allowed = [k for k, rows in enumerate(blocks) if with_periods or not rows.block.has_periods]
        dense = system.smallest_blocks(MOST_DENSE, allowed)
        self.is_exact = len(dense) == len(blocks)

        self._priors, self._dense = system.priors, system.positions(dense)
        self._n_dense_states = len(self._dense) - (system.size - system.n_states)
        lower = _cholesky(system.dense_precision(dense))
        self._root = linalg.lapack.dtrtri(lower, lower=1)[0].T if lower.size else lower

        self._chains: dict[int, Chains] = {
            k: rows.nodes.chains(process, rows.on_states(process, system.information(k)))
            for k, (rows, process) in enumerate(zip(blocks, system.processes, strict=True))
            if k not in dense
        }

        # log det Q - log det (the prior's precision): over the states, and what the factors add.
        on_states, on_factors = np.split(2 * np.log(np.diag(lower)), [self._n_dense_states])
        self.factors_log_determinant_ratio = on_factors.sum()
        self.log_determinant_ratio = (
            on_states.sum()
            + sum(chains.log_determinant for chains in self._chains.values())
            - sum(prior.log_determinant for prior in system.priors)
        )

    def solve(self, values: np.ndarray) -> np.ndarray:
        solved = np.empty_like(values)
        solved[self._dense] = self._root @ (self._root.T @ values[self._dense])
        for block, chains in self._chains.items():
            solved[self._slices[block]] = chains.solve(values[self._slices[block]])
        return solved

    @cached_property
    def variances(self) -> np.ndarray:
        variances = np.empty(self._size)
        variances[self._dense] = np.einsum("ij,ij->i", self._root, self._root)
        for block, chains in self._chains.items():
            variances[self._slices[block]] = np.einsum("nii->ni", chains.covariances).ravel()
        return variances

    def n_determined(self, block: int) -> np.ndarray:
        """For each of a block's states, how much of it the labels have determined, from 0 to 1."""
        prior, part = self._priors[block], self._slices[block]
        if block in self._chains:
            return self._chains[block].n_determined_beyond(prior)
        root = self._root[(part.start <= self._dense) & (self._dense < part.stop)]
        return 1 - np.vecdot(root, prior.times(root))

    @property
    def factors_covariance(self) -> np.ndarray:
        root = self._root[self._n_dense_states :, self._n_dense_states :]
        return root @ root.T

    def root(self, most_columns: int, given_factors: bool = False) -> np.ndarray:
        """Of the covariance. What would need more columns is stood in for by a few fixed draws."""
        signs = (
            np.random.default_rng(0).choice([-1.0, 1.0], (self._size, FEW_DRAWS)) / FEW_DRAWS**0.5
        )
        dense_root = self._root[:, : self._n_dense_states] if given_factors else self._root
        n_exact = dense_root.shape[1] if dense_root.shape[1] <= most_columns else 0
        n_drawn = FEW_DRAWS if self._chains or n_exact < dense_root.shape[1] else 0

        root = np.zeros((self._size, n_exact + n_drawn))
        if n_exact < dense_root.shape[1]:
            root[self._dense] = dense_root @ signs[self._dense[: dense_root.shape[1]]]
        else:
            root[self._dense, :n_exact] = dense_root
        for block, chains in self._chains.items():
            root[self._slices[block], n_exact:] = chains.deviations(signs[self._slices[block]])
        return root


def _cholesky(precision: np.ndarray) -> np.ndarray:
    """Where tasks differ in size by millions, the smallest say so much of some directions that
    rounding swamps the prior's precision in the others. The diagonal then makes up for that.
    """
    for rounding in _ROUNDINGS:
        raised = precision.copy(order="F")
        np.einsum("ii->i", raised)[:] += rounding * np.abs(precision.diagonal())
        lower, failure = linalg.lapack.dpotrf(raised, lower=True, overwrite_a=True)
        if not failure:
            return lower
    raise np.linalg.LinAlgError("The shared effects' precision is not positive definite.")


def _conjugate_gradients(
    times: Callable[[np.ndarray], np.ndarray],
    preconditioned: Callable[[np.ndarray], np.ndarray],
    right: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, bool]:
    """For all the columns of `right` at once, which SciPy's cannot do; and whether it converged."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = preconditioned(residual)
    squares = np.vecdot(residual.T, direction.T)  # about the error, in posterior deviations
    enough = np.maximum(tolerance**2 * squares, 1e-18)
    for _ in range(MOST_STEPS):
        if not (is_open := squares > enough).any():
            break
        product = times(direction)
        length = is_open * squares / np.vecdot(direction.T, product.T).clip(1e-300)
        solution += length * direction
        residual -= length * product
        steepest, before = preconditioned(residual), squares
        squares = np.vecdot(residual.T, steepest.T)
        direction = steepest + is_open * squares / before.clip(1e-300) * direction
    return solution, bool((squares <= enough).all())
