"""A time to an event, perhaps censored: proportional hazards, on a baseline that the tasks share.

The hazard at time t is h(t) · exp(score), where h is constant between knots. With H(t) its
integral, the chance of no event by t is exp(-H(t) · exp(score)). A task's intercept is what
survival analysis calls its log frailty.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from hbprior.families.family import (
    Family,
    HessianVectorProduct,
    Residuals,
    Scores,
    Start,
    Values,
    mixed,
    namespace,
    rounded,
)
from hbprior.families.quantiles import mixture_quantile
from hbprior.messages import InputError
from hbprior.value import Value

_MOST_PIECES = 30
_HORIZONS = 60
_ROUNDED_UP = 1.05  # two digits of this multiple are never below the value itself
_LARGEST_EXPONENT = 100.0
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(21)


@dataclass(frozen=True, eq=False)
class Duration(Value, Family):
    """y is the time, and 1 for an event or 0 for censoring.

    `log_hazards[j]` holds from `knots[j]` on, and the last for ever. Times are recorded in steps of
    `resolution`, so an event is taken to have come half a step before its time. The `expected`
    value is the hazard ratio, in which a score's variance counts up to `largest_variance`.
    No old row was watched for longer than `follow_up`, if that is known.
    """

    outcome = "duration"
    noun = "a duration"
    parts = ("event",)
    knots: np.ndarray = field(default_factory=lambda: np.empty(0))
    log_hazards: np.ndarray = field(default_factory=lambda: np.empty(0))
    resolution: float = 0.0
    largest_variance: float = 2.0
    follow_up: float = 0.0

    def faults(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "a time of zero or more": y[:, 0] < 0,
            "a time with an event of 1 (it came) or 0 (censored)": ~np.isin(y[:, 1], (0, 1)),
        }

    def _placed(self, times: Values) -> tuple[Values, Values]:
        """Each time's piece, and how far into it that is."""
        xp = namespace(times)
        piece = xp.maximum(xp.searchsorted(self.knots, times) - 1, 0)
        return piece, times - xp.asarray(self.knots)[piece]

    def baseline(self, times: Values) -> tuple[Values, Values]:
        """H and log h."""
        xp, (piece, into) = namespace(times), self._placed(times)
        log_hazard = xp.asarray(self.log_hazards)[piece]
        return self._at_knots(xp)[piece] + into * xp.exp(log_hazard), log_hazard

    def _at_knots(self, xp: Any = np) -> Values:
        by_piece = xp.diff(self.knots) * xp.exp(self.log_hazards[:-1])
        return xp.cumsum(xp.concatenate([xp.zeros(1), by_piece]))

    def _time_of(self, cumulative: np.ndarray) -> np.ndarray:
        """The inverse of H."""
        at_knots = self._at_knots()
        piece = np.maximum(at_knots.searchsorted(cumulative) - 1, 0)
        return self.knots[piece] + (cumulative - at_knots[piece]) / np.exp(self.log_hazards[piece])

    def times_at_risk(self, y: Values) -> Values:
        half = y[..., 1] * self.resolution / 2
        return namespace(y).maximum(y[..., 0] - half, half)

    def averaged(
        self, scores: Values, variance: Values, y: Values
    ) -> tuple[Values, Values, Values]:
        cumulative, log_hazard = self.baseline(self.times_at_risk(y))
        events = cumulative * _exp(scores + variance / 2)
        return events - y[..., 1] * (scores + log_hazard), events - y[..., 1], events

    def loss(self, scores: Values, y: Values) -> Values:
        return self.averaged(scores, 0, y)[0]

    def derivatives(self, scores: Values, y: Values) -> tuple[Values, HessianVectorProduct]:
        _, gradient, curvature = self.averaged(scores, 0, y)
        return gradient, lambda change: curvature[..., None] * change

    def expected_events(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """While each row was watched."""
        return self.averaged(scores, 0, y)[2]

    def deviance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 2 * special.kl_div(y[..., 1], self.expected_events(scores, y) + 1e-300)

    def median_at(self, scores: np.ndarray) -> np.ndarray:
        """If the scores are certain."""
        return self._time_of(np.log(2) * _exp(-scores))

    def mean_at(self, scores: np.ndarray) -> np.ndarray:
        """If the scores are certain: the area under the survival curve, piece by piece."""
        ratios, mean = _exp(scores), self.resolution / 2
        lengths, hazards = np.diff(self.knots, append=np.inf), np.exp(self.log_hazards)
        for cumulative, length, hazard in zip(self._at_knots(), lengths, hazards, strict=True):
            reaching, ending = np.exp(-ratios * cumulative), -np.expm1(-ratios * hazard * length)
            mean = mean + reaching * ending / (ratios * hazard)
        return np.asarray(mean)

    def draw_times(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """With no censoring."""
        cumulative = rng.exponential(size=scores.shape) * _exp(-scores.astype(float))
        return self._time_of(cumulative) + self.resolution / 2

    def expected(self, scores: Scores) -> np.ndarray:
        spread = 0 if scores.variance is None else scores.variance.clip(max=self.largest_variance)
        return _exp(scores.centre + spread / 2)[:, 0]

    def link(self, expected: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(expected, 1e-300))[:, None]

    def predicted(self, parts: Sequence[Scores], mixture_weights: np.ndarray) -> np.ndarray:
        return self.quantile(parts, mixture_weights, 0.5)

    def survival(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        """Each row's chance of no event by each time."""
        ratios = _ratios_at_nodes(parts)
        curves = [_lasting(ratios, cumulative) for cumulative in self.baseline(times)[0]]
        return mixed(mixture_weights, np.stack(curves, axis=-1)).clip(0, 1)

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        ratios = _ratios_at_nodes(parts)
        ends = np.log(-np.log1p(-level) / ratios)

        def cdf(log_cumulative: np.ndarray, ratios: np.ndarray) -> np.ndarray:
            return 1 - _lasting(ratios, np.exp(log_cumulative)[:, None])

        bracket = ends.min(axis=(0, 2)), ends.max(axis=(0, 2))
        log_cumulative = mixture_quantile(cdf, [ratios], mixture_weights, level, bracket)
        return self._time_of(np.exp(log_cumulative))

    def information(self, expected: np.ndarray) -> np.ndarray:
        """The chance of an event while events are still commonly seen."""
        return -np.expm1(-expected * max(self._at_knots()[-1], 1e-9))

    def draw(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A censored row is watched as long as it was. Others are censored as those were, later."""
        distinct = np.unique(y[:, 0])
        watched = kaplan_meier(np.c_[y[:, 0], 1 - y[:, 1]], np.ones(len(y)), distinct)
        left = np.append(1, watched)[distinct.searchsorted(y[:, 0])] * rng.random(len(y))
        ends = np.where(
            y[:, 1] > 0, np.append(distinct, np.inf)[(-watched).searchsorted(-left)], y[:, 0]
        )
        times = self.draw_times(scores, rng)
        return np.column_stack([np.minimum(times, ends), times <= ends])

    def start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray) -> Start:
        family = self if len(self.knots) else self._with_knots(y, weight)
        exposure = special.logsumexp(
            offset, b=weight * family.baseline(family.times_at_risk(y))[0] + 1e-300
        )
        return Start(family, float(np.log(weight @ y[:, 1] + 0.5) - exposure), 0.3)

    def _with_knots(self, y: np.ndarray, weight: np.ndarray) -> "Duration":
        """Each piece has about as many events as there are pieces."""
        steps, events = np.diff(np.unique(y[:, 0])), y[y[:, 1] > 0, 0]
        n_pieces = int(np.clip(np.sqrt(len(events)), 1, _MOST_PIECES))
        inner = (
            rounded(np.quantile(events, np.arange(1, n_pieces) / n_pieces), 3)
            if n_pieces > 1
            else np.empty(0)
        )
        knots = np.unique(np.append(0, inner[inner < events.max(initial=0)]))
        flat = np.full(len(knots), np.log((weight @ y[:, 1] + 0.5) / (weight @ y[:, 0] or 1)))
        family = replace(
            self,
            knots=knots,
            log_hazards=flat,
            resolution=float(steps.min()) if len(steps) else 0.0,
            follow_up=float(rounded(_ROUNDED_UP * y[:, 0].max())),
        )
        for _ in range(3):
            family = family._rebalanced(y, weight, weight)
        return family

    def refitted(self, residuals: Residuals) -> "Duration":
        y, centre, variance, weight, *_ = residuals
        return self._rebalanced(y, weight, weight * _exp(centre + variance / 2))

    def _rebalanced(self, y: np.ndarray, weight: np.ndarray, risk: np.ndarray) -> "Duration":
        """So that each piece expects its share of the events. Their total is left to the scores."""
        (piece, into), n_pieces = self._placed(self.times_at_risk(y)), len(self.knots)
        outlasting = np.bincount(piece, risk, n_pieces)[::-1].cumsum()[::-1][1:]
        in_full = np.append(outlasting * np.diff(self.knots), 0)
        exposure = np.bincount(piece, risk * into, n_pieces) + in_full
        expected = exposure * np.exp(self.log_hazards)
        seen = np.bincount(piece, weight * y[:, 1], n_pieces)
        if not (expected.sum() and seen.sum()):
            return self
        spare = 0.5 / seen.sum()  # half an event, so that a piece with none keeps some hazard
        ratios = (seen / seen.sum() + spare) / (expected / expected.sum() + spare)
        return replace(self, log_hazards=self.log_hazards + np.log(ratios))


def as_duration(family: Family) -> Duration:
    if not isinstance(family, Duration):
        raise InputError(
            f"The label is {family.noun}, and only a duration has a survival curve. Learn with "
            "outcome='duration' (--outcome duration)."
        )
    return family


def survival_times(family: Family, y: np.ndarray) -> np.ndarray:
    """Those at which a report draws survival curves. Other outcomes have none."""
    if not isinstance(family, Duration):
        return np.empty(0)
    return np.linspace(0, np.quantile(y[:, 0], 0.97), _HORIZONS)


def kaplan_meier(y: np.ndarray, weight: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The share of these labels with no event by each time, as far as any row was watched."""
    distinct, position = np.unique(y[:, 0], return_inverse=True)
    at_risk = np.bincount(position, weight)[::-1].cumsum()[::-1]
    hazards = np.bincount(position, weight * y[:, 1]) / np.maximum(at_risk, 1e-300)
    curve = np.append(1, np.cumprod(1 - hazards))[distinct.searchsorted(times, side="right")]
    return np.where(times <= distinct[-1], curve, np.nan)


def _exp(values: Values) -> Values:
    xp = namespace(values)
    return xp.exp(xp.clip(values, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))


def _ratios_at_nodes(parts: Sequence[Scores]) -> np.ndarray:
    """Hazard ratios, as (components, rows, nodes)."""

    def at_nodes(part: Scores) -> np.ndarray:
        return part.centre + (0 if part.variance is None else np.sqrt(part.variance)) * _NODES

    return _exp(np.array([*map(at_nodes, parts)]))


def _lasting(ratios: np.ndarray, cumulative: Values) -> np.ndarray:
    """The chance of no event, as (components, rows)."""
    return np.exp(-cumulative * ratios) @ _MASSES / _MASSES.sum()
