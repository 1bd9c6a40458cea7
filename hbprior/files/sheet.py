"""What a reader is told about a file, and what it gives back."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pandas as pd

from hbprior.messages import InputError
from hbprior.spelling import name_key

AND = " + "  # between the names of columns that make one text; the command line joins them so
Source = str | os.PathLike[str]
Record = tuple[int, list[str]]  # the line on which a row starts, and its cells


def spelt_like(name: object, columns: Iterable[Any]) -> list[str]:
    """The columns that have this name, in any spelling."""
    return [column for column in columns if name_key(column) == name_key(name)]


@dataclass(frozen=True, kw_only=True)
class FileFormat:
    """What to assume about a file, where it cannot be told from the file itself.

    Whatever is left as None is detected.

    Args:
        encoding: The text encoding, by any name that Python knows, such as "cp1252".
        separator: The character between cells.
        decimal: The decimal mark, "." or ",".
        sheet: The name of the workbook's sheet to read.
        header: The number of the line that names the columns, counted from 1, or "none".

    Examples:
        >>> import pathlib, tempfile, hbprior
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "old.csv")
        ...     _ = path.write_text("price;label\\n1.250;yes\\n2.500;no\\n")
        ...     old = hbprior.read_tasks(path, file_format=hbprior.FileFormat(decimal=","))
        >>> old.X["price"].tolist()
        [1250.0, 2500.0]
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    header: int | Literal["none"] | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is {self.decimal!r}. Use '.' or ','.")
        if self.separator is not None and len(self.separator) != 1:
            raise InputError(f"The separator is {self.separator!r}. Give a single character.")
        is_line = type(self.header) is int and self.header > 0
        if not is_line and self.header not in (None, "none"):
            raise InputError(
                f"The header is {self.header!r}. Give its line's number, from 1, or 'none'."
            )


class Sheet(NamedTuple):
    """Cells as typed, indexed by their line in the file `name`.

    `numbers` holds the cells that the file itself stores as numbers, and NaN for the others.
    An export of references has their `fields`, and a RIS file its `records` as they were written.
    """

    name: str
    cells: pd.DataFrame
    separator: str | None = None
    numbers: pd.DataFrame = pd.DataFrame()
    has_header: bool = True
    records: tuple[str, ...] = ()
    fields: pd.DataFrame = pd.DataFrame()

    def renamed(self, names: dict[str, str]) -> "Sheet":
        return self._replace(
            cells=self.cells.rename(columns=names), numbers=self.numbers.rename(columns=names)
        )

    def with_joined(self, names: Iterable[str]) -> "Sheet":
        """With a column for each name such as "title + abstract": those cells, one on each line."""
        cells, by_key = self.cells, {name_key(name): name for name in self.cells}
        for name in names:
            parts = [by_key.get(name_key(part)) for part in str(name).split(AND)]
            if name not in cells and len(parts) > 1 and all(parts):
                joined = cells[parts[0]].str.cat(cells[parts[1:]], sep="\n")
                cells = cells.assign(**{name: joined.str.strip()})
        return self._replace(cells=cells)
