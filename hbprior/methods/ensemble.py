"""Marx, Rosenstein, Kaelbling and Dietterich (2005): a prior from an ensemble of old fits."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hbprior.data.tasks import Tasks
from hbprior.methods.design import Design
from hbprior.methods.empirical_bayes.evidence import Evidence, Population
from hbprior.methods.method import Method, check_convergence, origin_of
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.family import Family
from hbprior.model.matrices import as_dense
from hbprior.model.prior import Prior
from hbprior.solve.batch import fit_many
from hbprior.terms.kinds import TABLE

MOST_FEATURES = 1_000_000
MOST_JOINT = 3000  # weights over all classes
_WIDEST_FOR_NOISE, _STEPS_FOR_NOISE = 512, 6


@dataclass(frozen=True)
class Ensemble(Method):
    """Fit each old task under N(0, 1), then take each weight's mean and standard deviation."""

    name = "ensemble"
    reads = (TABLE,)
    takes_any_outcome = True

    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior:
        design = Design.of(
            tasks, self.name, MOST_FEATURES if tasks.family.n_scores == 1 else MOST_JOINT
        )
        return ensemble_prior(design, _with_own_fields(design, n_jobs))


def _with_own_fields(design: Design, n_jobs: int | None) -> Family:
    """The family with the noise, or the overdispersion, that the fits under N(0, 1) leave."""
    family, width = design.family, design.layout.width
    if not family.facts:
        return family
    problem = design.problem
    if width > _WIDEST_FOR_NOISE:  # a random projection keeps the rows' inner products
        sketch = sparse.eye_array(_WIDEST_FOR_NOISE, format="csr")[
            np.arange(width) % _WIDEST_FOR_NOISE
        ]
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (width, 1))
        problem = problem._replace(
            design=as_dense(problem.design @ sparse.csr_array(sketch * signs))
        )
        width = _WIDEST_FOR_NOISE
    evidence = Evidence(problem, design.tasks.members, np.ones(width, dtype=bool), n_jobs)
    for _ in range(_STEPS_FOR_NOISE):
        family = evidence(
            Population(np.ones(1), np.zeros((1, width)), np.eye(width), family)
        ).family
    return family


def ensemble_prior(design: Design, family: Family) -> Prior:
    tasks, width = design.tasks, len(design.is_slope)
    standard = Gaussian.diagonal(np.ones(width))
    weights, converged = fit_many(standard, design.problem, tasks.members, family)
    check_convergence(converged, "An old task's fit")
    if tasks.schema.shared:
        mean, variances = weights.mean(axis=0), weights.var(axis=0, ddof=1)
    else:
        mean, variances = np.zeros(width), (weights**2).mean(axis=0)
    # No spread means no evidence, not certainty: such a weight must stay free to move.
    varied = variances > 1e-12
    typical = np.median((variances + mean**2)[varied]) if varied.any() else 1.0
    mixture = Mixture.of(Gaussian.diagonal(np.where(varied, variances, typical), mean))
    return design.prior(mixture, family, origin_of(Ensemble.name, tasks), averaged=False)
