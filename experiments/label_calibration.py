"""Simulation-based calibration of the correlated model, for amounts and labels of two parts.

Weights and the family's parameters are drawn from their priors, and labels from those. If the
sampler is right, each true value's rank among the posterior's draws is uniform.
"""

import jax
import numpy as np
import pandas as pd
from jax.random import key
from numpyro.infer import Predictive
from scipy import stats

from experiments.common import publish
from hbprior.families.amount import Amount
from hbprior.families.duration import Duration
from hbprior.families.family import Family
from hbprior.families.measurement import Measurement
from hbprior.families.successes import Successes
from hbprior.hierarchical.blocks import in_blocks
from hbprior.hierarchical.models import correlated_model, scale_of
from hbprior.hierarchical.nuts import Sampler, run_nuts
from hbprior.hierarchical.outcomes import sampled

SIMULATIONS, RANKS, THINNING, UNIT = 100, 5, 5, 0.3
TASK = np.repeat(np.arange(6), 5)
GIVEN = np.resize(np.arange(1.0, 8), len(TASK))
# Each with labels whose given parts the simulated ones keep: trials, errors or censoring times.
CASES = {
    "estimate": (Measurement(), np.c_[0 * GIVEN, GIVEN / 5]),
    "duration": (Duration(np.array([0, 0.4, 1]), np.zeros(3)), np.c_[GIVEN / 2, 0 * GIVEN]),
    "amount": (Amount(), 0 * GIVEN),
    "successes": (Successes(reflects=True), np.c_[0 * GIVEN, 3 * GIVEN]),
}


def ranks_of_truth(family: Family, given: np.ndarray) -> pd.DataFrame:
    X = np.c_[np.random.default_rng(0).normal(size=len(TASK)), np.ones(len(TASK))]
    rows = {"X": X, "task": TASK, "n_tasks": 6, "family": family, "unit": np.array(UNIT)}
    sites = ["weights", "mu", "signed", "root", *sampled(family).parameters]
    with jax.enable_x64(True):
        truths = Predictive(correlated_model, num_samples=SIMULATIONS, return_sites=sites)(
            key(0), **rows
        )
    sampler, ranks = Sampler(1, 120, THINNING * (3 * RANKS - 1), 0.8), []

    def compared(values: dict) -> dict[str, np.ndarray]:
        """One number of each hyperparameter, from values whose first axis is the draws."""
        signed = values["signed"]
        stated = {name: values[name] for name in ("mu", *sampled(family).parameters)}
        stated["sigma"] = np.abs(signed)
        stated["correlation"] = np.sign(signed[:, 0] * signed[:, 1]) * values["root"][:, 1, 0]
        return {name: draws.reshape(len(draws), -1)[:, 0] for name, draws in stated.items()}

    for seed in range(SIMULATIONS):
        truth, rng = (
            {name: np.asarray(it, float)[seed] for name, it in truths.items()},
            np.random.default_rng(seed),
        )
        drawn = {
            name: scale_of(each, UNIT) * truth[name]
            for name, each in sampled(family).parameters.items()
        }
        y = (
            sampled(family)
            .at(drawn)
            .draw(UNIT * (X * truth["weights"][TASK]).sum(axis=1), given, rng)
        )
        labelled = in_blocks(rows | {"y": y.astype(float), "weight": np.ones(len(TASK))})
        draws = compared(run_nuts(correlated_model, labelled, sampler, rng).together)
        true = compared({name: each[None] for name, each in truth.items()})
        ranks.append({name: (it[::THINNING] < true[name]).sum() for name, it in draws.items()})
    return pd.DataFrame(ranks) // 3


def calibration() -> None:
    lines = [
        (outcome, name, stats.chisquare(np.bincount(ranks, minlength=RANKS)).pvalue)
        for outcome, case in CASES.items()
        for name, ranks in ranks_of_truth(*case).items()
    ]
    publish("label-calibration", pd.DataFrame(lines, columns=["family", "name", "chi_square_p"]))
