"""What a reader is told about a file, and what it gives back."""

import os
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from hbprior.messages import InputError

Source = str | os.PathLike[str]
Record = tuple[int, list[str]]  # the line on which a row starts, and its cells


@dataclass(frozen=True, kw_only=True)
class FileFormat:
    """What to assume about a file, where it cannot be told from the file itself.

    `header` is the number of the line that names the columns, counted from 1, or "none".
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
    A RIS file's `records` are its rows as they were written.
    """

    name: str
    cells: pd.DataFrame
    separator: str | None = None
    numbers: pd.DataFrame = pd.DataFrame()
    has_header: bool = True
    records: tuple[str, ...] = ()

    def renamed(self, names: dict[str, str]) -> "Sheet":
        return self._replace(
            cells=self.cells.rename(columns=names), numbers=self.numbers.rename(columns=names)
        )
