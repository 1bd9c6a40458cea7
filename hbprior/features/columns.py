"""A table's numbers, categories and gaps, each centred and scaled as the old tasks were."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.features.inputs import in_days, is_timedelta
from hbprior.features.ranges import Ranges
from hbprior.latent.layout import Layout
from hbprior.latent.rows import Features
from hbprior.latent.term import Rows, Term
from hbprior.matrices import Matrix, scale_columns
from hbprior.messages import InputError, listing, warn
from hbprior.spelling import folded

COLUMNS = "columns"
MOST_CATEGORIES = 100
_LARGEST_VALUE = 1e100
_FEW_ROWS = 100
_NUMERIC = {"boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"}


class Cells:
    """A frame's columns by name, with gaps for one that it lacks.

    Each selection in pandas costs as much as thousands of cells, so a few rows are taken out whole.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self._places = {name: k for k, name in enumerate(frame.columns.tolist())}
        self._whole = frame.to_numpy(object) if len(frame) <= _FEW_ROWS else None

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            return np.full(len(self._frame), np.nan)
        whole = self._whole
        return self._frame[name].array if whole is None else whole[:, self._places[name]]

    def numbers(self, names: Sequence[str], absent: float = np.nan) -> np.ndarray:
        if self._whole is not None and all(name in self for name in names):
            chosen = self._whole[:, [self._places[name] for name in names]]
            if {*map(type, chosen.flat)} <= {float, int, bool}:
                return chosen.astype(float)
        frame = self._frame.reindex(columns=names, fill_value=absent)
        try:
            return in_days(frame).to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            others = [name for name in frame if not is_numeric(frame[name])]
            raise InputError(
                f"The prior expects numbers in {listing(others)} ({error}). Put a number or a gap "
                "there."
            ) from error


@dataclass(frozen=True, eq=False)
class Columns(Term):
    """`numbers`, an indicator for each of `categories`, then one for each of `missing`.

    Each is (value - `centre`) / `scale`. Whatever is unknown, be it a gap, an absent column or an
    unseen category, is encoded as 0: the old tasks' average. Without `ranges` there were no old
    tasks, and so a gap is refused. The first level of a `binary` category has no indicator, so that
    the column is just as if it had been written 0 and 1. A `wide` category has many levels
    besides these.
    """

    name = COLUMNS
    numbers: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]
    missing: tuple[str, ...]
    centre: np.ndarray
    scale: np.ndarray
    ranges: Ranges | None
    binary: tuple[str, ...] = ()
    wide: tuple[str, ...] = ()

    @cached_property
    def indicated(self) -> dict[str, tuple[str, ...]]:
        """Each category's levels that have an indicator."""
        return {name: levels[name in self.binary :] for name, levels in self.categories.items()}

    @cached_property
    def names(self) -> tuple[str, ...]:
        levels = [f"{name}={level}" for name, shown in self.indicated.items() for level in shown]
        return (*self.numbers, *levels, *(f"{name} is missing" for name in self.missing))

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The user's column behind each encoded one."""
        levels = [name for name, shown in self.indicated.items() for _ in shown]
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
            cells = Cells(X)
            self._check_categories(cells)
            X = cells.numbers(self.numbers)
            emptied = [self.numbers[column] for column in np.flatnonzero(np.isnan(X).any(axis=0))]
            if new := [name for name in emptied if name in cells and name not in self.missing]:
                warn(f"Gaps are filled with the old tasks' average in {listing(new)}.")
        self.ranges.check(self._checked(X), self.numbers)

    def _check_categories(self, cells: Cells) -> None:
        for name, known in self.categories.items():
            are_routine = name in self.wide or len(known) >= MOST_CATEGORIES
            if name not in cells or are_routine:
                continue
            levels = _factorize(cells[name])[1]
            if unseen := [value for value in levels if category(value) not in known]:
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
        cells = Cells(X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=self.numbers))
        blocks = [self._checked(cells.numbers(self.numbers, absent=0))]
        for name, levels in self.categories.items():
            codes = codes_of(cells[name], levels)
            indicators = np.eye(len(levels))[codes, int(name in self.binary) :]
            blocks.append(np.where(codes[:, None] < 0, np.nan, indicators))
        blocks += [np.asarray(pd.isna(cells[name]))[:, None] for name in self.missing]
        values = np.hstack(blocks)
        values[:, [name not in cells for name in self.sources]] = np.nan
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


def contrast_matrix(layout: Layout) -> sparse.csr_array:
    """It takes each level's weight against the mean of its category's, and leaves the others.

    A category's centred indicators add up to zero, so this changes no score. It drops the one
    direction that no label can inform, whose doubt would otherwise swamp every interval.
    """
    blocks, end = [], 0
    if COLUMNS in layout:
        end = layout.slices[COLUMNS].start + len(layout[COLUMNS].numbers)
        blocks.append(sparse.eye_array(end))
        for count in map(len, layout[COLUMNS].indicated.values()):
            blocks.append(np.eye(count) - (count > 1) / count)
            end += count
    return sparse.csr_array(sparse.block_diag([*blocks, sparse.eye_array(layout.width - end)]))


def reported_weights(layout: Layout, weights: np.ndarray) -> np.ndarray:
    """Columns of weights as a user is shown them: linear in the features, and as contrasts."""
    return contrast_matrix(layout) @ layout.summarised(weights)


def ends_of(X: sparse.csr_array) -> np.ndarray:
    """Each column's lowest value, and its highest."""
    return np.vstack([X.min(0).toarray(), X.max(0).toarray()]) if X.nnz else X[:1].toarray()


def is_numeric(column: pd.Series) -> bool:
    blank = column.dtype == object and column.isna().all()
    return blank or is_timedelta(column) or pd.api.types.infer_dtype(column) in _NUMERIC


def category(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return folded(int(value) if whole else value)


def codes_of(column: Any, levels: tuple[str, ...]) -> np.ndarray:
    return codes_among(column, {level: index for index, level in enumerate(levels)})


def codes_among(column: Any, position: Mapping[str, int]) -> np.ndarray:
    codes, values = _factorize(column)
    return np.array([position.get(category(value), -1) for value in values] + [-1])[codes]


def _factorize(column: Any) -> tuple[np.ndarray, Any]:
    """pandas 2 warns of its own wrapper around a NumPy array."""
    values = getattr(column, "array", column)
    is_wrapped = type(values) is pd.arrays.NumpyExtensionArray
    return pd.factorize(np.asarray(values) if is_wrapped else values)
