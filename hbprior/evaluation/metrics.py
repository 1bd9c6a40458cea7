"""How well scores predicted labels, by the measures that suit each outcome."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from hbprior.families.amount import Amount
from hbprior.families.checks import expected_at, totals
from hbprior.families.classes import Classes
from hbprior.families.count import Count
from hbprior.families.duration import Duration
from hbprior.families.family import Family
from hbprior.families.measurement import Measurement
from hbprior.families.number import Number
from hbprior.families.successes import Successes
from hbprior.families.yes_no import YES_NO, YesNo

_KEYS = "model", "setting", "task", "n_labels", "n_tasks"


def metrics_in(table: pd.DataFrame) -> tuple[str, ...]:
    return tuple(
        column for column in table if column not in _KEYS and not column.endswith(("_low", "_high"))
    )


def metrics(
    scores: np.ndarray, y: np.ndarray, family: Family = YES_NO, weight: np.ndarray | None = None
) -> np.ndarray:
    """Along the last axis of rows, and averaged over the first. Rankings take no weights."""
    scorer = scorer_for(family)
    shares = 1 if weight is None else weight / weight.mean(axis=-1, keepdims=True)
    by_row = family.deviance(scores, y), scorer.errors(scores, y)
    means = ((shares * values).mean(axis=(0, -1)) for values in by_row)
    return np.stack([*means, *scorer.rankings(scores, y)], axis=-1)


@dataclass(frozen=True)
class Scorer:
    """The first of the `names` is the family's deviance, which `loss_meaning` explains."""

    family: Any
    names: ClassVar[tuple[str, ...]] = ("deviance", "absolute_error")
    loss_meaning: ClassVar[str] = "Deviance is 0 for perfect predictions."
    # Whether there are intervals for new labels, which these may fall inside.
    checks_intervals: ClassVar[bool] = True

    def errors(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The second metric, for each row."""
        return np.abs(expected_at(self.family, scores) - self.family.observed(y))

    def sizes(self, y: np.ndarray) -> np.ndarray:
        """What the `errors` are a percentage of."""
        return np.abs(self.family.observed(y))

    def totals(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's part in the predicted total, and in the real one."""
        return totals(self.family, scores, y)

    def scores_for(self, rough: np.ndarray) -> np.ndarray:
        """The link of positive predictions from a rule that knows no other bound."""
        return self.family.link(rough)

    def rankings(self, scores: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        """Any further metrics, along the last axis of rows and averaged over the first."""
        return []

    def calibration(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """Predictions to sort into bins, and two values for each that should agree in every bin."""
        return expected_at(self.family, scores), *totals(self.family, scores, y)

    def bin_edges(self, y: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Those of the calibration's bins."""
        return np.quantile(self.family.observed(y), shares)


@singledispatch
def scorer_for(family: Family) -> Scorer:
    return Scorer(family)


@scorer_for.register(Classes)
class ClassScorer(Scorer):
    names = "log_loss", "error", "auc"
    loss_meaning = "Log loss scores the probabilities: 0 is perfect, and 0.69 is a coin toss."
    checks_intervals = False

    def errors(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        is_best = scores == scores.max(axis=-1, keepdims=True)
        is_true = y[..., None] == np.arange(scores.shape[-1])
        return 1 - (is_best * is_true).sum(axis=-1) / is_best.sum(axis=-1)

    def sizes(self, y: np.ndarray) -> np.ndarray:
        return np.ones(len(y))

    def totals(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the last class, which of two is the yes."""
        probabilities, indicators = totals(self.family, scores, y)
        return probabilities[:, -1], indicators[:, -1]

    def scores_for(self, rough: np.ndarray) -> np.ndarray:
        return self.family.link(rough / rough.sum(axis=1, keepdims=True))

    def rankings(self, scores: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        probabilities, indicators = totals(self.family, scores, y)
        return [auc(np.moveaxis(probabilities, -1, 0), np.moveaxis(indicators, -1, 0))]

    def bin_edges(self, y: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return shares


@scorer_for.register(YesNo)
class YesNoScorer(ClassScorer):
    def errors(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.heaviside((1 - 2 * y) * scores, 0.5)

    def rankings(self, scores: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        return [auc(scores[None], y[None])]

    def calibration(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        return special.expit(scores), special.expit(scores), y


@scorer_for.register(Number)
@scorer_for.register(Measurement)
class NumberScorer(Scorer):
    names = "squared_error", "absolute_error"
    loss_meaning = "Squared error is 0 for perfect predictions, and counts large misses most."

    def calibration(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        return scores, scores, self.family.observed(y)


@scorer_for.register(Count)
class CountScorer(Scorer):
    loss_meaning = "Poisson deviance is 0 for perfect predictions, and forgives large counts more."


@scorer_for.register(Amount)
class AmountScorer(Scorer):
    loss_meaning = "Tweedie deviance is 0 for perfect predictions, and forgives large amounts more."


@scorer_for.register(Successes)
class SuccessScorer(Scorer):
    loss_meaning = "Binomial deviance is 0 for perfect predictions, and counts larger rows more."

    def scores_for(self, rough: np.ndarray) -> np.ndarray:
        return self.family.link(rough.clip(max=0.995))

    def calibration(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        return special.expit(scores), special.expit(scores), self.family.observed(y)


@scorer_for.register(Duration)
class DurationScorer(Scorer):
    loss_meaning = "The deviance is the censored log likelihood, measured from a perfect fit's."

    def errors(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Of the median. A censored row shows an error only if it outlasted that."""
        late = y[..., 0] - self.family.median_at(scores)
        return np.where(y[..., 1] > 0, np.abs(late), np.maximum(late, 0))

    def calibration(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        return self.family.median_at(scores), *totals(self.family, scores, y)


def auc(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Averaged over the first two axes: each class against the rest, and the episodes."""
    from scipy import stats  # which is slow to load, and not needed to predict

    n_yes, n_no = y.sum(axis=-1), (1 - y).sum(axis=-1)
    wins = (stats.rankdata(scores, axis=-1) * y).sum(axis=-1) - n_yes * (n_yes + 1) / 2
    ranked = np.count_nonzero(n_yes * n_no) or np.nan  # a test set of one class has no AUC
    return (wins / np.maximum(n_yes * n_no, 1)).sum(axis=(0, 1)) / ranked
