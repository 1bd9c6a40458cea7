"""Priors that are the same whatever the new task's rows: learned ones, and those set by hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from hbprior.data.tasks import Schema
from hbprior.estimators.prior import Origin, Prior
from hbprior.messages import InputError
from hbprior.model.covariance import Covariance, Dense, Diagonal, LowRank, correlations
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.rules import Averaged, PlugIn, Rule
from hbprior.terms.columns import TableEncoding


@dataclass(frozen=True, eq=False, repr=False)
class FixedPrior(Prior):
    kind = "fixed-prior"
    mixture: Mixture
    averaged: bool = False

    def _mixture(self, counts: np.ndarray) -> Mixture:
        return self.mixture

    def _rule(self, counts: np.ndarray) -> Rule:
        return Averaged() if self.averaged else PlugIn()


class GaussianPrior(FixedPrior):
    """w ~ N(`mean`, Σ) over unscaled numeric columns. It predicts with the MAP weights.

    Args:
        mean: μ, one number for each column, or one for all.
        covariance: Σ, as a matrix (which may be singular), its diagonal, or one variance.
        feature_names: Names by which a DataFrame's columns are matched, rather than by position.
        intercept_mean, intercept_variance: The intercept's own Gaussian.
        factor: F, of shape (columns, rank), for Σ = FFᵀ + diag(`covariance`).
    """

    kind = "gaussian-prior"

    def __init__(
        self,
        mean: Any,
        covariance: Any,
        *,
        feature_names: Sequence[Any] | None = None,
        intercept_mean: float = 0,
        intercept_variance: float = 100,
        factor: Any = None,
    ) -> None:
        mean, covariance = _finite(mean, "mean"), _finite(covariance, "covariance")
        factor = None if factor is None else _finite(factor, "factor")
        intercept = _finite([intercept_mean, intercept_variance], "The intercept's prior")
        width = _common_width(mean, covariance, factor, feature_names)
        gaussian = Gaussian(
            np.append(np.broadcast_to(mean, width), intercept[0]),
            _structure(covariance, factor, width, intercept[1]),
        )
        encoding = TableEncoding.unscaled(width, feature_names)
        schema = Schema(shared=True)
        super().__init__(encoding, schema, Origin("gaussian"), Mixture.of(gaussian))


@dataclass(frozen=True, eq=False, repr=False)
class RidgePrior(Prior):
    """N(0, I) with a free intercept: plain L2 logistic regression."""

    kind = "ridge-prior"

    @classmethod
    def over(cls, width: int, names: Sequence[Any] | None) -> "RidgePrior":
        return cls(TableEncoding.unscaled(width, names), Schema(shared=False), Origin("ridge"))

    def _mixture(self, counts: np.ndarray) -> Mixture:
        # With a class unseen, a free intercept would rule it out altogether.
        intercept_variance = 1e8 if counts.all() else 1
        return Mixture.of(Gaussian.isotropic(len(self.encoding.scales) + 1, 1, intercept_variance))

    def _rule(self, counts: np.ndarray) -> Rule:
        return PlugIn()


def _finite(values: Any, name: str) -> np.ndarray:
    array = np.array(values, dtype=float)
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity. Use finite numbers; 1e8 is all but flat.")
    return array


def _common_width(
    mean: np.ndarray, covariance: np.ndarray, factor: np.ndarray | None, names: Sequence[Any] | None
) -> int:
    widths = {*mean.shape, *covariance.shape}
    widths |= set() if factor is None else set(factor.shape[:1])
    widths |= set() if names is None else {len(names)}
    well_formed = covariance.ndim <= 2 if factor is None else covariance.ndim < factor.ndim == 2
    if len(widths) != 1 or mean.ndim > 1 or not well_formed:
        raise InputError(
            f"mean has shape {mean.shape} and covariance {covariance.shape}, which with any "
            "feature_names or factor do not agree on the number of columns. For d columns give d "
            "means, and d variances or (without factor) a d × d matrix."
        )
    return widths.pop()


def _structure(
    covariance: np.ndarray, factor: np.ndarray | None, width: int, intercept_variance: float
) -> Covariance:
    variances = np.diag(covariance) if covariance.ndim == 2 else np.broadcast_to(covariance, width)
    variances = np.append(variances, intercept_variance)
    if variances.min() < -1e-14 * np.abs(covariance).max():
        raise InputError(
            f"The covariance is not positive semidefinite: it has a variance of {variances.min():g}"
            ". Make every variance zero or more."
        )
    if covariance.ndim < 2:
        variances = np.maximum(variances, 0)
        if factor is None:
            return Diagonal(variances)
        return LowRank(np.pad(factor, ((0, 1), (0, 0))), variances)

    scaled = correlations(covariance)
    if not np.allclose(scaled, scaled.T, atol=1e-6):
        raise InputError("The covariance is not symmetric. Use (Σ + Σᵀ) / 2 if that is rounding.")
    if (lowest := np.linalg.eigvalsh(scaled)[0]) < -1e-6:
        raise InputError(
            "The covariance is not positive semidefinite: as correlations it has an eigenvalue of "
            f"{lowest:.3g}. Set its negative eigenvalues to zero, or add to its diagonal."
        )
    return Dense(linalg.block_diag((covariance + covariance.T) / 2, intercept_variance))
