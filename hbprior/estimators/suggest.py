"""Which rows to label next: the most telling ones, or the likeliest of a class."""

from typing import Any

import numpy as np
import pandas as pd

from hbprior.estimators.finder import Finder, as_kept
from hbprior.families.wording import require_classes
from hbprior.features.inputs import as_pandas
from hbprior.features.kinds import kind_of
from hbprior.inference.fitted import Fitted
from hbprior.inference.predictive import Predictive
from hbprior.latent.blocks import Index
from hbprior.latent.prior import Prior
from hbprior.latent.rows import Features, take
from hbprior.matrices import Matrix, gram, squared_lengths, stacked
from hbprior.messages import InputError, counted, listing, warn
from hbprior.summaries.tagged import Tagged

GOALS = LEARN, FIND = "learn", "find"
MOST_SUGGESTED = 2000
_CANDIDATES = 1500
_NEAR_DUPLICATE = 0.05  # as a share of a typical squared distance between two rows
_NEGLIGIBLE_SHARE = 0.01


def suggest(
    model: Any,
    X: Any,
    *,
    n: int = 10,
    goal: str = LEARN,
    target: Any = None,
    random_state: int | None = 0,
) -> np.ndarray:
    """Pick the rows to label next.

    Args:
        model: A fitted model or a `Prior`. A prior that awaits unlabelled rows adapts to X first.
        X: The rows to choose from.
        n: How many to pick.
        goal: To "learn", each pick most reduces the expected variance of the other rows'
            predictions, given the picks before it. To "find", they are the rows of all X that are
            likeliest to be `target`.
        target: The class to find, by default `classes_[1]`.
        random_state: The seed of the sample that is considered when learning from a large X.

    Returns:
        The rows' positions in X, best first.

    Examples:
        >>> import hbprior
        >>> model = hbprior.PriorClassifier().fit([[-2.0], [2.0]], ["no", "yes"])
        >>> hbprior.suggest(model, [[0.0], [3.0], [-1.0], [1.0]], n=2, goal="find").tolist()
        [1, 3]
    """
    if n < 1 or (n > MOST_SUGGESTED and goal == LEARN):
        raise InputError(f"n is {n}. Ask for 1 to {MOST_SUGGESTED:,} rows.")
    fit, X = current_fit(model, X)
    if isinstance(fit, Tagged) and goal == FIND:
        fit, target = _fit_of_tag(fit, target), True
    fits = [*fit.fits.values()] if isinstance(fit, Tagged) else [fit]
    position, X = target_of(fit := fits[0], goal, target), fit.prior.layout.accept(X)
    if X.shape[0] == 0:
        raise InputError("X has no rows. Give the unlabelled rows to choose from.")
    if X.shape[0] < n:
        warn(f"There are only {counted(X.shape[0], 'row')} to choose from, so all are suggested.")
    if position is not None:
        return _useful_first(X, _ranked(fit, X, position), n)[:n]
    order = _useful_first(X, np.random.default_rng(random_state).permutation(X.shape[0]), n)
    candidates = np.sort(order[: max(_CANDIDATES, 2 * n)])
    X = take(X, candidates)
    rows, index = fit.prior.layout.encode(X), fit.prior.index_of(X)
    return candidates[_in_turns(fits, rows, index, min(n, len(candidates)))]


def _fit_of_tag(tagged: Tagged, tag: Any) -> Fitted:
    if tag not in tagged.fits:
        raise InputError(f"There is no tag {tag!r} to find. Name one of {listing(tagged.fits)}.")
    return tagged.fits[tag]


def _in_turns(fits: list[Fitted], rows: Matrix, index: Index | None, n: int) -> np.ndarray:
    """Each tag picks its share, given the picks before it. The rarest go first."""
    order, done = np.arange(rows.shape[0]), 0
    fits = sorted(fits, key=lambda fit: fit.labelled.y.sum())[:n]
    for fit, share in zip(fits, map(len, np.array_split(order[:n], len(fits))), strict=True):
        picks = most_telling(fit, rows[order], index and index.take(order), share, pending=done)
        rest = np.delete(order, [*range(done), *picks])
        order, done = np.concatenate([order[:done], order[picks], rest]), done + share
    return order[:n]


def _useful_first(X: Features, order: np.ndarray, n: int) -> np.ndarray:
    """Blanks and repeats come last, and only if they are needed to make up `n`."""
    if (identities := kind_of(X).identities(X)) is None:
        return order
    useless = ((ordered := identities.iloc[order]).duplicated() | (ordered == "")).to_numpy()
    return np.append(order[~useless], order[useless][: max(n - (~useless).sum(), 0)])


def target_of(fit: Fitted, goal: str, target: Any) -> int | None:
    """The position of the class to find, if that is the goal."""
    if goal not in GOALS or (goal == LEARN and target is not None):
        raise InputError(f"goal is {goal!r}. Give 'learn', or 'find' with an optional target.")
    if goal == LEARN:
        return None
    require_classes(fit.family, "There is no class to find, so leave the goal out.")
    classes = fit.classes.tolist()
    if fit.schema.classes and target is not None and target not in classes:
        raise InputError(f"There is no class {target!r} to find. Name one of {listing(classes)}.")
    position = classes.index(target) if target in classes else 1
    if not (fit.prior.schema.shared or fit.counts[position] or fit.follows_guesses):
        raise InputError(
            "This model does not know what to find. First fit it on a row of that class, or on a "
            "description of it (descriptions=, --describe)."
        )
    return position


def is_labelled(fit: Fitted, X: Features) -> np.ndarray:
    """Only documents and embeddings are recognised: a table's equal rows may be two cases."""
    if fit.documents is None:
        return np.zeros(X.shape[0], dtype=bool)
    hashed, seen = (
        pd.util.hash_pandas_object(pd.DataFrame(rows), index=False)
        for rows in (as_kept(fit.prior.layout, X), fit.documents)
    )
    return hashed.isin(seen).to_numpy()


def _ranked(fit: Fitted, X: Features, target: int) -> np.ndarray:
    if isinstance(fit.documents, pd.Series) and not fit.follows_guesses:
        scores = Finder(fit.prior.layout, X, fit.documents).scores(fit, target)
    else:
        scores = fit.apply(Predictive.expected, X)[:, target]
    return np.lexsort((-scores, is_labelled(fit, X)))


def current_fit(model: Any, X: Any) -> tuple[Fitted | Tagged, Any]:
    if isinstance(model, Prior):
        return Fitted.without_labels(model.adapt(X) if model.awaits_pool else model), X
    if not hasattr(model, "as_fitted"):
        raise InputError(f"model is a {type(model).__name__}. Give a Prior or a fitted model.")
    if isinstance(fitted := model.as_fitted(), Fitted | Tagged):
        return fitted, X
    X, ids = fitted.split(as_pandas(X))
    if len(tasks := np.unique(fitted.positions(ids))) != 1:
        raise InputError("Rows are suggested for one task at a time. Give only that task's rows.")
    return fitted.task(tasks[0]), X


def most_telling(
    fit: Fitted,
    rows: Matrix,
    index: Index | None,
    n: int,
    pending: int = 0,
    guesses: np.ndarray | None = None,
) -> list[int]:
    """A label at row i is about a Gaussian observation of its score.

    The first `pending` rows are being labelled already, so the picks allow for them. A row's own
    guess makes it the more doubtful if the model disagrees.
    """
    expected, lean = fit.at(index).expected(rows), fit.hints.lean
    covariance = _score_covariance(fit, rows, index, expected)
    if lean and guesses is not None:
        expected = lean.given(expected, guesses)
    precision = np.maximum(fit.family.information(expected), 1e-12)
    latest = fit.labelled.take(slice(-_CANDIDATES, None))
    twins = _near_duplicates(stacked(rows, latest.rows))[: len(precision)]
    if index:
        twins &= _same_nodes(index + latest.index if latest.index else index)[: len(precision)]
    repeats = twins[:, len(precision) :].any(axis=1)
    picks: list[int] = []
    for k in range(pending + n):
        gains = _gains(covariance, precision)
        gains[repeats] -= gains.max() + 1  # only once nothing else is left
        gains[picks] = -np.inf
        picks.append(pick := k if k < pending else int(gains.argmax()))
        repeats |= twins[:, pick]
        moved = covariance[pick].copy()
        covariance -= np.outer(moved, moved / (moved[pick] + 1 / precision[pick]))
    return picks[pending:]


def _gains(covariance: np.ndarray, precision: np.ndarray) -> np.ndarray:
    removed = np.einsum("ij,ij,j->i", covariance, covariance, precision)
    return removed / (np.diag(covariance) + 1 / precision)


def _score_covariance(
    fit: Fitted, rows: Matrix, index: Index | None, expected: np.ndarray
) -> np.ndarray:
    """Within the mixture's components, and between them."""
    mixture_weights, at_rows, contrasts = fit.mixture_weights, fit.at(index), None
    scales = fit.blend.calibrations if fit.blend.names else np.ones(len(mixture_weights))
    if fit.prior.family.n_scores > 1 or (index and fit.family.n_scores > 1):
        *_, second, first = expected.argsort(axis=1).T  # each row's two likeliest classes
        contrasts = np.eye(expected.shape[1])[first] - np.eye(expected.shape[1])[second]
    within = sum(
        share * scale**2 * at_rows.covariance(component, rows, contrasts)
        for component, (share, scale) in enumerate(zip(mixture_weights, scales, strict=True))
        if share > _NEGLIGIBLE_SHARE
    )
    if index:
        centres = np.array([part.centre for part in at_rows.parts(rows, False)])
    else:  # as the labels alone have them, before any shift or guess
        means = [posterior.mean[0] for posterior in fit.posteriors]
        centres = np.array(
            [scale * (rows @ mean) for scale, mean in zip(scales, means, strict=True)]
        )
    centres = centres[..., 0] if contrasts is None else np.vecdot(centres, contrasts)
    centres -= mixture_weights @ centres
    return within + (centres.T * mixture_weights) @ centres


def _same_nodes(index: Index) -> np.ndarray:
    """Whether each two rows are at the same time and in the same groups."""
    return np.all([keys[:, None] == keys for keys in (index.times, *index.levels.values())], axis=0)


def _near_duplicates(rows: Matrix) -> np.ndarray:
    lengths = squared_lengths(rows)
    distances = lengths[:, None] + lengths - 2 * gram(rows)
    return distances <= _NEAR_DUPLICATE * np.median(distances) + 1e-12
