"""What some scores leave unexplained, for pooled models to learn in folds of tasks."""

from dataclasses import dataclass, replace

import numpy as np

from hbprior.model.family import Family, Residuals

FEW_ROWS = 30_000
_FEWEST_NATS, _FEWEST_NATS_A_ROW = 4.0, 0.001
_CENTRING_STEPS = 12


@dataclass(frozen=True, eq=False)
class Leftover:
    """The old rows with `scores`, (rows, scores), to which a pooled model is to add."""

    family: Family
    y: np.ndarray
    weight: np.ndarray
    scores: np.ndarray
    fold: np.ndarray

    @classmethod
    def of(cls, family: Family, residuals: Residuals, fold_of: np.ndarray) -> "Leftover":
        """With the scores from each task's fit to its other rows."""
        y, centre, variance, weight, _trust, precision, task = residuals
        found = cls(family, y, weight, centre.reshape(len(y), -1), fold_of[task])
        if family.n_scores > 1:  # one label moves many classes' weights too little to matter
            return found
        slope, curvature = replace(found, weight=np.minimum(weight, 1) * precision).derivatives(0)
        # A Newton step that takes the row's own label out of its task's fit.
        kept = np.maximum(1 - variance[:, None] * curvature, 0.05)
        return found.moved(variance[:, None] * slope / kept)

    @property
    def n_folds(self) -> int:
        return int(self.fold.max()) + 1

    def take(self, rows: np.ndarray) -> "Leftover":
        return Leftover(
            self.family, self.y[rows], self.weight[rows], self.scores[rows], self.fold[rows]
        )

    def moved(self, change: np.ndarray) -> "Leftover":
        return replace(self, scores=self.scores + change)

    def centred(self) -> "Leftover":
        """Moved by the constant that fits best."""
        moved = self
        for _ in range(_CENTRING_STEPS):
            slope, curvature = (each.sum(axis=0) for each in moved.derivatives(0))
            limit = np.sqrt(self.weight.sum() / curvature.mean())
            moved = moved.moved(-(slope / curvature / min(len(slope), 2)).clip(-limit, limit))
        return moved

    def _at(self, change: np.ndarray | float) -> np.ndarray:
        scores = self.scores + change
        return scores if scores.shape[1] > 1 else scores[:, 0]

    def loss(self, change: np.ndarray | float) -> float:
        return float(self.weight @ self.family.loss(self._at(change), self.y))

    def derivatives(self, change: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Each row's slope and curvature in each of its scores."""
        slope, curve = self.family.derivatives(self._at(change), self.y)
        if slope.ndim == 1:
            slope, curvature = slope[:, None], curve(np.ones((len(slope), 1)))
        else:
            curvature = np.einsum("nkk->nk", curve(np.eye(slope.shape[1])))
        return self.weight[:, None] * slope, self.weight[:, None] * curvature


def least_gain(n_rows: int) -> float:
    """In nats. Less could be luck, or is not worth a larger model."""
    return max(_FEWEST_NATS, _FEWEST_NATS_A_ROW * n_rows)


def deal_folds(sizes: np.ndarray, rng: np.random.Generator, finely: bool = False) -> np.ndarray:
    """Each task's fold. Dealing from the largest down makes the folds alike in size."""
    n_folds = (5 if sizes.sum() <= FEW_ROWS else 3) * (2 if finely else 1)
    order = rng.permutation(len(sizes))
    return np.argsort(order[np.argsort(-sizes[order], kind="stable")]) % n_folds
