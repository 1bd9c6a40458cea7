"""Rehearsals of a new task on the old ones: a pool, a few labels from it, and unseen test rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hbprior.data.tasks import draw_labels
from hbprior.families.family import Values
from hbprior.inference.runtime import pad
from hbprior.latent.layout import Layout
from hbprior.latent.term import Pool
from hbprior.learning.text.belief import context, emphasis, fading
from hbprior.matrices import Matrix
from hbprior.text.pooled_words import OLD_TASKS
from hbprior.text.reader import Documents

SIZES = (2, 10, 50)
MOST_DOCUMENTS = 800
_TEST_ROWS = 64
_RARE_SHARE = 0.1
_SMALL_POOL = 20
_DRAWS = 4

# Each type of pool counts equally in the objective, and so does each number of labels.
POOL_TYPES = WHOLE, RARE, SMALL = range(3)


class Episode(NamedTuple):
    """Rows are the labelled ones, then the test rows, of which those with `weight` 0 are padding.

    `kernels` holds each block's prior covariance between every row's logit and the labelled ones'.
    """

    kernels: Values
    old_logits: Values
    y: Values
    weight: Values
    context: Values
    pool_type: Values


def rehearse(
    layout: Layout, documents: Documents, y: np.ndarray, rng: np.random.Generator
) -> Iterator[Episode]:
    """Episodes on one old task, which the layout's pooled model has not seen."""
    shared = OLD_TASKS in layout
    y = y if shared or rng.random() < 0.5 else 1 - y  # with own labels, either class may be rare
    half = draw_labels(y, len(y) // 2, rng)
    halves = half, np.setdiff1d(np.arange(len(y)), half)
    for pool_type, pool, test, sizes in _pools(y, *halves, rng):
        anchors = documents.take(pool)
        adapted = layout.adapt(Pool(len(pool), anchors.bag, anchors))
        test = rng.permutation(test)[: _TEST_ROWS * (1 if pool_type == SMALL else _DRAWS)]
        chosen = np.append(pool, test)
        rows, labels = adapted.encode_read(documents.take(chosen)), y[chosen]
        for size in sizes:
            for draw in range(1 if pool_type == SMALL else _DRAWS):
                by_chance = pool_type == WHOLE and draw % 2 == 1
                train = _labels(y[pool], size, by_chance, shared, rng)
                tested = len(pool) + rng.permutation(len(test))[:_TEST_ROWS]
                yield _episode(adapted, rows, labels, train, tested, pool_type)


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
    layout: Layout, rows: Matrix, y: np.ndarray, train: np.ndarray, test: np.ndarray, pool_type: int
) -> Episode:
    chosen, size, height = np.append(train, test), len(train), len(train) + _TEST_ROWS
    episode_rows = rows[chosen]
    touched = np.unique(episode_rows[:size].indices)  # no other column reaches a labelled row
    dense, block_of = pad(episode_rows[:, touched].toarray(), height), layout.block_of[touched]
    dense *= np.sqrt(emphasis(layout)[touched])
    blocks = {name: dense[:, block_of == k] for k, name in enumerate(layout.block_names)}
    own_context = context(layout, np.bincount(y[train], minlength=2))
    kernels = np.array([block @ block[:size].T for block in blocks.values()])
    return Episode(
        (fading(layout, own_context)[:, None, None] * kernels).astype(np.float32),
        blocks.get(OLD_TASKS, dense[:, :0]).sum(axis=1),
        pad(y[chosen].astype(float), height),
        pad(np.full(len(test), 1 / len(test)), _TEST_ROWS),
        own_context,
        np.array(pool_type),
    )
