"""The mapping Σᵢⱼ ≈ ψ · Fᵢⱼ for a table of any columns, where the paper has words.

A table's tasks all have the same columns, so one fit of them all stands in for Algorithm 1's many
small vocabularies, and every task speaks for every pair.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from hbprior.inference.runtime import compiled, pad, padded_size
from hbprior.latent.covariance import correlations
from hbprior.matrices import as_dense
from hbprior.papers.objectives import map_weights
from hbprior.papers.raina.algorithm_1 import FREE_INTERCEPT_VARIANCE
from hbprior.papers.raina.algorithm_2 import LearnedPsi, Target
from hbprior.papers.raina.equation_4 import PairEstimates, fit_covariance
from hbprior.papers.raina.features import PairFeatures
from hbprior.papers.raina.vocabularies import CovarianceLearner

_MOST_ROWS_A_SET = 2048
_CAUTION = 3  # under a true Σ, simulated tasks gain about 4 to 8 times what they lose
_fit_sets = compiled(jax.vmap(map_weights, (1, 1, None, None)))
_fit_covariance = compiled(fit_covariance)


class Moments(NamedTuple):
    """The weights' second `moment` over tasks, and the variance of a task's error in one weight."""

    moment: np.ndarray
    noise: float


@dataclass(frozen=True, eq=False)
class ColumnLearner(CovarianceLearner):
    """Its study's `presence` holds the encoded columns."""

    def _features(self, vocabulary: np.ndarray, **_: Any) -> PairFeatures:
        """A common variance, and the user's matrices; without any, how the columns correlate."""
        if not (matrices := self.user_features):
            correlation = correlations(as_dense(self.study.presence.T @ self.study.presence))
            constant, squared = np.ones_like(correlation), correlation @ correlation
            matrices = {"constant": constant, "correlation": correlation, "correlation^2": squared}
        variances = {"constant": np.ones(len(vocabulary))} | {
            name: np.diag(matrix) for name, matrix in matrices.items() if _diagonal_varies(matrix)
        }
        names = [f"column: {name}" for name in variances] + [f"pair: {name}" for name in matrices]
        pair = np.array([*matrices.values()]) * (1 - np.eye(len(vocabulary)))
        features = PairFeatures(tuple(names), np.array([*variances.values()]), pair)
        return features if self.sampling.n_pairs else features.diagonal_only()

    def _learn_psi(self, target: Target, rng: np.random.Generator) -> LearnedPsi:
        """Equation (4), and then again in coordinates where the estimates' errors are alike.

        In the first, the largest direction of Σ drowns the others, though it is the noisiest.
        """
        features, (moment, noise) = target.features(), self._moments(rng)
        matrices = np.array([features.matrix(unit) for unit in np.eye(len(features.names))])
        observed = np.ones(moment.shape, bool)

        def fitted(whitening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            whitened = np.moveaxis(whitening @ matrices @ whitening.T, 0, -1)
            estimates = whitening @ moment @ whitening.T
            return _fit_covariance(whitened, estimates, observed, float(self.psd_weight))

        _, rough = fitted(identity := np.eye(len(moment)))
        psi, _ = fitted(np.linalg.inv(np.linalg.cholesky(rough + noise * identity)))
        i, j = np.nonzero(observed)
        return LearnedPsi(psi, [(features, PairEstimates(i, j, moment[i, j]))])

    def _risk(self, gains: np.ndarray) -> float:
        """Only losses count: under the true Σ a few tasks gain far more than the others do."""
        return _CAUTION * float(np.sqrt(np.mean(np.minimum(gains, 0) ** 2)))

    def _moments(self, rng: np.random.Generator) -> Moments:
        """θᵢ and θⱼ come from disjoint rows, so their errors leave no bias in the product."""
        n_sets, n_tasks = max(self.sampling.T, 2), len(self.study.tasks)
        theta = np.array([self._fits(task, n_sets, rng) for task in range(n_tasks)])
        totals, every_fit = theta.sum(axis=1), np.concatenate(theta)
        across_sets = totals.T @ totals - every_fit.T @ every_fit
        noise = theta.var(axis=1, ddof=1).mean() / n_sets
        return Moments(across_sets / (n_tasks * n_sets * (n_sets - 1)), max(noise, 1e-12))

    def _fits(self, task: int, n_sets: int, rng: np.random.Generator) -> np.ndarray:
        """The slopes under N(0, 1) on each part of a task's rows, as (sets, columns)."""
        X, y = self.study.documents(task)
        shuffled = rng.permutation(len(y))[: n_sets * _MOST_ROWS_A_SET]
        dealt = shuffled[np.argsort(y[shuffled], kind="stable")]  # each set gets both classes
        height = padded_size(-(-len(dealt) // n_sets))
        rows = pad(np.c_[as_dense(X[dealt]), np.ones(len(dealt))], n_sets * height)
        labels = pad(y[dealt], n_sets * height).reshape(height, n_sets)
        sigma = np.append(np.ones(X.shape[1]), FREE_INTERCEPT_VARIANCE**0.5)
        return _fit_sets(rows.reshape(height, n_sets, -1), labels, 0 * sigma, sigma)[:, :-1]


def _diagonal_varies(matrix: np.ndarray) -> bool:
    return bool(np.ptp(np.diag(matrix)) > 1e-9 * np.abs(matrix).max())
