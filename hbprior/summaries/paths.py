"""Tasks along time: where each one's level has gone of late, and its fitted path and forecast."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hbprior.features.dates import YEAR, days_of
from hbprior.features.season import SHORTEST_MONTH
from hbprior.features.time_column import TimeColumn
from hbprior.inference.many import ManyFitted
from hbprior.latent.layout import TIME
from hbprior.latent.term import Rows

_LATE, _AHEAD = 0.1, 0.2  # as shares of all the periods
_MOST_POINTS, _POINTS_AHEAD, _ROWS_CARRIED = 200, 40, 20


def drift_of(many: ManyFitted) -> Any:
    """The block of the tasks' own paths, if any label has reached it."""
    return many.random_effects.drift if many.random_effects else None


def recent_changes(many: ManyFitted) -> pd.DataFrame:
    """How far each task's own level has moved in the last tenth of the periods, largest first.

    What all tasks share is left out, and so are the tasks with no label in that time.
    """
    drift, index = drift_of(many), many.labelled.index
    if drift is None or index is None or len(periods := np.unique(index.times)) < 2:
        return pd.DataFrame()
    since = periods[-1 - max(int(_LATE * len(periods)), 1)]
    tasks, late_rows = np.unique(many.owner[index.times > since], return_index=True)
    at_ends = index.take(np.tile(late_rows, 2))
    at_ends = replace(at_ends, times=np.repeat([since, periods[-1]], len(tasks)))

    def own_level(fit: Any, positions: np.ndarray) -> np.ndarray:
        layout = many.prior.layout
        average_rows = np.zeros((len(positions), layout.width))
        if TIME in layout:
            average_rows[:, layout.slices[TIME]] = layout[TIME].at(at_ends.times[positions])
        return fit.block_effects(average_rows)[-1][1]

    before, after = np.split(many.over(np.tile(tasks, 2), own_level, at_ends), 2)
    changes = after - before
    toward = changes.argmax(axis=1)
    table = pd.DataFrame({"task": many.names.to_numpy()[tasks], "n_labels": many.n_labels[tasks]})
    table["since"] = _time_column(many).in_words(np.array([since]))[0]
    if many.family.n_scores > 1:
        table["toward"] = many.classes[toward]
    table["change"] = changes[np.arange(len(tasks)), toward]
    return table.sort_values("change", key=abs, ascending=False, ignore_index=True).infer_objects()


def _time_column(many: ManyFitted) -> TimeColumn:
    table: Any = many.prior.layout.reader
    return table.time


def path_of(many: ManyFitted, task: int, level: float = 0.9) -> pd.DataFrame:
    """By `time`: the task's mean `label`, its `prediction`, and later an interval, `low` to `high`.

    The forecast is for the task's latest rows, moved forward in time and the season. With many
    classes, all are shares of the commonest one.
    """
    drift, labelled = drift_of(many), many.labelled.take(many.rows_of(task))
    fitted, family, rows = many.task(task), many.family, np.asarray(labelled.rows)
    assert labelled.index and many.labelled.index
    times, periods = labelled.index.times, np.unique(many.labelled.index.times)
    column = np.bincount(many.labelled.y).argmax() if family.n_scores > 1 else 1

    def shown(values: np.ndarray) -> np.ndarray:
        return values[:, column] if values.ndim > 1 else values

    labels = labelled.y == column if family.has_classes else family.observed(labelled.y)
    predicted = shown(fitted.at(labelled.index).predicted(rows))
    past = pd.DataFrame({"time": times, "label": labels, "prediction": predicted})
    point = np.floor((periods[-1] - times) * _MOST_POINTS / (np.ptp(periods) or 1))

    latest = np.flatnonzero(point == point.min())[-_ROWS_CARRIED:]
    start = (times if labelled.times is None else labelled.times).max()
    later = _times_ahead(start, periods, drift).repeat(len(latest))
    carried = np.resize(latest, len(later))
    when, index = pd.DataFrame({drift.column: drift.when(later)}), labelled.index.take(carried)
    for block in many.random_effects.every_block if many.random_effects else ():
        index = block.indexed(index, when) if block.column == drift.column else index
    moved, forecast = _moved(fitted.prior.layout, rows[carried], when), fitted.at(index)
    ends = forecast.interval(moved, level)
    low, high = (ends[:, column] if ends.ndim > 2 else ends).T
    predicted = shown(forecast.predicted(moved))
    ahead = pd.DataFrame({"time": later, "prediction": predicted, "low": low, "high": high})

    parts = past.groupby(-point).mean(), ahead.groupby(later).mean()
    path = pd.concat(parts, ignore_index=True)
    return path.assign(time=drift.when(path["time"].to_numpy()))


def _times_ahead(start: float, periods: np.ndarray, drift: Any) -> np.ndarray:
    step = np.diff(periods)[-12:].mean() if len(periods) > 1 else drift.resolution
    n_steps = max(round((periods[-1] + _AHEAD * np.ptp(periods) - start) / step), 1)
    steps = np.unique(np.linspace(0, n_steps, _POINTS_AHEAD).round().astype(int))
    if not (drift.is_dated and step >= SHORTEST_MONTH):
        return start + step * steps
    first, months = pd.Timestamp(drift.when(np.array([start]))[0]), round(12 * step / YEAR)
    return days_of(pd.Series([first + pd.DateOffset(months=months * k) for k in steps.tolist()]))


def _moved(layout: Any, encoded: np.ndarray, when: pd.DataFrame) -> np.ndarray:
    """One task's encoded rows at other times. Only the terms that follow from those are redone."""
    rows = Rows(layout.reader, when)
    for term in layout.terms:
        if getattr(term, "column", None) in when or hasattr(term, "over"):
            rows.add(term)
        else:
            rows.terms[term.name] = term
            rows.columns[term.name] = encoded[:, layout.slices[term.name]]
    return np.hstack([*rows.columns.values()])
