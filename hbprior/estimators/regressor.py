"""The scikit-learn regressor that fits a new task's numeric labels under a Prior."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from hbprior.data.label_checks import row_names
from hbprior.data.outcomes import as_numbers
from hbprior.estimators.estimator import PriorEstimator, with_column_names
from hbprior.estimators.predictor import NumberPredictor
from hbprior.estimators.prior import Prior
from hbprior.families.family import Family
from hbprior.families.number import Number
from hbprior.features.table_layout import plain_layout
from hbprior.inference.fitted import Fitted, Hints
from hbprior.inference.labelled import Given, Labelled
from hbprior.latent import prior as parts
from hbprior.latent.belief import Ridge
from hbprior.latent.prior import Origin, Schema
from hbprior.latent.rows import Features
from hbprior.messages import places, warn

_FREE = 1e10  # an intercept's variance, in units of the noise


class PriorRegressor(NumberPredictor, PriorEstimator):
    """Regression under a learned prior, for a task with few labels.

    Args:
        prior: A `Prior` for any outcome but classes. Without one, this is ridge regression (α = 1).

    Attributes:
        coef_, intercept_: The weights in the columns' own units, on the score: the log of a count,
            an amount or a hazard, or the log odds of a success.
        feature_names_, feature_names_in_, n_features_in_: As in `PriorClassifier`.
        prior_, converged_, log_evidence_, conflict_: As in `PriorClassifier`.

    Examples:
        >>> import hbprior
        >>> prior = hbprior.GaussianPrior(mean=[2.0], covariance=0.01)  # a slope near 2
        >>> model = hbprior.PriorRegressor(prior).fit([[0], [1], [2]], [1.2, 2.9, 5.1])
        >>> model.predict([[10]]).round().tolist()
        [21.0]
    """

    def __init__(self, prior: Prior | None = None) -> None:
        self.prior = prior

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the rows that have a label.

        Args:
            X: A table with the prior's columns, and any that are part of its label.
            y: Each row's label, or None or NaN. A timedelta is counted in days.
            sample_weight: How many rows each row counts as.

        Returns:
            This estimator, fitted.
        """
        prior, *accepted = self._prior_and_rows(X, y, sample_weight)
        if prior.is_stated:
            prior = replace(Prior.of(prior), family=Number())
        given = given_numbers(prior, y, *accepted)
        self._start(prior, prior.family, with_column_names(prior.schema, X, y), given)
        return self._naming_outliers(given, y)

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, replace: bool = False
    ) -> Self:
        """Add labels. The result is that of one `fit` on all the rows given so far.

        Args:
            X: The new rows only.
            y: Each one's label, or None or NaN.
            sample_weight: How many rows each row counts as.
            replace: With `time`, the labelled rows take the place of all those held for the same
                time.

        Returns:
            This estimator, fitted.
        """
        if not hasattr(self, "_fitted"):
            return self.fit(X, y, sample_weight)
        accepted = self._accepted(self.prior_, self._ready(X)[1], y, sample_weight)
        given = given_numbers(self.prior_, y, *accepted)
        return self._extend(given, replace)._naming_outliers(given, y)

    def _default_prior(self, X: Any, y: np.ndarray) -> Prior:
        layout = plain_layout(X.shape[1], getattr(self, "feature_names_in_", None))
        return Prior(layout, Number(), Ridge(), Schema(False), Origin("ridge"), is_stated=True)

    def _check_targets(self, y: np.ndarray) -> None:
        """`as_numbers` does that."""

    def _solve(
        self, prior: Prior, family: Family, labelled: Labelled, hints: Hints, **kept: Any
    ) -> Self:
        if prior.is_stated and labelled.weight.any():
            prior = _with_noise_from(labelled, prior)
        return super()._solve(prior, prior.family, labelled, hints, **kept)

    def _naming_outliers(self, given: Given, y: Any) -> Self:
        rows, outliers = np.flatnonzero(given.has_label), self._fitted.outliers
        if len(aside := rows[outliers[len(outliers) - len(rows) :]]):
            warn(
                f"The label {given.y[aside[0]]:g}, at {places(row_names(y, len(given.y))[aside])}, "
                "is far from what the prior and the other labels predict, so it is set aside. "
                "Correct it if it is a slip."
            )
        return self

    def _take(self, fitted: Fitted) -> None:
        super()._take(fitted)
        self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]

    @classmethod
    def restored(cls, fitted: Any) -> Self:
        model = cls(fitted.given_prior)
        model._take(fitted)
        return model


def given_numbers(
    prior: parts.Prior, y: Any, X: Features, labels: np.ndarray, weight: np.ndarray
) -> Given:
    rows = row_names(y, len(labels))
    numbers, has_label = as_numbers(prior.family, labels, rows, X, prior.label_parts)
    return Given(X, numbers, weight, has_label)


def _with_noise_from(labelled: Labelled, prior: Prior) -> Prior:
    """With no old tasks, only the labels can say how large the noise is."""
    from hbprior.inference.single import fit

    y, weight = labelled.y, labelled.weight
    if not isinstance(prior.belief, Ridge):
        errors = y - labelled.rows @ prior.mixture(weight).mean
        variance = float(np.average(errors**2, weights=weight)) or 1.0
        return replace(prior, family=Number(variance, degrees_of_freedom=1.0, tail=0.0))
    prior = replace(prior, family=Number().plain(), belief=Ridge(1.0, _FREE))
    weights = fit(prior, labelled).weights[:, 0]
    errors, slopes = y - labelled.rows @ weights, weights[prior.layout.is_slope]
    squares = weight @ errors**2 + (slopes**2).sum()
    noise = float(squares / max(weight.sum() - 1, 1)) + 1e-12 * float(y @ y) or 1.0
    return replace(prior, family=Number(noise).plain(), belief=Ridge(noise, _FREE * noise))
