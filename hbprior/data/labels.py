"""Labels and task ids, from whatever sequence a user has them in."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.messages import InputError


def as_column(values: Any, name: str, n_rows: int) -> np.ndarray:
    """Labels or task ids as a flat array, one for each row of X."""
    column = np.asarray(values) if hasattr(values, "__array__") else np.array(values, dtype=object)
    column = column[:, 0] if column.ndim == 2 and column.shape[1] == 1 else column
    if column.shape != (n_rows,):
        raise InputError(
            f"{name} has shape {column.shape}, but X has {n_rows} rows. Give one value a row."
        )
    return column


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weight = as_column(sample_weight, "sample_weight", n_rows).astype(float)
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise InputError("sample_weight must be finite and not negative. Correct it.")
    return weight


class Coded(NamedTuple):
    """Each row's position among the sorted values (-1 for a gap), and those values."""

    codes: np.ndarray
    values: list[Any]


def distinct(column: np.ndarray, name: str, fractions: bool = False) -> Coded:
    try:
        codes, distinct_values = pd.factorize(column)
    except TypeError as error:
        raise InputError(
            f"{name} holds lists or sets. Give each row one value. Only PriorClassifier takes "
            "several tags, as a set for each row."
        ) from error
    values = [_plain(value, name, fractions) for value in distinct_values]
    if "" in values:
        codes = np.where(codes == values.index(""), -1, codes)
    try:
        ordered = sorted(value for value in values if value != "")
    except TypeError as error:
        raise InputError(
            f"{name} mixes text and numbers. Convert it to one type, as with .astype(str)."
        ) from error
    rank = {value: position for position, value in enumerate(ordered)}
    return Coded(np.array([rank.get(value, -1) for value in values] + [-1])[codes], ordered)


def _plain(value: Any, name: str, fractions: bool) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)  # pandas turns a column of integers with gaps into floats
    if not isinstance(value, str | int) and not (fractions and isinstance(value, float)):
        raise InputError(
            f"{name} holds {value!r}. Use strings, integers or booleans, as with .astype(str)."
        )
    return value
