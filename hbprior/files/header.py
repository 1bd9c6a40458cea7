"""Which line of a file names its columns."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import dropwhile, islice
from statistics import median_high
from typing import Any, NamedTuple

from hbprior.files.sheet import AND, FileFormat, Record
from hbprior.messages import InputError, listing, logger, warn
from hbprior.spelling import name_key

WITHIN = 50


class Expected(NamedTuple):
    """The column names that the caller is looking for, and whether it wants documents.

    `together` are names that show a header only beside others, since a document may be such a word.
    """

    keys: frozenset[str]
    documents: bool
    together: frozenset[str] = frozenset()

    @classmethod
    def of(cls, names: Collection[str], *, documents: bool) -> "Expected":
        parts = [part for name in names for part in str(name).split(AND)]
        return cls(frozenset(map(name_key, [*names, *parts])), documents)

    def matches(self, row: Iterable[Any]) -> int:
        names = {name_key(str(cell)[:200]) for cell in row}
        return len(self.keys & names) + (len(names) > 1 and bool(self.together & names))


class Top(NamedTuple):
    """A file's first rows, and the header's position among them, if it has one."""

    rows: list[Record]
    position: int | None

    @classmethod
    def of(
        cls, name: str, records: Iterator[Record], expected: Expected, form: FileFormat
    ) -> "Top":
        if isinstance(line := form.header, int):
            rows = list(islice(dropwhile(lambda record: record[0] < line, records), WITHIN))
            if not rows or rows[0][0] != line:
                raise InputError(f"No row starts at line {line} of {name}. Correct --header.")
            return cls(rows, 0)
        if not (rows := list(islice(records, WITHIN))):
            raise InputError(f"{name} is empty. Give a file with a header row and rows below it.")
        if form.header == "none":
            # One flag serves all of a command's files, and some may be the headed ones we wrote.
            return cls(rows, 0 if expected.matches(rows[0][1]) > 1 else None)
        return cls(rows, _likeliest_header([row for _, row in rows], expected))

    @property
    def body(self) -> list[Record]:
        return self.rows if self.position is None else self.rows[self.position + 1 :]

    def is_one_column(self, expected: Expected) -> bool:
        """Whether the separators that these lines hold are only punctuation."""
        rows = [row for _, row in self.rows[self.position or 0 :]]
        if self.position is not None and (len(rows[0]) == 1 or expected.matches(rows[0])):
            return len(rows[0]) == 1
        is_ragged = self.position is None or max(map(len, rows)) > len(rows[0])
        return expected.documents and is_ragged and not _is_grid(rows)

    def titles(self) -> list[str]:
        if self.position is not None:
            return self.rows[self.position][1]
        width = max(len(row) for _, row in self.rows)
        return ["text"] if width == 1 else [f"column_{number + 1}" for number in range(width)]

    def announce(self, name: str, expected: Expected) -> None:
        """Say what was skipped above the header, and whether the header is a guess."""
        if self.position is None:
            return
        line, titles = self.rows[self.position]
        remedy = "If that is wrong, give its line with --header, or --header none."
        if skipped := [row for _, row in self.rows[: self.position]]:
            could_be_data = any(_filled(row) >= _filled(titles) for row in skipped)
            (warn if could_be_data else logger.info)(
                f"The header of {name} is taken to be line {line}, so what is above it is skipped: "
                f"{listing((' '.join(filter(None, row)) for row in skipped), 3)}. {remedy}"
            )
        elif not expected.matches(titles):
            (warn if any(map(_looks_like_data, titles)) else logger.info)(
                f"The header of {name} is taken to be line {line}: {listing(titles, 3)}. {remedy}"
            )


def _likeliest_header(rows: list[list[str]], expected: Expected) -> int:
    """The first row with the most expected names, or else the first that is not a short title."""
    matches, filled = [expected.matches(row) for row in rows], [_filled(row) for row in rows]
    if not any(matches) and (
        median_high(filled) <= 1 or (expected.documents and not _is_grid(rows))
    ):
        return 0
    fitness = [
        (n_matching, count > max(filled) / 2)
        for n_matching, count in zip(matches, filled, strict=True)
    ]
    return fitness.index(max(fitness))


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_grid(rows: list[list[str]]) -> bool:
    ((width, count),) = Counter(map(len, rows)).most_common(1)
    return width > 1 and count >= 0.9 * len(rows)


def _looks_like_data(title: str) -> bool:
    return (
        len(title.split()) > 3
        or len(title) > 30
        or (not title.strip(" +-.,0123456789") and bool(title))
    )
