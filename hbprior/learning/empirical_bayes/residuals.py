"""What some scores leave unexplained, for pooled models to learn in folds of tasks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hbprior.families.family import Family, Residuals
from hbprior.inference.newton import minimise
from hbprior.matrices import Matrix, selection

FEW_ROWS = 30_000
_FEWEST_NATS, _FEWEST_NATS_A_ROW = 4.0, 0.001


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
        found = cls(family, y, weight * inlier, centre.reshape(len(y), -1), task, fold_of[task])
        if family.n_scores > 1:  # one label moves many classes' weights too little to matter
            return found
        # A Newton step that takes the row's own label out of its task's fit.
        _, gradient, curvature = family.averaged(centre, variance, y)
        reach = variance * np.minimum(weight, 1) * precision
        return found.moved((reach * gradient / np.maximum(1 - reach * curvature, 0.05))[:, None])

    @property
    def n_folds(self) -> int:
        return int(self.fold.max()) + 1

    def take(self, rows: np.ndarray) -> "WorkingResiduals":
        by_row = self.y, self.weight, self.scores, self.task, self.fold
        return WorkingResiduals(self.family, *(each[rows] for each in by_row))

    def moved(self, change: np.ndarray) -> "WorkingResiduals":
        return replace(self, scores=self.scores + change)

    def centred(self) -> "WorkingResiduals":
        """Moved by the constant that fits best."""

        def newton_step(shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            gradient, curvature = (each.sum(axis=0) for each in self.derivatives(shift))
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
        others = (np.flatnonzero(self.fold != fold) for fold in range(self.n_folds))
        by_fold = np.array([fit(rows[own], self.take(own)) for own in others])
        scores = np.array([rows @ each for each in by_fold])
        return by_fold, scores[self.fold, np.arange(len(self.y))]

    def agreement(self, columns: np.ndarray) -> float:
        """The score test for weights on `columns` that vary by task, in standard errors."""
        gradients, by_task = self.derivatives(0)[0], selection(self.task, self.task.max() + 1).T
        limit = np.quantile(np.abs(gradients), 0.98)  # or a few outliers would decide
        statistic = variance = 0.0
        for gradient in gradients.clip(-limit, limit).T:
            each = gradient[:, None] * columns
            squares = by_task @ (squared := each * each)
            statistic += ((by_task @ each) ** 2 - squares).sum()
            variance += 2 * (np.vdot(squares, squares) - np.vdot(squared, squared))
        return statistic / np.sqrt(max(variance, 1e-300))


def least_gain(n_rows: int) -> float:
    """In nats. Less could be luck, or is not worth a larger model."""
    return max(_FEWEST_NATS, _FEWEST_NATS_A_ROW * n_rows)


def deal_folds(sizes: np.ndarray, rng: np.random.Generator, finely: bool = False) -> np.ndarray:
    """Each task's fold. Dealing from the largest down makes the folds alike in size."""
    n_folds = (5 if sizes.sum() <= FEW_ROWS else 3) * (2 if finely else 1)
    order = rng.permutation(len(sizes))
    return np.argsort(order[np.argsort(-sizes[order], kind="stable")]) % n_folds
