"""The public face of a prior."""

import os
from dataclasses import fields
from typing import Any, Self

import numpy as np
import pandas as pd

from hbprior.messages import InputError, printable
from hbprior.methods.generic.prior import generic
from hbprior.model import describe
from hbprior.model import prior as parts
from hbprior.model.fitted import Fitted
from hbprior.model.predictive import Predictive
from hbprior.model.summary import Summarised, Summary
from hbprior.store import saving

_WIDEST_COVARIANCE = 10_000


class Prior(parts.Prior, Summarised):
    """A prior over a model's weights, with the encoding that gives them meaning.

    Get one from `learn_prior`, `load`, `generic_prior` or `GaussianPrior`, and hand it to
    `PriorClassifier` or `PriorRegressor`. Only the members listed in docs/api.md are public.
    """

    @classmethod
    def of(cls, value: parts.Prior) -> Self:
        prior = object.__new__(cls)  # a subclass's constructor takes what users have
        parts.Prior.__init__(prior, *(getattr(value, field.name) for field in fields(value)))
        return prior

    @property
    def classes_(self) -> np.ndarray | None:
        """The shared labels in the order of `predict_proba`, or None if the prior has none."""
        return np.array(self.schema.classes) if self.schema.classes else None

    @property
    def feature_names(self) -> list[str]:
        return self.layout.feature_names

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities for a new task that has no labels yet."""
        if self.family.outcome != "classes":
            raise InputError(f"This prior's label is a {self.family.outcome}. Use predict.")
        return Fitted.from_old_tasks_alone(self).apply(Predictive.expected, X)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class, or the expected number, for a new task that has no labels yet."""
        return Fitted.from_old_tasks_alone(self).predictions(X)

    def predict_interval(self, X: Any, *, level: float = 0.9) -> np.ndarray:
        """As the estimators' own, for a new task that has no labels yet."""
        return Fitted.from_old_tasks_alone(self).intervals(X, level)

    def effects(self) -> pd.DataFrame:
        """Each feature's effect on the score, in its own units, and its spread over tasks.

        `same_sign` is the share of tasks expected to have the mean effect's sign. The features
        that move predictions most come first. With trees this is the best linear summary, and with
        many classes there is a line `toward` each.
        """
        return describe.effects(self)

    def covariance(self, *, n_labels: int = 10) -> pd.DataFrame:
        """Σ over `feature_names`, in their own units, as used with `n_labels` balanced labels."""
        if len(self.feature_names) > _WIDEST_COVARIANCE:
            raise InputError("Σ is too large to form over 10,000 features. Use effects() instead.")
        return describe.slope_covariance(self, n_labels)

    def summary(self) -> Summary:
        """What was learned. Print it, or call `.to_dict()` on it."""
        return describe.prior_summary(self)

    def __repr__(self) -> str:
        return f"<{printable(describe.title(self))}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        saving.save(self, path)


def generic_prior(encoder: str | os.PathLike[str] | None = None) -> Prior:
    """A prior for when there are no old tasks. It takes documents, or an array of embeddings.

    Args:
        encoder: A sentence encoder for the documents: its Hugging Face name, or its folder.
    """
    return Prior.of(generic(None if encoder is None else os.fspath(encoder)))


def english_prior() -> Prior:
    """The same as `generic_prior()`."""
    return generic_prior()
