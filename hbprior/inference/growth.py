"""Under a log link, doubt about growth widens a forecast, and does not raise it.

A log-normal's mean grows with its variance, and the variance of a growth rate counts with the
square of the horizon. Left alone, not knowing whether a task will grow would forecast that it does.
So a later row's score is lowered by half of the variance that time has added. Only a task's own
wandering still counts, as far as the median task's: it makes up for levels that return.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hbprior.features.time_blocks import Drift
from hbprior.latent.blocks import Index
from hbprior.latent.dynamics import NEVER
from hbprior.latent.layout import TIME
from hbprior.latent.prior import Prior


@dataclass(frozen=True)
class Standstill:
    """Encoded `rows` and their `index`, had time stopped at each task's latest label; and the
    variance from `wandering` since then that counts.
    """

    rows: np.ndarray
    index: Index
    wandering: np.ndarray

    @classmethod
    def of(
        cls, prior: Prior, task: np.ndarray, index: Index, rows: np.ndarray
    ) -> "Standstill | None":
        """If any of the rows is later."""
        effects, layout = prior.random_effects, prior.layout
        if not (effects and TIME in layout and isinstance(drift := effects.local, Drift)):
            return None
        if not (tasks := drift.followed(task)):
            return None
        latest = drift.tasks.latest if drift.tasks else np.empty(0)
        present = latest.max(where=latest < NEVER, initial=layout[TIME].origin)
        times = index.times.clip(max=np.minimum(tasks.latest, present))
        if not (gaps := index.times - times).any():
            return None

        process = drift.process
        multipliers = drift.placement(task, index, rows).multipliers
        deviations = process.deviations * np.abs(multipliers).clip(max=1)
        renewed = -np.expm1(-2 * gaps[:, None] / process.timescales)
        wandering = (deviations**2 * renewed) @ (process.orders == 1)

        rows, is_later = rows.copy(), gaps > 0
        rows[is_later, layout.slices[TIME]] = layout[TIME].at(times[is_later])
        return cls(rows, replace(index, times=times), wandering)

    def inflation(self, family: Any, variances: np.ndarray, if_still: np.ndarray) -> np.ndarray:
        """What doubt about growth would add to the log of each row's mean."""
        counted = variances.clip(max=family.largest_variance)
        return (counted - if_still - self.wandering[:, None]).clip(0) / 2
