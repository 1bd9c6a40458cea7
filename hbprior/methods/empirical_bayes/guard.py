"""The part of a prior that stands for "unlike the old tasks"."""

import numpy as np

from hbprior.methods.design import Design
from hbprior.model.covariance import Dense
from hbprior.model.distributions import Gaussian, Mixture

_FAR_SHARE = 0.02
_FAR = 1e3  # in the design's units


def guarded(mixture: Mixture, guard: float, design: Design) -> Mixture:
    """Add a vague component: effects of the sizes seen so far, but of any sign and anywhere.

    Half of it is the old tasks' second moment about zero, which covers a task with its labels
    swapped. The other half spreads the same total evenly over the features. Where wild labels are
    set aside, a second one has a free intercept, or labels in other units would all seem wild.
    """
    if not guard:
        return mixture
    is_slope, centre = design.is_slope, np.zeros_like(mixture.mean)
    moment = mixture.covariance_matrix() + np.outer(mixture.mean, mixture.mean)
    total = np.diag(moment)[is_slope].sum()
    even = np.where(is_slope, total / max(is_slope.sum(), 1), np.diag(moment))
    if design.family.outcome != "classes" or not design.layout.is_linear:
        # About zero it would bias a number, and water down the sharp predictions of trees.
        centre = mixture.mean
    if not design.family.is_curved:  # an odd task is more often at another level than of any shape
        even += 2 * total * ~is_slope
    matrices, shares = [(moment + np.diag(even)) / 2], np.array([guard])
    if design.family.weigher:
        matrices.append(matrices[0] + np.diag(_FAR**2 * ~is_slope))
        shares = guard * np.array([1 - _FAR_SHARE, _FAR_SHARE])
    vague = [Gaussian(centre, Dense.of(each)) for each in matrices]
    shares = np.append(mixture.shares * (1 - guard), shares)
    return Mixture((*mixture.components, *vague), shares, len(vague))
