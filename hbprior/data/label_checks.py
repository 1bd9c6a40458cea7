"""Warnings about labels that are probably not what was meant, each with its rows."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.tags import check_joined
from hbprior.features.kinds import kind_of
from hbprior.latent.rows import Features
from hbprior.messages import listing, places, warn
from hbprior.spelling import folded

_WORDS_FOR_NOTHING = {"na", "n/a", "#n/a", "nan", "none", "null", "<na>"}
_MOST_COMPARED = 2000
_MOST_NAMED = 5


def row_names(y: Any, n_rows: int) -> pd.Index:
    return y.index if isinstance(y, pd.Series) else pd.RangeIndex(n_rows)


def means_nothing(label: Any) -> bool:
    return isinstance(label, str) and folded(label) in _WORDS_FOR_NOTHING


def check_classes(
    codes: np.ndarray, values: list[Any], rows: pd.Index, declared: Collection[Any] = ()
) -> None:
    """Row i has the label `values[codes[i]]`, or none at -1. A `declared` class is no slip."""
    counts = np.bincount(codes[codes >= 0], minlength=len(values))
    for code, value in enumerate(values):
        if value in declared:
            continue
        if _marks_no_label(value, values):
            warn(
                f"The label {value!r}, at {places(rows[codes == code])}, is taken as a class. To "
                "mark a row as unlabelled, leave its cell empty, or use None. If it is a class, "
                "list it in classes= (--classes) when fitting."
            )
        elif meant := _commoner_spelling(code, values, counts):
            warn(
                f"The rare label {value!r}, at {places(rows[codes == code])}, is one typo away "
                f"from {meant!r}, but is taken as a class of its own. Correct it if it is a slip."
            )
    check_joined(value for value in values if value not in declared)
    for lost in (name for name in declared if means_nothing(name) and name not in values):
        if (codes < 0).any():
            warn(
                f"No row has the class {lost!r}, and there is no label at {places(rows[codes < 0])}"
                ". If that class was read as a gap, give pandas keep_default_na=False."
            )


def check_repeats(
    X: Features, codes: np.ndarray, values: list[Any], rows: pd.Index, task: Any = 0
) -> None:
    """Name the documents that have two labels within one task."""
    if (identities := kind_of(X).identities(X)) is None:
        return
    table = pd.DataFrame({"task": task, "text": identities.to_numpy(), "code": codes})
    table = table[(codes >= 0) & (table["text"] != "")]
    repeated = table[table.duplicated(["task", "text"], keep=False)]
    groups = repeated.groupby(["task", "text"], sort=False)["code"]
    if not (disputed := [group for _, group in groups if group.nunique() > 1]):
        return
    cases = (
        f"{listing(values[code] for code in given.unique())} at {places(rows[given.index])}"
        for given in disputed[:_MOST_NAMED]
    )
    more = f", as do {len(disputed) - _MOST_NAMED:,} more" if len(disputed) > _MOST_NAMED else ""
    warn(
        f"The same document has different labels: {'; '.join(cases)}{more}. Each label counts. "
        "Remove the wrong ones."
    )


def _marks_no_label(value: Any, values: list[Any]) -> bool:
    if str(value) != "-1":
        return means_nothing(value)
    others = {str(value) for value in values} - {"-1"}
    return not others <= {"1"} and not any(word.startswith("-") for word in others)


def _commoner_spelling(code: int, values: list[Any], counts: np.ndarray) -> str | None:
    if not isinstance(values[code], str) or len(values) > _MOST_COMPARED:
        return None
    commoner = np.flatnonzero(counts >= max(2, 3 * counts[code] - 1))
    return next((values[other] for other in commoner if is_typo(values[code], values[other])), None)


def is_typo(typed: str, meant: str) -> bool:
    """Only case, or one letter added, dropped, changed or swapped. "Grade A" is no typo of B."""
    if abs(len(typed) - len(meant)) > 1 and typed.strip() != meant.strip():
        return False
    first, second = folded(typed), folded(meant)
    words = (set(re.findall(r"[^\W\d_]+|\d+", label)) for label in (first, second))
    differing = set.symmetric_difference(*words)
    if any(word.isdigit() for word in differing) or 0 < max(map(len, differing), default=0) < 3:
        return False
    while first and second and first[0] == second[0]:
        first, second = first[1:], second[1:]
    while first and second and first[-1] == second[-1]:
        first, second = first[:-1], second[:-1]
    return max(len(first), len(second)) <= 1 or (len(first) == 2 and first == second[::-1])
