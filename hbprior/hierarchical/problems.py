"""What a model offers once it is set up on old tasks: arguments, a point estimate, a prior."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from numpyro.infer import Predictive

from hbprior.data.tasks import Tasks
from hbprior.hierarchical import models
from hbprior.hierarchical.blocks import in_blocks
from hbprior.hierarchical.chain import Draws, Plan, Sampler
from hbprior.hierarchical.nuts import run_nuts
from hbprior.messages import InputError
from hbprior.methods.method import origin_of, require
from hbprior.model.belief import Fixed
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.matrices import as_dense
from hbprior.model.prior import Origin, Prior
from hbprior.terms.kinds import TEXT, Kind

MOST_WORDS = 300
MOST_WEIGHTS = 30_000
MOST_CELLS = 2_000_000
_ROWS_PER_TASK = {TEXT: 60}
_COMPONENTS = 3

Values = Mapping[str, np.ndarray]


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
        most = self.rows_per_task or _ROWS_PER_TASK.get(tasks.kind, len(tasks.y))
        kept = np.sort(rng.permutation(len(tasks))[: self.most_tasks])
        groups = [
            rows if len(rows) <= most else np.sort(rng.permutation(rows)[:most])
            for rows in (tasks.members[task] for task in kept)
        ]
        return tasks.regrouped(groups, [tasks.names[task] for task in kept])


class Hyperpriors(NamedTuple):
    """Factors on the scales of μ's and σ's priors, and the LKJ prior's concentration."""

    mu_scale: float = 1.0
    sigma_scale: float = 1.0
    concentration: float = 2.0


class Problem(ABC):
    """Methods that take `values` get draws with the chains run together."""

    name: ClassVar[str]
    reads: ClassVar[tuple[Kind, ...]]
    usual_draws: int
    model: Callable[..., None]
    unpooled: Callable[..., None] = staticmethod(models.separate_model)
    plan = Plan()
    tasks: Tasks
    hyperpriors: Hyperpriors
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

    def sample(
        self, sampler: Sampler, rng: np.random.Generator, n_jobs: int | None = None
    ) -> Draws:
        sampler = replace(sampler, plan=self.plan)
        return run_nuts(self.model, in_blocks(self.arguments), sampler, rng, n_jobs)

    def stated(self, sampled: Values) -> dict[str, np.ndarray]:
        """The sampler's draws, in the coordinates of the papers."""
        return dict(sampled)

    def scalars(self, sampled: Values) -> dict[str, np.ndarray]:
        """Each hyperparameter's draws by its name, with the leading axes as they were."""
        stated, found = self.stated(sampled), {}
        leading = stated.pop("weights").ndim - 2
        for variable, draws in stated.items():
            names = self.names["pair_feature" if variable == "psi" else "feature"]
            for index in combinations(range(len(names)), draws.ndim - leading):
                label = ", ".join(names[k] for k in index)
                found[f"{variable}[{label}]" if index else variable] = draws[
                    (slice(None),) * leading + index
                ]
        return found

    def likelihood(self, stated: Values) -> tuple[Any, np.ndarray, np.ndarray]:
        """The family at each draw, and the columns and offsets that the stated weights go with."""
        return self.tasks.family, self.arguments["X"], self.tasks.offsets

    def scores(self, stated: Values, task: np.ndarray) -> tuple[Any, np.ndarray]:
        """The family, and the scores as (draws, rows), with a last axis if there are many."""
        (family, X, offsets), weights = self.likelihood(stated), stated["weights"]
        weights = weights.reshape(*weights.shape[:2], family.n_scores, -1)
        scores = np.empty((len(weights), len(task), family.n_scores), weights.dtype)
        for position in np.unique(task):
            rows = np.flatnonzero(task == position)
            scores[:, rows] = X[rows] @ weights[:, position].mT + offsets[rows, None]
        return family, scores if family.n_scores > 1 else scores[..., 0]

    @abstractmethod
    def point_estimates(self) -> list[tuple[str, str, str, float]]:
        """For each: the variable, its coordinate (or ""), a name to show, and the value."""

    def new_task(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        """For each draw, the weights of an unseen task, as the model itself draws them."""
        given = {name: each for name, each in values.items() if name != "weights"}
        arguments = self.arguments
        one_row = {name: arguments[name][:1] for name in ("X", "task")} | {"y": None, "n_tasks": 1}
        key = jax.random.key(rng.integers(2**31))
        drawn = Predictive(self.model, given, return_sites=["weights"])(key, **arguments | one_row)
        return np.asarray(drawn["weights"], float)[:, 0]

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
        return self._prior(mixture, values)

    def at_the_mean(self, values: Values) -> Prior:
        """One Gaussian, with μ and Σ at their posterior means."""
        if "mu" in values:
            values = {**values, "mu": 0 * values["mu"] + values["mu"].mean(axis=0)}
        return self._prior(Mixture.of(self._gaussian(values)), values)

    @property
    def _provenance(self) -> Origin:
        return origin_of(f"hierarchical {self.name}", self.tasks)

    def _prior(self, mixture: Mixture, values: Values) -> Prior:
        return replace(self.point, belief=Fixed(mixture, averaged=True), origin=self._provenance)

    def _check_size(self, width: int) -> None:
        n_weights, n_cells = len(self.tasks) * width, len(self.tasks.y) * width
        if n_weights > MOST_WEIGHTS or n_cells > MOST_CELLS:
            raise InputError(
                f"This is too large for NUTS: {n_weights:,} weights (the limit is {MOST_WEIGHTS:,})"
                f" and {n_cells:,} cells (the limit is {MOST_CELLS:,}). Shrink it with "
                "--most-tasks, --rows-per-task, and --features or --words."
            )
