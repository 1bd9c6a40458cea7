"""Learning how a number's noise depends on the row."""

from dataclasses import replace

import numpy as np

from hbprior.families.family import Residuals
from hbprior.families.wording import family_facts
from hbprior.features.noise_scale import NoiseScale
from hbprior.inference.newton import minimise
from hbprior.latent.layout import INTERCEPT
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals

_LEAST_LOG = -30  # so that exp cannot overflow


def with_noise_scale(
    design: Design, by_row: Residuals, residuals: WorkingResiduals
) -> Design | None:
    """A gamma regression of the squared errors, if it gains on tasks that it did not see.

    `by_row` is in the design's order.
    """
    rows, squares = np.asarray(design.rows), _squared_errors(by_row, residuals)
    least_gain = max(tuning.least_gain(len(rows)), tuning.UNEVEN_NOISE_NATS_A_ROW * len(rows))
    if not _held_out_gain(rows, squares) > least_gain:
        return None
    slopes = _log_variance_slopes(rows, squares)[:, 0] / 2
    # Rounded, so that they give away no row's value.
    ends = np.quantile(rows @ slopes, [tuning.NOISE_TAIL, 1 - tuning.NOISE_TAIL]).round(2)
    over = tuple(name for name in design.layout.slices if name != INTERCEPT)
    term = NoiseScale(over, {}, slopes, ends)
    return replace(design, fixed=(term, *design.fixed), noise=np.exp(term.logs(rows[:, :-1])))


def _squared_errors(by_row: Residuals, residuals: WorkingResiduals) -> WorkingResiduals:
    """As labels with a mean of 1, each over its task's noise and what its leverage leaves of it."""
    leverage = by_row.variance * by_row.precision / family_facts(residuals.family)["noise"] ** 2
    squares = (by_row.y - by_row.centre) ** 2 * by_row.precision
    squares /= 1 - leverage.clip(max=tuning.MOST_LEVERAGE)
    squares = squares.clip(max=np.quantile(squares, 1 - tuning.NOISE_TAIL))
    weight = residuals.weight / residuals.weight.mean()
    squares /= np.average(squares, weights=weight) or 1
    return replace(residuals, y=squares, weight=weight * (1 - leverage).clip(0))


def _held_out_gain(rows: np.ndarray, squares: WorkingResiduals) -> float:
    """In the log likelihood of normal errors, over a noise that is the same for all rows."""
    logs = squares.cross_fitted(rows, _log_variance_slopes)[1][:, 0]
    rescaled = squares.y * np.exp(-logs.clip(_LEAST_LOG))
    return squares.weight @ (squares.y - logs - rescaled) / 2


def _log_variance_slopes(rows: np.ndarray, squares: WorkingResiduals) -> np.ndarray:
    """By Fisher scoring, under a normal prior on all but the intercept, which is last."""
    weight = squares.weight / 2
    precision = np.append(np.full(rows.shape[1] - 1, tuning.NOISE_SLOPE_PRECISION), 1e-9)
    information = (rows.T * weight) @ rows + np.diag(precision)

    def objective(slopes: np.ndarray) -> float:
        logs = (rows @ slopes).clip(_LEAST_LOG)
        return weight @ (logs + squares.y * np.exp(-logs)) + precision @ slopes**2 / 2

    def scoring_step(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = (rows @ slopes).clip(_LEAST_LOG)
        gradient = weight * (1 - squares.y * np.exp(-logs)) @ rows + precision * slopes
        return gradient, -np.linalg.solve(information, gradient)

    start = np.zeros(rows.shape[1])
    return minimise(objective, scoring_step, start, tolerance=1e-5, max_steps=20).point[:, None]
