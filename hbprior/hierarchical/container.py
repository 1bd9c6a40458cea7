"""ArviZ's container and diagnostics. Every difference between its 0.23 and 1.x is here."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from hbprior.hierarchical.chain import Draws
from hbprior.hierarchical.problems import Problem

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    import arviz as az

_IS_LEGACY = az.__version__.startswith("0.")
_AXES = {
    "mu": ["feature"],
    "sigma": ["feature"],
    "correlation": ["feature", "other_feature"],
    "psi": ["pair_feature"],
    "weights": ["task", "feature"],
}


def dataset(
    values: Mapping[str, np.ndarray], axes: Mapping[str, list[str]], names: Mapping[str, Sequence]
) -> xr.Dataset:
    found = xr.Dataset(
        {name: (["chain", "draw", *axes.get(name, [])], each) for name, each in values.items()}
    )
    return found.assign_coords(
        {axis: list(names.get(str(axis), range(size))) for axis, size in found.sizes.items()}
    )


def container(**groups: Any) -> Any:
    return az.InferenceData(**groups) if _IS_LEGACY else xr.DataTree.from_dict(groups)


def with_labels(
    draws: Draws,
    problem: Problem,
    task: np.ndarray,
    names: Mapping[str, Sequence],
    rng: np.random.Generator,
) -> Any:
    """Stated draws, with each row's log likelihood and a replicated label for every draw."""
    values, y = (
        draws.values | {"weights": draws.values["weights"].astype(np.float32)},
        problem.tasks.y,
    )
    log_likelihood, replicated = [], []
    for chain in range(len(values["weights"])):
        family, scores = problem.scores({name: it[chain] for name, it in values.items()}, task)
        log_likelihood.append((-problem.tasks.weight * family.loss(scores, y)).astype(np.float32))
        kind = (
            np.min_scalar_type(-max(family.n_scores, 2))
            if family.outcome == "classes"
            else np.float32
        )
        replicated.append(family.draw(scores, rng).astype(kind))
    by_row, rows = {"y": ["row"]}, {"row": np.arange(len(y))}
    return container(
        posterior=dataset(values, _AXES, names),
        sample_stats=dataset(draws.statistics, {}, {}),
        log_likelihood=dataset({"y": np.array(log_likelihood)}, by_row, {}),
        posterior_predictive=dataset({"y": np.array(replicated)}, by_row, {}),
        observed_data=xr.Dataset({"y": ("row", y)}, rows),
        constant_data=xr.Dataset({"task_of_row": ("row", task)}, rows),
    )


def convergence(draws: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """R-hat and effective sample sizes of scalar quantities, each given as (chains, draws)."""
    together = dataset({"all": np.stack(list(draws.values()), axis=-1)}, {"all": ["name"]}, {})
    with warnings.catch_warnings(action="ignore"):  # short or single chains give NaN
        columns = {
            "r_hat": az.rhat(together),
            "bulk_ess": az.ess(together, method="bulk"),
            "tail_ess": az.ess(together, method="tail"),
        }
    return pd.DataFrame(
        {"name": list(draws)} | {key: each["all"].values for key, each in columns.items()}
    )


def leave_one_out(idata: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's expected log predictive density, and its Pareto k.

    With too few distinct draws to fit a tail to, the weights are unsmoothed and k is infinite.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # the page reports high k itself
            found = az.loo(idata, pointwise=True, reff=1.0)
    except ValueError:  # 1.x refuses a short or stuck chain, where 0.23 does as below
        each = np.concatenate(idata["log_likelihood"]["y"].values)
        return np.log(len(each)) - logsumexp(-each, axis=0), np.full(each.shape[1], np.inf)
    return (found.loo_i if _IS_LEGACY else found.elpd_i).values, found.pareto_k.values


def to_netcdf(idata: Any, path: Path) -> None:
    # Draws are close to noise, so compressing them costs much time and saves little.
    idata.to_netcdf(str(path), engine="h5netcdf", **({"compress": False} if _IS_LEGACY else {}))
