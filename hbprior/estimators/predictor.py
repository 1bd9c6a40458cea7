"""Predicting and saving, which are the same for one task and for many."""

import os
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from hbprior.data.label_checks import row_names
from hbprior.data.labels import as_column
from hbprior.data.outcomes import as_numbers
from hbprior.estimators.deciding import Deciding
from hbprior.features.inputs import as_pandas, in_days
from hbprior.features.table import Table
from hbprior.inference.many import ManyFitted
from hbprior.inference.predictive import Predictive
from hbprior.store import saving


class Predictor(Deciding, BaseEstimator):
    _fitted: Any
    _n_task_columns = 0

    def _take(self, fitted: Any) -> None:
        self._fitted, self.prior_ = fitted, fitted.given_prior.anonymised()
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
        fitted.announce_new_groups(X)
        return fitted, X

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's label.

        Args:
            X: Rows like those given to `fit`.

        Returns:
            For each row, the likeliest class; the mean of a number, a count or an amount; the share
            of successes; or the median of a duration.
        """
        fitted, X = self._ready(X)
        return fitted.predictions(X)

    def predict_interval(self, X: Any, *, level: float = 0.9) -> np.ndarray:
        """A central interval for each row's label, or for its probability of `classes_[1]`.

        For successes it is of the row's true rate, and for an estimate of its true value.

        Args:
            X: Rows like those given to `fit`.
            level: The share of the posterior that the interval holds.

        Returns:
            The two ends, of shape (rows, 2), or (rows, classes, 2) with more than two classes.
        """
        fitted, X = self._ready(X)
        return fitted.intervals(X, level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior, the posterior and the labelled rows. Treat the file like the data.

        Args:
            path: The file to write. One that exists is replaced only once the new one is whole.
        """
        saving.save(self.as_fitted(), path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def _fit_asked(self) -> Any:
        return self.as_fitted()

    def as_fitted(self) -> Any:
        """The fit as a plain value, for the rest of hbprior."""
        check_is_fitted(self)
        return self._fitted


class NumberPredictor(RegressorMixin, Predictor):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², of the labels on the scale of `predict`: for successes, as shares of their trials.

        It takes a censored duration at face value. `hbprior score` has a proper score for those.

        Args:
            X: Rows like those given to `fit`.
            y: Their labels.
            sample_weight: How many rows each row counts as.

        Returns:
            1 for perfect predictions, and 0 for those no better than the labels' mean.
        """
        fit, predicted = self.as_fitted(), self.predict(X)
        if parts := fit.prior.label_parts:
            X = fit.split(X)[0] if isinstance(fit, ManyFitted) else fit.prior.layout.accept(X)
            column, rows = as_column(y, "y", len(predicted)), row_names(y, len(predicted))
            y = fit.family.observed(as_numbers(fit.family, column, rows, X, parts)[0])
        return r2_score(y, predicted, sample_weight=sample_weight)

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """For a duration, each row's chance of no event by each time.

        Args:
            X: Rows like those given to `fit`.
            times: Numbers in the label's units, or timedeltas.

        Returns:
            An array of shape (rows, times).
        """
        fit, X = self._ready(X)
        return fit.survival_curves(X, in_days(times))


class ClassPredictor(ClassifierMixin, Predictor):
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class.

        Args:
            X: Rows like those given to `fit`.

        Returns:
            An array of shape (rows, classes), with columns in the order of `classes_`.
        """
        fit, X = self._ready(X)
        return fit.apply(Predictive.expected, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The natural log of each class's probability.

        Args:
            X: Rows like those given to `fit`.

        Returns:
            An array of shape (rows, classes), with columns in the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of `classes_[1]`; with more classes, a score for each.

        Args:
            X: Rows like those given to `fit`.

        Returns:
            An array of shape (rows,), or (rows, classes) with more than two classes.
        """
        fit, X = self._ready(X)
        logits = fit.apply(Predictive.scores, X)
        return logits[:, 0] if logits.shape[1] == 1 else logits
