"""The gate: how to weigh several hypotheses about a label, once each has been fitted."""

from dataclasses import dataclass

import numpy as np

from hbprior.families.classes import family_of
from hbprior.families.family import Scores, Values, namespace
from hbprior.latent.belief import Blend, Seen
from hbprior.latent.layout import INTERCEPT, Layout
from hbprior.text.embeddings import Embeddings
from hbprior.text.geometry import GEOMETRY, Geometry
from hbprior.text.vectors import VIEWS
from hbprior.value import Value

# Files that name no hypotheses or features have these, so neither tuple may change.
HYPOTHESES = "the pool's clusters", "a direction in meaning", "a few words", "nothing visible"
FEATURES = (
    *("constant", "labels", "few labels", "classes", "imbalance", "a few of each", "described"),
    *("evidence for clusters", "evidence for meaning", "evidence for words"),
    *("few clusters", "two clusters", "one main axis", "small pool", "encoder", "embeddings"),
)


@dataclass(frozen=True, eq=False)
class Gate(Value):
    """p = Σₕ πₕ softmax(s₀ + cₕ (sₕ - s₀) + dₕ b), where (log π, log c, d) = f · W.

    sₕ are hypothesis h's scores, and s₀ those of the last, under which rows say nothing.
    b is the base rate's score, which fades as labels grow.

    That p is then mixed with the base rate, which gets the share D / (D + labels). D is `hedge`
    times the last π and the root of the labels' imbalance: the harm is done where a run of like
    labels is taken for a rare class.

    Attributes:
        weights: W, as (features, 3, hypotheses).
        learned_on: The lowest and the highest value of each feature, to which f is held.
        features: The name of each entry of f.
        hypotheses: The name of each h.
        few_unlabelled: With this many unlabelled rows, "small pool" is a half.
        evidence_scale: k in "evidence for …" = asinh(k · log Bayes factor / √labels).
        base_rate_scale: k in b = k · log(counts + 1) / √labels.
        reference_mode: The graph's mode with which "few clusters" compares its first.
        bimodal: Kurtosis less squared skew is 3 for a normal distribution and 1 for two values.
            "two clusters" is 0 at the former, and would be infinite at this.
        hedge: How many labels the base rate is worth at most.
    """

    weights: np.ndarray
    learned_on: np.ndarray
    features: tuple[str, ...] = FEATURES
    hypotheses: tuple[str, ...] = HYPOTHESES
    few_unlabelled: int = 20
    evidence_scale: float = 2.0
    base_rate_scale: float = 2.0
    reference_mode: int = 8
    bimodal: float = 0.95
    hedge: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        shape = len(self.features), 3, len(self.hypotheses)
        if self.weights.shape != shape or not {*self.features} <= {*FEATURES}:
            raise ValueError("its gate's weights do not match the features that are known")

    def blend(self, layout: Layout, seen: Seen) -> Blend:
        features, level, base_rate = self.inputs(layout, seen)
        features = features.clip(*self.learned_on)
        mixture_weights, calibrations, shifts = gated(self.weights, features, level, base_rate)
        blend = Blend(mixture_weights, calibrations, shifts, self.hypotheses)
        return self._hedged(blend, level, seen.counts) if self.hedge else blend

    def _hedged(self, blend: Blend, level: np.ndarray, counts: np.ndarray) -> Blend:
        """The last hypothesis predicts one thing for all rows, so it can take the base rate in."""
        doubt = self.hedge * blend.mixture_weights[-1] * np.sqrt(_imbalance(counts))
        share = doubt / (doubt + max(counts.sum(), 1))
        mixture_weights, shifts = (1 - share) * blend.mixture_weights, blend.shifts.copy()

        family, score = family_of(len(counts)), blend.calibrations[-1] * level + shifts[-1]
        base_rate = (counts + 1) / (counts + 1).sum()
        merged = mixture_weights[-1] * family.expected(Scores(score[None])) + share * base_rate
        mixture_weights[-1] += share
        shifts[-1] += family.link(merged / mixture_weights[-1])[0] - score
        return blend._replace(mixture_weights=mixture_weights, shifts=shifts)

    def inputs(self, layout: Layout, seen: Seen) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """f, s₀ and b."""
        features, logs = self._features(layout, seen), np.log1p(seen.counts)
        base_rate = np.diff(logs) if len(logs) == 2 else logs - logs.mean()
        return (
            np.array([features[name] for name in self.features], dtype=float),
            seen.fits[-1].mode[0, layout.slices[INTERCEPT].start],
            self.base_rate_scale * base_rate / np.sqrt(max(seen.counts.sum(), 1)),
        )

    def _features(self, layout: Layout, seen: Seen) -> dict[str, float]:
        """A few labels cannot tell the hypotheses apart, but the pool can: a label that follows
        clusters needs a pool that has some.
        """
        counts, log_evidence = seen.counts, np.hstack([fit.log_evidence for fit in seen.fits])
        n_labels, n_classes = max(counts.sum(), 1), len(counts)
        log_factors = log_evidence[:-1] - log_evidence[-1]
        evidence = np.arcsinh(self.evidence_scale * log_factors / np.sqrt(n_labels))
        small_pool = scarcity(layout, n_labels, self.few_unlabelled)
        # A few dozen documents fall into clusters by chance.
        shape = self._clustering(layout[GEOMETRY]) * (1 - small_pool) ** 2
        return {
            "constant": 1,
            "labels": np.log(n_labels),
            "few labels": n_labels**-0.5,
            "classes": np.log(n_classes / 2),
            "imbalance": _imbalance(counts),
            # So even a spread over many classes was chosen, and is no evidence against clusters.
            "a few of each": n_classes > 2 and counts.min() > 0 and np.ptp(counts) == 0,
            "described": seen.described / n_labels,
            "evidence for clusters": evidence[0],
            "evidence for meaning": evidence[1],
            "evidence for words": evidence[2],
            "few clusters": shape[0],
            "two clusters": shape[1],
            "one main axis": shape[2],
            "small pool": small_pool,
            "encoder": VIEWS[1] in layout,
            "embeddings": isinstance(layout.reader, Embeddings),
        }

    def _clustering(self, geometry: Geometry) -> np.ndarray:
        """How far the graph's first mode stands out, how near it is to taking just two values, and
        how far the first principal component stands out. Each is about 0 for a shapeless pool.
        """
        modes, axes = geometry.spectrum(on_graph=True), geometry.spectrum(on_graph=False)
        first = geometry.modes[:, 0]
        if not (modes[self.reference_mode] and axes[1] and first.std()):
            return np.zeros(3)
        z = (first - first.mean()) / first.std()
        unimodal = ((z**4).mean() - (z**3).mean() ** 2 - self.bimodal) / (3 - self.bimodal)
        return np.log([modes[0] / modes[self.reference_mode], 1 / unimodal, axes[0] / axes[1]])


def gated(
    weights: Values, features: Values, level: Values, base_rate: Values
) -> tuple[Values, ...]:
    """π, c, and the shift (1 - c) s₀ + d b, where `level` is s₀. It takes JAX's arrays too."""
    xp = namespace(weights)
    odds, log_calibration, on_base_rate = xp.moveaxis(xp.tensordot(features, weights, 1), -2, 0)
    odds, calibration = xp.exp(odds - odds.max(axis=-1, keepdims=True)), xp.exp(log_calibration)
    shift = (1 - calibration[..., None]) * level[..., None, :]
    shift += on_base_rate[..., None] * base_rate[..., None, :]
    return odds / odds.sum(axis=-1, keepdims=True), calibration, shift


def _imbalance(counts: np.ndarray) -> float:
    """0 if the classes have equal counts, and 1 if one has them all."""
    shares = counts / max(counts.sum(), 1)
    return max(len(counts) * (shares**2).sum() - 1, 0) / (len(counts) - 1)


def scarcity(layout: Layout, n_labels: float, few_unlabelled: int) -> float:
    """1 if the pool holds only the labelled rows, and toward 0 as it grows."""
    return few_unlabelled / (few_unlabelled + max(layout.pool_size - n_labels, 0))
