"""A prior that the user states by hand."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from hbprior.estimators.prior import Prior
from hbprior.families.yes_no import YES_NO
from hbprior.features.table_layout import plain_layout
from hbprior.latent.belief import Fixed
from hbprior.latent.covariance import Covariance, Dense, Diagonal, LowRank, correlations
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.prior import Origin, Schema
from hbprior.messages import InputError
from hbprior.summaries.distribution import INTERCEPT_NAME


class GaussianPrior(Prior):
    """w ~ N(`mean`, Σ) over unscaled numeric columns. It predicts with the MAP weights.

    Args:
        mean: μ, one number for each column, or one for all.
        covariance: Σ, as a matrix (which may be singular), its diagonal, or one variance.
        feature_names: Names by which a DataFrame's columns are matched, rather than by position.
            One may be "(intercept)", which then keeps its covariances with the slopes.
        intercept_mean, intercept_variance: Otherwise, the intercept's own Gaussian.
        factor: F, of shape (columns, rank), for Σ = FFᵀ + diag(`covariance`).

    Examples:
        >>> import hbprior
        >>> prior = hbprior.GaussianPrior(mean=[1.0, -1.0], covariance=[0.5, 2.0])
        >>> prior.predict_proba([[2, 0], [1, 1]])[:, 1].round(2).tolist()
        [0.88, 0.5]
    """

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
        names = None if feature_names is None else list(feature_names)
        mean = np.broadcast_to(mean, width)
        covariance = covariance if covariance.ndim else np.full(width, covariance)
        if names is None or INTERCEPT_NAME not in names:
            mean, covariance, factor = _with_intercept(mean, covariance, factor, *intercept)
        elif (intercept_mean, intercept_variance) != (0, 100) or names.count(INTERCEPT_NAME) > 1:
            raise InputError(
                f"The intercept is stated twice. With {INTERCEPT_NAME!r} among feature_names, "
                "leave intercept_mean and intercept_variance out."
            )
        else:
            order = np.argsort([name == INTERCEPT_NAME for name in names], kind="stable")
            mean, factor = mean[order], None if factor is None else factor[order]
            covariance = covariance[np.ix_(*[order] * covariance.ndim)]
            names.remove(INTERCEPT_NAME)
        layout = plain_layout(len(mean) - 1, names)
        belief = Fixed(Mixture.of(Gaussian(mean, _structure(covariance, factor))))
        super().__init__(
            layout, YES_NO, belief, Schema(shared=True), Origin("gaussian"), is_stated=True
        )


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


def _with_intercept(
    mean: np.ndarray,
    covariance: np.ndarray,
    factor: np.ndarray | None,
    intercept_mean: float,
    variance: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Last, and independent of the slopes."""
    extend = linalg.block_diag if covariance.ndim == 2 else np.append
    factor = None if factor is None else np.pad(factor, [(0, 1), (0, 0)])
    return np.append(mean, intercept_mean), extend(covariance, variance), factor


def _structure(covariance: np.ndarray, factor: np.ndarray | None) -> Covariance:
    check_covariance(covariance, "The covariance")
    if covariance.ndim == 2:
        return Dense.of((covariance + covariance.T) / 2)
    variances = np.maximum(covariance, 0)
    return Diagonal(variances) if factor is None else LowRank(factor, variances)


def check_covariance(covariance: np.ndarray, what: str) -> None:
    """A matrix, or its diagonal."""
    variances = np.diag(covariance) if covariance.ndim == 2 else covariance
    if variances.min() < -1e-14 * np.abs(covariance).max():
        raise InputError(
            f"{what} is not positive semidefinite: it has a variance of {variances.min():g}. "
            "Make every variance zero or more."
        )
    if covariance.ndim < 2:
        return
    scaled = correlations(covariance)
    if not np.allclose(scaled, scaled.T, atol=1e-6):
        raise InputError(f"{what} is not symmetric. Use (Σ + Σᵀ) / 2 if that is rounding.")
    if (lowest := np.linalg.eigvalsh(scaled)[0]) < -1e-6:
        raise InputError(
            f"{what} is not positive semidefinite: as correlations it has an eigenvalue of "
            f"{lowest:.3g}. Set its negative eigenvalues to zero, or add to its diagonal."
        )
