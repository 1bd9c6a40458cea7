"""The quantiles of many mixtures at once."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

_CLOSE = 1e-10  # on the probit scale, where a normal distribution's unit is its deviation


def mixture_quantile(
    cdf: Callable[..., np.ndarray],
    parameters: Sequence[np.ndarray],
    mixture_weights: np.ndarray,
    level: float,
    bracket: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """Where each row's mixture reaches `level`, or the end of its bracket that comes closest.

    Args:
        cdf: (a point for each row, *parameters) → the mass below it, as (components, rows).
        parameters: Each is (components, rows), perhaps with further axes.
        mixture_weights: (components,), or (components, rows).
        level: The mass below the quantile.
        bracket: The lowest and the highest value for each row.
    """
    low, high = bracket
    quantiles, open_rows = low.astype(float), np.flatnonzero(high > low)
    if not len(open_rows):
        return quantiles
    from scipy.optimize.elementwise import find_root  # slow to load, and one normal needs no root

    n_components = len(mixture_weights)
    shares = np.broadcast_to(mixture_weights.reshape(n_components, -1), (n_components, len(low)))

    def excess(point: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """As a probit, in which a mixture is nearly a straight line and a few steps are enough."""
        masses = cdf(point, *(values[:, rows] for values in parameters))
        below = (shares[:, rows] * masses).sum(axis=0)
        return special.ndtri(below.clip(1e-300, 1 - 1e-16)) - special.ndtri(level)

    root = find_root(
        excess, (low[open_rows], high[open_rows]), args=(open_rows,), tolerances={"fatol": _CLOSE}
    )
    nearer_end = np.where(np.abs(root.f_bracket[0]) < np.abs(root.f_bracket[1]), *root.bracket)
    quantiles[open_rows] = np.where(root.success, root.x, nearer_end)
    return quantiles


def normal_quantile(
    centres: np.ndarray, variances: np.ndarray, mixture_weights: np.ndarray, level: float
) -> np.ndarray:
    """Of mixtures of normal distributions, given as (components, rows, scores)."""
    n_components, n_rows, n_scores = centres.shape
    deviations = np.sqrt(np.maximum(variances, 1e-300)).reshape(n_components, -1)
    centres = centres.reshape(n_components, -1)
    if mixture_weights.size > n_components:
        mixture_weights = mixture_weights.repeat(n_scores, axis=1)

    def cdf(point: np.ndarray, centre: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        return special.ndtr((point - centre) / deviation)

    # A mixture's quantile lies between those of its components.
    ends = centres + special.ndtri(level) * deviations
    bracket = ends.min(axis=0), ends.max(axis=0)
    quantiles = mixture_quantile(cdf, (centres, deviations), mixture_weights, level, bracket)
    return quantiles.reshape(n_rows, n_scores)
