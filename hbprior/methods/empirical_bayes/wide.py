"""Shrunken effects for the levels of a wide category, shared by all the tasks."""

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.methods.empirical_bayes.leftover import Leftover, least_gain
from hbprior.model.matrices import selection
from hbprior.terms.columns import category, codes_of
from hbprior.terms.levels import Levels

_STEPS = 8
_FEWEST_ROWS = 2  # a level seen once says little, and would give its row's label away


def learn_levels(column: pd.Series, leftover: Leftover) -> tuple[Levels, np.ndarray] | None:
    """The term, and each row's effect as learned without its fold. None if that gains nothing."""
    counts = column.value_counts()
    counts = counts.groupby([category(value) for value in counts.index]).sum()
    levels = tuple(counts.index[counts >= _FEWEST_ROWS])
    member = selection(codes_of(column, levels), len(levels))
    effects, variance = _effects(member, leftover, None)
    others = (np.flatnonzero(leftover.fold != fold) for fold in range(leftover.n_folds))
    by_fold = np.array([_effects(member[it], leftover.take(it), variance)[0] for it in others])
    held_out = np.array([member @ own for own in by_fold])[leftover.fold, np.arange(len(column))]
    if leftover.loss(0) - leftover.loss(held_out) < least_gain(len(column)):
        return None
    scale = np.full(effects.shape[1], np.sqrt(np.mean(np.square(held_out))))
    return Levels(str(column.name), levels, effects, scale, by_fold), held_out


def _effects(
    member: sparse.csr_array, leftover: Leftover, variance: float | None
) -> tuple[np.ndarray, float]:
    """Newton steps under N(0, `variance`). Without one, the evidence sets it (MacKay 1992)."""
    effects = np.zeros((member.shape[1], leftover.scores.shape[1]))
    unit = len(leftover.y) / leftover.derivatives(0)[1].sum(axis=0).mean()
    current = variance or unit / 10
    for _ in range(_STEPS if variance else 3 * _STEPS):
        slope, curvature = (member.T @ each for each in leftover.derivatives(member @ effects))
        step = (slope + effects / current) / (curvature + 1 / current)
        effects -= step.clip(-np.sqrt(unit), np.sqrt(unit))
        if variance is None:
            informed = (curvature / (curvature + 1 / current)).sum()
            current = max((effects**2).sum() / informed, 1e-9 * unit)
    return effects, current
