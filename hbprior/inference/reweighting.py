"""Solving in rounds, for a family that learns from each fit how much each row should count."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hbprior.families.family import Family, Values
from hbprior.families.noise import ROUNDS, RowWeights
from hbprior.inference.objective import Problem
from hbprior.matrices import squared_lengths

Fit = TypeVar("Fit")


class Reweighted(NamedTuple, Generic[Fit]):
    """The last fit, what to add to its log evidence, the weights `used` for it, and the next."""

    fit: Fit
    extra_evidence: Values = 0.0
    used: RowWeights | None = None
    next: RowWeights | None = None


def reweighted(
    family: Family,
    problem: Problem,
    solve: Callable[[Problem], Fit],
    moments: Callable[[Fit], tuple[np.ndarray, np.ndarray]],
) -> Reweighted[Fit]:
    """`moments` gives each row's score and its variance."""
    if (robust := family.robust) is None:
        return Reweighted(solve(problem))
    design, offset, y, weight = problem
    row_weights = robust.opening(y - offset, squared_lengths(design), weight)
    for _ in range(ROUNDS):
        fit = solve(problem._replace(weight=robust.weights(used := row_weights, weight)))
        scores, variances = moments(fit)
        row_weights, extra = robust.step(used, y - scores, variances, weight)
    return Reweighted(fit, extra, used, row_weights)
