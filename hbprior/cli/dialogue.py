"""The conversation of `hbprior label`: show a row, take a key, save, and go on."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Container
from string import ascii_letters, digits
from typing import Any

from hbprior.cli.keyboard import Keyboard
from hbprior.cli.terminal import say
from hbprior.estimators.labelling import Labelling
from hbprior.files.answers import AnswerFile
from hbprior.messages import counted, printable

SKIP, UNDO, ADD, DOUBTS, QUIT = _COMMANDS = "s", "u", "a", "d", "q"
_MOST_LINES, _MOST_DOUBTS = 60, 10


class Dialogue:
    """Labels on `fixed` rows came with the input, so they are neither changed nor written."""

    def __init__(
        self, state: Labelling, file: AnswerFile, shown: list[str], fixed: Container[int]
    ) -> None:
        self._state, self._file, self._shown, self._fixed = state, file, shown, fixed
        # What undo goes back to: each row that was dealt with, and the label that it had before.
        self._history: list[tuple[int, Any]] = []
        self._waiting: list[int] = []
        self._keyboard = Keyboard()

    @property
    def answers(self) -> dict[int, Any]:
        return {row: it for row, it in self._state.labels.items() if row not in self._fixed}

    def run(self) -> None:
        with self._keyboard:
            while (row := self._next_row()) is not None:
                self._show(row)
                if not self._answer(row):
                    break
            else:
                say("No row is left to label.")
        say(self._status())

    def _next_row(self) -> int | None:
        return self._waiting[0] if self._waiting else self._state.next_row()

    def _answer(self, row: int) -> bool:
        """False to stop. From a pipe, a class's name will do for its key."""
        state = self._state
        meanings = self._keys() | {str(name): name for name in state.classes}
        while (key := self._keyboard.key()) not in (*meanings, *_COMMANDS, None):
            say(f"{key!r} is neither a class nor a command.")
        if key is not None and key in meanings:
            self._settle(row, meanings[key])
        elif key == SKIP:
            self._settle(row, None)
        elif key == ADD:
            self._add_class(row)
        elif key == UNDO:
            self._undo()
        elif key == DOUBTS:
            self._waiting = self._doubted()
            say(f"{counted(len(self._waiting), 'label')} to look at again.")
        else:
            return False
        return True

    def _settle(self, row: int, label: Any) -> None:
        self._history.append((row, self._state.labels.get(row)))
        self._waiting = self._waiting[1:]
        if label is None:
            self._state.skipped.add(row)
        else:
            self._state.labels[row] = label
            self._save()

    def _undo(self) -> None:
        """Past this run's own answers, it takes back the file's last ones."""
        if not self._history and not self.answers:
            say("There is nothing to undo.")
            return
        row, before = self._history.pop() if self._history else ([*self.answers][-1], None)
        self._state.skipped.discard(row)
        if before is None:
            self._state.labels.pop(row, None)
        else:
            self._state.labels[row] = before
        self._waiting.insert(0, row)
        self._save()

    def _add_class(self, row: int) -> None:
        state = self._state
        if state.prior.schema.classes:
            say("The prior's classes are those of its old tasks, so none can be added.")
            return
        say("The new class's name:")
        if name := " ".join(self._keyboard.line().split()):
            known = {str(each).casefold(): each for each in state.classes}
            if name.casefold() not in known:
                state.classes.append(name)
            self._settle(row, known.get(name.casefold(), name))

    def _save(self) -> None:
        self._file.write(self.answers)
        self._state.refit()

    def _doubted(self) -> list[int]:
        return [row for row in self._state.doubted() if row not in self._fixed][:_MOST_DOUBTS]

    def _keys(self) -> dict[str, Any]:
        """A class whose name is one character has that key, and the others have the free ones."""
        names = [*map(str, self._state.classes)]
        every = [key for key in digits[1:] + ascii_letters if key not in _COMMANDS]
        free = iter(key for key in every if key not in names)
        keys = [it if it in ("0", *every) else next(free, it) for it in names]
        return dict(zip(keys, self._state.classes, strict=True))

    def _status(self) -> str:
        state = self._state
        counts = Counter(state.labels.values())
        parts = [", ".join(f"{name} {counts[name]:,}" for name in state.classes) or "No class yet"]
        if (accuracy := state.accuracy()) is not None:
            parts.append("accuracy about {:.0%} ({:.0%} to {:.0%})".format(*accuracy))
        if state.find is not None:
            parts.append(state.progress().verdict)
        return " | ".join(parts)

    def _show(self, row: int) -> None:
        width, cells = shutil.get_terminal_size().columns, self._file.cells.iloc[row]
        lines = [f"{name}: {cells[name]}" for name in self._shown]
        if len(self._shown) == 1:
            lines = cells[self._shown[0]].splitlines()
        wrapped = [part for line in lines for part in textwrap.wrap(printable(line), width)]
        say("")
        for line in wrapped[:_MOST_LINES]:
            say(line)
        if (cut := len(wrapped) - _MOST_LINES) > 0:
            say(f"[and {counted(cut, 'more line')}]")
        say(self._status())  # after the row, which can be read while this is worked out
        if row in self._state.labels:
            say(f"You said {self._state.labels[row]}, which the other labels make unlikely.")
        choices = [f"[{key}] {name}" for key, name in self._keys().items()]
        doubts = f"[d]oubts ({len(doubted)})" if (doubted := self._doubted()) else "[d]oubts"
        say("  ".join([*choices, "[a]dd a class", "[s]kip", "[u]ndo", doubts, "[q]uit"]))
