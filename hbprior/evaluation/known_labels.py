"""How well a fitted model predicts rows whose labels are known."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from hbprior.data.labels import as_weights
from hbprior.data.outcomes import as_numbers
from hbprior.evaluation.by_class import class_tables
from hbprior.evaluation.known_tags import against_tags
from hbprior.evaluation.metrics import metrics, scorer_for
from hbprior.evaluation.scored import total_over_real, with_printout
from hbprior.families.checks import CHECKED_LEVEL, is_inside, totals
from hbprior.families.family import Family, Scores
from hbprior.families.wording import total_name
from hbprior.inference.predictive import Fit, Predictive
from hbprior.matrices import squeezed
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
    family, X, y, weight = fit.family.as_compared(), X[known], y[known], weight[known]
    labels = _encoded(fit, X, y)
    offset, scores = np.hsplit(fit.apply(_offset_and_scores, X), [1])
    scores = squeezed(scores)
    scorer, tables = scorer_for(family), {}
    if scorer.checks_intervals:
        is_scored = np.ones(len(labels), dtype=bool)
        inside = is_inside(family, fit.intervals(X, CHECKED_LEVEL), labels)
    else:
        p = family.expected(Scores(scores.reshape(len(labels), -1)))
        is_scored = labels < p.shape[1]
        tables = class_tables([*fit.classes.tolist(), *_unknown(fit, y)], labels, p, weight)

    baseline = _baseline(
        family, *(part[is_scored] for part in (scores, offset[:, 0], labels, weight))
    )
    if has_total := bool(total_name(family)):
        predicted, real = _to_add_up(family, scores, labels, weight)

    def measured(rows: np.ndarray) -> dict[str, Any]:
        measures = dict.fromkeys(scorer.names, np.nan)
        if len(kept := rows[is_scored[rows]]):
            values = metrics(scores[None, kept], labels[None, kept], family, weight[None, kept])
            measures = dict(zip(scorer.names, values.tolist(), strict=True))
        if len(kept) < len(rows):  # a label that the model lacks is an error
            right = (1 - measures["error"]) * weight[kept].sum() if len(kept) else 0
            measures["error"] = float(1 - right / weight[rows].sum())
        if scorer.checks_intervals:
            measures["inside_90%_interval"] = float(np.average(inside[rows], weights=weight[rows]))
        if has_total:
            measures["total_over_the_real_one"] = total_over_real(predicted[rows], real[rows])
        with_gaps = {name: None if np.isnan(value) else value for name, value in measures.items()}
        return {"rows": len(rows)} | with_gaps

    ids = pd.Series([""] * len(labels)) if task is None else task[known].fillna("")
    lines = [
        {"task": name} | measured(rows)
        for name, rows in ids.groupby(ids, sort=False).indices.items()
    ]
    table = pd.DataFrame(lines).sort_values(scorer.names[0], ascending=False)
    title = f"Scored on {counted(len(labels), 'labelled row')} of {counted(len(table), 'task')}."
    facts = measured(np.arange(len(labels))) | baseline
    if has_total:
        facts |= {"predicted_total": float(predicted.sum()), "real_total": float(real.sum())}
    summary = Summary(title, facts, {"by_task": table} | tables)
    return with_printout(summary, fit, has_offset=bool(offset.any()))


def _offset_and_scores(fit: Predictive, rows: Any) -> np.ndarray:
    return np.column_stack([fit.prior.layout.offsets(rows), fit.compared_scores(rows)])


def _to_add_up(
    family: Family, scores: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's part of the predicted total and of the real one. Two classes count the second."""
    if family.has_classes:
        return weight * special.expit(scores), weight * (y == 1)
    predicted, real = totals(family, scores, y)
    return weight * predicted, weight * real


def _baseline(
    family: Family, scores: np.ndarray, offset: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> dict[str, float]:
    """The loss and the error of the one score, beside the offset, that suits these rows best."""
    if not len(y):
        return {}
    if family.n_scores > 1:
        counts = np.bincount(y, weight, family.n_scores)
        best = np.broadcast_to(np.log(counts.clip(1e-300)), scores.shape)
    else:
        start = np.mean(scores - offset)
        level = optimize.minimize_scalar(
            lambda level: weight @ family.deviance(offset + level, y), bracket=(start, start + 1)
        ).x
        best = offset + level
    loss, error, *_ = metrics(best[None], y[None], family, weight[None]).tolist()
    names = scorer_for(family).names
    return {f"baseline_{names[0]}": loss, f"baseline_{names[1]}": error}


def _encoded(fit: Fit, X: Any, y: pd.Series) -> np.ndarray:
    if not fit.family.has_classes:
        return as_numbers(
            fit.family.as_compared(), y.to_numpy(), y.index, X, fit.prior.label_parts
        )[0]
    if unknown := _unknown(fit, y):
        warn(
            f"The labels {listing(unknown)} are not among the model's: {listing(fit.classes)}. "
            "Those rows count as errors, and are left out of the log loss and the AUC."
        )
    classes = pd.Index([*fit.classes.tolist(), *unknown], dtype=object)
    return classes.get_indexer(y.map(lambda label: fit.schema.class_of.get(label, label)))


def _unknown(fit: Fit, y: pd.Series) -> list[Any]:
    known = {*fit.schema.class_of, *fit.classes.tolist()}
    return [label for label in dict.fromkeys(y) if label not in known]
