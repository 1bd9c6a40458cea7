"""Each model set up on some old tasks: its arguments, its point estimate, its predictive prior."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import linalg

from hbprior.data.encoding import INTERCEPT, Encoding
from hbprior.data.tasks import Tasks
from hbprior.estimators.fixed import FixedPrior
from hbprior.estimators.prior import Origin, Prior
from hbprior.hierarchical import models
from hbprior.messages import InputError
from hbprior.methods.ensemble import MOST_FEATURES, ensemble_gaussian
from hbprior.methods.method import encode_table, require
from hbprior.methods.pair_covariance import PairCovariance, PairPrior
from hbprior.methods.pair_covariance.features import PairFeatures
from hbprior.methods.pair_covariance.joint_problem import gram, orthonormal_axes
from hbprior.methods.pair_covariance.scale import INTERCEPT_VARIANCE
from hbprior.model.covariance import Dense, as_dense
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.solve.runtime import compiled
from hbprior.terms.inputs import is_text
from hbprior.terms.text.vocabulary import Bag, Vocabulary

MOST_WORDS = 300
MOST_WEIGHTS = 30_000
MOST_CELLS = 2_000_000
_DOCUMENTS_PER_TASK = 60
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
        most = self.rows_per_task or (_DOCUMENTS_PER_TASK if is_text(tasks.X) else len(tasks.y))
        kept = np.sort(rng.permutation(len(tasks))[: self.most_tasks])
        groups = [
            rows if len(rows) <= most else np.sort(rng.permutation(rows)[:most])
            for rows in (tasks.members[task] for task in kept)
        ]
        return tasks.regrouped(groups, [tasks.names[task] for task in kept])


class Problem(ABC):
    """Methods that take `values` get draws with the chains run together."""

    name: ClassVar[str]
    usual_draws: ClassVar[int]
    model: Callable[..., None]
    tasks: Tasks
    encoding: Encoding
    point: Prior
    point_seconds: float

    @property
    def arguments(self) -> dict[str, Any]:
        tasks = self.tasks
        X = as_dense(self.encoding.encode(self.encoding.accept(tasks.X)))
        return {"X": X, "task": tasks.index, "y": tasks.y, "n_tasks": len(tasks)}

    @property
    def names(self) -> dict[str, Sequence]:
        tasks = [str(name) if isinstance(name, bool) else name for name in self.tasks.names]
        return {"task": tasks, "feature": [*self.encoding.names, INTERCEPT]}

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

    def predictive(self, values: Values) -> FixedPrior:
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
        origin = Origin.of(f"hierarchical {self.name}", self.tasks)
        return FixedPrior(self.encoding, self.point.schema, origin, mixture, averaged=True)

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
    usual_draws = 2500  # cheap ones, and σ mixes slowly
    model = staticmethod(models.ensemble_model)

    def __init__(self, tasks: Tasks, size: Size, rng: np.random.Generator) -> None:
        if is_text(tasks.X):
            raise InputError(
                "The ensemble model is for tables. For text, use the model 'covariance'."
            )
        self.tasks = size.cut(tasks, rng)
        self._check_size(tasks.X.shape[1] + 1)
        started = time.perf_counter()
        self.encoding, rows = encode_table(self.tasks, self.name, MOST_FEATURES)
        self._check_size(rows.shape[1])
        self._ensemble = ensemble_gaussian(rows, self.tasks)
        origin = Origin.of(self.name, self.tasks)
        self.point = FixedPrior(self.encoding, tasks.schema, origin, Mixture.of(self._ensemble))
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
        return Gaussian(mu.mean(axis=0), Dense(covariance))


class CovarianceProblem(Problem):
    name = "covariance"
    usual_draws = 1500
    model = staticmethod(models.covariance_model)
    point: PairPrior

    def __init__(self, tasks: Tasks, size: Size, rng: np.random.Generator) -> None:
        self.tasks = size.cut(tasks, rng)
        width = size.words if is_text(tasks.X) else tasks.X.shape[1]
        require(
            width <= MOST_WORDS,
            "The number of features (--features)",
            width,
            f"at most {MOST_WORDS}",
        )
        self._check_size(width + 1)
        words = telling_words(self.tasks, size) if is_text(tasks.X) else None
        started = time.perf_counter()
        method = PairCovariance(vocabulary=words)
        study, self.encoding = method._fixed_study(self.tasks)
        self.point, self._features = method._for_one_vocabulary(study, self.encoding, rng, None)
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
        point = self.point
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
        return Gaussian(
            np.zeros(len(slopes) + 1), Dense(linalg.block_diag(slopes, INTERCEPT_VARIANCE))
        )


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
