"""What the hyperpriors expect before any label, and how much the conclusions rest on them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpyro import handlers
from numpyro.infer import Predictive
from scipy import special

from hbprior.hierarchical.models import taken_by
from hbprior.hierarchical.problems import ModelSetup, Variables

NOTICEABLE_MOVE = 0.3  # in posterior deviations
_PRIOR_DRAWS = 300
_MOST_REWEIGHTED = 4000


def prior_labels(problem: ModelSetup, seed: int) -> np.ndarray:
    """Labels simulated from the hyperpriors alone, for each of some draws."""
    simulate = Predictive(problem.model, num_samples=_PRIOR_DRAWS)
    drawn = simulate(jax.random.key(seed), **problem.arguments | {"y": None})
    stated = problem.stated({name: np.asarray(values, float) for name, values in drawn.items()})
    likelihoods, rng = problem.likelihoods(stated, problem.tasks.index), np.random.default_rng(seed)
    return np.array([family.draw(scores, problem.tasks.y, rng) for family, scores in likelihoods])


def sensitivity(problem: ModelSetup, values: Variables) -> pd.DataFrame:
    """Halve and double each setting, by reweighting the draws.

    A line names the hyperparameter whose mean `moves` most, in posterior deviations. With few
    `effective_draws`, it would move further.
    """
    lines = []
    for setting, value, moves, effective_draws in _changes(problem, values):
        name = moves.abs().idxmax()
        lines.append((setting, value, name, moves[name], effective_draws))
    return pd.DataFrame(lines, columns=["setting", "value", "name", "moves", "effective_draws"])


def remarks_on_q(problem: ModelSetup, values: Variables) -> list[str]:
    if "q" not in values:
        return []
    largest = max(abs(change.moves["q"]) for change in _changes(problem, values))
    if largest < NOTICEABLE_MOVE:
        return []
    return [
        f"q follows its hyperprior: halving or doubling sigma_scale moves it by {largest:.1f} "
        "posterior deviations, so the labels alone do not settle it."
    ]


class _Change(NamedTuple):
    """A setting with a value for each column has the factor on them all as its `value`."""

    setting: str
    value: float
    moves: pd.Series
    effective_draws: float


def _changes(problem: ModelSetup, values: Variables) -> Iterator[_Change]:
    values = {name: draws[:: -(-len(draws) // _MOST_REWEIGHTED)] for name, draws in values.items()}
    scalars, arguments = pd.DataFrame(problem.scalars(values)), problem.arguments
    before = _log_hyperprior(problem.model, arguments, values)
    for setting in taken_by(problem.model, problem.request.hyperpriors):
        for factor in (0.5, 2.0):
            value = factor * arguments[setting]
            after = _log_hyperprior(problem.model, arguments | {setting: value}, values)
            if np.array_equal(after, before):  # one weight has no correlations, for instance
                continue
            importance = special.softmax(after - before)
            moves = (importance @ scalars - scalars.mean()) / scalars.std().clip(lower=1e-12)
            listed = factor if np.ndim(value) else value
            yield _Change(setting, listed, moves, 1 / (importance @ importance))


def _log_hyperprior(model: Any, arguments: dict[str, Any], values: Variables) -> Any:
    sites = handlers.trace(handlers.seed(model, 0)).get_trace(**arguments | {"y": None})
    sampled = [name for name in values if sites[name]["type"] == "sample"]
    return sum(np.asarray(sites[name]["fn"].log_prob(values[name]), float) for name in sampled)
