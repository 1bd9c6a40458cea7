"""The file of labels that `hbprior label` keeps, as CSV or as RIS, and the notes beside it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import replace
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
from hbprior.files.references.ris import records_of, with_decision
from hbprior.files.references.tables import with_fields, with_text
from hbprior.files.sheet import AND, FileFormat, Sheet
from hbprior.labelling.decisions import Decisions, Step, agreed
from hbprior.labelling.matching import positions_in
from hbprior.labelling.works import Works, members
from hbprior.messages import InputError
from hbprior.spelling import name_key
from hbprior.store.locking import locked
from hbprior.store.replacing import replacing

_BETWEEN = " | "


def notes_on(path: Path) -> dict[str, Any]:
    """What a table of labels cannot hold. Without them, the loop only knows less."""
    return _notes(path) if path.exists() else {}


def _notes(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return json.loads(_notes_path(path).read_bytes())
    return {}


def _notes_path(path: Path) -> Path:
    return (path := path.resolve()).with_name(f".{path.name}.json")


class Line(NamedTuple):
    """What a file says of a row, beside the row's own cells."""

    label: Any = None
    audit: Mapping[str, str] = {}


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
        new = [row for row, it in lines.items() if self._known.get(row, [None])[0] != it]
        for row, cells in zip(new, self._rows.cells.iloc[new].to_numpy(), strict=True):
            self._known[row] = lines[row], self._written(row, cells, lines[row]).encode()
        header = "" if self._as_ris else csv_line([*self._rows.cells, self._label, *columns])
        return b"".join([header.encode(), *(self._known[row][1] for row in lines)])

    def _written(self, row: int, cells: Any, line: Line) -> str:
        label = "" if line.label is None else str(line.label)
        if self._as_ris:
            return with_decision(self._rows.records[row], label, line.audit)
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
        self._works, self._copy_names = works, _copy_names(source, works)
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
                getattr(decisions, it) != getattr(before, it)
                for it in ("labels", "history", "apart")
            )
            if has_changed or decisions != before:
                self._save(decisions, has_changed)

    def content(self, decisions: Decisions) -> bytes:
        return self._writer.encoded(self._lines_of(decisions))

    def _lines_of(self, decisions: Decisions) -> dict[int, Line]:
        """A row that was read stays when it loses its label, since it may hold a user's note."""
        lines, steps = dict.fromkeys(self._rows_read, Line()), decisions.by_row()
        copies = members(self._works.copies(decisions), steps)
        for row, own in steps.items():
            lines[row] = line = Line(decisions.labels.get(row), audit_of(own))
            for each in copies.get(row, ()):
                lines[each] = line._replace(audit={**line.audit, COPY: "yes"})
        return lines

    def load(self) -> Decisions:
        notes = _notes(self.path)
        if (data := self.path.read_bytes() if self.path.exists() else b"") != self._bytes:
            lines = self._merged(*self._read(data)) if data else {}
            # No loop did this: the file was deleted, or a spreadsheet saved an older copy over it.
            if not _are_on(notes, lines):
                lost = {row: it for row, it in self._lines.items() if row not in lines}
                lines, self._is_behind = lines | lost, self._is_behind or bool(lost)
            self._bytes, self._lines, self._rows_read = data, lines, list(lines)
        rows = list(self._lines)
        if _are_on(notes, self._lines):
            history = [Step(rows[line], *rest) for line, *rest in notes["history"]]
        else:
            history = [it for row, line in self._lines.items() for it in _steps(row, line)]
        decisions = Decisions(
            {row: it.label for row, it in self._lines.items() if it.label is not None},
            notes.get("classes", []) if rows else [],
            history,
            {seat: tuple(it) for seat, it in notes.get("claims", {}).items()},
            [self._copy_names[it] for it in notes.get("apart", []) if it in self._copy_names],
            notes.get("double", 0.0),
            notes.get("tags", False),
        )
        return self._with_each_work_once(decisions)

    def _with_each_work_once(self, decisions: Decisions) -> Decisions:
        copies, steps = self._works.copies(decisions), decisions.by_row()
        hidden = {row for row in decisions.decided() if copies.get(row) in steps}
        labels = {row: it for row, it in decisions.labels.items() if row not in hidden}
        history = [step for step in decisions.history if step.row not in hidden]
        # These were copies when the file was written, and are no longer.
        history += [Step(row, it) for row, it in labels.items() if row not in steps]
        if self._is_new:  # the input may have gained copies of works that are decided
            self._is_behind |= any(
                it in steps and row not in self._lines for row, it in copies.items()
            )
            self._is_new = False
        return replace(decisions, labels=labels, history=history)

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
            Line(label, {name: it for name, it in audit.items() if it})
            for label, audit in zip(typed, audits, strict=True)
        ]
        saved = saved._replace(
            cells=saved.cells.drop(columns=[self.label, *AUDIT], errors="ignore")
        )
        written = LineWriter(saved, self.label, self._is_ris).encoded(dict(enumerate(lines)))
        gaps = {"gaps": [""]} if written == data else {}
        labels = identifiers(typed, self._names, **gaps)
        classes = [None if it is None else self._names.get(str(it), str(it)) for it in labels]
        self._is_ours = written == data and [it or "" for it in classes] == list(typed)
        return saved, [it._replace(label=name) for it, name in zip(lines, classes, strict=True)]

    def _merged(self, saved: Sheet, lines: list[Line]) -> dict[int, Line]:
        """Take in the file's own rows and columns, and return its lines by row."""
        ours = self.rows._replace(cells=self.rows.cells[self._columns])
        found = positions_in(ours, saved, [name for name in self.text if name in saved.cells])
        new = [line for line in range(len(lines)) if line not in found]
        found |= {line: len(self.rows.cells) + k for k, line in enumerate(new)}
        rows = [found[line] for line in range(len(lines))]
        cells = pd.concat([self.rows.cells, saved.cells.iloc[new]], ignore_index=True).fillna("")
        cells.loc[rows, saved.cells.columns] = saved.cells.to_numpy()
        records = dict(enumerate(self.rows.records)) | dict(zip(rows, saved.records, strict=False))
        in_order = tuple(records[row] for row in range(len(cells))) if self._is_ris else ()
        self.rows = self.rows._replace(cells=cells, records=in_order)
        self._writer = LineWriter(self.rows, self.label, self._is_ris)
        return dict(zip(rows, lines, strict=True))

    def _save(self, decisions: Decisions, has_changed: bool) -> None:
        lines = self._lines_of(decisions) if has_changed else self._lines
        line_of, apart = {row: line for line, row in enumerate(lines)}, set(decisions.apart)
        notes = {
            "classes": decisions.classes,
            "decimal": self._decimal,
            **_outline(lines),
            "history": [[line_of[it.row], *it[1:]] for it in decisions.history],
            "claims": decisions.claims,
            "apart": [name for name, row in self._copy_names.items() if row in apart],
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
        if has_changed:
            self._bytes, self._lines, self._is_behind = data, lines, False
            if not lines:
                self.path.unlink()


def _outline(lines: dict[int, Line]) -> dict[str, Any]:
    """What changes if the lines are sorted or relabelled elsewhere."""
    signatures = "".join(it.audit.get(name, "") for it in lines.values() for name in (WHO, WHEN))
    return {"labels": [it.label for it in lines.values()], "signed": crc32(signatures.encode())}


def _are_on(notes: dict[str, Any], lines: dict[int, Line]) -> bool:
    return _outline(lines) == {"labels": notes.get("labels"), "signed": notes.get("signed", 0)}


def _steps(row: int, line: Line) -> list[Step]:
    """A label that the answers do not explain was typed into the file, and overrules them."""
    steps = steps_in(line.audit, row, line.label)
    if agreed(steps) == line.label:
        return steps
    return [] if line.label is None else [*steps, Step(row, line.label)]


def _copy_names(source: Sheet, works: Works) -> dict[str, int]:
    """A name for each row that may be a copy, which outlasts other rows coming and going."""
    rows = [row for group in works.groups for row in group]
    names = (
        pd.util.hash_pandas_object(source.fields.iloc[rows], index=False) if rows else pd.Series()
    )
    repeats = names.groupby(names.to_numpy()).cumcount()
    return {f"{name:x}-{k}": row for name, k, row in zip(names, repeats, rows, strict=True)}


def audit_of(steps: Sequence[Step]) -> dict[str, str]:
    """A row's answers, side by side in each cell. Those of nobody in particular leave no trace."""
    if not any(step.who for step in steps):
        return {}
    values = {
        WHO: [it.who for it in steps],
        WHEN: [it.when for it in steps],
        ANSWERS: [str(it.label) for it in steps] * (len(steps) > 1),
        NOTE: [it.note for it in steps] * any(it.note for it in steps),
    }
    return {
        name: _BETWEEN.join(it.replace("|", "¦") if len(each) > 1 else it for it in each).strip()
        for name, each in values.items()
        if each
    }


def steps_in(cells: Mapping[str, str], row: int, label: str | None) -> list[Step]:
    """The answers that `audit_of` wrote, for a file that has lost its notes."""
    if not cells.get(ANSWERS):
        who, when, note = (cells.get(name, "") for name in (WHO, WHEN, NOTE))
        return [Step(row, label, None, "", who, when, note, bool(who))] * (label is not None)
    answers, names, times, notes = (
        [it.strip().replace("¦", "|") for it in cells.get(name, "").split("|")]
        for name in (ANSWERS, WHO, WHEN, NOTE)
    )
    more = ([*each, *[""] * len(answers)] for each in (names, times, notes))
    return [
        Step(row, answer, None, "", who, when, note, k < 2 or label is None)
        for k, (answer, who, when, note) in enumerate(zip(answers, *more, strict=False))
    ]
