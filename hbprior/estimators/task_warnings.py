"""What a fit warns of. Each trouble has one wording for a lone task, and one for many."""

import warnings

import numpy as np
import pandas as pd
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from hbprior.data.roles import ColumnRoles, roles_of
from hbprior.estimators.repeats import check_update
from hbprior.families.checks import CHECKED_LEVEL, is_inside
from hbprior.inference.fitted import Fitted
from hbprior.inference.labelled import Given
from hbprior.inference.many import ManyFitted
from hbprior.inference.predictive import Predictive
from hbprior.latent.prior import Prior
from hbprior.latent.rows import take
from hbprior.matrices import Matrix
from hbprior.messages import counted, listing, warn
from hbprior.summaries.tagged import Tagged
from hbprior.summaries.task_tables import is_alarming

_FORECASTS_CHECKED, _FEWEST_HELD, _BY_CHANCE = 500, 0.75, 0.001


def check_tags(tagged: Tagged) -> None:
    fits = tagged.fits.values()
    if len(blind := tagged.classes[[tag_fit.is_no_better_than_base_rate for tag_fit in fits]]):
        warn(
            f"So far this model is little or no better than the base rate for {listing(blind)}. "
            "Label more rows, or for text try a sentence encoder."
        )
    _check_convergence(np.concatenate([tag_fit.posterior.converged for tag_fit in fits]))


def check_fit(fitted: Fitted) -> None:
    if fitted.is_no_better_than_base_rate:
        warn(
            "So far this model is little or no better than the base rate: the labels follow "
            "nothing that it can see. Label more rows, or for text try a sentence encoder."
        )
    _check_convergence(fitted.posterior.converged)
    _check_conflict(fitted.posterior.conflict[fitted.posterior.contradicts_prior])


def check_roles(prior: Prior, stated: ColumnRoles) -> None:
    """Under a given prior, the columns have the roles that it learned."""
    learned_with = vars(roles_of(prior))
    is_stated = {
        role: columns is not None and np.size(columns) > 0 for role, columns in vars(stated).items()
    }
    if unused := [role for role in learned_with if is_stated[role] and not learned_with[role]]:
        warn(
            f"The prior makes no use of {listing(unused)}, and so neither does this model. Leave "
            "the prior out, and one is learned with these settings."
        )


def check_new_labels(many: ManyFitted, n_earlier: int) -> None:
    """The first `n_earlier` labels have been checked before."""
    _check_convergence(many.of_each_task(lambda posterior, _: posterior.converged), are_many=True)
    is_changed = np.bincount(many.owner[n_earlier:], minlength=len(many.names)) > 0
    chances = many.of_each_task(lambda posterior, _: posterior.conflict)
    is_odd = is_changed & is_alarming(chances, is_changed.sum())
    _check_conflict(chances[is_odd], many.names[is_odd])
    aside = is_changed * many.of_each_task(
        lambda posterior, n_labels: posterior.outliers(n_labels).sum(axis=1)
    )
    if aside.any():
        warn(
            f"{counted(aside.sum(), 'label')} far from what the others predict had to be set "
            f"aside, in {counted(int(np.count_nonzero(aside)), 'task')}: "
            f"{listing(many.names[aside > 0])}. Correct any that are slips."
        )
    if n_earlier:
        rows = np.flatnonzero(is_changed[many.owner])
        check_update(many.labelled.take(rows), int(np.sum(rows < n_earlier)), many.owner[rows])


def check_forecasts(
    before: Fitted | ManyFitted, given: Given, owner: np.ndarray | None = None
) -> None:
    """An update's labels are the only test of the intervals that the future itself sets."""
    if not roles_of(before.prior).time or before.family.has_classes or not given.has_label.any():
        return
    rows = np.flatnonzero(given.has_label)
    rows = rows[:: -(-len(rows) // _FORECASTS_CHECKED)]
    X = take(given.X, rows)

    def intervals(fit: Predictive, encoded: Matrix) -> np.ndarray:
        return fit.interval(encoded, CHECKED_LEVEL)

    if isinstance(before, ManyFitted):
        assert owner is not None
        ends = before.apply_accepted(intervals, X, owner[rows])
    else:
        ends = before.apply_accepted(intervals, X)
    held = int(is_inside(before.family, ends, given.y[rows]).sum())
    chance_of_so_few = special.bdtr(held, len(rows), CHECKED_LEVEL)
    if held < _FEWEST_HELD * len(rows) and chance_of_so_few < _BY_CHANCE:
        warn(
            f"Only {held / len(rows):.0%} of the new labels lay in their 90% forecast intervals. "
            "One shock to all the tasks can do that. If it recurs, the intervals are too narrow: "
            "learn the prior again, with the recent rows."
        )


def _check_convergence(converged: np.ndarray, are_many: bool = False) -> None:
    message = (
        "Some tasks' fits did not converge. Look for extreme values."
        if are_many
        else "The fit did not converge, so its weights may be off. Scale the columns, or give the "
        "prior smaller variances."
    )
    if not converged.all():
        warnings.warn(message, ConvergenceWarning, stacklevel=6 - are_many)


def _check_conflict(chances: np.ndarray, tasks: pd.Series | None = None) -> None:
    """`chances` are those of the tasks whose labels are alarming."""
    if len(chances) and tasks is not None:
        warn(
            f"The labels of {counted(len(tasks), 'task')} contradict the prior: {listing(tasks)}. "
            "Those fits lean on their own labels. Check for swapped labels, or other units."
        )
    elif len(chances):
        verdict = "contradict" if chances[0] >= 0.5 else "are somewhat unusual for"
        warn(
            f"These labels {verdict} the old tasks. They raise the chance that this task is "
            f"unlike them to {min(chances[0], 0.99):.0%}, and the fit leans that much on its own "
            "labels. Check that the labels are not swapped and that the columns mean what they did."
        )
