"""Adding labels to a fit of many tasks, and solving again only those that changed."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from hbprior.families.family import Family
from hbprior.features.task_column import as_keys, plain_ids
from hbprior.inference.batch import Batch, batches, stack_under
from hbprior.inference.fitted import Given, Labelled
from hbprior.inference.joint import fit_jointly
from hbprior.inference.many import NONE, Block, ManyFitted
from hbprior.inference.objective import Problem
from hbprior.inference.runtime import few_blas_threads
from hbprior.inference.single import approximation, fit
from hbprior.latent.belief import NO_LABELS, Fixed
from hbprior.latent.prior import Prior
from hbprior.latent.rows import chunks, take
from hbprior.matrices import Matrix, stacked
from hbprior.messages import track

_WIDEST_BATCHED = 1024
_ROWS_ENCODED = 65_536
_MOST_MERGED = 4096  # tasks: merging larger blocks would only copy them


def with_tasks(many: ManyFitted, ids: np.ndarray) -> tuple[ManyFitted, np.ndarray]:
    """With those of `ids` that are new, and each id's position."""
    codes, found = pd.factorize(ids)
    keys = as_keys(found)
    known = many.positions(keys) if len(many.names) else np.full(len(keys), NONE)
    is_new = (known == NONE) & ~keys.duplicated() & (keys != "")
    names = pd.Series([*many.names, *plain_ids(found[is_new])], dtype=object)
    added = many.keys.append(keys[is_new]).get_indexer(keys)
    positions = np.append(np.where(known == NONE, added, known), NONE)
    folds = np.append(many.folds, np.full(is_new.sum(), NONE))
    return replace(many, names=names, folds=folds), positions[codes]


def with_labels(
    many: ManyFitted, given: Given, owner: np.ndarray, n_jobs: int | None
) -> ManyFitted:
    if not len(kept := np.flatnonzero(given.has_label)):
        return many
    known = (
        term.knowing(take(given.X, kept)) for term in many.effects or many.prior.layout.effects
    )
    many = replace(many, effects=tuple(known))
    kept = kept[np.argsort(many.folds[owner[kept]], kind="stable")]
    by_fold = np.split(kept, np.flatnonzero(np.diff(many.folds[owner[kept]])) + 1)
    labelled = many.labelled + Labelled(
        stacked(*(rows for own in by_fold for rows in _encoded(many, owner[own[0]], given, own))),
        given.y[kept],
        given.weight[kept],
    )
    many = replace(many, labelled=labelled, owner=np.append(many.owner, owner[kept]))
    with few_blas_threads(many.prior.n_weights):
        return _solved(many, np.unique(owner[kept]), n_jobs)


def _encoded(many: ManyFitted, task: int, given: Given, rows: np.ndarray) -> list[Matrix]:
    layout = many.prior_of(task).layout
    return [layout.encode(take(given.X, part)) for part in chunks(rows, _ROWS_ENCODED)]


def fit_encoded(prior: Prior, labelled: Labelled, owner: np.ndarray, n_tasks: int) -> ManyFitted:
    """Of tasks that are named by their positions, under a prior that is the same for all."""
    names, folds = pd.Series(np.arange(n_tasks)), np.full(n_tasks, NONE)
    many = ManyFitted(prior, prior.family, prior.schema, "task", names, folds, labelled, owner)
    return _solved(many, np.unique(owner), None)


def _solved(many: ManyFitted, changed: np.ndarray, n_jobs: int | None) -> ManyFitted:
    if (terms := many.prior.layout.effects) and len(changed):
        # A prior that was learned from these same rows already holds what they say.
        terms = tuple(it.forgotten() if (many.folds != NONE).any() else it for it in terms)
        pairs = zip(terms, many.effects or terms, strict=True)
        terms = tuple(it.with_keys_of(now) for it, now in pairs)
        blocks, effects, labelled = fit_jointly(many.prior, terms, many.labelled, many.owner)
        many = replace(many, effects=effects, labelled=labelled)
        if blocks:
            return replace(many, blocks=_merged(blocks))
    is_kept = np.ones(len(many.names), bool)
    is_kept[changed] = False
    kept = [
        it if own.all() else it.take(own) for it in many.blocks if (own := is_kept[it.tasks]).any()
    ]

    def run(jobs: list) -> list[Block]:
        workers = Parallel(n_jobs, prefer="threads", return_as="generator")
        return [*kept, *track(workers(jobs), "Fitting the tasks", len(jobs))]

    if not _can_batch(many.prior, many.family):
        return replace(many, blocks=tuple(run([delayed(_alone)(many, task) for task in changed])))
    labelled, n_scores = many.labelled.evened(many.prior), many.family.n_scores
    no_offset = np.zeros((len(labelled.y), n_scores) if n_scores > 1 else len(labelled.y))
    problem = Problem(labelled.rows, no_offset, labelled.y, labelled.weight)
    own = np.flatnonzero(~is_kept[many.owner])
    own = own[np.argsort(many.owner[own], kind="stable")]
    jobs = [
        delayed(_block)(many.prior, problem, batch, changed[batch.tasks])
        for batch in batches(many.n_labels[changed], own, many.prior.n_weights * n_scores)
    ]
    return replace(many, blocks=_merged(run(jobs)))


def _can_batch(prior: Prior, family: Family) -> bool:
    is_same_for_all = isinstance(prior.belief, Fixed) and family.n_scores == prior.family.n_scores
    return is_same_for_all and prior.n_weights <= _WIDEST_BATCHED


def _alone(many: ManyFitted, task: int) -> Block:
    fitted = fit(many.prior, many.labelled.take(many.rows_of(task)), many.family)
    return Block(np.array([task]), fitted.posteriors)


def _block(prior: Prior, problem: Problem, batch: Batch, tasks: np.ndarray) -> Block:
    each, padded = prior.mixture(NO_LABELS).with_families(prior.family), batch.of(problem)
    return Block(tasks, tuple(stack_under(*it, batch, padded, approximation(prior)) for it in each))


def _merged(blocks: list[Block]) -> tuple[Block, ...]:
    """Small blocks of one shape as one, so that updates do not pile them up."""
    alike: dict[Any, list[Block]] = {}
    for block in blocks:
        shapes = tuple(each.shapes for each in block.stacks)
        alike.setdefault(shapes if len(block.tasks) < _MOST_MERGED else block, []).append(block)
    return tuple(map(Block.joined, alike.values()))
