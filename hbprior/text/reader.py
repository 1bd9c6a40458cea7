"""The reader of text: each document's words and vectors, found once for all the terms."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.features.inputs import as_documents, as_features, as_pandas
from hbprior.features.kinds import TEXT, kind_of
from hbprior.latent.term import Pool, Reader
from hbprior.matrices import inverse_lengths, squared_lengths
from hbprior.messages import InputError, listing
from hbprior.text.boilerplate import shared_runs, without_runs
from hbprior.text.language import check_english
from hbprior.text.sentence_encoder import SentenceEncoder, sentence_encoder
from hbprior.text.vocabulary import ENGLISH, Bag, Lexicon
from hbprior.text.word_vectors import require_vectors, word_vectors
from hbprior.value import Value

_SAME_ENCODER = 0.999  # cosine between two encoders' vectors for one sentence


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
class Encoders(Value):
    """The fingerprints of the word vectors and, if there is one, of the sentence encoder.

    Priors from version 1 files followed only a few of the encoder's settings, and still do.
    With `whole_documents`, the encoder reads all of a document but the pool's `boilerplate`.
    Under priors saved without it, it reads only the start.
    """

    word_vectors: str
    sentence_encoder: str | None = None
    probe: np.ndarray | None = None
    follows_settings: bool = False
    whole_documents: bool = False
    boilerplate: tuple[str, ...] = ()

    @classmethod
    def named(cls, name: str | None) -> "Encoders":
        if name is None:
            return cls(word_vectors().fingerprint)
        name = str(Path(name).resolve()) if Path(name).is_dir() else name
        probe = sentence_encoder(name).fingerprint
        return cls(
            word_vectors().fingerprint, name, probe, follows_settings=True, whole_documents=True
        )

    @property
    def sizes(self) -> list[int]:
        return [word_vectors().size, *([] if self.probe is None else [len(self.probe)])]

    def vectors(self, texts: list[str], bag: Bag) -> tuple[np.ndarray, ...]:
        require_vectors(self.word_vectors)
        sums = bag.presence @ word_vectors().of(bag.words)
        static = sums * inverse_lengths(squared_lengths(sums))
        if self.sentence_encoder is None:
            return (static,)
        if runs := frozenset(self.boilerplate):
            texts = [without_runs(text, runs) for text in texts]
        filled = np.array([bool(text.strip()) for text in texts], dtype=bool)
        encoder = self._open()
        encode = encoder.encode_whole if self.whole_documents else encoder.encode
        return static, encode(texts) * filled[:, None]

    def _open(self) -> SentenceEncoder:
        assert self.probe is not None
        name = os.environ.get("HBPRIOR_ENCODER") or self.sentence_encoder
        remedy = "Set HBPRIOR_ENCODER to that encoder's name or folder, or learn the prior again."
        try:
            encoder = sentence_encoder(str(name), self.follows_settings)
        except InputError as error:
            raise InputError(f"This prior needs its sentence encoder. {error} {remedy}") from error
        fingerprint = encoder.fingerprint
        if fingerprint.shape != self.probe.shape or fingerprint @ self.probe < _SAME_ENCODER:
            raise InputError(
                f"The encoder at {name!r} is not the one that this prior was learned with "
                f"({self.sentence_encoder!r}). {remedy}"
            )
        return encoder


@dataclass(frozen=True, eq=False)
class Text(Reader):
    """Without `encoders`, documents are only bags of words.

    A pool's words are counted over all of it, and its shape is found on `most_anchors` documents.
    """

    explained_at_once = 256
    lexicon: Lexicon = ENGLISH
    encoders: Encoders | None = None
    with_phrases: bool = False
    most_anchors: int = 1500

    def accept(self, X: Any) -> pd.Series:
        return accept_documents(X)

    def read(self, X: Iterable[str]) -> Documents:
        bag = Bag.of(texts := list(X), self.lexicon.words_in)
        vectors = self.encoders.vectors(texts, bag) if self.encoders else ()
        phrases = Bag.of(texts if self.with_phrases else [""] * len(texts), self.lexicon.phrases_in)
        return Documents(bag, vectors, phrases)

    def adapt(self, X: Iterable[str]) -> "Text":
        if not (self.encoders and self.encoders.whole_documents):
            return self
        return replace(self, encoders=replace(self.encoders, boilerplate=shared_runs(X)))

    def pool(self, X: Iterable[str]) -> Pool:
        distinct = sorted({text for text in X if text.strip()})  # so row order cannot matter
        sample = np.sort(np.random.default_rng(0).permutation(len(distinct))[: self.most_anchors])
        anchors = self.read(distinct[position] for position in sample)
        if self.encoders and not self.encoders.sentence_encoder:
            check_english(anchors.bag)
        is_whole = len(sample) == len(distinct)
        bag = anchors.bag if is_whole else Bag.of(distinct, self.lexicon.words_in)
        return Pool(len(distinct), bag, anchors)

    def specimen(self) -> Documents:
        sizes = self.encoders.sizes if self.encoders else []
        bag = Bag.of(["word"], self.lexicon.words_in)
        return Documents(bag, tuple(np.ones((1, size)) for size in sizes), bag)

    @property
    def facts(self) -> dict[str, Any]:
        if self.encoders is None:
            return {}
        return {"encoder": self.encoders.sentence_encoder or "static word vectors"}


def accept_documents(X: Any) -> pd.Series:
    if isinstance(X := as_pandas(X), pd.DataFrame) and X.shape[1] == 1:
        return as_documents(X.iloc[:, 0], X.columns[0])
    if kind_of(documents := as_features(X)) != TEXT:
        columns = f" with columns {listing(X.columns)}" if isinstance(X, pd.DataFrame) else ""
        raise InputError(
            f"This prior is for text, but X is a table{columns}. Give the one column that holds "
            "the documents, or a list of strings. Embeddings go to generic_prior(), as an array."
        )
    return documents
