"""What is believed of the weights before any label is fitted."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.layout import Layout
from hbprior.latent.posterior import GaussianPosterior
from hbprior.latent.term import Details
from hbprior.value import Value

NO_LABELS = np.zeros(2)


@dataclass(frozen=True)
class Rule:
    """How a posterior predicts: `averaged` over it, or with the MAP weights times `calibration`.

    The default is the rule of both papers.
    """

    averaged: bool = False
    calibration: float = 1.0


class Blend(NamedTuple):
    """How fitted components predict: by their `mixture_weights`, and with their weights times
    `calibrations`, plus `shifts` on the intercept of each score.

    Where components are hypotheses they have `names`, and the last is that rows say nothing.
    """

    mixture_weights: np.ndarray
    calibrations: np.ndarray
    shifts: np.ndarray
    names: tuple[str, ...] = ()


class Seen(NamedTuple):
    """The labels' counts, how many of them were descriptions, and the components' fits."""

    counts: np.ndarray
    described: float
    fits: Sequence[GaussianPosterior]


class Belief(Value, ABC):
    """A mixture of Gaussians over a layout, given how many labels there are of each class.

    One that was tuned on counts of distinct labels may ask that a fit `counts_copies_once`.
    """

    counts_copies_once = False

    @abstractmethod
    def mixture(self, layout: Layout, counts: np.ndarray) -> Mixture: ...

    def rule(self, layout: Layout, counts: np.ndarray) -> Rule:
        return Rule()

    def blend(self, layout: Layout, seen: Seen) -> Blend | None:
        """If the fitted components are not to be weighed by their evidence alone."""
        return None

    def layout_for(self, layout: Layout, X: Any) -> Layout:
        """If the belief can read more than one kind of X."""
        return layout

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
