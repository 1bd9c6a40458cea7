"""The model behind the labelling loop: it refits as labels come, and picks the next row."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.data.labels import Coded
from hbprior.data.tags import split_tags
from hbprior.estimators.assessing import assess
from hbprior.estimators.finder import Finder
from hbprior.estimators.guessing import guess_codes, learned_guesses
from hbprior.estimators.hints import hints_for
from hbprior.estimators.progress import Progress, likely_gain
from hbprior.estimators.suggest import most_telling
from hbprior.estimators.tagging import hints_for_tag
from hbprior.families.classes import family_of
from hbprior.inference.fitted import NO_HINTS, Fitted, Hints
from hbprior.inference.guesses import Guesses
from hbprior.inference.hinted import fit_with_hints
from hbprior.inference.labelled import Labelled
from hbprior.inference.left_out import doubts
from hbprior.inference.predictive import Predictive
from hbprior.inference.runtime import few_blas_threads
from hbprior.labelling.classes import Said
from hbprior.latent.blocks import Index
from hbprior.latent.prior import Prior
from hbprior.latent.rows import Features, take
from hbprior.matrices import Matrix, stacked
from hbprior.spelling import matching
from hbprior.summaries.explain import explain

_SAMPLE = 400
_LIKELIEST, _TELLING = 1000, 8  # rows in a plan, at least
_LABELS_PER_LAG = 25  # a plan or a fit may lack one label in this many
_FAINT = 0.25  # of the heaviest word's weight
_DRY_GUESSES = 20  # wrong guesses in a row, after which a search no longer puts guessed rows first
_LABELS_PER_FORECAST, _MOST_FORECAST = 10, 300


class Reason(NamedTuple):
    feature: str
    toward: Any


class State(NamedTuple):
    """What the model is told. `renamed` is for guesses, which may name a former class."""

    labels: dict[int, Any]
    classes: list[Any]
    find: Any
    said: Said
    renamed: dict[str, Any]

    @property
    def stated(self) -> tuple[Any, Any]:
        return self.said.get("descriptions"), self.said.get("prevalence")

    @property
    def lag(self) -> int:
        """How many changes may pass before a refit. The longer one takes, the less it matters."""
        return len(self.labels) // _LABELS_PER_LAG

    def is_within(self, lag: int, now: "State") -> bool:
        if self.classes != now.classes or {*self.labels.values()} != {*now.labels.values()}:
            return False
        return len({row for row, _ in self.labels.items() ^ now.labels.items()}) <= lag


class _Plan(NamedTuple):
    """The rows to ask about, best first. It is renewed before it is `lag` changes old."""

    state: State
    rows: np.ndarray
    lag: int
    renewed_after: int

    def serves(self, now: State, is_left: np.ndarray, lag: int) -> bool:
        return self.state.is_within(lag, now) and bool(is_left[self.rows].any())


class _Solved(NamedTuple):
    state: State
    fit: Fitted


class Learner:
    """Only `is_open` rows are asked about.

    The slow work takes turns, in any thread. `tell`, `pick` and `chances` never wait.
    """

    def __init__(
        self,
        prior: Prior,
        X: Features,
        is_open: np.ndarray,
        seed: int,
        guesses: Coded | None = None,
    ) -> None:
        prior = prior.knowing(X)
        self.prior, self._X = prior, X
        self._index = prior.index_of(X)
        self.guesses = guesses
        self._guessed: tuple[list[Any], Guesses | None] = [], None
        self._order = np.random.default_rng(seed).permutation(len(is_open))
        self._encoded: dict[int, Matrix] = {}
        self._sample = self._drawn(self._order[is_open[self._order]])
        self._typical, self._typical_index = self._sample[1], self._at(self._sample[0])
        self._given = replace(Fitted.without_labels(prior), hints=Hints(trust=1.0))
        self._told = State({}, [], None, {}, {})
        self._state = self._told._replace(classes=[None])  # unlike any that is told
        self._plan: _Plan | None = None
        self._solved: _Solved | None = None
        self._known: dict[Any, tuple[_Solved, Any]] = {}
        self._forecast: tuple[int, Progress | None] = 0, None
        self._working = RLock()

    def _drawn(self, rows: np.ndarray) -> tuple[np.ndarray, Matrix]:
        return rows[:_SAMPLE], self.prior.layout.encode(take(self._X, rows[:_SAMPLE]))

    def _at(self, rows: Any) -> Index | None:
        return self._index and self._index.take(np.array(rows, dtype=int))

    def tell(self, state: State) -> None:
        self._told = state

    def is_ready(self, is_left: np.ndarray) -> bool:
        """Whether the last plan is recent enough to pick from."""
        return (plan := self._plan) is not None and plan.serves(self._told, is_left, plan.lag)

    def pick(self, is_left: np.ndarray) -> int:
        """The best that is left of the last plan, or if that is used up, a row drawn at random."""
        plan = self._plan
        rows = plan.rows if plan and is_left[plan.rows].any() else self._order
        return int(rows[is_left[rows]][0])

    def plan(self, is_left: np.ndarray, shown: Sequence[int] = ()) -> _Plan:
        """The likeliest to be the sought class, once it is known at all, or the most telling."""
        with self._working:
            if (plan := self._plan) and plan.serves(self._told, is_left, plan.renewed_after):
                return plan
            lag = (state := self._caught_up()).lag
            target = None if state.find is None else state.classes.index(state.find)
            if target is not None and len(rows := self._likeliest(is_left, target)):
                self._plan = _Plan(state, rows, lag, 0)
            else:  # picks allow for the `shown` rows and each other, whatever their labels will be
                rows = self._most_telling(is_left, shown, _TELLING + lag)
                self._plan = _Plan(state, rows, lag + 1, lag // 2)
            return self._plan

    def _caught_up(self) -> State:
        if (state := self._told) == self._state:
            return self._state
        labels = state.labels
        rows = stacked(self._typical[:0], *self._rows(list(labels)))
        y, classes, hints = self._task(state)
        self._given = replace(
            self._given,
            family=family_of(max(len(classes), 2), self.prior.family),
            labelled=Labelled.of(rows, y, self._at([*labels])),
            schema=replace(self.prior.schema, classes=classes),
            hints=replace(hints, trust=self._given.hints.trust),
            documents=take(self._X, np.array([*labels], dtype=int)),
        )
        self._state = state
        return state

    def _task(self, state: State) -> tuple[np.ndarray, tuple, Hints]:
        """The labels as positions among the classes, those classes, and what else is known."""
        labels, classes = state.labels, state.classes
        y = np.array([*map(classes.index, labels.values())], dtype=int)
        if len(classes) < 2:
            return y, tuple(classes), NO_HINTS
        if self.guesses is not None and classes != self._guessed[0]:
            codes = guess_codes(self.guesses, classes, state.renamed)
            self._guessed = classes, learned_guesses(self.prior, self._X, codes, len(classes))
        hints = hints_for(self.prior.layout, classes, *state.stated)
        if guesses := self._guessed[1]:
            hints = replace(hints, guesses=guesses.with_labels_at(np.array([*labels], dtype=int)))
        return y, tuple(classes), hints

    def _rows(self, wanted: Sequence[int]) -> list[Matrix]:
        if new := [row for row in wanted if row not in self._encoded]:
            rows = self.prior.layout.encode(take(self._X, np.array(new)))
            self._encoded |= {row: rows[[k]] for k, row in enumerate(new)}
        return [self._encoded[row] for row in wanted]

    def _fit(self) -> Fitted:
        """Solved only when it is asked for, since a search of documents ranks without it."""
        if self._solved is None or self._solved.state is not self._state:
            given = self._given
            if len(given.labelled.y) or given.hints.descriptions is not None or given.hints.guesses:
                with few_blas_threads(len(given.labelled.y)):
                    fit = fit_with_hints(self.prior, given.labelled, given.family, given.hints)
            else:
                fit = Fitted.without_labels(self.prior, given.family)
            self._given = replace(fit, schema=given.schema, documents=given.documents)
            self._solved = _Solved(self._state, self._given)
        return self._given

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.prior.layout, self._X)

    def _likeliest(self, is_left: np.ndarray, target: int) -> np.ndarray:
        """The rows that were guessed to be `target` come first, until they run dry."""
        is_first, y = np.zeros_like(is_left), self._given.labelled.y
        if guesses := self._given.hints.guesses:
            latest = y[guesses.of_labels(len(y)) == target][-_DRY_GUESSES:]
            if len(latest) < _DRY_GUESSES or target in latest:
                is_first = is_left & (guesses.codes == target)
        if not (self.prior.schema.shared or self._given.counts[target]):
            return self._order[is_first[self._order]][:_LIKELIEST]
        scores = np.where(is_left, self._likeliness(target), -np.inf)
        return np.lexsort((-scores, ~is_first))[:_LIKELIEST]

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
        guesses = self._given.hints.guesses
        guessed = None if guesses is None else guesses.codes[[*shown, *positions[kept]]]
        with few_blas_threads(len(self._given.labelled.y)):
            index = self._at([*shown, *positions[kept]])
            picks = most_telling(self._fit(), rows, index, min(n, len(kept)), len(shown), guessed)
        return positions[kept[np.array(picks) - len(shown)]]

    def _recent(self) -> _Solved | None:
        """A fit to describe, once anything is known of two classes."""
        with self._working:
            last = self._solved
            if last is None or not last.state.is_within(last.state.lag, self._told):
                self._caught_up()
                if np.count_nonzero(self._given.counts) > 1:
                    self._fit()
            return self._solved if np.count_nonzero(self._given.counts) > 1 else None

    def _tested(self) -> _Solved | None:
        """The same, once there are labels of two classes."""
        solved = self._recent() if len({*self._told.labels.values()}) > 1 else None
        return solved if solved and len({*solved.state.labels.values()}) > 1 else None

    def accuracy(self) -> pd.Series | None:
        if not (solved := self._tested()) or not self._typical.shape[0]:
            return None
        return self._once(solved, _accuracy, (self._typical, self._typical_index))

    def doubted(self) -> list[int]:
        """The rows for which the other labels favour another class, the most doubtful first."""
        if not (solved := self._tested()):
            return []
        then, now = solved.state.labels, self._told.labels
        doubted = self._once(solved, _doubted, list(then))
        return [row for row in doubted if now.get(row) == then[row]]

    def _once(self, solved: _Solved, work: Callable[[Fitted, Any], Any], given: Any) -> Any:
        if (known := self._known.get(work)) is None or known[0] is not solved:
            known = self._known[work] = solved, work(solved.fit, given)
        return known[1]

    def gain(self) -> Progress | None:
        """Whether more labels would help. It takes several refits, so it is seldom renewed."""
        if not (solved := self._tested()) or not self._typical.shape[0]:
            return None
        with self._working:
            count, (then, forecast) = len(solved.state.labels), self._forecast
            is_due = forecast is None or abs(count - then) >= max(_LABELS_PER_FORECAST, then / 5)
            if is_due and count <= _MOST_FORECAST:
                with few_blas_threads(count):
                    forecast = likely_gain(
                        solved.fit, self._typical, self._typical_index, np.random.default_rng(0)
                    )
                self._forecast = count, forecast
            return forecast

    def chances(self, row: int) -> dict[Any, float]:
        """Each class's, by the last fit however old."""
        if (solved := self._solved) is None or len(solved.state.classes) < 2:
            return {}
        encoded = self.prior.layout.encode(take(self._X, np.array([row])))
        [chances] = solved.fit.at(self._at([row])).expected(encoded)
        return dict(zip(solved.state.classes, chances, strict=True))

    def reasons(self, row: int, n: int) -> list[Reason]:
        """The words or columns that weigh most in the row's score, the heaviest first."""
        if not (solved := self._recent()):
            return []
        with self._working:
            terms = explain(fit := solved.fit, take(self._X, np.array([row])), n)
        terms = terms[~terms["feature"].astype("str").str.fullmatch(r"\(.*\)")]
        sizes = terms["contribution"].abs()
        terms = terms[sizes >= _FAINT * sizes.max()]
        other = fit.classes[0] if fit.family.n_scores == 1 else None
        reasons = (
            Reason(str(term.feature), term.toward if term.contribution > 0 else other)
            for term in terms.itertuples()
        )
        return [reason for reason in reasons if reason.toward is not None]


class TagLearner(Learner):
    """The tags take turns to choose rows, so that a refit costs the same however many they are."""

    _turn = 0

    def _task(self, state: State) -> tuple[np.ndarray, tuple, Hints]:
        labels, classes = state.labels, state.classes
        if not classes:
            return np.zeros(len(labels), dtype=int), (False, True), NO_HINTS
        tag, self._turn = classes[self._turn % len(classes)], self._turn + 1
        has_it = {
            label: tag in matching(split_tags(label), classes) for label in {*labels.values()}
        }
        y = np.array([*map(has_it.get, labels.values())], dtype=int)
        return y, (False, True), hints_for_tag(self.prior.layout, tag, *state.stated)

    def _recent(self) -> None:
        """One tag's fit describes nothing of the others."""

    def chances(self, row: int) -> dict[Any, float]:
        return {}


def _accuracy(fit: Fitted, typical: tuple[Matrix, Index | None]) -> pd.Series:
    rows, index = typical
    return assess(fit, fit.at(index).expected(rows)).table.loc["accuracy"]


def _doubted(fit: Fitted, rows: list[int]) -> list[int]:
    table = doubts(fit, len(rows))
    return [rows[k] for k in table["row"][table["its_probability"] > table["probability"]]]
