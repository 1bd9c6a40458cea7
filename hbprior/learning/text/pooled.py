"""For shared labels: fitting one model of all the old documents."""

import numpy as np

from hbprior.inference.labelled import Labelled
from hbprior.inference.single import posterior_under
from hbprior.latent.distributions import Gaussian
from hbprior.learning.method import check_convergence
from hbprior.matrices import side_by_side
from hbprior.text.pooled_words import PooledWords, tf_idf
from hbprior.text.reader import Documents
from hbprior.text.vocabulary import Bag

_PHRASE_VARIANCE, _VECTOR_VARIANCE, _INTERCEPT_VARIANCE = 15.0, 0.5, 10.0
_FEWEST_DOCUMENTS = 3  # rarer phrases say little, and would give single documents away
_MOST_PHRASES = 200_000


def common_phrases(bag: Bag) -> tuple[np.ndarray, np.ndarray]:
    """Their positions in the bag, and their inverse document frequencies."""
    counts = bag.presence.sum(axis=0)
    common = sorted(
        np.flatnonzero(counts >= _FEWEST_DOCUMENTS), key=lambda k: (-counts[k], bag.words[k])
    )
    kept = np.array(common[:_MOST_PHRASES], dtype=int)
    return kept, 1 + np.log1p(bag.presence.shape[0]) - np.log1p(counts[kept])


def fit_pooled(documents: Documents, y: np.ndarray) -> PooledWords:
    bag, vectors = documents.phrases, np.hstack(documents.vectors)
    kept, idf = common_phrases(bag)
    parts = tf_idf(bag.presence[:, kept], idf), vectors, np.ones((len(y), 1))
    widths = [part.shape[1] for part in parts]
    variances = np.repeat([_PHRASE_VARIANCE, _VECTOR_VARIANCE, _INTERCEPT_VARIANCE], widths)
    fit = posterior_under(Gaussian.diagonal(variances), Labelled.of(side_by_side(*parts), y))
    check_convergence(fit.converged, "The pooled fit")
    on_phrases, on_vectors, [intercept], _ = np.split(fit.mode[0, :, 0], np.cumsum(widths))
    phrases = tuple(bag.words[k] for k in kept)
    return PooledWords(phrases, idf, on_phrases, on_vectors, float(intercept))
