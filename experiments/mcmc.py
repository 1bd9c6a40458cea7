"""Full Bayes against the point estimates, NUTS's efficiency, and simulation-based calibration."""

import time

import numpy as np
import numpyro
import pandas as pd
from joblib import Parallel, delayed
from numpyro import distributions as dist
from numpyro import handlers
from scipy import stats

from experiments.common import CACHE, paired, publish, run, table, topics
from hbprior import hierarchical
from hbprior.hierarchical import models
from hbprior.hierarchical.container import convergence
from hbprior.hierarchical.nuts import Sampler, run_nuts
from hbprior.report.style import BLUE, GREY, panels

SIMULATIONS, RANKS, THINNING = 1000, 10, 5


def against_points(name: str, data: tuple, **settings: int) -> None:
    X, y, task = data
    posterior = hierarchical.sample(X, y, task=task, **settings)
    publish(f"mcmc-{name}-sampler", pd.DataFrame([posterior.summary().facts]))
    publish(f"mcmc-{name}", posterior.compare())
    posterior.save(CACHE / f"mcmc-{name}")


def computers() -> None:
    against_points("computers", table("computers"))


def heart() -> None:
    against_points("heart", table("heart"), folds=4, target_accept=0.95)


def newsgroups() -> None:
    rows = paired(topics("newsgroups"))
    rows = rows[rows["task"] != rows["task"].max()]
    against_points("newsgroups", (rows["text"], rows["label"], rows["task"]))


def centred_model(
    X: np.ndarray, task: np.ndarray, y: np.ndarray, n_tasks: int, shared: bool
) -> None:
    """The ensemble model as one would first write it."""
    scales = models.hyperprior_scales(X.shape[1])
    mu = numpyro.sample("mu", dist.Normal(0, scales))
    sigma = numpyro.sample("sigma", dist.HalfNormal(scales))
    theta = numpyro.sample("theta", dist.Normal(mu, sigma).expand([n_tasks, X.shape[1]]))
    numpyro.sample("y", dist.Bernoulli(logits=(X * theta[task]).sum(axis=1)), obs=y)


def efficiency() -> None:
    X, y, task = table("computers")
    arguments, lines = hierarchical.model_arguments(X, y, task=task), []
    for name, model in {"ensemble_model": models.ensemble_model, "centred": centred_model}.items():
        started = time.perf_counter()
        draws = run_nuts(
            model, arguments, Sampler(chains=2, draws=1500), np.random.default_rng(0), n_jobs=2
        )
        seconds = time.perf_counter() - started
        every = np.concatenate([draws.values["mu"], draws.values["sigma"]], axis=-1)
        found = convergence(dict(enumerate(np.moveaxis(every, -1, 0))))
        ess, divergences = found["bulk_ess"].min(), draws.statistics["diverging"].sum()
        lines.append((name, seconds, divergences, found["r_hat"].max(), ess, ess / seconds))
    columns = [
        "model",
        "seconds",
        "divergences",
        "highest R-hat",
        "lowest bulk ESS",
        "ESS per second",
    ]
    publish("mcmc-efficiency", pd.DataFrame(lines, columns=columns))


def ranks_of_truth(model: object, arguments: dict, names: list[str]) -> dict[str, np.ndarray]:
    """Simulate from the model's own prior, sample, and rank each true value among the draws."""
    sampler, ranks = Sampler(1, 200, THINNING * (10 * RANKS - 1), 0.9), []
    for seed in range(SIMULATIONS):
        truth = handlers.trace(handlers.seed(model, seed)).get_trace(**arguments)
        labelled = arguments | {"y": np.array(truth["y"]["value"])}
        draws = run_nuts(model, labelled, sampler, np.random.default_rng(seed)).values
        below = (draws[name][0, ::THINNING] < np.array(truth[name]["value"]) for name in names)
        ranks.append([each.sum(axis=0).ravel()[0] for each in below])
    return dict(zip(names, np.array(ranks).T // 10, strict=True))


def calibration() -> None:
    rng, task = np.random.default_rng(0), np.repeat(np.arange(6), 20)
    X = np.column_stack([rng.random((len(task), 4)) < 0.5, np.ones(len(task))])
    basis = np.array([np.diag([1.0, 1, -1, -1]), np.eye(4)[::-1]])
    arguments = {"X": X, "task": task, "n_tasks": 6}
    cases = [
        (models.ensemble_model, arguments, ["mu", "sigma"]),
        (models.covariance_model, arguments | {"basis": basis}, ["phi", "q"]),
    ]
    ensemble, covariance = Parallel(2)(delayed(ranks_of_truth)(*case) for case in cases)
    (figure, axes), lines = panels(1, 4, 12, 2.8), []
    band = stats.binom.interval(0.99, SIMULATIONS, 1 / RANKS)
    for ax, (name, ranks) in zip(axes, (ensemble | covariance).items(), strict=True):
        counts = np.bincount(ranks, minlength=RANKS)
        ax.axhspan(*band, color=GREY, alpha=0.2, lw=0)
        ax.bar(range(1, RANKS + 1), counts, color=BLUE)
        ax.set(title=f"{name} (simulated)", xlabel="Rank of the true value, in tenths")
        lines.append({"parameter": name, "p of uniform ranks": stats.chisquare(counts).pvalue})
    publish("mcmc-calibration", figure)
    publish("mcmc-calibration", pd.DataFrame(lines))


if __name__ == "__main__":
    run(__doc__, computers, heart, newsgroups, efficiency, calibration)
