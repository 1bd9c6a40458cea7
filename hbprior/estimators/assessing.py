"""A classifier's accuracy and the classes' shares on unlabelled rows, with no test set.

Averaging over the labelled rows would be wrong when `suggest` chose them. So the labels are only
used to learn how the truth depends on the model's prediction, which holds however rows were
chosen by that prediction. What they leave in doubt is then carried over to all the rows.
Where the classes' shares may have moved since, each class's odds are moved with them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from hbprior.estimators.shift import CHANCE_OF_A_SHIFT, pool_of, share_ratios
from hbprior.inference.fitted import Fitted
from hbprior.inference.left_out import left_out
from hbprior.inference.predictive import tails
from hbprior.inference.recalibration import recalibrated, recalibration

LEVEL = 0.9
_DRAWS, _MOST_CELLS = 400, 1000
# Prior deviations of the corrections: to the scale of the log odds, to the likeliest class's log
# odds, and to each class's.
_SCALE, _LIKELIEST, _CLASS = 0.3, 0.5, 1.0
_SCALE_UNDER_A_SHIFT = 0.7  # an error in the scale is an error in the size of the shift
# Labels that are left out in turn are not independent, so each counts for less than one.
_WORTH = 0.4
_SUREST = 1e-3
_UNLIKE = 0.01
_UNTESTED = 5  # with about this few labels, the model may yet know nothing at all
# Rows that were chosen for being hard make the model look worse than it is on the others, whose
# log odds may then be larger by this share.
_SHARPER = -0.2, 0.8
# With no pool, labels may be unlike the other rows because those have shifted, or because of how
# they were chosen. This is the chance of the former, if a shift can account for the difference.
_SHIFT_NOT_CHOICE = 0.75


class Assessment(NamedTuple):
    table: pd.DataFrame
    labels_are_typical: bool


def assess(fit: Fitted, p: np.ndarray, chance_of_a_shift: float = 0.0) -> Assessment:
    """`p` holds the fit's probabilities for the rows to be assessed."""
    truth = _Truth(fit, p, chance_of_a_shift)
    cautious = truth.draws(_WORTH)
    is_right = cautious[:, np.arange(len(truth.sample)), truth.sample.argmax(axis=1), None]
    # The shares among labels that were drawn at random owe nothing to the model.
    by_class = truth.draws(1.0) if truth.labels_are_typical else cautious
    chances = np.concatenate([is_right, by_class], axis=2)
    luck = np.sqrt((chances * (1 - chances)).mean(axis=1) / len(p))
    draws = (chances.mean(axis=1) + luck * truth.rng.normal(size=luck.shape)).clip(0, 1)
    table = pd.DataFrame(
        np.column_stack([draws.mean(axis=0), np.quantile(draws, tails(LEVEL), axis=0).T]),
        ["accuracy", *(f"share_{name}" for name in fit.classes)],
        ["estimate", "low", "high"],
    )
    if guesses := fit.hints.guesses:
        y = fit.labelled.y
        table.loc["guess_accuracy"] = _accuracy_of(guesses.of_labels(len(y)), y, fit.copies.once)
    return Assessment(table, truth.labels_are_typical)


class _Truth:
    """What the true probabilities may be, for a `sample` of the rows that the model gave `p`.

    A shift is measured from the pool, or without one from the labelled rows.
    """

    def __init__(self, fit: Fitted, p: np.ndarray, chance_of_a_shift: float) -> None:
        self.rng, self.sample = np.random.default_rng(0), p[_representatives(p)]
        self._fit, self._p, self._chance = fit, p, chance_of_a_shift
        self._held_out = left_out(fit)
        distinct = self._held_out[fit.copies.is_first]
        pool = pool_of(fit) if chance_of_a_shift else None
        self._earlier = distinct if pool is None else fit.expected(pool)
        population = p if pool is None else self._earlier
        self.labels_are_typical = not len(distinct) or _are_alike(distinct, population)
        self._is_shift_or_choice = pool is None and not self.labels_are_typical

    def draws(self, worth: float) -> np.ndarray:
        """As (draws, rows, classes), if each label is `worth` that many independent ones."""
        y, weight = self._fit.labelled.y, self._fit.copies.once
        scale = _SCALE + (_SCALE_UNDER_A_SHIFT - _SCALE) * self._chance / CHANCE_OF_A_SHIFT
        corrections = _corrections(self._held_out, y, worth * weight, self.rng, scale)
        if not self.labels_are_typical:
            corrections[:, 0] += self.rng.uniform(*_SHARPER, _DRAWS)
        corrections[:, 0] -= np.linspace(0, 1.5, _DRAWS) * np.exp(-weight.sum() / _UNTESTED)
        if self._chance and len(self._earlier):
            corrections[:, -self._p.shape[1] :] += np.log(self._share_ratios(corrections))
        return _corrected(self.sample, corrections)

    def _share_ratios(self, corrections: np.ndarray) -> np.ndarray:
        sample = self._earlier[_representatives(self._earlier)]
        truth = _corrected(sample, corrections)
        ratios = share_ratios(self._earlier, self._p, sample, truth, self._chance, self.rng)
        if self._is_shift_or_choice:
            after_the_shift = truth.mean(axis=0) @ np.median(ratios, axis=0)
            explains_them = _are_alike(sample, self._p, after_the_shift)
            ratios[self.rng.random(_DRAWS) >= _SHIFT_NOT_CHOICE * explains_them] = 1
        return ratios


def _accuracy_of(guesses: np.ndarray, y: np.ndarray, weight: np.ndarray) -> list[float]:
    """Jeffreys' estimate and interval, from the rows that have both a label and a guess."""
    right, both = weight @ (guesses == y), weight @ (guesses >= 0)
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
    p: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    rng: np.random.Generator,
    scale: float = _SCALE,
) -> np.ndarray:
    """Draws from the Laplace posterior of a softmax regression of the labels on `p`."""
    effects, deviations = _effects(p), np.array([scale, _LIKELIEST, *[_CLASS] * p.shape[1]])
    mode, covariance, _ = recalibration(effects[0], effects, y, weight, deviations)
    return rng.multivariate_normal(mode, covariance, _DRAWS, method="cholesky")


def _are_alike(labelled: np.ndarray, others: np.ndarray, weight: np.ndarray | None = None) -> bool:
    """By Kolmogorov and Smirnov's test: in their chance of the commonest class, and in how sure
    the model is of them.
    """
    weight = np.full(len(labelled), 1.0) if weight is None else weight
    steps = np.append(weight / weight.sum(), np.full(len(others), -1 / len(others)))
    both, commonest = np.vstack([labelled, others]), others.mean(axis=0).argmax()
    for view in (both[:, commonest], both.max(axis=1)):
        _, rank = np.unique(view, return_inverse=True)
        distance = np.abs(np.bincount(rank, steps).cumsum()).max()
        if special.kolmogorov(distance / np.linalg.norm(steps)) < _UNLIKE:
            return False
    return True
