"""Predictions set against the labels that came: do their totals agree, and do intervals hold?"""

from functools import singledispatch

import numpy as np
from scipy import special

from hbprior.families.duration import Duration
from hbprior.families.family import NODE_SHARES, NODES, ClassFamily, Family, Scores
from hbprior.families.measurement import Measurement
from hbprior.families.successes import Successes

CHECKED_LEVEL = 0.9  # of the intervals that labels are checked against
_TAIL = (1 - CHECKED_LEVEL) / 2


def expected_at(family: Family, scores: np.ndarray) -> np.ndarray:
    """What certain `scores` of any shape predict. Classes add a last axis."""
    rows = scores.shape[:-1] if family.n_scores > 1 else scores.shape
    expected = family.expected(Scores(scores.reshape(-1, family.n_scores), peak=np.inf))
    return expected.reshape(*rows, *expected.shape[1:])


@singledispatch
def totals(family: Family, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What certain `scores` predict for each row, and what was seen. They should add alike."""
    return expected_at(family, scores), family.observed(y)


@totals.register
def _(family: ClassFamily, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    probabilities = expected_at(family, scores)
    return probabilities, np.eye(probabilities.shape[-1])[y]


@totals.register
def _(family: Successes, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return y[..., 1] * special.expit(scores), y[..., 0]


@totals.register
def _(family: Measurement, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A very rough estimate counts for little, as it does in a fit."""
    weight = 1 / (1 + (y[..., 1] / family.typical_error) ** 2)
    return weight * scores, weight * y[..., 0]


@totals.register
def _(family: Duration, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return family.expected_events(scores, y), y[..., 1]


@singledispatch
def known_after(family: Family, y: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
    """The labels as they stood so long after their rows' times."""
    return y


@known_after.register
def _(family: Duration, y: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
    return np.column_stack([np.minimum(y[:, 0], elapsed), y[:, 1] * (y[:, 0] <= elapsed)])


@singledispatch
def is_inside(family: Family, ends: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Whether each label lies in its 90% interval, or the chance of it if that is not seen."""
    observed = family.observed(y)
    return (ends[:, 0] <= observed) & (observed <= ends[:, 1])


@is_inside.register
def _(family: Successes, ends: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _neither_tail_is_rare(family, ends, y, with_itself=1)


def _neither_tail_is_rare(
    family: Successes, ends: np.ndarray, y: np.ndarray, with_itself: int
) -> np.ndarray:
    """Beyond the successes, if the rate's log odds are normal."""
    low, high = family.link(ends.T.ravel()).reshape(2, -1, 1)
    rates = special.expit((low + high + (low - high) * NODES / special.ndtri(_TAIL)) / 2)
    successes, trials = y.T[..., None]
    below = 1 - _chance_of_more(successes - 1 + with_itself, trials, rates) @ NODE_SHARES
    above = _chance_of_more(successes - with_itself, trials, rates) @ NODE_SHARES
    return np.minimum(below, above) >= _TAIL


def _chance_of_more(successes: np.ndarray, trials: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """SciPy's `bdtrc` counts trials in 32 bits."""
    chance = special.betainc(np.maximum(successes + 1, 1), np.maximum(trials - successes, 1), rates)
    return np.where(successes < 0, 1, chance * (successes < trials))


@is_inside.register
def _(family: Measurement, ends: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The interval is for the true value, so the estimate's own error widens it."""
    margin = np.hypot(np.ptp(ends, axis=1) / 2, special.ndtri(1 - _TAIL) * y[:, 1])
    return np.abs(y[:, 0] - ends.mean(axis=1)) <= margin


@is_inside.register
def _(family: Duration, ends: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For a censored row it is the chance given its time, on a curve through both ends."""
    times = np.c_[ends, family.times_at_risk(y)].T
    low, high, watched = np.log(family.baseline(times)[0] + 1e-300)
    along = (watched - low) / np.maximum(high - low, 1e-9)
    first, last = np.log(-np.log([1 - _TAIL, _TAIL]))
    lasted = np.exp(-np.exp(first + np.minimum(along, 1) * (last - first)))
    chance = (np.minimum(lasted, 1 - _TAIL) - _TAIL) / lasted
    return np.where(y[:, 1] > 0, (along >= 0) & (along <= 1), chance.clip(0))


@singledispatch
def is_strictly_inside(family: Family, ends: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Without labels on an end. A right interval for whole numbers holds more than 90% of them, but
    no more than 90% of them strictly.
    """
    return is_inside(family, ends, y) * (family.observed(y)[:, None] != ends).all(axis=1)


@is_strictly_inside.register
def _(family: Successes, ends: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _neither_tail_is_rare(family, ends, y, with_itself=0)
