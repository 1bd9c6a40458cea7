"""The point estimate and full Bayes on the same held-out tasks and episodes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hbprior.data.tasks import Tasks
from hbprior.evaluation.baselines import ALONE
from hbprior.evaluation.episodes import choose_sizes, draw_folds
from hbprior.evaluation.scoring import best_settings, score_priors
from hbprior.hierarchical.nuts import Sampler, run_nuts
from hbprior.hierarchical.problems import PROBLEMS, Size
from hbprior.methods.method import map_tasks
from hbprior.model.rows import take

POINT, BAYES = "point estimate", "full Bayes"
_EPISODES = 300


@dataclass(frozen=True, eq=False)
class Design:
    """Everything that `sample` was asked for."""

    tasks: Tasks
    model: str
    size: Size
    sampler: Sampler
    folds: int
    seed: int
    n_jobs: int | None


def held_out_scores(design: Design) -> pd.DataFrame:
    """Each held-out task's metrics, as `evaluate` gives them."""
    tasks, rng = design.tasks, np.random.default_rng(design.seed)
    tasks = tasks.subset(np.sort(rng.permutation(len(tasks))[: design.size.most_tasks]))
    sizes = [size for size in choose_sizes(tasks, None) if size in (2, 8, 32)]
    folds = draw_folds(tasks, max(sizes), design.folds, _EPISODES, rng)
    # A predictive prior needs only the posterior's first two moments, so a short run will do.
    sampler = design.sampler.at_most(chains=1, warmup=200, draws=300)

    def score(fold: int, rng: np.random.Generator) -> pd.DataFrame:
        old, trials = folds[fold]
        size = design.size
        if tasks.kind.has_pool:
            pools = [tasks.members[trial.task][trial.pool] for trial in trials]
            size = replace(size, pool=list(take(tasks.X, np.concatenate(pools))))
        problem = PROBLEMS[design.model](tasks.subset(old), size, rng)
        draws = run_nuts(problem.model, problem.arguments, sampler, rng)
        bayes = problem.predictive({name: each[0] for name, each in draws.values.items()})
        return score_priors(tasks, old, trials, {BAYES: bayes, POINT: problem.point}, sizes).tasks

    parts = map_tasks(score, range(len(folds)), rng, design.n_jobs, "Sampling without some tasks")
    scores = best_settings(pd.concat(parts))
    return scores[scores["model"].isin([BAYES, POINT, ALONE])]
