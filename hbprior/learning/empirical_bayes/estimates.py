"""Intervals for the effects that a user is shown, from the evidence near its maximum."""

from collections.abc import Sequence

import numpy as np

from hbprior.features.columns import reported_weights
from hbprior.inference.elimination import scores_of
from hbprior.inference.sites import Sites
from hbprior.latent.estimates import AtSpreads, Estimates
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.evidence import Evidence
from hbprior.learning.empirical_bayes.few_tasks import Node
from hbprior.learning.empirical_bayes.profiles import GRID, Profiles, profiled
from hbprior.learning.empirical_bayes.search import PopulationFit


def estimates_of(
    design: Design, evidence: Evidence, fit: PopulationFit, nodes: Sequence[Node] = ()
) -> Estimates:
    """With few tasks they are averaged over the `nodes`."""
    is_reported, unit = _is_reported(design), design.start.unit
    readouts, is_shown = _readouts(design, is_reported), design.layout.is_feature | is_reported
    is_moved = evidence.varies & np.tile(is_shown, design.family.n_scores)
    profiles, information, task_variance = profiled(evidence, fit, readouts, is_moved)

    def effects_at(mean: np.ndarray) -> np.ndarray:
        return readouts @ (unit * design.whole(mean) + design.start.centre * ~design.is_slope)

    def deviations(covariance: np.ndarray) -> np.ndarray:
        return np.sqrt(((readouts @ covariance) * readouts).sum(axis=1).clip(0))

    mean, at_spreads = fit.mixture_weights @ fit.means.values, None
    if nodes:
        roots = (evidence.root(node.of(fit).population) for node in nodes)
        varies = (readouts * is_moved).any(axis=1)
        at_spreads = AtSpreads(
            np.array([effects_at(mean + node.shift) for node in nodes]),
            unit * np.array([deviations(node.doubt) for node in nodes]),
            unit * varies * np.array([deviations(root @ root.T) for root in roots]),
        )
        means, errors, spreads = at_spreads.summary()
    else:
        doubt = np.linalg.inv(information + np.diag(1 / fit.means.prior_variances))
        if (shared := fit.statistics.shared) and shared.mean_covariance is not None:
            doubt = shared.mean_covariance
        errors, spreads = _errors_and_spreads(profiles, deviations(doubt), fit.means.is_flat)
        means, errors, spreads = effects_at(mean), unit * errors, unit * spreads
    likelihood = unit * profiles.grid, profiles.log_likelihood
    degrees_of_freedom = max(evidence.n_tasks - 1.0, 1.0)
    return Estimates(
        means, errors, degrees_of_freedom, spreads, *likelihood, task_variance, at_spreads
    )


def labels_worth(
    design: Design, evidence: Evidence, fit: PopulationFit, nodes: Sequence[Node]
) -> float:
    """How many labels alone would pin a typical row's score as well as the prior does.

    With n of them, each of information I, a score's variance is rank(I) / n in units of a label's
    own. Under a prior whose covariance is C it is tr(CI). A trial counts as a label.
    """
    sweeper, varies, informations, n_labels = evidence.sweeper, evidence.varies, [], 0.0
    for problem, marginals in zip(sweeper.problems, sweeper.marginals, strict=True):
        assert marginals
        changes = scores_of(problem.design, np.eye(len(varies))[:, varies])
        weighted = Sites.of(fit.family, problem, marginals).weighted(changes)
        informations.append(np.tensordot(changes, weighted, ((0, 1), (0, 1))))
        n_labels += np.sum(
            problem.weight * (problem.y[..., 1] if "trials" in fit.family.parts else 1)
        )
    information, varying = np.sum(informations, axis=0) / n_labels, np.ix_(varies, varies)

    covariance = fit.form.matrix + fit.means.doubt[0][varying]
    if nodes:
        covariance = sum(
            node.probability * (node.covariance + node.doubt[varying]) for node in nodes
        )
    covariance = covariance + fit.between_clusters
    rank = np.linalg.matrix_rank(information, hermitian=True, rtol=1e-9)
    return float(f"{rank / np.sum(covariance * information).clip(1e-12):.2g}")


def _is_reported(design: Design) -> np.ndarray:
    """In a meta-analysis the level is the finding, whatever columns describe the studies."""
    layout = design.layout
    is_meta = "standard_error" in design.family.parts or not design.varies[layout.is_feature].any()
    return layout.is_reported | (is_meta & ~layout.is_slope)


def _readouts(design: Design, is_reported: np.ndarray) -> np.ndarray:
    """A row for each feature and class. Only contrasts among levels, or classes, are identified."""
    layout, n_scores = design.layout, design.family.n_scores
    contrasts = reported_weights(layout, np.eye(layout.width))[is_reported]
    return np.kron(np.eye(n_scores) - (n_scores > 1) / n_scores, contrasts)


def _errors_and_spreads(
    profiles: Profiles, errors: np.ndarray, is_plain: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A mean is as sure as its spread allows, and not as Σ does, which errs on the wide side."""
    # Of a column that never varied, only Σ can speak.
    has_median = profiles.is_informed & (not is_plain)
    spreads = np.where(has_median, _medians(profiles), np.sqrt(profiles.variances))
    now, before = (
        profiles.is_informed / profiles.precision_of_mean(variances).clip(1e-12)
        for variances in (spreads**2, profiles.variances)
    )
    return np.sqrt(np.maximum(errors**2 + now - before, errors**2 / 9)), spreads


def _medians(profiles: Profiles) -> np.ndarray:
    """Under a prior that is flat in the spread's root, so that one without support is near zero."""
    log_likelihood = profiles.log_likelihood
    density = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    masses = ((density[:, 1:] + density[:, :-1]) * np.diff(np.sqrt(GRID))).cumsum(axis=1)
    by_effect = zip(masses, profiles.grid, strict=True)
    return np.array([np.interp(below[-1] / 2, below, grid[1:]) for below, grid in by_effect])
