"""The columns that `predict` and the labelling page add to a user's rows."""

from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.tags import join_tags
from hbprior.families.wording import warn_if_off_the_scale, warn_if_past_the_follow_up
from hbprior.summaries.tagged import Tagged


def predictions(
    fitted: Any, X: Any, threshold: float | None = None, level: float = 0.9
) -> pd.DataFrame:
    if not fitted.family.has_classes:
        both = fitted.apply(
            lambda fit, rows: np.c_[fit.predicted(rows), fit.interval(rows, level)], X
        )
        warn_if_off_the_scale(fitted.family, both[:, 1:])
        warn_if_past_the_follow_up(fitted.family, both[:, 0])
        return pd.DataFrame(both, columns=["prediction", "low", "high"])
    p, classes = fitted.apply(lambda fit, rows: fit.expected(rows), X), fitted.classes
    if isinstance(fitted, Tagged):
        p, least = p[..., 1], 0.5 if threshold is None else threshold
        chosen = np.array([*map(join_tags, fitted.sets(p >= least))])
    else:
        chosen = classes[p.argmax(axis=1) if threshold is None else (p[:, 1] >= threshold) * 1]
    table = pd.DataFrame(p, columns=[f"p_{name}" for name in classes])
    table.insert(0, "prediction", chosen.astype(object))  # so that it can have gaps
    return table


def beside(cells: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """An input column keeps its cells, under another name, if an added one has taken its own."""
    return pd.concat(
        [cells.rename(columns={name: f"input_{name}" for name in added}), added], axis=1
    )
