"""Passes over all the old tasks, each resuming from the last, with any effects that they share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from hbprior.families.family import Family
from hbprior.inference.batched_rows import BatchedRows
from hbprior.inference.dynamics import Stepped, TaskDynamics
from hbprior.inference.elimination import Elimination, narrowed, scores_of
from hbprior.inference.objective import Problem
from hbprior.inference.passes import Pass, finish_pass
from hbprior.inference.shared import FEW_DRAWS, Eliminated, SharedSystem
from hbprior.inference.sites import Marginals, Sites
from hbprior.inference.steps import Steps
from hbprior.latent.blocks import Placement, RandomEffects
from hbprior.latent.dynamics import Dynamics
from hbprior.latent.markov import Process

_TOLERANCE = 1e-3  # of conjugate gradients: the next pass goes on from where they stop


class SharedFit(NamedTuple):
    """The shared effects after a pass. μ is `mean_shift` · (1, the system's factors)."""

    system: SharedSystem
    mean_shift: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return self.mean_shift @ np.append(1, self.system.mean[self.system.n_states :])

    @property
    def mean_covariance(self) -> np.ndarray | None:
        """If μ was solved for."""
        root = self.mean_shift[:, 1:]
        if not root.size:
            return None
        return root @ self.system.best_approximation.factors_covariance @ root.T


class Sweeper:
    """`members` lists the positions of each task's rows in turn, and `sizes` how many there are.

    Each task may add a standard normal multiple of its rows' `shared_errors` to their scores.
    """

    def __init__(
        self,
        problem: Problem,
        sizes: np.ndarray,
        members: np.ndarray,
        n_scores: int,
        effects: RandomEffects | None,
        placements: Sequence[Placement],
        n_jobs: int | None,
        shared_errors: np.ndarray | None = None,
        steps: Steps | None = None,
    ) -> None:
        self.rows = BatchedRows(problem.design, sizes, members, n_scores, effects, placements)
        self.batches, offset = self.rows.batches, problem.offset.reshape(-1, n_scores)
        self.problems = [
            Problem(
                rows,
                batch.take(offset),
                batch.take(problem.y),
                batch.take(problem.weight) * batch.real,
            )
            for batch, rows in zip(self.batches, self.rows.rows, strict=True)
        ]
        self.marginals: Sequence[Marginals | None] = [None] * len(self.batches)
        self.stepped: dict[int, Stepped] = {}  # under dynamics, each batch's after its last pass
        self._own_dynamics = [TaskDynamics(batch, steps) for batch in self.batches]
        self._shared_errors = shared_errors
        self._workers = Parallel(n_jobs, require="sharedmem")
        self._states = np.zeros(sum(block.size for block in self.rows.blocks))

    def __call__(
        self,
        family: Family,
        root: np.ndarray,
        means: np.ndarray,
        mixture_weights: np.ndarray,
        processes: Sequence[Process],
        mean_precision: np.ndarray | None = None,
        *,
        keep: Callable[[int, Pass], Any],
    ) -> tuple[list, SharedFit | None]:
        """What `keep` takes of each batch's pass, and any shared effects, for one cluster.

        The tasks' weights are from Σₖ πₖ N(`means`ₖ, `root` · `root`ᵀ). With a prior precision, μ
        is solved for together with the shared effects.
        """
        local = processes[-1] if self.rows.local else None
        dynamics = local if isinstance(local, Dynamics) else None

        def eliminated(batch: int) -> tuple[Marginals, Elimination]:
            problem = self.problems[batch]
            design = scores_of(problem.design, root)
            if self._shared_errors is not None:
                design = np.dstack([design, self.batches[batch].take(self._shared_errors)])
            if (before := self.marginals[batch]) is None:
                from_blocks = sum(process.spread**2 for process in processes)
                variances = (design**2).sum(axis=2) + from_blocks
                scores = self.prior_scores(batch, (mixture_weights @ means)[None])
                before = Marginals.opening(family, problem, scores, variances)
            scales = None
            if dynamics:
                before = self._own_dynamics[batch].opened(before, dynamics)
                assert before.log_variances is not None
                scales = dynamics.scales(before.log_variances)
            sites = Sites.of(family, problem, before)
            [elimination] = self.rows.eliminations(
                batch, [(sites, narrowed(design))], local, scales
            )
            return before, elimination

        def swept(batch: int) -> tuple[Marginals, Any]:
            problem = self.problems[batch]
            if shared:
                scores = self.prior_scores(batch, 0 * means) + shared.system.scores[batch]
                last = finish_pass(
                    family, problem, *ready[batch], scores, shared_changes=changes[batch]
                )
            else:
                scores = self.prior_scores(batch, means)
                last = finish_pass(family, problem, *eliminated(batch), scores, mixture_weights)
            if dynamics:
                last = self._with_dynamics_stepped(batch, last, dynamics)
            return last.after, keep(batch, last)

        batches, shared = range(len(self.batches)), None
        if self.rows.blocks:
            ready = [*map(eliminated, batches)]
            shared = self._shared([pair[1] for pair in ready], processes, means[0], mean_precision)
            # Doubt in μ is left out, since the step for Σ allows for it.
            states_root = shared.system.approximation.root(FEW_DRAWS, given_factors=True)
            changes = shared.system.changes(states_root)
        self.marginals, kept = zip(*self._workers(map(delayed(swept), batches)), strict=True)
        return list(kept), shared

    def _with_dynamics_stepped(self, batch: int, last: Pass, dynamics: Dynamics) -> Pass:
        tasks, log_variances = self._own_dynamics[batch], last.before.log_variances
        assert log_variances is not None
        slopes = tasks.slopes(last, self.problems[batch], dynamics)
        self.stepped[batch] = step = tasks.stepped(dynamics, log_variances, slopes)
        log_evidence = last.solution.log_evidence + step.log_evidence
        return last._replace(
            solution=last.solution._replace(log_evidence=log_evidence),
            after=tasks.with_noise(last.after, dynamics, step),
        )

    def _shared(
        self,
        eliminations: Sequence[Elimination],
        processes: Sequence[Process],
        mean: np.ndarray,
        mean_precision: np.ndarray | None,
    ) -> SharedFit:
        mean_shift, start = mean[:, None], self._states
        if mean_precision is not None:
            mean_shift = np.column_stack([0 * mean, np.diag(mean_precision**-0.5)])
            start = np.append(start, mean * mean_precision**0.5)
        tasks = []
        for batch, elimination in enumerate(eliminations):
            offsets = self.prior_scores(batch, 0 * mean[None])
            tasks.append([Eliminated(elimination, offsets, np.ones(len(offsets)))])
        shared_processes = processes[: len(self.rows.blocks)]
        system = SharedSystem(self.rows, tasks, shared_processes, mean_shift, _TOLERANCE, start)
        self._states = system.mean[: system.n_states]
        return SharedFit(system, mean_shift)

    def prior_scores(self, batch: int, means: np.ndarray) -> np.ndarray:
        """A batch's scores under each of the `means`."""
        rows, offset, *_ = self.problems[batch]
        return offset.reshape(len(rows), -1, 1) + scores_of(rows, means.T)
