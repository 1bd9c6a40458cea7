"""The `EmpiricalBayes` method."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hbprior.data.causes import check_what_can_be_learned
from hbprior.data.tasks import Tasks
from hbprior.messages import counted, logger
from hbprior.methods.design import Design
from hbprior.methods.empirical_bayes.candidates import Model, best_model
from hbprior.methods.empirical_bayes.check import Check, check
from hbprior.methods.empirical_bayes.curved import halfway_to_the_trees, is_clearly_better
from hbprior.methods.empirical_bayes.evidence import Evidence
from hbprior.methods.empirical_bayes.guard import guarded
from hbprior.methods.empirical_bayes.residuals import deal_folds
from hbprior.methods.empirical_bayes.search import (
    MOST_CLUSTERS,
    Estimate,
    best_estimate,
    climb,
    first_estimate,
    reml_estimate,
)
from hbprior.methods.method import Method, require
from hbprior.model.covariance import Dense
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.prior import OldTasks, Origin, Prior
from hbprior.model.rows import Features
from hbprior.solve.runtime import few_blas_threads
from hbprior.terms.kinds import TABLE
from hbprior.terms.table_layout import width_for
from hbprior.terms.trees import TREES

MOST_FEATURES = 1000
_TASKS_SEARCHED = 2000
_USUAL_BUDGET = 4e11  # multiplications: under a minute on two cores


HALFWAY = True


class _Learned(NamedTuple):
    prior: Prior
    check: Check | None
    was_cut_short: bool


@dataclass(frozen=True, kw_only=True)
class EmpiricalBayes(Method):
    """Learn μ, a full Σ and clusters of tasks by marginal likelihood. The default for tables.

    Args:
        most_clusters: The evidence picks the number of clusters, up to this.
        guard: The prior probability that a new task is unlike all the old ones.
        keep_tasks: Keep each old task's name, cluster and weights in the prior.
        effort: On a very wide or long table, the search stops early and says so. This multiplies
            the work that it may do first.
        trees: Add the score of pooled boosted trees, if it gains on held-out old tasks.
        noise: For numbers. "robust" lets the noise differ by task and sets outliers aside.
            "plain" is one normal distribution for all, as in a linear mixed model.

    With `noise="plain", trees=False, most_clusters=1, guard=0` it is that mixed model, with
    correlated random slopes, fitted by REML.

    Example:
        >>> import hbprior
        >>> rows = hbprior.simulate_meetings()
        >>> method = hbprior.EmpiricalBayes(trees=False, most_clusters=1)
        >>> X, y = rows[["hours"]], rows["label"]
        >>> prior = hbprior.learn_prior(X, y, task=rows["task"], method=method)
        >>> prior.summary().facts["clusters"]
        1
    """

    name = "empirical-bayes"
    reads = (TABLE,)
    takes_any_outcome = True
    most_clusters: int = MOST_CLUSTERS
    guard: float = 0.05
    keep_tasks: bool = False
    effort: float = 1.0
    trees: bool = True
    noise: str = "robust"

    def __post_init__(self) -> None:
        require(self.most_clusters >= 1, "most_clusters", self.most_clusters, "1 or more")
        require(0 <= self.guard < 1, "guard", self.guard, "at least 0 and below 1")
        require(self.effort > 0, "effort", self.effort, "above 0")
        require(self.noise in ("robust", "plain"), "noise", self.noise, "'robust' or 'plain'")

    @property
    def _is_plain(self) -> bool:
        return (self.noise, self.trees, self.most_clusters, self.guard) == ("plain", False, 1, 0)

    @classmethod
    def suits(cls, X: Features, n_scores: int = 1) -> bool:
        most = MOST_FEATURES // n_scores
        return super().suits(X) and X.shape[1] <= most and width_for(X, most) <= most

    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior:
        return self.learn_in_folds(tasks, rng, n_jobs)[0]

    def learn_in_folds(
        self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None, finely: bool = False
    ) -> tuple[Prior, np.ndarray]:
        """The prior, and for each task the fold whose pooled terms did not see it.

        Where each task is to use only its fold's, folds dealt `finely` leave those more rows.
        """
        if self.noise == "plain":
            tasks = replace(tasks, family=tasks.family.plain())
        design = Design.of(tasks, self.name, MOST_FEATURES, pools_levels=tasks.schema.shared)
        check_what_can_be_learned(tasks, design.rows)
        [pooling] = rng.spawn(1)
        fold_of = deal_folds(np.bincount(tasks.index), pooling, finely)
        with few_blas_threads(design.varies.sum()):
            found = self._checked(design, fold_of, rng, n_jobs)
            if found.check and found.check.is_biased and (simpler := design.family.simpler()):
                design = replace(design, start=design.start._replace(family=simpler))
                other = self._checked(design, fold_of, rng, n_jobs)
                found = min(found, other, key=lambda it: it.check.sure_bias if it.check else 0)
        if found.was_cut_short:
            logger.info(
                "The table is large, so the search for related effects and clusters was cut short. "
                "Keep fewer columns (--features), or raise EmpiricalBayes(effort=)."
            )
        if found.check:
            found.check.report(design)
        return found.prior, fold_of

    def learn_on(self, design: Design, rng: np.random.Generator) -> Prior:
        """With the design's own columns, all of which vary by task, and no pooled terms."""
        design = replace(design, varies=np.ones_like(design.varies), blocks=0 * design.blocks)
        evidence = self._evidence(design, design.tasks.members)
        with few_blas_threads(design.varies.sum()):
            single = first_estimate(evidence, design)
            return self._prior(design, best_estimate(evidence, single, self.most_clusters, rng), {})

    def _evidence(
        self, design: Design, members: list[np.ndarray], n_jobs: int | None = None
    ) -> Evidence:
        budget = self.effort * _USUAL_BUDGET
        return Evidence(design.problem, members, design.varies.T.ravel(), n_jobs, budget)

    def _checked(
        self, plain: Design, fold_of: np.ndarray, rng: np.random.Generator, n_jobs: int | None
    ) -> _Learned:
        tasks, evidence_of = plain.tasks, partial(self._evidence, n_jobs=n_jobs)
        # A sample of the tasks is enough to choose the form. All of them then fit it.
        sample = [
            tasks.members[it] for it in np.sort(rng.permutation(len(tasks))[:_TASKS_SEARCHED])
        ]
        curves = self.trees and tasks.schema.shared and not sparse.issparse(plain.rows)
        if self._is_plain and not (plain.wide or tasks.texts):
            design, evidence, facts = plain, evidence_of(plain, tasks.members), dict[str, Any]()
            estimate, sample = reml_estimate(evidence, design), tasks.members
        else:
            model, facts = best_model(Model.of(plain, evidence_of, sample, fold_of), curves, rng)
            design, evidence = model.design, model.evidence
            most_clusters = self.most_clusters if tasks.schema.shared else 1
            estimate = best_estimate(evidence, model.estimate, most_clusters, rng)
        was_cut_short = evidence.is_spent
        if len(sample) < len(tasks):
            estimate = climb(evidence := evidence_of(design, tasks.members), estimate)
        prior = self._prior(design, estimate, facts)
        if TREES in design.layout and HALFWAY:
            wary = self._prior(design, halfway_to_the_trees(design, estimate), facts)
            prior = prior if is_clearly_better(prior, wary, design) else wary

        def relearn(members: list[np.ndarray]) -> Prior:
            some = evidence_of(design, members)
            return self._prior(design, estimate.stepped(some, True).stepped(some, True), {})

        is_inlier = estimate.statistics.residuals.inlier[np.argsort(evidence.positions)] > 0.5
        if n_outliers := int(np.sum(~is_inlier)):
            logger.info("Set aside %s far from all the others.", counted(n_outliers, "label"))
        found = check(design, relearn, is_inlier, rng) if tasks.schema.shared else None
        facts = prior.origin.facts | (found.facts if found else {})
        prior = replace(prior, origin=replace(prior.origin, facts=facts))
        return _Learned(prior, found, was_cut_short or evidence.is_spent)

    def _prior(self, design: Design, estimate: Estimate, facts: dict[str, Any]) -> Prior:
        means, order = estimate.means, np.argsort(-estimate.mixture_weights, kind="stable")
        # So many rows inform a large category's shared effects that they are taken as known.
        is_unsure = means.varies | (means.blocks < 1)
        covariances = means.doubt * np.outer(is_unsure, is_unsure)
        covariances[:, np.outer(means.varies, means.varies)] += estimate.form.matrix.ravel()
        clusters = tuple(
            Gaussian(design.whole(means.values[k]), Dense.of(covariances[k])) for k in order
        )
        tasks, statistics, mixture_weights = (
            design.tasks,
            estimate.statistics,
            estimate.mixture_weights[order],
        )
        facts = {
            "clusters": len(mixture_weights),
            "cluster_shares": tuple(mixture_weights.tolist()),
            "factors": estimate.form.target.rank,
            "shrinkage_in_tasks": estimate.form.shrinkage,
            **facts,
        }
        mixture = guarded(Mixture(clusters, mixture_weights), self.guard, design, estimate.family)
        origin = Origin(self.name, len(tasks), len(tasks.y), facts)
        design = design.extrapolating(mixture.mean)
        if self.keep_tasks:
            weights = design.in_full(design.whole(statistics.weights))
            kept = OldTasks(tuple(tasks.names), statistics.membership[:, order], weights)
            origin = replace(origin, tasks=kept)
        prior = design.prior(mixture, estimate.family, origin, averaged=True)
        return replace(prior, is_variational=True)
