"""Copies of a labelled row are no further evidence, and nor is a large weight."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hbprior.features.derived import Derived
from hbprior.inference.labelled import Labelled
from hbprior.latent.layout import Layout
from hbprior.latent.prior import Prior
from hbprior.matrices import Matrix, as_dense, mostly_filled, side_by_side

_DECIMALS = 5  # vectors are kept in single precision
_COARSE = 0.1  # twins by chance, for each distinct row


class Copies(NamedTuple):
    """What the labels amount to. Each array has a value for each label.

    Attributes:
        case: Labels of one case are left out together.
        leaving: The weight that goes when the label is left out.
        once: Its weight when every case counts once at most.
        is_first: Whether it is no repeat of an earlier label.
    """

    case: np.ndarray
    leaving: np.ndarray
    once: np.ndarray
    is_first: np.ndarray

    def summed(self, values: np.ndarray) -> np.ndarray:
        """For each label, the total over its case."""
        totals = np.zeros_like(values)
        np.add.at(totals, self.case, values)
        return totals[self.case]


def copies_in(labelled: Labelled, layout: Layout) -> Copies:
    """Equal rows are one case, unless the columns are so coarse that rows are equal by chance."""
    rows, weight = with_keys(labelled), labelled.weight
    _, firsts, case = np.unique(fingerprints(rows), return_index=True, return_inverse=True)
    cell, _ = pd.MultiIndex.from_arrays([case, labelled.y]).factorize()
    n_earlier = pd.Series(cell).groupby(cell).cumcount().to_numpy()
    may_repeat = len(firsts) < len(case) or (weight > 1).any()
    if not (may_repeat and _is_coarse(rows[firsts], layout)):
        once = weight / np.maximum(np.bincount(case, weight), 1)[case]
        return Copies(case, weight, once, n_earlier == 0)

    # There, only a factor that all the counts share can show that the labels were repeated.
    totals = np.bincount(cell, weight)
    are_counts = np.allclose(totals, totals.round())
    leaving = np.gcd.reduce(totals.round().astype(int)) * (weight > 0.0) if are_counts else weight
    is_first = n_earlier % np.gcd.reduce(np.bincount(cell)) == 0
    return Copies(np.arange(len(case)), 1.0 * leaving, weight / np.maximum(leaving, 1), is_first)


def as_counted(labelled: Labelled, prior: Prior) -> Labelled:
    """If the prior asks: copies share one row's weight, and distinct rows average 1 at most."""
    if not prior.belief.counts_copies_once:
        return labelled
    _, case = np.unique(fingerprints(labelled.rows), return_inverse=True)
    n_copies = np.bincount(case, labelled.weight > 0)
    shared = labelled.weight / np.maximum(n_copies, 1)[case]
    mean = shared.sum() / max(np.count_nonzero(n_copies), 1)
    return replace(labelled, weight=shared / max(mean, 1))


def with_keys(labelled: Labelled) -> Matrix:
    """The rows, with their times and groups as further columns."""
    if not (index := labelled.index):
        return labelled.rows
    return side_by_side(labelled.rows, np.column_stack([index.times, *index.levels.values()]))


def fingerprints(rows: Matrix) -> np.ndarray:
    """A number for each encoded row, which only its copies share."""
    angles = np.arange(rows.shape[1])
    return (rows @ np.cos(angles) + 1j * (rows @ np.sin(angles))).round(_DECIMALS)


def _is_coarse(distinct: Matrix, layout: Layout) -> bool:
    """Whether a new row might well equal one of these, if its columns were independent."""
    is_input = mostly_filled(distinct)
    for term in layout.terms:
        if isinstance(term, Derived):
            is_input[layout.slices[term.name]] = False
    n_rows = twins = distinct.shape[0]
    for column in as_dense(distinct[:, is_input]).T:
        _, counts = np.unique(column.round(_DECIMALS), return_counts=True)
        twins *= np.sum((counts / n_rows) ** 2)
    return bool(twins >= _COARSE)
