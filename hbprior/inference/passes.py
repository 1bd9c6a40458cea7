"""One pass over a batch of tasks whose weights come from Σₖ πₖ N(μₖ, LLᵀ), and may drift.

Each row's loss is replaced by a parabola: its average over the score's posterior from the pass
before. The rest is then exact, and serves all clusters at once. For numbers nothing is lost, and
otherwise the passes settle on the variational Gaussian posterior and its bound.

Values over a batch's scores are (tasks, rows × scores, columns).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.linalg import lapack

from hbprior.families.family import Family
from hbprior.families.noise import RowWeights
from hbprior.inference.objective import Problem
from hbprior.latent.markov import Chains, Process, nodes_of
from hbprior.matrices import selection

_LONGEST_MOVE, _RELAXATION = 1.5, 0.7
_FEWEST_LOOPED = 8


class Marginals(NamedTuple):
    """The scores, (tasks, rows, scores), with their covariances; and the rows' robust weights."""

    centre: np.ndarray
    covariance: np.ndarray
    row_weights: RowWeights | None


class Parabolas(NamedTuple):
    """Their total `value` at the scores' `centre`, and there each row's gradient and Hessian."""

    centre: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: np.ndarray

    @classmethod
    def of(cls, family: Family, problem: Problem, at: Marginals) -> "Parabolas":
        (centre, covariance, _), weight = at, problem.weight * precision_of(family, at)
        one = centre[..., 0], covariance[..., 0, 0]
        loss, gradient, hessian = family.averaged(
            *(at[:2] if family.n_scores > 1 else one), problem.y
        )
        gradient = weight[..., None] * gradient.reshape(centre.shape)
        hessian = weight[..., None, None] * hessian.reshape(covariance.shape)
        value = np.vdot(weight, loss) - np.vdot(hessian, covariance) / 2
        return cls(_flat(centre), value, _flat(gradient), hessian)

    def curved(self, values: np.ndarray) -> np.ndarray:
        by_row = values.reshape(*self.hessian.shape[:3], -1)
        is_scalar = self.hessian.shape[2] == 1
        return (self.hessian * by_row if is_scalar else self.hessian @ by_row).reshape(values.shape)


class Paths:
    """Each task's drift, with a node for each time at which the task has rows."""

    def __init__(
        self, process: Process, rows: np.ndarray, times: np.ndarray, hessian: np.ndarray
    ) -> None:
        (count, height, n_scores, _), self.process = hessian.shape, process
        self.owner, self.times, self._node = nodes_of(
            np.arange(count).repeat(height), times.ravel()
        )
        self._loadings = each = process.loadings(rows.reshape(count * height, -1))
        self.design = state_design(each, self._node, len(self.owner), n_scores)
        blocks = np.einsum("nm,nl,nsu->nmslu", each, each, hessian.reshape(-1, n_scores, n_scores))
        summed = selection(self._node, len(self.owner)).T @ blocks.reshape(len(each), -1)
        self.precision = summed.reshape(len(self.owner), process.width * n_scores, -1)
        self.chains = Chains(process, self.owner, self.times, self.precision)

    def times_covariance(self, values: np.ndarray) -> np.ndarray:
        """By the drift's posterior covariance between the rows, given all else."""
        pull = self.design.T @ values.reshape(-1, values.shape[2])
        return (self.design @ self.chains.solve(pull)).reshape(values.shape)

    def states(self, gradient: np.ndarray) -> np.ndarray:
        """The posterior mean, given the loss's gradient there."""
        prior = Chains(self.process, self.owner, self.times, 0 * self.precision)
        return -prior.solve(self.design.T @ gradient.ravel())

    def at_rows(self, gradient: np.ndarray) -> np.ndarray:
        return (self.design @ self.states(gradient)).reshape(gradient.shape)

    @cached_property
    def covariances(self) -> np.ndarray:
        """Of each row's own scores."""
        each, states = self._loadings, self.chains.covariances
        states = states.reshape(len(states), *(each.shape[1], states.shape[1] // each.shape[1]) * 2)
        return np.einsum("nm,nmslu,nl->nsu", each, states[self._node], each)


class Solution(NamedTuple):
    """`gradient` is the loss's at each cluster's posterior, which gives the `scores`."""

    log_evidence: float
    membership: np.ndarray
    gradient: np.ndarray
    scores: np.ndarray


class Elimination:
    """The parabolas with each task's drift, and then its own weights, integrated out."""

    def __init__(self, parabolas: Parabolas, design: np.ndarray, paths: Paths | None) -> None:
        self.parabolas, self.paths = parabolas, paths
        if design.shape[1] < design.shape[2]:  # a narrower design with the same inner products
            kernel = design @ design.mT
            design = np.linalg.cholesky(kernel + 1e-10 * kernel.max() * np.eye(len(kernel[0])))
        # The scores' posterior covariance is FFᵀ and the drift's, whichever cluster a task is in.
        net = design - self._absorbed(design)
        lower = np.linalg.cholesky(design.mT @ parabolas.curved(net) + np.eye(design.shape[2]))
        self._factor = net @ _inverted(lower).mT
        self.curved_factor = parabolas.curved(self._factor)
        self._log_det = 2 * np.log(np.einsum("tkk->tk", lower)).sum()

    def _absorbed(self, values: np.ndarray) -> np.ndarray | float:
        """How much of a change to the scores the drift would take back."""
        return self.paths.times_covariance(self.parabolas.curved(values)) if self.paths else 0.0

    def left_of(self, values: np.ndarray) -> np.ndarray:
        """What is left of a change to the scores, once each task has fitted itself again."""
        return values - self._absorbed(values) - self._factor @ (self.curved_factor.mT @ values)

    def solve(self, usual: np.ndarray, mixture_weights: np.ndarray) -> Solution:
        """`usual` has a column of the prior's mean scores for each cluster."""
        parabolas, paths = self.parabolas, self.paths
        gap = usual - parabolas.centre
        pull = parabolas.gradient + parabolas.curved(gap)
        step, drift = self._factor.mT @ pull, -paths.times_covariance(pull) if paths else 0.0
        gained = (step**2).sum(axis=1) - (gap * parabolas.gradient + (gap + drift) * pull).sum(1)
        log_joint = gained / 2 + np.log(mixture_weights)
        log_det = self._log_det + (paths.chains.log_narrowing if paths else 0)
        move = drift - self._factor @ step
        gradient = pull + parabolas.curved(move)
        return Solution(
            np.logaddexp.reduce(log_joint, axis=1).sum() - parabolas.value - log_det / 2,
            special.softmax(log_joint, axis=1),
            gradient,
            usual + move,
        )

    def moments(self, found: Solution, doubts: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Each row's scores, their covariance, and its part within clusters.

        `doubts` is a root of what shared effects add.
        """
        shape = *self.parabolas.hessian.shape[:3], -1
        each = found.scores.reshape(shape)
        mean = np.einsum("thsk,tk->ths", each, found.membership)
        apart = (each - mean[..., None]) * np.sqrt(found.membership[:, None, None])
        covariance = _outer(self._factor.reshape(shape))
        if doubts is not None:
            covariance += _outer(doubts.reshape(shape))
        if self.paths:
            covariance += self.paths.covariances.reshape(covariance.shape)
        return mean, covariance + _outer(apart), covariance

    def information(self, rows: np.ndarray, membership: np.ndarray) -> np.ndarray:
        """About each cluster's μ: Σₜ membership · XᵀV⁻¹X."""
        n_scores, flat = self.parabolas.hessian.shape[2], rows.reshape(-1, rows.shape[2])
        removed, found = on_weights(rows, self.curved_factor, n_scores), []
        for own in membership.T:
            hessian = own[:, None, None, None] * self.parabolas.hessian
            lines = hessian.reshape(len(flat), n_scores, n_scores).T
            if n_scores == 1:  # a product with its own transpose takes half the time
                whole = (rooted := np.sqrt(lines[0, 0].clip(0))[:, None] * flat).T @ rooted
            else:
                whole = np.block([[flat.T @ (it[:, None] * flat) for it in line] for line in lines])
            kept = (np.sqrt(own)[:, None, None] * removed).reshape(-1, len(whole))
            found.append(whole - kept.T @ kept)
        if self.paths:
            spread = scores_of(rows, np.eye(len(found[0])))
            taken = on_weights(
                rows, self.parabolas.curved(np.asarray(self._absorbed(spread))), n_scores
            )
            return np.array(found) - np.tensordot(membership.T, taken, 1)
        return np.array(found)


def opening(
    family: Family, problem: Problem, centre: np.ndarray, variances: np.ndarray
) -> Marginals:
    """Before any pass: the prior's own scores."""
    centre, robust = centre.reshape(problem.offset.shape), family.robust
    weights = robust and robust.opening(problem.y - centre[..., 0], variances, problem.weight)
    return Marginals(centre, np.zeros((*centre.shape, centre.shape[2])), weights)


def advanced(
    family: Family,
    problem: Problem,
    before: Marginals,
    mean: np.ndarray,
    covariance: np.ndarray,
    within: np.ndarray,
) -> tuple[Marginals, float]:
    """Where the next pass takes its parabolas, and what robust weights left out of the evidence."""
    variance, weights, extra = np.einsum("thss->ths", covariance), None, np.zeros(1)
    if family.robust and before.row_weights:
        errors = problem.y - mean[..., 0]
        # With the spread between clusters, a label's leverage could pass 1.
        weights, extra = family.robust.step(
            before.row_weights, errors, within[..., 0, 0], problem.weight
        )
    if family.is_curved:  # a parabola holds only near where it was taken
        reach = _LONGEST_MOVE * np.sqrt(1 + variance)
        mean = before.centre + (mean - before.centre).clip(-reach, reach)
        covariance = before.covariance + _RELAXATION * (covariance - before.covariance)
    return Marginals(mean, covariance, weights), extra.sum()


def precision_of(family: Family, at: Marginals) -> np.ndarray:
    """What the robust weights multiply each row's own by."""
    ones = np.ones(at.centre.shape[:2])
    return family.robust.weights(at.row_weights, ones) if family.robust and at.row_weights else ones


def scores_of(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For columns of weights, each of which lists one score's after another's."""
    count, _, width = rows.shape
    by_score = weights.reshape(-1, width, weights.shape[1]).swapaxes(0, 1).reshape(width, -1)
    return (rows.reshape(-1, width) @ by_score).reshape(count, -1, weights.shape[1])


def on_weights(rows: np.ndarray, values: np.ndarray, n_scores: int) -> np.ndarray:
    """(tasks, columns, weights): the transpose of `scores_of`, task by task."""
    count, height, width = rows.shape
    found = (values.reshape(count, height, -1).mT @ rows).reshape(count, n_scores, -1, width)
    return found.swapaxes(1, 2).reshape(count, -1, n_scores * width)


def state_design(
    loadings: np.ndarray, node: np.ndarray, n_nodes: int, n_scores: int
) -> sparse.csr_array:
    """From the flattened states of all nodes to the flattened scores of all rows."""
    height, width = loadings.shape
    states = (node[:, None] * width + np.arange(width))[:, None] * n_scores
    columns = (states + np.arange(n_scores)[:, None]).ravel()
    entries = (
        loadings.repeat(n_scores, axis=0).ravel(),
        columns,
        width * np.arange(height * n_scores + 1),
    )
    return sparse.csr_array(entries, (height * n_scores, n_nodes * width * n_scores))


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1, 1)


def _inverted(lower: np.ndarray) -> np.ndarray:
    """NumPy has no stacked triangular inverse. Past small sizes a loop is several times faster."""
    if lower.shape[1] < _FEWEST_LOOPED:
        return np.linalg.inv(lower)
    return np.array([lapack.dtrtri(each.T)[0].T for each in lower])


def _outer(factor: np.ndarray) -> np.ndarray:
    if factor.shape[-2] > 1:
        return factor @ factor.mT
    return np.einsum("...sk,...sk->...s", factor, factor)[..., None]
