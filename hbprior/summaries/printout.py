"""A prior's or a model's summary as people read it: effects first, then the facts in sentences.

Scripts read the summary's own facts and tables, which keep their names.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hbprior.families.wording import ratio_name, score_name
from hbprior.features.columns import COLUMNS
from hbprior.latent.prior import Prior
from hbprior.messages import counted, listing
from hbprior.summaries.summary import Captioned, Part, Summary, as_line, heading, shown

_LEADING = "tags", "weights", "effects"
# The title has the first few. The others describe the method's workings, and not the user's data.
_FOR_SCRIPTS = {
    *("method", "old_tasks", "tasks", "task_column", "outcome", "clusters"),
    *("factors", "shrinkage_in_tasks", "rank", "isotropic_share"),
    *("pieces_of_the_baseline_hazard", "variance_power", "dispersion"),
    *("psi", "scale"),
}


def worded(summary: Summary, prior: Prior) -> Summary:
    tables = {
        name: _with_contrasts(table, prior)
        for name, table in summary.listed_tables.items()
        if name not in _FOR_SCRIPTS
    }
    leading = [_leading(name, tables.pop(name), prior) for name in _LEADING if name in tables]
    leading = [part for part in leading if len(part.table)]
    if len(tables.get("variance", ())) == 1:
        del tables["variance"]  # one source has all of it
    lines = [_sentence(name, value) for name, value in _in_order(summary.facts)]
    others = [Captioned(heading(name), table) for name, table in tables.items()]
    parts: list[Part] = [*leading, [line for line in lines if line], *others]
    return replace(summary, printout=parts)


def _with_contrasts(table: pd.DataFrame, prior: Prior) -> pd.DataFrame:
    """Of two levels, the one that has no line is named beside the other."""
    if COLUMNS not in prior.layout or "feature" not in table:
        return table
    columns = prior.layout[COLUMNS]
    pairs = {name: columns.categories[name] for name in columns.binary}
    names = {f"{name}={to}": f"{name}={to} vs {base}" for name, (base, to) in pairs.items()}
    return table.assign(feature=table["feature"].replace(names))


def _leading(name: str, table: pd.DataFrame, prior: Prior) -> Captioned:
    if name == "tags" or prior.schema.text_column:
        return Captioned(heading(name), table)
    scale = score_name(prior.family)
    if name == "weights":
        return Captioned(f"This task's effects on the {scale}, for one unit of a column", table)
    if prior.family.has_classes and prior.family.n_scores == 1 and prior.schema.classes:
        scale += f" of {listing(prior.schema.classes[1:])}"
    caption = f"Effects on the {scale} in an average task, for one unit of a column"
    if not prior.layout.feature_names:
        caption = f"The {scale} in an average task"
    multiplied = ratio_name(prior.family) if prior.family.n_scores == 1 else None
    return Captioned(caption, _effects(table, multiplied))


def _effects(table: pd.DataFrame, multiplied: str | None) -> pd.DataFrame:
    """Those that the old tasks settle come first."""
    if has_intervals := "mean_low" in table:
        is_clear = (table["mean_low"] * table["mean_high"] > 0) | (table["pattern"] == "varies")
        table = table.iloc[np.argsort(~is_clear.to_numpy(), kind="stable")]
    lines = table.filter(["toward", "feature"]).assign(effect=table["mean"])
    if has_intervals:
        lines["90% interval"] = _ranges(table["mean_low"], table["mean_high"])
    if multiplied:
        lines[f"× {multiplied}"] = np.exp(table["mean"].clip(upper=700)).map("{:.4g}".format)
    lines["task spread"] = table["spread"]
    if has_intervals:
        lines["its interval"] = _ranges(table["spread_low"], table["spread_high"])
    return lines.assign(pattern=table["pattern"])


def _ranges(lows: pd.Series, highs: pd.Series) -> list[str]:
    ends = zip(map(shown, lows), map(shown, highs), strict=True)
    return [f"{low} to {high}" if low != high else "" for low, high in ends]


def _in_order(facts: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """What the prior is worth comes first, since it tells how many labels to collect."""
    names = sorted(facts, key=lambda name: name != "labels_worth")
    return ((name, facts[name]) for name in names if name not in _FOR_SCRIPTS)


def _sentence(name: str, value: Any) -> str | None:
    """None for a fact that is no news. One with no wording of its own keeps its name."""
    match name, value:
        case ("labels", "shared") | ("converged", True) | ("cluster_shares", [_]):
            return None
        case ("tasks_without_labels" | "tasks_in_conflict" | "old_rows" | "unlabelled_rows", 0):
            return None
        case ("labels", "own"):
            return "Each task has labels of its own."
        case ("converged", False):
            return "The fit did not converge."
        case ("labels_worth", float() | int()) if np.isfinite(value):
            worth = counted(round(float(f"{value:.2g}")), "label")
            worth = f"about {worth}" if value >= 0.5 else "less than one label"
            return f"To a new task, the prior is worth {worth}."
        case ("old_rows", _):
            return f"The prior was learned from {counted(value, 'row')}."
        case ("tasks_without_labels", _):
            return f"The prior alone predicts {counted(value, 'task')} with no labels."
        case ("tasks_in_conflict", _):
            return f"The labels of {counted(value, 'task')} conflict with the prior."
        case ("cluster_shares", _):
            shares = ", ".join(f"{share:.0%}" for share in value)
            return f"The tasks fall into {len(value)} clusters, with shares of {shares}."
        case ("moves_in_proportion", _):
            return "Labels move in proportion to their size, so effects and noise are on their log."
        case ("held_out", _):
            return f"The rows held out for a check were those of {value}."
        case ("forecast_intervals_widened_by", _):
            return (
                f"Forecasts' intervals are {value:.2f} times as wide as the model's, to hold those."
            )
        case ("growth_per_year_in_percent", _):
            return f"An average task grows by {value:.2g}% a year."
        case ("noise", _):
            return f"A label's noise has a standard deviation of {shown(value)}."
        case ("noise_in_this_task", _):
            return f"In this task, the noise has a standard deviation of {shown(value)}."
        case ("chance_unlike_old_tasks", _):
            return f"The chance that this task is unlike the old ones is {value:.0%}."
        case ("held_out_loss_over_a_pooled_model's", _):
            return f"On held-out rows, the loss is {value:.3g} times that of one pooled model."
        case ("held_out_total_over_the_real_one", _):
            return f"On held-out rows, predictions add up to {value:.2f} times the real total."
        case ("held_out_share_in_90%_interval", _):
            return f"On held-out rows, 90% intervals hold {value:.0%} of the labels."
    return as_line(name, value)
