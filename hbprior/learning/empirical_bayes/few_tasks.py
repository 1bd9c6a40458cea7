"""A few tasks cannot settle how far tasks differ, so the prior is averaged over that.

As in INLA (Rue, Martino and Chopin 2009), the spreads' posterior is replaced by a few nodes, and
all else is Gaussian given a node. Each weight's spread has a posterior of its own, from its
profile. A node takes the same quantile of them all, and keeps the correlations that were fitted.

The hyperprior on a level's spread, or a group's, is half-normal. The slopes' variances are drawn
about a common one, as in the search, whose root is half-normal too.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from hbprior.inference.elimination import scores_of
from hbprior.inference.passes import Pass
from hbprior.latent.estimates import FEW_TASKS, NODE_PROBABILITIES, NODES
from hbprior.latent.markov import Process
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.evidence import Evidence
from hbprior.learning.empirical_bayes.profiles import Profiles, profiled
from hbprior.learning.empirical_bayes.search import PopulationFit

_COMMON_SPREADS = np.geomspace(1e-3, 4, 50)  # of the slopes, in scales of their hyperprior


class Node(NamedTuple):
    """One value of Σ, with the `shift` of μ from where it was fitted, and μ's `doubt`."""

    probability: float
    covariance: np.ndarray
    shift: np.ndarray
    doubt: np.ndarray

    def of(self, fit: PopulationFit) -> PopulationFit:
        values = fit.means.values + self.shift
        means = replace(fit.means, values=values, uncertainty=self.doubt[None])
        return replace(fit, means=means, form=replace(fit.form, matrix=self.covariance))


class Averaged(NamedTuple):
    """`nodes` are for a new task. Each old one has `cavities`: the nodes given only the others,
    under which its own labels do not count twice.

    Where nodes would cost too much there are none, and the `fit` has each variance's mean.
    """

    fit: PopulationFit
    nodes: tuple[Node, ...] = ()
    cavities: tuple[tuple[Node, ...], ...] = ()


def averaged_over_spreads(design: Design, evidence: Evidence, fit: PopulationFit) -> Averaged:
    if fit.means.is_flat or not fit.means.learned or len(fit.mixture_weights) > 1:
        return Averaged(fit)
    fit = replace(fit, processes=_with_mean_variances(design, fit))
    if evidence.n_tasks >= FEW_TASKS:
        return Averaged(fit)

    varies, unit = evidence.varies, design.score_unit
    profiles = profiled(evidence, fit, np.eye(len(varies))[varies], varies).profiles
    masses = _posterior(profiles, design.is_slope[varies], unit)

    def covariance_with(spreads: np.ndarray) -> np.ndarray:
        scales = spreads / np.sqrt(profiles.variances)
        return fit.form.matrix * np.outer(scales, scales)

    if design.effects or len(varies) > tuning.MOST_WEIGHTS_AT_NODES:
        covariance = covariance_with(np.sqrt(np.vecdot(masses, profiles.grid**2)))
        return Averaged(replace(fit, form=replace(fit.form, matrix=covariance)))

    # The level's prior is centred on these same few tasks, so it has to be vaguer than with many.
    prior_variances = fit.means.prior_variances * np.where(design.is_slope, 1, unit**2)
    by_node = [
        _node_and_cavities(evidence, fit, prior_variances, probability, covariance_with(spreads))
        for probability, spreads in zip(
            NODE_PROBABILITIES, _at_nodes(profiles.grid, masses), strict=True
        )
    ]
    nodes, *cavities = map(_normalised, zip(*by_node, strict=True))
    return Averaged(fit, nodes, tuple(cavities))


def _posterior(profiles: Profiles, is_slope: np.ndarray, unit: float) -> np.ndarray:
    """The probability of each spread on the profiles' grid."""
    spreads, log_likelihood = profiles.grid.clip(1e-9), profiles.log_likelihood
    log_posterior = log_likelihood + _half_normal(spreads / (tuning.LEVEL_SPREAD_SCALE * unit))
    if is_slope.any():
        scale = tuning.SLOPE_SPREAD_SCALE * unit
        log_posterior[is_slope] = _of_slopes(spreads[is_slope] / scale, log_likelihood[is_slope])
    return special.softmax(log_posterior, axis=1)


def _of_slopes(spreads: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    """Each variance is scaled inverse χ² about the common one, which is summed out."""
    ratios = _COMMON_SPREADS[:, None, None] / spreads
    log_density = tuning.POOLING_IN_TASKS * (np.log(ratios) - ratios**2 / 2) - np.log(spreads)
    given_common = _on_grid(log_density, spreads) + log_likelihood
    by_slope = special.logsumexp(given_common, axis=2, keepdims=True)
    of_common = by_slope.sum(axis=1, keepdims=True) + _half_normal(_COMMON_SPREADS)[:, None, None]
    return special.logsumexp(given_common - by_slope + of_common, axis=0)


def _half_normal(grid: np.ndarray) -> np.ndarray:
    return _on_grid(-(grid**2) / 2, grid)


def _on_grid(log_density: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The log of each point's probability, along the last axis."""
    return special.log_softmax(log_density + np.log(np.gradient(grid, axis=-1)), axis=-1)


def _at_nodes(grid: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """(nodes, weights): the spreads' quantiles."""
    below = masses.cumsum(axis=1) - masses / 2
    quantiles = [np.interp(special.ndtr(NODES), *line) for line in zip(below, grid, strict=True)]
    return np.maximum(quantiles, grid[:, 1:2]).T


def _node_and_cavities(
    evidence: Evidence,
    fit: PopulationFit,
    prior_variances: np.ndarray,
    probability: float,
    covariance: np.ndarray,
) -> list[Node]:
    """Given all the tasks, and then without each. They hold logs of probabilities, unnormalised.

    With the sites held still, a task's evidence is a quadratic in μ, so this is exact.
    """
    is_unsure, sweeper = fit.means.is_unsure, evidence.sweeper
    unsure_weights = np.eye(len(is_unsure))[:, is_unsure]

    def quadratics(batch: int, last: Pass) -> tuple:
        changes = scores_of(sweeper.problems[batch].design, unsure_weights)
        score = -(changes * last.solution.gradient).sum(axis=1)
        information = changes.mT @ last.elimination.marginal_precision_times(changes)
        return sweeper.batches[batch].tasks, last.solution.log_evidence, score, information

    marginals = sweeper.marginals
    root = evidence.root(fit.population._replace(covariance=covariance))
    parts = sweeper(fit.family, root, fit.means.values, np.ones(1), (), keep=quadratics)[0]
    sweeper.marginals = marginals
    tasks, *by_task = map(np.concatenate, zip(*parts, strict=True))
    log_evidences, scores, informations = (values[np.argsort(tasks)] for values in by_task)

    prior_precision = 1 / prior_variances[is_unsure]
    prior_score = -prior_precision * fit.means.values[0, is_unsure]

    def given(is_used: np.ndarray) -> Node:
        score = scores[is_used].sum(axis=0) + prior_score
        doubt = np.linalg.inv(informations[is_used].sum(axis=0) + np.diag(prior_precision))
        of_mean = (score @ doubt @ score + np.linalg.slogdet(doubt)[1]) / 2
        shift, doubt = unsure_weights @ doubt @ score, unsure_weights @ doubt @ unsure_weights.T
        return Node(log_evidences[is_used].sum() + of_mean, covariance, shift, doubt)

    nodes = [given(tasks >= 0), *map(given, ~np.eye(len(tasks), dtype=bool))]
    correction = np.log(probability) - nodes[0].probability
    return [node._replace(probability=node.probability + correction) for node in nodes]


def _normalised(nodes: tuple[Node, ...]) -> tuple[Node, ...]:
    probabilities = special.softmax([node.probability for node in nodes]).clip(1e-300)
    return tuple(
        node._replace(probability=probability)
        for node, probability in zip(nodes, probabilities, strict=True)
    )


def _with_mean_variances(design: Design, fit: PopulationFit) -> tuple[Process, ...]:
    """A group with few levels takes its variance's posterior mean, which is never zero."""
    if not fit.statistics.shared:
        return fit.processes
    processes, system, unit = list(fit.processes), fit.statistics.shared.system, design.start.unit
    scale = tuning.LEVEL_SPREAD_SCALE * design.score_unit * unit
    for block, rows in enumerate(system.rows.blocks):
        process, precision = processes[block], system.information(block)
        if rows.block.is_in_time or len(precision) >= FEW_TASKS:
            continue
        variances = np.full(precision.shape[1], process.spread**2 + unit**2)
        profiles = Profiles(variances, system.scores_without(block, precision), precision)
        # Only the differences between classes are informed, which are one fewer.
        spreads, n_scores = profiles.grid.mean(axis=0), len(variances)
        by_score = profiles.log_likelihood_at(np.tile(spreads, (n_scores, 1)))
        log_likelihood = by_score.mean(axis=0) * max(n_scores - 1, 1)
        masses = special.softmax(log_likelihood + _half_normal(spreads / scale))
        deviations = process.deviations * np.sqrt(masses @ spreads**2) / process.spread
        processes[block] = replace(process, deviations=deviations)
    return tuple(processes)
