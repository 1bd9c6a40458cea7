"""A prior and a task's posterior under it: all that predicting needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hbprior.families.family import Family, Noise, Scores, mixed
from hbprior.inference.guesses import Guesses, Lean
from hbprior.inference.predictive import Compute, Fit, Predictive
from hbprior.latent.belief import Blend, Rule, Seen
from hbprior.latent.layout import INTERCEPT
from hbprior.latent.posterior import MixturePosterior, Posterior
from hbprior.latent.prior import Prior, Schema
from hbprior.latent.rows import Features, chunks, joined, take
from hbprior.matrices import Matrix, as_dense, stacked
from hbprior.messages import InputError
from hbprior.value import Value

_ENOUGH_TO_TELL = 8  # labels outside the commonest class
_LEAST_VARIANCE_KEPT = 0.1  # under guesses, whose own model is not certain either


@dataclass(frozen=True, eq=False)
class Labelled(Value):
    """Encoded rows, with each one's label as its family takes it: (rows,), or (rows, parts)."""

    rows: Matrix
    y: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, rows: Matrix, y: np.ndarray) -> "Labelled":
        return cls(rows, y, np.ones(len(y)))

    @classmethod
    def none(cls, width: int) -> "Labelled":
        """It goes with labels of any shape."""
        return cls.of(np.empty((0, width)), np.empty(0, dtype=int))

    def peaks(self, prior: Prior, family: Family) -> np.ndarray:
        """How high each label shows that its task's scores may go."""
        each = family.peaks(self.y, prior.layout.offsets(self.rows)) if len(self.y) else 0
        return np.where(self.weight > 0, each, -np.inf)

    def evened(self, prior: Prior) -> "Labelled":
        """Divided through by each row's own noise, after which all of a task's rows are alike."""
        if (scales := prior.layout.noise_scales(self.rows)) is None:
            return self
        return Labelled(self.rows / scales, self.y / scales[:, 0], self.weight)

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.rows[rows], self.y[rows], self.weight[rows])

    def __add__(self, other: "Labelled") -> "Labelled":
        y = np.concatenate([each.y for each in (self, other) if len(each.y)] or [self.y])
        weight = np.append(self.weight, other.weight)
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
    `shifts`, on each component's intercepts, bring predictions to the stated `prevalence`. The
    `lean` is how far the labels let another model's `guesses` move the weights.
    """

    descriptions: Features | None = None
    described: np.ndarray | None = None
    prevalence: np.ndarray | None = None
    trust: float = 0.0
    shifts: Any = 0.0
    guesses: Guesses | None = None
    lean: Lean | None = None

    @property
    def counts(self) -> Any:
        return 0 if self.described is None else self.trust * self.described


NO_HINTS = Hints()


class UnderPosterior(Predictive):
    """Each row is of the task at its place in a stack. `places` is sorted, or 0 for all."""

    posterior: MixturePosterior
    places: Any = 0
    peaks: np.ndarray

    @property
    def centres(self) -> Sequence[np.ndarray]:
        """For each component, the tasks' weights that predictions centre on."""
        return [it.mean if self.is_averaged else it.mode for it in self.posterior.components]

    @property
    def weights(self) -> np.ndarray:
        """With a column for each score: one task's, or with a first axis each row's."""
        centres = [each[self.places] for each in self.centres]
        return self.prior.levelled(mixed(self.mixture_weights, centres))

    def parts(self, rows: Matrix, with_variance: bool) -> list[Scores]:
        places, offset = self.places, self.prior.layout.offsets(rows)[:, None]
        rows = as_dense(rows) if (are_many := np.ndim(places)) else rows
        return [
            Scores(
                np.einsum("nd,nds->ns", rows, centre[places]) if are_many else rows @ centre[0],
                each.variances(prior, rows, places) if with_variance else None,
                offset,
                None if each.noise is None else Noise(*each.noise[places].T[..., None]),
                self.peaks[..., None],
                self.prior.layout.noise_scales(rows),
            )
            for (prior, each), centre in zip(self.posterior, self.centres, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Fitted(Value, UnderPosterior, Fit):
    """A stack of one task for each of the prior's Gaussians. `schema` is the new task's own.

    `pool` holds the rows that the fit adapted its own prior to, so that it can adapt again.
    `has_label` says which of all the rows that it was given are the `labelled` ones. For
    text and embeddings, `documents` holds those rows' words or numbers. Where the prior has terms
    that move, it holds them as the labels left them, and `before` as they were given.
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
    before: tuple[Any, ...] = ()

    @property
    def given_prior(self) -> Prior:
        return self.prior.with_terms(self.before)

    @classmethod
    def without_labels(cls, prior: Prior, family: Family | None = None) -> "Fitted":
        nothing, family = Labelled.none(prior.layout.width), family or prior.family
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
    def posterior(self) -> MixturePosterior:  # type: ignore[override]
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
        by_evidence = self.posterior.mixture_weights[:, 0]
        usual = Blend(by_evidence, self.rule.calibration * each, 0 * each[:, None])
        blend = self.prior.belief.blend(self.prior.layout, self.seen) or usual
        if lean := self.hints.lean:
            blend = blend._replace(
                calibrations=lean.kept * blend.calibrations, shifts=lean.kept * blend.shifts
            )
        return blend._replace(shifts=blend.shifts + self.hints.shifts)

    @property
    def mixture_weights(self) -> np.ndarray:
        return self.blend.mixture_weights

    @property
    def is_no_better_than_base_rate(self) -> bool:
        """Whether enough labels are likeliest if the rows say nothing about them."""
        evidence = [each.log_evidence for each in self.posteriors]
        can_tell = self.blend.names and np.sort(self.counts)[:-1].sum() >= _ENOUGH_TO_TELL
        is_last = np.argmax(evidence) == len(evidence) - 1
        return bool(can_tell and is_last and not self.follows_guesses)

    @property
    def follows_guesses(self) -> bool:
        return self.hints.lean is not None and self.hints.lean.trust > 0.5

    @property
    def is_averaged(self) -> bool:
        return self.rule.averaged

    @cached_property
    def centres(self) -> Sequence[np.ndarray]:
        weights = np.array(super().centres) * self.blend.calibrations[:, None, None, None]
        weights[:, :, self.prior.layout.slices[INTERCEPT]] += self.blend.shifts[:, None, None]
        return list(weights + self.hints.lean.weights if self.hints.lean else weights)

    def parts(self, rows: Matrix, with_variance: bool) -> list[Scores]:
        parts = super().parts(rows, with_variance)
        if not (with_variance and (lean := self.hints.lean)):
            return parts
        # As when two estimates are averaged by their precisions.
        kept = max(lean.kept, _LEAST_VARIANCE_KEPT)
        return [it._replace(variance=kept * np.asarray(it.variance)) for it in parts]

    @property
    def outliers(self) -> np.ndarray:
        """Whether each label was set aside."""
        return self.posterior.outliers(np.array([len(self.labelled.y)]))[0]

    @cached_property
    def peaks(self) -> np.ndarray:  # type: ignore[override]
        return self.labelled.peaks(self.prior, self.family).max(initial=-np.inf)

    def apply(self, compute: Compute, X: Any) -> np.ndarray:
        layout = self.prior.layout
        parts = chunks(layout.accept(X), self.prior.rows_at_once)
        return np.concatenate([compute(self, layout.encode(part)) for part in parts])
