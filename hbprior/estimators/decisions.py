"""What people have decided about rows, apart from any model of them and any place to keep it."""

import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

_CLAIM_SECONDS = 600  # after this, whoever was shown a row is taken to have left


class Step(NamedTuple):
    """A row's label went from `before` to `label`. `search` names the ranking that chose it."""

    row: int
    label: Any
    before: Any = None
    search: str = ""


@dataclass
class Decisions:
    """`labels` is by row, `history` is oldest first, and `claims` says who looks at which row."""

    labels: dict[int, Any] = field(default_factory=dict)
    classes: list[Any] = field(default_factory=list)
    history: list[Step] = field(default_factory=list)
    claims: dict[str, tuple[int, float]] = field(default_factory=dict)

    def take(self, step: Step) -> None:
        self.history.append(step._replace(before=self.labels.get(step.row)))
        self.labels[step.row] = step.label

    def take_back(self, step: Step) -> None:
        """Unless someone has changed that label since."""
        steps = [k for k, each in enumerate(self.history) if each.row == step.row]
        if steps and self.labels.get(step.row) == step.label:
            self.labels[step.row] = self.history.pop(steps[-1]).before
            self.labels = {row: it for row, it in self.labels.items() if it is not None}

    def add_classes(self, classes: list[Any]) -> None:
        self.classes = [*dict.fromkeys([*self.classes, *classes])]

    def claim(self, who: str, row: int | None) -> None:
        """Give up any earlier row, and take this one if it is free."""
        self.claims = self.of_others(who)
        if row is not None and all(row != held for held, _ in self.claims.values()):
            self.claims[who] = row, time.time()

    def of_others(self, who: str) -> dict[str, tuple[int, float]]:
        since = time.time() - _CLAIM_SECONDS
        return {name: it for name, it in self.claims.items() if name != who and it[1] > since}


class Store(Protocol):
    def editing(self) -> AbstractContextManager[Decisions]:
        """The latest decisions, for this caller alone. They are saved when the block ends."""
