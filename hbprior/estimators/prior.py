"""The Prior: an immutable value that holds all that a new task needs from the old ones."""

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from hbprior.data.encoding import Encoding
from hbprior.data.tasks import Schema, Tasks
from hbprior.messages import InputError, counted
from hbprior.model.covariance import Matrix
from hbprior.model.distributions import Mixture
from hbprior.model.rules import Rule
from hbprior.model.summary import Summarised, Summary
from hbprior.solve.posterior import MixturePosterior, fit_mixture
from hbprior.store import archive
from hbprior.terms.inputs import Features, chunks

NO_LABELS = np.zeros(2)


@dataclass(frozen=True)
class Origin:
    kind: ClassVar[str] = "origin"
    method: str
    n_tasks: int = 0
    n_rows: int = 0

    @classmethod
    def of(cls, method: str, tasks: Tasks) -> "Origin":
        return cls(method, len(tasks), len(tasks.y))


@dataclass(frozen=True, eq=False, repr=False)
class Prior(Summarised):
    """A prior over logistic-regression weights, with the encoding that gives them meaning.

    Get one from `learn_prior`, `load`, `english_prior` or `GaussianPrior`, and hand it to
    `PriorClassifier`. Members with a leading underscore are the contract between a method and
    the rest of hbprior, not part of the public API.
    """

    kind: ClassVar[str]
    encoding: Encoding
    schema: Schema
    origin: Origin

    @abstractmethod
    def _mixture(self, counts: np.ndarray) -> Mixture:
        """The Gaussians to fit under, given how many labels there are of each class."""

    @abstractmethod
    def _rule(self, counts: np.ndarray) -> Rule: ...

    @property
    def _awaits_pool(self) -> bool:
        """Whether this prior uses unlabelled rows and has been given none."""
        return False

    def _details(self) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
        """A method's own facts and tables for the summary."""
        return {}, {"effects": self.effects(), "_standard_effects": self._standard_effects()}

    def _similar_tasks(
        self, rows: Matrix, y: np.ndarray, weight: np.ndarray
    ) -> pd.DataFrame | None:
        """The old tasks ranked by how well they explain these labels, if any were kept."""
        return None

    def _contributions(self, X: Features, weights: np.ndarray) -> tuple[Matrix, Sequence[str]]:
        """Split each row's logit into named terms."""
        return self.encoding.contributions(X, weights)

    def _fit(self, rows: Matrix, y: np.ndarray, weight: np.ndarray, n_classes: int = 2) -> "Fit":
        counts = np.bincount(y, weight, n_classes)
        posterior = fit_mixture(self._mixture(counts), rows, y, weight, n_classes)
        return Fit(self, self._rule(counts), posterior, rows, y, weight)

    def _unfitted(self) -> "Fit":
        no_rows = np.empty((0, len(self.encoding.names) + 1))
        return self._fit(no_rows, np.empty(0, dtype=int), np.empty(0))

    def adapt(self, X: Any) -> "Prior":
        """This prior fitted to the new task's unlabelled rows, in place of any earlier ones.

        Methods that have no use for unlabelled rows return the prior itself.
        """
        return self

    @property
    def classes_(self) -> np.ndarray | None:
        """The shared labels in the order of `predict_proba`, or None if the prior has none."""
        return np.array(self.schema.classes) if self.schema.classes else None

    @property
    def feature_names(self) -> list[str]:
        return list(self.encoding.names)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities for a new task that has no labels yet."""
        if not self.schema.shared:
            raise InputError(
                "This prior's old tasks each had their own labels, so it cannot know which class "
                "is which. Label a row of each class and fit first (PriorClassifier, hbprior fit)."
            )
        fit = self._unfitted()
        return fit.apply(fit.rule.probabilities, X)

    def effects(self) -> pd.DataFrame:
        """Each feature's effect on the log odds, in its own units, and its spread over tasks.

        `same_sign` is the share of tasks expected to have the mean effect's sign. The features
        that move predictions most come first.
        """
        table = self._standard_effects()
        table[["mean", "spread"]] /= self.encoding.scales[table.index, None]
        return table.reset_index(drop=True)

    def _standard_effects(self) -> pd.DataFrame:
        mixture = self._mixture(NO_LABELS).without_guard()
        mean, spread = mixture.mean[:-1], np.sqrt(mixture.variances[:-1])
        same_sign = ndtr(np.abs(mean) / np.maximum(spread, 1e-300))
        table = pd.DataFrame(
            {
                "feature": self.feature_names,
                "mean": mean,
                "spread": spread,
                "same_sign": same_sign,
                "pattern": np.where(same_sign >= 0.95, "shared", "varies"),
            }
        )
        return table.iloc[np.argsort(-np.hypot(mean, spread), kind="stable")]

    def covariance(self, *, n_labels: int = 10) -> pd.DataFrame:
        """Σ over `feature_names`, in their own units, as used with `n_labels` balanced labels."""
        if len(self.encoding.names) > 10_000:
            raise InputError("Σ is too large to form over 10,000 features. Use effects() instead.")
        mixture = self._mixture(np.full(2, n_labels / 2)).without_guard()
        matrix = mixture.covariance_matrix()[:-1, :-1] / np.outer(
            self.encoding.scales, self.encoding.scales
        )
        return pd.DataFrame(matrix, index=self.feature_names, columns=self.feature_names)

    def summary(self) -> Summary:
        """What was learned. Print it, or call `.to_dict()` on it."""
        facts: dict[str, Any] = {
            "method": self.origin.method,
            "old_tasks": self.origin.n_tasks,
            "old_rows": self.origin.n_rows,
            "labels": "shared" if self.schema.shared else "own",
        }
        if self.schema.classes:
            facts["classes"] = list(self.schema.classes)
        if self.schema.grades:
            facts["counted_as_yes"] = list(self.schema.grades[1])
        own_facts, tables = self._details()
        return Summary(self._title, facts | own_facts, tables)

    @property
    def _title(self) -> str:
        source = f" from {counted(self.origin.n_tasks, 'old task')}" if self.origin.n_tasks else ""
        return f"Prior ({self.origin.method}){source}"

    def __repr__(self) -> str:
        return f"<{self._title}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        archive.save(self, path)

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # immutable, so that sklearn.clone keeps it and copies nothing


@dataclass(frozen=True, eq=False)
class Fit:
    """A posterior, the encoded labelled rows behind it, and the means to apply it."""

    prior: Prior
    rule: Rule
    posterior: MixturePosterior
    rows: Matrix
    y: np.ndarray
    weight: np.ndarray

    @property
    def encoding(self) -> Encoding:
        return self.prior.encoding

    def apply(
        self, compute: Callable[[MixturePosterior, Matrix], np.ndarray], X: Any
    ) -> np.ndarray:
        parts = chunks(self.encoding.accept(X))
        return np.concatenate([compute(self.posterior, self.encoding.encode(X)) for X in parts])
