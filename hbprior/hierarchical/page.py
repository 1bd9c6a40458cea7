"""What the posterior's page says."""

import os
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hbprior.evaluation.curves import learning_curves
from hbprior.hierarchical.container import leave_one_out
from hbprior.hierarchical.verdict import energy_share, verdict
from hbprior.messages import counted
from hbprior.report import diagnostics, figures
from hbprior.report.html import Section, write_page

if TYPE_CHECKING:
    from hbprior.hierarchical.result import Posterior

_WORST_TRACED = 4
_WORST_LISTED = 10
_MOST_IN_A_FOREST = 40
_FORESTS = {
    "mu": "μ: the mean effect, on standardised columns",
    "sigma": "σ: its spread between tasks",
    "psi": "ψ, in posterior interval widths",
    "q": "q × the mean variance",
}


def write_report(posterior: "Posterior", path: str | os.PathLike[str]) -> None:
    comparison = posterior.compare()
    sections = [
        _convergence(posterior),
        _estimates(posterior, comparison),
        _replication(posterior),
        _prediction(posterior, comparison),
    ]
    title = f"Full Bayes beside the point estimate: the {posterior._problem.name} model"
    write_page(path, title, verdict(posterior.troubles, comparison), sections)


def _convergence(posterior: "Posterior") -> Section:
    worst = posterior.diagnostics.sort_values("bulk_ess").head(_WORST_LISTED)
    energies = posterior._draws.statistics["energy"]
    traced = {name: posterior._hyperparameters[name] for name in worst["name"][:_WORST_TRACED]}
    listed = worst.assign(r_hat=worst["r_hat"].map("{:.3f}".format))
    return Section(
        "Did the sampler converge?",
        f"{counted(len(energies), 'chain')} of {counted(energies.shape[1], 'draw')}, with "
        f"{counted(posterior.divergences, 'divergence')}. R-hat should be at most 1.01 (it is "
        f"{posterior.diagnostics['r_hat'].max():.3f}) and the effective sample size (ESS) at "
        "least 400. The two energy histograms should be about as wide (E-BFMI is "
        f"{energy_share(energies):.2f}; below 0.3 is poor). Traces should overlap, and each "
        "chain's ranks should be level.",
        {"Traces and ranks": diagnostics.traces(traced), "Energy": diagnostics.energy(energies)},
        {
            "The least well sampled": listed.set_axis(
                ["name", "R-hat", "bulk ESS", "tail ESS"], axis=1
            )
        },
    )


def _estimates(posterior: "Posterior", comparison: pd.DataFrame) -> Section:
    plots = {}
    for kind, label in _FORESTS.items():
        lines = comparison[comparison["kind"] == kind].head(_MOST_IN_A_FOREST).copy()
        if kind == "psi":  # the features' units differ by orders of magnitude
            values = ["point", "posterior", "low", "high"]
            widths = (lines["high"] - lines["low"]).astype(float).replace(0, 1)  # 0 if stuck
            lines[values] = lines[values].div(widths, axis=0)
        if len(lines):
            plots[label] = diagnostics.forest(lines, label, log=kind == "q")
    plots["The two covariances"] = diagnostics.covariance_entries(*posterior._covariances)
    return Section(
        "The point estimates against the posterior",
        "Each line is a 90% posterior interval, with the median as a dot and the paper's point "
        "estimate as a cross. The last plot sets the two covariances side by side, entry by entry.",
        plots,
    )


def _replication(posterior: "Posterior") -> Section:
    idata, members = posterior.idata, posterior._problem.tasks.members
    y, replicated = (
        idata.observed_data["y"].values,
        np.concatenate(idata.posterior_predictive["y"].values),
    )
    X, weights = (
        posterior._problem.arguments["X"],
        idata.posterior["weights"].values.mean(axis=(0, 1)),
    )
    predicted = (X * weights[posterior._problem.tasks.index]).sum(axis=1) > 0
    statistics = {
        "Share of positive labels": (y, replicated),
        "Share of labels that the fit gets right": (y == predicted, replicated == predicted),
    }
    plots = {}
    for label, (seen, again) in statistics.items():
        by_task = np.array([again[:, rows].mean(axis=1) for rows in members]).T
        plots[label] = diagnostics.predictive_check(
            np.array([seen[rows].mean() for rows in members]), by_task, label
        )
    return Section(
        "Can the model reproduce the labels?",
        "Posterior predictive checks: labels were simulated from each draw. Most tasks' observed "
        "values should lie in their range. With few rows a task, the fit favours its own labels, "
        "so dots in the second plot sit high.",
        plots,
    )


def _prediction(posterior: "Posterior", comparison: pd.DataFrame) -> Section:
    found = {name: leave_one_out(idata) for name, idata in posterior.alternatives.items()}
    own, own_k = found["hierarchical"]
    lines = [
        (
            name,
            elpd.sum(),
            (elpd - own).sum(),
            (elpd - own).std() * len(own) ** 0.5,
            (k > 0.7).sum(),
        )
        for name, (elpd, k) in found.items()
    ]
    columns = [
        "model",
        "LOO elpd (higher is better)",
        "difference",
        "its standard error",
        "rows with k > 0.7",
    ]
    plots = {"Pareto k": diagnostics.pareto_k(own_k)}
    tables = {"Leaving out rows (LOO)": pd.DataFrame(lines, columns=columns)}
    if posterior._scores is not None:
        plots["Held-out tasks"] = figures.learning_curves(
            learning_curves(posterior._scores), "log_loss"
        )
        held_out = comparison[comparison["kind"].str.startswith("held-out")].drop(columns="inside")
        tables["Leaving out tasks"] = held_out.rename(
            columns={"point": "point estimate", "posterior": "full Bayes"}
        )
    return Section(
        "How well does it predict?",
        "LOO leaves out rows, not tasks: it measures how well one more row of a known task is "
        "predicted, and is unreliable for rows with Pareto k above 0.7. What matters for a prior "
        "is a new task, so the figures beside it hold whole tasks out and learn without them.",
        plots,
        tables,
    )
