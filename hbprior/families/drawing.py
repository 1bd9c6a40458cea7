"""From draws of rows' scores to draws of their expected labels, and of labels still to come.

The scores' `centre` is (rows, scores, draws). Results have a column for each class, or else one.
"""

from collections.abc import Mapping
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from hbprior.families.duration import Duration
from hbprior.families.family import ClassFamily, Family, Scores
from hbprior.families.measurement import Measurement
from hbprior.families.noise import Noise
from hbprior.families.number import Number
from hbprior.families.proportional import Proportional
from hbprior.families.successes import Successes
from hbprior.messages import InputError


def usual_noise(family: Family) -> Noise | None:
    """That of a task with no labels, if each task has a noise of its own."""
    return Noise(family.variance, family.degrees_of_freedom) if isinstance(family, Number) else None


def label_parts_in(family: Family, X: Any, columns: Mapping[str, str]) -> np.ndarray:
    """The part of each row's label that is given, as a column: its trials or its standard error."""
    column, parts = next(iter(columns.values()), None), np.full((X.shape[0], 1), np.nan)
    if column in getattr(X, "columns", ()):
        parts[:, 0] = pd.to_numeric(X[column], errors="coerce").to_numpy(float, na_value=np.nan)
    if isinstance(family, Successes) and not ((parts >= 0) & (parts % 1 == 0)).all():
        raise InputError(
            f"Successes are drawn among trials. Give every row a whole number in {column!r}, or "
            "ask for their share: draws(of='mean')."
        )
    return parts


def label_size(family: Family, label_parts: np.ndarray) -> np.ndarray | float:
    """What turns each row's `mean_label` into the mean of what `draw_labels` gives."""
    return label_parts if isinstance(family, Successes) else 1.0


def predicts_the_mean(family: Family) -> bool:
    return not isinstance(family, Duration)


@singledispatch
def mean_label(family: Family, scores: Scores) -> np.ndarray:
    """For successes it is their share of the trials."""
    n_rows, n_scores, n_draws = scores.centre.shape
    offset, peak = (np.repeat(values, n_draws)[:, None] for values in (scores.offset, scores.peak))
    one_by_one = Scores(scores.centre.mT.reshape(-1, n_scores), offset=offset, peak=peak)
    return family.expected(one_by_one).reshape(n_rows, n_draws, -1).mT


@mean_label.register
def _(family: Number | Measurement, scores: Scores) -> np.ndarray:
    return scores.centre


@mean_label.register
def _(family: Proportional, scores: Scores) -> np.ndarray:
    return family.mean_at(scores, scores.noise.variance if scores.noise else family.variance)


@mean_label.register
def _(family: Duration, scores: Scores) -> np.ndarray:
    return family.mean_at(scores.centre)


@singledispatch
def draw_labels(
    family: Family, scores: Scores, label_parts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`label_parts` is from `label_parts_in`."""
    means = mean_label(family, scores)
    return family.draw(family.link(means.ravel())[:, 0], means.ravel(), rng).reshape(means.shape)


@draw_labels.register
def _(
    family: Number, scores: Scores, label_parts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    assert scores.noise
    drawn = rng.normal(scores.centre, np.sqrt(scores.noise.variance))
    return family.as_label(drawn) if isinstance(family, Proportional) else drawn


@draw_labels.register
def _(
    family: Measurement, scores: Scores, label_parts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A row with no standard error gets its true value."""
    return rng.normal(scores.centre, np.hypot(np.nan_to_num(label_parts), family.noise)[..., None])


@draw_labels.register
def _(
    family: Successes, scores: Scores, label_parts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    trials = np.repeat(label_parts, scores.centre.shape[2])
    drawn = family.draw(scores.centre.ravel(), np.column_stack([trials, trials]), rng)
    return drawn[:, 0].reshape(scores.centre.shape)


@draw_labels.register
def _(
    family: Duration, scores: Scores, label_parts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Nothing censors them."""
    return family.draw_times(scores.centre, rng)


@draw_labels.register
def _(
    family: ClassFamily, scores: Scores, label_parts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A 1 in the column of the class that is drawn."""
    ends = mean_label(family, scores).cumsum(axis=1)
    drawn = (rng.random(ends[:, :1].shape) >= ends[:, :-1]).sum(axis=1, keepdims=True)
    return drawn == np.arange(ends.shape[1])[:, None]
