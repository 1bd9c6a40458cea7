"""Testing a prior on rows that it did not see: its loss, its total and its intervals.

Each task's rows are dealt into halves. μ, Σ and the tasks are fitted on one, and predict the other.
Along time they are fitted on the earlier rows, and forecast the latest.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.data.causes import likely_cause
from hbprior.families.checks import CHECKED_LEVEL, is_inside, is_strictly_inside, totals
from hbprior.families.family import Family
from hbprior.families.wording import outcome_advice
from hbprior.inference.labelled import Labelled
from hbprior.inference.objective import Problem, mode_of
from hbprior.inference.predictive import Compute, Predictive
from hbprior.inference.updating import fit_encoded
from hbprior.latent.prior import Prior
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.latest_periods import earlier_and_latest, widening_for
from hbprior.matrices import as_dense, by_score
from hbprior.messages import warn


class Measure(NamedTuple):
    value: float
    error: float

    def no_surer_than(self, error: float) -> "Measure":
        return Measure(self.value, max(self.error, error))

    def shortfall_from(self, target: float) -> "Measure":
        return Measure(target - self.value, self.error)

    def exceeds(self, limit: float) -> bool:
        """By more than luck would explain. So does a value that is not a number."""
        return not self.value <= max(limit, tuning.CHECK_STANDARD_ERRORS * self.error)


class Check(NamedTuple):
    """`excess` is over a pooled model's loss, and `bias` over the real total, each as a share.

    The `sure_bias` is the size that the fitted rows show too, which luck does not explain.
    The `strict_coverage` leaves out labels that lie on an end of their interval.
    For numbers, forecasts' intervals would have been right with this `widening`.
    """

    excess: Measure
    bias: float
    sure_bias: float
    coverage: Measure | None
    strict_coverage: Measure | None
    widening: float | None = None

    @property
    def is_biased(self) -> bool:
        return self.sure_bias > tuning.NOTICEABLE_BIAS

    @property
    def is_a_clear_gain(self) -> bool:
        return self.excess.shortfall_from(0).exceeds(0)

    @property
    def facts(self) -> dict[str, Any]:
        coverage = self.coverage and self.coverage.value
        facts = {
            "held_out_loss_over_a_pooled_model's": 1 + self.excess.value,
            "held_out_total_over_the_real_one": 1 + self.bias,
            f"held_out_share_in_{CHECKED_LEVEL:.0%}_interval": coverage,
        }
        return {
            name: value for name, value in facts.items() if value is not None and np.isfinite(value)
        }

    def from_one_origin(self) -> "Check":
        """Forecasts share their luck, so each measure is no surer than that allows."""
        coverage, strictly = (
            measure and measure.no_surer_than(tuning.LUCK_IN_COVERAGE)
            for measure in (self.coverage, self.strict_coverage)
        )
        excess = self.excess.no_surer_than(tuning.LUCK_IN_LOSS)
        return self._replace(excess=excess, coverage=coverage, strict_coverage=strictly)

    def troubles(self) -> Iterator[str]:
        excess, bias, sure_bias, coverage, strictly, widening = self
        if widening is not None and widening < tuning.MOST_WIDENING:  # that mends it, or it is luck
            coverage = None
        # The halves predict each other, so each stroke of bad luck is met twice.
        if Measure(excess.value - tuning.MOST_EXCESS_LOSS, 2**0.5 * excess.error).exceeds(0):
            yield f"its loss is {1 + excess.value:.3g} times a plain pooled model's"
        if not sure_bias <= tuning.MOST_BIAS:
            yield f"its predictions add up to {1 + bias:.3g} times the real total"
        most_missed = CHECKED_LEVEL - tuning.LEAST_COVERAGE
        if coverage and coverage.shortfall_from(CHECKED_LEVEL).exceeds(most_missed):
            yield f"its {CHECKED_LEVEL:.0%} intervals hold only {coverage.value:.0%} of the labels"
        if strictly and strictly.value - strictly.error > tuning.MOST_COVERAGE:
            yield f"its {CHECKED_LEVEL:.0%} intervals are so wide as to hold {strictly.value:.0%}"

    def report(self, design: Design) -> None:
        if troubles := " and ".join(self.troubles()):
            warn(
                f"The prior failed its test on rows that it did not see: {troubles}. "
                + likely_cause(design.tasks)
            )
        elif (advice := outcome_advice(design.family, design.tasks.y)) and not (
            self.is_a_clear_gain or design.drifts
        ):
            # A few large labels can mislead the fit, and they make this test too noisy to show it.
            warn(
                "On labels that it did not see, the prior was not clearly better than a plain "
                f"pooled model.{advice}"
            )


class _Turn(NamedTuple):
    """What a fit to some rows said of the others. The first five fields are for each tested row.

    `inside` says whether its label is in its interval, and then whether strictly so. Like the
    interval's `ends`, it is NaN for a row that was given none.
    """

    tested: np.ndarray
    scores: np.ndarray
    pooled_scores: np.ndarray
    inside: np.ndarray
    ends: np.ndarray
    fitted: np.ndarray
    fitted_scores: np.ndarray


def check(
    design: Design,
    relearn: Callable[[list[np.ndarray]], Prior],
    is_inlier: np.ndarray,
    rng: np.random.Generator,
) -> Check | None:
    """`relearn` takes some of each task's rows. Outliers are not tested on. None if too few are."""
    tasks = design.tasks
    halves = earlier_and_latest(design) if design.drifts else _halves(design, rng)
    if min(is_inlier[half].sum() for half in halves) < tuning.FEWEST_CHECKED_ROWS / 2:
        return None
    orders = [halves] if design.drifts else [halves, halves[::-1]]
    results = [_predicted(design, relearn, seen, unseen, is_inlier, rng) for seen, unseen in orders]
    (family, *_), turns = zip(*results, strict=True)
    both = _Turn(*map(np.concatenate, zip(*turns, strict=True)))
    slack = tuning.SPARE_LABELS * tasks.weight.mean() if family.has_classes else 1e-300

    def biases(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        ours, real = (part.reshape(len(rows), -1) for part in totals(family, scores, tasks.y[rows]))
        return tasks.weight[rows] @ (ours - real) / (tasks.weight[rows] @ np.abs(real) + slack)

    held_out_biases = biases(both.scores, both.tested)
    fitted_biases = biases(both.fitted_scores, both.fitted)
    sure_biases = np.minimum(np.abs(held_out_biases), np.sign(held_out_biases) * fitted_biases)
    worst = np.argmax(sure_biases)

    y, weight = tasks.y[both.tested], tasks.weight[both.tested]
    loss, pooled_loss = family.deviance(both.scores, y), family.deviance(both.pooled_scores, y)
    excess = _share(loss - pooled_loss, np.abs(pooled_loss), weight)

    has_interval = ~np.isnan(both.inside[:, 0])
    inside = both.inside[has_interval]
    coverage, strictly = (_coverage(is_held, weight[has_interval]) for is_held in inside.T)
    bias, sure_bias = float(held_out_biases[worst]), float(sure_biases[worst])
    result = Check(excess, bias, sure_bias, coverage, strictly)
    if not design.drifts:
        return result
    widening = widening_for(design, both.tested[has_interval], both.ends[has_interval])
    return result.from_one_origin()._replace(widening=widening)


def _coverage(is_held: np.ndarray, weight: np.ndarray) -> Measure | None:
    """Its error is that of a right interval's, so that a few labels all inside prove nothing."""
    if not len(is_held):
        return None
    error = np.sqrt(CHECKED_LEVEL * (1 - CHECKED_LEVEL)) * np.linalg.norm(weight) / weight.sum()
    share = _share(is_held, np.ones(len(is_held)), weight)
    return share.no_surer_than(float(error))


def _predicted(
    design: Design,
    relearn: Callable[[list[np.ndarray]], Prior],
    seen: np.ndarray,
    unseen: np.ndarray,
    is_inlier: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Family, _Turn]:
    """With the family as it was learned again."""
    tasks, owner = design.tasks, design.tasks.index
    prior = relearn(np.split(seen, np.flatnonzero(np.diff(owner[seen])) + 1))
    many = fit_encoded(prior, design.labelled(seen, prior), owner[seen], len(tasks))
    seen, unseen = seen[is_inlier[seen]], rng.permutation(unseen[is_inlier[unseen]])

    def asked_at(rows: np.ndarray) -> Labelled:
        """Any error that they share with the rows seen is predicted too, and is not their own."""
        labelled = design.labelled(rows, prior)
        return labelled.evened(prior) if design.shared_error else labelled

    def apply(compute: Compute, rows: np.ndarray) -> np.ndarray:
        asked = asked_at(rows)
        return many.apply_encoded(compute, asked.rows, owner[rows], asked.index)

    inside, ends = np.full((2, len(unseen), 2), np.nan)
    if not prior.family.has_classes:
        some = unseen[: tuning.CHECKED_INTERVALS]
        ends[: len(some)] = apply(lambda fit, rows: fit.interval(rows, CHECKED_LEVEL), some)
        held = (
            holds(prior.family, ends[: len(some)], asked_at(some).y)
            for holds in (is_inside, is_strictly_inside)
        )
        inside[: len(some)] = np.column_stack([*held])
    scores = apply(Predictive.scores, np.append(unseen, seen)).squeeze()
    pooled = _pooled_scores(design, prior.family.without_robust_weights(), seen, unseen)
    unseen_scores, seen_scores = np.split(scores, [len(unseen)])
    return prior.family, _Turn(unseen, unseen_scores, pooled, inside, ends, seen, seen_scores)


def _halves(design: Design, rng: np.random.Generator) -> list[np.ndarray]:
    """Of a sample of the tasks. Weighted rows with the same features are one cell, kept whole."""
    tasks, owner = design.tasks, design.tasks.index
    key = rng.random(len(owner))
    if (tasks.weight != 1).any():
        key = (1e3 * design.rows @ rng.random(design.layout.width) + owner * rng.random()) % 1
    rank = pd.Series(key).groupby(owner).rank(method="dense").to_numpy(dtype=int)
    order = rng.permutation(len(tasks))
    sizes = np.bincount(owner).clip(max=tuning.CHECKED_ROWS_A_TASK)[order]
    sampled_tasks = order[sizes.cumsum() <= tuning.CHECKED_ROWS]
    is_kept = np.isin(owner, sampled_tasks) & (rank <= tuning.CHECKED_ROWS_A_TASK)
    side = (rank + np.argsort(order)[owner]) % 2
    return [np.flatnonzero(is_kept & (side == half)) for half in (0, 1)]


def _pooled_scores(
    design: Design, family: Family, seen: np.ndarray, unseen: np.ndarray
) -> np.ndarray:
    """Of one ridge model of the user's own columns. It may rescale an offset, or take its log."""
    tasks, (_, centre, unit), both = design.tasks, design.start, np.append(seen, unseen)
    plain = (
        design.layout.slices[term.name] for term in design.layout.terms if not term.needs_labels
    )
    rows, offset = unit * as_dense(design.rows[both])[:, np.r_[*plain]], tasks.offsets[both]
    if tasks.offset and family.is_curved and offset.min() > 0:
        rows, offset = np.c_[rows, offset - offset.mean(), np.log(offset)], 0 * offset
        centre = family.start(tasks.y[seen], offset[: len(seen)], tasks.weight[seen]).centre
    offset = np.outer(offset + centre, np.ones(family.n_scores)).squeeze()
    rows = rows if family.n_scores == 1 else by_score(rows, family.n_scores)
    (old, new), weight = (slice(len(seen)), slice(len(seen), None)), tasks.weight[seen]
    problem = Problem(
        rows[old], offset[old], family.as_score(tasks.y[seen]), weight / weight.mean()
    )
    return offset[new] + rows[new] @ mode_of(family, problem, 1e-4).point


def _share(part: np.ndarray, whole: np.ndarray, weight: np.ndarray) -> Measure:
    """Σ `part` / Σ `whole`, and its standard error."""
    total = max(weight @ whole, 1e-300)
    value = weight @ part / total
    return Measure(float(value), float(np.linalg.norm(weight * (part - value * whole)) / total))
