"""The clusters' means: a Newton step up the objective, under a prior that is learned too."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.evidence import Statistics

_FLAT = 1e4  # a variance that stands for no prior
_TIED = 1e-6  # a share of one that stands for none at all


@dataclass(frozen=True, eq=False)
class Means:
    """μₖ = μ + δₖ, whose `values` are (clusters, weights). With own labels they are not `learned`.

    The slopes of μ in each of the design's `blocks` are drawn from N(0, its `block_variances`), and
    an intercept's block is -1. Where tasks may differ, each δₖ is from N(0, `gap_variance`).
    `uncertainty` is each μₖ's posterior covariance and `penalty` their Occam factor, in nats.
    A task's weights may also lie any standard normal multiple of the `hedge` away.
    A plain mixed model's prior `is_flat`, and the model `is_restricted` if it is fitted by REML.
    """

    values: np.ndarray
    uncertainty: np.ndarray
    blocks: np.ndarray
    varies: np.ndarray
    learned: bool
    block_variances: np.ndarray
    hedge: np.ndarray
    gap_variance: float = tuning.SLOPE_VARIANCE
    penalty: float = 0.0
    is_flat: bool = False
    is_restricted: bool = True

    @classmethod
    def at_zero(cls, design: Design) -> "Means":
        blocks = np.where(design.is_slope, np.tile(design.blocks, design.family.n_scores), -1)
        width = len(blocks)
        return cls(
            values=np.zeros((1, width)),
            uncertainty=np.zeros((1, width, width)),
            blocks=blocks,
            varies=design.varies.T.ravel(),
            learned=design.tasks.schema.shared,
            block_variances=_guesses(design.blocks.max() + 1),
            hedge=np.zeros(width),
        )

    @property
    def prior_variances(self) -> np.ndarray:
        """Of μ."""
        variances = np.append(self.block_variances, tuning.MEAN_INTERCEPT_VARIANCE)[self.blocks]
        return np.where(self.is_flat & (self.blocks < 1), _FLAT, variances)

    @property
    def is_unsure(self) -> np.ndarray:
        """So many rows inform a large category's shared effects that they are taken as known."""
        return self.varies | (self.blocks < 1)

    @property
    def doubt(self) -> np.ndarray:
        """What μ adds to a new task's Σ, less a flat prior's width where no row can show it."""
        if not self.is_flat:
            return self.uncertainty
        return self.uncertainty - self.uncertainty / self.prior_variances @ self.uncertainty

    def step(self, statistics: Statistics) -> "Means":
        """In the subscripts, k and l run over clusters, and d and e over weights."""
        if not self.learned:
            return self
        n_clusters, width = self.values.shape
        by_weight, values = self._prior_precisions(), self.values.ravel()
        precision = np.einsum("dkl,de->kdle", by_weight, np.eye(width)).reshape(len(values), -1)
        information = linalg.block_diag(*statistics.information) + precision
        covariance = np.linalg.inv(information)
        moved = values + covariance @ (statistics.score.ravel() - precision @ values)
        log_determinant_ratio = (
            np.linalg.slogdet(information)[1] - np.linalg.slogdet(by_weight)[1].sum()
        )

        # The objective's gradient in a prior variance is half of: score² − `informed`.
        covariance = covariance.reshape(n_clusters, width, n_clusters, width)
        score = (precision @ moved).reshape(n_clusters, width)
        informed = by_weight - by_weight @ np.einsum("kdld->dkl", covariance) @ by_weight
        block_variances = _guesses(len(self.block_variances))
        for block, variance in enumerate(self.block_variances):
            in_block = self.blocks == block
            block_variances[block] = _stepped_variance(
                variance, score.sum(axis=0)[in_block], informed[in_block], block_variances[block]
            )
        has_gap = self.varies & (n_clusters > 1)
        gap_variance = _stepped_variance(
            self.gap_variance,
            score[:, has_gap],
            np.einsum("dkk->dk", informed[has_gap]),
            tuning.SLOPE_VARIANCE,
        )
        return replace(
            self,
            values=moved.reshape(n_clusters, width),
            uncertainty=np.einsum("kdke->kde", covariance),
            block_variances=block_variances,
            gap_variance=gap_variance,
            penalty=(log_determinant_ratio + values @ precision @ values) / 2,
        )

    def _prior_precisions(self) -> np.ndarray:
        """(weights, clusters, clusters): each weight's prior is independent of the others'."""
        n_clusters, common = len(self.values), self.prior_variances
        gaps = np.where(self.varies, self.gap_variance, _TIED * common) * (n_clusters > 1)
        return np.linalg.inv(common[:, None, None] + gaps[:, None, None] * np.eye(n_clusters))

    def scatter_about(self, earlier: "Means", statistics: Statistics) -> np.ndarray:
        """Σₜ ggᵀ about these means, not `earlier`, plus what fitting them took out (REML)."""
        information, before = statistics.information, statistics.score
        after = before - np.einsum("kde,ke->kd", information, self.values - earlier.values)
        added = after[:, :, None] * after[:, None] - before[:, :, None] * before[:, None]
        if self.is_restricted:
            added += information @ self.uncertainty @ information
        counts = statistics.membership.sum(axis=0) + 1e-9
        return (statistics.scatter + added / counts[:, None, None]).sum(axis=0)


def _guesses(n_blocks: int) -> np.ndarray:
    """Of the blocks' variances. All but the first block are large categories."""
    return np.where(np.arange(n_blocks), tuning.SLOPE_VARIANCE, tuning.MEAN_SLOPE_VARIANCE)


def _stepped_variance(
    variance: float, score: np.ndarray, informed: np.ndarray, guess: float
) -> float:
    """MacKay's (1992) step, with the `guess` counted as one more weight."""
    sum_of_squares, n_well_determined = variance**2 * (score**2).sum(), variance * informed.sum()
    return (sum_of_squares + guess) / (n_well_determined + 1)
