"""What each task's steps from one label to the next show, before any model: how large its moves
are, where it took a lasting step, and which of its labels could be slips.

A slip stands alone. A label that its neighbour agrees with is a step, and one that other tasks or
another year agree with is an event, so neither is ever set aside.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from hbprior.families.family import Family
from hbprior.features.dates import YEAR
from hbprior.features.time_blocks import Drift, spans_two_cycles
from hbprior.inference.labelled import Labelled
from hbprior.latent.blocks import RandomEffects

_FEWEST_SLIPS, _SHARE_OF_SLIPS = 2, 0.03  # that a task may have; more are its way of moving
_STANDING_OUT = 3.0  # times the largest of its task's other steps
_ENOUGH_STEPS = 24  # to show how large ordinary ones get. With fewer, a lasting one must be larger
_SHARE_IN_AN_EVENT = 0.05  # of the labels at one time
_WEEKS = 52


class Steps(NamedTuple):
    """For each row. Its task's `mean_square` step leaves out slips and lasting steps: it is NaN for
    one label, and 0 for labels that are all the same. `lasting` is the size of any such step.
    """

    mean_square: np.ndarray
    has_season: np.ndarray
    is_suspect: np.ndarray
    lasting: np.ndarray

    @classmethod
    def of(cls, task: np.ndarray, times: np.ndarray, y: np.ndarray, is_dated: bool) -> "Steps":
        """A label that is NaN says nothing."""
        rows = pd.DataFrame({"task": task, "time": times, "y": y}).sort_values(["task", "time"])
        rows = rows.dropna().assign(limit=lambda rows: _STANDING_OUT * _largest_ordinary_step(rows))
        rows["is_back"] = _are_back(rows)
        is_suspect = (
            _are_suspects(rows.assign(direction=_spikes(rows)), is_dated) & ~rows["is_back"]
        )

        trusted = rows[~is_suspect].assign(step=lambda rows: rows.groupby("task")["y"].diff())
        is_lasting, every_row = _are_lasting(trusted), range(len(task))
        squares = trusted["step"][~is_lasting] ** 2
        return cls(
            squares.groupby(trusted["task"]).mean().reindex(task).to_numpy(),
            spans_two_cycles(task, times)[task],
            is_suspect.reindex(every_row, fill_value=False).to_numpy(),
            trusted["step"][is_lasting].reindex(every_row, fill_value=0).to_numpy(),
        )


def steps_under(
    effects: RandomEffects,
    family: Family,
    labelled: Labelled,
    task: np.ndarray,
    explained: Callable[[np.ndarray], np.ndarray],
) -> Steps | None:
    """If each task's noise is to be fitted with its drift.

    Large effects would hide a slip. So the steps are those of what is left once the labels' scores
    are roughly `explained` by their columns, in each task where that makes them smaller.
    """
    if not (effects.dynamics and family.robust and isinstance(effects.local, Drift)):
        return None
    assert labelled.index
    times, y = labelled.index.times, family.as_score(labelled.y)
    both = pd.DataFrame({"labels": y, "errors": y - explained(y)})[labelled.weight > 0]
    in_order = both.loc[both.index[np.argsort(times[both.index], kind="stable")]]
    of_task = task[in_order.index]
    sizes = in_order.groupby(of_task).diff().abs().groupby(of_task).median()
    is_explained = np.isin(task[both.index], sizes.index[sizes["errors"] < sizes["labels"]])
    chosen = both["errors"].where(is_explained, both["labels"]).reindex(range(len(y)))
    return Steps.of(task, times, chosen.to_numpy(), effects.local.is_dated)


def _largest_ordinary_step(rows: pd.DataFrame) -> pd.Series:
    """A slip makes two large steps, so two are passed over for each that the task may have."""
    labels = rows.groupby("task")["y"]
    sizes, n_steps = labels.diff().abs(), labels.transform("size") - 1
    n_slips = np.minimum(np.maximum(_SHARE_OF_SLIPS * n_steps, _FEWEST_SLIPS), n_steps // 4)
    rank = sizes.groupby(rows["task"]).rank(method="first", ascending=False)
    return sizes.where(rank > 2 * n_slips).groupby(rows["task"]).transform("max")


def _spikes(rows: pd.DataFrame) -> pd.Series:
    """1 for a label far above those on both sides of it, -1 for one far below, and otherwise 0.

    A task's first label and its last have one side each.
    """
    labels = rows.groupby("task")["y"]
    sides = pd.concat([labels.diff(), labels.diff(-1)], axis=1)
    return 1 * (sides.min(axis=1) > rows["limit"]) - (sides.max(axis=1) < -rows["limit"])


def _are_back(rows: pd.DataFrame) -> pd.Series:
    """Whether a task's last label has gone back to where the task was before its latest leap."""
    labels = rows.groupby("task")["y"]
    is_leap = labels.diff().abs() > rows["limit"]
    left = labels.shift().where(is_leap).groupby(rows["task"]).ffill().groupby(rows["task"]).shift()
    return is_leap & labels.shift(-1).isna() & ((rows["y"] - left).abs() <= rows["limit"])


def _are_lasting(rows: pd.DataFrame) -> pd.Series:
    """A large step between small ones. One that most tasks take is left to the shared level."""
    sizes = rows["step"].abs()
    before, after = (sizes.groupby(rows["task"]).shift(by) for by in (1, -1))
    n_labels = sizes.groupby(rows["task"]).transform("size")
    is_large = sizes > rows["limit"] * np.maximum(_ENOUGH_STEPS / n_labels, 1)
    is_step = is_large & (before <= rows["limit"]) & ((after <= rows["limit"]) | rows["is_back"])
    n_taken, n_tasks = (is_step.groupby(rows["time"]).transform(how) for how in ("sum", "size"))
    return is_step & (n_taken <= np.maximum(n_tasks / 2, 1))


def _are_suspects(rows: pd.DataFrame, is_dated: bool) -> pd.Series:
    """Spikes, unless many tasks went the same way at that time, or its own in another year."""

    def n_alike(*keys: pd.Series) -> pd.Series:
        return rows.groupby([*keys, rows["direction"]])["y"].transform("size")

    at_that_time = rows.groupby("time")["y"].transform("size")
    is_event = n_alike(rows["time"]) > np.maximum(_SHARE_IN_AN_EVENT * at_that_time, 1)
    if is_dated:
        # Twice, so that two dates a few days apart share a week in one of them.
        for half in (0, 0.5):
            week = np.floor(_WEEKS * rows["time"] / YEAR + half) % _WEEKS
            is_event |= n_alike(rows["task"], week) > 1
    return (rows["direction"] != 0) & ~is_event
