"""Shrunken effects for the words of a free-text column, shared by all the tasks."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsqr

from hbprior.methods.blocks.pooled import common_phrases
from hbprior.methods.empirical_bayes.leftover import Leftover, least_gain
from hbprior.terms.text.reader import Text
from hbprior.terms.text_column import ColumnWords, read_column

_VARIANCES = 0.03, 0.3, 3, 30  # in units in which a typical row has curvature 1
_NEWTON_STEPS = 3


def learn_words(column: pd.Series, leftover: Leftover) -> tuple[ColumnWords, np.ndarray] | None:
    """The term, and each row's score as learned without its fold. None if that gains nothing."""
    name, reader = str(column.name), Text(with_phrases=True)
    bag = read_column(column.to_frame(name), name, reader).phrases
    kept, idf = common_phrases(bag)
    if not len(kept):
        return None
    term = ColumnWords(
        name, reader, tuple(bag.words[k] for k in kept), idf, np.empty(0), np.ones(1)
    )
    rows, unit = term.features(bag), 1 / leftover.derivatives(0)[1].mean()
    others = [np.flatnonzero(leftover.fold != fold) for fold in range(leftover.n_folds)]
    best, to_beat = None, leftover.loss(0) - least_gain(len(column))
    for variance in _VARIANCES:
        by_fold = np.array([_ridge(rows[it], leftover.take(it), unit * variance) for it in others])
        held_out = np.array([rows @ own for own in by_fold])[leftover.fold, np.arange(len(column))]
        if (loss := leftover.loss(held_out)) < to_beat:
            scale = np.full(held_out.shape[1], np.sqrt(np.mean(held_out**2)))
            best, to_beat = (replace(term, by_fold=by_fold, scale=scale), held_out), loss
        elif best:
            break
    return best


def _ridge(rows: sparse.csr_array, leftover: Leftover, variance: float) -> np.ndarray:
    """Iteratively reweighted least squares, for each score by itself."""
    weights = np.zeros((rows.shape[1], leftover.scores.shape[1]))
    for _ in range(_NEWTON_STEPS if leftover.family.is_curved else 1):
        slopes, curvatures = leftover.derivatives(scores := rows @ weights)
        # A floor, so that a confident mistake cannot ask for an endless step.
        roots = np.sqrt(np.maximum(curvatures, curvatures.mean() / 4))
        for k, (root, target) in enumerate(
            zip(roots.T, (roots * scores - slopes / roots).T, strict=True)
        ):
            weights[:, k] = lsqr(
                sparse.diags_array(root) @ rows, target, variance**-0.5, 1e-4, 1e-4
            )[0]
    return weights
