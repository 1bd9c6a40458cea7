"""How well scores predicted labels. Each outcome's first metric is its family's deviance."""

import numpy as np
import pandas as pd
from scipy import stats

from hbprior.model.families.yes_no import YES_NO
from hbprior.model.family import Family, Scores

METRICS = {
    "classes": ("log_loss", "error", "auc"),
    "number": ("squared_error", "absolute_error"),
    "count": ("deviance", "absolute_error"),
}


def metrics_in(table: pd.DataFrame) -> tuple[str, ...]:
    return next(names for names in METRICS.values() if names[0] in table)


def expected_of(family: Family, scores: np.ndarray) -> np.ndarray:
    """With a last axis of classes, if there are classes."""
    rows = scores.shape[:-1] if family.n_scores > 1 else scores.shape
    expected = family.expected(Scores(scores.reshape(-1, family.n_scores), peak=np.inf))
    return expected.reshape(*rows, *expected.shape[1:])


def metrics(
    scores: np.ndarray, y: np.ndarray, family: Family = YES_NO, weight: np.ndarray | None = None
) -> np.ndarray:
    """Along the last axis of y, and averaged over its first. AUC takes no weights."""
    shares = 1 if weight is None else weight / weight.mean(axis=-1, keepdims=True)
    by_row, ranked = [family.deviance(scores, y)], []
    if family.outcome != "classes":
        by_row.append(np.abs(expected_of(family, scores) - y))
    elif family.n_scores == 1:
        by_row.append(np.heaviside((1 - 2 * y) * scores, 0.5))
        ranked.append(_auc(scores[None], y[None]))
    else:
        is_best, is_true = scores == scores.max(axis=-1, keepdims=True), np.eye(family.n_scores)[y]
        by_row.append(1 - (is_best * is_true).sum(axis=-1) / is_best.sum(axis=-1))
        ranked.append(
            _auc(*(np.moveaxis(it, -1, 0) for it in (expected_of(family, scores), is_true)))
        )
    return np.stack([*((shares * each).mean(axis=(0, -1)) for each in by_row), *ranked], axis=-1)


def _auc(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Averaged over the first two axes: each class against the rest, and the episodes."""
    n_yes, n_no = y.sum(axis=-1), (1 - y).sum(axis=-1)
    wins = (stats.rankdata(scores, axis=-1) * y).sum(axis=-1) - n_yes * (n_yes + 1) / 2
    ranked = np.count_nonzero(n_yes * n_no) or np.nan  # a test set of one class has no AUC
    return (wins / np.maximum(n_yes * n_no, 1)).sum(axis=(0, 1)) / ranked
