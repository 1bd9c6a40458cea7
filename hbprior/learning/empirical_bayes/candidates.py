"""Choosing a table's terms: each candidate is kept only if it raises the objective enough."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hbprior.families.family import Residuals
from hbprior.features.splines import LinearSpline
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.curved import with_spline, with_trees
from hbprior.learning.empirical_bayes.evidence import Evidence, Statistics
from hbprior.learning.empirical_bayes.noise_scale import with_noise_scale
from hbprior.learning.empirical_bayes.processes import with_drifting_effects, with_interactions
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals
from hbprior.learning.empirical_bayes.ridge import with_shared_effects
from hbprior.learning.empirical_bayes.search import (
    FactoredFit,
    climb,
    fit_one_cluster,
    resumed,
)
from hbprior.learning.empirical_bayes.task_means import (
    likely_task_means,
    with_free_slopes,
    with_known_slopes,
)
from hbprior.messages import track

EvidenceOf = Callable[[Design, list[np.ndarray]], Evidence]


@dataclass(frozen=True, eq=False)
class FittedDesign:
    """A design, and its one-cluster `fit` to the `sample` of tasks that judges all candidates."""

    design: Design
    evidence: Evidence
    fit: FactoredFit
    evidence_of: EvidenceOf
    sample: list[np.ndarray]
    fold_of: np.ndarray

    @classmethod
    def of(
        cls, design: Design, evidence_of: EvidenceOf, sample: list[np.ndarray], fold_of: np.ndarray
    ) -> "FittedDesign":
        evidence = evidence_of(design, sample)
        fit = fit_one_cluster(evidence, design)
        return cls(design, evidence, fit, evidence_of, sample, fold_of)

    @property
    def n_rows(self) -> int:
        return len(self.evidence.positions)

    def or_better(self, candidate: Design | None, n_observations: int) -> "FittedDesign":
        """The fitted `candidate` if it is to be kept, and otherwise this."""
        if candidate is None:
            return self
        to_beat = self.fit.objective + tuning.least_gain(n_observations)
        evidence = self.evidence_of(candidate, self.sample)
        evidence.sweeper.marginals = self.evidence.sweeper.marginals
        fit = resumed(evidence, candidate, self.fit, self.design, to_beat)
        if fit.objective <= to_beat:
            return self
        return replace(self, design=candidate, evidence=evidence, fit=fit)

    def with_splines(self, plain: Design) -> "FittedDesign":
        """One at a time, so that a weak one neither rides on a strong one nor sinks it."""
        best = self
        for _ in range(tuning.MOST_COLUMNS):
            bent = best.or_better(with_spline(best.design, plain, best.residuals), self.n_rows)
            if bent is best:
                break
            best = bent
        return best

    def with_task_means(self) -> "FittedDesign":
        """They explain only the tasks' levels, so a task is one observation."""
        if not self.design.tasks.schema.shared:
            return self
        if (term := likely_task_means(self.design, self.fit, self.sample)) is None:
            return self
        free = self.or_better(with_free_slopes(self.design, term), len(self.sample))
        if free is self:
            return self
        return self._refitted_to(with_known_slopes(self.design, term, free.design, free.fit))

    def with_noise_scale(self) -> "FittedDesign":
        design, robust = self.design, self.fit.family.robust
        if not (robust and robust.differs_by_task) or sparse.issparse(design.rows):
            return self
        scaled = with_noise_scale(design, self._by_row, self.residuals)
        return self._refitted_to(scaled) if scaled else self

    def _refitted_to(self, design: Design) -> "FittedDesign":
        """For a design with the same weights."""
        evidence = self.evidence_of(design, self.sample)
        return replace(self, design=design, evidence=evidence, fit=climb(evidence, self.fit))

    @cached_property
    def _on_all_tasks(self) -> tuple[Statistics, np.ndarray]:
        """And what puts their rows in the design's order."""
        evidence, statistics = self.evidence, self.fit.statistics
        if len(self.sample) < len(self.design.tasks):
            evidence = self.evidence_of(self.design, self.design.tasks.members)
            statistics = evidence(self.fit.population)
        return statistics, np.argsort(evidence.positions)

    @property
    def _by_row(self) -> Residuals:
        statistics, order = self._on_all_tasks
        return Residuals(*(field[order] for field in statistics.residuals))

    @cached_property
    def residuals(self) -> WorkingResiduals:
        """What the tasks' own fits leave, on all the rows."""
        return WorkingResiduals.of(self.fit.family, self._by_row, self.fold_of)

    @property
    def starts(self) -> tuple[np.ndarray, np.ndarray]:
        """For trees: the scores without the columns, and those with each task's own level too."""
        (rows, offset, *_), task = self.design.problem, self.design.tasks.index
        usual = rows @ self.fit.means.values.reshape(self.design.given.T.shape).T
        across, drift = offset.reshape(usual.shape), 0 * usual
        if self.design.effects:
            statistics, order = self._on_all_tasks
            effects = statistics.effects[order]
            across, drift = across + effects[..., 0], effects[..., 1]
        apart = self.residuals.scores - usual - across - drift
        levels = np.transpose([np.bincount(task, score) / np.bincount(task) for score in apart.T])
        return across, across + drift + levels[task]


def choose_terms(
    model: FittedDesign, may_curve: bool, rng: np.random.Generator
) -> tuple[FittedDesign, dict[str, Any]]:
    """The model that is left after each candidate has had its turn, and what to say of it."""
    plain, tasks = model.design, model.design.tasks
    if plain.drifts and not (plain.layout.is_feature.any() or plain.wide or tasks.groups):
        return model, {}

    may_curve &= not plain.drifts or bool(plain.layout.is_feature.any())

    def interactions(best: FittedDesign) -> Design | None:
        return with_interactions(best.design, best.residuals) if tasks.groups else None

    def shared_effects(best: FittedDesign) -> Design | None:
        is_needed = tasks.schema.shared and (plain.wide or tasks.texts)
        return with_shared_effects(best.design, plain, best.residuals) if is_needed else None

    def drifting_effects(best: FittedDesign) -> Design | None:
        return with_drifting_effects(best.design, best.residuals) if plain.drifts else None

    def trees(best: FittedDesign) -> Design | None:
        if not may_curve:
            return None
        return with_trees(best.design, plain, best.residuals, best.starts, rng)

    # Trees go first, or an effect would drift to stand in for its own curve.
    proposers = interactions, shared_effects, _varying_categories, trees, drifting_effects
    gains_a_row = {}
    for propose in track(proposers, "Choosing terms", len(proposers)):
        before = model.fit.objective
        model = model.or_better(propose(model), model.n_rows)
        gains_a_row[propose] = (model.fit.objective - before) / model.n_rows
    if gains_a_row[trees]:
        model = model.with_splines(plain)
    model = model.with_task_means().with_noise_scale()
    if not may_curve:
        return model, {}
    return model, {"curved_effects": _curves_in_words(model.design, gains_a_row[trees])}


def _curves_in_words(design: Design, gain_of_trees: float) -> str:
    if not gain_of_trees:
        return "none, since trees gained nothing on held-out old tasks"
    likelier = np.expm1(min(gain_of_trees, 10))
    words = f"trees, which made each label of held-out old tasks {likelier:.1%} likelier"
    has_splines = any(isinstance(term, LinearSpline) for term in design.layout.terms)
    return f"{words}; and a curve for each task" if has_splines else words


def _varying_categories(model: FittedDesign) -> Design | None:
    """With effects that differ by task, for each large category that passes a score test."""
    design = model.design
    tested = np.arange(min(len(design.tasks.y), tuning.CELLS_TESTED // design.layout.width))
    is_chosen = np.zeros(design.layout.width, dtype=bool)
    for block in range(1, design.blocks.max() + 1):
        in_block = design.blocks == block
        if (design.is_task_level | design.follows_time)[in_block].all():
            continue
        indicators = np.asarray(design.rows)[tested][:, in_block]
        if model.residuals.take(tested).score_test(indicators) > tuning.STANDARD_ERRORS:
            is_chosen |= in_block
    return replace(design, varies=design.varies | is_chosen[:, None]) if is_chosen.any() else None
