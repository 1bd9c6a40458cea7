"""An old table encoded for learning, and the way back from what is learned to a prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse

from hbprior.data.screening import screen
from hbprior.data.tasks import Tasks
from hbprior.families.family import Family, Start
from hbprior.families.number import UNITS_IN_A_DEVIATION
from hbprior.features.blocks import Groups
from hbprior.features.columns import COLUMNS
from hbprior.features.derived import Derived
from hbprior.features.extrapolation import Extrapolation
from hbprior.features.offset import Offset
from hbprior.features.season import Growth, Season
from hbprior.features.shared_error import SharedError
from hbprior.features.table_layout import learn_layout, leave_out, plan_for
from hbprior.inference.labelled import Labelled
from hbprior.inference.objective import Problem
from hbprior.inference.steps import Steps, steps_under
from hbprior.latent.belief import Fixed
from hbprior.latent.blocks import Block, Index, Placement, RandomEffects
from hbprior.latent.covariance import Dense, Diagonal
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.layout import INTERCEPT, NOISE_SCALE, OFFSET, Layout
from hbprior.latent.markov import Process
from hbprior.latent.prior import Origin, Prior
from hbprior.latent.term import KnownTerm, Term
from hbprior.learning.first_blocks import group_blocks
from hbprior.learning.timeline import Timeline
from hbprior.matrices import Matrix, as_dense
from hbprior.messages import InputError

_ROWS_IMITATED = 50_000
_MOST_VARYING = 12  # weights of one category, unless the tasks show that they differ in more


@dataclass(frozen=True, eq=False)
class Design:
    """A method learns weights in units of `start.unit`, about `start.centre` and `given`.

    So one set of hyperpriors serves labels of any size. `given` holds a column of weights for each
    score: those that a pooled model's own output starts from. A weight that `varies`, in the same
    shape, has the scope of a task, and the others are shared. Each large category's indicators
    are one of the `blocks`, counted from 1.

    The `fixed` terms follow the layout's in a prior. Their weights are known, and they `shift` the
    scores or scale each row's `noise`. The random `effects` are still to be learned, and the
    `index` places the rows in their blocks. Both come from the `frame`, which is X as read.
    """

    tasks: Tasks
    layout: Layout
    rows: Matrix
    start: Start
    given: np.ndarray
    varies: np.ndarray
    blocks: np.ndarray
    wide: tuple[str, ...] = ()
    fixed: tuple[KnownTerm, ...] = ()
    effects: RandomEffects | None = None
    index: Index | None = None
    shift: Any = 0.0
    noise: np.ndarray | None = None
    timeline: Timeline | None = None
    frame: Any = None

    @classmethod
    def of(
        cls, tasks: Tasks, method: str, most_weights: int, pools_levels: bool = False
    ) -> "Design":
        most, n_scores = most_weights // tasks.family.n_scores, tasks.family.n_scores
        _check_width(tasks.X.shape[1], method, most, n_scores)
        wide, timeline = cast(tuple[str, ...], ()), None
        if isinstance(tasks.X, sparse.csr_array):
            layout, read = learn_layout(tasks.X), tasks.X
        else:
            plan = plan_for(
                tasks.X,
                tasks.offset,
                tasks.texts,
                tasks.roles.label_parts,
                tasks.time,
                tasks.groups,
                tasks.time_column,
            )
            if timeline := Timeline.of(tasks, plan.frame):
                plan = plan._replace(further=(*plan.further, *timeline.terms))
            plan = plan.within(most) if pools_levels else plan
            _check_width(plan.width, method, most, n_scores)
            layout, wide, read = plan.layout(), plan.wide, plan.frame
        rows = layout.encode(read)
        screen(tasks, layout, rows)
        start = tasks.family.start(tasks.y, tasks.offsets, tasks.weight)
        blocks = _large_categories(layout, n_scores) * pools_levels
        is_shared = (blocks > 0) | (_task_level(tasks, layout, rows) & pools_levels)
        varies = np.outer(~is_shared & ~_follows_time(layout), [True] * n_scores)
        fixed = (Offset(tasks.offset),) if tasks.offset else ()
        design = cls(tasks, layout, rows, start, 0.0 * varies, varies, blocks, wide, fixed)
        if not (timeline or tasks.groups):
            return design
        design = replace(design, timeline=timeline, frame=read).starting_at(start)
        for block in design.random_blocks:
            if isinstance(block, Groups):
                block.ids.check_spellings()
        return design

    def starting_at(self, start: Start) -> "Design":
        """With random effects whose first guesses suit that start."""
        groups = group_blocks(self.tasks, self.frame, start.unit)
        in_time = self.timeline.blocks(self.layout, start) if self.timeline else []
        effects = RandomEffects.of([*groups, *in_time])
        design = replace(self, start=start, effects=effects, index=effects.index(self.frame))
        if not (design.steps and (design.steps.mean_square > 0).any()):
            return design
        # Beside the labels' whole spread, a slip would pass for an ordinary error from the start.
        family: Any = start.family
        tail = min(family.tail, np.sqrt(np.nanmean(design.steps.mean_square)))
        return replace(design, start=start._replace(family=replace(family, tail=float(tail))))

    @property
    def family(self) -> Family:
        return self.start.family

    @property
    def score_unit(self) -> float:
        """The labels' standard deviation, or one of log odds or of a log, in learned units."""
        return 1 / self.start.unit if self.family.is_curved else UNITS_IN_A_DEVIATION

    @property
    def is_slope(self) -> np.ndarray:
        return np.tile(self.layout.is_slope, self.family.n_scores)

    @property
    def random_blocks(self) -> tuple[Block, ...]:
        return self.effects.every_block if self.effects else ()

    @property
    def processes(self) -> tuple[Process, ...]:
        return tuple(block.process for block in self.random_blocks)

    @property
    def drifts(self) -> bool:
        return bool(self.effects and self.effects.drift)

    @property
    def follows_time(self) -> np.ndarray:
        return _follows_time(self.layout)

    @cached_property
    def steps(self) -> Steps | None:
        if not (self.effects and self.index):
            return None
        labelled = Labelled(self.rows, self.tasks.y, self.tasks.weight, self.index)
        return steps_under(self.effects, self.family, labelled, self.tasks.index, self._roughly)

    def _roughly(self, y: np.ndarray) -> np.ndarray:
        """By least squares on the changes from each row of a task to its next."""
        assert self.index
        task, offsets = self.tasks.index, self.tasks.offsets
        order = np.lexsort((self.index.times, task))[:_ROWS_IMITATED]
        is_step = np.diff(task[order]) == 0
        if not is_step.any():
            return offsets
        rows = np.diff(self.rows[order], axis=0)[is_step]
        steps = np.diff((y - offsets)[order])[is_step]
        without_slips = steps.clip(*np.quantile(steps, [0.01, 0.99]))
        return offsets + self.rows @ np.linalg.lstsq(rows, without_slips, rcond=1e-8)[0]

    def with_drift(self, **changes: Any) -> "Design":
        assert self.effects
        return replace(self, effects=self.effects.with_drift(**changes))

    def with_common_dynamics(self) -> "Design":
        dynamics = self.effects and self.effects.dynamics
        return self.with_drift(process=dynamics.common()) if dynamics else self

    def with_blocks(self, blocks: Sequence[Block]) -> "Design":
        return replace(self, effects=RandomEffects.of(blocks))

    @cached_property
    def placements(self) -> list[Placement]:
        """In each block, to go with the `problem`."""
        if not self.index:
            return []
        evenness = 1.0 if self.noise is None else 1 / self.noise[:, None]
        rows, task = np.asarray(self.rows), self.tasks.index
        steps = self.steps.lasting if self.steps else 0.0 * task
        blocks = (block.following(task, self.index, steps) for block in self.random_blocks)
        return [block.placement(task, self.index, rows).scaled(evenness) for block in blocks]

    @property
    def is_task_level(self) -> np.ndarray:
        return _task_level(self.tasks, self.layout, self.rows)

    @property
    def shared_error(self) -> SharedError | None:
        return next((term for term in self.fixed if isinstance(term, SharedError)), None)

    @cached_property
    def problem(self) -> Problem:
        tasks, (_, centre, unit) = self.tasks, self.start
        offset = (tasks.offsets + centre)[:, None] + self.rows @ self.given + self.shift
        rows, y = self.rows if unit == 1 else self.rows * unit, self.family.as_score(tasks.y)
        if self.shared_error:
            y = self.shared_error.separated(y)[1]
        if self.noise is not None:
            rows, offset, y = (np.transpose(values.T / self.noise) for values in (rows, offset, y))
        weight = tasks.weight * self.family.exposure_weights(tasks.offsets)
        return Problem(rows, offset if offset.shape[1] > 1 else offset[:, 0], y, weight)

    def with_scores(self, term: Term, columns: np.ndarray, given: np.ndarray) -> "Design":
        """Each row of `columns` comes from a model that did not see that row's task."""
        at, terms = self.layout.slices[INTERCEPT].start, self.layout.terms
        return replace(
            self,
            layout=replace(self.layout, terms=(*terms[:-1], term, terms[-1])),
            rows=np.hstack([self.rows[:, :at], columns, self.rows[:, at:]]),
            given=np.insert(self.given, [at], given, axis=0),
            # One class's pooled score says little about another in any one task.
            varies=np.insert(self.varies, [at], (given != 0) | (given.shape[1] == 1), axis=0),
            blocks=np.insert(self.blocks, [at] * len(given), 0),
        )

    def imitation(self, columns: np.ndarray) -> tuple[tuple[str, ...], dict[str, np.ndarray]]:
        """The first two fields of a `Derived` term that gives these columns from this design's."""
        some, slices = slice(None, None, 1 + len(columns) // _ROWS_IMITATED), self.layout.slices
        linear = np.linalg.lstsq(self.rows[some], columns[some], rcond=1e-8)[0]
        over = tuple(name for name in slices if name != INTERCEPT)
        return over, {name: linear[part] for name, part in slices.items()}

    def whole(self, weights: np.ndarray) -> np.ndarray:
        """Learned weights, along the last axis, with the given ones added."""
        return weights + self.given.T.ravel() / self.start.unit

    @property
    def _is_curved(self) -> np.ndarray:
        """For each column."""
        terms = self.layout.terms
        return np.repeat(
            [isinstance(term, Derived) for term in terms], [len(term.names) for term in terms]
        )

    def extrapolating(self, usual: np.ndarray) -> "Design":
        """So that curved terms go on as lines past the old rows. `usual` holds whole weights."""
        if not (is_curved := self._is_curved).any():
            return self
        inputs = next(term.over for term in self.layout.terms if isinstance(term, Derived))
        over = np.r_[tuple(self.layout.slices[name] for name in inputs)]
        rows = self.rows[:, over]
        linear = self.layout.summarised(np.diag(1.0 * is_curved)[:, is_curved])
        bent = self.rows[:, is_curved] - self.rows @ (linear * ~is_curved[:, None])
        middle = np.median(rows, axis=0)
        sides = [_slopes(rows, bent, half) for half in (rows <= middle, rows >= middle)]
        slopes = (np.array(sides) + linear[over]) * ~self.follows_time[over, None]
        # Rounded outward, so that they give away no row's value.
        ends = np.array([np.floor(rows.min(axis=0) * 20), np.ceil(rows.max(axis=0) * 20)]) / 20
        usual = self.start.unit * usual.reshape(self.given.T.shape)[:, is_curved]
        return replace(self, fixed=(Extrapolation(inputs, {}, ends, slopes, usual), *self.fixed))

    def labelled(self, rows: np.ndarray, prior: Prior) -> Labelled:
        """Some old rows as `prior` would encode them, had its pooled terms not seen their tasks."""
        tasks, encoded = self.tasks, np.zeros((len(rows), prior.layout.width))
        encoded[:, : self.layout.width] = as_dense(self.rows[rows])
        if OFFSET in prior.layout:
            encoded[:, prior.layout.slices[OFFSET]] = tasks.offsets[rows, None]
        if self.noise is not None:
            encoded[:, prior.layout.slices[NOISE_SCALE]] = np.log(self.noise[rows, None])
        return Labelled(
            encoded, tasks.y[rows], tasks.weight[rows], self.index and self.index.take(rows)
        )

    def changes_in_full(self, changes: np.ndarray) -> np.ndarray:
        """Columns of changes to the learned weights, as changes to the prior's own."""
        return self._widened(self.start.unit * changes.T).T

    def in_full(self, weights: np.ndarray) -> np.ndarray:
        """Whole weights, along the last axis, as the prior's own and in the label's units."""
        weights = self.start.unit * weights + self.start.centre * ~self.is_slope
        return self._widened(weights) + self._fixed_weights()[0]

    def _widened(self, values: np.ndarray) -> np.ndarray:
        """With the fixed terms along the last axis: zeros, or what extrapolation is tied to."""
        by_score = values.reshape(*values.shape[:-1], *self.given.T.shape)
        n_fixed = sum(len(term.names) for term in self.fixed)
        widened = np.pad(by_score, [(0, 0)] * values.ndim + [(0, n_fixed)])
        if self.fixed and isinstance(self.fixed[0], Extrapolation):
            tied = by_score[..., self._is_curved]
            widened[..., self.layout.width : self.layout.width + tied.shape[-1]] = tied
        return widened.reshape(*values.shape[:-1], widened.shape[-2] * widened.shape[-1])

    def _fixed_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Their mean over all of a prior's weights, and a row for each direction of doubt."""
        n_scores, start = self.family.n_scores, self.layout.width
        mean = np.zeros((n_scores, start + sum(len(term.names) for term in self.fixed)))
        directions = [np.empty((0, mean.size))]
        for term in self.fixed:
            columns = slice(start, start := start + len(term.names))
            mean[:, columns], unsure = term.weights(n_scores)
            padded = np.pad(unsure, [(0, 0), (0, 0), (columns.start, mean.shape[1] - columns.stop)])
            directions.append(padded.reshape(len(unsure), mean.size))
        return mean.ravel(), np.vstack(directions)

    def prior(self, mixture: Mixture, family: Family, origin: Origin, averaged: bool) -> Prior:
        """`mixture` is over whole weights."""
        layout = self.layout
        reader: Any = layout.reader
        used = {source for term in layout.terms for source in term.sources}
        for name in self.wide:
            if name not in used:
                leave_out(name)
            elif name not in reader.others:
                reader = replace(reader, others=(*reader.others, name))
        belief = Fixed(self.restated(mixture), averaged)
        layout = Layout(reader, (*layout.terms, *self.fixed))
        return Prior(layout, family, belief, self.tasks.schema, origin)

    def restated(self, mixture: Mixture) -> Mixture:
        """From whole weights to the prior's own."""
        unsure, unit = self._fixed_weights()[1].T, self.start.unit

        def restated(gaussian: Gaussian) -> Gaussian:
            mean, coupling = self.in_full(gaussian.mean), gaussian.coupling
            if isinstance(gaussian.covariance, Diagonal):
                return Gaussian.diagonal(
                    self._widened(unit**2 * gaussian.covariance.variances), mean
                )
            root = np.hstack([self.changes_in_full(gaussian.covariance.dense_root()), unsure])
            if coupling is not None:
                coupling = np.pad(coupling, [(0, unsure.shape[1]), (0, 0)])
            return Gaussian(mean, Dense(root), coupling)

        return replace(mixture, components=tuple(map(restated, mixture.components)))


def _slopes(inputs: np.ndarray, outputs: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """Of the outputs on each input by itself, over the rows that are used for that input."""
    centred = is_used * (inputs - inputs.mean(axis=0, where=is_used))
    return centred.T @ outputs / (1e-6 + (centred**2).sum(axis=0))[:, None]


def _task_level(tasks: Tasks, layout: Layout, rows: Matrix) -> np.ndarray:
    """The columns that never change within a task, and so can have no slope of a task's own."""
    if sparse.issparse(rows):
        return np.zeros(layout.width, dtype=bool)
    follows = np.flatnonzero(np.diff(tasks.index) == 0)
    return (rows[follows] == rows[follows + 1]).all(axis=0) & rows.any(axis=0) & layout.is_slope


def _follows_time(layout: Layout) -> np.ndarray:
    """The columns of growth and the season. A task's own part of those is in its drift."""
    are_in_time = [isinstance(term, Growth | Season) for term in layout.terms]
    return np.repeat(are_in_time, [len(term.names) for term in layout.terms])


def _large_categories(layout: Layout, n_scores: int) -> np.ndarray:
    """For each column, which category with many weights it is of, or 0.

    Growth and a season are one each.
    """
    columns, blocks = layout[COLUMNS], np.zeros(layout.width, dtype=int)
    large = [
        name
        for name, levels in columns.categories.items()
        if len(levels) * n_scores > _MOST_VARYING
    ]
    for block, name in enumerate(large, 1):
        blocks[layout.slices[COLUMNS]][np.array(columns.sources) == name] = block
    in_time = (term for term in layout.terms if isinstance(term, Growth | Season))
    for block, term in enumerate(in_time, len(large) + 1):
        blocks[layout.slices[term.name]] = block
    return blocks


def _check_width(width: int, method: str, most: int, n_scores: int) -> None:
    if width > most:
        for_classes = f" for {n_scores} classes" * (n_scores > 1)
        raise InputError(
            f"There are {width:,} features, and {method!r} takes at most {most:,}{for_classes}. "
            "Keep fewer columns (--features), or for wide data use the method 'ensemble'."
        )
