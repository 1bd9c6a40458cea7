"""The `EmpiricalBayes` method."""

from dataclasses import dataclass

import numpy as np

from hbprior.data.tasks import Tasks
from hbprior.messages import logger
from hbprior.methods.empirical_bayes.evidence import Evidence
from hbprior.methods.empirical_bayes.search import MOST_CLUSTERS, best_estimate, climb
from hbprior.methods.method import Method, check_convergence, encode_table, require
from hbprior.model.belief import Fixed
from hbprior.model.covariance import Dense
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.prior import OldTasks, Origin, Prior
from hbprior.model.rows import Features
from hbprior.solve.runtime import few_blas_threads
from hbprior.terms.kinds import TABLE
from hbprior.terms.table_layout import width_for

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
    """

    name = "empirical-bayes"
    reads = (TABLE,)
    most_clusters: int = MOST_CLUSTERS
    guard: float = 0.05
    keep_tasks: bool = False
    effort: float = 1.0

    def __post_init__(self) -> None:
        require(self.most_clusters >= 1, "most_clusters", self.most_clusters, "1 or more")
        require(0 <= self.guard < 1, "guard", self.guard, "at least 0 and below 1")
        require(self.effort > 0, "effort", self.effort, "above 0")

    @classmethod
    def suits(cls, X: Features) -> bool:
        return super().suits(X) and X.shape[1] <= MOST_FEATURES and width_for(X) <= MOST_FEATURES

    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior:
        layout, rows = encode_table(tasks, self.name, MOST_FEATURES)
        # A sample of the tasks is enough to choose the form. All of them then fit it.
        sample = np.sort(rng.permutation(len(tasks))[:_TASKS_SEARCHED])
        members, budget = [tasks.members[each] for each in sample], self.effort * _USUAL_BUDGET
        evidence = Evidence(tasks.family, rows, layout.is_slope, tasks.y, members, n_jobs, budget)
        with few_blas_threads(evidence.width):
            estimate = best_estimate(evidence, tasks.schema.shared, self.most_clusters, rng)
            cut_short = evidence.is_spent
            if len(sample) < len(tasks):
                evidence = Evidence(
                    tasks.family, rows, layout.is_slope, tasks.y, tasks.members, n_jobs, budget
                )
                estimate = climb(evidence, estimate)
        if cut_short or evidence.is_spent:
            logger.info(
                "The table is large, so the search for related effects and clusters was cut short. "
                "Keep fewer columns (--features), or raise EmpiricalBayes(effort=)."
            )
        check_convergence(estimate.statistics.converged, "An old task's fit")

        means, order = estimate.means, np.argsort(-estimate.shares, kind="stable")
        clusters = tuple(
            Gaussian(means.values[k], Dense.of(estimate.form.matrix + means.uncertainty[k]))
            for k in order
        )
        statistics, shares = estimate.statistics, estimate.shares[order]
        kept = OldTasks(tuple(tasks.names), statistics.membership[:, order], statistics.weights)
        facts = {
            "clusters": len(shares),
            "cluster_shares": tuple(shares.tolist()),
            "factors": estimate.form.target.rank,
            "shrinkage_in_tasks": estimate.form.shrinkage,
        }
        origin = Origin(
            self.name, len(tasks), len(tasks.y), facts, kept if self.keep_tasks else None
        )
        mixture = _guarded(Mixture(clusters, shares), self.guard, layout.is_slope)
        return Prior(layout, tasks.family, Fixed(mixture, averaged=True), tasks.schema, origin)


def _guarded(mixture: Mixture, guard: float, is_slope: np.ndarray) -> Mixture:
    """Add a vague component: effects of the sizes seen so far, but of any sign and anywhere.

    Half of it is the old tasks' second moment about zero, which covers a task with its labels
    swapped. The other half spreads the same total evenly over the features.
    """
    if not guard:
        return mixture
    moment = mixture.covariance_matrix() + np.outer(mixture.mean, mixture.mean)
    even = np.where(is_slope, np.diag(moment)[is_slope].mean(), np.diag(moment))
    vague = Gaussian(np.zeros(len(moment)), Dense.of((moment + np.diag(even)) / 2))
    return Mixture(
        (*mixture.components, vague), np.append(mixture.shares * (1 - guard), guard), True
    )
