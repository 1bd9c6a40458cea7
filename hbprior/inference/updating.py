"""From a prior and labels to a fit of one task or of many, solving again only what changed."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import delayed

from hbprior.families.family import Family
from hbprior.features.ids import as_keys, plain_ids
from hbprior.features.task_means import with_task_means
from hbprior.inference.batches import Batch, batches
from hbprior.inference.fitted import Fitted
from hbprior.inference.joint import fit_jointly
from hbprior.inference.labelled import Given, Labelled, times_of
from hbprior.inference.many import NONE, ManyFitted, TaskStack
from hbprior.inference.objective import Problem
from hbprior.inference.runtime import few_blas_threads
from hbprior.inference.separate_tasks import stack_under
from hbprior.inference.single import Route, fit
from hbprior.inference.workers import in_parallel
from hbprior.latent.belief import NO_LABELS, Fixed
from hbprior.latent.prior import Prior

_WIDEST_BATCHED = 1024
_MOST_MERGED = 4096  # tasks: merging larger stacks would only copy them
_WORTH_COMPILING = 80_000  # rows: for fewer, compiling takes longer than NumPy does


def fit_one(prior: Prior, labelled: Labelled, family: Family | None = None) -> Fitted:
    """One task. `family` is for more classes than the old tasks had."""
    family = family or prior.family
    before = prior.random_effects
    owner = np.zeros(len(labelled.y), int)
    if not len(owner):
        return fit(prior, labelled, family)
    prior, labelled = _knowing_task_means(prior, labelled, owner)
    if not before:
        return fit(prior, labelled, family)
    [stack], effects, labelled = fit_jointly(prior, family, before, labelled, owner)
    prior = prior.having(None, effects)
    return Fitted(prior, family, stack.posteriors, labelled, prior.schema, before=before)


def _knowing_task_means(
    prior: Prior, labelled: Labelled, owner: np.ndarray
) -> tuple[Prior, Labelled]:
    if not prior.task_means:
        return prior, labelled
    prior = prior.having(prior.task_means.given(labelled.rows, owner), None)
    rows = with_task_means(prior.layout, labelled.rows, owner, are_labelled=True)
    return prior, replace(labelled, rows=rows)


def with_tasks(many: ManyFitted, ids: np.ndarray) -> tuple[ManyFitted, np.ndarray]:
    """With those of `ids` that are new, and each id's position."""
    codes, distinct = pd.factorize(ids)
    keys = as_keys(distinct)
    known = many.positions(keys) if len(many.names) else np.full(len(keys), NONE)
    is_new = (known == NONE) & ~keys.duplicated() & (keys != "")
    names = pd.Series([*many.names, *plain_ids(distinct[is_new])], dtype=object)
    added = many.keys.append(keys[is_new]).get_indexer(keys)
    positions = np.append(np.where(known == NONE, added, known), NONE)
    folds = np.append(many.folds, np.full(is_new.sum(), NONE))
    return replace(many, names=names, folds=folds), positions[codes]


def with_labels(
    many: ManyFitted, given: Given, owner: np.ndarray, n_jobs: int | None
) -> ManyFitted:
    if not len(kept := np.flatnonzero(given.has_label)):
        return many
    many = _with_rows(many, given, owner[kept])  # apart, so that its copies are freed for the solve
    with few_blas_threads(many.prior.n_weights):
        return solved(many, np.unique(owner[kept]), n_jobs)


def _with_rows(many: ManyFitted, given: Given, owner: np.ndarray) -> ManyFitted:
    """With the labelled ones, which are of these tasks, but not yet solved."""
    X, kept = given.labelled_rows, given.has_label
    rows, index = many.encoded(X, owner), None
    if many.prior.random_effects:
        knowing = many.prior_of(NONE).knowing(X)
        many = replace(many, random_effects=knowing.random_effects)
        index = knowing.index_of(X)

    added = Labelled(rows, given.y[kept], given.weight[kept], index, times=times_of(many.prior, X))
    labelled = many.labelled + added
    return replace(many, labelled=labelled, owner=np.append(many.owner, owner))


def fit_encoded(prior: Prior, labelled: Labelled, owner: np.ndarray, n_tasks: int) -> ManyFitted:
    """Of tasks that are named by their positions, under a prior that is the same for all."""
    names, folds = pd.Series(np.arange(n_tasks)), np.full(n_tasks, NONE)
    many = ManyFitted(prior, prior.family, prior.schema, "task", names, folds, labelled, owner)
    return solved(many, np.unique(owner), None)


def solved(many: ManyFitted, changed: np.ndarray, n_jobs: int | None) -> ManyFitted:
    """With the tasks that have `changed` solved again, or all if effects tie them together."""
    if not len(changed):
        return many
    prior, labelled = _knowing_task_means(many.prior, many.labelled, many.owner)
    many = replace(many, labelled=labelled, task_means=prior.task_means)
    if not (before := prior.random_effects):
        return replace(many, stacks=_solved_apart(many, changed, n_jobs))

    if (many.folds != NONE).any():  # a prior that was learned from these rows holds what they say
        before = before.forgotten()
    before = (many.random_effects or before).as_known_to(before)
    stacks, effects, labelled = fit_jointly(prior, many.family, before, labelled, many.owner)
    return replace(many, stacks=_merged(stacks), random_effects=effects, labelled=labelled)


def _solved_apart(
    many: ManyFitted, changed: np.ndarray, n_jobs: int | None
) -> tuple[TaskStack, ...]:
    is_kept = np.ones(len(many.names), bool)
    is_kept[changed] = False
    kept = [
        stack if stays.all() else stack.take(stays)
        for stack in many.stacks
        if (stays := is_kept[stack.tasks]).any()
    ]

    def run(jobs: list) -> list[TaskStack]:
        return [*kept, *in_parallel(jobs, n_jobs, "Fitting the tasks", prefer="threads")]

    if not _can_batch(many.prior, many.family):
        return tuple(run([delayed(_alone)(many, task) for task in changed]))
    jobs = [delayed(_alone)(many, task) for task in changed[changed < len(many.mixtures)]]
    changed = changed[changed >= len(many.mixtures)]
    labelled, n_scores = many.labelled.evened(many.prior), many.family.n_scores
    no_offset = np.zeros((len(labelled.y), n_scores) if n_scores > 1 else len(labelled.y))
    problem = Problem(labelled.rows, no_offset, labelled.y, labelled.weight)
    rows = many.rows_of(changed)
    is_by_passes = Route.of(many.prior).is_by_passes(many.family)
    is_compiled = len(rows) >= _WORTH_COMPILING and not is_by_passes
    jobs += [
        delayed(_stack)(many.prior, problem, batch, changed[batch.tasks])
        for batch in batches(
            many.n_labels[changed], rows, many.prior.n_weights * n_scores, is_compiled
        )
    ]
    return _merged(run(jobs), len(many.mixtures))


def _can_batch(prior: Prior, family: Family) -> bool:
    is_same_for_all = isinstance(prior.belief, Fixed) and family.n_scores == prior.family.n_scores
    return is_same_for_all and prior.n_weights <= _WIDEST_BATCHED


def _alone(many: ManyFitted, task: int) -> TaskStack:
    fitted = fit(many.prior_of(task), many.labelled.take(many.rows_of(task)), many.family)
    return TaskStack(np.array([task]), fitted.posteriors)


def _stack(prior: Prior, problem: Problem, batch: Batch, tasks: np.ndarray) -> TaskStack:
    components, padded = prior.mixture(NO_LABELS).with_families(prior.family), batch.of(problem)
    posteriors = (
        stack_under(*component, batch, padded, Route.of(prior)) for component in components
    )
    return TaskStack(tasks, tuple(posteriors))


def _merged(stacks: list[TaskStack], n_alone: int = 0) -> tuple[TaskStack, ...]:
    """Small stacks of one shape as one, so that updates do not pile them up, but for some tasks."""
    alike: dict[Any, list[TaskStack]] = {}
    for stack in stacks:
        shapes = tuple(posterior.shapes for posterior in stack.posteriors)
        may_merge = len(stack.tasks) < _MOST_MERGED and stack.tasks[0] >= n_alone
        alike.setdefault(shapes if may_merge else stack, []).append(stack)
    return tuple(map(TaskStack.joined, alike.values()))
