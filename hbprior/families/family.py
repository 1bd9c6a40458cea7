"""What a label is, and how it follows from a row's score: valid labels, a likelihood, a link and a
way to draw. The readers, the solver and the learner ask a `Family`, and know no outcome.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from hbprior.families.noise import Noise as Noise
from hbprior.families.noise import RobustWeights

# NumPy's arrays or JAX's. Code that takes both gets its functions from `namespace`.
Values: TypeAlias = Any
HessianVectorProduct: TypeAlias = Callable[[Values], Values]


NODES, _MASSES = np.polynomial.hermite_e.hermegauss(7)
NODE_SHARES = _MASSES / _MASSES.sum()


def namespace(values: Values) -> Any:
    return values.__array_namespace__()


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


class Family(ABC):
    """A frozen dataclass, which JAX takes as a tree of its fields.

    `loss` and `derivatives` take one score a row, or where there are several a last axis of them.
    y has a last axis too if the label has further `parts`, and only the family looks along it.
    """

    outcome: ClassVar[str]
    noun: ClassVar[str]
    # The roles of the columns that belong to the label, in the order in which they follow it in y.
    parts: ClassVar[tuple[str, ...]] = ()
    # Whether its loss is other than a quadratic in the score.
    is_curved: ClassVar[bool] = True
    # Whether it predicts a probability for each class, and so goes with the classifiers.
    has_classes: ClassVar[bool] = False
    # Whether it counts events, so that a table of them may have no row where there were none.
    counts_events: ClassVar[bool] = False

    @property
    def n_scores(self) -> int:
        return 1

    @property
    def has_log_link(self) -> bool:
        """Whether its mean is exp(score). If so, it has a `largest_variance`."""
        return False

    @property
    def mean_needs_variance(self) -> bool:
        return self.is_curved or self.has_log_link

    @property
    def robust(self) -> RobustWeights | None:
        """If a fit is to learn its task's noise, and which labels to distrust."""
        return None

    def faults(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Each thing that a label must be besides finite, and the rows where it is not."""
        return {}

    def observed(self, y: np.ndarray) -> np.ndarray:
        """One number for each label, on the scale of the predictions."""
        return y[..., 0] if self.parts else y

    def as_score(self, y: np.ndarray) -> np.ndarray:
        """The labels as `loss` and `derivatives` take them."""
        return y

    def as_compared(self, y: np.ndarray | None = None) -> "Family":
        """The family by which it and other models are judged, whose loss takes labels as they are.
        Any noise is that of a typical one of y.
        """
        return self

    def plain(self) -> "Family":
        """As in a textbook's mixed model: one noise for all tasks, and no label set aside."""
        return self

    def without_robust_weights(self) -> "Family":
        return self.plain() if self.robust else self

    def simpler(self, learned: Any, offset: np.ndarray) -> "Family | None":
        """A form to start again from, if predictions under the `learned` one do not add up."""
        return None

    def exposure_weights(self, offset: np.ndarray) -> Values:
        """What each row's weight is multiplied by."""
        return 1.0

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
        at_nodes = self.loss(at, y), gradient, hessian_times(xp.ones((*at.shape, 1)))[..., 0]
        return tuple(xp.tensordot(NODE_SHARES, values, 1) for values in at_nodes)

    def diagonal_derivatives(self, scores: np.ndarray, y: np.ndarray) -> tuple[Values, Values]:
        """The loss's gradient and its Hessian's diagonal, with a column for each score."""
        gradient, hessian_times = self.derivatives(scores, y)
        return gradient[:, None], hessian_times(np.ones((len(gradient), 1)))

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

    @abstractmethod
    def draw(self, scores: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New labels in place of y, of which only the given parts are read, such as trials."""

    def counts(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """All that a belief may know of the labels: how many there are of each class."""
        return weight.sum(keepdims=True)

    def predicted(self, parts: Sequence[Scores], mixture_weights: np.ndarray) -> np.ndarray:
        """What `predict` gives, under a mixture of `parts`."""
        return mixed(mixture_weights, [*map(self.expected, parts)])


class ClassFamily(Family):
    """A label is its class's position, and a prediction is a probability for each class."""

    outcome = "classes"
    noun = "a class"
    has_classes = True


def rounded(values: Values, digits: int = 2) -> np.ndarray:
    """To so many significant digits, so that a saved field gives away no row's label."""
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"))(values)


def special_functions(values: Values) -> Any:
    """SciPy's, or JAX's for its arrays."""
    return special if namespace(values) is np else import_module("jax.scipy.special")


def log_gamma(values: Values) -> Values:
    return special_functions(values).gammaln(values)


def moments_of(parts: Sequence[Scores]) -> np.ndarray:
    """Their centres and then their variances, each as (components, rows, scores)."""
    return np.swapaxes([(part.centre, part.variance) for part in parts], 0, 1)


def mixed(mixture_weights: np.ndarray, values: Values) -> np.ndarray:
    """The mean over components, which lie along axis 0. Each row may have shares of its own."""
    values = np.asarray(values)
    other_axes = tuple(range(mixture_weights.ndim, values.ndim))
    return (np.expand_dims(mixture_weights, other_axes) * values).sum(axis=0)
