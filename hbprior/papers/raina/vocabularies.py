"""Learning for one fixed vocabulary, as in the paper, or for whichever a later pool brings."""

import math
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from hbprior.latent.layout import Layout
from hbprior.latent.prior import Prior
from hbprior.learning.method import map_tasks, origin_of, sample_tasks
from hbprior.messages import InputError
from hbprior.papers.raina import equation_4
from hbprior.papers.raina.algorithm_1 import Sampling
from hbprior.papers.raina.algorithm_2 import LearnedPsi, Target, algorithm_2
from hbprior.papers.raina.belief import PairSource, ScaledCovariance, levelled_root
from hbprior.papers.raina.cooccurrence import Cooccurrence
from hbprior.papers.raina.features import PairFeatures, toward_isotropic
from hbprior.papers.raina.scale import (
    SIZES,
    HeldOutTask,
    search_isotropic_share,
    search_scales,
)
from hbprior.papers.raina.study import Study
from hbprior.text.word_vectors import word_vectors

NAME = "pair-covariance"
PAPER_SIZE = 400
_MOST_HELD_OUT = 10
# How many entries of Σ may be solved for, over all the old tasks that stand in for the target.
_ENTRIES_SOLVED = 10 * 600**2
_MOST_TEACHING = _ENTRIES_SOLVED // 100**2


@dataclass(frozen=True, eq=False)
class CovarianceLearner:
    """A study of the old tasks, and the settings under which to learn from it."""

    study: Study
    layout: Layout
    sampling: Sampling
    psd_weight: float
    scale: float | None
    user_features: dict[str, np.ndarray]

    def for_one_vocabulary(
        self, rng: np.random.Generator, n_jobs: int | None
    ) -> tuple[Prior, PairFeatures]:
        """Algorithm 2 as the paper states it, with q from the nested search of section 5."""
        study, size = self.study, len(self.layout.feature_names)
        vocabulary = np.arange(size)
        auxiliary = {
            task: study.class_words(task, max(size, PAPER_SIZE)) for task in range(len(study.tasks))
        }
        features = partial(self._features, vocabulary, extra=self.user_features)
        learned = self._learn_psi(Target(vocabulary, auxiliary, features), rng)
        if learned is None:
            raise InputError(
                "The old tasks' frequent words include (almost) none of the vocabulary, so nothing "
                "can be estimated for it. Leave vocabulary out, and adapt the prior instead."
            )
        # A user's features fit one vocabulary only, and a large one is too slow to redo.
        can_redo = study.words and not self.user_features and _n_held_out(size) > 2
        root = learned.root

        def hold_out(task: int, rng: np.random.Generator) -> HeldOutTask:
            presence, y = study.documents(task)
            if can_redo and len(task_words := study.class_words(task, size)):
                others = {other: words for other, words in auxiliary.items() if other != task}
                task_features = partial(self._features, task_words, as_target=task)
                if relearned := self._learn_psi(Target(task_words, others, task_features), rng):
                    return HeldOutTask(presence[:, task_words], y, relearned.root)
            return HeldOutTask(presence[:, vocabulary], y, root)

        most = _MOST_HELD_OUT * (1 if study.words else 3)  # a table's Σ is not learned again
        chosen = [] if self.scale else sample_tasks(study.tasks, most, rng)
        held_out = map_tasks(hold_out, chosen, rng, n_jobs, "Holding out old tasks to choose q")
        return self._prior(self._belief(learned, root, held_out, rng)), learned.features

    def for_any_vocabulary(self, size: int, rng: np.random.Generator, n_jobs: int | None) -> Prior:
        """Algorithm 2 with each old task as a target, whose own text is the pool.

        For q, each task gets the ψ that the other half of the tasks taught.
        """
        study, tasks = self.study, self.study.tasks
        assert study.words is not None
        shuffled = sample_tasks(tasks, len(tasks), rng)
        words_of = {task: study.frequent_words(task, size) for task in shuffled}
        chosen = [task for task, words in words_of.items() if len(words)][:_MOST_TEACHING]
        sampling = self.sampling._replace(n_pairs=-(-self.sampling.n_pairs // len(chosen)))
        block_size = math.isqrt(_ENTRIES_SOLVED // len(chosen))

        def as_target(task: int) -> Target:
            words = words_of[task]
            features = partial(self._features, words, as_target=task, adapted=True)
            return Target(words, {task: words}, features, block_size)

        targets = [*map(as_target, chosen)]
        learned = algorithm_2(study, targets, sampling, self.psd_weight, rng, n_jobs)
        assert learned, "a task holds its own words"

        @cache
        def without_half(half: int) -> np.ndarray:
            others = learned.fitted_to[1 - half :: 2]
            return equation_4.solve(others, self.psd_weight)[0] if others else learned.psi

        held_out = []
        for position, task in enumerate([] if self.scale else chosen[: _n_held_out(size)]):
            presence, y = study.documents(task)
            root = levelled_root(targets[position].features(), without_half(position % 2))
            held_out.append(HeldOutTask(presence[:, words_of[task]], y, root))
        belief = self._belief(learned, np.empty((0, 0)), held_out, rng)
        counts = Cooccurrence.of(study.words, study.source)
        source = PairSource(counts, size, word_vectors().fingerprint)
        prior = self._prior(replace(belief, source=source))
        # Until it meets a pool, the prior is over the source's most frequent words.
        return prior.adapt([]) if len(counts.vocabulary) else prior

    def _learn_psi(self, target: Target, rng: np.random.Generator) -> LearnedPsi | None:
        return algorithm_2(self.study, [target], self.sampling, self.psd_weight, rng)

    def _risk(self, gains: np.ndarray) -> float:
        """Of trusting Σ, given each held-out task's gain on the identity."""
        return float(gains.std())

    def _features(self, vocabulary: np.ndarray, **options: Any) -> PairFeatures:
        features = self.study.features(vocabulary, **options)
        return features if self.sampling.n_pairs else features.diagonal_only()

    def _belief(
        self,
        learned: LearnedPsi,
        root: np.ndarray,
        held_out: list[HeldOutTask],
        rng: np.random.Generator,
    ) -> ScaledCovariance:
        psi = dict(zip(learned.features.names, learned.psi.tolist(), strict=True))
        if self.scale:
            scales = np.full(len(SIZES), self.scale, float)
            return ScaledCovariance(psi, root, np.array(SIZES), scales)
        share = search_isotropic_share(held_out, rng, self._risk)
        root = toward_isotropic(root, share) if root.size else root
        scales = search_scales([task.toward_isotropic(share) for task in held_out], rng)
        return ScaledCovariance(psi, root, np.array(SIZES), scales, isotropic_share=share)

    def _prior(self, belief: ScaledCovariance) -> Prior:
        tasks = self.study.tasks
        schema = replace(tasks.schema, shared=False)  # the mean is zero whatever the labels
        return Prior(self.layout, tasks.family, belief, schema, origin_of(NAME, tasks))


def _n_held_out(size: int) -> int:
    return int(np.clip(_ENTRIES_SOLVED // size**2, 2, _MOST_HELD_OUT))
