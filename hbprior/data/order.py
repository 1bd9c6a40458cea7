"""When each row happened."""

from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.labels import as_column
from hbprior.features.date_spellings import (
    HOW_TO_SETTLE,
    as_dates,
    holds_dates,
    last_year_of,
    order_of,
)
from hbprior.latent.rows import Features
from hbprior.messages import InputError, listing


def ranks_in_time(order: Any, X: Features, is_needed: np.ndarray) -> np.ndarray:
    """`order` is a column of X, or one number or date for each row. Ties stay as given."""
    if isinstance(order, str):
        if not isinstance(X, pd.DataFrame) or order not in X:
            raise InputError(
                f"X has no column {order!r}. Give order a column's name, or its values."
            )
        order = X[order]
    given = pd.Series(as_column(order, "order", X.shape[0])).infer_objects()
    if not holds_dates(given):
        times = pd.to_numeric(given, errors="coerce")
    elif day_or_month := order_of(given):
        times = as_dates(given, day_or_month, last_year_of(given, day_or_month))
    else:
        raise InputError(f"The order's day and month cannot be told apart. {HOW_TO_SETTLE}")
    if len(unread := given[times.isna() & is_needed]):
        raise InputError(
            f"The order is {listing(unread, 1)} at data row {unread.index[0] + 1}. Give every "
            "labelled row a number or a date."
        )
    return times.rank(method="first").to_numpy()
