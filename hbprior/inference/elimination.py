"""Integrating out what belongs to each task alone: any block of its own, and then its weights.

Given the sites, a task is a normal linear model. With H the sites' precision and C the posterior
covariance of its rows' scores, the labels' marginal precision is V⁻¹ = H - HCH. Whatever is not the
task's own, be it μ or a shared effect, reaches the labels only through that.

Values over a batch's scores are (tasks, rows × scores, columns).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack

from hbprior.inference.local_effects import LocalEffects
from hbprior.inference.sites import Sites

_LARGEST_SUBSTITUTED = 16  # for larger triangles, a loop over LAPACK is faster


class Solution(NamedTuple):
    """For each task: its log evidence, and its `membership` of each cluster.

    The others have a column for each cluster. They are the posterior mean of the `scores`, its
    `move` from the prior's, the loss's `gradient` there, and its `coordinates` in the
    elimination's design.
    """

    log_evidence: np.ndarray
    membership: np.ndarray
    scores: np.ndarray
    move: np.ndarray
    gradient: np.ndarray
    coordinates: np.ndarray


class Elimination:
    """Tasks whose scores are `design` · z, with z ~ N(0, I), plus any `local` effects.

    The first `n_weights` of z are the task's weights, and any others its lasting local effects.
    C is `root` · `root`ᵀ, plus the local effects' covariance given z.
    """

    def __init__(self, sites: Sites, design: np.ndarray, local: LocalEffects | None = None) -> None:
        self.n_weights = design.shape[2]
        design = np.dstack([design, local.lasting]) if local else design
        self.sites, self.design, self.local = sites, design, local
        net_design = design - local.covariance_times(sites.weighted(design)) if local else design
        precision = design.mT @ sites.weighted(net_design) + np.eye(design.shape[2])
        lower = np.linalg.cholesky(precision)
        self.coordinate_root = _inverse_transposed(lower)
        self.root = net_design @ self.coordinate_root
        self._log_determinant_ratios = 2 * np.log(np.einsum("tkk->tk", lower)).sum(axis=1)
        if local:
            self._log_determinant_ratios += local.log_determinant_ratios

    @cached_property
    def weighted_root(self) -> np.ndarray:
        return self.sites.weighted(self.root)

    def covariance_times(self, values: np.ndarray) -> np.ndarray:
        """C times `values`."""
        product = self.root @ (self.root.mT @ values)
        return product + self.local.covariance_times(values) if self.local else product

    def left_of(self, change: np.ndarray) -> np.ndarray:
        """What is left of a `change` to the scores, once each task has fitted itself again."""
        return change - self.covariance_times(self.sites.weighted(change))

    def left_in_first(self, n_rows: int) -> np.ndarray:
        """`left_of` as a matrix for each task, cut to its first rows' scores."""
        (n_tasks, n_values, _), n_scores = self.root.shape, self.sites.precision.shape[2]
        first = np.tile(np.eye(n_values, n_rows * n_scores), (n_tasks, 1, 1))
        return (first - self.sites.weighted(self.covariance_times(first))).mT

    def precision_given_weights_times(self, change: np.ndarray) -> np.ndarray:
        """V⁻¹ times it, were z known. Not knowing z takes `weighted_root` · its transpose away."""
        weighted = self.sites.weighted(change)
        if not self.local:
            return weighted
        return weighted - self.sites.weighted(self.local.covariance_times(weighted))

    def marginal_precision_times(self, change: np.ndarray) -> np.ndarray:
        """V⁻¹ times a `change` to the scores."""
        return self.sites.weighted(self.left_of(change))

    def solve(
        self, prior_scores: np.ndarray, mixture_weights: np.ndarray | float = 1.0
    ) -> Solution:
        """`prior_scores` holds the scores at z = 0, with a column for each cluster."""
        sites, gap = self.sites, prior_scores - self.sites.centre
        gradient = sites.gradient + sites.weighted(gap)
        step = -self.root.mT @ gradient
        move = self.root @ step
        if self.local:
            move -= self.local.covariance_times(gradient)

        least_loss = (
            sites.value[:, None] + (gap * sites.gradient + (gap + move) * gradient).sum(1) / 2
        )
        log_joint = np.log(mixture_weights) - least_loss - self._log_determinant_ratios[:, None] / 2
        return Solution(
            np.logaddexp.reduce(log_joint, axis=1),
            special.softmax(log_joint, axis=1),
            prior_scores + move,
            move,
            gradient + sites.weighted(move),
            self.coordinate_root @ step,
        )

    def local_means(self, solution: Solution) -> np.ndarray:
        """What the local effects add to the scores. By way of the gradient, a task with next to no
        noise would lose all its digits.
        """
        from_weights = (
            self.design[..., : self.n_weights] @ solution.coordinates[:, : self.n_weights]
        )
        return solution.move - from_weights

    @property
    def covariances(self) -> np.ndarray:
        """(tasks, rows, scores, scores): each row's part of C."""
        covariances = self.by_row(self.root)
        if not self.local:
            return covariances
        return covariances + self.local.covariances.reshape(covariances.shape)

    def by_row(self, root: np.ndarray) -> np.ndarray:
        """(tasks, rows, scores, scores): each row's part of `root` · `root`ᵀ."""
        n_scores = self.sites.precision.shape[2]
        root = root.reshape(len(root), root.shape[1] // n_scores, n_scores, root.shape[2])
        if n_scores > 1:
            return root @ root.mT
        return np.einsum("trsk,trsk->trs", root, root)[..., None]

    def over_clusters(self, solution: Solution) -> tuple[np.ndarray, np.ndarray | float]:
        """Each row's mean scores, and their covariance between the clusters."""
        if solution.membership.shape[1] == 1:
            return solution.scores.reshape(self.sites.precision.shape[:3]), 0.0
        mean = solution.scores @ solution.membership[..., None]
        apart = (solution.scores - mean) * solution.membership[:, None] ** 0.5
        return mean.reshape(self.sites.precision.shape[:3]), self.by_row(apart)

    def deviations(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws from N(0, C)."""
        return self._drawn(n_draws, rng, is_prior=False)

    def perturbations(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws from N(0, V⁻¹), made by simulating labels from the prior."""
        scores = self._drawn(n_draws, rng, is_prior=True)
        noise = self.sites.noise(rng.standard_normal(scores.shape))
        information = self.sites.weighted(scores) + noise
        return information - self.sites.weighted(self.covariance_times(information))

    def _drawn(self, n_draws: int, rng: np.random.Generator, is_prior: bool) -> np.ndarray:
        root = self.design if is_prior else self.root
        scores = root @ rng.standard_normal((len(root), root.shape[2], n_draws))
        return scores + self.local.deviations(n_draws, rng, is_prior) if self.local else scores

    def information_about_weights(self, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Σₜ shareₜ · XᵀV⁻¹X, for each column of the tasks' `shares`."""
        n_scores, flat = self.sites.precision.shape[2], rows.reshape(-1, rows.shape[2])
        absorbed, information = on_weights(rows, self.weighted_root, n_scores), []
        for share in shares.T:
            precision = share[:, None, None, None] * self.sites.precision
            precision = precision.reshape(len(flat), n_scores, n_scores).T
            if n_scores == 1:  # a product with its own transpose takes half the time
                rooted = np.sqrt(precision[0, 0].clip(0))[:, None] * flat
                whole = rooted.T @ rooted
            else:
                whole = np.block(
                    [[flat.T @ (pair[:, None] * flat) for pair in line] for line in precision]
                )
            by_weights = (np.sqrt(share)[:, None, None] * absorbed).reshape(-1, len(whole))
            information.append(whole - by_weights.T @ by_weights)
        if not self.local:
            return np.array(information)
        weighted = self.sites.weighted(scores_of(rows, np.eye(len(information[0]))))
        by_local = on_weights(
            rows, self.sites.weighted(self.local.covariance_times(weighted)), n_scores
        )
        return np.array(information) - np.tensordot(shares.T, by_local, 1)


def narrowed(design: np.ndarray) -> np.ndarray:
    """With no more columns than rows, and the same inner products between rows."""
    if design.shape[1] >= design.shape[2]:
        return design
    kernel = design @ design.mT
    diagonal = np.einsum("tii->ti", kernel)
    diagonal += 1e-12 * diagonal.max(axis=1, keepdims=True) + 1e-100  # rows may be alike
    return np.linalg.cholesky(kernel)


def widened(coordinates: np.ndarray, narrow: np.ndarray, design: np.ndarray) -> np.ndarray:
    """From coordinates in the `narrow` form of a design, to those in the design itself."""
    if narrow.shape == design.shape:
        return coordinates
    return design.mT @ np.linalg.solve(narrow.mT, coordinates)


def scores_of(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For columns of weights, each of which lists one score's after another's."""
    (n_tasks, n_rows, width), n_columns = rows.shape, weights.shape[1]
    n_scores = len(weights) // width
    by_score = weights.reshape(n_scores, width, n_columns).swapaxes(0, 1).reshape(width, -1)
    return (rows.reshape(-1, width) @ by_score).reshape(n_tasks, n_rows * n_scores, n_columns)


def on_weights(rows: np.ndarray, values: np.ndarray, n_scores: int) -> np.ndarray:
    """(tasks, columns, weights): the transpose of `scores_of`, task by task."""
    (n_tasks, n_rows, width), n_columns = rows.shape, values.shape[2]
    products = values.reshape(n_tasks, n_rows, n_scores * n_columns).mT @ rows
    by_column = products.reshape(n_tasks, n_scores, n_columns, width).swapaxes(1, 2)
    return by_column.reshape(n_tasks, n_columns, n_scores * width)


def _inverse_transposed(lower: np.ndarray) -> np.ndarray:
    """NumPy has no stacked triangular inverse."""
    n_tasks, size, _ = lower.shape
    if size > min(_LARGEST_SUBSTITUTED, n_tasks):
        return np.array([lapack.dtrtri(triangle.T)[0] for triangle in lower])
    inverse = np.zeros_like(lower)
    for j in range(size):
        inverse[:, :j, j] = -(inverse[:, :j, :j] @ lower[:, j, :j, None])[..., 0]
        inverse[:, j, j] = 1
        inverse[:, : j + 1, j] /= lower[:, j, j, None]
    return inverse
