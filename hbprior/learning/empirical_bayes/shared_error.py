"""Learning how far the estimates within a task share their error.

It shows as estimates that agree better than their standard errors allow. Left out, it passes for
spread between the tasks.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import optimize

from hbprior.features.shared_error import SharedError
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning


def with_shared_error(design: Design, objective: Callable[[Design], float]) -> Design:
    """With the likeliest correlation, if that is a candidate to keep."""
    n_repeats = len(design.tasks.y) - len(design.tasks)
    is_dense = isinstance(design.rows, np.ndarray)
    if not ("standard_error" in design.family.parts and n_repeats and is_dense) or design.drifts:
        return design

    def at(correlation: float) -> Design:
        return replace(design, fixed=(*design.fixed, SharedError(round(float(correlation), 2))))

    best = optimize.minimize_scalar(
        lambda correlation: -objective(at(correlation)),
        bounds=(0, tuning.MOST_SHARED_ERROR),
        options={"xatol": 0.03},
    )
    return at(best.x) if -best.fun - objective(design) > tuning.least_gain(n_repeats) else design
