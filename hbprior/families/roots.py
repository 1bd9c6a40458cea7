"""The quantiles of many distributions at once."""

from collections.abc import Callable

import numpy as np
from scipy import special

_MOST_STEPS = 100
_CLOSE = 1e-10  # in standard deviations, or as a share of the first bracket


def quantile_between(
    mass_below: Callable[[np.ndarray], np.ndarray], level: float, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Where each distribution function reaches `level`, which it does from `low` to `high`.

    This is false position with the Pegasus rule, on the probit scale: there a normal distribution
    is a straight line, so a few steps are enough for a mixture.
    """

    def excess(point: np.ndarray) -> np.ndarray:
        return special.ndtri(mass_below(point).clip(1e-300, 1 - 1e-16)) - special.ndtri(level)

    if not (high > low).any():
        return low
    far, near, far_excess, near_excess = low, high, excess(low), excess(high)
    narrow = 1e-3 * _CLOSE * (high - low)
    for _ in range(_MOST_STEPS):
        is_open = (np.abs(near_excess) > _CLOSE) & (np.abs(far - near) > narrow)
        if not is_open.any():
            break
        before = np.abs(near_excess) + 1e-300
        point = near + is_open * (far - near) * before / (before + np.abs(far_excess))
        found = excess(point)
        has_crossed = found * near_excess < 0
        far = np.where(has_crossed, near, far)
        far_excess = np.where(has_crossed, near_excess, far_excess * before / (before + abs(found)))
        near, near_excess = point, found
    return near
