"""A belief that holds several hypotheses about what a label follows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hbprior.methods.blocks.belief import context, gates, pool_details
from hbprior.methods.generic.signs import signs
from hbprior.model.belief import Belief, Blend, Seen
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.family import Values, namespace
from hbprior.model.layout import INTERCEPT, Layout
from hbprior.model.term import Details
from hbprior.model.value import Value
from hbprior.terms.embeddings import embedding_layout
from hbprior.terms.inputs import as_features
from hbprior.terms.vectors import VIEWS

HYPOTHESES = "the pool's clusters", "a direction in meaning", "a few words", "nothing visible"


@dataclass(frozen=True, eq=False)
class Gate(Value):
    """A linear map from the signs, held within the range that it was `learned_on`, to a `Blend`."""

    weights: np.ndarray
    learned_on: np.ndarray


def gated(weights: Values, signs: Values, level: Values, nudge: Values) -> tuple[Values, ...]:
    """Each hypothesis's share, calibration and shift.

    Scores are stretched about `level`, so that a rare class keeps its rate, and moved by `nudge`.
    """
    xp = namespace(weights)
    odds, log_calibration, on_nudge = xp.moveaxis(xp.tensordot(signs, weights, 1), -2, 0)
    odds, calibration = xp.exp(odds - odds.max(axis=-1, keepdims=True)), xp.exp(log_calibration)
    shift = (1 - calibration[..., None]) * level[..., None, :]
    shift += on_nudge[..., None] * nudge[..., None, :]
    return odds / odds.sum(axis=-1, keepdims=True), calibration, shift


def gate_inputs(layout: Layout, seen: Seen) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The signs; the scores if rows say nothing; and the base rate's, fading as labels grow."""
    logs = np.log1p(counts := seen.counts)
    base_rate = np.diff(logs) if len(counts) == 2 else logs - logs.mean()
    return (
        signs(layout, seen),
        seen.fits[-1].mode[layout.slices[INTERCEPT]][0],
        2 * base_rate / np.sqrt(max(counts.sum(), 1)),
    )


@dataclass(frozen=True, eq=False)
class Hypotheses(Belief):
    """Each hypothesis is a variance for each of `blocks`, as in `Blocks`: `psi`, moved by the
    context along `slopes`. The `gate` weighs them once they are fitted.
    """

    blocks: tuple[str, ...]
    psi: np.ndarray
    slopes: np.ndarray
    context_range: np.ndarray
    gate: Gate

    def _psi(self, layout: Layout, counts: np.ndarray) -> np.ndarray:
        found, own = context(layout, counts), [*map(self.blocks.index, layout.block_names)]
        moved = self.psi * np.exp(self.slopes @ found.clip(*self.context_range)[1:])
        return gates(layout, found) * moved[:, own]

    def mixture(self, layout: Layout, counts: np.ndarray) -> Mixture:
        each = tuple(Gaussian.diagonal(psi[layout.block_of]) for psi in self._psi(layout, counts))
        return Mixture(each, np.full(len(each), 1 / len(each)))

    def blend(self, layout: Layout, seen: Seen) -> Blend:
        found, level, nudge = gate_inputs(layout, seen)
        found = found.clip(*self.gate.learned_on)
        shares, calibrations, shifts = gated(self.gate.weights, found, level, nudge)
        return Blend(shares, calibrations, shifts, HYPOTHESES)

    def layout_for(self, layout: Layout, X: Any) -> Layout:
        """Until it has met a pool, a prior with no encoder takes embeddings in place of text."""
        if layout.pool_size or VIEWS[1] in layout or isinstance(X, pd.DataFrame):
            return layout
        is_array = isinstance(X := as_features(X), np.ndarray)
        return embedding_layout(X.shape[1]) if is_array else layout

    def details(self, layout: Layout, classes: tuple[Any, ...]) -> Details:
        def psi(sized: Layout) -> dict[str, np.ndarray]:
            return dict(zip(HYPOTHESES, self._psi(sized, np.full(2, 5)), strict=True))

        return pool_details(layout, self, psi)
