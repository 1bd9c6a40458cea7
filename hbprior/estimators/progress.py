"""Whether to go on labelling."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from hbprior.estimators.suggest import (
    LEARN,
    current_fit,
    is_labelled,
    most_telling,
    target_of,
)
from hbprior.messages import InputError, counted
from hbprior.model.fitted import Fitted, Labelled
from hbprior.model.matrices import Matrix
from hbprior.model.rows import take
from hbprior.model.summary import Summarised, Summary

SIGNIFICANCE = 0.05
_NEXT, _FUTURES, _ROWS = 10, 8, 1000
_SMALL_GAIN = 0.01  # in log loss


@dataclass(frozen=True, repr=False)
class Progress(Summarised):
    """For learning, the `gain` in log loss and in accuracy that ten more labels should bring. For
    finding, the `p_value` of the claim that the recall has not been reached.
    """

    stop: bool
    verdict: str
    gain: float | None = None
    accuracy_gain: float | None = None
    p_value: float | None = None

    def summary(self) -> Summary:
        facts = {name: it for name, it in vars(self).items() if name != "verdict"}
        return Summary(self.verdict, {name: it for name, it in facts.items() if it is not None})


def progress(
    model: Any,
    X: Any,
    *,
    goal: str = LEARN,
    recall: float = 0.95,
    target: Any = None,
    random_state: int | None = 0,
) -> Progress:
    """Whether to go on labelling the rows of X. Documents that it has labels for are ignored.

    To "learn", that is whether the ten rows that `suggest` picks would still help. To "find", it
    is a test that `recall` of the class `target` has been found, for which the labels must have
    been given in the order in which they were made.
    """
    fit, X = current_fit(model, X)
    if fit.family.outcome != "classes":
        raise InputError("progress is for classes. For a number, watch predict_interval narrow.")
    position, X = target_of(fit, goal, target), fit.prior.layout.accept(X)
    if position is not None:
        left = int((~is_labelled(fit, X)).sum())
        return recall_reached(fit.labelled.y == position, left, recall)
    rng = np.random.default_rng(random_state)
    rows = fit.prior.layout.encode(take(X, rng.permutation(X.shape[0])[:_ROWS]))
    return likely_gain(fit, rows, rng)


def recall_reached(is_found: np.ndarray, left: int, recall: float) -> Progress:
    """The test of Callaghan and Müller-Hansen (2020).

    Each run of the latest labels is taken as drawn from an urn of the rows then unread, with just
    enough relevant ones in it to miss the recall. Ranking only makes a dry run less likely.
    """
    if not 0 < recall <= 1:
        raise InputError(f"recall is {recall}. Give a share above 0 and at most 1, such as 0.95.")
    found, drawn, hits = is_found.sum(), np.arange(len(is_found)) + 1, is_found[::-1].cumsum()
    missed = np.floor(found / recall + 1e-9) + 1 - found
    p = stats.hypergeom.cdf(hits, left + drawn, hits + missed, drawn) if missed <= left else 0.0
    stop = (p_value := float(np.min(p, initial=1))) < SIGNIFICANCE
    counts = f"Found {found:,} in {counted(len(is_found), 'label')}, with {left:,} unread."
    verdict = "You can stop: that is very likely" if stop else "Go on: that may not be"
    return Progress(stop, f"{counts} {verdict} {recall:.0%} of them.", p_value=p_value)


def likely_gain(fit: Fitted, rows: Matrix, rng: np.random.Generator) -> Progress:
    """Labels are drawn as the model expects them. How far it then moves is what it has to learn."""
    from hbprior.solve.hinted import fit_with_hints

    if rows.shape[0] == 0:
        return Progress(True, "No row is left to label.", 0.0, 0.0)
    picks, now = most_telling(fit, rows, min(_NEXT, rows.shape[0])), fit.expected(rows)
    futures = []
    for _ in range(_FUTURES):
        labels = rng.multinomial(1, now[picks] / now[picks].sum(1, keepdims=True)).argmax(axis=1)
        more = fit.labelled + Labelled.of(rows[picks], labels)
        futures.append(fit_with_hints(fit.prior, more, fit.family, fit.hints).expected(rows))
    later = np.array(futures)
    # A move that every future shares comes from the count of labels, and is nothing learned.
    mean = later.mean(axis=0)
    gain = float(special.rel_entr(later, mean).sum(axis=2).mean())
    in_accuracy = float(later.max(axis=2).mean() - mean.max(axis=1).mean())
    stop = gain < _SMALL_GAIN and len(fit.labelled.y) >= 2 * _NEXT
    verdict = (
        f"Ten more labels should lower log loss by about {gain:.3f}, and raise accuracy by about "
        f"{100 * in_accuracy:.1f} points. {'You can stop' if stop else 'Go on'}."
    )
    return Progress(stop, verdict, gain, in_accuracy)
