"""A document's stems: as zeros and ones over a fixed vocabulary, or as TF-IDF over a pool's."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from hbprior.latent.term import Contributions, Pool, Rows, Term
from hbprior.matrices import inverse_lengths, scale_columns, squared_lengths
from hbprior.text.vocabulary import Vocabulary

WORDS, COMMON_WORDS = "words", "common words"
_FEWEST_TO_BE_COMMON = 3
_WORDS_SHOWN = 100


@dataclass(frozen=True, eq=False)
class Words(Term):
    name = WORDS
    vocabulary: Vocabulary = field(default_factory=lambda: Vocabulary((), ()))

    @property
    def names(self) -> tuple[str, ...]:
        return self.vocabulary.words

    def encode(self, rows: Rows) -> sparse.csr_array:
        return self.vocabulary.presence(rows.read.bag)


@dataclass(frozen=True, eq=False)
class TfIdf(Words):
    """Binary TF-IDF, in which stop words count `stop_weight` as much as the others.

    Unknown words have no column, but count toward a row's unit length. Other words that are in a
    `common_share` of the pool are a block of their own: IDF makes light of them, but like "on" and
    "off" they may be what divides it. Priors that were saved without that share have no such block.
    """

    adapts = True
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))
    is_stop: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=bool))
    unknown_weight: float = 1.0
    stop_weight: float = 0.3
    common_share: float | None = None
    is_common: np.ndarray | None = None

    def adapt(self, pool: Pool, sample: Rows) -> "TfIdf":
        lexicon, bag = sample.reader.lexicon, pool.whole
        vocabulary = Vocabulary.of(bag, lexicon, stop_words=True)
        is_stop, unknown = lexicon.is_stop(vocabulary.words), 1 + np.log1p(pool.size)
        counts = vocabulary.presence(bag).sum(axis=0)
        weights = (unknown - np.log1p(counts)) * np.where(is_stop, self.stop_weight, 1)
        adapted = TfIdf(vocabulary, weights, is_stop, float(unknown), self.stop_weight)
        if self.common_share is None:
            return adapted
        is_common = counts >= max(self.common_share * pool.size, _FEWEST_TO_BE_COMMON)
        return replace(adapted, common_share=self.common_share, is_common=is_common & ~is_stop)

    def encode(self, rows: Rows) -> sparse.csr_array:
        bag, weighted = rows.read.bag, scale_columns(super().encode(rows), self.weights)
        unknown = self.vocabulary.merging(bag).sum(axis=1) == 0
        unknown &= ~rows.reader.lexicon.is_stop(bag.words)
        squared = squared_lengths(weighted) + self.unknown_weight**2 * (bag.presence @ unknown)
        return sparse.csr_array(weighted * inverse_lengths(squared))

    def split(self, rows: Rows, weights: np.ndarray) -> list[Contributions]:
        return self.among_forms(rows, scale_columns(rows.columns[self.name], weights))

    def among_forms(self, rows: Rows, by_stem: sparse.csr_array) -> list[Contributions]:
        """Share each stem's part equally among its forms in the document."""
        bag = rows.read.bag
        merge = self.vocabulary.merging(bag)
        shares = bag.presence @ merge
        shares.data = 1 / shares.data
        by_form = sparse.csr_array(bag.presence * ((by_stem * shares) @ merge.T))
        return [Contributions(by_form, bag.words)]

    @property
    def emphasis(self) -> np.ndarray:
        """Factors on the weights' prior variances, by which no common word loses more to IDF than
        one that is only just common.
        """
        if self.common_share is None or self.is_common is None:
            return np.ones(len(self.weights))
        return np.where(self.is_common, (1 - np.log(self.common_share)) / self.weights, 1) ** 2

    @property
    def blocks(self) -> dict[str, np.ndarray]:
        if self.is_common is None:
            return {"words": ~self.is_stop, "stop words": self.is_stop}
        is_other = ~self.is_stop & ~self.is_common
        return {"words": is_other, COMMON_WORDS: self.is_common, "stop words": self.is_stop}

    @cached_property
    def examples(self) -> tuple[str, ...]:
        """The pool's commonest words."""
        order = np.argsort(self.weights, kind="stable")
        return self.vocabulary.select(order[~self.is_stop[order]][:_WORDS_SHOWN]).words
