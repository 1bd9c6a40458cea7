"""What a model offers once it is set up on old tasks: arguments, a point estimate, a prior."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any, ClassVar

import jax
import numpy as np
from numpyro.infer import Predictive

from hbprior.data.tasks import Tasks
from hbprior.families.family import Family
from hbprior.features.columns import contrast_matrix
from hbprior.features.kinds import Kind
from hbprior.hierarchical import models
from hbprior.hierarchical.blocks import in_blocks
from hbprior.hierarchical.nuts import Kernel, Sampler, Samples, run_nuts
from hbprior.hierarchical.outcomes import sampled
from hbprior.hierarchical.request import Request
from hbprior.hierarchical.scales import for_each_weight
from hbprior.latent.belief import NO_LABELS, Fixed
from hbprior.latent.covariance import Dense
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.prior import Origin, Prior
from hbprior.learning.method import origin_of, require_kind
from hbprior.matrices import as_dense
from hbprior.messages import InputError

MOST_WEIGHTS = 30_000
MOST_CELLS = 2_000_000
_COMPONENTS = 3
AXES = {
    "mu": ["feature"],
    "sigma": ["feature"],
    "correlation": ["feature", "other_feature"],
    "group_sigma": ["group"],
    "group_effects": ["level"],
    "psi": ["pair_feature"],
    "weights": ["task", "feature"],
}

Variables = Mapping[str, np.ndarray]


class ModelSetup(ABC):
    """Methods that take `values` get the sampler's draws, with the chains run together.

    `stated` draws are in the coordinates of the papers and the units of the labels, over the
    encoded columns. Those that are `shown` to a user are over the columns in their own units.
    """

    name: ClassVar[str]
    reads: ClassVar[tuple[Kind, ...]]
    model: Callable[..., None]
    takes_groups: ClassVar[bool] = False
    usual_draws = 2500
    kernel = Kernel()

    def __init__(self, tasks: Tasks, request: Request, rng: np.random.Generator) -> None:
        require_kind(tasks, self.reads, f"The {self.name} model", "use the model 'covariance'")
        if tasks.groups and not self.takes_groups:
            raise InputError(
                f"The {self.name} model takes no groups. Leave those out, or use the model "
                "'correlated'."
            )
        self.tasks, self.request = request.some_rows(request.some_tasks(tasks, rng), rng), request
        started = time.perf_counter()
        self.point = self._learn_point(rng)
        self.point_seconds = time.perf_counter() - started

    @abstractmethod
    def _learn_point(self, rng: np.random.Generator) -> Prior:
        """The point estimate, unless the model cannot take these tasks."""

    @cached_property
    def X(self) -> np.ndarray:
        layout = self.point.layout
        return as_dense(layout.encode(layout.reader.accept(self.tasks.X)))

    @property
    def arguments(self) -> dict[str, Any]:
        """The model's: the rows, and each setting that it takes."""
        tasks = self.tasks
        rows = {"X": self.X, "task": tasks.index, "y": tasks.y, "n_tasks": len(tasks)}
        settings = {"shared": tasks.schema.shared} | {
            setting: for_each_weight(setting, given, self.point.layout)
            for setting, given in self.request.hyperpriors.items()
        }
        return rows | models.taken_by(self.model, settings)

    @property
    def names(self) -> dict[str, Sequence]:
        """Along each axis of the draws."""
        tasks = [str(name) if isinstance(name, bool) else name for name in self.tasks.names]
        return {"task": tasks, "feature": list(self.point.layout.names)}

    def sample(self, sampler: Sampler, rng: np.random.Generator) -> Samples:
        sampler = replace(sampler, kernel=self.kernel)
        return run_nuts(self.model, in_blocks(self.arguments), sampler, rng, self.request.n_jobs)

    def stated(self, draws: Variables) -> dict[str, np.ndarray]:
        return dict(draws)

    @cached_property
    def _to_own_units(self) -> np.ndarray:
        """A matrix from encoded weights to effects: slopes, contrasts, and the intercept at 0."""
        layout = self.point.layout
        # The last weights, those of an offset, are fixed.
        contrasts = contrast_matrix(layout).toarray()[:, : self.X.shape[1]]
        for_one_score = np.vstack(layout.in_own_units(contrasts))
        return np.kron(np.eye(self.point.family.n_scores), for_one_score)

    def shown(self, stated: Variables) -> dict[str, np.ndarray]:
        matrix, shown = self._to_own_units, dict(stated)
        for name in {"mu", "weights"} & {*stated}:
            shown[name] = stated[name] @ matrix.T.astype(stated[name].dtype)
        if "correlation" in stated:
            scaled = matrix * stated["sigma"][..., None, :]
            covariance = scaled @ stated["correlation"] @ scaled.mT
            shown["sigma"] = sigma = np.sqrt(np.einsum("...kk->...k", covariance).clip(0))
            products = (sigma[..., None] * sigma[..., None, :]).clip(1e-300)
            shown["correlation"] = np.where(np.eye(len(matrix)), 1, covariance / products)
        elif "sigma" in stated:
            shown["sigma"] = np.sqrt(stated["sigma"] ** 2 @ matrix.T**2)
        return shown

    @property
    def remarks(self) -> list[str]:
        """What the verdict should say of the point estimate."""
        return []

    def scalars(self, draws: Variables) -> dict[str, np.ndarray]:
        """Each hyperparameter's draws by its name, with the leading axes as they were."""
        stated = self.shown(self.stated(draws))
        leading = stated.pop("weights").ndim - 2
        stated.pop("group_effects", None)
        return self._entries(stated, leading)

    def point_estimates(self) -> dict[str, np.ndarray]:
        return self._entries(self.shown(self._point_values()), leading=0)

    def _point_values(self) -> dict[str, Any]:
        """The point estimate of each stated hyperparameter."""
        mixture = self.point.mixture(NO_LABELS)
        values = {"mu": mixture.mean} if self.tasks.schema.shared else {}
        return values | {"sigma": np.sqrt(mixture.variances)}

    def _entries(self, variables: Variables, leading: int) -> dict[str, np.ndarray]:
        """Scalars, the entries of vectors, and those above the diagonal of matrices, by name."""
        entries = {}
        for variable, values in variables.items():
            shape = np.shape(values)[leading:]
            names = self.names[AXES[variable][0]] if variable in AXES else range(sum(shape))
            for index in combinations(range(len(names)), len(shape)):
                label = ", ".join(str(names[k]) for k in index)
                entry: Any = (..., *index)
                entries[f"{variable}[{label}]" if index else variable] = np.asarray(values)[entry]
        return entries

    def scores(self, stated: Variables, task: np.ndarray) -> np.ndarray:
        """As (draws, rows), with a last axis if a row has several."""
        weights, offsets = stated["weights"], self.tasks.offsets
        weights = weights.reshape(*weights.shape[:2], -1, self.X.shape[1])
        scores = np.empty((len(weights), len(task), weights.shape[2]), weights.dtype)
        for position in np.unique(task):
            rows = np.flatnonzero(task == position)
            scores[:, rows] = self.X[rows] @ weights[:, position].mT + offsets[rows, None]
        return scores if weights.shape[2] > 1 else scores[..., 0]

    def likelihoods(
        self, stated: Variables, task: np.ndarray
    ) -> Iterator[tuple[Family, np.ndarray]]:
        """For each draw, the family and the rows' scores."""
        outcome = sampled(self.point.family)
        for k, scores in enumerate(self.scores(stated, task)):
            yield outcome.at({name: stated[name][k] for name in outcome.parameters}), scores

    def new_task(self, values: Variables, rng: np.random.Generator) -> np.ndarray:
        """For each draw, the weights of an unseen task, as the model itself draws them."""
        given = {name: draws for name, draws in values.items() if name != "weights"}
        arguments = self.arguments
        one_row = {name: arguments[name][:1] for name in ("X", "task")} | {"y": None, "n_tasks": 1}
        key = jax.random.key(rng.integers(2**31))
        drawn = Predictive(self.model, given, return_sites=["weights"])(key, **arguments | one_row)
        return np.asarray(drawn["weights"], float)[:, 0]

    @abstractmethod
    def _spread(self, values: Variables) -> np.ndarray:
        """For each draw, one number for how far tasks differ."""

    @abstractmethod
    def _between_tasks(self, values: Variables) -> np.ndarray:
        """Σ, averaged over these draws."""

    def _gaussian(self, values: Variables) -> Gaussian:
        """A new task's weights have the mean E[μ] and the covariance E[Σ] + Cov[μ]."""
        between = self._between_tasks(values)
        mu = values.get("mu", np.zeros((1, len(between))))
        return Gaussian(mu.mean(axis=0), Dense.of(between + np.cov(mu.T, ddof=0)))

    def predictive(self, values: Variables) -> Prior:
        """A component for each third of the draws by spread keeps the predictive's heavy tails."""
        hyperparameters = {name: draws for name, draws in values.items() if name != "weights"}
        groups = np.array_split(np.argsort(self._spread(values)), _COMPONENTS)
        components = tuple(
            self._gaussian({name: value[group] for name, value in hyperparameters.items()})
            for group in groups
        )
        sizes = np.array([len(group) for group in groups])
        return self._prior(Mixture(components, sizes / sizes.sum()), values)

    def at_the_mean(self, values: Variables) -> Prior:
        """One Gaussian, with μ and Σ at their posterior means."""
        if "mu" in values:
            values = {**values, "mu": 0 * values["mu"] + values["mu"].mean(axis=0)}
        return self._prior(Mixture.of(self._gaussian(values)), values)

    @property
    def _provenance(self) -> Origin:
        return origin_of(f"hierarchical {self.name}", self.tasks)

    def _prior(self, mixture: Mixture, values: Variables) -> Prior:
        return replace(self.point, belief=Fixed(mixture, averaged=True), origin=self._provenance)

    def _check_size(self, width: int) -> None:
        n_weights, n_cells = len(self.tasks) * width, len(self.tasks.y) * width
        if n_weights > MOST_WEIGHTS or n_cells > MOST_CELLS:
            raise InputError(
                f"This is too large for NUTS: {n_weights:,} weights (the limit is {MOST_WEIGHTS:,})"
                f" and {n_cells:,} cells (the limit is {MOST_CELLS:,}). Shrink it with "
                "--most-tasks, --rows-per-task, and --features or --words."
            )
