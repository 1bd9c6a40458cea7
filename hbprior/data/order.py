"""When each row happened."""

from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.labels import as_column
from hbprior.features.time_column import TimeColumn
from hbprior.latent.rows import Features
from hbprior.messages import InputError, listing, silenced


def ranks_in_time(order: Any, X: Features, is_needed: np.ndarray) -> np.ndarray:
    """`order` is a column of X, or a number, date or period for each row. Ties stay as given."""
    if isinstance(order, str):
        if not isinstance(X, pd.DataFrame) or order not in X:
            raise InputError(
                f"X has no column {order!r}. Give order a column's name, or its values."
            )
        order = X[order]
    given = pd.Series(as_column(order, "order", X.shape[0]), name="order").infer_objects()
    times = given if given.dtype.kind in "biuf" else _as_times(given)
    if len(unread := given[times.isna() & is_needed]):
        raise InputError(
            f"The order is {listing(unread, 1)} at data row {unread.index[0] + 1}. Give every "
            "labelled row a number, a date or a period."
        )
    return times.rank(method="first").to_numpy()


def _as_times(cells: pd.Series) -> pd.Series:
    with silenced():  # as months or as weeks, they come in the same order
        column = TimeColumn.of(cells)
    return column.read(cells)
