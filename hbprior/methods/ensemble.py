"""Marx, Rosenstein, Kaelbling and Dietterich (2005): a prior from an ensemble of old fits."""

from dataclasses import dataclass

import numpy as np

from hbprior.data.tasks import Tasks
from hbprior.methods.method import Method, check_convergence, encode_table, origin_of
from hbprior.model.belief import Fixed
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.matrices import Matrix
from hbprior.model.prior import Prior
from hbprior.solve.batch import fit_many
from hbprior.terms.kinds import TABLE

MOST_FEATURES = 1_000_000


@dataclass(frozen=True)
class Ensemble(Method):
    """Fit each old task under N(0, 1), then take each weight's mean and standard deviation."""

    name = "ensemble"
    reads = (TABLE,)

    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior:
        layout, rows = encode_table(tasks, self.name, MOST_FEATURES)
        belief = Fixed(Mixture.of(ensemble_gaussian(rows, tasks)))
        return Prior(layout, tasks.family, belief, tasks.schema, origin_of(self.name, tasks))


def ensemble_gaussian(rows: Matrix, tasks: Tasks) -> Gaussian:
    standard = Gaussian.diagonal(np.ones(rows.shape[1]))
    weights, converged = fit_many(standard, rows, tasks.y, tasks.members, tasks.family)
    check_convergence(converged, "An old task's fit")
    if tasks.schema.shared:
        mean, variances = weights.mean(axis=0), weights.var(axis=0, ddof=1)
    else:
        mean, variances = np.zeros(rows.shape[1]), (weights**2).mean(axis=0)
    # No spread means no evidence, not certainty: such a weight must stay free to move.
    varied = variances > 1e-12
    typical = np.median((variances + mean**2)[varied]) if varied.any() else 1.0
    return Gaussian.diagonal(np.where(varied, variances, typical), mean)
