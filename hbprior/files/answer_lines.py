"""Rows with their labels, as the bytes of a CSV or RIS file."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hbprior.files.audit import AUDIT
from hbprior.files.output import csv_line
from hbprior.files.references.ris import with_decision
from hbprior.files.sheet import Sheet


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
