"""Full Bayes against the point estimates, NUTS's efficiency, and simulation-based calibration."""

import time
from collections.abc import Callable

import numpy as np
import numpyro
import pandas as pd
from jax.random import key
from joblib import Parallel, delayed
from numpyro import distributions as dist
from numpyro.infer import Predictive
from scipy import stats
from scipy.special import expit

from experiments.common import CACHE, paired, publish, run, table, topics
from hbprior import hierarchical
from hbprior.families.number import Number
from hbprior.hierarchical import models
from hbprior.hierarchical.blocks import in_blocks
from hbprior.hierarchical.container import convergence
from hbprior.hierarchical.held_out import BAYES, BAYES_AT_A_POINT, POINT, POINT_AVERAGED
from hbprior.hierarchical.marginal import grams_of
from hbprior.hierarchical.models import correlated_model
from hbprior.hierarchical.nuts import Kernel, Sampler, run_nuts
from hbprior.report.style import BLUE, GREY, panels

SIMULATIONS, RANKS, THINNING = 1000, 10, 5


def against_points(name: str, data: tuple, **settings: object) -> None:
    X, y, task = data
    posterior = hierarchical.sample(X, y, task=task, **settings)
    publish(f"mcmc-{name}-sampler", pd.DataFrame([posterior.summary().facts]))
    publish(f"mcmc-{name}", posterior.compare())
    means = posterior._held_out.scores.pivot_table("log_loss", "n_labels", "model")
    four = means.filter([POINT, POINT_AVERAGED, BAYES_AT_A_POINT, BAYES])
    publish(f"mcmc-{name}-two-by-two", four.reset_index())
    posterior.save(CACHE / f"mcmc-{name}")


def computers() -> None:
    against_points("computers", table("computers"))


def computers_correlated() -> None:
    against_points("computers-correlated", table("computers"), model="correlated")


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


def simulated_labels(truth: dict, arguments: dict, rng: np.random.Generator) -> dict:
    X, task = arguments["X"], arguments["task"]
    scores = (X * truth["weights"][task]).sum(axis=1)
    if "noise" not in truth:
        return {"y": (rng.random(len(task)) < expit(scores)).astype(int)}
    y, members = rng.normal(scores, truth["noise"]), [task == each for each in np.unique(task)]
    return {"y": y, "weight": 1 + 0 * y, "grams": grams_of(np.c_[X, y], 1 + 0 * y, members)}


def first_of_each(values: dict) -> dict[str, np.ndarray]:
    """One number of each hyperparameter, from values whose first axis is the draws."""
    found = {name: values[name] for name in ("mu", "sigma", "phi", "q", "noise") if name in values}
    if "signed" in values:
        signed = values["signed"]
        found["sigma"] = np.abs(signed)
        found["correlation"] = np.sign(signed[:, 0] * signed[:, 1]) * values["root"][:, 1, 0]
    return {name: each.reshape(len(each), -1)[:, 0] for name, each in found.items()}


def ranks_of_truth(model: Callable, arguments: dict, kernel: Kernel) -> pd.DataFrame:
    """Simulate from the model's own prior, sample, and rank each true value among the draws."""
    sampler, ranks = Sampler(1, 200, THINNING * (10 * RANKS - 1), 0.9, kernel), []
    sites = ["weights", "mu", "sigma", "phi", "q", "noise", "signed", "root"]
    truths = Predictive(model, num_samples=SIMULATIONS, return_sites=sites)(key(0), **arguments)
    truths = {name: np.asarray(each, float) for name, each in truths.items()}
    for seed in range(SIMULATIONS):
        rng, truth = np.random.default_rng(seed), {name: it[seed] for name, it in truths.items()}
        labelled = in_blocks(arguments | simulated_labels(truth, arguments, rng))
        draws = first_of_each(run_nuts(model, labelled, sampler, rng).together)
        true = first_of_each({name: each[None] for name, each in truth.items()})
        ranks.append({name: (it[::THINNING] < true[name]).sum() for name, it in draws.items()})
    return pd.DataFrame(ranks) // 10


def calibration() -> None:
    rng, task = np.random.default_rng(0), np.repeat(np.arange(6), 20)
    X = np.column_stack([rng.random((len(task), 4)) < 0.5, np.ones(len(task))])
    basis = np.array([np.diag([1.0, 1, -1, -1]), np.eye(4)[::-1]])
    rows = {"X": X, "task": task, "n_tasks": 6}
    narrow, equal_shares = rows | {"X": X[:, 2:]}, np.tile(np.eye(3) / 6, (6, 1, 1))
    cases = {
        "correlated": (correlated_model, narrow | {"influence": equal_shares}, Kernel(("pooled",))),
        "correlated, a number": (
            correlated_model,
            narrow | {"family": Number(1.0)},
            Kernel(("mu",)),
        ),
        "ensemble": (models.ensemble_model, rows, Kernel()),
        "covariance": (models.covariance_model, rows | {"basis": basis}, Kernel(turns=False)),
    }
    found = Parallel(2)(delayed(ranks_of_truth)(*case) for case in cases.values())
    found = pd.concat(found, axis=1, keys=cases)
    (figure, axes), lines = panels(3, 4, 12, 7), []
    band = stats.binom.interval(0.99, SIMULATIONS, 1 / RANKS)
    for ax, ((model, name), ranks) in zip(axes, found.items(), strict=False):
        counts = np.bincount(ranks, minlength=RANKS)
        ax.axhspan(*band, color=GREY, alpha=0.2, lw=0)
        ax.bar(range(1, RANKS + 1), counts, color=BLUE)
        ax.set_title(f"{model}: {name}", fontsize=10)
        lines.append((model, name, stats.chisquare(counts).pvalue))
    axes[-1].remove()
    figure.supxlabel("Rank of the true value among the draws, in tenths (simulated data)")
    publish("mcmc-calibration", figure)
    publish("mcmc-calibration", pd.DataFrame(lines, columns=["model", "name", "chi_square_p"]))


if __name__ == "__main__":
    run(__doc__, computers, computers_correlated, heart, newsgroups, efficiency, calibration)
