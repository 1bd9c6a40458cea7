"""Everyone who has the page open, around one loop: what each request does, and what it returns."""

from threading import Lock
from typing import Any, NamedTuple

from hbprior.labelling.page import views
from hbprior.labelling.page.views import Json
from hbprior.labelling.session import Session, checked_name
from hbprior.messages import InputError

_LONGEST_NOTE = 5000
_REASONS = 8


class Visitor(NamedTuple):
    """A browser has its own `seat`, so two people are shown different rows even under one name."""

    seat: str
    who: str


class Room:
    """Changes take turns under `lock`. The model works outside it, so no answer waits for that."""

    def __init__(self, session: Session) -> None:
        self.session, self._loop, self.lock = session, session.loop, Lock()
        self._seats: set[str] = set()

    def warm_up(self) -> None:
        self._loop.look_ahead()

    def close(self) -> None:
        """For good: the lock is kept, so that a late request changes nothing."""
        self.lock.acquire()
        for seat in self._seats:
            self._loop.leave(seat)

    def handle(self, action: str, visitor: Visitor, asked: Json) -> Json:
        if action == "insight":
            return self._insight(asked)
        if action == "doubts":
            asked = {"rows": self._loop.doubted()}
        with self.lock:
            self._seats.add(visitor.seat)
            self._loop.sit(*visitor)
            if action in views.LISTS:
                query, start = str(asked.get("query", "")), _whole(asked, "start", 10**9, 0)
                return views.listed(self.session, action, visitor.seat, query, start)
            try:
                self._change(action, visitor.seat, asked)
                return views.desk(self.session, visitor.seat, self._loop.next_row(visitor.seat))
            finally:
                self.session.keep_what_is_unsaved()

    def _change(self, action: str, seat: str, asked: Json) -> None:
        loop = self._loop
        match action:
            case "answer":
                label = str(asked.get("label", ""))
                for name in {*loop.classes_in(label)} - {*loop.classes}:
                    checked_name(name, "A class's name")
                label = label if label in loop.classes else " ".join(label.split())
                loop.answer(seat, self._row(asked), label, _note(asked))
            case "skip":
                loop.skip(seat, self._row(asked))
            case "undo":
                loop.undo(seat)
            case "open":
                loop.review(seat, [loop.copies.get(row := self._row(asked), row)])
            case "doubts" if rows := [
                it for it in asked["rows"] if it not in loop.hidden_from(seat)
            ]:
                loop.review(seat, rows)
            case "doubts":
                raise InputError("No label is in doubt.")
            case "split":
                loop.split(self._row(asked))
            case "look":
                loop.save()
            case _:
                raise InputError(f"There is no action {action!r}.")

    def _insight(self, asked: Json) -> Json:
        loop, learner = self._loop, self._loop.learner
        loop.look_ahead()
        reasons = [] if asked.get("row") is None else learner.reasons(self._row(asked), _REASONS)
        found: Json = {"reasons": [it._asdict() | {"toward": str(it.toward)} for it in reasons]}
        found["doubts"] = len(loop.doubted())
        if loop.find is None and (accuracy := learner.accuracy()) is not None:
            found["accuracy"] = accuracy.to_dict()
            found["verdict"] = (gain := learner.gain()) and {
                "stop": gain.stop,
                "text": gain.verdict,
            }
        return found

    def _row(self, asked: Json) -> int:
        return _whole(asked, "row", len(self._loop.is_unread))


def _whole(asked: Json, name: str, limit: int, default: Any = None) -> int:
    if type(value := asked.get(name, default)) is not int or not 0 <= value < limit:
        raise InputError(f"There is no {name} {value!r}. Reload the page.")
    return value


def _note(asked: Json) -> str:
    """On one line, as RIS needs it."""
    note = "".join(it if it.isprintable() else " " for it in str(asked.get("note", "")))
    if len(note := " ".join(note.split())) > _LONGEST_NOTE:
        raise InputError(f"A note may have {_LONGEST_NOTE:,} characters. Shorten this one.")
    return note
