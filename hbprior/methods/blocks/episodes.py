"""Rehearsals of a new task on the old ones: a pool, a few labels from it, and unseen test rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hbprior.data.tasks import draw_labels
from hbprior.methods.blocks.encoding import OLD_TASKS, PoolEncoding
from hbprior.methods.blocks.pooled import PooledModel
from hbprior.methods.blocks.prior import context, gates
from hbprior.methods.blocks.views import Documents, Encoders
from hbprior.model.covariance import Matrix
from hbprior.solve.runtime import Values, pad

SIZES = (2, 10, 50)
MOST_DOCUMENTS = 800
_TEST_ROWS = 64
_RARE_SHARE = 0.1
_SMALL_POOL = 20
_DRAWS = 4

# The kinds of pool. Each kind and size counts equally in the objective.
KINDS = WHOLE, RARE, SMALL = range(3)


class Episode(NamedTuple):
    """Rows are the labelled ones, then the test rows, of which those with `weight` 0 are padding.

    `kernels` holds each block's prior covariance between every row's logit and the labelled ones'.
    """

    kernels: Values
    old_logits: Values
    y: Values
    weight: Values
    context: Values
    kind: Values


def rehearse(
    encoders: Encoders,
    documents: Documents,
    y: np.ndarray,
    pooled: PooledModel | None,
    rng: np.random.Generator,
) -> Iterator[Episode]:
    """Episodes on one old task, which `pooled` has not seen."""
    y = y if pooled or rng.random() < 0.5 else 1 - y  # with own labels, either class may be rare
    half = draw_labels(y, len(y) // 2, rng)
    halves = half, np.setdiff1d(np.arange(len(y)), half)
    for kind, pool, test, sizes in _pools(y, *halves, rng):
        anchors = documents.take(pool)
        encoding = PoolEncoding.around(encoders, anchors.bag, anchors, pooled)
        test = rng.permutation(test)[: _TEST_ROWS * (1 if kind == SMALL else _DRAWS)]
        chosen = np.append(pool, test)
        rows, labels = encoding.rows(documents.take(chosen)), y[chosen]
        for size in sizes:
            for draw in range(1 if kind == SMALL else _DRAWS):
                by_chance = kind == WHOLE and draw % 2 == 1
                train = _labels(y[pool], size, by_chance, pooled is not None, rng)
                tested = len(pool) + rng.permutation(len(test))[:_TEST_ROWS]
                yield _episode(encoding, rows, labels, train, tested, kind)


def _pools(
    y: np.ndarray, pool: np.ndarray, test: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray, np.ndarray, list[int]]]:
    sizes = [size for size in SIZES if size <= len(pool)]
    yield WHOLE, pool, test, sizes
    rare_pool, rare_test = (_thinned(y, rows, rng) for rows in (pool, test))
    if rare_sizes := [size for size in sizes if 1 / _RARE_SHARE <= size <= len(rare_pool)]:
        yield RARE, rare_pool, rare_test, rare_sizes
    for size in sizes:
        for unlabelled in (0, _SMALL_POOL):
            small = draw_labels(y[pool], min(size + unlabelled, len(pool)), rng)
            if len(small) >= size:
                yield SMALL, pool[small], test, [size]


def _thinned(y: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    no, yes = rows[y[rows] == 0], rng.permutation(rows[y[rows] == 1])
    return np.append(no, yes[: int(np.ceil(len(no) * _RARE_SHARE / (1 - _RARE_SHARE)))])


def _labels(
    y: np.ndarray, size: int, by_chance: bool, shared: bool, rng: np.random.Generator
) -> np.ndarray:
    """Labels in the pool's proportions, or as chance gives them. Own labels need both classes."""
    drawn = rng.permutation(len(y))[:size]
    if size == len(y) or (by_chance and (shared or np.ptp(y[drawn]))):
        return drawn
    stratified = draw_labels(y, size, rng)
    return stratified if len(stratified) == size else drawn


def _episode(
    encoding: PoolEncoding,
    rows: Matrix,
    y: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
    kind: int,
) -> Episode:
    chosen, size, height = np.append(train, test), len(train), len(train) + _TEST_ROWS
    own = rows[chosen]
    touched = np.unique(own[:size].indices)  # no other column reaches a labelled row
    dense, block_of = pad(own[:, touched].toarray(), height), encoding.block_of[touched]
    blocks = {name: dense[:, block_of == k] for k, name in enumerate(encoding.block_names)}
    own_context = context(np.bincount(y[train], minlength=2), encoding.pool_size)
    kernels = np.array([block @ block[:size].T for block in blocks.values()])
    return Episode(
        (gates(encoding.block_names, own_context)[:, None, None] * kernels).astype(np.float32),
        blocks.get(OLD_TASKS, dense[:, :0]).sum(axis=1),
        pad(y[chosen].astype(float), height),
        pad(np.full(len(test), 1 / len(test)), _TEST_ROWS),
        own_context,
        np.array(kind),
    )
