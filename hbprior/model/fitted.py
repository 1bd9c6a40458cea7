"""A prior and a task's posterior under it: all that predicting needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.messages import InputError
from hbprior.model.belief import Rule
from hbprior.model.family import Family, Noise, Scores, mixed
from hbprior.model.matrices import Matrix, stacked
from hbprior.model.posterior import MixturePosterior, Posterior
from hbprior.model.predictive import Compute, Fit, Predictive
from hbprior.model.prior import Prior, Schema
from hbprior.model.rows import Features, chunks, take
from hbprior.model.value import Value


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
        return Given(pd.concat([self.X, other.X], ignore_index=True), *map(np.concatenate, parts))

    def labelled(self, prior: Prior) -> Labelled:
        X = self.X if self.has_label.all() else take(self.X, self.has_label)
        return Labelled(prior.layout.encode(X), self.y[self.has_label], self.weight[self.has_label])


@dataclass(frozen=True, eq=False)
class Fitted(Value, Predictive, Fit):
    """There is a posterior for each of the prior's Gaussians. `schema` is the new task's own.

    `pool` holds the rows that the fit adapted its own prior to, so that it can adapt again.
    """

    prior: Prior
    family: Family
    posteriors: tuple[Posterior, ...]
    labelled: Labelled
    schema: Schema
    pool: Given | None = None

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
    def _counts(self) -> np.ndarray:
        return self.family.counts(self.labelled.y, self.labelled.weight)

    @cached_property
    def posterior(self) -> MixturePosterior:
        return MixturePosterior(self.prior.mixture(self._counts), self.posteriors)

    @cached_property
    def rule(self) -> Rule:
        return self.prior.rule(self._counts)

    @property
    def shares(self) -> np.ndarray:
        return self.posterior.shares

    @property
    def is_averaged(self) -> bool:
        return self.rule.averaged

    def _centre(self, component: Posterior) -> np.ndarray:
        return component.mean if self.rule.averaged else self.rule.calibration * component.mode

    @property
    def weights(self) -> np.ndarray:
        """Those that predictions centre on, with a column for each score."""
        return self.prior.levelled(
            mixed(self.posterior.shares, [*map(self._centre, self.posteriors)])
        )

    @property
    def trust(self) -> np.ndarray:
        """Each label's chance of not being wild."""
        whole = np.ones(len(self.labelled.y))
        each = [whole if it.trust is None else it.trust for it in self.posteriors]
        return mixed(self.posterior.shares, each)

    @cached_property
    def _peak(self) -> float:
        offsets, counted = self.prior.layout.offsets(self.labelled.rows), self.labelled.weight > 0
        return self.family.peaks(self.labelled.y, offsets).max(initial=-np.inf, where=counted)

    def parts(self, rows: Matrix, with_variance: bool) -> list[Scores]:
        return [
            Scores(
                rows @ self._centre(each),
                each.variances(prior, rows) if with_variance else None,
                self.prior.layout.offsets(rows)[:, None],
                Noise(*each.noise) if each.noise else None,
                self._peak,
            )
            for prior, each in self.posterior
        ]

    def apply(self, compute: Compute, X: Any) -> np.ndarray:
        layout = self.prior.layout
        parts = chunks(layout.accept(X), self.prior.rows_at_once)
        return np.concatenate([compute(self, layout.encode(part)) for part in parts])
