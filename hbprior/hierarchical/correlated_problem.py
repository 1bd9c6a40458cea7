"""The correlated model set up on some old tasks, beside the default method's point estimate."""

import time
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from hbprior.data.tasks import Tasks
from hbprior.hierarchical.chain import Plan
from hbprior.hierarchical.correlated import (
    correlated_model,
    family_at,
    unpooled_model,
)
from hbprior.hierarchical.marginal import grams_of
from hbprior.hierarchical.problems import Hyperpriors, Problem, Size, Values
from hbprior.methods.design import Design
from hbprior.methods.empirical_bayes.method import EmpiricalBayes
from hbprior.methods.method import require, require_kind
from hbprior.model.covariance import Dense, correlations
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.model.families.number import UNITS_IN_A_DEVIATION, Number
from hbprior.model.layout import OFFSET
from hbprior.model.matrices import as_dense
from hbprior.model.prior import Prior
from hbprior.terms.kinds import TABLE

MOST_CORRELATED = 60


class CorrelatedProblem(Problem):
    """The sampler sees scores about their average and, for a number, in its standard deviations."""

    name = "correlated"
    reads = (TABLE,)
    model = staticmethod(correlated_model)
    unpooled = staticmethod(unpooled_model)

    def __init__(
        self, tasks: Tasks, size: Size, hyperpriors: Hyperpriors, rng: np.random.Generator
    ) -> None:
        require_kind(tasks, self.reads, "The correlated model", "use the model 'covariance'")
        self.tasks = replace(size.cut(tasks, rng), family=tasks.family.plain())
        self.hyperpriors = hyperpriors
        self._check_size(tasks.X.shape[1] + 1)
        started = time.perf_counter()
        design = Design.of(self.tasks, self.name, 1000)
        width = len(design.is_slope)
        require(
            2 <= width <= MOST_CORRELATED,
            "The number of weights (--features)",
            width,
            f"2 to {MOST_CORRELATED}",
        )
        self._check_size(width)
        method = EmpiricalBayes(most_clusters=1, guard=0, noise="plain")
        self.point = method.learn_on(design, rng)
        self.point_seconds = time.perf_counter() - started
        is_number = isinstance(design.family, Number)
        unit = UNITS_IN_A_DEVIATION * design.start.unit if is_number else 1.0
        self._design = replace(design, start=design.start._replace(unit=unit))
        self.usual_draws = 1000 if is_number else 2500
        # The indicators of one category are all but collinear.
        self.plan = Plan(dense=("mu" if is_number else "pooled",) if tasks.schema.shared else ())
        self._origin = design.start.centre * ~design.is_slope

    @property
    def _unit(self) -> float:
        return self._design.start.unit

    @property
    def arguments(self) -> dict[str, Any]:
        tasks, X, family = self.tasks, as_dense(self._design.rows), self.point.family
        if isinstance(family, Number):
            family = replace(family, variance=family.variance / self._unit**2)
            y, offset = (
                (tasks.y - self._design.start.centre) / self._unit,
                tasks.offsets / self._unit,
            )
        else:
            y, offset = tasks.y, tasks.offsets + self._design.start.centre
        found = {"X": X, "task": tasks.index, "y": y, "n_tasks": len(tasks), "family": family}
        found |= {"offset": offset, "weight": tasks.weight, "shared": tasks.schema.shared}
        found["places"] = self._places
        grams = grams_of(np.c_[X, y - offset], tasks.weight, tasks.members)
        if isinstance(family, Number):
            found["grams"] = grams
        else:
            grams = grams[:, :-1, :-1]
            found["influence"] = grams @ np.linalg.inv(grams.sum(axis=0) + np.eye(X.shape[1]))
        return found | self.hyperpriors._asdict()

    @cached_property
    def _places(self) -> np.ndarray:
        """Each weight's row in the root. Those that move the scores most between tasks lead.

        A leading weight has a standard normal to itself, so its labels tie down few others.
        """
        squares = (as_dense(self._design.rows) ** 2).mean(axis=0)
        moved = np.diag(self._point_gaussian()[1]) * np.tile(squares, self.tasks.family.n_scores)
        return np.argsort(np.argsort(-moved))

    def _own(self, weights: np.ndarray) -> np.ndarray:
        """Without the offset's fixed weight."""
        return np.delete(weights, self.point.layout.slices.get(OFFSET, slice(0)), axis=-1)

    def _point_gaussian(self) -> tuple[np.ndarray, np.ndarray]:
        mixture = self.point.mixture(np.zeros(2))
        return self._own(mixture.mean), self._own(self._own(mixture.covariance_matrix()).T)

    @property
    def names(self) -> dict[str, Any]:
        features = list(self._design.layout.names)
        if self.tasks.family.n_scores > 1:
            features = [f"{name} → {it}" for it in self.tasks.schema.classes for name in features]
        return super().names | {"feature": features, "other_feature": features}

    def stated(self, sampled: Values) -> dict[str, np.ndarray]:
        found = {name: each for name, each in sampled.items() if name not in ("root", "signed")}
        if "root" in sampled:
            root = np.sign(sampled["signed"])[..., None] * sampled["root"][..., self._places, :]
            found |= {"sigma": np.abs(sampled["signed"]), "correlation": root @ root.mT}
        found |= {name: self._unit * found[name] for name in {"sigma", "noise"} & {*found}}
        found |= {
            name: self._origin + self._unit * found[name] for name in {"mu", "weights"} & {*found}
        }
        return found

    def likelihood(self, stated: Values) -> tuple[Any, np.ndarray, np.ndarray]:
        own = {name: stated[name][..., None] for name in self.point.family.facts}
        return family_at(self.point.family, own), as_dense(self._design.rows), self.tasks.offsets

    def point_estimates(self) -> list[tuple[str, str, str, float]]:
        (mean, covariance), features = self._point_gaussian(), self.names["feature"]
        estimates = {"mu": mean} if self.tasks.schema.shared else {}
        estimates["sigma"] = np.sqrt(np.diag(covariance))
        lines = [
            (variable, feature, feature, value)
            for variable, values in estimates.items()
            for feature, value in zip(features, values, strict=True)
        ]
        lines += [(name, "", name, value) for name, value in self.point.family.facts.items()]
        matrix = correlations(covariance)
        for (i, one), (j, other) in combinations(enumerate(features), 2):
            lines.append(("correlation", pair := f"{one}, {other}", pair, matrix[i, j]))
        return lines

    def _spread(self, values: Values) -> np.ndarray:
        return (values["signed"] ** 2).sum(axis=1)

    def _gaussian(self, values: Values) -> Gaussian:
        roots, mu = (
            values["signed"][..., None] * values["root"][:, self._places],
            values.get("mu", 0 * values["signed"]),
        )
        covariance = (roots @ roots.mT).mean(axis=0) + np.cov(mu.T, ddof=0)
        return Gaussian(mu.mean(axis=0), Dense.of(covariance))

    def _prior(self, mixture: Mixture, values: Values) -> Prior:
        stated = self.stated({name: values[name].mean() for name in self.point.family.facts})
        return self._design.prior(
            mixture, family_at(self.point.family, stated), self._provenance, averaged=True
        )
