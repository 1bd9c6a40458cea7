"""What kind of label a task has: classes, a number or a count."""

from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.label_checks import places
from hbprior.messages import InputError, listing
from hbprior.model.families.count import Count
from hbprior.model.families.number import Number
from hbprior.model.family import Family
from hbprior.terms.inputs import in_days, is_timedelta

AUTO, CLASSES = "auto", "classes"
NUMERIC: dict[str, Family] = {each.outcome: each for each in (Number(), Count())}
_LARGEST = 1e100


def check_outcome(outcome: str) -> None:
    if outcome not in (choices := [AUTO, CLASSES, *NUMERIC]):
        raise InputError(f"outcome is {outcome!r}. Choose from {listing(choices)}.")


def has_fractions(labels: np.ndarray) -> bool:
    if is_timedelta(labels):
        return True
    if pd.api.types.infer_dtype(labels) not in ("floating", "mixed-integer-float", "decimal"):
        return False
    values = pd.Series(labels).dropna().astype(float)
    return bool((values != values.round()).any())


def as_numbers(labels: np.ndarray, outcome: str, rows: pd.Index) -> np.ndarray:
    """With NaN where a row has no label."""
    given = in_days(pd.Series(labels).replace("", None))
    y = pd.to_numeric(given, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    faults: dict[str, Any] = {"a finite number": ~(np.abs(y) < _LARGEST)}
    if outcome == Count.outcome:
        faults["a count (for other numbers, use the outcome 'number')"] = (y < 0) | (y != y.round())
    for what, is_wrong in faults.items():
        if (is_wrong := is_wrong & given.notna().to_numpy()).any():
            raise InputError(
                f"The label {listing(given[is_wrong], 1)}, at {places(rows[is_wrong])}, is not "
                f"{what}. Correct it, or leave it empty."
            )
    return np.where(given.notna(), y, np.nan)  # NaT is stored as a huge integer


def is_total(y: np.ndarray) -> bool:
    """Whether the last label is the sum of several before it, to the digits that files keep."""
    above = y[:-1][~np.isnan(y[:-1])]
    if np.count_nonzero(above) < 5 or not np.abs(y[-1]) > 2 * np.abs(above).max():
        return False
    return bool(np.isclose(y[-1], above.sum(), rtol=1e-4, atol=0))
