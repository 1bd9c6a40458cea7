"""Cutting a long document into passages that an encoder can read whole."""

import re
from bisect import bisect_left
from collections.abc import Callable

# Saved priors depend on how documents are cut, so neither of these may change.
MOST_PASSAGES = 64
_LAST_WORD = re.compile(r"(?<=\s)\S{1,40}\Z")


def passages_of(text: str, fits: Callable[[str], bool], longest: int) -> list[str]:
    """Each is as long as `fits` allows, and at most `longest` characters.

    They cover the text, unless that takes over `MOST_PASSAGES`: then they are spread evenly.
    """
    passages, end = [], 0
    for number in range(MOST_PASSAGES):
        start = max(end, len(text) * number // MOST_PASSAGES)
        rest = text[start : start + longest]
        is_last = start + longest >= len(text) and fits(rest)
        passages.append(rest if is_last else _start_of(rest, fits))
        if (end := start + len(passages[-1])) == len(text):
            break
    return [passage for passage in passages if passage.strip()] or [text]


def _start_of(text: str, fits: Callable[[str], bool]) -> str:
    """It ends between words, in a script that has spaces."""
    too_long = bisect_left(range(len(text) + 1), True, 2, key=lambda end: not fits(text[:end]))
    return _LAST_WORD.sub("", text[: too_long - 1])
