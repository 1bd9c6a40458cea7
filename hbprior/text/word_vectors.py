"""WordLlama's static vectors, read straight from its installed files.

Importing that package would reconfigure the root logger, and its loader may use the network.
"""

import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import numpy as np
from safetensors.numpy import load
from scipy import sparse

from hbprior.messages import InputError
from hbprior.text.tokenizer import open_tokenizer


class WordVectors:
    def __init__(self) -> None:
        package = find_spec("wordllama")
        if package is None or package.origin is None:
            raise InputError("The word vectors are missing. Install them: pip install wordllama")
        folder = Path(package.origin).parent
        weights = (folder / "weights" / "l2_supercat_256.safetensors").read_bytes()
        self.fingerprint = hashlib.sha256(weights).hexdigest()[:16]
        self._tokens = load(weights)["embedding.weight"].astype(np.float32)
        self._tokenizer = open_tokenizer(folder / "tokenizers/l2_supercat_tokenizer_config.json")

    @property
    def size(self) -> int:
        return self._tokens.shape[1]

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        encoded = self._tokenizer.encode_batch(list(words), add_special_tokens=False)
        return [encoding.ids for encoding in encoded]

    def of(self, words: Sequence[str]) -> np.ndarray:
        """The sum of each word's subword vectors. Words that say more have longer vectors."""
        ids = self.pieces(words)
        tokens = np.fromiter(chain.from_iterable(ids), dtype=np.int32)
        parts = np.ones(len(tokens), np.float32), tokens, np.cumsum([0, *map(len, ids)])
        return sparse.csr_array(parts, shape=(len(ids), len(self._tokens))) @ self._tokens


@cache
def word_vectors() -> WordVectors:
    return WordVectors()


def require_vectors(fingerprint: str) -> None:
    if word_vectors().fingerprint != fingerprint:
        raise InputError(
            "This prior was learned with other word vectors than those installed. Install the "
            "wordllama release that it was learned with, or learn it again."
        )
