"""The labelling loop in a terminal: draw a row, and pass on what a key means."""

import shutil
import tempfile
import textwrap
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path
from string import ascii_letters, digits

from hbprior.cli.keyboard import Keys, Pipe
from hbprior.cli.terminal import say
from hbprior.estimators.labelling import Labelling
from hbprior.files.answers import AnswerFile
from hbprior.messages import InputError, counted, printable
from hbprior.store.replacing import replacing

SKIP, UNDO, ADD, DOUBTS, QUIT = _COMMANDS = "s", "u", "a", "d", "q"
_MOST_LINES = 60


class Dialogue:
    def __init__(self, loop: Labelling, file: AnswerFile, keyboard: Pipe | Keys) -> None:
        self._loop, self._file, self._keyboard = loop, file, keyboard
        self._who = uuid.uuid4().hex[:12]
        self._spare = Path(tempfile.gettempdir(), f"{self._who}-{file.path.name}")
        self._is_shared = file.rows.cells.duplicated(file.text or None, keep=False)

    def run(self) -> None:
        loop, goes_on = self._loop, True
        try:
            while goes_on:
                self._show(row := loop.next_row(self._who))
                try:
                    goes_on = self._obey(row)
                except InputError as refusal:
                    say(refusal)
                self._keep_what_is_unsaved()
        finally:
            loop.leave(self._who)
            self._keep_what_is_unsaved()
        say(self._status())
        if loop.unsaved and loop.answers:
            if self._spare.exists():
                raise InputError(f"{self._file.path} is out of date. Use {self._spare} instead.")
            print(self._file.content(loop.decisions.labels).decode())
            raise InputError("No file could be written, so your labels are printed. Copy them.")

    def _keep_what_is_unsaved(self) -> None:
        """Elsewhere, so that not even a killed run loses it."""
        with suppress(InputError, OSError):
            self._spare.unlink(missing_ok=True)
            if self._loop.unsaved and self._loop.answers:
                with replacing(self._spare) as scratch:
                    scratch.touch(mode=0o600)
                    scratch.write_bytes(self._file.content(self._loop.decisions.labels))
                say(f"Until {self._file.path} can be written, your labels are in {self._spare}.")

    def _obey(self, row: int | None) -> bool:
        """False to stop. From a pipe, a class's name will do for its key."""
        loop, who = self._loop, self._who
        meanings = {} if row is None else self._keys() | {name: name for name in loop.classes}
        while (key := self._keyboard.key()) not in (*meanings, *_COMMANDS, None):
            say("No row is left." if row is None else f"{key!r} is neither a class nor a command.")
        if row is not None and key in meanings:
            loop.answer(who, row, meanings[key])
        elif row is not None and key == SKIP:
            loop.skip(who, row)
        elif row is not None and key == ADD:
            say("The new class's name:")
            if name := " ".join(self._keyboard.line().split()):
                loop.answer(who, row, name)
        elif key == UNDO:
            loop.undo(who)
        elif key == DOUBTS:
            say(f"{counted(loop.review(who), 'label')} to look at again.")
        else:
            return key not in (QUIT, None)
        return True

    def _keys(self) -> dict[str, str]:
        """A class whose name is one character has that key, and the others have the free ones."""
        names = self._loop.classes
        every = [key for key in digits[1:] + ascii_letters if key not in _COMMANDS]
        free = iter(key for key in every if key not in names)
        return {it if it in ("0", *every) else next(free, it): it for it in names}

    def _status(self) -> str:
        loop = self._loop
        counts = Counter(loop.labels.values())
        parts = [", ".join(f"{name} {counts[name]:,}" for name in loop.classes) or "No class yet"]
        if (accuracy := loop.accuracy()) is not None:
            parts.append("accuracy about {:.0%} ({:.0%} to {:.0%})".format(*accuracy))
        if loop.find is not None:
            parts.append(loop.progress().verdict)
        return " | ".join(parts)

    def _show(self, row: int | None) -> None:
        loop = self._loop
        for line in ["", *(["No row is left to label."] if row is None else self._lines(row))]:
            say(line)
        say(self._status())  # after the row, which can be read while this is worked out
        doubted = loop.doubted()
        if row in loop.labels:
            doubt = ", which the other labels make unlikely" * (row in doubted)
            say(f"You said {loop.labels[row]}{doubt}.")
        choices = [
            *(f"[{key}] {name}" for key, name in self._keys().items()),
            "[a]dd a class",
            "[s]kip",
        ]
        doubts = f"[d]oubts ({len(doubted)})" if doubted else "[d]oubts"
        say("  ".join([*choices * (row is not None), "[u]ndo", doubts, "[q]uit"]))

    def _lines(self, row: int) -> list[str]:
        """A document alone, unless only its other cells tell it from another."""
        cells, text = self._file.rows.cells.iloc[row], self._file.text
        lines = [f"{name}: {cell}" for name, cell in cells.drop(text).items() if cell or not text]
        if document := "\n".join(cells[text]).strip().splitlines():
            lines = [*lines, *document] if self._is_shared[row] else document
        elif text:
            lines.append("[no text]")
        width = shutil.get_terminal_size().columns
        wrapped = [part for line in lines for part in textwrap.wrap(printable(line), width)]
        cut = len(wrapped) - _MOST_LINES
        return wrapped[:_MOST_LINES] + [f"[and {counted(cut, 'more line')}]"] * (cut > 0)
