"""One task's fit under a Gaussian or a mixture, and the Laplace posterior around it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special

from hbprior.model.covariance import Matrix, as_dense, mostly_filled, squared_lengths
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.solve import matrix_free, objective
from hbprior.solve.runtime import compiled, pad, padded_size

_ALARMING_BAYES_FACTOR = 5
_LARGEST_HESSIAN = 1024
_LARGEST_DENSE_DESIGN = 50_000_000
_SKETCH_RANK = 64

_laplace = compiled(objective.laplace)


@dataclass(frozen=True, eq=False)
class Subspace:
    """Orthonormal directions in z that the labels inform: `basis`, over `columns` of z.

    A basis of None stands for those columns themselves.
    """

    width: int
    columns: np.ndarray | slice
    basis: np.ndarray | None = None

    def project(self, whitened: Matrix) -> Matrix:
        touched = whitened[:, self.columns]
        return touched if self.basis is None else touched @ self.basis

    def lift(self, coordinates: np.ndarray) -> np.ndarray:
        z = np.zeros((self.width, coordinates.shape[1]))
        z[self.columns] = coordinates if self.basis is None else self.basis @ coordinates
        return z


@dataclass(frozen=True, eq=False)
class Posterior:
    """Weights have one column for two classes, and otherwise one for each class.

    In whitened coordinates the covariance is I - B · `explained` · Bᵀ, with B the subspace.
    With more than two classes it is that of the contrast between two typical classes.
    """

    prior: Gaussian
    mode: np.ndarray
    mean: np.ndarray
    subspace: Subspace
    explained: np.ndarray
    log_evidence: float
    converged: bool

    def logit_variances(self, rows: Matrix) -> np.ndarray:
        whitened = self.prior.covariance.whiten(rows)
        seen = as_dense(self.subspace.project(whitened))
        removed = ((seen @ self.explained) * seen).sum(axis=1)
        return np.maximum(squared_lengths(whitened) - removed, 0)

    def logit_covariance(self, rows: Matrix) -> np.ndarray:
        whitened = self.prior.covariance.whiten(rows)
        seen = as_dense(self.subspace.project(whitened))
        return gram(whitened) - seen @ self.explained @ seen.T


@dataclass(frozen=True, eq=False)
class MixturePosterior:
    prior: Mixture
    components: tuple[Posterior, ...]

    @cached_property
    def _log_joint(self) -> np.ndarray:
        return np.log(self.prior.shares) + [each.log_evidence for each in self.components]

    @cached_property
    def shares(self) -> np.ndarray:
        return special.softmax(self._log_joint)

    @property
    def log_evidence(self) -> float:
        return float(special.logsumexp(self._log_joint))

    @property
    def mode(self) -> np.ndarray:
        """The components' modes, weighted."""
        return np.tensordot(self.shares, [each.mode for each in self.components], 1)

    @property
    def converged(self) -> bool:
        return all(each.converged for each in self.components)

    @property
    def guard_share(self) -> float:
        return float(self.shares[-1]) if self.prior.guarded else 0.0

    @property
    def contradicts_prior(self) -> bool:
        """Whether the labels are several times likelier under the guard than under the rest."""
        before, after = self.prior.shares[-1], self.guard_share
        return bool(after * (1 - before) > _ALARMING_BAYES_FACTOR * before * (1 - after))


def fit_mixture(
    prior: Mixture, rows: Matrix, y: np.ndarray, weight: np.ndarray, n_classes: int = 2
) -> MixturePosterior:
    fits = tuple(fit(each, rows, y, weight, n_classes) for each in prior.components)
    return MixturePosterior(prior, fits)


def fit(
    prior: Gaussian, rows: Matrix, y: np.ndarray, weight: np.ndarray, n_classes: int = 2
) -> Posterior:
    """Fit labels y ∈ {0, …, n_classes - 1}, in the smaller of the label and weight dimensions."""
    design, subspace = _reduce(prior.covariance.whiten(rows))
    offset = rows @ prior.mean
    if n_classes == 2 and isinstance(design, np.ndarray) and design.shape[1] <= _LARGEST_HESSIAN:
        return _fit_directly(prior, design, subspace, offset, y, weight)
    return _fit_iteratively(prior, design, subspace, offset, y, weight, n_classes)


def gram(rows: Matrix) -> np.ndarray:
    """XXᵀ, with the columns that are mostly filled multiplied as a dense block."""
    if isinstance(rows, np.ndarray):
        return rows @ rows.T
    filled = mostly_filled(rows)
    thin = rows[:, ~filled]
    return gram(rows[:, filled].toarray()) + (thin @ thin.T).toarray()


def _reduce(whitened: Matrix) -> tuple[Matrix, Subspace]:
    """Keep only the span of the rows: outside it the posterior is the prior."""
    height, width = whitened.shape
    columns = slice(None) if isinstance(whitened, np.ndarray) else np.unique(whitened.indices)
    design = whitened[:, columns]
    if min(design.shape) > _LARGEST_HESSIAN or height * design.shape[1] > _LARGEST_DENSE_DESIGN:
        return design, Subspace(width, columns)
    design = as_dense(design)
    if height >= design.shape[1]:
        return design, Subspace(width, columns)
    # QR rather than the Gram matrix, which would square the condition number.
    basis, triangle = linalg.qr(design.T, mode="economic", check_finite=False)
    return triangle.T, Subspace(width, columns, basis)


def _fit_directly(
    prior: Gaussian,
    design: np.ndarray,
    subspace: Subspace,
    offset: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
) -> Posterior:
    height, size = design.shape
    rows = padded_size(height)
    columns = min(rows, padded_size(subspace.width if subspace.basis is not None else size))
    labels = (pad(np.asarray(part, dtype=float), rows) for part in (offset, y, weight))
    found = _laplace(objective.Problem(pad(design, rows, columns), *labels), np.zeros(columns))
    z = np.column_stack([found.mode, found.mode + found.skew])[:size]
    weights = prior.mean[:, None] + prior.covariance.colour(subspace.lift(z))
    explained = np.eye(size) - found.covariance[:size, :size]
    evidence, converged = float(found.log_evidence), bool(found.converged)
    return Posterior(
        prior, weights[:, :1], weights[:, 1:], subspace, explained, evidence, converged
    )


def _fit_iteratively(
    prior: Gaussian,
    design: Matrix,
    subspace: Subspace,
    offset: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    n_classes: int,
) -> Posterior:
    # Σ/2 on each class's weights gives any two classes' contrast Σ, as in the binary model.
    binary = n_classes == 2
    shrink = 1.0 if binary else np.sqrt(0.5)
    targets = y[:, None].astype(float) if binary else np.eye(n_classes)[y]
    minimum = matrix_free.solve(design * shrink, offset[:, None], targets, weight)
    z = shrink * np.asarray(minimum.point)
    if not binary:  # no label informs the classes' mean, so all that it holds is rounding error
        z -= z.mean(axis=1, keepdims=True)
    mode = prior.mean[:, None] + prior.covariance.colour(subspace.lift(z))

    p = class_probabilities(offset[:, None] + design @ z)
    curvature = weight * (1 - (p**2).sum(axis=1)) / (2 * (n_classes - 1))
    directions, strengths = _best_informed(design, curvature)
    basis = directions if subspace.basis is None else subspace.basis @ directions
    log_det = (n_classes - 1) * np.log1p(strengths).sum()
    return Posterior(
        prior,
        mode,
        mode,
        Subspace(subspace.width, subspace.columns, basis),
        np.diag(strengths / (1 + strengths)),
        float(-minimum.value - log_det / 2),
        bool(minimum.converged),
    )


def _best_informed(design: Matrix, curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvectors and eigenvalues of ZᵀWZ.

    For a large Z only the leading ones are found. Other directions keep their prior variance,
    so intervals err on the wide side.
    """
    if min(design.shape) <= _LARGEST_HESSIAN and design.shape[1] <= _LARGEST_HESSIAN:
        sketch = np.eye(design.shape[1])
    else:
        sketch = np.random.default_rng(0).normal(size=(design.shape[1], _SKETCH_RANK))
        for _ in range(2):
            sketch = np.linalg.qr(design.T @ (curvature[:, None] * (design @ sketch)))[0]
    seen = design @ sketch
    strengths, vectors = np.linalg.eigh(seen.T @ (curvature[:, None] * seen))
    return sketch @ vectors, np.maximum(strengths, 0)


def class_probabilities(logits: np.ndarray) -> np.ndarray:
    if logits.shape[1] == 1:
        return special.expit(np.hstack([-logits, logits]))
    return special.softmax(logits, axis=1)
