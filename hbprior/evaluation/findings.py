"""What an evaluation found: its tables, its verdict and its figures."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.estimators.prior import Prior
from hbprior.evaluation import verdict
from hbprior.evaluation.horizons import KNOWN, NEW, Backtest
from hbprior.evaluation.metrics import metrics_in
from hbprior.families.duration import survival_times
from hbprior.families.wording import score_name
from hbprior.learning.method import Method
from hbprior.messages import InputError, listing
from hbprior.summaries.summary import Summarised, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from hbprior.report.survival import Curves

_PLOTS = ("calibration", "tasks", "prior")


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Summarised):
    """All of an `Evaluation` but its page, which is written from these."""

    curves: pd.DataFrame
    scores: pd.DataFrame
    comparisons: pd.DataFrame
    calibration: pd.DataFrame
    coverage: pd.DataFrame
    _tasks: Tasks
    _method: Method
    _random_state: int | None
    _survival: tuple[tuple[np.ndarray, np.ndarray], ...] = ()
    _backtest: Backtest | None = None

    @property
    def horizons(self) -> pd.DataFrame:
        """With `time`: each `model`'s metrics and the prior's `coverage`, at each `horizon`.

        Those are means over rows, for `tasks` that are "known", and "new" ones with `n_labels`.
        Beside them are the `percentage_error`, the `predicted_total` and the `real_total`.
        """
        return self._backtest.horizons if self._backtest else pd.DataFrame()

    @property
    def verdict(self) -> str:
        """Whether the prior helps, in a few plain sentences."""
        return " ".join(self._sentences)

    @property
    def _sentences(self) -> list[str]:
        if self._backtest:
            return verdict.on_forecasts(self._backtest, self._tasks, self.curves, self.comparisons)
        return self._on_new_tasks

    @property
    def _on_new_tasks(self) -> list[str]:
        headline, *rest = verdict.on_new_tasks(self.curves, self.comparisons)
        whose = "new tasks' labels" if self._backtest else "the test labels"
        rest += verdict.on_coverage(self.coverage["coverage"], whose)
        if (scored := self.curves["n_tasks"].max()) < len(self._tasks):
            why = "" if self._backtest else ": the others are too small to test"
            rest.append(f"This rests on {scored:,} of the {len(self._tasks):,} tasks{why}.")
        return [headline, *[verdict.SEES_THE_FUTURE] * (self._tasks.when is not None), *rest]

    @cached_property
    def prior(self) -> Prior:
        """The prior learned from all the tasks, on first use."""
        return Prior.of(self._method.learn(self._tasks, np.random.default_rng(self._random_state)))

    @cached_property
    def _example(self) -> Prior:
        """Some priors have little to show until they meet a task's rows."""
        return self.prior.adapt(self._tasks.task(0)[0])

    def plot(self, kind: str | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw one of the report's figures.

        Args:
            kind: A metric, for its learning curves; or "calibration", "tasks" or "prior"; or for
                a duration "survival"; or with `time` "horizons". By default it is the loss.
            ax: Matplotlib axes to draw on, rather than a new figure.

        Returns:
            The figure.
        """
        from hbprior.report import figures, horizons
        from hbprior.report.survival import survival_figure

        kinds = *metrics_in(self.curves), *_PLOTS, *["survival"] * bool(self._survival)
        kinds += ("horizons",) * bool(self._backtest)
        if (kind := kind or kinds[0]) not in kinds:
            raise InputError(f"There is no plot {kind!r}. Choose from {listing(kinds)}.")
        if kind == "calibration":
            return figures.calibration(
                self.calibration, has_classes=self._tasks.family.has_classes, ax=ax
            )
        if kind == "horizons" and (backtest := self._backtest):
            period = backtest.facts["one_period"]
            return horizons.losses(backtest.side_by_side(KNOWN), backtest.loss, period, ax=ax)
        if kind == "survival":
            return survival_figure(self._survival_curves(), ax=ax)
        if kind == "tasks":
            return figures.task_changes(self.scores, kinds[0], ax=ax)
        if kind == "prior":
            return figures.prior_picture(
                self._example.summary().tables, score_name(self._tasks.family), ax=ax
            )
        return figures.learning_curves(self.curves, kind, ax=ax)

    def summary(self) -> Summary:
        """The verdict, and each metric with the models side by side. Printing shows only the loss.

        Returns:
            A summary to print, with `.facts`, `.tables` and `.to_dict()`.
        """
        facts: dict[str, Any] = {
            "method": self._method.name,
            "held_out_tasks": int(self.curves["n_tasks"].max()),
        }
        if not self._backtest:
            facts["tasks_too_small_to_score"] = len(self._tasks) - facts["held_out_tasks"]
        tables = {metric: self._side_by_side(metric) for metric in metrics_in(self.curves)}
        if len(self.coverage):
            tables["coverage"] = self.coverage.rename(columns={"n_labels": "labels"})
        if backtest := self._backtest:
            by_horizon = {
                f"{kind}_tasks_by_horizon": backtest.side_by_side(kind) for kind in (KNOWN, NEW)
            }
            facts, tables = facts | backtest.facts, by_horizon | tables
        loss, *others = metrics_in(self.curves)
        in_brief = {name: table for name, table in tables.items() if name not in others}
        in_brief[loss] = tables[loss].filter(regex="^(?!p vs )")
        return Summary(self.verdict, facts, tables, in_brief)

    def to_dict(self) -> dict[str, Any]:
        """The verdict and every table.

        Returns:
            A dict of types that JSON can hold.
        """
        names = "curves", "comparisons", "calibration", "scores", "coverage", "horizons"
        facts = {"verdict": self.verdict, **self.summary().facts}
        return Summary("Evaluation", facts, {name: getattr(self, name) for name in names}).to_dict()

    def _survival_curves(self) -> "Curves":
        from hbprior.report.survival import Curves

        tasks = self._tasks
        predicted, rows = map(np.concatenate, zip(*self._survival, strict=True))
        return Curves(
            survival_times(tasks.family, tasks.y),
            predicted,
            tasks.y[rows],
            tasks.weight[rows],
        )

    def _side_by_side(self, metric: str) -> pd.DataFrame:
        table = self.curves.pivot(index="n_labels", columns="model", values=metric)
        table = table[self.curves["model"].unique()]
        tests = self.comparisons[self.comparisons["metric"] == metric]
        for baseline, lines in tests.groupby("baseline", sort=False):
            table[f"p vs {baseline}"] = lines.set_index("n_labels")["p_value"]
        return table.rename_axis(index="labels", columns=None).reset_index()
