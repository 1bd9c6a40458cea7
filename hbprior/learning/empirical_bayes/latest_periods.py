"""Along time, a form is judged by how it forecasts the latest periods from the earlier ones."""

from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from hbprior.families.checks import CHECKED_LEVEL
from hbprior.inference.predictive import Predictive
from hbprior.inference.updating import fit_encoded
from hbprior.latent.prior import Prior
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning


def is_late(design: Design) -> np.ndarray:
    """For each row. At least the last period is, and the first never."""
    assert design.index
    times = design.index.times
    first_late = np.quantile(times, 1 - tuning.SHARE_FORECAST, method="higher")
    return (times >= first_late) & (times > times.min())


def earlier_and_latest(design: Design) -> list[np.ndarray]:
    """The rows of as many whole tasks as can be afforded."""
    task, late = design.tasks.index, is_late(design)
    stride = ceil(min(len(task) / tuning.ROWS_FORECAST, len(design.tasks) / tuning.FEWEST_SAMPLED))
    return [np.flatnonzero((task % stride == 0) & (late == side)) for side in (False, True)]


def widening_for(design: Design, rows: np.ndarray, ends: np.ndarray) -> float | None:
    """How much wider the intervals of these late rows' forecasts should have been, for numbers.

    A task's variances are taken at their mode and as unchanging, and real series outgrow both. What
    a period's errors have in common is left out, since one origin cannot tell that from luck.
    """
    family, index = design.family, design.index
    if not (index and family.robust and len(rows)):
        return None
    low, high = family.as_score(ends).T
    errors = pd.Series((2 * family.as_score(design.tasks.y[rows]) - low - high) / (high - low))
    errors -= errors.groupby(index.times[rows]).transform("median")
    if np.mean(errors.abs() <= 1) >= tuning.COVERAGE_LEFT_ALONE:
        return 1.0
    return round(min(float(errors.abs().quantile(CHECKED_LEVEL)), tuning.MOST_WIDENING), 2)


class Forecasts(NamedTuple):
    """For each task that has both earlier and late rows, its mean absolute error."""

    errors: np.ndarray

    @classmethod
    def of(cls, design: Design, prior: Prior) -> "Forecasts":
        task, (earlier, latest) = design.tasks.index, earlier_and_latest(design)
        latest = latest[np.isin(task[latest], task[earlier])]
        if not len(latest):
            return cls(np.empty(0))
        many = fit_encoded(prior, design.labelled(earlier, prior), task[earlier], len(design.tasks))
        asked = design.labelled(latest, prior)
        predicted = many.apply_encoded(Predictive.predicted, asked.rows, task[latest], asked.index)
        place = np.unique(task[latest], return_inverse=True)[1]
        return cls(np.bincount(place, np.abs(predicted - asked.y)) / np.bincount(place))

    def are_better_than(self, other: "Forecasts") -> bool:
        """In a paired test over the tasks, each of which counts alike whatever its size."""
        gains = (other.errors - self.errors) / (other.errors + self.errors + 1e-300)
        return len(gains) > 1 and gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains))
