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
from hbprior.families.wording import require_classes
from hbprior.inference.fitted import Fitted
from hbprior.inference.labelled import Labelled
from hbprior.latent.blocks import Index
from hbprior.latent.rows import take
from hbprior.matrices import Matrix
from hbprior.messages import InputError, counted
from hbprior.summaries.summary import Summarised, Summary

SIGNIFICANCE = 0.05
_NEXT, _FUTURES, _ROWS = 10, 8, 1000
_SMALL_GAIN = 0.01  # in log loss


@dataclass(frozen=True, repr=False)
class Progress(Summarised):
    """Whether to go on labelling, as `progress` returns it.

    Attributes:
        stop: Whether to stop. In a search it allows for being asked after every label, so it needs
            a `p_value` well below 0.05.
        verdict: The same in words, with the figures behind it.
        gain: To learn, the fall in log loss that ten more labels should bring.
        accuracy_gain: To learn, the rise in accuracy that they should bring.
        p_value: To find, Callaghan and Müller-Hansen's p for the claim that the recall has not
            been reached.

    Examples:
        >>> import numpy as np, hbprior
        >>> X = np.linspace(3, -3, 100)[:, None]
        >>> model = hbprior.PriorClassifier().fit(X[:99], X[:99, 0] > 2)
        >>> found = hbprior.progress(model, X[99:], goal="find")
        >>> found.stop, round(found.p_value, 3)
        (True, 0.012)
    """

    stop: bool
    verdict: str
    gain: float | None = None
    accuracy_gain: float | None = None
    p_value: float | None = None

    def summary(self) -> Summary:
        facts = {name: value for name, value in vars(self).items() if value is not None}
        verdict = facts.pop("verdict")
        return Summary(verdict, facts)


def progress(
    model: Any,
    X: Any,
    *,
    goal: str = LEARN,
    recall: float = 0.95,
    target: Any = None,
    random_state: int | None = 0,
) -> Progress:
    """Say whether to go on labelling.

    Args:
        model: A fitted classifier, or a `Prior`. To find, its labels must have been given in the
            order in which they were made, and chosen by `suggest` or at random.
        X: The rows still to be read. Documents that the model has labels for are ignored.
        goal: To "learn", it forecasts whether the ten rows that `suggest` picks would still help.
            To "find", it tests that `recall` has been reached, and may be asked after every label.
        recall: The share of the class `target` that must be found.
        target: The class to find, by default `classes_[1]`.
        random_state: The seed of the forecast.

    Returns:
        A `Progress`, whose `stop` is the answer and whose `verdict` gives the reason.

    Examples:
        >>> import numpy as np, hbprior
        >>> X = np.linspace(3, -3, 100)[:, None]
        >>> model = hbprior.PriorClassifier().fit(X[:60], X[:60, 0] > 2)
        >>> hbprior.progress(model, X[60:], goal="find").verdict
        'Found 17 in 60 labels, with 40 unread. Go on: that may not be 95% of them.'
    """
    fit, X = current_fit(model, X)
    if not isinstance(fit, Fitted):
        raise InputError("progress is for one class a row. For tags, watch assess narrow.")
    require_classes(fit.family, "progress is for classes, so watch predict_interval narrow.")
    position, X = target_of(fit, goal, target), fit.prior.layout.accept(X)
    if position is not None:
        left = int((~is_labelled(fit, X)).sum())
        return recall_reached(fit.labelled.y == position, left, recall)
    rng = np.random.default_rng(random_state)
    X = take(X, rng.permutation(X.shape[0])[:_ROWS])
    return likely_gain(fit, fit.prior.layout.encode(X), fit.prior.index_of(X), rng)


def recall_reached(is_found: np.ndarray, left: int, recall: float, unordered: int = 0) -> Progress:
    """The test of Callaghan and Müller-Hansen (2020). The first `unordered` labels are no draws.

    Each run of the latest labels is taken as drawn from an urn of the rows then unread, with just
    enough relevant ones in it to miss the recall. Ranking only makes a dry run less likely.
    """
    if not 0 < recall <= 1:
        raise InputError(f"recall is {recall}. Give a share above 0 and at most 1, such as 0.95.")
    n_found, latest = is_found.sum(), is_found[unordered:][::-1]
    missed = np.floor(n_found / recall + 1e-9) + 1 - n_found
    # For each number of hits, the longest run has the smallest p.
    drawn = np.append(np.flatnonzero(latest), len(latest))
    hits = np.arange(len(drawn))
    p = stats.hypergeom.cdf(hits, left + drawn, hits + missed, drawn) if missed <= left else 0.0
    # The least p over all runs and all looks is small too often, and the more so the more rows
    # may be missed. This level holds the whole search to SIGNIFICANCE in simulations.
    stop = bool((p_value := float(np.min(p))) < SIGNIFICANCE / (1 + missed))
    counts = f"Found {n_found:,} in {counted(len(is_found), 'label')}, with {left:,} unread."
    verdict = "You can stop: that is very likely" if stop else "Go on: that may not be"
    return Progress(stop, f"{counts} {verdict} {recall:.0%} of them.", p_value=p_value)


def likely_gain(
    fit: Fitted, rows: Matrix, index: Index | None, rng: np.random.Generator
) -> Progress:
    """Labels are drawn as the model expects them. How far it then moves is what it has to learn."""
    from hbprior.inference.cavity import ready_to_refit
    from hbprior.inference.hinted import fit_with_hints

    if rows.shape[0] == 0:
        return Progress(True, "No row is left to label.", 0.0, 0.0)
    picks = most_telling(fit, rows, index, min(_NEXT, rows.shape[0]))
    now, picked = fit.at(index).expected(rows), index and index.take(np.array(picks))
    prior, futures = ready_to_refit(fit).given_prior, []
    for _ in range(_FUTURES):
        labels = rng.multinomial(1, now[picks] / now[picks].sum(1, keepdims=True)).argmax(axis=1)
        more = fit.labelled + Labelled.of(rows[picks], labels, picked)
        refit = fit_with_hints(prior, more, fit.family, fit.hints)
        futures.append(refit.at(index).expected(rows))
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
