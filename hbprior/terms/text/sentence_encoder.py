"""Sentence encoders from Hugging Face or a folder, run by ONNX Runtime."""

import json
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from hbprior.messages import InputError, MissingExtraError, logger, track
from hbprior.terms.text.tokenizer import open_tokenizer

_PROBE = "A rocket carried the crew to the moon, and the bank declined my card."
_BATCH = 16
_REMEMBERED = 100_000
_CHARACTERS_PER_TOKEN = 16  # generous: text past this cannot survive truncation

# For when a model's own repository offers no ONNX file.
_ONNX_EXPORTS = {"sentence-transformers/all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}


class SentenceEncoder:
    """Maps documents to unit vectors, and remembers those it has seen."""

    def __init__(self, name: str) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise MissingExtraError.of("encoder", f"The encoder {name!r}") from error

        tokenizer = _find(name, "tokenizer.json")
        network = tokenizer and _find_network(name)
        if not tokenizer or not network:
            raise InputError(
                f"The encoder {name!r} was not found. Give a Hugging Face name that can be "
                "downloaded from here, or a folder that holds tokenizer.json and model.onnx."
            )
        self._max_tokens = _settings(name, "sentence_bert_config.json").get("max_seq_length", 256)
        self._first_token = _settings(name, "1_Pooling/config.json").get("pooling_mode_cls_token")
        try:
            self._tokenizer = open_tokenizer(tokenizer, self._max_tokens)
            self._session = onnxruntime.InferenceSession(str(network))
        except Exception as error:  # both libraries raise bare Exceptions
            raise InputError(
                f"The encoder {name!r} could not be opened ({error}). Download it again."
            ) from error
        self.remembered: dict[str, np.ndarray] = {}
        # What it computes, not its bytes: two exports of one model are the same encoder.
        self.fingerprint = self._run([_PROBE])[0]

    def encode(self, documents: Sequence[str]) -> np.ndarray:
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
        longest = self._max_tokens * _CHARACTERS_PER_TOKEN
        encoded = self._tokenizer.encode_batch([text[:longest] for text in documents])
        lengths = np.array([len(each.ids) for each in encoded])
        mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
        ids = np.zeros_like(mask)
        ids[mask == 1] = np.concatenate([each.ids for each in encoded])
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        wanted = {each.name: given[each.name] for each in self._session.get_inputs()}
        tokens = self._session.run(None, wanted)[0]
        pooled = tokens[:, 0] if self._first_token else np.einsum("dtk,dt->dk", tokens, mask)
        return (pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).astype(np.float32)


def sentence_encoder(name: str) -> SentenceEncoder:
    return _opened(name, os.getpid())  # a forked worker lacks the threads of its parent's session


@lru_cache(maxsize=2)
def _opened(name: str, process: int) -> SentenceEncoder:
    return SentenceEncoder(name)


def _find_network(name: str) -> Path | None:
    network = _find(name, "onnx/model.onnx") or _find(name, "model.onnx")
    if network is None and name in _ONNX_EXPORTS:
        logger.info("Using the ONNX export of %s from %s.", name, _ONNX_EXPORTS[name])
        return _find(_ONNX_EXPORTS[name], "onnx/model.onnx")
    return network


def _find(name: str, file: str) -> Path | None:
    if Path(name).is_dir():
        return path if (path := Path(name, file)).is_file() else None

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except Exception:  # absent, refused, offline or misnamed: the remedy is the same
        return None


def _settings(name: str, file: str) -> dict:
    path = _find(name, file)
    return json.loads(path.read_bytes()) if path else {}
