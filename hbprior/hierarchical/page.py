"""What the posterior's page says."""

import os
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hbprior.evaluation.baselines import ALONE
from hbprior.evaluation.curves import learning_curves
from hbprior.evaluation.metrics import expected_of, metrics_in
from hbprior.hierarchical.container import leave_one_out
from hbprior.hierarchical.held_out import BAYES, BAYES_AT_A_POINT, POINT, POINT_AVERAGED, health
from hbprior.hierarchical.hyperpriors import prior_labels
from hbprior.hierarchical.verdict import energy_share, verdict, worst_first
from hbprior.messages import counted
from hbprior.report import diagnostics, figures
from hbprior.report.html import Section, write_page

if TYPE_CHECKING:
    from hbprior.hierarchical.result import Posterior

_WORST_TRACED = 4
_WORST_LISTED = 10
_MOST_IN_A_FOREST = 40
_WEIGHTS_DIAGNOSED = 300
_FORESTS = {
    "mu": "μ: the mean effect, on standardised columns",
    "sigma": "σ: its spread between tasks",
    "correlation": "The correlation of two effects over tasks",
    "psi": "ψ, in posterior interval widths",
    "q": "q × the mean variance",
}


def write_report(posterior: "Posterior", path: str | os.PathLike[str]) -> None:
    comparison = posterior.compare()
    sections = [
        _convergence(posterior),
        _estimates(posterior, comparison),
        _hyperpriors(posterior),
        _replication(posterior),
        _prediction(posterior, comparison),
    ]
    title = f"Full Bayes beside the point estimate: the {posterior._problem.name} model"
    write_page(path, title, verdict(posterior.troubles, comparison), sections)


def _convergence(posterior: "Posterior") -> Section:
    worst = worst_first(posterior.diagnostics).head(_WORST_LISTED)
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
            ),
            "The shorter runs behind the comparisons below": _shorter_runs(posterior),
        },
    )


def _shorter_runs(posterior: "Posterior") -> pd.DataFrame:
    lines = [] if posterior._held_out is None else posterior._held_out.health.to_dict("records")
    for name, (draws, *_) in posterior._unpooled.items():
        weights = draws.values["weights"].reshape(*draws.values["weights"].shape[:2], -1)
        some = range(0, weights.shape[2], 1 + weights.shape[2] // _WEIGHTS_DIAGNOSED)
        lines.append(health(name, {str(k): weights[..., k] for k in some}, draws))
    table = pd.DataFrame(lines)
    table = table.assign(r_hat=table["r_hat"].map("{:.3f}".format))
    return table.set_axis(["run", "highest R-hat", "lowest bulk ESS", "divergences"], axis=1)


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
        "Each line is a 90% posterior interval, with the median as a dot and the point "
        "estimate as a cross. The last plot sets the two covariances side by side, entry by entry. "
        "The posterior's is that of a new task's weights, so it includes the doubt about μ.",
        plots,
    )


def _by_task(posterior: "Posterior", values: np.ndarray) -> np.ndarray:
    """Means over each task's rows, which lie along the last axis."""
    return np.stack(
        [values[..., rows].mean(axis=-1) for rows in posterior._problem.tasks.members], -1
    )


def _level(posterior: "Posterior", y: np.ndarray) -> tuple[str, np.ndarray]:
    """One number a task that says how high its labels are, and its name."""
    family, seen = posterior._problem.tasks.family, posterior._problem.tasks.y
    if family.n_scores > 1:
        return "Share of the commonest class", _by_task(posterior, y == np.bincount(seen).argmax())
    if family.outcome == "count":
        return "Mean of log(1 + label)", _by_task(posterior, np.log1p(y))
    name = "Mean label" if family.outcome == "number" else "Share of positive labels"
    return name, _by_task(posterior, y)


def _hyperpriors(posterior: "Posterior") -> Section:
    name, observed = _level(posterior, posterior._problem.tasks.y)
    simulated = _level(posterior, prior_labels(posterior._problem, posterior._design.seed))[1]
    table = posterior.sensitivity().set_axis(
        ["setting", "changed to", "moves most", "by posterior deviations", "effective draws"],
        axis=1,
    )
    return Section(
        "Do the hyperpriors matter?",
        "The prior predictive check simulates labels from the hyperpriors alone. Its ranges should "
        "hold the observed values with room to spare. The table halves and doubles each setting, "
        "by reweighting the draws. A move below about 0.3 deviations changes no conclusion. Under "
        "100 effective draws the true move may be larger: sample again with that setting.",
        {"Prior predictive check": diagnostics.predictive_check(observed, simulated, name)},
        {"Other hyperpriors": table},
    )


def _replication(posterior: "Posterior") -> Section:
    problem, idata = posterior._problem, posterior.idata
    y, again = problem.tasks.y, np.concatenate(idata.posterior_predictive["y"].values)
    stated = problem.stated(posterior._draws.together)
    means = {name: each.mean(axis=0, keepdims=True) for name, each in stated.items()}
    family, [scores] = problem.scores(means, problem.tasks.index)
    (name, observed), (_, replicated) = _level(posterior, y), _level(posterior, again)
    plots = {name: diagnostics.predictive_check(observed, replicated, name)}
    expected = expected_of(problem.point.family, scores)
    if family.outcome == "classes":
        name, misfit = (
            "Share of labels that the fit gets right",
            lambda it: it == expected.argmax(1),
        )
    else:
        name, misfit = "Mean distance from the fit", lambda it: np.abs(it - expected)
    observed, replicated = (_by_task(posterior, misfit(it)) for it in (y, again))
    plots[name] = diagnostics.predictive_check(observed, replicated, name)
    return Section(
        "Can the model reproduce the labels?",
        "Posterior predictive checks: labels were simulated from each draw. Most tasks' observed "
        "values should lie in their range. With few rows a task, the fit favours its own labels, "
        "so they look easier in the second plot than simulated ones do.",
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
    if posterior._held_out is not None:
        curves = learning_curves(posterior._held_out.scores)
        loss, *_ = metrics_in(curves)
        shown = curves[curves["model"].isin([BAYES, POINT, ALONE])]
        plots["Held-out tasks"] = figures.learning_curves(shown, loss)
        means = curves.pivot(index="n_labels", columns="model", values=loss)
        tables["Each model, at a point and integrated"] = (
            means.filter([POINT, POINT_AVERAGED, BAYES_AT_A_POINT, BAYES])
            .rename_axis(index="labels", columns=None)
            .reset_index()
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
