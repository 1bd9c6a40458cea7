"""Prediction rules: how a posterior over weights becomes probabilities."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from hbprior.model.covariance import Matrix
from hbprior.solve.posterior import MixturePosterior, Posterior, class_probabilities

# The logistic function as a mixture of normal distribution functions, Σₖ shareₖ Φ(slopeₖ x),
# good to 5e-5 (Monahan and Stefanski 1992). Each term has an exact Gaussian average.
_SHARES = np.array([0.252201578098282, 0.585225059235736, 0.162573362665982])
_SLOPES = np.array([0.907930837449693, 0.577787276140136, 0.364037729479770])


class Rule(ABC):
    """A rule reads each component as a Gaussian over a row's logits."""

    @abstractmethod
    def weights(self, component: Posterior) -> np.ndarray:
        """The weights that centre that Gaussian."""

    def variances(self, component: Posterior, rows: Matrix) -> np.ndarray:
        return component.logit_variances(rows)

    def component_probabilities(self, component: Posterior, rows: Matrix) -> np.ndarray:
        return class_probabilities(rows @ self.weights(component))

    def mean_weights(self, posterior: MixturePosterior) -> np.ndarray:
        each = [self.weights(component) for component in posterior.components]
        return np.tensordot(posterior.shares, each, 1)

    def probabilities(self, posterior: MixturePosterior, rows: Matrix) -> np.ndarray:
        each = [self.component_probabilities(part, rows) for part in posterior.components]
        return np.tensordot(posterior.shares, each, 1)

    def logits(self, posterior: MixturePosterior, rows: Matrix) -> np.ndarray:
        """Scores whose sigmoid, or softmax, is `probabilities`."""
        log_p = np.log(np.maximum(self.probabilities(posterior, rows), 1e-300))
        return np.diff(log_p) if log_p.shape[1] == 2 else log_p

    def quantile(self, posterior: MixturePosterior, rows: Matrix, level: float) -> np.ndarray:
        """A posterior quantile of the probability of `classes_[1]`, or of each of many classes."""
        centres = np.array(
            [_against_the_rest(rows @ self.weights(each)) for each in posterior.components]
        )
        variances = np.array([self.variances(each, rows) for each in posterior.components])
        deviations = np.sqrt(np.maximum(variances, 1e-300))[:, :, None]
        # A mixture's quantile lies between those of its components.
        each = centres + special.ndtri(level) * deviations
        low, high = each.min(axis=0), each.max(axis=0)
        for _ in range(40 if len(centres) > 1 else 0):
            middle = (low + high) / 2
            mass = np.tensordot(posterior.shares, special.ndtr((middle - centres) / deviations), 1)
            low, high = np.where(mass < level, middle, low), np.where(mass < level, high, middle)
        return special.expit((low + high) / 2)


@dataclass(frozen=True)
class PlugIn(Rule):
    """The MAP weights times `calibration`. At 1 this is the rule of both papers."""

    calibration: float = 1.0

    def weights(self, component: Posterior) -> np.ndarray:
        return self.calibration * component.mode

    def logits(self, posterior: MixturePosterior, rows: Matrix) -> np.ndarray:
        if len(posterior.components) > 1:
            return super().logits(posterior, rows)
        return rows @ self.weights(posterior.components[0])


@dataclass(frozen=True)
class Averaged(Rule):
    """The probability averaged over the posterior."""

    def weights(self, component: Posterior) -> np.ndarray:
        return component.mean

    def component_probabilities(self, component: Posterior, rows: Matrix) -> np.ndarray:
        logits, variances = rows @ component.mean, component.logit_variances(rows)[:, None]
        if logits.shape[1] > 2:
            return class_probabilities(logits / np.sqrt(1 + np.pi / 8 * variances))
        scores = logits * _SLOPES / np.sqrt(1 + _SLOPES**2 * variances)
        return np.column_stack([special.ndtr(-scores) @ _SHARES, special.ndtr(scores) @ _SHARES])


def _against_the_rest(logits: np.ndarray) -> np.ndarray:
    if logits.shape[1] == 1:
        return logits
    return special.logit(np.clip(class_probabilities(logits), 1e-300, 1 - 1e-16))
