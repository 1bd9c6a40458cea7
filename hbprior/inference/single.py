"""One task's fit: under a prior, or under one Gaussian.

It takes one of three routes. Passes serve normal labels, and the default method's priors. Laplace's
method about the jitted MAP estimate serves the papers' priors, text and many classes. Conjugate
gradients take over where the Hessian is too large to form.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from hbprior.families.family import Family, Values
from hbprior.families.yes_no import YES_NO
from hbprior.inference.arrays import solve_positive
from hbprior.inference.copies import as_counted
from hbprior.inference.fitted import Fitted
from hbprior.inference.labelled import Labelled
from hbprior.inference.objective import Approximation, Problem, laplace
from hbprior.inference.passes import n_exact_passes
from hbprior.inference.posteriors import posterior_of, settled_posterior, with_noise
from hbprior.inference.runtime import compiled, is_one_off, pad, padded_size
from hbprior.inference.sites import Marginals
from hbprior.latent.belief import NO_LABELS
from hbprior.latent.distributions import OWN_CLASS_SCALE, Gaussian
from hbprior.latent.posterior import GaussianPosterior, Subspace
from hbprior.latent.prior import Prior
from hbprior.matrices import Matrix, as_dense, by_score, squared_lengths

_LARGEST_HESSIAN = 1024
_LARGEST_DENSE_DESIGN = 50_000_000
_SKETCH_RANK = 64
_jitted_laplace = compiled(laplace)


class Route(NamedTuple):
    """What a prior says of how to solve under it. The default is Laplace's method."""

    is_variational: bool = False
    needs_mode: bool = True
    largest_joint: int = 0

    @classmethod
    def of(cls, prior: Prior) -> "Route":
        needs_mode = prior.is_variational and not prior.rule(NO_LABELS).averaged
        return cls(prior.is_variational, needs_mode, prior.largest_joint)

    def is_by_passes(self, family: Family) -> bool:
        return family.n_scores == 1 and (self.is_variational or not family.is_curved)


LAPLACE = Route()


def fit(
    prior: Prior,
    labelled: Labelled,
    family: Family | None = None,
    descriptions: Labelled | None = None,
) -> Fitted:
    """Under a prior with no random effects. `family` is for more classes than the old tasks had.

    `descriptions` are fitted beside the labels, and not kept.
    """
    counted = as_counted(labelled, prior)
    if descriptions is not None:
        counted = descriptions + counted
    family, evened, route = family or prior.family, counted.evened(prior), Route.of(prior)
    mixture = prior.mixture(family.counts(counted.y, counted.weight))
    posteriors = tuple(
        posterior_under(gaussian, evened, component_family, route)
        for gaussian, component_family in mixture.with_families(family)
    )
    return Fitted(prior, family, posteriors, labelled, prior.schema)


def posterior_under(
    prior: Gaussian,
    labelled: Labelled,
    family: Family = YES_NO,
    route: Route = LAPLACE,
    offset: Values = 0.0,
) -> GaussianPosterior:
    """It is solved in the smaller of the label and weight dimensions."""
    if not len(labelled.y):
        return GaussianPosterior.without_labels(prior, (labelled.rows.shape[1], family.n_scores))
    is_shared = len(prior.mean) > labelled.rows.shape[1]
    rows = by_score(labelled.rows, family.n_scores) if is_shared else labelled.rows
    flat = rows.reshape(-1, len(prior.mean)) if is_shared else rows
    design, subspace = _reduce(prior.covariance.whiten(flat))
    design = design.reshape(*rows.shape[:2], design.shape[1]) if is_shared else design
    problem = Problem(design, offset + rows @ prior.mean, labelled.y, labelled.weight)

    if is_shared:
        return _by_laplace(prior, family, problem, subspace)
    if family.n_scores > 1:
        return _own_classes(prior, family, problem, subspace, route.largest_joint)
    if not isinstance(design, np.ndarray) or design.shape[1] > _LARGEST_HESSIAN:
        return _too_wide_to_form(prior, family, problem, subspace)
    if route.is_by_passes(family):
        return settled_posterior(
            prior, family, _of_one(problem), _stacked(subspace), route.needs_mode
        )
    return _by_laplace(prior, family, problem, subspace)


def _of_one(problem: Problem) -> Problem:
    """As a batch of one task."""
    return Problem(*(np.asarray(part, dtype=float)[None] for part in problem))


def _stacked(subspace: Subspace) -> Subspace:
    return subspace._replace(basis=None if subspace.basis is None else subspace.basis[None])


def _too_wide_to_form(
    prior: Gaussian, family: Family, problem: Problem, subspace: Subspace
) -> GaussianPosterior:
    """With one score. Conjugate gradients stand in for a pass's elimination."""
    design, labels = problem.design, _of_one(problem._replace(design=0))
    prior_variances = squared_lengths(design)
    after = Marginals.opening(family, labels, labels.offset, prior_variances)
    for _ in range(n_exact_passes(family)):
        used = after
        weighted = problem._replace(weight=problem.weight * used.robust_weights(family)[0])
        posterior, z, directions = _by_conjugate_gradients(prior, family, weighted, subspace)
        explained = (design @ directions) ** 2 @ np.diag(posterior.explained[0])
        variances = np.maximum(prior_variances - explained, 0).reshape(used.covariance.shape)
        scores = (problem.offset + design @ z[:, 0]).reshape(used.mean.shape)
        after, lacking_evidence = used.advanced(family, labels, scores, variances)
    posterior = replace(posterior, log_evidence=posterior.log_evidence + lacking_evidence)
    return with_noise(posterior, used, after)


def _own_classes(
    prior: Gaussian, family: Family, problem: Problem, subspace: Subspace, largest_joint: int
) -> GaussianPosterior:
    """Classes that the old tasks did not have. If they are few, Laplace's method is in full."""
    typical, z, directions = _by_conjugate_gradients(prior, family, problem, subspace)
    if z.size > largest_joint or directions.shape[1] < len(z):
        return typical
    design, offset, y, weight = problem
    scores, seen = offset[:, None] + OWN_CLASS_SCALE * design @ z, design @ directions
    hessian_times = family.derivatives(scores, y)[1]
    curvatures = weight[:, None, None] * hessian_times(np.eye(family.n_scores)) / 2
    hessian = np.block([[(seen.T * weights) @ seen for weights in row] for row in curvatures.T])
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


def _by_laplace(
    prior: Gaussian, family: Family, problem: Problem, subspace: Subspace
) -> GaussianPosterior:
    if is_one_off.get() and problem.design.size:
        in_z = laplace(family, problem._replace(y=problem.y.astype(float)))
    else:
        in_z = _jitted_laplace(family, _padded(family, problem, subspace))
    size, (mode, mean, covariance, *rest) = problem.design.shape[-1], in_z
    unpadded = mode[:size], mean[:size], covariance[:size, :size], *rest
    of_one = Approximation(*(np.asarray(part)[None] for part in unpadded))
    return posterior_of(prior, family.n_scores, _stacked(subspace), of_one)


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
) -> tuple[GaussianPosterior, np.ndarray, np.ndarray]:
    """The posterior if all scores had one curvature, the mode in z, and the directions kept."""
    from hbprior.inference import matrix_free  # it loads JAX

    n_scores, scale = family.n_scores, 1.0 if family.n_scores == 1 else OWN_CLASS_SCALE
    minimum = matrix_free.solve(family, problem._replace(design=problem.design * scale))
    z = np.asarray(minimum.point).reshape(-1, n_scores)
    if n_scores > 1:  # no label informs the classes' mean, so all that it holds is rounding error
        z = z - z.mean(axis=1, keepdims=True)
    mode = prior.mean[:, None] + prior.covariance.colour(subspace.lift(scale * z))

    scores = problem.offset[:, None] + scale * problem.design @ z
    n_contrasts = max(n_scores - 1, 1)
    each_score = family.diagonal_derivatives(scores if n_scores > 1 else scores[:, 0], problem.y)[1]
    curvature = problem.weight * scale**2 * each_score.sum(axis=1) / n_contrasts
    directions, strengths = _best_informed(problem.design, curvature)
    basis = directions if subspace.basis is None else subspace.basis @ directions
    explained = np.diag(strengths / (1 + strengths))
    evidence = -minimum.value - n_contrasts * np.log1p(strengths).sum() / 2
    posterior = GaussianPosterior.of_one(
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
