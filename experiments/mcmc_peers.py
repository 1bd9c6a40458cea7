"""The correlated model beside PyMC, for its answers, and beside Bambi, for its speed.

It needs `pip install bambi`, which brings PyMC. Installed so, PyTensor finds no BLAS and is slowed:
install OpenBLAS, and set PYTENSOR_FLAGS=blas__ldflags=-lopenblas.
"""

import time
from typing import Any

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm

from experiments.common import publish, run, table
from hbprior import hierarchical
from hbprior.hierarchical.container import az

OUTCOMES = {"exam": "number", "computers": "classes", "stays": "count"}
FAMILIES = {"number": "gaussian", "classes": "bernoulli", "count": "negativebinomial"}
FEW_COLUMNS = {
    "exam": ["standLRT"],
    "computers": ["price", "ram"],
    "stays": ["procedure", "admit"],
}


def ours(name: str, X: pd.DataFrame, y: pd.Series, task: pd.Series, **settings: Any) -> Any:
    return hierarchical.sample(
        X, y, task=task, model="correlated", outcome=OUTCOMES[name], **settings
    )


def health(draws: Any, names: list[str], divergences: int, seconds: float) -> dict[str, float]:
    """Of the worst hyperparameter. A correlation matrix's diagonal has no R-hat."""
    found = az.summary(draws, names, kind="diagnostics", round_to="none").dropna()
    ess = found["ess_bulk"].min()
    return {
        "r_hat": found["r_hat"].max(),
        "bulk_ess": ess,
        "divergences": divergences,
        "seconds": seconds,
        "ess_per_second": ess / seconds,
    }


def by_bambi(name: str) -> dict[str, float]:
    """Its own priors and sampler. It has no correlations, so its model is the smaller."""
    X, y, task = table(name)
    X = pd.get_dummies(X, drop_first=True, dtype=float)
    X = ((X - X.mean()) / X.std()).set_axis([f"x{k}" for k in range(X.shape[1])], axis=1)
    terms, started = " + ".join(X), time.perf_counter()
    model = bmb.Model(
        f"y ~ {terms} + ({terms} | task)",
        X.assign(y=y, task=task.astype(str).astype(object)),
        family=FAMILIES[OUTCOMES[name]],
    )
    draws = model.fit(chains=2, cores=2, random_seed=0, progressbar=False)
    seconds = time.perf_counter() - started
    names = [each for each, values in draws.posterior.items() if values.ndim == 2]
    return health(draws, names, int(draws.sample_stats["diverging"].sum()), seconds)


def speed() -> None:
    """Each with its defaults on two cores, and with its compilation."""
    lines = []
    for name in OUTCOMES:
        found = ours(name, *table(name))
        ess = found.diagnostics["bulk_ess"].min()
        own = {"r_hat": found.diagnostics["r_hat"].max(), "bulk_ess": ess}
        own |= {"divergences": found.divergences, "seconds": found.seconds}
        lines.append(
            {"data": name, "sampler": "hbprior", **own, "ess_per_second": ess / found.seconds}
        )
        lines.append({"data": name, "sampler": "Bambi", **by_bambi(name)})
        publish("mcmc-bambi", pd.DataFrame(lines))


def by_pymc(X: pd.DataFrame, y: np.ndarray, task: np.ndarray, outcome: str) -> Any:
    """The model as models/hierarchical/README.md states it, with nothing taken from hbprior."""
    design = np.c_[(X - X.mean()) / X.std(ddof=0), np.ones(len(y))]
    width, unit = design.shape[1], y.std() if outcome == "number" else 1.0
    links = {"number": lambda m: m, "count": np.log, "classes": lambda m: np.log(m / (1 - m))}
    centre = np.append(np.zeros(width - 1), links[outcome](y.mean()))
    scales = unit * np.append(np.ones(width - 1), 2.5)
    with pm.Model():
        spread = pm.HalfNormal.dist(scales)
        root, correlation, sigma = pm.LKJCholeskyCov("root", n=width, eta=2, sd_dist=spread)
        pm.Deterministic("sigma", sigma)
        pm.Deterministic("correlation", correlation)
        mu = pm.Normal("mu", centre, scales)
        weights = mu + pm.Normal("z", shape=(task.max() + 1, width)) @ root.T
        scores = (design * weights[task]).sum(axis=1)
        if outcome == "number":
            pm.Normal("y", scores, pm.HalfNormal("noise", unit), observed=y)
        elif outcome == "count":
            shape = 1 / pm.HalfNormal("overdispersion", 1)
            pm.NegativeBinomial("y", mu=pm.math.exp(scores), alpha=shape, observed=y)
        else:
            pm.Bernoulli("y", logit_p=scores, observed=y)
        return pm.sample(
            1500, chains=2, cores=2, target_accept=0.9, random_seed=0, progressbar=False
        )


def agreement() -> None:
    """Each hyperparameter's mean and variance, in Monte Carlo standard errors of the gap."""
    lines = []
    for name, columns in FEW_COLUMNS.items():
        X, y, task = table(name)
        kept = task.sample(frac=1, random_state=0).groupby(task).head(30).index
        X, y, task = X.loc[kept, columns], y.loc[kept], task.loc[kept]
        X = (X - X.mean()) / X.std(ddof=0)  # so that both give effects in the same units
        own = ours(name, X, y, task, chains=2, draws=2000).idata.posterior
        theirs = by_pymc(X, y.to_numpy(), pd.factorize(task)[0], OUTCOMES[name]).posterior
        for variable in (each for each in own if each != "weights"):
            both = own[variable].values, theirs[variable].values
            for index in np.ndindex(both[0].shape[2:]):
                if len(index) < 2 or index[0] < index[1]:
                    gaps = _gaps(*(each[:, :, *index] for each in both))
                    lines.append({"data": name, "name": f"{variable}{list(index)}", **gaps})
    publish("mcmc-pymc", pd.DataFrame(lines))


def _gaps(own: np.ndarray, theirs: np.ndarray) -> dict[str, float]:
    squares = [(each - each.mean()) ** 2 for each in (own, theirs)]
    found = {"hbprior": own.mean(), "PyMC": theirs.mean()}
    for moment, (a, b) in {"mean": (own, theirs), "variance": squares}.items():
        error = np.hypot(az.mcse(a), az.mcse(b))
        found[f"{moment}_gap_in_errors"] = ((a.mean() - b.mean()) / error).item()
    return found


if __name__ == "__main__":
    run(__doc__, agreement, speed)
