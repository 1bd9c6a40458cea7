"""Sentence encoders from Hugging Face or a folder, run by ONNX Runtime where it can."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hbprior.messages import InputError, MissingExtraError, listing, track, warn
from hbprior.text.encoder_files import find, find_network
from hbprior.text.encoder_settings import (
    EncoderSettings,
    first_release_settings,
    own_settings,
    unit,
)
from hbprior.text.passages import passages_of
from hbprior.text.tokenizer import open_tokenizer

_PROBE = "A rocket carried the crew to the moon, and the bank declined my card."
_BATCH = 16
_REMEMBERED = 100_000
_CHARACTERS_PER_TOKEN = 16  # generous: text past this cannot survive truncation


class Network(NamedTuple):
    """`run` reads `max_tokens` of each text, and `count` is how many it would need for one."""

    run: Callable[[list[str]], np.ndarray]
    count: Callable[[str], int]
    max_tokens: int

    def passages(self, text: str) -> list[str]:
        longest = self.max_tokens * _CHARACTERS_PER_TOKEN
        return passages_of(text, lambda part: self.count(part) <= self.max_tokens, longest)


class SentenceEncoder:
    """Maps documents to unit vectors, and remembers those it has seen."""

    def __init__(self, name: str, follows_settings: bool = True) -> None:
        if not find_spec("onnxruntime"):
            raise MissingExtraError.of("encoder", f"The encoder {name!r}")
        try:
            self._network = _open(name, follows_settings)
            # What it computes, not its bytes: two exports of one model are the same encoder.
            self.fingerprint = self._run([_PROBE])[0]
        except (InputError, MissingExtraError):
            raise
        except Exception as error:  # these libraries raise bare Exceptions
            raise InputError(
                f"The encoder {name!r} could not be opened ({error}). Download it again."
            ) from error
        self.remembered: dict[str, np.ndarray] = {}

    def encode_whole(self, documents: Sequence[str]) -> np.ndarray:
        """The direction of the mean of each document's passages, weighted by their length."""
        cut = [self._network.passages(text) for text in documents]
        passages = [part for parts in cut for part in parts]
        lengths = np.array([max(len(passage), 1) for passage in passages])
        firsts = np.cumsum([0, *map(len, cut)])[:-1]
        return unit(np.add.reduceat(self.encode(passages) * lengths[:, None], firsts))

    def encode(self, documents: Sequence[str]) -> np.ndarray:
        """As the encoder's makers do: what lies past its length is dropped."""
        if len(self.remembered) > _REMEMBERED:
            self.remembered = {}
        known = self.remembered
        unseen = sorted(set(documents) - known.keys(), key=lambda text: (len(text), text))
        starts = range(0, len(unseen), _BATCH)
        for start in track(starts, "Encoding sentences", len(starts)):
            batch = unseen[start : start + _BATCH]
            known.update(zip(batch, self._run(batch), strict=True))
        vectors = np.array([known[text] for text in documents], dtype=float)
        return vectors.reshape(len(documents), len(self.fingerprint))

    def _run(self, documents: list[str]) -> np.ndarray:
        return self._network.run(documents).astype(np.float32)


def sentence_encoder(name: str, follows_settings: bool = True) -> SentenceEncoder:
    # A forked worker lacks the threads of its parent's session.
    return _opened(name, follows_settings, os.getpid())


@lru_cache(maxsize=2)
def _opened(name: str, follows_settings: bool, process: int) -> SentenceEncoder:
    return SentenceEncoder(name, follows_settings)


def _open(name: str, follows_settings: bool) -> Network:
    tokenizer = find(name, "tokenizer.json")
    if not tokenizer or not (network := find_network(name)):
        if not find(name, "modules.json"):
            raise InputError(
                f"The encoder {name!r} was not found. Give a Hugging Face name that can be "
                "downloaded from here, or a folder that holds tokenizer.json and model.onnx."
            )
        return _in_sentence_transformers(name)
    settings = own_settings(name) if follows_settings else first_release_settings(name)
    if settings.unfollowed:
        warn(
            f"The encoder {name!r} asks for {listing(settings.unfollowed)}, which is not "
            "followed with its ONNX file, so its vectors differ from its makers'. Use a copy "
            "without that file, and the extra 'sentence-transformers'."
        )
    return _in_onnx(tokenizer, network, settings)


def _in_onnx(tokenizer_file: Path, network: Path, settings: EncoderSettings) -> Network:
    import onnxruntime

    tokenizer = open_tokenizer(tokenizer_file, settings.max_tokens)
    uncut = open_tokenizer(tokenizer_file)
    session = onnxruntime.InferenceSession(str(network))

    def prepared(text: str) -> str:
        text = settings.prompt + text[: settings.max_tokens * _CHARACTERS_PER_TOKEN]
        return text.lower() if settings.lower_case else text

    def tokens_of(documents: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in tokenizer.encode_batch([*map(prepared, documents)])]

    def count(text: str) -> int:
        return len(uncut.encode_batch([prepared(text)])[0].ids)

    # The prompt alone ends in a closing token, which is not part of it.
    skipped = 0 if settings.pools_prompt or not settings.prompt else len(tokens_of([""])[0]) - 1

    def run(documents: list[str]) -> np.ndarray:
        lengths = np.array([*map(len, encoded := tokens_of(documents))])
        mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
        ids = np.zeros_like(mask)
        ids[mask == 1] = np.concatenate(encoded)
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        given["position_ids"] = np.indices(ids.shape, np.int64)[1]
        inputs = {entry.name: given[entry.name] for entry in session.get_inputs()}
        tokens = session.run(None, inputs)[0]
        return settings.pooled(tokens, mask * (np.arange(mask.shape[1]) >= skipped))

    return Network(run, count, settings.max_tokens)


def _in_sentence_transformers(name: str) -> Network:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        what = f"The encoder {name!r} has no ONNX file, so it"
        raise MissingExtraError.of("sentence-transformers", what) from error

    model = SentenceTransformer(name, device="cpu")
    prompt = model.prompts.get(model.default_prompt_name, "")
    return Network(
        lambda texts: model.encode(texts, normalize_embeddings=True, show_progress_bar=False),
        lambda text: len(model.tokenizer.encode(prompt + text, verbose=False)),
        model.max_seq_length,
    )
