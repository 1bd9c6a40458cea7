"""A classifier's accuracy and the classes' shares on unlabelled rows, with no test set.

Averaging over the labelled rows would be wrong when `suggest` chose them. So the labels are only
used to learn how the truth depends on the model's prediction, which holds however rows were
chosen by that prediction. What they leave in doubt is then carried over to all the rows.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from hbprior.inference.fitted import Fitted
from hbprior.inference.labelled import Labelled
from hbprior.inference.left_out import left_out
from hbprior.inference.predictive import tails
from hbprior.inference.recalibration import recalibrated, recalibration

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
    size = len(sample := p[_representatives(p)])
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
    if guesses := fit.hints.guesses:
        table.loc["guess_accuracy"] = _accuracy_of(guesses.of_labels(len(held_out)), labelled)
    return Assessment(table, labels_are_typical)


def _accuracy_of(guesses: np.ndarray, labelled: Labelled) -> list[float]:
    """Jeffreys' estimate and interval, from the rows that have both a label and a guess."""
    right, both = labelled.weight @ (guesses == labelled.y), labelled.weight @ (guesses >= 0)
    accuracy = stats.beta(right + 0.5, both - right + 0.5)
    return [accuracy.mean(), *accuracy.ppf(tails(LEVEL))]


def chances_of_being_right(
    held_out: np.ndarray, y: np.ndarray, weight: np.ndarray, p: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For a sample of `p`, surest first: the model's own chance, and draws of the true one."""
    corrections = _corrections(held_out, y, weight, np.random.default_rng(0))
    sample = p[_representatives(p)]
    sample = sample[np.argsort(-sample.max(axis=1), kind="stable")]
    truth = _corrected(sample, corrections)
    return sample.max(axis=1), truth[:, np.arange(len(sample)), sample.argmax(axis=1)]


def _representatives(p: np.ndarray) -> np.ndarray:
    """Rows evenly spaced in class and confidence, so that a few stand for them all."""
    order = np.lexsort((p.max(axis=1), p.argmax(axis=1)))
    size = min(len(p), max(_MOST_CELLS // p.shape[1], 200))
    return order[((np.arange(size) + 0.5) * len(p) / size).astype(int)]


def _effects(p: np.ndarray) -> np.ndarray:
    """The logs of p, and which class is likeliest."""
    return np.array([np.log(p + _SUREST), np.eye(p.shape[1])[p.argmax(axis=1)]])


def _corrected(p: np.ndarray, corrections: np.ndarray) -> np.ndarray:
    return recalibrated((effects := _effects(p))[0], effects, corrections)


def _corrections(
    p: np.ndarray, y: np.ndarray, weight: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draws from the Laplace posterior of a softmax regression of the labels on `p`."""
    effects, deviations = _effects(p), np.array([_SCALE, _LIKELIEST, *[_CLASS] * p.shape[1]])
    mode, covariance, _ = recalibration(effects[0], effects, y, weight, deviations)
    return rng.multivariate_normal(mode, covariance, _DRAWS, method="cholesky")


def _are_alike(labelled: np.ndarray, others: np.ndarray) -> bool:
    """In their chance of the commonest class, and in how sure the model is of them."""
    commonest = others.mean(axis=0).argmax()
    views = (labelled[:, commonest], others[:, commonest]), (labelled.max(1), others.max(1))
    return all(stats.ks_2samp(*samples, method="asymp").pvalue > _UNLIKE for samples in views)
