"""The labelling loop in a terminal: draw a row, and pass on what a key means."""

import shutil
import textwrap
import uuid

from hbprior.data.tags import NO_TAG, SEPARATOR, join_tags, split_tags
from hbprior.labelling.agreement import agreement
from hbprior.labelling.classes import spelt_like
from hbprior.labelling.decisions import ADD, COMMANDS, DOUBTS, QUIT, SKIP, UNDO
from hbprior.labelling.keyboard import BACK, DONE, MORE, Keys, Pipe
from hbprior.labelling.session import Session, citation
from hbprior.messages import InputError, counted, printable, say
from hbprior.spelling import matching

_SPLIT, _JOIN, _CLASSES, _UNSKIP = _SIGNS = "/", "=", "#", "-"
_REMOVE = "-"
_WORKS_OFFERED = 5
_LINES_INTO_A_PIPE, _FEWEST_LINES, _LINES_BELOW = 60, 5, 7


class Dialogue:
    def __init__(self, session: Session, keyboard: Pipe | Keys, who: str) -> None:
        self._session, self._loop, self._keyboard = session, session.loop, keyboard
        self._seat = uuid.uuid4().hex[:12]
        self._loop.sit(self._seat, who)
        self._is_shared = session.file.rows.cells.duplicated(session.file.text or None, keep=False)
        self._page = 0
        self._row: int | None = None
        self._chosen: tuple[int | None, list[str]] = None, []
        self._new_names: list[str] = []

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
            self._answer(row, join_tags(self._tags(row)))
        elif row is not None and key == SKIP:
            loop.skip(seat, row)
        elif row is not None and key == ADD:
            self._add_class(row)
        elif row is not None and key == _SPLIT:
            self._split(row)
        elif row is not None and key == _JOIN:
            self._join(row)
        elif key == _CLASSES:
            self._change_class()
        elif key == _UNSKIP:
            say(loop.unskip(seat))
        elif key == UNDO:
            say(loop.undo(seat))
        elif key == DOUBTS:
            loop.review(seat, rows := self._to_review())
            say(f"{counted(len(rows), 'label')} to look at again.")
        else:
            return key not in (QUIT, None)
        return True

    def _next_key(self, row: int | None) -> tuple[str | None, list[str] | None]:
        """With the classes that it names, if it does. From a pipe, a name will do for its key."""
        loop = self._loop
        meanings = {key: name for name, key in loop.decisions.keys.items()}
        if isinstance(self._keyboard, Pipe):
            meanings |= {name: name for name in loop.classes}
        while (key := self._keyboard.key()) is not None:
            parts = split_tags(key) if loop.tags else [key]
            if row is not None and all(part in meanings for part in parts):
                return key, [meanings[part] for part in parts]
            if key in (*COMMANDS, *_SIGNS, MORE, BACK) or (key == DONE and loop.tags):
                break
            if key != DONE:
                unknown = f"{key!r} is neither a class nor a command."
                say("No row is left." if row is None else unknown)
        return key, None

    def _ask(self, question: str, is_a_class: bool = False) -> str:
        def advise(typed: str) -> str:
            near = is_a_class and spelt_like(typed, self._loop.classes)
            return f"(did you mean {near}?)" if near else ""

        say(question)
        return " ".join(self._keyboard.line(advise).split())

    def _add_class(self, row: int) -> None:
        if typed := self._ask(f"The new {self._noun}'s name:", is_a_class=True):
            if (name := matching([typed], self._loop.classes)[0]) not in self._loop.classes:
                self._loop.check_class_name(name)
                self._new_names.append(name)
            self._choose(row, [name])

    @property
    def _noun(self) -> str:
        return "tag" if self._loop.tags else "class"

    def _change_class(self) -> None:
        loop = self._loop
        if not (typed := self._ask(f"The key or name of the {self._noun} to change:")):
            return
        by_key = {
            key: name for name, key in loop.decisions.keys.items() if typed not in loop.classes
        }
        if (old := by_key.get(typed, matching([typed], loop.classes)[0])) not in loop.classes:
            raise InputError(f"There is no {self._noun} {typed!r}.")
        question = f"A new name for {old}; another's, to merge them; or {_REMOVE} to remove it:"
        if new := self._ask(question, is_a_class=True):
            say(loop.rename(self._seat, old, None if new == _REMOVE else new))
            self._chosen = None, []

    def _split(self, row: int) -> None:
        if len(copies := self._loop.copies_of(row)) > 1:
            typed = self._ask("The numbers of the copies that together are another work:")
            copies = self._numbered(typed, copies)
        if copies:
            say(self._loop.move(self._seat, copies))

    def _join(self, row: int) -> None:
        query = self._ask("Words of the record that this is a copy of, if its title is another:")
        if not (works := self._session.works_like(row, query, _WORKS_OFFERED)):
            raise InputError("No other record has those words.")
        for number, work in enumerate(works, 1):
            say(f"{number}: {self._cited(work)}")
        for work in self._numbered(self._ask("Its number:"), works)[:1]:
            say(self._loop.move(self._seat, [row, *self._loop.copies_of(row)], work))

    def _numbered(self, typed: str, rows: list[int]) -> list[int]:
        by_number = {str(number): row for number, row in enumerate(rows, 1)}
        if not {*(numbers := typed.replace(",", " ").split())} <= {*by_number}:
            raise InputError(f"Give numbers from 1 to {len(rows)}.")
        return [by_number[number] for number in dict.fromkeys(numbers)]

    def _choose(self, row: int, names: list[str]) -> None:
        """A key turns a tag on or off. A line from a pipe is the whole answer."""
        if not self._loop.tags:
            self._answer(row, names[0])
        elif isinstance(self._keyboard, Pipe):
            self._answer(row, join_tags(names))
        else:
            self._chosen = row, sorted({*self._tags(row)} ^ {*names})

    def _answer(self, row: int, label: str) -> None:
        """The terminal takes no note, so one from the page stays."""
        loop, draft = self._loop, self._loop.draft(self._seat, row)
        new = [name for name in loop.classes_in(label) if name in self._new_names]
        self._chosen, self._new_names = (None, []), []
        if notice := loop.answer(self._seat, row, label, draft.note if draft else "", new):
            say(notice)

    def _tags(self, row: int) -> list[str]:
        """Those turned on so far. A row that comes back starts with the ones that it had."""
        if self._chosen[0] == row:
            return self._chosen[1]
        draft = self._loop.draft(self._seat, row)
        return self._loop.classes_in(draft.label) if draft else []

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
        for line in ["", *(self._the_end() if row is None else self._paged(row))]:
            say(line)
        if row not in (None, self._row) and self._keyboard.drop_early_keys():
            say("A key that was pressed before this row could be read is ignored.")
        self._row = row
        say(self._status())  # after the row, which can be read while this is worked out
        doubted, choices = self._to_review(), []
        if row is not None:
            self._show_answers(row, row in doubted)
            choices = [f"[{key}] {name}" for name, key in loop.decisions.keys.items()]
            if loop.tags:
                say(self._how_to_save(row))
            choices += [f"[a]dd a {self._noun}"] * (not loop.has_fixed_classes)
            choices.append("[s]kip")
            choices += [f"[{_SPLIT}] not duplicates"] * bool(loop.copies_of(row))
            choices += [f"[{_JOIN}] a duplicate of"] * (self._session.reference(row) is not None)
        if skipped := loop.skipped(self._seat):
            choices.append(f"[{_UNSKIP}] skipped ({len(skipped)})")
        if loop.classes and not loop.has_fixed_classes:
            choices.append(f"[{_CLASSES}] change a {self._noun}")
        doubts = f"[d]oubts ({len(doubted)})" if doubted else "[d]oubts"
        say("  ".join([*choices, "[u]ndo", doubts, "[q]uit"]))

    def _the_end(self) -> list[str]:
        lines = ["No row is left to label."]
        if awaiting := len(self._loop.awaiting()):
            lines.append(f"A second person has yet to answer {counted(awaiting, 'row')}.")
        if conflicts := len(self._loop.conflicts()):
            lines.append(f"Press {DOUBTS} to settle {counted(conflicts, 'conflict')}.")
        return lines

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
        lines = [
            part for line in self._lines(row) for part in textwrap.wrap(printable(line), width)
        ]
        is_piped = isinstance(self._keyboard, Pipe)
        size = _LINES_INTO_A_PIPE if is_piped else max(height - _LINES_BELOW, _FEWEST_LINES)
        if (pages := -(-len(lines) // size)) <= 1:
            return lines
        self._page = page = min(max(self._page, 0), pages - 1)
        ways = [f"{MORE} or space for more"] * (page + 1 < pages)
        ways += [f"{BACK} to go back"] * (page > 0)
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
        if session.reference(row) is not None:
            lines.append(self._cited(row, with_title=False))
        copies = self._loop.copies_of(row)
        for number, copy in enumerate(copies, 1):
            lines.append(f"Also as{f' ({number})' * (len(copies) > 1)}: {self._cited(copy)}")
        return lines

    def _cited(self, row: int, with_title: bool = True) -> str:
        record = self._session.reference(row)
        assert record is not None
        parts = (
            record["title"] * with_title,
            citation(record),
            record["doi"],
            f"[{record['source']}]",
        )
        return "  ".join(filter(None, parts))
