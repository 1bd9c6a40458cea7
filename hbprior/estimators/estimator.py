"""What the scikit-learn estimators share: fitting under a prior, and reading the fit."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from hbprior.data.labels import as_column, as_weights
from hbprior.estimators.finder import as_kept
from hbprior.estimators.guessing import with_guesses
from hbprior.estimators.predictor import Predictor
from hbprior.estimators.prior import Prior
from hbprior.estimators.repeats import check_update
from hbprior.estimators.task_warnings import check_fit, check_forecasts
from hbprior.families.family import Family
from hbprior.features.inputs import as_pandas, in_days, named_by_position, was_converted
from hbprior.features.table import Table
from hbprior.inference.fitted import NO_HINTS, Fitted, Hints
from hbprior.inference.labelled import Given, Labelled
from hbprior.inference.replacing import without_resent
from hbprior.latent.prior import Schema
from hbprior.latent.rows import Features, joined
from hbprior.messages import InputError
from hbprior.summaries import describe
from hbprior.summaries.distribution import Distribution, posterior_distribution
from hbprior.summaries.explain import explain
from hbprior.summaries.summary import Summary


class PriorEstimator(Predictor, ABC):
    prior: Prior | None
    _fitted: Fitted

    @abstractmethod
    def _default_prior(self, X: Any, y: np.ndarray) -> Prior:
        """The prior to use when none is given."""

    @abstractmethod
    def _check_targets(self, y: np.ndarray) -> None: ...

    def _prior_and_rows(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Prior, Features, np.ndarray, np.ndarray]:
        if self.prior is None:
            X, y = self._validated(_only_numbers(in_days(as_pandas(X))), in_days(y))
            prior = self._default_prior(X, y)
        else:
            prior = self.prior
        check_prior(prior, wants_classes=is_classifier(self))
        X, y, weight = self._accepted(prior := prior.suited_to(X), X, y, sample_weight)
        prior.announce_new_groups(X)
        if not weight.any():
            raise InputError("Every sample_weight is zero. Give at least one row some weight.")
        return prior, X, y, weight

    def _validated(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        """scikit-learn's checks of the input, which know nothing of rows without a label."""
        labels = np.asarray(y, dtype=object)
        if not (missing := np.asarray(pd.isna(labels))).any() or missing.all():
            X, y = validate_data(self, X, y, accept_sparse="csr")
            self._check_targets(y)
            return X, y
        return validate_data(self, X, accept_sparse="csr"), labels

    @staticmethod
    def _accepted(
        prior: Prior, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Features, np.ndarray, np.ndarray]:
        X = prior.layout.accept(X)
        if (n_rows := X.shape[0]) == 0:
            raise InputError("X has no rows. With no labels yet, the prior itself can predict.")
        return X, as_column(y, "y", n_rows), as_weights(sample_weight, n_rows)

    def _start(
        self,
        prior: Prior,
        family: Family,
        schema: Schema,
        given: Given,
        hints: Hints = NO_HINTS,
        guesses: np.ndarray | None = None,
    ) -> Self:
        pool = given if prior.awaits_pool else None
        prior = prior.adapt(given.X) if pool else prior
        prior = prior.knowing(given.labelled_rows)
        kept = {"schema": schema, "pool": pool, "has_label": given.has_label}
        if not isinstance(prior.layout.reader, Table):
            kept["documents"] = as_kept(prior.layout, given.labelled_rows)
        if guesses is not None:
            hints = with_guesses(hints, prior, given, guesses, len(schema.classes))
        return self._solve(prior, family, given.labelled(prior), hints, **kept)

    def _extend(self, given: Given, replaces: bool) -> Self:
        from hbprior.inference.cavity import ready_to_refit

        fitted = ready_to_refit(self._fitted)
        fitted = without_resent(fitted, given) if replaces else fitted
        prior, hints = cast(Prior, fitted.given_prior), fitted.hints
        if len(fitted.labelled.y) == len(self._fitted.labelled.y):  # else they were no forecast
            check_forecasts(self._fitted, given)
        if (pool := fitted.pool) is None:
            prior = prior.knowing(given.labelled_rows)
            labelled = fitted.labelled + given.labelled(prior)
        else:
            prior = prior.adapt((pool := pool + given).X)
            labelled = pool.labelled(prior)
            if hints.guesses:  # their model was in the columns of the earlier pool
                codes = np.append(hints.guesses.codes, np.full(len(given.y), -1))
                hints = with_guesses(hints, prior, pool, codes, len(fitted.classes))
        has_label = np.append(fitted.given_labels, given.has_label)
        kept = {"schema": fitted.schema, "pool": pool, "has_label": has_label}
        if fitted.documents is not None:
            kept["documents"] = joined(fitted.documents, as_kept(prior.layout, given.labelled_rows))
        check_update(labelled, len(fitted.labelled.y))
        return self._solve(prior, fitted.family, labelled, hints, **kept)

    def _solve(
        self, prior: Prior, family: Family, labelled: Labelled, hints: Hints, **kept: Any
    ) -> Self:
        from hbprior.inference.hinted import fit_with_hints  # so that a loaded model needs no JAX

        self._take(fitted := replace(fit_with_hints(prior, labelled, family, hints), **kept))
        check_fit(fitted)
        return self

    def _take(self, fitted: Fitted) -> None:
        super()._take(fitted)
        posterior, layout = fitted.posterior, fitted.prior.layout
        slopes, self.intercept_ = layout.in_own_units(layout.summarised(fitted.weights))
        self.coef_ = slopes.T
        self.converged_, self.conflict_ = posterior.converged.item(), posterior.conflict.item()
        self.log_evidence_ = posterior.log_evidence.item()

    @property
    def feature_names_(self) -> np.ndarray:
        """The encoded columns that `coef_` refers to."""
        return np.array(self.prior_.feature_names, dtype=object)

    def _ready(self, X: Any) -> tuple[Fitted, Any]:
        if self.prior is not None:
            return super()._ready(X)
        fitted = self.as_fitted()
        if was_converted(X := as_pandas(X)) and hasattr(self, "feature_names_in_"):
            names = self.feature_names_in_.tolist()
            X = X[names] if set(X) == set(names) else named_by_position(X, names)
        return fitted, validate_data(self, in_days(X), accept_sparse="csr", reset=False)

    def explain(self, X: Any, *, top: int | None = None) -> pd.DataFrame:
        """What drove each prediction.

        Args:
            X: Rows like those given to `fit`.
            top: How many terms to list for each row. The smaller ones are added up as one.

        Returns:
            A line for each `row` and `feature` or word, largest first. A row's `contribution`s add
            up to the log odds of `toward`, or to the score of any other outcome.
            Remainders have names in brackets. For shared labels each contribution splits into
            `from_old_tasks` and `from_new_labels`.
        """
        return explain(*self._ready(X), top)

    def similar_tasks(self) -> pd.DataFrame:
        """The old tasks, ranked by how well each one's weights explain the new labels.

        Returns:
            A line for each old `task`, with its `cluster` and its `resemblance` to this one.

        Raises:
            InputError: Unless the prior was learned with `EmpiricalBayes(keep_tasks=True)`.
        """
        fitted = self.as_fitted()
        if fitted.prior.origin.tasks is None:
            raise InputError(
                "This prior keeps nothing about single old tasks. Learn it with "
                "EmpiricalBayes(keep_tasks=True) (--keep-tasks)."
            )
        return describe.similar_tasks(fitted, fitted.prior.origin.tasks)

    def distribution(self) -> Distribution:
        """The posterior of the task's intercept and slopes, as `Prior.distribution` gives a prior.

        Returns:
            A mixture of Gaussians in the columns' own units.
        """
        return posterior_distribution(self.as_fitted())

    def summary(self) -> Summary:
        """Describe the fit, then the prior under it.

        Returns:
            A summary to print, with `.facts`, `.tables` and `.to_dict()`.
        """
        return describe.fitted_summary(self.as_fitted())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = tags.input_tags.string = self.prior is not None
        return tags


def check_prior(prior: Prior, wants_classes: bool, names: str = "Prior") -> None:
    """A stated prior says nothing of its labels, and so serves for any."""
    if not isinstance(prior, Prior):
        raise InputError(
            f"prior is a {type(prior).__name__}. Give a Prior, from learn_prior or load."
        )
    if prior.family.has_classes != wants_classes and not prior.is_stated:
        other = names + ("Regressor" if wants_classes else "Classifier")
        raise InputError(
            f"This prior's label is {prior.family.noun}. Use {other}, or learn it again with "
            "another outcome=."
        )


def with_column_names(schema: Schema, X: Any, y: Any) -> Schema:
    """So that the commands find a model's columns again."""
    names = {"label_column": getattr(y, "name", None)}
    if schema.text_column is not None:
        names["text_column"] = getattr(X, "name", None)
    named: Any = {key: name for key, name in names.items() if name and isinstance(name, str)}
    return replace(schema, columns=column_names(as_pandas(X)), **named)


def column_names(X: Any) -> tuple[str, ...]:
    names = X.columns if isinstance(X, pd.DataFrame) else ()
    return tuple(str(name) if isinstance(name, str) else "" for name in names)


def _only_numbers(X: Any) -> Any:
    """Only a prior can say how to read a category or a document."""
    for name, column in X.items() if isinstance(X, pd.DataFrame) else ():
        try:
            column.dropna().astype(float)
        except ValueError as error:
            raise InputError(
                f"The column {name!r} holds text, and with no prior every column must be a number. "
                "Give a prior from `learn_prior`, or for documents `generic_prior()`."
            ) from error
    return X
