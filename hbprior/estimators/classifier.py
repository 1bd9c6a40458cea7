"""The scikit-learn classifier that fits a new task under any Prior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets

from hbprior.data.classes import MOST_CLASSES
from hbprior.data.label_checks import check_classes, check_repeats, row_names
from hbprior.data.labels import Coded, as_column, as_weights, distinct
from hbprior.data.tags import are_tags, has_tags
from hbprior.estimators import tagging
from hbprior.estimators.estimator import PriorEstimator, with_column_names
from hbprior.estimators.guessing import (
    as_guesses,
    check_enough,
    check_takes_guesses,
    checked_codes,
    guessed_classes,
)
from hbprior.estimators.hints import as_stated, hints_for, named_classes
from hbprior.estimators.predictor import ClassPredictor
from hbprior.estimators.prior import Prior
from hbprior.families.classes import family_of
from hbprior.families.yes_no import YES_NO
from hbprior.features.table_layout import plain_layout
from hbprior.inference.fitted import Fitted
from hbprior.inference.labelled import Given
from hbprior.inference.left_out import doubts
from hbprior.inference.replacing import without_resent
from hbprior.latent import prior as parts
from hbprior.latent.belief import Ridge
from hbprior.latent.prior import Origin, Schema
from hbprior.latent.rows import Features
from hbprior.messages import InputError, listing, warn
from hbprior.summaries.summary import Summary
from hbprior.summaries.tagged import Tagged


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
        classes_: The labels or the tags, sorted. A positive weight favours `classes_[1]`.
        coef_, intercept_: The weights in the columns' own units, one row for two classes.
        feature_names_: The encoded columns that `coef_` refers to.
        feature_names_in_, n_features_in_: The columns that `fit` was given.
        prior_: The prior that was used: `prior`, adapted if it had to be.
        converged_: Whether the solver reached the optimum.
        log_evidence_: log p(y | X) under the prior, by a variational bound or Laplace's method.
        conflict_: The probability that this task is unlike the old ones, if the prior allows it.

    Examples:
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, guesses: Any = None) -> Self:
        """Fit on the rows that have a label.

        Args:
            X: Rows of the kind that the prior was learned on: a table, documents or embeddings.
            y: Each row's class, or None or NaN. A prior for text learns from unlabelled rows too.
                For several tags, give each row a set of them, which may be empty.
            sample_weight: How many rows each row counts as.
            guesses: Each row's class according to another model, or None. The labels teach how far
                to trust them, and new rows need none.

        Returns:
            This estimator, fitted.
        """
        return self._fit(X, y, sample_weight, self.classes, guesses)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        replace: bool = False,
    ) -> Self:
        """Add labels. The result is that of one `fit` on all the rows given so far.

        Args:
            X: The new rows only.
            y: Each one's class, or None or NaN.
            classes: On the first call, every label that the task can have.
            sample_weight: How many rows each row counts as.
            replace: With `time`, the labelled rows take the place of all those held for the same
                time.

        Returns:
            This estimator, fitted.
        """
        if not hasattr(self, "_fitted"):
            return self._fit(X, y, sample_weight, self.classes if classes is None else classes)
        check_same_classes(classes, self.classes_)
        accepted, labels, weight = self._accepted(self.prior_, self._ready(X)[1], y, sample_weight)
        if tagged := self._tagged:
            rows = tagging.tagged_rows(accepted, labels, weight, tagged.schema.classes)
            held = without_resent(tagged, rows) if replace else tagged
            self._take(tagging.extend_tags(held, rows))
            return self
        if are_tags(labels):
            raise InputError("This model has one class a row. To give it sets of tags, call fit.")
        coded = distinct(labels, "y")
        check_labels(self.prior_, self.classes_, accepted, coded, row_names(y, len(labels)))
        codes = class_codes(self.prior_, self.classes_.tolist(), coded)
        return self._extend(Given(accepted, codes, weight, codes >= 0), replace)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, or of each tag.

        Args:
            X: Rows like those given to `fit`.

        Returns:
            An array with a row for each of X's, and a column for each of `classes_`.
        """
        p = super().predict_proba(X)
        return p[..., 1] if self._tagged else p

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of `classes_[1]`; with more classes or with tags, a score for each.

        Args:
            X: Rows like those given to `fit`.

        Returns:
            An array of shape (rows,), or else with a column for each of `classes_`.
        """
        scores = super().decision_function(X)
        return scores.reshape(-1, len(self.classes_)) if self._tagged else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class, or whose whole set of tags, is predicted.

        Args:
            X: Rows like those given to `fit`.
            y: Their labels.
            sample_weight: How many rows each row counts as.

        Returns:
            The accuracy.
        """
        if not self._tagged:
            return super().score(X, y, sample_weight)
        labels = as_column(y, "y", len(predicted := self.predict(X)))
        weight = has_tags(labels) * as_weights(sample_weight, len(predicted))
        if not weight.any():
            raise InputError("No row has a set of tags. Give some that do.")
        return float(np.average(predicted == labels, weights=weight))

    def route(self, X: Any, *, precision: float = 0.9) -> np.ndarray:
        """Give a class only to the rows that the model is sure enough of.

        Args:
            X: Rows like those given to `fit`.
            precision: The share of the routed rows that must be right. If the labels cannot
                support it, no row is routed, and a warning says how many more are needed.

        Returns:
            Each row's class, or None if it is doubtful or unlike the rows given to `fit`.
        """
        from hbprior.estimators.routing import Router

        fitted, X = self._ready(X)
        classes = (router := Router(fitted, precision)).route(X)
        router.announce()
        return classes

    def explain(self, X: Any, *, top: int | None = None) -> pd.DataFrame:
        if tagged := self._tagged:
            return tagged.explained(self._ready(X)[1], top)
        return super().explain(X, top=top)

    def summary(self) -> Summary:
        return tagged.summary() if (tagged := self._tagged) else super().summary()

    explain.__doc__ = PriorEstimator.explain.__doc__
    summary.__doc__ = PriorEstimator.summary.__doc__

    @property
    def _tagged(self) -> Tagged | None:
        return fitted if isinstance(fitted := self.as_fitted(), Tagged) else None

    def assess(self, X: Any, *, same_population: bool = False) -> pd.DataFrame:
        """The accuracy and each class's share on the unlabelled rows X, with 90% intervals.

        It needs no test set. It allows for labels that `suggest` chose, and for classes whose
        shares have moved since. Only a good model can rule such a move out.

        Args:
            X: The unlabelled rows.
            same_population: Whether the labelled rows were drawn from rows like X, so that no share
                has moved. That narrows the intervals. A prior for text recognises its own pool.

        Returns:
            The columns `estimate`, `low` and `high`, for `accuracy` and each `share_<class>`; after
            a fit with guesses, for `guess_accuracy` too. With tags, each `tag` has its own lines.
        """
        from hbprior.estimators.assessing import assess
        from hbprior.estimators.shift import chance_of_a_shift

        if not len(p := self.predict_proba(X)):
            raise InputError("X has no rows. Give the unlabelled rows to be assessed.")
        tagged = self._tagged
        first = next(iter(tagged.fits.values())) if tagged else self._fitted
        shift = 0.0 if same_population else chance_of_a_shift(first, X)
        if tagged:
            by_tag = zip(tagged.fits.items(), p.T, strict=True)
            assessed = {
                tag: assess(fit, np.c_[1 - chance, chance], shift) for (tag, fit), chance in by_tag
            }
            table = tagging.by_tag({tag: result.table for tag, result in assessed.items()})
            labels_are_typical = all(result.labels_are_typical for result in assessed.values())
        else:
            table, labels_are_typical = assess(self._fitted, p, shift)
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
            `alternative`, leave that row out. With tags, a line is about one `tag`.
        """
        if tagged := self._tagged:
            table = tagging.by_tag({tag: doubts(fit, n) for tag, fit in tagged.fits.items()})
            return table.sort_values("probability", kind="stable")[:n]
        return doubts(self.as_fitted(), n)

    def _fit(self, X: Any, y: Any, sample_weight: Any, classes: Any, guesses: Any = None) -> Self:
        if are_tags(y):
            if guesses is not None:
                raise InputError("guesses are for one class a row, not tags. Leave them out.")
            return self._fit_tags(X, y, sample_weight, classes)
        prior, accepted, labels, weight = self._prior_and_rows(X, y, sample_weight)
        named = named_classes(self.descriptions, self.prevalence)
        known, coded = named if classes is None else classes, distinct(labels, "y")
        check_labels(prior, known, accepted, coded, row_names(y, len(labels)))
        if guesses is not None:
            check_takes_guesses(prior)
            guesses = as_guesses(
                guesses, len(labels), [*prior.schema.class_of, *known, *coded.values]
            )
        if classes is None and not prior.schema.classes:
            if guesses is not None:
                classes = [*named, *coded.values, *guessed_classes(guesses)]
            elif self.descriptions:
                classes = [*self.descriptions, *coded.values]
            elif len(coded.values) < 2:
                classes = [*named, *coded.values]
        classes = choose_classes(prior, classes, coded)
        hints = hints_for(prior.layout, classes, self.descriptions, self.prevalence)
        codes = class_codes(prior, classes, coded)
        schema = with_column_names(replace(prior.schema, classes=tuple(classes)), X, y)
        if guesses is not None:
            check_enough(guesses := checked_codes(guesses, classes, prior.schema.class_of))
        if hints.prevalence is not None and hints.descriptions is None and (codes < 0).all():
            raise InputError("prevalence needs a label or a description to go with it. Give one.")
        given = Given(accepted, codes, weight, codes >= 0)
        family = family_of(len(classes), prior.family)
        return self._start(prior, family, schema, given, hints, guesses)

    def _fit_tags(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        prior, accepted, _, weight = self._prior_and_rows(X, np.zeros(len(y)), sample_weight)
        tagging.check_takes_tags(prior)
        labels, said = as_column(y, "y", len(weight)), (self.descriptions, self.prevalence)
        tags = tagging.choose_tags(labels, classes, *said)
        hints = tuple(tagging.hints_for_tag(prior.layout, tag, *said) for tag in tags)
        schema = with_column_names(replace(prior.schema, classes=tuple(tags)), X, y)
        given = tagging.tagged_rows(accepted, labels, weight, tags)
        self._take(tagging.fit_tags(prior, schema, given, hints))
        return self

    def _default_prior(self, X: Any, y: np.ndarray) -> Prior:
        layout = plain_layout(X.shape[1], getattr(self, "feature_names_in_", None))
        return Prior(layout, YES_NO, Ridge(), Schema(shared=False), Origin("ridge"), is_stated=True)

    def _check_targets(self, y: np.ndarray) -> None:
        check_classification_targets(y)

    def _take(self, fitted: Fitted | Tagged) -> None:
        if isinstance(fitted, Tagged):
            models = [self.restored(fit) for fit in fitted.fits.values()]
            ClassPredictor._take(self, fitted)
            self.coef_ = np.vstack([model.coef_ for model in models])
            self.intercept_ = np.hstack([model.intercept_ for model in models])
            self.converged_ = all(model.converged_ for model in models)
            self.conflict_ = max(model.conflict_ for model in models)
            self.log_evidence_ = sum(model.log_evidence_ for model in models)
        else:
            super()._take(fitted)
        self.classes_ = fitted.classes

    @classmethod
    def restored(cls, fitted: Any) -> Self:
        stated = tagging.stated_of_tags(fitted) if isinstance(fitted, Tagged) else as_stated(fitted)
        model = cls(fitted.given_prior, classes=list(fitted.schema.classes), **stated)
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
