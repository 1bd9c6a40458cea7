"""The scikit-learn estimators that keep one model of many tasks."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import Tags

from hbprior.data.label_checks import row_names
from hbprior.data.labels import as_column, as_weights, distinct
from hbprior.data.roles import ColumnRoles, roles_of
from hbprior.estimators.classifier import (
    PriorClassifier,
    check_labels,
    check_same_classes,
    choose_classes,
    class_codes,
)
from hbprior.estimators.estimator import check_prior, column_names, with_column_names
from hbprior.estimators.learning import learn_for_old_tasks
from hbprior.estimators.predictor import ClassPredictor, NumberPredictor, Predictor
from hbprior.estimators.prior import Prior
from hbprior.estimators.regressor import PriorRegressor, given_numbers
from hbprior.estimators.task_warnings import check_forecasts, check_new_labels, check_roles
from hbprior.families.catalogue import family_for
from hbprior.families.classes import family_of
from hbprior.families.family import Family
from hbprior.families.yes_no import YES_NO
from hbprior.features.ids import as_keys
from hbprior.features.inputs import as_pandas
from hbprior.features.task_column import split_off
from hbprior.inference.labelled import Given, Labelled
from hbprior.inference.many import NONE, ManyFitted
from hbprior.inference.replacing import tasks_without_resent
from hbprior.latent.prior import Schema
from hbprior.latent.rows import Features
from hbprior.learning.method import Learned, Method
from hbprior.messages import InputError, places
from hbprior.summaries import decisions, task_tables
from hbprior.summaries.explain import explain_each
from hbprior.summaries.summary import Summary


class MultiTask(Predictor, ABC):
    prior: Prior | None
    task: str | int
    method: str | Method
    random_state: int | None
    n_jobs: int | None
    _fitted: ManyFitted
    _single: Any
    _n_task_columns = 1

    @abstractmethod
    def _outcome(self, roles: ColumnRoles) -> str: ...

    @abstractmethod
    def _labels(self, prior: Prior, y: np.ndarray) -> tuple[Family, Schema]: ...

    @abstractmethod
    def _given(self, many: ManyFitted, y: Any, owner: np.ndarray, *accepted: Any) -> Given: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit every task on its labelled rows, after learning a prior if none was given.

        Args:
            X: The features, and the column that names each row's task.
            y: Each row's label, or None or NaN.
            sample_weight: How many rows each row counts as.

        Returns:
            This estimator, fitted.
        """
        from hbprior.inference.updating import with_tasks  # so that a loaded model needs no JAX

        column = int(self.task) if isinstance(self.task, np.integer) else self.task
        if (prior := self.prior) is not None:
            check_prior(prior, is_classifier(self), "MultiTask")
            check_roles(prior, self._roles())
        whole = as_pandas(X)
        X, ids = split_off(whole, column, prior.schema.text_column if prior else None)
        if not len(ids):
            raise InputError("X has no rows. With no labels yet, a prior itself can predict.")
        learned = None
        if prior is None:
            learned, old_tasks = self._learned(X, y, pd.Series(ids, name=column), sample_weight)
            prior = Prior.of(learned.prior)
        elif prior.awaits_pool:
            prior = prior.adapt(X)
        family, schema = self._labels(prior, as_column(y, "y", len(ids)))
        schema = with_column_names(replace(schema, task_column=str(column)), X, y)
        schema = replace(schema, columns=column_names(whole))
        none, no_names = np.empty(0, dtype=int), pd.Series([], dtype=object)
        nothing = Labelled.none(prior.layout.width)
        empty = ManyFitted(prior, family, schema, column, no_names, none, nothing, none)
        many, owner = with_tasks(empty, ids)
        many.known.check_spellings()
        if learned:
            positions = many.positions(as_keys(old_tasks))
            many = replace(many, **learned.placed(positions, len(many.names)))
        with warnings.catch_warnings(action="ignore" if learned else None):  # learning has warned
            X = prior.layout.accept(X)
        prior.announce_new_groups(X)
        return self._extend(many, X, y, owner, sample_weight)

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, replace: bool = False
    ) -> Self:
        """Add labels and tasks, and refit only those that changed. The prior stays as it is.

        Args:
            X: The new rows only, with their tasks.
            y: Each one's label, or None or NaN.
            sample_weight: How many rows each row counts as.
            replace: With `time`, the labelled rows take the place of all those held for the same
                task and time.

        Returns:
            This estimator, fitted.
        """
        from hbprior.inference.updating import with_tasks

        if not hasattr(self, "_fitted"):
            return self.fit(X, y, sample_weight)
        X, ids = self._fitted.split(super()._ready(X)[1])
        many, owner = with_tasks(self._fitted, ids)
        known = self._fitted.known
        known.announce(known.unknown(ids[owner != NONE]), "and so new tasks are added")
        return self._extend(many, X, y, owner, sample_weight, replace)

    def _roles(self) -> ColumnRoles:
        settings = self.get_params(deep=False)
        return ColumnRoles(
            **{field.name: settings.get(field.name) for field in fields(ColumnRoles)}
        )

    def _learned(self, X: Any, y: Any, ids: pd.Series, weight: Any) -> tuple[Learned, list[Any]]:
        roles = self._roles()
        if isinstance(X, np.ndarray):
            roles = roles.without_column(int(self.task) % (X.shape[1] + 1))
        relation = {"outcome": self._outcome(roles), "sample_weight": weight}
        return learn_for_old_tasks(
            X, y, ids, self.method, self.random_state, self.n_jobs, roles, **relation
        )

    def _extend(
        self,
        many: ManyFitted,
        X: Features,
        y: Any,
        owner: np.ndarray,
        weight: Any,
        replaces: bool = False,
    ) -> Self:
        from hbprior.inference.updating import with_labels

        labels, weight = as_column(y, "y", len(owner)), as_weights(weight, len(owner))
        given = self._given(many, y, owner, X, labels, weight)
        if (orphans := given.has_label & (owner == NONE)).any():
            raise InputError(
                f"The task is missing at {places(row_names(y, len(owner))[orphans])}. Fill it in "
                "on every labelled row, or remove those rows."
            )
        n_held = len(many.owner)
        many = tasks_without_resent(many, given, owner) if replaces else many
        if 0 < n_held == len(many.owner):  # labels that are sent again were no forecast
            check_forecasts(many, given, owner)
        extended = with_labels(many, given, owner, self.n_jobs)
        self._take(extended)
        check_new_labels(extended, len(many.owner))
        return self

    def _ready(self, X: Any) -> tuple[ManyFitted, Any]:
        many, X = super()._ready(X)
        ids = split_off(X, many.column)[1]
        many.known.announce_predicted(many.known.unknown(ids))
        return many, X

    def _take(self, many: ManyFitted) -> None:
        super()._take(many)
        self.tasks_ = many.names.infer_objects().to_numpy()
        if is_classifier(self):
            self.classes_ = many.classes

    @classmethod
    def restored(cls, many: Any) -> Self:
        # A clone of a model that learned its own prior must learn again, or labels count twice.
        model = cls(None if (many.folds != NONE).any() else many.prior, many.column)
        settings = vars(roles_of(many.prior)) | {"outcome": many.family.outcome}
        model.set_params(
            **{name: settings[name] for name in model.get_params(False) if name in settings}
        )
        model._take(many)
        return model

    def __getitem__(self, task: Any) -> Any:
        """That task's own estimator, which takes rows without the task's column."""
        many = self.as_fitted()
        one = many.task(many.positions(as_keys([task]))[0])
        columns = tuple(name for name in one.schema.columns if name not in ("", str(many.column)))
        return self._single.restored(replace(one, schema=replace(one.schema, columns=columns)))

    def __contains__(self, task: Any) -> bool:
        return bool(self.as_fitted().positions(as_keys([task]))[0] != NONE)

    __iter__ = None  # or Python would count through tasks 0, 1, 2, … for ever

    def task_effects(self, *, level: float = 0.9) -> pd.DataFrame:
        """Each task's own weights, in the columns' units: the shared effect plus its random effect.

        Args:
            level: The share of the posterior that each interval holds.

        Returns:
            A line for each `task` and `feature`, with the task's `n_labels`, and the `effect` from
            `low` to `high`.
        """
        many = self.as_fitted()
        return task_tables.effects(many, task_tables.in_own_units(many), level)

    def ranking(self, *, level: float = 0.9, random_state: int | None = 0) -> pd.DataFrame:
        """The tasks from highest to lowest, each on the same reference rows.

        Those are like the labelled rows of all the tasks together, so that a task's own mix of rows
        is not held against it.

        Args:
            level: The share of the posterior that each interval holds.
            random_state: The seed of the draws.

        Returns:
            A line for each `task`, with its `n_labels`; its `expected` label on those rows, from
            `low` to `high`; `p_above_average`; and its `rank`, from `rank_low` to `rank_high`,
            where 1 is the highest. For two classes that is the probability of `classes_[1]`, and
            more classes each have a ranking.
        """
        return decisions.ranking(self.as_fitted(), level, np.random.default_rng(random_state))

    def explain(self, X: Any, *, top: int | None = None) -> pd.DataFrame:
        """What drove each prediction, with each row under its own task.

        Args:
            X: Rows like those given to `fit`.
            top: How many terms to list for each row. The smaller ones are added up as one.

        Returns:
            The table that `PriorClassifier.explain` describes.
        """
        return explain_each(*self._ready(X), top)

    def summary(self) -> Summary:
        """Describe the tasks that stand out, then the prior.

        Returns:
            A summary to print, with `.facts`, `.tables` and `.to_dict()`.
        """
        return task_tables.summary(self.as_fitted())

    def report(self, path: str | os.PathLike[str], *, tasks: Sequence[Any] = ()) -> None:
        """Write one self-contained HTML page of how the tasks differ.

        Args:
            path: The file to write.
            tasks: Tasks to draw by name, beside those that stand out.
        """
        from hbprior.report.tasks import write_report

        write_report(self.as_fitted(), path, tasks)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class MultiTaskClassifier(ClassPredictor, MultiTask):
    """One classifier for a table of many tasks, each fitted under the same prior.

    A task with no labels, or one never seen, gets the prior's prediction.

    Args:
        prior: A `Prior` from other tasks. Without one, it is learned from the rows given to `fit`.
        task: The column of X that names each row's task; for an array, its position.
        classes: As in `PriorClassifier`.
        method, offset, text_features, time, groups, random_state: As in `learn_prior`, if it learns
            its prior.
        n_jobs: How many joblib workers share the batches of tasks.

    Attributes:
        tasks_, classes_, prior_: The tasks seen so far, the labels, and the prior that was used.
        feature_names_in_, n_features_in_: The columns that `fit` was given, with the task's.

    Examples:
        >>> import hbprior
        >>> rows = hbprior.simulate_meetings(researchers=3, military=3)
        >>> X, y = rows.drop(columns="label"), rows["label"]
        >>> model = hbprior.MultiTaskClassifier(task="task", method="ensemble").fit(X, y)
        >>> model.predict_proba(X[:3]).shape
        (3, 2)
        >>> model["military-01"].classes_.tolist()  # that task's own PriorClassifier
        ['no', 'yes']
    """

    _single = PriorClassifier

    def __init__(
        self,
        prior: Prior | None = None,
        task: str | int = "task",
        *,
        classes: Any = None,
        method: str | Method = "auto",
        offset: str | None = None,
        text_features: Sequence[str] = (),
        time: str | int | None = None,
        groups: Sequence[str] = (),
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.prior, self.task, self.classes, self.offset = prior, task, classes, offset
        self.text_features, self.random_state, self.n_jobs = text_features, random_state, n_jobs
        self.method, self.time, self.groups = method, time, groups

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        classes: Any = None,
        replace: bool = False,
    ) -> Self:
        """Add labels and tasks, and refit only those that changed. The prior stays as it is.

        Args:
            X: The new rows only, with their tasks.
            y: Each one's class, or None or NaN.
            sample_weight: How many rows each row counts as.
            classes: On the first call, every label that the tasks can have.
            replace: With `time`, the labelled rows take the place of all those held for the same
                task and time.

        Returns:
            This estimator, fitted.
        """
        if hasattr(self, "_fitted"):
            check_same_classes(classes, self.classes_)
            return super().partial_fit(X, y, sample_weight, replace=replace)
        declared, self.classes = self.classes, self.classes if classes is None else classes
        try:
            return self.fit(X, y, sample_weight)
        finally:
            self.classes = declared

    def _outcome(self, roles: ColumnRoles) -> str:
        return YES_NO.outcome

    def _labels(self, prior: Prior, y: np.ndarray) -> tuple[Family, Schema]:
        classes = tuple(choose_classes(prior, self.classes, distinct(y, "y")))
        return family_of(len(classes), prior.family), replace(prior.schema, classes=classes)

    def _given(self, many: ManyFitted, y: Any, owner: np.ndarray, *accepted: Any) -> Given:
        X, labels, weight = accepted
        declared = many.schema.classes if len(many.owner) else self.classes
        coded = distinct(labels, "y")
        check_labels(many.prior, declared, X, coded, row_names(y, len(labels)), owner)
        codes = class_codes(many.prior, list(many.schema.classes), coded)
        return Given(X, codes, weight, codes >= 0)


class MultiTaskRegressor(NumberPredictor, MultiTask):
    """One model of any outcome but classes for a table of many tasks, with partial pooling.

    A task with no labels, or one never seen, gets the prior's prediction.

    Args:
        prior: A `Prior` from other tasks. Without one, it is learned from the rows given to `fit`.
        task: The column of X that names each row's task; for an array, its position.
        outcome, event, trials, standard_error: What the label is, as in `learn_prior`.
        method, offset, text_features, time, groups, random_state: As in `learn_prior`, if it learns
            its prior.
        n_jobs: How many joblib workers share the batches of tasks.

    Attributes:
        tasks_, prior_: The tasks seen so far, and the prior that was used.
        feature_names_in_, n_features_in_: The columns that `fit` was given, with the task's.

    Examples:
        >>> import hbprior, numpy as np, pandas as pd
        >>> rng, shop = np.random.default_rng(0), np.repeat(np.arange(5), 20)
        >>> X = pd.DataFrame({"shop": shop, "price": rng.normal(size=100)})
        >>> sales = 10 + shop - 2 * X["price"] + rng.normal(0, 0.3, 100)
        >>> model = hbprior.MultiTaskRegressor(task="shop", method="ensemble").fit(X, sales)
        >>> model.predict(pd.DataFrame({"shop": [0, 4], "price": 1.0})).round().tolist()
        [8.0, 12.0]
    """

    _single = PriorRegressor

    def __init__(
        self,
        prior: Prior | None = None,
        task: str | int = "task",
        *,
        outcome: str = "number",
        method: str | Method = "auto",
        offset: str | None = None,
        text_features: Sequence[str] = (),
        time: str | int | None = None,
        groups: Sequence[str] = (),
        event: str | int | None = None,
        trials: str | int | None = None,
        standard_error: str | int | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.prior, self.task, self.outcome, self.offset = prior, task, outcome, offset
        self.event, self.trials, self.standard_error = event, trials, standard_error
        self.text_features, self.random_state, self.n_jobs = text_features, random_state, n_jobs
        self.method, self.time, self.groups = method, time, groups

    def _outcome(self, roles: ColumnRoles) -> str:
        """Whole numbers are numbers here, unless the user says otherwise."""
        if (family := family_for(self.outcome, roles.label_parts, has_fractions=True)).has_classes:
            raise InputError("outcome is 'classes'. Use MultiTaskClassifier for those.")
        return family.outcome

    def _labels(self, prior: Prior, y: np.ndarray) -> tuple[Family, Schema]:
        if prior.family.has_classes:
            raise InputError("A stated prior knows no noise. Leave it out, or use learn_prior.")
        return prior.family, prior.schema

    def _given(self, many: ManyFitted, y: Any, owner: np.ndarray, *accepted: Any) -> Given:
        return given_numbers(many.prior, y, *accepted)
