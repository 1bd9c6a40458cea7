"""The point estimate and full Bayes on the same held-out tasks and episodes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.evaluation.episodes import choose_sizes, draw_folds
from hbprior.evaluation.scoring import best_settings, score_priors
from hbprior.hierarchical.container import convergence
from hbprior.hierarchical.problems import ModelSetup, Variables
from hbprior.hierarchical.request import Request
from hbprior.latent.belief import Belief, Rule
from hbprior.latent.distributions import Mixture
from hbprior.latent.layout import Layout
from hbprior.latent.prior import Prior
from hbprior.latent.rows import take
from hbprior.learning.method import map_tasks

POINT, BAYES = "point estimate", "full Bayes"
# The two sides differ in the model and in the inference. These change one of the two at a time.
POINT_AVERAGED, BAYES_AT_A_POINT = "point estimate, averaged", "full Bayes's model, at a point"
HEALTH = ["run", "highest R-hat", "lowest bulk ESS", "divergences"]
_EPISODES = 300


class HeldOutScores(NamedTuple):
    """Each task's metrics, as `evaluate` gives them, and the health of each fold's chains."""

    scores: pd.DataFrame
    health: pd.DataFrame


@dataclass(frozen=True, eq=False)
class _Ruled(Belief):
    belief: Belief
    averaged: bool

    def mixture(self, layout: Layout, counts: np.ndarray) -> Mixture:
        return self.belief.mixture(layout, counts)

    def rule(self, layout: Layout, counts: np.ndarray) -> Rule:
        return Rule(self.averaged)


def _ruled(prior: Prior, averaged: bool) -> Prior:
    return replace(prior, belief=_Ruled(prior.belief, averaged))


def health(name: str, scalars: Variables, diverging: np.ndarray) -> tuple[str, float, float, int]:
    """A line under `HEALTH`."""
    measures = convergence(scalars)
    return name, measures["r_hat"].max(), measures["bulk_ess"].min(), int(diverging.sum())


def held_out(model: type[ModelSetup], tasks: Tasks, request: Request, seed: int) -> HeldOutScores:
    rng = np.random.default_rng(seed)
    tasks = request.some_tasks(tasks, rng)
    sizes = [size for size in choose_sizes(tasks, None) if size in (2, 8, 32)]
    folds = draw_folds(tasks, max(sizes), request.folds, _EPISODES, rng)
    # A predictive prior needs only the posterior's first two moments, so a short run will do.
    sampler = request.sampler.at_most(chains=2, warmup=200, draws=500)

    def score(fold: int, rng: np.random.Generator) -> tuple[pd.DataFrame, tuple]:
        old, trials = folds[fold]
        serial = replace(request, n_jobs=None)  # the folds already run side by side
        if tasks.kind.has_pool:
            pools = [tasks.members[trial.task][trial.pool] for trial in trials]
            serial = replace(serial, pool=list(take(tasks.X, np.concatenate(pools))))
        problem = model(tasks.subset(old), serial, rng)
        draws = problem.sample(sampler, rng)
        priors = {BAYES: problem.predictive(draws.together), POINT: problem.point}
        priors[BAYES_AT_A_POINT] = _ruled(problem.at_the_mean(draws.together), False)
        if not problem.point.rule(np.ones(2)).averaged:
            priors[POINT_AVERAGED] = _ruled(problem.point, True)
        scores = score_priors(tasks, old, trials, priors, sizes).tasks
        scalars, diverging = problem.scalars(draws.values), draws.statistics["diverging"]
        return scores, health(f"without fold {fold + 1}", scalars, diverging)

    parts = map_tasks(score, range(len(folds)), rng, request.n_jobs, "Sampling without some tasks")
    scores, healths = zip(*parts, strict=True)
    return HeldOutScores(best_settings(pd.concat(scores)), pd.DataFrame(healths, columns=HEALTH))
