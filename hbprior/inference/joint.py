"""Fitting tasks that random effects tie together: further groups, a shared level, or drift.

Passes settle the effects and each row's parabola, under the prior as one Gaussian. Given those,
each task's own weights are a normal linear model, which is solved under every component.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hbprior.families.family import Family
from hbprior.families.noise import ROUNDS
from hbprior.features.effects import Drift, Effects
from hbprior.features.task_means import TaskMeans
from hbprior.inference.batch import Batch, stack_under
from hbprior.inference.fitted import Fitted, Labelled
from hbprior.inference.many import Block
from hbprior.inference.objective import Problem
from hbprior.inference.single import fit
from hbprior.inference.sweeps import Latent, Sweeper, Swept
from hbprior.latent.belief import NO_LABELS
from hbprior.latent.covariance import Dense
from hbprior.latent.prior import Prior
from hbprior.latent.term import MovingTerm
from hbprior.matrices import Matrix

_MOST_PASSES, _SETTLED = 30, 1e-3
_TOLERANCE = 1e-9


class Joint(NamedTuple):
    """The tasks' posteriors, the terms as now known, and the rows as they encode them."""

    blocks: list[Block]
    effects: tuple[MovingTerm, ...]
    labelled: Labelled


def fit_one(prior: Prior, labelled: Labelled, family: Family | None = None) -> Fitted:
    """One task, and with it any of the prior's terms that move."""
    if not (before := prior.layout.effects) or not len(labelled.y):
        return fit(prior, labelled, family)
    blocks, effects, labelled = fit_jointly(prior, before, labelled, np.zeros(len(labelled.y), int))
    prior = prior.with_terms(effects)
    stacks = blocks[0].stacks if blocks else fit(prior, labelled).posteriors
    return Fitted(prior, prior.family, stacks, labelled, prior.schema, before=before)


def fit_jointly(
    prior: Prior, terms: tuple[MovingTerm, ...], labelled: Labelled, owner: np.ndarray
) -> Joint:
    """`terms` holds what was known before these rows, and row i is of the task `owner[i]`.

    If none ties the tasks together there are no blocks, and each task is to be solved as usual.
    """
    rows, means = np.array(labelled.rows), []
    for term in (each for each in terms if isinstance(each, TaskMeans)):
        means.append(term := term.given(rows, owner))
        own = rows[:, prior.layout.slices[term.name]]
        own[:], own[:, : term.n_scores] = 0, term.means(owner, None)[0] @ term.slopes
    labelled, effects = (
        replace(labelled, rows=rows),
        tuple(it for it in terms if isinstance(it, Effects)),
    )
    found = (
        _with_random_effects(prior, effects, labelled, owner)
        if effects
        else Joint([], (), labelled)
    )
    return found._replace(effects=(*found.effects, *means))


def _with_random_effects(
    prior: Prior, terms: tuple[Effects, ...], labelled: Labelled, owner: np.ndarray
) -> Joint:
    family, slices, rows = prior.family, prior.layout.slices, np.array(labelled.rows)
    keys = np.column_stack([rows[:, slices[it.name].stop - 1] for it in terms])
    for term in terms:
        rows[:, slices[term.name]] = 0
    tasks, sizes = np.unique(owner, return_counts=True)
    problem = Problem(rows, np.zeros((len(rows), family.n_scores)), labelled.y, labelled.weight)
    order, latent = np.argsort(owner, kind="stable"), Latent(terms, keys, rows, owner)
    sweeper, usual = (
        Sweeper(problem, sizes, order, family.n_scores, latent),
        prior.mixture(NO_LABELS),
    )
    usual, is_used = usual.without_guard(), np.tile(rows.any(axis=0), family.n_scores)
    root = Dense.of(usual.covariance_matrix() * np.outer(is_used, is_used)).root
    population = family, root, usual.mean[None], np.ones(1), [it.process for it in terms]
    for _ in range(_MOST_PASSES if family.is_curved else ROUNDS if family.robust else 1):
        swept, shared = sweeper(
            *population, tolerance=_TOLERANCE**0.5 if family.is_curved else _TOLERANCE
        )
        if (
            family.is_curved
            and max(np.abs(it.mean - it.before.centre).max() for it in swept) < _SETTLED
        ):
            break
    effects = [each.term for each in shared.fitted] if shared else []
    if isinstance(terms[-1], Drift):
        drift = sweeper.drift(swept)
        effects.append(replace(drift, owner=tasks[drift.owner]))
    rows = with_effects(labelled.rows, owner, prior, effects)
    means = np.sum([rows[:, slices[it.name]][:, : family.n_scores] for it in effects], axis=0)
    blocks = [
        Block(tasks[batch.tasks], _stacks(prior, batch, problem, batch.take(means), each))
        for batch, problem, each in zip(sweeper.batches, sweeper.problems, swept, strict=True)
    ]
    return Joint(blocks, tuple(effects), replace(labelled, rows=rows))


def with_effects(
    rows: Matrix, owner: np.ndarray, prior: Prior, terms: Sequence[MovingTerm]
) -> np.ndarray:
    """Encoded rows, with the columns of these terms made anew from their keys."""
    rows = np.array(rows)
    for term in terms:
        own = rows[:, prior.layout.slices[term.name]]
        own[:] = term.columns(own[:, -1], owner, rows)
    return rows


@Family.register
class _Quadratic(NamedTuple):
    """A batch's parabolas, with as much of a `Family` as the solver asks for."""

    n_scores: int
    centre: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    is_curved: bool = False
    robust: None = None

    def _times(self, change: np.ndarray) -> np.ndarray:
        return self.hessian @ change if self.n_scores > 1 else self.hessian[..., 0] * change

    def derivatives(self, scores: np.ndarray, y: None) -> tuple:
        return self.gradient + self._times((scores - self.centre)[..., None])[..., 0], self._times

    def loss(self, scores: np.ndarray, y: None) -> np.ndarray:
        each = (scores - self.centre) * (self.gradient + self.derivatives(scores, y)[0]) / 2
        return each.sum(axis=-1) if self.n_scores > 1 else each


def _stacks(
    prior: Prior, batch: Batch, problem: Problem, effects: np.ndarray, swept: Swept
) -> tuple:
    """A batch's posteriors under each of the prior's Gaussians, with the `effects` as known."""
    family, (centre, _, gradient, hessian) = prior.family, swept.elimination.parabolas
    shape = effects.shape if family.n_scores > 1 else effects.shape[:2]
    parabolas: Any = _Quadratic(
        family.n_scores, centre.reshape(shape), gradient.reshape(shape), hessian
    )
    working = Problem(problem.design, effects.reshape(shape), None, np.ones(shape[:2]))
    stacks = [
        stack_under(it, parabolas, batch, working) for it in prior.mixture(NO_LABELS).components
    ]
    # The parabolas' evidence tells the components apart, and the labels' own sets its level.
    level = swept.solution.log_evidence / len(batch.tasks) - stacks[0].log_evidence.mean()
    used, noise = swept.before.row_weights, swept.after.row_weights
    robust = {"inlier": used.inlier, "noise": np.hstack(noise.noise)} if used and noise else {}
    return tuple(replace(it, log_evidence=it.log_evidence + level, **robust) for it in stacks)
