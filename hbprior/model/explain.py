"""Splitting each prediction's score among the columns or words that drove it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.messages import InputError
from hbprior.model.fitted import Fitted
from hbprior.model.matrices import Matrix
from hbprior.model.rows import Features, chunks, take

UNCERTAINTY = "(uncertainty)"
OTHERS = "(all others)"
_ROUNDING = 1e-12


def explain(fit: Fitted, X: Any, top: int | None) -> pd.DataFrame:
    if top is not None and top < 1:
        raise InputError(f"top is {top}. Ask for at least one term, or leave it out for all.")
    layout = fit.prior.layout
    # Where the old tasks alone can predict, their part is shown apart.
    can_predict = fit.prior.schema.shared and fit.family.n_scores == fit.prior.family.n_scores
    before = Fitted.without_labels(fit.prior) if can_predict else None
    parts, start = [], 0
    at_once = min(layout.reader.explained_at_once, fit.prior.rows_at_once)
    for chunk in chunks(layout.accept(X), at_once):
        rows = layout.encode(chunk)
        chosen = fit.scores(rows).argmax(axis=1)
        terms = _terms(fit, chunk, rows, chosen)
        if before is not None:
            old = _terms(before, chunk, rows, chosen)
            old = old.rename(columns={"contribution": "from_old_tasks"})
            terms = terms.merge(old, how="outer", on=["row", "toward", "feature"]).fillna(0)
            terms["from_new_labels"] = terms["contribution"] - terms["from_old_tasks"]
        parts.append(_largest_first(terms.assign(row=terms["row"] + start), top))
        start += chunk.shape[0]
    terms = pd.concat(parts, ignore_index=True)
    if not fit.family.has_classes:
        return terms.drop(columns="toward")
    return terms.assign(toward=fit.classes[-fit.family.n_scores :][terms["toward"]])


def _terms(fit: Fitted, X: Features, rows: Matrix, chosen: np.ndarray) -> pd.DataFrame:
    """The terms of each row's `chosen` score."""
    layout, weights = fit.prior.layout, fit.weights
    # Averaging over the posterior moves a score, and no feature owns that.
    unowned = fit.scores(rows) - rows @ weights
    parts = []
    for column in np.unique(chosen) if len(chosen) else [0]:
        own = np.flatnonzero(chosen == column)
        amounts, names = layout.split(take(X, own), weights[:, column])
        found = sparse.hstack(
            [sparse.coo_array(amounts), sparse.coo_array(unowned[own, column, None])]
        )
        found = found.tocoo()
        found.data[np.abs(found.data) < _ROUNDING * np.abs(found.data).max(initial=0)] = 0
        found.eliminate_zeros()
        part = {
            "row": own[found.row],
            "toward": column,
            "feature": np.array([*names, UNCERTAINTY], dtype=object)[found.col],
            "contribution": found.data,
        }
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def _largest_first(terms: pd.DataFrame, top: int | None) -> pd.DataFrame:
    remainder = terms["feature"].astype("str").str.fullmatch(r"\(.*\)").to_numpy(dtype=bool)
    order = np.lexsort((-terms["contribution"].abs(), remainder, terms["row"]))
    terms, remainder = terms.iloc[order], remainder[order]
    if top is None:
        return terms
    small = (terms.groupby("row").cumcount() >= top) & ~remainder
    terms = terms.assign(feature=terms["feature"].mask(small, OTHERS))
    return terms.groupby(["row", "toward", "feature"], sort=False, as_index=False).sum()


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
