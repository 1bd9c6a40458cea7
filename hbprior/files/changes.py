"""Rows as they would be after the changes that a user typed, as COL=VALUE or COL=FACTOR."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from hbprior.features.blocks import Groups
from hbprior.features.columns import COLUMNS
from hbprior.features.levels import Levels
from hbprior.features.table import Table
from hbprior.inference.many import NONE, ManyFitted
from hbprior.inference.predictive import Fit
from hbprior.messages import InputError, listing, silenced
from hbprior.spelling import name_key, value_key


def with_values(fit: Fit, X: Any, typed: Sequence[str]) -> pd.DataFrame:
    changes = _by_column(fit, X, typed, "--set", "COL=VALUE")
    return X.assign(**{name: _value(fit, name, text) for name, text in changes.items()})


def scaled(fit: Fit, X: Any, typed: Sequence[str]) -> pd.DataFrame:
    changes = _by_column(fit, X, typed, "--scale", "COL=FACTOR")
    for name in changes:
        if not _holds_numbers(fit, name):
            raise InputError(
                f"--scale multiplies numbers, and to this model {name!r} holds none. Use --set."
            )
        if name not in X:
            raise InputError(f"The rows have no column {name!r} to scale. Add it, or use --set.")
    return X.assign(**{name: X[name] * _number(name, text) for name, text in changes.items()})


def _by_column(fit: Fit, X: Any, typed: Sequence[str], flag: str, form: str) -> dict[str, str]:
    """What was typed for each column, under the model's spelling of its name."""
    used, changes = _columns_used(fit, X), {}
    by_key = {name_key(name): name for name in used}
    for change in typed:
        column, _, text = change.partition("=")
        if not text.strip():
            raise InputError(
                f"{flag} takes {form}, and was given {change!r}. Add the part after =."
            )
        if (name := column if column in used else by_key.get(name_key(column))) is None:
            raise InputError(
                f"The model predicts from no column {column!r}. Choose from {listing(used, 20)}."
            )
        if name in changes:
            raise InputError(f"{flag} names {name!r} twice. Give it once.")
        changes[name] = text.strip()
    return changes


def _columns_used(fit: Fit, X: Any) -> list[str]:
    reader, task = fit.prior.layout.reader, [str(fit.column)] if isinstance(fit, ManyFitted) else []
    if isinstance(reader, Table):
        parts = fit.prior.label_parts.values()
        return [
            *(name for name in reader.columns or X.columns if name not in (*parts, *task)),
            *task,
        ]
    if not task:
        raise InputError("This model reads only text, so it has no column to change.")
    return task


def _is_task(fit: Fit, name: str) -> bool:
    return isinstance(fit, ManyFitted) and name == str(fit.column)


def _holds_numbers(fit: Fit, name: str) -> bool:
    table: Any = fit.prior.layout.reader
    return not _is_task(fit, name) and (name in table.numbers or not table.by_name)


def _value(fit: Any, name: str, text: str) -> Any:
    """A value that the model would silently take as average is refused."""
    if _is_task(fit, name):
        if (position := fit.positions([text])[0]) == NONE:
            raise InputError(f"The model has no task {text!r}. Choose from {listing(fit.names)}.")
        return fit.names.iloc[position]
    if _holds_numbers(fit, name):
        return _number(name, text)
    if name in (table := fit.prior.layout.reader).dates:
        with silenced():
            date = table.with_dates(pd.DataFrame({name: [text]}))[name].iloc[0]
        if pd.isna(date):
            raise InputError(f"{name!r} holds dates, and {text!r} is not one. Write it year first.")
        return date
    if (levels := _levels(fit, name)) and value_key(text) not in map(value_key, levels):
        raise InputError(f"The model knows no {name} {text!r}. Choose from {listing(levels)}.")
    return text


def _number(name: str, text: str) -> float:
    with suppress(ValueError):
        if np.isfinite(number := float(text)):
            return number
    raise InputError(f"{name!r} takes a number, and {text!r} is not one. Write it as in 1.1.")


def _levels(fit: Fit, name: str) -> Collection[str]:
    """Of a category or a kind of group. Free text has none."""
    prior = fit.prior_of(NONE) if isinstance(fit, ManyFitted) else fit.prior
    layout, blocks = prior.layout, prior.random_effects.every_block if prior.random_effects else ()
    levels = [*layout[COLUMNS].categories.get(name, ())] if COLUMNS in layout else []
    for part in (*layout.terms, *blocks):
        if isinstance(part, Levels | Groups) and part.column == name:
            levels += part.levels
    return dict.fromkeys(levels)
