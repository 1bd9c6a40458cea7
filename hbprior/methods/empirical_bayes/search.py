"""Climbing the evidence: first over the form of Σ, then over the number of clusters."""

import warnings
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from hbprior.messages import track
from hbprior.methods.empirical_bayes.evidence import Evidence, Population, Statistics
from hbprior.methods.empirical_bayes.structure import Factored, Gradient, Shrunk

MOST_CLUSTERS = 6
_SMALLEST_CLUSTER = 3
_MOST_STEPS = 50
_MEAN_INTERCEPT_VARIANCE = 10.0

Form = TypeVar("Form", Factored, Shrunk)


@dataclass(frozen=True, eq=False)
class Estimate(Generic[Form]):
    """A population, and what was known when the last step toward it was taken.

    The slopes in μ have the prior N(0, `mean_variance`), and each μ has the posterior covariance
    `uncertainty`. Tasks with their own labels have μ = 0, marked by a `mean_variance` of 0.
    """

    shares: np.ndarray
    means: np.ndarray
    form: Form
    mean_variance: float
    uncertainty: np.ndarray
    statistics: Statistics
    gradient: Gradient
    mean_price: float

    @property
    def net_evidence(self) -> float:
        """The log evidence, with μ, Σ and π integrated out to second order."""
        share_price = (len(self.shares) - 1) / 2 * np.log(self.gradient.n_tasks)
        prices = self.mean_price + self.form.price(self.gradient) + share_price
        return self.statistics.log_evidence - prices


def best_estimate(
    evidence: Evidence, shared: bool, most_clusters: int, rng: np.random.Generator
) -> Estimate[Shrunk]:
    most_clusters = min(most_clusters, evidence.n_tasks // (_SMALLEST_CLUSTER + 1)) if shared else 1
    width = evidence.width
    start = _step(evidence, np.ones(1), np.zeros((1, width)), Factored.guess(width), float(shared))
    single = best = _fit_covariance(evidence, start)
    sizes = range(2, most_clusters + 1)
    for n_clusters in track(sizes, "Looking for clusters of tasks", len(sizes)):
        candidate = _fit_covariance(evidence, _split(evidence, single, n_clusters, rng))
        smallest = candidate.statistics.membership.sum(axis=0).min()
        if candidate.net_evidence <= best.net_evidence or smallest < _SMALLEST_CLUSTER - 0.5:
            break
        best = candidate
    return best


def climb(evidence: Evidence, estimate: Estimate[Form]) -> Estimate[Form]:
    """Step until two steps in a row change the log evidence by a negligible amount."""
    negligible, calm = 0.02 + 2e-4 * evidence.n_tasks, 0
    for _ in range(_MOST_STEPS):
        before = estimate.statistics.log_evidence
        estimate = _step(
            evidence, estimate.shares, estimate.means, estimate.form, estimate.mean_variance
        )
        calm = calm + 1 if abs(estimate.statistics.log_evidence - before) < negligible else 0
        if calm == 2:
            break
    return estimate


def _fit_covariance(evidence: Evidence, estimate: Estimate[Factored]) -> Estimate[Shrunk]:
    estimate = climb(evidence, estimate)
    while richer := estimate.form.with_another_factor(estimate.gradient):
        estimate = climb(evidence, replace(estimate, form=richer))
    full = Shrunk.around(estimate.form)
    return climb(evidence, _step(evidence, estimate.shares, estimate.means, full, estimate.mean_variance))


def _split(
    evidence: Evidence, single: Estimate[Shrunk], n_clusters: int, rng: np.random.Generator
) -> Estimate[Factored]:
    """Start clusters from k-means on the tasks' weights, in a metric of what the rows can tell."""
    from sklearn.cluster import KMeans  # slow to import, and only learning needs it

    values, axes = np.linalg.eigh(single.gradient.information)
    points = single.statistics.weights @ axes * np.sqrt(values.clip(0))
    with warnings.catch_warnings(action="ignore"):  # identical tasks leave a cluster empty
        groups = KMeans(n_clusters, n_init=5, random_state=rng.integers(2**31)).fit_predict(points)
    sizes = np.bincount(groups, minlength=n_clusters) + 1e-3
    means = np.eye(n_clusters)[groups].T @ single.statistics.weights / sizes[:, None]
    form = Factored.guess(evidence.width)
    return _step(evidence, sizes / sizes.sum(), means, form, single.mean_variance)


def _step(
    evidence: Evidence, shares: np.ndarray, means: np.ndarray, form: Form, mean_variance: float
) -> Estimate[Form]:
    """One pass over the tasks: a Newton step for each μ, and a fixed-point step for the rest."""
    statistics = evidence(Population(shares, means, form.matrix))
    counts = statistics.membership.sum(axis=0) + 1e-9
    scatter, information = statistics.scatter, statistics.information
    uncertainty, mean_price = np.zeros_like(information), 0.0
    if mean_variance:
        variances = np.append(np.full(evidence.width - 1, mean_variance), _MEAN_INTERCEPT_VARIANCE)
        uncertainty = np.linalg.inv(information + np.diag(1 / variances))
        narrowing = np.log(variances).sum() - np.linalg.slogdet(uncertainty)[1]
        mean_price = (narrowing.sum() + (means**2 / variances).sum()) / 2
        move = np.einsum("kde,ke->kd", uncertainty, statistics.score - means / variances)
        means = means + move
        # Measure the scatter about the new μ, and add back what fitting μ took out of it (REML).
        left = statistics.score - np.einsum("kde,ke->kd", information, move)
        added = _outer(left) - _outer(statistics.score) + information @ uncertainty @ information
        scatter = scatter + added / counts[:, None, None]
        unknown = np.einsum("kdd->kd", uncertainty)[:, :-1] / mean_variance
        mean_variance = ((means[:, :-1] ** 2).sum() + 1) / ((1 - unknown).sum() + 1)

    gradient = Gradient(scatter.sum(axis=0), information.sum(axis=0), evidence.n_tasks)
    shares = (counts + 1) / (counts + 1).sum()
    return Estimate(
        shares, means, form.step(gradient), mean_variance, uncertainty, statistics, gradient, mean_price
    )


def _outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, :, None] * vectors[:, None, :]
