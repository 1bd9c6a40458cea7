"""The prior that `Blocks` learns: a few numbers, until it meets a pool."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hbprior.estimators.prior import Prior
from hbprior.methods.blocks.attribution import contributions
from hbprior.methods.blocks.encoding import OLD_TASKS, PoolEncoding
from hbprior.methods.blocks.geometry import FILTERS
from hbprior.methods.related import related_words
from hbprior.model.covariance import Matrix, as_dense
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.rules import PlugIn, Rule
from hbprior.terms.inputs import Features

_FEW_UNLABELLED = 20
_SHOWN_SIZES = 2, 10, 50
_SHOWN_WORDS = 15


def context(counts: np.ndarray, pool_size: int) -> np.ndarray:
    """What ψ may depend on: the number of labels, their imbalance, and a lack of other text."""
    typical = max(counts.mean(), 0.5)
    imbalance = counts.std() / typical if counts.sum() > 2 else 0
    scarcity = _FEW_UNLABELLED / (_FEW_UNLABELLED + max(pool_size - counts.sum(), 0))
    return np.array([1, np.log(typical / 5) / 2, imbalance, scarcity])


def gates(blocks: Sequence[str], context: np.ndarray) -> np.ndarray:
    """Factors on ψ. The shape of a pool that holds little but the labelled rows is only noise."""
    return np.array([(1 - context[-1]) ** 2 if name in FILTERS else 1 for name in blocks])


@dataclass(frozen=True, eq=False, repr=False)
class BlockPrior(Prior):
    """Each block's log ψ, and the log calibration, are linear in the `context`.

    That is held within `context_range`, which the old tasks covered. The old tasks' logit enters
    predictions with the mean coefficient `trust`.
    """

    kind = "block-prior"
    encoding: PoolEncoding
    log_psi: np.ndarray
    log_calibration: np.ndarray
    trust: float
    context_range: np.ndarray

    def _context(self, counts: np.ndarray) -> np.ndarray:
        return context(counts, self.encoding.pool_size).clip(*self.context_range)

    def _psi(self, counts: np.ndarray) -> np.ndarray:
        open_by = gates(self.encoding.block_names, context(counts, self.encoding.pool_size))
        return open_by * np.exp(self.log_psi @ self._context(counts))

    def _calibration(self, counts: np.ndarray) -> float:
        return float(np.exp(self.log_calibration @ self._context(counts)))

    def _mixture(self, counts: np.ndarray) -> Mixture:
        carried = np.array(self.encoding.block_names) == OLD_TASKS
        mean, block_of = carried * self.trust / self._calibration(counts), self.encoding.block_of
        return Mixture.of(Gaussian.diagonal(self._psi(counts)[block_of], mean[block_of]))

    def _rule(self, counts: np.ndarray) -> Rule:
        return PlugIn(self._calibration(counts))

    @property
    def _awaits_pool(self) -> bool:
        return not self.encoding.pool_size

    def adapt(self, X: Any) -> "BlockPrior":
        old = self.encoding
        return replace(
            self, encoding=PoolEncoding.of(old.encoders, list(old.accept(X)), old.pooled)
        )

    def _contributions(self, X: Features, weights: np.ndarray) -> tuple[Matrix, Sequence[str]]:
        return contributions(self.encoding, self.encoding.read(X), weights)

    def _details(self) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
        encoding = self.encoding
        facts = {
            "encoder": encoding.encoders.sentence_encoder or "static word vectors",
            "unlabelled_rows": encoding.pool_size,
        }
        # Until there is a pool, show ψ as it will be for a large one.
        sized = replace(self, encoding=replace(encoding, pool_size=encoding.pool_size or 10**6))
        psi = {f"with {size} labels": sized._psi(np.full(2, size / 2)) for size in _SHOWN_SIZES}
        tables = {"psi": pd.DataFrame({"block": encoding.block_names, **psi})}
        if encoding.pooled:
            tables["old_tasks_words"] = self._strongest_old_words()
        if encoding.pool_size:
            covariance = self._mixture(np.full(2, 5)).components[0].covariance
            root = covariance.whiten(encoding.encode(encoding.common_words))[:, :-1]
            used = np.unique(root.nonzero()[1])
            tables |= related_words(encoding.common_words, as_dense(root[:, used]))
        return facts, tables

    def _strongest_old_words(self) -> pd.DataFrame:
        assert self.encoding.pooled
        weights, words = self.encoding.pooled.on_phrases, self.encoding.pooled.phrases
        order, (no, yes) = np.argsort(weights, kind="stable"), self.schema.classes
        ends = {f"toward {no}": order[:_SHOWN_WORDS], f"toward {yes}": order[::-1][:_SHOWN_WORDS]}
        return pd.DataFrame({name: [words[each] for each in end] for name, end in ends.items()})
