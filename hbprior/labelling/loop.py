"""The labelling loop, with no interface: which row comes next, and what an answer does."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from hbprior.data.labels import Coded
from hbprior.data.tags import join_tags, split_tags, tags_named
from hbprior.estimators.progress import Progress, recall_reached
from hbprior.labelling.decisions import Decisions, Step, Store, standing
from hbprior.labelling.learner import Learner, TagLearner
from hbprior.labelling.works import Works, members
from hbprior.latent.prior import Prior
from hbprior.latent.rows import Features
from hbprior.messages import InputError, counted, listing, logger, warn
from hbprior.spelling import matching

RECALL = 0.95
_MOST_DOUBTS = 10
_NO_WORKS = Works()


@dataclass
class _Desk:
    """One person's steps to undo, of which a skip has no label, and the rows to show them first.

    `asked` holds the rows that came to them from the queue, with nobody else's answer showing.
    """

    who: str
    steps: list[Step]
    waiting: list[int] = field(default_factory=list)
    skipped: set[int] = field(default_factory=set)
    asked: set[int] = field(default_factory=set)


class Labelling:
    """The loop for one or several people, each at a `seat`.

    It resumes from `store`, which other loops may share, and saves every change there at once.
    Only `open` rows are asked about, and one row of each of `works`. `given` labels count but never
    change. `find` is the class to look for, if any, `said` holds the descriptions and the
    prevalence, and `double` is the share of rows that two people answer. `guesses` are another
    model's, for each row. With `tags`, a label is any number of the classes, as in "a;b".

    Calls must not overlap, except for the slow ones: `look_ahead`, `doubted` and the `learner`'s.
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
        works: Works = _NO_WORKS,
        double: float | None = None,
        guesses: Coded | None = None,
        tags: bool = False,
    ) -> None:
        self.classes, self.find, self.given, self.tags = list(classes), find, given, tags
        self._store, self._is_open, self._works = store, is_open, works
        self.learner = (TagLearner if tags else Learner)(prior, X, is_open, said, seed, guesses)
        # Other records or another target make another search, whose run starts from nothing.
        records = pd.util.hash_pandas_object(pd.DataFrame(X), index=False).to_numpy().sum()
        self._search = f"{find} in {records}"
        self._lots = np.random.default_rng(0).random(len(is_open))
        self.unsaved: list[Callable[[Decisions], None]] = []
        with store.editing() as decisions:
            decisions.double = decisions.double if double is None else double
            decisions.are_tags = tags
            self._adopt(decisions)
        if find is not None and (others := len(self.labels) - len(self._run())):
            logger.info(
                "The test of whether to stop goes by the order of this search's own labels, so %s "
                "will only add to what is found.",
                counted(others, "earlier label"),
            )
        self._unsigned = [it for it in decisions.history if it.row in self.steps and not it.who]
        self._desks: dict[str, _Desk] = {}

    def sit(self, seat: str, who: str) -> None:
        """Answers from this seat are `who`'s, who may undo their own and any with no name."""
        if seat not in self._desks or self._desks[seat].who != who:
            own = [it for it in self.decisions.history if who and it.who == who]
            self._desks[seat] = _Desk(
                who, self._unsigned + [it for it in own if it.row in self.steps]
            )

    def _desk(self, seat: str) -> _Desk:
        if seat not in self._desks:
            self.sit(seat, "")
        return self._desks[seat]

    def next_row(self, seat: str) -> int | None:
        """A row that nobody else is looking at, for as long as there is one."""
        desk = self._desk(seat)
        while not desk.waiting:
            claimed = [row for row, _ in self.decisions.of_others(seat).values()]
            seconds = [it for it in self.awaiting(desk.who) if it not in (*claimed, *desk.skipped)]
            is_left = self.is_unread.copy()
            is_left[list(desk.skipped)] = False
            if not seconds and not is_left.any():
                return None
            is_free = is_left.copy()
            is_free[[row for row in claimed if row < len(is_free)]] = False
            is_shared = not seconds and not is_free.any()
            row = (
                seconds[0]
                if seconds
                else self.learner.pick(is_left if is_shared else is_free, self._target)
            )
            self._claim(seat, row)
            is_wanted = self.is_unread[row] or row in self.awaiting(desk.who)
            if is_wanted and (is_shared or seat in self.decisions.claims):
                desk.waiting = [row]
                desk.asked.add(row)
        return desk.waiting[0]

    def look_ahead(self) -> None:
        """Refit and rank while someone reads, so that their next row is there at once."""
        is_left, claims = self.is_unread.copy(), [*self.decisions.claims.values()]
        shown = [row for row, _ in claims if row < len(is_left) and is_left[row]]
        is_left[shown] = False
        if is_left.any():
            self.learner.plan(is_left, self._target, shown)

    @property
    def _target(self) -> int | None:
        return None if self.find is None else self.classes.index(self.find)

    def answer(self, seat: str, row: int, label: Any, note: str = "") -> None:
        """A label that is none of the classes, in any spelling, becomes a new one."""
        names, desk = self.classes_in(label), self._desk(seat)
        label = join_tags(names) if self.tags else names[0]
        if label not in self.classes and self.learner.prior.schema.classes:
            raise InputError(
                "The prior's classes are those of its old tasks, so none can be added."
            )
        if row in self.given:
            raise InputError("That row has its label in the input, so change it there.")
        desk.waiting = [each for each in desk.waiting if each != row]
        row, when = self.copies.get(row, row), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        step = Step(row, label, None, self._search, desk.who, when, note, self._is_blind(seat, row))
        desk.steps.append(step)
        desk.asked.discard(row)
        seen = self.labels.get(row)
        self._change(lambda decisions: decisions.take(step))
        if not step.is_blind and (other := self.decisions.history[-1].before) not in (seen, label):
            warn(f"Someone else had just given row {row + 1} the label {other}. Undo restores it.")

    def classes_in(self, label: Any) -> list[Any]:
        return matching(split_tags(label) if self.tags else [label], self.classes)

    def counts(self) -> Counter[Any]:
        """How many rows have each class."""
        counts = Counter(self.labels.values())
        if not self.tags:
            return counts
        return sum((Counter(self.classes_in(it) * n) for it, n in counts.items()), Counter())

    def _is_blind(self, seat: str, row: int) -> bool:
        """Whether an answer here would stand beside other people's, and not overrule them."""
        desk = self._desk(seat)
        is_own = all(it.who == desk.who and it.is_blind for it in self.steps.get(row, []))
        return bool(desk.who) and (is_own or row in self.hidden_from(seat))

    def hidden_from(self, seat: str) -> set[int]:
        """The rows that this person may yet answer blind, so others' answers must not be shown."""
        desk = self._desk(seat)
        is_theirs = {
            row for row in desk.asked if any(it.who != desk.who for it in self.standing(row))
        }
        return {*is_theirs, *self.awaiting(desk.who)} if desk.who else set()

    def skip(self, seat: str, row: int) -> None:
        desk = self._desk(seat)
        desk.steps.append(Step(row, None, is_blind=row in desk.asked))
        desk.skipped.add(row)
        desk.waiting = [each for each in desk.waiting if each != row]

    def undo(self, seat: str) -> None:
        """Past this person's own steps, it takes back those from before the loop was resumed."""
        if not (desk := self._desk(seat)).steps:
            raise InputError("There is nothing to undo.")
        if (step := desk.steps.pop()).label is not None:
            self._change(lambda decisions: decisions.take_back(step))
        desk.skipped.discard(step.row)
        row = self.copies.get(step.row, step.row)
        desk.asked |= {row} if step.is_blind else set()
        desk.waiting = [row, *(it for it in desk.waiting if it in self.steps and it != row)]
        self._claim(seat, row)

    def review(self, seat: str, rows: list[int]) -> None:
        """Show these rows next, with the answers that they have."""
        desk = self._desk(seat)
        desk.waiting = [*rows, *(row for row in desk.waiting if row in desk.asked - {*rows})]
        desk.asked -= {*rows} & {*self.steps}

    def split(self, row: int) -> None:
        """Take a copy for a work of its own, which is then asked about."""
        if row not in self.copies:
            raise InputError("That record is not counted as a duplicate.")
        self._change(lambda decisions: decisions.apart.append(row))

    def adopt_answers(self, who: str, labels: dict[int, Any]) -> None:
        """Another tool's answers, for the works that have none yet."""
        firsts = {self.copies.get(row, row): it for row, it in labels.items()}
        steps = [Step(row, it, who=who) for row, it in firsts.items() if self.is_unread[row]]

        def take_all(decisions: Decisions) -> None:
            decisions.history += steps
            decisions.labels |= {step.row: step.label for step in steps}

        if steps:
            logger.info("Took over %s from %s.", counted(len(steps), "decision"), who)
            self._change(take_all)

    def save(self) -> None:
        """Try again what is unsaved, and take in what other loops have saved."""
        self._change(lambda decisions: None)

    def leave(self, seat: str) -> None:
        self._claim(seat, None)

    def copies_of(self, row: int) -> list[int]:
        return members(self.copies, [row]).get(row, [])

    def awaiting(self, who: str | None = None) -> list[int]:
        """The rows that are due a second answer, which `who` could give."""
        if not self.decisions.double or who == "":
            return []
        chosen = (it for it in self.steps.items() if self._lots[it[0]] < self.decisions.double)
        return [
            row
            for row, steps in chosen
            if steps[0].who != who and all(it.is_blind and it.who == steps[0].who for it in steps)
        ]

    def conflicts(self) -> list[int]:
        """These have no label until someone settles them."""
        return [row for row in self.steps if row not in self.labels]

    def standing(self, row: int) -> list[Step]:
        return standing(self.steps.get(row, []))

    def doubted(self) -> list[int]:
        return [row for row in self.learner.doubted() if row not in self.given][:_MOST_DOUBTS]

    def is_found(self) -> tuple[np.ndarray, int]:
        """For each label in order, and how many at the start were not drawn by this search."""
        labels = self.labels.copy()
        run = [labels.pop(row) for row in self._run()]
        return np.array([it == self.find for it in (*labels.values(), *run)], bool), len(labels)

    def progress(self) -> Progress:
        """Of a search. A conflict may hide a find, so it counts as unread and forbids a stop."""
        (is_found, unordered), conflicts = self.is_found(), len(self.conflicts())
        found = recall_reached(is_found, int(self.is_unread.sum()) + conflicts, RECALL, unordered)
        if found.stop and conflicts:
            verdict = f"Settle {counted(conflicts, 'conflict')} before you stop."
            return replace(found, stop=False, verdict=verdict)
        return found

    def _run(self) -> list[int]:
        """The rows that this search drew, in order. A later correction does not move one."""
        firsts = (steps[0] for row, steps in self.steps.items() if row in self.labels)
        return [it.row for it in firsts if it.search == self._search and it.before is None]

    def _claim(self, seat: str, row: int | None) -> None:
        self._change(lambda decisions: decisions.claim(seat, row))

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
        """The store may also hold other rows, from a loop over another file."""
        self.decisions, self.copies, size = (
            decisions,
            self._works.copies(decisions),
            len(self._is_open),
        )
        self.steps = {row: it for row, it in decisions.by_row().items() if row < size}
        self.answers = {row: it for row, it in decisions.labels.items() if row < size}
        every = self.given | self.answers
        self.labels = {row: it for row, it in every.items() if row not in self.copies}
        is_unread = self._is_open.copy()
        is_unread[[*self.labels, *self.steps, *self.copies]] = False
        self.is_unread = is_unread
        used = [*self.labels.values(), *(it[-1].label for it in self.steps.values())]
        if self.tags:
            used = tags_named(dict.fromkeys(used), self.classes)
        new = [it for it in dict.fromkeys(used) if it not in self.classes]
        if new and self.learner.prior.schema.classes:
            raise InputError(
                f"The labels {listing(new)} are not among the prior's: {listing(self.classes)}. "
                "Correct them, or leave those rows unlabelled."
            )
        self.classes = self.classes + new
        self.learner.tell(self.labels, self.classes)
