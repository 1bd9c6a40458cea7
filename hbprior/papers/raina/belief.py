"""The belief N(0, qΣ) that `PairCovariance` learns, and how it builds Σ for a new task."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hbprior.latent.belief import Belief
from hbprior.latent.covariance import LowRank
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.layout import Layout
from hbprior.latent.term import Details
from hbprior.learning.related import related_words
from hbprior.messages import InputError
from hbprior.papers.raina import wordnet
from hbprior.papers.raina.cooccurrence import (
    HALF_WEIGHT_POOL,
    Cooccurrence,
    blend,
    most_frequent,
)
from hbprior.papers.raina.features import (
    DOCUMENTS_FOR_LOGS,
    SYNONYMS,
    PairFeatures,
    linguistic,
    projected_root,
    table_2,
    toward_isotropic,
)
from hbprior.text.vocabulary import Vocabulary
from hbprior.text.word_vectors import require_vectors
from hbprior.text.words import Words
from hbprior.value import Value

INTERCEPT_VARIANCE = 1.0


def levelled_root(features: PairFeatures, psi: np.ndarray) -> np.ndarray:
    """A root of Σ, scaled so that a typical document's logit has variance 1.

    Pools differ in size and in the length of their documents, and one q must serve them all.
    """
    root = projected_root(features.matrix(psi))
    together = features.matrix(np.char.endswith(features.names, ": frequency"))
    return root / np.sqrt(max(np.vdot(root, together @ root), 1e-12))


@dataclass(frozen=True, eq=False)
class PairSource(Value):
    """All that it takes to choose a pool's vocabulary, and to build Table 2 for it."""

    counts: Cooccurrence
    vocabulary_size: int
    word_vectors: str
    half_weight_pool: int = HALF_WEIGHT_POOL
    documents_for_logs: int = DOCUMENTS_FOR_LOGS

    def features(
        self, layout: Layout, X: Any, with_wordnet: bool
    ) -> tuple[Vocabulary, PairFeatures]:
        reader: Any = layout.reader
        bag = reader.read(X).bag
        seen = Vocabulary.of(bag, reader.lexicon)
        commonest = seen.select(most_frequent(seen.presence(bag), self.vocabulary_size))
        if not len(vocabulary := self.counts.filled_up(commonest, self.vocabulary_size)):
            raise InputError(
                "Neither these documents nor the old ones repeat a word. Give more text."
            )
        require_vectors(self.word_vectors)
        if with_wordnet and not wordnet.is_installed():
            raise InputError(
                "This prior was learned with WordNet, and needs it to adapt to a new task. "
                + wordnet.HOW_TO_INSTALL
            )
        source, pool = self.counts.among(vocabulary), vocabulary.presence(bag)
        together = blend(source, pool, self.half_weight_pool)
        extra = linguistic(vocabulary.words, with_wordnet)
        return vocabulary, table_2(together, extra, self.documents_for_logs)


@dataclass(frozen=True, eq=False)
class ScaledCovariance(Belief):
    """Σ = `root` · `root`ᵀ, and q is `scales` at the label counts `sizes`.

    With a `source`, Σ is built anew for each pool. Without one the vocabulary is fixed.
    `isotropic_share` is how far Σ has been moved toward a multiple of the identity.
    """

    psi: dict[str, float]
    root: np.ndarray
    sizes: np.ndarray
    scales: np.ndarray
    source: PairSource | None = None
    intercept_variance: float = INTERCEPT_VARIANCE
    isotropic_share: float = 0.0

    def mixture(self, layout: Layout, counts: np.ndarray) -> Mixture:
        log_q = np.interp(np.log(max(counts.sum(), 1)), np.log(self.sizes), np.log(self.scales))
        factor = np.zeros((layout.width, self.root.shape[1]))
        factor[layout.is_slope] = np.exp(log_q / 2) * self.root
        covariance = LowRank(factor, layout.filled(0, self.intercept_variance))
        return Mixture.of(Gaussian(np.zeros(layout.width), covariance))

    def adapts(self, layout: Layout) -> bool:
        return self.source is not None

    def adapt(self, layout: Layout, X: Any) -> tuple[Layout, Belief]:
        assert self.source is not None
        vocabulary, features = self.source.features(layout, X, f"pair: {SYNONYMS}" in self.psi)
        if not any(name.startswith("pair") for name in self.psi):
            features = features.diagonal_only()
        psi = np.array([self.psi.get(name, 0.0) for name in features.names])
        adapted = replace(layout.with_term(Words(vocabulary)), pool_size=len(X))
        root = toward_isotropic(levelled_root(features, psi), self.isotropic_share)
        return adapted, replace(self, root=root)

    def details(self, layout: Layout, classes: tuple[Any, ...]) -> Details:
        facts: dict[str, Any] = {"features": len(self.root), "rank": self.root.shape[1]}
        facts |= {"isotropic_share": self.isotropic_share} if self.isotropic_share else {}
        tables = {
            "psi": pd.DataFrame({"feature": list(self.psi), "psi": list(self.psi.values())}),
            "scale": pd.DataFrame({"labels": self.sizes, "q": self.scales}),
        }
        tables |= related_words(layout.feature_names, self.root)
        return Details(facts | {"unlabelled_rows": layout.pool_size}, tables)
