"""Free text beside a table's other columns: its vectors' principal components, and its words."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.latent.term import Rows, Term
from hbprior.matrices import selection
from hbprior.text.pooled_words import tf_idf
from hbprior.text.reader import Documents, Encoders, Text
from hbprior.text.vocabulary import Bag

_MOST_AXES, _ROWS_FOR_AXES = 12, 5000


def read_column(frame: pd.DataFrame, column: str, reader: Text) -> Documents:
    """A gap, or a column that is absent, is an empty document."""
    cells = frame[column].astype(object) if column in frame else pd.Series("", frame.index)
    return reader.read(cells.where(cells.notna(), "").map(str))


@dataclass(frozen=True, eq=False)
class PrincipalComponents(Term):
    """The old documents' main `axes` in the word vectors. An empty document is the average."""

    column: str
    reader: Text
    centre: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame, column: str) -> "PrincipalComponents":
        reader = Text(encoders=Encoders.named(None))
        [vectors] = read_column(frame[:: 1 + len(frame) // _ROWS_FOR_AXES], column, reader).vectors
        vectors = vectors[vectors.any(axis=1)]
        centre = vectors.sum(axis=0) / max(len(vectors), 1)
        _, sizes, axes = np.linalg.svd(np.vstack([vectors, centre]) - centre, full_matrices=False)
        kept = np.flatnonzero(sizes[:_MOST_AXES] > 1e-4)
        # The first axis gets the spread of a standardised number, and the others their share of it.
        return cls(
            column, reader, centre, axes[kept].T * np.sqrt(len(vectors)) / max(sizes[0], 1e-4)
        )

    @property
    def name(self) -> str:
        return f"meanings of {self.column}"

    @property
    def names(self) -> list[str]:
        return [f"{self.column}: meaning {k + 1}" for k in range(self.axes.shape[1])]

    @property
    def sources(self) -> list[str]:
        return [self.column] * self.axes.shape[1]

    def encode(self, rows: Rows) -> np.ndarray:
        [vectors] = read_column(rows.read, self.column, self.reader).vectors
        return (vectors - self.centre) @ self.axes * vectors.any(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class ColumnWords(Term):
    """The score of the `phrases`' TF-IDF over all the old tasks, divided by `scale`.

    `by_fold` is (folds, phrases, scores): the weights without each fold of those tasks.
    """

    needs_labels = True
    column: str
    reader: Text
    phrases: tuple[str, ...]
    idf: np.ndarray
    by_fold: np.ndarray
    scale: np.ndarray

    @property
    def name(self) -> str:
        return f"words of {self.column}"

    @property
    def names(self) -> list[str]:
        numbers = [""] if len(self.scale) == 1 else [f" {k + 1}" for k in range(len(self.scale))]
        return [f"{self.column}: shared words{number}" for number in numbers]

    @property
    def sources(self) -> list[str]:
        return [self.column] * len(self.scale)

    def units(self) -> tuple[np.ndarray, np.ndarray]:
        return 0 * self.scale, self.scale

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.phrases, dtype=object)

    def features(self, bag: Bag) -> sparse.csr_array:
        known = selection(self._index.get_indexer(bag.words), len(self.phrases))
        return tf_idf(bag.presence @ known, self.idf)

    def encode(self, rows: Rows) -> np.ndarray:
        bag = read_column(rows.read, self.column, self.reader).phrases
        return self.features(bag) @ self.by_fold.mean(axis=0) / self.scale

    def held_out(self, fold: int) -> "ColumnWords":
        return replace(self, by_fold=self.by_fold[[fold]]) if len(self.by_fold) > 1 else self

    def anonymised(self) -> "ColumnWords":
        """With only the folds' mean, since one of them may hold a single row with a phrase."""
        if len(self.by_fold) == 1:
            return self
        return replace(self, by_fold=self.by_fold.mean(axis=0, keepdims=True))
