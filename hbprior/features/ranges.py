"""Where the old tasks' numbers lay, so that other units or a code for "missing" are noticed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hbprior.messages import warn
from hbprior.value import Value

_CODES_FOR_MISSING = [
    -99,
    *(sign * (10**digits - 1) for digits in range(3, 10) for sign in (1, -1)),
]
_USUAL = 5, 95  # percentiles
_FAR = 3  # in widths of the range
_ENOUGH_TO_COMPARE = 4
_MOST_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Ranges(Value):
    """A low and a high row for the values but zero that are `usual`, and for all that were `seen`.

    Both are rounded outward to about one digit, so that they reveal no row's value.
    """

    usual: np.ndarray
    seen: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Ranges":
        seen = np.nan_to_num([np.fmin.reduce(values), np.fmax.reduce(values)])
        sample = values[:: 1 + len(values) // _MOST_ROWS]
        filled = (column[np.abs(column) > 0] for column in sample.T)
        usual = [np.percentile(column, _USUAL) if len(column) else np.zeros(2) for column in filled]
        return cls(_rounded_outward(np.reshape(usual, (-1, 2)).T), _rounded_outward(seen))

    @classmethod
    def around(cls, centre: np.ndarray, scale: np.ndarray) -> "Ranges":
        """Generous ranges, for when only the mean and the standard deviation were kept."""
        reach = np.outer([-1, 1], scale)
        return cls(_rounded_outward(centre + 2 * reach), _rounded_outward(centre + 6 * reach))

    def check(self, values: np.ndarray, names: Sequence[str]) -> None:
        """Warn of one value far from all the old ones, or of most values far from the usual."""
        unseen = _outside(values, self.seen, 0)
        unusual = _outside(values, self.usual, _FAR) & (values != 0)
        if not (unseen | unusual).any():
            return
        n_unusual, n_filled = unusual.sum(axis=0), (np.abs(values) > 0).sum(axis=0)
        shifted = (n_unusual >= _ENOUGH_TO_COMPARE) & (n_unusual > n_filled / 2)
        far = _outside(values, self.seen, _FAR) | (unusual & shifted)
        far[unseen] |= np.isin(values[unseen], _CODES_FOR_MISSING)
        for column in np.flatnonzero(far.any(axis=0))[:10]:
            low, high = self.usual[:, column]
            warn(
                f"Column {names[column]!r} has values far outside the old tasks' range, such as "
                f"{values[far[:, column], column][0]:g} where {low:g} to {high:g} was usual, so "
                "predictions may be confidently wrong. Check its units, and leave missing values "
                "empty."
            )


def _widths(bounds: np.ndarray) -> np.ndarray:
    """A column that never varied has only its size to go by."""
    low, high = bounds
    return np.where(high > low, high - low, np.maximum(np.abs(high), 1))


def _outside(values: np.ndarray, bounds: np.ndarray, n_widths: float) -> np.ndarray:
    margin = n_widths * _widths(bounds)
    return (values < bounds[0] - margin) | (values > bounds[1] + margin)


def _rounded_outward(bounds: np.ndarray) -> np.ndarray:
    step = 10 ** np.floor(np.log10(_widths(bounds) / 2))
    return np.array([np.floor(bounds[0] / step), np.ceil(bounds[1] / step)]) * step + 0.0
