"""Finding the numbers along which tasks have curves of their own."""

import numpy as np

from hbprior.features.splines import LinearSpline, hat_basis
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals

_KNOTS, _MOST_COLUMNS, _STANDARD_ERRORS = 8, 2, 4


def with_splines(design: Design, plain: Design, residuals: WorkingResiduals) -> Design | None:
    """Along those of the `plain` design's columns where a task's neighbouring rows err alike."""
    if design.family.n_scores > 1:
        return None
    inputs = np.asarray(plain.rows)[:, plain.layout.is_slope]
    knots = [*map(np.unique, np.quantile(inputs, np.linspace(0.01, 0.99, _KNOTS), axis=0).T)]

    def agreement(column: int) -> float:
        hats, line = hat_basis(inputs[:, column], knots[column]), np.vander(inputs[:, column], 2)
        return residuals.agreement(hats - line @ np.linalg.lstsq(line, hats)[0])  # lines are fitted

    scores = {k: agreement(k) for k, own in enumerate(knots) if len(own) > _KNOTS / 2}
    chosen = [k for k in sorted(scores, key=lambda k: -scores[k]) if scores[k] > _STANDARD_ERRORS]
    for column in chosen[:_MOST_COLUMNS]:
        hats = hat_basis(inputs[:, column], knots[column])
        centred = hats - (centre := hats.mean(axis=0))
        term = LinearSpline(*plain.imitation(centred), column, knots[column], centre)
        design = design.with_scores(term, centred, np.zeros((len(centre), 1)))
    return design if chosen else None
