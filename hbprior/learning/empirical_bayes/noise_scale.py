"""Learning how a number's noise depends on the row."""

from dataclasses import replace

import numpy as np

from hbprior.families.family import Residuals
from hbprior.families.wording import family_facts
from hbprior.features.noise_scale import NoiseScale
from hbprior.inference.newton import minimise
from hbprior.latent.layout import INTERCEPT
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals

_PRECISION = 4.0  # of a slope of the log variance
_LEAST_GAIN, _FEWEST_NATS = 0.03, 15  # nats a row, as from a noise 1.4 times larger in half of them
_LARGEST_SQUARE = 0.999  # a quantile: one outlier must not make its whole category noisy


def with_noise_scale(design: Design, found: Residuals, left: WorkingResiduals) -> Design | None:
    """A gamma regression of the squared errors, each over its task's noise, if it gains on tasks
    that it did not see. `found` is in the rows' own order.
    """
    rows, weight = np.asarray(design.rows), left.weight / left.weight.mean()
    free = 1 - found.variance * found.precision / family_facts(left.family)["noise"] ** 2
    squares = (found.y - found.centre) ** 2 * found.precision / free.clip(0.05)
    squares = squares.clip(max=np.quantile(squares, _LARGEST_SQUARE))
    squares, weight = squares / (np.average(squares, weights=weight) or 1), weight * free.clip(0)
    own = replace(left, y=squares, weight=weight)
    held_out = own.cross_fitted(rows, _log_variances)[1][:, 0]
    gain = weight @ (squares - held_out - squares * np.exp(-held_out.clip(-30))) / 2
    if not gain > max(_FEWEST_NATS, _LEAST_GAIN * len(rows)):
        return None
    slopes = _log_variances(rows, own)[:, 0] / 2
    ends = np.quantile(rows @ slopes, [0.001, 0.999]).round(2)
    over = tuple(name for name in design.layout.slices if name != INTERCEPT)
    term = NoiseScale(over, {}, slopes, ends)
    return replace(design, fixed=(term, *design.fixed), noise=np.exp(term.logs(rows[:, :-1])))


def _log_variances(rows: np.ndarray, squares: WorkingResiduals) -> np.ndarray:
    weight, penalty = squares.weight / 2, np.append(np.full(rows.shape[1] - 1, _PRECISION), 1e-9)
    information = (rows.T * weight) @ rows + np.diag(penalty)

    def objective(slopes: np.ndarray) -> float:
        logs = (rows @ slopes).clip(-30)
        return weight @ (logs + squares.y * np.exp(-logs)) + penalty @ slopes**2 / 2

    def scoring_step(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient = weight * (1 - squares.y * np.exp(-(rows @ slopes).clip(-30))) @ rows
        return gradient + penalty * slopes, -np.linalg.solve(
            information, gradient + penalty * slopes
        )

    start = np.zeros(rows.shape[1])
    return minimise(objective, scoring_step, start, tolerance=1e-5, max_steps=20).point[:, None]
