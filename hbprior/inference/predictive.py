"""From a mixture of posteriors to predictions, for the rows of one task or of many."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from hbprior.families.duration import as_duration
from hbprior.families.family import Family, Scores, mixed
from hbprior.families.wording import warn_if_off_the_scale
from hbprior.latent.prior import Prior, Schema
from hbprior.matrices import Matrix
from hbprior.messages import InputError


class Predictive(ABC):
    """Its methods take encoded rows."""

    prior: Prior
    family: Family

    @property
    @abstractmethod
    def mixture_weights(self) -> np.ndarray:
        """Of the components: for all the rows, or with a second axis for each."""

    @property
    @abstractmethod
    def is_averaged(self) -> bool: ...

    @abstractmethod
    def parts(self, rows: Matrix, with_variance: bool) -> list[Scores]:
        """The rows' scores under each component."""

    def expected(self, rows: Matrix) -> np.ndarray:
        parts = self.parts(rows, self.is_averaged and self.family.is_curved)
        return mixed(self.mixture_weights, [*map(self.family.expected, parts)])

    def predicted(self, rows: Matrix) -> np.ndarray:
        parts = self.parts(rows, self.is_averaged and self.family.is_curved)
        return self.family.predicted(parts, self.mixture_weights)

    def survival(self, rows: Matrix, times: np.ndarray) -> np.ndarray:
        duration = as_duration(self.family)
        return duration.survival(self.parts(rows, self.is_averaged), self.mixture_weights, times)

    def scores(self, rows: Matrix) -> np.ndarray:
        """The scores that would give `expected` if they were certain."""
        if self.is_averaged or len(self.mixture_weights) > 1 or not self.family.has_classes:
            return self.prior.levelled(self.family.link(self.expected(rows)))
        return self.prior.levelled(self.parts(rows, False)[0].centre)

    def interval(self, rows: Matrix, level: float) -> np.ndarray:
        """Its two ends lie along the last axis."""
        parts = self.parts(rows, True)
        return np.stack(
            [self.family.quantile(parts, self.mixture_weights, it) for it in tails(level)], -1
        )


Compute: TypeAlias = Callable[[Predictive, Matrix], np.ndarray]


class Fit(ABC):
    """Its methods take a user's rows."""

    prior: Prior
    family: Family
    schema: Schema

    @abstractmethod
    def apply(self, compute: Compute, X: Any) -> np.ndarray: ...

    @property
    def given_prior(self) -> Prior:
        """Before any of its terms moved."""
        return self.prior

    def as_fitted(self) -> Any:
        return self

    @property
    def classes(self) -> np.ndarray:
        return np.array(self.schema.classes or (0, 1))

    def predictions(self, X: Any) -> np.ndarray:
        """The likeliest class, or the number that the family predicts."""
        found = self.apply(Predictive.predicted, X)
        return found if found.ndim == 1 else self.classes[found.argmax(axis=1)]

    def intervals(self, X: Any, level: float) -> np.ndarray:
        ends = self.apply(lambda fit, rows: fit.interval(rows, level), X)
        warn_if_off_the_scale(self.family, ends)
        return ends

    def survival_curves(self, X: Any, times: Any) -> np.ndarray:
        try:
            at = np.array(times, dtype=float, ndmin=1)
        except (TypeError, ValueError):
            at = np.empty(0)
        if at.ndim != 1 or not len(at) or not (np.isfinite(at) & (at >= 0)).all():
            raise InputError(
                "The times must be a list of numbers of zero or more, in the label's units."
            )
        return self.apply(lambda fit, rows: fit.survival(rows, at), X)


def tails(level: float) -> tuple[float, float]:
    if not 0 < level < 1:
        raise InputError(f"level is {level}. Give a share between 0 and 1, such as 0.9.")
    return (1 - level) / 2, (1 + level) / 2
