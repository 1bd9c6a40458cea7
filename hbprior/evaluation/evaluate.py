"""Would a prior learned from these tasks help a new one?"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hbprior.data.gathering import gather_tasks
from hbprior.data.roles import ColumnRoles
from hbprior.data.tasks import Tasks
from hbprior.estimators.methods import choose_method
from hbprior.estimators.prior import Prior
from hbprior.evaluation import verdict
from hbprior.evaluation.backtest import backtest
from hbprior.evaluation.curves import calibration, coverage, learning_curves, paired_tests
from hbprior.evaluation.episodes import choose_sizes, draw_folds
from hbprior.evaluation.horizons import KNOWN, NEW, PRIOR, Backtest
from hbprior.evaluation.metrics import metrics_in
from hbprior.evaluation.scoring import score_folds
from hbprior.families.duration import survival_times
from hbprior.families.wording import score_name
from hbprior.learning.method import Method, require
from hbprior.messages import InputError, listing, warn
from hbprior.summaries.summary import Summarised, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from hbprior.report.survival import Curves

_PLOTS = ("calibration", "tasks", "prior")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Summarised):
    """The result of `evaluate`.

    The models are "prior", "alone", "pooled", "shrunk", "pooled + intercept" and "trees +
    intercept". The metrics are log loss, error and AUC for classes. Otherwise they are squared
    error or the outcome's deviance, and absolute error.

    With `time` the models are "prior", "alone", "pooled", "last value", "moving average" and
    "trees on lags". Every table but `horizons` is then of new tasks' later rows.

    Attributes:
        curves: The metrics with 95% intervals, for each model and label count.
        scores: The same metrics for each held-out task.
        comparisons: The prior minus each baseline, paired over tasks, with one-tailed p values.
        calibration: The prior's predictions in ten bins, against what happened.
        coverage: For each label count, the share of labels in their 90% interval. It is empty for
            classes, which have `calibration` instead.

    Examples:
        >>> import hbprior
        >>> rows = hbprior.simulate_meetings(researchers=6, military=0, invitations=40)
        >>> X, y, task = rows[["calendar_conflict", "own_project"]], rows["label"], rows["task"]
        >>> result = hbprior.evaluate(X, y, task=task, method="ensemble", sizes=[2], folds=2)
        >>> result.curves.query("model == 'prior'")["n_labels"].tolist()
        [0, 2]
    """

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
        """
        return self._backtest.horizons if self._backtest else pd.DataFrame()

    @property
    def verdict(self) -> str:
        """Whether the prior helps, in a few plain sentences."""
        return " ".join(self._sentences)

    @property
    def _sentences(self) -> list[str]:
        headline, *rest = verdict.on_new_tasks(self.curves, self.comparisons)
        whose = "new tasks' labels" if self._backtest else "the test labels"
        rest += verdict.on_coverage(self.coverage["coverage"], whose)
        if (scored := self.curves["n_tasks"].max()) < len(self._tasks):
            why = "" if self._backtest else ": the others are too small to test"
            rest.append(f"This rests on {scored:,} of the {len(self._tasks):,} tasks{why}.")
        if self._backtest:
            new = f"For a new task, {headline[0].lower()}{headline[1:]}"
            return [*verdict.on_known_tasks(self._backtest), new, *rest]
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
        if kind == "horizons" and (found := self._backtest):
            period = found.facts["one_period"]
            return horizons.losses(found.side_by_side(KNOWN), found.loss, period, ax=ax)
        if kind == "survival":
            return survival_figure(self._survival_curves(), ax=ax)
        if kind == "tasks":
            return figures.task_changes(self.scores, kinds[0], ax=ax)
        if kind == "prior":
            return figures.prior_picture(
                self._example.summary().tables, score_name(self._tasks.family), ax=ax
            )
        return figures.learning_curves(self.curves, kind, ax=ax)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page.

        Args:
            path: The file to write.
        """
        from hbprior.evaluation.page import write_report

        write_report(self, path)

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
        if found := self._backtest:
            by_horizon = {f"{it}_tasks_by_horizon": found.side_by_side(it) for it in (KNOWN, NEW)}
            facts, tables = facts | found.facts, by_horizon | tables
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

        tasks, (predicted, rows) = (
            self._tasks,
            map(np.concatenate, zip(*self._survival, strict=True)),
        )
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


def evaluate(
    X: Any,
    y: Any,
    *,
    task: Any = None,
    method: str | Method = "auto",
    labels: str = "auto",
    positive: Any = None,
    outcome: str = "auto",
    offset: str | int | None = None,
    sample_weight: Any = None,
    text_features: Sequence[str] = (),
    time: str | int | None = None,
    groups: Sequence[str] = (),
    event: str | int | None = None,
    trials: str | int | None = None,
    standard_error: str | int | None = None,
    sizes: Sequence[int] | None = None,
    folds: int = 5,
    episodes: int = 200,
    order: Any = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Evaluation:
    """Hold out tasks in turn, learn a prior from the rest, and test it on a few labels of each.

    The baselines are the new task alone and, for shared labels, all old rows pooled: as they are,
    with the weights shrunk toward theirs, and with an intercept for the task, linear or as trees.
    Their strength is tuned on the test rows, which favours them.

    With `time` it is a backtest. All tasks are cut at the same few origins, and nothing later than
    an origin reaches a prior or a fit. Known tasks are forecast from all their past, and held-out
    ones from their latest few labels, beside the last value, a moving average and trees on lags.

    Args:
        X, y, task, labels, positive, outcome, offset, sample_weight, text_features, time, groups:
            The old tasks, as `learn_prior` takes them.
        event, trials, standard_error, method, random_state, n_jobs: As in `learn_prior`.
        sizes: The label counts. By default, those of 2, 4, 8, 16 and 32 that most tasks can spare.
        folds: How many groups the tasks are held out in.
        episodes: The least number of random draws of labels, over all tasks together. A backtest
            has one for each held-out task, and holds out about this many at most.
        order: A column's name, or a number or date for each row. Each task is then fitted on its
            first rows and tested on its later ones, rather than at random. The prior still sees the
            other tasks' later rows, so for a forecast use `time`.

    Returns:
        The `Evaluation`, with its verdict, tables, figures and page.

    Examples:
        >>> import hbprior
        >>> rows = hbprior.simulate_meetings(researchers=6, military=0, invitations=40)
        >>> X, y, task = rows[["calendar_conflict", "own_project"]], rows["label"], rows["task"]
        >>> result = hbprior.evaluate(X, y, task=task, method="ensemble", sizes=[2], folds=2)
        >>> losses = result.curves.query("n_labels == 2").set_index("model")["log_loss"]
        >>> bool(losses["prior"] < losses["alone"])
        True
    """
    require(folds >= 2, "folds", folds, "2 or more")
    require(episodes >= 1, "episodes", episodes, "1 or more")
    if time is not None and order is not None:
        order = None
        warn("The time already orders the rows, so the order is ignored. Leave it out.")
    tasks = gather_tasks(
        X,
        y,
        task,
        ColumnRoles(offset, text_features, time, groups, event, trials, standard_error),
        labels=labels,
        positive=positive,
        outcome=outcome,
        sample_weight=sample_weight,
        order=order,
        random_state=random_state,
    )
    method = choose_method(method, tasks)
    rng, in_time = np.random.default_rng(random_state), None
    if tasks.time:
        scores, in_time = backtest(tasks, method, sizes, folds, episodes, rng, n_jobs)
    else:
        sizes = choose_sizes(tasks, sizes)
        drawn = draw_folds(tasks, max(sizes), folds, episodes, rng)
        scores = score_folds(tasks, drawn, {PRIOR: method}, sizes, rng, n_jobs)
    return Evaluation(
        learning_curves(scores.tasks),
        scores.tasks,
        paired_tests(scores.tasks, PRIOR),
        calibration(scores.bins).drop(columns="model"),
        coverage(scores.intervals),
        tasks,
        method,
        random_state,
        scores.survival,
        in_time,
    )
