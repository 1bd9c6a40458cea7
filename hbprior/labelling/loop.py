"""The labelling loop, with no interface: which row comes next, and what an answer does."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hbprior.data.labels import Coded
from hbprior.data.tags import join_tags, split_tags, tags_named
from hbprior.estimators.progress import Progress, recall_reached
from hbprior.labelling.classes import (
    Said,
    check_tag,
    checked_name,
    rename,
    said_now,
    search_name,
    spelt_like,
    undo_renaming,
)
from hbprior.labelling.decisions import Decisions, Move, Refusal, Renaming, Step, Store, standing
from hbprior.labelling.learner import Learner, State, TagLearner
from hbprior.labelling.works import Works, members
from hbprior.latent.prior import Prior
from hbprior.latent.rows import Features
from hbprior.messages import InputError, counted, listing, logger, warn
from hbprior.spelling import folded, matching

RECALL = 0.95
_MOST_DOUBTS = 10
_NOTHING_SAID: Said = {}


class _Skip(NamedTuple):
    """`row` was skipped, or with None all the rows were brought back that were skipped `before`."""

    row: int | None
    before: frozenset[int]


@dataclass
class _Desk:
    """What one person has `done` and may undo, and the rows `waiting` to be shown to them.

    `asked` holds the rows that came to them from the queue, with nobody else's answer showing.
    `seen` has the stamps of the answers that a row had when it was shown, and `draft` is the
    answer that was just undone.
    """

    who: str
    done: list[Step | Renaming | Move | _Skip]
    waiting: list[int] = field(default_factory=list)
    skipped: frozenset[int] = frozenset()
    asked: set[int] = field(default_factory=set)
    seen: dict[int, set[int]] = field(default_factory=dict)
    draft: Step | None = None

    def put_away(self, row: int) -> set[int]:
        """Returns the stamps of the answers that were seen with the row."""
        self.waiting, self.draft = [other for other in self.waiting if other != row], None
        return self.seen.pop(row, set())


class Labelling:
    """The loop for one or several people, each at a `seat`.

    It resumes from `store`, which other loops may share, and saves every change there at once.
    Only `is_open` rows are asked about, and one row of each of `works`. `given` labels count but
    never change. `find` is the class to look for, if any, `said` holds the descriptions and the
    prevalence, and `double` is the share of rows that two people answer. `guesses` are another
    model's, for each row. With `tags`, a label is any number of the classes, as in "a;b".
    `sources` names the input's files.

    A change returns what its author should be told, or raises an `InputError` that says why not.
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
        said: Said = _NOTHING_SAID,
        seed: int = 0,
        works: Works | None = None,
        double: float | None = None,
        guesses: Coded | None = None,
        tags: bool = False,
        sources: Iterable[str] = (),
    ) -> None:
        self.tags, self.has_fixed_classes = tags, bool(prior.schema.classes)
        self._store, self._is_open, self._works = store, is_open, works or Works()
        self._given, self._said = given, said
        self.learner = (TagLearner if tags else Learner)(prior, X, is_open, seed, guesses)
        self._records = pd.util.hash_pandas_object(pd.DataFrame(X), index=False).to_numpy().sum()
        self._lots = np.random.default_rng(0).random(len(is_open))
        self.unsaved: list[Callable[[Decisions], object]] = []
        self._desks: dict[str, _Desk] = {}
        self._stamp = 0
        with store.editing() as decisions:
            decisions.double = decisions.double if double is None else double
            decisions.are_tags, decisions.find = tags, find
            decisions.keys = {name: key for name, key in decisions.keys.items() if name in classes}
            decisions.add_classes(classes)
            decisions.add_sources(sources)
            self._add_used_classes(decisions)
            self._adopt(decisions)
        if find is not None and (others := len(self.labels) - len(self._run())):
            logger.info(
                "The test of whether to stop goes by the order of this search's own labels, so %s "
                "will only add to what is found.",
                counted(others, "earlier label"),
            )
        self._unsigned = [deed for deed in self._deeds() if not deed.who]

    # Who is shown what

    def sit(self, seat: str, who: str, is_host: bool = True) -> None:
        """What is done at this seat is `who`'s. The host may also undo what has no name."""
        if seat not in self._desks or folded(self._desks[seat].who) != folded(who):
            signed = [deed for deed in self._deeds() if who and folded(deed.who) == folded(who)]
            done = sorted(self._unsigned * is_host + signed, key=lambda deed: deed.stamp)
            self._desks[seat] = _Desk(who, [*done])

    def _deeds(self) -> list[Step | Renaming | Move]:
        steps = [step for step in self.decisions.history if step.row < len(self._is_open)]
        return [*steps, *self.decisions.renamings, *self.decisions.moves]

    def _desk(self, seat: str) -> _Desk:
        if seat not in self._desks:
            self.sit(seat, "")
        desk = self._desks[seat]
        desk.who = self._people.get(folded(desk.who), desk.who)
        desk.waiting = [row for row in desk.waiting if row not in self.copies]
        return desk

    def next_row(self, seat: str, *, refit: bool = True) -> int | None:
        """A row that nobody else is looking at, for as long as there is one.

        Without `refit` it never waits for the model, and goes by the last ranking however old.
        """
        desk = self._desk(seat)
        while not desk.waiting:
            seconds, is_offered, is_shared = self._on_offer(seat)
            if not seconds and not is_offered.any():
                return None
            if refit and not seconds and not self.learner.is_ready(is_offered):
                self.learner.plan(is_offered)
            self._claim(seat, row := seconds[0] if seconds else self.learner.pick(is_offered))
            is_wanted = self.is_unread[row] or row in self.awaiting(desk.who)
            if is_wanted and (is_shared or seat in self.decisions.claims):
                desk.waiting = [row]
                desk.asked.add(row)
        row = desk.waiting[0]
        desk.seen.setdefault(row, {step.stamp for step in self.standing(row)})
        return row

    def _on_offer(self, seat: str) -> tuple[list[int], np.ndarray, bool]:
        """Rows for a second answer, unread rows, and whether others are looking at all of those."""
        desk = self._desk(seat)
        claimed = {claim.row for claim in self.decisions.of_others(seat).values()}
        seconds = [row for row in self.awaiting(desk.who) if row not in claimed | desk.skipped]
        is_left = self.is_unread.copy()
        is_left[list(desk.skipped)] = False
        is_free = is_left.copy()
        is_free[[row for row in claimed if row < len(is_free)]] = False
        is_shared = not seconds and not is_free.any()
        return seconds, is_left if is_shared else is_free, is_shared

    def refit_for(self, seat: str) -> Callable[[], object] | None:
        """The slow work that `next_row` would begin with, if any. It may overlap other calls."""
        if self._desk(seat).waiting:
            return None
        seconds, is_offered, _ = self._on_offer(seat)
        if seconds or not is_offered.any() or self.learner.is_ready(is_offered):
            return None
        return partial(self.learner.plan, is_offered)

    def look_ahead(self) -> None:
        """Refit and rank while someone reads, so that their next row is there at once."""
        is_left, claims = self.is_unread.copy(), [*self.decisions.claims.values()]
        shown = [claim.row for claim in claims if claim.row < len(is_left) and is_left[claim.row]]
        is_left[shown] = False
        if is_left.any():
            self.learner.plan(is_left, shown)

    def review(self, seat: str, rows: list[int]) -> None:
        """Show these rows next, with the answers that they have."""
        desk = self._desk(seat)
        desk.waiting = [*rows, *(row for row in desk.waiting if row in desk.asked - {*rows})]
        desk.asked -= {*rows} & {*self.steps}
        desk.seen = {row: stamps for row, stamps in desk.seen.items() if row not in rows}

    def hidden_from(self, seat: str) -> set[int]:
        """The rows that this person may yet answer blind, so others' answers must not be shown."""
        desk = self._desk(seat)
        answered_by_others = {
            row for row in desk.asked if any(step.who != desk.who for step in self.standing(row))
        }
        return {*answered_by_others, *self.awaiting(desk.who)} if desk.who else set()

    def draft(self, seat: str, row: int) -> Step | None:
        """The answer whose tags and note the row starts with: one just undone, or its latest."""
        desk = self._desk(seat)
        if desk.draft and desk.draft.row == row:
            return desk.draft
        if row in self.hidden_from(seat) or not (steps := self.standing(row)):
            return None
        notes = (step.note for step in steps if step.who == desk.who)
        return steps[-1]._replace(note=next(notes, ""))

    def skipped(self, seat: str) -> list[int]:
        """Those of this person's skipped rows that still want their answer."""
        desk = self._desk(seat)
        seconds = self.awaiting(desk.who)
        return [row for row in sorted(desk.skipped) if self.is_unread[row] or row in seconds]

    def leave(self, seat: str) -> None:
        self._claim(seat, None)

    # What people do

    def answer(
        self, seat: str, row: int, label: Any, note: str = "", new: Collection[str] = ()
    ) -> str:
        """A label that is none of the classes, in any spelling, becomes a new one.

        A class's former name stands for that class, unless it is listed as `new`.
        """
        names, desk = self.classes_in(label), self._desk(seat)
        added = [
            name
            for name in dict.fromkeys([*names, *matching(new, self.classes)])
            if name not in self.classes
            and (name in new or self.decisions.class_now(name) not in self.classes)
        ]
        for name in added:
            self.check_class_name(name)
        if row in self.given:
            raise InputError("That row has its label in the input, so change it there.")
        slips = [(name, near) for name in added if (near := spelt_like(name, self.classes))]
        seen, row = desk.put_away(row), self.copies.get(row, row)
        step = Step(
            row,
            join_tags(names) if self.tags else names[0],
            search=self._search,
            who=desk.who,
            when=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            note=note,
            is_blind=self._is_blind(seat, row),
            stamp=self._new_stamp(),
            added=added,
        )
        desk.done.append(step)
        desk.asked.discard(row)
        self._change(lambda decisions: decisions.take(step))
        overruled = [] if step.is_blind else standing(self.decisions.steps_of(row)[:-1])
        notices = [
            f"{other.who or 'Someone else'} had just given row {row + 1} the label {other.label}. "
            "Your answer overrules that, and Undo restores it."
            for other in overruled
            if other.stamp not in seen and (other.who != desk.who or not other.who)
        ]
        notices += [
            f"Added {name}. If you meant {near}, Undo takes it back." for name, near in slips
        ]
        return " ".join(notices)

    def _is_blind(self, seat: str, row: int) -> bool:
        """Whether an answer here would stand beside other people's, and not overrule them."""
        desk = self._desk(seat)
        is_own = all(step.who == desk.who and step.is_blind for step in self.steps.get(row, []))
        return bool(desk.who) and (is_own or row in self.hidden_from(seat))

    def skip(self, seat: str, row: int) -> None:
        desk = self._desk(seat)
        desk.done.append(_Skip(row, desk.skipped))
        desk.skipped |= {row}
        desk.put_away(row)

    def unskip(self, seat: str) -> str:
        """Show the skipped rows next."""
        if not (rows := self.skipped(seat)):
            raise InputError("You have skipped no row that is still to be answered.")
        desk = self._desk(seat)
        desk.done.append(_Skip(None, desk.skipped))
        desk.skipped, desk.waiting = frozenset(), [*dict.fromkeys([*rows, *desk.waiting])]
        return f"Brought back {counted(len(rows), 'skipped row')}."

    def check_class_name(self, name: str) -> None:
        self._check_classes_can_change()
        if name != checked_name(name, "A class's name"):
            raise InputError(f"The name {name!r} has stray spaces. Leave them out.")
        if self.tags:
            check_tag(name)

    def _check_classes_can_change(self) -> None:
        if self.has_fixed_classes:
            raise InputError(
                "The prior's classes are those of its old tasks, so none can be added or changed."
            )

    def rename(self, seat: str, old: str, new: str | None) -> str:
        """To another class, which merges the two, or to None, which removes it."""
        self._check_classes_can_change()
        if new is None and not self.tags and old in self.given.values():
            raise InputError(f"The input has rows labelled {old!r}. Merge the class instead.")
        if new is not None:
            if new == old:
                raise InputError(f"It is called {old!r} already.")
            self.check_class_name(new)
            [new] = matching([new], [name for name in self.classes if name != old])
        desk, is_merge = self._desk(seat), new in self.classes
        self._do(desk, partial(rename, old=old, new=new))
        if new is None:
            return f"Removed {old}."
        return f"Merged {old} into {new}." if is_merge else f"Renamed {old} to {new}."

    def move(self, seat: str, rows: Collection[int], to: int | None = None) -> str:
        """Records into the work of the row `to`, or with None into a work of their own."""
        self._do(self._desk(seat), partial(self._works.move, rows=rows, to=to))
        records = counted(len(rows), "record")
        return f"Moved {records} to {'a new' if to is None else 'the other'} work."

    def _do(self, desk: _Desk, deed: Callable[..., Renaming | Move]) -> None:
        desk.done.append(self._change(partial(deed, stamp=self._new_stamp(), who=desk.who)))

    def undo(self, seat: str) -> str:
        """The last thing that this person did, also before the loop was resumed."""
        if not (desk := self._desk(seat)).done:
            raise InputError("There is nothing to undo.")
        try:
            return f"Undone: {self._undo(seat, desk.done.pop())}."
        except Refusal as reason:
            further = " Undo again takes back what you did before that." * bool(desk.done)
            raise Refusal(f"Nothing was undone. {reason}{further}") from reason

    def _undo(self, seat: str, deed: Step | Renaming | Move | _Skip) -> str:
        desk = self._desk(seat)
        match deed:
            case Step():
                desk.draft = taken = self._change(lambda decisions: decisions.take_back(deed))
                self._show_again(seat, taken.row, is_asked=taken.is_blind)
                return f"the answer {taken.label}"
            case Renaming():
                self._change(partial(undo_renaming, stamp=deed.stamp))
                return f"the change to {deed.old}"
            case Move():
                self._change(partial(self._works.undo_move, stamp=deed.stamp))
                return "the change to the duplicates"
        desk.skipped = deed.before
        if deed.row is None:
            desk.waiting = [row for row in desk.waiting if row not in desk.skipped]
            return "bringing back the skipped rows"
        self._show_again(seat, deed.row, is_asked=False)
        return "the skip"

    def _show_again(self, seat: str, row: int, is_asked: bool) -> None:
        desk, row = self._desk(seat), self.copies.get(row, row)
        desk.asked |= {row} if is_asked else set()
        desk.waiting = [
            row,
            *(other for other in desk.waiting if other in self.steps and other != row),
        ]
        desk.seen.pop(row, None)
        self._claim(seat, row)

    def adopt_answers(self, who: str, labels: dict[int, Any]) -> None:
        """Another tool's answers, for the works that have none yet."""
        by_work = {self.copies.get(row, row): label for row, label in labels.items()}
        steps = [
            Step(row, label, who=who, stamp=self._new_stamp())
            for row, label in by_work.items()
            if self.is_unread[row]
        ]

        def take_all(decisions: Decisions) -> None:
            decisions.history += steps
            decisions.labels |= {step.row: step.label for step in steps}

        if steps:
            logger.info("Took over %s from %s.", counted(len(steps), "decision"), who)
            self._change(take_all)

    # How things stand

    def classes_in(self, label: Any) -> list[Any]:
        return matching(split_tags(label) if self.tags else [label], self.classes)

    def counts(self) -> Counter[Any]:
        """How many rows have each class."""
        counts = Counter(self.labels.values())
        if not self.tags:
            return counts
        return sum((Counter(self.classes_in(label) * n) for label, n in counts.items()), Counter())

    def copies_of(self, row: int) -> list[int]:
        return members(self.copies, [row]).get(row, [])

    def awaiting(self, who: str | None = None) -> list[int]:
        """The rows that are due a second answer, which `who` could give."""
        if not self.decisions.double or who == "":
            return []
        return [
            row
            for row, steps in self.steps.items()
            if self._lots[row] < self.decisions.double
            and steps[0].who != who
            and all(step.is_blind and step.who == steps[0].who for step in steps)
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
        undrawn = self.labels.copy()
        drawn = [undrawn.pop(row) for row in self._run()]
        is_found = np.array([label == self.find for label in (*undrawn.values(), *drawn)], bool)
        return is_found, len(undrawn)

    def progress(self) -> Progress:
        """Of a search. A conflict or a second answer may yet give a find, so they forbid a stop."""
        (is_found, unordered), conflicts = self.is_found(), len(self.conflicts())
        test = recall_reached(is_found, int(self.is_unread.sum()) + conflicts, RECALL, unordered)
        if test.stop and conflicts:
            verdict = f"Settle {counted(conflicts, 'conflict')} before you stop."
        elif test.stop and (awaiting := len(self.awaiting())):
            verdict = (
                f"Enough has been read, once a second person has seen {counted(awaiting, 'row')}."
            )
        else:
            return test
        return replace(test, stop=False, verdict=verdict)

    @property
    def _search(self) -> str:
        """Other records or another target make another search, whose run starts from nothing."""
        return search_name(self.find, self._records)

    def _run(self) -> list[int]:
        """The rows that this search drew, in order. A later correction does not move one."""
        firsts = (steps[0] for row, steps in self.steps.items() if row in self.labels)
        search = self._search
        return [step.row for step in firsts if step.search == search and step.before is None]

    # Keeping in step with the store

    def save(self) -> None:
        """Try again what is unsaved, and take in what other loops have saved."""
        self._change(lambda decisions: None)

    def _new_stamp(self) -> int:
        self._stamp = max(time.time_ns(), self._stamp + 1)
        return self._stamp

    def _claim(self, seat: str, row: int | None) -> None:
        self._change(lambda decisions: decisions.claim(seat, row))

    def _change(self, change: Callable[[Decisions], Any]) -> Any:
        """Make it on top of what others have saved. If saving fails, it waits for the next try."""
        try:
            with self._store.editing() as decisions:
                if not decisions.keys and not decisions.renamed:  # the store has lost its notes
                    decisions.keys, decisions.find = dict(self.decisions.keys), self.find
                    decisions.are_tags = self.tags
                for earlier in self.unsaved:
                    with suppress(Refusal):
                        earlier(decisions)
                outcome = _attempted(change, decisions)
                self._add_used_classes(decisions)
            self.unsaved.clear()
        except (InputError, OSError) as error:
            outcome = _attempted(change, decisions := self.decisions)
            self.unsaved += [] if isinstance(outcome, Refusal) else [change]
            warn(f"{error} Your answers are kept, and saving is tried again with each one.")
        self._adopt(decisions)
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    def _given_now(self, decisions: Decisions) -> dict[int, Any]:
        return {row: decisions.label_now(label) for row, label in self._given.items()}

    def _add_used_classes(self, decisions: Decisions) -> None:
        """Labels may also be typed into the output."""
        latest = {step.row: step.label for step in decisions.history} | decisions.labels
        used = dict.fromkeys([*self._given_now(decisions).values(), *latest.values()])
        decisions.add_classes(tags_named(used, decisions.keys) if self.tags else used)

    def _adopt(self, decisions: Decisions) -> None:
        """The store may also hold other rows, from a loop over another file."""
        known = [*map(str, self.learner.prior.schema.classes)]
        if known and (unknown := [name for name in decisions.keys if str(name) not in known]):
            raise InputError(
                f"The labels {listing(unknown)} are not among the prior's: {listing(known)}. "
                "Correct them, or leave those rows unlabelled."
            )
        self.decisions, self.classes, self.find = decisions, decisions.classes, decisions.find
        self.copies, self.given = self._works.copies(decisions), self._given_now(decisions)
        self.said = said_now(self._said, decisions)

        def of_works(by_row: dict[int, Any]) -> dict[int, Any]:
            size, copies = len(self._is_open), self.copies
            return {row: value for row, value in by_row.items() if row < size and row not in copies}

        self.steps: dict[int, list[Step]] = of_works(decisions.by_row())
        self.answers = of_works(decisions.labels)
        self.labels = of_works(self.given) | self.answers
        self._people = {folded(who): who for who in {step.who for step in decisions.history}}
        is_unread = self._is_open.copy()
        is_unread[[*self.labels, *self.steps, *self.copies]] = False
        self.is_unread = is_unread
        renamed = {name: decisions.class_now(name) for name in decisions.renamed}
        self.learner.tell(State(self.labels, self.classes, self.find, self.said, renamed))


def _attempted(change: Callable[[Decisions], Any], decisions: Decisions) -> Any:
    """A refusal is returned, so that it is not taken for a failure to save."""
    try:
        return change(decisions)
    except Refusal as refusal:
        return refusal
