"""Documents as binary bags of words or stems."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hbprior.matrices import selection
from hbprior.text.stemmer import stem
from hbprior.value import Value

# These scripts put no spaces between words, so overlapping pairs of characters stand in.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]+"
_CONTRACTED_NOT, _OTHER_CONTRACTION = r"(?<=n)['’]t\b", r"(?<=\w)['’][sdm]\b"


class _Rules(NamedTuple):
    """The pattern of a word, a quicker one for ASCII text, and what to replace beforehand."""

    word: str
    ascii_word: str
    replacements: tuple[tuple[str, str], ...] = ()


# Saved priors name their rules, so a change to these or to `stem` needs a new name.
_RULES = {
    "words-1": _Rules(r"\p{L}[\p{L}\p{M}]+", r"[a-z]{2,}"),
    "words-2": _Rules(
        r"\p{L}[\p{L}\p{M}]*|\p{Nd}+",
        r"[a-z]+|[0-9]+",
        ((_CONTRACTED_NOT, " not"), (_OTHER_CONTRACTION, "")),
    ),
}


@dataclass(frozen=True, eq=False)
class Lexicon(Value):
    """What a word is, by the `rules` of that name, and which words count for less."""

    stop_words: tuple[str, ...]
    longest_word: int = 40
    rules: str = "words-1"

    def __post_init__(self) -> None:
        if self.rules not in _RULES:
            raise ValueError(f"unknown rules for words, {self.rules!r}")

    @cached_property
    def _stop_words(self) -> frozenset[str]:
        return frozenset(self.stop_words)

    def is_stop(self, words: Iterable[str]) -> np.ndarray:
        return np.array([word in self._stop_words for word in words], dtype=bool)

    def words_in(self, document: str) -> list[str]:
        rules, text = _RULES[self.rules], unicodedata.normalize("NFKC", document).lower()
        for pattern, replacement in rules.replacements:
            text = re.sub(pattern, replacement, text)
        if text.isascii():
            return re.findall(rules.ascii_word, text)

        import regex

        runs = regex.findall(_UNSPACED, text)
        pairs = [run[start : start + 2] for run in runs for start in range(max(len(run) - 1, 1))]
        return regex.findall(rules.word, regex.sub(_UNSPACED, " ", text)) + pairs

    def phrases_in(self, document: str) -> list[str]:
        """Words and adjacent pairs, so that "not good" differs from "good"."""
        words = [word for word in self.words_in(document) if len(word) <= self.longest_word]
        return words + [f"{first} {second}" for first, second in pairwise(words)]


def stop_words(name: str) -> tuple[str, ...]:
    """Saved files rely on each list, so a changed one needs a new name."""
    return tuple(files(__package__).joinpath(f"{name}.txt").read_text("utf-8").split())


# Only articles, pronouns and the like: "not", "off" or "bill" may be all that a label follows.
ENGLISH = Lexicon(stop_words("english-2"), rules="words-2")
# The Glasgow Information Retrieval Group's list, for Raina et al.'s "removing stopwords".
CONTENT_WORDS = Lexicon(stop_words("english-1"))


class Bag(NamedTuple):
    """Which of `words` each document holds, as zeros and ones."""

    presence: sparse.csr_array
    words: list[str]

    @classmethod
    def of(cls, documents: Iterable[str], terms_in: Callable[[str], list[str]]) -> "Bag":
        ids: dict[str, int] = defaultdict(count().__next__)
        columns: list[int] = []
        starts = [0]
        for document in documents:
            columns.extend(map(ids.__getitem__, dict.fromkeys(terms_in(document))))
            starts.append(len(columns))
        parts = np.ones(len(columns)), np.array(columns, np.int32), np.array(starts, np.int32)
        return cls(sparse.csr_array(parts, shape=(len(starts) - 1, len(ids))), list(ids))

    def take(self, rows: np.ndarray) -> "Bag":
        presence = self.presence[rows]
        used = np.unique(presence.indices)
        return Bag(presence[:, used], [self.words[column] for column in used])


@dataclass(frozen=True, eq=False)
class Vocabulary(Value):
    """Stems, and for each the readable word that is shown in its place."""

    stems: tuple[str, ...]
    words: tuple[str, ...]

    @classmethod
    def of(cls, bag: Bag, lexicon: Lexicon, *, stop_words: bool = False) -> "Vocabulary":
        """Every stem in the bag, in alphabetical order, shown as its commonest form."""
        counts = bag.presence.sum(axis=0)
        forms: dict[str, str] = {}
        wanted = ~lexicon.is_stop(bag.words) | stop_words
        for _, word, is_wanted in sorted(zip(-counts, bag.words, wanted, strict=True)):
            if is_wanted and len(word) <= lexicon.longest_word:
                forms.setdefault(stem(word), word)
        stems = tuple(sorted(forms))
        return cls(stems, tuple(forms[stem] for stem in stems))

    @classmethod
    def listed(cls, words: Iterable[str]) -> "Vocabulary":
        forms: dict[str, str] = {}
        for word in (unicodedata.normalize("NFKC", str(word)).lower() for word in words):
            forms.setdefault(stem(word), word)
        return cls(tuple(forms), tuple(forms.values()))

    def __len__(self) -> int:
        return len(self.stems)

    def __add__(self, other: "Vocabulary") -> "Vocabulary":
        return Vocabulary(self.stems + other.stems, self.words + other.words)

    @cached_property
    def position(self) -> dict[str, int]:
        return {stem: position for position, stem in enumerate(self.stems)}

    def find(self, stems: Iterable[str]) -> np.ndarray:
        """Each stem's position here, or -1."""
        return np.array([self.position.get(stem, -1) for stem in stems], dtype=int)

    def select(self, positions: Sequence[int] | np.ndarray) -> "Vocabulary":
        stems, words = ([part[index] for index in positions] for part in (self.stems, self.words))
        return Vocabulary(tuple(stems), tuple(words))

    def merging(self, bag: Bag) -> sparse.csr_array:
        """The matrix that takes each of the bag's words to its stem here."""
        return selection(self.find(map(stem, bag.words)), len(self))

    def presence(self, bag: Bag) -> sparse.csr_array:
        """Which of these stems each document holds."""
        merged = bag.presence @ self.merging(bag)
        merged.data[:] = 1
        return merged
