"""Learning ψ: the test log loss of the episodes, differentiated through each one's MAP fit."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.optimize import minimize

from hbprior.families.family import Values
from hbprior.families.yes_no import YES_NO
from hbprior.inference.objective import Problem, map_estimate
from hbprior.inference.runtime import compiled, pad, padded_size
from hbprior.latent.layout import Layout
from hbprior.learning.text.belief import is_geometry
from hbprior.learning.text.episodes import POOL_TYPES, Episode
from hbprior.text.words import COMMON_WORDS

_TOTAL_VARIANCE = 20.0
# Old tasks seldom hang on one common word, so this ψ is not learned. It grows with the labels,
# since two cannot tell which of those words it is.
_COMMON_WORDS = np.log(30), 2, 0, 0
_STEPS, _LARGEST_CHANGE = 30, 6
_RIDGE = 3e-4 * np.array([1, 3, 3, 1])
# Old tasks that separate perfectly would otherwise reward infinite confidence.
_MISLABELLED = 0.002
_NEGLIGIBLE_LOSS = 0.02


class Settings(NamedTuple):
    """What is learned: the first arguments of `BlockVariances.single`."""

    log_psi: Values
    log_calibration: Values
    pooled_weight: Values


def untuned(layout: Layout, shared: bool) -> Settings:
    """Equal variances but for common words. The pool's blocks make way as it shrinks."""
    log_psi = np.zeros((len(layout.block_names), len(_RIDGE)))
    log_psi[:, 0] = np.log(_TOTAL_VARIANCE / len(log_psi))
    log_psi[:, -1] = np.where(is_geometry(layout), 0, 2)
    log_psi[layout.block_names.index(COMMON_WORDS)] = _COMMON_WORDS
    log_psi[:, 0] -= np.log(10 if shared else 1)
    return Settings(log_psi, np.zeros(len(_RIDGE)), np.array(float(shared)))


def tune(episodes: Sequence[Episode], layout: Layout, shared: bool) -> Settings:
    start = untuned(layout, shared)
    heights = sorted({len(episode.y) for episode in episodes})
    stacks = [
        _stacked([episode for episode in episodes if len(episode.y) == height])
        for height in heights
    ]
    ridge = np.concatenate([np.tile(_RIDGE, len(start.log_psi) + 1), _RIDGE[:1]])

    def settings(change: np.ndarray) -> Settings:
        linear = change[:-1].reshape(-1, len(_RIDGE))
        return Settings(*map(np.add, start, (linear[:-1], linear[-1], change[-1])))

    def penalised_loss(change: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = ridge @ change**2, 2 * ridge * change
        for stack in stacks:
            loss, gradients = _value_and_gradient(settings(change), stack)
            value += loss / len(stacks)
            gradient += np.concatenate([part.ravel() for part in gradients]) / len(stacks)
        return value, gradient

    limits = np.full((len(start.log_psi) + 1, len(_RIDGE)), _LARGEST_CHANGE)
    limits[layout.block_names.index(COMMON_WORDS)] = 0
    bounds = [(-limit, limit) for limit in [*limits.ravel(), _LARGEST_CHANGE]]
    options = {"maxiter": _STEPS, "maxfun": _STEPS + 10}
    best = minimize(penalised_loss, 0 * ridge, jac=True, bounds=bounds, options=options)  # L-BFGS-B
    return settings(best.x)


def _stacked(episodes: Sequence[Episode]) -> Episode:
    count = padded_size(len(episodes), steps_per_doubling=4)
    return Episode(*(pad(np.array(parts), count) for parts in zip(*episodes, strict=True)))


def episode_loss(settings: Settings, episode: Episode) -> Array:
    """The MAP logits are offset + Kα, where α = y - p at the labelled rows."""
    size = episode.kernels.shape[-1]
    calibration = jnp.exp(settings.log_calibration @ episode.context)
    psi = jnp.exp(settings.log_psi @ episode.context)
    kernel = (psi[:, None, None] * episode.kernels).sum(axis=0)
    offset = settings.pooled_weight / calibration * episode.old_logits
    alpha = _dual_weights(kernel[:size], offset[:size], episode.y[:size])
    logits = calibration * (offset[size:] + kernel[size:] @ alpha)
    targets = _MISLABELLED + (1 - 2 * _MISLABELLED) * episode.y[size:]
    return episode.weight @ YES_NO.loss(logits, targets)


def _dual_weights(kernel: Array, offset: Array, y: Array) -> Array:
    """Solved without derivatives. One more Newton step from the optimum then has the exact ones."""
    fixed, identity = lax.stop_gradient(kernel), jnp.eye(len(y))
    root = jnp.linalg.cholesky(fixed + 1e-6 * (1 + jnp.diag(fixed)) * identity)
    problem = Problem(root, lax.stop_gradient(offset), y, jnp.ones(len(y)))
    z = map_estimate(YES_NO, problem, jnp.zeros(len(y)), 1e-6).point
    gradient, hessian_times = YES_NO.derivatives(problem.offset + root @ z, y)
    residual = gradient - YES_NO.derivatives(offset - kernel @ gradient, y)[0]
    return jnp.linalg.solve(identity + hessian_times(fixed), residual) - gradient


@compiled
def _value_and_gradient(settings: Settings, episodes: Episode) -> tuple[Array, Settings]:
    """The mean over types of pool of the log of their mean loss, so that each weighs the same."""
    losses, gradients = lax.map(partial(jax.value_and_grad(episode_loss), settings), episodes)
    member = (episodes.pool_type == jnp.array(POOL_TYPES)[:, None]) * episodes.weight.sum(axis=1)
    present = member.any(axis=1) / member.any(axis=1).sum()
    shares = member / jnp.maximum(member.sum(axis=1, keepdims=True), 1e-9)
    means = shares @ losses + _NEGLIGIBLE_LOSS
    weights = (present / means) @ shares
    gradient = jax.tree.map(lambda values: jnp.tensordot(weights, values, 1), gradients)
    return present @ jnp.log(means), gradient
