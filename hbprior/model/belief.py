"""What is believed of the weights before any label is fitted."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.layout import Layout
from hbprior.model.term import Details
from hbprior.model.value import Value

NO_LABELS = np.zeros(2)


@dataclass(frozen=True)
class Rule:
    """How a posterior predicts: `averaged` over it, or with the MAP weights times `calibration`.

    The default is the rule of both papers.
    """

    averaged: bool = False
    calibration: float = 1.0


class Belief(Value, ABC):
    """A mixture of Gaussians over a layout, given how many labels there are of each class."""

    @abstractmethod
    def mixture(self, layout: Layout, counts: np.ndarray) -> Mixture: ...

    def rule(self, layout: Layout, counts: np.ndarray) -> Rule:
        return Rule()

    def adapts(self, layout: Layout) -> bool:
        """Whether there is any use for unlabelled rows."""
        return layout.adapts

    def adapt(self, layout: Layout, X: Any) -> tuple[Layout, "Belief"]:
        return layout.adapt(layout.reader.pool(X)), self

    def details(self, layout: Layout, classes: tuple[Any, ...]) -> Details | None:
        """What to show in a summary, if not each feature's effect."""
        return None


@dataclass(frozen=True, eq=False)
class Fixed(Belief):
    """The same Gaussians whatever the labels."""

    gaussians: Mixture
    averaged: bool = False

    def mixture(self, layout: Layout, counts: np.ndarray) -> Mixture:
        return self.gaussians

    def rule(self, layout: Layout, counts: np.ndarray) -> Rule:
        return Rule(self.averaged)


@dataclass(frozen=True, eq=False)
class Ridge(Belief):
    """N(0, `variance` · I) with a free intercept: plain L2 regularisation."""

    variance: float = 1.0
    intercept_variance: float = 1e8

    def mixture(self, layout: Layout, counts: np.ndarray) -> Mixture:
        # With a class unseen, a free intercept would rule it out altogether.
        intercept = self.intercept_variance if counts.all() else self.variance
        return Mixture.of(Gaussian.diagonal(layout.filled(self.variance, intercept)))
