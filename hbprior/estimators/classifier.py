"""The scikit-learn classifier that fits a new task under any Prior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets

from hbprior.data.classes import MOST_CLASSES
from hbprior.data.label_checks import check_classes, check_repeats, row_names
from hbprior.data.labels import Coded, distinct
from hbprior.estimators.estimator import PriorEstimator, with_column_names
from hbprior.estimators.hints import as_stated, hints_for, named_classes
from hbprior.estimators.predictor import ClassPredictor
from hbprior.estimators.prior import Prior
from hbprior.messages import InputError, listing, warn
from hbprior.model import prior as parts
from hbprior.model.belief import Ridge
from hbprior.model.families.classes import family_of
from hbprior.model.families.yes_no import YES_NO
from hbprior.model.fitted import Fitted, Given
from hbprior.model.left_out import doubts
from hbprior.model.prior import Origin, Schema
from hbprior.model.rows import Features
from hbprior.terms.table_layout import plain_layout


class PriorClassifier(ClassPredictor, PriorEstimator):
    """Logistic regression under a learned prior, for a task with few labels.

    Args:
        prior: A `Prior`. Without one, this is L2 logistic regression with C = 1.
        classes: Every label that the task can have. By default they are those of a shared-label
            prior, or else those in `y` and `descriptions`.
        descriptions: For text, a few words on each class, or None for "anything else"; for
            embeddings, a vector. They are enough to predict from, and labels can overrule them.
        prevalence: The share of each class among the rows to be predicted, whatever its share of
            the labels: a dict, or for two classes the share of `classes_[1]`.

    Attributes:
        classes_: The labels, sorted. A positive weight favours `classes_[1]`.
        coef_, intercept_: The weights in the columns' own units, one row for two classes.
        feature_names_: The encoded columns that `coef_` refers to.
        feature_names_in_, n_features_in_: The columns that `fit` was given.
        prior_: The prior that was used: `prior`, adapted if it had to be.
        converged_: Whether the solver reached the optimum.
        log_evidence_: The Laplace approximation to log p(y | X).
        conflict_: The probability that this task is unlike the old ones, if the prior allows it.

    Example:
        >>> import hbprior
        >>> texts = ["the rocket reached orbit", "bake the bread", "a comet", "warm soup"]
        >>> model = hbprior.PriorClassifier(hbprior.generic_prior())
        >>> model = model.fit(texts, ["space", "cooking", None, None])
        >>> model.predict(["astronauts on the moon", "a recipe for cake"]).tolist()
        ['space', 'cooking']
    """

    def __init__(
        self,
        prior: Prior | None = None,
        *,
        classes: Any = None,
        descriptions: Mapping[Any, Any] | None = None,
        prevalence: Any = None,
    ) -> None:
        self.prior = prior
        self.classes = classes
        self.descriptions = descriptions
        self.prevalence = prevalence

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the rows that have a label.

        Args:
            X: Rows of the kind that the prior was learned on: a table, documents or embeddings.
            y: Each row's class, or None or NaN. A prior for text learns from unlabelled rows too.
            sample_weight: How many rows each row counts as.

        Returns:
            This estimator, fitted.
        """
        return self._fit(X, y, sample_weight, self.classes)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add labels. The result is that of one `fit` on all the rows given so far.

        Args:
            X: The new rows only.
            y: Each one's class, or None or NaN.
            classes: On the first call, every label that the task can have.
            sample_weight: How many rows each row counts as.

        Returns:
            This estimator, fitted.
        """
        if not hasattr(self, "_fitted"):
            return self._fit(X, y, sample_weight, self.classes if classes is None else classes)
        check_same_classes(classes, self.classes_)
        accepted, labels, weight = self._accepted(self.prior_, self._ready(X)[1], y, sample_weight)
        coded = distinct(labels, "y")
        check_labels(self.prior_, self.classes_, accepted, coded, row_names(y, len(labels)))
        codes = class_codes(self.prior_, self.classes_.tolist(), coded)
        return self._extend(Given(accepted, codes, weight, codes >= 0))

    def assess(self, X: Any) -> pd.DataFrame:
        """The accuracy and each class's share on the unlabelled rows X, with 90% intervals.

        It needs no test set, and allows for labels that `suggest` chose.

        Args:
            X: The unlabelled rows.

        Returns:
            The columns `estimate`, `low` and `high`, for `accuracy` and each `share_<class>`.
        """
        from hbprior.estimators.assessing import assess

        if not len(p := self.predict_proba(X)):
            raise InputError("X has no rows. Give the unlabelled rows to be assessed.")
        table, labels_are_typical = assess(self._fitted, p)
        if not labels_are_typical:
            warn(
                "The labelled rows are unlike most of X, as suggested ones are, so these intervals "
                "lean on the model. Only more labels on rows drawn at random narrow them honestly."
            )
        return table

    def doubts(self, *, n: int = 10) -> pd.DataFrame:
        """The labels that the others contradict most, for a second look.

        Args:
            n: How many to list.

        Returns:
            A line for each. `row` is its position among all the rows given to `fit` and
            `partial_fit`. The `probability` of its `label`, and `its_probability` for the best
            `alternative`, leave that row out.
        """
        return doubts(self.as_fitted(), n)

    def _fit(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        prior, accepted, labels, weight = self._prior_and_rows(X, y, sample_weight)
        named = named_classes(self.descriptions, self.prevalence)
        known, coded = named if classes is None else classes, distinct(labels, "y")
        check_labels(prior, known, accepted, coded, row_names(y, len(labels)))
        if self.descriptions and classes is None and not prior.schema.classes:
            classes = [*self.descriptions, *coded.values]
        elif classes is None and not prior.schema.classes and len(coded.values) < 2:
            classes = [*named, *coded.values]
        classes = choose_classes(prior, classes, coded)
        hints = hints_for(prior.layout, classes, self.descriptions, self.prevalence)
        codes = class_codes(prior, classes, coded)
        schema = with_column_names(replace(prior.schema, classes=tuple(classes)), X, y)
        if hints.prevalence is not None and hints.descriptions is None and (codes < 0).all():
            raise InputError("prevalence needs a label or a description to go with it. Give one.")
        given = Given(accepted, codes, weight, codes >= 0)
        return self._start(prior, family_of(len(classes)), schema, given, hints)

    def _default_prior(self, X: Any, y: np.ndarray) -> Prior:
        layout = plain_layout(X.shape[1], getattr(self, "feature_names_in_", None))
        return Prior(layout, YES_NO, Ridge(), Schema(shared=False), Origin("ridge"), is_stated=True)

    def _check_targets(self, y: np.ndarray) -> None:
        check_classification_targets(y)

    def _take(self, fitted: Fitted) -> None:
        super()._take(fitted)
        self.classes_ = fitted.classes

    @classmethod
    def restored(cls, fitted: Any) -> Self:
        model = cls(fitted.given_prior, classes=list(fitted.schema.classes), **as_stated(fitted))
        model._take(fitted)
        return model


def check_labels(
    prior: parts.Prior, classes: Any, X: Features, y: Coded, rows: pd.Index, task: Any = 0
) -> None:
    check_classes(*y, rows, [*prior.schema.class_of, *(() if classes is None else classes)])
    check_repeats(X, *y, rows, task)


def check_same_classes(classes: Any, known: np.ndarray) -> None:
    if classes is not None and not np.array_equal(np.unique(list(classes)), known):
        raise InputError(f"classes changed from {listing(known)}. Call fit to restart.")


def choose_classes(prior: Prior, given: Any, y: Coded) -> list[Any]:
    if given is not None:
        classes = distinct(np.array(list(given), dtype=object), "classes").values
    else:
        classes = list(prior.schema.classes) or y.values
    if prior.schema.classes and classes != list(prior.schema.classes):
        raise InputError(
            f"classes is {listing(classes)}, but the prior was learned for "
            f"{listing(prior.schema.classes)}. Leave classes out, or learn with labels='own'."
        )
    if len(classes) < 2:
        raise InputError(
            f"Only {len(classes)} class is known ({listing(classes)}), and the prior does not name "
            "the others. Name them all with classes= (--classes), or label a row of each."
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"There are {len(classes):,} classes; the limit is {MOST_CLASSES:,}. Merge some."
        )
    if (
        len(classes) > 2
        and prior.family.n_scores == 1
        and prior.mixture(np.ones(len(classes))).mean.any()
    ):
        raise InputError(
            f"A prior mean says which of two classes a feature favours, but there are "
            f"{len(classes)} classes. Use a prior with mean zero."
        )
    return classes


def class_codes(prior: parts.Prior, classes: list[Any], y: Coded) -> np.ndarray:
    """Each label's position among the classes, or -1 where there is none."""
    codes, values = y
    position = {name: index for index, name in enumerate(classes)}
    position |= {value: position[name] for value, name in prior.schema.class_of.items()}
    if unknown := [value for value in values if value not in position]:
        raise InputError(
            f"The labels {listing(unknown)} are not among the known ones: {listing(position)}. "
            "Correct them, or leave those rows unlabelled."
        )
    return np.array([*(position[value] for value in values), -1])[codes]
