"""What some scores leave unexplained, for pooled models to learn in folds of tasks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hbprior.families.family import Family, Residuals
from hbprior.inference.newton import minimise
from hbprior.learning.empirical_bayes import tuning
from hbprior.matrices import Matrix, selection


@dataclass(frozen=True, eq=False)
class WorkingResiduals:
    """The old rows with `scores`, (rows, scores), to which a pooled model is to add."""

    family: Family
    y: np.ndarray
    weight: np.ndarray
    scores: np.ndarray
    task: np.ndarray
    fold: np.ndarray

    @classmethod
    def of(cls, family: Family, residuals: Residuals, fold_of: np.ndarray) -> "WorkingResiduals":
        """With the scores from each task's fit to its other rows."""
        y, centre, variance, weight, inlier, precision, task = residuals
        scores = centre.reshape(len(y), -1)
        if family.n_scores == 1:  # with many classes, one label moves the weights too little
            # A Newton step that takes the row's own label out of its task's fit.
            _, gradient, curvature = family.averaged(centre, variance, y)
            reach = variance * np.minimum(weight, 1) * precision
            unexplained = np.maximum(1 - reach * curvature, 1 - tuning.MOST_LEVERAGE)
            scores = scores + (reach * gradient / unexplained)[:, None]
        return cls(family, y, weight * inlier, scores, task, fold_of[task])

    @property
    def n_folds(self) -> int:
        return int(self.fold.max()) + 1

    def take(self, rows: np.ndarray) -> "WorkingResiduals":
        by_row = self.y, self.weight, self.scores, self.task, self.fold
        return WorkingResiduals(self.family, *(field[rows] for field in by_row))

    def moved(self, change: np.ndarray) -> "WorkingResiduals":
        return replace(self, scores=self.scores + change)

    def centred(self) -> "WorkingResiduals":
        """Moved by the constant that fits best."""

        def newton_step(shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            gradient, curvature = (by_row.sum(axis=0) for by_row in self.derivatives(shift))
            return gradient, -gradient / (curvature + 1e-300)

        start = np.zeros(self.scores.shape[1])
        return self.moved(minimise(self.loss, newton_step, start, tolerance=1e-6).point)

    def _at(self, change: np.ndarray | float) -> np.ndarray:
        scores = self.scores + change
        return scores if scores.shape[1] > 1 else scores[:, 0]

    def loss(self, change: np.ndarray | float) -> float:
        return float(self.weight @ self.family.loss(self._at(change), self.y))

    def derivatives(self, change: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gradient and curvature in each of its scores."""
        gradient, curvature = self.family.diagonal_derivatives(self._at(change), self.y)
        return self.weight[:, None] * gradient, self.weight[:, None] * curvature

    def cross_fitted(
        self, rows: Matrix, fit: Callable[[Matrix, "WorkingResiduals"], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights that `fit` finds without each fold, and each row's scores under its own."""
        training_sets = (np.flatnonzero(self.fold != fold) for fold in range(self.n_folds))
        by_fold = np.array([fit(rows[seen], self.take(seen)) for seen in training_sets])
        scores = np.array([rows @ weights for weights in by_fold])
        return by_fold, scores[self.fold, np.arange(len(self.y))]

    def score_test(self, columns: np.ndarray) -> float:
        """For weights on `columns` that vary by task, in standard errors.

        It sums the products of the gradients over each pair of rows that share a task.
        """
        gradients = self.derivatives(0)[0]
        limit = np.quantile(np.abs(gradients), 1 - tuning.SHARE_CLIPPED)
        sum_by_task = selection(self.task, self.task.max() + 1).T
        statistic = variance = 0.0
        for gradient in gradients.clip(-limit, limit).T:
            on_weights = gradient[:, None] * columns  # (rows, columns)
            squares = on_weights**2
            task_squares = sum_by_task @ squares
            statistic += ((sum_by_task @ on_weights) ** 2 - task_squares).sum()
            variance += 2 * (np.vdot(task_squares, task_squares) - np.vdot(squares, squares))
        return statistic / np.sqrt(max(variance, 1e-300))


def deal_folds(sizes: np.ndarray, rng: np.random.Generator, finely: bool = False) -> np.ndarray:
    """Each task's fold. Dealing from the largest down makes the folds alike in size."""
    n_folds = tuning.FOLDS if sizes.sum() <= tuning.MANY_ROWS else tuning.FEW_FOLDS
    shuffled = rng.permutation(len(sizes))
    largest_first = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    return np.argsort(largest_first) % (2 * n_folds if finely else n_folds)
