"""From an estimate of the population to a prior."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hbprior.latent.belief import NO_LABELS
from hbprior.latent.blocks import RandomEffects
from hbprior.latent.covariance import Dense
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.prior import OldTasks, Origin, Prior
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.few_tasks import Node
from hbprior.learning.empirical_bayes.guard import guarded
from hbprior.learning.empirical_bayes.search import PopulationFit

_FLATTER = 100.0  # a flat hyperprior's deviation, over that with which the search was made


def assembled(
    design: Design,
    fit: PopulationFit,
    guard: float,
    origin: Origin,
    keeps_tasks: bool,
    knows_effects: bool = True,
    nodes: Sequence[Node] = (),
) -> Prior:
    """Unless it `knows_effects`, the prior is only for fitting these same rows again."""
    order = np.argsort(-fit.mixture_weights, kind="stable")
    facts = {
        "clusters": len(order),
        "cluster_shares": tuple(fit.mixture_weights[order].tolist()),
        "factors": fit.form.target.rank,
        "shrinkage_in_tasks": fit.form.shrinkage,
    }
    origin = replace(origin, facts=facts | origin.facts)
    mixture = Mixture(tuple(_cluster(design, fit, k) for k in order), fit.mixture_weights[order])
    mixture = _over_spreads(design, fit, nodes) if nodes else mixture
    with_guard = guarded(mixture, guard, design, fit.family)

    design = design.extrapolating(mixture.mean)
    if keeps_tasks:
        weights = design.in_full(design.whole(fit.statistics.weights))
        kept = OldTasks(tuple(design.tasks.names), fit.statistics.membership[:, order], weights)
        origin = replace(origin, tasks=kept)
    prior = design.prior(with_guard, fit.family, origin, averaged=True)
    return replace(
        prior, is_variational=True, random_effects=_random_effects(design, fit, knows_effects)
    )


def mixtures_of_old_tasks(
    design: Design, fit: PopulationFit, prior: Prior, cavities: Sequence[Sequence[Node]]
) -> tuple[Mixture, ...]:
    """For each old task, the `prior`'s mixture as the other tasks alone would have it."""
    if not cavities:
        return ()
    whole = prior.mixture(NO_LABELS)
    design = design.extrapolating(design.whole(fit.means.values[0]))

    def in_place_of_nodes(nodes: Sequence[Node]) -> Mixture:
        mixture, shares = design.restated(_over_spreads(design, fit, nodes)), whole.mixture_weights
        unguarded = mixture.mixture_weights * shares[: len(nodes)].sum()
        components = *mixture.components, *whole.components[len(nodes) :]
        return replace(
            whole, components=components, mixture_weights=np.append(unguarded, shares[len(nodes) :])
        )

    return tuple(map(in_place_of_nodes, cavities))


def _over_spreads(design: Design, fit: PopulationFit, nodes: Sequence[Node]) -> Mixture:
    components = tuple(_cluster(design, node.of(fit), 0) for node in nodes)
    return Mixture(components, np.array([node.probability for node in nodes]), is_over_spreads=True)


def _cluster(design: Design, fit: PopulationFit, cluster: int) -> Gaussian:
    """A new task's weights. With random effects, the doubt in μ is left to those."""
    means, is_unsure = fit.means, fit.means.is_unsure
    mean, hedge = design.whole(means.values[cluster]), means.hedge * is_unsure
    covariance = np.outer(hedge, hedge)
    covariance[np.outer(means.varies, means.varies)] += fit.form.matrix.ravel()
    if design.effects or not means.learned:
        return Gaussian(mean, Dense.of(covariance))

    doubt = means.doubt[cluster] * np.outer(is_unsure, is_unsure)
    whole = Dense.of(covariance + doubt)
    eigenvalues, axes = np.linalg.eigh(doubt)
    symmetric_root = axes * np.sqrt(eigenvalues.clip(0)) @ axes.T  # so that clusters' factors agree
    return Gaussian(mean, whole, np.linalg.lstsq(whole.root, symmetric_root)[0])


def _random_effects(design: Design, fit: PopulationFit, are_known: bool) -> RandomEffects | None:
    if not design.effects:
        return None
    means, shared, local = fit.means, fit.statistics.shared, design.effects.local
    effects = replace(design.effects, local=local and replace(local, process=fit.processes[-1]))

    hyperprior = np.zeros((means.values.shape[1], 1))
    if means.learned:
        hyperprior = np.column_stack([-means.values[0], np.diag(np.sqrt(means.prior_variances))])
    mean_shift = hyperprior
    if shared and are_known:
        effects = shared.system.summary(effects)
        placed = zip(effects.blocks, design.placements, strict=False)  # less any local block
        effects = replace(effects, blocks=tuple(block.pooled(rows) for block, rows in placed))
        mean_shift = effects.mean_shift * (np.arange(effects.n_factors + 1) > 0)  # the mean is μ's
    elif shared:
        pairs = zip(effects.blocks, shared.system.processes, strict=True)
        effects = replace(
            effects, blocks=tuple(replace(block, process=process) for block, process in pairs)
        )

    if means.is_flat and means.learned:
        is_flat, is_factor = means.blocks < 1, np.arange(hyperprior.shape[1]) > 0
        hyperprior = hyperprior * np.where(is_flat[:, None], _FLATTER * is_factor, 1)
        seen = _seen_directions(design, is_flat)
        hyperprior, mean_shift = seen @ hyperprior, seen @ (mean_shift if are_known else hyperprior)
    return replace(
        effects,
        mean_shift=design.changes_in_full(mean_shift),
        hyperprior=design.changes_in_full(hyperprior),
    )


def _seen_directions(design: Design, is_flat: np.ndarray) -> np.ndarray:
    """A projection that removes what no old row can show, and a flat prior leaves flat."""
    n_scores, rows = design.family.n_scores, np.asarray(design.rows)
    between_classes = np.eye(n_scores) - (n_scores > 1) / n_scores
    information = np.kron(between_classes, rows.T @ rows) * np.outer(is_flat, is_flat)
    eigenvalues, axes = np.linalg.eigh(information + np.diag(~is_flat) * len(rows))
    seen = axes[:, eigenvalues > 1e-9 * len(rows)]
    return seen @ seen.T
