"""How well scores predicted labels, by their family's own measures."""

import numpy as np
import pandas as pd

from hbprior.families.family import Family
from hbprior.families.yes_no import YES_NO

_KEYS = "model", "setting", "task", "n_labels", "n_tasks"


def metrics_in(table: pd.DataFrame) -> tuple[str, ...]:
    return tuple(it for it in table if it not in _KEYS and not it.endswith(("_low", "_high")))


def metrics(
    scores: np.ndarray, y: np.ndarray, family: Family = YES_NO, weight: np.ndarray | None = None
) -> np.ndarray:
    """Along the last axis of rows, and averaged over the first. Rankings take no weights."""
    shares = 1 if weight is None else weight / weight.mean(axis=-1, keepdims=True)
    by_row = family.deviance(scores, y), family.errors(scores, y)
    means = ((shares * each).mean(axis=(0, -1)) for each in by_row)
    return np.stack([*means, *family.rankings(scores, y)], axis=-1)
