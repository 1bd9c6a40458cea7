"""The look that all figures share. No global matplotlib setting is touched."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hbprior.messages import printable, shortened

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK, RED, GREY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#d55e00",
    "#6b7280",
)
COLOURS = (BLUE, ORANGE, GREEN, PINK, RED, GREY)
_LONGEST_NAME = 34


def panels(rows: int, columns: int, width: float, height: float) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def canvas(ax: Axes | None, width: float = 5.4, height: float = 3.7) -> tuple[Figure, Axes]:
    """The caller's axes, or new ones."""
    ax = ax or panels(1, 1, width, height)[1][0]
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure, ax


def legend_above(ax: Axes, columns: int = 2) -> None:
    """Outside the plot, where no data can run through it."""
    ax.legend(frameon=False, fontsize=9, ncols=columns, loc="lower right", bbox_to_anchor=(1, 1))


def literal(name: object) -> str:
    """A user's name as a label: short, and never read as a formula."""
    return shortened(printable(name), _LONGEST_NAME).replace("$", r"\$")


def name_rows(ax: Axes, names: Iterable[object]) -> None:
    """Label rows 0, 1, … from the top down."""
    labels = [literal(name) for name in names]
    ax.set_yticks(range(len(labels)), labels, fontsize=9)
    ax.set_ylim(len(labels) - 0.4, -0.6)
