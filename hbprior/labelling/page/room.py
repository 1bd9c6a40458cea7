"""Everyone who has the page open, around one loop: what each request does, and what it returns."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any, NamedTuple

from hbprior.labelling.classes import spelt_like
from hbprior.labelling.page import views
from hbprior.labelling.page.views import Json
from hbprior.labelling.session import Session
from hbprior.messages import InputError
from hbprior.spelling import folded, matching

_LONGEST_NOTE = 5000
_REASONS = 8


class Visitor(NamedTuple):
    """A browser has its own `seat`, so two people are shown different rows even under one name."""

    seat: str
    who: str


class Room:
    """Changes take turns under `lock`. The model works outside it, so no answer waits for that.

    `host` is the name of whoever ran the command.
    """

    def __init__(self, session: Session, host: str) -> None:
        self.session, self._loop, self.lock = session, session.loop, Lock()
        self.host = host
        self._names: dict[str, str] = {}
        self._at_the_model: list[str] = []

    def warm_up(self) -> None:
        self._loop.look_ahead()

    def close(self) -> None:
        """For good: the lock is kept, so that a late request changes nothing."""
        self.lock.acquire()
        for seat in self._names:
            self._loop.leave(seat)

    def has_host(self) -> bool:
        return folded(self.host) in map(folded, [*self._names.values()])

    def handle(self, action: str, visitor: Visitor, asked: Json) -> Json:
        loop, seat = self._loop, visitor.seat
        if action == "insight":
            with self._using_the_model(seat):
                return self._insight(seat, asked)
        if action == "doubts":
            with self._using_the_model(seat):
                asked = {"rows": loop.doubted()}
        with self.lock:
            self._names[seat] = visitor.who
            loop.sit(*visitor, is_host=folded(visitor.who) == folded(self.host))
            if (reply := self._look_up(action, seat, asked)) is not None:
                return reply
            try:
                notice = self._change(action, seat, asked)
            finally:
                self.session.keep_what_is_unsaved()
            # While the model works for someone else, the last ranking will do.
            refit = None if {*self._at_the_model} - {seat} else loop.refit_for(seat)
        if refit:
            with self._using_the_model(seat):
                refit()
        with self.lock:
            row = loop.next_row(seat, refit=False)
            return views.desk(self.session, seat, row) | {"notice": notice}

    @contextmanager
    def _using_the_model(self, seat: str) -> Iterator[None]:
        self._at_the_model.append(seat)
        try:
            yield
        finally:
            self._at_the_model.remove(seat)

    def _look_up(self, action: str, seat: str, asked: Json) -> Json | None:
        """None if the action is a change."""
        query = str(asked.get("query", ""))
        if action in views.LISTS:
            count = _whole(asked, "count", 10**9, views.AT_ONCE)
            return views.listed(self.session, action, seat, query, count)
        if action == "works":
            return views.works_like(self.session, self._row(asked), query)
        if action == "spelling":
            others = [name for name in self._loop.classes if name != asked.get("instead")]
            [same] = matching([name := _tidy(query)], others)
            if same in others:
                return {"same": same}
            self._loop.check_class_name(name)
            return {"near": spelt_like(name, others)}
        return None

    def _change(self, action: str, seat: str, asked: Json) -> str | None:
        """Returns what the loop has to say of it."""
        loop, name = self._loop, str(asked.get("name"))
        match action:
            case "answer":
                label = str(asked.get("label", ""))
                label = label if label in loop.classes else _tidy(label)
                new = [_tidy(str(name)) for name in _list(asked, "new")]
                return loop.answer(seat, self._row(asked), label, _note(asked), new)
            case "undo":
                return loop.undo(seat)
            case "unskip":
                return loop.unskip(seat)
            case "rename":
                return loop.rename(seat, name, _tidy(str(asked.get("to", ""))))
            case "remove":
                return loop.rename(seat, name, None)
            case "move":
                rows = [self._row({"row": row}) for row in _list(asked, "rows")]
                return loop.move(seat, rows, None if "to" not in asked else self._row(asked, "to"))
            case "skip":
                loop.skip(seat, self._row(asked))
            case "open":
                loop.review(seat, [loop.copies.get(row := self._row(asked), row)])
            case "doubts":
                hidden = loop.hidden_from(seat)
                if not (rows := [row for row in asked["rows"] if row not in hidden]):
                    raise InputError("No label is in doubt.")
                loop.review(seat, rows)
            case "look":
                loop.save()
            case _:
                raise InputError(f"There is no action {action!r}.")
        return None

    def _insight(self, seat: str, asked: Json) -> Json:
        loop, learner = self._loop, self._loop.learner
        loop.look_ahead()
        row = None if asked.get("row") is None else self._row(asked)
        reasons = [] if row is None else learner.reasons(row, _REASONS)
        with self.lock:  # the model has learned the first person's answer, and would give it away
            reasons = [] if row in loop.hidden_from(seat) else reasons
        insight: Json = {
            "reasons": [reason._asdict() | {"toward": str(reason.toward)} for reason in reasons]
        }
        insight["doubts"] = len(loop.doubted())
        if loop.find is None and (accuracy := learner.accuracy()) is not None:
            gain = learner.gain()
            insight["accuracy"] = accuracy.to_dict()
            insight["verdict"] = gain and {"stop": gain.stop, "text": gain.verdict}
        return insight

    def _row(self, asked: Json, name: str = "row") -> int:
        return _whole(asked, name, len(self._loop.is_unread))


def _whole(asked: Json, name: str, limit: int, default: Any = None) -> int:
    if type(value := asked.get(name, default)) is not int or not 0 <= value < limit:
        raise InputError(f"There is no {name} {value!r}. Reload the page.")
    return value


def _list(asked: Json, name: str) -> list[Any]:
    if not isinstance(values := asked.get(name, []), list):
        raise InputError(f"Send {name} as a list.")
    return values


def _tidy(text: str) -> str:
    return " ".join(text.split())


def _note(asked: Json) -> str:
    """On one line, as RIS needs it."""
    note = _tidy(
        "".join(char if char.isprintable() else " " for char in str(asked.get("note", "")))
    )
    if len(note) > _LONGEST_NOTE:
        raise InputError(f"A note may have {_LONGEST_NOTE:,} characters. Shorten this one.")
    return note
