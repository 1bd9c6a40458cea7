"""The labelling loop in a terminal: draw a row, and pass on what a key means."""

import shutil
import textwrap
import uuid

from hbprior.data.tags import NO_TAG, SEPARATOR, join_tags, split_tags
from hbprior.labelling.agreement import agreement
from hbprior.labelling.keyboard import BACK, DONE, MORE, Keys, Pipe
from hbprior.labelling.session import ADD, COMMANDS, DOUBTS, QUIT, SKIP, UNDO, Session, citation
from hbprior.messages import InputError, counted, printable, say

_SPLIT = "/"
_LINES_INTO_A_PIPE, _FEWEST_LINES, _LINES_BELOW = 60, 5, 7


class Dialogue:
    def __init__(self, session: Session, keyboard: Pipe | Keys, who: str) -> None:
        self._session, self._loop, self._keyboard = session, session.loop, keyboard
        self._seat = uuid.uuid4().hex[:12]
        self._loop.sit(self._seat, who)
        self._is_shared = session.file.rows.cells.duplicated(session.file.text or None, keep=False)
        self._page = 0
        self._chosen: tuple[int | None, list[str]] = None, []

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
        """False to stop."""
        loop, seat = self._loop, self._seat
        key, names = self._next_key(row)
        self._page = self._page + (1 if key == MORE else -1) if key in (MORE, BACK) else 0
        if row is not None and names is not None:
            self._choose(row, names)
        elif row is not None and key == DONE:
            self._save_tags(row, self._tags(row))
        elif row is not None and key == SKIP:
            loop.skip(seat, row)
        elif row is not None and key == ADD:
            say(f"The new {'tag' if loop.tags else 'class'}'s name:")
            if name := " ".join(self._keyboard.line().split()):
                self._choose(row, loop.classes_in(name))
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

    def _next_key(self, row: int | None) -> tuple[str | None, list[str] | None]:
        """With the classes that it names, if it does. From a pipe, a name will do for its key."""
        loop = self._loop
        names = loop.classes if isinstance(self._keyboard, Pipe) else []
        meanings = {} if row is None else self._session.keys() | {it: it for it in names}
        while (key := self._keyboard.key()) is not None:
            parts = split_tags(key) if loop.tags and row is not None else [key]
            if all(it in meanings for it in parts):
                return key, [meanings[it] for it in parts]
            if key in (*COMMANDS, MORE, BACK, _SPLIT) or (key == DONE and loop.tags):
                break
            if key != DONE:
                unknown = f"{key!r} is neither a class nor a command."
                say("No row is left." if row is None else unknown)
        return key, None

    def _choose(self, row: int, names: list[str]) -> None:
        """A key turns a tag on or off. A line from a pipe is the whole answer."""
        if not self._loop.tags:
            self._loop.answer(self._seat, row, names[0])
        elif isinstance(self._keyboard, Pipe):
            self._save_tags(row, names)
        else:
            self._chosen = row, sorted({*self._tags(row)} ^ {*names})

    def _save_tags(self, row: int, tags: list[str]) -> None:
        self._loop.answer(self._seat, row, join_tags(tags))
        self._chosen = None, []

    def _tags(self, row: int) -> list[str]:
        """Those turned on so far. A row that comes back starts with the ones that it has."""
        if self._chosen[0] == row:
            return self._chosen[1]
        steps = [] if row in self._loop.hidden_from(self._seat) else self._loop.standing(row)
        return self._loop.classes_in(steps[-1].label) if steps else []

    def _to_review(self) -> list[int]:
        loop, hidden = self._loop, self._loop.hidden_from(self._seat)
        return [row for row in (*loop.conflicts(), *loop.doubted()) if row not in hidden]

    def _status(self) -> str:
        loop = self._loop
        counts = loop.counts()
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
            if loop.tags:
                say(self._how_to_save(row))
            if not loop.learner.prior.schema.classes:
                choices.append(f"[a]dd a {'tag' if loop.tags else 'class'}")
            choices.append("[s]kip")
            choices += [f"[{_SPLIT}] not duplicates"] * bool(loop.copies_of(row))
        doubts = f"[d]oubts ({len(doubted)})" if doubted else "[d]oubts"
        say("  ".join([*choices, "[u]ndo", doubts, "[q]uit"]))

    def _how_to_save(self, row: int) -> str:
        if isinstance(self._keyboard, Pipe):
            return f"Give the tags on one line, as in 1{SEPARATOR}2, or {NO_TAG}."
        return (
            f"Tags: {', '.join(self._tags(row)) or 'none'}. A key turns one on or off; Enter saves."
        )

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
