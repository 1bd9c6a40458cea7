"""Choosing a table's terms: each candidate is kept only if it raises the evidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hbprior.families.family import Residuals
from hbprior.features.trees import TREES
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.evidence import Evidence
from hbprior.learning.empirical_bayes.noise_scale import with_noise_scale
from hbprior.learning.empirical_bayes.processes import with_drifting_effects, with_interactions
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals, least_gain
from hbprior.learning.empirical_bayes.ridge import with_shared_effects
from hbprior.learning.empirical_bayes.search import (
    PopulationFit,
    climb,
    first_estimate,
    resumed,
    with_likeliest_drift,
)
from hbprior.learning.empirical_bayes.splines import with_splines
from hbprior.learning.empirical_bayes.structure import Factored
from hbprior.learning.empirical_bayes.task_means import (
    likely_task_means,
    with_free_slopes,
    with_known_slopes,
)
from hbprior.learning.empirical_bayes.trees import with_trees
from hbprior.messages import track

EvidenceOf = Callable[[Design, list[np.ndarray]], Evidence]
_DOUBT_A_ROW, _MOST_DOUBT = 0.01, 100.0  # nats
_LEAST_FOR_MEANS = 5.0
_CELLS_TESTED = 5_000_000


@dataclass(frozen=True, eq=False)
class FittedDesign:
    """A design, and its one-cluster `estimate` on the `sample` of tasks that judges them all."""

    design: Design
    evidence: Evidence
    estimate: PopulationFit[Factored]
    evidence_of: EvidenceOf
    sample: list[np.ndarray]
    fold_of: np.ndarray

    @classmethod
    def of(
        cls, design: Design, evidence_of: EvidenceOf, sample: list[np.ndarray], fold_of: np.ndarray
    ) -> "FittedDesign":
        evidence = evidence_of(design, sample)
        return cls(design, evidence, first_estimate(evidence, design), evidence_of, sample, fold_of)

    def or_better(self, design: Design | None, least: float | None = None) -> "FittedDesign":
        """Pooled scores are cross-fitted, so the evidence is a fair judge of them."""
        if design is None:
            return self
        evidence, n_rows = self.evidence_of(design, self.sample), len(self.evidence.positions)
        to_beat = self.estimate.net_evidence + (least or least_gain(n_rows))
        if (
            design.family.has_classes and TREES in design.layout and least is None
        ):  # their stopping flatters them most
            to_beat += min(_DOUBT_A_ROW * n_rows, _MOST_DOUBT)
        evidence.sweeper.marginals = self.evidence.sweeper.marginals
        estimate = resumed(evidence, design, self.estimate, self.design, to_beat)
        if estimate.net_evidence <= to_beat:
            return self
        return replace(self, design=design, evidence=evidence, estimate=estimate)

    def with_task_means(self) -> "FittedDesign":
        """They can gain only a little for each task, however many rows it has."""
        if not self.design.tasks.schema.shared or not (
            term := likely_task_means(self.design, self.estimate, self.sample)
        ):
            return self
        if (free := self.or_better(with_free_slopes(self.design, term), _LEAST_FOR_MEANS)) is self:
            return self
        return self._moved_to(with_known_slopes(self.design, term, free.design, free.estimate))

    def with_noise_scale(self) -> "FittedDesign":
        design, robust = self.design, self.estimate.family.robust
        if (
            not (robust and robust.differs_by_task)
            or design.latent.terms
            or sparse.issparse(design.rows)
        ):
            return self
        scaled = with_noise_scale(design, self._by_row, self.residuals)
        return self._moved_to(scaled) if scaled else self

    def _moved_to(self, design: Design) -> "FittedDesign":
        evidence = self.evidence_of(design, self.sample)
        return replace(
            self, design=design, evidence=evidence, estimate=climb(evidence, self.estimate)
        )

    @cached_property
    def _by_row(self) -> Residuals:
        evidence, found, members = (
            self.evidence,
            self.estimate.statistics,
            self.design.tasks.members,
        )
        if len(self.sample) < len(members):
            found = (evidence := self.evidence_of(self.design, members))(self.estimate.population)
        order = np.argsort(evidence.positions)
        return Residuals(*(each[order] for each in found.residuals))

    @cached_property
    def residuals(self) -> WorkingResiduals:
        """What the tasks' own fits leave, on all the rows."""
        return WorkingResiduals.of(self.estimate.family, self._by_row, self.fold_of)

    @property
    def starts(self) -> tuple[np.ndarray, np.ndarray]:
        """For trees: the scores without the columns, and those with each task's own level too."""
        (rows, offset, *_), task = self.design.problem, self.design.tasks.index
        usual = rows @ self.estimate.means.values.reshape(self.design.given.T.shape).T
        across, drift = offset.reshape(usual.shape), 0 * usual
        if self.design.latent.terms:
            effects = self.estimate.statistics.effects[np.argsort(self.evidence.positions)]
            across, drift = across + effects[..., 0], effects[..., 1]
        apart = self.residuals.scores - usual - across - drift
        levels = np.transpose([np.bincount(task, it) / np.bincount(task) for it in apart.T])
        return across, across + drift + levels[task]


def best_model(
    model: FittedDesign, curves: bool, rng: np.random.Generator
) -> tuple[FittedDesign, dict[str, Any]]:
    """The model that is left after each candidate has had its turn, and what to say of it."""
    plain, is_shared = model.design, model.design.tasks.schema.shared

    def shared_effects(it: FittedDesign) -> Design | None:
        is_needed = is_shared and (plain.wide or plain.tasks.texts)
        return with_shared_effects(it.design, plain, it.residuals) if is_needed else None

    def trees(it: FittedDesign) -> Design | None:
        return with_trees(it.design, plain, it.residuals, it.starts, rng) if curves else None

    def splines(it: FittedDesign) -> Design | None:
        return with_splines(it.design, plain, it.residuals) if TREES in it.design.layout else None

    def interactions(it: FittedDesign) -> Design | None:
        return with_interactions(it.design, it.residuals) if plain.tasks.groups else None

    def drifting_effects(it: FittedDesign) -> Design | None:
        return with_drifting_effects(it.design, it.residuals) if plain.drifts else None

    gains, candidates = (
        {},
        (interactions, shared_effects, _varying_categories, drifting_effects, trees, splines),
    )
    for candidate in track(candidates, "Choosing terms", len(candidates)):
        model, before = model.or_better(candidate(model)), model.estimate.net_evidence
        gains[candidate] = (model.estimate.net_evidence - before) / len(model.evidence.positions)
    model = replace(
        model, estimate=with_likeliest_drift(model.evidence, model.estimate, model.design)
    )
    model = model.with_task_means().with_noise_scale()
    said = "none, since trees gained nothing on held-out old tasks"
    if gains[trees]:
        gain = np.expm1(min(gains[trees], 10))
        said = f"trees, which made each label of held-out old tasks {gain:.1%} likelier"
        said += "; and a curve for each task" * bool(gains[splines])
    return model, {"curved_effects": said} if curves else {}


def _varying_categories(model: FittedDesign) -> Design | None:
    """A large category's effects differ by task only if a score test says that this would pay."""
    design, n_rows = model.design, len(model.design.tasks.y)
    some = np.arange(min(n_rows, _CELLS_TESTED // design.layout.width))
    chosen = [
        own
        for own in (design.blocks == block for block in range(1, design.blocks.max() + 1))
        if not design.is_task_level[own].all()
        and model.residuals.take(some).agreement(np.asarray(design.rows)[some][:, own])
        > np.sqrt(2 * least_gain(len(some)))
    ]
    return (
        replace(design, varies=design.varies | np.any(chosen, axis=0)[:, None]) if chosen else None
    )
