"""One task's fit: under a prior, or under one Gaussian."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import linalg

from hbprior.model.distributions import Gaussian
from hbprior.model.families.yes_no import YES_NO
from hbprior.model.family import Family, Scores, Values
from hbprior.model.fitted import Fitted, Labelled
from hbprior.model.matrices import Matrix, as_dense, by_score
from hbprior.model.posterior import Posterior, Subspace
from hbprior.model.prior import Prior
from hbprior.solve.objective import Approximation, Problem, laplace, variational
from hbprior.solve.reweighting import reweighted
from hbprior.solve.runtime import compiled, is_one_off, pad, padded_size

_LARGEST_HESSIAN = 1024
_LARGEST_DENSE_DESIGN = 50_000_000
_SKETCH_RANK = 64

Approximate = Callable[..., Approximation]
_jitted = cache(compiled)


def fit(prior: Prior, labelled: Labelled, family: Family | None = None) -> Fitted:
    """`family` is for a new task with more classes than the old ones had."""
    family = family or prior.family
    mixture = prior.mixture(family.counts(labelled.y, labelled.weight))
    components = tuple(
        posterior_under(each, labelled, own, prior.largest_joint, 0.0, approximation(prior))
        for each, own in mixture.with_families(family)
    )
    return Fitted(prior, family, components, labelled, prior.schema)


def approximation(prior: Prior) -> Approximate:
    return variational if prior.is_variational else laplace


def posterior_under(
    prior: Gaussian,
    labelled: Labelled,
    family: Family = YES_NO,
    largest_joint: int = 0,
    offset: Values = 0.0,
    approximate: Approximate = laplace,
) -> Posterior:
    """It is solved in the smaller of the label and weight dimensions."""
    if len(prior.mean) > labelled.rows.shape[1]:
        return _fit_shared_classes(prior, family, labelled, offset)
    design, subspace = _reduce(prior.covariance.whiten(labelled.rows))
    problem = Problem(design, offset + labelled.rows @ prior.mean, labelled.y, labelled.weight)
    if family.n_scores > 1:
        typical, z = _fit_iteratively(prior, family, problem, subspace)
        is_small = z.size <= largest_joint and len(typical.explained) == len(z)
        return _by_class(prior, typical, family, labelled, z) if is_small else typical

    def solve(weighted: Problem) -> Posterior:
        if isinstance(design, np.ndarray) and design.shape[1] <= _LARGEST_HESSIAN:
            return _fit_directly(prior, family, weighted, subspace, approximate)
        return _fit_iteratively(prior, family, weighted, subspace)[0]

    def moments(found: Posterior) -> tuple[np.ndarray, np.ndarray]:
        scores = offset + labelled.rows @ found.mode[:, 0]
        return scores, found.variances(prior, labelled.rows)[:, 0]

    found, extra, used, row_weights = reweighted(family, problem, solve, moments)
    if used is None or row_weights is None:
        return found
    noise = row_weights.noise.variance.item(), row_weights.noise.degrees_of_freedom.item()
    return replace(
        found, log_evidence=found.log_evidence + float(extra), noise=noise, inlier=used.inlier
    )


def _fit_shared_classes(
    prior: Gaussian, family: Family, labelled: Labelled, offset: Values
) -> Posterior:
    rows = by_score(labelled.rows, family.n_scores)
    design, subspace = _reduce(prior.covariance.whiten(rows.reshape(-1, len(prior.mean))))
    design = design.reshape(*rows.shape[:2], design.shape[1])
    problem = Problem(design, offset + rows @ prior.mean, labelled.y, labelled.weight)
    return _fit_directly(prior, family, problem, subspace)


def _reduce(whitened: Matrix) -> tuple[Matrix, Subspace]:
    """Keep only the span of the rows: outside it the posterior is the prior."""
    height, width = whitened.shape
    columns = None if isinstance(whitened, np.ndarray) else np.unique(whitened.indices)
    design = Subspace(width, columns).project(whitened)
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
    family: Family,
    problem: Problem,
    subspace: Subspace,
    approximate: Approximate = laplace,
) -> Posterior:
    size, n_scores = problem.design.shape[-1], family.n_scores
    if is_one_off.get() and problem.design.size:
        found = approximate(family, problem._replace(y=problem.y.astype(float)))
    else:
        found = _jitted(approximate)(family, _padded(family, problem, subspace))
    z = np.column_stack([found.mode, found.mean])[:size]
    weights = prior.mean[:, None] + prior.covariance.colour(subspace.lift(z))
    mode, mean = weights.reshape(n_scores, -1, 2).T
    explained = np.eye(size) - found.covariance[:size, :size]
    evidence, converged = float(found.log_evidence), bool(found.converged)
    return Posterior(mode, mean, subspace, explained, evidence, converged)


def _padded(family: Family, problem: Problem, subspace: Subspace) -> Problem:
    design, *labels = problem
    height, *each_score, size = design.shape
    rows = padded_size(height)
    columns = min(
        family.n_scores * rows, padded_size(subspace.width if subspace.basis is not None else size)
    )
    labels = [pad(np.asarray(part, dtype=float), rows) for part in labels]
    return Problem(pad(design, rows, *each_score, columns), *labels)


def _fit_iteratively(
    prior: Gaussian, family: Family, problem: Problem, subspace: Subspace
) -> tuple[Posterior, np.ndarray]:
    """The posterior if all scores had the same curvature, and the mode in z."""
    from hbprior.solve import matrix_free  # it loads JAX

    # Σ/2 on each class's weights gives any two classes' contrast Σ, as in the binary model.
    n_scores, root = family.n_scores, 1.0 if family.n_scores == 1 else np.sqrt(0.5)
    minimum = matrix_free.solve(family, problem._replace(design=problem.design * root))
    z = np.asarray(minimum.point).reshape(-1, n_scores)
    if n_scores > 1:  # no label informs the classes' mean, so all that it holds is rounding error
        z = z - z.mean(axis=1, keepdims=True)
    mode = prior.mean[:, None] + prior.covariance.colour(subspace.lift(root * z))

    expected = family.expected(Scores(problem.offset[:, None] + root * problem.design @ z))
    n_contrasts = max(n_scores - 1, 1)
    curvature = problem.weight * family.information(expected) / n_contrasts
    directions, strengths = _best_informed(problem.design, curvature)
    basis = directions if subspace.basis is None else subspace.basis @ directions
    posterior = Posterior(
        mode,
        mode,
        replace(subspace, basis=basis),
        np.diag(strengths / (1 + strengths)),
        float(-minimum.value - n_contrasts * np.log1p(strengths).sum() / 2),
        bool(minimum.converged),
    )
    return posterior, z


def _by_class(
    prior: Gaussian, typical: Posterior, family: Family, labelled: Labelled, z: np.ndarray
) -> Posterior:
    """Laplace's method in full, with the Hessian over all classes' weights together."""
    n_classes, scores = family.n_scores, labelled.rows @ typical.mode
    seen = as_dense(typical.subspace.project(prior.covariance.whiten(labelled.rows)))
    hessian_times = family.derivatives(scores, labelled.y)[1]
    curvatures = labelled.weight[:, None, None] * hessian_times(np.eye(n_classes)) / 2
    hessian = np.block([[(seen.T * each) @ seen for each in row] for row in curvatures.T])
    identity = np.eye(len(hessian))
    factor = linalg.cho_factor(identity + hessian)
    objective = labelled.weight @ family.loss(scores, labelled.y) + (z**2).sum() / 2
    return replace(
        typical,
        log_evidence=float(-objective - np.log(np.diag(factor[0])).sum()),
        by_class=(identity - linalg.cho_solve(factor, identity)).reshape((n_classes, len(z)) * 2),
    )


def _best_informed(design: Matrix, curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvectors and eigenvalues of ZᵀWZ.

    For a large Z only the leading ones are found. Other directions keep their prior variance,
    so intervals err on the wide side.
    """
    if design.shape[1] <= _LARGEST_HESSIAN:
        sketch = np.eye(design.shape[1])
    else:
        sketch = np.random.default_rng(0).normal(size=(design.shape[1], _SKETCH_RANK))
        for _ in range(2):
            sketch = np.linalg.qr(design.T @ (curvature[:, None] * (design @ sketch)))[0]
    seen = design @ sketch
    strengths, vectors = np.linalg.eigh(seen.T @ (curvature[:, None] * seen))
    return sketch @ vectors, np.maximum(strengths, 0)
