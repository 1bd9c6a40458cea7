"""What a prior or a result has to say, for a terminal, a notebook or a script."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from html import escape
from typing import Any

import pandas as pd

from hbprior.messages import printable

_SHOWN_ROWS = 30


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A table whose name starts with an underscore is only for drawing."""

    title: str
    facts: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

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

    def __repr__(self) -> str:
        lines = [printable(self.title)]
        lines += [f"  {heading(name)}: {shown(value)}" for name, value in self.facts.items()]
        for name, table in self.listed_tables.items():
            lines += ["", _caption(name, table), _abridged(table).to_string(index=False)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{escape(self.title)}</b></p><ul>"]
        parts += [f"<li>{heading(name)}: {escape(shown(v))}</li>" for name, v in self.facts.items()]
        parts.append("</ul>")
        for name, table in self.listed_tables.items():
            parts += [f"<p>{_caption(name, table)}</p>", _abridged(table).to_html(index=False)]
        return "".join(parts)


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
        "highest_r_hat": "highest R-hat",
        "lowest_bulk_ess": "lowest bulk ESS",
    }.get(name, name)
    return (name[:1].upper() if name[1:2].isalpha() else name[:1]) + name[1:].replace("_", " ")


def shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 1e3 else f"{value:.3g}"
    return "" if value is None else printable(value)


def _caption(name: str, table: pd.DataFrame) -> str:
    cut = f" (first {_SHOWN_ROWS} of {len(table):,})" if len(table) > _SHOWN_ROWS else ""
    return heading(name) + cut


def _abridged(table: pd.DataFrame) -> pd.DataFrame:
    return table.head(_SHOWN_ROWS).map(shown).rename(columns=printable)
