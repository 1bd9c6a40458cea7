"""Predicting and saving, which are the same for one task and for many."""

import os
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from hbprior.model.predictive import Predictive
from hbprior.store import saving
from hbprior.terms.inputs import as_pandas
from hbprior.terms.table import Table


class Predictor(BaseEstimator):
    _fitted: Any
    _n_task_columns = 0

    def _take(self, fitted: Any) -> None:
        self._fitted, self.prior_ = fitted, fitted.prior
        for stale in ("feature_names_in_", "n_features_in_"):
            self.__dict__.pop(stale, None)
        columns, reader = fitted.schema.columns, fitted.prior.layout.reader
        if columns and all(columns):
            self.feature_names_in_ = np.array(columns, dtype=object)
        if columns or hasattr(reader, "width"):
            self.n_features_in_ = len(columns) or reader.width + self._n_task_columns

    def _ready(self, X: Any) -> tuple[Any, Any]:
        fitted, X = self.as_fitted(), as_pandas(X)
        if isinstance(reader := fitted.prior.layout.reader, Table):
            reader.check_order(X, fitted.schema.columns)
        return fitted, X

    def predict(self, X: Any) -> np.ndarray:
        fitted, X = self._ready(X)
        return fitted.predictions(X)

    def predict_interval(self, X: Any, *, level: float = 0.9) -> np.ndarray:
        """A central interval for each row's label, or for its probability of `classes_[1]`.

        The shape is (rows, 2), or (rows, classes, 2) with more than two classes.
        """
        fitted, X = self._ready(X)
        return fitted.intervals(X, level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior, the posterior and the labelled rows. Treat the file like the data."""
        saving.save(self.as_fitted(), path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def as_fitted(self) -> Any:
        """The fit as a plain value, for the rest of hbprior."""
        check_is_fitted(self)
        return self._fitted


class ClassPredictor(ClassifierMixin, Predictor):
    def predict_proba(self, X: Any) -> np.ndarray:
        fit, X = self._ready(X)
        return fit.apply(Predictive.expected, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of `classes_[1]`; with more classes, a score for each."""
        fit, X = self._ready(X)
        logits = fit.apply(Predictive.scores, X)
        return logits[:, 0] if logits.shape[1] == 1 else logits
