"""The interface between a user's rows and the solver's matrix."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from hbprior.model.covariance import Matrix, scale_columns, side_by_side
from hbprior.terms.inputs import Features

INTERCEPT = "(intercept)"


class Encoding(ABC):
    kind: ClassVar[str]

    @property
    @abstractmethod
    def names(self) -> Sequence[str]:
        """The encoded columns, without the intercept."""

    @abstractmethod
    def accept(self, X: Any) -> Features:
        """Check a user's X, say how it differs from what was learned, and make it encodable."""

    @abstractmethod
    def encode(self, X: Features) -> Matrix:
        """The design matrix of accepted rows. Its last column is the intercept's."""

    @abstractmethod
    def verify(self) -> None:
        """Raise if this encoding, just read from a file, cannot be used here."""

    def in_own_units(self, weights: np.ndarray) -> np.ndarray:
        """Columns of weights, restated for the unscaled input."""
        return weights

    @property
    def scales(self) -> np.ndarray:
        """How many of its own units make one encoded unit, for each named column."""
        return np.ones(len(self.names))

    def readable(self, weights: np.ndarray) -> pd.DataFrame:
        """Columns of weights in their own units, those that move predictions most first."""
        return ranked_weights(self.names, weights[:-1], self.scales)

    def contributions(self, X: Features, weights: np.ndarray) -> tuple[Matrix, Sequence[str]]:
        """Split each row's logit into named terms. The split is linear in `weights`."""
        return scale_columns(self.encode(X), weights), [*self.names, INTERCEPT]

    @property
    def columns(self) -> tuple[str, ...]:
        """The table columns that are read by name."""
        return ()

    @property
    def text_columns(self) -> tuple[str, ...]:
        """Those of `columns` that hold categories and must not be parsed as numbers."""
        return ()


def ranked_weights(names: Sequence[str], weights: np.ndarray, scales: np.ndarray) -> pd.DataFrame:
    """`toward` is the position of each weight's column."""
    feature, toward = np.divmod(
        np.argsort(-np.abs(weights).ravel(), kind="stable"), weights.shape[1]
    )
    table = {"feature": np.array(names, dtype=object)[feature], "toward": toward}
    return pd.DataFrame(table | {"weight": weights[feature, toward] / scales[feature]})


def with_intercept(*blocks: Matrix) -> Matrix:
    return side_by_side(*blocks, np.ones((blocks[0].shape[0], 1)))
