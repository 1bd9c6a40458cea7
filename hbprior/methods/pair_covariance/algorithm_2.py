"""Algorithm 2: from auxiliary problems to a covariance over the target's vocabulary."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hbprior.methods.pair_covariance import equation_4
from hbprior.methods.pair_covariance.algorithm_1 import Sampling
from hbprior.methods.pair_covariance.features import PairFeatures, projected_root
from hbprior.methods.pair_covariance.study import Study


class Learned(NamedTuple):
    """ψ, and a root of the Σ that it gives."""

    psi: np.ndarray
    root: np.ndarray


def algorithm_2(
    study: Study,
    auxiliary: Mapping[int, np.ndarray],
    vocabulary: np.ndarray,
    features: PairFeatures,
    sampling: Sampling,
    psd_weight: float,
    rng: np.random.Generator,
) -> Learned | None:
    """`auxiliary` holds each problem's own words. None if they share too few with `vocabulary`."""
    estimates = study.estimate(vocabulary, auxiliary, sampling, rng)  # Algorithm 1, for each pair
    if len(estimates.values) < min(len(vocabulary), 3):
        return None
    psi, _ = equation_4.solve([(features, estimates)], psd_weight)
    return Learned(psi, projected_root(features.matrix(psi)))
