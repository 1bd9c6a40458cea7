"""From an estimate of the population to a prior."""

from dataclasses import replace
from typing import Any

import numpy as np

from hbprior.latent.covariance import Dense
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.prior import OldTasks, Origin, Prior
from hbprior.latent.term import Scope
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.guard import guarded
from hbprior.learning.empirical_bayes.search import PopulationFit


def assembled(
    design: Design, estimate: PopulationFit, guard: float, origin: Origin, keeps_tasks: bool
) -> Prior:
    means, order = estimate.means, np.argsort(-estimate.mixture_weights, kind="stable")
    # So many rows inform a large category's shared effects that they are taken as known.
    is_unsure = means.varies | (means.blocks < 1)
    covariances = means.doubt * np.outer(is_unsure, is_unsure)
    covariances[:, np.outer(means.varies, means.varies)] += estimate.form.matrix.ravel()
    clusters = (Gaussian(design.whole(means.values[k]), Dense.of(covariances[k])) for k in order)
    mixture = Mixture(tuple(clusters), estimate.mixture_weights[order])
    facts = {
        "clusters": len(order),
        "cluster_shares": tuple(mixture.mixture_weights.tolist()),
        "factors": estimate.form.target.rank,
        "shrinkage_in_tasks": estimate.form.shrinkage,
    }
    origin, statistics = replace(origin, facts=facts | origin.facts), estimate.statistics
    effects = [each.term for each in statistics.shared.fitted] if statistics.shared else []
    effects = [it.forgotten() if it.scope == Scope.TASK else it for it in effects]
    if design.drifts:
        drift: Any = design.latent.terms[-1]
        level = design.start.unit**2 * mixture.variances[~design.is_slope][0]
        effects.append(replace(drift, process=estimate.processes[-1], level_variance=float(level)))
    with_guard = guarded(mixture, guard, design, estimate.family)
    design = replace(design, fixed=(*effects, *design.fixed)).extrapolating(mixture.mean)
    if keeps_tasks:
        weights = design.in_full(design.whole(statistics.weights))
        kept = OldTasks(tuple(design.tasks.names), statistics.membership[:, order], weights)
        origin = replace(origin, tasks=kept)
    prior = design.prior(with_guard, estimate.family, origin, averaged=True)
    return replace(prior, is_variational=True)
