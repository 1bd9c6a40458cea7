"""The scikit-learn classifier that fits a new task under any Prior."""

import os
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hbprior.data.slips import check_classes, check_documents, row_names
from hbprior.estimators.fixed import RidgePrior
from hbprior.estimators.pool import Pool
from hbprior.estimators.prior import Fit, Prior
from hbprior.messages import InputError, counted, listing, warn
from hbprior.model.covariance import Matrix, stacked
from hbprior.model.explain import explain
from hbprior.model.summary import Summary
from hbprior.store import archive
from hbprior.terms.inputs import (
    Features,
    as_column,
    as_pandas,
    distinct,
    is_text,
    named_by_position,
    take,
    was_converted,
)

MOST_CLASSES = 1000


class PriorClassifier(ClassifierMixin, BaseEstimator):
    """Logistic regression under a learned prior, for a task with few labels.

    Args:
        prior: A `Prior`. Without one, this is L2 logistic regression with C = 1.
        classes: Every label that the task can have. By default they are those of a shared-label
            prior, or else those in `y`.

    Attributes:
        classes_: The labels, sorted. A positive weight favours `classes_[1]`.
        coef_, intercept_: The weights in the columns' own units, one row for two classes.
        feature_names_: The encoded columns that `coef_` refers to.
        prior_: The prior that was used: `prior`, adapted if it had to be.
        converged_: Whether the solver reached the optimum.
        log_evidence_: The Laplace approximation to log p(y | X).
        conflict_: The probability that this task is unlike the old ones, if the prior allows it.
    """

    _pool: Pool | None

    def __init__(self, prior: Prior | None = None, *, classes: Any = None) -> None:
        self.prior = prior
        self.classes = classes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the rows that have a label. None or NaN in `y` marks a row that has none."""
        return self._start(X, y, sample_weight, self.classes)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add labels. The result is that of one `fit` on all the rows given so far."""
        if not hasattr(self, "_fitted"):
            return self._start(X, y, sample_weight, self.classes if classes is None else classes)
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes changed from {listing(self.classes_)}. Call fit to restart.")
        given_y = y
        X, y, weight = self._accept(self.prior_, self._ready(X)[1], y, sample_weight)
        _check_labels(self.prior_, self.classes_, X, y, row_names(given_y, len(y)))
        codes = _codes(self.prior_, self.classes_, y)
        if self._pool is not None:
            self._pool = self._pool.extended(X, codes, weight)
            X, codes, weight = self._pool.documents, self._pool.y, self._pool.weight
            prior = self.prior_.adapt(X)
            self._solve(prior, self.classes_, *_labelled_rows(prior, X, codes, weight))
            return self._warn()
        rows, codes, weight = _labelled_rows(self.prior_, X, codes, weight)
        earlier = self._fitted
        codes, weight = np.append(earlier.y, codes), np.append(earlier.weight, weight)
        self._solve(self.prior_, self.classes_, stacked(earlier.rows, rows), codes, weight)
        return self._warn()

    def _start(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        given_X, given_y = X, y
        if self.prior is None:
            X, y = self._validated(as_pandas(X), y)
            prior: Prior = RidgePrior.over(X.shape[1], getattr(self, "feature_names_in_", None))
        elif isinstance(self.prior, Prior):
            prior = self.prior
        else:
            raise InputError(
                f"prior is a {type(self.prior).__name__}. Give a Prior, from learn_prior or load."
            )
        X, y, weight = self._accept(prior, X, y, sample_weight)
        if not weight.any():
            raise InputError("Every sample_weight is zero. Give at least one row some weight.")
        _check_labels(prior, classes, X, y, row_names(given_y, len(y)))
        classes = _choose_classes(prior, classes, y)
        codes = _codes(prior, classes, y)
        pool = Pool.of(X, codes, weight) if prior._awaits_pool else None
        prior = prior if pool is None else prior.adapt(X)
        self._solve(prior, classes, *_labelled_rows(prior, X, codes, weight))
        self._pool = pool
        self.text_column_, self.label_column_ = _name_of(given_X), _name_of(given_y)
        if X.ndim == 2:
            self.n_features_in_ = X.shape[1]
        return self._warn()

    def _validated(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        """scikit-learn's checks of the input, which know nothing of rows without a label."""
        labels = np.asarray(y, dtype=object)
        if not (missing := np.asarray(pd.isna(labels))).any() or missing.all():
            X, y = validate_data(self, X, y, accept_sparse="csr")
            check_classification_targets(y)
            return X, y
        return validate_data(self, X, accept_sparse="csr"), labels

    def _accept(
        self, prior: Prior, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Features, np.ndarray, np.ndarray]:
        X = prior.encoding.accept(X)
        if (n_rows := X.shape[0]) == 0:
            raise InputError("X has no rows. With no labels yet, use prior.predict_proba.")
        weight = np.ones(n_rows)
        if sample_weight is not None:
            weight = as_column(sample_weight, "sample_weight", n_rows).astype(float)
            if not (np.isfinite(weight) & (weight >= 0)).all():
                raise InputError("sample_weight must be finite and not negative. Correct it.")
        return X, as_column(y, "y", n_rows), weight

    def _solve(
        self, prior: Prior, classes: np.ndarray, rows: Matrix, y: np.ndarray, weight: np.ndarray
    ) -> None:
        fit = self._fitted = prior._fit(rows, y, weight, len(classes))
        weights = prior.encoding.in_own_units(fit.rule.mean_weights(fit.posterior))
        self.prior_, self.classes_ = prior, classes
        self.coef_, self.intercept_ = weights[:-1].T, weights[-1]
        self.converged_ = fit.posterior.converged
        self.log_evidence_ = fit.posterior.log_evidence
        self.conflict_ = fit.posterior.guard_share

    def _warn(self) -> Self:
        if not self.converged_:
            message = (
                "The fit did not converge, so its weights may be off. Scale the columns, or give "
                "the prior smaller variances."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        if self._fitted.posterior.contradicts_prior:
            verdict = "contradict" if self.conflict_ >= 0.5 else "are somewhat unusual for"
            warn(
                f"These labels {verdict} the old tasks. They raise the chance that this task is "
                f"unlike them to {min(self.conflict_, 0.99):.0%}, and the fit leans that much on "
                "its own labels. Check that the labels are not swapped and that the columns mean "
                "what they did."
            )
        return self

    @property
    def feature_names_(self) -> np.ndarray:
        return np.array(self.prior_.encoding.names, dtype=object)

    def _ready(self, X: Any) -> tuple[Fit, Any]:
        check_is_fitted(self)
        if self.prior is None:
            if was_converted(X := as_pandas(X)) and hasattr(self, "feature_names_in_"):
                names = self.feature_names_in_.tolist()
                X = X[names] if set(X) == set(names) else named_by_position(X, names)
            X = validate_data(self, X, accept_sparse="csr", reset=False)
        return self._fitted, X

    def predict_proba(self, X: Any) -> np.ndarray:
        fit, X = self._ready(X)
        return fit.apply(fit.rule.probabilities, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of `classes_[1]`; with more classes, a score for each."""
        fit, X = self._ready(X)
        logits = fit.apply(fit.rule.logits, X)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_interval(self, X: Any, *, level: float = 0.9) -> np.ndarray:
        """A central posterior interval for each row's probability of `classes_[1]`.

        The shape is (rows, 2), or (rows, classes, 2) with more than two classes.
        """
        if not 0 < level < 1:
            raise InputError(f"level is {level}. Give a share between 0 and 1, such as 0.9.")
        fit, X = self._ready(X)

        def bounds(posterior: Any, rows: Matrix) -> np.ndarray:
            tails = (1 - level) / 2, (1 + level) / 2
            return np.stack([fit.rule.quantile(posterior, rows, each) for each in tails], axis=-1)

        interval = fit.apply(bounds, X)
        return interval[:, 0] if len(self.classes_) == 2 else interval

    def explain(self, X: Any, *, top: int | None = None) -> pd.DataFrame:
        """What drove each prediction: one line for each row and column or word, largest first.

        A row's `contribution`s add up to its `decision_function`: the log odds of `toward`.
        Remainders have names in brackets, and with `top` the smaller terms become one.
        For shared labels each splits into `from_old_tasks` and `from_new_labels`.
        """
        fit, X = self._ready(X)
        before = self.prior_._unfitted() if self.prior_.schema.shared else None
        return explain(fit, before if len(self.classes_) == 2 else None, self.classes_, X, top)

    def similar_tasks(self) -> pd.DataFrame:
        """The old tasks, ranked by how well each one's weights explain the new labels."""
        check_is_fitted(self)
        fit = self._fitted
        if (ranked := self.prior_._similar_tasks(fit.rows, fit.y, fit.weight)) is None:
            raise InputError(
                "This prior keeps nothing about single old tasks. Learn it with "
                "EmpiricalBayes(keep_tasks=True) (--keep-tasks)."
            )
        return ranked

    def summary(self) -> Summary:
        """The fit, then the prior under it. Print it, or call `.to_dict()` on it."""
        check_is_fitted(self)
        fit, prior = self._fitted, self.prior_.summary()
        facts = {
            "classes": self.classes_.tolist(),
            "labels_per_class": np.bincount(fit.y, minlength=len(self.classes_)).tolist(),
            "converged": self.converged_,
        }
        if fit.posterior.prior.guarded:
            facts["chance_unlike_old_tasks"] = self.conflict_
        if (
            len(shares := fit.posterior.shares[: len(fit.posterior.prior.without_guard().shares)])
            > 1
        ):
            facts["chance_of_each_cluster"] = shares.tolist()
        tables = {"weights": self._weights_table()}
        if (similar := self.prior_._similar_tasks(fit.rows, fit.y, fit.weight)) is not None:
            tables["similar_tasks"] = similar
        title = f"Classifier fitted on {counted(len(fit.y), 'label')}. {prior.title}"
        return Summary(title, prior.facts | facts, tables | prior.tables)

    def _weights_table(self) -> pd.DataFrame:
        """Each weight as a positive one, toward the class that it favours."""
        fit = self._fitted
        table = fit.encoding.readable(fit.rule.mean_weights(fit.posterior))
        if len(self.classes_) == 2:
            table = table.assign(toward=(table["weight"] >= 0) * 1, weight=table["weight"].abs())
        table = table[table["weight"] >= 0].reset_index(drop=True)
        return table.assign(toward=self.classes_[table["toward"]])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior and the encoded labelled rows. Treat the file like the data."""
        check_is_fitted(self)
        fit, classes = self._fitted, tuple(self.classes_.tolist())
        columns = self.text_column_, self.label_column_, self._pool
        archive.save(
            SavedClassifier(self.prior_, classes, fit.rows, fit.y, fit.weight, *columns), path
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = tags.input_tags.string = self.prior is not None
        return tags


@dataclass(frozen=True, eq=False)
class SavedClassifier:
    """A classifier as stored. The fit is convex, so solving it again gives the same model."""

    kind: ClassVar[str] = "classifier"
    prior: Prior
    classes: tuple[Any, ...]
    rows: Matrix
    y: np.ndarray
    weight: np.ndarray
    text_column: str | None = None
    label_column: str | None = None
    pool: Pool | None = None

    def restore(self) -> PriorClassifier:
        if not 2 <= len(self.classes) <= MOST_CLASSES or (self.y >= len(self.classes)).any():
            raise ValueError("its labels do not match its classes")
        if self.rows.shape != (len(self.y), len(self.prior.encoding.names) + 1):
            raise ValueError("its rows do not match its prior")
        model = PriorClassifier(self.prior, classes=list(self.classes))
        model._solve(self.prior, np.array(self.classes), self.rows, self.y, self.weight)
        model._pool = self.pool
        model.text_column_, model.label_column_ = self.text_column, self.label_column
        return model


def _name_of(column: Any) -> str | None:
    return name if isinstance(name := getattr(column, "name", None), str) and name else None


def _check_labels(prior: Prior, classes: Any, X: Features, y: np.ndarray, rows: pd.Index) -> None:
    codes, values = distinct(y, "y")
    check_classes(
        codes, values, rows, [*prior.schema.class_of, *(() if classes is None else classes)]
    )
    if is_text(X):
        check_documents(X, codes, values, rows)


def _choose_classes(prior: Prior, given: Any, y: np.ndarray) -> np.ndarray:
    if given is not None:
        classes = distinct(np.array(list(given), dtype=object), "classes")[1]
    else:
        classes = list(prior.schema.classes) or distinct(y, "y")[1]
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
    if len(classes) > 2 and prior._mixture(np.ones(len(classes))).mean.any():
        raise InputError(
            f"A prior mean says which of two classes a feature favours, but there are "
            f"{len(classes)} classes. Use a prior with mean zero."
        )
    return np.array(classes)


def _codes(prior: Prior, classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each label's position among the classes, or -1 where there is none."""
    codes, values = distinct(y, "y")
    position = {name: index for index, name in enumerate(classes.tolist())}
    position |= {value: position[name] for value, name in prior.schema.class_of.items()}
    if unknown := [value for value in values if value not in position]:
        raise InputError(
            f"The labels {listing(unknown)} are not among the known ones: {listing(position)}. "
            "Correct them, or leave those rows unlabelled."
        )
    return np.array([*(position[value] for value in values), -1])[codes]


def _labelled_rows(
    prior: Prior, X: Features, codes: np.ndarray, weight: np.ndarray
) -> tuple[Matrix, np.ndarray, np.ndarray]:
    if not (labelled := codes >= 0).all():
        X, codes, weight = take(X, labelled), codes[labelled], weight[labelled]
    return prior.encoding.encode(X), codes, weight
