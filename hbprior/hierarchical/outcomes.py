"""What the sampler needs of each outcome beside its loss: parameters, a unit and a statistic."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from hbprior.families.amount import POWERS, Amount
from hbprior.families.classes import Classes
from hbprior.families.count import Count
from hbprior.families.duration import Duration
from hbprior.families.family import Family, Start, Values, namespace
from hbprior.families.measurement import Measurement
from hbprior.families.number import UNITS_IN_A_DEVIATION, Number
from hbprior.families.successes import Successes
from hbprior.families.yes_no import YesNo


class Parameter(NamedTuple):
    """A number or a vector that a family has beside the scores, and that all tasks share.

    Its hyperprior is `scale` · z, where z is a standard normal that keeps the product between `low`
    and `high`. None is no bound. If it is `in_score_units`, the `score_unit` multiplies it too.
    """

    value: Values
    scale: float = 1.0
    low: float | None = 0.0
    high: float | None = None
    in_score_units: bool = False


@dataclass(frozen=True)
class Sampled:
    """These defaults suit a family with no parameters."""

    family: Any

    @property
    def parameters(self) -> dict[str, Parameter]:
        """What the sampler draws beside the weights. By default each is the field of its name."""
        return {}

    def at(self, values: Mapping[str, Values]) -> Family:
        """The family at one draw of its `parameters`."""
        return replace(self.family, **values)

    def score_unit(self, start: Start) -> float:
        """The unit in which the hyperpriors measure a score."""
        return 1.0

    @property
    def normal_variance(self) -> Values | None:
        """v, if the loss is that of y ~ N(score, v). The tasks' weights then integrate out."""
        return None

    def statistic(self, y: np.ndarray, observed: np.ndarray) -> tuple[str, np.ndarray]:
        """What predictive checks average over a task: its name, and a number for each label.

        y has the shape of the `observed` labels, after any axes of replications.
        """
        return "Mean label", self.family.observed(y)


@singledispatch
def sampled(family: Family) -> Sampled:
    return Sampled(family)


@sampled.register(YesNo)
class SampledYesNo(Sampled):
    def statistic(self, y: np.ndarray, observed: np.ndarray) -> tuple[str, np.ndarray]:
        return "Share of positive labels", y


@sampled.register(Classes)
class SampledClasses(Sampled):
    def statistic(self, y: np.ndarray, observed: np.ndarray) -> tuple[str, np.ndarray]:
        return "Share of the commonest class", y == np.bincount(observed).argmax()


class _InLabelUnits(Sampled):
    def score_unit(self, start: Start) -> float:
        """The labels' standard deviation."""
        return UNITS_IN_A_DEVIATION * start.unit


@sampled.register(Number)
class SampledNumber(_InLabelUnits):
    @property
    def parameters(self) -> dict[str, Parameter]:
        return {"noise": Parameter(self.family.variance**0.5, in_score_units=True)}

    def at(self, values: Mapping[str, Values]) -> Family:
        return replace(self.family, variance=values["noise"] ** 2)

    @property
    def normal_variance(self) -> Values:
        return self.family.variance


@sampled.register(Measurement)
class SampledMeasurement(_InLabelUnits):
    @property
    def parameters(self) -> dict[str, Parameter]:
        noise = Parameter(self.family.noise, in_score_units=True)
        return {"noise": noise} if self.family.learns_noise else {}


@sampled.register(Count)
class SampledCount(Sampled):
    @property
    def parameters(self) -> dict[str, Parameter]:
        return {"overdispersion": Parameter(1 / self.family.shape)}

    def at(self, values: Mapping[str, Values]) -> Family:
        return replace(self.family, shape=1 / values["overdispersion"])

    def statistic(self, y: np.ndarray, observed: np.ndarray) -> tuple[str, np.ndarray]:
        return "Mean of log(1 + label)", np.log1p(y)


@sampled.register(Amount)
class SampledAmount(Sampled):
    @property
    def parameters(self) -> dict[str, Parameter]:
        return {
            "variation": Parameter(self.family.variation, 5.0),
            "power": Parameter(self.family.power, 5.0, *POWERS),
        }

    def statistic(self, y: np.ndarray, observed: np.ndarray) -> tuple[str, np.ndarray]:
        return "Mean square root of the label", np.sqrt(y)


@sampled.register(Successes)
class SampledSuccesses(Sampled):
    @property
    def parameters(self) -> dict[str, Parameter]:
        overdispersion = Parameter(self.family.overdispersion, 0.2)
        return {"overdispersion": overdispersion} if self.family.most else {}

    def statistic(self, y: np.ndarray, observed: np.ndarray) -> tuple[str, np.ndarray]:
        return "Mean share of successes", self.family.observed(y)


@sampled.register(Duration)
class SampledDuration(Sampled):
    @property
    def parameters(self) -> dict[str, Parameter]:
        """The baseline's shape, as a random walk. Its level is the intercept's to set."""
        steps = self.family.log_hazards[1:] - self.family.log_hazards[:-1]
        return {"hazard_steps": Parameter(steps, low=None)} if len(steps) else {}

    def at(self, values: Mapping[str, Values]) -> Family:
        if not values:
            return self.family
        xp = namespace(steps := values["hazard_steps"])
        shape = xp.cumsum(xp.concatenate([xp.zeros(1), steps]))
        level = self.family.log_hazards.mean()
        return replace(self.family, log_hazards=level + shape - shape.mean())

    def statistic(self, y: np.ndarray, observed: np.ndarray) -> tuple[str, np.ndarray]:
        median = np.median(observed[:, 0])
        return f"Share with an event by {median:.3g}", y[..., 1] * (y[..., 0] <= median)
