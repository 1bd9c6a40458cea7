"""Tasks along time: where each one's level has gone of late, and its fitted path and forecast."""

from typing import Any

import numpy as np
import pandas as pd

from hbprior.inference.many import ManyFitted
from hbprior.inference.predictive import Predictive
from hbprior.latent.term import TASK_POSITION, Rows, Scope

_LATE, _AHEAD = 0.1, 0.2  # as shares of all the periods
_MOST_POINTS, _POINTS_AHEAD, _ROWS_CARRIED = 200, 40, 20


def drift_of(many: ManyFitted) -> Any:
    """The term that holds the tasks' own paths, or None."""
    in_time = (it for it in many.effects if hasattr(it, "when"))
    return next((it for it in in_time if it.scope is Scope.TASK and len(it.times)), None)


def recent_changes(many: ManyFitted) -> pd.DataFrame:
    """How far each task's own level has moved in the last tenth of the periods, largest first.

    What all tasks share is left out, and so are the tasks with no label in that time.
    """
    if (drift := drift_of(many)) is None or len(times := np.unique(drift.times)) < 2:
        return pd.DataFrame()
    since = times[-1 - max(int(_LATE * len(times)), 1)]
    tasks, n_scores = np.unique(drift.owner[drift.times > since]), many.family.n_scores
    average = np.broadcast_to(0.0, (len(tasks), many.prior.layout.width))
    before, after = (
        drift.columns(np.full(len(tasks), it), tasks, average)[:, :n_scores]
        for it in (since, times[-1])
    )
    changes = many.prior.levelled(after - before)
    toward = changes.argmax(axis=1)
    table = pd.DataFrame({"task": many.names.to_numpy()[tasks], "n_labels": many.n_labels[tasks]})
    table["since"] = in_words(drift.when(np.array([since])))[0]
    if n_scores > 1:
        table["toward"] = many.classes[toward]
    table["change"] = changes[np.arange(len(tasks)), toward]
    return table.sort_values("change", key=abs, ascending=False, ignore_index=True).infer_objects()


def in_words(times: np.ndarray) -> list[str]:
    """Dates or numbers, with no more digits than they have."""
    if times.dtype.kind == "M":
        return pd.Series(times).astype(str).tolist()
    return [np.format_float_positional(it, 10, fractional=False, trim="-") for it in times]


def path_of(many: ManyFitted, task: int, level: float = 0.9) -> pd.DataFrame:
    """By `time`: the task's mean `label`, its `prediction`, and later an interval, `low` to `high`.

    The forecast is for the task's latest rows, moved forward in time and the season. With many
    classes, all are shares of the commonest one.
    """
    drift, labelled = drift_of(many), many.labelled.take(many.rows_of(task))
    fitted, family, rows = many.task(task), many.family, np.asarray(labelled.rows)
    times, every = rows[:, many.prior.layout.slices[drift.name].stop - 1], np.unique(drift.times)
    shown = many.labelled.y if family.n_scores > 1 else [1]
    column = np.bincount(shown).argmax()

    def predictions(fit: Predictive, rows: np.ndarray) -> np.ndarray:
        return found[:, column] if (found := fit.predicted(rows)).ndim > 1 else found

    labels = labelled.y == column if family.has_classes else family.observed(labelled.y)
    past = pd.DataFrame({"time": times, "label": labels, "prediction": predictions(fitted, rows)})
    period = np.floor((every[-1] - times) * _MOST_POINTS / (np.ptp(every) or 1))
    latest = rows[period == period.min()][-_ROWS_CARRIED:]
    gaps = np.diff(every)[-12:] if len(every) > 1 else np.array([drift.resolution])  # months differ
    n_steps = max(round((every[-1] + _AHEAD * np.ptp(every) - times.max()) / gaps.mean()), 1)
    later = times.max() + np.append(0, np.resize(gaps, n_steps).cumsum())
    later = later[np.unique(np.linspace(0, n_steps, _POINTS_AHEAD).round().astype(int))]
    later = later.repeat(len(latest))
    moved = _moved(
        fitted.prior.layout, np.resize(latest, (len(later), rows.shape[1])), drift, later
    )
    ends = fitted.interval(moved, level)
    low, high = (ends[:, column] if ends.ndim > 2 else ends).T
    ahead = {"time": later, "prediction": predictions(fitted, moved), "low": low, "high": high}
    parts = past.groupby(-period).mean(), pd.DataFrame(ahead).groupby(later).mean()
    path = pd.concat(parts, ignore_index=True)
    return path.assign(time=drift.when(path["time"].to_numpy()))


def _moved(layout: Any, encoded: np.ndarray, drift: Any, times: np.ndarray) -> np.ndarray:
    """One task's encoded rows at other times. Only the terms that follow from those are redone."""
    rows = Rows(layout.reader, pd.DataFrame({drift.column: drift.when(times), TASK_POSITION: 0}))
    for term in layout.terms:
        if getattr(term, "column", None) == drift.column or hasattr(term, "over"):
            rows.add(term)
        else:
            rows.terms[term.name] = term
            rows.columns[term.name] = encoded[:, layout.slices[term.name]]
    return np.hstack([*rows.columns.values()])
