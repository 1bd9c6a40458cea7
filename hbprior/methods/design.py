"""An old table encoded for learning, and the way back from what is learned to a prior."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from hbprior.data.screening import screen
from hbprior.data.tasks import Tasks
from hbprior.messages import InputError
from hbprior.model.belief import Fixed
from hbprior.model.covariance import Dense, Diagonal
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.family import Family, Start
from hbprior.model.layout import INTERCEPT, Layout
from hbprior.model.matrices import Matrix
from hbprior.model.prior import Origin, Prior
from hbprior.model.term import Term
from hbprior.solve.objective import Problem
from hbprior.terms.offset import Offset
from hbprior.terms.table_layout import learn_layout, leave_out, plan_for

_ROWS_IMITATED = 50_000


@dataclass(frozen=True, eq=False)
class Design:
    """A method learns weights in units of `start.unit`, about `start.centre` and `given`.

    So one set of hyperpriors serves labels of any size. `given` holds a column of weights for each
    score: those that a pooled model's own output starts from.
    """

    tasks: Tasks
    layout: Layout
    rows: Matrix
    start: Start
    given: np.ndarray
    wide: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, tasks: Tasks, method: str, most_weights: int, pools_levels: bool = False
    ) -> "Design":
        most, n_scores = most_weights // tasks.family.n_scores, tasks.family.n_scores
        _check_width(tasks.X.shape[1], method, most, n_scores)
        wide: tuple[str, ...] = ()
        if isinstance(tasks.X, sparse.csr_array):
            layout, read = learn_layout(tasks.X), tasks.X
        else:
            plan = plan_for(tasks.X, tasks.offset, tasks.texts)
            plan = plan.within(most) if pools_levels else plan
            _check_width(plan.width, method, most, n_scores)
            layout, wide, read = plan.layout(), plan.wide, plan.frame
        rows = layout.encode(read)
        screen(tasks, layout, rows)
        start = tasks.family.start(tasks.y, tasks.offsets, tasks.weight)
        return cls(tasks, layout, rows, start, np.zeros((layout.width, n_scores)), wide)

    @property
    def family(self) -> Family:
        return self.start.family

    @property
    def is_slope(self) -> np.ndarray:
        return np.tile(self.layout.is_slope, self.family.n_scores)

    @property
    def problem(self) -> Problem:
        tasks, (_, centre, unit) = self.tasks, self.start
        offset = (tasks.offsets + centre)[:, None] + self.rows @ self.given
        rows = self.rows if unit == 1 else self.rows * unit
        return Problem(rows, offset if offset.shape[1] > 1 else offset[:, 0], tasks.y, tasks.weight)

    def with_scores(self, term: Term, columns: np.ndarray, given: np.ndarray) -> "Design":
        """Each row of `columns` comes from a model that did not see that row's task."""
        at, terms = self.layout.slices[INTERCEPT].start, self.layout.terms
        return replace(
            self,
            layout=replace(self.layout, terms=(*terms[:-1], term, terms[-1])),
            rows=np.hstack([self.rows[:, :at], columns, self.rows[:, at:]]),
            given=np.insert(self.given, [at], given, axis=0),
        )

    def imitation(self, columns: np.ndarray) -> tuple[tuple[str, ...], dict[str, np.ndarray]]:
        """The first two fields of a `Derived` term that gives these columns from this design's."""
        some, slices = slice(None, None, 1 + len(columns) // _ROWS_IMITATED), self.layout.slices
        linear = np.linalg.lstsq(self.rows[some], columns[some], rcond=1e-8)[0]
        over = tuple(name for name in slices if name != INTERCEPT)
        return over, {name: linear[own] for name, own in slices.items()}

    def whole(self, weights: np.ndarray) -> np.ndarray:
        """Learned weights, along the last axis, with the given ones added."""
        return weights + self.given.T.ravel() / self.start.unit

    def in_full(self, weights: np.ndarray) -> np.ndarray:
        """Whole weights as the prior's own: in the label's units, with the offset's last."""
        weights = self.start.unit * weights + self.start.centre * ~self.is_slope
        return self._with_offset(weights, 1, -1)

    def _with_offset(self, values: np.ndarray, fill: float, axis: int) -> np.ndarray:
        return np.insert(values, values.shape[axis], fill, axis) if self.tasks.offset else values

    def prior(self, mixture: Mixture, family: Family, origin: Origin, averaged: bool) -> Prior:
        """`mixture` is over whole weights."""
        layout, unit = self.layout, self.start.unit
        reader: Any = layout.reader
        used = {source for term in layout.terms for source in term.sources}
        for name in self.wide:
            if name not in used:
                leave_out(name)
            elif name not in reader.others:
                reader = replace(reader, others=(*reader.others, name))
        offset = [Offset(self.tasks.offset)] if self.tasks.offset else []

        def restated(each: Gaussian) -> Gaussian:
            if isinstance(each.covariance, Diagonal):
                variances = self._with_offset(unit**2 * each.covariance.variances, 0, 0)
                return Gaussian.diagonal(variances, self.in_full(each.mean))
            root = self._with_offset(unit * each.covariance.dense_root(), 0, 0)
            return Gaussian(self.in_full(each.mean), Dense(root))

        belief = Fixed(
            replace(mixture, components=tuple(map(restated, mixture.components))), averaged
        )
        layout = Layout(reader, (*layout.terms, *offset))
        return Prior(layout, family, belief, self.tasks.schema, origin)


def _check_width(width: int, method: str, most: int, n_scores: int) -> None:
    if width > most:
        for_classes = f" for {n_scores} classes" * (n_scores > 1)
        raise InputError(
            f"There are {width:,} features, and {method!r} takes at most {most:,}{for_classes}. "
            "Keep fewer columns (--features), or for wide data use the method 'ensemble'."
        )
