"""Solving in rounds, for a family that learns from each fit how much each row should count."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hbprior.model.families.noise import ROUNDS, Weighing
from hbprior.model.family import Family, Values
from hbprior.model.matrices import squared_lengths
from hbprior.solve.objective import Problem

Fit = TypeVar("Fit")


class Reweighted(NamedTuple, Generic[Fit]):
    """The last fit, what to add to its log evidence, the weighing `used` for it, and the next."""

    fit: Fit
    extra_evidence: Values = 0.0
    used: Weighing | None = None
    next: Weighing | None = None


def reweighted(
    family: Family,
    problem: Problem,
    solve: Callable[[Problem], Fit],
    moments: Callable[[Fit], tuple[np.ndarray, np.ndarray]],
) -> Reweighted[Fit]:
    """`moments` gives each row's score and its variance."""
    if (weigher := family.weigher) is None:
        return Reweighted(solve(problem))
    design, offset, y, weight = problem
    weighing = weigher.opening(y - offset, squared_lengths(design), weight)
    for _ in range(ROUNDS):
        fit = solve(problem._replace(weight=weigher.weights(used := weighing, weight)))
        scores, variances = moments(fit)
        weighing, extra = weigher.step(used, y - scores, variances, weight)
    return Reweighted(fit, extra, used, weighing)
