"""Matching the ids of tasks and of groups to those that a model knows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.messages import counted, listing, logger, warn
from hbprior.spelling import spellings, value_key

_MOST_NAMED = 5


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
class KnownIds:
    """Finds ids among `keys`: as they are, or else but for case, spacing or a trailing .0.

    They are the ids of tasks, or else those in a `column` of groups.
    """

    keys: pd.Index
    column: str | None = None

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
        """How many rows have each id that is not among the keys. A missing id is ""."""
        strangers = np.asarray(ids)[self.positions(ids) < 0]
        return Counter(as_keys(np.where(pd.isna(strangers), "", strangers.astype(object))))

    def announce(self, unknown: Counter[str], consequence: str) -> None:
        """A note, since new ids are routine; or a warning, if one looks like a known one."""
        if not unknown:
            return
        noun = "task" if self.column is None else repr(self.column)
        said = f"{counted(unknown.total(), 'row')} matched no {noun} of the model, {consequence}"
        near = [(key, like) for key in unknown if (like := self._by_outline.get(_outline(key)))]
        if not near:
            logger.info("%s: %s.", said, listing(unknown, _MOST_NAMED))
            return
        cases = ", ".join(f"{key!r} for {like!r}" for key, like in near[:_MOST_NAMED])
        warn(f"{said}. Some ids are near matches: {cases}. Spell them as the model does.")

    def announce_predicted(self, unknown: Counter[str]) -> None:
        self.announce(unknown, "and so the prior alone predicts")

    def check_spellings(self) -> None:
        if re.fullmatch("[0-9]*", "".join(self.keys)):  # whole numbers have one spelling
            return
        spelt = self.keys.map(lambda key: value_key(key).rstrip(".,;:"))
        if len(alike := self.keys[spelt.duplicated(keep=False)]):
            warn(
                f"{ids_of(self.column)} that differ only in case, spacing or closing punctuation "
                f"are kept apart: {listing(alike)}. Spell them alike if they are one."
            )


def ids_of(column: str | None) -> str:
    """To begin a sentence."""
    return "Task ids" if column is None else f"Ids of {column!r}"


def _outline(key: str) -> str:
    """What is left of an id without punctuation, accents or leading zeros."""
    plain = unicodedata.normalize("NFKD", value_key(key))
    return re.sub(r"(?!^-\d)[\W_]", "", re.sub(r"(?<![0-9])0+(?=[0-9])", "", plain)) or key
