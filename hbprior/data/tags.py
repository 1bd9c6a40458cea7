"""Several tags for a row: as a set in Python, and as "billing;delivery" in a file."""

from collections import Counter
from collections.abc import Collection, Iterable, Set
from typing import Any

import numpy as np
import pandas as pd

from hbprior.messages import InputError, listing, warn
from hbprior.spelling import folded, matching, value_key

SEPARATOR = ";"
NO_TAG = "(none)"  # since an empty cell is a row that nobody has read
MOST_TAGS = 200


def are_tags(y: Any) -> bool:
    """Whether the labels are sets. Lists would be mistaken for the rows of a matrix."""
    is_flat = isinstance(y, list | tuple) or getattr(y, "dtype", None) == np.dtype(object)
    return is_flat and any(isinstance(label, Set) for label in y)


def has_tags(labels: np.ndarray) -> np.ndarray:
    """Which rows were read: they have a set, even an empty one."""
    is_set = np.array([isinstance(label, Set) for label in labels], dtype=bool)
    if others := [
        label for label in labels[~is_set] if not (pd.api.types.is_scalar(label) and pd.isna(label))
    ]:
        raise InputError(
            f"y holds {others[0]!r} among sets of tags. Give each row a set: set() if it has no "
            "tag, and None if it is unlabelled."
        )
    return is_set


def indicators(labels: Iterable[Set], tags: Collection[Any]) -> np.ndarray:
    """(rows, tags): 1 where a row has a tag."""
    has_tag = [[tag in row_tags for tag in tags] for row_tags in labels]
    return np.array(has_tag, int).reshape(-1, len(tags))


def split_tags(cell: Any) -> list[str]:
    parts = (" ".join(part.split()) for part in str(cell).split(SEPARATOR))
    return [*dict.fromkeys(part for part in parts if folded(part) not in ("", NO_TAG, "none"))]


def join_tags(tags: Iterable[Any]) -> str:
    return SEPARATOR.join(sorted({*map(str, tags)})) or NO_TAG


def tags_in(cells: pd.Series, known: Collection[Any] = ()) -> pd.Series:
    """A set for each cell that is no gap. A tag is spelt as in `known`, or as most cells do."""
    parts = {cell: split_tags(cell) for cell in cells.dropna().unique()}
    counts = Counter(tag for cell in cells.dropna() for tag in parts[cell])
    commonest = {value_key(tag): tag for tag, _ in reversed(counts.most_common())}
    sets = {
        cell: frozenset(matching([commonest[value_key(tag)] for tag in tags], known))
        for cell, tags in parts.items()
    }
    return pd.Series([sets.get(cell) for cell in cells], cells.index, object, cells.name)


def tags_named(cells: Iterable[Any], known: Collection[Any] = ()) -> list[Any]:
    """Each tag once, in the order of first use, and spelt as in `known` or as it first was."""
    first: dict[str, Any] = {}
    for tag in matching([tag for cell in cells for tag in split_tags(cell)], known):
        first.setdefault(value_key(tag), tag)
    return [*first.values()]


def check_joined(classes: Iterable[Any]) -> None:
    if joined := [name for name in classes if isinstance(name, str) and len(split_tags(name)) > 1]:
        warn(
            f"Each of the labels {listing(joined)} is taken as one class of its own. If they list "
            "several tags, add --tags, or in Python give each row a set."
        )
