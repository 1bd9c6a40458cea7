"""What a label is, and how it follows from a row's score. The readers, the solver, the evidence,
the scoring and the sampler all ask a `Family`, and know no outcome of their own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from hbprior.families.roots import quantile_between
from hbprior.messages import InputError

if TYPE_CHECKING:
    from hbprior.families.noise import RobustWeights

# NumPy's arrays or JAX's. Code that takes both gets its functions from `namespace`.
Values: TypeAlias = Any
HessianVectorProduct: TypeAlias = Callable[[Values], Values]


NODES, _MASSES = np.polynomial.hermite_e.hermegauss(7)
NODE_SHARES = _MASSES / _MASSES.sum()
CHECKED_LEVEL = 0.9  # of the intervals that labels are checked against


def namespace(values: Values) -> Any:
    return values.__array_namespace__()


class Noise(NamedTuple):
    """What is known of one task's noise variance: a scaled inverse chi-squared distribution."""

    variance: Values
    degrees_of_freedom: Values


class Scores(NamedTuple):
    """A Gaussian over each row's scores. `centre` is (rows, scores).

    `variance` is a column, or for many classes (rows, classes, classes): that of each difference
    between two scores. It is None where only the centre counts. `offset` is the part of the centre
    that the user fixed. `noise` and `peak` are those of each row's task, and a `noise_scale` is
    the row's own.
    """

    centre: np.ndarray
    variance: np.ndarray | None = None
    offset: Values = 0.0
    noise: Noise | None = None
    peak: Values = -np.inf
    noise_scale: Values = None


class Residuals(NamedTuple):
    """The old rows under their tasks' posteriors.

    A fit multiplied each row's `weight` by its `precision`, of which its `inlier` is one factor.
    """

    y: np.ndarray
    centre: np.ndarray
    variance: np.ndarray
    weight: np.ndarray
    inlier: np.ndarray
    precision: np.ndarray
    task: np.ndarray


class Start(NamedTuple):
    """A first guess at a family, the score of an average row, and a fairly large effect on it."""

    family: "Family"
    centre: float = 0.0
    unit: float = 1.0


class Parameter(NamedTuple):
    """A number or a vector that a family has beside the scores, and that all tasks share.

    Its hyperprior is `scale` · z, where z is a standard normal that keeps the product between `low`
    and `high`. None is no bound. If it is `in_score_units`, `Family.score_unit` multiplies it too.
    """

    value: Values
    scale: float = 1.0
    low: float | None = 0.0
    high: float | None = None
    in_score_units: bool = False


class Family(ABC):
    """A frozen dataclass, which JAX takes as a tree of its fields.

    `loss` and `derivatives` take one score a row, or where there are several a last axis of them.
    y has a last axis too if the label has further `parts`, and only the family looks along it.
    """

    outcome: ClassVar[str]
    noun: ClassVar[str]
    # The roles of the columns that belong to the label, in the order in which they follow it in y.
    parts: ClassVar[tuple[str, ...]] = ()
    score_name: ClassVar[str] = "log odds"
    # The first is the `deviance`, which `loss_meaning` explains to the reader of a report.
    metric_names: ClassVar[tuple[str, ...]] = ("deviance", "absolute_error")
    loss_meaning: ClassVar[str] = "Deviance is 0 for perfect predictions."
    # Whether a prediction depends on the score's variance as well as its centre.
    is_curved: ClassVar[bool] = True
    # Whether it predicts a probability for each class, and so goes with the classifiers.
    has_classes: ClassVar[bool] = False
    # Whether a task must have several rows for its noise to be told from its level.
    needs_repeats: ClassVar[bool] = True

    @property
    def n_scores(self) -> int:
        return 1

    @property
    def robust(self) -> "RobustWeights | None":
        """If a fit is to learn its task's noise, and which labels to distrust."""
        return None

    @property
    def facts(self) -> dict[str, Any]:
        return {}

    def faults(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Each thing that a label must be besides finite, and the rows where it is not."""
        return {}

    def advice(self, y: np.ndarray) -> str:
        """A sentence, if these labels look as though another outcome would suit them better."""
        return ""

    def check_intervals(self, ends: np.ndarray) -> None:
        """Warn of those that hold values which no label could have."""
        return

    def observed(self, y: np.ndarray) -> np.ndarray:
        """One number for each label, on the scale of the predictions."""
        return y[..., 0] if self.parts else y

    def plain(self) -> "Family":
        """As in a textbook's mixed model: one noise for all tasks, and no label set aside."""
        return self

    def without_robust_weights(self) -> "Family":
        return self.plain() if self.robust else self

    def simpler(self) -> "Family | None":
        """A form to fall back on, if this one's predictions do not add up."""
        return None

    def in_other_units(self) -> "Family":
        """For a task whose labels may be of any size."""
        return self

    def averaged(
        self, scores: Values, variance: Values, y: Values
    ) -> tuple[Values, Values, Values]:
        """The loss, its gradient and its curvature, averaged over N(`scores`, `variance`)."""
        xp, nodes = namespace(scores), NODES.reshape(-1, *[1] * scores.ndim)
        at = scores + xp.sqrt(variance) * nodes
        gradient, hessian_times = self.derivatives(at, y)
        each = self.loss(at, y), gradient, hessian_times(xp.ones((*at.shape, 1)))[..., 0]
        return tuple(xp.tensordot(NODE_SHARES, it, 1) for it in each)

    def diagonal_derivatives(self, scores: np.ndarray, y: np.ndarray) -> tuple[Values, Values]:
        """The loss's gradient and its Hessian's diagonal, with a column for each score."""
        gradient, hessian_times = self.derivatives(scores, y)
        return gradient[:, None], hessian_times(np.ones((len(gradient), 1)))

    def at(self, scores: np.ndarray) -> np.ndarray:
        """What certain `scores` of any shape predict. Classes add a last axis."""
        rows = scores.shape[:-1] if self.n_scores > 1 else scores.shape
        expected = self.expected(Scores(scores.reshape(-1, self.n_scores), peak=np.inf))
        return expected.reshape(*rows, *expected.shape[1:])

    def totals(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What certain `scores` predict for each row, and what was seen. They should add alike."""
        return self.at(scores), self.observed(y)

    def is_inside(self, ends: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Whether each label lies in its 90% interval, or the chance of it if that is not seen."""
        return (ends[:, 0] <= self.observed(y)) & (self.observed(y) <= ends[:, 1])

    def errors(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The second metric, for each row."""
        return np.abs(self.at(scores) - self.observed(y))

    def rankings(self, scores: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        """Any further metrics, along the last axis of rows and averaged over the first."""
        return []

    def calibration(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """Predictions to sort into bins, and two values for each that should agree in every bin."""
        return self.at(scores), *self.totals(scores, y)

    def start(self, y: np.ndarray, offset: np.ndarray, weight: np.ndarray) -> Start:
        return Start(self)

    def refitted(self, residuals: Residuals) -> "Family":
        """One step toward the likeliest values of its own fields."""
        return self

    def finished(self, residuals: Residuals) -> "Family":
        """With the fields that shape only its intervals, which are learned once, at the end."""
        return self

    def peaks(self, y: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """How high each label shows that a score, less its offset, may go."""
        return np.full(len(y), -np.inf)

    def deviance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The loss by which predictions are compared."""
        return self.loss(scores, y)

    @abstractmethod
    def loss(self, scores: Values, y: Values) -> Values:
        """-log p(y | scores), for each row."""

    @abstractmethod
    def derivatives(self, scores: Values, y: Values) -> tuple[Values, HessianVectorProduct]:
        """The loss's gradient, and a function that multiplies by its Hessian.

        That function takes changes to the scores, with one more axis to list them.
        """

    @abstractmethod
    def expected(self, scores: Scores) -> np.ndarray:
        """A mean for each row, which mixtures may average: for classes, each one's probability."""

    @abstractmethod
    def link(self, expected: np.ndarray) -> np.ndarray:
        """The scores that would give that prediction if they were certain."""

    @abstractmethod
    def quantile(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, level: float
    ) -> np.ndarray:
        """One end of an interval, under a mixture of `parts`."""

    @abstractmethod
    def information(self, expected: np.ndarray) -> np.ndarray:
        """How much each row's label would tell about its score: the expected curvature."""

    def draw(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A label for each row. A family with parts overrides `replicate` instead."""
        raise NotImplementedError

    def counts(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """All that a belief may know of the labels: how many there are of each class."""
        return weight.sum(keepdims=True)

    def predicted(self, parts: Sequence[Scores], mixture_weights: np.ndarray) -> np.ndarray:
        """What `predict` gives, under a mixture of `parts`."""
        return mixed(mixture_weights, [*map(self.expected, parts)])

    # For a label that is a time to an event.

    def survival(
        self, parts: Sequence[Scores], mixture_weights: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        """Each row's chance of no event by each time."""
        raise InputError(
            f"The label is {self.noun}, and only a duration has a survival curve. Learn with "
            "outcome='duration' (--outcome duration)."
        )

    def horizons(self, y: np.ndarray) -> np.ndarray:
        """The times at which a report draws survival curves, if it does."""
        return np.empty(0)

    def survivors(self, y: np.ndarray, weight: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The share of these labels with no event by each time."""
        raise NotImplementedError

    # What the sampler asks. With these defaults it needs only `loss`, and `draw` for its checks.

    @property
    def parameters(self) -> dict[str, Parameter]:
        """What the sampler draws beside the weights. By default each is the field of its name."""
        return {}

    def with_parameters(self, values: Mapping[str, Values]) -> "Family":
        """This family at one draw of its `parameters`."""
        return replace(self, **values)  # type: ignore[type-var]

    def score_unit(self, start: Start) -> float:
        """The unit in which the hyperpriors measure a score."""
        return 1.0

    @property
    def normal_variance(self) -> Values | None:
        """v, if `loss` is that of y ~ N(score, v). The tasks' weights then integrate out."""
        return None

    def replicate(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New labels in place of y. Parts that are given, such as a number of trials, stay."""
        return self.draw(scores, rng)

    def statistic(self, y: np.ndarray, observed: np.ndarray) -> tuple[str, np.ndarray]:
        """What predictive checks average over a task: its name, and a number for each label.

        y has the shape of the `observed` labels, after any axes of replications.
        """
        return "Mean label", self.observed(y)


class ClassFamily(Family):
    """A label is its class's position, and a prediction is a probability for each class."""

    outcome = "classes"
    noun = "a class"
    has_classes = True
    metric_names = "log_loss", "error", "auc"
    loss_meaning = "Log loss scores the probabilities: 0 is perfect, and 0.69 is a coin toss."

    def totals(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expected = self.at(scores)
        return expected, np.eye(expected.shape[-1])[y]


def auc(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Averaged over the first two axes: each class against the rest, and the episodes."""
    from scipy import stats  # which is slow to load, and not needed to predict

    n_yes, n_no = y.sum(axis=-1), (1 - y).sum(axis=-1)
    wins = (stats.rankdata(scores, axis=-1) * y).sum(axis=-1) - n_yes * (n_yes + 1) / 2
    ranked = np.count_nonzero(n_yes * n_no) or np.nan  # a test set of one class has no AUC
    return (wins / np.maximum(n_yes * n_no, 1)).sum(axis=(0, 1)) / ranked


def rounded(values: Values, digits: int = 2) -> np.ndarray:
    """To so many significant digits, so that a saved field gives away no row's label."""
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"))(values)


def special_functions(values: Values) -> Any:
    """SciPy's, or JAX's for its arrays."""
    return special if namespace(values) is np else import_module("jax.scipy.special")


def log_gamma(values: Values) -> Values:
    return special_functions(values).gammaln(values)


def mixed(mixture_weights: np.ndarray, values: Values) -> np.ndarray:
    """The mean over components, which lie along axis 0. Each row may have shares of its own."""
    values = np.asarray(values)
    return (
        np.expand_dims(mixture_weights, tuple(range(mixture_weights.ndim, values.ndim))) * values
    ).sum(axis=0)


def normal_quantile(
    centres: np.ndarray, variances: np.ndarray, mixture_weights: np.ndarray, level: float
) -> np.ndarray:
    """The quantile of a mixture of normal distributions, whose components lie along axis 0."""
    deviations = np.sqrt(np.maximum(variances, 1e-300))
    each = centres + special.ndtri(level) * deviations

    def mass_below(point: np.ndarray) -> np.ndarray:
        return mixed(mixture_weights, special.ndtr((point - centres) / deviations))

    # A mixture's quantile lies between those of its components.
    return quantile_between(mass_below, level, each.min(axis=0), each.max(axis=0))
