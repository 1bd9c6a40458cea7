"""Which records are copies of one work. A missed copy costs a minute, and a false one a study."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd

from hbprior.files.references.citation import Citation, are_one_work, contradict

_NEIGHBOURS = 20  # within a block, so that a thousand "Editorial"s take linear time
_END_OF_A_TITLE = 25  # letters


def works_of(fields: pd.DataFrame, identities: Sequence[Hashable]) -> np.ndarray:
    """A number for each record, from 1 in order of appearance. Equal `identities` are copies."""
    distinct, _ = pd.factorize(pd.Series(identities, dtype=object))
    firsts = np.unique(distinct, return_index=True)[1]
    citations = [*map(Citation.of, fields.iloc[firsts].itertuples())]
    groups = [[k] for k in range(len(citations))]
    for one, other in _candidates(citations):
        ours, theirs = groups[one], groups[other]
        if ours is theirs or not are_one_work(citations[one], citations[other]):
            continue
        if not any(contradict(citations[a], citations[b]) for a, b in product(ours, theirs)):
            ours += theirs
            for each in theirs:
                groups[each] = ours
    return pd.factorize(np.array([group[0] for group in groups])[distinct])[0] + 1


def _candidates(citations: list[Citation]) -> Iterator[tuple[int, int]]:
    """Pairs that share a DOI, a place in a volume, or either end of the title."""
    blocks: dict[Hashable, list[int]] = defaultdict(list)
    for k in sorted(range(len(citations)), key=citations.__getitem__):
        it = citations[k]
        title = "".join(it.title)
        keys = [it.doi], [it.volume, it.page], [it.year, it.page, *it.surnames[:1]]
        for kind, key in enumerate([*keys, [title[:_END_OF_A_TITLE]], [title[-_END_OF_A_TITLE:]]]):
            if all(key):
                blocks[kind, *key].append(k)
    pairs = (
        (one, other)
        for block in blocks.values()
        for k, one in enumerate(block)
        for other in block[k + 1 : k + 1 + _NEIGHBOURS]
    )
    return iter(dict.fromkeys(pairs))
