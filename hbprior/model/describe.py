"""What a prior or a fit has learned, as tables that a person can read."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from hbprior.messages import counted
from hbprior.model.belief import NO_LABELS, Details
from hbprior.model.fitted import Fitted
from hbprior.model.prior import OldTasks, Prior
from hbprior.model.summary import Summary


def title(prior: Prior) -> str:
    n_tasks = prior.origin.n_tasks
    return f"Prior ({prior.origin.method})" + f" from {counted(n_tasks, 'old task')}" * bool(
        n_tasks
    )


def prior_summary(prior: Prior) -> Summary:
    origin, schema = prior.origin, prior.schema
    facts: dict[str, Any] = {
        "method": origin.method,
        "old_tasks": origin.n_tasks,
        "old_rows": origin.n_rows,
        "labels": "shared" if schema.shared else "own",
    }
    if schema.classes:
        facts["classes"] = list(schema.classes)
    if schema.grades:
        facts["counted_as_yes"] = list(schema.grades[1])
    facts |= {name: list(it) if isinstance(it, tuple) else it for name, it in origin.facts.items()}
    details = prior.belief.details(prior.layout, schema.classes) or _effect_tables(prior)
    return Summary(title(prior), facts | prior.layout.reader.facts | details.facts, details.tables)


def _effect_tables(prior: Prior) -> Details:
    tables = {"effects": effects(prior), "_standard_effects": standard_effects(prior)}
    if prior.origin.facts.get("clusters", 1) > 1:
        tables["cluster_effects"] = _cluster_effects(prior)
    if prior.origin.tasks is not None:
        tables["members"] = _members(prior.origin.tasks)
    return Details({}, tables)


def effects(prior: Prior) -> pd.DataFrame:
    table = standard_effects(prior)
    table[["mean", "spread"]] /= prior.layout.scales[table.index, None]
    return table.reset_index(drop=True)


def standard_effects(prior: Prior) -> pd.DataFrame:
    """Per encoded unit, and indexed by each feature's position."""
    mixture, is_slope = prior.mixture(NO_LABELS).without_guard(), prior.layout.is_slope
    mean, spread = mixture.mean[is_slope], np.sqrt(mixture.variances[is_slope])
    same_sign = special.ndtr(np.abs(mean) / np.maximum(spread, 1e-300))
    table = pd.DataFrame(
        {
            "feature": prior.layout.feature_names,
            "mean": mean,
            "spread": spread,
            "same_sign": same_sign,
            "pattern": np.where(same_sign >= 0.95, "shared", "varies"),
        }
    )
    return table.iloc[np.argsort(-np.hypot(mean, spread), kind="stable")]


def slope_covariance(prior: Prior, n_labels: int) -> np.ndarray:
    """Σ over the encoded features, as used with `n_labels` balanced labels."""
    mixture, is_slope = prior.mixture(np.full(2, n_labels / 2)), prior.layout.is_slope
    return mixture.without_guard().covariance_matrix()[np.ix_(is_slope, is_slope)]


def _cluster_effects(prior: Prior) -> pd.DataFrame:
    layout, clusters = prior.layout, prior.mixture(NO_LABELS).without_guard()
    means = np.array([each.mean for each in clusters.components]).T
    own = np.empty_like(means)
    own[layout.is_slope], own[~layout.is_slope] = layout.in_own_units(means)
    table = pd.DataFrame(own, columns=[f"cluster_{k + 1}" for k in range(means.shape[1])])
    table.insert(0, "feature", list(layout.names))
    return table.iloc[np.argsort(-np.ptp(means, axis=1))]


def _members(tasks: OldTasks) -> pd.DataFrame:
    cluster, chance = tasks.membership.argmax(axis=1) + 1, tasks.membership.max(axis=1)
    return pd.DataFrame({"task": tasks.names, "cluster": cluster, "probability": chance})


def fitted_summary(fitted: Fitted) -> Summary:
    prior, posterior, y = prior_summary(fitted.prior), fitted.posterior, fitted.labelled.y
    facts = {
        "classes": fitted.classes.tolist(),
        "labels_per_class": np.bincount(y, minlength=len(fitted.classes)).tolist(),
        "converged": posterior.converged,
    }
    if posterior.prior.guarded:
        facts["chance_unlike_old_tasks"] = posterior.guard_share
    if (n_clusters := len(posterior.prior.without_guard().shares)) > 1:
        facts["chance_of_each_cluster"] = posterior.shares[:n_clusters].tolist()
    tables = {"weights": _weights(fitted)}
    if fitted.prior.origin.tasks is not None:
        tables["similar_tasks"] = similar_tasks(fitted, fitted.prior.origin.tasks)
    heading = f"Classifier fitted on {counted(len(y), 'label')}. {prior.title}"
    return Summary(heading, prior.facts | facts, tables | prior.tables)


def _weights(fitted: Fitted) -> pd.DataFrame:
    """Each weight as a positive one, toward the class that it favours. The largest come first."""
    layout = fitted.prior.layout
    names, weights, scales = layout.feature_names, fitted.weights[layout.is_slope], layout.scales
    if examples := list(layout.examples):
        weights = layout.encode(layout.accept(examples))[:, layout.is_slope] @ weights
        names, scales = examples, np.ones(len(examples))
    if weights.shape[1] == 1:
        weights = np.hstack([np.where(weights < 0, -weights, -1), weights])
    order = np.argsort(-weights.ravel(), kind="stable")[: np.count_nonzero(weights >= 0)]
    feature, toward = np.divmod(order, weights.shape[1])
    table = {"feature": np.array(names, dtype=object)[feature], "toward": fitted.classes[toward]}
    return pd.DataFrame(table | {"weight": weights[feature, toward] / scales[feature]})


def similar_tasks(fitted: Fitted, tasks: OldTasks) -> pd.DataFrame:
    """The old tasks, ranked by how well each one's weights explain the labels."""
    prior, labelled = fitted.prior, fitted.labelled
    scores = labelled.rows @ tasks.weights.T
    signs = (1,) if prior.schema.shared else (1, -1)  # with own labels, which is which is arbitrary
    losses = [
        labelled.weight @ prior.family.loss(sign * scores, labelled.y[:, None]) for sign in signs
    ]
    resemblance = special.softmax(special.logsumexp(-np.array(losses), axis=0))
    table = _members(tasks)[["task", "cluster"]].assign(resemblance=resemblance)
    return table.sort_values("resemblance", ascending=False, kind="stable", ignore_index=True)
