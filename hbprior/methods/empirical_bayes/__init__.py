"""A mixture of Gaussians by marginal likelihood, with a guard against negative transfer."""

from hbprior.methods.empirical_bayes.method import (
    MOST_FEATURES,
    ClusteredPrior,
    EmpiricalBayes,
    TaskSummaries,
)

__all__ = ["MOST_FEATURES", "ClusteredPrior", "EmpiricalBayes", "TaskSummaries"]
