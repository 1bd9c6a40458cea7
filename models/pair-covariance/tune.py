"""Past the paper: ψ and q tuned by the gradient of held-out likelihood, on simulated sensors."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

from hbprior import papers

rng = np.random.default_rng(0)
distance = np.abs(np.subtract.outer(range(20), range(20)))
truth = rng.multivariate_normal(np.zeros(20), 0.3 * 0.95**distance, 60)
X = rng.normal(size=(60, 100, 20))  # tasks, rows, sensors
y = rng.logistic(size=(60, 100)) < np.einsum("trs,ts->tr", X, truth)
old, new = slice(40), slice(40, None)

# Each feature is a covariance, so any positive ψ gives one too. The first is the identity.
features = np.stack([correlation**distance for correlation in (0, 0.5, 0.8, 0.97)], axis=-1)


def held_out_loss(root: jax.Array, tasks: slice) -> jax.Array:
    """Each task is fitted on ten labels, and tested on its other rows."""
    fit_each = jax.vmap(papers.map_weights, (0, 0, None, None))
    weights = fit_each(X[tasks, :10], y[tasks, :10], jnp.zeros(20), root)
    scores = jnp.einsum("trs,ts->tr", X[tasks, 10:], weights)
    return jax.nn.softplus(jnp.where(y[tasks, 10:], -scores, scores)).mean()


def root_of(parameters: jax.Array) -> jax.Array:
    q, psi = jnp.exp(parameters[0]), jax.nn.softmax(parameters[1:])
    return jnp.linalg.cholesky(q * features @ psi)


objective = jax.jit(jax.value_and_grad(lambda parameters: held_out_loss(root_of(parameters), old)))
best = optimize.minimize(objective, np.zeros(5), jac=True).x
print(f"q is {np.exp(best[0]):.2f}, and ψ is {np.round(jax.nn.softmax(best[1:]).tolist(), 2)}")

tuned = held_out_loss(root_of(best), new)
ridge = min(held_out_loss(jnp.full(20, sigma), new) for sigma in np.geomspace(0.1, 3, 10))
print(f"Log loss from 10 labels: {tuned:.3f} with the prior, {ridge:.3f} with no prior")
