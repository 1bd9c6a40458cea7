"""What a fit of many tasks says of each one, as tables that a person can read."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hbprior.families.family import Scores, mixed
from hbprior.families.quantiles import normal_quantile
from hbprior.families.wording import estimator_name
from hbprior.features.columns import reported_weights
from hbprior.inference.many import NONE, ManyFitted
from hbprior.inference.predictive import Predictive, tails
from hbprior.latent.layout import INTERCEPT
from hbprior.messages import InputError, counted
from hbprior.summaries import describe
from hbprior.summaries.paths import recent_changes
from hbprior.summaries.printout import worded
from hbprior.summaries.summary import Summary

LEVEL = "(level)"
_MOST_FEATURES, _MOST_LINES = 2000, 20_000_000
_LISTED = 10


class Readouts(NamedTuple):
    """Each row of `matrix`, times a task's weights, is the effect of that name."""

    names: list[str]
    matrix: np.ndarray


def in_own_units(many: ManyFitted) -> Readouts:
    layout = many.prior.layout
    if layout.width > _MOST_FEATURES or layout.width * len(many.names) > _MOST_LINES:
        raise InputError("There are too many effects to list. Look at single tasks: model[task].")
    matrix = np.vstack(layout.in_own_units(reported_weights(layout, np.eye(layout.width))))
    return Readouts([*layout.feature_names, f"({INTERCEPT})"], matrix)


def as_summarised(many: ManyFitted) -> Readouts:
    """The score of an average row, and for a table each effect as the prior's summary states it."""
    layout = many.prior.layout
    if layout.width > _MOST_FEATURES or many.schema.text_column:
        return Readouts([LEVEL], 1.0 * ~layout.is_slope[None])
    summary = reported_weights(layout, np.eye(layout.width))
    slopes = summary[layout.is_feature] / layout.scales[:, None]
    return Readouts([LEVEL, *layout.feature_names], np.vstack([summary[~layout.is_slope], slopes]))


def effects(many: ManyFitted, readouts: Readouts, level: float | None) -> pd.DataFrame:
    """A line for each task and readout. With no `level` there are no intervals."""
    names, matrix = readouts
    task, readout = np.indices((len(many.names), len(names))).reshape(2, -1)

    def compute(fit: Predictive, lines: np.ndarray) -> np.ndarray:
        parts = fit.parts(matrix[readout[lines]], level is not None)
        centres = np.array([many.prior.levelled(part.centre) for part in parts])
        columns = [mixed(fit.mixture_weights, centres)]
        for tail in () if level is None else tails(level):
            variances = np.array([*map(_about_their_mean, parts)])
            columns.append(normal_quantile(centres, variances, fit.mixture_weights, tail))
        return np.stack(columns, axis=-1)

    values, n_scores = many.over(task, compute, None), many.family.n_scores
    task, readout = task.repeat(n_scores), readout.repeat(n_scores)
    table = pd.DataFrame({"task": many.names.to_numpy()[task], "n_labels": many.n_labels[task]})
    if n_scores > 1:
        table["toward"] = np.resize(many.classes, len(table))
    table["feature"] = np.array(names, dtype=object)[readout]
    numbers = zip(("effect", "low", "high"), values.reshape(len(table), -1).T, strict=False)
    return table.assign(**dict(numbers)).infer_objects()


def _about_their_mean(scores: Scores) -> np.ndarray:
    """With many classes `variance` is of differences, and an effect is against their mean."""
    variance, n_scores = np.asarray(scores.variance), scores.centre.shape[1]
    if variance.ndim == 3:
        return variance.mean(axis=2) - variance.mean(axis=(1, 2))[:, None] / 2
    return np.tile(variance * ((1 - 1 / n_scores) / 2 or 1), n_scores)


def is_alarming(chances: np.ndarray, n_tasks: int) -> np.ndarray:
    """Among many tasks some look odd by luck, so the odds of a conflict must be as many to one."""
    return chances >= max(n_tasks, 1) / (1 + max(n_tasks, 1))


def conflicts(many: ManyFitted) -> pd.DataFrame:
    """For each task, the chance that it is unlike the others, and whether that is alarming."""
    chances = many.of_each_task(lambda posterior, _: posterior.conflict)
    table = pd.DataFrame({"task": many.names, "n_labels": many.n_labels, "conflict": chances})
    return table.assign(is_alarming=is_alarming(chances, len(chances))).infer_objects()


def departures(many: ManyFitted) -> pd.DataFrame:
    """Each effect, and how many of the prior's spreads it lies from the `usual`."""
    readouts, unknown = as_summarised(many), many.task(NONE)
    mixture_weights = unknown.posterior.prior.without_guard().mixture_weights
    parts = unknown.at(None).parts(readouts.matrix, True)[: len(mixture_weights)]
    centres = np.array([many.prior.levelled(part.centre) for part in parts])
    usual = mixed(mixture_weights, centres)
    variances = np.array([*map(_about_their_mean, parts)])
    spread = np.sqrt(mixed(mixture_weights, (centres - usual) ** 2 + variances))
    table = effects(many, readouts, None)
    usual, spread = (np.resize(values, len(table)) for values in (usual, spread))
    spreads = (table["effect"] - usual) / spread.clip(1e-12)
    # A column that is constant within tasks has no effect of a task's own.
    is_own = np.resize(np.repeat(_is_own(many, readouts), many.family.n_scores), len(table))
    return table.assign(usual=usual, spreads=spreads * is_own)


def _is_own(many: ManyFitted, readouts: Readouts) -> np.ndarray:
    if not (estimates := many.prior.origin.estimates) or len(readouts.names) == 1:
        return np.ones(len(readouts.names), bool)
    varies = estimates.spreads.reshape(many.family.n_scores, -1).sum(axis=0) > 0
    return np.append(True, varies[: len(readouts.names) - 1])


def summary(many: ManyFitted) -> Summary:
    prior = describe.prior_summary(many.prior_of(NONE))
    moved = departures(many)
    alarms = conflicts(many)
    sizes = moved["spreads"].abs().to_numpy().reshape(len(many.names), -1)
    farthest = moved.iloc[np.arange(len(sizes)) * sizes.shape[1] + sizes.argmax(axis=1)]
    unusual = farthest[farthest["n_labels"] > 0].sort_values("spreads", key=abs, ascending=False)
    alarms = alarms[alarms.pop("is_alarming")].sort_values("conflict", ascending=False)
    facts = {
        "task_column": many.column,
        "tasks": len(many.names),
        "tasks_without_labels": int((many.n_labels == 0).sum()),
        "tasks_in_conflict": len(alarms),
    }
    tables = {"most_unusual_tasks": unusual.head(_LISTED)}
    tables |= {"conflicting_tasks": alarms} if len(alarms) else {}
    if len(changes := recent_changes(many)):
        tables["most_changed_tasks"] = changes.head(_LISTED)
    kind = estimator_name(many.family)
    fitted_on = f"{counted(len(many.names), 'task')}, fitted on {counted(len(many.owner), 'label')}"
    title = f"{kind} of {fitted_on}. {prior.title}"
    return worded(Summary(title, facts | prior.facts, tables | prior.tables), many.prior)
