"""The `PairCovariance` method: its settings, and the study of the old tasks that they ask for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.data.tasks import Tasks
from hbprior.features.columns import COLUMNS
from hbprior.features.intercept import Intercept
from hbprior.features.kinds import TABLE, TEXT
from hbprior.features.table_layout import learn_layout, plain_layout
from hbprior.latent.layout import Layout
from hbprior.latent.prior import Prior
from hbprior.learning.method import Method, require
from hbprior.messages import InputError
from hbprior.papers.raina.algorithm_1 import Sampling
from hbprior.papers.raina.columns import ColumnLearner
from hbprior.papers.raina.study import Study
from hbprior.papers.raina.vocabularies import NAME, PAPER_SIZE, CovarianceLearner
from hbprior.text.reader import Text
from hbprior.text.vocabulary import CONTENT_WORDS, Vocabulary
from hbprior.text.words import Words

MOST_WORDS = 5000


@dataclass(frozen=True, kw_only=True, eq=False)
class PairCovariance(Method):
    """Raina, Ng and Koller's prior for text or a table: a full covariance over words or columns.

    A new task's weights are N(0, qΣ), with Σᵢⱼ ≈ ψ · Fᵢⱼ. Fᵢⱼ holds features of words i and j, such
    as how often they occur together. ψ is fitted to covariances that are estimated on the old
    tasks, and q is chosen for each number of labels on held-out ones.

    Args:
        background: Documents to count co-occurrence in, in place of the old tasks' text.
        vocabulary: The target's words. The prior is then fixed to them, as in the paper. Without
            it, `adapt` builds Σ for the most frequent words of any later task.
        pair_features: Your own symmetric matrices over the features: a dict of them by name, an
            array of shape (n, n) or (n, n, features), or a function of the feature names that
            returns either. For text they need `vocabulary`, and join the paper's features. For a
            table they replace those.
        vocabulary_size: How many words `adapt` keeps.
        n_pairs: How many covariances Algorithm 1 estimates, at most.
        subproblem_words, vocabularies, training_sets: Algorithm 1's K, V and T. A table with
            `pair_features`, or with columns other than 0 and 1, is fitted whole and uses only T.
        psd_weight: λ in equation (4). At 0, ψ is fitted first and Σ projected after, as in (3).
        diagonal: Constrain Σ to be diagonal.
        scale: A fixed q, in place of the search.

    Examples:
        >>> import numpy as np, hbprior
        >>> X = np.random.default_rng(0).random((400, 4)) < 0.5
        >>> task = np.arange(400) % 2
        >>> y = (X[:, 0] | X[:, 1]) ^ (task == 1)  # the first two weights move together
        >>> pair = np.outer([1, 1, 0, 0], [1, 1, 0, 0])
        >>> method = hbprior.PairCovariance(pair_features={"pair": pair}, scale=1.0)
        >>> prior = hbprior.learn_prior(X, y, task=task, labels="own", method=method)
        >>> covariance = prior.covariance()
        >>> bool(covariance.iloc[0, 1] > 5 * abs(covariance.iloc[2, 3]))
        True
    """

    name = NAME
    reads = (TEXT, TABLE)
    background: Sequence[str] | None = None
    vocabulary: Sequence[str] | None = None
    pair_features: Mapping[str, Any] | np.ndarray | Callable[[list[str]], Any] | None = None
    vocabulary_size: int = PAPER_SIZE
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
                items = () if isinstance(given, str) else given
                texts = tuple(text for text in items if isinstance(text, str))
                require(len(texts) > 0, setting, str(given)[:40], "a list of strings")
                object.__setattr__(self, setting, texts)
        for setting in ("vocabulary_size", "n_pairs", "vocabularies", "training_sets"):
            require(getattr(self, setting) >= 1, setting, getattr(self, setting), "1 or more")
        require(2 <= (K := self.subproblem_words) <= 8, "subproblem_words", K, "2 to 8")
        require(self.psd_weight >= 0, "psd_weight", self.psd_weight, "0 or more")
        require(self.scale is None or self.scale > 0, "scale", self.scale, "positive")

    def _learn(self, tasks: Tasks, rng: np.random.Generator, n_jobs: int | None) -> Prior:
        learner = self.learner(tasks)
        if learner.layout.feature_names:
            return learner.for_one_vocabulary(rng, n_jobs)[0]
        return learner.for_any_vocabulary(self.vocabulary_size, rng, n_jobs)

    def learner(self, tasks: Tasks) -> CovarianceLearner:
        """Its layout has no features if the vocabulary is left to each later pool."""
        study, layout = {TEXT: self._of_words, TABLE: self._of_table}[tasks.kind](tasks)
        n_pairs = 0 if self.diagonal else self.n_pairs
        sampling = Sampling(self.subproblem_words, self.vocabularies, self.training_sets, n_pairs)
        user_features = self._user_features(layout.feature_names)
        learner = CovarianceLearner if self._are_like_words(tasks) else ColumnLearner
        return learner(study, layout, sampling, self.psd_weight, self.scale, user_features)

    def _are_like_words(self, tasks: Tasks) -> bool:
        """Columns of 0 and 1 are, unless the user says how they relate."""
        return tasks.kind == TEXT or (self.pair_features is None and _is_binary(tasks.X))

    def _of_words(self, tasks: Tasks) -> tuple[Study, Layout]:
        if self.vocabulary is None and self.pair_features is not None:
            raise InputError(
                "For text, pair_features cannot be saved for unknown words. Give vocabulary too."
            )
        vocabulary = Vocabulary.listed(self.vocabulary or ())
        _check_size(len(vocabulary) or self.vocabulary_size)
        layout = Layout(Text(CONTENT_WORDS), (Words(vocabulary), Intercept()))
        return Study.of_text(tasks, self.background, vocabulary), layout

    def _of_table(self, tasks: Tasks) -> tuple[Study, Layout]:
        if self.vocabulary is not None or self.background is not None:
            raise InputError(
                "vocabulary and background are for text, and X is a table. Leave them out."
            )
        width = _check_size(tasks.X.shape[1])
        if self._are_like_words(tasks):
            layout = plain_layout(width, getattr(tasks.X, "columns", None))
        else:
            layout = learn_layout(tasks.X)
            _check_size(len(layout.feature_names))
            if _is_binary(tasks.X):  # scaled up, a rare column would get a huge weight
                layout = layout.with_term(replace(layout[COLUMNS], scale=np.ones(width)))
        columns = sparse.csr_array(layout.encode(layout.reader.accept(tasks.X)))[:, layout.is_slope]
        columns.eliminate_zeros()
        return Study(tasks, columns), layout

    def _user_features(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        given: Any = self.pair_features
        given = given(list(names)) if callable(given) else given
        if given is None:
            return {}
        if not isinstance(given, Mapping):
            given = dict(enumerate(np.moveaxis(np.atleast_3d(given), -1, 0), start=1))
        matrices = {
            f"own {name}": np.asarray(values, dtype=float) for name, values in given.items()
        }
        for name, matrix in matrices.items():
            square = matrix.shape == (len(names),) * 2
            if not (square and np.isfinite(matrix).all() and np.allclose(matrix, matrix.T)):
                raise InputError(
                    f"Pair feature {name!r} has shape {matrix.shape}. Make it finite, symmetric "
                    f"and {len(names)} × {len(names)}. Words that share a stem count once; to see "
                    "the features, give a function of their names."
                )
        return matrices


def _is_binary(X: Any) -> bool:
    return bool(pd.DataFrame(X.data if sparse.issparse(X) else X).isin([0, 1]).all(axis=None))


def _check_size(size: int) -> int:
    if size > MOST_WORDS:
        raise InputError(
            f"A vocabulary of {size:,} is past the {MOST_WORDS:,} that a full Σ allows. "
            "Use fewer, or the method Blocks, which takes any number of words."
        )
    return size
