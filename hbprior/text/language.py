"""Noticing a pool that the English word vectors cannot read."""

import numpy as np

from hbprior.messages import warn
from hbprior.text.vocabulary import Bag
from hbprior.text.word_vectors import word_vectors

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Common in English prose, and in few other languages.
_ONLY_ENGLISH = "the", "and", "of", "with", "that", "this", "you", "what", "how", "it", "from"
_FEWEST_WORDS, _LEAST_SHARE, _MOST_PIECES = 100, 0.01, 1.3


def check_english(bag: Bag) -> None:
    """A list of English keywords lacks those words too, but its own are mostly whole tokens."""
    counts = bag.presence.sum(axis=0)
    if counts.sum() < _FEWEST_WORDS:
        return
    if np.average(np.isin(bag.words, _ONLY_ENGLISH), weights=counts) > _LEAST_SHARE:
        return
    if np.average([*map(len, word_vectors().pieces(bag.words))], weights=counts) > _MOST_PIECES:
        warn(
            "These documents do not look like English, and this prior knows the meanings of "
            "English words only. To do better, give it a multilingual encoder, as in "
            f"generic_prior(encoder={MULTILINGUAL!r}) or with --encoder."
        )
