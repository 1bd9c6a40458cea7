"""Synonyms and hypernyms from WordNet, through NLTK."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

HOW_TO_INSTALL = "Get it with: python -m nltk.downloader wordnet"


def is_installed() -> bool:
    from nltk.corpus import wordnet

    try:
        wordnet.ensure_loaded()
    except LookupError:
        return False
    return True


def relations(words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Whether two words share a sense, and whether a sense of one is directly above the other's."""
    from sklearn.preprocessing import MultiLabelBinarizer

    senses, parents = zip(*map(_senses, words), strict=True)
    indicators = MultiLabelBinarizer(sparse_output=True).fit_transform(senses + parents)
    of_words, above = indicators[: len(words)], indicators[len(words) :]
    hypernyms = (of_words @ above.T).toarray() > 0
    return (of_words @ of_words.T).toarray() > 0, hypernyms | hypernyms.T


@lru_cache(maxsize=100_000)
def _senses(word: str) -> tuple[frozenset[str], frozenset[str]]:
    from nltk.corpus import wordnet

    senses = wordnet.synsets(word)
    parents = (parent.name() for sense in senses for parent in sense.hypernyms())
    return frozenset(sense.name() for sense in senses), frozenset(parents)
