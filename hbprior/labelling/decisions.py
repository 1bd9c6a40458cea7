"""What people have decided about rows, apart from any model of them and any place to keep it."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

_CLAIM_SECONDS = 600  # after this, whoever was shown a row is taken to have left


class Step(NamedTuple):
    """An answer, when the row's label was `before`. `search` names the ranking that chose it.

    A `blind` answer was given without seeing anyone else's, so it stands beside theirs. Any other
    answer overrules those before it.
    """

    row: int
    label: Any
    before: Any = None
    search: str = ""
    who: str = ""
    when: str = ""
    note: str = ""
    is_blind: bool = False


def standing(steps: Sequence[Step]) -> list[Step]:
    """Of one row's steps, each person's latest that nobody has overruled."""
    by_name: dict[str, Step] = {}
    for step in steps:
        by_name = (by_name if step.is_blind else {}) | {step.who: step}
    return [*by_name.values()]


def agreed(steps: Sequence[Step]) -> Any:
    """The row's label, or None while people differ."""
    first, *others = [step.label for step in standing(steps)] or [None]
    return first if all(it == first for it in others) else None


@dataclass
class Decisions:
    """`labels` is by row, `history` is oldest first, and `claims` says who looks at which row.

    `apart` lists the rows that were taken for duplicates and are not, and `double` is the share of
    rows that two people answer. If the classes `are_tags`, a label lists any number of them.
    """

    labels: dict[int, Any] = field(default_factory=dict)
    classes: list[Any] = field(default_factory=list)
    history: list[Step] = field(default_factory=list)
    claims: dict[str, tuple[int, float]] = field(default_factory=dict)
    apart: list[int] = field(default_factory=list)
    double: float = 0.0
    are_tags: bool = False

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
        self.history.append(step._replace(before=self.labels.get(step.row)))
        self._set(step.row, agreed(self.steps_of(step.row)))

    def take_back(self, step: Step) -> None:
        """Unless someone has overruled it since."""
        for k, each in reversed([*enumerate(self.history)]):
            if (each.row, each.label, each.who) == (step.row, step.label, step.who):
                del self.history[k]
                left = self.steps_of(step.row)
                self._set(step.row, agreed(left) if left else each.before)
                return
            if each.row == step.row and not each.is_blind:
                return

    def _set(self, row: int, label: Any) -> None:
        self.labels[row] = label
        if label is None:
            del self.labels[row]

    def add_classes(self, classes: list[Any]) -> None:
        self.classes = [*dict.fromkeys([*self.classes, *classes])]

    def claim(self, seat: str, row: int | None) -> None:
        """Give up any earlier row, and take this one if it is free."""
        self.claims = self.of_others(seat)
        if row is not None and all(row != held for held, _ in self.claims.values()):
            self.claims[seat] = row, time.time()

    def of_others(self, seat: str) -> dict[str, tuple[int, float]]:
        since = time.time() - _CLAIM_SECONDS
        return {name: it for name, it in self.claims.items() if name != seat and it[1] > since}


class Store(Protocol):
    def editing(self) -> AbstractContextManager[Decisions]:
        """The latest decisions, for this caller alone. They are saved when the block ends."""
