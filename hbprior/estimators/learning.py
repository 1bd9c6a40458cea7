"""From old tasks to a prior."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hbprior.data.gathering import gather_tasks
from hbprior.data.roles import ColumnRoles
from hbprior.estimators.methods import choose_method
from hbprior.estimators.prior import Prior
from hbprior.learning.method import Learned, Method


def learn_prior(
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
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Prior:
    """Learn a prior from old tasks.

    Args:
        X: A DataFrame, array or sparse matrix, or a sequence of documents.
        y: Each row's label. Rows without one are left out.
        task: Each row's task. Without it, the classes of `y` are paired into tasks at random.
        method: "auto", "ensemble", "pair-covariance", "empirical-bayes" or "blocks", or one of
            their dataclasses with settings.
        labels: "shared" if the labels mean the same in every task, "own" if not, or "auto".
        positive: The values of a graded label that count as "yes". The others count as "no".
        outcome: "classes", "number", "count", "amount", "successes" or "duration". "auto" goes by
            `event`, `trials` or `standard_error`. Without those it takes strings as classes and
            fractions as numbers, and refuses more than two whole numbers that the tasks share.
        offset: A column that is added to the score as it is, such as the log of an exposure.
        sample_weight: How many rows each row counts as.
        text_features: Columns of a table that hold free text.
        time: A column of numbers or dates, along which the tasks drift.
        groups: Columns of ids for further kinds of group, nested in the tasks or crossed with them.
        event: For a duration, the column that is 1 where the event came and 0 where censored.
        trials: For successes, the column of how many trials they are among.
        standard_error: For a number that is an estimate, the column of its known error.
        random_state: The same seed gives the same prior.
        n_jobs: How many joblib workers share the work over tasks.

    Returns:
        The `Prior`, to hand to an estimator or to save.

    Examples:
        >>> import hbprior
        >>> rows = hbprior.simulate_meetings(researchers=3, military=3)
        >>> X, y, task = rows.drop(columns=["task", "label"]), rows["label"], rows["task"]
        >>> new = task == "military-01"
        >>> prior = hbprior.learn_prior(X[~new], y[~new], task=task[~new], method="ensemble")
        >>> model = hbprior.PriorClassifier(prior).fit(X[new][:5], y[new][:5])
        >>> model.score(X[new][5:], y[new][5:]) > 0.6
        True
    """
    tasks = gather_tasks(
        X,
        y,
        task,
        ColumnRoles(offset, text_features, time, groups, event, trials, standard_error),
        labels=labels,
        positive=positive,
        outcome=outcome,
        sample_weight=sample_weight,
        random_state=random_state,
    )
    rng = np.random.default_rng(random_state)
    return Prior.of(choose_method(method, tasks).learn(tasks, rng, n_jobs))


def learn_for_old_tasks(
    X: Any,
    y: Any,
    task: Any,
    method: str | Method,
    random_state: int | None,
    n_jobs: int | None,
    roles: ColumnRoles,
    **relation: Any,
) -> tuple[Learned, list[Any]]:
    """And the tasks' names."""
    tasks = gather_tasks(X, y, task, roles, labels="shared", **relation)
    rng = np.random.default_rng(random_state)
    return choose_method(method, tasks).learn_for_old_tasks(tasks, rng, n_jobs), tasks.names
