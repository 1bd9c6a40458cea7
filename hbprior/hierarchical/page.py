"""What the posterior's page says."""

import os
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hbprior.evaluation.baselines import ALONE
from hbprior.evaluation.curves import learning_curves
from hbprior.evaluation.metrics import metrics_in
from hbprior.hierarchical.container import leave_one_out
from hbprior.hierarchical.findings import PosteriorFindings
from hbprior.hierarchical.held_out import (
    BAYES,
    BAYES_AT_A_POINT,
    HEALTH,
    POINT,
    POINT_AVERAGED,
    health,
)
from hbprior.hierarchical.hyperpriors import prior_labels
from hbprior.hierarchical.outcomes import sampled
from hbprior.hierarchical.verdict import lowest_bfmi, worst_first
from hbprior.messages import counted
from hbprior.report import diagnostics, figures
from hbprior.report.html import Section, write_page

_WORST_TRACED = 4
_WORST_LISTED = 10
_MOST_IN_A_FOREST = 40
_WEIGHTS_DIAGNOSED = 300
_REPLICATIONS = 1000
_FORESTS = {
    "mu": "μ: the mean effect, in posterior interval widths",
    "sigma": "σ: its spread between tasks, in posterior interval widths",
    "correlation": "The correlation of two effects over tasks",
    "group_sigma": "τ: the spread among a further group's levels",
    "psi": "ψ, in posterior interval widths",
    "q": "q × the mean variance",
}


def write_report(posterior: PosteriorFindings, path: str | os.PathLike[str]) -> None:
    comparison = posterior.compare()
    sections = [
        _convergence(posterior),
        _estimates(posterior, comparison),
        _hyperpriors(posterior),
        _replication(posterior),
        _prediction(posterior, comparison),
    ]
    title = f"Full Bayes beside the point estimate: the {posterior._problem.name} model"
    write_page(path, title, posterior._sentences, sections)


def _convergence(posterior: PosteriorFindings) -> Section:
    worst = worst_first(posterior.diagnostics).head(_WORST_LISTED)
    energies = posterior._draws.statistics["energy"]
    traced = {name: posterior._hyperparameters[name] for name in worst["name"][:_WORST_TRACED]}
    return Section(
        "Did the sampler converge?",
        f"{counted(len(energies), 'chain')} of {counted(energies.shape[1], 'draw')}, with "
        f"{counted(posterior.divergences, 'divergence')}. R-hat should be at most 1.01 (it is "
        f"{posterior.diagnostics['r_hat'].max():.3f}) and the effective sample size (ESS) at "
        "least 400. The two energy histograms should be about as wide (E-BFMI is "
        f"{lowest_bfmi(energies):.2f}; below 0.3 is poor). Traces should overlap, and each "
        "chain's ranks should be level.",
        {"Traces and ranks": diagnostics.traces(traced), "Energy": diagnostics.energy(energies)},
        {
            "The least well sampled": _as_shown(worst, ["name", "R-hat", "bulk ESS", "tail ESS"]),
            "The shorter runs behind the comparisons below": _shorter_runs(posterior),
        },
    )


def _shorter_runs(posterior: PosteriorFindings) -> pd.DataFrame:
    lines = [] if posterior._held_out is None else posterior._held_out.health.to_numpy().tolist()
    for name, idata in [*posterior.alternatives.items()][1:]:
        weights = idata.posterior["weights"].values
        weights = weights.reshape(*weights.shape[:2], -1)
        some = range(0, weights.shape[2], 1 + weights.shape[2] // _WEIGHTS_DIAGNOSED)
        scalars = {str(k): weights[..., k] for k in some}
        lines.append(health(name, scalars, idata.sample_stats["diverging"].values))
    return _as_shown(pd.DataFrame(lines), HEALTH)


def _as_shown(table: pd.DataFrame, headings: list[str]) -> pd.DataFrame:
    """R-hat is the second column, and its third decimal matters."""
    shown = table.set_axis(headings, axis=1)
    return shown.assign(**{headings[1]: shown[headings[1]].map("{:.3f}".format)})


def _estimates(posterior: PosteriorFindings, comparison: pd.DataFrame) -> Section:
    effects = comparison[comparison["kind"].isin(["mu", "sigma"])].drop(columns="inside")
    plots = {}
    for kind, label in _FORESTS.items():
        lines = comparison[comparison["kind"] == kind].head(_MOST_IN_A_FOREST).copy()
        if kind in ("mu", "sigma", "psi"):  # the lines' units differ by orders of magnitude
            values = ["point", "posterior", "low", "high"]
            widths = (lines["high"] - lines["low"]).astype(float).replace(0, 1)  # 0 if stuck
            lines[values] = lines[values].div(widths, axis=0)
        if len(lines):
            plots[label] = diagnostics.forest(lines, label, log=kind == "q")
    if posterior._covariances[0].any():
        plots["The two covariances"] = diagnostics.covariance_entries(*posterior._covariances)
    return Section(
        "The point estimates against the posterior",
        "Each line is a 90% posterior interval, with the median as a dot and the point "
        "estimate as a cross. Where slopes vary, the last plot sets the two covariances side by "
        "side. The posterior's is that of a new task's weights, so it includes the doubt about μ.",
        plots,
        {"In each column's own units": effects} if len(effects) else {},
    )


def _check(
    posterior: PosteriorFindings,
    replicated: np.ndarray,
    statistic: Callable[..., tuple[str, np.ndarray]],
) -> tuple[str, Figure]:
    """A statistic of the labels, averaged over each task, beside that of `replicated` ones."""
    tasks = posterior._problem.tasks
    (name, seen), (_, again) = (statistic(labels, tasks.y) for labels in (tasks.y, replicated))
    seen, again = (
        np.stack([values[..., rows].mean(axis=-1) for rows in tasks.members], -1)
        for values in (seen, again)
    )
    return name, diagnostics.predictive_check(seen, again, name)


def _hyperpriors(posterior: PosteriorFindings) -> Section:
    simulated = prior_labels(posterior._problem, posterior._seed)
    _, plot = _check(posterior, simulated, sampled(posterior._problem.point.family).statistic)
    headings = ["setting", "changed to", "moves most", "by posterior deviations", "effective draws"]
    return Section(
        "Do the hyperpriors matter?",
        "The prior predictive check simulates labels from the hyperpriors alone. Its ranges should "
        "hold the observed values with room to spare. The table halves and doubles each setting, "
        "by reweighting the draws. A move below about 0.3 deviations changes no conclusion. Under "
        "100 effective draws the true move may be larger: sample again with that setting.",
        {"Prior predictive check": plot},
        {"Other hyperpriors": posterior.sensitivity().set_axis(headings, axis=1)},
    )


def _replication(posterior: PosteriorFindings) -> Section:
    problem = posterior._problem
    again = np.concatenate(posterior.idata.posterior_predictive["y"].values)
    again = again[:: -(-len(again) // _REPLICATIONS)]
    stated = problem.stated(posterior._draws.together)
    means = {name: draws.mean(axis=0, keepdims=True) for name, draws in stated.items()}
    [(family, scores)] = problem.likelihoods(means, problem.tasks.index)

    def misfit(y: np.ndarray, _: np.ndarray) -> tuple[str, np.ndarray]:
        return "Mean loss under the fit", family.deviance(scores, y)

    plots = dict(
        _check(posterior, again, statistic) for statistic in (sampled(family).statistic, misfit)
    )
    return Section(
        "Can the model reproduce the labels?",
        "Posterior predictive checks: labels were simulated from each draw. Most tasks' observed "
        "values should lie in their range. With few rows a task, the fit favours its own labels, "
        "so they look easier in the second plot than simulated ones do.",
        plots,
    )


def _prediction(posterior: PosteriorFindings, comparison: pd.DataFrame) -> Section:
    by_model = {name: leave_one_out(idata) for name, idata in posterior.alternatives.items()}
    (ours, own_k), lines = by_model["hierarchical"], []
    for name, (elpd, k) in by_model.items():
        error = (elpd - ours).std() * len(ours) ** 0.5
        lines.append((name, elpd.sum(), (elpd - ours).sum(), error, (k > 0.7).sum()))
    columns = ["model", "LOO elpd (higher is better)", "difference", "its standard error"]
    plots = {"Pareto k": diagnostics.pareto_k(own_k)}
    tables = {
        "Leaving out rows (LOO)": pd.DataFrame(lines, columns=[*columns, "rows with k > 0.7"])
    }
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
