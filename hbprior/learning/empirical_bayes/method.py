"""The `EmpiricalBayes` method."""

from dataclasses import dataclass, replace

import numpy as np

from hbprior.data.causes import check_what_can_be_learned
from hbprior.data.tasks import Tasks
from hbprior.features.kinds import TABLE
from hbprior.features.table_layout import width_for
from hbprior.inference.runtime import few_blas_threads
from hbprior.latent.prior import Prior
from hbprior.latent.rows import Features
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.learning import Learning
from hbprior.learning.empirical_bayes.residuals import deal_folds
from hbprior.learning.empirical_bayes.search import (
    MOST_CLUSTERS,
    best_estimate,
    first_estimate,
)
from hbprior.learning.method import Method, require
from hbprior.messages import logger

MOST_FEATURES = 1000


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

    Examples:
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
    takes_any_outcome = takes_effects = True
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
    def is_plain(self) -> bool:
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
        fold_of = deal_folds(np.bincount(tasks.index), rng.spawn(1)[0], finely)
        learning, first, facts = Learning(self, fold_of, rng, n_jobs), None, {}
        with few_blas_threads(design.varies.sum()):
            if tasks.time and not learning.drift_pays(first := learning.first_model(design)):
                facts = {"drift": f"none, so {tasks.time} is an ordinary column"}
                tasks, first = replace(tasks, roles=replace(tasks.roles, time=None)), None
                design = Design.of(tasks, self.name, MOST_FEATURES, tasks.schema.shared)
            check_what_can_be_learned(tasks, design.rows)
            found = learning.learned(design, first)
            if found.check and found.check.is_biased and (simpler := design.family.simpler()):
                other = learning.learned(
                    replace(design, start=design.start._replace(family=simpler))
                )
                found = min(found, other, key=lambda it: it.check.sure_bias if it.check else 0)
        if found.was_cut_short:
            logger.info(
                "The table is large, so the search for related effects and clusters was cut short. "
                "Keep fewer columns (--features), or raise EmpiricalBayes(effort=)."
            )
        if found.check:
            found.check.report(design)
        origin = replace(found.prior.origin, facts=found.prior.origin.facts | facts)
        return replace(found.prior, origin=origin), fold_of

    def learn_on(self, design: Design, rng: np.random.Generator) -> Prior:
        """With the design's own columns, and no pooled terms."""
        learning = Learning(self, np.zeros(len(design.tasks), int), rng, None)
        evidence = learning.evidence_of(design, design.tasks.members)
        with few_blas_threads(design.varies.sum()):
            single = first_estimate(evidence, design)
            return learning.prior(design, best_estimate(evidence, single, self.most_clusters, rng))
