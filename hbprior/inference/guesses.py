"""Another model's guesses at the labels, and how a fit leans on them."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from hbprior.matrices import Matrix
from hbprior.value import Value


@dataclass(frozen=True, eq=False)
class Guesses(Value):
    """The guesses on a pool, and a linear model of what the guesser would say without its slips.

    Attributes:
        codes: Each pool row's guess as a position among the classes, or -1 for none.
        first: For each pool row, the first with a guess that is the same document, or else itself.
        weights: The model's, with a column for each class's log probability.
        sample: The rows that the model was fitted on, in order.
        left_out: Its scores for each of those, without that row's own guess.
        gain: How much likelier it makes those guesses than their shares alone do, in nats.
        labelled: The pool's row behind each of a fit's labels. Later labels are on no such row.
    """

    codes: np.ndarray
    first: np.ndarray
    weights: np.ndarray
    sample: np.ndarray
    left_out: np.ndarray
    gain: float
    labelled: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))

    def with_labels_at(self, rows: np.ndarray) -> Self:
        return replace(self, labelled=self.first[rows])

    def of_labels(self, n_labels: int) -> np.ndarray:
        """The guess beside each label."""
        guessed = self.codes[self.labelled]
        return np.pad(guessed, (0, n_labels - len(guessed)), constant_values=-1)

    def scores_of_labels(self, rows: Matrix) -> np.ndarray:
        """For the labelled `rows`, as if they were new."""
        scores, seen = rows @ self.weights, np.isin(self.labelled, self.sample).nonzero()[0]
        scores[seen] = self.left_out[self.sample.searchsorted(self.labelled[seen])]
        return scores

    @property
    def shares(self) -> np.ndarray:
        counts = np.bincount(self.codes[self.codes >= 0], minlength=self.weights.shape[1]) + 0.5
        return counts / counts.sum()


@dataclass(frozen=True, eq=False)
class Lean(Value):
    """weights = `kept` · (the weights from the labels alone) + `weights`.

    Attributes:
        trust: The probability that the guesses help at all.
        unseen: The change in each labelled row's scores when its own guess is left out.
        confusion: P(guess | class), as (classes, guesses).
    """

    kept: float
    weights: np.ndarray
    trust: float
    unseen: np.ndarray
    confusion: np.ndarray

    def given(self, p: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        """The classes' probabilities `p`, once each row's own guess is known too."""
        joint = p * np.where(guesses[:, None] >= 0, self.confusion.T[guesses], 1)
        return joint / joint.sum(axis=1, keepdims=True)
