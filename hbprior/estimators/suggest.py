"""Which rows to label next: those whose labels would remove the most doubt about the rest."""

from typing import Any

import numpy as np

from hbprior.messages import InputError, counted, warn
from hbprior.model.fitted import Fitted
from hbprior.model.matrices import Matrix, by_score, gram, squared_lengths, stacked
from hbprior.model.prior import Prior
from hbprior.model.rows import take
from hbprior.terms.inputs import as_pandas
from hbprior.terms.kinds import kind_of

MOST_SUGGESTED = 2000
_CANDIDATES = 1500
_NEAR_DUPLICATE = 0.05  # as a share of a typical squared distance between two rows


def suggest(model: Any, X: Any, *, n: int = 10, random_state: int | None = 0) -> np.ndarray:
    """The positions in X of the `n` rows to label next, best first.

    Each pick most reduces the expected variance of the other rows' predictions, given the picks
    before it. From a large X, a random sample is considered. A prior that awaits unlabelled rows
    adapts to X first.
    """
    if not 1 <= n <= MOST_SUGGESTED:
        raise InputError(f"n is {n}. Ask for 1 to {MOST_SUGGESTED:,} rows.")
    fit, X = _current_fit(model, X)
    X = fit.prior.layout.accept(X)
    if X.shape[0] == 0:
        raise InputError("X has no rows. Give the unlabelled rows to choose from.")
    if X.shape[0] < n:
        warn(f"There are only {counted(X.shape[0], 'row')} to choose from, so all are suggested.")
    order = np.random.default_rng(random_state).permutation(X.shape[0])
    if (identities := kind_of(X).identities(X)) is not None:
        shuffled = identities.iloc[order]  # blanks and repeats come last, and only if needed
        useless = (shuffled.duplicated() | (shuffled == "")).to_numpy()
        order = np.append(order[~useless], order[useless][: max(n - (~useless).sum(), 0)])
    candidates = np.sort(order[: max(_CANDIDATES, 2 * n)])
    rows = fit.prior.layout.encode(take(X, candidates))
    return candidates[_greedy(fit, rows, min(n, len(candidates)))]


def _current_fit(model: Any, X: Any) -> tuple[Fitted, Any]:
    if isinstance(model, Prior):
        return Fitted.without_labels(model.adapt(X) if model.awaits_pool else model), X
    if not hasattr(model, "as_fitted"):
        raise InputError(f"model is a {type(model).__name__}. Give a Prior or a fitted model.")
    if isinstance(fitted := model.as_fitted(), Fitted):
        return fitted, X
    X, ids = fitted.split(as_pandas(X))
    if len(tasks := np.unique(fitted.positions(ids))) != 1:
        raise InputError("Rows are suggested for one task at a time. Give only that task's rows.")
    return fitted.task(tasks[0]), X


def _greedy(fit: Fitted, rows: Matrix, n: int) -> list[int]:
    """A label at row i is about a Gaussian observation of its score."""
    covariance = _score_covariance(fit, rows)
    precision = np.maximum(fit.family.information(fit.expected(rows)), 1e-12)
    twins = _near_duplicates(stacked(rows, fit.labelled.rows[-_CANDIDATES:]))[: len(precision)]
    repeats = twins[:, len(precision) :].any(axis=1)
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


def _score_covariance(fit: Fitted, rows: Matrix) -> np.ndarray:
    """Within the mixture's components, and between them."""
    shares, components = fit.shares, fit.posterior.components
    if (n_scores := fit.prior.family.n_scores) > 1:  # the contrast of its two likeliest classes
        *_, second, first = fit.expected(rows).argsort(axis=1).T
        spread, each_row = by_score(rows, n_scores), np.arange(rows.shape[0])
        rows = spread[each_row, first] - spread[each_row, second]
    within = sum(
        share * each.covariance(prior, rows)
        for share, (prior, each) in zip(shares, fit.posterior, strict=True)
    )
    centres = np.array([rows @ each.mean[:, :n_scores].T.ravel() for each in components])
    centres -= shares @ centres
    return within + (centres.T * shares) @ centres


def _near_duplicates(rows: Matrix) -> np.ndarray:
    lengths = squared_lengths(rows)
    distances = lengths[:, None] + lengths - 2 * gram(rows)
    return distances <= _NEAR_DUPLICATE * np.median(distances) + 1e-12
