"""The `EmpiricalBayes` method and the prior that it learns."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from hbprior.data.encoding import INTERCEPT
from hbprior.data.tasks import Tasks
from hbprior.estimators.prior import Origin, Prior
from hbprior.messages import logger
from hbprior.methods.empirical_bayes.evidence import Evidence
from hbprior.methods.empirical_bayes.search import MOST_CLUSTERS, best_estimate, climb
from hbprior.methods.method import Method, check_convergence, encode_table, require
from hbprior.model.covariance import Dense, Matrix
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.rules import Averaged, Rule
from hbprior.solve.runtime import few_blas_threads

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
    most_clusters: int = MOST_CLUSTERS
    guard: float = 0.05
    keep_tasks: bool = False
    effort: float = 1.0

    def __post_init__(self) -> None:
        require(self.most_clusters >= 1, "most_clusters", self.most_clusters, "1 or more")
        require(0 <= self.guard < 1, "guard", self.guard, "at least 0 and below 1")
        require(self.effort > 0, "effort", self.effort, "above 0")

    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior:
        encoding, rows = encode_table(tasks, self.name, MOST_FEATURES)
        # A sample of the tasks is enough to choose the form. All of them then fit it.
        sample = np.sort(rng.permutation(len(tasks))[:_TASKS_SEARCHED])
        members, budget = [tasks.members[each] for each in sample], self.effort * _USUAL_BUDGET
        evidence = Evidence(rows, tasks.y, members, n_jobs, budget)
        with few_blas_threads(evidence.width):
            estimate = best_estimate(evidence, tasks.schema.shared, self.most_clusters, rng)
            cut_short = evidence.is_spent
            if len(sample) < len(tasks):
                evidence = Evidence(rows, tasks.y, tasks.members, n_jobs, budget)
                estimate = climb(evidence, estimate)
        if cut_short or evidence.is_spent:
            logger.info(
                "The table is large, so the search for related effects and clusters was cut short. "
                "Keep fewer columns (--features), or raise EmpiricalBayes(effort=)."
            )
        check_convergence(estimate.statistics.converged, "An old task's fit")

        means, order = estimate.means, np.argsort(-estimate.shares, kind="stable")
        clusters = tuple(
            Gaussian(means.values[k], Dense(estimate.form.matrix + means.uncertainty[k]))
            for k in order
        )
        summaries = None
        if self.keep_tasks:
            statistics = estimate.statistics
            membership = statistics.membership[:, order]
            summaries = TaskSummaries(tuple(tasks.names), membership, statistics.weights)
        return ClusteredPrior(
            encoding,
            tasks.schema,
            Origin.of(self.name, tasks),
            _guarded(Mixture(clusters, estimate.shares[order]), self.guard),
            estimate.form.target.rank,
            estimate.form.pull,
            summaries,
        )


def _guarded(mixture: Mixture, guard: float) -> Mixture:
    """Add a vague component: effects of the sizes seen so far, but of any sign and anywhere.

    Half of it is the old tasks' second moment about zero, which covers a task with its labels
    swapped. The other half spreads the same total evenly over the features.
    """
    if not guard:
        return mixture
    moment = mixture.covariance_matrix() + np.outer(mixture.mean, mixture.mean)
    even = np.append(np.full(len(moment) - 1, np.diag(moment)[:-1].mean()), moment[-1, -1])
    vague = Gaussian(np.zeros(len(moment)), Dense((moment + np.diag(even)) / 2))
    return Mixture(
        (*mixture.components, vague), np.append(mixture.shares * (1 - guard), guard), True
    )


@dataclass(frozen=True, eq=False)
class TaskSummaries:
    kind: ClassVar[str] = "task-summaries"
    names: tuple[Any, ...]
    membership: np.ndarray
    weights: np.ndarray

    def table(self) -> pd.DataFrame:
        cluster, chance = self.membership.argmax(axis=1) + 1, self.membership.max(axis=1)
        return pd.DataFrame({"task": self.names, "cluster": cluster, "probability": chance})


@dataclass(frozen=True, eq=False, repr=False)
class ClusteredPrior(Prior):
    """Σ was shrunk toward a diagonal plus `rank` factors, as if by `pull` more tasks."""

    kind = "clustered-prior"
    mixture: Mixture
    rank: int
    pull: float
    tasks: TaskSummaries | None = None

    def _mixture(self, counts: np.ndarray) -> Mixture:
        return self.mixture

    def _rule(self, counts: np.ndarray) -> Rule:
        return Averaged()

    def _details(self) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
        clusters = self.mixture.without_guard()
        facts = {
            "clusters": len(clusters.shares),
            "cluster_shares": clusters.shares.tolist(),
            "factors": self.rank,
            "shrinkage_in_tasks": self.pull,
        }
        _, tables = super()._details()
        if len(clusters.shares) > 1:
            means = np.array([each.mean for each in clusters.components]).T
            names = [f"cluster_{number + 1}" for number in range(means.shape[1])]
            table = pd.DataFrame(self.encoding.in_own_units(means), columns=names)
            table.insert(0, "feature", [*self.encoding.names, INTERCEPT])
            tables["cluster_effects"] = table.iloc[np.argsort(-np.ptp(means, axis=1))]
        if self.tasks is not None:
            tables["members"] = self.tasks.table()
        return facts, tables

    def _similar_tasks(
        self, rows: Matrix, y: np.ndarray, weight: np.ndarray
    ) -> pd.DataFrame | None:
        if self.tasks is None:
            return None
        margins = (2 * y - 1)[:, None] * (rows @ self.tasks.weights.T)
        fit = weight @ special.log_expit(margins)
        if not self.schema.shared:  # which class is which is arbitrary
            fit = np.logaddexp(fit, weight @ special.log_expit(-margins))
        table = self.tasks.table()[["task", "cluster"]].assign(resemblance=special.softmax(fit))
        return table.sort_values("resemblance", ascending=False, kind="stable", ignore_index=True)
