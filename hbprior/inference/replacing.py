"""A period that is sent again: a fit gives up the rows that it held for the same task and time."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from hbprior.inference.labelled import Given, Labelled, times_of
from hbprior.inference.many import ManyFitted
from hbprior.latent.prior import Prior
from hbprior.messages import InputError, counted, logger

OneTask = TypeVar("OneTask", bound=Any)  # a fit of one label, or of tags


def tasks_without_resent(many: ManyFitted, given: Given, owner: np.ndarray) -> ManyFitted:
    """Not yet solved again. Every task that loses a row is about to gain one."""
    is_kept = ~_is_resent(many.prior, many.labelled, many.owner, given, owner[given.has_label])
    return replace(many, labelled=many.labelled.take(is_kept), owner=many.owner[is_kept])


def without_resent(fit: OneTask, given: Given) -> OneTask:
    """Not yet solved again. Those rows now have no label, so that the others keep their places."""
    is_kept = ~_is_resent(fit.prior, fit.labelled, 0, given, 0)
    has_label = np.ones(len(is_kept), bool) if fit.has_label is None else fit.has_label.copy()
    has_label[np.flatnonzero(has_label)] = is_kept
    hints = fit.hints
    if guesses := getattr(hints, "guesses", None):
        beside_labels = guesses.labelled[is_kept[: len(guesses.labelled)]]
        hints = replace(hints, guesses=replace(guesses, labelled=beside_labels))
    return replace(fit, labelled=fit.labelled.take(is_kept), has_label=has_label, hints=hints)


def _is_resent(
    prior: Prior, held: Labelled, held_task: Any, given: Given, given_task: Any
) -> np.ndarray:
    """For each held row. A given row without a label replaces nothing."""
    _check_has_time(prior)
    if not (len(held.y) and given.has_label.any()):
        return np.zeros(len(held.y), bool)
    if held.times is not None:
        old = _keys(held_task, held.times)
        new = _keys(given_task, times_of(prior, given.labelled_rows))
    else:
        old, new = _rounded_keys(prior, held, held_task, given, given_task)
    is_resent = old.isin(new)
    logger.info("The update replaces %s.", counted(int(is_resent.sum()), "row"))
    return is_resent


def _check_has_time(prior: Prior) -> None:
    if not getattr(prior.layout.reader, "time", None):
        raise InputError(
            "replace (--replace) finds rows by their task and time, and this model has no time. "
            "Leave it out, or fit again on the corrected rows."
        )


def _rounded_keys(
    prior: Prior, held: Labelled, held_task: Any, given: Given, given_task: Any
) -> tuple[pd.MultiIndex, pd.MultiIndex]:
    """A version 2 model kept only rounded times, and one of those may stand for several."""
    index = prior.index_of(given.labelled_rows)
    assert held.index and index
    old, new = _keys(held_task, held.index.times), _keys(given_task, index.times)
    if (old.value_counts() - new.value_counts() > 0).any():
        raise InputError(
            "This model is from an earlier release, which rounded its rows' times, and the update "
            "would replace more rows than it brings. Fit the model again on the corrected rows."
        )
    return old, new


def _keys(task: Any, times: Any) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays(np.broadcast_arrays(task, times))
