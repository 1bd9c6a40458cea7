"""A small softmax regression of labels on what other models said of their rows."""

from typing import NamedTuple

import numpy as np
from scipy import special

from hbprior.inference.newton import minimise


class Recalibration(NamedTuple):
    """The Laplace posterior of a coefficient for each effect, and then a shift for each class."""

    mode: np.ndarray
    covariance: np.ndarray
    log_evidence: float


def recalibrated(base: np.ndarray, effects: np.ndarray, points: np.ndarray) -> np.ndarray:
    """softmax(base + Σₐ θₐ effectₐ + shifts) at each point, as (points, rows, classes)."""
    on_effects, shifts = np.hsplit(points, [len(effects)])
    return special.softmax(base + np.tensordot(on_effects, effects, 1) + shifts[:, None], axis=2)


def recalibration(
    base: np.ndarray, effects: np.ndarray, y: np.ndarray, weight: np.ndarray, deviations: np.ndarray
) -> Recalibration:
    """`base` and each of the `effects` are (rows, classes). The prior is N(0, `deviations`²)."""
    is_true = np.eye(base.shape[1])[y]

    def objective(point: np.ndarray) -> np.ndarray:
        [q] = recalibrated(base, effects, point[None])
        return np.sum((point / deviations) ** 2) / 2 - weight @ special.xlogy(is_true, q).sum(1)

    def derivatives(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        [q] = recalibrated(base, effects, point[None])
        weighted, residual = weight[:, None] * q, weight[:, None] * (q - is_true)
        gradient = np.append((effects * residual).sum(axis=(1, 2)), residual.sum(axis=0))
        means = np.hstack([(effects * q).sum(axis=2).T, q])
        across = (effects * weighted).sum(axis=1)
        among_effects = np.einsum("ank,bnk->ab", effects * weighted, effects)
        squares = np.block([[among_effects, across], [across.T, np.diag(weighted.sum(axis=0))]])
        hessian = squares - (means.T * weight) @ means + np.diag(deviations**-2)
        return gradient + point / deviations**2, hessian

    def newton_step(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, hessian = derivatives(point)
        return gradient, -np.linalg.solve(hessian, gradient)

    best = minimise(objective, newton_step, np.zeros(len(deviations)), tolerance=1e-8)
    covariance = np.linalg.inv(derivatives(best.point)[1])
    log_volume_ratio = np.linalg.slogdet(covariance)[1] / 2 - np.log(deviations).sum()
    return Recalibration(best.point, covariance, float(log_volume_ratio - best.value))
