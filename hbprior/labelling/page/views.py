"""What the page is told, as JSON. It draws all of it as text."""

from typing import Any

from hbprior.labelling.agreement import agreement
from hbprior.labelling.decisions import Step
from hbprior.labelling.session import Session, citation
from hbprior.labelling.works import members

Json = dict[str, Any]
LISTS = "answers", "conflicts", "duplicates"
AT_ONCE, _HEADING = 50, 200  # entries of a list, and characters of each
_FEW_CLASSES = 8  # up to here the buttons stay in one place
_WORKS_OFFERED = 10


def desk(session: Session, seat: str, row: int | None) -> Json:
    """The row to answer, and the progress that needs no refit."""
    loop = session.loop
    counts, agreed, search = loop.counts(), agreement(loop.decisions), None
    if loop.find is not None:
        test, (is_found, _) = loop.progress(), loop.is_found()
        search = {"stop": test.stop, "text": test.verdict, "hits": is_found.nonzero()[0].tolist()}
    return {
        "file": session.file.path.name,
        "unsaved": bool(loop.unsaved),
        "card": None if row is None else _card(session, seat, row),
        "classes": [
            {"name": name, "key": key, "count": counts[name]}
            for name, key in loop.decisions.keys.items()
        ],
        "likeliest": _likeliest(session, seat, row),
        "renamed": {name: loop.decisions.class_now(name) for name in loop.decisions.renamed},
        "areTags": loop.tags,
        "canAdd": not loop.has_fixed_classes,
        "read": len(loop.labels),
        "unread": int(loop.is_unread.sum()),
        "duplicates": len(loop.copies),
        "conflicts": len(loop.conflicts()),
        "skipped": len(loop.skipped(seat)),
        "awaiting": len(loop.awaiting()),
        "agreement": agreed and agreed._asdict(),
        "search": search,
    }


def _likeliest(session: Session, seat: str, row: int | None) -> list[str]:
    """The order of many classes. The model's would give away a first person's answer."""
    loop = session.loop
    if row is None or len(loop.classes) <= _FEW_CLASSES:
        return []
    if row in loop.hidden_from(seat):
        return loop.classes
    # To the model, a class with no label yet suits any unusual row.
    counts, chances = loop.counts(), loop.learner.chances(row)
    return sorted(
        loop.classes, key=lambda name: (not counts[name], -chances.get(name, 1), -counts[name])
    )


def _card(session: Session, seat: str, row: int) -> Json:
    loop, text = session.loop, session.file.text
    cells = session.file.rows.cells.iloc[row]
    shown, card = {*text}, {"row": row, "text": "\n".join(cells[text]).strip() if text else None}
    if (record := session.reference(row)) is not None:
        body = " ".join(str(card["text"]).split()).removeprefix(record["title"]).strip()
        card |= _reference(session, row) | {"text": record["abstract"] or body}
        shown |= {name for name, cell in cells.items() if cell.strip() in record.values()}
    others = [
        [name, cell] for name, cell in cells.items() if name not in shown and (cell or not text)
    ]
    answers = [] if row in loop.hidden_from(seat) else loop.standing(row)
    draft = loop.draft(seat, row)
    return card | {
        "tags": loop.classes_in(draft.label) if loop.tags and draft else [],
        "note": draft.note if draft else "",
        "cells": others,
        "copies": [_reference(session, copy) for copy in loop.copies_of(row)],
        "answers": [*map(_answer, answers)],
    }


def _reference(session: Session, row: int) -> Json:
    record = session.reference(row)
    assert record is not None
    fields = {name: record[name] for name in ("title", "authors", "abstract", "doi", "source")}
    return {"row": row, "citation": citation(record), **fields}


def _answer(step: Step) -> Json:
    return {"label": step.label, "who": step.who, "when": step.when, "note": step.note}


def works_like(session: Session, row: int, query: str) -> Json:
    works = session.works_like(row, query, _WORKS_OFFERED)
    return {"works": [_reference(session, work) for work in works]}


def listed(session: Session, kind: str, seat: str, query: str, count: int) -> Json:
    """The first `count` entries that hold every word of `query`, in any one of their copies."""
    loop, hidden = session.loop, session.loop.hidden_from(seat)
    if kind == "duplicates":
        copies = members(loop.copies, {*loop.copies.values()})
        # By their earliest record, so that a group keeps its place when its first one changes.
        rows = sorted(copies, key=lambda row: min(row, *copies[row]))
    else:
        latest = dict.fromkeys(step.row for step in reversed(loop.decisions.history))
        rows = (
            [row for row in latest if row in loop.steps] if kind == "answers" else loop.conflicts()
        )
        rows = [row for row in rows if row not in hidden]
        copies = members(loop.copies, rows)
    if query.strip():
        work_of = {record: row for row in rows for record in (row, *copies.get(row, ()))}
        answers = {
            record: " ".join(f"{step.label} {step.who} {step.note}" for step in loop.standing(row))
            for record, row in work_of.items()
            if kind != "duplicates"
        }
        matches = session.holding(query, [*work_of], answers)
        rows = [*dict.fromkeys(work_of[record] for record in matches)]

    def entry(row: int) -> Json:
        if kind == "duplicates":
            return {"records": [_reference(session, record) for record in (row, *copies[row])]}
        answers = [*map(_answer, loop.standing(row))]
        return {"row": row, "heading": _heading(session, row), "answers": answers}

    return {"total": len(rows), "entries": [*map(entry, rows[:count])]}


def _heading(session: Session, row: int) -> str:
    cells, text = session.file.rows.cells.iloc[row], session.file.text
    if (record := session.reference(row)) is not None and record["title"]:
        return record["title"]
    named = (f"{name}: {cell}" for name, cell in cells.items() if cell)
    whole = " ".join(cells[text]).strip() or ", ".join(named)
    return whole[:_HEADING] + "…" * (len(whole) > _HEADING)
