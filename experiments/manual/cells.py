"""Reading a results file, and writing its numbers as the cells of a table."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from experiments.paths import RESULTS

Format = Callable[[float], str]


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(RESULTS / f"{name}.csv")


def significant(digits: int) -> Format:
    """A whole part is never rounded away."""

    def written(value: float) -> str:
        magnitude = int(np.floor(np.log10(abs(value)))) if value else 0
        return f"{value:,.{max(digits - 1 - magnitude, 0)}f}"

    return written


loss, rough = significant(3), significant(2)
ratio, tenths = "{:.2f}".format, "{:.1f}".format
percent, whole = "{:.0%}".format, "{:,.0f}".format


def shown(table: pd.DataFrame, columns: dict[str, tuple[str, Format]]) -> pd.DataFrame:
    """`columns` gives each heading its column of `table`, and how to write that."""
    return pd.DataFrame(
        {
            heading: table[column].map(written, na_action="ignore")
            for heading, (column, written) in columns.items()
        }
    )


def side_by_side(table: pd.DataFrame) -> pd.DataFrame:
    """Lines with the same first cell become one, with their cells as "a / b / c"."""
    lines = table.groupby(table.columns[0], sort=False, as_index=False)
    return lines.agg(lambda cells: " / ".join(cells.dropna()))


def span(values: pd.Series, written: Format) -> str:
    low, high = written(values.min()), written(values.max())
    return low if low == high else f"{low.removesuffix('%')}–{high}"


def out_of(count: float, total: float) -> str:
    return f"{whole(count)} of {whole(total)}"
