"""The default method's model with one cluster, for every outcome, as plain NumPyro functions."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro import distributions as dist

from hbprior.hierarchical.models import hyperprior_scales
from hbprior.model.families.count import Count
from hbprior.model.families.number import Number
from hbprior.model.families.yes_no import YES_NO
from hbprior.model.family import Family


def correlated_model(
    X: Any,
    task: Any,
    y: Any = None,
    *,
    n_tasks: int,
    family: Family = YES_NO,
    offset: Any = 0.0,
    weight: Any = 1.0,
    shared: bool = True,
    mu_scale: float = 1.0,
    sigma_scale: float = 1.0,
    concentration: float = 2.0,
) -> None:
    """θₜ ~ N(μ, diag σ · R · diag σ), with R ~ LKJ(`concentration`).

    The weights are non-centred. With no y, nothing is observed.
    """
    scales = np.tile(hyperprior_scales(X.shape[1]), family.n_scores)
    width, own = len(scales), with_own_fields(family)
    mu = (
        numpyro.sample("mu", dist.Normal(0, mu_scale * scales).to_event(1))
        if shared
        else 0 * scales
    )
    sigma = numpyro.sample("sigma", dist.HalfNormal(sigma_scale * scales).to_event(1))
    root = sigma[:, None] * numpyro.sample("root", dist.LKJCholesky(width, concentration))
    z = numpyro.sample("z", dist.Normal(0, 1).expand([width, n_tasks]).to_event(2))
    _observe(own, mu + (root @ z).T, X, task, y, offset, weight)


def unpooled_model(
    X: Any, task: Any, y: Any, *, n_tasks: int, family: Family, offset: Any, weight: Any
) -> None:
    """θₜ under a fixed prior. With every row in one task, it is complete pooling."""
    scales = np.tile(hyperprior_scales(X.shape[1]), family.n_scores)
    z = numpyro.sample("z", dist.Normal(0, 1).expand([n_tasks, len(scales)]).to_event(2))
    _observe(with_own_fields(family), scales * z, X, task, y, offset, weight)


def with_own_fields(family: Family) -> Family:
    """One noise, or one overdispersion, serves all tasks."""
    own = {name: numpyro.sample(name, dist.HalfNormal(1)) for name in family.facts}
    return family_at(family, own)


def family_at(family: Any, values: Any) -> Any:
    if isinstance(family, Number):
        return replace(family, variance=values["noise"] ** 2)
    if isinstance(family, Count):
        return replace(family, shape=1 / values["overdispersion"])
    return family


def _observe(
    family: Family, weights: Array, X: Any, task: Any, y: Any, offset: Any, weight: Any
) -> None:
    weights = jnp.asarray(numpyro.deterministic("weights", weights))
    if y is not None:
        scores = (X[:, None] * weights.reshape(len(weights), family.n_scores, -1)[task]).sum(axis=2)
        scores = scores if family.n_scores > 1 else scores[:, 0] + offset
        numpyro.factor("y", -(weight * family.loss(scores, y)).sum())
