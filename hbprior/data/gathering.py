"""From a user's X, y and task to old tasks, with what is wrong in them named."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.data.absent_rows import check_absent_zeros
from hbprior.data.classes import check_many, check_own, is_shared, merge_grades, pair_classes
from hbprior.data.label_checks import check_classes, check_repeats, row_names
from hbprior.data.labels import as_column, as_weights, distinct
from hbprior.data.order import ranks_in_time
from hbprior.data.outcomes import as_numbers, has_fractions, is_total
from hbprior.data.roles import NO_ROLES, ColumnRoles
from hbprior.data.tasks import Tasks
from hbprior.families.catalogue import AUTO, family_for
from hbprior.families.classes import family_of
from hbprior.families.family import Family
from hbprior.families.wording import outcome_advice
from hbprior.families.yes_no import YES_NO
from hbprior.features.inputs import as_features
from hbprior.features.kinds import kind_of
from hbprior.features.time_column import TimeColumn
from hbprior.latent.prior import Schema
from hbprior.latent.rows import Features
from hbprior.messages import InputError, counted, listing, logger, places, warn


def gather_tasks(
    X: Any,
    y: Any,
    task: Any = None,
    roles: ColumnRoles = NO_ROLES,
    *,
    labels: str = "auto",
    positive: Any = None,
    outcome: str = AUTO,
    sample_weight: Any = None,
    order: Any = None,
    random_state: int | None = 0,
) -> Tasks:
    """Group labelled rows into tasks. Where a task has many classes of its own, pair them."""
    if labels not in ("auto", "shared", "own"):
        raise InputError(f"labels is {labels!r}. Use 'auto', 'shared' or 'own'.")
    X, roles = roles.within(as_features(X))
    column, rows = as_column(y, "y", X.shape[0]), row_names(y, X.shape[0])
    weight = as_weights(sample_weight, X.shape[0])
    family = family_for(outcome, roles.label_parts, has_fractions(column))
    if not family.has_classes:
        if positive is not None or labels == "own" or kind_of(X).has_pool:
            raise InputError(
                f"The labels are {family.noun}, but text, positive and labels='own' are for "
                "classes. Leave those out, or turn the labels into classes, as with .astype(str)."
            )
        numbers = as_numbers(family, column, rows, X, roles.label_parts)
        gathered = _numbers(X, *numbers, task, weight, rows, family)
    else:
        settings = labels, positive, outcome, np.random.default_rng(random_state)
        gathered = _classes(X, column, task, weight, rows, *settings)
    if len(gathered.groups) < 2:
        raise InputError(
            f"There is {counted(len(gathered.groups), 'old task')}, and a prior is learned from "
            "how tasks differ. Give at least two: name the column that tells them apart (task=, "
            "--task), or give a corpus with at least four classes."
        )
    if roles.offset is not None and (gathered.family.n_scores > 1 or not gathered.schema.shared):
        raise InputError(
            "An offset cannot go with more than two classes, or with tasks that have their own. "
            "Leave it out, and the column is used as a feature."
        )
    schema = replace(
        gathered.schema,
        task_column=_name_of(task, "task"),
        label_column=_name_of(y, "label"),
        text_column=kind_of(X).column(X),
    )
    ungrouped = Tasks(
        X, gathered.y, weight, [], [], schema, gathered.family, roles, labels == "auto"
    )
    if order is not None:
        ungrouped = replace(ungrouped, when=ranks_in_time(order, X, pd.notna(column)))
    members = list(gathered.groups.values())
    tasks = ungrouped.regrouped(members, list(gathered.groups))
    if roles.time:
        cells = pd.DataFrame(X)[roles.time].set_axis(rows).iloc[np.unique(np.concatenate(members))]
        tasks = replace(tasks, time_column=(time_column := TimeColumn.of(cells)))
        time_column.old_times(cells)  # so that a bad one is refused by its line
        check_absent_zeros(tasks)
    _ = tasks.offsets  # so that a bad one is refused before any work
    _say_how_labels_relate(tasks)
    return tasks


class _Grouped(NamedTuple):
    y: np.ndarray
    groups: dict[Any, np.ndarray]
    schema: Schema
    family: Family


def _numbers(
    X: Features,
    y: np.ndarray,
    has_label: np.ndarray,
    task: Any,
    weight: np.ndarray,
    rows: pd.Index,
    family: Family,
) -> _Grouped:
    if len(y) and is_total(y.reshape(len(y), -1)[:, 0]):
        warn(f"The label at {places(rows[-1:])} is the sum of all the others, so it is left out.")
        has_label = np.append(has_label[:-1], False)
    groups = _groups(X, has_label, weight, *_task_ids(task, has_label))
    return _Grouped(y, groups, Schema(shared=True), family)


def _classes(
    X: Features,
    column: np.ndarray,
    task: Any,
    weight: np.ndarray,
    rows: pd.Index,
    labels: str,
    positive: Any,
    outcome: str,
    rng: np.random.Generator,
) -> _Grouped:
    codes, values = distinct(column, "The label")
    owner, names = _task_ids(task, codes >= 0)
    check_classes(codes, values, rows)
    check_repeats(X, codes, values, rows, owner)
    if len(values) < 2:
        raise InputError(
            f"The old tasks have {counted(len(values), 'label value')} ({listing(values)}). "
            "Give rows of both classes."
        )
    grades: tuple[tuple[Any, ...], ...] = ()
    if positive is not None:
        codes, values, grades = merge_grades(codes, values, positive)
    groups = _groups(X, codes >= 0, weight, owner, names)
    if not is_shared(labels, values, codes, list(groups.values())):
        if labels == outcome == AUTO:
            check_own(values, codes)
        y, pairs = pair_classes(codes, values, groups, rng)
        return _Grouped(y, pairs, Schema(False, (), grades), YES_NO)
    if len(values) > 2:
        check_many(values, outcome, kind_of(X).has_pool)
    return _Grouped(codes, groups, Schema(True, tuple(values), grades), family_of(len(values)))


def _groups(
    X: Features, has_label: np.ndarray, weight: np.ndarray, owner: np.ndarray, names: list[Any]
) -> dict[Any, np.ndarray]:
    if unlabelled := int((~has_label).sum()):
        logger.info("Left out %s without a label.", counted(unlabelled, "row"))
    order = kind_of(X).order(X)
    if not len(order := order[(has_label & (weight > 0))[order]]):
        raise InputError("No row has a label and a weight above zero. Give some that do.")
    by_task = pd.Series(order).groupby(owner[order]).indices
    return {names[position]: order[rows] for position, rows in by_task.items()}


def _task_ids(task: Any, labelled: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    if task is None:
        return np.zeros(len(labelled), dtype=int), [None]
    owner, names = distinct(as_column(task, "task", len(labelled)), "The task", fractions=True)
    if (orphans := np.flatnonzero(labelled & (owner < 0))).size:
        raise InputError(
            f"The task is missing for {counted(len(orphans), 'labelled row')}, first at data row "
            f"{orphans[0] + 1}. Fill it in on every row, or remove those rows."
        )
    return owner, names


def _name_of(column: Any, default: str) -> str:
    name = getattr(column, "name", None)
    return default if name is None else str(name)


def _say_how_labels_relate(tasks: Tasks) -> None:
    schema, family = tasks.schema, tasks.family
    if not family.has_classes:
        relation = f"have {family.noun} as their label, so effects and their spread transfer"
    elif schema.shared:
        relation = (
            f"share the labels {listing(schema.classes)}, so effects and their spread transfer"
        )
    else:
        relation = "each have their own labels, so only the size and pattern of effects transfer"
    logger.info(
        "The %s %s.%s", counted(len(tasks), "old task"), relation, outcome_advice(family, tasks.y)
    )
