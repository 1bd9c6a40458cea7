"""The models, as plain NumPyro functions. `model_arguments` builds their arguments from data.

Rows of all tasks are stacked: X is (rows, features) with the intercept's column of ones last, and
`task` numbers each row's task from 0. X may also be (blocks, rows, features), with a `task` for
each block.
"""

from collections.abc import Callable
from inspect import signature
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro import distributions as dist

from hbprior.families.family import Family
from hbprior.families.yes_no import YES_NO
from hbprior.hierarchical.marginal import integrated, with_labels
from hbprior.hierarchical.outcomes import Parameter, sampled
from hbprior.hierarchical.projection import soft_root
from hbprior.papers.raina.belief import INTERCEPT_VARIANCE

_INTERCEPT_SCALE = 2.5


def hyperprior_scales(width: int, n_scores: int = 1, factor: Any = 1.0) -> Array:
    return jnp.tile(jnp.asarray(factor) * np.append(np.ones(width - 1), _INTERCEPT_SCALE), n_scores)


def taken_by(model: Callable[..., None], arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name in signature(model).parameters}


def ensemble_model(
    X: Any,
    task: Any,
    y: Any = None,
    *,
    n_tasks: int | None = None,
    shared: bool = True,
    mu_scale: Any = 1.0,
    sigma_scale: Any = 1.0,
) -> None:
    """The NumPyro model behind Marx et al.'s estimator. Its sites are mu, sigma, weights and y.

        y ~ Bernoulli(sigmoid(θₜ · x))   θₜ ~ N(μ, diag σ²)   μⱼ ~ N(0, sⱼ²)   σⱼ ~ HalfNormal(sⱼ)

    s is 1 for a slope and 2.5 for the intercept. θₜ is non-centred, in the site z.

    Args:
        X: The rows x, as (rows, features), with the intercept's column of ones last.
        task: Each row's t, numbered from 0.
        y: Each row's label, 0 or 1. With None, labels are drawn.
        n_tasks: How many tasks there are. It is needed where `task` is traced.
        shared: Whether a label means the same in every task. If not, μ is 0.
        mu_scale, sigma_scale: Factors on s in the priors of μ and of σ: one, or one a feature.

    Examples:
        >>> import numpy as np
        >>> from numpyro import handlers
        >>> from hbprior import hierarchical
        >>> rows = {"X": np.ones((4, 3)), "task": np.array([0, 0, 1, 1])}
        >>> sites = handlers.trace(handlers.seed(hierarchical.ensemble_model, 0)).get_trace(**rows)
        >>> sites["weights"]["value"].shape
        (2, 3)
    """
    of_mu, of_sigma = (hyperprior_scales(X.shape[-1], 1, s) for s in (mu_scale, sigma_scale))
    mu = numpyro.sample("mu", dist.Normal(0, of_mu).to_event(1)) if shared else 0
    sigma = numpyro.sample("sigma", dist.HalfNormal(of_sigma).to_event(1))
    _observe_yes_no(mu + sigma * _standard_normals(task, n_tasks, X.shape[-1]), X, task, y)


def covariance_model(
    X: Any,
    task: Any,
    y: Any = None,
    *,
    basis: Any,
    n_tasks: int | None = None,
    sigma_scale: float = 1.0,
) -> None:
    """The NumPyro model behind Raina et al.'s estimator. Its sites are phi, q, weights and y.

        y ~ Bernoulli(sigmoid(θₜ · x))   θₜ ~ N(0, qΣ)   φₖ ~ N(0, 1)   √q ~ HalfNormal(1)

    Σ is I + Σₖ φₖ Aₖ, made positive definite and scaled to a mean variance of 1, which leaves the
    scale to q alone. φ is the paper's ψ in orthonormal coordinates. The intercept is N(0, 1).

    Args:
        X: The rows x, as (rows, features), with the intercept's column of ones last.
        task: Each row's t, numbered from 0.
        y: Each row's label, 0 or 1. With None, labels are drawn.
        basis: The symmetric matrices Aₖ, as (k, features - 1, features - 1).
        n_tasks: How many tasks there are. It is needed where `task` is traced.
        sigma_scale: A factor on the scale of √q's prior.

    Examples:
        >>> import numpy as np
        >>> from numpyro import handlers
        >>> from hbprior import hierarchical
        >>> rows = {"X": np.ones((4, 3)), "task": np.array([0, 0, 1, 1])}
        >>> model = handlers.seed(hierarchical.covariance_model, 0)
        >>> sites = handlers.trace(model).get_trace(**rows, basis=np.array([[[0, 1], [1, 0]]]))
        >>> sites["phi"]["value"].shape
        (1,)
    """
    phi = numpyro.sample("phi", dist.Normal(0, 1).expand([len(basis)]).to_event(1))
    q = numpyro.sample("q", dist.Gamma(0.5, 0.5 / sigma_scale**2))  # √q is half-normal, like σ
    z = _standard_normals(task, n_tasks, X.shape[-1])
    slopes = jnp.sqrt(q) * z[:, :-1] @ unit_root(phi, basis)
    _observe_yes_no(jnp.hstack([slopes, INTERCEPT_VARIANCE**0.5 * z[:, -1:]]), X, task, y)


def unit_root(phi: Array, basis: Array) -> Array:
    """In single precision, which is ample here and a quarter faster."""
    change = jnp.tensordot(phi.astype(np.float32), basis.astype(np.float32), 1)
    root = soft_root(jnp.eye(len(change), dtype=np.float32) + change)
    return root / jnp.sqrt((root**2).sum() / len(root))


def correlated_model(
    X: Any,
    task: Any,
    y: Any = None,
    *,
    n_tasks: int,
    family: Family = YES_NO,
    unit: Any = 1.0,
    offset: Any = 0.0,
    weight: Any = 1.0,
    shared: bool = True,
    mu_scale: Any = 1.0,
    sigma_scale: Any = 1.0,
    concentration: float = 2.0,
    varying: Any = None,
    levels: Any = None,
    group_of: Any = None,
    influence: Any = None,
    places: Any = None,
    grams: Any = None,
) -> None:
    """θₜ ~ N(μ, diag σ · R · diag σ), R ~ LKJ(`concentration`), y ~ family(offset + unit · θₜ · x).

    Each column of `varying` marks a weight that differs by task; the others equal their mean. For
    further groups, `levels` has a column for each kind, with each row's level among all kinds'.
    Level l adds unit · bₗ to the score, where bₗ ~ N(0, τ²) with the τ of its kind, `group_of`[l].
    τ takes the intercept's `sigma_scale`.

    The weights are non-centred, and with no y nothing is observed. The last three arguments leave
    the model as it is, and give the sampler easier coordinates:

    - `influence`: labels pin down not μ but the pooled fit, which is μ plus each task's departure
      times its influence. The sampler then moves in that.
    - `places`: each weight's row in R's Cholesky factor.
    - `grams`: for normal noise, each task's Gram matrix of [unit · X, y - offset], with which θₜ
      is integrated out.
    """
    of_mu = hyperprior_scales(X.shape[-1], family.n_scores, mu_scale)
    of_sigma = hyperprior_scales(X.shape[-1], family.n_scores, sigma_scale)
    family = _drawn(family, unit)
    varying = np.eye(len(of_mu)) if varying is None else varying
    # σ is the size of `signed`. Its log, the usual coordinate, has a long tail to get lost in.
    signed = _normals("signed", of_sigma @ varying)
    root = _correlation_root(len(signed), concentration)
    root = varying @ (signed[:, None] * (root if places is None else root[places]))
    z = _standard_normals(task, n_tasks, len(signed))
    effects: Any = 0.0
    if levels is not None:
        of_tau = jnp.full(levels.shape[1], jnp.ravel(jnp.asarray(sigma_scale))[-1])
        spreads = _normals("group_signed", of_tau)[group_of, None]
        by_level = unit * spreads * _normals("group_z", np.ones((len(group_of), family.n_scores)))
        effects = 0.0 if y is None else by_level[levels].sum(axis=1).T
    departures, influence = z @ root.T, None if y is None else influence
    mu = _mean(of_mu, departures, influence) if shared else 0 * of_mu
    if grams is None or y is None:
        scores = unit * _scores(mu + departures, X, task) + effects
        _observe(family, scores, y, offset, weight)
    else:
        variance: Any = sampled(family).normal_variance
        if levels is not None:
            grams = with_labels(grams, unit * X, task, y - offset - effects[0], weight)
        likelihood, weights = integrated(grams / variance, mu, root, z)
        numpyro.factor("y", likelihood - jnp.sum(weight) * jnp.log(variance) / 2)
        numpyro.deterministic("weights", weights)


def unpooled_model(
    X: Any,
    task: Any,
    y: Any,
    *,
    n_tasks: int,
    family: Family = YES_NO,
    unit: Any = 1.0,
    offset: Any = 0.0,
    weight: Any = 1.0,
) -> None:
    """θₜ under a fixed prior. With every row in one task, it is complete pooling."""
    scales = hyperprior_scales(X.shape[-1], family.n_scores)
    scores = unit * _scores(scales * _standard_normals(task, n_tasks, len(scales)), X, task)
    _observe(_drawn(family, unit), scores, y, offset, weight)


def scale_of(parameter: Parameter, unit: Any) -> Any:
    """A parameter is this times the sampler's draw of it."""
    return parameter.scale * (unit if parameter.in_score_units else 1)


def _drawn(family: Family, unit: Any) -> Family:
    values = {}
    for name, parameter in sampled(family).parameters.items():
        scale = scale_of(parameter, unit)
        low, high = (
            None if end is None else end / scale for end in (parameter.low, parameter.high)
        )
        standard = dist.TruncatedNormal(low=low, high=high).expand(jnp.shape(parameter.value))
        values[name] = scale * numpyro.sample(name, standard.to_event())
    return sampled(family).at(values)


def _normals(name: str, scales: Any) -> Array:
    return jnp.asarray(numpyro.sample(name, dist.Normal(0, scales).to_event()))


def _correlation_root(width: int, concentration: float) -> Array:
    if width == 1:
        return jnp.asarray(numpyro.deterministic("root", jnp.ones((1, 1))))
    return jnp.asarray(numpyro.sample("root", dist.LKJCholesky(width, concentration)))


def _mean(scales: Array, departures: Array, influence: Any) -> Any:
    if influence is None:
        return numpyro.sample("mu", dist.Normal(0, scales).to_event(1))
    by_score = departures.reshape(len(departures), -1, influence.shape[-1])
    shift = jnp.einsum("tsf,tfg->sg", by_score, influence).ravel()
    pooled = numpyro.sample("pooled", dist.Normal(shift, scales).to_event(1))
    return numpyro.deterministic("mu", pooled - shift)


def _standard_normals(task: Any, n_tasks: int | None, width: int) -> Array:
    with numpyro.plate("task", n_tasks or int(np.max(task)) + 1):
        return jnp.asarray(numpyro.sample("z", dist.Normal(0, 1).expand([width]).to_event(1)))


def _scores(weights: Array, X: Any, task: Any) -> Array:
    """θₜ · x, as (scores, rows)."""
    weights = jnp.asarray(numpyro.deterministic("weights", weights))
    by_row = weights.reshape(len(weights), -1, X.shape[-1])[task]
    return jnp.einsum("b...f,bsf->b...s", X, by_row).reshape(-1, by_row.shape[1]).T


def _observe(family: Family, scores: Array, y: Any, offset: Any, weight: Any) -> None:
    if y is not None:
        scores = (scores + offset).T if family.n_scores > 1 else scores[0] + offset
        numpyro.factor("y", -(weight * family.loss(scores, y)).sum())


def _observe_yes_no(weights: Array, X: Any, task: Any, y: Any) -> None:
    """As a sample site, so that NumPyro's own tools can simulate labels."""
    [logits] = _scores(weights, X, task)
    with numpyro.plate("row", len(logits)):
        numpyro.sample("y", dist.Bernoulli(logits=logits), obs=y)
