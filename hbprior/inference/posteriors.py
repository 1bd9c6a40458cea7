"""From what a solver found in z, to the posterior of the weights."""

from dataclasses import replace

import numpy as np

from hbprior.inference.objective import Approximation
from hbprior.inference.reweighting import Reweighted
from hbprior.latent.distributions import Gaussian
from hbprior.latent.posterior import Posterior, Subspace


def weights_at(prior: Gaussian, subspace: Subspace, z: np.ndarray) -> np.ndarray:
    """μ + Lz for each task's z, which is given in that task's subspace."""
    return prior.mean + prior.covariance.colour(subspace.lift(z[..., None])[..., 0].T).T


def posterior_of(
    prior: Gaussian, n_scores: int, subspace: Subspace, found: Approximation
) -> Posterior:
    """`found` and the basis have a first axis of tasks."""
    mode, mean = (
        weights_at(prior, subspace, z).reshape(len(z), n_scores, -1).mT
        for z in (found.mode, found.mean)
    )
    explained = np.eye(found.mode.shape[1]) - found.covariance
    columns = None if subspace.columns is None else subspace.columns[None]
    return Posterior(
        mode, mean, explained, found.log_evidence, found.converged, columns, subspace.basis
    )


def with_noise(posterior: Posterior, rounds: Reweighted) -> Posterior:
    """And with which labels are outliers, if the family learned those in its `rounds`."""
    if rounds.used is None or rounds.next is None:
        return posterior
    return replace(
        posterior,
        log_evidence=posterior.log_evidence + rounds.extra_evidence,
        noise=np.atleast_2d(np.hstack(rounds.next.noise)),
        inlier=np.atleast_2d(rounds.used.inlier),
    )
