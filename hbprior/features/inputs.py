"""A user's X as `Features`. A Series is always text: one document in each row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.latent.rows import Features
from hbprior.messages import InputError, listing, warn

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
        return in_days(array).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"X holds values that are not numbers ({error}). Give a DataFrame for a table with "
            "categories, or a flat list for documents."
        ) from error


def as_pandas(X: Any) -> Any:
    """An Arrow or Polars table, or a list of dicts, as a DataFrame. Anything else stays itself."""
    if isinstance(X, pd.DataFrame | pd.Series | np.ndarray):
        return X

    import narwhals.stable.v2 as narwhals

    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        frame = pd.DataFrame(list(X))
    elif narwhals.dependencies.is_into_dataframe(X):
        frame = narwhals.from_native(X, eager_only=True).to_pandas()
    elif hasattr(X, "num_columns") and hasattr(X, "to_pandas"):  # Arrow's RecordBatch
        frame = X.to_pandas()
    else:
        return X
    frame.attrs[_CONVERTED] = True
    return frame


def is_timedelta(values: Any) -> bool:
    is_list = isinstance(values, pd.Series | pd.Index | np.ndarray | list | tuple)
    return is_list and pd.api.types.infer_dtype(values) in ("timedelta", "timedelta64")


def in_days(values: Any) -> Any:
    """Timedeltas as numbers, whatever their resolution. Anything else stays itself."""
    if isinstance(values, pd.DataFrame):
        could_be = any(dtype.kind in "mO" for dtype in values.dtypes)
        return values.apply(in_days) if could_be else values
    if not is_timedelta(values):
        return values
    days = np.asarray(pd.to_timedelta(np.ravel(values)) / pd.Timedelta(days=1))
    if isinstance(values, pd.Series):
        return pd.Series(days, values.index, name=values.name)
    return days.reshape(np.shape(values))


def was_converted(X: Features) -> bool:
    return isinstance(X, pd.DataFrame) and _CONVERTED in X.attrs


def named_by_position(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Give `frame` these names, if it has as many columns and none of its own names disagrees."""
    given = list(frame.columns)
    if len(given) != len(names) or given == list(names):
        return frame
    if any(label != name and label in names for label, name in zip(given, names, strict=True)):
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
