"""A classifier's accuracy and the classes' shares on unlabelled rows, with no test set.

Averaging over the labelled rows would be wrong when `suggest` chose them. So the labels are only
used to learn how the truth depends on the model's prediction, which holds however rows were
chosen by that prediction. What they leave in doubt is then carried over to all the rows.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from hbprior.model.fitted import Fitted
from hbprior.model.left_out import left_out
from hbprior.model.predictive import tails
from hbprior.solve.newton import minimise

LEVEL = 0.9
_DRAWS, _MOST_CELLS = 400, 4000
# Prior deviations of the corrections: to the scale of the log odds, to the likeliest class's log
# odds, and to each class's.
_SCALE, _LIKELIEST, _CLASS = 0.3, 0.5, 1.0
# Labels that are left out in turn are not independent, so each counts for less than one.
_WORTH = 0.4
_SUREST = 1e-3
_UNLIKE = 0.01
_UNTESTED = 5  # with about this few labels, the model may yet know nothing at all
# Rows that were chosen for being hard make the model look worse than it is on the others, whose
# log odds may then be larger by this share.
_SHARPER = -0.2, 0.8


class Assessment(NamedTuple):
    table: pd.DataFrame
    labels_are_typical: bool


def assess(fit: Fitted, p: np.ndarray) -> Assessment:
    """`p` holds the fit's probabilities for the rows to be assessed."""
    rng, held_out, labelled = np.random.default_rng(0), left_out(fit), fit.labelled
    corrections = _corrections(held_out, labelled.y, _WORTH * labelled.weight, rng)
    if not (labels_are_typical := not len(held_out) or _are_alike(held_out, p)):
        corrections[:, 0] += rng.uniform(*_SHARPER, _DRAWS)
    corrections[:, 0] -= np.linspace(0, 1.5, _DRAWS) * np.exp(-len(held_out) / _UNTESTED)
    # Evenly spaced in class and confidence, so that a few rows stand for them all.
    order = np.lexsort((p.max(axis=1), p.argmax(axis=1)))
    size = min(len(p), max(_MOST_CELLS // p.shape[1], 200))
    sample = p[order[((np.arange(size) + 0.5) * len(p) / size).astype(int)]]
    truth = _corrected(sample, corrections)
    right = truth[:, np.arange(size), sample.argmax(axis=1), None]
    chances = np.concatenate([right, truth], axis=2)
    luck = np.sqrt((chances * (1 - chances)).mean(axis=1) / len(p))
    draws = (chances.mean(axis=1) + luck * rng.normal(size=luck.shape)).clip(0, 1)
    table = pd.DataFrame(
        np.column_stack([draws.mean(axis=0), np.quantile(draws, tails(LEVEL), axis=0).T]),
        ["accuracy", *(f"share_{name}" for name in fit.classes)],
        ["estimate", "low", "high"],
    )
    return Assessment(table, labels_are_typical)


def _effects(p: np.ndarray) -> np.ndarray:
    """The logs of p, and which class is likeliest."""
    return np.array([np.log(p + _SUREST), np.eye(p.shape[1])[p.argmax(axis=1)]])


def _corrected(p: np.ndarray, corrections: np.ndarray) -> np.ndarray:
    effects, (on_effects, on_classes) = _effects(p), np.hsplit(corrections, [2])
    scores = effects[0] + np.tensordot(on_effects, effects, 1) + on_classes[:, None]
    return special.softmax(scores, axis=2)


def _corrections(
    p: np.ndarray, y: np.ndarray, weight: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draws from the Laplace posterior of a softmax regression of the labels on `p`."""
    n_classes, effects = p.shape[1], _effects(p)
    deviations = np.array([_SCALE, _LIKELIEST, *[_CLASS] * n_classes])

    def objective(point: np.ndarray) -> np.ndarray:
        [q] = _corrected(p, point[None])
        return np.sum((point / deviations) ** 2) / 2 - weight @ np.log(q[np.arange(len(y)), y])

    def derivatives(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        [q] = _corrected(p, point[None])
        weighted, residual = weight[:, None] * q, weight[:, None] * (q - np.eye(n_classes)[y])
        gradient = np.append((effects * residual).sum(axis=(1, 2)), residual.sum(axis=0))
        means = np.hstack([(effects * q).sum(axis=2).T, q])
        across = (effects * weighted).sum(axis=1)
        own = np.einsum("ank,bnk->ab", effects * weighted, effects)
        squares = np.block([[own, across], [across.T, np.diag(weighted.sum(axis=0))]])
        hessian = squares - (means.T * weight) @ means + np.diag(deviations**-2)
        return gradient + point / deviations**2, hessian

    def newton_step(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, hessian = derivatives(point)
        return gradient, -np.linalg.solve(hessian, gradient)

    mode = minimise(objective, newton_step, np.zeros(len(deviations)), tolerance=1e-8).point
    covariance = np.linalg.inv(derivatives(mode)[1])
    return rng.multivariate_normal(mode, covariance, _DRAWS, method="cholesky")


def _are_alike(labelled: np.ndarray, others: np.ndarray) -> bool:
    """In their chance of the commonest class, and in how sure the model is of them."""
    commonest = others.mean(axis=0).argmax()
    views = (labelled[:, commonest], others[:, commonest]), (labelled.max(1), others.max(1))
    return all(stats.ks_2samp(*each, method="asymp").pvalue > _UNLIKE for each in views)
