"""Algorithm 2, end to end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from hbprior.data.encoding import Encoding
from hbprior.data.tasks import Tasks
from hbprior.estimators.prior import Origin, Prior
from hbprior.messages import InputError
from hbprior.methods.method import Method, map_tasks, require, sample_tasks
from hbprior.methods.pair_covariance import joint_problem
from hbprior.methods.pair_covariance.cooccurrence import Cooccurrence
from hbprior.methods.pair_covariance.estimates import Sampling
from hbprior.methods.pair_covariance.features import PairFeatures
from hbprior.methods.pair_covariance.joint_problem import Estimates, projected_root
from hbprior.methods.pair_covariance.prior import PairPrior, levelled_root
from hbprior.methods.pair_covariance.scale import SIZES, HeldOut, search_scales
from hbprior.methods.pair_covariance.study import Study
from hbprior.terms.columns import TableEncoding
from hbprior.terms.inputs import is_text
from hbprior.terms.text.vocabulary import Vocabulary, WordEncoding
from hbprior.terms.text.word_vectors import word_vectors

MOST_WORDS = 5000
_PAPER_SIZE = 400
_MOST_HELD_OUT = 10
# How many entries of Σ may be solved for, over all the old tasks that stand in for the target.
_ENTRIES_SOLVED = 10 * 600**2


@dataclass(frozen=True, kw_only=True, eq=False)
class PairCovariance(Method):
    """Learn how features of a word pair predict the covariance of their weights.

    Args:
        background: Documents to count co-occurrence in, in place of the old tasks' text.
        vocabulary: The target's words. The prior is then fixed to them, as in the paper. Without
            it, `adapt` builds Σ for the most frequent words of any later task.
        pair_features: Your own symmetric matrices over the features: a dict of them by name, an
            array of shape (n, n) or (n, n, features), or a function of the feature names that
            returns either. For text they need `vocabulary`.
        vocabulary_size: How many words `adapt` keeps.
        n_pairs: How many covariances Algorithm 1 estimates, at most.
        subproblem_words, vocabularies, training_sets: Algorithm 1's K, V and T.
        psd_weight: λ in equation (4). At 0, ψ is fitted first and Σ projected after, as in (3).
        diagonal: Constrain Σ to be diagonal.
        scale: A fixed q, in place of the search.
    """

    name = "pair-covariance"
    background: Sequence[str] | None = None
    vocabulary: Sequence[str] | None = None
    pair_features: Mapping[str, Any] | np.ndarray | Callable[[list[str]], Any] | None = None
    vocabulary_size: int = _PAPER_SIZE
    n_pairs: int = 15_000
    subproblem_words: int = 5
    vocabularies: int = 4
    training_sets: int = 4
    psd_weight: float = 1.0
    diagonal: bool = False
    scale: float | None = None

    def __post_init__(self) -> None:
        for setting in ("background", "vocabulary"):
            if (given := getattr(self, setting)) is not None:
                texts = (
                    () if isinstance(given, str) else tuple(x for x in given if isinstance(x, str))
                )
                require(len(texts) > 0, setting, str(given)[:40], "a list of strings")
                object.__setattr__(self, setting, texts)
        for setting in ("vocabulary_size", "n_pairs", "vocabularies", "training_sets"):
            require(getattr(self, setting) >= 1, setting, getattr(self, setting), "1 or more")
        require(
            2 <= self.subproblem_words <= 8, "subproblem_words", self.subproblem_words, "2 to 8"
        )
        require(self.psd_weight >= 0, "psd_weight", self.psd_weight, "0 or more")
        require(self.scale is None or self.scale > 0, "scale", self.scale, "positive")

    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior:
        if is_text(tasks.X) and self.vocabulary is None:
            return self._for_any_vocabulary(tasks, rng, n_jobs)
        return self._for_one_vocabulary(*self._fixed_study(tasks), rng, n_jobs)[0]

    def _for_one_vocabulary(
        self, study: Study, encoding: Encoding, rng: np.random.Generator, n_jobs: int | None
    ) -> tuple[PairPrior, PairFeatures]:
        """Algorithm 2 as the paper states it, with q from the nested search of section 5."""
        size, tasks = len(encoding.names), study.tasks
        target = np.arange(size)
        auxiliary = {
            task: study.class_words(task, max(size, _PAPER_SIZE)) for task in range(len(tasks))
        }
        estimates = self._estimate(study, target, auxiliary, self.n_pairs, rng)
        if len(estimates.values) < min(size, 3):
            raise InputError(
                "The old tasks' frequent words include (almost) none of the vocabulary, so nothing "
                "can be estimated for it. Leave vocabulary out, and adapt the prior instead."
            )
        features = self._restrict(study.features(target, extra=self._own_features(encoding.names)))
        psi, _ = joint_problem.solve([(features, estimates)], self.psd_weight)
        root = projected_root(features.matrix(psi))

        def as_target(task: int, rng: np.random.Generator) -> HeldOut:
            presence, y = study.documents(task)
            own = study.class_words(task, size)
            # A user's features fit one vocabulary only, and a large one is too slow to redo.
            if (
                study.words
                and self.pair_features is None
                and len(own)
                and self._n_held_out(size) > 2
            ):
                others = {other: words for other, words in auxiliary.items() if other != task}
                found = self._estimate(study, own, others, self.n_pairs, rng)
                if len(found.values) >= 3:
                    own_features = self._restrict(study.features(own, as_target=task))
                    own_psi, _ = joint_problem.solve([(own_features, found)], self.psd_weight)
                    return HeldOut(
                        presence[:, own], y, projected_root(own_features.matrix(own_psi))
                    )
            return HeldOut(presence[:, target], y, root)

        chosen = [] if self.scale else sample_tasks(tasks, _MOST_HELD_OUT, rng)
        held_out = map_tasks(as_target, chosen, rng, n_jobs, "Holding out old tasks to choose q")
        return self._prior(
            tasks, encoding, features, psi, root, self._scales(held_out, rng)
        ), features

    def _for_any_vocabulary(
        self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None
    ) -> Prior:
        """One ψ over the old tasks' own vocabularies, each with its own text as the pool."""
        if self.pair_features is not None:
            raise InputError(
                "For text, pair_features cannot be saved for unknown words. Give vocabulary too."
            )
        size = _check_size(self.vocabulary_size)
        study = Study.of_text(tasks, self.background)
        assert study.words is not None
        owns = {
            task: study.frequent_words(task, size) for task in sample_tasks(tasks, len(tasks), rng)
        }
        chosen = [task for task, own in owns.items() if len(own)][: self._n_held_out(size)]

        def as_target(task: int, rng: np.random.Generator) -> tuple[PairFeatures, Estimates]:
            own, n_pairs = owns[task], -(-self.n_pairs // len(chosen))
            features = self._restrict(study.features(own, as_target=task, adapted=True))
            return features, self._estimate(study, own, {task: own}, n_pairs, rng)

        problems = map_tasks(as_target, chosen, rng, n_jobs, "Estimating covariances")
        psi, _ = joint_problem.solve(problems, self.psd_weight)
        held_out = [
            HeldOut(presence[:, owns[task]], y, levelled_root(features, psi))
            for task, (features, _) in zip(chosen, problems, strict=True)
            for presence, y in [study.documents(task)]
        ]
        source = Cooccurrence.of(study.words, study.source)
        encoding = WordEncoding(Vocabulary((), ()))
        prior = self._prior(
            tasks, encoding, problems[0][0], psi, np.empty((0, 0)), self._scales(held_out, rng)
        )
        prior = replace(
            prior, source=source, vocabulary_size=size, vectors=word_vectors().fingerprint
        )
        # Until it meets a pool, the prior is over the source's most frequent words.
        return prior.adapt([]) if len(source.vocabulary) else prior

    def _fixed_study(self, tasks: Tasks) -> tuple[Study, Encoding]:
        if is_text(tasks.X):
            vocabulary = Vocabulary.listed(self.vocabulary or ())
            _check_size(len(vocabulary))
            return Study.of_text(tasks, self.background, vocabulary), WordEncoding(vocabulary)
        if self.vocabulary is not None or self.background is not None:
            raise InputError(
                "vocabulary and background are for text, and X is a table. Leave them out."
            )
        encoding = TableEncoding.unscaled(
            _check_size(tasks.X.shape[1]), getattr(tasks.X, "columns", None)
        )
        presence = sparse.csr_array(encoding.encode(encoding.accept(tasks.X)))[:, :-1]
        presence.eliminate_zeros()
        if (presence.data != 1).any():
            raise InputError(
                "'pair-covariance' needs text, or features that are all 0 or 1. Binarise them, or "
                "use 'empirical-bayes'."
            )
        return Study(tasks, presence), encoding

    def _own_features(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        given = (
            self.pair_features(list(names)) if callable(self.pair_features) else self.pair_features
        )
        if given is None:
            return {}
        if not isinstance(given, Mapping):
            given = dict(enumerate(np.moveaxis(np.atleast_3d(given), -1, 0), start=1))
        matrices = {f"own {name}": np.asarray(each, dtype=float) for name, each in given.items()}
        for name, matrix in matrices.items():
            square = matrix.shape == (len(names),) * 2
            if not (square and np.isfinite(matrix).all() and np.allclose(matrix, matrix.T)):
                raise InputError(
                    f"Pair feature {name!r} has shape {matrix.shape}. Make it finite, symmetric "
                    f"and {len(names)} × {len(names)}; words that share a stem count once."
                )
        return matrices

    def _estimate(
        self,
        study: Study,
        vocabulary: np.ndarray,
        auxiliary: Mapping[int, np.ndarray],
        n_pairs: int,
        rng: np.random.Generator,
    ) -> Estimates:
        sampling = Sampling(self.subproblem_words, self.vocabularies, self.training_sets)
        return study.estimate(vocabulary, auxiliary, 0 if self.diagonal else n_pairs, sampling, rng)

    def _restrict(self, features: PairFeatures) -> PairFeatures:
        return features.diagonal_only() if self.diagonal else features

    def _n_held_out(self, size: int) -> int:
        return int(np.clip(_ENTRIES_SOLVED // size**2, 1, _MOST_HELD_OUT))

    def _scales(self, held_out: Sequence[HeldOut], rng: np.random.Generator) -> np.ndarray:
        return (
            np.full(len(SIZES), float(self.scale)) if self.scale else search_scales(held_out, rng)
        )

    def _prior(
        self,
        tasks: Tasks,
        encoding: Encoding,
        features: PairFeatures,
        psi: np.ndarray,
        root: np.ndarray,
        scales: np.ndarray,
    ) -> PairPrior:
        schema = replace(tasks.schema, shared=False)  # the mean is zero whatever the labels
        named = dict(zip(features.names, psi.tolist(), strict=True))
        return PairPrior(
            encoding, schema, Origin.of(self.name, tasks), named, root, np.array(SIZES), scales
        )


def _check_size(size: int) -> int:
    if size > MOST_WORDS:
        raise InputError(
            f"A vocabulary of {size:,} is past the {MOST_WORDS:,} that a full Σ allows. "
            "Use fewer, or the method Blocks, which takes any number of words."
        )
    return size
