"""Marx, Rosenstein, Kaelbling and Dietterich (2005): a prior from an ensemble of old fits.

Every fit, an old task's under N(0, 1) and the new task's under N(μ, diag σ²), minimises

    Σᵢ loss(yᵢ, w · xᵢ) + Σⱼ (wⱼ - μⱼ)² / 2σⱼ².

That is `map_objective`, for any family's loss. `fit_many` jits its Newton solve and maps it over
the old tasks.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hbprior.data.tasks import Tasks
from hbprior.families.family import Family, Values
from hbprior.features.kinds import TABLE
from hbprior.inference.separate_tasks import fit_many
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.prior import Prior
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.evidence import Evidence, Population
from hbprior.learning.method import Method, check_convergence, origin_of
from hbprior.matrices import Matrix, as_dense

MOST_FEATURES = 1_000_000
MOST_JOINT = 3000  # weights over all classes
_WIDEST_FOR_NOISE, _STEPS_FOR_NOISE = 512, 6


def marx_prior(weights: Values) -> tuple[Values, Values]:
    """Marx et al.'s prior N(μ, diag σ²): the mean and the deviation of the old tasks' weights.

    Args:
        weights: Each old task's own fit, of shape (tasks, d), with two tasks or more.

    Returns:
        μ and σ, each of shape (d,). σ is the sample standard deviation, and can serve as a `root`.

    Examples:
        >>> import jax.numpy as jnp
        >>> from hbprior import papers
        >>> mu, sigma = papers.marx_prior(jnp.array([[1.0, 0.0], [2.0, 2.0], [3.0, 4.0]]))
        >>> mu.tolist(), sigma.tolist()
        ([2.0, 2.0], [1.0, 2.0])
    """
    return weights.mean(axis=0), weights.std(axis=0, ddof=1)


def marx_estimator(weights: np.ndarray, shared: bool = True) -> Gaussian:
    """`marx_prior`, extended to tasks with their own labels and to weights that no task moved.

    Args:
        weights: w, as (tasks, weights).
        shared: Whether a label means the same in every task. If not, a weight's sign is arbitrary,
            so μ is 0 and σ² is the mean square.
    """
    if shared:
        mean, deviations = marx_prior(weights)
        variances = deviations**2
    else:
        mean, variances = np.zeros(weights.shape[1]), (weights**2).mean(axis=0)
    # No spread means no evidence, not certainty: such a weight must stay free to move.
    varied = variances > 1e-12
    typical = np.median((variances + mean**2)[varied]) if varied.any() else 1.0
    return Gaussian.diagonal(np.where(varied, variances, typical), mean)


def ensemble_prior(design: Design, family: Family) -> Prior:
    """Fit each old task alone under N(0, 1), and give its MAP weights to `marx_estimator`."""
    tasks, standard_normal = design.tasks, Gaussian.diagonal(np.ones(len(design.is_slope)))
    weights, converged = fit_many(standard_normal, design.problem, tasks.members, family)
    check_convergence(converged, "An old task's fit")
    mixture = Mixture.of(marx_estimator(weights, tasks.schema.shared))
    return design.prior(mixture, family, origin_of(Ensemble.name, tasks), averaged=False)


@dataclass(frozen=True)
class Ensemble(Method):
    """Marx et al.'s prior for tables: the mean and the spread of the old tasks' separate fits.

    Each old task t is fitted alone under N(0, 1), which gives weights wₜ. A new task's weight j is
    then N(μⱼ, σⱼ²), with the mean and the standard deviation of wₜⱼ over t. It has no settings, is
    quick, and takes far wider tables than `EmpiricalBayes`, but knows of no correlations.

    Examples:
        >>> import hbprior
        >>> rows = hbprior.simulate_meetings(researchers=5, military=0, invitations=40)
        >>> X, y = rows[["calendar_conflict", "own_project"]], rows["label"]
        >>> prior = hbprior.learn_prior(X, y, task=rows["task"], method=hbprior.Ensemble())
        >>> prior.feature_names
        ['calendar_conflict', 'own_project']
    """

    name = "ensemble"
    reads = (TABLE,)
    takes_any_outcome = True

    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior:
        most = MOST_FEATURES if tasks.family.n_scores == 1 else MOST_JOINT
        design = Design.of(tasks, self.name, most)
        return ensemble_prior(design, _with_fitted_parameters(design, n_jobs))


def _with_fitted_parameters(design: Design, n_jobs: int | None) -> Family:
    """The family with the noise, or the overdispersion, that the fits under N(0, 1) leave."""
    family = design.family
    if family.has_classes:
        return family
    problem = design.problem
    if design.layout.width > _WIDEST_FOR_NOISE:
        problem = problem._replace(design=_sketched(problem.design, _WIDEST_FOR_NOISE))
    width = min(design.layout.width, _WIDEST_FOR_NOISE)
    evidence = Evidence(problem, design.tasks.members, np.ones(width, dtype=bool), n_jobs)
    for _ in range(_STEPS_FOR_NOISE):
        standard_normal = Population(np.ones(1), np.zeros((1, width)), np.eye(width), family)
        family = evidence(standard_normal).family
    return family


def _sketched(rows: Matrix, width: int) -> np.ndarray:
    """A count sketch: the rows in `width` columns, with about the same inner products."""
    buckets = sparse.eye_array(width, format="csr")[np.arange(rows.shape[1]) % width]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (rows.shape[1], 1))
    return as_dense(rows @ sparse.csr_array(buckets * signs))
