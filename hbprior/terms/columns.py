"""Tables as numbers: scaling, categories, booleans and gaps, all learned from the old tasks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.data.encoding import INTERCEPT, Encoding, with_intercept
from hbprior.messages import InputError, listing, warn
from hbprior.model.covariance import Matrix, scale_columns
from hbprior.spelling import folded
from hbprior.terms.inputs import Features, as_features, is_text, named_by_position, was_converted
from hbprior.terms.ranges import Ranges

MOST_CATEGORIES = 100
_LARGEST_VALUE = 1e100
_NUMERIC = {"boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"}


@dataclass(frozen=True, eq=False)
class TableEncoding(Encoding):
    """Encoded columns are `numbers`, an indicator for each of `categories`, then one for `gaps`.

    Each is (value - `centre`) / `scale`. Whatever is unknown, be it a gap, an absent column or an
    unseen category, is encoded as 0: the old tasks' average.
    """

    kind = "table"
    inputs: tuple[str, ...]
    by_name: bool
    numbers: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]
    gaps: tuple[str, ...]
    centre: np.ndarray
    scale: np.ndarray
    fills_gaps: bool = True
    positions_stand_in: bool = False
    ranges: Ranges | None = None

    @classmethod
    def unscaled(cls, width: int, names: Sequence[Any] | None = None) -> "TableEncoding":
        inputs = _positional_names(width) if names is None else _unique_names(names)
        by_name = names is not None
        return cls(inputs, by_name, inputs, {}, (), np.zeros(width), np.ones(width), False)

    @classmethod
    def learn(cls, X: Features) -> "TableEncoding":
        if sparse.issparse(X):
            # Centring would fill the zeros in.
            encoding = cls.unscaled(X.shape[1])
            largest = abs(encoding.accept(X)).max(axis=0).toarray().ravel()
            return replace(encoding, scale=np.where(largest > 0, largest, 1), fills_gaps=True)
        encoding, frame = cls._laid_out(X)
        return encoding._scaled_to(encoding._values(frame))

    @classmethod
    def width_for(cls, X: Features) -> int:
        """How many columns `learn` would give, without the cost of building them."""
        return X.shape[1] if sparse.issparse(X) else len(cls._laid_out(X)[0].names)

    @classmethod
    def _laid_out(cls, X: Features) -> tuple["TableEncoding", pd.DataFrame]:
        """The columns, with no scales yet, and X under their names."""
        by_name = isinstance(X, pd.DataFrame)
        inputs = _unique_names(getattr(X, "columns", _positional_names(X.shape[1])))
        frame = pd.DataFrame(X, copy=False).set_axis(inputs, axis=1)
        numbers = tuple(name for name in inputs if _is_numeric(frame[name]))
        levels = {name: _levels(frame[name]) for name in inputs if name not in numbers}
        categories = {name: found for name, found in levels.items() if found}
        if not numbers and not categories:
            raise InputError(
                "No column can be used as a feature. If a column holds documents, give that "
                "column alone as X (--text)."
            )
        empty_share = frame[[*numbers, *categories]].isna().mean()
        gaps = tuple(name for name, share in empty_share.items() if 0 < share < 1)
        encoding = cls(inputs, by_name, numbers, categories, gaps, np.empty(0), np.empty(0))
        return replace(encoding, positions_stand_in=was_converted(X)), frame

    def _scaled_to(self, values: np.ndarray) -> "TableEncoding":
        known = ~np.isnan(values)
        counts = np.maximum(known.sum(axis=0), 1)
        centre = values.sum(axis=0, where=known) / counts
        spread = np.sqrt(((values - centre) ** 2).sum(axis=0, where=known) / counts)
        # A constant column has no spread, and its size is the only hint of its units.
        constant = spread <= 1e-12 * np.abs(centre)
        centre[constant] = np.nan_to_num(np.fmax.reduce(values[:, constant], axis=0))
        scale = np.where(constant, np.where(centre == 0, 1, np.abs(centre)), spread)
        # Indicators stay unscaled, or a rare category would get a huge prior effect.
        scale[len(self.numbers) :] = 1
        ranges = Ranges.of(values[:, : len(self.numbers)])
        return replace(self, centre=centre, scale=scale, ranges=ranges)

    @cached_property
    def names(self) -> tuple[str, ...]:
        levels = [f"{name}={level}" for name, found in self.categories.items() for level in found]
        return (*self.numbers, *levels, *(f"{name} is missing" for name in self.gaps))

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The input column behind each encoded one."""
        levels = [name for name, found in self.categories.items() for _ in found]
        return (*self.numbers, *levels, *self.gaps)

    @property
    def scales(self) -> np.ndarray:
        return self.scale

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.numbers, *self.categories) if self.by_name else ()

    @property
    def text_columns(self) -> tuple[str, ...]:
        return tuple(self.categories)

    def verify(self) -> None:
        if not self.centre.shape == self.scale.shape == (len(self.names),) or self.scale.min() <= 0:
            raise ValueError("its scales do not match its columns")

    def accept(self, X: Any) -> Features:
        X = as_features(X)
        if is_text(X):
            raise InputError(
                "This prior was learned on a table, but X is a flat list. Give rows with the "
                f"columns {listing(self.inputs)}."
            )
        if isinstance(X, pd.DataFrame) and self.by_name:
            X = X.set_axis(_unique_names(X.columns), axis=1)
            if (self.positions_stand_in or was_converted(X)) and self.numbers == self.inputs:
                X = named_by_position(X, self.inputs)
            self._compare_columns(X)
        elif X.shape[1] != len(self.inputs):
            raise InputError(
                f"X has {X.shape[1]} features, but the prior expects {len(self.inputs)}. Columns "
                "without names match by position, so give them all, in their old order."
            )
        elif isinstance(X, pd.DataFrame):
            X = X.set_axis(self.inputs, axis=1)
        elif len(self.numbers) < len(self.inputs):
            raise InputError("This prior has columns that are not numbers. Give X as a DataFrame.")
        elif sparse.issparse(X) and (self.gaps or self.centre.any()):
            X = X.toarray()
        elif sparse.issparse(X) and not (np.abs(X.data) < _LARGEST_VALUE).all():
            raise InputError("The sparse X holds NaN or infinity. Replace them with numbers.")
        if isinstance(X, pd.DataFrame):
            self._compare_values(X)
        if self.fills_gaps:
            self._compare_ranges(X)
        return X

    def _compare_ranges(self, X: Features) -> None:
        if isinstance(X, sparse.csr_array):  # it is enough to see each column's two ends
            X = np.vstack([X.min(0).toarray(), X.max(0).toarray()]) if X.nnz else X[:1].toarray()
        numbers = X if isinstance(X, np.ndarray) else _as_numbers(X.reindex(columns=self.numbers))
        own = slice(len(self.numbers))
        ranges = self.ranges or Ranges.around(self.centre[own], self.scale[own])
        ranges.check(self._checked(numbers), self.numbers)

    def _compare_columns(self, frame: pd.DataFrame) -> None:
        absent = [name for name in self.columns if name not in frame]
        if len(absent) == len(self.columns):
            raise InputError(
                f"None of the prior's columns ({listing(absent)}) is among these rows' "
                f"({listing(frame.columns)}). Rename the columns to match."
            )
        if absent:
            stand_in = "the old tasks' average" if self.fills_gaps else "zero"
            warn(f"Missing columns are taken to be {stand_in}: {listing(absent)}.")
        if new := [name for name in frame.columns if name not in self._known_inputs]:
            warn(f"Columns that the prior does not know are ignored: {listing(new)}.")

    @cached_property
    def _known_inputs(self) -> frozenset[str]:
        return frozenset(self.inputs)

    def _compare_values(self, frame: pd.DataFrame) -> None:
        for name in (name for name in self.categories if name in frame):
            column = frame[name]
            unseen = column[column.notna() & (_codes(column, self.categories[name]) < 0)]
            if len(unseen):
                warn(
                    f"Column {name!r} has categories that the old tasks lack, taken to be average: "
                    f"{listing(unseen.unique())}."
                )
        complete = [name for name in self.numbers if name in frame and name not in self.gaps]
        emptied = frame[complete].isna().any()
        if self.fills_gaps and emptied.any():
            warn(
                f"Gaps are filled with the old tasks' average in {listing(emptied.index[emptied])}."
            )

    def encode(self, X: Features) -> Matrix:
        if sparse.issparse(X):
            return with_intercept(scale_columns(X, 1 / self.scale))
        encoded = (self._values(X) - self.centre) / self.scale
        encoded[np.isnan(encoded)] = 0
        return with_intercept(encoded)

    def _values(self, X: Features) -> np.ndarray:
        """The unscaled columns, with NaN for whatever is unknown."""
        if isinstance(X, np.ndarray) and not self.gaps:
            return self._checked(X)
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=self.inputs)
        numbers = _as_numbers(frame.reindex(columns=self.numbers, fill_value=0))
        blocks = [self._checked(numbers)]
        for name, levels in self.categories.items():
            codes = _codes(frame[name], levels) if name in frame else np.full(len(frame), -1)
            blocks.append(np.where(codes[:, None] < 0, np.nan, np.eye(len(levels))[codes]))
        blocks.append(frame.reindex(columns=self.gaps).isna().to_numpy(dtype=float))
        values = np.hstack(blocks)
        present = set(frame.columns)
        values[:, [name not in present for name in self.sources]] = np.nan
        return values

    def _checked(self, numbers: np.ndarray) -> np.ndarray:
        size = np.abs(numbers)
        bad = size > _LARGEST_VALUE if self.fills_gaps else ~(size <= _LARGEST_VALUE)
        if bad.any():
            row, column = np.argwhere(bad)[0]
            value = numbers[row, column]
            what = "a gap (NaN)" if np.isnan(value) else f"an infinite or huge value ({value})"
            remedy = "a finite number" + (" or a gap" if self.fills_gaps else "")
            raise InputError(f"Column {self.numbers[column]!r} holds {what}. Put {remedy} there.")
        return numbers

    def in_own_units(self, weights: np.ndarray) -> np.ndarray:
        slopes = weights[:-1] / self.scale[:, None]
        return np.vstack([slopes, weights[-1] - self.centre @ slopes])

    def contributions(self, X: Features, weights: np.ndarray) -> tuple[Matrix, Sequence[str]]:
        """One term for each input column, measured from the old tasks' average row."""
        owner, names = pd.factorize(np.array([*self.sources, INTERCEPT], dtype=object))
        grouping = sparse.csr_array((weights, (np.arange(len(owner)), owner)))
        return self.encode(X) @ grouping, list(names)


def _positional_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(width))


def _unique_names(columns: Any) -> tuple[str, ...]:
    names = tuple(map(str, columns))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns are named {listing(repeated)}. Rename or drop one.")
    return names


def _is_numeric(column: pd.Series) -> bool:
    blank = column.dtype == object and column.isna().all()
    return blank or pd.api.types.infer_dtype(column) in _NUMERIC


def _as_numbers(frame: pd.DataFrame) -> np.ndarray:
    try:
        return frame.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        names = [name for name in frame if not _is_numeric(frame[name])]
        raise InputError(
            f"The prior expects numbers in {listing(names)} ({error}). Put a number or a gap there."
        ) from error


def _category(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return folded(int(value) if whole else value)


def _codes(column: pd.Series, levels: tuple[str, ...]) -> np.ndarray:
    codes, values = pd.factorize(column)
    position = {level: index for index, level in enumerate(levels)}
    return np.array([position.get(_category(value), -1) for value in values] + [-1])[codes]


def _levels(column: pd.Series) -> tuple[str, ...]:
    """The categories worth a weight: none, if the column is not really categorical."""
    if (counts := column.value_counts()).empty:
        return ()
    counts = counts.groupby([_category(value) for value in counts.index]).sum()
    common = counts[counts > 1].sort_values(ascending=False, kind="stable")[:MOST_CATEGORIES]
    if common.sum() < counts.sum() / 2:
        warn(
            f"Column {column.name!r} looks like a row id, a date or free text, so it is left out. "
            "Convert it to numbers or to a few categories if it matters."
        )
        return ()
    looks_numeric = pd.to_numeric(counts.index, errors="coerce").notna()
    if column.dtype != "category" and counts[looks_numeric].sum() > 0.8 * counts.sum():
        warn(
            f"Column {column.name!r} holds numbers stored as text, and is used as categories. "
            "Convert it with pd.to_numeric, or confirm it with .astype('category')."
        )
    return tuple(sorted(common.index))
