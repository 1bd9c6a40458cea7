"""A table's numbers, categories and gaps, each centred and scaled as the old tasks were."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.messages import InputError, listing, warn
from hbprior.model.matrices import Matrix, scale_columns
from hbprior.model.rows import Features
from hbprior.model.term import Rows, Term
from hbprior.spelling import folded
from hbprior.terms.inputs import in_days, is_timedelta
from hbprior.terms.ranges import Ranges

COLUMNS = "columns"
MOST_CATEGORIES = 100
_LARGEST_VALUE = 1e100
_NUMERIC = {"boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"}


@dataclass(frozen=True, eq=False)
class Columns(Term):
    """`numbers`, an indicator for each of `categories`, then one for each of `missing`.

    Each is (value - `centre`) / `scale`. Whatever is unknown, be it a gap, an absent column or an
    unseen category, is encoded as 0: the old tasks' average. Without `ranges` there were no old
    tasks, and so a gap is refused.
    """

    name = COLUMNS
    numbers: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]
    missing: tuple[str, ...]
    centre: np.ndarray
    scale: np.ndarray
    ranges: Ranges | None

    @cached_property
    def names(self) -> tuple[str, ...]:
        levels = [f"{name}={level}" for name, found in self.categories.items() for level in found]
        return (*self.numbers, *levels, *(f"{name} is missing" for name in self.missing))

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The user's column behind each encoded one."""
        levels = [name for name, found in self.categories.items() for _ in found]
        return (*self.numbers, *levels, *self.missing)

    def units(self) -> tuple[np.ndarray, np.ndarray]:
        if not self.centre.shape == self.scale.shape == (len(self.names),):
            raise ValueError("its scales do not match its columns")
        return self.centre, self.scale

    def check(self, X: Features) -> None:
        if isinstance(X, sparse.csr_array):
            if self._stays_sparse and not (np.abs(X.data) < _LARGEST_VALUE).all():
                raise InputError("The sparse X holds NaN or infinity. Replace them with numbers.")
            X = ends_of(X)
        if self.ranges is None:
            return
        if isinstance(X, pd.DataFrame):
            self._check_categories(X)
            frame, X = X, _as_numbers(X.reindex(columns=self.numbers))
            emptied = [self.numbers[column] for column in np.flatnonzero(np.isnan(X).any(axis=0))]
            if new := [name for name in emptied if name in frame and name not in self.missing]:
                warn(f"Gaps are filled with the old tasks' average in {listing(new)}.")
        self.ranges.check(self._checked(X), self.numbers)

    def _check_categories(self, frame: pd.DataFrame) -> None:
        for name, known in self.categories.items():
            if name not in frame or len(known) >= MOST_CATEGORIES:  # then new ones are routine
                continue
            found = pd.factorize(frame[name].array)[1]
            if unseen := [value for value in found if category(value) not in known]:
                warn(
                    f"Column {name!r} has categories that the old tasks lack, taken to be average: "
                    f"{listing(unseen)}."
                )

    @property
    def _stays_sparse(self) -> bool:
        return not self.missing and not self.centre.any()

    def encode(self, rows: Rows) -> Matrix:
        X = rows.read
        if sparse.issparse(X) and self._stays_sparse:
            return scale_columns(X, 1 / self.scale)
        centre, scale = self.units()
        encoded = (self.values(X.toarray() if sparse.issparse(X) else X) - centre) / scale
        encoded[np.isnan(encoded)] = 0
        return encoded

    def values(self, X: Features) -> np.ndarray:
        """The unscaled columns, with NaN for whatever is unknown."""
        if isinstance(X, np.ndarray) and not self.missing:
            return self._checked(X)
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=self.numbers)
        blocks = [self._checked(_as_numbers(frame.reindex(columns=self.numbers, fill_value=0)))]
        for name, levels in self.categories.items():
            codes = codes_of(frame[name], levels) if name in frame else np.full(len(frame), -1)
            blocks.append(np.where(codes[:, None] < 0, np.nan, np.eye(len(levels))[codes]))
        if self.missing:
            blocks.append(frame.reindex(columns=self.missing).isna().to_numpy(dtype=float))
        values, present = np.hstack(blocks), set(frame.columns)
        values[:, [name not in present for name in self.sources]] = np.nan
        return values

    def _checked(self, numbers: np.ndarray) -> np.ndarray:
        size = np.abs(numbers)
        bad = size > _LARGEST_VALUE if self.ranges else ~(size <= _LARGEST_VALUE)
        if bad.any():
            row, column = np.argwhere(bad)[0]
            value = numbers[row, column]
            what = "a gap (NaN)" if np.isnan(value) else f"an infinite or huge value ({value})"
            remedy = "a finite number" + (" or a gap" if self.ranges else "")
            raise InputError(f"Column {self.numbers[column]!r} holds {what}. Put {remedy} there.")
        return numbers


def ends_of(X: sparse.csr_array) -> np.ndarray:
    """Each column's lowest value, and its highest."""
    return np.vstack([X.min(0).toarray(), X.max(0).toarray()]) if X.nnz else X[:1].toarray()


def is_numeric(column: pd.Series) -> bool:
    blank = column.dtype == object and column.isna().all()
    return blank or is_timedelta(column) or pd.api.types.infer_dtype(column) in _NUMERIC


def _as_numbers(frame: pd.DataFrame) -> np.ndarray:
    try:
        return in_days(frame).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        names = [name for name in frame if not is_numeric(frame[name])]
        raise InputError(
            f"The prior expects numbers in {listing(names)} ({error}). Put a number or a gap there."
        ) from error


def category(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return folded(int(value) if whole else value)


def codes_of(column: pd.Series, levels: tuple[str, ...]) -> np.ndarray:
    return codes_among(column, {level: index for index, level in enumerate(levels)})


def codes_among(column: pd.Series, position: Mapping[str, int]) -> np.ndarray:
    codes, values = pd.factorize(column.array)
    return np.array([position.get(category(value), -1) for value in values] + [-1])[codes]
