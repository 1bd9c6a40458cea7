"""The point estimate and full Bayes on the same held-out tasks and episodes."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.evaluation.episodes import choose_sizes, draw_folds
from hbprior.evaluation.scoring import best_settings, score_priors
from hbprior.hierarchical.container import convergence
from hbprior.hierarchical.nuts import Draws, Sampler
from hbprior.hierarchical.problems import Hyperpriors, Problem, Size
from hbprior.methods.method import map_tasks
from hbprior.model.belief import Belief, Rule
from hbprior.model.distributions import Mixture
from hbprior.model.layout import Layout
from hbprior.model.prior import Prior
from hbprior.model.rows import take

POINT, BAYES = "point estimate", "full Bayes"
# The two sides differ in the model and in the inference. These change one of the two at a time.
POINT_AVERAGED, BAYES_AT_A_POINT = "point estimate, averaged", "full Bayes's model, at a point"
_EPISODES = 300


@dataclass(frozen=True, eq=False)
class Request:
    """Everything that `sample` was asked for."""

    tasks: Tasks
    model: Any
    size: Size
    hyperpriors: Hyperpriors
    sampler: Sampler
    folds: int
    seed: int
    n_jobs: int | None


class HeldOut(NamedTuple):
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


def health(name: str, scalars: dict[str, np.ndarray], draws: Draws) -> dict[str, Any]:
    found, divergences = convergence(scalars), int(draws.statistics["diverging"].sum())
    worst = {"r_hat": found["r_hat"].max(), "bulk_ess": found["bulk_ess"].min()}
    return {"run": name, **worst, "divergences": divergences}


def held_out(request: Request) -> HeldOut:
    tasks, rng = request.tasks, np.random.default_rng(request.seed)
    tasks = tasks.subset(np.sort(rng.permutation(len(tasks))[: request.size.most_tasks]))
    sizes = [size for size in choose_sizes(tasks, None) if size in (2, 8, 32)]
    folds = draw_folds(tasks, max(sizes), request.folds, _EPISODES, rng)
    # A predictive prior needs only the posterior's first two moments, so a short run will do.
    sampler = request.sampler.at_most(chains=2, warmup=200, draws=500)

    def score(fold: int, rng: np.random.Generator) -> tuple[pd.DataFrame, dict[str, Any]]:
        old, trials = folds[fold]
        size = request.size
        if tasks.kind.has_pool:
            pools = [tasks.members[trial.task][trial.pool] for trial in trials]
            size = replace(size, pool=list(take(tasks.X, np.concatenate(pools))))
        problem: Problem = request.model(tasks.subset(old), size, request.hyperpriors, rng)
        draws = problem.sample(sampler, rng)
        priors = {BAYES: problem.predictive(draws.together), POINT: problem.point}
        priors[BAYES_AT_A_POINT] = _ruled(problem.at_the_mean(draws.together), False)
        if not problem.point.rule(np.ones(2)).averaged:
            priors[POINT_AVERAGED] = _ruled(problem.point, True)
        scores = score_priors(tasks, old, trials, priors, sizes).tasks
        return scores, health(f"without fold {fold + 1}", problem.scalars(draws.values), draws)

    parts = map_tasks(score, range(len(folds)), rng, request.n_jobs, "Sampling without some tasks")
    scores, healths = zip(*parts, strict=True)
    return HeldOut(best_settings(pd.concat(scores)), pd.DataFrame(healths))
