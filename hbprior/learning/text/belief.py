"""The belief of `Blocks` and of the generic prior: a variance for each block of the layout."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from hbprior.features.inputs import as_features
from hbprior.features.intercept import Intercept
from hbprior.latent.belief import Belief, Blend, Rule, Seen
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.layout import Layout
from hbprior.latent.term import Details
from hbprior.learning.related import related_words
from hbprior.learning.text.gate import Gate, scarcity
from hbprior.matrices import as_dense
from hbprior.text.embeddings import EMBEDDING, embedding_layout
from hbprior.text.geometry import GEOMETRY, Geometry
from hbprior.text.pooled_words import OLD_TASKS, PooledWords
from hbprior.text.reader import Encoders, Text
from hbprior.text.vectors import VIEWS, Vectors
from hbprior.text.words import WORDS, TfIdf

FEW_UNLABELLED = 20
_COMMON_SHARE = 0.1
_SHOWN_SIZES = 2, 10, 50
_SHOWN_WORDS = 15


def block_layout(encoders: Encoders, pooled: PooledWords | None = None) -> Layout:
    """As it is before it meets a pool."""
    vectors = [Vectors(view, np.zeros(size)) for view, size in enumerate(encoders.sizes)]
    geometry = Geometry.unadapted(tuple(term.name for term in vectors))
    words = TfIdf(common_share=_COMMON_SHARE)
    terms = words, *vectors, geometry, *([pooled] if pooled else []), Intercept()
    reader = Text(encoders=encoders, with_phrases=pooled is not None)
    return Layout(reader, terms).adapt(reader.pool([]))


def context(layout: Layout, counts: np.ndarray, few_unlabelled: int = FEW_UNLABELLED) -> np.ndarray:
    """What ψ may depend on: the number of labels, their imbalance, and a lack of other text."""
    typical = max(counts.mean(), 0.5)
    imbalance = counts.std() / typical if counts.sum() > 2 else 0
    small_pool = scarcity(layout, counts.sum(), few_unlabelled)
    return np.array([1, np.log(typical / 5) / 2, imbalance, small_pool])


def fading(layout: Layout, context: np.ndarray) -> np.ndarray:
    """Factors on ψ. The shape of a pool that holds little but the labelled rows is only noise."""
    return np.where(is_geometry(layout), (1 - context[-1]) ** 2, 1)


def emphasis(layout: Layout) -> np.ndarray:
    """A factor on each weight's ψ. It is 1 but for common words."""
    factors = np.ones(layout.width)
    if WORDS in layout:
        factors[layout.slices[WORDS]] = layout[WORDS].emphasis
    return factors


def is_geometry(layout: Layout) -> np.ndarray:
    return np.isin(layout.block_names, list(layout[GEOMETRY].blocks))


@dataclass(frozen=True, eq=False)
class BlockVariances(Belief):
    """Under hypothesis h, each weight in block k has the variance ψₕₖ · exp(sₕₖ · c).

    c is the `context`, without its leading 1. `Blocks` learns one hypothesis, and the generic prior
    has four.

    Attributes:
        blocks: The name of each k. If there are none, they are the layout's, in its order.
        psi: ψ, as (hypotheses, blocks).
        slopes: s, as (hypotheses, blocks, 3).
        context_range: The lowest and highest context of the old tasks, to which c is held.
        gate: What weighs the hypotheses once they are fitted, if there are several.
        log_calibration: Times the context, it is the log of a factor on the MAP scores.
        pooled_weight: The mean coefficient of the old tasks' logit, after that factor.
        few_unlabelled: With this many unlabelled rows, the context's scarcity is a half.
        counts_copies_once: It is false only in priors that were saved without it.
    """

    blocks: tuple[str, ...]
    psi: np.ndarray
    slopes: np.ndarray
    context_range: np.ndarray
    gate: Gate | None = None
    log_calibration: np.ndarray = field(default_factory=lambda: np.zeros(4))
    pooled_weight: float = 0.0
    few_unlabelled: int = FEW_UNLABELLED
    counts_copies_once: bool = False

    @classmethod
    def single(
        cls,
        log_psi: np.ndarray,
        log_calibration: np.ndarray,
        pooled_weight: float,
        context_range: np.ndarray,
        few_unlabelled: int = FEW_UNLABELLED,
    ) -> Self:
        """One hypothesis, under which the blocks' log variances are `log_psi` · context."""
        psi, slopes = np.exp(log_psi[None, :, 0]), log_psi[None, :, 1:]
        rest = log_calibration, float(pooled_weight), few_unlabelled
        return cls((), psi, slopes, context_range, None, *rest)

    def _variances(self, layout: Layout, counts: np.ndarray) -> np.ndarray:
        features = context(layout, counts, self.few_unlabelled)
        moved = self.psi * np.exp(self.slopes @ features.clip(*self.context_range)[1:])
        if self.blocks:
            moved = moved[:, [*map(self.blocks.index, layout.block_names)]]
        return fading(layout, features) * moved

    def rule(self, layout: Layout, counts: np.ndarray) -> Rule:
        features = context(layout, counts, self.few_unlabelled).clip(*self.context_range)
        return Rule(calibration=float(np.exp(self.log_calibration @ features)))

    def mixture(self, layout: Layout, counts: np.ndarray) -> Mixture:
        mean, variances = np.zeros(layout.width), self._variances(layout, counts)
        if OLD_TASKS in layout:
            calibration = self.rule(layout, counts).calibration
            mean[layout.slices[OLD_TASKS]] = self.pooled_weight / calibration
        by_weight = variances[:, layout.block_of] * emphasis(layout)
        gaussians = tuple(Gaussian.diagonal(diagonal, mean) for diagonal in by_weight)
        return Mixture(gaussians, np.full(len(gaussians), 1 / len(gaussians)))

    def blend(self, layout: Layout, seen: Seen) -> Blend | None:
        return self.gate.blend(layout, seen) if self.gate else None

    def layout_for(self, layout: Layout, X: Any) -> Layout:
        """Until it has met a pool, a prior with a ψ for embeddings takes them in place of text."""
        is_open = EMBEDDING in self.blocks and not layout.pool_size and VIEWS[1] not in layout
        if not is_open or isinstance(X, pd.DataFrame):
            return layout
        is_array = isinstance(X := as_features(X), np.ndarray)
        return embedding_layout(X.shape[1]) if is_array else layout

    def adapt(self, layout: Layout, X: Any) -> tuple[Layout, Belief]:
        if isinstance(layout.reader, Text):
            layout = replace(layout, reader=layout.reader.adapt(X))
        return super().adapt(layout, X)

    def details(self, layout: Layout, classes: tuple[Any, ...]) -> Details:
        """A table of ψ, and the words that the first hypothesis ties together."""
        # Until there is a pool, show ψ as it will be for a large one.
        sized, ten = replace(layout, pool_size=layout.pool_size or 10**6), np.full(2, 5)
        if self.gate:
            psi = dict(zip(self.gate.hypotheses, self._variances(sized, ten), strict=True))
        else:
            counts = {f"with {n} labels": np.full(2, n / 2) for n in _SHOWN_SIZES}
            psi = {name: self._variances(sized, count)[0] for name, count in counts.items()}
        tables = {"psi": pd.DataFrame({"block": layout.block_names, **psi})}
        if layout.examples:
            covariance = self.mixture(layout, ten).components[0].covariance
            root = covariance.whiten(layout.encode(layout.examples))[:, layout.is_slope]
            used = np.unique(root.nonzero()[1])
            tables |= related_words(layout.examples, as_dense(root[:, used]))
        if OLD_TASKS in layout:
            tables["old_tasks_words"] = _strongest_words(layout[OLD_TASKS], *classes)
        return Details({"unlabelled_rows": layout.pool_size}, tables)


def _strongest_words(pooled: PooledWords, no: Any, yes: Any) -> pd.DataFrame:
    order = np.argsort(pooled.on_phrases, kind="stable")
    ends = {f"toward {no}": order[:_SHOWN_WORDS], f"toward {yes}": order[::-1][:_SHOWN_WORDS]}
    return pd.DataFrame({name: [pooled.phrases[k] for k in end] for name, end in ends.items()})
