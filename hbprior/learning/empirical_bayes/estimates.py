"""Intervals for the effects that a user is shown, from the evidence near its maximum."""

import numpy as np

from hbprior.features.columns import reported_weights
from hbprior.inference.elimination import scores_of
from hbprior.inference.passes import Pass
from hbprior.latent.estimates import Estimates
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes.evidence import Evidence
from hbprior.learning.empirical_bayes.search import PopulationFit

_GRID = np.r_[0, np.geomspace(1e-3, 30, 80)]  # in standard errors of a typical task's own effect


def estimates_of(design: Design, evidence: Evidence, estimate: PopulationFit) -> Estimates:
    """Clusters count as one population, whose spread includes the gaps between them.

    An effect is r · w, and e is the direction that moves it alone. It is taken out of Σ, and put
    back as independent of the others with any variance. Were its correlations kept, the ones that
    chance gave it would pass for evidence of a spread. Both steps change the evidence by a closed
    form in each task's score and information along e and u = Σr / rᵀΣr.
    """
    mixture_weights, values, varies = (
        estimate.mixture_weights,
        estimate.means.values,
        evidence.varies,
    )
    readouts, mean = _readouts(design), mixture_weights @ values
    apart = (values - mean)[:, varies]
    covariance = estimate.form.matrix + (apart.T * mixture_weights) @ apart
    root = evidence.root(estimate.population._replace(covariance=covariance))
    variances = ((readouts @ root) ** 2).sum(axis=1)
    is_own = design.layout.is_feature | design.layout.is_reported  # with no feature, the level
    alone = readouts * (varies & np.tile(is_own, design.family.n_scores))
    directions = (
        alone.T / (alone**2).sum(axis=1).clip(1e-300),
        root @ (readouts @ root).T / variances.clip(1e-300),
    )

    def along(position: int, swept: Pass) -> tuple:
        rows, elimination = evidence.sweeper.problems[position].design, swept.elimination
        real = evidence.sweeper.batches[position].real
        e, u, own = (scores_of(rows, it) for it in (*directions, root))
        on_e, on_u = (elimination.marginal_precision_times(it) for it in (e, u))
        scores = (-(it * swept.solution.gradient).sum(axis=1) for it in (e, u))
        informations = ((a * b).sum(axis=1) for a, b in ((e, on_e), (e, on_u), (u, on_u)))
        return (
            *_without_the_effect(variances, *scores, *informations),
            elimination.information_about_weights(rows, np.ones((len(rows), 1))),
            (own**2).reshape(*real.shape, -1)[real].sum(axis=1),
        )

    arguments = estimate.family, root, mean[None], np.ones(1), estimate.processes
    parts = zip(*evidence.sweeper(*arguments, keep=along)[0], strict=True)
    score, information, about_mean, by_row = map(np.concatenate, parts)
    uncertainty = np.linalg.inv(about_mean.sum(0) + np.diag(1 / estimate.means.prior_variances))
    if (shared := estimate.statistics.shared) and shared.mean_covariance is not None:
        uncertainty = shared.mean_covariance
    is_told = information.sum(axis=0) > 1e-12
    typical = np.divide(len(score), information.sum(axis=0), where=is_told, out=0 * variances)
    variances *= alone.any(axis=1)
    grid = np.sqrt(typical + variances)[:, None] * _GRID
    found = [_likelihood(it**2, score, information) for it in grid.T]
    log_likelihood = np.transpose(found) * is_told[:, None]
    # Of a column that never varied, only Σ can speak.
    has_median = is_told & (not estimate.means.is_flat)
    spreads = np.where(has_median, _median(grid, log_likelihood), np.sqrt(variances))

    # The mean is as sure as that spread allows, rather than as Σ does, which errs on the wide side.
    now, before = (
        is_told / (information / _growth(it, information)).sum(axis=0).clip(1e-12)
        for it in (spreads**2, variances)
    )
    errors = np.einsum("md,de,me->m", readouts, uncertainty, readouts)
    errors = np.maximum(errors + now - before, errors / 9)
    unit, n_tasks = design.start.unit, len(score)
    whole = unit * design.whole(mean) + design.start.centre * ~design.is_slope
    effects = readouts @ whole, unit * np.sqrt(errors), max(n_tasks - 1.0, 1.0)
    task_variance = float(by_row.mean() / design.family.n_scores)
    return Estimates(*effects, unit * spreads, unit * grid, log_likelihood, task_variance)


def _readouts(design: Design) -> np.ndarray:
    """A row for each feature and class. Only contrasts among levels, or classes, are identified."""
    layout, n_scores = design.layout, design.family.n_scores
    contrasts = reported_weights(layout, np.eye(layout.width))[layout.is_reported]
    return np.kron(np.eye(n_scores) - (n_scores > 1) / n_scores, contrasts)


def _without_the_effect(variance: np.ndarray, *along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The score and information along e, once Σ has gained `variance` · (eeᵀ − euᵀ − ueᵀ)."""
    score_e, score_u, ee, eu, uu = along
    diagonal = 1 - variance * eu
    determinant = (diagonal**2 + variance * ee * (1 - variance * uu)).clip(1e-12)
    score = diagonal * score_e + variance * ee * score_u
    return score / determinant, (ee / determinant).clip(0)


def _growth(variance: np.ndarray, information: np.ndarray) -> np.ndarray:
    return 1 + variance * information


def _likelihood(variance: np.ndarray, score: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Of each `variance`, with the mean integrated out."""
    growth = _growth(variance, information)
    told = (information / growth).sum(axis=0).clip(1e-300)
    by_task = (variance * score**2 / growth - np.log(growth)).sum(axis=0)
    return (by_task + (score / growth).sum(axis=0) ** 2 / told - np.log(told)) / 2


def _median(grid: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    """Under a prior that is flat in the spread's root, so that one without support is near zero."""
    density = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    masses = ((density[:, 1:] + density[:, :-1]) * np.diff(np.sqrt(_GRID))).cumsum(axis=1)
    return np.array(
        [np.interp(it[-1] / 2, it, own[1:]) for it, own in zip(masses, grid, strict=True)]
    )
