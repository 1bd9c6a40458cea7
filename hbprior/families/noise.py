"""How much each numeric label counts: by its task's noise, and not at all if it is an outlier.

A task's precision 1 / σ² has a gamma prior. Each label is judged against what the prior and the
task's other labels predict for it. Both only change the rows' weights, so the fit stays convex.
Rows lie along the last axis, and tasks along any before it.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

DEGREES_RANGE = 3.0, 50.0  # of freedom, in what is known of a task's noise
ROUNDS = 5  # odd, so that two labels that each cast doubt on the other end up both counted
_LEAST_LEFT_BY_SHARED = 0.05  # of a label's error


class Noise(NamedTuple):
    """What is known of one task's noise variance: a scaled inverse chi-squared distribution."""

    variance: Any
    degrees_of_freedom: Any


class RowWeights(NamedTuple):
    """Each label's chance of being ordinary, and each task's noise, with a last axis of one.

    Along time, the noise is fitted with the task's drift, and only `suspects` may be outliers.
    """

    inlier: np.ndarray
    noise: Noise
    suspects: np.ndarray | None = None


class RobustWeights(NamedTuple):
    """The noise of a task with no labels, and the scale of large but ordinary errors, or 0.

    An error of so many `deviations` is as likely as not an outlier. A `share` of the labels are,
    and follow a Cauchy distribution whose scale is `spread` tails.
    """

    usual: Noise
    tail: float
    deviations: float
    share: float
    spread: float

    @property
    def differs_by_task(self) -> bool:
        return bool(self.usual.degrees_of_freedom < 1e6)

    def opening(self, errors: np.ndarray, variances: np.ndarray, weight: np.ndarray) -> RowWeights:
        """From the prior's own predictions."""
        return self.step(RowWeights(0 * weight, self.usual), errors, variances, weight)[0]

    def weights(self, row_weights: RowWeights, weight: np.ndarray) -> np.ndarray:
        """The rows' weights in a fit that assumes the usual noise."""
        return weight * row_weights.inlier * self.usual.variance / row_weights.noise.variance

    def step(
        self,
        before: RowWeights,
        errors: np.ndarray,
        variances: np.ndarray,
        weight: np.ndarray,
        from_shared: np.ndarray | float = 0.0,
    ) -> tuple[RowWeights, np.ndarray]:
        """Given a fit under `before`: the next weights, and what the fit's log evidence lacks.

        The part of the `variances` that is `from_shared` effects was found under a mixture of
        components, and does not follow this one's noise. So it counts as error still to be
        explained, and never as so much leverage that a label is explained more than fully.
        """
        # A row of weight 2 is two rows, of which one is left out.
        one = np.minimum(weight, 1) * before.inlier
        unexplained, given_shared = (
            np.maximum(1 - one * part / before.noise.variance, 1e-12)
            for part in (variances, variances - from_shared)
        )
        unexplained = np.maximum(unexplained, _LEAST_LEFT_BY_SHARED * given_shared)
        left_out_error, left_out_variance = errors / unexplained, variances / unexplained

        by_label = self._label_evidence(before, left_out_error, left_out_variance)
        lacking = (weight * by_label).sum(axis=-1)
        if before.suspects is not None:
            inlier = self._inlier(left_out_error, left_out_variance, before.noise.variance)
            return before._replace(inlier=np.where(before.suspects, inlier, 1.0)), lacking

        counted = weight * before.inlier
        free = 1 - before.inlier * (variances - from_shared) / before.noise.variance
        n_free = np.maximum((counted * free).sum(axis=-1, keepdims=True), 0)
        squares = (counted * (errors**2 + from_shared)).sum(axis=-1, keepdims=True)
        degrees_of_freedom = self.usual.degrees_of_freedom + n_free
        noise = Noise(
            (self.usual.degrees_of_freedom * self.usual.variance + squares) / degrees_of_freedom,
            degrees_of_freedom,
        )
        lacking += self._noise_evidence(before.noise.variance, noise, n_free, squares)[..., 0]
        by_others = noise.variance - one * errors * left_out_error / degrees_of_freedom
        inlier = self._inlier(left_out_error, left_out_variance, by_others)
        return RowWeights(inlier, noise), lacking

    def _inlier(
        self, left_out_error: np.ndarray, left_out_variance: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        if not self.tail:
            return np.ones_like(left_out_error)
        surprise = left_out_error**2 / (left_out_variance + np.maximum(noise, self.tail**2))
        return special.expit((self.deviations**2 - surprise) / 2)

    def _noise_evidence(
        self, used: np.ndarray, after: Noise, n_free: np.ndarray, squares: np.ndarray
    ) -> np.ndarray:
        """From the evidence at the variance `used` to its average over the prior."""
        return (n_free * np.log(used) + squares / used) / 2 + log_ratio(self.usual, after)

    def _label_evidence(
        self, before: RowWeights, left_out_error: np.ndarray, left_out_variance: np.ndarray
    ) -> np.ndarray:
        """Each label's density given the others, over what the weighted fit credited it with."""
        spread = left_out_variance + before.noise.variance
        precision = before.inlier / before.noise.variance
        density = -(np.log(2 * np.pi * spread) + left_out_error**2 / spread) / 2
        if self.tail:
            scale = self.spread * self.tail
            outlier = np.log(self.share * scale / np.pi / (scale**2 + left_out_error**2))
            density = np.logaddexp(np.log1p(-self.share) + density, outlier)
        constant = precision * self.usual.variance * np.log(2 * np.pi * self.usual.variance)
        variance_ratio = 1 + precision * left_out_variance
        misfit = precision * left_out_error**2 / variance_ratio
        return density + (constant + np.log(variance_ratio) + misfit) / 2


def log_ratio(before: Noise, after: Noise) -> np.ndarray:
    """Of the gamma distributions' normalising constants: the evidence of the errors between."""

    def constant(noise: Noise) -> np.ndarray:
        shape = noise.degrees_of_freedom / 2
        return special.gammaln(shape) - shape * np.log(shape * noise.variance)

    return constant(after) - constant(before)
