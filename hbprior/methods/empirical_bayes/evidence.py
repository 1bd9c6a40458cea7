"""The old tasks' marginal likelihood under Σₖ πₖ N(μₖ, Σ), and its gradients.

For one task with posterior mean m and covariance S, let g = Σ⁻¹(m - μ) and J = Σ⁻¹ - Σ⁻¹SΣ⁻¹.
The log evidence has gradient g in μ and ½(ggᵀ - J) in Σ, and J is its information about μ.

Each pass replaces every row's loss by a parabola: its average over the score's posterior from the
pass before. The rest is then exact, and serves all clusters at once. For numbers nothing is lost,
and otherwise the passes settle on the variational Gaussian posterior and its bound.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy import special
from scipy.linalg import lapack

from hbprior.model.families.noise import RowWeights
from hbprior.model.family import Family, Residuals
from hbprior.solve.batch import batches
from hbprior.solve.objective import Problem

_FIRST_PASSES = 3  # before which the parabolas are too far off to step by
_LONGEST_MOVE, _RELAXATION = 1.5, 0.7
_FEWEST_LOOPED = 8
_CELLS_IN_A_ROW = 64  # the same for every design, so that one can resume from another


class Population(NamedTuple):
    """π, a μ for each cluster, the Σ of the weights that vary, and how labels follow scores."""

    mixture_weights: np.ndarray
    means: np.ndarray
    covariance: np.ndarray
    family: Family


class Statistics(NamedTuple):
    """Sums over each cluster's tasks of g, ggᵀ and J; and each task's cluster and weights.

    `residuals` are for the rows at `Evidence.positions`, and `family` is refitted to them.
    """

    log_evidence: float
    score: np.ndarray
    scatter: np.ndarray
    information: np.ndarray
    membership: np.ndarray
    weights: np.ndarray
    residuals: Residuals
    family: Family


class _Marginals(NamedTuple):
    """A batch's scores, (tasks, rows, scores), with their covariances and the rows' weights."""

    centre: np.ndarray
    covariance: np.ndarray
    row_weights: RowWeights | None


class Evidence:
    """Evaluates populations on fixed tasks, each time resuming from the last one's posteriors.

    Only the weights that it `varies` differ between tasks. `budget` is in multiplications rather
    than seconds, so that a result is the same anywhere.
    """

    def __init__(
        self,
        problem: Problem,
        members: Sequence[np.ndarray],
        varies: np.ndarray,
        n_jobs: int | None,
        budget: float = np.inf,
    ) -> None:
        self.n_tasks, self.varies, self.budget = len(members), varies, budget
        sizes, n_scores = np.array([*map(len, members)]), len(varies) // problem.design.shape[1]
        cells = _CELLS_IN_A_ROW * n_scores**2
        self._batches = [*batches(sizes, np.concatenate(members), cells, is_compiled=False)]
        problem = problem._replace(offset=problem.offset.reshape(-1, n_scores))
        self._problems = [batch.of(problem) for batch in self._batches]
        self.positions = np.concatenate([it.positions[it.real] for it in self._batches])
        self._owner = np.concatenate([it.tasks.repeat(sizes[it.tasks]) for it in self._batches])
        self._order = np.argsort(np.concatenate([batch.tasks for batch in self._batches]))
        self._cost = len(self.positions) * (len(varies) ** 2 + 4 * n_scores * varies.sum() ** 2)
        self.marginals: Sequence[_Marginals | None] = [None] * len(self._batches)
        self._n_jobs = n_jobs

    @property
    def is_spent(self) -> bool:
        return self.budget <= 0

    def __call__(self, population: Population) -> Statistics:
        family, n_weights = population.family, population.means.size
        self.budget -= len(population.mixture_weights) * self._cost + 4 * n_weights**3
        root = np.zeros((len(self.varies), len(population.covariance)))
        root[self.varies] = np.linalg.cholesky(population.covariance)
        is_cold = self.marginals[0] is None and (family.is_curved or family.robust)
        for _ in range(_FIRST_PASSES if is_cold else 1):
            results = Parallel(self._n_jobs, prefer="threads")(
                delayed(_pass)(problem, before, population, root)
                for problem, before in zip(self._problems, self.marginals, strict=True)
            )
            sums, by_task, by_row, self.marginals = zip(*results, strict=True)
        real = [batch.real for batch in self._batches]
        each = ([*map(np.ndarray.__getitem__, it, real)] for it in zip(*by_row, strict=True))
        residuals = Residuals(*map(np.concatenate, each), self._owner)  # type: ignore[call-arg]
        totals = [sum(it) for it in zip(*sums, strict=True)]
        tasks = [np.vstack(it)[self._order] for it in zip(*by_task, strict=True)]
        return Statistics._make([*totals, *tasks, residuals, family.refitted(residuals)])


def _pass(
    problem: Problem, before: _Marginals | None, population: Population, root: np.ndarray
) -> tuple[tuple, tuple, tuple, _Marginals]:
    """One batch's part of the `Statistics`: sums, arrays by task, and arrays by row."""
    (rows, offset, y, weight), (mixture_weights, means, _, family) = problem, population
    (count, height, n_scores), width, robust = offset.shape, rows.shape[2], family.robust

    def scores_of(weights: np.ndarray) -> np.ndarray:
        """(tasks, rows × scores, columns), for columns of weights."""
        by_score = weights.reshape(n_scores, width, -1).swapaxes(0, 1).reshape(width, -1)
        return (rows.reshape(-1, width) @ by_score).reshape(count, height * n_scores, -1)

    design, usual = scores_of(root), offset.reshape(count, -1, 1) + scores_of(means.T)
    if design.shape[1] < design.shape[2]:  # a narrower design with the same inner products
        kernel = design @ design.mT
        design = np.linalg.cholesky(kernel + 1e-10 * kernel.max() * np.eye(len(kernel[0])))
    if before is None:
        centre = (usual @ mixture_weights).reshape(offset.shape)
        row_weights = robust and robust.opening(y - centre[..., 0], (design**2).sum(axis=2), weight)
        before = _Marginals(centre, np.zeros((*centre.shape, n_scores)), row_weights)
    centre, covariance, row_weights = before
    precision = (
        robust.weights(row_weights, np.ones(1)) if robust and row_weights else 1 + 0 * weight
    )
    constant, gradient, hessian = _parabolas(family, before, y, weight * precision)

    def curved(values: np.ndarray) -> np.ndarray:
        by_row = values.reshape(count, height, n_scores, -1)
        return (hessian @ by_row if n_scores > 1 else hessian * by_row).reshape(values.shape)

    # The scores' posterior covariance is FFᵀ, whichever cluster a task is in.
    lower = np.linalg.cholesky(design.mT @ curved(design) + np.eye(design.shape[2]))
    factor = design @ _inverted(lower).mT
    gap = usual - centre.reshape(count, -1, 1)
    pull = gradient + curved(gap)
    step, curved_factor = factor.mT @ pull, curved(factor)
    log_joint = ((step**2).sum(axis=1) - (gap * (gradient + pull)).sum(axis=1)) / 2 + np.log(
        mixture_weights
    )
    membership = special.softmax(log_joint, axis=1)
    log_evidence = np.logaddexp.reduce(log_joint, axis=1).sum() - constant
    log_evidence -= np.log(np.einsum("tkk->tk", lower)).sum()

    def on_weights(values: np.ndarray) -> np.ndarray:
        """(tasks, columns, weights): the transpose of `scores_of`."""
        found = values.reshape(count, height, -1).mT @ rows
        return (
            found.reshape(count, n_scores, -1, width).swapaxes(1, 2).reshape(count, -1, len(root))
        )

    g = on_weights(curved_factor @ step - pull)
    weighted, removed = membership[..., None] * g, on_weights(curved_factor)
    sums = (
        weighted.sum(axis=0),
        weighted.transpose(1, 2, 0) @ g.swapaxes(0, 1),
        np.array([_information(rows, hessian, removed, own) for own in membership.T]),
    )
    weights = membership @ means + weighted.sum(axis=1) @ root @ root.T

    each = (usual - factor @ step).reshape(count, height, n_scores, -1)
    mean = np.einsum("thsk,tk->ths", each, membership)
    apart = (each - mean[..., None]) * np.sqrt(membership[:, None, None])
    spread = _outer(factor.reshape(count, height, n_scores, -1)) + _outer(apart)
    variance, inlier = (
        np.einsum("thss->ths", spread),
        row_weights.inlier if row_weights else precision,
    )
    scores, variances = (it if n_scores > 1 else it[..., 0] for it in (mean, variance))
    if robust and row_weights:
        row_weights, extra = robust.step(row_weights, y - scores, variances, weight)
        log_evidence += extra.sum()
    if family.is_curved:  # a parabola holds only near where it was taken
        reach = _LONGEST_MOVE * np.sqrt(1 + variance)
        mean = centre + (mean - centre).clip(-reach, reach)
        spread = covariance + _RELAXATION * (spread - covariance)
    by_row = y, scores, variances, weight, inlier, precision
    return (
        (log_evidence, *sums),
        (membership, weights),
        by_row,
        _Marginals(mean, spread, row_weights),
    )


def _parabolas(
    family: Family, at: _Marginals, y: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Their total value at the scores' centres, and there each one's gradient and Hessian."""
    centre, covariance, _ = at
    scores = (
        (centre, covariance) if family.n_scores > 1 else (centre[..., 0], covariance[..., 0, 0])
    )
    loss, gradient, hessian = family.averaged(*scores, y)
    gradient = weight[..., None] * gradient.reshape(centre.shape)
    hessian = weight[..., None, None] * hessian.reshape(covariance.shape)
    value = np.vdot(weight, loss) - np.vdot(hessian, covariance) / 2
    return value, gradient.reshape(len(y), -1, 1), hessian


def _information(
    rows: np.ndarray, hessian: np.ndarray, removed: np.ndarray, membership: np.ndarray
) -> np.ndarray:
    """Σₜ membership · (XᵀWX - RᵀR), where R is what each task's own weights take of it."""
    flat, hessian = rows.reshape(-1, rows.shape[2]), membership[:, None, None, None] * hessian
    by_scores = hessian.reshape(len(flat), *hessian.shape[2:]).T
    if len(by_scores) == 1:  # a product with its own transpose takes half the time
        whole = (rooted := np.sqrt(by_scores[0, 0].clip(0))[:, None] * flat).T @ rooted
    else:
        whole = np.block([[flat.T @ (it[:, None] * flat) for it in line] for line in by_scores])
    removed = (np.sqrt(membership)[:, None, None] * removed).reshape(-1, len(whole))
    return whole - removed.T @ removed


def _inverted(lower: np.ndarray) -> np.ndarray:
    """NumPy has no stacked triangular inverse. Past small sizes a loop is several times faster."""
    if lower.shape[1] < _FEWEST_LOOPED:
        return np.linalg.inv(lower)
    return np.array([lapack.dtrtri(each.T)[0].T for each in lower])


def _outer(factor: np.ndarray) -> np.ndarray:
    if factor.shape[-2] > 1:
        return factor @ factor.mT
    return np.einsum("...sk,...sk->...s", factor, factor)[..., None]
