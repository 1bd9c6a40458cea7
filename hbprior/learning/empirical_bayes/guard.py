"""The part of a prior that stands for "unlike the old tasks"."""

from dataclasses import replace

import numpy as np

from hbprior.families.drawing import predicts_the_mean
from hbprior.families.family import Family, Scores, mixed
from hbprior.latent.covariance import Dense
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.posterior import GaussianPosterior
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.matrices import as_dense

_MOST_STEPS, _CLOSE = 30, 1e-3


def guarded(mixture: Mixture, guard: float, design: Design, family: Family) -> Mixture:
    """Add a vague component: effects of the sizes seen so far, but of any sign and anywhere.

    Half of it is the old tasks' second moment about zero, which covers a task with its labels
    swapped. The other half spreads the same total evenly over the features. Where outliers are
    set aside, a second one has a free intercept, or labels in other units would all be outliers.
    """
    if not guard:
        return mixture
    is_slope, varies = design.is_slope, design.varies.T.ravel()
    effects = mixture.mean * np.tile(~design.follows_time, family.n_scores)
    moment = mixture.covariance_matrix() + np.outer(effects, effects)
    total = np.diag(moment)[is_slope & varies].sum()
    even = np.where(is_slope, varies * total / max(sum(is_slope & varies), 1), np.diag(moment))
    # About zero it would bias a number, and water down the sharp predictions of trees.
    centre = mixture.mean - effects * (family.has_classes and design.layout.is_linear)
    if not family.is_curved:  # an odd task is more often at another level than of any shape
        even += 2 * total * ~is_slope
    covariance = (moment + np.diag(even)) / 2
    lacking = tuning.LEAST_LEVEL_VARIANCE * design.score_unit**2 - np.diag(covariance)
    covariance += np.diag(~is_slope * lacking.clip(0))
    matrices, mixture_weights = [covariance], np.array([guard])
    if family.robust:
        matrices.append(matrices[0] + np.diag(tuning.FAR_DEVIATION**2 * ~is_slope))
        mixture_weights = guard * np.array([1 - tuning.FAR_SHARE, tuning.FAR_SHARE])
    vague = [Gaussian(centre, Dense.of(matrix)) for matrix in matrices]
    if family.is_curved and predicts_the_mean(family) and design.tasks.schema.shared:
        vague[0] = _levelled(vague[0], mixture, design, family)
    mixture_weights = np.append(mixture.mixture_weights * (1 - guard), mixture_weights)
    return Mixture(
        (*mixture.components, *vague), mixture_weights, len(vague), mixture.is_over_spreads
    )


def _levelled(vague: Gaussian, mixture: Mixture, design: Design, family: Family) -> Gaussian:
    """With the intercept at which it predicts the clusters' total. A rare class stays rare."""
    by_score = np.argsort(design.rows @ mixture.mean[: design.layout.width], kind="stable")
    step = 1 + len(by_score) // tuning.ROWS_LEVELLED
    some, (_, centre, unit) = by_score[step // 2 :: step], design.start
    rows, offset = unit * as_dense(design.rows[some]), design.tasks.offsets[some, None]

    def scores(component: Gaussian) -> Scores:
        prior = GaussianPosterior.without_labels(component, design.given.shape)
        means = centre + offset + rows @ prior.mean[0]
        return Scores(means, prior.variances(component, rows), offset)

    def level(expected: np.ndarray) -> np.ndarray:
        return family.link(expected.mean(axis=0, keepdims=True))[0]

    clusters = [family.expected(scores(cluster)) for cluster in mixture.components]
    target, of_guard, shift = level(mixed(mixture.mixture_weights, clusters)), scores(vague), 0.0
    for _ in range(_MOST_STEPS):
        gap = target - level(family.expected(of_guard._replace(centre=of_guard.centre + shift)))
        shift = shift + gap
        if np.ptp(np.append(gap, 0)) < _CLOSE:
            break
    moved = np.repeat(shift, design.layout.width) * ~design.is_slope / unit
    return replace(vague, mean=vague.mean + moved)
