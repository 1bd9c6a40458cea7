"""Many tasks' posteriors under one prior: all that predicting any mix of them needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.families.family import Family
from hbprior.features.task_column import KnownTasks, as_keys, split_off
from hbprior.inference.fitted import Fitted, Labelled, UnderPosterior
from hbprior.inference.predictive import Compute, Fit, Predictive
from hbprior.latent.belief import NO_LABELS
from hbprior.latent.posterior import MixturePosterior, Posterior
from hbprior.latent.prior import Prior, Schema
from hbprior.latent.rows import Features, take
from hbprior.latent.term import TASK_POSITION, Scope
from hbprior.matrices import as_dense
from hbprior.value import Value

NONE = -1  # a task that is unknown, in no block, or in no fold


@dataclass(frozen=True, eq=False)
class Block(Value):
    """The same `tasks`, stacked under each of the prior's Gaussians."""

    tasks: np.ndarray
    stacks: tuple[Posterior, ...]

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        if len(blocks) == 1:
            return blocks[0]
        by_component = zip(*(each.stacks for each in blocks), strict=True)
        tasks = np.concatenate([each.tasks for each in blocks])
        return cls(tasks, tuple(map(Posterior.joined, by_component)))

    def take(self, places: np.ndarray | slice) -> "Block":
        return Block(self.tasks[places], tuple(each.take(places) for each in self.stacks))


@dataclass(frozen=True, eq=False)
class ManyFitted(Value, Fit):
    """Labelled row i is of the task `names[owner[i]]`, which X gives in its `column`.

    Where the prior was learned from these tasks, each one's pooled terms are those without its
    fold. Each task with labels is in one block: alone, if the prior cannot be batched.
    `effects` are the prior's terms that move, as these tasks' labels left them.
    """

    prior: Prior
    family: Family
    schema: Schema
    column: str | int
    names: pd.Series
    folds: np.ndarray
    labelled: Labelled
    owner: np.ndarray
    blocks: tuple[Block, ...] = ()
    effects: tuple[Any, ...] = ()

    @cached_property
    def keys(self) -> pd.Index:
        return as_keys(self.names)

    @cached_property
    def known(self) -> KnownTasks:
        return KnownTasks(self.keys)

    def positions(self, ids: Any) -> np.ndarray:
        return self.known.positions(ids)

    @cached_property
    def n_labels(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=len(self.names))

    @cached_property
    def _by_task(self) -> tuple[np.ndarray, np.ndarray]:
        return np.argsort(self.owner, kind="stable"), self.n_labels.cumsum()

    def rows_of(self, task: int) -> np.ndarray:
        order, ends = self._by_task
        return order[ends[task] - self.n_labels[task] : ends[task]]

    @cached_property
    def _homes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each task's fold, block and place in it. One more entry, the last, is for `NONE`."""
        block, place = np.full((2, len(self.names) + 1), NONE)
        for position, each in enumerate(self.blocks):
            block[each.tasks], place[each.tasks] = position, np.arange(len(each.tasks))
        return np.append(self.folds, NONE), block, place

    @cached_property
    def _priors(self) -> dict[int, Prior]:
        prior = self.prior.with_terms(self.effects)
        return {int(fold): prior.held_out(fold) for fold in np.unique(self._homes[0])}

    def prior_of(self, task: int) -> Prior:
        return self._priors[self._homes[0][task]]

    @cached_property
    def peaks(self) -> np.ndarray:
        found = np.full(len(self.names), -np.inf)
        np.maximum.at(found, self.owner, self.labelled.peaks(self.prior, self.family))
        return found

    @cached_property
    def _posteriors(self) -> list[MixturePosterior]:
        mixture = self.prior.mixture(NO_LABELS)
        return [MixturePosterior(mixture, block.stacks) for block in self.blocks]

    def of_each_task(self, read: Callable[[MixturePosterior, np.ndarray], Any]) -> np.ndarray:
        """What `read` says of the tasks in a posterior, given how many labels each has."""
        found = np.repeat(read(self.task(NONE).posterior, np.zeros(1, int)), len(self.names))
        for block, posterior in zip(self.blocks, self._posteriors, strict=True):
            found[block.tasks] = read(posterior, self.n_labels[block.tasks])
        return found

    def task(self, task: int) -> Fitted:
        own_effects = [term.of_task(task) for term in self.effects]
        prior, (_, block, place) = self.prior_of(task).with_terms(own_effects), self._homes
        if block[task] == NONE:
            return replace(Fitted.without_labels(prior, self.family), schema=self.schema)
        own = self.blocks[block[task]].take(slice(place[task], place[task] + 1))
        labelled = self.labelled.take(self.rows_of(task))
        # A refit reads the task's labels again, so its own terms must start without them.
        before = tuple(it.forgotten() for it in own_effects if it.scope is Scope.TASK)
        return Fitted(prior, self.family, own.stacks, labelled, self.schema, before=before)

    def placed(self, X: Features, owner: np.ndarray) -> Features:
        """Accepted rows, with their tasks' positions if a term needs those."""
        if not self.effects:
            return X
        if not isinstance(X, pd.DataFrame):
            reader: Any = self.prior.layout.reader
            X = pd.DataFrame(as_dense(X), columns=reader.inputs)
        return X.assign(**{TASK_POSITION: owner})

    def split(self, X: Any) -> tuple[Features, np.ndarray]:
        """A user's rows as the prior accepts them, and each one's task id."""
        rest, ids = split_off(X, self.column, self.schema.text_column)
        return self.prior.layout.accept(rest), ids

    def apply(self, compute: Compute, X: Any) -> np.ndarray:
        X, ids = self.split(X)
        X = self.placed(X, owner := self.positions(ids))
        return self.over(
            owner,
            lambda fit, rows: compute(fit, fit.prior.layout.encode(take(X, rows))),
        )

    def over(
        self, owner: np.ndarray, compute: Callable[[Predictive, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """What `compute` says of each chunk, in the order of `owner`."""
        chunks = [*self.in_chunks(owner, self.prior.rows_at_once)]
        found = np.concatenate([compute(*chunk) for chunk in chunks])
        in_order = np.empty_like(found)
        in_order[np.concatenate([rows for _, rows in chunks])] = found
        return in_order

    def in_chunks(
        self, owner: np.ndarray, at_once: int
    ) -> Iterator[tuple[UnderPosterior, np.ndarray]]:
        """Some positions in `owner` at a time, with the fit that is right for those rows."""
        if not len(owner):
            yield self.task(NONE), np.arange(0)
        fold, block, place = self._homes
        rank = np.argsort(np.lexsort((place, block, fold))).astype(np.min_scalar_type(len(fold)))
        order = np.argsort(rank[owner], kind="stable")  # a radix sort, for up to 65,535 tasks
        tasks = owner[order]
        is_first = np.arange(len(tasks)) % at_once == 0
        is_first[1:] |= (np.diff(fold[tasks]) != 0) | (np.diff(block[tasks]) != 0)
        for rows in np.split(order, np.flatnonzero(is_first))[1:]:
            first = (own := owner[rows])[0]
            if block[first] == NONE or len(self.blocks[block[first]].tasks) == 1:
                # The rows carry their task's own position, which a lone task's terms have lost.
                yield replace(self.task(first), prior=self.prior_of(first)), rows
            else:
                posterior = self._posteriors[block[first]]
                yield _InBlock(self.prior_of(first), posterior, self.peaks[own], place[own]), rows


@dataclass(eq=False)
class _InBlock(UnderPosterior):
    prior: Prior
    posterior: MixturePosterior
    peaks: np.ndarray
    places: np.ndarray

    def __post_init__(self) -> None:
        self.family = self.prior.family

    @cached_property
    def mixture_weights(self) -> np.ndarray:
        return self.posterior.mixture_weights[:, self.places]

    @property
    def is_averaged(self) -> bool:
        return self.prior.rule(NO_LABELS).averaged
