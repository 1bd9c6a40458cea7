"""Views of a document that need no labels: its words, and its vectors."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from hbprior.messages import InputError
from hbprior.model.covariance import scale_columns, squared_lengths
from hbprior.terms.text.sentence_encoder import SentenceEncoder, sentence_encoder
from hbprior.terms.text.vocabulary import STOP_WORDS, Bag, Vocabulary, phrases_in, stem
from hbprior.terms.text.word_vectors import require_vectors, word_vectors

_STOP_WEIGHT = 0.3
_SAME_ENCODER = 0.999  # cosine between two encoders' vectors for one sentence


def inverse_lengths(squared: np.ndarray) -> np.ndarray:
    """What scales each row to unit length, as a column. A row of zeros stays so."""
    return np.where(squared > 1e-12, squared, np.inf)[:, None] ** -0.5


def unit(rows: np.ndarray) -> np.ndarray:
    return rows * inverse_lengths(squared_lengths(rows))


def recentred(view: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row about the centre, and the factor that gives it unit length: 0 if it was empty."""
    moved = view - centre
    return moved, inverse_lengths(squared_lengths(moved) * view.any(axis=1))


class Documents(NamedTuple):
    """Bags of words, and unit vectors: the static ones, then the sentence encoder's if any.

    Only shared labels need `phrases`.
    """

    bag: Bag
    vectors: tuple[np.ndarray, ...]
    phrases: Bag

    def take(self, rows: np.ndarray) -> "Documents":
        vectors = tuple(view[rows] for view in self.vectors)
        return Documents(self.bag.take(rows), vectors, self.phrases.take(rows))


@dataclass(frozen=True, eq=False)
class Encoders:
    """The fingerprints of the word vectors and, if there is one, of the sentence encoder."""

    kind: ClassVar[str] = "encoders"
    word_vectors: str
    sentence_encoder: str | None = None
    probe: np.ndarray | None = None

    @classmethod
    def named(cls, name: str | None) -> "Encoders":
        if name is None:
            return cls(word_vectors().fingerprint)
        name = str(Path(name).resolve()) if Path(name).is_dir() else name
        return cls(word_vectors().fingerprint, name, sentence_encoder(name).fingerprint)

    @property
    def sizes(self) -> list[int]:
        return [word_vectors().size, *([] if self.probe is None else [len(self.probe)])]

    def read(self, documents: Iterable[str], with_phrases: bool = False) -> Documents:
        require_vectors(self.word_vectors)
        bag = Bag.of(texts := list(documents))
        vectors = [unit(bag.presence @ word_vectors().of(bag.words))]
        if self.sentence_encoder is not None:
            filled = np.array([bool(text.strip()) for text in texts], dtype=bool)
            vectors.append(self._open().encode(texts) * filled[:, None])
        phrases = Bag.of(texts if with_phrases else [""] * len(texts), phrases_in)
        return Documents(bag, tuple(vectors), phrases)

    def _open(self) -> SentenceEncoder:
        assert self.probe is not None
        name = os.environ.get("HBPRIOR_ENCODER") or self.sentence_encoder
        remedy = "Set HBPRIOR_ENCODER to that encoder's name or folder, or learn the prior again."
        try:
            encoder = sentence_encoder(str(name))
        except InputError as error:
            raise InputError(f"This prior needs its sentence encoder. {error} {remedy}") from error
        found = encoder.fingerprint
        if found.shape != self.probe.shape or found @ self.probe < _SAME_ENCODER:
            raise InputError(
                f"The encoder at {name!r} is not the one that this prior was learned with "
                f"({self.sentence_encoder!r}). {remedy}"
            )
        return encoder


@dataclass(frozen=True, eq=False)
class TfIdf:
    """Binary TF-IDF over stems. Unknown words count toward a row's unit length."""

    kind: ClassVar[str] = "tf-idf"
    vocabulary: Vocabulary
    weights: np.ndarray
    unknown_weight: float

    @classmethod
    def of(cls, bag: Bag) -> "TfIdf":
        vocabulary = Vocabulary.of(bag, stop_words=frozenset())
        unknown = 1 + np.log1p(bag.presence.shape[0])
        weights = unknown - np.log1p(vocabulary.presence(bag).sum(axis=0))
        return cls(
            vocabulary, weights * np.where(is_stop(vocabulary), _STOP_WEIGHT, 1), float(unknown)
        )

    def rows(self, bag: Bag) -> sparse.csr_array:
        weighted = scale_columns(self.vocabulary.presence(bag), self.weights)
        unknown = self.vocabulary.find(map(stem, bag.words)) < 0
        unknown &= np.array([word not in STOP_WORDS for word in bag.words], dtype=bool)
        squared = squared_lengths(weighted) + self.unknown_weight**2 * (bag.presence @ unknown)
        return sparse.csr_array(weighted * inverse_lengths(squared))


def is_stop(vocabulary: Vocabulary) -> np.ndarray:
    return np.array([word in STOP_WORDS for word in vocabulary.words], dtype=bool)
