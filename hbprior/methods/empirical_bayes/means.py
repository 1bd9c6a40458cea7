"""The clusters' means: a Newton step up the evidence, under a prior that is learned too."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from hbprior.methods.empirical_bayes.evidence import Statistics

_INTERCEPT_VARIANCE = 10.0


@dataclass(frozen=True, eq=False)
class Means:
    """μₖ = μ + δₖ, with μ's slopes drawn from N(0, `size`) and each δₖ from N(0, `gap`).

    `uncertainty` is each μₖ's posterior covariance and `penalty` their Occam factor, in nats.
    """

    values: np.ndarray
    uncertainty: np.ndarray
    is_slope: np.ndarray
    learned: bool
    size: float = 1.0
    gap: float = 0.1
    penalty: float = 0.0

    @classmethod
    def starting_at(cls, values: np.ndarray, is_slope: np.ndarray, learned: bool = True) -> "Means":
        return cls(values, np.zeros((*values.shape, values.shape[1])), is_slope, learned)

    def step(self, statistics: Statistics) -> "Means":
        if not self.learned:
            return self
        n_clusters, width = self.values.shape
        common = np.kron(np.ones((n_clusters, n_clusters)), np.diag(self.is_slope))
        own = np.eye(n_clusters * width) * (n_clusters > 1)
        intercept = np.kron(np.ones((n_clusters, n_clusters)), np.diag(~self.is_slope))
        precision = np.linalg.inv(
            self.size * common + self.gap * own + _INTERCEPT_VARIANCE * intercept
        )

        covariance = np.linalg.inv(linalg.block_diag(*statistics.information) + precision)
        flat = self.values.ravel()
        narrowing = -np.linalg.slogdet(precision)[1] - np.linalg.slogdet(covariance)[1]
        moved = flat + covariance @ (statistics.score.ravel() - precision @ flat)

        force, informed = precision @ moved, precision - precision @ covariance @ precision

        def refitted(variance: float, pattern: np.ndarray, guess: float) -> float:
            seen, expected = (
                variance * force @ pattern @ force,
                variance * (informed * pattern).sum(),
            )
            return (variance * seen + guess) / (expected + 1)

        return replace(
            self,
            values=moved.reshape(n_clusters, width),
            uncertainty=np.einsum("kdke->kde", covariance.reshape(self.values.shape * 2)),
            size=refitted(self.size, common, Means.size),
            gap=refitted(self.gap, own, Means.gap),
            penalty=(narrowing + flat @ precision @ flat) / 2,
        )

    def scatter_about(self, earlier: "Means", statistics: Statistics) -> np.ndarray:
        """Σₜ ggᵀ about these means, not `earlier`, plus what fitting them took out (REML)."""
        information, score = statistics.information, statistics.score
        left = score - np.einsum("kde,ke->kd", information, self.values - earlier.values)
        added = left[:, :, None] * left[:, None] - score[:, :, None] * score[:, None]
        added += information @ self.uncertainty @ information
        counts = statistics.membership.sum(axis=0) + 1e-9
        return (statistics.scatter + added / counts[:, None, None]).sum(axis=0)
