"""The forms that accepted rows take."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

Features: TypeAlias = pd.DataFrame | np.ndarray | sparse.csr_array | pd.Series

ROWS_AT_ONCE = 8192


def take(X: Features, rows: np.ndarray | slice) -> Features:
    return X.iloc[rows] if isinstance(X, pd.DataFrame | pd.Series) else X[rows]


def chunks(X: Features, size: int = ROWS_AT_ONCE) -> Iterator[Features]:
    """X a few thousand rows at a time, so that its encoding is never held whole."""
    if X.shape[0] <= size:
        yield X
        return
    for start in range(0, X.shape[0], size):
        yield take(X, slice(start, start + size))


def joined(first: Features, second: Features) -> Features:
    if isinstance(first, np.ndarray):
        return np.vstack([first, second])
    return pd.concat([first, second], ignore_index=True)
