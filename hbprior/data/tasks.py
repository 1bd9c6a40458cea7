"""Old tasks: labelled rows grouped into yes/no problems."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.labels import as_column, distinct
from hbprior.data.slips import check_classes, check_repeats, row_names
from hbprior.messages import InputError, counted, listing, logger
from hbprior.model.families.yes_no import YES_NO
from hbprior.model.family import Family
from hbprior.model.prior import Schema
from hbprior.model.rows import Features, take
from hbprior.terms.inputs import as_features
from hbprior.terms.kinds import Kind, kind_of

MERGED_CLASSES = ("no", "yes")


@dataclass(frozen=True, eq=False)
class Tasks:
    """Task `names[t]` holds the rows `members[t]` of X, and y is 0 or 1."""

    X: Features
    y: np.ndarray
    members: list[np.ndarray]
    names: list[Any]
    schema: Schema
    family: Family = YES_NO
    inferred: bool = field(default=False, kw_only=True)

    def __len__(self) -> int:
        return len(self.members)

    @property
    def kind(self) -> Kind:
        return kind_of(self.X)

    @property
    def index(self) -> np.ndarray:
        """Each row's task. Rows are stored task by task."""
        return np.repeat(np.arange(len(self)), [len(rows) for rows in self.members])

    def task(self, position: int) -> tuple[Features, np.ndarray]:
        rows = self.members[position]
        return take(self.X, rows), self.y[rows]

    def subset(self, positions: Sequence[int] | np.ndarray) -> "Tasks":
        groups = [self.members[position] for position in positions]
        return self.regrouped(groups, [self.names[position] for position in positions])

    def regrouped(self, groups: list[np.ndarray], names: list[Any]) -> "Tasks":
        rows = np.concatenate(groups)
        members = np.split(np.arange(len(rows)), np.cumsum([len(each) for each in groups])[:-1])
        return replace(self, X=take(self.X, rows), y=self.y[rows], members=members, names=names)


def gather_tasks(
    X: Any,
    y: Any,
    task: Any = None,
    *,
    labels: str = "auto",
    positive: Any = None,
    random_state: int | None = 0,
) -> Tasks:
    """Group labelled rows into binary tasks. Where a task has many classes, pair them at random."""
    if labels not in ("auto", "shared", "own"):
        raise InputError(f"labels is {labels!r}. Use 'auto', 'shared' or 'own'.")
    X = as_features(X)
    X = X.rename(columns=str) if isinstance(X, pd.DataFrame) else X
    n_rows = X.shape[0]
    codes, values = distinct(as_column(y, "y", n_rows), "The label")
    owner, names = _task_ids(task, codes >= 0)
    check_classes(codes, values, row_names(y, n_rows))
    check_repeats(X, codes, values, row_names(y, n_rows), owner)
    if len(values) < 2:
        raise InputError(
            f"The old tasks have {counted(len(values), 'label value')} ({listing(values)}). "
            "Give rows of both classes."
        )
    grades: tuple[tuple[Any, ...], ...] = ()
    if positive is not None:
        codes, values, grades = _merge_grades(codes, values, positive)
    if unlabelled := int((codes < 0).sum()):
        logger.info("Left out %s without a label.", counted(unlabelled, "row"))

    order = kind_of(X).order(X)
    order = order[codes[order] >= 0]
    by_task = pd.Series(order).groupby(owner[order]).indices
    groups = {names[position]: order[rows] for position, rows in by_task.items()}

    shared = _is_shared(labels, values, codes, list(groups.values()))
    if not shared:
        codes, groups = _pair_classes(codes, values, groups, np.random.default_rng(random_state))
    if len(groups) < 2:
        raise InputError(
            f"There is {counted(len(groups), 'old task')}, and a prior is learned from how tasks "
            "differ. Give at least two: name the column that tells them apart (task=, --task), "
            "or give a corpus with at least four classes."
        )
    schema = Schema(
        shared,
        tuple(values) if shared else (),
        grades,
        _name_of(task, "task"),
        _name_of(y, "label"),
        kind_of(X).column(X),
    )
    _say_how_labels_relate(schema, len(groups))
    ungrouped = Tasks(X, codes, [], [], schema, inferred=labels == "auto")
    return ungrouped.regrouped(list(groups.values()), list(groups))


def _task_ids(task: Any, labelled: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    if task is None:
        return np.zeros(len(labelled), dtype=int), [None]
    owner, names = distinct(as_column(task, "task", len(labelled)), "The task")
    if (orphans := np.flatnonzero(labelled & (owner < 0))).size:
        raise InputError(
            f"The task is missing for {counted(len(orphans), 'labelled row')}, first at data row "
            f"{orphans[0] + 1}. Fill it in on every row, or remove those rows."
        )
    return owner, names


def _merge_grades(
    codes: np.ndarray, values: list[Any], positive: Any
) -> tuple[np.ndarray, list[Any], tuple[tuple[Any, ...], ...]]:
    chosen = list(positive) if pd.api.types.is_list_like(positive) else [positive]
    if unknown := [value for value in chosen if value not in values]:
        raise InputError(
            f"positive (--positive) names {listing(unknown)}, which no row has. Choose from "
            f"{listing(values)}."
        )
    yes = tuple(value for value in values if value in chosen)
    no = tuple(value for value in values if value not in chosen)
    if not yes or not no:
        raise InputError(f"positive (--positive) must name some, not all, of {listing(values)}.")
    if len(values) == 2 and yes == (values[1],):
        return codes, values, ()
    merged = np.array([value in chosen for value in values] + [-1])[codes]
    return merged, list(MERGED_CLASSES), (no, yes)


def _is_shared(labels: str, values: list[Any], codes: np.ndarray, groups: list[np.ndarray]) -> bool:
    if labels == "own" or len(values) == 2:
        return labels != "own"
    per_task = [np.unique(codes[rows]) for rows in groups]
    # Tasks with their own labels may reuse a class, but no label is in most of them.
    reuse = np.bincount(np.concatenate(per_task)).max()
    graded = reuse > 1 and max(map(len, per_task)) > 2
    if labels == "shared" or graded or reuse > max(2, len(groups) / 2):
        raise InputError(
            f"The tasks share labels, but there are {len(values)} values: {listing(values)}. Say "
            "which count as yes (positive=, --positive), or correct any misspelt ones. If each "
            "task has classes of its own, say labels='own' (--labels own)."
        )
    return False


def _pair_classes(
    codes: np.ndarray, values: list[Any], groups: dict[Any, np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, dict[Any, np.ndarray]]:
    y, pairs, left_over = np.zeros_like(codes), {}, []
    for name, rows in groups.items():
        present = rng.permutation(np.unique(codes[rows]))
        if len(present) % 2:
            left_over.append(values[present[-1]])
        for first, second in np.sort(present[: len(present) // 2 * 2].reshape(-1, 2)):
            chosen = rows[np.isin(codes[rows], (first, second))]
            y[chosen] = codes[chosen] == second
            versus = f"{values[first]} vs {values[second]}"
            title = versus if name is None else name if len(present) < 4 else f"{name}: {versus}"
            pairs[title] = chosen
    if left_over:
        logger.info("Left out classes with no other to pair with: %s.", listing(left_over))
    return y, pairs


def _name_of(column: Any, default: str) -> str:
    name = getattr(column, "name", None)
    return default if name is None else str(name)


def _say_how_labels_relate(schema: Schema, n_tasks: int) -> None:
    if schema.shared:
        relation = (
            f"share the labels {listing(schema.classes)}, so effects and their spread transfer"
        )
    else:
        relation = "each have their own labels, so only the size and pattern of effects transfer"
    logger.info("The %s %s.", counted(n_tasks, "old task"), relation)


def draw_labels(
    y: np.ndarray, size: int, rng: np.random.Generator, share: float | None = None
) -> np.ndarray:
    """Positions of `size` rows with both classes, `share` of them positive (or as in y)."""
    no, yes = rng.permutation(np.flatnonzero(y == 0)), rng.permutation(np.flatnonzero(y == 1))
    n_yes = np.clip(round(size * (y.mean() if share is None else share)), 1, size - 1)
    return np.concatenate([no[: size - n_yes], yes[:n_yes]])
