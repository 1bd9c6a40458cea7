"""Learning random effects: each group's spread, and how far and how fast levels drift."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from hbprior.features.blocks import Drift, Groups, Interactions, SharedLevel
from hbprior.features.dates import Dates
from hbprior.inference.elimination import Elimination, LocalEffects, LocalNodes, narrowed, scores_of
from hbprior.inference.shared import SharedSystem
from hbprior.inference.sites import Sites
from hbprior.latent.blocks import Block, Placement
from hbprior.latent.markov import Process, distinct_pairs
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.evidence import Evidence, Population, Statistics
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals
from hbprior.matrices import selection
from hbprior.messages import logger

LogEvidence = Callable[[Process, np.ndarray], float]


def stepped_processes(
    evidence: Evidence, processes: Sequence[Process], statistics: Statistics
) -> tuple[Process, ...]:
    """One step up the evidence for each block's. Drift's is left to `likeliest_drift`."""
    stepped = list(processes)

    def step_spread(block: int, squares: float, n_determined: float) -> None:
        """MacKay's (1992): the states' squares, over how many of them the rows have determined."""
        deviations = processes[block].deviations * np.sqrt(squares / max(n_determined, 1e-9))
        least = tuning.SMALLEST_DEVIATION * evidence.blocks[block].process.deviations
        stepped[block] = replace(processes[block], deviations=deviations.clip(least))

    if statistics.shared:
        system = statistics.shared.system
        for block, part in enumerate(system.slices):
            if evidence.blocks[block].is_in_time:
                stepped[block] = _stepped_in_time(system, block)
            else:
                states, variances = system.mean[part], system.approximation.variances[part]
                step_spread(block, states @ states, (1 - variances).sum())
    if statistics.local_states.any():
        step_spread(-1, *statistics.local_states)
    return tuple(stepped)


def _stepped_in_time(system: SharedSystem, block: int) -> Process:
    rows = system.rows.blocks[block]
    n_values, n_effects = rows.members.shape
    is_affordable = n_effects * max(n_values, n_effects**2 / 4) <= tuning.CELLS_FOR_PERIODS
    log_evidence = (_with_periods_together if is_affordable else _with_periods_apart)(system, block)
    return _likeliest(log_evidence, system.processes[block], rows.block, 0, steps=3)


def _with_periods_together(system: SharedSystem, block: int) -> LogEvidence:
    """Exact, given the sites: a slow level is partly the tasks' own drift, or their mean."""
    rows, (precision, information) = system.rows.blocks[block], system.joint_site(block)
    eigenvalues, axes = np.linalg.eigh(precision)
    is_seen = eigenvalues > 1e-9 * eigenvalues[-1]
    axes, sizes = axes[:, is_seen], np.sqrt(eigenvalues[is_seen])
    observed = information @ axes / sizes  # with standard normal noise

    def log_evidence(candidate: Process, _: np.ndarray) -> float:
        on_states = rows.loadings(candidate).T @ (axes * sizes)
        covariance = on_states.T @ rows.nodes.chains(candidate).solve(on_states)
        lower = np.linalg.cholesky(covariance + np.eye(len(observed)))
        whitened = linalg.solve_triangular(lower, observed, lower=True)
        return -whitened @ whitened / 2 - np.log(np.diag(lower)).sum()

    return log_evidence


def _with_periods_apart(system: SharedSystem, block: int) -> LogEvidence:
    """With the rows at each period reduced to a Gaussian site of its own."""
    rows, precision = system.rows.blocks[block], system.information(block)
    information = system.scores_without(block, precision).ravel()

    def log_evidence(candidate: Process, _: np.ndarray) -> float:
        chains = rows.nodes.chains(candidate, rows.on_states(candidate, precision))
        on_states = rows.loadings(candidate).T @ information
        return (on_states @ chains.solve(on_states) - chains.log_determinant_ratios.sum()) / 2

    return log_evidence


class _HeldStill(NamedTuple):
    """Some tasks of one batch, with their sites and the scores that shared effects give."""

    sites: Sites
    prior_scores: np.ndarray
    rows: np.ndarray
    nodes: LocalNodes
    n_labels: float


def likeliest_drift(
    evidence: Evidence, population: Population, statistics: Statistics, design: Design
) -> Process:
    """On some of the tasks, with their sites held still.

    The noise, the level's spread and the slopes' could each stand in for drift, so they are
    rescaled along with it.
    """
    family, root = population.family, evidence.root(population)
    stride = max(round(len(evidence.positions) / tuning.ROWS_FOR_DRIFT), 1)
    batches = range(len(evidence.sweeper.batches))
    samples = [
        _held_still(evidence, population, statistics, design.placements[-1], batch, stride)
        for batch in batches
    ]

    def log_evidence(process: Process, scales: np.ndarray) -> float:
        of_slopes, of_level, of_noise = scales
        scaled_root = root * np.where(design.is_slope[:, None], of_slopes, of_level)
        total, sharpness = 0.0, 1.0 if family.is_curved else of_noise**-2
        for held, prior_scores, rows, nodes, n_labels in samples:
            sites = Sites(
                held.centre, 0 * held.value, sharpness * held.gradient, sharpness * held.precision
            )
            drift = LocalEffects(process, nodes, sites)
            elimination = Elimination(sites, narrowed(scores_of(rows, scaled_root)), drift)
            total += elimination.solve(prior_scores).log_evidence.sum()
            if not family.is_curved:
                squares = (held.gradient**2 / held.precision[..., 0].clip(1e-300)).sum()
                total += (n_labels * np.log(sharpness) - sharpness * squares) / 2
        return total

    return _likeliest(log_evidence, population.processes[-1], design.random_blocks[-1], 3, steps=15)


def _held_still(
    evidence: Evidence,
    population: Population,
    statistics: Statistics,
    drift: Placement,
    batch: int,
    stride: int,
) -> _HeldStill:
    sweeper, tasks = evidence.sweeper, slice(None, None, stride)
    problem, marginals = sweeper.problems[batch], sweeper.marginals[batch]
    assert marginals
    scores = sweeper.prior_scores(batch, population.means)
    if shared := statistics.shared:
        scores += sweeper.rows.split(shared.system.block_scores.reshape(-1, 1))[batch]
    sites = Sites.of(population.family, problem, marginals)
    sites = Sites(
        sites.centre[tasks], sites.value[tasks], sites.gradient[tasks], sites.precision[tasks]
    )
    positions = sweeper.batches[batch].positions[tasks]
    nodes = LocalNodes.of(drift.take(positions.ravel()), len(positions))
    return _HeldStill(
        sites, scores[tasks], problem.design[tasks], nodes, problem.weight[tasks].sum()
    )


def with_drifting_effects(design: Design, residuals: WorkingResiduals) -> Design | None:
    """Of the user's columns along which a task's next row errs as its last one did."""
    if not (design.effects and design.index and isinstance(drift := design.effects.drift, Drift)):
        return None
    if design.family.n_scores > 1:
        return None
    # Terms that labels shape come after these, and so leave their positions as they are.
    terms = takewhile(lambda term: not term.needs_labels, design.layout.terms[:-1])
    n_plain = sum(len(term.names) for term in terms)
    scores = _persistence(residuals, design.index.times, np.asarray(design.rows)[:, :n_plain])
    scores *= design.varies[:n_plain, 0]
    chosen = np.argsort(-scores)[: tuning.MOST_COLUMNS]
    if not len(chosen := chosen[scores[chosen] > tuning.STANDARD_ERRORS]):
        return None
    process = drift.process.with_effects(chosen, drift.process.deviations[0] / 2)
    drift = replace(drift, process=process, drifting=tuple(design.layout.names[chosen]))
    return replace(design, effects=replace(design.effects, local=drift))


def with_interactions(design: Design, residuals: WorkingResiduals) -> Design | None:
    """Of the tasks with the group within whose levels a task's rows err most alike."""
    index = design.index
    groups = [block for block in design.random_blocks if type(block) is Groups]
    if not (index and groups):
        return None
    gradients = residuals.derivatives(0)[0]
    gradients = gradients.clip(*np.quantile(gradients, [0.01, 0.99]))

    def agreement(group: Groups) -> float:
        cell = distinct_pairs(residuals.task, index.levels[group.column])[2]
        to_cells = selection(cell, cell.max() + 1).T
        sums, squares, fourths = (to_cells @ gradients**power for power in (1, 2, 4))
        return (sums**2 - squares).sum() / np.sqrt(2 * max((squares**2 - fourths).sum(), 1e-9))

    if agreement(best := max(groups, key=agreement)) < tuning.STANDARD_ERRORS:
        return None
    return design.with_blocks(
        [Interactions(best.column, best.process, best.levels, best.n_shown), *design.random_blocks]
    )


def point_out_drift(design: Design, residuals: Callable[[], WorkingResiduals]) -> None:
    """If a task's next row, by some column of dates, errs as its last one did."""
    for term in design.layout.terms:
        if not isinstance(term, Dates) or not len(term.kept) or term.kept[0]:  # 0 is the trend
            continue
        days = design.rows[:, design.layout.slices[term.name].start]
        if _persistence(residuals(), days, np.ones((len(days), 1)))[0] > tuning.STANDARD_ERRORS:
            logger.info(
                "The tasks drift along %r. To predict later rows, say time=%r (--time).",
                *[term.column] * 2,
            )


def _persistence(residuals: WorkingResiduals, times: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The score test for a weight on each column that drifts, in standard errors."""
    order = np.lexsort((times, residuals.task))
    gradient = residuals.derivatives(0)[0][order, -1:]
    terms = gradient.clip(*np.quantile(gradient, [0.01, 0.99])) * columns[order]
    products = (terms[1:] * terms[:-1])[np.diff(residuals.task[order]) == 0]
    return products.sum(axis=0) / np.sqrt((products**2).sum(axis=0) + 1e-300)


def _likeliest(
    log_evidence: LogEvidence,
    start: Process,
    guess: Block,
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
    best = optimize.minimize(
        cost,
        np.log(np.r_[start.deviations, start.timescales, [1] * n_scales].clip(low, high)),
        method="L-BFGS-B",
        bounds=optimize.Bounds(np.log(low), np.log(high)),
        options={"maxiter": steps, "eps": 1e-4, "gtol": 0.05},
    )
    return process_at(best.x)
