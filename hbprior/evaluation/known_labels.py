"""How well a fitted model predicts rows whose labels are known."""

from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.labels import as_weights
from hbprior.data.outcomes import as_numbers
from hbprior.evaluation.by_class import class_tables
from hbprior.evaluation.known_tags import against_tags
from hbprior.evaluation.metrics import metrics, scorer_for
from hbprior.families.checks import CHECKED_LEVEL, is_inside
from hbprior.families.family import Scores
from hbprior.inference.predictive import Fit, Predictive
from hbprior.messages import InputError, counted, listing, warn
from hbprior.summaries.summary import Summary
from hbprior.summaries.tagged import Tagged


def against_labels(fit: Fit, X: Any, y: pd.Series, task: pd.Series | None, weight: Any) -> Summary:
    """The table lists the tasks, worst first."""
    known = y.notna().to_numpy()
    weight = as_weights(None if weight is None else weight.where(known, 0), len(y))
    if not (known := known & (weight > 0)).any():
        raise InputError(f"No row has a label in a column {y.name!r}. Name it with --label.")
    if isinstance(fit, Tagged):
        return against_tags(fit, fit.probabilities(X[known]), y[known], weight[known])
    family, X, labels, weight = (
        fit.family,
        X[known],
        _encoded(fit, X[known], y[known]),
        weight[known],
    )
    scores = fit.apply(Predictive.scores, X)
    scores = scores if family.n_scores > 1 else scores[:, 0]
    scorer, tables = scorer_for(family), {}
    if scorer.checks_intervals:
        is_scored = np.ones(len(labels), dtype=bool)
        inside = is_inside(family, fit.intervals(X, CHECKED_LEVEL), labels)
    else:
        p = family.expected(Scores(scores.reshape(len(labels), -1)))
        is_scored = labels < p.shape[1]
        tables = class_tables([*fit.classes.tolist(), *_unknown(fit, y[known])], labels, p, weight)

    def measured(rows: np.ndarray) -> dict[str, Any]:
        found = dict.fromkeys(scorer.names, np.nan)
        if len(own := rows[is_scored[rows]]):
            values = metrics(scores[None, own], labels[None, own], family, weight[None, own])
            found = dict(zip(scorer.names, values.tolist(), strict=True))
        if len(own) < len(rows):
            right = (1 - found["error"]) * weight[own].sum() if len(own) else 0
            found["error"] = float(1 - right / weight[rows].sum())
        if scorer.checks_intervals:
            found["inside_90%_interval"] = float(np.average(inside[rows], weights=weight[rows]))
        return {"rows": len(rows)} | {k: None if np.isnan(it) else it for k, it in found.items()}

    ids = pd.Series([""] * len(labels)) if task is None else task[known].fillna("")
    lines = [
        {"task": name} | measured(rows)
        for name, rows in ids.groupby(ids, sort=False).indices.items()
    ]
    table = pd.DataFrame(lines).sort_values(scorer.names[0], ascending=False)
    title = f"Scored on {counted(len(labels), 'labelled row')} of {counted(len(table), 'task')}."
    return Summary(title, measured(np.arange(len(labels))), {"by_task": table} | tables)


def _encoded(fit: Fit, X: Any, y: pd.Series) -> np.ndarray:
    if not fit.family.has_classes:
        return as_numbers(fit.family, y.to_numpy(), y.index, X, fit.prior.label_parts)[0]
    if unknown := _unknown(fit, y):
        warn(
            f"The labels {listing(unknown)} are not among the model's: {listing(fit.classes)}. "
            "Those rows count as errors, and are left out of the log loss and the AUC."
        )
    classes = pd.Index([*fit.classes.tolist(), *unknown], dtype=object)
    return classes.get_indexer(y.map(lambda it: fit.schema.class_of.get(it, it)))


def _unknown(fit: Fit, y: pd.Series) -> list[Any]:
    known = {*fit.schema.class_of, *fit.classes.tolist()}
    return [it for it in dict.fromkeys(y) if it not in known]
