"""The public face of a prior."""

import os
from dataclasses import fields
from typing import Any, Self

import numpy as np
import pandas as pd

from hbprior.estimators.deciding import Deciding
from hbprior.families.wording import require_classes
from hbprior.features.inputs import in_days
from hbprior.inference.fitted import Fitted
from hbprior.inference.predictive import Predictive
from hbprior.latent import prior as parts
from hbprior.learning.generic.prior import generic
from hbprior.messages import InputError, printable
from hbprior.store import saving
from hbprior.summaries import describe
from hbprior.summaries.distribution import Distribution, prior_distribution
from hbprior.summaries.summary import Summarised, Summary

_WIDEST_COVARIANCE = 10_000


class Prior(parts.Prior, Deciding, Summarised):
    """A prior over a model's weights, with the encoding that gives them meaning.

    Get one from `learn_prior`, `load`, `generic_prior` or `GaussianPrior`, and hand it to
    `PriorClassifier` or `PriorRegressor`. Only the members listed in docs/api.md are public.

    Examples:
        >>> import hbprior
        >>> rows = hbprior.simulate_meetings(researchers=3, military=3)
        >>> X = rows[["calendar_conflict", "hours"]]
        >>> prior = hbprior.learn_prior(X, rows["label"], task=rows["task"], method="ensemble")
        >>> prior.feature_names
        ['calendar_conflict', 'hours']
        >>> prior.predict_proba(X[:3]).shape  # for a new person, before any label
        (3, 2)
    """

    @classmethod
    def of(cls, value: parts.Prior) -> Self:
        prior = object.__new__(cls)  # a subclass's constructor takes what users have
        parts.Prior.__init__(prior, *(getattr(value, field.name) for field in fields(value)))
        return prior

    @property
    def _fit_asked(self) -> Fitted:
        return Fitted.from_old_tasks_alone(self)

    @property
    def classes_(self) -> np.ndarray | None:
        """The shared labels in the order of `predict_proba`, or None if the prior has none."""
        return np.array(self.schema.classes) if self.schema.classes else None

    @property
    def feature_names(self) -> list[str]:
        """The encoded columns, in the order of `covariance` and of an estimator's `coef_`."""
        return self.layout.feature_names

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities for a new task that has no labels yet.

        Args:
            X: The new task's rows.

        Returns:
            An array of shape (rows, classes), with columns in the order of `classes_`.
        """
        require_classes(self.family, "Use predict.")
        fit, X = self._ready(X)
        return fit.apply(Predictive.expected, X)

    def predict(self, X: Any) -> np.ndarray:
        """Predict for a new task that has no labels yet.

        Args:
            X: The new task's rows.

        Returns:
            For each row, the likeliest class; the mean of a number, a count or an amount; the share
            of successes; or the median of a duration.
        """
        fit, X = self._ready(X)
        return fit.predictions(X)

    def predict_interval(self, X: Any, *, level: float = 0.9) -> np.ndarray:
        """A central interval for each label or probability, in a new task with no labels yet.

        Args:
            X: The new task's rows.
            level: The share of the distribution that the interval holds.

        Returns:
            The two ends, of shape (rows, 2), or (rows, classes, 2) with more than two classes.
        """
        fit, X = self._ready(X)
        return fit.intervals(X, level)

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """For a duration, each row's chance of no event by each time, before any label.

        Args:
            X: The new task's rows.
            times: Numbers in the label's units, or timedeltas.

        Returns:
            An array of shape (rows, times).
        """
        fit, X = self._ready(X)
        return fit.survival_curves(X, in_days(times))

    def effects(self, *, level: float = 0.9) -> pd.DataFrame:
        """Each feature's effect on the score, in its own units, and how it varies over tasks.

        With trees this is the best linear summary. With no feature, it is the tasks' level.

        Args:
            level: How often each interval should hold the truth.

        Returns:
            A line for each `feature`, those that move predictions most first, and with many classes
            `toward` each. It has the effect's `mean`, its `spread` over tasks, the share of tasks
            expected to have the `same_sign` as the mean, and whether the `pattern` is that it
            "varies" or is "shared". The default method for tables also gives intervals, from
            `mean_low` to `mean_high` and from `spread_low` to `spread_high`; others give NaN.
        """
        return describe.effects(self, level)

    def covariance(self, *, n_labels: int = 10) -> pd.DataFrame:
        """Σ, the covariance of a task's weights, in the columns' own units.

        Args:
            n_labels: How many balanced labels the task has. Priors for text scale Σ by that.

        Returns:
            A square table over `feature_names`.
        """
        if len(self.feature_names) > _WIDEST_COVARIANCE:
            raise InputError("Σ is too large to form over 10,000 features. Use effects() instead.")
        return describe.slope_covariance(self, n_labels)

    def distribution(self, *, n_labels: int = 10) -> Distribution:
        """A new task's intercept and slopes as a mixture of Gaussians, for other tools.

        An offset, and the effects of groups and of time, add to the score besides.

        Args:
            n_labels: As in `covariance`.

        Returns:
            Its `names`, `weights`, `means` and `covariances` in the columns' own units, with
            `to_numpyro()` and `to_dict()`.

        Raises:
            InputError: If it is not linear in its columns, with the setting that makes it so.
        """
        return prior_distribution(self, n_labels)

    def summary(self) -> Summary:
        """Describe what was learned.

        Returns:
            A summary to print, with `.facts`, `.tables` and `.to_dict()`.
        """
        return describe.prior_summary(self)

    def __repr__(self) -> str:
        return f"<{printable(describe.title(self))}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this prior to one file, for `load`.

        Args:
            path: The file to write. One that exists is replaced only once the new one is whole.
        """
        saving.save(self, path)


def generic_prior(encoder: str | os.PathLike[str] | None = None) -> Prior:
    """A prior for when there are no old tasks. It takes documents, or an array of embeddings.

    Args:
        encoder: A sentence encoder for the documents: its Hugging Face name, or its folder.

    Returns:
        A prior for `PriorClassifier`, with any classes.

    Examples:
        >>> import hbprior
        >>> said = {"billing": "invoices and refunds", "outage": "the server is down"}
        >>> tickets = ["refund my payment", "the website crashed"]
        >>> model = hbprior.PriorClassifier(hbprior.generic_prior(), descriptions=said)
        >>> model.fit(tickets, [None, None]).predict(tickets).tolist()
        ['billing', 'outage']
    """
    return Prior.of(generic(None if encoder is None else os.fspath(encoder)))
