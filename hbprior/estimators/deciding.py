"""The questions that priors and estimators alike can be asked about many rows at once."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hbprior.features.inputs import as_pandas
from hbprior.features.table import Table
from hbprior.inference.many import ManyFitted
from hbprior.inference.predictive import Fit
from hbprior.messages import InputError, listing
from hbprior.summaries import decisions

Keys = Hashable | Sequence[Hashable] | None


class Deciding(ABC):
    @property
    @abstractmethod
    def _fit_asked(self) -> Fit: ...

    def _ready(self, X: Any) -> tuple[Any, Any]:
        fit, X = self._fit_asked, as_pandas(X)
        fit.announce_new_groups(X)
        return fit, X

    def draws(
        self, X: Any, *, n: int = 1000, of: str = "label", random_state: int | None = 0
    ) -> np.ndarray:
        """Draws from the posterior, joint over the rows, for any question of your own.

        Args:
            X: The rows. Each task that the model has not seen is a task of its own.
            n: How many draws.
            of: "label" for labels still to come, or "mean" for their expected values. Successes are
                then counted among each row's trials, or given as a share.
            random_state: The same seed gives the same draws.

        Returns:
            An array of shape (n, rows). The mean of two classes is the probability of
            `classes_[1]`. With more classes it has a last axis of them, as anything about tags has.
        """
        return decisions.draws(*self._ready(X), n, of, np.random.default_rng(random_state))

    def totals(
        self, X: Any, *, by: Keys = None, level: float = 0.9, random_state: int | None = 0
    ) -> pd.DataFrame:
        """The sum of the labels to come, with an interval that allows for what the rows share.

        Args:
            X: The rows.
            by: One or more columns of X, which need not be features, to add up within.
            level: The share of the posterior that each interval holds.
            random_state: The seed of the draws.

        Returns:
            A line for each group, with its `total` from `low` to `high`. For classes there is a
            line for each `class`, and the total is a count of rows.
        """
        X, keys = _without_keys(self._fit_asked, X, by)
        return decisions.totals(*self._ready(X), keys, level, np.random.default_rng(random_state))

    def compare(
        self,
        X: Any,
        other: Any,
        *,
        by: Keys = None,
        level: float = 0.9,
        random_state: int | None = 0,
    ) -> pd.DataFrame:
        """The mean expected label of the `other` rows, less that of X. It is a cause's effect only
        if the old rows could show one.

        Args:
            X: The rows as they are, or one arm's.
            other: The same rows changed, or any others.
            by: One or more columns of both, which need not be features, to compare within.
            level: The share of the posterior that each interval holds.
            random_state: The seed of the draws.

        Returns:
            A line for each group, with the `difference` from `low` to `high`, and `p_greater`, the
            probability that it is above zero. For two classes it is in the probability of
            `classes_[1]`, and for more there is a line for each `class`.
        """
        X, keys = _without_keys(self._fit_asked, X, by)
        other, other_keys = _without_keys(self._fit_asked, other, by)
        (fit, X), (_, other) = self._ready(X), self._ready(other)
        rng = np.random.default_rng(random_state)
        return decisions.compare(fit, (X, other), (keys, other_keys), level, rng)


def _without_keys(fit: Fit, X: Any, by: Keys) -> tuple[Any, pd.DataFrame]:
    """X less the columns that are only there to group by, and all those that are grouped by."""
    X = as_pandas(X)
    keys = by if isinstance(by, list | tuple | pd.Index) else [by]
    names = [name for name in dict.fromkeys(keys) if name is not None]
    if not names:
        return X, pd.DataFrame(index=range(X.shape[0] if hasattr(X, "shape") else len(X)))

    frame = pd.DataFrame(X) if isinstance(X, np.ndarray) else X
    columns = frame.columns if isinstance(frame, pd.DataFrame) else ()
    if lacking := [name for name in names if name not in columns]:
        raise InputError(
            f"by names {listing(lacking)}, which X lacks. Give a DataFrame with those columns."
        )
    if frame is not X:
        return X, frame[names]

    reader, is_many = fit.prior.layout.reader, isinstance(fit, ManyFitted)
    used = {*getattr(reader, "inputs", ()), *fit.schema.columns, fit.schema.text_column}
    used |= {str(fit.column)} if isinstance(fit, ManyFitted) else set()
    rest = frame.drop(columns=[name for name in names if str(name) not in used])
    is_one_text = not (is_many or isinstance(reader, Table)) and rest.shape[1] == 1
    return rest.iloc[:, 0] if is_one_text else rest, frame[names]
