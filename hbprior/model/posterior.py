"""The Laplace posterior of one task's weights, under a Gaussian or a mixture.

Each is stated in the coordinates of its prior, which it does not repeat.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.matrices import Matrix, as_dense, by_score, gram, squared_lengths
from hbprior.model.value import Value

_ALARMING_BAYES_FACTOR = 5


@dataclass(frozen=True, eq=False)
class Subspace(Value):
    """Orthonormal directions in z that the labels inform: `basis`, over `columns` of z.

    No `columns` stands for all of them, and no `basis` for those columns themselves.
    """

    width: int
    columns: np.ndarray | None = None
    basis: np.ndarray | None = None

    def project(self, whitened: Matrix) -> Matrix:
        touched = whitened if self.columns is None else whitened[:, self.columns]
        return touched if self.basis is None else touched @ self.basis

    def lift(self, coordinates: np.ndarray) -> np.ndarray:
        z = np.zeros((self.width, coordinates.shape[1]))
        touched = slice(None) if self.columns is None else self.columns
        z[touched] = coordinates if self.basis is None else self.basis @ coordinates
        return z


@dataclass(frozen=True, eq=False)
class Posterior(Value):
    """Weights have a column for each score. With w = μ + Lz and B the subspace, the covariance of
    z is I - B · `explained` · Bᵀ.

    For many classes that is the covariance of the difference between two typical ones. Where the
    problem is small enough, `by_class` says the same of each two classes' own weights, as
    (class, direction, class, direction). Where the old tasks shared those classes, the prior is
    over all their weights at once, class by class, and so is z.

    For numbers, `noise` is the task's own and `inlier` each label's chance of being no outlier.
    """

    mode: np.ndarray
    mean: np.ndarray
    subspace: Subspace
    explained: np.ndarray
    log_evidence: float
    converged: bool
    by_class: np.ndarray | None = None
    noise: tuple[float, float] | None = None
    inlier: np.ndarray | None = None

    @classmethod
    def without_labels(cls, prior: Gaussian, shape: tuple[int, int]) -> "Posterior":
        mean = np.broadcast_to(prior.mean.reshape(-1, shape[0]).T, shape)
        width = prior.covariance.whiten(prior.mean[None]).shape[1]
        nothing = Subspace(width, np.empty(0, dtype=int))
        return cls(mean, mean, nothing, np.empty((0, 0)), 0.0, True)

    def variances(self, prior: Gaussian, rows: Matrix) -> np.ndarray:
        """Of each row's score, in the form that `Scores` holds."""
        if (n_scores := len(prior.mean) // rows.shape[1]) > 1:
            whitened = prior.covariance.whiten(
                by_score(rows, n_scores).reshape(-1, len(prior.mean))
            )
            seen = self.subspace.project(whitened)
            whitened, seen = (
                each.reshape(rows.shape[0], n_scores, each.shape[1]) for each in (whitened, seen)
            )
            return differences(whitened @ whitened.mT - seen @ self.explained @ seen.mT)
        whitened = prior.covariance.whiten(rows)
        seen, before = as_dense(self.subspace.project(whitened)), squared_lengths(whitened)
        if self.by_class is None:
            return np.maximum(before - ((seen @ self.explained) * seen).sum(axis=1), 0)[:, None]
        removed = [
            np.einsum("nks,ns->nk", np.tensordot(seen, each, 1), seen) for each in self.by_class
        ]
        covariances = before[:, None, None] * np.eye(len(removed)) - np.stack(removed, axis=1)
        return differences(covariances / 2)  # each class has half of Σ

    def covariance(self, prior: Gaussian, rows: Matrix) -> np.ndarray:
        """Between the rows' scores."""
        whitened = prior.covariance.whiten(rows)
        seen = as_dense(self.subspace.project(whitened))
        return gram(whitened) - seen @ self.explained @ seen.T


def differences(covariances: np.ndarray) -> np.ndarray:
    """The variance of the difference between each two scores."""
    own = np.einsum("nkk->nk", covariances)
    return np.maximum(own[:, :, None] + own[:, None] - 2 * covariances, 0)


@dataclass(frozen=True, eq=False)
class MixturePosterior(Value):
    prior: Mixture
    components: tuple[Posterior, ...]

    def __iter__(self) -> Iterator[tuple[Gaussian, Posterior]]:
        return zip(self.prior.components, self.components, strict=True)

    @cached_property
    def _log_joint(self) -> np.ndarray:
        return np.log(self.prior.mixture_weights) + [each.log_evidence for each in self.components]

    @cached_property
    def mixture_weights(self) -> np.ndarray:
        return special.softmax(self._log_joint)

    @property
    def log_evidence(self) -> float:
        return float(np.logaddexp.reduce(self._log_joint))

    @property
    def converged(self) -> bool:
        return all(each.converged for each in self.components)

    @property
    def guard_share(self) -> float:
        return float(guard_share(self.prior, self.mixture_weights))

    @property
    def contradicts_prior(self) -> bool:
        return bool(contradicts(self.prior, self.mixture_weights))


def guard_share(prior: Mixture, mixture_weights: np.ndarray) -> np.ndarray:
    return mixture_weights[len(mixture_weights) - prior.guarded :].sum(axis=0)


def contradicts(prior: Mixture, mixture_weights: np.ndarray) -> np.ndarray:
    """Whether labels that gave these shares are several times likelier under the guard."""
    before, after = guard_share(prior, prior.mixture_weights), guard_share(prior, mixture_weights)
    return after * (1 - before) > _ALARMING_BAYES_FACTOR * before * (1 - after)
