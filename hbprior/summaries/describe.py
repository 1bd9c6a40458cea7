"""What a prior or a fit has learned, as tables that a person can read."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from hbprior.families.wording import estimator_name, family_facts
from hbprior.features.columns import contrast_matrix, reported_weights
from hbprior.inference.fitted import Fitted
from hbprior.inference.predictive import tails
from hbprior.latent.belief import NO_LABELS
from hbprior.latent.blocks import Block
from hbprior.latent.distributions import Mixture
from hbprior.latent.layout import TASK_MEANS
from hbprior.latent.prior import OldTasks, Prior
from hbprior.latent.term import Details
from hbprior.matrices import by_score, squared_lengths
from hbprior.messages import counted
from hbprior.summaries.calendar import growth_and_season
from hbprior.summaries.printout import worded
from hbprior.summaries.summary import Summary

_NOISES = "noise", "noise_beyond_the_standard_errors"
_IN_UNITS = ["mean", "spread", "mean_low", "mean_high", "spread_low", "spread_high"]


def title(prior: Prior) -> str:
    name, n_tasks = f"Prior ({prior.origin.method})", prior.origin.n_tasks
    return f"{name} from {counted(n_tasks, 'old task')}" if n_tasks else name


def prior_summary(prior: Prior) -> Summary:
    origin, schema = prior.origin, prior.schema
    facts: dict[str, Any] = {
        "method": origin.method,
        "old_tasks": origin.n_tasks,
        "old_rows": origin.n_rows,
        "labels": "shared" if schema.shared else "own",
    }
    if not prior.family.has_classes:
        facts |= {"outcome": prior.family.outcome, **family_facts(prior.family)}
    if schema.classes:
        facts["classes"] = list(schema.classes)
    if schema.grades:
        facts["counted_as_yes"] = list(schema.grades[1])
    facts |= {
        name: list(fact) if isinstance(fact, tuple) else fact for name, fact in origin.facts.items()
    }
    details = prior.belief.details(prior.layout, schema.classes) or _effect_tables(prior)
    facts, tables = facts | prior.layout.reader.facts | details.facts, details.tables
    for part in (
        growth_and_season(prior),
        *(block.details() for block in _blocks(prior)),
        *(term.details for term in prior.layout.terms),
    ):
        facts, tables = facts | part.facts, tables | part.tables
    for table in (table for name, table in tables.items() if name.startswith("effects_of_")):
        if "class" in table and schema.classes:
            table["class"] = np.array(schema.classes, dtype=object)[table["class"] - 1]
    return worded(Summary(title(prior), facts, tables), prior)


def _blocks(prior: Prior) -> tuple[Block, ...]:
    return prior.random_effects.every_block if prior.random_effects else ()


def _effect_tables(prior: Prior) -> Details:
    tables = {"effects": effects(prior), "_standard_effects": standard_effects(prior)}
    if not prior.origin.estimates:
        tables["effects"] = tables["effects"].drop(columns=_IN_UNITS[2:])
    else:
        tables["variance"] = _variance(prior, prior.origin.estimates.task_variance)
    if TASK_MEANS in prior.layout:
        tables["within_and_between"] = _between(prior, prior.layout[TASK_MEANS])
    if prior.origin.facts.get("clusters", 1) > 1:
        tables["cluster_effects"] = _cluster_effects(prior)
    if prior.origin.tasks is not None:
        tables["members"] = _members(prior.origin.tasks)
    return Details({}, tables)


def _over_features(prior: Prior, counts: np.ndarray) -> tuple[Mixture, np.ndarray]:
    """The clusters as linear in the features, and which of their weights are on those."""
    layout, n_scores = prior.layout, prior.family.n_scores
    mixture = prior.mixture(counts).without_guard()
    is_feature = np.tile(layout.is_feature, n_scores)

    def linear(weights: np.ndarray) -> np.ndarray:
        summaries = [layout.summarised(of_score) for of_score in np.split(weights, n_scores)]
        levelled = prior.levelled(np.stack(summaries, axis=-1))
        return np.concatenate(np.moveaxis(levelled, -1, 0))

    return mixture if layout.is_linear and n_scores == 1 else mixture.mapped(linear), is_feature


def weight_names(prior: Prior, names: Sequence[str]) -> pd.DataFrame:
    """A line for each name, and where each class has weights of its own, for each class."""
    if prior.family.n_scores == 1:
        return pd.DataFrame({"feature": list(names)})
    pairs = product(prior.schema.classes, names)
    return pd.DataFrame(list(pairs), columns=["toward", "feature"])


def weight_scales(prior: Prior) -> np.ndarray:
    return np.tile(prior.layout.scales, prior.family.n_scores)


def effects(prior: Prior, level: float = 0.9) -> pd.DataFrame:
    table = standard_effects(prior, level)
    scales = np.ones(prior.layout.width)
    scales[prior.layout.is_feature] = prior.layout.scales
    scales = np.tile(scales[_is_reported(prior)], prior.family.n_scores)
    table[_IN_UNITS] /= scales[table.index, None]
    return table.reset_index(drop=True)


def standard_effects(prior: Prior, level: float = 0.9) -> pd.DataFrame:
    """Per encoded unit, and indexed by each line's position among those reported."""
    tails(level)
    if estimates := prior.origin.estimates:
        mean, spread, intervals = estimates.means, estimates.spreads, estimates.intervals(level)
        same_sign, pattern = estimates.same_sign, estimates.patterns
    else:
        mean, spread = _moments_of_contrasts(prior)
        intervals = pd.DataFrame(np.nan, range(len(mean)), _IN_UNITS[2:])
        same_sign = special.ndtr(np.abs(mean) / np.maximum(spread, 1e-300))
        pattern = np.where(same_sign < 0.95, "varies", "shared")
    table = weight_names(prior, prior.layout.names[_is_reported(prior)].tolist())
    table = table.assign(mean=mean, spread=spread, same_sign=same_sign, pattern=pattern)
    return table.join(intervals).iloc[np.argsort(-np.hypot(mean, spread), kind="stable")]


def _is_reported(prior: Prior) -> np.ndarray:
    """Estimates may have a line for the level, after the features'."""
    layout, estimates = prior.layout, prior.origin.estimates
    n_lines = len(estimates.means) // prior.family.n_scores if estimates else 0
    return layout.is_reported | (~layout.is_slope & (n_lines > layout.is_reported.sum()))


def _moments_of_contrasts(prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of each reported effect, under the prior itself."""
    mixture, layout = _over_features(prior, NO_LABELS)[0], prior.layout
    shown = contrast_matrix(layout)[layout.is_reported]
    contrasts = sparse.block_diag([shown] * prior.family.n_scores, format="csr")
    mean = contrasts @ mixture.mean
    mean_squares = [
        squared_lengths(cluster.covariance.whiten(contrasts))
        + (contrasts @ cluster.mean - mean) ** 2
        for cluster in mixture.components
    ]
    return mean, np.sqrt(mixture.mixture_weights @ mean_squares)


def _variance(prior: Prior, among_tasks: float) -> pd.DataFrame:
    """Of a row's score about the mean's, and for a number of its label."""
    parts = {"tasks": among_tasks} | {block.name: block.spread**2 for block in _blocks(prior)}
    parts |= {"tasks' means": prior.task_means.variance} if prior.task_means else {}
    parts |= {
        name: noise**2 for name, noise in family_facts(prior.family).items() if name in _NOISES
    }
    table = pd.DataFrame({"source": [*parts], "variance": [*parts.values()]})
    return table.assign(share=table["variance"] / table["variance"].sum())


def _between(prior: Prior, term: Any) -> pd.DataFrame:
    """The effect of a row's own value, and that of a task whose mean differs by as much."""
    n_lines, table = _is_reported(prior).sum(), standard_effects(prior).sort_index()
    lines = (n_lines * np.arange(term.n_scores)[:, None] + term.inputs).ravel()
    within = table["mean"].to_numpy()[lines]
    scales = np.tile(prior.layout.scales[term.inputs], term.n_scores)
    between = within + prior.levelled(term.slopes).T.ravel()
    table = table.iloc[lines].filter(["toward", "feature"])
    return table.assign(within_tasks=within / scales, between_tasks=between / scales)


def slope_covariance(prior: Prior, n_labels: int) -> pd.DataFrame:
    """Σ over the features in their own units, as used with `n_labels` balanced labels."""
    mixture, is_feature = _over_features(prior, np.full(2, n_labels / 2))
    names, scales = weight_names(prior, prior.layout.feature_names), weight_scales(prior)
    index = names.set_index(list(names)).index if "toward" in names else list(names["feature"])
    matrix = mixture.covariance_matrix()[np.ix_(is_feature, is_feature)]
    return pd.DataFrame(matrix / np.outer(scales, scales), index, index)


def _cluster_effects(prior: Prior) -> pd.DataFrame:
    layout, clusters = prior.layout, _over_features(prior, NO_LABELS)[0]
    means = np.array([cluster.mean for cluster in clusters.components]).T
    shown, in_units, gaps = layout.is_feature | ~layout.is_slope, [], []
    for block in np.split(means, prior.family.n_scores):
        weights = contrast_matrix(layout) @ block
        in_units.append(np.vstack(layout.in_own_units(weights)))
        gaps.append(np.ptp(weights[shown], axis=1))
    table = pd.DataFrame(
        np.vstack(in_units), columns=[f"cluster_{k + 1}" for k in range(means.shape[1])]
    )
    return weight_names(prior, layout.names[shown]).join(table).iloc[np.argsort(-np.hstack(gaps))]


def _members(tasks: OldTasks) -> pd.DataFrame:
    cluster, chance = tasks.membership.argmax(axis=1) + 1, tasks.membership.max(axis=1)
    return pd.DataFrame({"task": tasks.names, "cluster": cluster, "probability": chance})


def fitted_summary(fitted: Fitted) -> Summary:
    prior, posterior, y = prior_summary(fitted.prior), fitted.posterior, fitted.labelled.y
    facts: dict[str, Any] = {}
    tables = {}
    if fitted.family.has_classes:
        facts["classes"] = fitted.classes.tolist()
        facts["labels_per_class"] = np.bincount(y, minlength=len(fitted.classes)).tolist()
    if (noise := fitted.posteriors[posterior.mixture_weights.argmax()].noise) is not None:
        facts["noise_in_this_task"] = noise.item(0) ** 0.5
    facts["converged"] = posterior.converged.item()
    if posterior.prior.guarded:
        facts["chance_unlike_old_tasks"] = posterior.conflict.item()
    if names := fitted.blend.names:
        # The gate need not tell apart hypotheses that predict alike, but their evidence does.
        by_evidence = posterior.mixture_weights[:, 0]
        facts["label_follows"] = names[(fitted.mixture_weights * by_evidence).argmax()]
        tables["hypotheses"] = pd.DataFrame(
            {"the label follows": names, "share": fitted.mixture_weights, "evidence": by_evidence}
        )
    elif (n_clusters := posterior.prior.n_clusters) > 1:
        facts["chance_of_each_cluster"] = posterior.mixture_weights[:n_clusters, 0].tolist()
    if fitted.hints.descriptions is not None:
        facts["trust_in_descriptions"] = fitted.hints.trust
    if lean := fitted.hints.lean:
        facts["trust_in_guesses"] = lean.trust
    tables["weights"] = _weights(fitted)
    if fitted.prior.origin.tasks is not None:
        tables["similar_tasks"] = similar_tasks(fitted, fitted.prior.origin.tasks)
    heading = f"fitted on {counted(len(y), 'label')}. {prior.title}"
    heading = f"{estimator_name(fitted.family)} {heading}"
    return worded(Summary(heading, prior.facts | facts, tables | prior.tables), fitted.prior)


def _weights(fitted: Fitted) -> pd.DataFrame:
    """Each weight as a positive one, toward the class that it favours. The largest come first."""
    layout = fitted.prior.layout
    names, scales = layout.feature_names, layout.scales
    weights = reported_weights(layout, fitted.weights)[layout.is_feature]
    if not fitted.family.has_classes:
        table = pd.DataFrame({"feature": names, "weight": weights[:, 0] / scales})
        return table.iloc[np.argsort(-np.abs(weights[:, 0]), kind="stable")].reset_index(drop=True)
    if examples := list(layout.examples):
        weights = layout.encode(layout.accept(examples))[:, layout.is_feature] @ weights
        names, scales = examples, np.ones(len(examples))
    if weights.shape[1] == 1:
        weights = np.hstack([np.where(weights < 0, -weights, -1), weights])
    order = np.argsort(-weights.ravel(), kind="stable")[: np.count_nonzero(weights >= 0)]
    feature, toward = np.divmod(order, weights.shape[1])
    lines = {"feature": np.array(names, dtype=object)[feature], "toward": fitted.classes[toward]}
    return pd.DataFrame(lines | {"weight": weights[feature, toward] / scales[feature]})


def similar_tasks(fitted: Fitted, tasks: OldTasks) -> pd.DataFrame:
    """The old tasks, ranked by how well each one's weights explain the labels."""
    prior, labelled = fitted.prior, fitted.labelled
    n_scores = prior.family.n_scores
    rows = labelled.rows if n_scores == 1 else by_score(labelled.rows, n_scores)
    scores = np.moveaxis(rows @ tasks.weights.T, -1, 1)
    for _, effects in fitted.at(labelled.index).block_effects(labelled.rows):
        scores = scores + (effects if n_scores == 1 else effects[:, None])
    signs = (1,) if prior.schema.shared else (1, -1)  # with own labels, which is which is arbitrary
    y = prior.family.as_score(labelled.y)[:, None]
    losses = [labelled.weight @ prior.family.loss(sign * scores, y) for sign in signs]
    resemblance = special.softmax(special.logsumexp(-np.array(losses), axis=0))
    table = _members(tasks)[["task", "cluster"]].assign(resemblance=resemblance)
    return table.sort_values("resemblance", ascending=False, kind="stable", ignore_index=True)
