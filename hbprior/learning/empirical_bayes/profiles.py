"""The evidence as a function of one effect's spread between tasks, with all else held still.

An effect is r · w, and e is the direction that moves it alone. It is taken out of Σ, and put back
as independent of the others with any variance. Were its correlations kept, the ones that chance
gave it would pass for evidence of a spread. Both steps change the evidence by a closed form in
each task's score and information along e and u = Σr / rᵀΣr.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hbprior.inference.elimination import scores_of
from hbprior.inference.passes import Pass
from hbprior.learning.empirical_bayes.evidence import Evidence
from hbprior.learning.empirical_bayes.search import PopulationFit

GRID = np.r_[0, np.geomspace(1e-3, 30, 80)]  # in standard errors of a typical task's own effect


@dataclass(frozen=True, eq=False)
class Profiles:
    """Each task's `score` and `information` on each effect, as (tasks, effects), were there no
    spread. `variances` are those that were fitted.
    """

    variances: np.ndarray
    score: np.ndarray
    information: np.ndarray

    @cached_property
    def is_informed(self) -> np.ndarray:
        return self.information.sum(axis=0) > 1e-12

    @cached_property
    def grid(self) -> np.ndarray:
        """(effects, spreads)"""
        total = self.information.sum(axis=0).clip(1e-12)
        return np.sqrt(self.is_informed * len(self.score) / total + self.variances)[:, None] * GRID

    @cached_property
    def log_likelihood(self) -> np.ndarray:
        """Over the `grid`, with the mean integrated out."""
        return self.log_likelihood_at(self.grid)

    def log_likelihood_at(self, grid: np.ndarray) -> np.ndarray:
        by_spread = [self._log_likelihood(spreads**2) for spreads in grid.T]
        return np.transpose(by_spread) * self.is_informed[:, None]

    def precision_of_mean(self, variances: np.ndarray) -> np.ndarray:
        return (self.information / (1 + variances * self.information)).sum(axis=0).clip(1e-300)

    def _log_likelihood(self, variances: np.ndarray) -> np.ndarray:
        growth, precision = 1 + variances * self.information, self.precision_of_mean(variances)
        by_task = (variances * self.score**2 / growth - np.log(growth)).sum(axis=0)
        of_mean = (self.score / growth).sum(axis=0) ** 2 / precision - np.log(precision)
        return (by_task + of_mean) / 2


class Profiled(NamedTuple):
    """With what the same pass gives: the information about μ, and the variance that the tasks'
    weights add to a typical row's score.
    """

    profiles: Profiles
    information_about_mean: np.ndarray
    task_variance: float


def profiled(
    evidence: Evidence, fit: PopulationFit, readouts: np.ndarray, is_moved: np.ndarray
) -> Profiled:
    """Each of the `readouts` is an r, and e is that on the weights that are moved.

    Clusters count as one population, whose spread includes the gaps between them.
    """
    mean = fit.mixture_weights @ fit.means.values
    covariance = fit.form.matrix + fit.between_clusters
    root = evidence.root(fit.population._replace(covariance=covariance))
    variances, alone = ((readouts @ root) ** 2).sum(axis=1), readouts * is_moved
    directions = (
        alone.T / (alone**2).sum(axis=1).clip(1e-300),
        root @ (readouts @ root).T / variances.clip(1e-300),
    )

    def along(batch: int, last: Pass) -> tuple:
        rows, elimination = evidence.sweeper.problems[batch].design, last.elimination
        real = evidence.sweeper.batches[batch].real
        e, u, deviations = (scores_of(rows, weights) for weights in (*directions, root))
        on_e, on_u = map(elimination.marginal_precision_times, (e, u))
        scores = (-(direction * last.solution.gradient).sum(axis=1) for direction in (e, u))
        informations = ((a * b).sum(axis=1) for a, b in ((e, on_e), (e, on_u), (u, on_u)))
        return (
            *_without_the_effect(variances, *scores, *informations),
            elimination.information_about_weights(rows, np.ones((len(rows), 1))),
            (deviations**2).reshape(*real.shape, -1)[real].sum(axis=1),
        )

    arguments = fit.family, root, mean[None], np.ones(1), fit.processes
    parts = zip(*evidence.sweeper(*arguments, keep=along)[0], strict=True)
    score, information, about_mean, by_row = map(np.concatenate, parts)
    profiles = Profiles(variances * alone.any(axis=1), score, information)
    return Profiled(profiles, about_mean.sum(axis=0), float(by_row.mean() / fit.family.n_scores))


def _without_the_effect(variance: np.ndarray, *along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The score and information along e, once Σ has gained `variance` · (eeᵀ − euᵀ − ueᵀ)."""
    score_e, score_u, ee, eu, uu = along
    diagonal = 1 - variance * eu
    determinant = (diagonal**2 + variance * ee * (1 - variance * uu)).clip(1e-12)
    score = diagonal * score_e + variance * ee * score_u
    return score / determinant, (ee / determinant).clip(0)
