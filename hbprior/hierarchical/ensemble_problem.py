"""The ensemble model set up on some old tasks, beside Marx et al.'s point estimate."""

import time
from typing import Any

import numpy as np

from hbprior.data.tasks import Tasks
from hbprior.hierarchical import models
from hbprior.hierarchical.problems import Hyperpriors, Problem, Size, Values
from hbprior.methods.design import Design
from hbprior.methods.ensemble import MOST_FEATURES, ensemble_gaussian
from hbprior.methods.method import origin_of, require_kind, require_yes_no
from hbprior.model.covariance import Dense
from hbprior.model.distributions import Gaussian, Mixture
from hbprior.terms.kinds import TABLE


class EnsembleProblem(Problem):
    name = "ensemble"
    reads = (TABLE,)
    usual_draws = 2500  # cheap ones, and σ mixes slowly
    model = staticmethod(models.ensemble_model)

    def __init__(
        self, tasks: Tasks, size: Size, hyperpriors: Hyperpriors, rng: np.random.Generator
    ) -> None:
        require_kind(tasks, self.reads, "The ensemble model", "use the model 'covariance'")
        require_yes_no(tasks, "The ensemble model", "use the model 'correlated'")
        self.tasks, self.hyperpriors = size.cut(tasks, rng), hyperpriors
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
        mu_scale, sigma_scale, _ = self.hyperpriors
        return super().arguments | {
            "shared": self.tasks.schema.shared,
            "mu_scale": mu_scale,
            "sigma_scale": sigma_scale,
        }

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
