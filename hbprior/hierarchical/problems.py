"""Each model set up on some old tasks: its arguments, its point estimate, its predictive prior."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from hbprior.data.tasks import Tasks
from hbprior.hierarchical import models
from hbprior.messages import InputError
from hbprior.methods.design import Design
from hbprior.methods.ensemble import MOST_FEATURES, ensemble_gaussian
from hbprior.methods.method import origin_of, require, require_kind, require_yes_no
from hbprior.methods.pair_covariance.belief import INTERCEPT_VARIANCE
from hbprior.methods.pair_covariance.equation_4 import gram, orthonormal_axes
from hbprior.methods.pair_covariance.features import PairFeatures
from hbprior.methods.pair_covariance.method import PairCovariance
from hbprior.model.belief import Fixed
from hbprior.model.covariance import Dense
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.matrices import as_dense
from hbprior.model.prior import Prior
from hbprior.solve.runtime import compiled
from hbprior.terms.kinds import TABLE, TEXT, Kind
from hbprior.terms.text.vocabulary import Bag, Vocabulary

MOST_WORDS = 300
MOST_WEIGHTS = 30_000
MOST_CELLS = 2_000_000
_ROWS_PER_TASK = {TEXT: 60}
_COMPONENTS = 3
_DRAWS_IN_A_COMPONENT = 100

Values = Mapping[str, np.ndarray]
_unit_root = compiled(models.unit_root)


@dataclass(frozen=True, eq=False)
class Size:
    """How much of the old tasks the sampler sees. `pool` is a new task's unlabelled text."""

    words: int = 100
    rows_per_task: int | None = None
    most_tasks: int | None = None
    pool: Sequence[str] = ()

    def __post_init__(self) -> None:
        require(2 <= self.words <= MOST_WORDS, "words (--words)", self.words, f"2 to {MOST_WORDS}")
        for setting in ("rows_per_task", "most_tasks"):
            value = getattr(self, setting)
            require(value is None or value >= 2, setting, value, "2 or more")

    def cut(self, tasks: Tasks, rng: np.random.Generator) -> Tasks:
        require_yes_no(tasks, "Full Bayes")
        most = self.rows_per_task or _ROWS_PER_TASK.get(tasks.kind, len(tasks.y))
        kept = np.sort(rng.permutation(len(tasks))[: self.most_tasks])
        groups = [
            rows if len(rows) <= most else np.sort(rng.permutation(rows)[:most])
            for rows in (tasks.members[task] for task in kept)
        ]
        return tasks.regrouped(groups, [tasks.names[task] for task in kept])


class Problem(ABC):
    """Methods that take `values` get draws with the chains run together."""

    name: ClassVar[str]
    reads: ClassVar[tuple[Kind, ...]]
    usual_draws: ClassVar[int]
    model: Callable[..., None]
    tasks: Tasks
    point: Prior
    point_seconds: float

    @property
    def arguments(self) -> dict[str, Any]:
        tasks, layout = self.tasks, self.point.layout
        X = as_dense(layout.encode(layout.reader.accept(tasks.X)))
        return {"X": X, "task": tasks.index, "y": tasks.y, "n_tasks": len(tasks)}

    @property
    def names(self) -> dict[str, Sequence]:
        tasks = [str(name) if isinstance(name, bool) else name for name in self.tasks.names]
        return {"task": tasks, "feature": list(self.point.layout.names)}

    def stated(self, sampled: Values) -> dict[str, np.ndarray]:
        """The sampler's draws, in the coordinates of the papers."""
        return dict(sampled)

    @abstractmethod
    def point_estimates(self) -> list[tuple[str, str, str, float]]:
        """For each: the variable, its coordinate (or ""), a name to show, and the value."""

    @abstractmethod
    def _spread(self, values: Values) -> np.ndarray:
        """For each draw, one number for how far tasks differ."""

    @abstractmethod
    def _gaussian(self, values: Values) -> Gaussian:
        """The mean and covariance of a new task's weights, over these draws."""

    def predictive(self, values: Values) -> Prior:
        """A component for each third of the draws by spread keeps the predictive's heavy tails."""
        hyperparameters = {name: each for name, each in values.items() if name != "weights"}
        groups = np.array_split(np.argsort(self._spread(values)), _COMPONENTS)
        components = tuple(
            self._gaussian({name: each[group] for name, each in hyperparameters.items()})
            for group in groups
        )
        mixture = Mixture(
            components, np.array([len(each) for each in groups]) / sum(map(len, groups))
        )
        origin = origin_of(f"hierarchical {self.name}", self.tasks)
        return replace(self.point, belief=Fixed(mixture, averaged=True), origin=origin)

    def _check_size(self, width: int) -> None:
        n_weights, n_cells = len(self.tasks) * width, len(self.tasks.y) * width
        if n_weights > MOST_WEIGHTS or n_cells > MOST_CELLS:
            raise InputError(
                f"This is too large for NUTS: {n_weights:,} weights (the limit is {MOST_WEIGHTS:,})"
                f" and {n_cells:,} cells (the limit is {MOST_CELLS:,}). Shrink it with "
                "--most-tasks, --rows-per-task, and --features or --words."
            )


class EnsembleProblem(Problem):
    name = "ensemble"
    reads = (TABLE,)
    usual_draws = 2500  # cheap ones, and σ mixes slowly
    model = staticmethod(models.ensemble_model)

    def __init__(self, tasks: Tasks, size: Size, rng: np.random.Generator) -> None:
        require_kind(tasks, self.reads, "The ensemble model", "use the model 'covariance'")
        self.tasks = size.cut(tasks, rng)
        self._check_size(tasks.X.shape[1] + 1)
        started = time.perf_counter()
        design = Design.of(self.tasks, self.name, MOST_FEATURES)
        self._check_size(design.layout.width)
        self._ensemble = ensemble_gaussian(design, tasks.family)
        origin = origin_of(self.name, self.tasks)
        self.point = design.prior(Mixture.of(self._ensemble), tasks.family, origin, averaged=False)
        self.point_seconds = time.perf_counter() - started

    @property
    def arguments(self) -> dict[str, Any]:
        return super().arguments | {"shared": self.tasks.schema.shared}

    def point_estimates(self) -> list[tuple[str, str, str, float]]:
        estimates = {"mu": self._ensemble.mean} if self.tasks.schema.shared else {}
        estimates["sigma"] = np.sqrt(self._ensemble.covariance.variances)
        return [
            (variable, feature, feature, value)
            for variable, values in estimates.items()
            for feature, value in zip(self.names["feature"], values, strict=True)
        ]

    def _spread(self, values: Values) -> np.ndarray:
        return (values["sigma"] ** 2).sum(axis=1)

    def _gaussian(self, values: Values) -> Gaussian:
        mu = values.get("mu", np.zeros_like(values["sigma"]))
        covariance = np.diag((values["sigma"] ** 2).mean(axis=0)) + np.cov(mu.T, ddof=0)
        return Gaussian(mu.mean(axis=0), Dense.of(covariance))


class CovarianceProblem(Problem):
    name = "covariance"
    reads = (TEXT, TABLE)
    usual_draws = 1500
    model = staticmethod(models.covariance_model)

    def __init__(self, tasks: Tasks, size: Size, rng: np.random.Generator) -> None:
        self.tasks = size.cut(tasks, rng)
        words = telling_words(self.tasks, size) if tasks.kind.has_pool else None
        width = len(words) if words else tasks.X.shape[1]
        require(
            width <= MOST_WORDS,
            "The number of features (--features)",
            width,
            f"at most {MOST_WORDS}",
        )
        self._check_size(width + 1)
        started = time.perf_counter()
        learner = PairCovariance(vocabulary=words).learner(self.tasks)
        self.point, self._features = learner.for_one_vocabulary(rng, None)
        self.point_seconds = time.perf_counter() - started
        self._identity, self._axes = traceless_axes(self._features)
        self._basis = np.array([self._features.matrix(axis) for axis in self._axes.T])

    @property
    def arguments(self) -> dict[str, Any]:
        return super().arguments | {"basis": self._basis}

    @property
    def names(self) -> dict[str, Sequence]:
        return super().names | {
            "pair_feature": np.array(self._features.names)[self._identified].tolist()
        }

    @property
    def _identified(self) -> np.ndarray:
        """A feature that is zero throughout this vocabulary has no ψ to speak of."""
        return np.abs(self._axes).sum(axis=1) > 0

    def stated(self, sampled: Values) -> dict[str, np.ndarray]:
        psi = self._identity + sampled["phi"] @ self._axes.T
        return {"psi": psi[..., self._identified], "q": sampled["q"], "weights": sampled["weights"]}

    def point_estimates(self) -> list[tuple[str, str, str, float]]:
        """On the model's scale: ψ for a mean diagonal of 1, and q times Σ's mean variance."""
        point: Any = self.point.belief
        psi = np.array(list(point.psi.values()))
        psi = psi[self._identified] / np.diag(self._features.matrix(psi)).mean()
        variance = (point.root**2).sum(axis=1).mean()
        searched = 1.5 * point.sizes <= max(3, *map(len, self.tasks.members))
        scales = zip(point.sizes[searched], point.scales[searched], strict=True)
        return [
            *(
                ("psi", name, name, value)
                for name, value in zip(self.names["pair_feature"], psi, strict=True)
            ),
            *(("q", "", f"searched at {size} labels", q * variance) for size, q in scales),
        ]

    def _spread(self, values: Values) -> np.ndarray:
        return values["q"]

    def _gaussian(self, values: Values) -> Gaussian:
        thinned = slice(None, None, -(-len(values["q"]) // _DRAWS_IN_A_COMPONENT))
        roots = np.array([_unit_root(phi, self._basis) for phi in values["phi"][thinned]])
        slopes = (values["q"][thinned, None, None] * roots @ roots.mT).mean(axis=0)
        covariance = self.point.layout.with_intercept(slopes, INTERCEPT_VARIANCE)
        return Gaussian(np.zeros(len(covariance)), Dense.of(covariance))


PROBLEMS = {"ensemble": EnsembleProblem, "covariance": CovarianceProblem}


def traceless_axes(features: PairFeatures) -> tuple[np.ndarray, np.ndarray]:
    """The ψ that gives I, and directions in ψ whose matrices are orthogonal to it and each other.

    Each has eigenvalues of mean square 1.
    """
    identity, n = np.eye(len(features.names))[0], features.word.shape[1]
    products = gram(features) / n
    without_trace = np.eye(len(identity)) - np.outer(identity, products[0])
    remaining = without_trace.T @ products @ without_trace
    varies = np.diag(remaining) > 1e-12 * np.diag(products)
    return identity, without_trace @ orthonormal_axes(remaining * np.outer(varies, varies))


def telling_words(tasks: Tasks, size: Size) -> list[str]:
    """Words that each task, in turn, uses more than the others do. No label is looked at.

    With a pool, every other word is one of its own.
    """
    bag = Bag.of([*tasks.X, *size.pool])
    vocabulary = Vocabulary.of(bag)
    if len(vocabulary) < 2:
        raise InputError("The old tasks' documents hold no words. Check the text column.")
    presence = vocabulary.presence(bag)
    groups = [
        *tasks.members,
        *([np.arange(len(tasks.y), presence.shape[0])] if len(size.pool) else []),
    ]
    shares = np.array([presence[rows].mean(axis=0) for rows in groups])
    turns = (
        np.argsort(np.argsort(shares.mean(axis=0) - shares, axis=1, kind="stable"), axis=1) + 1.0
    )
    turns[len(tasks) :] /= len(tasks)
    return list(vocabulary.select(np.argsort(turns.min(axis=0), kind="stable")[: size.words]).words)
