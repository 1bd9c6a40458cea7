"""The prior N(0, qΣ) that `PairCovariance` learns, and how it builds Σ for a new task."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hbprior.estimators.prior import Prior
from hbprior.messages import InputError
from hbprior.methods.pair_covariance import wordnet
from hbprior.methods.pair_covariance.cooccurrence import Cooccurrence, blend, most_frequent
from hbprior.methods.pair_covariance.features import SYNONYMS, PairFeatures, linguistic, table_2
from hbprior.methods.pair_covariance.joint_problem import projected_root
from hbprior.methods.pair_covariance.scale import INTERCEPT_VARIANCE
from hbprior.methods.related import related_words
from hbprior.model.covariance import LowRank
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.rules import PlugIn, Rule
from hbprior.terms.text.vocabulary import Bag, Vocabulary, WordEncoding
from hbprior.terms.text.word_vectors import require_vectors


def scaled_gaussian(root: np.ndarray, q: float) -> Gaussian:
    only_intercept = np.append(np.zeros(len(root)), INTERCEPT_VARIANCE)
    factor = np.pad(np.sqrt(q) * root, ((0, 1), (0, 0)))
    return Gaussian(np.zeros(len(root) + 1), LowRank(factor, only_intercept))


def levelled_root(features: PairFeatures, psi: np.ndarray) -> np.ndarray:
    """A root of Σ, scaled so that a typical document's logit has variance 1.

    Pools differ in size and in the length of their documents, and one q must serve them all.
    """
    root = projected_root(features.matrix(psi))
    together = features.matrix(np.char.endswith(features.names, ": frequency"))
    return root / np.sqrt(max(np.vdot(root, together @ root), 1e-12))


@dataclass(frozen=True, eq=False, repr=False)
class PairPrior(Prior):
    """Σ = `root` · `root`ᵀ, and q is `scales` at the label counts `sizes`.

    A prior with a `source` builds Σ anew for each pool. Without one its vocabulary is fixed.
    """

    kind = "pair-prior"
    psi: dict[str, float]
    root: np.ndarray
    sizes: np.ndarray
    scales: np.ndarray
    source: Cooccurrence | None = None
    vocabulary_size: int = 0
    vectors: str = ""
    pool_size: int = 0

    def _scale(self, n_labels: float) -> float:
        logs = np.log(max(n_labels, 1)), np.log(self.sizes), np.log(self.scales)
        return float(np.exp(np.interp(*logs)))

    def _mixture(self, counts: np.ndarray) -> Mixture:
        return Mixture.of(scaled_gaussian(self.root, self._scale(counts.sum())))

    def _rule(self, counts: np.ndarray) -> Rule:
        return PlugIn()

    @property
    def _awaits_pool(self) -> bool:
        return self.source is not None and not self.pool_size

    def adapt(self, X: Any) -> "PairPrior":
        if self.source is None:
            return self
        bag = Bag.of(self.encoding.accept(X))
        every = Vocabulary.of(bag)
        commonest = every.select(most_frequent(every.presence(bag), self.vocabulary_size))
        vocabulary = self.source.filled_up(commonest, self.vocabulary_size)
        if not len(vocabulary):
            raise InputError(
                "Neither these documents nor the old ones repeat a word. Give more text."
            )
        together = blend(self.source.among(vocabulary), vocabulary.presence(bag))
        features = table_2(together, self._linguistic(vocabulary))
        if not any(name.startswith("pair") for name in self.psi):
            features = features.diagonal_only()
        root = levelled_root(
            features, np.array([self.psi.get(name, 0.0) for name in features.names])
        )
        encoding = WordEncoding(vocabulary)
        return replace(self, encoding=encoding, root=root, pool_size=bag.presence.shape[0])

    def _linguistic(self, vocabulary: Vocabulary) -> dict[str, np.ndarray]:
        require_vectors(self.vectors)
        needs_wordnet = f"pair: {SYNONYMS}" in self.psi
        if needs_wordnet and not wordnet.is_installed():
            raise InputError(
                "This prior was learned with WordNet, and needs it to adapt to a new task. "
                + wordnet.HOW_TO_INSTALL
            )
        return linguistic(vocabulary.words, needs_wordnet)

    def _details(self) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
        facts = {"features": len(self.root), "rank": self.root.shape[1]}
        tables = {
            "psi": pd.DataFrame({"feature": list(self.psi), "psi": list(self.psi.values())}),
            "scale": pd.DataFrame({"labels": self.sizes, "q": self.scales}),
        }
        return facts | {"unlabelled_rows": self.pool_size}, tables | related_words(
            self.encoding.names, self.root
        )
