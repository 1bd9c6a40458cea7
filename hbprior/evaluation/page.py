"""What the evaluation's page says, for a reader who knows neither paper."""

import os
from collections.abc import Iterator

import pandas as pd

from hbprior.evaluation.curves import calibration_error
from hbprior.evaluation.findings import Findings
from hbprior.evaluation.horizons import KNOWN, NEW, Backtest
from hbprior.evaluation.metrics import metrics_in, scorer_for
from hbprior.messages import counted
from hbprior.report import figures, horizons
from hbprior.report.html import Section, write_page
from hbprior.report.survival import survival_section
from hbprior.summaries.summary import heading

_LISTED_TASKS = 5


def write_report(evaluation: Findings, path: str | os.PathLike[str]) -> None:
    title, sections = "Do the old tasks help a new one?", []
    if backtest := evaluation._backtest:
        title, sections = "How good would the forecasts have been?", _by_horizon(backtest)
    sections += [_curves(evaluation), *_coverage(evaluation)]
    sections += [part(evaluation) for part in (_calibration, _tasks, _learned)]
    write_page(path, title, evaluation._sentences, sections)


def _by_horizon(backtest: Backtest) -> list[Section]:
    known, new = (backtest.side_by_side(kind) for kind in (KNOWN, NEW))
    loss, period, origins = backtest.loss, backtest.facts["one_period"], backtest.facts["origins"]
    labels = counted(new["n_labels"].iloc[0], "label")
    overall = backtest.known.drop(columns="n_rows").dropna(axis=1, how="all").reset_index()
    sections = [
        Section(
            "Forecasts for known tasks",
            f"All tasks were cut after {', '.join(origins)} in turn, and their next rows were "
            "forecast from those rows' columns. Nothing later than a cut reached a prior or a fit. "
            "Each task alone is exponential smoothing of its own labels. The averages were tuned "
            "in hindsight, which favours them. The percentage error is the sum of the errors over "
            "that of the labels, and the totals run over all the cuts. A p below 0.05 means "
            "that the prior's lead over tasks is unlikely to be chance. Tasks share their shocks, "
            "so the lead counts only if it also won at most of the origins.",
            {"Known tasks' loss by horizon": horizons.losses(known, loss, period)},
            {f"{heading(loss)} by horizon": known, "Over all horizons": overall},
        ),
        Section(
            "Forecasts for new tasks",
            "Each of these tasks was left out of the prior, and given only its latest "
            f"{labels} before a cut.",
            {"New tasks' loss by horizon": horizons.losses(new, loss, period)},
            {f"{heading(loss)} by horizon": new.drop(columns="n_labels")},
        ),
    ]
    if "coverage" in known:
        tables = {"Known tasks": known, f"New tasks, with {labels}": new}
        tables = {name: table for name, table in tables.items() if "coverage" in table}
        sections.append(
            Section(
                "Whether the intervals hold as forecasts reach further",
                "A line below the dotted one means intervals that are too narrow. One shock can "
                "move all tasks at once, so a few origins show this only roughly.",
                {"Coverage by horizon": horizons.coverage(tables, period)},
            )
        )
    return sections


def _curves(evaluation: Findings) -> Section:
    summary, (loss, second, *_) = evaluation.summary(), metrics_in(evaluation.curves)
    how = "a prior was learned without it, a few of its labels were drawn, and its other rows"
    if evaluation._backtest:
        how = "a prior was learned on the others' past, it got its latest labels, and its next rows"
    elif evaluation._tasks.when is not None:
        how = (
            "a prior was learned on all the other tasks' rows, later ones too, it was fitted on "
            "its first labels, and its later rows"
        )
    return Section(
        "What a new task's labels add" if evaluation._backtest else "How good the predictions are",
        f"Each of {counted(summary.facts['held_out_tasks'], 'task')} played the new task: {how} "
        f"were predicted. {scorer_for(evaluation._tasks.family).loss_meaning} "
        "Bands are 95% intervals over tasks. The other methods were tuned in hindsight, which "
        "favours them. A p below 0.05 means that the prior's lead is unlikely to be chance."
        + "".join(f" {line}" for line in evaluation._on_new_tasks if evaluation._backtest),
        {f"Learning curves of {metric}": evaluation.plot(metric) for metric in (loss, second)},
        {heading(loss): summary.tables[loss]},
    )


def _coverage(evaluation: Findings) -> Iterator[Section]:
    if len(table := evaluation.coverage):
        shares = table["coverage"].map("{:.0%}".format)
        yield Section(
            "Whether the intervals can be trusted",
            "A 90% interval should hold about 90% of a new task's test labels. For counts it "
            "holds more, since its ends are whole numbers.",
            tables={"Coverage": pd.DataFrame({"labels": table["n_labels"], "held": shares})},
        )


def _calibration(evaluation: Findings) -> Section:
    if evaluation._survival:
        most = counted(evaluation.curves["n_labels"].max(), "label")
        return survival_section(
            evaluation._survival_curves(), f"Held-out rows, predicted from {most} of their task,"
        )
    gaps = calibration_error(evaluation.calibration)
    if not evaluation._tasks.family.has_classes:
        return Section(
            "Whether the predictions are right on average",
            "Rows are grouped by their prediction. A group near the dotted line has labels that "
            "average what was predicted, and larger points stand for more rows.",
            {"Calibration": evaluation.plot("calibration")},
        )
    return Section(
        "Whether the probabilities can be trusted",
        "Of the rows given 80%, about 80% should come true. Points near the dotted line do, and "
        f"larger points stand for more rows. With {counted(gaps.index[-1], 'label')}, predictions "
        f"are off by {100 * gaps.iloc[-1]:.1f} percentage points on average.",
        {"Calibration": evaluation.plot("calibration")},
    )


def _tasks(evaluation: Findings) -> Section:
    loss, *_ = metrics_in(evaluation.scores)
    changes, sizes = figures.changes_by_task(evaluation.scores, loss), evaluation.scores["n_labels"]
    helped, hurt = changes[changes["change"] < 0], changes[changes["change"] > 0][::-1]
    extremes = {"Helped most": helped, "Hurt most": hurt}
    return Section(
        "Which tasks were helped and hurt",
        f"With {counted(sizes[sizes > 0].min(), 'label')}, the prior helped {len(helped):,} of "
        f"{counted(len(changes), 'task')} and hurt {len(hurt):,}, against fitting each alone.",
        {"Change in the loss for each task": evaluation.plot("tasks")},
        {title: table.head(_LISTED_TASKS) for title, table in extremes.items() if len(table)},
    )


def _learned(evaluation: Findings) -> Section:
    summary = evaluation._example.summary()
    text = (
        "The picture shows how far one standard deviation of a number, or a category, moves the "
        "prediction. The table gives the same effects in each column's own units."
    )
    if "_correlations" in summary.tables:
        text = (
            "Red pairs move together: a label that speaks for one also speaks for the other. For "
            "text, these are the words of the first task; each new task gets its own."
        )
    tables = {heading(name): table for name, table in summary.listed_tables.items()}
    return Section("What the prior learned", text, {"The prior": evaluation.plot("prior")}, tables)
