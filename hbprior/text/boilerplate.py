"""Boilerplate: runs of words that nearly all of a pool shares, such as a header or a disclaimer."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator

import numpy as np

# Saved priors hold runs, so these two may not change. A Chinese or Japanese character is a word.
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\s\u2e80-\u9fff]+")
_RUN = 12
# Text that fewer documents share may be what marks a class.
_SHARE = 0.9
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS = 10, 200


def shared_runs(documents: Iterable[str]) -> tuple[str, ...]:
    distinct = sorted({text for text in documents if text.strip()})
    if len(distinct) < _FEWEST_DOCUMENTS:
        return ()
    sample = np.random.default_rng(0).permutation(len(distinct))[:_MOST_DOCUMENTS]
    counts = Counter(run for k in sample for run in {run for run, *_ in _runs_in(distinct[k])})
    return tuple(sorted(run for run, count in counts.items() if count >= _SHARE * len(sample)))


def without_runs(text: str, runs: Container[str]) -> str:
    kept, position = [], 0
    for run, start, end in _runs_in(text):
        if run in runs:
            kept.append(text[position:start])  # nothing, where runs overlap
            position = end
    return "".join([*kept, text[position:]]).strip()


def _runs_in(text: str) -> Iterator[tuple[str, int, int]]:
    """Each run with single spaces, and where it starts and ends."""
    matches = list(_WORD.finditer(text))
    words = [match.group() for match in matches]
    for k, last in enumerate(matches[_RUN - 1 :]):
        yield " ".join(words[k : k + _RUN]), matches[k].start(), last.end()
