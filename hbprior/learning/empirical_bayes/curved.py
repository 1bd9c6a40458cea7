"""Whether a table's effects are curved, and how far to trust the trees that say so."""

from dataclasses import replace

import numpy as np

from hbprior.inference.fitted import Fitted
from hbprior.inference.joint import with_effects
from hbprior.latent.prior import Prior
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.search import PopulationFit

_ROWS_COMPARED = 20_000
_STANDARD_ERRORS = 3


def halfway_to_the_trees(design: Design, estimate: PopulationFit) -> PopulationFit:
    """μ suits a task whose level is known, and the trees alone a task of which nothing is.

    This is their midpoint, with the variance to reach either.
    """
    means, given = estimate.means, design.given
    whole = design.whole(estimate.mixture_weights @ means.values).reshape(given.T.shape).T
    whole[~design.layout.is_slope] = 0
    usual = np.asarray(design.rows).mean(axis=0)
    own, pooled = (design.rows @ each - usual @ each for each in (whole, given))
    if given.shape[1] > 1:  # only the differences between classes count
        own, pooled = (each - each.mean(axis=1, keepdims=True) for each in (own, pooled))
    # Pooled log odds are flatter than any one task's, so the trees grow to the size that μ has.
    size = np.vdot(own, pooled) / np.vdot(pooled, pooled) * design.family.is_curved
    size = max(size, 1 / design.start.unit)
    half = (whole - size * given) / 2
    half[~design.layout.is_slope] = -usual @ half
    half = half.T
    uncertainty = means.uncertainty + np.outer(half, half)
    moved = replace(means, values=means.values - half.ravel(), uncertainty=uncertainty)
    return replace(estimate, means=moved)


def is_clearly_better(prior: Prior, other: Prior, design: Design) -> bool:
    """At predicting the old tasks without their labels, in a paired test over those tasks."""
    tasks, some = design.tasks, slice(None, None, 1 + len(design.tasks.y) // _ROWS_COMPARED)
    rows = design.in_prior_layout(np.arange(len(tasks.y))[some], prior)
    rows = with_effects(rows, np.full(len(rows), -1), prior, prior.layout.effects)

    def losses(each: Prior) -> np.ndarray:
        fitted = Fitted.without_labels(each)
        parts = np.array_split(rows, 1 + len(rows) // each.rows_at_once)
        scores = np.concatenate([*map(fitted.scores, parts)])
        return each.family.deviance(scores.squeeze(), tasks.y[some])

    task, weight = np.unique(tasks.index[some], return_inverse=True)[1], tasks.weight[some]
    totals = np.bincount(task, weight * (losses(other) - losses(prior)))
    gains = totals / np.maximum(np.bincount(task, weight), 1e-300)
    return gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
