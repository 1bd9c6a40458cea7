"""Exponential smoothing of many series at once, each on its own values alone.

Every series is run through one grid of models: a level, perhaps a damped trend and a season, on its
values or on their log. Its forecast is the mean of theirs under Akaike weights.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

_LEVEL_GAINS = 0.03, 0.1, 0.2, 0.35, 0.55, 0.75, 0.95
# The slope's gain, as a share of the level's, and its damping. A damping of 0 is no trend.
_TRENDS = (0, 0), (0, 0.995), (0.05, 0.98), (0.3, 0.9)
_SEASON_GAINS = 0, 0.25  # as a share of the error that the level leaves
_STATES_AT_ONCE = 2_000_000


class Series(NamedTuple):
    """(steps, series). A weight is 1 for a series' usual value, and 0 where there is none."""

    values: np.ndarray
    weights: np.ndarray

    def take(self, columns: np.ndarray) -> "Series":
        return Series(self.values[:, columns], self.weights[:, columns])

    @property
    def means(self) -> np.ndarray:
        return _ratio((self.weights * self.values).sum(axis=0), self.weights.sum(axis=0))


class _Models(NamedTuple):
    """Each field is a column, with a line for each model."""

    level_gain: np.ndarray
    slope_gain: np.ndarray
    damping: np.ndarray
    has_season: np.ndarray
    season_gain: np.ndarray

    @classmethod
    def grid(cls, cycle: int) -> "_Models":
        seasons = [(0, 0), *((1, gain) for gain in _SEASON_GAINS if cycle > 1)]
        lines = [
            (gain, *trend, *season)
            for gain, trend, season in product(_LEVEL_GAINS, _TRENDS, seasons)
        ]
        return cls(*np.array(lines).T[..., None])

    def n_parameters(self, cycle: int) -> np.ndarray:
        of_trend = 1 * (self.damping > 0) + 2 * (self.slope_gain > 0)
        return 3 + of_trend + (cycle - 1) * self.has_season + (self.season_gain > 0)


def smoothed(series: Series, cycle: int, ahead: np.ndarray) -> np.ndarray:
    """Forecasts as (`ahead`, series), where 1 is the next step. A `cycle` of 1 is no season."""
    models, n_series = _Models.grid(cycle), series.values.shape[1]
    n_states = n_series * len(models.damping) * max(cycle, len(ahead))
    chunks = np.array_split(np.arange(n_series), min(1 + n_states // _STATES_AT_ONCE, n_series))
    return np.hstack([_averaged(series.take(chunk), models, cycle, ahead) for chunk in chunks])


def seasonal_naive(series: Series, cycle: int, ahead: np.ndarray) -> np.ndarray:
    """The latest value at the same place in the cycle, or without one the latest of all."""
    n_steps = len(series.values)
    steps = np.where(series.weights > 0, np.arange(n_steps)[:, None], -1)
    by_place = np.array([steps[place::cycle].max(axis=0, initial=-1) for place in range(cycle)])
    latest = np.where(by_place < 0, steps.max(axis=0), by_place)
    return np.take_along_axis(series.values, latest[(n_steps - 1 + ahead) % cycle], axis=0)


class _Run(NamedTuple):
    """A forecast is `still` + `trend`, as (ahead, models, series). `criterion` is the AICc."""

    still: np.ndarray
    trend: np.ndarray
    criterion: np.ndarray


def _averaged(series: Series, models: _Models, cycle: int, ahead: np.ndarray) -> np.ndarray:
    is_seen = series.weights > 0
    is_positive = ((series.values > 0) | ~is_seen).all(axis=0)
    logs = np.log(np.where(is_seen & is_positive, series.values, 1))
    plain = _run(series, models, cycle, ahead)
    logged = _run(Series(logs, series.weights), models, cycle, ahead)

    is_scored = is_seen & (is_seen.cumsum(axis=0) > 1)
    jacobian = np.where(is_positive, 2 * (logs * is_scored).sum(axis=0), np.inf)
    criteria = np.vstack([plain.criterion, logged.criterion + jacobian])
    # Growth goes on in a line, since compounded it runs away.
    growth = np.exp(logged.trend.clip(max=0)) + logged.trend.clip(min=0)
    forecasts = np.concatenate([plain.still + plain.trend, np.exp(logged.still) * growth], axis=1)
    return (special.softmax(-criteria / 2, axis=0) * forecasts).sum(axis=1)


def _run(series: Series, models: _Models, cycle: int, ahead: np.ndarray) -> _Run:
    first_season = _first_season(series, cycle)
    n_steps, n_values = len(series.values), (series.weights > 0).sum(axis=0)
    adjusted = series.values - first_season[np.arange(n_steps) % cycle] * (n_values >= 2 * cycle)
    season = first_season[:, None] * models.has_season
    slope = _slopes(Series(adjusted, series.weights)) * (models.damping > 0)
    level, squares = np.zeros((2, *slope.shape))

    weight_so_far = np.zeros(len(n_values))
    for step, (value, weight) in enumerate(zip(*series, strict=True)):
        has_started, weight_so_far = weight_so_far > 0, weight_so_far + weight
        slope = np.where(has_started, models.damping * slope, slope)
        level = level + slope
        error = value - level - season[step % cycle]
        squares += weight * has_started * error**2
        # A value of more weight counts for more, and the first few are simply averaged.
        gain = models.level_gain * weight / (models.level_gain * (weight - 1) + 1)
        move = np.maximum(gain, _ratio(weight, weight_so_far)) * error
        level = level + move
        slope = slope + models.slope_gain * has_started * move
        season[step % cycle] += models.season_gain * np.minimum(weight, 1) * (error - move)

    damping = models.damping
    reach = damping * (1 - damping ** ahead[:, None, None]) / (1 - damping)
    still = level + season[(n_steps - 1 + ahead) % cycle]
    return _Run(still, reach * slope, _criterion(squares, n_values, models, cycle))


def _criterion(
    squares: np.ndarray, n_values: np.ndarray, models: _Models, cycle: int
) -> np.ndarray:
    """A level alone is always allowed, and the rest where the values are enough to judge them."""
    n_scored, n_parameters = np.maximum(n_values - 1, 0), models.n_parameters(cycle)
    spare = n_scored - n_parameters - 1
    penalty = 2 * n_parameters * n_scored / np.maximum(spare, 1)
    is_allowed = (spare > 0) & (n_values >= 2 * cycle * models.has_season)
    criterion = n_scored * np.log(squares + 1e-300) + penalty
    return np.where(is_allowed | (n_parameters == n_parameters.min()), criterion, np.inf)


def _first_season(series: Series, cycle: int) -> np.ndarray:
    """By classical decomposition: each place's mean distance from a centred moving average."""
    values, weights = series
    window = np.ones(cycle) if cycle % 2 else np.convolve(np.ones(cycle), [0.5, 0.5])
    sums, counts = (
        ndimage.convolve1d(part, window, axis=0, mode="constant")
        for part in (weights * values, weights)
    )
    # A window that hangs over either end of a series would take its trend for a season.
    is_inside = (counts / counts.max(axis=0).clip(1e-300)) ** cycle
    distances = Series(values - _ratio(sums, counts), weights * is_inside)
    season = np.array(
        [Series(*(part[place::cycle] for part in distances)).means for place in range(cycle)]
    )
    return season - season.mean(axis=0)


def _slopes(series: Series) -> np.ndarray:
    """By weighted least squares."""
    steps = np.arange(len(series.values))[:, None]
    steps = steps - Series(steps, series.weights).means
    weighted = series.weights * steps
    return _ratio((weighted * series.values).sum(axis=0), (weighted * steps).sum(axis=0))


def _ratio(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.divide(sums, weights, out=np.zeros(sums.shape), where=weights > 1e-12)
