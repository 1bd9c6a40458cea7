"""Algorithm 1: the covariance of two words' weights, estimated on an auxiliary problem.

With K binary words, a training set is only a table of counts over 2ᴷ patterns and two labels. So
a bootstrap sample is one multinomial draw, and every fit shares one 2ᴷ-row design.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hbprior.families.yes_no import YES_NO
from hbprior.inference.objective import Problem, map_estimate
from hbprior.inference.runtime import compiled, pad, padded_size
from hbprior.learning.method import check_convergence

FREE_INTERCEPT_VARIANCE = 100.0  # in these fits alone: a new task's intercept has `belief`'s
_VOCABULARIES_AT_ONCE = 512


class Sampling(NamedTuple):
    K: int = 5  # words in a vocabulary
    V: int = 4  # vocabularies for each pair
    T: int = 4  # training sets for each vocabulary
    n_pairs: int = 15_000  # at most; with none, Σ is diagonal


def algorithm_1(
    presence: np.ndarray,
    y: np.ndarray,
    pairs: np.ndarray,
    sampling: Sampling,
    rng: np.random.Generator,
) -> np.ndarray:
    """The estimate for each (i, j) in `pairs`, which index the columns of `presence`."""
    n_words = presence.shape[1]
    K, V, T = min(sampling.K, n_words), sampling.V, sampling.T
    vocabularies = sample_vocabularies(np.repeat(pairs, V, axis=0), n_words, K, rng)
    words, classes = _pack(presence.T), _pack(np.array([y == 0, y == 1]))
    theta = []
    for start in range(0, len(vocabularies), _VOCABULARIES_AT_ONCE):
        chosen = vocabularies[start : start + _VOCABULARIES_AT_ONCE]
        tables = count_patterns(words[pad(chosen, _VOCABULARIES_AT_ONCE)], classes)
        weights, converged = fit_tables(tables, bootstrap(tables, T, rng))
        check_convergence(converged, "A fit in Algorithm 1")
        theta.append(weights[: len(chosen)])
    by_pair = np.concatenate(theta).reshape(len(pairs), V, T, K)
    is_variance = (pairs[:, 0] == pairs[:, 1])[:, None, None]
    theta_i, theta_j = by_pair[..., 0], by_pair[..., min(1, K - 1)]
    return corrected_covariance(theta_i, np.where(is_variance, theta_i, theta_j))


def corrected_covariance(theta_i: np.ndarray, theta_j: np.ndarray) -> np.ndarray:
    """U - (1/V) Σᵥ C⁽ᵛ⁾, for weights of shape (…, V, T).

    U is the mean product, and C⁽ᵛ⁾ is the part of it that comes from resampling one training set.
    """
    U = (theta_i * theta_j).mean(axis=(-2, -1))
    deviation_i = theta_i - theta_i.mean(axis=-1, keepdims=True)
    deviation_j = theta_j - theta_j.mean(axis=-1, keepdims=True)
    C = (deviation_i * deviation_j).mean(axis=-1)
    return U - C.mean(axis=-1)


def sample_vocabularies(
    pairs: np.ndarray, n_words: int, K: int, rng: np.random.Generator
) -> np.ndarray:
    """K different words for each pair: i, then j unless it is i, then random ones."""
    chosen = rng.integers(n_words, size=(len(pairs), K))
    chosen[:, :2] = pairs[:, :K]
    for column in range(1, K):
        while (repeated := (chosen[:, :column] == chosen[:, column, None]).any(axis=1)).any():
            chosen[repeated, column] = rng.integers(n_words, size=repeated.sum())
    return chosen


def patterns(K: int) -> np.ndarray:
    """Every way in which K words can be present or absent, as (2ᴷ, K)."""
    return (np.arange(2**K)[:, None] >> np.arange(K)) & 1


@compiled
def count_patterns(words: Array, classes: Array) -> Array:
    """Tables of (vocabulary, class, pattern), from bit sets of documents."""
    flips = jnp.where(patterns(words.shape[1]), jnp.uint64(0), ~jnp.uint64(0))
    matching = classes[None, :, None]
    for k in range(words.shape[1]):
        matching &= words[:, None, None, k] ^ flips[:, k, None]
    return jnp.bitwise_count(matching).sum(axis=-1, dtype=jnp.int32)


def bootstrap(tables: np.ndarray, T: int, rng: np.random.Generator) -> np.ndarray:
    """T resamples of each table's documents, as (vocabulary, T, class, pattern)."""
    cells, n_documents = tables.reshape(len(tables), 1, -1), tables[0].sum()
    draws = rng.multinomial(n_documents, cells / n_documents, size=(len(tables), T))
    return draws.reshape(len(tables), T, *tables.shape[1:])


@compiled
def fit_tables(tables: Array, samples: Array) -> tuple[Array, Array]:
    """The words' MAP weights under N(0, 1) on each sample, starting from the whole table's."""
    K = tables.shape[-1].bit_length() - 1
    design = jnp.hstack([patterns(K), jnp.full((2**K, 1), FREE_INTERCEPT_VARIANCE**0.5)])

    def fit(table: Array, start: Array, tolerance: float) -> tuple[Array, Array]:
        total = table.sum(axis=0).astype(float)
        share_positive = table[1] / jnp.maximum(total, 1)
        problem = Problem(design, offset=jnp.zeros(2**K), y=share_positive, weight=total)
        minimum = map_estimate(YES_NO, problem, start, tolerance)
        return minimum.point, minimum.converged

    def fit_vocabulary(table: Array, resampled: Array) -> tuple[Array, Array]:
        start, _ = fit(table, jnp.zeros(K + 1), 1e-3)
        weights, converged = jax.vmap(lambda sample: fit(sample, start, 1e-9))(resampled)
        return weights[:, :K], converged

    return jax.vmap(fit_vocabulary)(tables, samples)


def _pack(rows: np.ndarray) -> np.ndarray:
    """Each row as a bit set."""
    bits = pad(rows.astype(bool), len(rows), padded_size(rows.shape[1], least=256))
    return np.packbits(bits, axis=1).view(np.uint64)
