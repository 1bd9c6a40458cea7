"""The default method's model with one cluster, for every outcome, as plain NumPyro functions."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro import distributions as dist

from hbprior.hierarchical.marginal import integrated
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
    influence: Any = None,
    places: Any = None,
    grams: Any = None,
) -> None:
    """θₜ ~ N(μ, diag σ · R · diag σ), with R ~ LKJ(`concentration`).

    The weights are non-centred, and with no y nothing is observed. The last three arguments leave
    the model as it is, and give the sampler easier coordinates:

    - `influence`: labels pin down not μ but the pooled fit, which is μ plus each task's departure
      times its influence. The sampler then moves in that.
    - `places`: each weight's row in R's Cholesky factor.
    - `grams`: for a number, each task's Gram matrix of [X, y], with which θₜ is integrated out.
    """
    scales = np.tile(hyperprior_scales(X.shape[-1]), family.n_scores)
    width, own = len(scales), with_own_fields(family)
    # σ is the size of `signed`. Its log, the usual coordinate, has a long tail to get lost in.
    signed = jnp.asarray(numpyro.sample("signed", dist.Normal(0, sigma_scale * scales).to_event(1)))
    root = jnp.asarray(numpyro.sample("root", dist.LKJCholesky(width, concentration)))
    root = signed[:, None] * (root if places is None else root[places])
    z = numpyro.sample("z", dist.Normal(0, 1).expand([n_tasks, width]).to_event(2))
    departures = z @ root.T
    mu = (
        _mean(mu_scale * scales, departures, None if y is None else influence)
        if shared
        else 0 * scales
    )
    if grams is None or y is None:
        _observe(own, mu + departures, X, task, y, offset, weight)
        return
    assert isinstance(own, Number)
    likelihood, weights = integrated(grams / own.variance, mu, root, z)
    numpyro.factor("y", likelihood - jnp.sum(weight) * jnp.log(own.variance) / 2)
    numpyro.deterministic("weights", weights)


def _mean(scales: np.ndarray, departures: Array, influence: Any) -> Any:
    if influence is None:
        return numpyro.sample("mu", dist.Normal(0, scales).to_event(1))
    by_score = departures.reshape(len(departures), -1, influence.shape[-1])
    shift = jnp.einsum("tsf,tfg->sg", by_score, influence).ravel()
    pooled = numpyro.sample("pooled", dist.Normal(shift, scales).to_event(1))
    return numpyro.deterministic("mu", pooled - shift)


def unpooled_model(
    X: Any, task: Any, y: Any, *, n_tasks: int, family: Family, offset: Any, weight: Any
) -> None:
    """θₜ under a fixed prior. With every row in one task, it is complete pooling."""
    scales = np.tile(hyperprior_scales(X.shape[-1]), family.n_scores)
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
        own = weights.reshape(len(weights), family.n_scores, -1)[task]
        scores = jnp.einsum("b...f,bsf->b...s", X, own).reshape(-1, family.n_scores)
        scores = scores if family.n_scores > 1 else scores[:, 0] + offset
        numpyro.factor("y", -(weight * family.loss(scores, y)).sum())
