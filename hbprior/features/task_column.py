"""The column of X that says which task each row belongs to."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.messages import InputError, counted, listing, logger, warn
from hbprior.spelling import spellings, value_key

_MOST_NAMED = 5


def split_off(X: Any, column: str | int, text: str | None = None) -> tuple[Any, np.ndarray]:
    """The other columns, or the one of `text`; and each row's task."""
    if not isinstance(X, pd.DataFrame):
        X = np.asarray(X)
        if X.ndim != 2 or not isinstance(column, int) or not -X.shape[1] <= column < X.shape[1]:
            raise InputError(
                f"X has no column {column!r} to tell the tasks apart. Give a DataFrame, or for an "
                "array the column's position."
            )
        return np.delete(X, column, axis=1), X[:, column]
    if (names := [*map(str, X.columns)]).count(str(column)) != 1:
        raise InputError(
            f"X needs one column {column!r} to tell the tasks apart, and has {listing(names, 20)}. "
            "Add it, or name the right one with task=."
        )
    name = X.columns[names.index(str(column))]
    rest = X.drop(columns=name)
    if text is None:
        return rest, X[name].to_numpy()
    if text not in rest and rest.shape[1] != 1:
        raise InputError(f"The prior is for text. Give the documents in a column {text!r}.")
    return rest[text] if text in rest else rest.iloc[:, 0], X[name].to_numpy()


def plain_ids(ids: Any) -> list[Any]:
    """pandas turns integers with gaps into floats, and those are the same ids."""
    ids = ids.tolist() if isinstance(ids, np.ndarray | pd.Series) else list(ids)
    if {*map(type, ids)} <= {str, int}:
        return ids
    values = (task.item() if isinstance(task, np.generic) else task for task in ids)
    whole = (
        int(value) if isinstance(value, float) and value.is_integer() else value for value in values
    )
    return [value if isinstance(value, str | int | float) else str(value) for value in whole]


def as_keys(ids: Iterable[Any]) -> pd.Index:
    """So that the id 7 from a DataFrame is the id "7" from a file."""
    return pd.Index([*map(str, plain_ids(ids))], dtype=object)


@dataclass(frozen=True, eq=False)
class KnownTasks:
    """Finds ids among `keys`: as they are, or else but for case, spacing or a trailing .0."""

    keys: pd.Index

    @cached_property
    def _by_spelling(self) -> dict[str, str]:
        return spellings(self.keys)

    @cached_property
    def _by_outline(self) -> dict[str, str]:
        return {_outline(key): key for key in self.keys}

    def positions(self, ids: Any) -> np.ndarray:
        """With -1 for an id that is unknown or missing."""
        codes, distinct = pd.factorize(np.asarray(ids))
        at = self.keys.get_indexer(keys := as_keys(distinct))
        at[at < 0] = self.keys.get_indexer(
            [self._by_spelling.get(value_key(key)) for key in keys[at < 0]]
        )
        return np.append(at, -1)[codes]

    def distinct_positions(self, ids: Any) -> np.ndarray:
        """With a negative number of its own for each id that is unknown."""
        positions = self.positions(ids)
        strangers = np.asarray(ids, dtype=object)[positions < 0]
        positions[positions < 0] = -2 - pd.factorize(strangers)[0]
        return positions

    def unknown(self, ids: Any) -> Counter[str]:
        """How many rows have each id that is no task's. A missing id is ""."""
        strangers = np.asarray(ids)[self.positions(ids) < 0]
        return Counter(as_keys(np.where(pd.isna(strangers), "", strangers.astype(object))))

    def announce(self, unknown: Counter[str], consequence: str) -> None:
        """A note, since new tasks are routine; or a warning, if one looks like a known task."""
        if not unknown:
            return
        said = f"{counted(unknown.total(), 'row')} matched no task of the model, {consequence}"
        near = [(key, like) for key in unknown if (like := self._by_outline.get(_outline(key)))]
        if not near:
            logger.info("%s: %s.", said, listing(unknown, _MOST_NAMED))
            return
        cases = ", ".join(f"{key!r} for {like!r}" for key, like in near[:_MOST_NAMED])
        warn(f"{said}. Some ids are near matches: {cases}. Spell them as the model does.")

    def announce_predicted(self, unknown: Counter[str]) -> None:
        self.announce(unknown, "and so the prior alone predicts")


def _outline(key: str) -> str:
    """What is left of an id without punctuation, accents or leading zeros."""
    plain = unicodedata.normalize("NFKD", value_key(key))
    return re.sub(r"(?!^-\d)[\W_]", "", re.sub(r"(?<![0-9])0+(?=[0-9])", "", plain)) or key
