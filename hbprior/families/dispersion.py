"""Learning a family's own fields from the old rows, and gamma functions that stay exact when
there is next to no overdispersion."""

from collections.abc import Callable

import numpy as np

from hbprior.families.family import Residuals, Values, namespace

_MOST_ROWS = 20_000
_NUDGE = 0.1
_SHIFT = 6  # from which Stirling's series is good to 2e-9


def thinned(residuals: Residuals, most: int = _MOST_ROWS) -> Residuals:
    return Residuals(*(part[:: 1 + len(residuals.y) // most] for part in residuals))


def has_repeats(task: np.ndarray) -> np.ndarray:
    """The rows that can tell a row's own noise from its task's level and a treatment's effect."""
    return np.bincount(task)[task] > 2


def with_repeats(residuals: Residuals) -> Residuals:
    is_kept = has_repeats(residuals.task)
    return thinned(Residuals(*(part[is_kept] for part in residuals)))


def likelier(cost: Callable[[float], float], value: float, low: float, high: float) -> float:
    """A Newton step in the log of `value`. Far from the minimum, it doubles while `cost` falls."""

    def moved(change: float) -> float:
        return float(np.clip(value * np.exp(change), low, high))

    value = moved(0)
    below, here, above = (cost(value * np.exp(change)) for change in (-_NUDGE, 0, _NUDGE))
    gradient, curvature = (above - below) / (2 * _NUDGE), (above - 2 * here + below) / _NUDGE**2
    change = -gradient / max(curvature, abs(gradient), 1e-12)
    if abs(change) > 0.7 and moved(change) != value:
        here = cost(moved(change))
        while moved(2 * change) != moved(change) and (further := cost(moved(2 * change))) < here:
            change, here = 2 * change, further
    return moved(change)


def log_rising(a: Values, k: Values) -> Values:
    """log Γ(a + k) - log Γ(a), without the cancellation that a huge `a` would bring."""
    xp, low, high = namespace(k), 1 / (a + _SHIFT), 1 / (a + _SHIFT + k)
    series = (high - low) / 12 - (high**3 - low**3) / 360 + (high**5 - low**5) / 1260
    shifted = (a + _SHIFT - 0.5) * xp.log1p(k * low) - k * (xp.log(high) + 1) + series
    return shifted - sum(xp.log1p(k / (a + step)) for step in range(_SHIFT))


def log_rising_derivatives(a: Values, k: Values) -> tuple[Values, Values]:
    """The first and the second of `log_rising`, in log a."""
    low, high = 1 / (a + _SHIFT), 1 / (a + _SHIFT + k)
    apart, squares = k * low * high, k * low * high * (low + high)
    first = namespace(k).log1p(k * low) + apart / 2 + squares / 12 - (low**4 - high**4) / 120
    first += (low**6 - high**6) / 252
    second = apart + squares / 2 + (low**3 - high**3) / 6 - (low**5 - high**5) / 30
    first, second = a * first, -a * a * (second + (low**7 - high**7) / 42)
    for step in range(_SHIFT):
        near, far = a / (a + step), a / (a + step + k)
        gap = near * k / (a + step + k)
        first, second = first + gap, second - gap * (near + far)
    return first, first + second
