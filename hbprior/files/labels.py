"""A file's column of labels, as classes or as numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hbprior.data.classes import MANY_CLASSES
from hbprior.data.label_checks import means_nothing
from hbprior.families.catalogue import AUTO, families_of
from hbprior.files.cells import numbers_in
from hbprior.files.joining import joined_features, require, respelt
from hbprior.files.sheet import FileFormat, Sheet
from hbprior.messages import places, warn


def numeric_column(
    sheets: Sequence[Sheet], name: str, like: pd.Index, form: FileFormat
) -> pd.Series:
    return joined_features(sheets, [name], [name], (), form)[name].set_axis(like)


def weights_in(
    cells: pd.DataFrame, name: str | None, like: pd.Index, form: FileFormat
) -> pd.Series | None:
    if name is None:
        return None
    sheet = respelt(Sheet("The input", cells.set_axis(like.get_level_values("line")), ","), [name])
    require(sheet, [name], "--weight")
    return numeric_column([sheet], name, like, form)


def holds_numbers(
    sheets: Sequence[Sheet], name: str, outcome: str, task: pd.Series | None, few_are_classes: bool
) -> bool:
    """Under "auto" it does if it has fractions, unless those could be the names of classes."""
    if outcome != AUTO:
        return not families_of(outcome)[0].has_classes
    values, is_word = map(
        np.concatenate, zip(*(numbers_in(sheet, name) for sheet in sheets), strict=True)
    )
    labelled = pd.DataFrame({"y": values, "task": 0 if task is None else task.to_numpy()}).dropna()
    if is_word.sum() > len(labelled) / 2 or (labelled["y"] % 1 == 0).all():
        return False
    by_label = labelled.groupby("y")["task"]
    are_own = by_label.nunique().max() <= 2 and by_label.size().min() >= 3
    return not are_own and by_label.ngroups > (MANY_CLASSES if few_are_classes else 2)


def check_gaps(y: pd.Series, typed: pd.Series, remedy: str) -> None:
    gaps = typed[y.isna().to_numpy()]
    for word in filter(means_nothing, gaps.unique()):
        warn(
            f"The label {word!r}, at {places(gaps.index[gaps == word])}, is read as no label. If "
            f"it is a class, {remedy}."
        )
