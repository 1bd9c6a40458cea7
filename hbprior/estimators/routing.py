"""Acting only when sure: the rows whose class the labels support at a given precision."""

from typing import Any

import numpy as np
from scipy import special

from hbprior.estimators.assessing import chances_of_being_right
from hbprior.estimators.novelty import Familiar
from hbprior.estimators.shift import pool_of
from hbprior.inference.fitted import Fitted
from hbprior.inference.left_out import left_out
from hbprior.inference.predictive import Fit, Predictive
from hbprior.matrices import Matrix
from hbprior.messages import InputError, counted, warn

CONFIDENCE = 0.9
_FEWEST_ROUTED = 0.1  # of the pool: the labels say too little about any smaller part
_MORE_LABELS = 1.25, 1.5, 2, 3, 5, 10
_FALSE_ALARMS = 1e-3
_MANY = 1.5  # times the share of the pool itself that is unlike the rest


class Router:
    """The threshold comes from the fit alone, so no row's fate depends on the rest of its batch."""

    def __init__(self, fit: Fit, precision: float) -> None:
        if not (isinstance(fit, Fitted) and fit.family.has_classes):
            raise InputError(
                "Routing is for a model of one task, with one class a row. For tags, or for two "
                "classes, set a threshold on the probabilities (--threshold)."
            )
        if not 0 < precision < 1:
            raise InputError(
                f"precision is {precision}. Give a share between 0 and 1, such as 0.9."
            )
        self._fit, self._precision, self._familiar = fit, precision, Familiar(fit)
        self._n_rows = self._n_unlike = 0
        if len(fit.labelled.y):
            self._held_out, pool = left_out(fit), pool_of(fit)
            distinct = self._held_out[fit.copies.is_first]
            self._typical = distinct if pool is None else fit.expected(pool)
        self.threshold = self._threshold(1) if len(fit.labelled.y) else np.inf

    def _threshold(self, times: float) -> float:
        """The lowest that `times` as many labels like these would support.

        The labels above it must themselves reach the precision, each when left out. So must the
        pool's rows above it, with `CONFIDENCE`, once the labels have recalibrated the model.
        """
        held_out, labelled = self._held_out, self._fit.labelled
        weight = times * self._fit.copies.once
        sureness, chances = chances_of_being_right(held_out, labelled.y, weight, self._typical)
        routed = np.arange(1, len(sureness) + 1)
        lowest = np.quantile(chances.cumsum(axis=1) / routed, 1 - CONFIDENCE, axis=0)
        is_above = held_out.max(axis=1) >= sureness[:, None]
        tried, right = is_above @ weight, is_above @ (weight * (held_out.argmax(1) == labelled.y))
        is_supported = (lowest >= self._precision) & (routed >= _FEWEST_ROUTED * len(routed))
        is_supported &= tried >= _fewest_labels(self._precision)
        is_supported &= right >= self._precision * tried
        return 0.0 if is_supported[-1] else float(sureness[is_supported].min(initial=np.inf))

    def route(self, X: Any) -> np.ndarray:
        """Each row's class, or None."""
        chosen = self._fit.apply(self.choose, X)
        return np.append(self._fit.classes.astype(object), [None])[chosen]

    def choose(self, fit: Predictive, rows: Matrix) -> np.ndarray:
        """For encoded rows: each one's position among the classes, or -1."""
        p, is_unlike = fit.expected(rows), self._familiar.is_unlike(rows)
        self._n_rows, self._n_unlike = self._n_rows + len(p), self._n_unlike + is_unlike.sum()
        return np.where(is_unlike | (p.max(axis=1) < self.threshold), -1, p.argmax(axis=1))

    def announce(self) -> None:
        """Warn of what held back the rows so far."""
        if np.isinf(self.threshold):
            warn(
                f"The labels do not support a precision of {self._precision:g}, so no row is "
                f"routed. {self._labels_needed()}, or ask for less."
            )
        chance = special.bdtrc(self._n_unlike - 1, self._n_rows, _MANY * self._familiar.tail)
        if self._n_unlike and chance < _FALSE_ALARMS:
            warn(
                f"{self._n_unlike:,} of {counted(self._n_rows, 'row')} are unlike those that the "
                "model was fitted on, and are not routed. They may be of a new class: label some, "
                "and fit again with them."
            )

    def _labels_needed(self) -> str:
        n_labels, fewest = round(self._fit.copies.once.sum()), _fewest_labels(self._precision)
        enough = (more for more in _MORE_LABELS if n_labels and self._threshold(more) < np.inf)
        if times := next(enough, None):
            return f"Add about {counted(int(np.ceil((times - 1) * n_labels)), 'more label')}"
        # More labels like these would only confirm it, so the model itself has to improve.
        return f"Add at least {counted(max(n_labels, fewest - n_labels), 'more label')}"


def _fewest_labels(precision: float) -> int:
    """With fewer, even all of them being right would not show that precision."""
    return int(np.ceil(np.log(1 - CONFIDENCE) / np.log(precision)))
