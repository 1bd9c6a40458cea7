"""Telling an update that repeats a model's rows from new rows that happen to equal them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from hbprior.inference.copies import with_keys
from hbprior.inference.labelled import Labelled
from hbprior.matrices import as_dense
from hbprior.messages import counted, warn

_FALSE_ALARMS = 1e-3
_FEWEST_TO_TELL, _SAMPLED = 5, 50


def check_update(labelled: Labelled, n_held: int, task: Any = 0) -> None:
    """The model held the first `n_held` rows, and the update brought the others."""
    labelled = replace(labelled, rows=with_keys(labelled))
    digest = labelled.rows @ np.cos(np.arange(labelled.rows.shape[1]))
    y = pd.util.hash_pandas_object(pd.DataFrame(labelled.y), index=False)
    table = pd.DataFrame({"task": task, "features": digest.round(9), "y": y})
    rows = pd.MultiIndex.from_frame(table)
    held, new = rows[:n_held], rows[n_held:]
    if not (n_repeats := int(new.isin(held).sum())):
        return
    is_the_last_again = len(new) >= 2 * _FEWEST_TO_TELL and new.equals(held[-len(new) :])
    if is_the_last_again or _beats_chance(held, new, _is_fine_grained(labelled, n_held)):
        again = "" if labelled.times is None else ", or say replace=True (--replace)"
        warn(
            f"The update repeats {counted(n_repeats, 'row')} that the model holds, out of "
            f"{len(new):,}. Those now count twice. Give an update only the new rows{again}."
        )


def _is_fine_grained(labelled: Labelled, n_held: int) -> bool:
    """Whether some column hardly ever has one value twice, so that equal rows are no accident."""
    sample = np.sort(as_dense(labelled.rows[: min(n_held, _SAMPLED)]), axis=0)
    return len(sample) >= _FEWEST_TO_TELL and (np.diff(sample, axis=0) > 0).mean(0).max() >= 0.9


def _beats_chance(held: pd.MultiIndex, new: pd.MultiIndex, is_fine_grained: bool) -> bool:
    """By Good–Turing, a fresh row equals a held one as often as a held row equals another.

    Coarse rows may match even if none has yet. A design that is run again repeats its features,
    but not all of their labels.
    """
    n_repeats, n_twins = new.isin(held).sum(), held.duplicated(keep=False).sum()
    if not is_fine_grained:
        if n_repeats < 0.95 * new.droplevel("y").isin(held.droplevel("y")).sum():
            return False
        n_twins += 0.5
    return bdtrc(n_repeats - 1, len(new), n_twins / (len(held) + 1)) < _FALSE_ALARMS
