"""The model behind the labelling loop: it refits as labels come, and picks the next row."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hbprior.estimators.assessing import assess
from hbprior.estimators.finder import Finder
from hbprior.estimators.hints import hints_for
from hbprior.estimators.suggest import most_telling
from hbprior.model.families.classes import family_of
from hbprior.model.fitted import NO_HINTS, Fitted, Hints, Labelled
from hbprior.model.left_out import doubts
from hbprior.model.matrices import Matrix, stacked
from hbprior.model.predictive import Predictive
from hbprior.model.prior import Prior
from hbprior.model.rows import Features, take
from hbprior.solve.hinted import fit_with_hints
from hbprior.solve.runtime import few_blas_threads

_SAMPLE = 400


class Learner:
    """`said` holds the descriptions and the prevalence. Only `open` rows are asked about."""

    def __init__(
        self, prior: Prior, X: Features, is_open: np.ndarray, said: tuple[Any, Any], seed: int
    ) -> None:
        self.prior, self._X, self._said = prior, X, said
        self._order = np.random.default_rng(seed).permutation(np.flatnonzero(is_open))
        self._encoded: dict[int, Matrix] = {}
        self._sample = self._drawn(self._order)
        self._typical = self._sample[1]
        self._given = replace(Fitted.without_labels(prior), hints=Hints(trust=1.0))
        self._labels: dict[int, Any] = {}

    def _drawn(self, rows: np.ndarray) -> tuple[np.ndarray, Matrix]:
        return rows[:_SAMPLE], self.prior.layout.encode(take(self._X, rows[:_SAMPLE]))

    def refit(self, labels: dict[int, Any], classes: list[Any]) -> None:
        layout, self._labels = self.prior.layout, labels
        if new := [row for row in self._labels if row not in self._encoded]:
            rows = layout.encode(take(self._X, np.array(new)))
            self._encoded |= {row: rows[[k]] for k, row in enumerate(new)}
        rows = stacked(self._typical[:0], *map(self._encoded.__getitem__, self._labels))
        y = np.array([*map(classes.index, labels.values())], dtype=int)
        hints = hints_for(layout, classes, *self._said) if len(classes) > 1 else NO_HINTS
        self._given = replace(
            self._given,
            family=family_of(max(len(classes), 2)),
            labelled=Labelled.of(rows, y),
            schema=replace(self.prior.schema, classes=tuple(classes)),
            hints=replace(hints, trust=self._given.hints.trust),
            documents=take(self._X, np.array([*self._labels], dtype=int)),
        )
        vars(self).pop("fit", None)

    @cached_property
    def fit(self) -> Fitted:
        """Solved only when it is asked for, since a search of documents ranks without it."""
        given = self._given
        if len(given.labelled.y) or given.hints.descriptions is not None:
            with few_blas_threads(len(self._labels)):
                fit = fit_with_hints(self.prior, given.labelled, given.family, given.hints)
        else:
            fit = Fitted.without_labels(self.prior, given.family)
        self._given = replace(fit, schema=given.schema, documents=given.documents)
        return self._given

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.prior.layout, self._X)

    def _likeliness(self, target: int) -> np.ndarray:
        if isinstance(self._X, pd.Series):
            return self._finder.scores(self._given, target)
        return self.fit.apply(Predictive.expected, self._X)[:, target]

    def pick(self, is_left: np.ndarray, target: int | None) -> int:
        """The likeliest to be `target`, once anything is known of it, or else the most telling."""
        if target is not None and (self.prior.schema.shared or self._given.counts[target]):
            return int(np.where(is_left, self._likeliness(target), -np.inf).argmax())
        if is_left[self._sample[0]].sum() < min(_SAMPLE / 2, is_left.sum()):
            self._sample = self._drawn(self._order[is_left[self._order]])
        positions, rows = self._sample
        kept = np.flatnonzero(is_left[positions])
        with few_blas_threads(len(self._labels)):
            return int(positions[kept[most_telling(self.fit, rows[kept], 1)[0]]])

    def accuracy(self) -> pd.Series | None:
        """Once there are labels of two classes."""
        if len(set(self._labels.values())) < 2 or not self._typical.shape[0]:
            return None
        return assess(self.fit, self.fit.expected(self._typical)).table.loc["accuracy"]

    def doubted(self) -> list[int]:
        """The rows for which the other labels favour another class, the most doubtful first."""
        if len(set(self._labels.values())) < 2:
            return []
        table, rows = doubts(self.fit, len(self._labels)), list(self._labels)
        return [rows[k] for k in table["row"][table["its_probability"] > table["probability"]]]
