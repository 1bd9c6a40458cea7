"""Learning random effects: each group's spread, and how far and how fast levels drift."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from hbprior.features.dates import Dates
from hbprior.features.effects import Effects, Groups, Interactions, SharedLevel
from hbprior.inference.passes import Elimination, Parabolas, Paths, scores_of
from hbprior.inference.shared import SolvedTerm
from hbprior.latent.markov import Process, nodes_of
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.evidence import Evidence, Population, Statistics
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals
from hbprior.matrices import selection
from hbprior.messages import logger


def refitted(fitted: SolvedTerm) -> Process:
    """One step for a shared term. Its factor's own term still holds the first guess."""
    term, factor, information, pull, narrowing = fitted
    process, guess = term.process, factor.term
    if isinstance(term, Groups):  # MacKay's (1992) step
        growth = np.sqrt(factor.states @ factor.states / max(narrowing.sum(), 1e-9))
        deviations = np.maximum(
            process.deviations * growth, tuning.SMALLEST_DEVIATION * guess.process.deviations
        )
        factor.states = factor.states * (process.deviations / deviations)
        return replace(process, deviations=deviations)

    def log_evidence(candidate: Process, _: np.ndarray) -> float:
        chains = factor.chains(candidate, factor.blocks(candidate, information))
        force = factor.loadings(candidate).T @ pull
        return (force @ chains.solve(force) - chains.log_narrowing) / 2

    return _likeliest(log_evidence, process, guess, 0, steps=3)


def likeliest_drift(
    evidence: Evidence, population: Population, statistics: Statistics, design: Design
) -> Process:
    """On some of the tasks, with their parabolas held still.

    The noise, the level's spread and the slopes' could each stand in for drift, so they are
    rescaled along with it.
    """
    sweeper, family, root = evidence.sweeper, population.family, evidence.root(population)
    share, some = min(tuning.ROWS_FOR_DRIFT / len(evidence.positions), 1), []
    for k, (problem, at) in enumerate(zip(sweeper.problems, sweeper.marginals, strict=True)):
        assert at and statistics.shared
        usual = sweeper.usual(k, population.means) + statistics.shared.effects[k]
        centre, _, gradient, hessian = Parabolas.of(family, problem, at)
        every = (
            centre,
            gradient,
            hessian,
            usual,
            problem.design,
            problem.weight,
            *sweeper.in_time[k],
        )
        some.append([each[:: round(1 / share)] for each in every])

    def log_evidence(process: Process, scales: np.ndarray) -> float:
        scaled = root * np.where(design.is_slope, *scales[:2])[:, None]
        total, precision = 0.0, 1.0 if family.is_curved else scales[2] ** -2
        for centre, gradient, hessian, usual, rows, weight, *in_time in some:
            parabolas = Parabolas(centre, 0.0, precision * gradient, precision * hessian)
            paths = Paths(process, in_time[0], in_time[1], parabolas.hessian)
            elimination = Elimination(parabolas, scores_of(rows, scaled), paths)
            total += elimination.solve(usual, np.ones(1)).log_evidence
            if not family.is_curved:
                squares = (gradient**2 / hessian[..., 0].clip(1e-300)).sum()
                total += (weight.sum() * np.log(precision) - precision * squares) / 2
        return total

    return _likeliest(log_evidence, population.processes[-1], design.latent.terms[-1], 3, steps=15)


def with_drifting_effects(design: Design, residuals: WorkingResiduals) -> Design | None:
    """Of the columns along which a task's next row errs as its last one did."""
    terms, keys, rows, _ = design.latent
    if design.family.n_scores > 1:
        return None
    scores = _persistence(residuals, keys[:, -1], rows)
    scores *= design.varies[: len(scores), 0] * design.is_slope[: len(scores)]
    scores[-1] = 0  # the intercept, whose drift is the level's
    if not (
        chosen := [
            k
            for k in np.argsort(-scores)[: tuning.MOST_COLUMNS]
            if scores[k] > tuning.STANDARD_ERRORS
        ]
    ):
        return None
    drift: Any = terms[-1]
    process = drift.process.with_effects(np.array(chosen), drift.process.deviations[0] / 2)
    sites = drift.unseen(drift.column, process, 1)
    drift = replace(
        drift,
        process=process,
        precision=sites.precision,
        pull=sites.pull,
        drifting=tuple(design.layout.names[chosen]),
    )
    return replace(design, latent=design.latent._replace(terms=(*terms[:-1], drift)))


def with_interactions(design: Design, residuals: WorkingResiduals) -> Design | None:
    """Of the tasks with the group within whose levels a task's rows err most alike."""
    terms, keys, *_ = design.latent
    gradients = residuals.derivatives(0)[0]
    gradients = gradients.clip(*np.quantile(gradients, [0.01, 0.99]))

    def agreement(position: int) -> float:
        cell = nodes_of(residuals.task, keys[:, position])[2]
        sums, squares, fourths = (
            selection(cell, cell.max() + 1).T @ gradients**k for k in (1, 2, 4)
        )
        return (sums**2 - squares).sum() / np.sqrt(2 * max((squares**2 - fourths).sum(), 1e-9))

    best = max(range(len(design.tasks.groups)), key=agreement)
    if agreement(best) < tuning.STANDARD_ERRORS:
        return None
    group: Any = terms[best]
    term = Interactions.unseen(group.column, group.process, group.n_scores, levels=group.levels)
    more = design.latent._replace(terms=(term, *terms), keys=np.c_[keys[:, best], keys])
    return replace(design, latent=more)


def point_out_drift(design: Design, residuals: Callable[[], WorkingResiduals]) -> None:
    """If a task's next row, by some column of dates, errs as its last one did."""
    for term in (each for each in design.layout.terms if isinstance(each, Dates)):
        if not len(term.kept) or term.kept[0]:  # the first is the trend
            continue
        found, days = residuals(), design.rows[:, design.layout.slices[term.name].start]
        if _persistence(found, days, np.ones((len(days), 1)))[0] > tuning.STANDARD_ERRORS:
            logger.info(
                "The tasks drift along %r. To predict later rows, say time=%r (--time).",
                *[term.column] * 2,
            )


def _persistence(residuals: WorkingResiduals, times: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The score test for a weight on each column that drifts, in standard errors."""
    order = np.lexsort((times, residuals.task))
    gradient = residuals.derivatives(0)[0][order, -1:]
    each = gradient.clip(*np.quantile(gradient, [0.01, 0.99])) * columns[order]
    products = (each[1:] * each[:-1])[np.diff(residuals.task[order]) == 0]
    return products.sum(axis=0) / np.sqrt((products**2).sum(axis=0) + 1e-300)


def _likeliest(
    log_evidence: Callable[[Process, np.ndarray], float],
    start: Process,
    guess: Effects,
    n_scales: int,
    steps: int,
) -> Process:
    """`log_evidence` also takes some free scales, which start at 1."""
    assert isinstance(guess, SharedLevel)
    size, first = len(start.orders), guess.process

    def process_at(point: np.ndarray) -> Process:
        deviations, timescales = np.exp(point[: 2 * size]).reshape(2, -1)
        return replace(start, deviations=deviations, timescales=timescales)

    def cost(point: np.ndarray) -> float:
        apart = (point[size : 2 * size] - np.log(first.timescales)) / tuning.TIMESCALE_DEVIATION
        return apart @ apart / 2 - log_evidence(process_at(point), np.exp(point[2 * size :]))

    low = np.r_[
        tuning.SMALLEST_DEVIATION * first.deviations,
        [guess.resolution / 4] * size,
        [0.05] * n_scales,
    ]
    high = np.r_[
        tuning.LARGEST_DEVIATION * first.deviations,
        [tuning.LONGEST_TIMESCALE * guess.resolution] * size,
        [20] * n_scales,
    ]
    found = optimize.minimize(
        cost,
        np.log(np.r_[start.deviations, start.timescales, [1] * n_scales].clip(low, high)),
        method="L-BFGS-B",
        bounds=optimize.Bounds(np.log(low), np.log(high)),
        options={"maxiter": steps, "eps": 1e-4, "gtol": 0.05},
    )
    return process_at(found.x)
