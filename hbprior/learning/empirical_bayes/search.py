"""Climbing the objective: over Σ's factors, then the number of clusters, then all of Σ."""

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
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.covariance import Factored, Gradient, Shrunk
from hbprior.learning.empirical_bayes.dynamics import with_covariance_stepped
from hbprior.learning.empirical_bayes.evidence import Evidence, Population, Statistics
from hbprior.learning.empirical_bayes.means import Means
from hbprior.learning.empirical_bayes.processes import stepped_processes
from hbprior.learning.method import check_convergence
from hbprior.messages import track

Form = TypeVar("Form", Factored, Shrunk)


@dataclass(frozen=True, eq=False)
class PopulationFit(Generic[Form]):
    """π, μ and Σ in some `form`, and the statistics from which the last step was taken."""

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

    @property
    def between_clusters(self) -> np.ndarray:
        """What the gaps between the clusters add to Σ, were they one population."""
        values = self.means.values
        apart = (values - self.mixture_weights @ values)[:, self.means.varies]
        return (apart.T * self.mixture_weights) @ apart

    @cached_property
    def objective(self) -> float:
        """The log evidence, less the Occam factors of π, μ and Σ."""
        of_mixture_weights = (len(self.mixture_weights) - 1) / 2 * np.log(self.gradient.n_tasks)
        penalties = self.means.penalty + self.form.penalty(self.gradient) + of_mixture_weights
        return self.statistics.log_evidence - penalties

    def stepped(self, evidence: Evidence) -> "PopulationFit[Form]":
        return _step(
            evidence, self.mixture_weights, self.means, self.form, self.family, self.processes
        )

    def with_family(self, family: Family) -> "PopulationFit[Form]":
        return replace(self, statistics=self.statistics._replace(family=family))


FactoredFit = PopulationFit[Factored]
FullFit = PopulationFit[Shrunk]


def fit_one_cluster(evidence: Evidence, design: Design) -> FactoredFit:
    means, form = Means.at_zero(design), Factored.guess(design.is_slope[evidence.varies])
    fit = _step(evidence, np.ones(1), means, form, design.family, design.processes)
    return _with_factors(evidence, _with_dynamics_learned(evidence, fit))


def fit_plain_model(evidence: Evidence, design: Design) -> FullFit:
    """A plain mixed model: one cluster, with no prior on μ or on Σ.

    As in lme4, only normal noise gets REML, and other outcomes plain maximum likelihood.
    """
    means = replace(Means.at_zero(design), is_flat=True, is_restricted=not design.family.is_curved)
    form = Shrunk.unstructured(Factored.guess(design.is_slope[evidence.varies]))
    start = _step(evidence, np.ones(1), means, form, design.family, design.processes)
    return climb(evidence, _with_dynamics_learned(evidence, start))


def resumed(
    evidence: Evidence, design: Design, earlier: FactoredFit, smaller: Design, to_beat: float
) -> FactoredFit:
    """One cluster, starting from the `earlier` fit of a design with only some of the weights."""
    is_old = np.tile(np.isin(design.layout.names, smaller.layout.names), design.family.n_scores)
    means, form = Means.at_zero(design), Factored.guess(design.is_slope[evidence.varies])
    if TREES not in design.layout or TREES in smaller.layout:  # trees take the columns' place
        means.values[:, is_old] = earlier.means.values
    varied = np.zeros_like(is_old)
    varied[is_old] = smaller.varies.T.ravel()
    form.diagonal[varied[evidence.varies]] = np.diag(earlier.form.matrix)
    names = (block.name for block in smaller.random_blocks)
    learned = dict(zip(names, earlier.processes, strict=True))
    processes = tuple(
        block.process.starting_from(learned.get(block.name, block.process))
        for block in design.random_blocks
    )
    start = _step(evidence, np.ones(1), means, form, earlier.family, processes)
    return _with_factors(evidence, start, to_beat)


def _with_dynamics_learned(evidence: Evidence, fit: PopulationFit[Form]) -> PopulationFit[Form]:
    """Their covariance is then held, or its creeping would pass for a candidate's gain."""
    for _ in range(tuning.STEPS_FOR_DYNAMICS if fit.statistics.dynamics else 0):
        tasks = fit.statistics.dynamics
        assert tasks
        *others, dynamics = fit.processes
        dynamics = with_covariance_stepped(dynamics, evidence.blocks[-1].process, tasks)
        fit = replace(fit, processes=(*others, dynamics)).stepped(evidence)
    return fit


def fit_clusters(
    evidence: Evidence, single: FactoredFit, most_clusters: int, rng: np.random.Generator
) -> FullFit:
    """Add clusters for as long as each is kept.

    Each number is tried with a factored Σ first, which is quicker.
    """
    factored, best = single, _in_full(evidence, single)
    marginals = evidence.sweeper.marginals
    least_gain = tuning.LEAST_NATS + tuning.CLUSTER_NATS_A_TASK * evidence.n_tasks
    numbers = range(2, min(most_clusters, evidence.n_tasks // (tuning.SMALLEST_CLUSTER + 1)) + 1)
    tasks_differ = np.ptp(single.statistics.weights, axis=0).any()
    for n_clusters in track(numbers, "Looking for clusters of tasks", len(numbers)):
        if evidence.is_spent or not tasks_differ:
            break
        to_beat = factored.objective
        factored = _with_factors(evidence, _split(evidence, single, n_clusters, rng), to_beat)
        smallest = factored.statistics.membership.sum(axis=0).min()
        if factored.objective <= to_beat or smallest.round() < tuning.SMALLEST_CLUSTER:
            break
        to_beat = best.objective + least_gain
        candidate = _in_full(evidence, factored, to_beat)
        if candidate.objective <= to_beat:
            break
        best, marginals = candidate, evidence.sweeper.marginals
    evidence.sweeper.marginals = marginals
    return best


def climb(
    evidence: Evidence, fit: PopulationFit[Form], to_beat: float = -np.inf
) -> PopulationFit[Form]:
    """Step until the objective has all but stopped rising, or could not reach `to_beat`.

    The steps can swing from side to side, so their pace is that of the better of each two.
    """
    tolerance = _tolerance(evidence, fit)
    recent = deque([fit.stepped(evidence)], maxlen=4)
    for _ in range(tuning.MOST_STEPS):
        recent.append(recent[-1].stepped(evidence))
        values = [step.objective for step in recent]
        if abs(values[-1] - values[-2]) < tolerance / 4:
            break
        if len(values) == recent.maxlen:
            pace = (max(values[2:]) - max(values[:2])) / 2
            is_behind = values[-1] + tuning.STEPS_OF_GRACE * pace < to_beat
            if pace < tolerance or is_behind or evidence.is_spent:
                break
    return max(recent[-2], recent[-1], key=lambda step: step.objective)


def _tolerance(evidence: Evidence, fit: PopulationFit) -> float:
    """The gain, in nats a step, that is not worth another pass over the tasks."""
    tolerance = max(
        tuning.TOLERANCE + tuning.TOLERANCE_A_TASK * evidence.n_tasks,
        tuning.TOLERANCE_A_ROW * len(evidence.positions),
    )
    if fit.statistics.dynamics:
        return tuning.TOLERANCE_IN_TIME * tolerance
    if fit.means.is_flat:
        return tuning.CLOSELY * tolerance
    return tuning.ROUGHLY * tolerance if isinstance(fit.form, Factored) else tolerance


def _with_factors(evidence: Evidence, fit: FactoredFit, to_beat: float = -np.inf) -> FactoredFit:
    """Climb, and add factors to Σ for as long as they promise a gain and deliver one.

    They are part of fitting Σ and no candidates: held to `least_gain`, they predicted worse.
    """
    fit = climb(evidence, fit, to_beat)
    while not evidence.is_spent:
        richer, promise = fit.form.with_more_factors(fit.gradient)
        is_behind = fit.objective + tuning.UNDERPROMISE * promise < to_beat
        if promise <= tuning.FACTOR_NATS_A_ROW * len(evidence.positions) or is_behind:
            break
        candidate = climb(evidence, replace(fit, form=richer), to_beat)
        if candidate.objective < fit.objective:
            break
        fit = candidate
    return fit


def _in_full(evidence: Evidence, fit: FactoredFit, to_beat: float = -np.inf) -> FullFit:
    form = Shrunk.around(fit.form)
    start = _step(evidence, fit.mixture_weights, fit.means, form, fit.family, fit.processes)
    return climb(evidence, start, to_beat)


def _split(
    evidence: Evidence, single: FactoredFit, n_clusters: int, rng: np.random.Generator
) -> FactoredFit:
    """Start clusters from k-means on the tasks' weights, in a metric of what the rows can tell."""
    weights = single.statistics.weights
    information, axes = np.linalg.eigh(single.gradient.information)
    points = weights[:, evidence.varies] @ axes * np.sqrt(information.clip(0))
    centroids, _ = vq.kmeans(points, n_clusters, iter=5, thresh=1e-3, rng=rng)
    cluster, _ = vq.vq(points, centroids)
    sizes = np.bincount(cluster, minlength=n_clusters) + 1e-3  # k-means can leave one empty
    gaps = np.eye(n_clusters)[cluster].T @ (weights - single.means.values) / sizes[:, None]
    means = replace(single.means, values=single.means.values + gaps)
    # Σ gives up the spread between the clusters, or they would merge again.
    between = gaps[cluster].var(axis=0)[evidence.varies] / np.diag(single.form.matrix)
    within = np.maximum(1 - between, tuning.LEAST_SHARE_WITHIN)
    factor = np.sqrt(within)[:, None] * single.form.factor
    form = Factored(within * single.form.diagonal, factor, single.form.is_slope)
    return _step(evidence, sizes / sizes.sum(), means, form, single.family)


def with_shared_effects_solved(evidence: Evidence, fit: PopulationFit[Form]) -> PopulationFit[Form]:
    """A step leaves them as they were under the variances from before it."""
    if fit.statistics.shared is None:
        return fit
    precision = 1 / fit.means.prior_variances if fit.means.learned else None
    shared = evidence(fit.population._replace(mean_precision=precision)).shared
    assert shared
    check_convergence(shared.system.converged, "The solve for the shared effects")
    means = replace(fit.means, values=shared.mean[None])
    return replace(fit, means=means, statistics=fit.statistics._replace(shared=shared))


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
    processes = stepped_processes(evidence, processes, statistics)

    new_means, varying = means.step(statistics), np.ix_(evidence.varies, evidence.varies)
    scatter = new_means.scatter_about(means, statistics)[varying]
    information = statistics.information.sum(axis=0)[varying]
    gradient = Gradient(scatter, information, evidence.n_tasks)
    counts = statistics.membership.sum(axis=0) + 1
    return PopulationFit(
        counts / counts.sum(), new_means, form.step(gradient), statistics, gradient, processes
    )
