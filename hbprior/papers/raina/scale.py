"""Section 5: the scale q for each training-set size, by held-out likelihood on old tasks.

The same likelihood says whether Σ is any better than the identity.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hbprior.data.tasks import draw_labels
from hbprior.families.yes_no import YES_NO
from hbprior.inference.objective import Problem
from hbprior.inference.runtime import few_blas_threads, pad
from hbprior.inference.separate_tasks import fit_many
from hbprior.latent.distributions import Gaussian
from hbprior.matrices import Matrix, squared_lengths
from hbprior.papers.raina.belief import INTERCEPT_VARIANCE
from hbprior.papers.raina.features import toward_isotropic

SIZES = (2, 4, 10, 20, 50, 100)
_SIZES_FOR_THE_SHARE = 4, 20
_SHARES = 1.0, 0.9, 0.7, 0.4
_TRAINING_SETS = 12
_MOST_DOCUMENTS = 600
_MOST_DOUBLINGS = 12


class HeldOutTask(NamedTuple):
    """An old task, and a root of the Σ that it would get if it were the target."""

    presence: Matrix
    y: np.ndarray
    root: np.ndarray

    def toward_isotropic(self, share: float) -> "HeldOutTask":
        return self._replace(root=toward_isotropic(self.root, share))


def search_scales(tasks: Sequence[HeldOutTask], rng: np.random.Generator) -> np.ndarray:
    """q for each of `SIZES`. A size that no task can spare takes the q of the one before."""
    return _search(tasks, SIZES, rng)[0]


def search_isotropic_share(
    tasks: Sequence[HeldOutTask],
    rng: np.random.Generator,
    risk: Callable[[np.ndarray], float] = np.std,
) -> float:
    """0 if Σ is a safe gain on the identity, and else the share of it whose gain is safest.

    The target is one task, and may be less like the old ones than they are like each other. So a
    gain counts as its mean over the held-out tasks, less a `risk`, such as its deviation.
    """
    [seed] = rng.bit_generator.seed_seq.spawn(1)  # type: ignore[attr-defined]

    @cache
    def by_task(share: float) -> np.ndarray:
        mixed = [task.toward_isotropic(share) for task in tasks]
        return _search(mixed, _SIZES_FOR_THE_SHARE, np.random.default_rng(seed))[1]

    def safe_gain(share: float) -> float:
        gains = by_task(share) - by_task(1.0)
        return gains.mean() - risk(gains)

    return 0.0 if safe_gain(0.0) >= 0 else max(_SHARES, key=safe_gain)


def _search(
    tasks: Sequence[HeldOutTask], sizes: Sequence[int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The best q for each size, and each task's g_C at those, summed."""
    whitened = []
    for presence, y, root in tasks:
        kept = draw_labels(y, min(len(y), _MOST_DOCUMENTS), rng)
        rows = pad(presence[kept] @ root, len(kept), len(root))  # one shape whatever the rank
        whitened.append((rows, y[kept]))
    typical = np.mean([squared_lengths(rows).mean() for rows, _ in whitened])
    q = 4 / max(typical, 1e-12)  # at first, a typical document's logit has a deviation of 2
    scales, total = [], np.zeros(len(tasks))
    for size in sizes:
        if usable := [k for k, (_, y) in enumerate(whitened) if len(y) >= 1.5 * size]:
            with few_blas_threads():
                q, best = _ascend(_goodness([whitened[k] for k in usable], size, rng), q)
            total[usable] += best
        scales.append(q)
    return np.array(scales), total


def _goodness(
    tasks: Sequence[tuple[np.ndarray, np.ndarray]], size: int, rng: np.random.Generator
) -> Callable[[float], np.ndarray]:
    """Each task's g_C(q), with the same training sets at every q. Their sum is 𝒢(q)."""
    draws = [[draw_labels(y, size, rng) for _ in range(_TRAINING_SETS)] for _, y in tasks]
    with_intercept = [(np.c_[rows, np.ones(len(y))], y) for rows, y in tasks]

    def goodness(q: float) -> np.ndarray:
        by_task = []
        for (rows, y), training_sets in zip(with_intercept, draws, strict=True):
            prior = Gaussian.diagonal(np.append(np.full(rows.shape[1] - 1, q), INTERCEPT_VARIANCE))
            weights, _ = fit_many(prior, Problem(rows, 0 * y, y, np.ones(len(y))), training_sets)
            log_likelihoods = -YES_NO.loss((rows @ weights.T).T, y)  # (training sets, documents)
            on_the_rest = map(np.delete, log_likelihoods, training_sets)
            by_task.append(np.mean([values.mean() for values in on_the_rest]))
        return np.array(by_task)

    return goodness


def _ascend(goodness: Callable[[float], np.ndarray], start: float) -> tuple[float, np.ndarray]:
    """Multiplicative coordinate ascent, finished by a parabola through the best three points."""
    by_task = cache(lambda doublings: goodness(start * 2.0**doublings))

    def at(doublings: int) -> float:
        return by_task(doublings).sum()

    best = 0
    for step in (1, -1):
        while abs(best) < _MOST_DOUBLINGS and at(best + step) > at(best) + 1e-6:
            best += step
    below, above = at(best) - at(best - 1), at(best) - at(best + 1)
    shift = (below - above) / (below + above) / 2 if min(below, above) > 0 else 0
    # Lagrange's weights, for the parabola's value at its top.
    weights = shift * (shift - 1) / 2, 1 - shift**2, shift * (shift + 1) / 2
    return start * 2.0 ** (best + shift), np.dot(weights, [by_task(best + k) for k in (-1, 0, 1)])
