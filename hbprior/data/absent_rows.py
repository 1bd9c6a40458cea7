"""A table that was added up from events has no row where nothing happened."""

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.messages import warn

_FEWEST_HOLES = 0.05  # as a share of the times within the tasks' own spans
_MOST_DISTINCT = 0.9  # as a share of the rows; with more, the times are moments and not periods


def check_absent_zeros(tasks: Tasks) -> None:
    """The calendar is that of all the tasks, so a day on which all were closed is no hole."""
    if not tasks.family.counts_events or tasks.y.min() == 0:
        return
    calendar, step = np.unique(tasks.times, return_inverse=True)
    if len(calendar) > _MOST_DISTINCT * len(step):
        return
    steps = pd.Series(step).groupby(tasks.index)
    holes = 1 - steps.nunique().sum() / (steps.max() - steps.min() + 1).sum()
    if holes >= _FEWEST_HOLES:
        keys = [tasks.schema.task_column, tasks.time]
        warn(
            f"No count is 0, and the tasks have no row at {holes:.0%} of the times in "
            f"{tasks.time!r}. Those absent rows may be zeros, and then every prediction is too "
            f"high. If so, fill them in with the label 0, as with rows.groupby({keys})"
            f"[{tasks.schema.label_column!r}].sum().unstack(fill_value=0).stack()."
        )
