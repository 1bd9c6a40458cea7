"""The `EmpiricalBayes` method."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from hbprior.data.tasks import Tasks
from hbprior.messages import logger
from hbprior.methods.design import Design
from hbprior.methods.empirical_bayes.curved import halfway_to_the_trees, is_clearly_better
from hbprior.methods.empirical_bayes.evidence import Evidence
from hbprior.methods.empirical_bayes.guard import guarded
from hbprior.methods.empirical_bayes.leftover import deal_folds
from hbprior.methods.empirical_bayes.search import (
    MOST_CLUSTERS,
    Estimate,
    best_estimate,
    climb,
    one_cluster,
)
from hbprior.methods.empirical_bayes.terms import Chooser
from hbprior.methods.method import Method, check_convergence, require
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
        noise: For numbers. "robust" lets the noise differ by task and sets wild labels aside.
            "plain" is one normal distribution for all, as in a linear mixed model.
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
        shared = tasks.schema.shared
        design = Design.of(tasks, self.name, MOST_FEATURES, pools_levels=shared)
        # A sample of the tasks is enough to choose the form. All of them then fit it.
        sample = [
            tasks.members[each] for each in np.sort(rng.permutation(len(tasks))[:_TASKS_SEARCHED])
        ]
        is_whole, [pooling] = len(sample) == len(tasks), rng.spawn(1)
        fold_of = deal_folds(np.array([*map(len, tasks.members)]), pooling, finely)

        def evidence_of(design: Design, members: list[np.ndarray]) -> Evidence:
            budget = self.effort * _USUAL_BUDGET
            return Evidence(design.problem, members, design.is_slope, n_jobs, budget)

        curves = self.trees and shared and not sparse.issparse(design.rows)
        with few_blas_threads(len(design.is_slope)):
            chooser = Chooser(evidence_of, sample, fold_of)
            design, evidence, start, facts = chooser.best(design, curves, pooling)
            estimate = best_estimate(evidence, start, self.most_clusters if shared else 1, rng)
            cut_short = evidence.is_spent
            if not is_whole:
                estimate = climb(evidence := evidence_of(design, tasks.members), estimate)
        if cut_short or evidence.is_spent:
            logger.info(
                "The table is large, so the search for related effects and clusters was cut short. "
                "Keep fewer columns (--features), or raise EmpiricalBayes(effort=)."
            )
        check_convergence(estimate.statistics.converged, "An old task's fit")
        prior = self._prior(design, estimate, facts)
        if TREES in design.layout:
            wary = self._prior(design, halfway_to_the_trees(design, estimate), facts)
            prior = prior if is_clearly_better(prior, wary, design) else wary
        return prior, fold_of

    def learn_on(self, design: Design, rng: np.random.Generator) -> Prior:
        """With the design's own columns, and no pooled terms."""
        tasks, budget = design.tasks, self.effort * _USUAL_BUDGET
        evidence = Evidence(design.problem, tasks.members, design.is_slope, None, budget)
        with few_blas_threads(len(design.is_slope)):
            start = one_cluster(evidence, design.family, tasks.schema.shared)
            return self._prior(design, best_estimate(evidence, start, self.most_clusters, rng), {})

    def _prior(self, design: Design, estimate: Estimate, facts: dict[str, Any]) -> Prior:
        means, order = estimate.means, np.argsort(-estimate.shares, kind="stable")
        clusters = tuple(
            Gaussian(
                design.whole(means.values[k]), Dense.of(estimate.form.matrix + means.uncertainty[k])
            )
            for k in order
        )
        tasks, statistics, shares = design.tasks, estimate.statistics, estimate.shares[order]
        weights = design.in_full(design.whole(statistics.weights))
        kept = OldTasks(tuple(tasks.names), statistics.membership[:, order], weights)
        facts = {
            "clusters": len(shares),
            "cluster_shares": tuple(shares.tolist()),
            "factors": estimate.form.target.rank,
            "shrinkage_in_tasks": estimate.form.shrinkage,
            **facts,
        }
        origin = Origin(
            self.name, len(tasks), len(tasks.y), facts, kept if self.keep_tasks else None
        )
        mixture = guarded(Mixture(clusters, shares), self.guard, design)
        return design.prior(mixture, estimate.family, origin, averaged=True)
