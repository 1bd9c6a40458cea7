"""What every method ends in: a Gaussian over the weights, or a mixture of a few."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hbprior.families.family import Family
from hbprior.latent.covariance import Covariance, Dense, Diagonal
from hbprior.value import Value

# For classes that the old tasks lacked: half of Σ on each gives any two classes' contrast Σ.
OWN_CLASS_SCALE = 0.5**0.5


@dataclass(frozen=True, eq=False)
class Gaussian(Value):
    """N(`mean`, `covariance`), so that the weights are mean + Lz with z ~ N(0, I).

    Part of the covariance may be doubt in the mean, which all tasks share. That is carried by
    standard normal factors, and `coupling` is the covariance of z with them.
    """

    mean: np.ndarray
    covariance: Covariance
    coupling: np.ndarray | None = None

    @classmethod
    def diagonal(cls, variances: np.ndarray, mean: np.ndarray | None = None) -> "Gaussian":
        return cls(np.zeros(len(variances)) if mean is None else mean, Diagonal(variances))

    def draws_of_z(
        self, shape: tuple[int, ...], factors: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """(*shape, directions, draws), given the `factors` as (factors, draws)."""
        z = rng.standard_normal((*shape, self.covariance.n_directions, factors.shape[1]))
        if self.coupling is None:
            return z
        axes, correlations, factor_axes = self._coupling_parts
        kept = np.sqrt(1 - correlations**2)
        return z + axes @ ((kept - 1) * (axes.T @ z) + correlations * (factor_axes @ factors))

    @cached_property
    def _coupling_parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        assert self.coupling is not None
        axes, correlations, factor_axes = np.linalg.svd(self.coupling, full_matrices=False)
        return axes, correlations.clip(max=1)[:, None], factor_axes


@dataclass(frozen=True, eq=False)
class Mixture(Value):
    """Σₖ `mixture_weights`ₖ · `components`ₖ.

    The last `guarded` components are vague ones that stand for "unlike the old tasks". The others
    are clusters, or if it `is_over_spreads`, values that the spread between tasks may have.
    """

    components: tuple[Gaussian, ...]
    mixture_weights: np.ndarray
    guarded: int = 0
    is_over_spreads: bool = False

    @classmethod
    def of(cls, gaussian: Gaussian) -> "Mixture":
        return cls((gaussian,), np.ones(1))

    @property
    def n_clusters(self) -> int:
        return 1 if self.is_over_spreads else len(self.components) - self.guarded

    @property
    def mean(self) -> np.ndarray:
        return self.mixture_weights @ np.array([gaussian.mean for gaussian in self.components])

    @property
    def variances(self) -> np.ndarray:
        mean = self.mean
        moments = [
            gaussian.covariance.variances + (gaussian.mean - mean) ** 2
            for gaussian in self.components
        ]
        return self.mixture_weights @ np.array(moments)

    def covariance_matrix(self) -> np.ndarray:
        within = [gaussian.covariance.to_dense() for gaussian in self.components]
        offsets = np.array([gaussian.mean for gaussian in self.components]) - self.mean
        return (
            np.tensordot(self.mixture_weights, within, 1)
            + (offsets.T * self.mixture_weights) @ offsets
        )

    def verify(self, width: int) -> None:
        """Raise ValueError unless this is a distribution over `width` weights."""
        for gaussian in self.components:
            variances = gaussian.covariance.variances
            if not gaussian.mean.shape == variances.shape == (width,) or variances.min() < 0:
                raise ValueError("its Gaussian does not match its columns")
        if (
            self.mixture_weights.shape != (len(self.components),)
            or not (self.mixture_weights > 0).all()
        ):
            raise ValueError("its mixture has no valid shares")

    def with_families(self, family: Family) -> list[tuple[Gaussian, Family]]:
        """A second vague component stands for labels in other units, whose noise is so too."""
        families = [family] * len(self.components)
        families[-1] = family.in_other_units() if self.guarded > 1 else family
        return list(zip(self.components, families, strict=True))

    def without_guard(self) -> "Mixture":
        if not self.guarded:
            return self
        mixture_weights = self.mixture_weights[: -self.guarded]
        shares = mixture_weights / mixture_weights.sum()
        return Mixture(self.components[: -self.guarded], shares, 0, self.is_over_spreads)

    def shifted(self, shift: np.ndarray) -> "Mixture":
        """Plus an independent Gaussian: `shift` is its mean, and then a root of its covariance."""
        added = shift[:, 1:] @ shift[:, 1:].T
        components = tuple(
            Gaussian(gaussian.mean + shift[:, 0], Dense.of(gaussian.covariance.to_dense() + added))
            for gaussian in self.components
        )
        return replace(self, components=components)

    def mapped(self, linear: Callable[[np.ndarray], np.ndarray], shift: Any = 0) -> "Mixture":
        """The distribution of `linear`(w) + `shift`. That function takes columns of weights."""
        components = tuple(
            Gaussian(
                linear(gaussian.mean[:, None])[:, 0] + shift,
                Dense(linear(gaussian.covariance.dense_root())),
            )
            for gaussian in self.components
        )
        return replace(self, components=components)
