"""Curved effects: trees that all tasks share, how far to trust them, and a task's own splines."""

from dataclasses import replace

import numpy as np

from hbprior.features.forest import Forest
from hbprior.features.splines import LinearSpline, hat_basis
from hbprior.features.task_means import with_task_means
from hbprior.features.trees import Trees
from hbprior.inference.fitted import Fitted
from hbprior.latent.prior import Prior
from hbprior.latent.rows import chunks
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.boosting import SHAPES, boost, could_gain
from hbprior.learning.empirical_bayes.latest_periods import is_late
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals
from hbprior.learning.empirical_bayes.search import PopulationFit


def with_trees(
    design: Design,
    plain: Design,
    residuals: WorkingResiduals,
    starts: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> Design | None:
    """With two scores on the `plain` design's columns, each worth half to begin with.

    One is boosted across the tasks, and also learns what tells them apart. The other is boosted
    from each task's own level, and so learns the shape that holds within them.
    """
    inputs, (n_rows, n_scores) = _inputs(plain), residuals.scores.shape
    if not could_gain(inputs, residuals, rng, is_late(design) if design.drifts else None):
        return None
    from_nothing, from_levels = (replace(residuals, scores=start).centred() for start in starts)
    within, best_shape = boost(inputs, from_levels, rng, SHAPES)
    across, _ = boost(inputs, from_nothing, rng, [best_shape])
    if not (grown := [by_fold for by_fold in (across, within) if by_fold]):
        return None

    forests = tuple(Forest.side_by_side(pair, n_scores) for pair in zip(*grown, strict=True))
    n_columns = len(grown) * n_scores
    held_out = np.zeros((n_rows, n_columns))
    for fold, forest in enumerate(forests):
        is_out = residuals.fold == fold
        held_out[is_out] = forest.scores(inputs[is_out], n_columns)

    centre = held_out.mean(axis=0)
    scale = np.full(n_columns, (held_out - centre).std())
    columns = (held_out - centre) / scale
    given = np.tile(np.eye(n_scores), (len(grown), 1)) * scale[:, None] / len(grown)
    term = Trees(*plain.imitation(columns), forests, centre, scale)
    return design.with_scores(term, columns, given)


def with_spline(design: Design, plain: Design, residuals: WorkingResiduals) -> Design | None:
    """Along one more of the `plain` design's columns, where a task's nearby rows err most alike."""
    if design.family.n_scores > 1:
        return None
    bent = [term.column for term in design.layout.terms if isinstance(term, LinearSpline)]
    inputs = _inputs(plain)
    quantiles = np.quantile(inputs, np.linspace(0.01, 0.99, tuning.KNOTS), axis=0)
    knots = [np.unique(of_column) for of_column in quantiles.T]

    def score_test(column: int) -> float:
        if column in bent or len(knots[column]) <= tuning.KNOTS / 2:  # too few values to bend
            return 0.0
        hats, line = hat_basis(inputs[:, column], knots[column]), np.vander(inputs[:, column], 2)
        bends = hats - line @ np.linalg.lstsq(line, hats)[0]  # a task has its own line already
        return residuals.score_test(bends)

    z_scores = [score_test(column) for column in range(len(knots))]
    if not max(z_scores) > tuning.STANDARD_ERRORS:
        return None
    column = int(np.argmax(z_scores))
    hats = hat_basis(inputs[:, column], knots[column])
    centre = hats.mean(axis=0)
    term = LinearSpline(*plain.imitation(hats - centre), column, knots[column], centre)
    return design.with_scores(term, hats - centre, np.zeros((len(centre), 1)))


def _inputs(plain: Design) -> np.ndarray:
    """Those that follow from the time are blank, or a step could be learned as a season."""
    return (np.asarray(plain.rows) * ~plain.follows_time)[:, plain.layout.is_slope]


def halfway_to_the_trees(design: Design, fit: PopulationFit) -> PopulationFit:
    """μ suits a task whose level is known, and the trees alone a task of which nothing is.

    This is their midpoint, with the variance to reach either.
    """
    means, trees_alone, is_intercept = fit.means, design.given, ~design.layout.is_slope
    mean = design.whole(fit.mixture_weights @ means.values)
    slopes = mean.reshape(trees_alone.T.shape).T  # (columns, scores)
    slopes[is_intercept] = 0
    average_row = np.asarray(design.rows).mean(axis=0)

    def centred_scores(weights: np.ndarray) -> np.ndarray:
        scores = design.rows @ weights - average_row @ weights
        # Only the differences between classes count.
        return scores - scores.mean(axis=1, keepdims=True) if scores.shape[1] > 1 else scores

    size = 1 / design.start.unit
    if design.family.is_curved:
        # Pooled log odds are flatter than any one task's, so the trees grow to the size that μ has.
        by_mean, by_trees = centred_scores(slopes), centred_scores(trees_alone)
        size = max(size, np.vdot(by_mean, by_trees) / np.vdot(by_trees, by_trees))
    half_gap = (slopes - size * trees_alone) / 2
    half_gap[is_intercept] = -average_row @ half_gap  # so the average row's score stays
    move = half_gap.T.ravel()
    return replace(fit, means=replace(means, values=means.values - move, hedge=move))


def is_clearly_better(prior: Prior, other: Prior, design: Design) -> bool:
    """At predicting the old tasks without their labels, in a paired test over those tasks."""
    tasks = design.tasks
    compared = np.arange(0, len(tasks.y), 1 + len(tasks.y) // tuning.ROWS_COMPARED)
    asked = design.labelled(compared, prior)
    asked = replace(
        asked, rows=with_task_means(prior.layout, asked.rows, np.full(len(compared), -1))
    )

    def losses(candidate: Prior) -> np.ndarray:
        fitted = Fitted.without_labels(candidate)
        parts = map(asked.take, chunks(np.arange(len(compared)), candidate.rows_at_once))
        scores = np.concatenate([fitted.at(part.index).scores(part.rows) for part in parts])
        return candidate.family.deviance(scores.squeeze(), tasks.y[compared])

    task, weight = np.unique(tasks.index[compared], return_inverse=True)[1], tasks.weight[compared]
    totals = np.bincount(task, weight * (losses(other) - losses(prior)))
    gains = totals / np.maximum(np.bincount(task, weight), 1e-300)
    return gains.mean() > tuning.STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
