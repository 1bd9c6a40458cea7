"""Splitting each prediction's logit among the columns or words that drove it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.estimators.prior import Fit
from hbprior.messages import InputError
from hbprior.terms.inputs import Features, chunks, take

UNCERTAINTY = "(uncertainty)"
OTHERS = "(all others)"
_ROUNDING = 1e-12


def explain(
    fit: Fit, before: Fit | None, classes: np.ndarray, X: Any, top: int | None
) -> pd.DataFrame:
    """`before` is the fit on no labels, for when the old tasks' part should be shown apart."""
    if top is not None and top < 1:
        raise InputError(f"top is {top}. Ask for at least one term, or leave it out for all.")
    parts, start = [], 0
    for chunk in chunks(fit.encoding.accept(X)):
        terms = _terms(fit, classes, chunk)
        if before is not None:
            old = _terms(before, classes, chunk).rename(columns={"contribution": "from_old_tasks"})
            terms = terms.merge(old, how="outer", on=["row", "toward", "feature"]).fillna(0)
            terms["from_new_labels"] = terms["contribution"] - terms["from_old_tasks"]
        parts.append(_largest_first(terms.assign(row=terms["row"] + start), top))
        start += chunk.shape[0]
    return pd.concat(parts, ignore_index=True)


def _terms(fit: Fit, classes: np.ndarray, X: Features) -> pd.DataFrame:
    """Terms toward the second of two classes, or toward the likeliest of many."""
    weights = fit.rule.mean_weights(fit.posterior)
    rows = fit.encoding.encode(X)
    logits = fit.rule.logits(fit.posterior, rows)
    # Averaging over the posterior pulls a logit toward zero, and no feature owns that.
    pull = logits - rows @ weights
    chosen = logits.argmax(axis=1)
    parts = []
    for column in np.unique(chosen) if len(chosen) else [0]:
        own = np.flatnonzero(chosen == column)
        amounts, names = fit.prior._contributions(take(X, own), weights[:, column])
        found = sparse.hstack(
            [sparse.coo_array(amounts), sparse.coo_array(pull[own, column, None])]
        )
        found = found.tocoo()
        found.data[np.abs(found.data) < _ROUNDING] = 0
        found.eliminate_zeros()
        part = {
            "row": own[found.row],
            "toward": classes[-weights.shape[1] :][column],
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
    signs = np.where(terms["toward"] == predictions[terms["row"]], 1, -1)
    signed = terms[["contribution", *parts]].mul(signs, axis=0)
    words = terms["feature"].astype("str") + " " + signed["contribution"].map("{:+.2f}".format)
    lines = words.groupby(terms["row"]).agg("; ".join).to_frame("explanation")
    return lines.join(signed[parts].groupby(terms["row"]).sum())
