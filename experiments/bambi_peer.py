"""The correlated model's sampler beside Bambi's. Run it on an otherwise idle machine.

It needs OpenBLAS, such as Debian's libopenblas-dev, since PyTensor is slow without it.
"""

import time

import bambi as bmb
import pandas as pd
import pytensor

from experiments.common import publish, table
from hbprior import hierarchical
from hbprior.hierarchical.container import az

OUTCOMES = {"exam": "number", "computers": "classes", "stays": "count"}
FAMILIES = {"number": "gaussian", "classes": "bernoulli", "count": "negativebinomial"}


def health(diagnostics: pd.DataFrame, divergences: int, seconds: float) -> dict[str, float]:
    """Of the worst hyperparameter."""
    ess = diagnostics["bulk_ess"].min()
    return {
        "r_hat": diagnostics["r_hat"].max(),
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
    hyperparameters = [name for name, values in draws.posterior.items() if values.ndim == 2]
    diagnostics = az.summary(draws, hyperparameters, kind="diagnostics", round_to="none")
    divergences = int(draws.sample_stats["diverging"].sum())
    return health(diagnostics.rename(columns={"ess_bulk": "bulk_ess"}), divergences, seconds)


def by_hbprior(name: str) -> dict[str, float]:
    X, y, task = table(name)
    posterior = hierarchical.sample(
        X, y, task=task, model="correlated", outcome=OUTCOMES[name], folds=0
    )
    return health(posterior.diagnostics, posterior.divergences, posterior.seconds)


def speed() -> None:
    """Each with its default sampler on two cores, and with its compilation."""
    pytensor.config.blas__ldflags = "-lopenblas"
    lines = [
        {"data": name, "sampler": sampler, **sample(name)}
        for name in OUTCOMES
        for sampler, sample in {"hbprior": by_hbprior, "Bambi": by_bambi}.items()
    ]
    publish("mcmc-bambi", pd.DataFrame(lines))
