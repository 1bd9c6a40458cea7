"""The correlated model set up on some old tasks, beside the default method's point estimate."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hbprior.families.dispersion import has_repeats
from hbprior.features.kinds import TABLE
from hbprior.hierarchical.groups import SampledGroups
from hbprior.hierarchical.marginal import grams_of
from hbprior.hierarchical.models import correlated_model, scale_of
from hbprior.hierarchical.nuts import Kernel
from hbprior.hierarchical.outcomes import sampled
from hbprior.hierarchical.problems import ModelSetup, Variables
from hbprior.latent.belief import NO_LABELS
from hbprior.latent.covariance import correlations
from hbprior.latent.distributions import Mixture
from hbprior.latent.prior import Prior
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.method import EmpiricalBayes
from hbprior.learning.method import require
from hbprior.matrices import as_dense

MOST_CORRELATED = 60
_COORDINATES = "root", "signed", "group_signed", "group_z"


class CorrelatedProblem(ModelSetup):
    """The sampler's weights are about the average score, and in the family's `score_unit`.

    A column that is constant within tasks has a mean weight alone.
    """

    name = "correlated"
    reads = (TABLE,)
    takes_groups = True
    model = staticmethod(correlated_model)

    def _learn_point(self, rng: np.random.Generator) -> Prior:
        family = self.tasks.family.without_robust_weights()
        if not has_repeats(self.tasks.index).any():
            family = family.plain()  # as the point estimate then learns nothing more
        self.tasks = tasks = replace(self.tasks, family=family)
        self._check_size(tasks.X.shape[1] + 1)
        design = Design.of(tasks, self.name, 1000)
        width, setting = len(design.is_slope), "The number of weights (--features)"
        require(width <= MOST_CORRELATED, setting, width, f"at most {MOST_CORRELATED}")
        self._check_size(width)
        may_vary = ~(design.is_task_level & tasks.schema.shared)
        design = replace(design, varies=design.varies & may_vary[:, None])
        self._varies, self._groups = design.varies.T.ravel(), SampledGroups(design)
        self._unit = sampled(design.family).score_unit(design.start)
        self._design = replace(design, start=design.start._replace(unit=self._unit))
        self.X = as_dense(design.rows)
        self._is_normal = sampled(design.family).normal_variance is not None
        if self._is_normal:
            self.usual_draws = 1000
        if tasks.schema.shared:  # the indicators of one category are all but collinear
            self.kernel = Kernel(dense=("mu" if self._is_normal else "pooled",))
        return EmpiricalBayes(most_clusters=1, guard=0, noise="plain").learn_on(design, rng)

    @property
    def arguments(self) -> dict[str, Any]:
        tasks, X, offset = self.tasks, self.X, self.tasks.offsets + self._design.start.centre
        given = super().arguments | {"family": self.point.family, "unit": np.array(self._unit)}
        given |= {"offset": offset, "weight": tasks.weight, "places": self._places}
        given |= {"varying": self._varying, **self._groups.arguments}
        if self._is_normal:
            columns = np.c_[self._unit * X, tasks.y - offset]
            return given | {"grams": grams_of(columns, tasks.weight, tasks.members)}
        grams = grams_of(X, tasks.weight, tasks.members)
        return given | {"influence": grams @ np.linalg.inv(grams.sum(axis=0) + np.eye(X.shape[1]))}

    @property
    def _varying(self) -> np.ndarray:
        return np.eye(len(self._varies))[:, self._varies]

    @cached_property
    def _places(self) -> np.ndarray:
        """Each varying weight's row in the root. Those that move the scores most lead.

        A leading weight has a standard normal to itself, so its labels tie down few others.
        """
        squares = np.tile((self.X**2).mean(axis=0), self.tasks.family.n_scores)
        return np.argsort(np.argsort(-(self._point_values()["sigma"] ** 2 * squares)[self._varies]))

    @property
    def names(self) -> dict[str, Any]:
        features = list(self._design.layout.names)
        if (n_scores := self.tasks.family.n_scores) > 1:
            scores = self.tasks.schema.classes or range(n_scores)
            features = [f"{name} → {score}" for score in scores for name in features]
        return super().names | {"feature": features, "other_feature": features} | self._groups.names

    def stated(self, draws: Variables) -> dict[str, np.ndarray]:
        named = {name: drawn for name, drawn in draws.items() if name not in _COORDINATES}
        named |= self._groups.stated(draws, self._unit)
        if "root" in draws:
            root = np.sign(draws["signed"])[..., None] * draws["root"][..., self._places, :]
            root = self._varying @ root
            named |= {
                "sigma": self._unit * np.abs(draws["signed"]) @ self._varying.T,
                "correlation": root @ root.mT + np.diag(~self._varies),
            }
        origin = self._design.start.centre * ~self._design.is_slope
        named |= {name: origin + self._unit * named[name] for name in {"mu", "weights"} & {*named}}
        for name, parameter in sampled(self.point.family).parameters.items():
            named[name] = scale_of(parameter, self._unit) * draws[name]
        return named

    def scores(self, stated: Variables, task: np.ndarray) -> np.ndarray:
        return super().scores(stated, task) + self._groups.scores(stated)

    def _entries(self, variables: Variables, leading: int) -> dict[str, np.ndarray]:
        """Without the spreads and correlations that the model fixes at zero."""
        varies = {"sigma": self._varies, "correlation": np.outer(self._varies, self._varies)}
        is_free, entries = super()._entries(varies, 0), super()._entries(variables, leading)
        return {name: entry for name, entry in entries.items() if is_free.get(name, True)}

    def _point_values(self) -> dict[str, Any]:
        layout, family = self.point.layout, self.point.family
        # The last weights, those of an offset, are fixed.
        is_learned = np.tile(np.arange(layout.width) < self._design.layout.width, family.n_scores)
        covariance = self.point.mixture(NO_LABELS).covariance_matrix()
        covariance = covariance[np.ix_(is_learned, is_learned)]
        point = {name: value[is_learned] for name, value in super()._point_values().items()}
        point |= {name: parameter.value for name, parameter in sampled(family).parameters.items()}
        if effects := self.point.random_effects:
            point["group_sigma"] = np.array([block.process.spread for block in effects.blocks])
        return point | {"correlation": correlations(covariance)}

    def _spread(self, values: Variables) -> np.ndarray:
        return (values["signed"] ** 2).sum(axis=1)

    def _between_tasks(self, values: Variables) -> np.ndarray:
        roots = self._varying @ (values["signed"][..., None] * values["root"][:, self._places])
        return (roots @ roots.mT).mean(axis=0)

    def _prior(self, mixture: Mixture, values: Variables) -> Prior:
        outcome = sampled(self.point.family)
        means = self.stated({name: values[name].mean(axis=0) for name in outcome.parameters})
        family = outcome.at(means)
        prior = self._design.prior(mixture, family, self._provenance, averaged=True)
        effects = self._groups.effects(self._groups.stated(values, self._unit), prior.n_weights)
        return replace(prior, random_effects=effects)
