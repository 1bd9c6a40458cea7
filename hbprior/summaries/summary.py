"""What a prior or a result has to say, for a terminal, a notebook or a script."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from html import escape
from typing import Any, NamedTuple

import pandas as pd

from hbprior.messages import PAGE_WIDTH, printable, shortened, wrapped

_SHOWN_ROWS, _LONGEST_CELL = 30, 48


class Captioned(NamedTuple):
    caption: str
    table: pd.DataFrame


Part = Captioned | list[str]  # a table, or some lines of text


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A table whose name starts with an underscore is only for drawing.

    People are shown the `printout`, or without one the facts and the tables. A terminal has the
    tables `in_brief` instead, where there are such.
    """

    title: str
    facts: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    in_brief: dict[str, pd.DataFrame] | None = None
    printout: Sequence[Part] = ()

    @property
    def listed_tables(self) -> dict[str, pd.DataFrame]:
        return {name: table for name, table in self.tables.items() if not name.startswith("_")}

    def to_dict(self) -> dict[str, Any]:
        """Everything, in types that JSON can hold."""
        tables = {
            name: json.loads(table.to_json(orient="records"))
            for name, table in self.listed_tables.items()
        }
        return {"title": self.title, **self.facts, **tables}

    def _parts(self, tables: dict[str, pd.DataFrame]) -> list[Part]:
        facts = [as_line(name, value) for name, value in self.facts.items()]
        captioned = [Captioned(heading(name), table) for name, table in tables.items()]
        return [part for part in self.printout or [facts, *captioned] if part]

    def __repr__(self) -> str:
        lines = [wrapped(printable(self.title))]
        for part in self._parts(self.in_brief or self.listed_tables):
            lines += [""] * (isinstance(part, Captioned) or len(lines) > 1)
            if isinstance(part, Captioned):
                lines += [wrapped(_caption(part)), _as_text(_abridged(part.table))]
            else:
                lines += [wrapped(f"  {printable(line)}", indent=4) for line in part]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        html = [f"<p><b>{escape(self.title)}</b></p>"]
        for part in self._parts(self.listed_tables):
            if isinstance(part, Captioned):
                table = _abridged(part.table).to_html(index=False)
                html += [f"<p>{escape(_caption(part))}</p>", table]
            else:
                html += ["<ul>", *(f"<li>{escape(line)}</li>" for line in part), "</ul>"]
        return "".join(html)


class Summarised(ABC):
    @abstractmethod
    def summary(self) -> Summary: ...

    def __str__(self) -> str:
        return repr(self.summary())

    def __repr__(self) -> str:
        return f"<{printable(self.summary().title)}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def heading(name: str) -> str:
    name = {
        "auc": "AUC",
        "f1": "F1",
        "highest_r_hat": "highest R-hat",
        "lowest_bulk_ess": "lowest bulk ESS",
    }.get(name, name)
    return (name[:1].upper() if name[1:2].isalpha() else name[:1]) + name[1:].replace("_", " ")


def as_line(name: str, value: Any) -> str:
    return f"{heading(name)}: {shown(value)}"


def shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 1e3 else f"{value:.3g}"
    return "" if value is None else printable(value)


def _as_text(table: pd.DataFrame) -> str:
    """Columns that do not fit the page go on below, beside the first one again."""
    text = table.to_string(index=False)
    if max(map(len, text.splitlines())) <= PAGE_WIDTH:
        return text
    shorten = partial(shortened, longest=_LONGEST_CELL)
    table = table.map(shorten).rename(columns=shorten)
    widths = [max(map(len, [name, *cells])) + 1 for name, cells in table.items()]
    blocks = [[0]]
    for position, width in enumerate(widths[1:], 1):
        if sum(widths[column] for column in blocks[-1]) + width > PAGE_WIDTH:
            blocks.append([0])
        blocks[-1].append(position)
    return "\n\n".join(table.iloc[:, block].to_string(index=False) for block in blocks)


def _caption(part: Captioned) -> str:
    count = len(part.table)
    return printable(part.caption) + f" (first {_SHOWN_ROWS} of {count:,})" * (count > _SHOWN_ROWS)


def _abridged(table: pd.DataFrame) -> pd.DataFrame:
    return table.head(_SHOWN_ROWS).map(shown).rename(columns=printable)
