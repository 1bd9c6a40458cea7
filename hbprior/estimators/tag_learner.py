"""The model behind the labelling loop when a row may have several tags."""

from typing import Any

import numpy as np

from hbprior.data.tags import split_tags
from hbprior.estimators.learner import Learner
from hbprior.estimators.tagging import hints_for_tag
from hbprior.inference.fitted import NO_HINTS, Hints
from hbprior.spelling import matching


class TagLearner(Learner):
    """The tags take turns to choose rows, so that a refit costs the same however many they are."""

    _turn = 0

    def _task(self, labels: dict[int, Any], classes: list[Any]) -> tuple[np.ndarray, tuple, Hints]:
        if not classes:
            return np.zeros(len(labels), dtype=int), (False, True), NO_HINTS
        tag, self._turn = classes[self._turn % len(classes)], self._turn + 1
        has_it = {it: tag in matching(split_tags(it), classes) for it in {*labels.values()}}
        y = np.array([*map(has_it.get, labels.values())], dtype=int)
        return y, (False, True), hints_for_tag(self.prior.layout, tag, *self._said)

    def _recent(self) -> None:
        """One tag's fit describes nothing of the others."""
