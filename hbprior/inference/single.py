"""One task's fit: under a prior, or under one Gaussian.

`_by_newton` forms the Hessian, and `_by_conjugate_gradients` does not. `_one_score` and
`_own_classes` choose between them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import linalg

from hbprior.families.family import Family, Values
from hbprior.families.yes_no import YES_NO
from hbprior.inference.arrays import solve_positive
from hbprior.inference.fitted import Fitted, Labelled
from hbprior.inference.objective import Approximation, Problem, laplace, variational
from hbprior.inference.posteriors import posterior_of, with_noise
from hbprior.inference.reweighting import reweighted
from hbprior.inference.runtime import compiled, is_one_off, pad, padded_size
from hbprior.latent.distributions import Gaussian
from hbprior.latent.posterior import Posterior, Subspace
from hbprior.latent.prior import Prior
from hbprior.matrices import Matrix, as_dense, by_score, squared_lengths

_LARGEST_HESSIAN = 1024
_LARGEST_DENSE_DESIGN = 50_000_000
_SKETCH_RANK = 64
# Σ/2 on each class's weights gives any two classes' contrast Σ, as in the binary model.
_HALF_ROOT = np.sqrt(0.5)

Approximate = Callable[..., Approximation]
_jitted = cache(compiled)


def fit(prior: Prior, labelled: Labelled, family: Family | None = None) -> Fitted:
    """`family` is for a new task with more classes than the old ones had."""
    family = family or prior.family
    mixture = prior.mixture(family.counts(labelled.y, labelled.weight))
    components = tuple(
        posterior_under(
            each, labelled.evened(prior), own, prior.largest_joint, 0.0, approximation(prior)
        )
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
    is_shared = len(prior.mean) > labelled.rows.shape[1]
    rows = by_score(labelled.rows, family.n_scores) if is_shared else labelled.rows
    flat = rows.reshape(-1, len(prior.mean)) if is_shared else rows
    design, subspace = _reduce(prior.covariance.whiten(flat))
    design = design.reshape(*rows.shape[:2], design.shape[1]) if is_shared else design
    problem = Problem(design, offset + rows @ prior.mean, labelled.y, labelled.weight)
    if is_shared:
        return _by_newton(prior, family, problem, subspace, laplace)
    if family.n_scores > 1:
        return _own_classes(prior, family, problem, subspace, largest_joint)
    return _one_score(prior, family, problem, subspace, approximate)


def _one_score(
    prior: Gaussian, family: Family, problem: Problem, subspace: Subspace, approximate: Approximate
) -> Posterior:
    design = problem.design
    if isinstance(design, np.ndarray) and design.shape[1] <= _LARGEST_HESSIAN:
        return _by_newton(prior, family, problem, subspace, approximate)

    def moments(found: tuple[Posterior, np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        posterior, z, directions = found
        removed = (design @ directions) ** 2 @ np.diag(posterior.explained[0])
        return problem.offset + design @ z[:, 0], np.maximum(squared_lengths(design) - removed, 0)

    solve = partial(_by_conjugate_gradients, prior, family, subspace=subspace)
    rounds = reweighted(family, problem, solve, moments)
    return with_noise(rounds.fit[0], rounds)


def _own_classes(
    prior: Gaussian, family: Family, problem: Problem, subspace: Subspace, largest_joint: int
) -> Posterior:
    """Classes that the old tasks did not have. If they are few, Laplace's method is in full."""
    typical, z, directions = _by_conjugate_gradients(prior, family, problem, subspace)
    if z.size > largest_joint or directions.shape[1] < len(z):
        return typical
    design, offset, y, weight = problem
    scores, seen = offset[:, None] + _HALF_ROOT * design @ z, design @ directions
    hessian_times = family.derivatives(scores, y)[1]
    curvatures = weight[:, None, None] * hessian_times(np.eye(family.n_scores)) / 2
    hessian = np.block([[(seen.T * each) @ seen for each in row] for row in curvatures.T])
    identity = np.eye(len(hessian))
    covariance, log_det = solve_positive(identity + hessian, identity)
    objective = weight @ family.loss(scores, y) + (z**2).sum() / 2
    return replace(
        typical,
        log_evidence=np.array([-objective - log_det / 2]),
        by_class=(identity - covariance).reshape(1, *z.T.shape * 2),
    )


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


def _by_newton(
    prior: Gaussian, family: Family, problem: Problem, subspace: Subspace, approximate: Approximate
) -> Posterior:
    height, size = len(problem.y), problem.design.shape[-1]

    def solve(weighted: Problem) -> Approximation:
        if is_one_off.get() and problem.design.size:
            return approximate(family, weighted._replace(y=problem.y.astype(float)))
        return _jitted(approximate)(family, _padded(family, weighted, subspace))

    rounds = reweighted(
        family, problem, solve, lambda it: (it.scores[:height], it.variances[:height])
    )
    mode, mean, covariance, *rest = rounds.fit
    unpadded = mode[:size], mean[:size], covariance[:size, :size], *rest
    found = Approximation(*(np.asarray(each)[None] for each in unpadded))
    stacked = subspace._replace(basis=None if subspace.basis is None else subspace.basis[None])
    return with_noise(posterior_of(prior, family.n_scores, stacked, found), rounds)


def _padded(family: Family, problem: Problem, subspace: Subspace) -> Problem:
    design, *labels = problem
    height, *each_score, size = design.shape
    rows = padded_size(height)
    columns = min(
        family.n_scores * rows, padded_size(subspace.width if subspace.basis is not None else size)
    )
    labels = [pad(np.asarray(part, dtype=float), rows) for part in labels]
    return Problem(pad(design, rows, *each_score, columns), *labels)


def _by_conjugate_gradients(
    prior: Gaussian, family: Family, problem: Problem, subspace: Subspace
) -> tuple[Posterior, np.ndarray, np.ndarray]:
    """The posterior if all scores had one curvature, the mode in z, and the directions kept."""
    from hbprior.inference import matrix_free  # it loads JAX

    n_scores, root = family.n_scores, 1.0 if family.n_scores == 1 else _HALF_ROOT
    minimum = matrix_free.solve(family, problem._replace(design=problem.design * root))
    z = np.asarray(minimum.point).reshape(-1, n_scores)
    if n_scores > 1:  # no label informs the classes' mean, so all that it holds is rounding error
        z = z - z.mean(axis=1, keepdims=True)
    mode = prior.mean[:, None] + prior.covariance.colour(subspace.lift(root * z))

    scores, n_contrasts = problem.offset[:, None] + root * problem.design @ z, max(n_scores - 1, 1)
    each_score = family.diagonal_derivatives(scores if n_scores > 1 else scores[:, 0], problem.y)[1]
    curvature = problem.weight * root**2 * each_score.sum(axis=1) / n_contrasts
    directions, strengths = _best_informed(problem.design, curvature)
    basis = directions if subspace.basis is None else subspace.basis @ directions
    explained = np.diag(strengths / (1 + strengths))
    evidence = -minimum.value - n_contrasts * np.log1p(strengths).sum() / 2
    posterior = Posterior.of_one(
        mode, mode, explained, evidence, minimum.converged, subspace.columns, basis
    )
    return posterior, z, directions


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
