"""Label shift: later rows of each class look as they did, but the classes' shares have moved.

A move in a class's share moves its mean prediction in proportion, by as much as the model tells
that class from the others. So a weak model sees little of a move, and cannot rule one out.
"""

from typing import Any

import numpy as np
from scipy import special, stats

from hbprior.inference.copies import fingerprints
from hbprior.inference.fitted import Fitted
from hbprior.matrices import Matrix
from hbprior.text.geometry import encoded_anchors

# At even odds, a model that sees little would rule out the large moves that it cannot see.
CHANCE_OF_A_SHIFT = 0.75
_LEAST_SHARE = 1e-3


def pool_of(fit: Fitted) -> Matrix | None:
    """A sample of the prior's pool, encoded, if that says more than the labelled rows do."""
    pool = encoded_anchors(fit.prior.layout)
    is_large = pool is not None and pool.shape[0] > 2 * fit.copies.is_first.sum()
    return pool if is_large else None


def chance_of_a_shift(fit: Fitted, X: Any) -> float:
    """Before looking at any prediction. The more X and the pool overlap, the less they differ."""
    if (pool := pool_of(fit)) is None:
        return CHANCE_OF_A_SHIFT
    anchors, given = fingerprints(pool), fit.apply(lambda _, rows: fingerprints(rows), X)
    unlabelled = anchors[~np.isin(anchors, fingerprints(fit.labelled.rows))]
    is_in_X = np.isin(unlabelled, given)
    overlap = is_in_X.mean() * min(fit.prior.layout.pool_size / len(np.unique(given)), 1)
    return CHANCE_OF_A_SHIFT * float(1 - overlap)


def share_ratios(
    earlier: np.ndarray,
    later: np.ndarray,
    sample: np.ndarray,
    truth: np.ndarray,
    chance: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draws of each class's later share over its earlier one, as (draws, classes).

    `earlier` and `later` are the model's probabilities for the two sets of rows. `sample` stands
    for the earlier ones, and `truth` holds draws of its true probabilities. Each share has moved
    with the prior `chance`, and then by a normal amount with the variance of one row's class.
    """
    shares = truth.mean(axis=1).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    prior_variance = shares * (1 - shares)
    slopes = (truth * (sample - sample.mean(axis=0))).mean(axis=1) / prior_variance
    gap = later.mean(axis=0) - earlier.mean(axis=0)
    variance = np.vstack([earlier, later]).var(axis=0) + 1e-12
    within_classes = np.maximum(variance - slopes**2 * prior_variance, _LEAST_SHARE * variance)
    noise = within_classes * (1 / len(earlier) + 1 / len(later))
    if_unmoved = variance * (1 / len(earlier) + 1 / len(later))

    if_moved = noise + slopes**2 * prior_variance
    log_factor = stats.norm.logpdf(gap, 0, if_moved**0.5)
    log_factor -= stats.norm.logpdf(gap, 0, if_unmoved**0.5)
    has_moved = rng.random((len(truth), 1)) < special.expit(special.logit(chance) + log_factor)

    mean = prior_variance * slopes * gap / if_moved
    deviation = np.sqrt(prior_variance * noise / if_moved)
    moves = mean + deviation * _summing_to_zero(shares, rng)
    return np.maximum(shares + has_moved * moves, _LEAST_SHARE * shares) / shares


def _summing_to_zero(shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Standard normal values that are correlated as a multinomial's counts are."""
    independent = np.sqrt(shares) * rng.normal(size=shares.shape)
    centred = independent - shares * independent.sum(axis=1, keepdims=True)
    return centred / np.sqrt(shares * (1 - shares))
