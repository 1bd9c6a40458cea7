"""Predicted survival curves beside Kaplan and Meier's."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hbprior.families.duration import kaplan_meier
from hbprior.report.html import Section
from hbprior.report.style import COLOURS, GREY, canvas, legend_above

_THIRDS = "Highest risk", "Middle", "Lowest risk"


class Curves(NamedTuple):
    """Rows' `predicted` chances of no event by each of the `times`, and their labels."""

    times: np.ndarray
    predicted: np.ndarray
    y: np.ndarray
    weight: np.ndarray


def survival_figure(curves: Curves, *, ax: Axes | None = None) -> Figure:
    (times, predicted, y, weight), (figure, ax) = curves, canvas(ax)
    risk = predicted.mean(axis=1).round(9)
    third = np.quantile(risk, [1 / 3, 2 / 3]).searchsorted(risk)  # equal rows stay together
    for position in np.unique(third):
        in_third, colour = third == position, COLOURS[position]
        name = _THIRDS[position] if third.any() else "All rows"
        ax.plot(
            times, np.average(predicted[in_third], 0, weight[in_third]), color=colour, label=name
        )
        seen = kaplan_meier(y[in_third], weight[in_third], times)
        ax.step(times, seen, where="mid", color=colour, lw=1, ls="--")
    ax.plot([], [], color=GREY, lw=1, ls="--", label="Kaplan–Meier")
    ax.set(xlabel="Time", ylabel="Share with no event yet", ylim=(0, 1.02))
    legend_above(ax)
    return figure


def survival_section(curves: Curves, rows: str) -> Section:
    return Section(
        "Whether the survival curves can be trusted",
        f"{rows} are split into thirds by their predicted risk. A solid line is a third's mean "
        "predicted curve, and the dashed one is Kaplan–Meier's estimate from what happened to it. "
        "They should lie close, until few rows are left.",
        {"Predicted and observed survival": survival_figure(curves)},
    )
