"""The page of a model of many tasks."""

import os

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hbprior.messages import counted
from hbprior.model import task_tables
from hbprior.model.many import ManyFitted
from hbprior.model.summary import heading
from hbprior.report.html import Section, write_page
from hbprior.report.style import BLUE, GREY, literal, name_rows, panels
from hbprior.report.survival import Curves, survival_section

_EFFECTS_DRAWN, _TASKS_NAMED, _TASKS_DRAWN = 6, 30, 200


def write_report(many: ManyFitted, path: str | os.PathLike[str]) -> None:
    summary, readouts = task_tables.summary(many), task_tables.standardised(many)
    tables = {heading(name): table for name, table in summary.listed_tables.items()}
    odd = {name: tables.pop(name) for name in list(tables) if name.endswith(" tasks")}
    variety = task_tables.effects(many, readouts, None).groupby("feature")["effect"].var()
    drawn = [
        readouts.names.index(name) for name in variety.fillna(0).nlargest(_EFFECTS_DRAWN).index
    ]
    readouts = task_tables.Readouts([readouts.names[k] for k in drawn], readouts.matrix[drawn])
    figure = caterpillars(task_tables.effects(many, readouts, 0.9), many.family.score_name)
    sections = [
        Section(
            "The effects that differ most between tasks",
            "Each dot is one task, with its 90% interval, and the dotted line is the median task. "
            f"{task_tables.LEVEL} is the score of an average row. The others are the effect of one "
            "standard deviation of a number, or of a category. A task with few labels stays near "
            "the middle, with a wide interval.",
            {"Each task's effects": figure},
        ),
        Section(
            "Tasks to look at",
            "An unusual task has an effect far from the usual one, counted in the spread between "
            "tasks. A conflicting task is not like the others at all: check its labels and units.",
            tables=odd,
        ),
        Section("What the tasks share", "Effects are in each column's own units.", tables=tables),
    ]
    if len(times := many.family.horizons(many.labelled.y)):
        rows, y, weight = many.labelled.rows, many.labelled.y, many.labelled.weight
        predicted = many.over(many.owner, lambda fit, own: fit.survival(rows[own], times))
        curves = Curves(many.family, times, predicted, y, weight)
        sections.append(survival_section(curves, "The rows that were fitted"))
    in_conflict = counted(summary.facts["tasks_in_conflict"], "task")
    verdict = [f"{summary.title}.", f"The labels of {in_conflict} conflict with the prior."]
    write_page(path, "How the tasks differ", verdict, sections)


def caterpillars(effects: pd.DataFrame, score_name: str) -> Figure:
    """For each effect, the tasks in its order. Of very many, evenly spaced ones are drawn."""
    titles = effects["feature"]
    if "toward" in effects:
        titles = titles + " → " + effects["toward"].astype(str)
    groups = effects.groupby(titles, sort=False)
    chosen = groups["effect"].var().fillna(0).nlargest(_EFFECTS_DRAWN).index
    n_tasks, n_rows = effects["task"].nunique(), -(-len(chosen) // 3)
    height = 1.2 + 0.16 * min(n_tasks, _TASKS_NAMED) if n_tasks <= _TASKS_NAMED else 3
    figure, axes = panels(n_rows, -(-len(chosen) // n_rows), 10, n_rows * height)
    for title, ax in zip(chosen, axes, strict=False):
        lines = groups.get_group(title).sort_values("effect", ascending=False)
        places = np.unique(np.linspace(0, n_tasks - 1, _TASKS_DRAWN).round().astype(int))
        lines = lines.iloc[places]
        ax.hlines(places, lines["low"], lines["high"], color=BLUE, alpha=0.4, lw=1)
        ax.plot(lines["effect"], places, "o", ms=3 if n_tasks <= _TASKS_NAMED else 1.5, color=BLUE)
        ax.axvline(lines["effect"].median(), color=GREY, lw=1, ls=":")
        ax.set(title=literal(title), xlabel=f"On the {score_name}")
        if n_tasks <= _TASKS_NAMED:
            name_rows(ax, lines["task"])
        else:
            ax.set(ylabel="Tasks, by rank", ylim=(1.02 * n_tasks, -0.02 * n_tasks))
    for ax in axes[len(chosen) :]:
        ax.remove()
    return figure
