"""The steps from a design to a prior that has been tested."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from hbprior.features.trees import TREES
from hbprior.latent.prior import Origin, Prior
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.assembly import assembled
from hbprior.learning.empirical_bayes.candidates import FittedDesign, best_model
from hbprior.learning.empirical_bayes.check import Check, check
from hbprior.learning.empirical_bayes.curved import halfway_to_the_trees, is_clearly_better
from hbprior.learning.empirical_bayes.estimates import estimates_of
from hbprior.learning.empirical_bayes.evidence import Evidence
from hbprior.learning.empirical_bayes.processes import point_out_drift
from hbprior.learning.empirical_bayes.residuals import least_gain
from hbprior.learning.empirical_bayes.search import (
    PopulationFit,
    best_estimate,
    climb,
    reml_estimate,
)
from hbprior.messages import counted, logger

if TYPE_CHECKING:
    from hbprior.learning.empirical_bayes.method import EmpiricalBayes

_TASKS_SEARCHED = 2000
_USUAL_BUDGET = 4e11  # multiplications: under a minute on two cores
_LEAST_FOR_DRIFT = 8.0  # nats: its ten or so parameters gain a few by chance


class Learned(NamedTuple):
    prior: Prior
    check: Check | None
    was_cut_short: bool


class _Found(NamedTuple):
    design: Design
    evidence: Evidence
    estimate: PopulationFit
    facts: dict[str, Any]


@dataclass(frozen=True)
class Learning:
    """`fold_of` holds each task's fold, for the pooled terms."""

    settings: "EmpiricalBayes"
    fold_of: np.ndarray
    rng: np.random.Generator
    n_jobs: int | None

    def evidence_of(self, design: Design, members: list[np.ndarray]) -> Evidence:
        budget, varies = self.settings.effort * _USUAL_BUDGET, design.varies.T.ravel()
        return Evidence(design.problem, members, varies, self.n_jobs, budget, design.latent)

    def first_model(self, design: Design) -> FittedDesign:
        """A sample of the tasks is enough to choose the form, unless effects tie them together."""
        sample = members = design.tasks.members
        if not design.latent.terms:
            sample = [
                members[it] for it in np.sort(self.rng.permutation(len(members))[:_TASKS_SEARCHED])
            ]
        return FittedDesign.of(design, self.evidence_of, sample, self.fold_of)

    def drift_pays(self, model: FittedDesign) -> bool:
        terms, keys, rows, _ = (design := model.design).latent
        if not design.drifts:
            return False
        still = replace(design, latent=design.latent._replace(terms=terms[:-2], keys=keys[:, :-2]))
        other = FittedDesign.of(still, self.evidence_of, model.sample, self.fold_of)
        gain = model.estimate.net_evidence - other.estimate.net_evidence
        return gain > max(_LEAST_FOR_DRIFT, least_gain(len(rows)))

    def learned(self, plain: Design, first: FittedDesign | None = None) -> Learned:
        tasks, (design, evidence, estimate, facts) = plain.tasks, self._search(plain, first)
        was_cut_short = evidence.is_spent
        if evidence.n_tasks < len(tasks):
            estimate = climb(evidence := self.evidence_of(design, tasks.members), estimate)
        family = estimate.family.finished(estimate.statistics.residuals)
        estimate = replace(estimate, statistics=estimate.statistics._replace(family=family))
        is_inlier = estimate.statistics.residuals.inlier[np.argsort(evidence.positions)] > 0.5
        if n_outliers := int(np.sum(~is_inlier)):
            logger.info("Set aside %s far from all the others.", counted(n_outliers, "label"))

        def relearn(members: list[np.ndarray]) -> Prior:
            some = self.evidence_of(design, members)
            return self.prior(design, estimate.stepped(some, True).stepped(some, True))

        found = check(design, relearn, is_inlier, self.rng) if tasks.schema.shared else None
        facts |= found.facts if found else {}
        prior = self.prior(design, estimate, facts)
        if TREES in design.layout:
            wary = self.prior(design, halfway_to_the_trees(design, estimate), facts)
            prior = prior if is_clearly_better(prior, wary, design) else wary
        origin = replace(prior.origin, estimates=estimates_of(design, evidence, estimate))
        return Learned(replace(prior, origin=origin), found, was_cut_short or evidence.is_spent)

    def _search(self, plain: Design, first: FittedDesign | None) -> _Found:
        settings, tasks = self.settings, plain.tasks
        if settings.is_plain and not (plain.wide or tasks.texts):
            evidence = self.evidence_of(plain, tasks.members)
            return _Found(plain, evidence, reml_estimate(evidence, plain), {})
        curves = settings.trees and tasks.schema.shared and not sparse.issparse(plain.rows)
        model, facts = best_model(first or self.first_model(plain), curves, self.rng)
        if not tasks.time:
            point_out_drift(plain, lambda: model.residuals)
        most = settings.most_clusters if tasks.schema.shared and not plain.latent.terms else 1
        estimate = best_estimate(model.evidence, model.estimate, most, self.rng)
        return _Found(model.design, model.evidence, estimate, facts)

    def prior(
        self, design: Design, estimate: PopulationFit, facts: dict[str, Any] | None = None
    ) -> Prior:
        settings, tasks = self.settings, design.tasks
        origin = Origin(settings.name, len(tasks), len(tasks.y), facts or {})
        prior = assembled(design, estimate, settings.guard, origin, settings.keep_tasks)
        # A plain mixed model predicts from its conditional modes.
        belief: Any = prior.belief
        return replace(prior, belief=replace(belief, averaged=not settings.is_plain))
