"""The auxiliary problems 𝒞, and all that Algorithm 2 asks of them about a vocabulary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hbprior.data.tasks import Tasks
from hbprior.matrices import selection
from hbprior.messages import InputError, warn
from hbprior.papers.raina import wordnet
from hbprior.papers.raina.algorithm_1 import Sampling, algorithm_1
from hbprior.papers.raina.cooccurrence import blend, most_frequent, shares_together
from hbprior.papers.raina.equation_4 import PairEstimates
from hbprior.papers.raina.features import PairFeatures, linguistic, table_2
from hbprior.text.vocabulary import CONTENT_WORDS, Bag, Vocabulary


@dataclass(frozen=True, eq=False)
class Study:
    """Old tasks as binary features. A vocabulary is an array of columns of `presence`.

    `background` is another corpus over the same columns, if co-occurrence comes from one.
    `words` is None where the features are not words.
    """

    tasks: Tasks
    presence: sparse.csr_array
    words: Vocabulary | None = None
    background: sparse.csr_array | None = None
    with_wordnet: bool = False

    @classmethod
    def of_text(
        cls, tasks: Tasks, background: Sequence[str] | None, wanted: Vocabulary | None = None
    ) -> "Study":
        """The columns start with `wanted`, whether or not any document holds those words."""
        bag = Bag.of([*tasks.X, *(background or ())], CONTENT_WORDS.words_in)
        seen, wanted = Vocabulary.of(bag, CONTENT_WORDS), wanted or Vocabulary((), ())
        words = wanted + seen.select(np.flatnonzero(wanted.find(seen.stems) < 0))
        presence = words.presence(bag)
        if not presence[: len(tasks.y)].nnz:
            raise InputError("The old tasks' documents hold no words. Check the text column.")
        if not (with_wordnet := wordnet.is_installed()):
            warn(f"WordNet is not installed, so it gives no features. {wordnet.HOW_TO_INSTALL}")
        in_background = presence[len(tasks.y) :] if background else None
        return cls(tasks, presence[: len(tasks.y)], words, in_background, with_wordnet)

    @property
    def source(self) -> sparse.csr_array:
        return self.presence if self.background is None else self.background

    def documents(self, task: int) -> tuple[sparse.csr_array, np.ndarray]:
        rows = self.tasks.members[task]
        return self.presence[rows], self.tasks.y[rows]

    def frequent_words(self, task: int, size: int) -> np.ndarray:
        return most_frequent(self.documents(task)[0], size)

    def class_words(self, task: int, size: int) -> np.ndarray:
        """The paper's vocabulary: equally many of each class's most frequent words."""
        presence, y = self.documents(task)
        ranked = [most_frequent(presence[y == label], size) for label in (0, 1)]
        ranks = np.concatenate([np.arange(len(words)) for words in ranked])
        in_turn = np.concatenate(ranked)[np.argsort(ranks, kind="stable")]
        _, firsts = np.unique(in_turn, return_index=True)
        return in_turn[np.sort(firsts)[:size]]

    def features(
        self,
        vocabulary: np.ndarray,
        *,
        as_target: int | None = None,
        adapted: bool = False,
        extra: Mapping[str, np.ndarray] | None = None,
    ) -> PairFeatures:
        """Table 2. A task treated `as_target` leaves the source, and is the pool if `adapted`."""
        source = self.source[:, vocabulary]
        if as_target is not None and self.background is None:
            source = source[self.tasks.index != as_target]
        together = shares_together(source)
        if as_target is not None and adapted:
            together = blend(together, self.documents(as_target)[0][:, vocabulary])
        matrices = {}
        if self.words is not None:
            matrices = linguistic(self.words.select(vocabulary).words, self.with_wordnet)
        return table_2(together, {**matrices, **(extra or {})})

    def estimate(
        self,
        vocabulary: np.ndarray,
        auxiliary: Mapping[int, np.ndarray],
        sampling: Sampling,
        rng: np.random.Generator,
    ) -> PairEstimates:
        """The loop of Algorithm 2, over every word and a sample of the pairs.

        Each is estimated on a random one of the `auxiliary` tasks whose own vocabulary holds it.
        """
        width = self.presence.shape[1]
        is_held = [np.isin(vocabulary, words) for words in auxiliary.values()]
        holds = np.array(is_held, dtype=np.float32)  # (auxiliary tasks, words)
        shared = holds.T @ holds > 0
        pairs = np.argwhere(np.triu(shared, 1))
        singles = np.flatnonzero(np.diag(shared))
        pairs = np.vstack([np.c_[singles, singles], rng.permutation(pairs)[: sampling.n_pairs]])
        eligible = holds[:, pairs[:, 0]] * holds[:, pairs[:, 1]]
        chosen = (eligible * (1 + rng.random(eligible.shape))).argmax(axis=0)

        values = np.empty(len(pairs))
        for position, (task, words_of_task) in enumerate(auxiliary.items()):
            if (here := chosen == position).any():
                presence, y = self.documents(task)
                place = np.arange(len(words_of_task)) @ selection(words_of_task, width)
                pairs_in_task = place.astype(int)[vocabulary[pairs[here]]]
                columns = presence[:, words_of_task].toarray()
                values[here] = algorithm_1(columns, y, pairs_in_task, sampling, rng)
        return PairEstimates(pairs[:, 0], pairs[:, 1], values)
