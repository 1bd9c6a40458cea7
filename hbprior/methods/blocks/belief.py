"""The belief that `Blocks` learns: a variance for each block of the layout."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hbprior.methods.related import related_words
from hbprior.model.belief import Belief, Rule
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.layout import Layout
from hbprior.model.matrices import as_dense
from hbprior.model.term import Details
from hbprior.terms.geometry import GEOMETRY, Geometry
from hbprior.terms.intercept import Intercept
from hbprior.terms.pooled_words import OLD_TASKS, PooledWords
from hbprior.terms.text.reader import Encoders, Text
from hbprior.terms.vectors import Vectors
from hbprior.terms.words import TfIdf

FEW_UNLABELLED = 20
_SHOWN_SIZES = 2, 10, 50
_SHOWN_WORDS = 15


def block_layout(encoders: Encoders, pooled: PooledWords | None = None) -> Layout:
    """As it is before it meets a pool."""
    vectors = [Vectors(view, np.zeros(size)) for view, size in enumerate(encoders.sizes)]
    geometry = Geometry.unadapted(tuple(term.name for term in vectors))
    terms = TfIdf(), *vectors, geometry, *([pooled] if pooled else []), Intercept()
    reader = Text(encoders=encoders, with_phrases=pooled is not None)
    return Layout(reader, terms).adapt(reader.pool([]))


def context(layout: Layout, counts: np.ndarray, few_unlabelled: int = FEW_UNLABELLED) -> np.ndarray:
    """What ψ may depend on: the number of labels, their imbalance, and a lack of other text."""
    typical = max(counts.mean(), 0.5)
    imbalance = counts.std() / typical if counts.sum() > 2 else 0
    scarcity = few_unlabelled / (few_unlabelled + max(layout.pool_size - counts.sum(), 0))
    return np.array([1, np.log(typical / 5) / 2, imbalance, scarcity])


def gates(layout: Layout, context: np.ndarray) -> np.ndarray:
    """Factors on ψ. The shape of a pool that holds little but the labelled rows is only noise."""
    *_, scarcity = context
    return np.where(is_geometry(layout), (1 - scarcity) ** 2, 1)


def is_geometry(layout: Layout) -> np.ndarray:
    return np.isin(layout.block_names, list(layout[GEOMETRY].blocks))


@dataclass(frozen=True, eq=False)
class BlockVariances(Belief):
    """Each block's log ψ, and the log calibration, are linear in the `context`.

    That is held within `context_range`, which the old tasks covered. The old tasks' logit enters
    predictions with the mean coefficient `trust`.
    """

    log_psi: np.ndarray
    log_calibration: np.ndarray
    trust: float
    context_range: np.ndarray
    few_unlabelled: int = FEW_UNLABELLED

    def _psi(self, layout: Layout, counts: np.ndarray) -> np.ndarray:
        found = context(layout, counts, self.few_unlabelled)
        return gates(layout, found) * np.exp(self.log_psi @ found.clip(*self.context_range))

    def rule(self, layout: Layout, counts: np.ndarray) -> Rule:
        found = context(layout, counts, self.few_unlabelled).clip(*self.context_range)
        return Rule(calibration=float(np.exp(self.log_calibration @ found)))

    def mixture(self, layout: Layout, counts: np.ndarray) -> Mixture:
        mean = np.zeros(layout.width)
        if OLD_TASKS in layout:
            mean[layout.slices[OLD_TASKS]] = self.trust / self.rule(layout, counts).calibration
        return Mixture.of(Gaussian.diagonal(self._psi(layout, counts)[layout.block_of], mean))

    def details(self, layout: Layout, classes: tuple[Any, ...]) -> Details:
        def psi(sized: Layout) -> dict[str, np.ndarray]:
            return {f"with {n} labels": self._psi(sized, np.full(2, n / 2)) for n in _SHOWN_SIZES}

        facts, tables = pool_details(layout, self, psi)
        if OLD_TASKS in layout:
            tables["old_tasks_words"] = _strongest_words(layout[OLD_TASKS], *classes)
        return Details(facts, tables)


def pool_details(
    layout: Layout, belief: Belief, psi: Callable[[Layout], dict[str, np.ndarray]]
) -> Details:
    """A table of ψ, and the words that the belief's first Gaussian ties together."""
    # Until there is a pool, show ψ as it will be for a large one.
    sized = replace(layout, pool_size=layout.pool_size or 10**6)
    tables = {"psi": pd.DataFrame({"block": layout.block_names, **psi(sized)})}
    if layout.examples:
        covariance = belief.mixture(layout, np.full(2, 5)).components[0].covariance
        root = covariance.whiten(layout.encode(layout.examples))[:, layout.is_slope]
        used = np.unique(root.nonzero()[1])
        tables |= related_words(layout.examples, as_dense(root[:, used]))
    return Details({"unlabelled_rows": layout.pool_size}, tables)


def _strongest_words(pooled: PooledWords, no: Any, yes: Any) -> pd.DataFrame:
    order = np.argsort(pooled.on_phrases, kind="stable")
    ends = {f"toward {no}": order[:_SHOWN_WORDS], f"toward {yes}": order[::-1][:_SHOWN_WORDS]}
    return pd.DataFrame({name: [pooled.phrases[k] for k in end] for name, end in ends.items()})
