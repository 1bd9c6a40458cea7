"""Deciding, from the old tasks, what each of a table's columns is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.features.columns import (
    COLUMNS,
    MOST_CATEGORIES,
    Columns,
    category,
    ends_of,
    is_numeric,
)
from hbprior.features.date_spellings import (
    HOW_TO_SETTLE,
    holds_dates,
    last_year_of,
    order_of,
    zones_of,
)
from hbprior.features.dates import Dates
from hbprior.features.inputs import was_converted
from hbprior.features.intercept import Intercept
from hbprior.features.ranges import Ranges
from hbprior.features.table import Table, positional_names, unique_names
from hbprior.features.text_column import PrincipalComponents
from hbprior.features.time_column import TimeColumn
from hbprior.latent.layout import Layout
from hbprior.latent.rows import Features
from hbprior.latent.term import FEWEST_ROWS_SHOWN, Term
from hbprior.messages import InputError, warn

_UNCHECKED = Ranges(np.empty((2, 0)), np.empty((2, 0)))


def plain_layout(width: int, names: Sequence[Any] | None = None) -> Layout:
    """Numbers as they are."""
    inputs = positional_names(width) if names is None else unique_names(names)
    columns = Columns(inputs, {}, (), np.zeros(width), np.ones(width), None)
    return Layout(
        Table(inputs, names is not None, inputs, fills_missing=False), (columns, Intercept())
    )


class Plan(NamedTuple):
    """What each column is. `columns` has no scales yet, and `frame` is X as read, by its names.

    The `wide` categories have more levels than can each be given a weight.
    """

    reader: Table
    columns: Columns
    further: tuple[Term, ...]
    wide: tuple[str, ...]
    frame: pd.DataFrame

    @property
    def width(self) -> int:
        return sum(len(term.names) for term in (self.columns, *self.further))

    def within(self, most: int) -> "Plan":
        """If there are too many features, the wide categories give up their indicators."""
        if self.width <= most:
            return self
        kept = {
            name: levels
            for name, levels in self.columns.categories.items()
            if name not in self.wide
        }
        return self._replace(columns=replace(self.columns, categories=kept))

    def layout(self) -> Layout:
        """Its reader takes a wide category without indicators only once a term uses it."""
        others = (
            *self.columns.categories,
            *(term.column for term in self.further if isinstance(term, PrincipalComponents)),
        )
        others += tuple(self.reader.dates)
        others += tuple(
            key for key in self.reader.keys if key not in (*others, *self.reader.numbers)
        )
        scaled = _scaled(self.columns, self.columns.values(self.frame))
        return Layout(replace(self.reader, others=others), (scaled, *self.further, Intercept()))


def learn_layout(X: Features) -> Layout:
    return _sparse_layout(X) if isinstance(X, sparse.csr_array) else plan_for(X).layout()


def width_for(X: Features, most: int) -> int:
    """How many features a layout would have, without the cost of building them."""
    return X.shape[1] if sparse.issparse(X) else plan_for(X).within(most).width


def _sparse_layout(X: sparse.csr_array) -> Layout:
    """Only scaled, since centring would fill the zeros in."""
    plain = plain_layout(X.shape[1])
    largest = np.abs(ends_of(plain.accept(X))).max(axis=0)
    scale = np.where(largest > 0, largest, 1)
    columns = replace(plain[COLUMNS], scale=scale, ranges=Ranges.around(0 * scale, scale / 2))
    return Layout(Table(columns.numbers, False, columns.numbers), (columns, Intercept()))


def plan_for(
    X: Features,
    offset: str | None = None,
    texts: Sequence[str] = (),
    label_parts: dict[str, str] | None = None,
    time: str | None = None,
    groups: Sequence[str] = (),
    time_column: TimeColumn | None = None,
) -> Plan:
    """`time_column` says how to read the times, where X is only some of the rows that showed it."""
    label_parts = label_parts or {}
    inputs = unique_names(getattr(X, "columns", positional_names(X.shape[1])))
    frame = pd.DataFrame(X, copy=False).set_axis(inputs, axis=1)
    keys = (*filter(None, [time]), *groups)
    time_column = time_column or (TimeColumn.of(frame[time]) if time else None)
    dated = {time_column.name: time_column.order} if time_column and time_column.is_dated else {}
    taken = offset, *texts, *label_parts.values(), *keys, *dated
    unknown = [name for name in inputs if name not in taken]
    numbers = tuple(name for name in unknown if is_numeric(frame[name]))
    others = [name for name in unknown if name not in numbers]
    orders = {name: _date_order(frame[name]) for name in others if holds_dates(frame[name])}
    orders |= dated
    counts = {name: _counts(frame[name]) for name in others if name not in orders}
    categories = {
        name: levels for name, count in counts.items() if (levels := _levels(frame[name], count))
    }
    wide = tuple(name for name, count in counts.items() if _is_wide(count))
    readable = {name: order for name, order in orders.items() if order}
    reader = Table(
        inputs,
        isinstance(X, pd.DataFrame),
        (*numbers, *filter(None, [offset, None if dated else time])),
        positions_stand_in=was_converted(X),
        dates=readable,
        offset=offset,
        last_years={name: last_year_of(frame[name], order) for name, order in readable.items()},
        zones={name: zones_of(frame[name]) for name in readable},
        label_parts=label_parts,
        keys=keys,
        time=time_column,
    )
    frame = pd.DataFrame(reader.read(frame))
    dates = [
        Dates.of(name, frame[name], name == time) for name in reader.dates if frame[name].count()
    ]
    if unknown and not (numbers or categories or dates or wide or offset or texts):
        raise InputError(
            "No column can be used as a feature. If a column holds documents, give that "
            "column alone as X (--text)."
        )
    empty_share = frame[[*numbers, *categories, *reader.dates]].isna().mean()
    missing = tuple(name for name, share in empty_share.items() if 0 < share < 1)
    binary = tuple(name for name, levels in categories.items() if len(levels) == 2)
    unscaled = np.empty(0), np.empty(0), _UNCHECKED
    columns = Columns(numbers, categories, missing, *unscaled, binary, wide)
    components = (PrincipalComponents.of(frame, name) for name in texts)
    return Plan(reader, columns, (*dates, *components), wide, frame)


def leave_out(name: object) -> None:
    warn(
        f"Column {name!r} looks like a row id or free text, so it is left out. If it is text "
        "that matters, name it in text_features= (--text-feature)."
    )


def _date_order(column: pd.Series) -> str | None:
    if (order := order_of(column)) is None:
        warn(
            f"Column {column.name!r} holds dates whose day and month cannot be told apart, such "
            f"as {column.dropna().iloc[0]!r}, so it is left out. {HOW_TO_SETTLE}"
        )
    return order


def _scaled(columns: Columns, values: np.ndarray) -> Columns:
    known = ~np.isnan(values)
    counts = np.maximum(known.sum(axis=0), 1)
    centre = values.sum(axis=0, where=known) / counts
    spread = np.sqrt(((values - centre) ** 2).sum(axis=0, where=known) / counts)
    # A constant column has no spread, and its size is the only hint of its units.
    constant = spread <= 1e-12 * np.abs(centre)
    centre[constant] = np.nan_to_num(np.fmax.reduce(values[:, constant], axis=0))
    scale = np.where(constant, np.where(centre == 0, 1, np.abs(centre)), spread)
    # Other indicators stay unscaled, or a rare level would get a huge prior effect.
    is_scaled = np.isin(columns.sources, (*columns.numbers, *columns.binary))
    is_scaled[len(scale) - len(columns.missing) :] = False
    scale = np.where(is_scaled, scale, 1)
    ranges = Ranges.of(values[:, : len(columns.numbers)])
    return replace(columns, centre=centre, scale=scale, ranges=ranges)


def _counts(column: pd.Series) -> pd.Series:
    counts = column.value_counts()
    return counts.groupby(np.array([category(value) for value in counts.index], object)).sum()


def _is_wide(counts: pd.Series) -> bool:
    return (counts > 1).sum() > MOST_CATEGORIES


def _levels(column: pd.Series, counts: pd.Series) -> tuple[str, ...]:
    """The categories worth a weight: none, if the commonest cover few of the rows."""
    if counts.empty:
        return ()
    fewest = FEWEST_ROWS_SHOWN if _is_wide(counts) else 2  # its levels may well be people
    common = counts[counts >= fewest].sort_values(ascending=False, kind="stable")[:MOST_CATEGORIES]
    if common.sum() < counts.sum() / 2:
        if not _is_wide(counts):
            leave_out(column.name)
        return ()
    looks_numeric = pd.to_numeric(counts.index, errors="coerce").notna()
    if column.dtype != "category" and counts[looks_numeric].sum() > 0.8 * counts.sum():
        warn(
            f"Column {column.name!r} holds numbers stored as text, and is used as categories. "
            "Convert it with pd.to_numeric, or confirm it with .astype('category')."
        )
    return tuple(sorted(common.index))
