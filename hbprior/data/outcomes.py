"""Labels that are numbers, as their family takes them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hbprior.families.family import Family
from hbprior.features.inputs import in_days, is_timedelta
from hbprior.messages import InputError, listing, places

_LARGEST = 1e100


def has_fractions(labels: np.ndarray) -> bool:
    if is_timedelta(labels):
        return True
    if pd.api.types.infer_dtype(labels) not in ("floating", "mixed-integer-float", "decimal"):
        return False
    values = pd.Series(labels).dropna().astype(float)
    return bool((values != values.round()).any())


def as_numbers(
    family: Family, labels: np.ndarray, rows: pd.Index, X: Any, columns: Mapping[str, str]
) -> tuple[np.ndarray, np.ndarray]:
    """y, and which rows have a label. Its further parts are those `columns` of X."""
    names = [columns[part] for part in family.parts]
    if absent := [name for name in names if name not in getattr(X, "columns", ())]:
        raise InputError(
            f"The column {listing(absent)} is part of the label, but is not among the columns. "
            "Labelled rows need it, so add it."
        )
    given = [
        in_days(pd.Series(np.asarray(cells)).replace("", None))
        for cells in (labels, *(X[name] for name in names))
    ]
    has_label = given[0].notna().to_numpy()
    read = (
        pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan) for cells in given
    )
    table = np.where(has_label[:, None], np.column_stack([*read]), 0)
    is_finite = (np.abs(table) < _LARGEST).all(axis=1)
    table[~is_finite] = 0
    y = table if names else table[:, 0]
    finite = "a finite number" + " in each part" * bool(names)
    for what, is_wrong in ({finite: ~is_finite} | family.faults(y)).items():
        if (is_wrong := is_wrong & has_label).any():
            label, *parts = (listing(cells[is_wrong][:1]) for cells in given)
            parts = [f" with {name!r} of {part}" for name, part in zip(names, parts, strict=True)]
            raise InputError(
                f"The label {label}{''.join(parts)}, at {places(rows[is_wrong])}, is not {what}. "
                "Correct it, or leave the label empty."
            )
    return y, has_label


def is_total(y: np.ndarray) -> bool:
    """Whether the last label is the sum of several before it, to the digits that files keep."""
    above = y[:-1][~np.isnan(y[:-1])]
    if np.count_nonzero(above) < 5 or not np.abs(y[-1]) > 2 * np.abs(above).max():
        return False
    return bool(np.isclose(y[-1], above.sum(), rtol=1e-4, atol=0))
