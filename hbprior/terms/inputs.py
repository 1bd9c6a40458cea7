"""The forms that X may take, and the few things done to all of them alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import narwhals.stable.v2 as narwhals
import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.messages import InputError, listing, warn

# A Series is always text: one document in each row.
Features: TypeAlias = pd.DataFrame | np.ndarray | sparse.csr_array | pd.Series

_CHUNK_ROWS = 8192
_CONVERTED = "hbprior converted"


def as_features(X: Any) -> Features:
    if isinstance(X := as_pandas(X), pd.DataFrame):
        return X
    if sparse.issparse(X):
        return sparse.csr_array(X, dtype=float)
    if isinstance(X, str | bytes) or not hasattr(X, "__len__"):
        raise InputError(
            f"X is a single {type(X).__name__}. Give a DataFrame, a 2-D array, a sparse matrix "
            "or a list of documents."
        )
    array = np.asarray(X) if hasattr(X, "__array__") else np.array(X, dtype=object)
    if array.ndim == 1:
        return as_documents(array, getattr(X, "name", None))
    if array.ndim != 2:
        raise InputError(f"X has {array.ndim} dimensions. Give it one row for each example.")
    try:
        return array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"X holds values that are not numbers ({error}). Give a DataFrame for a table with "
            "categories, or a flat list for documents."
        ) from error


def as_pandas(X: Any) -> Any:
    """An Arrow or Polars table, or a list of dicts, as a DataFrame. Anything else stays itself."""
    if isinstance(X, pd.DataFrame | pd.Series | np.ndarray):
        return X
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        frame = pd.DataFrame(list(X))
    elif narwhals.dependencies.is_into_dataframe(X):
        frame = narwhals.from_native(X, eager_only=True).to_pandas()
    else:
        return X
    frame.attrs[_CONVERTED] = True
    return frame


def was_converted(X: Features) -> bool:
    return isinstance(X, pd.DataFrame) and _CONVERTED in X.attrs


def named_by_position(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Give `frame` these names, if it has as many columns and none of its own names disagrees.

    The first release matched Arrow and Polars tables by position, so programs may rely on that.
    """
    given = list(frame.columns)
    if len(given) != len(names) or given == list(names):
        return frame
    if any(own != name and own in names for own, name in zip(given, names, strict=True)):
        return frame
    warn(
        f"The columns {listing(given)} are matched by position to {listing(names)}. Rename them "
        "to match."
    )
    return frame.set_axis(names, axis=1)


def as_documents(values: Any, name: Any = None) -> pd.Series:
    documents = pd.Series(np.asarray(values, dtype=object), dtype=object, name=name)
    documents = documents.where(documents.notna(), "")
    if pd.api.types.infer_dtype(documents) not in ("string", "empty"):
        raise InputError(
            "X is one-dimensional, so it is read as documents, but not all of its values are "
            "strings. Reshape your data to rows × columns, as with X.reshape(-1, 1)."
        )
    return documents


def is_text(X: Features) -> bool:
    return isinstance(X, pd.Series)


def take(X: Features, rows: np.ndarray | slice) -> Features:
    return X.iloc[rows] if isinstance(X, pd.DataFrame | pd.Series) else X[rows]


def chunks(X: Features) -> Iterator[Features]:
    """X a few thousand rows at a time, so that its encoding is never held whole."""
    if X.shape[0] <= _CHUNK_ROWS:
        yield X
        return
    for start in range(0, X.shape[0], _CHUNK_ROWS):
        yield take(X, slice(start, start + _CHUNK_ROWS))


def as_column(values: Any, name: str, n_rows: int) -> np.ndarray:
    """Labels or task ids as a flat array, one for each row of X."""
    column = np.asarray(values) if hasattr(values, "__array__") else np.array(values, dtype=object)
    column = column[:, 0] if column.ndim == 2 and column.shape[1] == 1 else column
    if column.shape != (n_rows,):
        raise InputError(
            f"{name} has shape {column.shape}, but X has {n_rows} rows. Give one value a row."
        )
    return column


def distinct(column: np.ndarray, name: str) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the sorted values (-1 for a gap), and those values."""
    codes, found = pd.factorize(column)
    values = [_plain(value, name) for value in found]
    if "" in values:
        codes = np.where(codes == values.index(""), -1, codes)
    try:
        ordered = sorted(value for value in values if value != "")
    except TypeError as error:
        raise InputError(
            f"{name} mixes text and numbers. Convert it to one type, as with .astype(str)."
        ) from error
    rank = {value: position for position, value in enumerate(ordered)}
    return np.array([rank.get(value, -1) for value in values] + [-1])[codes], ordered


def _plain(value: Any, name: str) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)  # pandas turns a column of integers with gaps into floats
    if not isinstance(value, str | int):
        raise InputError(
            f"{name} holds {value!r}. Use strings, integers or booleans, as with .astype(str)."
        )
    return value
