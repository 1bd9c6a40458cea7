"""The reader of version 2. Most of its records are still today's, and only the others are here.

In that version, random effects posed as columns of the design: for each score an effect, then for
each a deviation, and last a key, which was the row's level or time. Task means had a key too. A fit
with random effects kept no coupling between them, so it is solved again from its labelled rows.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hbprior.features.blocks import Groups, Interactions
from hbprior.features.task_means import TaskMeans
from hbprior.features.time_blocks import Drift, SharedLevel
from hbprior.features.time_column import DATES, NUMBERS, TimeColumn
from hbprior.inference.fitted import Fitted
from hbprior.inference.labelled import Labelled
from hbprior.inference.many import ManyFitted, TaskStack
from hbprior.inference.updating import fit_one, solved
from hbprior.latent.blocks import EXACT, Block, Index, Nodes, RandomEffects
from hbprior.latent.covariance import Dense
from hbprior.latent.distributions import Gaussian
from hbprior.latent.markov import Chains
from hbprior.latent.posterior import GaussianPosterior, Subspace
from hbprior.latent.prior import Origin, Prior
from hbprior.learning.text.belief import BlockVariances
from hbprior.store import records
from hbprior.store.archive import Record

_BLOCKS: dict[str, Any] = {
    "groups": Groups,
    "interactions": Interactions,
    "shared-level": SharedLevel,
    "drift": Drift,
}


class _BlockAsTerm(NamedTuple):
    block: Block
    width: int


class Migration:
    """Builds one file's records. Its prior comes first, and says what the old columns were."""

    def __init__(self) -> None:
        self._is_kept = np.empty(0, bool)
        self._keys: list[tuple[Block, int]] = []

    def __call__(self, record: Record) -> Any:
        kind, fields = record
        match kind:
            case "prior":
                return self._prior(**{"is_stated": was_stated(fields["origin"])} | fields)
            case "labelled":
                return self._labelled(**fields)
            case "fitted":
                return self._fitted(**fields)
            case "many":
                return self._many(**fields)
            case "block":
                return TaskStack(fields["tasks"], fields["stacks"])
            case "stack":
                return self._posterior(records.build(record))
            case "posterior":
                return _one_task(**fields)
            case "subspace":
                return Subspace(**fields)
            case "block-variances":
                return BlockVariances.single(pooled_weight=fields.pop("trust"), **fields)
        return _block(_BLOCKS[kind], **fields) if kind in _BLOCKS else records.build(record)

    def _prior(self, **fields: Any) -> Prior:
        prior = Prior(**fields)
        old_terms: Any = prior.layout.terms
        if not any(isinstance(term, _BlockAsTerm | TaskMeans) for term in old_terms):
            return prior

        is_kept: list[bool] = []
        for term in old_terms:
            if isinstance(term, _BlockAsTerm):
                is_kept += [False] * term.width
                self._keys.append((term.block, len(is_kept) - 1))
            else:
                is_kept += [True] * len(term.names) + [False] * isinstance(term, TaskMeans)
        self._is_kept = np.array(is_kept)
        weights = np.tile(self._is_kept, prior.family.n_scores)

        mixture = fields["belief"].gaussians
        gaussians = tuple(
            Gaussian(gaussian.mean[weights], Dense(gaussian.covariance.dense_root()[weights]))
            for gaussian in mixture.components
        )
        terms = tuple(term for term in old_terms if not isinstance(term, _BlockAsTerm))
        reader: Any = prior.layout.reader
        for column in {block.column for block, _ in self._keys if block.is_in_time}:
            kind = DATES if column in reader.dates else NUMBERS
            reader = replace(reader, time=TimeColumn(column, kind))
        tasks = prior.origin.tasks
        return replace(
            prior,
            layout=replace(prior.layout, reader=reader, terms=terms),
            belief=replace(fields["belief"], gaussians=replace(mixture, components=gaussians)),
            origin=replace(
                prior.origin, tasks=tasks and replace(tasks, weights=tasks.weights[:, weights])
            ),
            random_effects=_effects([block for block, _ in self._keys], int(weights.sum())),
        )

    def _labelled(self, rows: Any, y: np.ndarray, weight: np.ndarray) -> Labelled:
        if not len(self._is_kept):
            return Labelled(rows, y, weight)
        times, levels = np.zeros(len(y)), {}
        for block, column in self._keys:
            if block.is_in_time:
                times = rows[:, column]
            else:
                levels[block.column] = rows[:, column].astype(int)
        return Labelled(
            rows[:, self._is_kept], y, weight, Index(times, levels) if self._keys else None
        )

    def _posterior(self, posterior: GaussianPosterior) -> GaussianPosterior:
        if not len(kept := self._is_kept):
            return posterior
        return replace(posterior, mode=posterior.mode[:, kept], mean=posterior.mean[:, kept])

    def _fitted(self, before: tuple = (), **fields: Any) -> Fitted:
        fitted = Fitted(**fields)
        if not (moved := fitted.prior.random_effects) or not len(fitted.labelled.y):
            return fitted
        given = {term.block.name: term.block for term in before if isinstance(term, _BlockAsTerm)}
        # One task out of many has shared effects that hold its labels already, and must not move.
        blocks = [given.get(block.name) or _with_precision(block, EXACT) for block in moved.blocks]
        prior = replace(fitted.prior, random_effects=replace(moved, blocks=tuple(blocks)))
        again = fit_one(prior, fitted.labelled, fitted.family)

        def unpinned(effects: Any) -> RandomEffects:
            pairs = zip(effects.blocks, moved.blocks, strict=True)
            return replace(
                effects,
                blocks=tuple(new if new.name in given else _like(old, new) for new, old in pairs),
            )

        return replace(
            fitted,
            prior=again.prior.having(None, unpinned(again.prior.random_effects)),
            posteriors=again.posteriors,
            labelled=again.labelled,
            before=unpinned(again.before),
        )

    def _many(
        self, blocks: tuple = (), singles: tuple = (), effects: tuple = (), **fields: Any
    ) -> ManyFitted:
        alone = (TaskStack(np.array([task]), parts) for task, parts in enumerate(singles) if parts)
        means = next((term for term in effects if isinstance(term, TaskMeans)), None)
        many = ManyFitted(stacks=(*blocks, *alone), task_means=means, **fields)
        if not (many.prior.random_effects and len(many.owner)):
            return many
        with_new_levels = [term.block for term in effects if isinstance(term, _BlockAsTerm)]
        many = replace(many, random_effects=_effects(with_new_levels, many.prior.n_weights))
        return solved(many, np.unique(many.owner), None)


def was_stated(origin: Origin) -> bool:
    """For files from before a prior said so itself."""
    return origin.method in ("gaussian", "ridge")


def _one_task(
    subspace: Subspace, trust: np.ndarray | None = None, **rest: Any
) -> GaussianPosterior:
    return GaussianPosterior.of_one(
        columns=subspace.columns, basis=subspace.basis, inlier=trust, **rest
    )


def _block(
    cls: Any,
    owner: np.ndarray,
    times: np.ndarray,
    precision: np.ndarray,
    pull: np.ndarray,
    **fields: Any,
) -> _BlockAsTerm:
    fields.pop("level_variance", None)  # it stood in for the coupling
    block, process = cls(**fields), fields["process"]
    if len(owner) and not block.is_per_task:
        means = Chains.of(process, owner, times, precision).solve(pull.ravel())
        block = replace(block, known=Nodes(owner, times, precision, means.reshape(*pull.shape, 1)))
    return _BlockAsTerm(block, 2 * (pull.shape[1] // process.n_states) + 1)


def _effects(blocks: list[Block], n_weights: int) -> RandomEffects | None:
    """The doubt in μ stays in Σ, where that version put it."""
    return RandomEffects.of(blocks, n_weights) if blocks else None


def _with_precision(block: Block, precision: float) -> Block:
    if not (known := block.known):
        return block
    everywhere = np.broadcast_to(
        precision * np.eye(known.precision.shape[1]), known.precision.shape
    )
    return replace(block, known=replace(known, precision=everywhere))


def _like(old: Block, new: Block) -> Block:
    """`old`, with no loading on any of the factors that `new` has."""
    if not (old.known and new.known):
        return new
    n_factors = new.known.means.shape[2] - 1
    means = np.pad(old.known.means, [(0, 0), (0, 0), (0, n_factors)])
    return replace(old, known=replace(old.known, means=means))
