"""Loss and coverage as forecasts reach further."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hbprior.report.figures import MODEL_NAMES
from hbprior.report.style import BLUE, GREEN, GREY, ORANGE, PINK, RED, canvas, legend_above, literal
from hbprior.summaries.summary import heading

_LOOKS = {
    "prior": (BLUE, "o"),
    "last value": (PINK, "D"),
    "moving average": (RED, "v"),
    "seasonal naive": (GREEN, "^"),
    "each task alone": (ORANGE, "s"),
}


def losses(table: pd.DataFrame, loss: str, period: str, *, ax: Axes | None = None) -> Figure:
    """`table` has a column for each model."""
    figure, ax = canvas(ax)
    for number, model in enumerate(name for name in table if name in MODEL_NAMES):
        colour, marker = _LOOKS.get(model, (GREY, "P"))
        look = {"color": colour, "marker": marker, "ms": 4, "zorder": 9 - number}
        ax.plot(table["horizon"], table[model], label=MODEL_NAMES[model], **look)  # type: ignore[arg-type]
    ax.set(xlabel=_ahead(period), ylabel=f"{heading(loss)} (lower is better)")
    lowest, highest = table.filter(MODEL_NAMES).stack().agg(["min", "max"])
    if highest > 10 * lowest > 0:  # or a weak baseline would flatten the race among the strong
        ax.set_yscale("log")
    else:
        ax.set_ylim(0, None)
    ax.set_xticks(table["horizon"])
    legend_above(ax)
    return figure


def coverage(tables: Mapping[str, pd.DataFrame], period: str) -> Figure:
    figure, ax = canvas(None)
    ax.axhline(0.9, color=GREY, lw=1, ls=":")
    for (name, table), colour in zip(tables.items(), (GREEN, ORANGE), strict=False):
        ax.plot(table["horizon"], table["coverage"], "o-", ms=4, color=colour, label=name)
        ax.set_xticks(table["horizon"])
    lowest = min(0.55, *(table["coverage"].min() for table in tables.values()))
    ax.set(xlabel=_ahead(period), ylabel="Labels in their 90% interval", ylim=(lowest - 0.05, 1.01))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend_above(ax)
    return figure


def _ahead(period: str) -> str:
    return f"Periods ahead, each of {literal(period)}"
