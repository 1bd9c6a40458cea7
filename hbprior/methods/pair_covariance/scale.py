"""Section 5: the scale q for each training-set size, by held-out likelihood on old tasks."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hbprior.data.tasks import draw_labels
from hbprior.methods.pair_covariance.belief import INTERCEPT_VARIANCE
from hbprior.model.distributions import Gaussian
from hbprior.model.families.yes_no import YES_NO
from hbprior.model.matrices import Matrix, squared_lengths
from hbprior.solve.batch import fit_many
from hbprior.solve.objective import Problem
from hbprior.solve.runtime import few_blas_threads, pad
from hbprior.terms.table_layout import plain_layout

SIZES = (2, 4, 10, 20, 50, 100)
_TRAINING_SETS = 12
_MOST_DOCUMENTS = 600
_MOST_DOUBLINGS = 12


class HeldOut(NamedTuple):
    """An old task, and a root of the Σ that it would get if it were the target."""

    presence: Matrix
    y: np.ndarray
    root: np.ndarray


def search_scales(problems: Sequence[HeldOut], rng: np.random.Generator) -> np.ndarray:
    """q for each of `SIZES`. A size that no task can spare takes the q of the one before."""
    whitened = []
    for presence, y, root in problems:
        kept = draw_labels(y, min(len(y), _MOST_DOCUMENTS), rng)
        rows = pad(presence[kept] @ root, len(kept), len(root))  # one shape whatever the rank
        whitened.append((rows, y[kept]))
    typical = np.mean([squared_lengths(rows).mean() for rows, _ in whitened])
    q, scales = 4 / max(typical, 1e-12), []
    for size in SIZES:
        if usable := [(rows, y) for rows, y in whitened if len(y) >= 1.5 * size]:
            with few_blas_threads():
                q = _ascend(_goodness(usable, size, rng), q)
        scales.append(q)
    return np.array(scales)


def _goodness(
    problems: Sequence[tuple[Matrix, np.ndarray]], size: int, rng: np.random.Generator
) -> Callable[[float], float]:
    """𝒢(q) = Σ_C g_C(q), with the same training sets at every q."""
    draws = [[draw_labels(y, size, rng) for _ in range(_TRAINING_SETS)] for _, y in problems]

    layouts = [plain_layout(rows.shape[1]) for rows, _ in problems]
    encoded = [
        (layout.encode(rows), y) for layout, (rows, y) in zip(layouts, problems, strict=True)
    ]

    def goodness(q: float) -> float:
        total = 0.0
        for layout, (rows, y), training_sets in zip(layouts, encoded, draws, strict=True):
            prior = Gaussian.diagonal(layout.filled(q, INTERCEPT_VARIANCE))
            weights, _ = fit_many(prior, Problem(rows, 0 * y, y, np.ones(len(y))), training_sets)
            likelihood = -YES_NO.loss((rows @ weights.T).T, y)
            total += np.mean(
                [np.delete(*each).mean() for each in zip(likelihood, training_sets, strict=True)]
            )
        return total

    return goodness


def _ascend(goodness: Callable[[float], float], start: float) -> float:
    """Multiplicative coordinate ascent, finished by a parabola through the best three points."""
    at = cache(lambda doublings: goodness(start * 2.0**doublings))
    best = 0
    for step in (1, -1):
        while abs(best) < _MOST_DOUBLINGS and at(best + step) > at(best) + 1e-6:
            best += step
    below, above = at(best) - at(best - 1), at(best) - at(best + 1)
    shift = (below - above) / (below + above) / 2 if min(below, above) > 0 else 0
    return start * 2.0 ** (best + shift)
