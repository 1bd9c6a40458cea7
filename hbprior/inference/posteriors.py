"""From what a solver found in z, to the posterior of the weights."""

from dataclasses import replace

import numpy as np

from hbprior.families.family import Family
from hbprior.inference.objective import Approximation, Problem
from hbprior.inference.passes import settle
from hbprior.inference.sites import Marginals
from hbprior.latent.distributions import Gaussian
from hbprior.latent.posterior import GaussianPosterior, Subspace


def weights_at(prior: Gaussian, subspace: Subspace, z: np.ndarray) -> np.ndarray:
    """μ + Lz for each task's z, which is given in that task's subspace."""
    return prior.mean + prior.covariance.colour(subspace.lift(z[..., None])[..., 0].T).T


def posterior_of(
    prior: Gaussian, n_scores: int, subspace: Subspace, in_z: Approximation
) -> GaussianPosterior:
    """`in_z` and the basis have a first axis of tasks."""
    mode, mean = (
        weights_at(prior, subspace, z).reshape(len(z), n_scores, -1).mT
        for z in (in_z.mode, in_z.mean)
    )
    explained = np.eye(in_z.mode.shape[1]) - in_z.covariance
    columns = None if subspace.columns is None else subspace.columns[None]
    return GaussianPosterior(
        mode, mean, explained, in_z.log_evidence, in_z.converged, columns, subspace.basis
    )


def settled_posterior(
    prior: Gaussian, family: Family, problem: Problem, subspace: Subspace, with_mode: bool
) -> GaussianPosterior:
    """By passes. The problem is whitened, and it and the basis have a first axis of tasks."""
    in_z, last = settle(family, problem, with_mode)
    posterior = posterior_of(prior, family.n_scores, subspace, in_z)
    return with_noise(posterior, last.before, last.after) if last else posterior


def with_noise(
    posterior: GaussianPosterior, used: Marginals, after: Marginals
) -> GaussianPosterior:
    """And with which labels are outliers, if the last pass `used` robust weights."""
    if used.row_weights is None or after.row_weights is None:
        return posterior
    return replace(
        posterior, noise=np.hstack(after.row_weights.noise), inlier=used.row_weights.inlier
    )
