"""The kinds of X, and all that the rest of hbprior needs to know of each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hbprior.latent.layout import Layout
from hbprior.latent.rows import Features
from hbprior.matrices import Matrix
from hbprior.text.vocabulary import ENGLISH


@dataclass(frozen=True)
class Kind:
    """`remedy` says how to give X as this kind. With `has_pool`, priors adapt to a task's rows."""

    name: str
    remedy: str
    has_pool: bool

    def identities(self, X: Features) -> pd.Series | None:
        """A key for each row, if rows with the same key must be one and the same example."""
        return None

    def order(self, X: Features) -> np.ndarray:
        """An order of the rows in which what is sampled from them is the same for every file."""
        return np.arange(X.shape[0])

    def column(self, X: Any) -> str | None:
        """The name of the one column that X was, if it can only be one."""
        return None

    def usual_features(self, X: Features, seen: Features, learned: Layout) -> Matrix:
        """X as anyone would encode it for a linear model, with no help from unseen rows."""
        plain = (term for term in learned.terms if not term.needs_labels)
        plain_layout = Layout(learned.reader, tuple(plain))
        return plain_layout.encode(X)[:, plain_layout.is_feature]


@dataclass(frozen=True)
class _Text(Kind):
    def identities(self, X: Features) -> pd.Series:
        return pd.Series(X, dtype=object).str.strip()

    def order(self, X: Features) -> np.ndarray:
        return np.argsort(np.asarray(X), kind="stable")

    def column(self, X: Any) -> str:
        return "text" if X.name is None else str(X.name)

    def usual_features(self, X: Features, seen: Features, learned: Layout) -> Matrix:
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectoriser = TfidfVectorizer(analyzer=ENGLISH.words_in, sublinear_tf=True).fit(seen)
        return sparse.csr_array(vectoriser.transform(X))


TABLE = Kind("a table", "Give columns of features", has_pool=False)
TEXT: Kind = _Text("text", "Name the column of documents (--text)", has_pool=True)


def kind_of(X: Features) -> Kind:
    return TEXT if isinstance(X, pd.Series) else TABLE
