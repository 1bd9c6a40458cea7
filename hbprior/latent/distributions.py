"""What every method ends in: a Gaussian over the weights, or a mixture of a few."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hbprior.families.family import Family
from hbprior.latent.covariance import Covariance, Dense, Diagonal
from hbprior.value import Value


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


@dataclass(frozen=True, eq=False)
class Mixture(Value):
    """Σₖ `mixture_weights`ₖ · `components`ₖ.

    The last `guarded` components are vague ones that stand for "unlike the old tasks".
    """

    components: tuple[Gaussian, ...]
    mixture_weights: np.ndarray
    guarded: int = 0

    @classmethod
    def of(cls, gaussian: Gaussian) -> "Mixture":
        return cls((gaussian,), np.ones(1))

    @property
    def mean(self) -> np.ndarray:
        return self.mixture_weights @ np.array([each.mean for each in self.components])

    @property
    def variances(self) -> np.ndarray:
        mean = self.mean
        moments = [each.covariance.variances + (each.mean - mean) ** 2 for each in self.components]
        return self.mixture_weights @ np.array(moments)

    def covariance_matrix(self) -> np.ndarray:
        within = [each.covariance.to_dense() for each in self.components]
        offsets = np.array([each.mean for each in self.components]) - self.mean
        return (
            np.tensordot(self.mixture_weights, within, 1)
            + (offsets.T * self.mixture_weights) @ offsets
        )

    def verify(self, width: int) -> None:
        """Raise ValueError unless this is a distribution over `width` weights."""
        for each in self.components:
            variances = each.covariance.variances
            if not each.mean.shape == variances.shape == (width,) or variances.min() < 0:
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
        return Mixture(self.components[: -self.guarded], mixture_weights / mixture_weights.sum())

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
                linear(each.mean[:, None])[:, 0] + shift,
                Dense(linear(each.covariance.dense_root())),
            )
            for each in self.components
        )
        return replace(self, components=components)
