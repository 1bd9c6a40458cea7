"""Documents as binary bags of words or stems."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from itertools import count, pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import regex
from scipy import sparse

from hbprior.data.encoding import Encoding, with_intercept
from hbprior.messages import InputError, listing
from hbprior.model.covariance import Matrix
from hbprior.terms.inputs import Features, as_documents, as_features, as_pandas, is_text
from hbprior.terms.text.stemmer import stem

_LONGEST_WORD = 40
_ASCII_WORD = regex.compile(r"[a-z]{2,}")
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]+")
# These scripts put no spaces between words, so overlapping pairs of characters stand in.
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]+"
)
# The Glasgow Information Retrieval Group's list, and pieces of contractions.
STOP_WORDS = frozenset(files(__package__).joinpath("stop_words.txt").read_text("utf-8").split())


def words_in(document: str) -> list[str]:
    if document.isascii():
        return _ASCII_WORD.findall(document.lower())
    text = unicodedata.normalize("NFKC", document).lower()
    runs = _UNSPACED.findall(text)
    pairs = [run[start : start + 2] for run in runs for start in range(max(len(run) - 1, 1))]
    return _WORD.findall(_UNSPACED.sub(" ", text)) + pairs


def phrases_in(document: str) -> list[str]:
    """Words and adjacent pairs, so that "not good" differs from "good"."""
    words = [word for word in words_in(document) if len(word) <= _LONGEST_WORD]
    return words + [f"{first} {second}" for first, second in pairwise(words)]


class Bag(NamedTuple):
    """Which of `words` each document holds, as zeros and ones."""

    presence: sparse.csr_array
    words: list[str]

    @classmethod
    def of(cls, documents: Iterable[str], terms_in: Callable[[str], list[str]] = words_in) -> "Bag":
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
class Vocabulary:
    """Stems, and for each the readable word that is shown in its place."""

    kind: ClassVar[str] = "vocabulary"
    stems: tuple[str, ...]
    words: tuple[str, ...]

    @classmethod
    def of(cls, bag: Bag, stop_words: frozenset[str] = STOP_WORDS) -> "Vocabulary":
        """Every stem in the bag, in alphabetical order, shown as its commonest form."""
        counts = bag.presence.sum(axis=0)
        forms: dict[str, str] = {}
        for _, word in sorted(zip(-counts, bag.words, strict=True)):
            if word not in stop_words and len(word) <= _LONGEST_WORD:
                forms.setdefault(stem(word), word)
        stems = tuple(sorted(forms))
        return cls(stems, tuple(forms[each] for each in stems))

    @classmethod
    def listed(cls, words: Iterable[str]) -> "Vocabulary":
        forms: dict[str, str] = {}
        for word in (unicodedata.normalize("NFKC", str(each)).lower() for each in words):
            forms.setdefault(stem(word), word)
        return cls(tuple(forms), tuple(forms.values()))

    def __len__(self) -> int:
        return len(self.stems)

    def __add__(self, other: "Vocabulary") -> "Vocabulary":
        return Vocabulary(self.stems + other.stems, self.words + other.words)

    @cached_property
    def position(self) -> dict[str, int]:
        return {each: position for position, each in enumerate(self.stems)}

    def find(self, stems: Iterable[str]) -> np.ndarray:
        """Each stem's position here, or -1."""
        return np.array([self.position.get(each, -1) for each in stems], dtype=int)

    def select(self, positions: Sequence[int] | np.ndarray) -> "Vocabulary":
        stems, words = ([part[index] for index in positions] for part in (self.stems, self.words))
        return Vocabulary(tuple(stems), tuple(words))

    def presence(self, bag: Bag) -> sparse.csr_array:
        """Which of these stems each document holds."""
        merged = bag.presence @ selection(self.find(map(stem, bag.words)), len(self))
        merged.data[:] = 1
        return merged


def selection(positions: np.ndarray, width: int) -> sparse.csr_array:
    """The matrix that moves column i to `positions[i]`, and drops it where that is -1."""
    kept = np.flatnonzero(positions >= 0)
    entries = np.ones(len(kept)), (kept.astype(np.int32), positions[kept].astype(np.int32))
    return sparse.csr_array(entries, shape=(len(positions), width))


def accept_documents(X: Any) -> pd.Series:
    if isinstance(X := as_pandas(X), pd.DataFrame) and X.shape[1] == 1:
        return as_documents(X.iloc[:, 0], X.columns[0])
    if not is_text(documents := as_features(X)):
        columns = f" with columns {listing(X.columns)}" if isinstance(X, pd.DataFrame) else ""
        raise InputError(
            f"This prior is for text, but X is a table{columns}. Give the one column that holds "
            "the documents, or a list of strings."
        )
    return documents


@dataclass(frozen=True, eq=False)
class WordEncoding(Encoding):
    """The binary bag of words over a fixed vocabulary."""

    kind = "words"
    vocabulary: Vocabulary

    @property
    def names(self) -> tuple[str, ...]:
        return self.vocabulary.words

    def verify(self) -> None:
        if len(self.vocabulary.position) != len(self.names):
            raise ValueError("its stems do not match its words")

    def accept(self, X: Any) -> Features:
        return accept_documents(X)

    def encode(self, X: Features) -> Matrix:
        return with_intercept(self.vocabulary.presence(Bag.of(X)))
