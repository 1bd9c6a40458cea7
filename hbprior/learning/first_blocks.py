"""The random effects that `groups` and `time` ask for, with a first guess at each one's process."""

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.features.blocks import Drift, Groups, Interactions, SharedLevel
from hbprior.features.time_column import times_in
from hbprior.latent.blocks import Block, RandomEffects
from hbprior.latent.markov import LEVEL, Process
from hbprior.messages import InputError, listing

MOST_GROUPS = 20
_MOST_PERIODS = 4000


def first_effects(tasks: Tasks, frame: pd.DataFrame, unit: float) -> RandomEffects | None:
    """`frame` is X as read, and `unit` a fairly large effect on a score.

    Tasks with labels of their own can share no effect, since which class it favours is arbitrary.
    """
    if len(tasks.groups) > MOST_GROUPS:
        raise InputError(
            f"There are {len(tasks.groups)} kinds of group ({listing(tasks.groups)}), and the "
            f"limit is {MOST_GROUPS}. Leave those with few levels as features."
        )
    kind, guess = Groups if tasks.schema.shared else Interactions, Process.of_levels(unit / 2)
    groups = [kind(column, guess).knowing(frame) for column in tasks.groups]
    for group in groups:
        group.ids.check_spellings()
    blocks: list[Block] = [*groups]

    if tasks.time and len(times := np.unique(times_in(frame, tasks.time))) > 1:
        shared_level, drift = _in_time(tasks.time, times, frame[tasks.time].dtype.kind == "M", unit)
        blocks += [shared_level, drift] if tasks.schema.shared else [drift]
    return RandomEffects.of(blocks) if blocks else None


def _in_time(
    column: str, times: np.ndarray, is_dated: bool, unit: float
) -> tuple[SharedLevel, Drift]:
    # A stray time, such as 9999, does not stretch the clock.
    gaps, bulk = np.diff(times), np.ptp(np.quantile(times, [0.2, 0.8], method="nearest"))
    span, step = gaps.clip(max=bulk).sum(), np.median(gaps)
    # A power of two, so that whole numbers stay as they are.
    resolution = float(2 ** np.ceil(np.log2(span / _MOST_PERIODS)))

    # Shocks, a wandering level and a trend; and for a task, the last two.
    shared = _process(unit / 3, [max(step, resolution), span, span], [1, 1, 2])
    per_task = _process(unit / 2, [span / 5, span / 2], [1, 2])
    clock = resolution, is_dated
    return SharedLevel(column, shared, *clock), Drift(column, per_task, *clock)


def _process(deviation: float, timescales: list[float], orders: list[int]) -> Process:
    ones = np.ones(len(orders), int)
    return Process(deviation * ones, np.array(timescales), np.array(orders), LEVEL * ones)
