"""How well a fitted model predicts rows whose labels are known."""

from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.labels import as_weights
from hbprior.data.outcomes import as_numbers
from hbprior.evaluation.metrics import metrics
from hbprior.messages import InputError, counted, listing
from hbprior.model.predictive import Fit, Predictive
from hbprior.model.summary import Summary


def against_labels(fit: Fit, X: Any, y: pd.Series, task: pd.Series | None, weight: Any) -> Summary:
    """The table lists the tasks, worst first."""
    known = y.notna().to_numpy()
    weight = as_weights(None if weight is None else weight.where(known, 0), len(y))
    if not (known := known & (weight > 0)).any():
        raise InputError(f"No row has a label in a column {y.name!r}. Name it with --label.")
    family, X, labels, weight = (
        fit.family,
        X[known],
        _encoded(fit, X[known], y[known]),
        weight[known],
    )
    scores = fit.apply(Predictive.scores, X)
    scores = scores if family.n_scores > 1 else scores[:, 0]
    if not family.has_classes:
        inside = family.is_inside(fit.intervals(X, 0.9), labels)

    def measured(rows: np.ndarray) -> dict[str, Any]:
        values = metrics(scores[None, rows], labels[None, rows], family, weight[None, rows])
        found = dict(zip(family.metric_names, values.tolist(), strict=True))
        if not family.has_classes:
            found["inside_90%_interval"] = float(np.average(inside[rows], weights=weight[rows]))
        return {"rows": len(rows)} | {k: None if np.isnan(it) else it for k, it in found.items()}

    ids = pd.Series([""] * len(labels)) if task is None else task[known].fillna("")
    lines = [
        {"task": name} | measured(rows)
        for name, rows in ids.groupby(ids, sort=False).indices.items()
    ]
    table = pd.DataFrame(lines).sort_values(family.metric_names[0], ascending=False)
    title = f"Scored on {counted(len(labels), 'labelled row')} of {counted(len(table), 'task')}."
    return Summary(title, measured(np.arange(len(labels))), {"by_task": table})


def _encoded(fit: Fit, X: Any, y: pd.Series) -> np.ndarray:
    if not fit.family.has_classes:
        return as_numbers(fit.family, y.to_numpy(), y.index, X, fit.prior.label_parts)[0]
    codes = pd.Index(fit.classes.tolist()).get_indexer(
        y.map(lambda it: fit.schema.class_of.get(it, it))
    )
    if (codes < 0).any():
        raise InputError(
            f"The labels {listing(y[codes < 0].unique())} are not among the model's: "
            f"{listing(fit.classes)}. Correct them, or leave those rows unlabelled."
        )
    return codes
