"""Learning random effects: each group's spread, and how far and how fast levels drift."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from hbprior.features.blocks import Groups, Interactions
from hbprior.features.dates import Dates
from hbprior.inference.shared import SharedSystem
from hbprior.latent.markov import Process, distinct_pairs
from hbprior.learning.design import Design
from hbprior.learning.empirical_bayes import tuning
from hbprior.learning.empirical_bayes.dynamics import with_mean_stepped
from hbprior.learning.empirical_bayes.evidence import Evidence, Statistics
from hbprior.learning.empirical_bayes.residuals import WorkingResiduals
from hbprior.matrices import selection
from hbprior.messages import logger


def stepped_processes(
    evidence: Evidence, processes: Sequence[Process], statistics: Statistics
) -> tuple[Process, ...]:
    """One step up the evidence for each block's."""
    stepped = list(processes)

    def step_spread(block: int, squares: float, n_determined: float) -> None:
        """MacKay's (1992): the states' squares, over how many of them the rows have determined."""
        deviations = processes[block].deviations * np.sqrt(squares / max(n_determined, 1e-9))
        least = tuning.SMALLEST_DEVIATION * evidence.blocks[block].process.deviations
        stepped[block] = replace(processes[block], deviations=deviations.clip(least))

    if statistics.shared:
        system = statistics.shared.system
        for block, part in enumerate(system.slices):
            if evidence.blocks[block].has_periods:
                stepped[block] = _stepped_in_time(system, block, evidence.blocks[block].process)
            else:
                states, variances = system.mean[part], system.approximation.variances[part]
                step_spread(block, states @ states, (1 - variances).sum())
    if statistics.local_states.any():
        step_spread(-1, *statistics.local_states)
    if statistics.dynamics:
        stepped[-1] = with_mean_stepped(
            processes[-1], evidence.blocks[-1].process, statistics.dynamics
        )
    return tuple(stepped)


def _stepped_in_time(system: SharedSystem, block: int, guess: Process) -> Process:
    """The same step for a shared level or days that recur, whose parts have one state each.

    Under a gamma hyperprior (Chung et al. 2013), or a few periods would be taken to have no shocks.
    """
    rows, process = system.rows.blocks[block], system.processes[block]
    n_values, n_effects = rows.members.shape
    # A slow level is partly the tasks' own drift, which only the periods taken together can show.
    is_affordable = n_effects * max(n_values, n_effects**2 / 4) <= tuning.CELLS_FOR_PERIODS
    approximation = system.best_approximation if is_affordable else system.approximation

    def by_part(by_state: np.ndarray) -> np.ndarray:
        return by_state.reshape(-1, process.n_states, rows.n_scores).sum(axis=(0, 2))

    states = system.mean[system.slices[block]]
    squares = by_part(states * system.priors[block].times(states)) + 1
    n_determined = (
        by_part(approximation.n_determined(block)) + process.deviations / guess.deviations
    )
    return replace(process, deviations=process.deviations * np.sqrt(squares / n_determined))


def with_drifting_effects(design: Design, residuals: WorkingResiduals) -> Design | None:
    """Of the user's columns along which a task's next row errs as its last one did."""
    dynamics = design.effects and design.effects.dynamics
    if not (dynamics and design.index) or design.family.n_scores > 1:
        return None
    # Terms that labels shape come after these, and so leave their positions as they are.
    terms = takewhile(lambda term: not term.needs_labels, design.layout.terms[:-1])
    n_plain = sum(len(term.names) for term in terms)
    scores = _persistence(residuals, design.index.times, np.asarray(design.rows)[:, :n_plain])
    scores *= design.varies[:n_plain, 0]
    chosen = np.argsort(-scores)[: tuning.MOST_COLUMNS]
    if not len(chosen := chosen[scores[chosen] > tuning.STANDARD_ERRORS]):
        return None
    names = tuple(design.layout.names[chosen])
    return design.with_drift(process=dynamics.with_effects(chosen, names), drifting=names)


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
