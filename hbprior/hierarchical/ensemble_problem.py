"""The ensemble model set up on some old tasks, beside Marx et al.'s point estimate."""

import numpy as np

from hbprior.features.kinds import TABLE
from hbprior.hierarchical import models
from hbprior.hierarchical.problems import ModelSetup, Variables
from hbprior.latent.prior import Prior
from hbprior.learning.design import Design
from hbprior.learning.method import require_yes_no
from hbprior.papers.marx import MOST_FEATURES, ensemble_prior


class EnsembleProblem(ModelSetup):
    name = "ensemble"
    reads = (TABLE,)
    model = staticmethod(models.ensemble_model)

    def _learn_point(self, rng: np.random.Generator) -> Prior:
        require_yes_no(self.tasks, "The ensemble model", "use the model 'correlated'")
        self._check_size(self.tasks.X.shape[1] + 1)
        design = Design.of(self.tasks, self.name, MOST_FEATURES)
        self._check_size(design.layout.width)
        return ensemble_prior(design, design.family)

    def _spread(self, values: Variables) -> np.ndarray:
        return (values["sigma"] ** 2).sum(axis=1)

    def _between_tasks(self, values: Variables) -> np.ndarray:
        return np.diag((values["sigma"] ** 2).mean(axis=0))
