"""The models, as plain NumPyro functions. `model_arguments` builds their arguments from data.

Rows of all tasks are stacked: X is (rows, features) with the intercept's column of ones last, and
`task` numbers each row's task from 0. X may also be (blocks, rows, features), with a `task` for
each block.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro import distributions as dist

from hbprior.hierarchical.projection import soft_root
from hbprior.methods.pair_covariance.belief import INTERCEPT_VARIANCE
from hbprior.model.families.yes_no import YES_NO

_INTERCEPT_SCALE = 2.5


def hyperprior_scales(width: int) -> np.ndarray:
    return np.append(np.ones(width - 1), _INTERCEPT_SCALE)


def ensemble_model(
    X: Any,
    task: Any,
    y: Any = None,
    *,
    n_tasks: int | None = None,
    shared: bool = True,
    mu_scale: float = 1.0,
    sigma_scale: float = 1.0,
) -> None:
    """θₜ ~ N(μ, diag σ²), non-centred. Unless labels are `shared`, μ = 0."""
    scales = hyperprior_scales(X.shape[-1])
    mu = numpyro.sample("mu", dist.Normal(0, mu_scale * scales).to_event(1)) if shared else 0
    sigma = numpyro.sample("sigma", dist.HalfNormal(sigma_scale * scales).to_event(1))
    observe(mu + sigma * _standard_normals(X, task, n_tasks), X, task, y)


def covariance_model(
    X: Any,
    task: Any,
    y: Any = None,
    *,
    basis: Any,
    n_tasks: int | None = None,
    sigma_scale: float = 1.0,
) -> None:
    """θₜ ~ N(0, q Σ), where Σ is I + Σₖ φₖ `basis`ₖ, projected and scaled to mean variance 1.

    φ is ψ in orthonormal coordinates. Fixing the identity's weight leaves the scale to q alone.
    """
    phi = numpyro.sample("phi", dist.Normal(0, 1).expand([len(basis)]).to_event(1))
    q = numpyro.sample("q", dist.Gamma(0.5, 0.5 / sigma_scale**2))  # √q is half-normal, like σ
    z = _standard_normals(X, task, n_tasks)
    slopes = jnp.sqrt(q) * z[:, :-1] @ unit_root(phi, basis)
    observe(jnp.hstack([slopes, INTERCEPT_VARIANCE**0.5 * z[:, -1:]]), X, task, y)


def unit_root(phi: Array, basis: Array) -> Array:
    """In single precision, which is ample here and a quarter faster."""
    change = jnp.tensordot(phi.astype(np.float32), basis.astype(np.float32), 1)
    root = soft_root(jnp.eye(len(change), dtype=np.float32) + change)
    return root / jnp.sqrt((root**2).sum() / len(root))


def separate_model(X: Any, task: Any, y: Any = None, *, n_tasks: int | None = None) -> None:
    """No pooling: θₜ under a fixed prior. With every row in one task, it is complete pooling."""
    observe(hyperprior_scales(X.shape[-1]) * _standard_normals(X, task, n_tasks), X, task, y)


def observe(weights: Array, X: Any, task: Any, y: Any) -> None:
    own = jnp.asarray(numpyro.deterministic("weights", weights))[task]
    logits = jnp.einsum("b...f,bf->b...", X, own).ravel()
    with numpyro.plate("row", len(logits)):
        numpyro.sample("y", YES_NO.distribution(logits), obs=y)


def _standard_normals(X: Any, task: Any, n_tasks: int | None) -> Array:
    with numpyro.plate("task", n_tasks or int(np.max(task)) + 1):
        return jnp.asarray(numpyro.sample("z", dist.Normal(0, 1).expand([X.shape[-1]]).to_event(1)))
