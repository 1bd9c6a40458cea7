"""The column of X that says which task each row belongs to."""

from typing import Any

import numpy as np
import pandas as pd

from hbprior.messages import InputError, listing


def split_off(X: Any, column: str | int, text: str | None = None) -> tuple[Any, np.ndarray]:
    """The other columns, or the one of `text`; and each row's task."""
    if not isinstance(X, pd.DataFrame):
        X = np.asarray(X)
        if X.ndim != 2 or not isinstance(column, int) or not -X.shape[1] <= column < X.shape[1]:
            raise InputError(
                f"X has no column {column!r} to tell the tasks apart. Give a DataFrame, or for an "
                "array the column's position."
            )
        return np.delete(X, column, axis=1), X[:, column]
    if (names := [*map(str, X.columns)]).count(str(column)) != 1:
        raise InputError(
            f"X needs one column {column!r} to tell the tasks apart, and has {listing(names, 20)}. "
            "Add it, or name the right one with task=."
        )
    name = X.columns[names.index(str(column))]
    rest = X.drop(columns=name)
    if text is None:
        return rest, X[name].to_numpy()
    if text not in rest and rest.shape[1] != 1:
        raise InputError(f"The prior is for text. Give the documents in a column {text!r}.")
    return rest[text] if text in rest else rest.iloc[:, 0], X[name].to_numpy()
