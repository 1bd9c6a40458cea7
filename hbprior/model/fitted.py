"""A prior and a task's posterior under it: all that predicting needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hbprior.messages import InputError
from hbprior.model.belief import Blend, Rule, Seen
from hbprior.model.family import Family, Noise, Scores, mixed
from hbprior.model.layout import INTERCEPT
from hbprior.model.matrices import Matrix, stacked
from hbprior.model.posterior import MixturePosterior, Posterior
from hbprior.model.predictive import Compute, Fit, Predictive
from hbprior.model.prior import Prior, Schema
from hbprior.model.rows import Features, chunks, joined, take
from hbprior.model.value import Value

_ENOUGH_TO_TELL = 8  # labels outside the commonest class


@dataclass(frozen=True, eq=False)
class Labelled(Value):
    """Encoded rows, with each one's label as its family takes it."""

    rows: Matrix
    y: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, rows: Matrix, y: np.ndarray) -> "Labelled":
        return cls(rows, y, np.ones(len(y)))

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.rows[rows], self.y[rows], self.weight[rows])

    def __add__(self, other: "Labelled") -> "Labelled":
        y, weight = np.append(self.y, other.y), np.append(self.weight, other.weight)
        return Labelled(stacked(self.rows, other.rows), y, weight)


@dataclass(frozen=True, eq=False)
class Given(Value):
    """Accepted rows before they are encoded, some of which may have no label."""

    X: Features
    y: np.ndarray
    weight: np.ndarray
    has_label: np.ndarray

    def __add__(self, other: "Given") -> "Given":
        parts = zip(
            (self.y, self.weight, self.has_label),
            (other.y, other.weight, other.has_label),
            strict=True,
        )
        return Given(joined(self.X, other.X), *map(np.concatenate, parts))

    def labelled(self, prior: Prior) -> Labelled:
        X = self.X if self.has_label.all() else take(self.X, self.has_label)
        return Labelled(prior.layout.encode(X), self.y[self.has_label], self.weight[self.has_label])


@dataclass(frozen=True, eq=False)
class Hints(Value):
    """What the user said of the classes besides labels.

    The `descriptions` of the `described` classes are fitted as labels of weight `trust`. The
    `shifts`, on each component's intercepts, bring predictions to the stated `prevalence`.
    """

    descriptions: Features | None = None
    described: np.ndarray | None = None
    prevalence: np.ndarray | None = None
    trust: float = 0.0
    shifts: Any = 0.0

    @property
    def counts(self) -> Any:
        return 0 if self.described is None else self.trust * self.described


NO_HINTS = Hints()


@dataclass(frozen=True, eq=False)
class Fitted(Value, Predictive, Fit):
    """There is a posterior for each of the prior's Gaussians. `schema` is the new task's own.

    `pool` holds the rows that the fit adapted its own prior to, so that it can adapt again.
    `has_label` says which of all the rows that it was given are the `labelled` ones. For
    text and embeddings, `documents` holds those rows' words or numbers.
    """

    prior: Prior
    family: Family
    posteriors: tuple[Posterior, ...]
    labelled: Labelled
    schema: Schema
    pool: Given | None = None
    hints: Hints = NO_HINTS
    has_label: np.ndarray | None = None
    documents: Features | None = None

    @classmethod
    def without_labels(cls, prior: Prior, family: Family | None = None) -> "Fitted":
        nothing = Labelled.of(np.empty((0, prior.layout.width)), np.empty(0, dtype=int))
        family = family or prior.family
        gaussians = prior.mixture(family.counts(nothing.y, nothing.weight)).components
        components = tuple(
            Posterior.without_labels(each, (prior.layout.width, family.n_scores))
            for each in gaussians
        )
        return cls(prior, family, components, nothing, prior.schema)

    @classmethod
    def from_old_tasks_alone(cls, prior: Prior) -> "Fitted":
        if not prior.schema.shared:
            raise InputError(
                "This prior's old tasks each had their own labels, so it cannot know which class "
                "is which. Label a row of each class and fit first (PriorClassifier, hbprior fit)."
            )
        return cls.without_labels(prior)

    @property
    def given_labels(self) -> np.ndarray:
        return np.ones(len(self.labelled.y), bool) if self.has_label is None else self.has_label

    @property
    def counts(self) -> np.ndarray:
        return self.family.counts(self.labelled.y, self.labelled.weight) + self.hints.counts

    @cached_property
    def posterior(self) -> MixturePosterior:
        return MixturePosterior(self.prior.mixture(self.counts), self.posteriors)

    @cached_property
    def rule(self) -> Rule:
        return self.prior.rule(self.counts)

    @property
    def seen(self) -> Seen:
        return Seen(self.counts, float(np.sum(self.hints.counts)), self.posteriors)

    @cached_property
    def blend(self) -> Blend:
        each = np.ones(len(self.posteriors))
        usual = Blend(
            self.posterior.mixture_weights, self.rule.calibration * each, 0 * each[:, None]
        )
        blend = self.prior.belief.blend(self.prior.layout, self.seen) or usual
        return blend._replace(shifts=blend.shifts + self.hints.shifts)

    @property
    def mixture_weights(self) -> np.ndarray:
        return self.blend.mixture_weights

    @property
    def is_no_better_than_base_rate(self) -> bool:
        """Whether enough labels are likeliest if the rows say nothing about them."""
        evidence = [each.log_evidence for each in self.posteriors]
        can_tell = self.blend.names and np.sort(self.counts)[:-1].sum() >= _ENOUGH_TO_TELL
        return bool(can_tell and np.argmax(evidence) == len(evidence) - 1)

    @property
    def is_averaged(self) -> bool:
        return self.rule.averaged

    @cached_property
    def centres(self) -> np.ndarray:
        """For each component, the weights that predictions centre on, with a column a score."""
        weights = np.array([it.mean if self.is_averaged else it.mode for it in self.posteriors])
        weights *= self.blend.calibrations[:, None, None]
        weights[:, self.prior.layout.slices[INTERCEPT]] += self.blend.shifts[:, None]
        return weights

    @property
    def weights(self) -> np.ndarray:
        return self.prior.levelled(mixed(self.mixture_weights, self.centres))

    @property
    def inlier(self) -> np.ndarray:
        """Each label's chance of being no outlier."""
        whole = np.ones(len(self.labelled.y))
        each = [whole if it.inlier is None else it.inlier for it in self.posteriors]
        return mixed(self.mixture_weights, each)

    @cached_property
    def _peak(self) -> float:
        offsets, counted = self.prior.layout.offsets(self.labelled.rows), self.labelled.weight > 0
        return self.family.peaks(self.labelled.y, offsets).max(initial=-np.inf, where=counted)

    def parts(self, rows: Matrix, with_variance: bool) -> list[Scores]:
        return [
            Scores(
                rows @ centre,
                each.variances(prior, rows) if with_variance else None,
                self.prior.layout.offsets(rows)[:, None],
                Noise(*each.noise) if each.noise else None,
                self._peak,
            )
            for (prior, each), centre in zip(self.posterior, self.centres, strict=True)
        ]

    def apply(self, compute: Compute, X: Any) -> np.ndarray:
        layout = self.prior.layout
        parts = chunks(layout.accept(X), self.prior.rows_at_once)
        return np.concatenate([compute(self, layout.encode(part)) for part in parts])
