"""The labelling loop in a terminal: draw a row, and pass on what a key means."""

import shutil
import textwrap
import uuid
from collections import Counter

from hbprior.cli.keyboard import BACK, MORE, Keys, Pipe
from hbprior.cli.session import ADD, COMMANDS, DOUBTS, QUIT, SKIP, UNDO, Session, citation
from hbprior.cli.terminal import say
from hbprior.estimators.agreement import agreement
from hbprior.messages import InputError, counted, printable

_SPLIT = "/"
_LINES_INTO_A_PIPE, _FEWEST_LINES, _LINES_BELOW = 60, 5, 7


class Dialogue:
    def __init__(self, session: Session, keyboard: Pipe | Keys, who: str) -> None:
        self._session, self._loop, self._keyboard = session, session.loop, keyboard
        self._seat = uuid.uuid4().hex[:12]
        self._loop.sit(self._seat, who)
        self._is_shared = session.file.rows.cells.duplicated(session.file.text or None, keep=False)
        self._page = 0

    def run(self) -> None:
        loop, goes_on = self._loop, True
        try:
            while goes_on:
                self._show(row := loop.next_row(self._seat))
                loop.look_ahead()
                try:
                    goes_on = self._obey(row)
                except InputError as refusal:
                    say(refusal)
                self._session.keep_what_is_unsaved()
        finally:
            loop.leave(self._seat)
        say(self._status())

    def _obey(self, row: int | None) -> bool:
        """False to stop. From a pipe, a class's name will do for its key."""
        loop, seat = self._loop, self._seat
        meanings = {} if row is None else self._session.keys() | {it: it for it in loop.classes}
        while (key := self._keyboard.key()) not in (*meanings, *COMMANDS, MORE, BACK, _SPLIT, None):
            say("No row is left." if row is None else f"{key!r} is neither a class nor a command.")
        self._page = self._page + (1 if key == MORE else -1) if key in (MORE, BACK) else 0
        if row is not None and key in meanings:
            loop.answer(seat, row, meanings[key])
        elif row is not None and key == SKIP:
            loop.skip(seat, row)
        elif row is not None and key == ADD:
            say("The new class's name:")
            if name := " ".join(self._keyboard.line().split()):
                loop.answer(seat, row, name)
        elif row is not None and key == _SPLIT:
            for copy in loop.copies_of(row):
                loop.split(copy)
        elif key == UNDO:
            loop.undo(seat)
        elif key == DOUBTS:
            loop.review(seat, rows := self._to_review())
            say(f"{counted(len(rows), 'label')} to look at again.")
        else:
            return key not in (QUIT, None)
        return True

    def _to_review(self) -> list[int]:
        loop, hidden = self._loop, self._loop.hidden_from(self._seat)
        return [row for row in (*loop.conflicts(), *loop.doubted()) if row not in hidden]

    def _status(self) -> str:
        loop = self._loop
        counts = Counter(loop.labels.values())
        parts = [", ".join(f"{name} {counts[name]:,}" for name in loop.classes) or "No class yet"]
        if (accuracy := loop.learner.accuracy()) is not None:
            parts.append("accuracy about {:.0%} ({:.0%} to {:.0%})".format(*accuracy))
        if agreed := agreement(loop.decisions):
            parts.append(str(agreed))
        if loop.find is not None:
            parts.append(loop.progress().verdict)
        return " | ".join(parts)

    def _show(self, row: int | None) -> None:
        loop = self._loop
        for line in ["", *(["No row is left to label."] if row is None else self._paged(row))]:
            say(line)
        say(self._status())  # after the row, which can be read while this is worked out
        doubted, choices = self._to_review(), []
        if row is not None:
            self._show_answers(row, row in doubted)
            choices = [f"[{key}] {name}" for key, name in self._session.keys().items()]
            choices += ["[a]dd a class", "[s]kip"]
            choices += [f"[{_SPLIT}] not duplicates"] * bool(loop.copies_of(row))
        doubts = f"[d]oubts ({len(doubted)})" if doubted else "[d]oubts"
        say("  ".join([*choices, "[u]ndo", doubts, "[q]uit"]))

    def _show_answers(self, row: int, is_doubted: bool) -> None:
        loop = self._loop
        if row in loop.hidden_from(self._seat):
            return
        doubt = ", which the other labels make unlikely" * (is_doubted and row in loop.labels)
        for step in loop.standing(row):
            say(f"{step.who or 'You'} said {step.label}{doubt}. {step.note}".rstrip())

    def _paged(self, row: int) -> list[str]:
        width, height = shutil.get_terminal_size()
        lines = [part for it in self._lines(row) for part in textwrap.wrap(printable(it), width)]
        is_piped = isinstance(self._keyboard, Pipe)
        size = _LINES_INTO_A_PIPE if is_piped else max(height - _LINES_BELOW, _FEWEST_LINES)
        if (pages := -(-len(lines) // size)) <= 1:
            return lines
        self._page = page = min(max(self._page, 0), pages - 1)
        ways = [f"{MORE} or space for more"] * (page + 1 < pages) + [f"{BACK} to go back"] * (
            page > 0
        )
        return [*lines[page * size :][:size], f"[page {page + 1} of {pages}: {', '.join(ways)}]"]

    def _lines(self, row: int) -> list[str]:
        """A document alone, unless only its other cells tell it from another."""
        session = self._session
        cells, text = session.file.rows.cells.iloc[row], session.file.text
        lines = [f"{name}: {cell}" for name, cell in cells.drop(text).items() if cell or not text]
        if document := "\n".join(cells[text]).strip().splitlines():
            lines = [*lines, *document] if self._is_shared[row] else document
        elif text:
            lines.append("[no text]")
        for each in [row, *self._loop.copies_of(row)]:
            if (it := session.reference(each)) is not None:
                start = "" if each == row else f"Also as: {it['title']}"
                lines.append(
                    "  ".join(filter(None, [start, citation(it), it["doi"], f"[{it['source']}]"]))
                )
        return lines
