"""The rows of `hbprior label`: those answered in its output so far, then those of its input."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.cli.outputs import copy_aside
from hbprior.cli.terminal import silenced
from hbprior.files.answers import AnswerFile
from hbprior.files.new_rows import RowReader
from hbprior.files.sheet import FileFormat
from hbprior.spelling import name_key


class Resumed(NamedTuple):
    """By row of X: the output's `answers`, the labels `given` in the input, and what to ask."""

    X: Any
    answers: dict[int, Any]
    given: dict[int, Any]
    is_open: np.ndarray
    file: AnswerFile
    shown: list[str]


def resume(
    prior: Any,
    rows: str,
    output: Path,
    label: str | None,
    text: str | None,
    classes: list[Any],
    form: FileFormat,
) -> tuple[Any, Resumed]:
    """The prior adapted to the input, and the rows."""
    reader = RowReader(prior, form, label, text, classes)
    X, y, _ = reader.rows_of([source := reader.open(rows)])
    prior, earlier, answers = prior.adapt(X), None, {}
    if output.exists() and output.stat().st_size:
        own = RowReader(prior, FileFormat(), str(y.name), text, [*classes, *y.dropna().unique()])
        with silenced():
            before = own.rows_of([earlier := own.open(output)])
        answers = dict(before.y.reset_index(drop=True).dropna().items())
        X = pd.concat([before.X, X], ignore_index=True)
    file = AnswerFile(output, source, earlier, str(y.name))
    if earlier is not None and file.content(answers) != output.read_bytes():
        copy_aside(output)
    shown = [name for name in source.cells if name in file.cells]
    if X.ndim == 1:
        shown = [name for name in shown if name_key(name) == name_key(X.name)]
    # A document's repeats are one case. A table's need not be.
    is_new = ~file.already_there(shown, counts_repeats=X.ndim > 1)
    return prior, Resumed(X, answers, *_given_and_open(X, y, answers, is_new), file, shown)


def _given_and_open(
    X: Any, y: pd.Series, answers: dict[int, Any], is_new: np.ndarray
) -> tuple[dict[int, Any], np.ndarray]:
    """`y` and `is_new` are of the input's rows, which end X."""
    start = len(X) - len(y)
    given = {start + row: y.iloc[row] for row in np.flatnonzero(is_new & y.notna()).tolist()}
    is_open = np.array([*(row not in answers for row in range(start)), *(is_new & y.isna())], bool)
    if X.ndim == 1:
        is_open &= ((X != "") & ~X.duplicated() & ~X.isin(X[list(given)])).to_numpy()
    return given, is_open
