"""The MAP fit of both papers, as pure functions of JAX arrays.

They state the solver's own objective and Newton loop in the papers' terms, so `Ensemble` and
`PairCovariance` minimise just what these do.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import sequential_vmap
from jax.typing import ArrayLike

from hbprior.families.yes_no import YES_NO
from hbprior.inference.arrays import solve_positive
from hbprior.inference.objective import Problem, map_estimate, objective
from hbprior.messages import InputError


def map_objective(
    weights: ArrayLike, X: ArrayLike, y: ArrayLike, mean: ArrayLike, root: ArrayLike
) -> Array:
    """The negative log posterior of logistic regression under N(μ, Σ), less its constant.

        Σᵢ log loss(yᵢ, sigmoid(w · xᵢ)) + ½ (w - μ)ᵀ Σ⁻¹ (w - μ)

    Args:
        weights: w, of shape (d,). For a singular Σ, w - μ must lie in the span of `root`.
        X: The rows, of shape (n, d). For an intercept, add a column of ones.
        y: Their labels, 0 or 1.
        mean: μ, of shape (d,).
        root: L, of shape (d, k), with Σ = LLᵀ; or of shape (d,), the σ of a diagonal Σ.

    Returns:
        A scalar.

    Examples:
        >>> import jax.numpy as jnp
        >>> from hbprior import papers
        >>> X, y = jnp.eye(2), jnp.array([1, 0])
        >>> round(float(papers.map_objective(jnp.zeros(2), X, y, jnp.ones(2), jnp.eye(2))), 3)
        2.386
    """
    weights, X, y, mean, root = as_floats(weights, X, y, mean, root)
    root = _as_matrix(root)
    rounding = max(root.shape) * jnp.finfo(root.dtype).eps
    z = jnp.linalg.pinv(root, rtol=rounding) @ (weights - mean)  # so that w = μ + Lz
    return objective(YES_NO, _whitened(X, y, mean, root), z)


def map_weights(X: ArrayLike, y: ArrayLike, mean: ArrayLike, root: ArrayLike) -> Array:
    """The weights that minimise `map_objective`, by Newton's method.

    Its derivatives come from the implicit function theorem, and not from unrolling the steps.

    Args:
        X, y, mean, root: As in `map_objective`. A row of zeros changes nothing, so it can pad
            tasks of different sizes for `vmap`.

    Returns:
        w, of shape (d,).

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from hbprior import papers
        >>> X, y = jnp.ones((1, 1)), jnp.ones(1)
        >>> weight = lambda sigma: papers.map_weights(X, y, jnp.zeros(1), sigma * jnp.eye(1))[0]
        >>> round(float(weight(1.0)), 3), round(float(jax.grad(weight)(1.0)), 3)
        (0.401, 0.647)
    """
    return _map_weights(*as_floats(X, y, mean, root))


@jax.jit
def _map_weights(X: Array, y: Array, mean: Array, root: Array) -> Array:
    problem = _whitened(X, y, mean, root)
    # The labels move z only within the span of the rows, which may be far smaller.
    basis = _span_of(lax.stop_gradient(problem.design))
    reduced = lax.stop_gradient(problem._replace(design=problem.design @ basis))
    tolerance = jnp.finfo(X.dtype).eps ** 0.5
    start = map_estimate(YES_NO, reduced, jnp.zeros(basis.shape[1], X.dtype), tolerance).point

    def gradient(z: Array) -> Array:
        residuals = jax.nn.sigmoid(problem.offset + problem.design @ z) - y
        return residuals @ problem.design + z

    def inverse_hessian(z: Array, vector: Array) -> Array:
        """H(z)⁻¹ · `vector`. Outside the span of the rows, H is the prior's identity."""
        scores = reduced.offset + reduced.design @ (z @ basis)
        curvature = jax.nn.sigmoid(scores) * jax.nn.sigmoid(-scores)
        hessian = reduced.design.T * curvature @ reduced.design + jnp.eye(len(start), dtype=X.dtype)
        informed = vector @ basis
        solved, _ = solve_positive(hessian, informed[:, None])
        return vector + basis @ (solved[:, 0] - informed)

    # Near the minimum a line search sees only rounding error, so the last step goes without one.
    mode = basis @ start
    mode = lax.stop_gradient(mode - inverse_hessian(mode, gradient(mode)))

    def tangent_solve(hessian_times: Callable[[Array], Array], vector: Array) -> Array:
        return lax.custom_linear_solve(
            hessian_times, vector, lambda _, right: inverse_hessian(mode, right), symmetric=True
        )

    # The mode is already found. This gives it the derivatives that keep its gradient at zero.
    z = lax.custom_root(gradient, mode, lambda _, solution: solution, tangent_solve)
    return mean + (root * z if root.ndim == 1 else root @ z)


def as_floats(*arrays: ArrayLike) -> list[Array]:
    """At the highest precision among them."""
    converted = [jnp.asarray(array) for array in arrays]
    dtype = jnp.result_type(float, *converted)
    return [array.astype(dtype) for array in converted]


def _as_matrix(root: Array) -> Array:
    return jnp.diag(root) if root.ndim == 1 else root


def _whitened(X: Array, y: Array, mean: Array, root: Array) -> Problem:
    """With w = μ + Lz, the prior on z is N(0, I)."""
    if X.ndim != 2 or y.shape != X.shape[:1] or not mean.shape == root.shape[:1] == X.shape[1:]:
        raise InputError(
            f"X has shape {X.shape}, y {y.shape}, mean {mean.shape} and root {root.shape}. Make "
            "them (n, d), (n,), (d,) and (d, k). For many tasks, use jax.vmap."
        )
    return Problem(X * root if root.ndim == 1 else X @ root, X @ mean, y, jnp.ones_like(y))


def _span_of(rows: Array) -> Array:
    """Orthonormal columns that span the rows."""
    if len(rows) >= rows.shape[1]:
        return jnp.eye(rows.shape[1], dtype=rows.dtype)
    # In sequence, since several batched LAPACK calls in one jit can deadlock on few cores.
    return sequential_vmap(lambda columns: jnp.linalg.qr(columns)[0])(rows.T)
