"""The page of a model of many tasks."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hbprior.families.duration import survival_times
from hbprior.families.wording import score_name
from hbprior.features.ids import as_keys
from hbprior.inference.many import NONE, ManyFitted
from hbprior.messages import InputError, counted, listing
from hbprior.report.html import Section, write_page
from hbprior.report.paths import path_panels, season_bars
from hbprior.report.ranking import ranking_part
from hbprior.report.style import BLUE, GREY, literal, name_rows, panels
from hbprior.report.survival import Curves, survival_section
from hbprior.summaries import task_tables
from hbprior.summaries.paths import drift_of, path_of
from hbprior.summaries.summary import Summary, heading

_EFFECTS_DRAWN, _PATHS_DRAWN, _MOST_ASKED = 6, 6, 30
_ALL_NAMED, _EXTREMES, _BETWEEN = 40, 8, 14
_LEVELS_OF = "effects_of_"
_EXPLAINED = {
    "variance": (
        "Where the variance lies",
        "How much each source adds to the variance of a row's score, beyond what the columns' mean "
        "effects explain. The tasks' share includes their own slopes.",
    ),
    "within_and_between": (
        "Within tasks and between them",
        "A task's level goes with its mean of these columns. The effect within tasks compares two "
        "rows of one task. That between them compares two tasks whose means differ by one unit, "
        "and so holds whatever else differs between those.",
    ),
}


def write_report(many: ManyFitted, path: str | os.PathLike[str], tasks: Sequence[Any] = ()) -> None:
    """The `tasks` are drawn whatever else is."""
    summary, asked = task_tables.summary(many), _positions(many, tasks)
    tables = dict(summary.listed_tables)
    standings, ranking = ranking_part(many, asked)
    # Each part takes its tables, and the last those that are left.
    sections = [
        ranking,
        *_paths(many, tables, asked),
        *_season(many, tables),
        *_differences(many, tables, asked),
        *_groups(many, tables),
        *_shared(many, tables),
    ]
    if len(times := survival_times(many.family, many.labelled.y)):
        rows, y, weight = many.labelled.rows, many.labelled.y, many.labelled.weight
        predicted = many.over(
            many.owner, lambda fit, chunk: fit.survival(rows[chunk], times), many.labelled.index
        )
        curves = Curves(times, predicted, y, weight)
        sections.append(survival_section(curves, "The rows that were fitted"))
    verdict = [f"{summary.title}.", *standings, *_findings(many, summary)]
    write_page(path, "How the tasks differ", verdict, sections)


def _positions(many: ManyFitted, tasks: Sequence[Any]) -> np.ndarray:
    keys = as_keys(tasks if pd.api.types.is_list_like(tasks) else [tasks]).unique()
    if len(keys) > _MOST_ASKED:
        raise InputError(f"A page draws up to {_MOST_ASKED} tasks by name. Name fewer.")
    positions = many.positions(keys)
    if len(unknown := keys[positions == NONE]):
        raise InputError(f"There is no task {listing(unknown)}. Choose from {listing(many.names)}.")
    return positions


def _findings(many: ManyFitted, summary: Summary) -> Iterator[str]:
    tables, facts = summary.tables, summary.facts
    if many.prior.origin.estimates:
        effects = tables["effects"]
        is_clear = effects["mean_low"] * effects["mean_high"] > 0
        for start, chosen in (
            ("The mean effect's 90% interval leaves out zero for", is_clear),
            ("The effect clearly differs between tasks for", effects["pattern"] == "varies"),
        ):
            yield f"{start} {listing(effects['feature'][chosen].unique(), 12) or 'no column'}."
        shares = (f"{line.source} {line.share:.0%}" for line in tables["variance"].itertuples())
        if len(tables["variance"]) > 1:
            yield f"The variance that the mean effects leave is split: {', '.join(shares)}."
    for name in (name for name in facts if name.startswith("growth_per_")):
        period = name.removeprefix("growth_per_").removesuffix("_in_percent")
        in_unit = "%" if name.endswith("_in_percent") else f" in the {score_name(many.family)}"
        yield f"An average task's steady growth is {facts[name]:+.3g}{in_unit} per {period}."
    if half_life := facts.get("half_life_of_a_task's_drift"):
        yield f"A task's drift has a half-life of {half_life}."
    if in_conflict := facts["tasks_in_conflict"]:
        yield f"The labels of {counted(in_conflict, 'task')} conflict with the prior."
    else:
        yield "No task's labels conflict with the prior."


def _paths(many: ManyFitted, tables: dict, asked: np.ndarray) -> Iterator[Section]:
    if (changes := tables.pop("most_changed_tasks", None)) is None:
        return
    drawn = asked[many.n_labels[asked] > 0]
    drawn = drawn if len(drawn) else many.positions(as_keys(changes["task"][:_PATHS_DRAWN]))
    paths = {f"{many.column} {many.names[task]}": path_of(many, task) for task in drawn}
    label, band = many.schema.label_column, "a new label"
    if many.family.has_classes:
        shown = np.bincount(many.labelled.y).argmax() if many.family.n_scores > 1 else 1
        label, band = f"Share of {many.classes[shown]}", "the probability"
    yield Section(
        "How tasks have moved, and where they are heading",
        "A dot is the mean of a task's labels at one time. The forecast is for the task's latest "
        f"rows, with only the time moved on, and its band is for {band}. The table gives the "
        f"change in each task's own level, on the {score_name(many.family)}, apart from its "
        "columns and from what all tasks share.",
        {"Tasks along time": path_panels(paths, drift_of(many).column, label)},
        {"The tasks that changed most of late": changes},
    )


def _season(many: ManyFitted, tables: dict) -> Iterator[Section]:
    if many.family.n_scores > 1 or (season := tables.pop("season", None)) is None:
        return
    unit = "% above the year" if "percent" in season else f"On the {score_name(many.family)}"
    yield Section(
        "The season",
        "Each month against the year as a whole, in an average task. A task with two years of "
        "labels departs from this as far as they show.",
        {"The season that tasks share": season_bars(season["month"], season.iloc[:, -1], unit)},
        {"Each month's effect": season},
    )


def _differences(many: ManyFitted, tables: dict, asked: np.ndarray) -> Iterator[Section]:
    names, matrix = readouts = task_tables.as_summarised(many)
    variances = task_tables.effects(many, readouts, None).groupby("feature")["effect"].var()[names]
    scales = np.append(1, many.prior.layout.scales)[: len(names)]
    drawn = np.argsort(-variances.fillna(0).to_numpy() * scales**2, kind="stable")
    if many.prior.origin.estimates:
        varying = tables["effects"].query("pattern != 'shared'")["feature"]
        drawn = drawn[np.isin(names, [task_tables.LEVEL, *varying])[drawn]]
    drawn = drawn[:_EFFECTS_DRAWN]
    effects = task_tables.effects(
        many, task_tables.Readouts([names[k] for k in drawn], matrix[drawn]), 0.9
    )
    titles = effects["feature"]
    if "toward" in effects:
        titles = titles + " → " + effects["toward"].astype(str)
    by_title = [*effects.rename(columns={"task": "name"}).groupby(titles, sort=False)]
    figure = caterpillars(
        dict(by_title[:_EFFECTS_DRAWN]), score_name(many.family), many.names[asked].tolist()
    )
    yield Section(
        "The effects that differ most between tasks",
        "Each dot is one task, with its 90% interval, and the dotted line is the median task. "
        f"{task_tables.LEVEL} is the score of an average row. The others are the effect of one "
        "unit of a number, or of a category. A task with few labels stays near the middle, with a "
        f"wide interval. {_thinned(len(many.names))}",
        {"Each task's effects": figure},
    )
    yield Section(
        "Tasks to look at",
        "An unusual task has an effect far from the usual one, counted in the spread between "
        "tasks. Among many tasks, a few lie two or three spreads out by chance. A conflicting task "
        "is not like the others at all: check its labels and units.",
        tables={
            heading(name): tables.pop(name) for name in list(tables) if name.endswith("_tasks")
        },
    )


def _groups(many: ManyFitted, tables: dict) -> Iterator[Section]:
    """As these tasks' labels left them."""
    for name in [name for name in tables if name.startswith(_LEVELS_OF)]:
        column, table = name.removeprefix(_LEVELS_OF), tables.pop(name)
        titles = [column] * len(table)
        if "class" in table:
            titles = f"{column} → " + table["class"].astype(str)
        by_title = [*table.rename(columns={"level": "name"}).groupby(np.array(titles))]
        figure = caterpillars(dict(by_title[:_EFFECTS_DRAWN]), score_name(many.family))
        yield Section(
            f"The levels of {column}",
            "Each level adds its effect to the score of its rows, in any task. Intervals hold 90%. "
            + _thinned(table["level"].nunique()),
            {f"The effects of {column}": figure},
            {"The largest effects": table.head(_EXTREMES + _BETWEEN)},
        )


def _shared(many: ManyFitted, tables: dict) -> Iterator[Section]:
    text = "Effects are in each column's own units."
    if many.prior.origin.estimates:
        text += (
            " A category's level is set against the mean of its levels. Low and high are the ends "
            "of 90% intervals, for the mean effect and for its spread between tasks. An effect "
            "varies only if a test at 5% rejects a spread of zero. A column that is constant "
            "within tasks has a mean effect alone."
        )
    explained = {name: tables.pop(name) for name in _EXPLAINED if name in tables}
    captioned = {heading(name): table for name, table in tables.items()}
    yield Section("What the tasks share", text, tables=captioned)
    for name, table in explained.items():
        yield Section(*_EXPLAINED[name], tables={heading(name): table})


def _thinned(count: int) -> str:
    return (
        f"Of the {count:,}, the {_EXTREMES} highest and lowest are drawn, and some evenly spaced "
        "between them."
    ) * (count > _ALL_NAMED)


def caterpillars(
    effects: Mapping[Any, pd.DataFrame], score_name: str, asked: Sequence[Any] = ()
) -> Figure:
    """For each title, every `name` in the order of its `effect`, from `low` to `high`.

    Of very many it draws the extremes, evenly spaced ones between, and those `asked` for.
    """
    count, n_rows = max(map(len, effects.values())), -(-len(effects) // 3)
    places = np.arange(count)
    if count > _ALL_NAMED:
        between = np.linspace(_EXTREMES - 1, count - _EXTREMES, _BETWEEN + 2).round()
        places = np.r_[places[:_EXTREMES], between, places[-_EXTREMES:]]
    n_columns, height = -(-len(effects) // n_rows), 1.2 + 0.16 * (len(places) + len(asked))
    figure, axes = panels(n_rows, n_columns, min(10, 5.4 * n_columns), n_rows * height)
    for (title, lines), ax in zip(effects.items(), axes, strict=False):
        ax.axvline(lines["effect"].median(), color=GREY, lw=1, ls=":")
        lines = lines.sort_values("effect", ascending=False, ignore_index=True)
        lines = lines[lines.index.isin(places) | lines["name"].isin(asked)]
        ax.hlines(range(len(lines)), lines["low"], lines["high"], color=BLUE, alpha=0.4, lw=1)
        ax.plot(lines["effect"], range(len(lines)), "o", ms=3, color=BLUE)
        ax.set(title=literal(title), xlabel=f"On the {score_name}")
        name_rows(ax, lines["name"])
    for ax in axes[len(effects) :]:
        ax.remove()
    return figure
