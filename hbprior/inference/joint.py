"""Fitting tasks that random effects tie together: further groups, a shared level, or drift.

Each pass takes every task's sites under every component, and solves for the shared effects with the
tasks integrated out. A task counts toward that under each component by its share in it. The shares
then follow each component's evidence, averaged over the shared effects. So the posterior is

    q(shared) · Π over tasks q(component) · q(weights, drift | shared, component),

which for normal labels and one component is exact. Under `Dynamics`, the first passes also move
each task's own variances, which its components share.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from hbprior.families.family import Family
from hbprior.features.time_blocks import Drift
from hbprior.inference.batched_rows import BatchedRows
from hbprior.inference.dynamics import Slopes, TaskDynamics
from hbprior.inference.elimination import scores_of, widened
from hbprior.inference.joint_model import JointModel
from hbprior.inference.labelled import Labelled
from hbprior.inference.many import TaskStack
from hbprior.inference.objective import Problem
from hbprior.inference.passes import MOST_PASSES, Pass, finish_pass, n_exact_passes
from hbprior.inference.posteriors import with_noise
from hbprior.inference.shared import FEW_DRAWS, Eliminated, SharedSystem
from hbprior.inference.sites import Marginals, Sites
from hbprior.inference.steps import Steps, steps_under
from hbprior.latent.belief import NO_LABELS
from hbprior.latent.blocks import RandomEffects
from hbprior.latent.posterior import GaussianPosterior
from hbprior.latent.prior import Prior

_SETTLED = 1e-3  # a move in a score, or in a task's share of a component
_ROUGHLY = 0.3  # a move below which the sites are good enough to compare components by
_PASSES_FOR_DYNAMICS = 8  # more move some log variances, but only where the evidence is flat
_TOLERANCE = 1e-9  # of conjugate gradients
_VALUES_FOR_VARIANCES = 2_000_000  # a pass's variances are exact if they take no more


class JointFit(NamedTuple):
    """Each task's weights, the shared effects, and the rows with their sites."""

    stacks: list[TaskStack]
    effects: RandomEffects
    labelled: Labelled


def fit_jointly(
    prior: Prior, family: Family, before: RandomEffects, labelled: Labelled, owner: np.ndarray
) -> JointFit:
    """`before` is what was known without these rows, and row i is of the task `owner[i]`."""
    if family.n_scores != prior.family.n_scores:
        before = before.forgotten()  # what was known of one score says nothing of these
    assert labelled.index
    steps = steps_under(
        before, family, labelled, owner, lambda _: labelled.rows @ prior.mixture(NO_LABELS).mean
    )
    before = before.following(owner, labelled.index, steps.lasting if steps else 0.0 * owner)
    model, evened = JointModel(prior, family, before), labelled.evened(prior)
    rows = model.batched(np.asarray(evened.rows), owner, model.evened_placements(labelled, owner))
    known_scores = rows.split(rows.known_scores()[:, :1])
    batches = [
        _TaskBatch(model, rows, k, evened, known, steps) for k, known in enumerate(known_scores)
    ]

    system, has_settled = _settled(model, family, rows, batches)
    effects, has_covariance = system.posterior(before)
    converged = has_settled and system.converged and has_covariance

    # The shared effects' divergence from their prior belongs to no one task, so each takes a part.
    tasks = np.unique(owner)
    divergence = system.whole_penalty - sum(batch.misfit for batch in batches)
    stacks = []
    sites = np.empty((len(owner), len(model.components), family.n_scores, family.n_scores + 1))
    for batch, rectangle in zip(batches, rows.batches, strict=True):
        posteriors = batch.posteriors(effects.mean_shift[:, 0], divergence / len(tasks), converged)
        stacks.append(TaskStack(tasks[rectangle.tasks], posteriors))
        sites[rectangle.positions[rectangle.real]] = batch.sites[rectangle.real]
    effects = _with_log_variances(effects, [stack.tasks for stack in stacks], batches)
    return JointFit(stacks, effects, replace(labelled, sites=sites))


def _with_log_variances(
    effects: RandomEffects, tasks: list[np.ndarray], batches: list["_TaskBatch"]
) -> RandomEffects:
    if not (isinstance(drift := effects.local, Drift) and drift.tasks):
        return effects
    log_variances = drift.tasks.log_variances.copy()
    for positions, batch in zip(tasks, batches, strict=True):
        log_variances[positions] = batch.log_variances
    return effects.with_drift(tasks=replace(drift.tasks, log_variances=log_variances))


def _settled(
    model: JointModel, family: Family, rows: BatchedRows, batches: list["_TaskBatch"]
) -> tuple[SharedSystem, bool]:
    """Passes until nothing moves; and whether that came about."""
    processes, start = [block.process for block in model.effects.blocks], None
    most_columns = max(FEW_DRAWS, _VALUES_FOR_VARIANCES // rows.n_values)
    n_moving = _PASSES_FOR_DYNAMICS if model.effects.dynamics else 0
    for count in range(1, MOST_PASSES + 1):
        tasks = [batch.eliminated() for batch in batches]
        tolerance = _TOLERANCE if count > n_moving else _SETTLED
        system = SharedSystem(rows, tasks, processes, model.mean_shift, tolerance, start)
        root = system.approximation.root(FEW_DRAWS if count <= n_moving else most_columns)
        changes, start = system.changes(root), system.mean
        for k, batch in enumerate(batches):
            batch.finish_pass(tasks[k], system.scores[k], changes[k])

        move = max(batch.move for batch in batches) if family.is_curved else 0.0
        if move < _ROUGHLY:
            move = max(move, *(batch.update_shares() for batch in batches))
        if np.isnan(move):
            break
        has_settled = count >= n_exact_passes(family) if family.robust else move < _SETTLED
        if count <= n_moving:
            for batch in batches:
                batch.step_dynamics()
        elif has_settled:
            return system, True
    return system, False


class _TaskBatch:
    """A batch of tasks from pass to pass. Each list has an entry for each component."""

    def __init__(
        self,
        model: JointModel,
        rows: BatchedRows,
        position: int,
        labelled: Labelled,
        known_scores: np.ndarray,
        steps: Steps | None,
    ) -> None:
        self._model, self._rows, self._position = model, rows, position
        batch, columns = rows.batches[position], rows.rows[position]
        weight = batch.take(labelled.weight) * batch.real
        self._problem = Problem(columns, None, batch.take(labelled.y), weight)
        self._designs = [model.design(rows, position, part) for part in model.components]
        self._prior_scores = [scores_of(columns, part.mean[:, None]) for part in model.components]

        from_blocks = sum(block.process.spread**2 for block in model.effects.every_block)
        self._marginals = [
            Marginals.opening(
                component.family,
                self._problem,
                scores + known_scores,
                (design**2).sum(axis=2) + from_blocks,
            )
            for component, scores, design in zip(
                model.components, self._prior_scores, self._designs, strict=True
            )
        ]
        self._task_dynamics = TaskDynamics(batch, steps)
        if dynamics := model.effects.dynamics:
            self._marginals = [self._task_dynamics.opened(at, dynamics) for at in self._marginals]
        # A task is taken to be like the old ones until its labels say otherwise.
        usual = model.mixture.without_guard().mixture_weights
        self._shares = np.tile(np.pad(usual, (0, model.mixture.guarded)), (len(columns), 1))
        self._passes: list[Pass] = []

    @property
    def log_variances(self) -> np.ndarray:
        assert self._marginals[0].log_variances is not None
        return self._marginals[0].log_variances

    def step_dynamics(self) -> None:
        """Along the last pass's slopes, under each task's likeliest component."""
        dynamics = self._model.effects.dynamics
        assert dynamics
        likeliest = self._shares.argmax(axis=1)
        by_component = []
        for k in np.unique(likeliest):
            slopes = self._task_dynamics.slopes(self._passes[k], self._problem, dynamics)
            by_component.append(slopes.weighted(likeliest == k))
        slopes = Slopes(*(np.sum(part, axis=0) for part in zip(*by_component, strict=True)))
        stepped = self._task_dynamics.stepped(dynamics, self.log_variances, slopes)
        self._marginals = [
            self._task_dynamics.with_noise(at, dynamics, stepped) for at in self._marginals
        ]

    def eliminated(self) -> list[Eliminated]:
        model, dynamics = self._model, self._model.effects.dynamics
        scales = dynamics.scales(self.log_variances) if dynamics else None
        sites = (
            Sites.of(component.family, self._problem, at)
            for component, at in zip(model.components, self._marginals, strict=True)
        )
        components = zip(sites, self._designs, strict=True)
        eliminations = self._rows.eliminations(
            self._position, components, model.local_process, scales
        )
        return [*map(Eliminated, eliminations, self._prior_scores, self._shares.T)]

    def finish_pass(
        self, eliminated: list[Eliminated], shared_scores: np.ndarray, changes: np.ndarray
    ) -> None:
        self._passes, misfits = [], []
        for component, before, (elimination, scores, _) in zip(
            self._model.components, self._marginals, eliminated, strict=True
        ):
            last = finish_pass(
                component.family,
                self._problem,
                before,
                elimination,
                scores + shared_scores,
                shared_changes=changes,
            )
            assert last.shared_root is not None
            weighted = elimination.sites.weighted(changes)
            self._passes.append(last)
            misfits.append(np.einsum("tvc,tvc->t", weighted, last.shared_root) / 2)
        self._marginals = [last.after for last in self._passes]

        # Doubt in the shared effects lowers the evidence that their mean would give.
        at_the_mean = [last.solution.log_evidence for last in self._passes]
        self._log_evidence = np.transpose(at_the_mean) - np.transpose(misfits)
        self.misfit = np.vdot(self._shares, np.transpose(misfits))

    @property
    def _next_shares(self) -> np.ndarray:
        return special.softmax(
            np.log(self._model.mixture.mixture_weights) + self._log_evidence, axis=1
        )

    @property
    def move(self) -> float:
        """The largest in any score, as far as its component counts."""
        moves = np.transpose([np.abs(last.step).max(axis=1) for last in self._passes])
        return float((np.maximum(self._shares, self._next_shares) * moves).max())

    def update_shares(self) -> float:
        """And say how far any of them moved."""
        before, self._shares = self._shares, self._next_shares
        return float(np.abs(self._shares - before).max())

    @property
    def sites(self) -> np.ndarray:
        """(tasks, rows, components, scores, scores + 1)"""
        by_component = []
        for last in self._passes:
            sites = last.elimination.sites
            information = sites.information.reshape(*sites.precision.shape[:3], 1)
            by_component.append(np.concatenate([sites.precision, information], axis=3))
        return np.stack(by_component, axis=2)

    def posteriors(
        self, shift: np.ndarray, divergence: float, converged: bool
    ) -> tuple[GaussianPosterior, ...]:
        """Only the weights' means. `JointScores` has their covariance."""
        posteriors, (n_tasks, _, width) = [], self._problem.design.shape
        for k, (component, last) in enumerate(
            zip(self._model.components, self._passes, strict=True)
        ):
            coordinates = last.solution.coordinates[:, : last.elimination.n_weights]
            design = scores_of(self._problem.design, component.root)
            z = widened(coordinates, self._designs[k], design)[..., 0]
            weights = component.mean + shift + z @ component.root.T
            weights = weights.reshape(n_tasks, -1, width).mT
            log_evidence = self._log_evidence[:, k] - divergence
            posterior = GaussianPosterior(
                weights,
                weights,
                np.empty((n_tasks, 0, 0)),
                log_evidence,
                converged & np.isfinite(log_evidence),
            )
            posteriors.append(with_noise(posterior, last.before, last.after))
        return tuple(posteriors)
