"""The clusters' means: a Newton step up the evidence, under a prior that is learned too."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.evidence import Statistics

_FLAT = 1e4
_SIZE, _GAP, _INTERCEPT_VARIANCE = 1.0, 0.1, 10.0  # guesses, in the design's units


@dataclass(frozen=True, eq=False)
class Means:
    """μₖ = μ + δₖ. μ's slopes are drawn from N(0, `sizes`), and each δₖ from N(0, `gap`).

    There is one size for each of the design's `blocks`, and clusters differ only where tasks may.
    `uncertainty` is each μₖ's posterior covariance and `penalty` their Occam factor, in nats.
    """

    values: np.ndarray
    uncertainty: np.ndarray
    blocks: np.ndarray
    varies: np.ndarray
    learned: bool
    sizes: np.ndarray
    gap: float = _GAP
    penalty: float = 0.0
    is_flat: bool = False
    is_restricted: bool = True

    @classmethod
    def at_zero(cls, design: Design) -> "Means":
        blocks = np.where(design.is_slope, np.tile(design.blocks, design.family.n_scores), -1)
        values, sizes = np.zeros((1, len(blocks))), np.full(design.blocks.max() + 1, _GAP)
        sizes[0] = _SIZE
        known = np.zeros((*values.shape, len(blocks)))
        return cls(
            values, known, blocks, design.varies.T.ravel(), design.tasks.schema.shared, sizes
        )

    @property
    def prior_variances(self) -> np.ndarray:
        learned = np.append(self.sizes, _INTERCEPT_VARIANCE)[self.blocks]
        return np.where(self.is_flat & (self.blocks < 1), _FLAT, learned)

    @property
    def doubt(self) -> np.ndarray:
        """What μ adds to a new task's Σ, less a flat prior's width where no row can show it."""
        if not self.is_flat:
            return self.uncertainty
        return self.uncertainty - self.uncertainty / self.prior_variances @ self.uncertainty

    def step(self, statistics: Statistics) -> "Means":
        if not self.learned:
            return self
        n_clusters, width = self.values.shape
        common = self.prior_variances
        own = np.where(self.varies, self.gap, 1e-6 * common) * (n_clusters > 1)
        # Each weight's prior is over the clusters, and independent of the others'.
        each = np.linalg.inv(common[:, None, None] + own[:, None, None] * np.eye(n_clusters))
        precision = np.einsum("dkl,de->kdle", each, np.eye(width)).reshape(self.values.size, -1)
        information = linalg.block_diag(*statistics.information) + precision
        covariance, flat = np.linalg.inv(information), self.values.ravel()
        narrowing = np.linalg.slogdet(information)[1] - np.linalg.slogdet(each)[1].sum()
        moved = flat + covariance @ (statistics.score.ravel() - precision @ flat)
        force = (precision @ moved).reshape(self.values.shape)
        covariance = covariance.reshape(self.values.shape * 2)
        informed = each - each @ np.einsum("kdld->dkl", covariance) @ each

        def refitted(
            variance: float, seen: np.ndarray, expected: np.ndarray, guess: float
        ) -> float:
            return (variance**2 * (seen**2).sum() + guess) / (variance * expected.sum() + 1)

        sizes = [
            refitted(size, force.sum(axis=0)[its], informed[its], _GAP if block else _SIZE)
            for block, size in enumerate(self.sizes)
            for its in [self.blocks == block]
        ]
        differing = self.varies * (n_clusters > 1)
        return replace(
            self,
            values=moved.reshape(n_clusters, width),
            uncertainty=np.einsum("kdke->kde", covariance),
            sizes=np.array(sizes),
            gap=refitted(
                self.gap, force[:, differing], informed[differing].diagonal(0, 1, 2), _GAP
            ),
            penalty=(narrowing + flat @ precision @ flat) / 2,
        )

    def scatter_about(self, earlier: "Means", statistics: Statistics) -> np.ndarray:
        """Σₜ ggᵀ about these means, not `earlier`, plus what fitting them took out (REML)."""
        information, score = statistics.information, statistics.score
        left = score - np.einsum("kde,ke->kd", information, self.values - earlier.values)
        added = left[:, :, None] * left[:, None] - score[:, :, None] * score[:, None]
        added += information @ self.uncertainty @ information * self.is_restricted
        counts = statistics.membership.sum(axis=0) + 1e-9
        return (statistics.scatter + added / counts[:, None, None]).sum(axis=0)
