"""Each task's own dynamics: Newton steps on its log variances, one with each pass.

With α = V⁻¹(labels - prior scores) and Kⱼ the covariance that kind j adds to the labels, the log
evidence has the gradient ½(αᵀKⱼα - tr(V⁻¹Kⱼ)) in that kind's log variance. Its curvature is taken
as the average information ½(Kᵢα)ᵀV⁻¹(Kⱼα) of Gilmour, Thompson and Cullis (1995), which needs only
solves. A task's posterior is then Laplace's, about the mode that predictions use.
"""

from typing import NamedTuple

import numpy as np

from hbprior.families.noise import DEGREES_RANGE, Noise, RowWeights
from hbprior.inference.batches import Batch
from hbprior.inference.objective import Problem
from hbprior.inference.passes import Pass
from hbprior.inference.sites import Marginals
from hbprior.inference.steps import Steps
from hbprior.latent.dynamics import NOISE, SEASON, Dynamics

SQUARED_STEP_IN_NOISES = 3.0  # two from the noise at its ends, and the rest from drift
_LONGEST_MOVE = 2.0  # in a log variance
_LEAST_NOISE = 1e-4  # of a task's opening one: labels on an exact line would leave it none


class Slopes(NamedTuple):
    """Of each task's log evidence, in its log variances."""

    gradient: np.ndarray
    information: np.ndarray

    def weighted(self, shares: np.ndarray) -> "Slopes":
        return Slopes(shares[:, None] * self.gradient, shares[:, None, None] * self.information)


class Stepped(NamedTuple):
    """Each task's next `log_variances`, and their posterior `covariance`. `log_evidence` is what
    integrating over them adds to that of the pass, which took them as known.
    """

    log_variances: np.ndarray
    covariance: np.ndarray
    log_evidence: np.ndarray


class TaskDynamics:
    """One batch's. Only numbers with robust weights have `steps`."""

    def __init__(self, batch: Batch, steps: Steps | None) -> None:
        self._mean_square = np.full(len(batch.real), np.nan)
        self._has_season, self._suspects = np.ones(len(batch.real), bool), None
        if steps:
            self._mean_square = steps.mean_square[batch.positions[:, 0]]
            self._has_season = steps.has_season[batch.positions[:, 0]]
            self._suspects = steps.is_suspect[batch.positions]

    def _noises(self, dynamics: Dynamics, log_variances: np.ndarray) -> np.ndarray:
        """(tasks, kinds): what each kind adds to the variance of the labels' noise."""
        kinds = np.array(dynamics.kinds)
        is_noise = (kinds == NOISE) | np.outer(~self._has_season, kinds == SEASON)
        return is_noise * np.exp(log_variances)

    def with_noise(self, marginals: Marginals, dynamics: Dynamics, step: Stepped) -> Marginals:
        """And with the log variances that it follows from."""
        if row_weights := marginals.row_weights:
            variance = self._noises(dynamics, step.log_variances).sum(axis=1, keepdims=True)
            degrees_of_freedom = (2 / step.covariance[:, 0, :1]).clip(*DEGREES_RANGE)
            row_weights = row_weights._replace(noise=Noise(variance, degrees_of_freedom))
        return marginals._replace(row_weights=row_weights, log_variances=step.log_variances)

    def _opening(self, dynamics: Dynamics) -> np.ndarray:
        """At each task's own scale, where its steps show one."""
        noise = np.where(self._mean_square > 0, self._mean_square, np.nan) / SQUARED_STEP_IN_NOISES
        return dynamics.opening + np.nan_to_num(np.log(noise) - dynamics.opening[0])[:, None]

    def opened(self, marginals: Marginals, dynamics: Dynamics) -> Marginals:
        """With the opening log variances of any kinds that they lack."""
        log_variances = self._opening(dynamics)
        if marginals.log_variances is not None:
            log_variances[:, : marginals.log_variances.shape[1]] = marginals.log_variances
        if dynamics.is_common:
            log_variances[:] = dynamics.mean
        if self._suspects is not None:
            variance = self._noises(dynamics, log_variances).sum(axis=1, keepdims=True)
            noise = Noise(variance, np.full_like(variance, np.inf))
            inlier, earlier = 1.0 * ~self._suspects, marginals.row_weights
            if earlier and earlier.suspects is not None:
                inlier = earlier.inlier
            marginals = marginals._replace(row_weights=RowWeights(inlier, noise, self._suspects))
        return marginals._replace(log_variances=log_variances)

    def slopes(self, last: Pass, problem: Problem, dynamics: Dynamics) -> Slopes:
        elimination, gradient = last.elimination, last.solution.gradient
        local, sites = elimination.local, elimination.sites
        assert local and last.before.log_variances is not None

        # What the task's weights take from V⁻¹, and then the doubt in shared effects.
        taken = elimination.weighted_root
        lasting_root = elimination.coordinate_root[:, elimination.n_weights :]
        lasting_variances = (lasting_root**2).sum(axis=2)
        if last.shared_root is not None:
            by_shared = sites.weighted(last.shared_root)
            taken = np.dstack([taken, by_shared])
            lasting_variances += ((local.lasting.mT @ by_shared) ** 2).sum(axis=2)

        kinds = dynamics.parts_of_kinds
        paths = local.means_of(kinds, gradient)  # Kⱼα
        n_determined = local.n_determined(taken, lasting_variances) @ kinds
        if row_weights := last.before.row_weights:
            leverage = row_weights.inlier * last.covariance[..., 0, 0] / row_weights.noise.variance
            n_free = np.vecdot(problem.weight * row_weights.inlier, 1 - leverage)
            shares = self._noises(dynamics, last.before.log_variances) / row_weights.noise.variance
            paths += shares[:, None] * (problem.y[..., None] - last.mean)
            n_determined += shares * n_free[:, None]

        squares = -(gradient * paths).sum(axis=1)
        information = paths.mT @ elimination.marginal_precision_times(paths)
        return Slopes((squares - n_determined) / 2, information / 2)

    def stepped(self, dynamics: Dynamics, log_variances: np.ndarray, slopes: Slopes) -> Stepped:
        # Labels that never change would have no scale at all, so they get the usual one.
        gradient, information = slopes.weighted(1.0 * (self._mean_square != 0))
        prior_precision, apart = np.linalg.inv(dynamics.covariance), log_variances - dynamics.mean

        # The average information fades with a part, so alone it would send a small one too far.
        damping = np.abs(gradient)[..., None] * np.eye(len(prior_precision)) / _LONGEST_MOVE
        covariance = np.linalg.inv(information + damping + prior_precision)
        move = np.vecdot(covariance, (gradient - apart @ prior_precision)[:, None])
        move /= np.maximum(np.abs(move).max(axis=1, keepdims=True) / _LONGEST_MOVE, 1)
        moved = log_variances + move
        moved[:, 0] = moved[:, 0].clip(self._opening(dynamics)[:, 0] + np.log(_LEAST_NOISE))

        shrinkage = np.linalg.slogdet(covariance @ prior_precision)[1]
        log_evidence = (shrinkage - np.vecdot(apart @ prior_precision, apart)) / 2
        return Stepped(moved, covariance, log_evidence)
