"""The labelling loop, with no interface: which row comes next, and what an answer does."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hbprior.estimators.decisions import Decisions, Step, Store
from hbprior.estimators.learner import Learner
from hbprior.estimators.progress import Progress, recall_reached
from hbprior.messages import InputError, counted, listing, logger, warn
from hbprior.model.prior import Prior
from hbprior.model.rows import Features
from hbprior.spelling import matching

_RECALL = 0.95
_MOST_DOUBTS = 10


@dataclass
class _Desk:
    """One person's steps to undo, of which a skip has no label, and the rows to show them first."""

    steps: list[Step]
    waiting: list[int] = field(default_factory=list)
    skipped: set[int] = field(default_factory=set)


class Labelling:
    """The loop for one or several people, each named by `who`. Calls must not overlap.

    It resumes from `store`, which other loops may share, and saves every change there at once.
    Only `open` rows are asked about, and `given` labels count but never change. `find` is the class
    to look for, if any, and `said` holds the descriptions and the prevalence.
    """

    def __init__(
        self,
        prior: Prior,
        X: Features,
        store: Store,
        *,
        is_open: np.ndarray,
        given: dict[int, Any],
        classes: list[Any],
        find: Any = None,
        said: tuple[Any, Any] = (None, None),
        seed: int = 0,
    ) -> None:
        self.classes, self.find = list(classes), find
        self._store, self._is_open, self._given = store, is_open, given
        self._learner = Learner(prior, X, is_open, said, seed)
        # Other records or another target make another search, whose run starts from nothing.
        records = pd.util.hash_pandas_object(pd.DataFrame(X), index=False).to_numpy().sum()
        self._search = f"{find} in {records}"
        self.unsaved: list[Callable[[Decisions], None]] = []
        self._fitted_to: Any = None
        with store.editing() as decisions:
            self._adopt(decisions)
        earlier = [step for step in decisions.history if step.row < len(is_open)]
        if find is not None and (others := len(self.labels) - len(self._run())):
            logger.info(
                "The test of whether to stop goes by the order of this search's own labels, so %s "
                "will only add to what is found.",
                counted(others, "earlier label"),
            )
        self._desks: dict[str, _Desk] = defaultdict(lambda: _Desk(earlier.copy()))

    @property
    def answers(self) -> dict[int, Any]:
        """The store may also hold other rows, from a loop over another file."""
        return {row: it for row, it in self.decisions.labels.items() if row < len(self._is_open)}

    @property
    def labels(self) -> dict[int, Any]:
        return self._given | self.answers

    def next_row(self, who: str) -> int | None:
        """A row that nobody else is looking at, for as long as there is one."""
        desk = self._desks[who]
        while not desk.waiting:
            is_left = self._unread()
            is_left[list(desk.skipped)] = False
            if not is_left.any():
                return None
            claimed = [row for row, _ in self.decisions.of_others(who).values()]
            is_free = is_left & ~np.isin(np.arange(len(is_left)), claimed)
            target = None if self.find is None else self.classes.index(self.find)
            row = self._learner.pick(is_free if is_free.any() else is_left, target)
            self._claim(who, row)
            if row not in self.labels and (who in self.decisions.claims or not is_free.any()):
                desk.waiting = [row]
        return desk.waiting[0]

    def answer(self, who: str, row: int, label: Any) -> None:
        """A label that is none of the classes, in any spelling, becomes a new one."""
        [label], desk = matching([label], self.classes), self._desks[who]
        if label not in self.classes and self._learner.prior.schema.classes:
            raise InputError(
                "The prior's classes are those of its old tasks, so none can be added."
            )
        step = Step(row, label, search=self._search)
        desk.steps.append(step)
        desk.waiting = [each for each in desk.waiting if each != row]
        seen = self.labels.get(row)
        self._change(lambda decisions: decisions.take(step))
        if (other := self.decisions.history[-1].before) not in (seen, label):
            warn(f"Someone else had just given row {row + 1} the label {other}. Undo restores it.")

    def skip(self, who: str, row: int) -> None:
        desk = self._desks[who]
        desk.steps.append(Step(row, None))
        desk.skipped.add(row)
        desk.waiting = [each for each in desk.waiting if each != row]

    def undo(self, who: str) -> None:
        """Past this person's own steps, it takes back those from before the loop was resumed."""
        if not (desk := self._desks[who]).steps:
            raise InputError("There is nothing to undo.")
        if (step := desk.steps.pop()).label is not None:
            self._change(lambda decisions: decisions.take_back(step))
        desk.skipped.discard(step.row)
        desk.waiting = [step.row, *(row for row in desk.waiting if row in self.labels)]
        self._claim(who, step.row)

    def review(self, who: str) -> int:
        """Show the doubted rows next, and return their number."""
        self._desks[who].waiting = (rows := self.doubted())
        return len(rows)

    def leave(self, who: str) -> None:
        self._claim(who, None)

    def doubted(self) -> list[int]:
        return [row for row in self._learner.doubted() if row not in self._given][:_MOST_DOUBTS]

    def accuracy(self) -> pd.Series | None:
        return self._learner.accuracy()

    def progress(self) -> Progress:
        labels = self.labels
        run = [labels.pop(row) for row in self._run()]
        is_found = np.array([it == self.find for it in (*labels.values(), *run)], dtype=bool)
        return recall_reached(is_found, int(self._unread().sum()), _RECALL, len(labels))

    def _run(self) -> list[int]:
        """The rows that this search drew, in order. A later correction does not move one."""
        own = (it for it in self.decisions.history if it.search == self._search)
        return [it.row for it in own if it.before is None and it.row < len(self._is_open)]

    def _unread(self) -> np.ndarray:
        is_unread = self._is_open.copy()
        is_unread[list(self.labels)] = False
        return is_unread

    def _claim(self, who: str, row: int | None) -> None:
        self._change(lambda decisions: decisions.claim(who, row))

    def _change(self, change: Callable[[Decisions], None]) -> None:
        """Make it on top of what others have saved. If saving fails, it waits for the next try."""
        self.unsaved.append(change)
        try:
            with self._store.editing() as decisions:
                decisions.add_classes(self.classes)
                for each in self.unsaved:
                    each(decisions)
            self.unsaved.clear()
        except (InputError, OSError) as error:
            change(decisions := self.decisions)
            warn(f"{error} Your answers are kept, and saving is tried again with each one.")
        self._adopt(decisions)

    def _adopt(self, decisions: Decisions) -> None:
        self.decisions = decisions
        labels = self.labels
        new = [it for it in dict.fromkeys(labels.values()) if it not in self.classes]
        if new and self._learner.prior.schema.classes:
            raise InputError(
                f"The labels {listing(new)} are not among the prior's: {listing(self.classes)}. "
                "Correct them, or leave those rows unlabelled."
            )
        self.classes = self.classes + new
        if (labels, self.classes) != self._fitted_to:
            self._learner.refit(labels, self.classes)
            self._fitted_to = labels, self.classes
