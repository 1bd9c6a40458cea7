"""Gaussian sites: what each label says of its row's score, as a quadratic loss.

A site is the row's loss averaged over the score's posterior from the pass before, times the row's
robust weight. For numbers nothing is lost. For other outcomes, repeated passes settle on the
Gaussian nearest the posterior in KL divergence (Opper and Archambeau 2009), under which the
expected predictions balance the labels, and so add up.

Arrays list a batch of tasks. Values over its scores are (tasks, rows × scores, columns).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hbprior.families.family import Family
from hbprior.families.noise import RowWeights
from hbprior.inference.objective import Problem

_LONGEST_MOVE = 1.5  # in deviations: a site holds only near where it was taken
_MOST_PRECISION = 1e9  # as from a billion events, or a billion numbers with the usual noise
RELAXATION = 0.7  # the share of its change that a variance makes, since the mean follows it


class Marginals(NamedTuple):
    """Where a pass takes its sites.

    The scores' `mean` is (tasks, rows, scores), and their `covariance` has a second axis of scores.
    Under `Dynamics`, each task has `log_variances`.
    """

    mean: np.ndarray
    covariance: np.ndarray
    row_weights: RowWeights | None
    log_variances: np.ndarray | None = None

    @classmethod
    def opening(
        cls, family: Family, problem: Problem, mean: np.ndarray, variance: np.ndarray
    ) -> "Marginals":
        """At the prior's `mean`. Its `variance` only says which labels to distrust at first."""
        mean, robust = mean.reshape(*problem.weight.shape, -1), family.robust
        row_weights = robust and robust.opening(problem.y - mean[..., 0], variance, problem.weight)
        return cls(mean, np.zeros((*mean.shape, mean.shape[2])), row_weights)

    @property
    def variance(self) -> np.ndarray:
        return np.einsum("trss->trs", self.covariance)

    def robust_weights(self, family: Family) -> np.ndarray:
        """What each row's own weight is multiplied by."""
        ones = np.ones(self.mean.shape[:2])
        if family.robust and self.row_weights:
            return family.robust.weights(self.row_weights, ones)
        return ones

    def advanced(
        self,
        family: Family,
        problem: Problem,
        mean: np.ndarray,
        within: np.ndarray,
        between: np.ndarray | float = 0.0,
        relaxation: float = RELAXATION,
        from_shared: np.ndarray | float = 0.0,
    ) -> tuple["Marginals", np.ndarray]:
        """For the next pass, and what robust weights left out of each task's log evidence.

        This pass left the scores at `mean`, with covariances `within` clusters and `between` them.
        Of each first score's variance within, some is `from_shared` effects.
        """
        covariance = within + between
        variance = np.einsum("trss->trs", covariance)
        row_weights, lacking_evidence = None, np.zeros(len(mean))
        if family.robust and self.row_weights:
            errors = problem.y - mean[..., 0]
            # With the spread between clusters, a label's leverage could pass 1.
            row_weights, lacking_evidence = family.robust.step(
                self.row_weights, errors, within[..., 0, 0], problem.weight, from_shared
            )
        if family.is_curved:
            reach = _LONGEST_MOVE * np.sqrt(1 + variance)
            mean = self.mean + (mean - self.mean).clip(-reach, reach)
            covariance = self.covariance + relaxation * (covariance - self.covariance)
        return Marginals(mean, covariance, row_weights, self.log_variances), lacking_evidence

    def toward(self, other: "Marginals", rate: np.ndarray) -> "Marginals":
        """By each task's `rate`, which may be above 1. This is for one score a row."""
        mean = self.mean + rate[..., None] * (other.mean - self.mean)
        variance = self.variance + rate[..., None] * (other.variance - self.variance)
        return Marginals(mean, variance.clip(0)[..., None], other.row_weights)


class Sites:
    """loss(scores) ≈ `value` + `gradient`ᵀd + ½ dᵀ `precision` d, where d = scores - `centre`.

    `value` is each task's total, and `precision` is (tasks, rows, scores, scores).
    """

    def __init__(
        self, centre: np.ndarray, value: np.ndarray, gradient: np.ndarray, precision: np.ndarray
    ) -> None:
        self.centre = centre.reshape(len(precision), -1, 1)
        self.gradient = gradient.reshape(self.centre.shape)
        self.value, self.precision = value, precision

    @classmethod
    def of(cls, family: Family, problem: Problem, at: Marginals) -> "Sites":
        mean, covariance = at.mean, at.covariance
        moments = (
            (mean, covariance) if family.n_scores > 1 else (mean[..., 0], covariance[..., 0, 0])
        )
        loss, gradient, curvature = family.averaged(*moments, problem.y)

        weight = problem.weight * at.robust_weights(family)
        curvature = curvature.reshape(covariance.shape)
        tempered = _tempered(weight, np.einsum("trss->tr", curvature) if family.is_curved else 1.0)
        gradient = tempered[..., None] * gradient.reshape(mean.shape)
        precision = tempered[..., None, None] * curvature
        # The average already holds the variance's part, which the quadratic would add again.
        value = np.vecdot(weight, loss) - np.einsum("trsu,trsu->t", precision, covariance) / 2
        return cls(mean, value, gradient, precision)

    @classmethod
    def from_stored(cls, stored: np.ndarray) -> "Sites":
        """From each row's precision, with its information vector as a last column."""
        precision, information = stored[..., :-1], stored[..., -1]
        return cls(0 * information, np.zeros(len(stored)), -information, precision)

    @property
    def information(self) -> np.ndarray:
        """The precision times the score that each label alone points to."""
        return self.weighted(self.centre) - self.gradient

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """The precision times `values`."""
        return _row_by_row(self.precision, values)

    def noise(self, normal: np.ndarray) -> np.ndarray:
        """From standard normal numbers, values whose covariance is the precision."""
        return _row_by_row(self._precision_root, normal)

    @cached_property
    def _precision_root(self) -> np.ndarray:
        if self.precision.shape[2] == 1:
            return np.sqrt(self.precision.clip(0))
        return semidefinite_root(self.precision)


def semidefinite_root(matrices: np.ndarray) -> np.ndarray:
    """L with LLᵀ = each of the `matrices`. Cholesky's would fail on a singular one."""
    eigenvalues, axes = np.linalg.eigh(matrices)
    return axes * np.sqrt(eigenvalues.clip(0))[..., None, :]


def _tempered(weight: np.ndarray, curvature: np.ndarray | float) -> np.ndarray:
    """Scaled down by task, so that no site is so precise as to round the prior away."""
    sharpest = (weight * curvature).max(axis=1, keepdims=True)
    return weight / np.maximum(sharpest / _MOST_PRECISION, 1)


def _row_by_row(matrices: np.ndarray, values: np.ndarray) -> np.ndarray:
    by_row = values.reshape(*matrices.shape[:3], values.shape[2])
    product = matrices * by_row if matrices.shape[2] == 1 else matrices @ by_row
    return product.reshape(values.shape)
