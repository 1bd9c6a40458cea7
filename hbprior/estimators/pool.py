"""The documents that a classifier adapted its own prior to, kept so that it can adapt again."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Pool:
    """`texts` is the bytes of a JSON list, and `y` is -1 where a document has no label."""

    kind: ClassVar[str] = "pool"
    texts: np.ndarray
    y: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, documents: Iterable[str], y: np.ndarray, weight: np.ndarray) -> "Pool":
        return cls(np.frombuffer(json.dumps(list(documents)).encode(), np.uint8), y, weight)

    @property
    def documents(self) -> pd.Series:
        return pd.Series(json.loads(self.texts.tobytes()), dtype=object)

    def extended(self, documents: Iterable[str], y: np.ndarray, weight: np.ndarray) -> "Pool":
        texts = [*self.documents, *documents]
        return Pool.of(texts, np.append(self.y, y), np.append(self.weight, weight))
