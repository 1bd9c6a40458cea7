"""Deciding, from the old tasks, what each of a table's columns is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.messages import InputError, warn
from hbprior.model.layout import Layout
from hbprior.model.rows import Features
from hbprior.terms.columns import COLUMNS, Columns, category, ends_of, is_numeric
from hbprior.terms.inputs import was_converted
from hbprior.terms.intercept import Intercept
from hbprior.terms.ranges import Ranges
from hbprior.terms.table import Table, positional_names, unique_names

MOST_CATEGORIES = 100
_UNCHECKED = Ranges(np.empty((2, 0)), np.empty((2, 0)))


def plain_layout(width: int, names: Sequence[Any] | None = None) -> Layout:
    """Numbers as they are."""
    inputs = positional_names(width) if names is None else unique_names(names)
    columns = Columns(inputs, {}, (), np.zeros(width), np.ones(width), None)
    return Layout(
        Table(inputs, names is not None, inputs, fills_gaps=False), (columns, Intercept())
    )


def learn_layout(X: Features) -> Layout:
    if isinstance(X, sparse.csr_array):
        return _sparse_layout(X)
    reader, columns, frame = _laid_out(X)
    return Layout(reader, (_scaled(columns, columns.values(frame)), Intercept()))


def width_for(X: Features) -> int:
    """How many features `learn_layout` would give, without the cost of building them."""
    return X.shape[1] if sparse.issparse(X) else len(_laid_out(X)[1].names)


def _sparse_layout(X: sparse.csr_array) -> Layout:
    """Only scaled, since centring would fill the zeros in."""
    plain = plain_layout(X.shape[1])
    largest = np.abs(ends_of(plain.accept(X))).max(axis=0)
    scale = np.where(largest > 0, largest, 1)
    columns = replace(plain[COLUMNS], scale=scale, ranges=Ranges.around(0 * scale, scale / 2))
    return Layout(Table(columns.numbers, False, columns.numbers), (columns, Intercept()))


def _laid_out(X: Features) -> tuple[Table, Columns, pd.DataFrame]:
    """The columns have no scales yet. X comes back under their names."""
    inputs = unique_names(getattr(X, "columns", positional_names(X.shape[1])))
    frame = pd.DataFrame(X, copy=False).set_axis(inputs, axis=1)
    numbers = tuple(name for name in inputs if is_numeric(frame[name]))
    levels = {name: _levels(frame[name]) for name in inputs if name not in numbers}
    categories = {name: found for name, found in levels.items() if found}
    if not numbers and not categories:
        raise InputError(
            "No column can be used as a feature. If a column holds documents, give that "
            "column alone as X (--text)."
        )
    empty_share = frame[[*numbers, *categories]].isna().mean()
    gaps = tuple(name for name, share in empty_share.items() if 0 < share < 1)
    by_name = isinstance(X, pd.DataFrame)
    reader = Table(inputs, by_name, numbers, tuple(categories), positions_stand_in=was_converted(X))
    return reader, Columns(numbers, categories, gaps, np.empty(0), np.empty(0), _UNCHECKED), frame


def _scaled(columns: Columns, values: np.ndarray) -> Columns:
    known = ~np.isnan(values)
    counts = np.maximum(known.sum(axis=0), 1)
    centre = values.sum(axis=0, where=known) / counts
    spread = np.sqrt(((values - centre) ** 2).sum(axis=0, where=known) / counts)
    # A constant column has no spread, and its size is the only hint of its units.
    constant = spread <= 1e-12 * np.abs(centre)
    centre[constant] = np.nan_to_num(np.fmax.reduce(values[:, constant], axis=0))
    scale = np.where(constant, np.where(centre == 0, 1, np.abs(centre)), spread)
    # Indicators stay unscaled, or a rare category would get a huge prior effect.
    scale[len(columns.numbers) :] = 1
    ranges = Ranges.of(values[:, : len(columns.numbers)])
    return replace(columns, centre=centre, scale=scale, ranges=ranges)


def _levels(column: pd.Series) -> tuple[str, ...]:
    """The categories worth a weight: none, if the column is not really categorical."""
    if (counts := column.value_counts()).empty:
        return ()
    counts = counts.groupby([category(value) for value in counts.index]).sum()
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
