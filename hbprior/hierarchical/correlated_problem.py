"""The correlated model set up on some old tasks, beside the default method's point estimate."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hbprior.hierarchical.marginal import grams_of
from hbprior.hierarchical.models import correlated_model, scale_of
from hbprior.hierarchical.nuts import Plan
from hbprior.hierarchical.problems import Problem, Values
from hbprior.methods.design import Design
from hbprior.methods.empirical_bayes.method import EmpiricalBayes
from hbprior.methods.method import require
from hbprior.model.belief import NO_LABELS
from hbprior.model.covariance import correlations
from hbprior.model.distributions import Mixture
from hbprior.model.matrices import as_dense
from hbprior.model.prior import Prior
from hbprior.terms.kinds import TABLE

MOST_CORRELATED = 60


class CorrelatedProblem(Problem):
    """The sampler's weights are about the average score, and in the family's `score_unit`."""

    name = "correlated"
    reads = (TABLE,)
    model = staticmethod(correlated_model)

    def _learn_point(self, rng: np.random.Generator) -> Prior:
        self.tasks = tasks = replace(self.tasks, family=self.tasks.family.without_robust_weights())
        self._check_size(tasks.X.shape[1] + 1)
        design = Design.of(tasks, self.name, 1000)
        width, setting = len(design.is_slope), "The number of weights (--features)"
        require(2 <= width <= MOST_CORRELATED, setting, width, f"2 to {MOST_CORRELATED}")
        self._check_size(width)
        self._unit = design.family.score_unit(design.start)
        self._design = replace(design, start=design.start._replace(unit=self._unit))
        self.X = as_dense(design.rows)
        self._is_normal = design.family.normal_variance is not None
        if self._is_normal:
            self.usual_draws = 1000
        if tasks.schema.shared:  # the indicators of one category are all but collinear
            self.plan = Plan(dense=("mu" if self._is_normal else "pooled",))
        return EmpiricalBayes(most_clusters=1, guard=0, noise="plain").learn_on(design, rng)

    @property
    def arguments(self) -> dict[str, Any]:
        tasks, X, offset = self.tasks, self.X, self.tasks.offsets + self._design.start.centre
        found = super().arguments | {"family": self.point.family, "unit": np.array(self._unit)}
        found |= {"offset": offset, "weight": tasks.weight, "places": self._places}
        if self._is_normal:
            columns = np.c_[self._unit * X, tasks.y - offset]
            return found | {"grams": grams_of(columns, tasks.weight, tasks.members)}
        grams = grams_of(X, tasks.weight, tasks.members)
        return found | {"influence": grams @ np.linalg.inv(grams.sum(axis=0) + np.eye(X.shape[1]))}

    @cached_property
    def _places(self) -> np.ndarray:
        """Each weight's row in the root. Those that move the scores most between tasks lead.

        A leading weight has a standard normal to itself, so its labels tie down few others.
        """
        squares = np.tile((self.X**2).mean(axis=0), self.tasks.family.n_scores)
        return np.argsort(np.argsort(-(self._point_values()["sigma"] ** 2) * squares))

    @property
    def names(self) -> dict[str, Any]:
        features = list(self._design.layout.names)
        if (n_scores := self.tasks.family.n_scores) > 1:
            scores = self.tasks.schema.classes or range(n_scores)
            features = [f"{name} → {score}" for score in scores for name in features]
        return super().names | {"feature": features, "other_feature": features}

    def stated(self, sampled: Values) -> dict[str, np.ndarray]:
        found = {name: each for name, each in sampled.items() if name not in ("root", "signed")}
        if "root" in sampled:
            root = np.sign(sampled["signed"])[..., None] * sampled["root"][..., self._places, :]
            found |= {
                "sigma": self._unit * np.abs(sampled["signed"]),
                "correlation": root @ root.mT,
            }
        origin = self._design.start.centre * ~self._design.is_slope
        found |= {name: origin + self._unit * found[name] for name in {"mu", "weights"} & {*found}}
        for name, each in self.point.family.parameters.items():
            found[name] = scale_of(each, self._unit) * sampled[name]
        return found

    def _point_values(self) -> dict[str, Any]:
        width = len(self._design.is_slope)  # which leaves out the offset's fixed weight, the last
        covariance = self.point.mixture(NO_LABELS).covariance_matrix()[:width, :width]
        found = {name: each[:width] for name, each in super()._point_values().items()}
        found |= {name: each.value for name, each in self.point.family.parameters.items()}
        return found | {"correlation": correlations(covariance)}

    def _spread(self, values: Values) -> np.ndarray:
        return (values["signed"] ** 2).sum(axis=1)

    def _between_tasks(self, values: Values) -> np.ndarray:
        roots = values["signed"][..., None] * values["root"][:, self._places]
        return (roots @ roots.mT).mean(axis=0)

    def _prior(self, mixture: Mixture, values: Values) -> Prior:
        family = self.point.family
        means = self.stated({name: values[name].mean(axis=0) for name in family.parameters})
        family = family.with_parameters(means)
        return self._design.prior(mixture, family, self._provenance, averaged=True)
