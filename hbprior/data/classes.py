"""How old tasks' classes relate: the same in every task, or each task's own and so in pairs."""

from typing import Any

import numpy as np
import pandas as pd

from hbprior.messages import InputError, listing, logger, warn

MERGED_CLASSES = ("no", "yes")
MOST_CLASSES = 1000
MANY_CLASSES = 20


def merge_grades(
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


def is_shared(labels: str, values: list[Any], codes: np.ndarray, groups: list[np.ndarray]) -> bool:
    if labels != "auto" or len(values) == 2:
        return labels != "own"
    per_task = [np.unique(codes[rows]) for rows in groups]
    # Tasks with their own labels may reuse a class, but no label is in most of them.
    reuse = np.bincount(np.concatenate(per_task)).max()
    graded = reuse > 1 and max(map(len, per_task)) > 2
    return bool(graded or reuse > max(2, len(groups) / 2))


def check_many(values: list[Any], outcome: str, has_pool: bool) -> None:
    """Refuse more than two shared classes that are text's, or that may well be numbers."""
    problem = f"The tasks share labels, but there are {len(values)} values: {listing(values)}."
    remedy = "If each task has classes of its own, say labels='own' (--labels own)."
    merge = "which count as yes (positive=, --positive)"
    if has_pool:
        raise InputError(f"{problem} For text, say {merge}, or correct any misspelt ones. {remedy}")
    look_numeric = pd.Series(values, dtype="str").str.contains(r"^\W{0,2}\d[\d\W]*$").mean() > 0.5
    is_doubtful = isinstance(values[0], int) or (look_numeric and len(values) > MANY_CLASSES)
    if outcome == "auto" and is_doubtful:
        raise InputError(
            f"{problem} Say whether they are 'classes', a 'number' or a 'count' (outcome=, "
            f"--outcome), or {merge}. {remedy}"
        )
    if len(values) > MOST_CLASSES:
        raise InputError(f"{problem} The limit is {MOST_CLASSES:,} classes. Merge some.")


def check_own(values: list[Any], codes: np.ndarray) -> None:
    if isinstance(values[0], int) and np.median(np.bincount(codes[codes >= 0])) < 2:
        warn(
            "Most labels occur once, and each is taken as a class. If they are amounts, say that "
            "they are a 'number' or a 'count' (outcome=, --outcome)."
        )


def pair_classes(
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
