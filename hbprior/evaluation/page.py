"""What the evaluation's page says, for a reader who knows neither paper."""

import os
from typing import TYPE_CHECKING

from hbprior.evaluation.curves import calibration_error
from hbprior.evaluation.metrics import metrics_in
from hbprior.evaluation.verdict import verdict
from hbprior.messages import counted
from hbprior.model.summary import heading
from hbprior.report import figures
from hbprior.report.html import Section, write_page
from hbprior.report.survival import survival_section

if TYPE_CHECKING:
    from hbprior.evaluation.evaluate import Evaluation

_LISTED_TASKS = 5


def write_report(evaluation: "Evaluation", path: str | os.PathLike[str]) -> None:
    sections = [part(evaluation) for part in (_curves, _calibration, _tasks, _learned)]
    sentences = verdict(evaluation.curves, evaluation.comparisons, len(evaluation._tasks))
    write_page(path, "Do the old tasks help a new one?", sentences, sections)


def _curves(evaluation: "Evaluation") -> Section:
    summary, (loss, second, *_) = evaluation.summary(), metrics_in(evaluation.curves)
    return Section(
        "How good the predictions are",
        f"Each of {counted(summary.facts['held_out_tasks'], 'task')} played the new task: a prior "
        "was learned without it, a few of its labels were drawn, and its other rows were "
        f"predicted. {evaluation._tasks.family.loss_meaning} "
        "Bands are 95% intervals over tasks. The other methods were tuned in hindsight, which "
        "favours them. A p below 0.05 means that the prior's lead is unlikely to be chance.",
        {f"Learning curves of {each}": evaluation.plot(each) for each in (loss, second)},
        {heading(loss): summary.tables[loss]},
    )


def _calibration(evaluation: "Evaluation") -> Section:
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


def _tasks(evaluation: "Evaluation") -> Section:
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


def _learned(evaluation: "Evaluation") -> Section:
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
