"""The file of labels that `hbprior label` keeps, as CSV or as RIS, and the notes beside it."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import pandas as pd

from hbprior.files.audit import ANSWERS, AUDIT, COPY, NOTE, WHEN, WHO
from hbprior.files.cells import identifiers
from hbprior.files.header import Expected
from hbprior.files.joining import require, respelt
from hbprior.files.opening import open_sheet
from hbprior.files.output import copy_aside, csv_line
from hbprior.files.references.fields import EXCLUDE, INCLUDE
from hbprior.files.references.ris import records_of, with_asreview_note, with_decision
from hbprior.files.references.tables import with_fields, with_text
from hbprior.files.sheet import AND, FileFormat, Sheet
from hbprior.labelling.classes import excluding, sought_in
from hbprior.labelling.decisions import Claim, Decisions, Move, Renaming, Step, agreed, spelt_alike
from hbprior.labelling.matching import positions_in
from hbprior.labelling.works import Works, members
from hbprior.messages import InputError
from hbprior.spelling import name_key
from hbprior.store.locking import locked
from hbprior.store.replacing import replacing

_BETWEEN = " | "


def notes_on(path: Path) -> dict[str, Any]:
    """What a table of labels cannot hold. Without them, the loop only knows less.

    They are void once the output is deleted, or after a run that did nothing.
    """
    notes = _notes(path)
    is_in_use = any(Claim(*claim).is_live for claim in notes.get("claims", {}).values())
    has_only_edits = not notes.get("labels") and (notes.get("renamings") or notes.get("moves"))
    return notes if path.exists() or is_in_use or has_only_edits else {}


def settings_in(notes: dict[str, Any]) -> Decisions:
    """All that the notes say apart from the answers. Release 0.3.0 wrote fewer of them."""
    searches = (sought_in(step[3]) for step in reversed(notes.get("history", [])))
    decisions = Decisions(
        keys=dict(notes.get("keys", {})),
        find=notes["find"] if "find" in notes else next(filter(None, searches), None),
        renamed=notes.get("renamed", {}),
        placed=notes.get("placed", {}),
        sources=notes.get("sources", {}),
        claims={seat: Claim(*claim) for seat, claim in notes.get("claims", {}).items()},
        double=notes.get("double", 0.0),
        are_tags=notes.get("tags", False),
    )
    decisions.add_classes(notes.get("classes", []))
    return decisions


def _notes(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return json.loads(_notes_path(path).read_bytes())
    return {}


def _notes_path(path: Path) -> Path:
    return (path := path.resolve()).with_name(f".{path.name}.json")


class Line(NamedTuple):
    """What a file says of a row, beside the row's own cells. `screened` is for ASReview's note."""

    label: Any = None
    audit: Mapping[str, str] = {}
    screened: str | None = None


class LineWriter:
    """The file is written whole after each answer, so lines that have not changed are kept."""

    def __init__(self, rows: Sheet, label: str, as_ris: bool) -> None:
        self._rows, self._label, self._as_ris = rows, label, as_ris
        self._columns: list[str] = []
        self._known: dict[int, tuple[Line, bytes]] = {}

    def encoded(self, lines: dict[int, Line]) -> bytes:
        used = {name for line in lines.values() for name in line.audit}
        if (columns := [name for name in AUDIT if name in used]) != self._columns:
            self._columns, self._known = columns, {}
        new = [row for row, line in lines.items() if self._known.get(row, [None])[0] != line]
        for row, cells in zip(new, self._rows.cells.iloc[new].to_numpy(), strict=True):
            self._known[row] = lines[row], self._written(row, cells, lines[row]).encode()
        header = "" if self._as_ris else csv_line([*self._rows.cells, self._label, *columns])
        return b"".join([header.encode(), *(self._known[row][1] for row in lines)])

    def _written(self, row: int, cells: Any, line: Line) -> str:
        label = "" if line.label is None else str(line.label)
        if self._as_ris:
            record = self._rows.records[row]
            if line.screened is not None:
                record = with_asreview_note(record, line.screened)
            return with_decision(record, label, line.audit)
        return csv_line([*cells, label, *(line.audit.get(name, "") for name in self._columns)])


class AnswerFile:
    """A `Store` of decisions. Its rows are the source's, and then any that only the file has.

    `document` names the column of text, if there is one, and `names` maps known labels to their
    classes. A file that was edited elsewhere is copied aside before it is rewritten. A decision on
    one of `works` is written on each of its copies.
    """

    def __init__(
        self,
        path: Path,
        source: Sheet,
        label: str,
        document: str | None,
        names: dict[str, str],
        decimal: str | None,
        works: Works,
    ) -> None:
        self.path, self._is_ris = path, path.suffix.lower() == ".ris"
        if self._is_ris and not source.records:
            if not len(source.fields):
                raise InputError(f"Only references can be written to {path}. Name a .csv file.")
            source = source._replace(records=records_of(source.fields))
        self.label, self._names, self._decimal = label, names, decimal
        spelling = {name_key(name): name for name in source.cells}
        self._columns = [
            name for name in source.cells if name_key(name) != name_key(label) and name not in AUDIT
        ]
        self.rows = source._replace(cells=source.cells[self._columns].reset_index(drop=True))
        parts = [] if document is None else [document]
        if document and name_key(document) not in spelling:
            parts = document.split(AND)
        self.text = [spelling[name_key(part)] for part in parts]
        self._works, self._starts_afresh = works, not notes_on(path)
        # The file as last seen: whether a loop wrote it, whether it lacks labels, and those by row.
        self._bytes, self._is_ours, self._is_behind = b"", True, False
        self._is_new = True
        self._lines: dict[int, Line] = {}
        self._rows_read: list[int] = []
        self._writer = LineWriter(self.rows, label, self._is_ris)

    @contextmanager
    def editing(self) -> Iterator[Decisions]:
        with locked(self.path, seconds=20):
            decisions = self.load()
            before = Decisions(*map(copy, vars(decisions).values()))
            yield decisions
            has_changed = self._is_behind or any(
                getattr(decisions, name) != getattr(before, name)
                for name in ("labels", "history", "placed")
            )
            if has_changed or decisions != before or self._starts_afresh:
                self._save(decisions, has_changed)

    def content(self, decisions: Decisions) -> bytes:
        return self._writer.encoded(self._lines_of(decisions))

    def _lines_of(self, decisions: Decisions) -> dict[int, Line]:
        """A row that was read stays when it loses its label, since it may hold a user's note."""
        lines, steps = dict.fromkeys(self._rows_read, Line()), decisions.by_row()
        copies = self._works.copies(decisions)
        copies_of = members(copies, steps)
        for row in (row for row in steps if copies.get(row) not in steps):
            label, audit = decisions.labels.get(row), audit_of(steps[row])
            lines[row] = Line(label, audit)
            for copy_row in copies_of.get(row, ()):
                # One that was answered before it was joined to the work keeps its names and notes.
                joined = audit_of(steps.get(copy_row, []))
                lines[copy_row] = Line(label, {**(joined or audit), COPY: "yes"})
        if not self._is_ris or decisions.find is None:
            return lines
        meaning = dict.fromkeys(excluding(decisions.classes, decisions.find), EXCLUDE)
        meaning[decisions.find] = INCLUDE
        return {
            row: line._replace(screened=meaning.get(line.label, "")) for row, line in lines.items()
        }

    def load(self) -> Decisions:
        notes = _notes(self.path)
        if self._starts_afresh and not notes_on(self.path):
            notes = {name: notes[name] for name in ("placed", "apart", "double") if name in notes}
        self._catch_up(notes)
        decisions = settings_in(notes)
        decisions.placed = self._works.renewed(decisions.placed)
        self._place_apart(decisions, notes.get("apart", []))
        leaders = self._leaders(decisions, self._labels_as_saved(notes))
        if _are_on(notes, self._lines):
            rows = list(self._lines)
            history = [Step(rows[line], *fields) for line, *fields in notes["history"]]
            decisions.renamings = [Renaming(*fields) for fields in notes.get("renamings", [])]
            decisions.moves = [Move(*fields) for fields in notes.get("moves", [])]
        else:
            answered = (row for row in self._lines if not self._echoes(row, leaders.get(row)))
            history = [step for row in answered for step in _steps(row, self._lines[row])]
        steps = self._take_answers(decisions, history, leaders)
        if self._is_new:  # the input may have gained copies of works that are decided
            self._is_behind |= any(
                first in steps and row not in self._lines
                for row, first in self._works.copies(decisions).items()
            )
            self._is_new = False
        return decisions

    def _take_answers(
        self, decisions: Decisions, history: list[Step], copies: Collection[int]
    ) -> dict[int, list[Step]]:
        """A copy's line has its work's label, so only answers from before it was joined count."""
        labels = {row: line.label for row, line in self._lines.items() if row not in copies}
        answered = {step.row for step in history}
        # These were copies when the file was written, and are no longer.
        parted = [
            Step(row, label) for row, label in labels.items() if label and row not in answered
        ]
        decisions.history = spelt_alike(
            [step._replace(stamp=step.stamp or k) for k, step in enumerate(history + parted, 1)]
        )
        steps = decisions.by_row()
        labels |= {row: agreed(steps[row]) for row in copies if row in steps}
        decisions.labels = {row: label for row, label in labels.items() if label is not None}
        return steps

    def _catch_up(self, notes: dict[str, Any]) -> None:
        if (data := self.path.read_bytes() if self.path.exists() else b"") == self._bytes:
            return
        self._names = self._names | {name: name for name in notes.get("classes", [])}
        lines = self._merged(*self._read(data), self._noted_rows(notes)) if data else {}
        # No loop did this: the file was deleted, or a spreadsheet saved an older copy over it.
        if not _are_on(notes, lines):
            lost = {row: line for row, line in self._lines.items() if row not in lines}
            lines, self._is_behind = lines | lost, self._is_behind or bool(lost)
        self._bytes, self._lines, self._rows_read = data, lines, list(lines)

    def _noted_rows(self, notes: dict[str, Any]) -> dict[int, int]:
        """By line of the file as it was saved, its reference in the input."""
        row_named, names = self._works.row_named, notes.get("records", [])
        return {line: row_named[name] for line, name in enumerate(names) if name in row_named}

    def _labels_as_saved(self, notes: dict[str, Any]) -> dict[int, Any]:
        """By row, before any edit elsewhere. Release 0.3.0 noted the lines only by their order."""
        labels = notes.get("labels", [])
        if "records" in notes and not _are_on(notes, self._lines):
            return {row: labels[line] for line, row in self._noted_rows(notes).items()}
        return (
            dict(zip(self._lines, labels, strict=True)) if len(labels) == len(self._lines) else {}
        )

    def _place_apart(self, decisions: Decisions, names: list[str]) -> None:
        """Release 0.3.0 listed the records that were each taken out of their group."""
        names_of_rows = self._works.names if names else []
        apart = {row for row, name in enumerate(names_of_rows) if name.partition(" ")[0] in names}
        placed = {names_of_rows[row]: f"{names_of_rows[row]} alone" for row in apart}
        for group in self._works.groups_of(decisions, apart):
            rest = [row for row in group if row not in apart]
            known = [row for row in rest if row in self._lines] or rest[:1]
            placed |= {names_of_rows[row]: names_of_rows[known[0]] for row in known}
        decisions.placed |= placed

    def _leaders(self, decisions: Decisions, saved: dict[int, Any]) -> dict[int, int]:
        """By line of a copy, the row whose label it follows: the work's main line, if it has one.

        A copy that was itself given another label becomes another work.
        """
        given, leaders, lines = self._works.given(decisions), {}, self._lines
        for group in self._works.groups_of(decisions, lines):
            written = [
                row
                for row in group
                if row in lines and (lines[row].label or lines[row].audit or saved.get(row))
            ]
            written.sort(key=lambda row: COPY in lines[row].audit)
            leader, *others = [*(row for row in group if row in given), *written] or group[:1]
            label = given[leader] if leader in given else lines.get(leader, Line()).label
            for row in (row for row in others if row not in given):
                line = lines[row]
                is_as_saved = COPY in line.audit and line.label == saved.get(row)
                is_in_conflict = ANSWERS in line.audit and COPY not in line.audit
                if is_as_saved or line.label == label or not (line.label or is_in_conflict):
                    leaders[row] = leader
                else:
                    work = f"{self._works.names[leader]} as {line.label}"
                    self._works.place(decisions, [row], work)
                self._is_behind |= line.label != label and leader not in given
        return leaders

    def _echoes(self, row: int, leader: int | None) -> bool:
        """Whether a copy's line holds no answer of its own that agrees with its work's."""
        if leader is None or leader not in self._lines:
            return leader is not None
        line, main = self._lines[row], self._lines[leader]
        is_joined = any(line.audit.get(name) != main.audit.get(name) for name in (WHO, WHEN))
        return not (is_joined and line.label == main.label)

    def _read(self, data: bytes) -> tuple[Sheet, list[Line]]:
        """The file's rows and its labels. Every word that a loop wrote is a class, even N/A."""
        names = [self.label, *self._columns]
        saved = respelt(
            open_sheet(self.path, Expected.of(names, documents=False), FileFormat()), names
        )
        if self._is_ris and not saved.records:
            raise InputError(f"{self.path} holds no RIS records. Name another file for the labels.")
        if len(self.rows.fields) and not len(saved.fields):
            saved = with_fields(saved)
        if len(saved.fields) and self.text == ["text"]:
            saved = with_text(saved)
        if saved.records:  # RIS has no columns to name
            saved = saved.renamed({"label": self.label})
        else:
            require(saved, [self.label], "--label")
            require(saved, self.text, "--text")
        typed = saved.cells.get(self.label, pd.Series("", saved.cells.index, "str"))
        audits = saved.cells.reindex(columns=list(AUDIT), fill_value="").to_dict("records")
        lines = [
            Line(label, {name: cell for name, cell in audit.items() if cell})
            for label, audit in zip(typed, audits, strict=True)
        ]
        saved = saved._replace(
            cells=saved.cells.drop(columns=[self.label, *AUDIT], errors="ignore")
        )
        written = LineWriter(saved, self.label, self._is_ris).encoded(dict(enumerate(lines)))
        gaps = {"gaps": [""]} if written == data else {}
        labels = identifiers(typed, self._names, **gaps)
        classes = [
            None if label is None else self._names.get(str(label), str(label)) for label in labels
        ]
        self._is_ours = written == data and [name or "" for name in classes] == list(typed)
        return saved, [line._replace(label=name) for line, name in zip(lines, classes, strict=True)]

    def _merged(self, saved: Sheet, lines: list[Line], noted: dict[int, int]) -> dict[int, Line]:
        """Take in the file's own rows and columns, and return its lines by row."""
        ours = self.rows._replace(cells=self.rows.cells[self._columns])
        text = [name for name in self.text if name in saved.cells]
        row_of = positions_in(ours, saved, text, noted)
        new = [line for line in range(len(lines)) if line not in row_of]
        row_of |= {line: len(self.rows.cells) + k for k, line in enumerate(new)}
        rows = [row_of[line] for line in range(len(lines))]
        cells = pd.concat([self.rows.cells, saved.cells.iloc[new]], ignore_index=True).fillna("")
        cells.loc[rows, saved.cells.columns] = saved.cells.to_numpy()
        records = dict(enumerate(self.rows.records)) | dict(zip(rows, saved.records, strict=False))
        in_order = tuple(records[row] for row in range(len(cells))) if self._is_ris else ()
        self.rows = self.rows._replace(cells=cells, records=in_order)
        self._writer = LineWriter(self.rows, self.label, self._is_ris)
        return dict(zip(rows, lines, strict=True))

    def _save(self, decisions: Decisions, has_changed: bool) -> None:
        lines = self._lines_of(decisions) if has_changed else self._lines
        line_of, names = {row: line for line, row in enumerate(lines)}, self._works.names
        notes = {
            "classes": decisions.classes,
            "keys": decisions.keys,
            "find": decisions.find,
            "renamed": decisions.renamed,
            "decimal": self._decimal,
            **_outline(lines),
            "records": [names[row] if row < len(names) else None for row in lines if names],
            "history": [[line_of[step.row], *step[1:]] for step in decisions.history],
            "placed": decisions.placed,
            "renamings": decisions.renamings,
            "moves": decisions.moves,
            "sources": decisions.sources,
            "claims": decisions.claims,
            "double": decisions.double,
            "tags": decisions.are_tags,
        }
        with ExitStack() as files:  # both are written before either is replaced
            files.enter_context(replacing(_notes_path(self.path))).write_text(json.dumps(notes))
            if has_changed:
                if not self._is_ours:
                    copy_aside(self.path)
                    self._is_ours = True
                data = self._writer.encoded(lines) if lines else b""
                files.enter_context(replacing(self.path)).write_bytes(data)
        self._starts_afresh = False
        if has_changed:
            self._bytes, self._lines, self._is_behind = data, lines, False
            if not lines:
                self.path.unlink()


def _outline(lines: dict[int, Line]) -> dict[str, Any]:
    """What changes if the lines are sorted or relabelled elsewhere."""
    signatures = "".join(
        line.audit.get(name, "") for line in lines.values() for name in (WHO, WHEN)
    )
    return {"labels": [line.label for line in lines.values()], "signed": crc32(signatures.encode())}


def _are_on(notes: dict[str, Any], lines: dict[int, Line]) -> bool:
    return _outline(lines) == {"labels": notes.get("labels"), "signed": notes.get("signed", 0)}


def _steps(row: int, line: Line) -> list[Step]:
    """A label that the answers do not explain was typed into the file, and overrules them."""
    steps = steps_in(line.audit, row, line.label)
    if agreed(steps) == line.label:
        return steps
    return [] if line.label is None else [*steps, Step(row, line.label)]


def audit_of(steps: Sequence[Step]) -> dict[str, str]:
    """A row's answers, side by side in each cell. Those of nobody in particular leave no trace."""
    if not any(step.who for step in steps):
        return {}
    values = {
        WHO: [step.who for step in steps],
        WHEN: [step.when for step in steps],
        ANSWERS: [str(step.label) for step in steps] * (len(steps) > 1),
        NOTE: [step.note for step in steps] * any(step.note for step in steps),
    }
    return {
        name: _BETWEEN.join(
            part.replace("|", "¦") if len(parts) > 1 else part for part in parts
        ).strip()
        for name, parts in values.items()
        if parts
    }


def steps_in(cells: Mapping[str, str], row: int, label: str | None) -> list[Step]:
    """The answers that `audit_of` wrote, for a file that has lost its notes."""
    if not cells.get(ANSWERS):
        who, when, note = (cells.get(name, "") for name in (WHO, WHEN, NOTE))
        return [Step(row, label, None, "", who, when, note, bool(who))] * (label is not None)
    answers, names, times, notes = (
        [part.strip().replace("¦", "|") for part in cells.get(name, "").split("|")]
        for name in (ANSWERS, WHO, WHEN, NOTE)
    )
    more = ([*parts, *[""] * len(answers)] for parts in (names, times, notes))
    return [
        Step(row, answer, None, "", who, when, note, k < 2 or label is None)
        for k, (answer, who, when, note) in enumerate(zip(answers, *more, strict=False))
    ]
