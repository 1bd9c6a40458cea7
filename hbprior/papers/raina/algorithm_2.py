"""Algorithm 2: from auxiliary problems to ψ, which gives Σ over a target's vocabulary.

The paper has one target. Where its words are not yet known, each old task stands in as a target,
and they share one ψ. The algorithm's last step, the choice of q, is in `scale`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hbprior.learning.method import map_tasks
from hbprior.papers.raina import equation_4
from hbprior.papers.raina.algorithm_1 import Sampling
from hbprior.papers.raina.equation_4 import PairEstimates
from hbprior.papers.raina.features import PairFeatures, projected_root
from hbprior.papers.raina.study import Study


class Target(NamedTuple):
    """The vocabulary 𝒲, each auxiliary problem in 𝒞 with its own words, and how to compute F.

    With a `block_size`, a random block of Σ over at most that many words stands for the whole.
    """

    vocabulary: np.ndarray
    auxiliary: Mapping[int, np.ndarray]
    features: Callable[[], PairFeatures]
    block_size: int | None = None


class LearnedPsi(NamedTuple):
    """ψ, and for each target the features F and the estimates e that it was fitted to."""

    psi: np.ndarray
    fitted_to: Sequence[tuple[PairFeatures, PairEstimates]]

    @property
    def features(self) -> PairFeatures:
        return self.fitted_to[0][0]

    @property
    def root(self) -> np.ndarray:
        """Of the first target's Σ."""
        return projected_root(self.features.matrix(self.psi))


def algorithm_2(
    study: Study,
    targets: Sequence[Target],
    sampling: Sampling,
    psd_weight: float,
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> LearnedPsi | None:
    """None if the auxiliary problems hold too few of the targets' words."""

    def examine(position: int, rng: np.random.Generator) -> tuple[PairFeatures, PairEstimates]:
        vocabulary, auxiliary, compute_features, block_size = targets[position]
        features = compute_features()  # Fᵢⱼ, from Table 2
        if block_size:
            block = np.sort(rng.permutation(len(vocabulary))[:block_size])
            vocabulary, features = vocabulary[block], features.among(block)
        return features, study.estimate(vocabulary, auxiliary, sampling, rng)  # eᵢⱼ: Algorithm 1

    if len(targets) == 1:
        examined = [examine(0, rng)]
    else:
        examined = map_tasks(examine, range(len(targets)), rng, n_jobs, "Estimating covariances")
    if all(len(e.values) < min(F.n_words, 3) for F, e in examined):
        return None
    psi, _ = equation_4.solve(examined, psd_weight)
    return LearnedPsi(psi, examined)
