"""Ranking documents in a search for a rare class.

A search labels only its best guesses, so its negatives are near misses, and a fit for honest
probabilities recoils too far from them. This ranks by ridge regression in which all the negatives
together weigh as much as the positives. Unlike the prior, it counts a word's repeats.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.inference.fitted import Fitted
from hbprior.inference.labelled import Labelled
from hbprior.latent.layout import Layout
from hbprior.latent.rows import Features, chunks
from hbprior.latent.term import Rows
from hbprior.matrices import as_dense, gram
from hbprior.text.pooled_words import OLD_TASKS
from hbprior.text.reader import Text
from hbprior.text.vectors import VIEWS
from hbprior.text.vocabulary import Lexicon

_VARIANCES = dict(zip(VIEWS, (0.05, 0.15), strict=True))  # beside 1 for the words
_OLD_TASKS_WEIGHT = 0.6  # at one positive, beside 1 for the new labels; both are standardised


class Finder:
    """The pool is read once, and then ranked under one fit after another."""

    def __init__(self, layout: Layout, pool: pd.Series, more_words: Iterable[str] = ()) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self._layout = layout
        self._tf_idf = TfidfVectorizer(analyzer=_lexicon(layout).words_in, sublinear_tf=True)
        # One more document, since the vectoriser refuses a pool with no word.
        words = self._tf_idf.fit_transform([*pool, *more_words, "word"])
        self._words = sparse.csr_array(words)[: len(pool)]
        self._terms = [term for term in layout.terms if term.name in (*VIEWS, OLD_TASKS)]
        by_chunk = (_dense(self._columns(part), len(part)) for part in chunks(pool))
        self._vectors, old = map(np.concatenate, zip(*by_chunk, strict=True))
        self._old_centre, self._old_scale = old.mean(), old.std() or 1.0
        self._old = (old - self._old_centre) / self._old_scale

    def _columns(self, documents: pd.Series) -> dict[str, Any]:
        """Only the terms that are needed, since the pool's geometry is slow."""
        rows = Rows(self._layout.reader, self._layout.reader.read(documents))
        return {term.name: term.encode(rows) for term in self._terms}

    def scores(self, fit: Fitted, target: int) -> np.ndarray:
        """Higher for the likelier. `fit` holds its labelled documents."""
        documents, examples = _examples(fit)
        is_target, weight = examples.y == target, examples.weight
        sign, n_found = 1 if target else -1, weight @ is_target
        if not n_found:
            return sign * self._old
        words, slices = sparse.csr_array(self._tf_idf.transform(documents)), self._layout.slices
        columns = {term.name: as_dense(examples.rows[:, slices[term.name]]) for term in self._terms}
        vectors, old = _dense(columns, len(documents))
        weight = weight * np.where(is_target, 1, n_found / (weight @ ~is_target or 1))
        alpha = np.linalg.solve(gram(words) + gram(vectors) + np.diag(1 / weight), is_target)
        on_words, on_vectors = alpha @ words, (alpha @ vectors).astype(np.float32)
        similarity = self._words @ on_words + self._vectors @ on_vectors
        # The old tasks fade as positives are found, and drop out if they rank those below average.
        standing = sign * (weight * is_target) @ (old - self._old_centre) / self._old_scale
        trust = np.clip(1 + 2 * standing / (n_found + 1), 0, 1) * np.sqrt(3 / (2 + n_found))
        spread = np.diff(np.quantile(similarity, [0.16, 0.84]))[0] / 2 or similarity.std() or 1.0
        return similarity / spread + _OLD_TASKS_WEIGHT * trust * sign * self._old


def _dense(columns: dict[str, Any], height: int) -> tuple[np.ndarray, np.ndarray]:
    """The vectors, and the old tasks' log odds if there are any."""
    nothing = np.zeros((height, 1))
    vectors = [
        variance**0.5 * columns[name] for name, variance in _VARIANCES.items() if name in columns
    ]
    old = columns.get(OLD_TASKS, nothing)[:, 0]
    return np.hstack([nothing, *vectors], dtype=np.float32), old


def _examples(fit: Fitted) -> tuple[list[str], Labelled]:
    """The labelled documents, and the descriptions as far as they are trusted."""
    assert fit.documents is not None
    documents, examples, hints = list(fit.documents), fit.labelled, fit.hints
    if hints.descriptions is not None and hints.described is not None:
        [y], rows = hints.described.nonzero(), fit.prior.layout.encode(hints.descriptions)
        documents += list(hints.descriptions)
        examples += Labelled(rows, y, np.full(len(y), hints.trust))
    kept = np.flatnonzero(examples.weight > 1e-6)
    return [documents[k] for k in kept], examples.take(kept)


def as_kept(layout: Layout, X: Features) -> Features:
    """A fit keeps each labelled document's words in alphabetical order, and never its sentences."""
    if not isinstance(X, pd.Series):
        return X
    words_in = _lexicon(layout).words_in
    return pd.Series([" ".join(sorted(words_in(text))) for text in X], dtype=object)


def _lexicon(layout: Layout) -> Lexicon:
    assert isinstance(layout.reader, Text)
    return layout.reader.lexicon
