"""Many tasks' posteriors under one prior: all that predicting any mix of them needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.model.belief import NO_LABELS
from hbprior.model.family import Family, Noise, Scores
from hbprior.model.fitted import Fitted, Labelled
from hbprior.model.matrices import Matrix, as_dense
from hbprior.model.posterior import Posterior
from hbprior.model.predictive import Compute, Fit, Predictive
from hbprior.model.prior import Prior, Schema
from hbprior.model.rows import Features, take
from hbprior.model.stack import Block
from hbprior.model.task_column import KnownTasks, as_keys, split_off
from hbprior.model.value import Value

NONE = -1  # a task that is unknown, in no block, or in no fold


@dataclass(frozen=True, eq=False)
class ManyFitted(Value, Fit):
    """Labelled row i is of the task `names[owner[i]]`, which X gives in its `column`.

    Where the prior was learned from these tasks, each one's pooled terms are those without its
    fold. Posteriors are in `blocks`, or if the prior cannot be batched, task by task in `singles`.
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
    singles: tuple[tuple[Posterior, ...], ...] = ()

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
        if self.singles:
            block[self.n_labels.nonzero()] = self.n_labels.nonzero()[0]
        return np.append(self.folds, NONE), block, place

    @cached_property
    def _priors(self) -> dict[int, Prior]:
        return {int(fold): self.prior.held_out(fold) for fold in np.unique(self._homes[0])}

    def prior_of(self, task: int) -> Prior:
        return self._priors[self._homes[0][task]]

    @cached_property
    def peaks(self) -> np.ndarray:
        labelled, found = self.labelled, np.full(len(self.names), -np.inf)
        each = self.family.peaks(labelled.y, self.prior.layout.offsets(labelled.rows))
        np.maximum.at(found, self.owner, np.where(labelled.weight > 0, each, -np.inf))
        return found

    def task(self, task: int) -> Fitted:
        prior, (_, block, place) = self.prior_of(task), self._homes
        if block[task] == NONE:
            return replace(Fitted.without_labels(prior, self.family), schema=self.schema)
        rows = self.rows_of(task)
        if self.singles:
            posteriors = self.singles[task]
        else:
            stacks = self.blocks[block[task]].stacks
            posteriors = tuple(each.one(place[task], len(rows)) for each in stacks)
        return Fitted(prior, self.family, posteriors, self.labelled.take(rows), self.schema)

    def split(self, X: Any) -> tuple[Features, np.ndarray]:
        """A user's rows as the prior accepts them, and each one's task id."""
        rest, ids = split_off(X, self.column, self.schema.text_column)
        return self.prior.layout.accept(rest), ids

    def apply(self, compute: Compute, X: Any) -> np.ndarray:
        X, ids = self.split(X)
        return self.over(
            self.positions(ids),
            lambda fit, rows: compute(fit, fit.prior.layout.encode(take(X, rows))),
        )

    def over(
        self, owner: np.ndarray, compute: Callable[[Predictive, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """`compute` takes some positions in `owner`, and the fit that is right for those rows."""
        groups = [*self._groups(owner)] or [(self.task(NONE), np.empty(0, dtype=int))]
        found = np.concatenate([compute(*group) for group in groups])
        in_order = np.empty_like(found)
        in_order[np.concatenate([rows for _, rows in groups])] = found
        return in_order

    def _groups(self, owner: np.ndarray) -> Iterator[tuple[Predictive, np.ndarray]]:
        fold, block, place = self._homes
        rank = np.argsort(np.lexsort((place, block, fold))).astype(np.min_scalar_type(len(fold)))
        order = np.argsort(rank[owner], kind="stable")  # a radix sort, for up to 65,535 tasks
        tasks = owner[order]
        is_first = np.arange(len(tasks)) % self.prior.rows_at_once == 0
        is_first[1:] |= (np.diff(fold[tasks]) != 0) | (np.diff(block[tasks]) != 0)
        for rows in np.split(order, np.flatnonzero(is_first))[1:]:
            if self.singles or block[first := owner[rows[0]]] == NONE:
                yield self.task(owner[rows[0]]), rows
            else:
                own, its_block = owner[rows], self.blocks[block[first]]
                yield _InBlock(self.prior_of(first), its_block, place[own], self.peaks[own]), rows


class _InBlock(Predictive):
    """Row i is of the task at `places[i]`."""

    def __init__(self, prior: Prior, block: Block, places: np.ndarray, peaks: np.ndarray) -> None:
        self.prior, self.family, self._mixture = prior, prior.family, prior.mixture(NO_LABELS)
        self._block, self._places, self._peaks = block, places, peaks

    @cached_property
    def mixture_weights(self) -> np.ndarray:
        own = slice(self._places[0], self._places[-1] + 1)
        return self._block.mixture_weights(self._mixture, own)[:, self._places - own.start]

    @property
    def is_averaged(self) -> bool:
        return self.prior.rule(NO_LABELS).averaged

    def parts(self, rows: Matrix, with_variance: bool) -> list[Scores]:
        rows, places = as_dense(rows), self._places
        return [
            Scores(
                np.einsum(
                    "nd,nds->ns", rows, (it.mean if self.is_averaged else it.mode).take(places, 0)
                ),
                it.variances(gaussian, rows, places) if with_variance else None,
                self.prior.layout.offsets(rows)[:, None],
                None if it.noise is None else Noise(*it.noise[places].T[..., None]),
                self._peaks[:, None],
            )
            for gaussian, it in zip(self._mixture.components, self._block.stacks, strict=True)
        ]
