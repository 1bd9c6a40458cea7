"""Passes over all the tasks, each resuming from the last, with any effects that they share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from hbprior.families.family import Family
from hbprior.features.effects import Drift, Effects
from hbprior.inference.batch import batches
from hbprior.inference.objective import Problem
from hbprior.inference.passes import (
    Elimination,
    Marginals,
    Parabolas,
    Paths,
    Solution,
    advanced,
    opening,
    scores_of,
)
from hbprior.inference.shared import Factor, Solved, solve_shared
from hbprior.latent.markov import Process

_CELLS_IN_A_ROW = 64  # the same for every design, so that one can resume from another


class Latent(NamedTuple):
    """Terms of random effects, with any `Drift` last; a column of the rows' `keys` for each; the
    encoded `rows`, for effects that drift; and each row's `task`.
    """

    terms: tuple[Effects, ...] = ()
    keys: np.ndarray = np.empty((0, 0))
    rows: np.ndarray = np.empty((0, 0))
    task: np.ndarray = np.empty(0)


class Swept(NamedTuple):
    """One batch after a pass from the marginals `before`. `effects` is the shared terms' part of
    its scores, and `doubts` a root of what is unsure in that once the tasks have adjusted.
    """

    elimination: Elimination
    solution: Solution
    effects: np.ndarray | float
    doubts: np.ndarray | None
    mean: np.ndarray
    covariance: np.ndarray
    before: Marginals
    after: Marginals


class Sweeper:
    """`rows` lists the positions of each task's rows in turn, and `sizes` how many there are."""

    def __init__(
        self,
        problem: Problem,
        sizes: np.ndarray,
        rows: np.ndarray,
        n_scores: int,
        latent: Latent,
        n_jobs: int | None = None,
    ) -> None:
        self.batches = [*batches(sizes, rows, _CELLS_IN_A_ROW * n_scores**2, is_compiled=False)]
        problem = problem._replace(offset=problem.offset.reshape(-1, n_scores))
        self.problems = [batch.of(problem) for batch in self.batches]
        self.marginals: Sequence[Marginals | None] = [None] * len(self.batches)
        self._workers, self._drift = Parallel(n_jobs, require="sharedmem"), None
        self.factors, self.in_time = [], []
        for term, keys in zip(latent.terms, latent.keys.T, strict=True):
            if isinstance(term, Drift):
                self._drift = term
                self.in_time = [(it.take(latent.rows), it.take(keys)) for it in self.batches]
            else:
                self.factors.append(
                    Factor(
                        term,
                        *([it.take(each) for it in self.batches] for each in (keys, latent.task)),
                    )
                )

    def __call__(
        self,
        family: Family,
        root: np.ndarray,
        means: np.ndarray,
        mixture_weights: np.ndarray,
        processes: Sequence[Process],
        mean_precision: np.ndarray | None = None,
        *,
        tolerance: float = 1e-3,
        keep: Callable[[int, Swept], Any] = lambda position, swept: swept,
    ) -> tuple[list, Solved | None]:
        """What `keep` takes of each batch, and the shared effects. Those allow for one cluster."""

        def eliminated(k: int) -> tuple[Marginals, Elimination]:
            problem, design = self.problems[k], scores_of(self.problems[k].design, root)
            if (before := self.marginals[k]) is None:
                variances = (design**2).sum(axis=2) + sum(it.spread**2 for it in processes)
                centre = self.usual(k, (mixture_weights @ means)[None])
                before = opening(family, problem, centre, variances)
            parabolas = Parabolas.of(family, problem, before)
            paths = (
                Paths(processes[-1], *self.in_time[k], parabolas.hessian) if self._drift else None
            )
            return before, Elimination(parabolas, design, paths)

        def swept(k: int) -> tuple[Marginals, object]:
            before, elimination = ready[k] if shared else eliminated(k)
            effects = shared.effects[k] if shared else 0.0
            doubts = elimination.left_of(shared.doubts[k]) if shared else None
            usual = self.usual(k, shared.mean[None] if shared else means) + effects
            solution = elimination.solve(usual, mixture_weights)
            mean, covariance, within = elimination.moments(solution, doubts)
            after, extra = advanced(family, self.problems[k], before, mean, covariance, within)
            solution = solution._replace(log_evidence=solution.log_evidence + extra)
            return after, keep(
                k, Swept(elimination, solution, effects, doubts, mean, covariance, before, after)
            )

        positions, shared = range(len(self.batches)), None
        if self.factors:
            ready = [*map(eliminated, positions)]
            offsets = [(it.design, it.offset.reshape(len(it.y), -1, 1)) for it in self.problems]
            each = self.factors, processes[: len(self.factors)], [it for _, it in ready], offsets
            shared = solve_shared(*each, means[0], mean_precision, tolerance)
        self.marginals, kept = zip(*self._workers(map(delayed(swept), positions)), strict=True)
        return list(kept), shared

    def usual(self, position: int, means: np.ndarray) -> np.ndarray:
        """A batch's scores under each of the `means`."""
        rows, offset, *_ = self.problems[position]
        return offset.reshape(len(rows), -1, 1) + scores_of(rows, means.T)

    def drift(self, swept: Sequence[Swept]) -> Drift:
        """The term, with what the rows say of each task's path given its lasting weights."""
        assert self._drift
        found = []
        for batch, each in zip(self.batches, swept, strict=True):
            paths: Any = each.elimination.paths
            pull = paths.chains.times(paths.states(each.solution.gradient))
            pull = pull.reshape(len(paths.owner), -1)
            found.append((batch.tasks[paths.owner], paths.times, paths.precision, pull))
        owner, times, precision, pull = map(np.concatenate, zip(*found, strict=True))
        return replace(self._drift, owner=owner, times=times, precision=precision, pull=pull)
