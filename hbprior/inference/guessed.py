"""Fitting with another model's guesses, in two steps.

`learn_guesses` distils the guesses into a linear model, once and without the labels. `lean_on` then
lets the labels say which class each guess stands for, and how far to follow that model.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special

from hbprior.features.kinds import kind_of
from hbprior.inference.fitted import Fitted
from hbprior.inference.guesses import Guesses, Lean
from hbprior.inference.left_out import left_out
from hbprior.inference.recalibration import recalibration
from hbprior.latent.distributions import Gaussian
from hbprior.latent.layout import INTERCEPT
from hbprior.latent.prior import Prior
from hbprior.latent.rows import Features, take
from hbprior.matrices import Matrix, by_score, gram

MOST_GUESSES = 2000
_PENALTIES = np.geomspace(0.1, 300, 12)  # on a kernel whose diagonal averages 1
_SLIPS = 2, 10  # a beta prior on the share of guesses that are made at random
_SHIFT = 1.0  # the prior deviation of a class's log odds about its share of the guesses
_CHANCE_GAIN = 5  # nats that guesses at random may gain, by the choice of a penalty
_ODDS_OF_USEFUL_GUESSES = 9
_LABELS_A_GUESS = 0.3
# Prior deviations of the labels' corrections: to each model's coefficient, and to each class.
_COEFFICIENT, _CLASS = 0.25, 0.4
_RELIABILITIES = np.array([0.3, 0.5, 0.7, 0.85, 0.95])
# The share of the guesser's classes that stand for another class: a rare slip, or a mix-up.
_MISNAMED, _MISNAMED_PRIOR = np.array([0.02, 0.9]), np.array([0.98, 0.02])
_SUREST = 1e-6


def learn_guesses(prior: Prior, X: Features, codes: np.ndarray, n_classes: int) -> Guesses:
    """Least squares is linear in the guesses, so their slips only shrink and blur its scores."""
    first = _first_copies(X, codes)
    guessed = np.flatnonzero((codes >= 0) & (first == np.arange(len(first))))
    sample = np.sort(np.random.default_rng(0).permutation(guessed)[:MOST_GUESSES])
    rows, is_guess = prior.layout.encode(take(X, sample)), np.eye(n_classes)[codes[sample]]
    slopes, scores = _kernel_ridge(prior, rows, is_guess - is_guess.mean(axis=0))
    scale, shifts, gain = _without_slips(scores, codes[sample])
    slopes[prior.layout.slices[INTERCEPT]] = -(rows @ slopes).mean(axis=0)
    weights = scale * slopes
    weights[prior.layout.slices[INTERCEPT]] += shifts
    return Guesses(codes, first, weights, sample, scale * scores + shifts, gain)


def _first_copies(X: Features, codes: np.ndarray) -> np.ndarray:
    """A document counts once, or its copy would give its guess away when it is left out."""
    rows = np.arange(len(codes))
    if (identities := kind_of(X).identities(X)) is None:
        return rows
    guessed = pd.Series(np.where(codes >= 0, rows, np.nan))
    first = guessed.groupby(identities.to_numpy()).transform("min")
    return np.where(first.isna(), rows, first).astype(int)


class _View(NamedTuple):
    gaussian: Gaussian
    whitened: Matrix
    spread: float


def _kernel_ridge(prior: Prior, rows: Matrix, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes, and each row's scores when it is left out, under the best penalty for those.

    The kernel gives an equal say to each of the prior's Gaussians.
    """
    n_rows, width = rows.shape
    rows = rows @ sparse.diags_array(prior.layout.is_slope.astype(float))
    if (n_scores := prior.family.n_scores) > 1:
        rows = by_score(rows, n_scores)[:, 0]
    views, kernel = [], np.zeros((n_rows, n_rows))
    for gaussian in prior.mixture(targets.clip(0).sum(axis=0) + 1).components:
        whitened = gaussian.covariance.whiten(rows)
        products = gram(whitened)
        centred = products - products.mean(axis=0) - products.mean(axis=1, keepdims=True)
        centred = centred + products.mean()
        if (spread := centred.diagonal().mean()) > _SUREST:
            views.append(_View(gaussian, whitened, spread))
            kernel += centred / spread
    values, axes = np.linalg.eigh(kernel / max(len(views), 1))
    along, squares = axes.T @ targets, axes**2

    def solved(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        inverse = 1 / (values + penalty)
        duals = axes @ (inverse[:, None] * along)
        return duals, duals / (squares @ inverse)[:, None]

    duals, residuals = min(map(solved, _PENALTIES), key=lambda pair: (pair[1] ** 2).sum())
    slopes = np.zeros((width, targets.shape[1]))
    for gaussian, whitened, spread in views:
        slopes += gaussian.covariance.colour(whitened.T @ duals)[:width] / (spread * len(views))
    return slopes * prior.layout.is_slope[:, None], targets - residuals


def _without_slips(scores: np.ndarray, codes: np.ndarray) -> tuple[float, np.ndarray, float]:
    """a, b and the gain of P(guess) = (1 - ε) softmax(a · scores + b) + ε · (the guess's share).

    The rate of slips ε shows in the rows that are plainly of one class, and are guessed otherwise.
    """
    is_guess = np.eye(scores.shape[1])[codes]
    shares = (is_guess.sum(axis=0) + 0.5) / (len(codes) + scores.shape[1] / 2)
    unit = scores.std() + _SUREST

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        scale, slips, shifts = point[0] / unit, special.expit(point[1]), point[2:]
        p = special.softmax(scale * scores + np.log(shares) + shifts, axis=1)
        meant, slipped = (1 - slips) * (p * is_guess).sum(axis=1), slips * shares[codes]
        is_meant = meant / (meant + slipped)
        residual = is_meant[:, None] * (p - is_guess)
        counts = _SLIPS + np.array([(1 - is_meant).sum(), is_meant.sum()])
        penalty = (point[0] / 5) ** 2 / 2 + ((shifts / _SHIFT) ** 2).sum() / 2
        value = penalty - np.log(meant + slipped).sum() - _SLIPS @ np.log([slips, 1 - slips])
        on_scale = (residual * scores).sum() / unit + point[0] / 5**2
        on_slips = slips * counts.sum() - counts[0]
        return value, np.r_[on_scale, on_slips, residual.sum(axis=0) + shifts / _SHIFT**2]

    start = np.r_[0, np.log(_SLIPS[0] / _SLIPS[1]), np.zeros(len(shares))]
    bounds = [(0, None), (-10, 10), *[(None, None)] * len(shares)]
    best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds)
    return best.x[0] / unit, np.log(shares) + best.x[2:], float(objective(start)[0] - best.fun)


def lean_on(guesses: Guesses, alone: Fitted) -> Lean:
    """Stack the guesses' model and the fit to the labels `alone`, by how each predicts the labels.

    Guesses that do not follow the rows have nothing to teach a model of those rows.
    """
    rows, y, weight = alone.labelled.rows, alone.labelled.y, alone.copies.once
    n_classes, said = guesses.weights.shape[1], guesses.of_labels(len(y))
    pairs = np.zeros((n_classes, n_classes))
    np.add.at(pairs, (said[said >= 0], y[said >= 0]), weight[said >= 0])
    meanings, reliability = _meanings(pairs)
    by_guesses = guesses.scores_of_labels(rows) @ meanings
    by_labels = np.log(left_out(alone) + _SUREST) if len(y) else by_guesses
    share = weight.sum() / (weight.sum() + _LABELS_A_GUESS * len(guesses.sample))
    deviations = np.array([_COEFFICIENT, _COEFFICIENT, *[_CLASS] * n_classes])
    base = (1 - share) * by_guesses + share * by_labels
    stack = recalibration(base, np.array([by_guesses, by_labels]), y, weight, deviations)

    log_factor = stack.log_evidence - weight @ by_labels[np.arange(len(y)), y]
    trust = special.expit(np.log(_ODDS_OF_USEFUL_GUESSES) + log_factor)
    trust *= special.expit(2 * (guesses.gain - _CHANCE_GAIN))
    on_guesses = trust * (1 - share + stack.mode[0])
    kept = 1 - trust * (1 - max(share + stack.mode[1], 0))
    weights = on_guesses * guesses.weights @ meanings
    unseen = on_guesses * by_guesses - rows @ weights
    weights[alone.prior.layout.slices[INTERCEPT]] += trust * stack.mode[2:]
    if alone.family.n_scores == 1:
        weights, unseen = np.diff(weights), np.diff(unseen)
    confusion = _confusion(pairs, guesses.shares, meanings, reliability)
    return Lean(float(kept), weights, float(trust), unseen, confusion)


def _meanings(pairs: np.ndarray) -> tuple[np.ndarray, float]:
    """The probability that guess j stands for class k, and the mean of the reliability ρ.

    `pairs` counts (guess, label). A label is what its guess stands for with probability ρ, and is
    otherwise drawn by the classes' shares.
    """
    n_classes, rho = len(pairs), _RELIABILITIES[:, None, None]
    by_chance = (pairs.sum(axis=0) + 1) / (pairs.sum() + n_classes)
    logs = pairs * np.log1p(rho / ((1 - rho) * by_chance))
    logs += pairs.sum(axis=1, keepdims=True) * np.log1p(-rho)
    misnamed = _MISNAMED[:, None, None, None]
    logs = logs + np.log(np.where(np.eye(n_classes), 1 - misnamed, misnamed / (n_classes - 1)))
    evidence = special.logsumexp(logs, axis=3).sum(axis=2) + np.log(_MISNAMED_PRIOR)[:, None]
    posterior = special.softmax(evidence)
    meanings = np.tensordot(posterior, special.softmax(logs, axis=3), 2)
    return meanings, float(posterior.sum(axis=0) @ _RELIABILITIES)


def _confusion(
    pairs: np.ndarray, shares: np.ndarray, meanings: np.ndarray, reliability: float
) -> np.ndarray:
    """Each class's own pairs, with a few more that follow the pattern of all the classes."""
    usual = reliability * meanings.T + (1 - reliability) * shares
    counts = pairs.T + 2 * len(pairs) * usual
    return counts / counts.sum(axis=1, keepdims=True)
