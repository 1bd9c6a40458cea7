"""Warnings about old tables that would teach the wrong thing."""

import re

import numpy as np
import pandas as pd
from scipy import sparse, stats

from hbprior.data.tasks import Tasks
from hbprior.families.yes_no import YES_NO
from hbprior.features.columns import COLUMNS
from hbprior.features.inputs import in_days
from hbprior.latent.layout import Layout
from hbprior.matrices import Matrix
from hbprior.messages import listing, warn

_ID_NAME = re.compile(r"(^|[\W_])(id|index|key)$|^unnamed", re.IGNORECASE)
_ENOUGH_ROWS = 20
_SCREENED_ROWS = 20_000


def screen(tasks: Tasks, layout: Layout, rows: Matrix) -> None:
    if len(tasks.y) < _ENOUGH_ROWS:
        return
    step = -(-len(tasks.y) // _SCREENED_ROWS)
    if tasks.schema.shared and tasks.inferred and tasks.family == YES_NO:
        _check_signs(tasks, rows)
    if sparse.issparse(rows):
        return
    term, frame = layout[COLUMNS], pd.DataFrame(tasks.X, copy=False)
    frame = frame if isinstance(tasks.X, pd.DataFrame) else frame.set_axis(term.numbers, axis=1)
    if ids := [name for name in term.numbers if _looks_like_id(in_days(frame[name]))]:
        warn(
            f"These columns look like row ids: {listing(ids)}. They are used as features; "
            "drop them (--ignore) if they are not."
        )
    if tasks.schema.shared:
        columns = zip(term.sources, rows[::step, layout.slices[COLUMNS]].T, strict=True)
        y = tasks.family.observed(tasks.y[::step])
        gives_away = _gives_a_class_away if tasks.family.has_classes else _ranks_alike
        leaks = {name: None for name, column in columns if gives_away(column, y)}
        if leaks:
            warn(
                f"These columns give the label away: {listing(leaks)}. Drop them (--ignore) "
                "unless they will be known before the label is."
            )


def _looks_like_id(column: pd.Series) -> bool:
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if not np.array_equal(values, values.round()):
        return False
    n_distinct = len(np.unique(values))
    counts_up = np.ptp(values) < 2 * len(values)
    named_so = _ID_NAME.search(str(column.name)) is not None
    return (n_distinct == len(values) and counts_up) or (named_so and n_distinct > 10)


def _ranks_alike(column: np.ndarray, y: np.ndarray) -> bool:
    return bool(np.ptp(column) and np.ptp(y) and abs(stats.spearmanr(column, y)[0]) > 0.999)


def _gives_a_class_away(column: np.ndarray, y: np.ndarray) -> bool:
    if y.max() <= 1:
        return _gives_away(column, y)
    # With many classes, ruling one out is nothing unusual.
    values, codes = np.unique(column, return_inverse=True)
    return len(values) == 2 and any(
        (is_class := y == label).sum() >= _ENOUGH_ROWS and np.ptp(codes ^ is_class) == 0
        for label in np.unique(y)
    )


def _gives_away(column: np.ndarray, y: np.ndarray) -> bool:
    """It ranks the classes almost perfectly, or one of its two values all but fixes the label."""
    n_yes, n_no = y.sum(), len(y) - y.sum()
    if min(n_yes, n_no) < _ENOUGH_ROWS / 4:
        return False
    auc = (stats.rankdata(column)[y == 1].mean() - (n_yes + 1) / 2) / n_no
    values, codes = np.unique(column, return_inverse=True)
    if len(values) == 2:
        for side in (y[codes == 0], y[codes == 1]):
            covered = len(side) / (n_yes if side[0] else n_no)
            if len(side) >= 100 and covered >= 0.25 and np.ptp(side) == 0:
                return True
    return abs(auc - 0.5) > 0.495


def _check_signs(tasks: Tasks, rows: Matrix) -> None:
    """Under shared labels, the tasks' evidence about the weights should point one way."""
    index = tasks.index
    residual = tasks.y - (np.bincount(index, tasks.y) / np.bincount(index))[index]
    by_task = sparse.csr_array((residual, (index, np.arange(len(index)))))
    scores = sparse.csr_array(by_task @ rows)
    lengths = np.sqrt(scores.power(2).sum(axis=1))
    if (informative := lengths > 1e-9).sum() < 2:
        return
    directions = sparse.csr_array(scores[informative] / lengths[informative, None])
    n_tasks = directions.shape[0]
    total = directions.sum(axis=0)
    agreement = (total @ total - n_tasks) / (n_tasks * (n_tasks - 1))
    # The mean cosine between two tasks, against what it would be if each sign were a coin toss.
    sample = directions[:500]
    cosines = (sample @ sample.T).toarray()[np.triu_indices(sample.shape[0], 1)]
    typical = np.sqrt((cosines**2).mean())
    if agreement < typical * min(0.25, 2 / n_tasks):
        warn(
            "The tasks use the same two labels, but their effects disagree in sign, as when "
            "unrelated tasks are all coded 0/1. If so, say labels='own' (--labels own); if the "
            "labels do mean the same everywhere, say labels='shared'."
        )
