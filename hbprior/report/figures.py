"""Figures of an evaluation and of what a prior learned."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hbprior.messages import counted
from hbprior.report.style import BLUE, COLOURS, GREY, RED, canvas, legend_above, literal, name_rows
from hbprior.summaries.summary import heading

MODEL_NAMES = {
    "prior": "With the prior",
    "alone": "New task alone",
    "pooled": "All old rows pooled",
    "shrunk": "Shrunk to the pooled fit",
    "pooled + intercept": "Pooled, with a task intercept",
    "trees + intercept": "Pooled trees, with a task intercept",
    "last value": "Last value",
    "moving average": "Moving average",
    "trees on lags": "Trees on lags",
    "seasonal naive": "Seasonal naive",
    "each task alone": "Each task alone",
    "full Bayes": "Full Bayes",
    "point estimate": "Point estimate",
}
_METRIC_NAMES = {
    "absolute_error": "Absolute error",
    "error": "Share of rows wrong",
    "auc": "AUC (higher is better)",
}
_MOST_NAMED = 25


def learning_curves(curves: pd.DataFrame, metric: str, *, ax: Axes | None = None) -> Figure:
    may_have_title = ax is not None  # the caller's axes, where the legend must stay inside
    figure, ax = canvas(ax)
    sizes = np.sort(curves["n_labels"].unique())
    # A log scale, with room for zero one step to the left.
    places = np.log2(np.maximum(sizes, sizes[sizes > 0][0] / 2))
    for number, (model, line) in enumerate(curves.groupby("model", sort=False)):
        x, colour = places[sizes.searchsorted(line["n_labels"])], COLOURS[number % len(COLOURS)]
        look = {"color": colour, "marker": "os^DvP"[number % 6], "zorder": 9 - number}
        ax.plot(x, line[metric], ms=4, label=MODEL_NAMES.get(model, model), **look)  # type: ignore[arg-type]
        ax.fill_between(x, line[f"{metric}_low"], line[f"{metric}_high"], fc=colour, alpha=0.13)
    ax.set_xticks(places, sizes)
    name = _METRIC_NAMES.get(metric, f"{heading(metric)} (lower is better)")
    ax.set(xlabel="Labels from the new task", ylabel=name)
    if may_have_title:
        ax.legend(frameon=False, fontsize=9)
    else:
        legend_above(ax)
    return figure


def calibration(table: pd.DataFrame, *, has_classes: bool = True, ax: Axes | None = None) -> Figure:
    figure, ax = canvas(ax)
    sizes = np.sort(table["n_labels"][table["n_labels"] > 0].unique())
    ends = [0, 1] if has_classes else [table["predicted"].min(), table["predicted"].max()]
    ax.plot(ends, ends, color=GREY, lw=1, ls=":", label="Perfect")
    for size, colour in zip(dict.fromkeys(sizes[[0, -1]]), COLOURS, strict=False):
        bins = table[table["n_labels"] == size]
        areas = 8 + 120 * bins["count"] / bins["count"].max()
        ax.plot(bins["predicted"], bins["observed"], color=colour, label=counted(size, "label"))
        ax.scatter(bins["predicted"], bins["observed"], areas, color=colour, alpha=0.7)
    if has_classes:
        ax.set(xlabel="Predicted probability", ylabel="How often it came true")
    else:
        ax.set(xlabel="Mean prediction", ylabel="Mean label")
    ax.legend(frameon=False, fontsize=9)
    return figure


def changes_by_task(scores: pd.DataFrame, loss: str) -> pd.DataFrame:
    """Each task's loss with the prior and alone at the fewest labels, most helped first."""
    fewest = scores["n_labels"][scores["n_labels"] > 0].min()
    losses = scores[scores["n_labels"] == fewest].pivot(index="task", columns="model", values=loss)
    changes = losses[["alone", "prior"]].assign(change=losses["prior"] - losses["alone"])
    return changes.sort_values("change").rename_axis(columns=None).reset_index()


def task_changes(scores: pd.DataFrame, loss: str, *, ax: Axes | None = None) -> Figure:
    changes = changes_by_task(scores, loss)
    named = len(changes) <= _MOST_NAMED
    figure, ax = canvas(ax, 6.4, 1.4 + 0.22 * len(changes) if named else 3.7)
    label = f"Change in {loss.replace('_', ' ')} from the prior (below zero, it helped)"
    if named:
        colours = np.where(changes["change"] < 0, BLUE, RED)
        ax.barh(range(len(changes)), changes["change"], color=colours)
        name_rows(ax, changes["task"])
    else:
        width = np.ptp(np.append(changes["change"], 0)) / 40 or 1
        steps, counts = np.unique(np.floor(changes["change"] / width), return_counts=True)
        colours = np.where(steps < 0, BLUE, RED)
        ax.bar(steps * width, counts, 0.92 * width, align="edge", color=colours)
        ax.set_ylabel("Tasks")
    ax.axvline(0, color=GREY, lw=1)
    ax.set_xlabel(label)
    return figure


def prior_picture(
    tables: Mapping[str, pd.DataFrame], score: str = "log odds", *, ax: Axes | None = None
) -> Figure:
    """Correlations between weights if the prior learned those, and otherwise its effects."""
    if "_correlations" in tables:
        return correlations(tables["_correlations"], ax=ax)
    effects = tables["_standard_effects"].head(_MOST_NAMED)
    figure, ax = canvas(ax, 6.4, 1.4 + 0.24 * len(effects))
    for pattern, colour, label in (
        ("shared", BLUE, "Shared"),
        ("varies", GREY, "Varies by task"),
        ("unclear", RED, "Too few tasks to tell"),
    ):
        if len(rows := np.flatnonzero(effects["pattern"] == pattern)):
            mean, spread = effects["mean"].iloc[rows], effects["spread"].iloc[rows]
            ax.errorbar(mean, rows, xerr=1.645 * spread, fmt="o", ms=4, color=colour, label=label)
    toward = " → " + effects["toward"].astype("str") if "toward" in effects else ""
    name_rows(ax, effects["feature"] + toward)
    ax.axvline(0, color=GREY, lw=1, ls=":")
    ax.set_xlabel(f"Effect on the {score}, and the range for 90% of tasks")
    legend_above(ax)
    return figure


def correlations(matrix: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    figure, ax = canvas(ax, 6.8, 5.8)
    image = ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    name_rows(ax, matrix.columns)
    ax.set_xticks(range(len(matrix)), map(literal, matrix.columns), rotation=90, fontsize=9)
    figure.colorbar(image, ax=ax, shrink=0.7, label="Correlation of the weights")
    return figure
