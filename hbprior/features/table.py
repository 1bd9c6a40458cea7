"""The reader of tables: it matches a user's columns to those that were learned."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.features.date_spellings import (
    HOW_TO_SETTLE,
    UNKNOWN,
    UNSTATED_LAST_YEAR,
    as_dates,
    order_of,
    zones_of,
)
from hbprior.features.inputs import as_features, named_by_position, was_converted
from hbprior.features.kinds import TABLE, kind_of
from hbprior.features.time_column import TimeColumn
from hbprior.latent.rows import Features
from hbprior.latent.term import Reader
from hbprior.matrices import as_dense
from hbprior.messages import InputError, listing, warn


@dataclass(frozen=True, eq=False)
class Table(Reader):
    """Of the old tasks' `inputs`, the terms use `numbers` as numbers and `others` as they are.

    Unless it `fills_missing`, a gap is refused and an absent column is zero. Where
    `positions_stand_in`, columns with unknown names are matched by position. `dates` are among the
    `others`, each with the order of day and month that the old tasks had, the last year that
    two digits can stand for, and the time zones that were stated. `offset` is a number.
    `label_parts` names the column for each further part of the label. Those are never features.
    """

    inputs: tuple[str, ...]
    by_name: bool
    numbers: tuple[str, ...]
    others: tuple[str, ...] = ()
    fills_missing: bool = True
    positions_stand_in: bool = False
    dates: dict[str, str] = field(default_factory=dict)
    offset: str | None = None
    last_years: dict[str, int] = field(default_factory=dict)
    zones: dict[str, tuple[str, ...]] = field(default_factory=dict)
    label_parts: dict[str, str] = field(default_factory=dict)
    keys: tuple[str, ...] = ()  # the columns of times and of groups
    time: TimeColumn | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that are read by name."""
        return (*self.numbers, *self.others) if self.by_name else ()

    @property
    def width(self) -> int:
        return len(self.inputs)

    def check_order(self, X: Any, fitted_on: Sequence[str]) -> None:
        """Warn if X will match by position, and its order may not be that of a fit's own frame."""
        if self.by_name == isinstance(X, pd.DataFrame) or not all(fitted_on):
            return
        other = self.inputs if self.by_name else [*map(str, X.columns)]
        shared = {*fitted_on} & {*other}
        fitted_order = [name for name in fitted_on if name in shared]
        if fitted_order == [name for name in other if name in shared]:
            return
        whose, remedy = (
            ("X has no names, so it is read in the prior's", "Give X as a DataFrame")
            if self.by_name
            else ("the prior has no names, so X is read in its own", "Put X in the first order")
        )
        warn(
            f"The model was fitted on the columns {listing(fitted_on)}, but {whose} order: "
            f"{listing(other)}. {remedy}."
        )

    def accept(self, X: Any) -> Features:
        X = as_features(X)
        if kind_of(X) != TABLE:
            raise InputError(
                "This prior was learned on a table, but X is a flat list. Give rows with the "
                f"columns {listing(self.inputs)}."
            )
        if isinstance(X, pd.DataFrame) and self.by_name:
            names = unique_names(given := X.columns.tolist())
            frame = X if names == tuple(given) else X.set_axis(names, axis=1)
            return self.with_dates(self._by_name(frame))
        if X.shape[1] != len(self.inputs):
            raise InputError(
                f"X has {X.shape[1]} features, but the prior expects {len(self.inputs)}. Columns "
                "without names match by position, so give them all, in their old order."
            )
        if isinstance(X, pd.DataFrame):
            return X.set_axis(self.inputs, axis=1)
        keys = (*self.keys, self.time.name) if self.time else self.keys
        if len({*self.numbers, *keys}) + len(self.label_parts) < len(self.inputs):
            raise InputError("This prior has columns that are not numbers. Give X as a DataFrame.")
        is_named = self.offset or self.label_parts or keys
        return self.with_dates(pd.DataFrame(as_dense(X), columns=self.inputs)) if is_named else X

    def _by_name(self, frame: pd.DataFrame) -> pd.DataFrame:
        if (self.positions_stand_in or was_converted(frame)) and self.numbers == self.inputs:
            frame = named_by_position(frame, self.inputs)
        given = dict.fromkeys(frame.columns.tolist())
        absent = [name for name in self.columns if name not in given]
        if absent and len(absent) == len(self.columns):
            raise InputError(
                f"None of the prior's columns ({listing(absent)}) is among these rows' "
                f"({listing(frame.columns)}). Rename the columns to match."
            )
        if absent := [name for name in absent if name != self.offset]:
            stand_in = "the old tasks' average" if self.fills_missing else "zero"
            warn(f"Missing columns are taken to be {stand_in}: {listing(absent)}.")
        if new := [name for name in given if name not in self._known]:
            warn(f"Columns that the prior does not know are ignored: {listing(new)}.")
        return frame

    def with_dates(self, frame: pd.DataFrame, whole: pd.DataFrame | None = None) -> pd.DataFrame:
        """If `frame` is a part, the order of day and month is that of the `whole`."""
        if (time := self.time) and not time.is_dated and time.name in frame:
            time.check(frame[time.name])
        for name in (name for name in self.dates if name in frame):
            cells = frame[name]
            self._check_zones(cells)
            dates = self._as_dates(cells, self._order_of(cells if whole is None else whole[name]))
            if time and name == time.name:
                time.check(cells, dates)
            elif len(unread := cells[cells.notna() & dates.isna()]):
                warn(
                    f"Column {name!r} has cells that are not plainly dates, taken to be average: "
                    f"{listing(unread.unique(), 3)}. {HOW_TO_SETTLE}"
                )
            frame = frame.assign(**{name: dates})
        return frame

    def _as_dates(self, cells: pd.Series, order: str) -> pd.Series:
        read = self.time.dates if self.time and cells.name == self.time.name else as_dates
        return read(cells, order, self.last_years.get(cells.name, UNSTATED_LAST_YEAR))

    def _order_of(self, cells: pd.Series) -> str:
        learned, shown = self.dates[cells.name], order_of(cells)
        if shown is None or shown == UNKNOWN:
            return learned
        if learned not in (shown, UNKNOWN):
            warn(
                f"Column {cells.name!r} has the {shown}, but the old tasks had the {learned}. "
                f"These rows are read with the {shown}. {HOW_TO_SETTLE}"
            )
        return shown

    def _check_zones(self, cells: pd.Series) -> None:
        """One named zone has several offsets in a year."""
        if (learned := self.zones.get(cells.name)) is None:
            return
        zones = set(zones_of(cells))
        names = {zone for zone in zones if not zone.startswith("UTC")}
        if not (zones - names <= set(learned) or names & set(learned)):
            warn(
                f"Column {cells.name!r} is in the time zone {listing(sorted(zones))}, but the old "
                f"tasks had {listing(learned) or 'none'}. Times are read by the clock as written. "
                "If the places are the same, convert them, as with .dt.tz_convert."
            )

    def read(self, X: Features) -> Features:
        """The old tasks' own rows come here without being accepted."""
        unread = [name for name in self.dates if name in X and X[name].dtype != "datetime64[us]"]
        if not unread or not isinstance(X, pd.DataFrame):
            return X
        return X.assign(**{name: self._as_dates(X[name], self.dates[name]) for name in unread})

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.inputs)

    def specimen(self) -> Features:
        if self.numbers == self.inputs and not (self.offset or self.keys):
            return sparse.csr_array((1, len(self.inputs)))
        return pd.DataFrame(np.zeros((1, len(self.numbers))), columns=self.numbers)


def positional_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(width))


def unique_names(columns: Sequence[Any]) -> tuple[str, ...]:
    names = tuple(map(str, columns))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns are named {listing(repeated)}. Rename or drop one.")
    return names
