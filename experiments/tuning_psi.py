"""Raina et al.'s ψ from equation (4), beside ψ and q tuned by the gradient of held-out likelihood.

Half of the newsgroup pairs teach, and the other half are the targets, each way round. A target's
400 words are its most frequent ones, so none of its labels reaches either prior.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import optimize

from experiments.common import publish
from experiments.raina import errors, newsgroup_tasks
from hbprior import PairCovariance, papers
from hbprior.data.tasks import Tasks, draw_labels
from hbprior.latent.prior import Prior
from hbprior.papers.raina.cone import negative_part
from hbprior.papers.raina.equation_4 import gram, orthonormal_axes
from hbprior.papers.raina.features import SYNONYMS, PairFeatures

LABELS, TRAINING_SETS, DOCUMENTS, STEPS = 10, 24, 600, 30


class Episodes(NamedTuple):
    """An old task: its features as (k, words, words), its rows, and training sets among them."""

    features: np.ndarray
    together: np.ndarray
    X: np.ndarray
    y: np.ndarray
    training: np.ndarray


def episodes_of(prior: Prior, X: pd.Series, y: np.ndarray) -> tuple[Episodes, PairFeatures]:
    rng, belief = np.random.default_rng(0), prior.belief
    _, features = belief.source.features(prior.layout, X, f"pair: {SYNONYMS}" in belief.psi)
    kept = draw_labels(y, DOCUMENTS, rng)
    rows = prior.adapt(X).layout.encode(X.iloc[kept]).toarray()
    training = np.array([draw_labels(y[kept], LABELS, rng) for _ in range(TRAINING_SETS)])
    matrices = np.array([features.matrix(unit) for unit in np.eye(len(features.names))])
    together = features.matrix(np.char.endswith(features.names, ": frequency"))
    return Episodes(matrices, together, rows, y[kept], training), features


@jax.jit
@jax.value_and_grad
def held_out_loss(psi_and_log_q: jax.Array, task: Episodes) -> jax.Array:
    """Σ is projected and scaled just as `adapt` does it."""
    candidate = jnp.tensordot(psi_and_log_q[:-1], task.features, 1)
    covariance = candidate - negative_part(candidate)
    covariance *= jnp.exp(psi_and_log_q[-1]) / jnp.vdot(covariance, task.together)
    root = jnp.linalg.cholesky(covariance + 1e-9 * jnp.eye(len(covariance)))
    root = jax.scipy.linalg.block_diag(root, 1.0)
    fit = jax.vmap(papers.map_weights, (0, 0, None, None))
    weights = fit(task.X[task.training], task.y[task.training], jnp.zeros(len(root)), root)
    losses = jax.nn.softplus((1 - 2 * task.y) * (weights @ task.X.T))
    return losses.at[jnp.arange(TRAINING_SETS)[:, None], task.training].set(0).mean()


def tuned(prior: Prior, old: Tasks) -> Prior:
    """From equation (4)'s ψ, in coordinates where the features are orthonormal."""
    belief = prior.belief
    tasks, features = zip(*(episodes_of(prior, *old.task(k)) for k in range(len(old))), strict=True)
    psi, products = np.array([*belief.psi.values()]), sum(map(gram, features))
    start = np.append(psi, np.log(belief.scales[belief.sizes == LABELS]))
    axes = np.eye(len(start))
    axes[:-1, :-1] = orthonormal_axes(products) * np.sqrt(psi @ products @ psi) / 10

    def objective(move: np.ndarray) -> tuple[float, np.ndarray]:
        with jax.enable_x64(True):
            by_task = [held_out_loss(start + axes @ move, task) for task in tasks]
        losses, gradients = map(np.array, zip(*by_task, strict=True))
        return losses.sum(), axes.T @ gradients.sum(axis=0)

    options = {"maxiter": STEPS}
    best = optimize.minimize(objective, 0 * start, jac=True, method="L-BFGS-B", options=options)
    *psi, log_q = start + axes @ best.x
    named, scales = dict(zip(belief.psi, psi, strict=True)), np.full(6, np.exp(log_q))
    return replace(prior, belief=replace(belief, psi=named, scales=scales, isotropic_share=0.0))


def newsgroups() -> None:
    tasks, scores = newsgroup_tasks(), []
    for half in (0, 1):
        old = tasks.subset(np.arange(half, len(tasks), 2))
        prior = PairCovariance().learn(old, np.random.default_rng(0))
        priors = {"equation (4)": prior, "gradient": tuned(prior, old)}
        for target in range(1 - half, len(tasks), 2):
            X, y = tasks.task(target)
            for name, learned in priors.items():
                error = errors(learned.adapt(X), X, y, (LABELS,))
                scores.append(error.assign(psi=name, task=tasks.names[target]))
    table = pd.concat(scores).pivot_table("error", "task", "psi", margins=True, margins_name="mean")
    publish("raina-tuned-psi", table.drop(columns="mean").reset_index())
