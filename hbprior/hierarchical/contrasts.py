"""What analysts ask of a posterior: how two tasks differ, and what a new task's effects will be."""

from typing import Any

import numpy as np
import pandas as pd

from hbprior.features.columns import contrast_matrix
from hbprior.hierarchical.problems import ModelSetup, Variables
from hbprior.inference.predictive import tails
from hbprior.messages import InputError, listing
from hbprior.summaries.describe import weight_names


def contrasts(
    problem: ModelSetup,
    values: Variables,
    tasks: tuple[Any, ...],
    level: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    known = list(problem.tasks.names)
    if len(tasks) > 2 or any(name not in known for name in tasks):
        raise InputError(f"Name none, one or two of the sampled tasks: {listing(known)}.")
    if tasks:
        first, *second = (problem.stated(values)["weights"][:, known.index(task)] for task in tasks)
        draws = first - sum(second)
    else:
        draws = problem.stated({**values, "weights": problem.new_task(values, rng)})["weights"]
    prior, layout = problem.point, problem.point.layout
    by_score = prior.levelled(draws.reshape(len(draws), prior.family.n_scores, -1).mT).T
    # The last weights, those of an offset, are fixed.
    padded = np.pad(by_score, ((0, 0), (0, layout.width - by_score.shape[1]), (0, 0)))
    contrasted = (contrast_matrix(layout) @ weights for weights in padded)
    effects = np.vstack([np.vstack(layout.in_own_units(weights)) for weights in contrasted])
    low, high = np.quantile(effects, tails(level), axis=1)
    return weight_names(prior, layout.names[layout.is_feature | ~layout.is_slope]).assign(
        estimate=effects.mean(axis=1), low=low, high=high, p_positive=(effects > 0).mean(axis=1)
    )
