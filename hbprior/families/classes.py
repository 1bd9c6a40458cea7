"""More than two classes: one score for each, and their softmax."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy import special

from hbprior.families.family import (
    ClassFamily,
    Family,
    HessianVectorProduct,
    Scores,
    Values,
    namespace,
)
from hbprior.families.quantiles import normal_quantile
from hbprior.families.yes_no import YES_NO

_MOST_INTEGRATED, _POINTS = 10, 256
_MOST_UNTURNED = 5


@dataclass(frozen=True)
class Classes(ClassFamily):
    n_classes: int = field(metadata={"static": True})

    @property
    def n_scores(self) -> int:
        return self.n_classes

    def loss(self, scores: Values, y: Values) -> Values:
        return -(self._indicators(y) * _log_softmax(scores)).sum(axis=-1)

    def derivatives(self, scores: Values, y: Values) -> tuple[Values, HessianVectorProduct]:
        """p - y and diag(p) - ppᵀ."""
        p = namespace(scores).exp(_log_softmax(scores))

        def hessian_times(change: Values) -> Values:
            return p[..., None] * (change - (p[..., None] * change).sum(axis=-2, keepdims=True))

        return p - self._indicators(y), hessian_times

    def averaged(
        self, scores: Values, variance: Values, y: Values
    ) -> tuple[Values, Values, Values]:
        """Over two sigma points along each axis. `variance` and the curvature are matrices."""
        identity = np.eye(self.n_classes)
        root = np.linalg.cholesky(self.n_classes * variance + 1e-9 * identity)
        steps = np.moveaxis(root @ _axes(self.n_classes), -1, 0)
        logs = _log_softmax(scores + np.concatenate([steps, -steps]))
        p = np.moveaxis(np.exp(logs), 0, -1)
        mean, is_true = p.mean(axis=-1), self._indicators(y)
        curvature = mean[..., None] * identity - p @ p.mT / len(logs)
        return -(is_true * logs.mean(axis=0)).sum(axis=-1), mean - is_true, curvature

    def diagonal_derivatives(self, scores: np.ndarray, y: np.ndarray) -> tuple[Values, Values]:
        p = np.exp(_log_softmax(scores))
        return p - self._indicators(y), p * (1 - p)

    def _indicators(self, y: Values) -> Values:
        return y[..., None] == np.arange(self.n_classes)

    def expected(self, scores: Scores) -> np.ndarray:
        """By integration, or with many classes by damping each difference, as in MacKay (1992)."""
        if scores.variance is None:
            return special.softmax(scores.centre, axis=1)
        if scores.variance.ndim == 3 and self.n_classes <= _MOST_INTEGRATED:
            return _mean_softmax(scores.centre, scores.variance)
        damping = np.sqrt(1 + np.pi / 8 * scores.variance)
        if damping.ndim == 2:
            return special.softmax(scores.centre / damping, axis=1)
        behind = (scores.centre[:, None, :] - scores.centre[:, :, None]) / damping
        return special.softmax(-special.logsumexp(behind, axis=2), axis=1)

    def link(self, expected: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(expected, 1e-300))

    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        """Of each class's probability, through its log odds against the rest."""
        centres, variances = np.swapaxes([*map(self._against_the_rest, parts)], 0, 1)
        return special.expit(normal_quantile(centres, variances, mixture_weights, level))

    def _against_the_rest(self, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
        """To first order, the rest count by their shares of the probability that is left."""
        p, variance = special.softmax(scores.centre, axis=1), scores.variance
        centre = special.logit(np.clip(p, 1e-300, 1 - 1e-16))
        assert variance is not None
        if variance.ndim == 2:
            return centre, np.broadcast_to(variance, centre.shape)
        others = np.where(np.eye(self.n_classes, dtype=bool), -np.inf, scores.centre[:, None])
        rest = special.softmax(others, axis=2)
        return centre, (rest * (variance - rest @ variance / 2)).sum(axis=2)

    def information(self, expected: np.ndarray) -> np.ndarray:
        return (1 - (expected**2).sum(axis=1)) / 2

    def draw(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (scores + rng.gumbel(size=scores.shape)).argmax(axis=-1)

    def counts(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.bincount(y, weight, self.n_classes)


def family_of(n_classes: int, of_prior: Family = YES_NO) -> Family:
    """Two classes keep the settings of the prior's own family."""
    return of_prior if n_classes == 2 else Classes(n_classes)


def centred_covariance(differences: np.ndarray) -> np.ndarray:
    """Of scores about their mean, from the variance of the difference between each two."""
    n_classes = differences.shape[-1]
    centring = np.eye(n_classes) - 1 / n_classes
    return centring @ differences @ centring / -2


def _mean_softmax(centre: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """Given the variance of the difference between each two scores."""
    n_classes = centre.shape[1]
    values, axes = np.linalg.eigh(centred_covariance(differences))
    roots = axes[..., 1:] * np.sqrt(values[:, None, 1:].clip(0)) @ axes[..., 1:].mT
    means = (
        special.softmax(centre[..., None] + roots @ points.T, axis=1).mean(axis=2)
        for points in np.split(_normal_points(n_classes), 8)
    )
    return np.mean([*means], axis=0)


@cache
def _normal_points(width: int) -> np.ndarray:
    """Evenly spread, with a mean of exactly zero and exactly the identity as their covariance."""
    steps = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29])[:width]
    half = special.ndtri((np.arange(1, _POINTS // 2 + 1)[:, None] * steps) % 1)
    left, _, right = np.linalg.svd(np.vstack([half, -half]), full_matrices=False)
    return np.sqrt(_POINTS) * left @ right


def _log_softmax(scores: Values) -> Values:
    xp = namespace(scores)
    lowered = scores - scores.max(axis=-1, keepdims=True)
    return lowered - xp.log(xp.exp(lowered).sum(axis=-1, keepdims=True))


@cache
def _axes(n_classes: int) -> np.ndarray:
    """A sigma point lies √classes deviations out. With many classes the axes are turned, so that
    every class shares in each point, and none is moved so far that it takes all the probability.
    """
    if n_classes <= _MOST_UNTURNED:
        return np.eye(n_classes)
    return np.linalg.qr(np.random.default_rng(0).standard_normal((n_classes, n_classes))).Q
