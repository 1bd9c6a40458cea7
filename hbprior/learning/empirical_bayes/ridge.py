"""Shrunken effects that all the tasks share: of a wide category's levels, or of words."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from hbprior.features.columns import category, codes_of
from hbprior.features.levels import Levels
from hbprior.features.text_column import ColumnWords, read_column
from hbprior.inference.newton import minimise
from hbprior.latent.term import FEWEST_ROWS_SHOWN
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals
from hbprior.learning.text.pooled import common_phrases
from hbprior.matrices import selection
from hbprior.text.reader import Text


class _Ridge(NamedTuple):
    """A prior `variance`, the weights without each fold, and each row's scores under its own."""

    variance: float
    by_fold: np.ndarray
    held_out: np.ndarray

    @property
    def scale(self) -> np.ndarray:
        return np.full(self.held_out.shape[1], np.sqrt(np.mean(self.held_out**2)))


def with_shared_effects(
    design: Design, plain: Design, residuals: WorkingResiduals
) -> Design | None:
    """With each wide category and text column that gains on the tasks that it did not see."""
    wider, frame = design, pd.DataFrame(design.tasks.X)
    for name in (*plain.wide, *plain.tasks.texts):
        learn = _levels if name in plain.wide else _words
        if learned := learn(frame[name], residuals):
            term, ridge = learned
            wider = wider.with_scores(term, ridge.held_out / term.scale, np.diag(term.scale))
            residuals = residuals.moved(ridge.held_out)
    return None if wider is design else wider


def _levels(column: pd.Series, residuals: WorkingResiduals) -> tuple[Levels, _Ridge] | None:
    counts = column.value_counts()
    counts = counts.groupby([category(value) for value in counts.index]).sum()
    counts = counts[counts >= tuning.FEWEST_ROWS_A_LEVEL]
    levels, rare = tuple(counts.index), np.flatnonzero(counts < FEWEST_ROWS_SHOWN)
    indicators = selection(codes_of(column, levels), len(levels))
    if (best := _best_ridge(indicators, residuals)) is None:
        return None
    effects = _ridge(best.variance, indicators, residuals)
    return Levels(str(column.name), levels, effects, best.scale, best.by_fold, rare), best


def _words(column: pd.Series, residuals: WorkingResiduals) -> tuple[ColumnWords, _Ridge] | None:
    name, reader = str(column.name), Text(with_phrases=True)
    bag = read_column(column.to_frame(name), name, reader).phrases
    kept, idf = common_phrases(bag)
    phrases = tuple(bag.words[k] for k in kept)
    term = ColumnWords(name, reader, phrases, idf, np.empty(0), np.ones(1))
    if not phrases or (best := _best_ridge(term.features(bag), residuals)) is None:
        return None
    return replace(term, by_fold=best.by_fold, scale=best.scale), best


def _best_ridge(rows: sparse.csr_array, residuals: WorkingResiduals) -> _Ridge | None:
    """Ever weaker ones, until the held-out loss rises. None if the best gains next to nothing."""
    unit, best, lowest = 1 / residuals.derivatives(0)[1].mean(), None, np.inf
    for variance in unit * tuning.RIDGE_VARIANCES:
        ridge = _Ridge(variance, *residuals.cross_fitted(rows, partial(_ridge, variance)))
        if (loss := residuals.loss(ridge.held_out)) >= lowest:
            break
        best, lowest = ridge, loss
    return best if residuals.loss(0) - lowest > tuning.least_gain(rows.shape[0]) else None


def _ridge(variance: float, rows: sparse.csr_array, residuals: WorkingResiduals) -> np.ndarray:
    """The MAP weights under N(0, `variance`), by Newton–CG with each score's own curvature."""
    start = np.zeros((rows.shape[1], residuals.scores.shape[1]))

    def objective(weights: np.ndarray) -> float:
        return residuals.loss(rows @ weights) + np.vdot(weights, weights) / variance / 2

    def newton_step(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, curvature = residuals.derivatives(rows @ weights)
        gradient = rows.T @ gradient + weights / variance

        def hessian_times(flat: np.ndarray) -> np.ndarray:
            change = flat.reshape(start.shape)
            return (rows.T @ (curvature * (rows @ change)) + change / variance).ravel()

        hessian = LinearOperator((start.size, start.size), hessian_times, dtype=float)
        diagonal = (rows.power(2).T @ curvature + 1 / variance).ravel()
        step = cg(hessian, -gradient.ravel(), rtol=1e-2, M=sparse.diags_array(1 / diagonal))[0]
        return gradient, step.reshape(start.shape)

    steps = 3 if residuals.family.is_curved else 1
    return minimise(objective, newton_step, start, tolerance=1e-2, max_steps=steps).point
