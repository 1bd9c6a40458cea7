"""Fitting with what the user said of the classes: descriptions, guesses and prevalence."""

from dataclasses import replace

import numpy as np
from scipy import special

from hbprior.families.family import Family
from hbprior.inference.copies import as_counted
from hbprior.inference.fitted import Fitted, Hints
from hbprior.inference.guessed import lean_on
from hbprior.inference.labelled import Labelled
from hbprior.inference.predictive import Predictive
from hbprior.inference.single import fit
from hbprior.inference.updating import fit_one
from hbprior.latent.prior import Prior
from hbprior.matrices import Matrix
from hbprior.text.geometry import encoded_anchors

_ODDS_OF_TRUE_DESCRIPTIONS = 9
_FEWEST_UNLABELLED = 20
_MOST_STEPS, _CLOSE = 200, 1e-4


def fit_with_hints(prior: Prior, labelled: Labelled, family: Family, hints: Hints) -> Fitted:
    hints = replace(hints, lean=None)
    if hints.descriptions is None:
        fitted = fit_one(prior, labelled, family)
        fitted = replace(fitted, hints=replace(hints, shifts=0.0))
    else:
        fitted = _described(prior, labelled, family, hints)
    if hints.guesses is not None:
        fitted = replace(fitted, hints=replace(fitted.hints, lean=lean_on(hints.guesses, fitted)))
    if hints.prevalence is None:
        return fitted
    return replace(fitted, hints=replace(fitted.hints, shifts=_shifts(fitted, hints.prevalence)))


def _described(prior: Prior, labelled: Labelled, family: Family, hints: Hints) -> Fitted:
    """Descriptions count as labels, as far as they predict the real ones better than chance."""
    assert hints.descriptions is not None and hints.described is not None
    described = Labelled.of(prior.layout.encode(hints.descriptions), hints.described.nonzero()[0])
    alone = fit(prior, labelled.take(np.arange(0)), family, described)
    alone = replace(alone, hints=replace(hints, trust=1.0, shifts=0.0))
    if not len(labelled.y):
        return alone
    # True descriptions are right about half of the rows that chance would get wrong.
    is_right = alone.expected(labelled.rows).argmax(axis=1) == labelled.y
    factors = np.where(is_right, (1 + len(hints.described)) / 2, 1 / 2)
    weight = as_counted(labelled, prior).weight
    log_odds = np.log(_ODDS_OF_TRUE_DESCRIPTIONS) + weight @ np.log(factors)
    trust = float(special.expit(log_odds))
    fitted = fit(prior, labelled, family, replace(described, weight=trust * described.weight))
    return replace(fitted, hints=replace(alone.hints, trust=trust))


def _shifts(fitted: Fitted, prevalence: np.ndarray) -> np.ndarray:
    """With a pool, its predictions come to average the prevalence. Without one, this is the usual
    correction for labels that were drawn in other proportions, which is that search's first step.
    """
    layout, rows = fitted.prior.layout, fitted.labelled.rows
    has_pool = layout.pool_size >= rows.shape[0] + _FEWEST_UNLABELLED
    if has_pool and (anchors := encoded_anchors(layout)) is not None:
        return _matched(fitted, anchors, prevalence, _MOST_STEPS)
    if not rows.shape[0]:
        rows = layout.encode(fitted.hints.descriptions)
    return _matched(fitted.at(fitted.labelled.index), rows, prevalence, 1)


def _matched(fitted: Predictive, rows: Matrix, prevalence: np.ndarray, steps: int) -> np.ndarray:
    family, shifts = fitted.family, []
    for part in fitted.parts(rows, fitted.is_averaged):
        shift = np.zeros(family.n_scores)
        for _ in range(steps):
            mean = family.expected(part._replace(centre=part.centre + shift)).mean(axis=0)
            shift += (step := family.link(prevalence[None])[0] - family.link(mean[None])[0])
            if np.ptp(np.append(step, 0)) < _CLOSE:
                break
        shifts.append(shift)
    return np.array(shifts)
