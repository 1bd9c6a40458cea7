"""Many tasks' posteriors under one prior: all that predicting any mix of them needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.families.family import Family
from hbprior.features.ids import KnownIds, as_keys
from hbprior.features.task_column import split_off
from hbprior.features.task_means import TaskMeans, with_task_means
from hbprior.inference.fitted import Fitted
from hbprior.inference.joint_model import JointModel
from hbprior.inference.joint_scores import JointScores
from hbprior.inference.labelled import Labelled
from hbprior.inference.predictive import Compute, Fit, Predictive, UnderPosterior, WithRandomEffects
from hbprior.latent.belief import NO_LABELS
from hbprior.latent.blocks import Index, RandomEffects
from hbprior.latent.distributions import Mixture
from hbprior.latent.posterior import GaussianPosterior, MixturePosterior
from hbprior.latent.prior import Prior, Schema
from hbprior.latent.rows import Features, chunks, take
from hbprior.latent.term import TASK_POSITION
from hbprior.matrices import Matrix, as_dense, stacked
from hbprior.value import Value

NONE = -1  # a task that is unknown, in no stack, or in no fold
_ROWS_ENCODED = 65_536


@dataclass(frozen=True, eq=False)
class TaskStack(Value):
    """The same `tasks`, stacked under each of the prior's Gaussians."""

    tasks: np.ndarray
    posteriors: tuple[GaussianPosterior, ...]

    @classmethod
    def joined(cls, stacks: Sequence["TaskStack"]) -> "TaskStack":
        if len(stacks) == 1:
            return stacks[0]
        by_component = zip(*(stack.posteriors for stack in stacks), strict=True)
        tasks = np.concatenate([stack.tasks for stack in stacks])
        return cls(tasks, tuple(map(GaussianPosterior.joined, by_component)))

    def take(self, places: np.ndarray | slice) -> "TaskStack":
        return TaskStack(self.tasks[places], tuple(part.take(places) for part in self.posteriors))


@dataclass(frozen=True, eq=False)
class ManyFitted(Value, Fit):
    """Labelled row i is of the task `names[owner[i]]`, which X gives in its `column`.

    Where the prior was learned from these tasks, each one's pooled terms are those without its
    fold. Each task with labels is in one stack: alone, if it cannot be batched.
    `task_means` and `random_effects` are the prior's, as these tasks' labels left them.

    A prior from few tasks holds so much of each one's labels that they would count twice. Those
    tasks then have `mixtures` in place of the prior's: what the others alone say of them.
    """

    prior: Prior
    family: Family
    schema: Schema
    column: str | int
    names: pd.Series
    folds: np.ndarray
    labelled: Labelled
    owner: np.ndarray
    stacks: tuple[TaskStack, ...] = ()
    task_means: TaskMeans | None = None
    random_effects: RandomEffects | None = None
    mixtures: tuple[Mixture | None, ...] = ()

    @cached_property
    def keys(self) -> pd.Index:
        return as_keys(self.names)

    @cached_property
    def known(self) -> KnownIds:
        return KnownIds(self.keys)

    def positions(self, ids: Any) -> np.ndarray:
        return self.known.positions(ids)

    @cached_property
    def n_labels(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=len(self.names))

    @cached_property
    def _by_task(self) -> tuple[np.ndarray, np.ndarray]:
        return np.argsort(self.owner, kind="stable"), self.n_labels.cumsum()

    def rows_of(self, tasks: np.ndarray | int) -> np.ndarray:
        """The labelled rows of one task, or of each of several in turn."""
        order, ends = self._by_task
        counts = np.atleast_1d(self.n_labels[tasks])
        return order[np.repeat(ends[tasks] - counts.cumsum(), counts) + np.arange(counts.sum())]

    @cached_property
    def _homes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each task's fold, stack and place in it. One more entry, the last, is for `NONE`."""
        stack, place = np.full((2, len(self.names) + 1), NONE)
        for position, members in enumerate(self.stacks):
            stack[members.tasks], place[members.tasks] = position, np.arange(len(members.tasks))
        has_pooled_terms = any(term.needs_labels for term in self.prior.layout.terms)
        return np.append(np.where(has_pooled_terms, self.folds, NONE), NONE), stack, place

    @cached_property
    def _priors(self) -> dict[int, Prior]:
        prior = self.prior.having(self.task_means, self.random_effects)
        return {int(fold): prior.held_out(fold) for fold in np.unique(self._homes[0])}

    def prior_of(self, task: int) -> Prior:
        """As the labels left it, with the pooled terms that never saw that task."""
        prior = self._priors[self._homes[0][task]]
        if not (0 <= task < len(self.mixtures) and self.mixtures[task]):
            return prior
        belief: Any = prior.belief
        return replace(prior, belief=replace(belief, gaussians=self.mixtures[task]))

    @cached_property
    def peaks(self) -> np.ndarray:
        peaks = np.full(len(self.names), -np.inf)
        np.maximum.at(peaks, self.owner, self.labelled.peaks(self.prior, self.family))
        return peaks

    @cached_property
    def _posteriors(self) -> list[MixturePosterior]:
        return [
            MixturePosterior(self.prior_of(stack.tasks[0]).mixture(NO_LABELS), stack.posteriors)
            for stack in self.stacks
        ]

    def of_each_task(self, read: Callable[[MixturePosterior, np.ndarray], Any]) -> np.ndarray:
        """What `read` says of the tasks in a posterior, given how many labels each has."""
        values = np.repeat(read(self.task(NONE).posterior, np.zeros(1, int)), len(self.names))
        for stack, posterior in zip(self.stacks, self._posteriors, strict=True):
            values[stack.tasks] = read(posterior, self.n_labels[stack.tasks])
        return values

    def task(self, task: int) -> Fitted:
        means = self.task_means and self.task_means.of_task(task)
        effects = self.random_effects and self.random_effects.of_task(task)
        # A refit reads the task's labels again, so what is its own must start without them.
        before = effects and effects.shared_only()
        return replace(
            self._lasting(task, self.prior_of(task).having(means, effects)), before=before
        )

    def _lasting(self, task: int, prior: Prior) -> Fitted:
        _, stack, place = self._homes
        if stack[task] == NONE:
            return replace(Fitted.without_labels(prior, self.family), schema=self.schema)
        alone = self.stacks[stack[task]].take(slice(place[task], place[task] + 1))
        labelled = self.labelled.take(self.rows_of(task))
        return Fitted(prior, self.family, alone.posteriors, labelled, self.schema)

    def placed(self, X: Features, owner: np.ndarray) -> Features:
        """Accepted rows, with their tasks' positions if a term needs those."""
        if not self.task_means:
            return X
        if not isinstance(X, pd.DataFrame):
            reader: Any = self.prior.layout.reader
            X = pd.DataFrame(as_dense(X), columns=reader.inputs)
        return X.assign(**{TASK_POSITION: owner})

    def split(self, X: Any) -> tuple[Features, np.ndarray]:
        """A user's rows as the prior accepts them, and each one's task id."""
        rest, ids = split_off(X, self.column, self.schema.text_column)
        return self.prior.layout.accept(rest), ids

    def encoded(self, X: Features, owner: np.ndarray) -> Matrix:
        """Accepted rows, each by the pooled terms that never saw its task."""
        X, fold = self.placed(X, owner), self._homes[0][owner]
        order = np.argsort(fold, kind="stable")
        by_fold = np.split(order, np.flatnonzero(np.diff(fold[order])) + 1)
        parts = (rows for positions in by_fold for rows in chunks(positions, _ROWS_ENCODED))
        encoded = stacked(
            *(self.prior_of(owner[rows[0]]).layout.encode(take(X, rows)) for rows in parts)
        )
        return encoded if len(by_fold) == 1 else encoded[np.argsort(order)]

    def announce_new_groups(self, X: Any) -> None:
        self.prior_of(NONE).announce_new_groups(X)

    def index_of(self, X: Features) -> Index | None:
        return self.prior_of(NONE).index_of(X)

    def apply(self, compute: Compute, X: Any) -> np.ndarray:
        X, ids = self.split(X)
        return self.apply_accepted(compute, X, self.positions(ids))

    def apply_accepted(self, compute: Compute, X: Features, owner: np.ndarray) -> np.ndarray:
        X = self.placed(X, owner)

        def of_chunk(fit: Predictive, rows: np.ndarray) -> np.ndarray:
            return compute(fit, fit.prior.layout.encode(take(X, rows)))

        return self.over(owner, of_chunk, self.index_of(X))

    def apply_encoded(
        self, compute: Compute, rows: Matrix, owner: np.ndarray, index: Index | None
    ) -> np.ndarray:
        """To rows that were encoded before the fit."""
        rows = with_task_means(self.prior_of(NONE).layout, rows, owner)
        return self.over(owner, lambda fit, chunk: compute(fit, rows[chunk]), index)

    def joint(self, rows: np.ndarray, task: np.ndarray, index: Index | None) -> JointScores:
        """Of encoded rows, under random effects. Unknown tasks are negative, and may differ."""
        effects = self.prior_of(NONE).random_effects
        assert effects
        held = self.rows_of(np.unique(task[task >= 0]))
        model = JointModel(self.prior, self.family, effects)
        placements = model.placements(task, index, rows)
        return JointScores(
            model, self.labelled.take(held), self.owner[held], rows, task, placements
        )

    def over(
        self,
        owner: np.ndarray,
        compute: Callable[[Predictive, np.ndarray], np.ndarray],
        index: Index | None,
    ) -> np.ndarray:
        """What `compute` says of each chunk, in the order of `owner`."""
        parts = self.in_chunks(owner, index, self.prior.rows_at_once)
        results, positions = zip(*((compute(fit, rows), rows) for fit, rows in parts), strict=True)
        values = np.concatenate(results)
        in_order = np.empty_like(values)
        in_order[np.concatenate(positions)] = values
        return in_order

    def in_chunks(
        self, owner: np.ndarray, index: Index | None, at_once: int
    ) -> Iterator[tuple[UnderPosterior, np.ndarray]]:
        """Some positions in `owner` at a time, with the fit that is right for those rows.

        With no `index`, the rows read their tasks' lasting weights alone.
        """
        if not len(owner):
            yield self.task(NONE), np.arange(0)
        fold, stack, place = self._homes
        rank = np.argsort(np.lexsort((place, stack, fold))).astype(np.min_scalar_type(len(fold)))
        order = np.argsort(rank[owner], kind="stable")  # a radix sort, for up to 65,535 tasks
        tasks = owner[order]
        is_first = np.arange(len(tasks)) % at_once == 0
        is_first[1:] |= (np.diff(fold[tasks]) != 0) | (np.diff(stack[tasks]) != 0)
        for rows in np.split(order, np.flatnonzero(is_first))[1:]:
            task = owner[rows]
            fit = self._in_one_stack(task)
            if self.prior.random_effects:
                labelled = self.rows_of(np.unique(task[task != NONE]))
                held = self.labelled.take(labelled), self.owner[labelled]
                fit = WithRandomEffects(fit, *held, task, index and index.take(rows))
            yield fit, rows

    def _in_one_stack(self, task: np.ndarray) -> UnderPosterior:
        (_, stack, place), first = self._homes, task[0]
        prior = self.prior_of(first)
        if stack[first] == NONE or len(self.stacks[stack[first]].tasks) == 1:
            return self._lasting(first, prior)
        posterior = self._posteriors[stack[first]]
        return _InStack(prior, self.family, posterior, self.peaks[task], place[task])


@dataclass(eq=False)
class _InStack(UnderPosterior):
    prior: Prior
    family: Family
    posterior: MixturePosterior
    peaks: np.ndarray
    places: np.ndarray

    @cached_property
    def mixture_weights(self) -> np.ndarray:
        return self.posterior.mixture_weights[:, self.places]

    @property
    def is_averaged(self) -> bool:
        return self.prior.rule(NO_LABELS).averaged
