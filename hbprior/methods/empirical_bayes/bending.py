"""Finding the numbers along which tasks have curves of their own."""

import numpy as np

from hbprior.methods.design import Design
from hbprior.methods.empirical_bayes.leftover import Leftover
from hbprior.model.matrices import selection
from hbprior.terms.bends import Bends, tents

_KNOTS, _MOST_COLUMNS, _STANDARD_ERRORS = 8, 2, 4


def with_bends(design: Design, plain: Design, leftover: Leftover) -> Design | None:
    """Along those of the `plain` design's columns where a task's neighbouring rows err alike."""
    if design.family.n_scores > 1:
        return None
    inputs, slopes = np.asarray(plain.rows)[:, plain.layout.is_slope], leftover.derivatives(0)[0]
    limit = np.quantile(np.abs(slopes), 0.98)  # or a few wild labels would decide
    slopes, by_task = slopes.clip(-limit, limit), selection(design.tasks.index, len(design.tasks)).T
    knots = [np.unique(np.quantile(own, np.linspace(0.01, 0.99, _KNOTS))) for own in inputs.T]

    def agreement(column: int) -> float:
        """The score test for a variance of the tents' weights, in standard errors."""
        found, line = tents(inputs[:, column], knots[column]), np.vander(inputs[:, column], 2)
        each = slopes * (found - line @ np.linalg.lstsq(line, found)[0])  # lines are fitted already
        squares = by_task @ each**2
        pairs = (squares**2 - by_task @ each**4).sum()
        return ((by_task @ each) ** 2 - squares).sum() / np.sqrt(2 * max(pairs, 1e-300))

    scores = {k: agreement(k) for k, own in enumerate(knots) if len(own) > _KNOTS / 2}
    chosen = [k for k in sorted(scores, key=lambda k: -scores[k]) if scores[k] > _STANDARD_ERRORS]
    for column in chosen[:_MOST_COLUMNS]:
        found = tents(inputs[:, column], knots[column])
        centred = found - (centre := found.mean(axis=0))
        term = Bends(*plain.imitation(centred), column, knots[column], centre)
        design = design.with_scores(term, centred, np.zeros((len(centre), 1)))
    return design if chosen else None
