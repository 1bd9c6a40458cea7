"""Which rows to label next: those whose labels would remove the most doubt about the rest."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from hbprior.estimators.classifier import PriorClassifier
from hbprior.estimators.prior import Fit, Prior
from hbprior.messages import InputError, counted, warn
from hbprior.model.covariance import Matrix, squared_lengths, stacked
from hbprior.solve.posterior import gram
from hbprior.terms.inputs import is_text, take

MOST_SUGGESTED = 2000
_CANDIDATES = 1500
_NEAR_DUPLICATE = 0.05  # as a share of a typical squared distance between two rows


def suggest(
    model: Prior | PriorClassifier, X: Any, *, n: int = 10, random_state: int | None = 0
) -> np.ndarray:
    """The positions in X of the `n` rows to label next, best first.

    Each pick most reduces the expected variance of the other rows' predictions, given the picks
    before it. From a large X, a random sample is considered. A prior that awaits unlabelled rows
    adapts to X first.
    """
    if not 1 <= n <= MOST_SUGGESTED:
        raise InputError(f"n is {n}. Ask for 1 to {MOST_SUGGESTED:,} rows.")
    fit = _current_fit(model, X)
    X = fit.encoding.accept(X)
    if X.shape[0] == 0:
        raise InputError("X has no rows. Give the unlabelled rows to choose from.")
    if X.shape[0] < n:
        warn(f"There are only {counted(X.shape[0], 'row')} to choose from, so all are suggested.")
    order = np.random.default_rng(random_state).permutation(X.shape[0])
    if is_text(X):  # blank and repeated documents come last, and only if they are needed
        shuffled: pd.Series = take(X, order)
        useless = (shuffled.duplicated() | (shuffled.str.strip() == "")).to_numpy()
        order = np.append(order[~useless], order[useless][: max(n - (~useless).sum(), 0)])
    candidates = np.sort(order[: max(_CANDIDATES, 2 * n)])
    rows = fit.encoding.encode(take(X, candidates))
    return candidates[_greedy(fit, rows, min(n, len(candidates)))]


def _current_fit(model: Prior | PriorClassifier, X: Any) -> Fit:
    if isinstance(model, Prior):
        return (model.adapt(X) if model._awaits_pool else model)._unfitted()
    if not isinstance(model, PriorClassifier):
        raise InputError(f"model is a {type(model).__name__}. Give a Prior or a fitted classifier.")
    check_is_fitted(model)
    return model._fitted


def _greedy(fit: Fit, rows: Matrix, n: int) -> list[int]:
    """A label at row i is about a Gaussian observation of its logit, with precision p(1 - p)."""
    covariance, p = _logit_covariance(fit, rows), fit.rule.probabilities(fit.posterior, rows)
    precision = np.maximum((1 - (p**2).sum(axis=1)) / 2, 1e-12)
    twins = _near_duplicates(stacked(rows, fit.rows[-_CANDIDATES:]))[: len(p)]
    repeats = twins[:, len(p) :].any(axis=1)
    picks: list[int] = []
    for _ in range(n):
        gains = _gains(covariance, precision)
        gains[repeats] -= gains.max() + 1  # only once nothing else is left
        gains[picks] = -np.inf
        picks.append(pick := int(gains.argmax()))
        repeats |= twins[:, pick]
        moved = covariance[pick].copy()
        covariance -= np.outer(moved, moved / (moved[pick] + 1 / precision[pick]))
    return picks


def _gains(covariance: np.ndarray, precision: np.ndarray) -> np.ndarray:
    removed = np.einsum("ij,ij,j->i", covariance, covariance, precision)
    return removed / (np.diag(covariance) + 1 / precision)


def _logit_covariance(fit: Fit, rows: Matrix) -> np.ndarray:
    """Within the mixture's components, and between them."""
    shares, components = fit.posterior.shares, fit.posterior.components
    within = sum(
        share * each.logit_covariance(rows) for share, each in zip(shares, components, strict=True)
    )
    centres = np.array([rows @ each.mean[:, 0] for each in components])
    centres -= shares @ centres
    return within + (centres.T * shares) @ centres


def _near_duplicates(rows: Matrix) -> np.ndarray:
    lengths = squared_lengths(rows)
    distances = lengths[:, None] + lengths - 2 * gram(rows)
    return distances <= _NEAR_DUPLICATE * np.median(distances) + 1e-12
