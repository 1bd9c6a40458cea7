"""A family from outside the package tells the sampler all that it needs."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats

from hbprior.data.gathering import gather_tasks
from hbprior.families.family import Family, namespace
from hbprior.families.yes_no import YesNo
from hbprior.hierarchical import Posterior
from hbprior.hierarchical.blocks import in_blocks
from hbprior.hierarchical.correlated_problem import CorrelatedProblem
from hbprior.hierarchical.models import correlated_model
from hbprior.hierarchical.nuts import Sampler, run_nuts
from hbprior.hierarchical.outcomes import Parameter, Sampled, sampled
from hbprior.hierarchical.request import Request
from tests import simulated

pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class LogNormalByArm(Family):
    """A label is an amount and an arm, each with its own spread. Zero has no finite loss."""

    spreads: np.ndarray

    def loss(self, scores, y):
        xp = namespace(scores)
        spread = xp.where(y[..., 1] > 0, self.spreads[1], self.spreads[0])
        return ((xp.log(y[..., 0]) - scores) / spread) ** 2 / 2 + xp.log(spread)

    derivatives = expected = link = quantile = information = draw = None


@sampled.register(LogNormalByArm)
class SampledSpreads(Sampled):
    @property
    def parameters(self):
        return {"spreads": Parameter(self.family.spreads, low=0.1, high=3.0)}


def test_a_label_of_two_parts_and_a_vector_of_parameters_are_recovered():
    rng, task = np.random.default_rng(0), np.repeat(range(6), [61, 70, 45, 90, 3, 77])
    X = np.c_[rng.normal(size=len(task)), np.ones(len(task))]
    arm = rng.integers(2, size=len(task))
    errors = np.array([0.3, 1.5])[arm] * rng.normal(size=len(task))
    y = np.c_[np.exp((X * rng.normal([1, 0], 0.3, (6, 2))[task]).sum(axis=1) + errors), arm]
    rows = {"X": X, "task": task, "y": y, "n_tasks": 6, "weight": np.ones(len(task))}
    blocked = in_blocks(rows | {"family": LogNormalByArm(np.ones(2))})
    assert len(blocked["y"]) > len(y)
    draws = run_nuts(correlated_model, blocked, Sampler(1, 100, 100), rng).together
    drawn = [stats.tstd(errors[arm == k]) for k in (0, 1)]
    assert draws["spreads"].mean(axis=0) == pytest.approx(drawn, rel=0.1)
    assert draws["mu"][:, 0].mean() == pytest.approx(1, abs=0.4)


@dataclass(frozen=True, kw_only=True)
class WithIdleParameters(YesNo):
    """They move no label, so their posterior is their hyperprior."""

    idle: np.ndarray


@sampled.register(WithIdleParameters)
class SampledIdle(Sampled):
    @property
    def parameters(self):
        return {"idle": Parameter(self.family.idle, scale=5.0, low=None)}


def test_a_familys_parameters_reach_the_results():
    X, y, task = simulated.logistic_tasks(np.ones((4, 2)), 20)
    tasks = replace(gather_tasks(X, y, task), family=WithIdleParameters(idle=np.array([1.0, 2.0])))
    rng = np.random.default_rng(0)
    problem = CorrelatedProblem(tasks, Request(words=2, rows_per_task=None), rng)
    posterior = Posterior(tasks, problem, problem.sample(Sampler(1, 100, 400), rng), 0, 1.0)
    draws = posterior.idata.posterior["idle"].values[0]
    assert draws.std(axis=0) == pytest.approx([5, 5], rel=0.2)
    assert posterior.compare().query("kind == 'idle'")["point"].tolist() == [1, 2]
    assert posterior.to_prior().family.idle == pytest.approx(draws.mean(axis=0))
