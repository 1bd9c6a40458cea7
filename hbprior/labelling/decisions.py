"""What people have decided about rows, apart from any model of them and any place to keep it."""

import os
import socket
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from string import ascii_letters, digits
from typing import Any, NamedTuple, Protocol

import psutil

from hbprior.data.tags import join_tags, split_tags
from hbprior.messages import InputError
from hbprior.spelling import folded

SKIP, UNDO, ADD, DOUBTS, QUIT = COMMANDS = "s", "u", "a", "d", "q"
_CLASS_KEYS = [key for key in digits[1:] + ascii_letters if key not in COMMANDS]
_CLAIM_SECONDS = 600  # after this, whoever was shown a row is taken to have left


class Refusal(InputError):
    """The decisions, as they now are, do not allow a change. Nothing was changed."""


class Step(NamedTuple):
    """An answer, when the row's label was `before`. `search` names the ranking that chose it.

    A `blind` answer was given without seeing anyone else's, so it stands beside theirs. Any other
    answer overrules those before it. `stamp` names it and orders it among renamings and moves,
    and `added` lists the classes that it brought in.
    """

    row: int
    label: Any
    before: Any = None
    search: str = ""
    who: str = ""
    when: str = ""
    note: str = ""
    is_blind: bool = False
    stamp: int = 0
    added: Sequence[str] = ()


class Renaming(NamedTuple):
    """The class `old` became `new`, or with None was removed. The rest is what undoing needs.

    Unless it was `only_renamed`, `answers` has each changed step's stamp, label, before and search.
    """

    stamp: int
    who: str
    old: str
    new: str | None
    only_renamed: bool
    position: int
    key: str
    was_sought: bool
    answers: Sequence[Sequence[Any]]


class Move(NamedTuple):
    """Records went to `work`. `origins` has the work that each came from, by the record's name."""

    stamp: int
    who: str
    work: str
    origins: dict[str, str]


class Claim(NamedTuple):
    """Someone has been looking at `row` `since` then, in a process on some computer."""

    row: int
    since: float
    computer: str = ""
    process: int = 0

    @property
    def is_live(self) -> bool:
        has_ended = self.computer == socket.gethostname() and not psutil.pid_exists(self.process)
        return time.time() - self.since < _CLAIM_SECONDS and not has_ended


def standing(steps: Sequence[Step]) -> list[Step]:
    """Of one row's steps, each person's latest that nobody has overruled."""
    by_name: dict[str, Step] = {}
    for step in steps:
        by_name = (by_name if step.is_blind else {}) | {step.who: step}
    return [*by_name.values()]


def agreed(steps: Sequence[Step]) -> Any:
    """The row's label, or None while people differ."""
    first, *others = [step.label for step in standing(steps)] or [None]
    return first if all(label == first for label in others) else None


def spelt_alike(steps: Sequence[Step]) -> list[Step]:
    """Ann and ann are one person, whose name is spelt as it first was."""
    first: dict[str, str] = {}
    names = dict.fromkeys(step.who for step in steps)
    spelling = {who: first.setdefault(folded(who), who) for who in names}
    if len(first) == len(names):
        return list(steps)
    return [step._replace(who=spelling[step.who]) for step in steps]


@dataclass
class Decisions:
    """Everything that an output remembers.

    Attributes:
        labels: By row.
        history: The answers, oldest first.
        keys: The classes in order, each with its key on the keyboard.
        find: The class that is sought, if any.
        renamed: What each former class became, or None if it was removed.
        placed: The work of each record that people have placed, by the record's name.
        renamings: Those that can be undone, oldest first, and likewise the `moves`.
        sources: For each input file, how many times files had been added before it came.
        claims: By seat, the row that is being looked at.
        double: The share of rows that two people answer.
        are_tags: Whether a label lists any number of the classes.
    """

    labels: dict[int, Any] = field(default_factory=dict)
    history: list[Step] = field(default_factory=list)
    keys: dict[Any, str] = field(default_factory=dict)
    find: Any = None
    renamed: dict[str, str | None] = field(default_factory=dict)
    placed: dict[str, str] = field(default_factory=dict)
    renamings: list[Renaming] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    sources: dict[str, int] = field(default_factory=dict)
    claims: dict[str, Claim] = field(default_factory=dict)
    double: float = 0.0
    are_tags: bool = False

    @property
    def classes(self) -> list[Any]:
        return list(self.keys)

    def by_row(self) -> dict[int, list[Step]]:
        steps = defaultdict(list)
        for step in self.history:
            steps[step.row].append(step)
        return dict(steps)

    def steps_of(self, row: int) -> list[Step]:
        return [step for step in self.history if step.row == row]

    def decided(self) -> dict[int, Any]:
        """The labels in the order of their first answers, and None where people differ."""
        return dict.fromkeys(step.row for step in self.history) | self.labels

    def take(self, step: Step) -> None:
        self.add_classes(step.added)
        step = step._replace(label=self.label_now(step.label), before=self.labels.get(step.row))
        self.history = spelt_alike([*self.history, step])
        self.set_label(step.row, agreed(self.steps_of(step.row)))

    def take_back(self, step: Step) -> Step:
        """Returns the step as it stood. Its stamp is lost if the output is edited elsewhere."""
        answer = self.label_now(step.label), folded(step.who)
        steps = self.steps_of(step.row)
        matches = [other for other in steps if other.stamp == step.stamp] or [
            other for other in steps if (other.label, folded(other.who)) == answer
        ]
        if not matches:
            raise Refusal("That answer has already been taken back or changed elsewhere.")
        taken = matches[-1]
        if overruling := [later for later in steps[steps.index(taken) + 1 :] if not later.is_blind]:
            latest = overruling[-1]
            raise Refusal(
                f"{latest.who or 'Someone else'} has since overruled your answer with "
                f"{latest.label}."
            )
        self.history.remove(taken)
        left = self.steps_of(step.row)
        self.set_label(step.row, agreed(left) if left else taken.before)
        for name in {*taken.added} - self.used_classes() - {self.find}:
            self.keys.pop(name, None)
        return taken

    def set_label(self, row: int, label: Any) -> None:
        self.labels[row] = label
        if label is None:
            del self.labels[row]

    def used_classes(self) -> set[Any]:
        """Those of the answers that stand."""
        labels = {step.label for steps in self.by_row().values() for step in standing(steps)}
        return {tag for label in labels for tag in split_tags(label)} if self.are_tags else labels

    def add_classes(self, classes: Iterable[Any]) -> None:
        """A name of one character is its own key if that is free. No other class's key changes."""
        new = [name for name in dict.fromkeys(classes) if name not in self.keys]
        free = [key for key in ("0", *_CLASS_KEYS) if key not in self.keys.values()]
        spare = (key for key in free if key not in ("0", *new))
        for name in new:
            self.keys[name] = name if name in free else next(spare, name)
            self.renamed.pop(name, None)

    def class_now(self, name: Any) -> Any:
        """What a class is called by now, or None if it was removed."""
        while name in self.renamed:
            name = self.renamed[name]
        return name

    def label_now(self, label: Any) -> Any:
        """A removed tag is left out. A removed class stays, since a row would lose its label."""
        if label is None or not self.renamed:
            return label
        if self.are_tags:
            return join_tags(filter(None, map(self.class_now, split_tags(label))))
        return self.class_now(label) or label

    def add_sources(self, names: Iterable[str]) -> None:
        update = max(self.sources.values(), default=-1) + 1
        self.sources = dict.fromkeys(names, update) | self.sources

    def claim(self, seat: str, row: int | None) -> None:
        """Give up any earlier row, and take this one if it is free."""
        self.claims = self.of_others(seat)
        if row is not None and all(row != claim.row for claim in self.claims.values()):
            self.claims[seat] = Claim(row, time.time(), socket.gethostname(), os.getpid())

    def of_others(self, seat: str) -> dict[str, Claim]:
        return {
            name: claim for name, claim in self.claims.items() if name != seat and claim.is_live
        }


class Store(Protocol):
    def editing(self) -> AbstractContextManager[Decisions]:
        """The latest decisions, for this caller alone. They are saved when the block ends."""
