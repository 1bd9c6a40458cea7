"""The manual's tables, as functions of the results files.

In a page, the line `<!-- table: series.customers -->` says that the table below it is what that
function in this package returns.
"""

import re
from importlib import import_module

import pandas as pd

from experiments.paths import ROOT

PAGES = ROOT / "README.md", ROOT / "docs" / "results.md"
MARKED_TABLE = re.compile(r"^(<!-- table: (\w+)\.(\w+) -->)\n+(?:\|.*\n)*\n*", re.MULTILINE)


def as_markdown(table: pd.DataFrame) -> str:
    heading, *lines = (f"| {' | '.join(cells)} |\n" for cells in (table, *table.fillna("").values))
    return heading + "|---" * table.shape[1] + "|\n" + "".join(lines)


def with_current_tables(page: str) -> str:
    def current(marked: re.Match) -> str:
        mark, module, function = marked.groups()
        table = getattr(import_module(f"{__name__}.{module}"), function)()
        return f"{mark}\n\n{as_markdown(table)}\n"

    return MARKED_TABLE.sub(current, page)


def rewrite() -> None:
    for page in PAGES:
        page.write_text(with_current_tables(page.read_text("utf-8")), "utf-8")
