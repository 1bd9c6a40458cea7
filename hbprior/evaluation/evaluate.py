"""Would a prior learned from these tasks help a new one?"""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from hbprior.data.gathering import gather_tasks
from hbprior.data.roles import ColumnRoles
from hbprior.estimators.methods import choose_method
from hbprior.evaluation.backtest import backtest
from hbprior.evaluation.curves import calibration, coverage, learning_curves, paired_tests
from hbprior.evaluation.episodes import choose_sizes, draw_folds
from hbprior.evaluation.findings import Findings
from hbprior.evaluation.horizons import PRIOR
from hbprior.evaluation.scoring import score_folds
from hbprior.learning.method import Method, require
from hbprior.messages import warn


class Evaluation(Findings):
    """The result of `evaluate`.

    The models are "prior", "alone", "pooled", "shrunk", "pooled + intercept" and "trees +
    intercept". The metrics are log loss, error and AUC for classes. Otherwise they are squared
    error or the outcome's deviance, and absolute error.

    With `time` the models are "prior", "alone", "pooled", "last value", "moving average" and
    "trees on lags". Every table but `horizons` is then of new tasks' later rows. For known tasks,
    `horizons` also has "seasonal naive", and "each task alone", which is exponential smoothing.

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

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page.

        Args:
            path: The file to write.
        """
        from hbprior.evaluation.page import write_report

        write_report(self, path)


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
    Known tasks also face the seasonal naive forecast and exponential smoothing. Durations are
    censored at each origin, so give them in the time's own unit, or in days for dates.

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
        results, in_time = backtest(tasks, method, sizes, folds, episodes, rng, n_jobs)
    else:
        sizes = choose_sizes(tasks, sizes)
        drawn = draw_folds(tasks, max(sizes), folds, episodes, rng)
        results = score_folds(tasks, drawn, {PRIOR: method}, sizes, rng, n_jobs)
    return Evaluation(
        learning_curves(results.tasks),
        results.tasks,
        paired_tests(results.tasks, PRIOR),
        calibration(results.bins).drop(columns="model"),
        coverage(results.intervals),
        tasks,
        method,
        random_state,
        results.survival,
        in_time,
    )
