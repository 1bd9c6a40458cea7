"""Climbing the evidence: first over the form of Σ, then over the number of clusters."""

import warnings
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hbprior.messages import track
from hbprior.methods.empirical_bayes.evidence import Evidence, Population, Statistics
from hbprior.methods.empirical_bayes.means import Means
from hbprior.methods.empirical_bayes.structure import Factored, Gradient, Shrunk
from hbprior.model.family import Family

MOST_CLUSTERS = 6
_SMALLEST_CLUSTER = 3
_FEWEST_STEPS, _MOST_STEPS = 4, 50
LAPLACE_ERROR = 0.02  # nats a task: a smaller gain may be the approximation's own
_HOPELESS = 15.0  # nats behind, which freeing the rest of Σ will not make up

Form = TypeVar("Form", Factored, Shrunk)


@dataclass(frozen=True, eq=False)
class Estimate(Generic[Form]):
    """A population, and the statistics from which the last step toward it was taken."""

    shares: np.ndarray
    means: Means
    form: Form
    statistics: Statistics
    gradient: Gradient

    @property
    def family(self) -> Family:
        return self.statistics.family

    @property
    def population(self) -> Population:
        return Population(self.shares, self.means.values, self.form.matrix, self.family)

    @property
    def net_evidence(self) -> float:
        """The log evidence, with μ, Σ and π integrated out to second order."""
        share_penalty = (len(self.shares) - 1) / 2 * np.log(self.gradient.n_tasks)
        penalties = self.means.penalty + self.form.penalty(self.gradient) + share_penalty
        return self.statistics.log_evidence - penalties


class OneCluster(NamedTuple):
    """With a Σ of a few factors, and then with a full one."""

    factored: Estimate[Factored]
    full: Estimate[Shrunk]


def one_cluster(evidence: Evidence, family: Family, shared: bool) -> OneCluster:
    means = Means.starting_at(np.zeros((1, evidence.width)), evidence.is_slope, learned=shared)
    start = _step(evidence, np.ones(1), means, Factored.guess(evidence.is_slope), family)
    return OneCluster(factored := _fit_factors(evidence, start), _fit_full(evidence, factored))


def best_estimate(
    evidence: Evidence, start: OneCluster, most_clusters: int, rng: np.random.Generator
) -> Estimate[Shrunk]:
    most_clusters = min(most_clusters, evidence.n_tasks // (_SMALLEST_CLUSTER + 1))
    factored, single = start
    best = single
    sizes = range(2, most_clusters + 1)
    for n_clusters in track(sizes, "Looking for clusters of tasks", len(sizes)):
        if evidence.is_spent:
            break
        to_beat = factored.net_evidence
        factored = _fit_factors(evidence, _split(evidence, single, n_clusters, rng), roughly=True)
        if factored.net_evidence < to_beat - _HOPELESS:
            break
        candidate = _fit_full(evidence, climb(evidence, factored))
        smallest = candidate.statistics.membership.sum(axis=0).min()
        if smallest < _SMALLEST_CLUSTER - 0.5 or n_clusters > len(best.shares) + 2:
            break
        if candidate.net_evidence > best.net_evidence + LAPLACE_ERROR * evidence.n_tasks:
            best = candidate
    return best


def climb(evidence: Evidence, estimate: Estimate[Form], roughly: bool = False) -> Estimate[Form]:
    """Step until two steps in a row change the log evidence by a negligible amount."""
    negligible = max(0.02 + 4e-4 * evidence.n_tasks, 5e-5 * len(evidence.positions))
    negligible, calm = negligible * (5 if roughly else 1), 0
    for count in range(1, _MOST_STEPS + 1):
        before = estimate.statistics.log_evidence
        estimate = _step(evidence, estimate.shares, estimate.means, estimate.form, estimate.family)
        calm = calm + 1 if abs(estimate.statistics.log_evidence - before) < negligible else 0
        if calm == 2 or (evidence.is_spent and count >= _FEWEST_STEPS):
            break
    return estimate


def _fit_factors(
    evidence: Evidence, estimate: Estimate[Factored], roughly: bool = False
) -> Estimate[Factored]:
    estimate = climb(evidence, estimate, roughly)
    while not evidence.is_spent and (
        richer := estimate.form.with_another_factor(estimate.gradient)
    ):
        estimate = climb(evidence, replace(estimate, form=richer), roughly)
    return estimate


def _fit_full(evidence: Evidence, estimate: Estimate[Factored]) -> Estimate[Shrunk]:
    full = Shrunk.around(estimate.form)
    return climb(evidence, _step(evidence, estimate.shares, estimate.means, full, estimate.family))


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
    form = Factored.guess(evidence.is_slope)
    return _step(
        evidence,
        sizes / sizes.sum(),
        Means.starting_at(means, evidence.is_slope),
        form,
        single.family,
    )


def _step(
    evidence: Evidence, shares: np.ndarray, means: Means, form: Form, family: Family
) -> Estimate[Form]:
    """One pass over the tasks, and one step for each of π, μ and Σ."""
    statistics = evidence(Population(shares, means.values, form.matrix, family))
    moved = means.step(statistics)
    scatter = moved.scatter_about(means, statistics)
    gradient = Gradient(scatter, statistics.information.sum(axis=0), evidence.n_tasks)
    counts = statistics.membership.sum(axis=0) + 1
    return Estimate(counts / counts.sum(), moved, form.step(gradient), statistics, gradient)
