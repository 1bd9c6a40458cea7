"""The random effects that `groups` and `time` ask for, with a first guess at each one's process."""

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.features.effects import Drift, Effects, Groups, SharedLevel, times_in
from hbprior.inference.sweeps import Latent
from hbprior.latent.markov import LEVEL, Process
from hbprior.messages import InputError, listing

MOST_GROUPS = 20
_MOST_PERIODS = 4000


def latent_for(tasks: Tasks, frame: pd.DataFrame, rows: np.ndarray, unit: float) -> Latent:
    """`frame` is X as read, and `unit` a fairly large effect on a score."""
    if len(tasks.groups) > MOST_GROUPS:
        raise InputError(
            f"There are {len(tasks.groups)} kinds of group ({listing(tasks.groups)}), and the "
            f"limit is {MOST_GROUPS}. Leave those with few levels as features."
        )
    n_scores, guess = tasks.family.n_scores, Process.of_levels(unit / 2)
    terms: list[Effects] = [
        Groups.unseen(it, guess, n_scores).knowing(frame) for it in tasks.groups
    ]
    times = np.unique(times_in(frame, tasks.time)) if tasks.time else ()
    if tasks.time and len(times) > 1:
        # A stray time, such as 9999, does not stretch the clock.
        gaps, bulk = np.diff(times), np.ptp(np.quantile(times, [0.2, 0.8], method="nearest"))
        span, step = gaps.clip(max=bulk).sum(), np.median(gaps)
        # A power of two, so that whole numbers stay as they are.
        resolution = float(2 ** np.ceil(np.log2(span / _MOST_PERIODS)))
        clock = {"resolution": resolution, "is_dated": frame[tasks.time].dtype.kind == "M"}
        # Shocks, a wandering level and a trend; and for a task, the last two.
        shared = _process(unit / 3, [max(step, resolution), span, span], [1, 1, 2])
        own = _process(unit / 2, [span / 5, span / 2], [1, 2])
        terms.append(SharedLevel.unseen(tasks.time, shared, n_scores, **clock))
        terms.append(Drift.unseen(tasks.time, own, n_scores, **clock))
    if not terms:
        return Latent()
    return Latent(
        tuple(terms),
        np.column_stack([it.keys(frame) for it in terms]).astype(float),
        rows,
        tasks.index,
    )


def _process(deviation: float, timescales: list[float], orders: list[int]) -> Process:
    each = np.ones(len(orders), int)
    return Process(deviation * each, np.array(timescales), np.array(orders), LEVEL * each)
