"""Splitting a document's logit among its words, whichever block carried them.

Given a row's length and neighbours, every block is linear in its words and their vectors. What
belongs to no word is named: the sentence encoder's part, and that of the pool's average document.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.data.encoding import INTERCEPT
from hbprior.data.word_vectors import word_vectors
from hbprior.data.words import selection, stem
from hbprior.gaussian.covariance import side_by_side, squared_lengths, stacked
from hbprior.methods.blocks.encoding import PoolEncoding
from hbprior.methods.blocks.views import Documents, inverse_lengths, recentred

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
    points, geometry, pooled = encoding.points(documents), encoding.geometry, encoding.pooled
    ends = np.cumsum([points.words.shape[1], points.vectors.shape[1], geometry.gains.size])
    on_words, on_vectors, on_geometry, last = np.split(weights, ends)

    # The geometry's blocks weigh each row along a direction of its own, made of the anchors.
    pulls = geometry.pulls(points, on_geometry)
    (centre_words, centre_vectors), total = geometry.centre, pulls.sum(axis=1, keepdims=True)
    used = np.unique(points.words.indices)
    toward_words = (
        on_words[used] + pulls @ geometry.anchor_words[:, used] - total * centre_words[used]
    )
    toward_vectors = on_vectors + pulls @ geometry.anchors.vectors - total * centre_vectors
    average = -pulls @ geometry.about_centre(geometry.anchors)[0]

    by_stem = sparse.csr_array(points.words[:, used] * toward_words)
    by_word = _among_forms(
        by_stem,
        encoding.words.vocabulary.select(used).find(map(stem, documents.bag.words)),
        documents,
    )
    directions = np.split(toward_vectors, np.cumsum(encoding.encoders.sizes)[:-1], axis=1)
    for direction, view, centre in zip(
        directions, documents.vectors, encoding.centres, strict=True
    ):
        direction *= recentred(view, centre)[1]
        average -= direction @ centre

    intercept = np.full(len(average), last[-1])
    if pooled:
        extra = np.split(last[0] * pooled.on_vectors, np.cumsum(encoding.encoders.sizes)[:-1])
        directions = [each + more for each, more in zip(directions, extra, strict=True)]
        intercept += last[0] * pooled.intercept

    vectors, presence = word_vectors().of(documents.bag.words).astype(float), documents.bag.presence
    scales = inverse_lengths(squared_lengths(presence @ vectors))
    by_word += sparse.csr_array(presence * ((scales * directions[0]) @ vectors.T))
    sentence = (
        (directions[1] * documents.vectors[1]).sum(axis=1) if len(directions) > 1 else 0 * average
    )
    return by_word, np.column_stack([sentence, average, intercept])


def _among_forms(
    by_stem: sparse.csr_array, columns: np.ndarray, documents: Documents
) -> sparse.csr_array:
    """Share each stem's amount equally among its forms in the document."""
    merge, presence = selection(columns, by_stem.shape[1]), documents.bag.presence
    each = presence @ merge
    each.data = 1 / each.data
    return sparse.csr_array(presence * ((by_stem * each) @ merge.T))
