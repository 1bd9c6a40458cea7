"""The part of a page that ranks every task, and says which are clearly off the average."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from hbprior.families.wording import mean_name
from hbprior.inference.many import ManyFitted
from hbprior.messages import counted, listing
from hbprior.report.html import Section
from hbprior.report.style import BLUE, GREY, RED, legend_above, literal, name_rows, panels
from hbprior.summaries import decisions

ABOVE, UNCLEAR, BELOW = "clearly above", "not clear", "clearly below"
_COLOURS = {ABOVE: BLUE, UNCLEAR: GREY, BELOW: RED}
_LEVEL, _SURE = 0.9, 0.95
_MOST_LINES = 50_000  # past this, the draws take gigabytes and the page tens of megabytes
_MOST_NAMED, _CLASSES_DRAWN = 100, 6
_TITLE = "Every task, ranked"


def ranking_part(many: ManyFitted, asked: np.ndarray) -> tuple[list[str], Section]:
    """Sentences for the verdict, and the section. The tasks at `asked` are named in any figure."""
    if not len(many.owner):
        return [], Section(_TITLE, "No task has a label, so there is nothing to rank.")
    if len(many.names) * many.family.n_scores > _MOST_LINES:
        return [], Section(_TITLE, "There are too many for a page. Use the model's ranking().")

    table = decisions.ranking(many, _LEVEL, np.random.default_rng(0))
    table["against_the_average"] = _standings(table["p_above_average"])
    if "class" in table:
        by_class = table.groupby("class", sort=False)
        rankings = {f"Probability of {name}": lines for name, lines in by_class}
    else:
        rankings = {_what_is_ranked(many): table}
    drawn = dict([*rankings.items()][:_CLASSES_DRAWN])
    text = (
        "Every task is predicted on the same reference rows, so that its own mix of rows is not "
        f"held against it. Intervals hold {_LEVEL:.0%}, and the dotted line is the average task. A "
        f"task is clearly above or below that if the probability is at least {_SURE:.0%}. Tasks "
        "whose ranges of rank overlap may well be in the other order."
    )
    named = many.names.iloc[asked].tolist()
    figures = {f"{what}, by task": _ladder(lines, what, named) for what, lines in drawn.items()}
    whole = {f"The ranking of all {counted(len(many.names), 'task')}": table}
    return [*_findings(drawn)], Section(_TITLE, text, figures, lists=whole)


def _standings(p_above_average: pd.Series) -> np.ndarray:
    is_above, is_below = p_above_average >= _SURE, p_above_average <= 1 - _SURE
    return np.select([is_above, is_below], [ABOVE, BELOW], UNCLEAR)


def _what_is_ranked(many: ManyFitted) -> str:
    if many.family.has_classes:
        return f"Probability of {many.classes[1]}"
    return f"Expected {mean_name(many.family, many.schema.label_column)}"


def _findings(rankings: dict[str, pd.DataFrame]) -> Iterator[str]:
    def those(tasks: pd.Series, standing: str) -> str:
        if tasks.empty:
            return f"no task is {standing}"
        verb = "is" if len(tasks) == 1 else "are"
        return f"{counted(len(tasks), 'task')} ({listing(tasks, 5)}) {verb} {standing}"

    for what, lines in rankings.items():
        tasks, standing = lines["task"], lines["against_the_average"]
        above, below = tasks[standing == ABOVE], tasks[standing == BELOW].iloc[::-1]
        yield f"{what}: {those(above, ABOVE)} the average, and {those(below, BELOW)} it."


def _ladder(lines: pd.DataFrame, what: str, named: list[object]) -> Figure:
    """Every task of one ranking, from the top down. Of many, only the `named` have their names."""
    is_short = len(lines) <= _MOST_NAMED
    height = 1.3 + 0.15 * len(lines) if is_short else 5.5
    figure, [ax] = panels(1, 1, 6.5, height)
    place = lines["rank"] - 1 if is_short else lines["rank"]
    for standing, colour in _COLOURS.items():
        chosen = lines["against_the_average"] == standing
        _draw(ax, lines[chosen], place[chosen], colour, is_short, f"{standing}: {chosen.sum():,}")
    ax.axvline(lines["expected"].mean(), color="black", lw=1, ls=":")
    ax.set_xlabel(literal(what))
    legend_above(ax, columns=3)
    if is_short:
        name_rows(ax, lines["task"])
        return figure

    ax.set(ylabel="Rank", ylim=(1.02 * len(lines), -0.02 * len(lines)))
    for task in lines[lines["task"].isin(named)].itertuples():
        ax.plot([task.low, task.expected, task.high], [task.rank] * 3, "k-o", ms=3, markevery=[1])
        ax.annotate(f" {literal(task.task)}", (task.high, task.rank), va="center", fontsize=9)
    return figure


def _draw(
    ax: Axes, lines: pd.DataFrame, place: pd.Series, colour: str, is_short: bool, label: str
) -> None:
    """Intervals are an opaque tint, since thousands of translucent ones would hide the dots."""
    width, size = (1.4, 3.5) if is_short else (0.5, 2.5)
    tint = 0.6 + 0.4 * np.array(to_rgb(colour))
    ax.hlines(place, lines["low"], lines["high"], color=tint, lw=width)
    ax.plot(lines["expected"], place, "o", ms=size, color=colour, label=label)
