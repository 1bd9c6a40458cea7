"""The model behind the labelling loop: it refits as labels come, and picks the next row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.estimators.assessing import assess
from hbprior.estimators.finder import Finder
from hbprior.estimators.hints import hints_for
from hbprior.estimators.progress import Progress, likely_gain
from hbprior.estimators.suggest import most_telling
from hbprior.model.explain import explain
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
_LIKELIEST, _TELLING = 1000, 8  # rows in a plan, at least
_LABELS_PER_LAG = 25  # a plan may lack one label in this many
_LABELS_PER_FORECAST = 10


class Reason(NamedTuple):
    feature: str
    weight: float
    toward: Any


class _State(NamedTuple):
    labels: dict[int, Any]
    classes: list[Any]


class _Plan(NamedTuple):
    """The rows to ask about, best first, as they were in one `state`."""

    state: _State
    rows: np.ndarray
    lag: int


class Learner:
    """`said` holds the descriptions and the prevalence. Only `open` rows are asked about.

    The slow work takes turns, in any thread. `tell` never waits for it, and `pick` seldom.
    """

    def __init__(
        self, prior: Prior, X: Features, is_open: np.ndarray, said: tuple[Any, Any], seed: int
    ) -> None:
        self.prior, self._X, self._said = prior, X, said
        self._order = np.random.default_rng(seed).permutation(len(is_open))
        self._encoded: dict[int, Matrix] = {}
        self._sample = self._drawn(self._order[is_open[self._order]])
        self._typical = self._sample[1]
        self._given = replace(Fitted.without_labels(prior), hints=Hints(trust=1.0))
        self._told = _State({}, [])
        self._state: _State | None = None
        self._plan: _Plan | None = None
        self._is_solved = False
        self._forecast: tuple[int, Progress | None] = 0, None
        self._working = RLock()

    def _drawn(self, rows: np.ndarray) -> tuple[np.ndarray, Matrix]:
        return rows[:_SAMPLE], self.prior.layout.encode(take(self._X, rows[:_SAMPLE]))

    def tell(self, labels: dict[int, Any], classes: list[Any]) -> None:
        self._told = _State(labels, classes)

    def pick(self, is_left: np.ndarray, target: int | None) -> int:
        """From the last plan if that is recent, so that nobody waits for a refit."""
        if (
            (plan := self._plan) is None
            or not self._is_recent(plan)
            or not is_left[plan.rows].any()
        ):
            plan = self.plan(is_left, target)
        return int(plan.rows[is_left[plan.rows]][0])

    def _is_recent(self, plan: _Plan) -> bool:
        then, now = plan.state, self._told
        changed = sum(then.labels.get(row) != it for row, it in now.labels.items())
        changed += len(then.labels.keys() - now.labels.keys())
        has_new_class = {*then.labels.values()} != {*now.labels.values()}
        return changed <= plan.lag and then.classes == now.classes and not has_new_class

    def plan(self, is_left: np.ndarray, target: int | None, shown: Sequence[int] = ()) -> _Plan:
        """The likeliest to be `target`, once anything is known of it, or else the most telling."""
        with self._working:
            state = self._caught_up()
            if (plan := self._plan) and plan.state == state and is_left[plan.rows].any():
                return plan
            lag = len(state.labels) // _LABELS_PER_LAG
            if target is not None and (self.prior.schema.shared or self._given.counts[target]):
                scores = np.where(is_left, self._likeliness(target), -np.inf)
                self._plan = _Plan(state, np.argsort(-scores, kind="stable")[:_LIKELIEST], lag)
            else:  # picks allow for the `shown` rows and each other, whatever their labels will be
                self._plan = _Plan(
                    state, self._most_telling(is_left, shown, _TELLING + lag), lag + 1
                )
            return self._plan

    def _caught_up(self) -> _State:
        if (state := self._told) == self._state:
            return state
        layout, (labels, classes) = self.prior.layout, state
        rows = stacked(self._typical[:0], *self._rows(list(labels)))
        y = np.array([*map(classes.index, labels.values())], dtype=int)
        hints = hints_for(layout, classes, *self._said) if len(classes) > 1 else NO_HINTS
        self._given = replace(
            self._given,
            family=family_of(max(len(classes), 2)),
            labelled=Labelled.of(rows, y),
            schema=replace(self.prior.schema, classes=tuple(classes)),
            hints=replace(hints, trust=self._given.hints.trust),
            documents=take(self._X, np.array([*labels], dtype=int)),
        )
        self._state, self._is_solved = state, False
        return state

    def _rows(self, wanted: Sequence[int]) -> list[Matrix]:
        if new := [row for row in wanted if row not in self._encoded]:
            rows = self.prior.layout.encode(take(self._X, np.array(new)))
            self._encoded |= {row: rows[[k]] for k, row in enumerate(new)}
        return [self._encoded[row] for row in wanted]

    def _fit(self) -> Fitted:
        """Solved only when it is asked for, since a search of documents ranks without it."""
        if not self._is_solved:
            given = self._given
            if len(given.labelled.y) or given.hints.descriptions is not None:
                with few_blas_threads(len(given.labelled.y)):
                    fit = fit_with_hints(self.prior, given.labelled, given.family, given.hints)
            else:
                fit = Fitted.without_labels(self.prior, given.family)
            self._given = replace(fit, schema=given.schema, documents=given.documents)
            self._is_solved = True
        return self._given

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.prior.layout, self._X)

    def _likeliness(self, target: int) -> np.ndarray:
        if isinstance(self._X, pd.Series):
            return self._finder.scores(self._given, target)
        return self._fit().apply(Predictive.expected, self._X)[:, target]

    def _most_telling(self, is_left: np.ndarray, shown: Sequence[int], n: int) -> np.ndarray:
        if is_left[self._sample[0]].sum() < min(_SAMPLE / 2, is_left.sum()):
            self._sample = self._drawn(self._order[is_left[self._order]])
        positions, rows = self._sample
        kept = np.flatnonzero(is_left[positions])
        rows = stacked(*self._rows(shown), rows[kept])
        with few_blas_threads(len(self._given.labelled.y)):
            picks = most_telling(self._fit(), rows, min(n, len(kept)), len(shown))
        return positions[kept[np.array(picks) - len(shown)]]

    def _has_two_classes(self) -> bool:
        return len({*self._caught_up().labels.values()}) > 1

    def accuracy(self) -> pd.Series | None:
        """Once there are labels of two classes."""
        with self._working:
            if not self._has_two_classes() or not self._typical.shape[0]:
                return None
            return assess(self._fit(), self._fit().expected(self._typical)).table.loc["accuracy"]

    def gain(self) -> Progress | None:
        """Whether more labels would help. It takes several refits, so it is seldom renewed."""
        with self._working:
            if not self._has_two_classes() or not self._typical.shape[0]:
                return None
            count, (then, forecast) = len(self._given.labelled.y), self._forecast
            if forecast is None or abs(count - then) >= max(_LABELS_PER_FORECAST, then / 5):
                with few_blas_threads(count):
                    forecast = likely_gain(self._fit(), self._typical, np.random.default_rng(0))
                self._forecast = count, forecast
            return forecast

    def doubted(self) -> list[int]:
        """The rows for which the other labels favour another class, the most doubtful first."""
        with self._working:
            rows = list(self._caught_up().labels)
            if len(set(self._given.labelled.y)) < 2:
                return []
            table = doubts(self._fit(), len(rows))
        return [rows[k] for k in table["row"][table["its_probability"] > table["probability"]]]

    def reasons(self, row: int, n: int) -> list[Reason]:
        """The words or columns that weigh most in the row's score, the heaviest first."""
        with self._working:
            if not self._has_two_classes() and np.count_nonzero(self._given.counts) < 2:
                return []
            fit = self._fit()
            terms = explain(fit, take(self._X, np.array([row])), n)
        terms = terms[~terms["feature"].astype("str").str.fullmatch(r"\(.*\)")]
        other = fit.classes[0] if fit.family.n_scores == 1 else None
        found = (
            Reason(
                str(it.feature), abs(it.contribution), it.toward if it.contribution > 0 else other
            )
            for it in terms.itertuples()
        )
        return [it for it in found if it.toward is not None]
