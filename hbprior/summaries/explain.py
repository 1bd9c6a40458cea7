"""Splitting each prediction's score among the columns or words that drove it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.inference.fitted import Fitted
from hbprior.inference.many import ManyFitted
from hbprior.inference.predictive import Fit, UnderPosterior
from hbprior.latent.blocks import Block
from hbprior.latent.layout import Layout
from hbprior.latent.rows import Features, chunks, take
from hbprior.latent.term import Contributions, Rows
from hbprior.matrices import Matrix, as_dense, side_by_side
from hbprior.messages import InputError

UNCERTAINTY = "(uncertainty)"
OTHERS = "(all others)"
_ROUNDING = 1e-12


def explain(fit: Fitted, X: Any, top: int | None) -> pd.DataFrame:
    X = fit.prior.layout.accept(X)
    parts = chunks(np.arange(X.shape[0]), _at_once(fit))
    groups = ((fit.at(fit.prior.index_of(take(X, rows))), rows) for rows in parts)
    return _table(fit, groups, X, top)


def explain_each(many: ManyFitted, X: Any, top: int | None) -> pd.DataFrame:
    X, ids = many.split(X)
    owner = many.positions(ids)
    groups = many.in_chunks(owner, many.index_of(X), _at_once(many))
    return _table(many, groups, many.placed(X, owner), top)


def _at_once(fit: Fit) -> int:
    return min(fit.prior.layout.reader.explained_at_once, fit.prior.rows_at_once)


def _table(
    whole: Fit, groups: Iterable[tuple[UnderPosterior, Any]], X: Features, top: int | None
) -> pd.DataFrame:
    if top is not None and top < 1:
        raise InputError(f"top is {top}. Ask for at least one term, or leave it out for all.")
    parts = (_lines(fit, take(X, rows), rows, top) for fit, rows in groups)
    lines = pd.concat(parts, ignore_index=True)
    if not lines["row"].is_monotonic_increasing:
        lines = lines.sort_values("row", kind="stable", ignore_index=True)
    if not whole.family.has_classes:
        return lines.drop(columns="toward")
    classes = pd.Index(whole.classes[-whole.family.n_scores :])
    return lines.assign(toward=classes.take(lines["toward"]))


def _lines(fit: UnderPosterior, X: Features, numbers: np.ndarray, top: int | None) -> pd.DataFrame:
    """The terms of each row's highest score. Where the old tasks alone can predict, their part is
    shown apart.
    """
    prior, layout = fit.prior, fit.prior.layout
    can_predict = prior.schema.shared and fit.family.n_scores == prior.family.n_scores
    fits = [fit]
    if can_predict:
        effects = prior.random_effects and prior.random_effects.unfollowed()
        fits.append(Fitted.without_labels(prior.having(None, effects)).at(prior.index_of(X)))
    read = layout.through(layout.reader.read(X))
    rows = side_by_side(*read.columns.values())
    scored = [_Scored(one.weights, one.block_effects(rows), one.scores(rows)) for one in fits]

    highest, parts = scored[0].scores.argmax(axis=1), []
    for score in np.unique(highest) if len(highest) else [0]:
        chosen = np.flatnonzero(highest == score)
        if len(chosen) < len(highest):
            read = layout.through(layout.reader.read(take(X, chosen)))
        terms = [_terms(layout, one, read, rows[chosen], chosen, score) for one in scored]
        parts.append(_largest_first(terms, numbers[chosen], score, top))
    return pd.concat(parts)


class _Scored(NamedTuple):
    weights: np.ndarray
    block_effects: list[tuple[Block, np.ndarray]]
    scores: np.ndarray


def _terms(
    layout: Layout, fit: _Scored, read: Rows, rows: Matrix, chosen: np.ndarray, score: int
) -> Contributions:
    weights = fit.weights[..., score]
    weights = weights if weights.ndim == 1 else weights[chosen]
    of_blocks = [
        Contributions(effects[chosen, score, None], [block.source])
        for block, effects in fit.block_effects
    ]
    amounts, names = layout.split(read, weights, of_blocks)
    owned = rows @ weights if weights.ndim == 1 else (as_dense(rows) * weights).sum(axis=1)
    owned = owned + sum(part.amounts[:, 0] for part in of_blocks)
    # Averaging over the posterior moves a score, and no feature owns that.
    amounts = side_by_side(amounts, (fit.scores[chosen, score] - owned)[:, None])
    values = amounts.data if sparse.issparse(amounts) else amounts
    values[np.abs(values) < _ROUNDING * np.abs(values).max(initial=0)] = 0
    return Contributions(amounts, [*names, UNCERTAINTY])


def _largest_first(
    terms: list[Contributions], numbers: np.ndarray, toward: int, top: int | None
) -> pd.DataFrame:
    """`terms` holds the fit's, and may hold the old tasks' after it. Remainders come last."""
    names = pd.Index([*terms[0].names, OTHERS], dtype="str")
    row, feature = (abs(terms[0].amounts) + abs(terms[-1].amounts)).nonzero()
    amounts = np.array([as_dense(term.amounts[row, feature]) for term in terms])
    is_remainder = np.asarray(names.str.fullmatch(r"\(.*\)"))[feature]
    # Quicker than a lexsort: the second pass is a radix sort, on a few thousand rows.
    order = np.argsort(-np.abs(amounts[0]))
    group = (2 * row + is_remainder).astype(np.min_scalar_type(2 * len(numbers)))
    order = order[np.argsort(group[order], kind="stable")]
    row, feature, amounts = row[order], feature[order], amounts[:, order]
    if top is not None and len(row):
        rank = np.arange(len(row)) - row.searchsorted(row)
        is_small = (rank >= top) & ~is_remainder[order]
        starts = np.flatnonzero(~is_small | (rank == top))
        row, feature = row[starts], np.where(is_small, len(names) - 1, feature)[starts]
        amounts = np.add.reduceat(amounts, starts, axis=1)
    lines = {"row": numbers[row], "toward": toward, "feature": names.take(feature)}
    lines["contribution"] = amounts[0]
    if len(terms) > 1:
        lines |= {"from_old_tasks": amounts[1], "from_new_labels": amounts[0] - amounts[1]}
    return pd.DataFrame(lines)


def in_words(terms: pd.DataFrame, predictions: np.ndarray) -> pd.DataFrame:
    """A line such as "rocket +1.20; the -0.05" for each row, signed toward its prediction."""
    parts = [name for name in terms if name.startswith("from_")]
    is_class = "toward" in terms
    signs = np.where(terms["toward"] == predictions[terms["row"]], 1, -1) if is_class else 1
    signed = terms[["contribution", *parts]].mul(signs, axis=0)
    amounts = signed["contribution"].map(("{:+.2f}" if is_class else "{:+.4g}").format)
    words = terms["feature"].astype("str") + " " + amounts
    lines = words.groupby(terms["row"]).agg("; ".join).to_frame("explanation")
    return lines.join(signed[parts].groupby(terms["row"]).sum())
