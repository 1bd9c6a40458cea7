"""Splitting a document's logit among its words, whichever block carried them.

Given a row's length and neighbours, every block is linear in its words and their vectors. What
belongs to no word is named: the sentence encoder's part, and that of the pool's average document.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.data.encoding import INTERCEPT
from hbprior.methods.blocks.encoding import PoolEncoding
from hbprior.methods.blocks.geometry import Points
from hbprior.methods.blocks.views import Documents, inverse_lengths, recentred
from hbprior.model.covariance import side_by_side, squared_lengths, stacked
from hbprior.terms.text.vocabulary import Bag, Vocabulary, selection, stem
from hbprior.terms.text.word_vectors import word_vectors

REMAINDERS = "(sentence encoder)", "(pool average)", INTERCEPT
_ROWS_AT_ONCE = 256


def contributions(
    encoding: PoolEncoding, documents: Documents, weights: np.ndarray
) -> tuple[sparse.csr_array, Sequence[str]]:
    """A column for each word or old phrase, as it was typed, then those of `REMAINDERS`."""
    pooled, height = encoding.pooled, documents.bag.presence.shape[0]
    old_phrases = pooled.phrases if pooled else ()
    names = pd.Index(list(dict.fromkeys([*old_phrases, *documents.bag.words])), dtype=object)
    parts = []
    for rows in np.array_split(np.arange(height), height // _ROWS_AT_ONCE + 1):
        own = documents.take(rows)
        by_word, remainders = _split(encoding, own, weights)
        terms = by_word @ selection(names.get_indexer(own.bag.words), len(names))
        if pooled:
            terms += (
                weights[-2]
                * pooled.terms(own.phrases)
                @ selection(np.arange(len(old_phrases)), len(names))
            )
        parts.append(side_by_side(sparse.csr_array(terms), remainders))
    return stacked(*parts), [*names, *REMAINDERS]


def _split(
    encoding: PoolEncoding, documents: Documents, weights: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """The terms of the documents' own words, and the remainders."""
    by_stem, along_vectors, average = _directions(encoding, encoding.points(documents), weights)
    ends = np.cumsum(encoding.encoders.sizes)[:-1]
    directions = np.split(along_vectors, ends, axis=1)  # views, so edits reach both
    for direction, view, centre in zip(
        directions, documents.vectors, encoding.centres, strict=True
    ):
        direction *= recentred(view, centre)[1]
        average -= direction @ centre

    intercept = np.full(len(average), weights[-1])
    if encoding.pooled:
        along_vectors += weights[-2] * encoding.pooled.on_vectors
        intercept += weights[-2] * encoding.pooled.intercept

    by_word = _among_forms(by_stem, encoding.words.vocabulary, documents.bag)
    by_word += _among_words(directions[0], documents.bag)
    sentence = (along_vectors * np.hstack(documents.vectors))[:, directions[0].shape[1] :]
    return by_word, np.column_stack([sentence.sum(axis=1), average, intercept])


def _directions(
    encoding: PoolEncoding, points: Points, weights: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Each stem's term, each row's weights on its vectors, and the anchors' centre's term.

    The geometry's blocks weigh each row along a direction of its own, made of the anchors.
    """
    geometry = encoding.geometry
    ends = np.cumsum([points.words.shape[1], points.vectors.shape[1], geometry.gains.size])
    on_words, on_vectors, on_geometry, _ = np.split(weights, ends)
    pulls = geometry.pulls(points, on_geometry)
    (centre_words, centre_vectors), total = geometry.centre, pulls.sum(axis=1, keepdims=True)

    used = np.unique(points.words.indices)
    along_words = pulls @ geometry.anchor_words[:, used] - total * centre_words[used]
    by_stem = sparse.csr_array(points.words[:, used] * (on_words[used] + along_words))
    along_vectors = on_vectors + pulls @ geometry.anchors.vectors - total * centre_vectors
    average = -pulls @ geometry.about_centre(geometry.anchors)[0]
    return by_stem @ selection(used, len(on_words)), along_vectors, average


def _among_forms(by_stem: sparse.csr_array, vocabulary: Vocabulary, bag: Bag) -> sparse.csr_array:
    """Share each stem's term equally among its forms in the document."""
    merge = selection(vocabulary.find(map(stem, bag.words)), len(vocabulary))
    shares = bag.presence @ merge
    shares.data = 1 / shares.data
    return sparse.csr_array(bag.presence * ((by_stem * shares) @ merge.T))


def _among_words(directions: np.ndarray, bag: Bag) -> sparse.csr_array:
    """Split each document's static vector, along its direction, among the words that it sums."""
    vectors = word_vectors().of(bag.words).astype(float)
    scales = inverse_lengths(squared_lengths(bag.presence @ vectors))
    return sparse.csr_array(bag.presence * ((scales * directions) @ vectors.T))
