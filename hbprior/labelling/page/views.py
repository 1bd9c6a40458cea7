"""What the page is told, as JSON. It draws all of it as text."""

from collections.abc import Iterator
from typing import Any

from hbprior.labelling.agreement import agreement
from hbprior.labelling.decisions import Step
from hbprior.labelling.session import Session, citation
from hbprior.labelling.works import members
from hbprior.spelling import folded

Json = dict[str, Any]
LISTS = "answers", "conflicts", "duplicates"
_AT_ONCE, _HEADING = 50, 200  # entries of a list, and characters of each


def desk(session: Session, seat: str, row: int | None) -> Json:
    """The row to answer, and the progress that needs no refit."""
    loop = session.loop
    counts, agreed, search = loop.counts(), agreement(loop.decisions), None
    if loop.find is not None:
        found, (is_found, _) = loop.progress(), loop.is_found()
        search = {"stop": found.stop, "text": found.verdict, "hits": is_found.nonzero()[0].tolist()}
    return {
        "file": session.file.path.name,
        "unsaved": bool(loop.unsaved),
        "card": None if row is None else _card(session, seat, row),
        "classes": [
            {"name": name, "key": key, "count": counts[name]}
            for key, name in session.keys().items()
        ],
        "areTags": loop.tags,
        "canAdd": not loop.learner.prior.schema.classes,
        "read": len(loop.labels),
        "unread": int(loop.is_unread.sum()),
        "duplicates": len(loop.copies),
        "conflicts": len(loop.conflicts()),
        "awaiting": len(loop.awaiting()),
        "agreement": agreed and agreed._asdict(),
        "search": search,
    }


def _card(session: Session, seat: str, row: int) -> Json:
    loop, text = session.loop, session.file.text
    cells = session.file.rows.cells.iloc[row]
    shown, card = {*text}, {"row": row, "text": "\n".join(cells[text]).strip() if text else None}
    if (it := session.reference(row)) is not None:
        body = " ".join(str(card["text"]).split()).removeprefix(it["title"]).strip()
        card |= _reference(session, row) | {"text": it["abstract"] or body}
        shown |= {name for name, cell in cells.items() if cell.strip() in it.to_numpy()}
    others = [
        [name, cell] for name, cell in cells.items() if name not in shown and (cell or not text)
    ]
    answers = [] if row in loop.hidden_from(seat) else loop.standing(row)
    return card | {
        "tags": loop.classes_in(answers[-1].label) if loop.tags and answers else [],
        "cells": others,
        "copies": [_reference(session, each) for each in loop.copies_of(row)],
        "answers": [*map(_answer, answers)],
    }


def _reference(session: Session, row: int) -> Json:
    it = session.reference(row)
    assert it is not None
    return {"row": row, "citation": citation(it), **it[["title", "authors", "doi", "source"]]}


def _answer(step: Step) -> Json:
    return {"label": step.label, "who": step.who, "when": step.when, "note": step.note}


def listed(session: Session, kind: str, seat: str, query: str, start: int) -> Json:
    """The entries that hold every word of `query`, the latest first, and a page at a time."""
    loop, words = session.loop, folded(query).split()
    groups = members(loop.copies, {*loop.copies.values()}) if kind == "duplicates" else {}
    if kind == "answers":
        latest = dict.fromkeys(step.row for step in reversed(loop.decisions.history))
        hidden = loop.hidden_from(seat)
        rows = [row for row in latest if row in loop.steps and row not in hidden]
    else:
        rows = sorted(groups) if kind == "duplicates" else loop.conflicts()
    if words:
        texts = _searched(session, rows, with_answers=not groups)
        rows = [
            row for row, it in zip(rows, texts, strict=True) if all(map(it.__contains__, words))
        ]

    def entry(row: int) -> Json:
        if groups:
            return {"records": [_reference(session, each) for each in (row, *groups[row])]}
        answers = [*map(_answer, loop.standing(row))]
        return {"row": row, "heading": _heading(session, row), "answers": answers}

    return {"total": len(rows), "entries": [*map(entry, rows[start : start + _AT_ONCE])]}


def _searched(session: Session, rows: list[int], with_answers: bool) -> Iterator[str]:
    for row, cells in zip(rows, session.file.rows.cells.iloc[rows].to_numpy(), strict=True):
        steps = session.loop.standing(row) if with_answers else []
        yield folded(" ".join([*cells, *(f"{it.label} {it.who} {it.note}" for it in steps)]))


def _heading(session: Session, row: int) -> str:
    cells, text = session.file.rows.cells.iloc[row], session.file.text
    if (it := session.reference(row)) is not None and it["title"]:
        return it["title"]
    whole = " ".join(cells[text]).strip() or ", ".join(
        f"{k}: {it}" for k, it in cells.items() if it
    )
    return whole[:_HEADING] + "…" * (len(whole) > _HEADING)
