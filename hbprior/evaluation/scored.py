"""What `score` prints: the measures beside a baseline's, whether the totals agree, then tables."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hbprior.families.wording import total_name
from hbprior.inference.predictive import Fit
from hbprior.summaries.summary import Captioned, Summary, heading, shown
from hbprior.summaries.tagged import Tagged

_MEASURES = "log_loss", "squared_error", "deviance", "error", "absolute_error"
_MEASURES_WITHOUT_BASELINE = "auc", "precision", "recall", "f1"


def total_over_real(predicted: np.ndarray, real: np.ndarray) -> float:
    """Labels of both signs can add up to anything, so they have no such ratio."""
    return float(predicted.sum() / real.sum()) if real.any() and real.min() >= 0 else np.nan


def with_printout(summary: Summary, fit: Fit, has_offset: bool = False) -> Summary:
    facts = summary.facts
    names = [name for name in (*_MEASURES, *_MEASURES_WITHOUT_BASELINE) if name in facts]
    measures = pd.DataFrame(
        [(heading(name), facts[name], facts.get(f"baseline_{name}")) for name in names],
        columns=["measure", "model", "baseline"],
    )
    caption = (
        "The baseline gives every row the one prediction that suits these rows best"
        + ", beside its offset" * has_offset
    )
    tables = [
        Captioned(heading(name), _readable(table))
        for name, table in summary.listed_tables.items()
        if len(table) > 1 or name != "by_task"
    ]
    return replace(
        summary, printout=[Captioned(caption, measures), [*_findings(facts, fit)], *tables]
    )


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    return table.dropna(axis=1, how="all").rename(
        columns={"total_over_the_real_one": "predicted/real"}
    )


def _findings(facts: dict[str, Any], fit: Fit) -> Iterator[str]:
    if "real_total" in facts:
        predicted, real = shown(facts["predicted_total"]), shown(facts["real_total"])
        ratio = facts["total_over_the_real_one"]
        relation = "against" if ratio is None else f"which is {ratio:.3f} times"
        yield f"The predicted {_counted_in(fit)} is {predicted}, {relation} the real {real}."
    if (share := facts.get("inside_90%_interval")) is not None:
        yield f"The 90% intervals hold {share:.1%} of the labels."


def _counted_in(fit: Fit) -> str | None:
    if isinstance(fit, Tagged):
        return "number of tags"
    if fit.family.has_classes:
        return f"number of rows labelled {fit.classes[1]}"
    return total_name(fit.family)
