"""Tasks' labels, fitted paths and forecasts, and the season that they share."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hbprior.report.style import BLUE, GREY, literal, panels

_COLUMNS = 3


def path_panels(paths: Mapping[Any, pd.DataFrame], time: str, label: str) -> Figure:
    """A panel for each task, from the tables of `path_of`."""
    n_rows = -(-len(paths) // _COLUMNS)
    figure, axes = panels(n_rows, -(-len(paths) // n_rows), 10, 0.4 + 2.6 * n_rows)
    for (name, path), ax in zip(paths.items(), axes, strict=False):
        past, ahead = path[path["low"].isna()], path[path["low"].notna()]
        ax.plot(past["time"], past["label"], "o", ms=2.5, color=GREY, alpha=0.7, label="Labels")
        ax.plot(past["time"], past["prediction"], color=BLUE, lw=1.2, label="Fitted")
        ax.plot(ahead["time"], ahead["prediction"], color=BLUE, lw=1.2, ls="--", label="Forecast")
        band = ahead["time"], ahead["low"], ahead["high"]
        ax.fill_between(*band, fc=BLUE, alpha=0.18, label="90% interval")
        if path["time"].dtype.kind == "M":
            ax.xaxis.set_major_locator(ticks := dates.AutoDateLocator(minticks=2, maxticks=6))
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
        else:
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        ax.set(title=literal(name), xlabel=literal(time), ylabel=literal(label))
    for ax in axes[len(paths) :]:
        ax.remove()
    entries = axes[0].get_legend_handles_labels()
    figure.legend(*entries, frameon=False, fontsize=9, ncols=4, loc="outside upper right")
    return figure


def season_bars(months: pd.Series, effects: pd.Series, unit: str) -> Figure:
    figure, [ax] = panels(1, 1, 7, 2.6)
    ax.bar(months.str[:3], effects, color=BLUE)
    ax.axhline(0, color=GREY, lw=0.8)
    ax.set(ylabel=unit)
    return figure
