"""A prior and a task's posterior under it: all that predicting needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hbprior.families.family import Family, Scores
from hbprior.inference.copies import Copies, as_counted, copies_in
from hbprior.inference.guesses import Guesses, Lean
from hbprior.inference.labelled import Given, Labelled
from hbprior.inference.predictive import Compute, Fit, UnderPosterior, WithRandomEffects
from hbprior.latent.belief import Blend, Rule, Seen
from hbprior.latent.blocks import Index, RandomEffects
from hbprior.latent.layout import INTERCEPT
from hbprior.latent.posterior import GaussianPosterior, MixturePosterior
from hbprior.latent.prior import Prior, Schema
from hbprior.latent.rows import Features, chunks
from hbprior.matrices import Matrix
from hbprior.messages import InputError
from hbprior.value import Value

_ENOUGH_TO_TELL = 8  # labels outside the commonest class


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


@dataclass(frozen=True, eq=False)
class Fitted(Value, UnderPosterior, Fit):
    """A stack of one task for each of the prior's Gaussians. `schema` is the new task's own.

    `pool` holds the rows that the fit adapted its own prior to, so that it can adapt again.
    `has_label` says which of all the rows that it was given are the `labelled` ones. For
    text and embeddings, `documents` holds those rows' words or numbers. The prior holds its random
    effects as the labels left them, and they were given as `before`.
    """

    prior: Prior
    family: Family
    posteriors: tuple[GaussianPosterior, ...]
    labelled: Labelled
    schema: Schema
    pool: Given | None = None
    hints: Hints = NO_HINTS
    has_label: np.ndarray | None = None
    documents: Features | None = None
    before: RandomEffects | None = None

    @property
    def given_prior(self) -> Prior:
        means = self.prior.task_means
        return self.prior.having(means and means.forgotten(), self.before)

    @classmethod
    def without_labels(cls, prior: Prior, family: Family | None = None) -> "Fitted":
        nothing, family = Labelled.none(prior.layout.width), family or prior.family
        gaussians = prior.mixture(family.counts(nothing.y, nothing.weight)).components
        components = tuple(
            GaussianPosterior.without_labels(gaussian, (prior.layout.width, family.n_scores))
            for gaussian in gaussians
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

    @cached_property
    def counted(self) -> Labelled:
        """The labels, with the weights that they were fitted with."""
        return as_counted(self.labelled, self.prior)

    @cached_property
    def copies(self) -> Copies:
        return copies_in(self.counted, self.prior.layout)

    @property
    def counts(self) -> np.ndarray:
        return self.family.counts(self.labelled.y, self.counted.weight) + self.hints.counts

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
        ones = np.ones(len(self.posteriors))
        by_evidence = self.posterior.mixture_weights[:, 0]
        usual = Blend(by_evidence, self.rule.calibration * ones, 0 * ones[:, None])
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
        evidence = [posterior.log_evidence for posterior in self.posteriors]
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

    def at(self, index: Index | None) -> UnderPosterior:
        """For rows at that `index` in the blocks. With none, they read only lasting weights."""
        if not self.prior.random_effects:
            return self
        return WithRandomEffects(self, self.labelled, np.zeros(len(self.labelled.y), int), 0, index)

    def parts(self, rows: Matrix, with_variance: bool) -> list[Scores]:
        assert not self.prior.random_effects, "the rows need their index: see `at`"
        return super().parts(rows, with_variance)

    @property
    def kept(self) -> float:
        return self.hints.lean.kept if self.hints.lean else 1.0

    @property
    def outliers(self) -> np.ndarray:
        """Whether each label was set aside."""
        return self.posterior.outliers(np.array([len(self.labelled.y)]))[0]

    @cached_property
    def peaks(self) -> np.ndarray:  # type: ignore[override]
        return self.labelled.peaks(self.prior, self.family).max(initial=-np.inf)

    def apply(self, compute: Compute, X: Any) -> np.ndarray:
        return self.apply_accepted(compute, self.prior.layout.accept(X))

    def apply_accepted(self, compute: Compute, X: Features) -> np.ndarray:
        prior, parts = self.prior, chunks(X, self.prior.rows_at_once)
        return np.concatenate(
            [compute(self.at(prior.index_of(part)), prior.layout.encode(part)) for part in parts]
        )
