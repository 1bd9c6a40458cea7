"""The file of labels that `hbprior label` keeps, as CSV or as RIS, and the notes beside it."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import Any

import pandas as pd

from hbprior.estimators.decisions import Decisions, Step
from hbprior.files.cells import identifiers
from hbprior.files.header import Expected
from hbprior.files.joining import require, respelt
from hbprior.files.matching import positions_in
from hbprior.files.opening import open_sheet
from hbprior.files.output import write_csv
from hbprior.files.references.ris import with_decision
from hbprior.files.sheet import AND, FileFormat, Sheet
from hbprior.messages import InputError
from hbprior.spelling import name_key
from hbprior.store.locking import locked
from hbprior.store.replacing import replacing


def notes_on(path: Path) -> dict[str, Any]:
    """What a table of labels cannot hold. Without them, the loop only knows less."""
    return _notes(path) if path.exists() else {}


def _notes(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return json.loads(_notes_path(path).read_bytes())
    return {}


def _notes_path(path: Path) -> Path:
    return (path := path.resolve()).with_name(f".{path.name}.json")


class AnswerFile:
    """A `Store` of decisions. Its rows are the source's, and then any that only the file has.

    `document` names the column of text, if there is one, and `names` maps known labels to their
    classes. `keep` is called before a file that was edited elsewhere is rewritten.
    """

    def __init__(
        self,
        path: Path,
        source: Sheet,
        label: str,
        document: str | None,
        names: dict[str, str],
        decimal: str | None,
        keep: Callable[[Path], None],
    ) -> None:
        self.path, self._is_ris = path, path.suffix.lower() == ".ris"
        if self._is_ris and not source.records:
            raise InputError(f"Only RIS records can be written to {path}. Name a .csv file.")
        self._label, self._names, self._decimal, self._keep = label, names, decimal, keep
        spelling = {name_key(name): name for name in source.cells}
        self._columns = [name for name in source.cells if name_key(name) != name_key(label)]
        self.rows = source._replace(cells=source.cells[self._columns].reset_index(drop=True))
        parts = [] if document is None else [document]
        if document and name_key(document) not in spelling:
            parts = document.split(AND)
        self.text = [spelling[name_key(part)] for part in parts]
        # The file as last seen: whether a loop wrote it, whether it lacks labels, and those by row.
        self._bytes, self._is_ours, self._is_behind = b"", True, False
        self._lines: dict[int, Any] = {}
        self._rows_read: list[int] = []

    @contextmanager
    def editing(self) -> Iterator[Decisions]:
        with locked(self.path, seconds=20):
            decisions = self.load()
            before = Decisions(*map(copy, vars(decisions).values()))
            yield decisions
            has_changed = self._is_behind or decisions.labels != before.labels
            if has_changed or decisions != before:
                self._save(decisions, has_changed)

    def content(self, labels: dict[int, Any]) -> bytes:
        return self._encoded(self._with(labels), self.rows)

    def _with(self, labels: dict[int, Any]) -> dict[int, Any]:
        """A row that was read stays when it loses its label, since it may hold a user's note."""
        return dict.fromkeys(self._rows_read) | labels

    def _encoded(self, lines: dict[int, Any], rows: Sheet) -> bytes:
        labels = {row: "" if it is None else it for row, it in lines.items()}
        if self._is_ris:
            return "".join(with_decision(rows.records[k], it) for k, it in labels.items()).encode()
        table = rows.cells.iloc[list(labels)].assign(**{self._label: list(labels.values())})
        write_csv(table, stream := io.StringIO())
        return stream.getvalue().encode()

    def load(self) -> Decisions:
        notes = _notes(self.path)
        if (data := self.path.read_bytes() if self.path.exists() else b"") != self._bytes:
            lines = self._merged(*self._read(data)) if data else {}
            # No loop did this: the file was deleted, or a spreadsheet saved an older copy over it.
            if notes.get("labels") != list(lines.values()):
                lost = {row: it for row, it in self._lines.items() if row not in lines}
                lines, self._is_behind = lines | lost, self._is_behind or bool(lost)
            self._bytes, self._lines, self._rows_read = data, lines, list(lines)
        labels = {row: it for row, it in self._lines.items() if it is not None}
        rows = list(self._lines)
        history = [Step(row, label) for row, label in labels.items()]
        if notes.get("labels") == list(self._lines.values()):
            history = [Step(rows[line], *rest) for line, *rest in notes["history"]]
        claims = {who: tuple(it) for who, it in notes.get("claims", {}).items()}
        return Decisions(labels, notes.get("classes", []) if rows else [], history, claims)

    def _read(self, data: bytes) -> tuple[Sheet, list[Any]]:
        """The file's rows and its labels. Every word that a loop wrote is a class, even N/A."""
        names = [self._label, *self._columns]
        saved = respelt(
            open_sheet(self.path, Expected.of(names, documents=False), FileFormat()), names
        )
        if self._is_ris and not saved.records:
            raise InputError(f"{self.path} holds no RIS records. Name another file for the labels.")
        require(saved, [None if saved.records else self._label], "--label")
        require(saved, self.text, "--text")
        typed = saved.cells.get(self._label, pd.Series("", saved.cells.index, "str"))
        saved = saved._replace(cells=saved.cells.drop(columns=self._label, errors="ignore"))
        is_untouched = self._encoded(dict(enumerate(typed)), saved) == data
        gaps = {"gaps": [""]} if is_untouched else {}
        labels = identifiers(typed, self._names, **gaps)
        classes = [None if it is None else self._names.get(str(it), str(it)) for it in labels]
        self._is_ours = is_untouched and [it or "" for it in classes] == list(typed)
        return saved, classes

    def _merged(self, saved: Sheet, labels: list[Any]) -> dict[int, Any]:
        """Take in the file's own rows and columns, and return its labels by row."""
        ours = self.rows._replace(cells=self.rows.cells[self._columns])
        found = positions_in(ours, saved, self.text)
        new = [line for line in range(len(labels)) if line not in found]
        found |= {line: len(self.rows.cells) + k for k, line in enumerate(new)}
        rows = [found[line] for line in range(len(labels))]
        cells = pd.concat([self.rows.cells, saved.cells.iloc[new]], ignore_index=True).fillna("")
        cells.loc[rows, saved.cells.columns] = saved.cells.to_numpy()
        records = dict(enumerate(self.rows.records)) | dict(zip(rows, saved.records, strict=False))
        in_order = tuple(records[row] for row in range(len(cells))) if self._is_ris else ()
        self.rows = self.rows._replace(cells=cells, records=in_order)
        return dict(zip(rows, labels, strict=True))

    def _save(self, decisions: Decisions, has_changed: bool) -> None:
        lines = self._with(decisions.labels)
        line_of = {row: line for line, row in enumerate(lines)}
        notes = {
            "classes": decisions.classes,
            "decimal": self._decimal,
            "labels": list(lines.values()),
            "history": [[line_of[it.row], *it[1:]] for it in decisions.history],
            "claims": decisions.claims,
        }
        with ExitStack() as files:  # both are written before either is replaced
            files.enter_context(replacing(_notes_path(self.path))).write_text(json.dumps(notes))
            if has_changed:
                if not self._is_ours:
                    self._keep(self.path)
                    self._is_ours = True
                data = self._encoded(lines, self.rows) if lines else b""
                files.enter_context(replacing(self.path)).write_bytes(data)
        if has_changed:
            self._bytes, self._lines, self._is_behind = data, lines, False
            if not lines:
                self.path.unlink()
