"""Climbing the evidence: over Σ's factors, then the number of clusters, then all of Σ."""

from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from scipy.cluster import vq

from hbprior.families.family import Family
from hbprior.features.trees import TREES
from hbprior.latent.markov import Process
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.evidence import Evidence, Population, Statistics
from hbprior.learning.empirical_bayes.means import Means
from hbprior.learning.empirical_bayes.processes import likeliest_drift, refitted
from hbprior.learning.empirical_bayes.structure import Factored, Gradient, Shrunk
from hbprior.messages import track

MOST_CLUSTERS = 6
_SMALLEST_CLUSTER = 3
_STEPS_COMPARED, _MOST_STEPS = 3, 50
_STEPS_OF_GRACE = 5  # a candidate that this many steps like its last would leave behind is stopped
_NEGLIGIBLE, _ROUGHLY = 5e-5, 3  # nats a row; and as a multiple, while the form is still open
_CLOSELY = 0.01  # for a plain mixed model, whose variances are compared with other programs'
_LEAST_GAIN = 0.02  # nats a task, for another cluster

Form = TypeVar("Form", Factored, Shrunk)


@dataclass(frozen=True, eq=False)
class PopulationFit(Generic[Form]):
    """A population, and the statistics from which the last step toward it was taken."""

    mixture_weights: np.ndarray
    means: Means
    form: Form
    statistics: Statistics
    gradient: Gradient
    processes: tuple[Process, ...] = ()

    @property
    def family(self) -> Family:
        return self.statistics.family

    @property
    def population(self) -> Population:
        return Population(
            self.mixture_weights, self.means.values, self.form.matrix, self.family, self.processes
        )

    @cached_property
    def net_evidence(self) -> float:
        """The log evidence, with μ, Σ and π integrated out to second order."""
        share_penalty = (len(self.mixture_weights) - 1) / 2 * np.log(self.gradient.n_tasks)
        penalties = self.means.penalty + self.form.penalty(self.gradient) + share_penalty
        return self.statistics.log_evidence - penalties

    def stepped(self, evidence: Evidence, keeps_family: bool = False) -> "PopulationFit[Form]":
        found = _step(
            evidence, self.mixture_weights, self.means, self.form, self.family, self.processes
        )
        family = self.family if keeps_family else found.family
        return replace(found, statistics=found.statistics._replace(family=family))


def first_estimate(evidence: Evidence, design: Design) -> PopulationFit[Factored]:
    """Of one cluster."""
    means, form = Means.at_zero(design), Factored.guess(design.is_slope[evidence.varies])
    start = _step(evidence, np.ones(1), means, form, design.family, design.processes)
    start = (
        with_likeliest_drift(evidence, climb(evidence, start), design) if design.drifts else start
    )
    return _with_factors(evidence, start)


def reml_estimate(evidence: Evidence, design: Design) -> PopulationFit[Shrunk]:
    """A plain mixed model: one cluster, with no prior on μ or on Σ.

    As in lme4, only normal noise gets REML, and other outcomes plain maximum likelihood.
    """
    means = replace(Means.at_zero(design), is_flat=True, is_restricted=not design.family.is_curved)
    form = Shrunk.unstructured(Factored.guess(design.is_slope[evidence.varies]))
    start = _step(evidence, np.ones(1), means, form, design.family, design.processes)
    return with_likeliest_drift(evidence, climb(evidence, start), design)


def resumed(
    evidence: Evidence,
    design: Design,
    earlier: PopulationFit[Factored],
    smaller: Design,
    to_beat: float,
) -> PopulationFit[Factored]:
    """Of one cluster, starting from the estimate for a design with some of the weights."""
    is_old = np.tile(np.isin(design.layout.names, smaller.layout.names), design.family.n_scores)
    means, form = Means.at_zero(design), Factored.guess(design.is_slope[evidence.varies])
    varied = np.zeros_like(is_old)
    varied[is_old] = smaller.varies.T.ravel()
    form.diagonal[varied[evidence.varies]] = np.diag(earlier.form.matrix)
    learned = dict(zip((it.name for it in smaller.latent.terms), earlier.processes, strict=True))
    processes = tuple(
        it.process.starting_from(learned.get(it.name, it.process)) for it in design.latent.terms
    )
    if TREES not in design.layout or TREES in smaller.layout:  # trees take the columns' place
        means.values[:, is_old] = earlier.means.values
    return _with_factors(
        evidence, _step(evidence, np.ones(1), means, form, earlier.family, processes), to_beat
    )


def with_likeliest_drift(
    evidence: Evidence, estimate: PopulationFit[Form], design: Design
) -> PopulationFit[Form]:
    if not design.drifts:
        return estimate
    drift = likeliest_drift(evidence, estimate.population, estimate.statistics, design)
    return climb(evidence, replace(estimate, processes=(*estimate.processes[:-1], drift)))


def best_estimate(
    evidence: Evidence,
    single: PopulationFit[Factored],
    most_clusters: int,
    rng: np.random.Generator,
) -> PopulationFit[Shrunk]:
    """Clusters are added for as long as each pays."""
    factored, best = single, _in_full(evidence, single)
    marginals, least = evidence.sweeper.marginals, _LEAST_GAIN * evidence.n_tasks
    sizes = range(2, min(most_clusters, evidence.n_tasks // (_SMALLEST_CLUSTER + 1)) + 1)
    for n_clusters in track(sizes, "Looking for clusters of tasks", len(sizes)):
        if evidence.is_spent or not np.ptp(single.statistics.weights, axis=0).any():
            break
        to_beat = factored.net_evidence
        factored = _with_factors(evidence, _split(evidence, single, n_clusters, rng), to_beat)
        smallest = factored.statistics.membership.sum(axis=0).min()
        if factored.net_evidence <= to_beat or smallest < _SMALLEST_CLUSTER - 0.5:
            break
        found = _in_full(evidence, factored, best.net_evidence + least)
        if found.net_evidence <= best.net_evidence + least:
            break
        best, marginals = found, evidence.sweeper.marginals
    evidence.sweeper.marginals = marginals
    return best


def climb(
    evidence: Evidence, estimate: PopulationFit[Form], to_beat: float = -np.inf
) -> PopulationFit[Form]:
    """Step until the net evidence has all but stopped rising, and keep the best of the last few."""
    negligible = max(0.02 + 4e-4 * evidence.n_tasks, _NEGLIGIBLE * len(evidence.positions))
    negligible *= _ROUGHLY if isinstance(estimate.form, Factored) else 1
    negligible *= _CLOSELY if estimate.means.is_flat else 1
    recent = deque([estimate.stepped(evidence)], _STEPS_COMPARED + 1)
    for _ in range(_MOST_STEPS):
        recent.append(recent[-1].stepped(evidence))
        found = [each.net_evidence for each in recent]
        pace = (max(found[-2:]) - max(found[:2])) / (_STEPS_COMPARED - 1)
        is_behind = found[-1] + _STEPS_OF_GRACE * pace < to_beat
        is_over = pace < negligible or is_behind or evidence.is_spent
        if (len(found) > _STEPS_COMPARED and is_over) or abs(
            found[-1] - found[-2]
        ) < negligible / 4:
            break
    return max(list(recent)[-2:], key=lambda each: each.net_evidence)


def _with_factors(
    evidence: Evidence, estimate: PopulationFit[Factored], to_beat: float = -np.inf
) -> PopulationFit[Factored]:
    estimate, least = climb(evidence, estimate, to_beat), 10 * _NEGLIGIBLE * len(evidence.positions)
    while not evidence.is_spent:
        richer, gain = estimate.form.with_more_factors(estimate.gradient)
        if gain <= least or estimate.net_evidence + 3 * gain < to_beat:
            break
        found = climb(evidence, replace(estimate, form=richer), to_beat)
        if found.net_evidence < estimate.net_evidence:
            break
        estimate = found
    return estimate


def _in_full(
    evidence: Evidence, estimate: PopulationFit[Factored], to_beat: float = -np.inf
) -> PopulationFit[Shrunk]:
    form = Shrunk.around(estimate.form)
    start = _step(
        evidence,
        estimate.mixture_weights,
        estimate.means,
        form,
        estimate.family,
        estimate.processes,
    )
    return climb(evidence, start, to_beat)


def _split(
    evidence: Evidence, single: PopulationFit[Factored], n_clusters: int, rng: np.random.Generator
) -> PopulationFit[Factored]:
    """Start clusters from k-means on the tasks' weights, in a metric of what the rows can tell."""
    weights, (values, axes) = single.statistics.weights, np.linalg.eigh(single.gradient.information)
    points = weights[:, evidence.varies] @ axes * np.sqrt(values.clip(0))
    groups = vq.vq(points, vq.kmeans(points, n_clusters, 5, 1e-3, rng=rng)[0])[0]
    sizes = np.bincount(groups, minlength=n_clusters) + 1e-3
    centres = np.eye(n_clusters)[groups].T @ (weights - single.means.values) / sizes[:, None]
    between = np.cov(centres[groups].T, ddof=0).reshape(weights.shape[1], -1).diagonal()
    kept = np.maximum(1 - between[evidence.varies] / np.diag(single.form.matrix), 1 / 4)
    within = kept * single.form.diagonal, np.sqrt(kept)[:, None] * single.form.factor
    form = Factored(*within, single.form.is_slope)
    means = replace(single.means, values=single.means.values + centres)
    return _step(evidence, sizes / sizes.sum(), means, form, single.family)


def _step(
    evidence: Evidence,
    mixture_weights: np.ndarray,
    means: Means,
    form: Form,
    family: Family,
    processes: tuple[Process, ...] = (),
) -> PopulationFit[Form]:
    """One pass over the tasks, and one step for each of π, μ and Σ."""
    population = Population(mixture_weights, means.values, form.matrix, family, processes)
    precision = 1 / means.prior_variances if means.learned else None
    statistics = evidence(population._replace(mean_precision=precision))
    if statistics.shared is not None:
        means = replace(means, values=statistics.shared.mean[None])
        stepped: list[Process] = [refitted(each) for each in statistics.shared.fitted]
        processes = (*stepped, *processes[len(stepped) :])
    moved, varying = means.step(statistics), np.ix_(evidence.varies, evidence.varies)
    sums = moved.scatter_about(means, statistics), statistics.information.sum(axis=0)
    gradient = Gradient(sums[0][varying], sums[1][varying], evidence.n_tasks)
    counts = statistics.membership.sum(axis=0) + 1
    return PopulationFit(
        counts / counts.sum(), moved, form.step(gradient), statistics, gradient, processes
    )
