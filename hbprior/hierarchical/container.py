"""ArviZ's container and diagnostics. Every difference between its 0.23 and 1.x is here."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from hbprior.hierarchical.nuts import Samples
from hbprior.hierarchical.problems import AXES, ModelSetup

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    import arviz as az

_IS_LEGACY = az.__version__.startswith("0.")


def dataset(
    values: Mapping[str, np.ndarray], axes: Mapping[str, list[str]], names: Mapping[str, Sequence]
) -> xr.Dataset:
    data = xr.Dataset(
        {
            name: (["chain", "draw", *_axes(name, draws[0, 0], axes)], draws)
            for name, draws in values.items()
        }
    )
    return data.assign_coords(
        {axis: list(names.get(str(axis), range(size))) for axis, size in data.sizes.items()}
    )


def _axes(name: str, value: np.ndarray, known: Mapping[str, list[str]]) -> list[str]:
    """Those that are not known, such as a label's parts, are numbered."""
    axes = known.get(name, [])
    return [*axes, *(f"{name}_{k}" for k in range(len(axes), value.ndim))]


def container(**groups: Any) -> Any:
    return az.InferenceData(**groups) if _IS_LEGACY else xr.DataTree.from_dict(groups)


def with_labels(draws: Samples, problem: ModelSetup, seed: int, as_one_task: bool = False) -> Any:
    """The draws as shown, each with every row's log likelihood and a replicated label."""
    values, rng = problem.stated(draws.values), np.random.default_rng(seed)
    values["weights"] = values["weights"].astype(np.float32)
    task, names = problem.tasks.index, problem.names
    if as_one_task:
        task, names = 0 * task, names | {"task": ["all"]}
    y, leading = problem.tasks.y, values["weights"].shape[:2]
    # Classes fit in a byte, and there is one for every row in every draw.
    is_small = y.dtype.kind != "f" and y.max() < max(problem.tasks.family.n_scores, 2) <= 127
    log_likelihood = np.empty((*leading, len(y)), np.float32)
    replicated = np.empty((*leading, *y.shape), np.int8 if is_small else np.float32)
    for chain in range(leading[0]):
        of_chain = {name: draws[chain] for name, draws in values.items()}
        for draw, (family, scores) in enumerate(problem.likelihoods(of_chain, task)):
            log_likelihood[chain, draw] = -problem.tasks.weight * family.loss(scores, y)
            replicated[chain, draw] = family.draw(scores, y, rng)
    by_row, rows = {"y": ["row"]}, {"row": np.arange(len(y))}
    return container(
        posterior=dataset(problem.shown(values), AXES, names),
        sample_stats=dataset(draws.statistics, {}, {}),
        log_likelihood=dataset({"y": log_likelihood}, by_row, {}),
        posterior_predictive=dataset({"y": replicated}, by_row, {}),
        observed_data=xr.Dataset({"y": (_axes("y", y, by_row), y)}, rows),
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
        {"name": [*draws]} | {key: column["all"].values for key, column in columns.items()}
    )


def leave_one_out(idata: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's expected log predictive density, and its Pareto k.

    With too few distinct draws to fit a tail to, the weights are unsmoothed and k is infinite.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # the page reports high k itself
            loo = az.loo(idata, pointwise=True, reff=1.0)
    except ValueError:  # 1.x refuses a short or stuck chain, where 0.23 does as below
        pointwise = np.concatenate(idata["log_likelihood"]["y"].values)
        elpd = np.log(len(pointwise)) - logsumexp(-pointwise, axis=0)
        return elpd, np.full(len(elpd), np.inf)
    return (loo.loo_i if _IS_LEGACY else loo.elpd_i).values, loo.pareto_k.values


def to_netcdf(idata: Any, path: Path) -> None:
    # Draws are close to noise, so compressing them costs much time and saves little.
    idata.to_netcdf(str(path), engine="h5netcdf", **({"compress": False} if _IS_LEGACY else {}))
