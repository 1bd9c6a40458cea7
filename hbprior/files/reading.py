"""From files of old tasks to the X, y and task that the rest of hbprior takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hbprior.families.catalogue import AUTO, families_of
from hbprior.features.ids import ids_of
from hbprior.features.time_column import spells_periods
from hbprior.files.audit import to_learn_from
from hbprior.files.cells import identifiers, tidied
from hbprior.files.folders import separate_tables
from hbprior.files.header import Expected
from hbprior.files.joining import check_shared, each_once, joined, joined_features, require, respelt
from hbprior.files.labels import check_gaps, holds_numbers, numeric_column
from hbprior.files.opening import open_sheet
from hbprior.files.sheet import AND, FileFormat, Sheet, Source
from hbprior.files.stray_rows import stray_lines, without
from hbprior.messages import InputError, listing, logger, warn
from hbprior.spelling import name_key

_DEFAULT_FORMAT = FileFormat()


class OldRows(NamedTuple):
    X: pd.DataFrame | pd.Series
    y: pd.Series
    task: pd.Series | None


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What each column of the old tasks is for. With `graded`, a few fractions are classes.

    `numbers` holds the column for each flag that names one of numbers, such as "offset".
    """

    task: str | None = None
    label: str = "label"
    text: str | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    numbers: Mapping[str, str] = field(default_factory=dict)
    time: str | None = None
    groups: Sequence[str] = ()
    texts: Sequence[str] = ()
    outcome: str = AUTO
    graded: bool = True


def read_tasks(
    *sources: Source,
    task: str | None = None,
    label: str = "label",
    text: str | None = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    outcome: str = AUTO,
    file_format: FileFormat = _DEFAULT_FORMAT,
) -> OldRows:
    """Read old tasks from files, folders or standard input ("-").

    Args:
        *sources: CSV, Excel, Parquet, JSON Lines or RIS files, or folders of them or of documents.
        task: The column of task ids. By default it is "task", or else each file is one task.
        label: The column of labels.
        text: The column of documents, to be used alone. "title + abstract" joins two.
        features: The columns to keep, by default all.
        ignore: Columns to leave out.
        categories: Columns to use as categories even if they hold numbers.
        outcome: As in `learn_prior`. "auto" reads labels as numbers if they are many fractions.
        file_format: What cannot be told from the files themselves.

    Returns:
        `X, y, task`, as `learn_prior` takes them. X is a frame for a table and a series for
        documents. `task` is None for a single file with no column of task ids.

    Examples:
        >>> import pathlib, tempfile, hbprior
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "old.csv")
        ...     _ = path.write_text("shop,price,sold\\nA,$3,yes\\nB,$4.50,no\\n")
        ...     X, y, task = hbprior.read_tasks(path, task="shop", label="sold")
        >>> X["price"].tolist(), y.tolist(), task.tolist()
        ([3.0, 4.5], ['yes', 'no'], ['A', 'B'])
    """
    lists: Any = {"features": features, "ignore": ignore, "categories": categories}
    roles = Roles(task=task, label=label, text=text, outcome=outcome, **lists)
    (X, y, tasks), _ = tasks_by_line(sources, roles, file_format)
    return OldRows(X, y.reset_index(drop=True), tasks)


def tasks_by_line(
    sources: Sequence[Source], roles: Roles, file_format: FileFormat, order: str | None = None
) -> tuple[OldRows, pd.Series | None]:
    """`read_tasks`, with y indexed by file and line so that messages can name them.

    The column `order` comes too, whether or not it is a feature.
    """
    families_of(roles.outcome)  # so that a wrong one is refused before any reading
    label, text, texts, task_column = roles.label, roles.text, roles.texts, roles.task or "task"
    files = (file for source in sources for file in _tables_in(source))
    by_flag: dict[str, Sequence[str | None]] = {
        "task": [roles.task],
        "text": [text],
        "order": [order],
        "features": roles.features,
        "text-feature": texts,
        "ignore": roles.ignore,
        "category": roles.categories,
        "time": [roles.time],
        "group": roles.groups,
    }
    by_flag |= {flag: [name] for flag, name in roles.numbers.items()}
    named = [label, task_column, *(name for names in by_flag.values() for name in names if name)]
    sheets: list[Sheet] = []
    for source in each_once(files):
        expected = [*named, *(sheets[0].cells if sheets else ())]
        sheet = open_sheet(source, Expected.of(expected, documents=text is not None), file_format)
        sheet = to_learn_from(respelt(sheet, expected), [label])
        require(sheet, [label], "--label")
        if _is_table(sheet, roles):
            sheet = without(sheet, stray_lines(sheet, label, task_column))
        sheets.append(sheet)
    whole = joined(sheets)
    for flag, names in by_flag.items():
        require(whole, names, f"--{flag}")
    if text and texts:
        raise InputError("--text uses one column alone. For several, give each as --text-feature.")
    if len({label, task_column, text}) < 3:
        raise InputError("The task, label and text must be different columns. Name one for each.")

    tasks = _tasks(sheets, task_column)
    # As a number, the month 01.2021 would come before 02.2020.
    periods = [name for name in (roles.time, order) if name and spells_periods(whole.cells[name])]
    when = None
    if order:
        maybe_numbers = [] if order in periods else [order]
        when = joined_features(sheets, [order], (), maybe_numbers, file_format)[order]
    may_be_numbers = _is_table(whole, roles) or roles.outcome != AUTO
    if may_be_numbers and holds_numbers(sheets, label, roles.outcome, tasks, roles.graded):
        y = numeric_column(sheets, label, whole.cells.index, file_format)
    else:
        check_gaps(y := identifiers(whole.cells[label]), whole.cells[label], "rename it")
    numbers, ids = [*roles.numbers.values()], [*roles.categories, *roles.groups]
    wanted = [*(roles.features or whole.cells), *numbers, *texts, roles.time, *roles.groups]
    kept = [
        name
        for name in whole.cells
        if name in wanted and name not in (label, task_column, *roles.ignore)
    ]
    if not (text or texts) and [name_key(name) for name in kept if name != "file"] == ["text"]:
        text = next(name for name in kept if name != "file")
    check_shared(sheets, kept if text is None else [text])
    if text is not None:
        return OldRows(documents_in(whole, text, kept), y, tasks), when
    as_typed = *ids, *texts, *(name for name in periods if name == roles.time)
    unknown = [name for name in kept if name not in (*as_typed, *numbers)]
    X = joined_features(
        sheets, kept, [name for name in numbers if name in kept], unknown, file_format
    )
    for name in (name for name in roles.groups if name in X):
        X[name] = _ids(whole.cells[name].reset_index(drop=True), name)
    return OldRows(X.astype({name: "category" for name in ids if name in X}), y, tasks), when


def read_documents(source: Source) -> pd.Series:
    """The column "text" of a file or folder, or else its column with the most text."""
    sheet = open_sheet(source, Expected.of(["text"], documents=True), _DEFAULT_FORMAT)
    cells = respelt(sheet, ["text"]).cells
    if "text" in cells:
        return cells["text"]
    return cells[max(cells, key=lambda name: cells[name].str.len().sum())]


def _tables_in(source: Source) -> Sequence[Source]:
    inside: Sequence[Source] = separate_tables(Path(source).expanduser())
    return inside or [source]


def _is_table(sheet: Sheet, roles: Roles) -> bool:
    """As opposed to documents."""
    has_documents = roles.text is not None or "text" in map(name_key, sheet.cells)
    return bool(roles.texts) or not has_documents


def _tasks(sheets: Sequence[Sheet], column: str) -> pd.Series | None:
    if len(sheets) == 1 and column not in sheets[0].cells:
        return None
    stems = [Path(sheet.name).stem for sheet in sheets]
    names = stems if len(set(stems)) == len(stems) else [sheet.name for sheet in sheets]
    parts = [
        sheet.cells.get(column, pd.Series(name, sheet.cells.index, "str", column))
        for sheet, name in zip(sheets, names, strict=True)
    ]
    return _ids(pd.concat(parts, ignore_index=True))


def _ids(cells: pd.Series, column: str | None = None) -> pd.Series:
    """Of tasks, or in a `column` of groups."""
    typed = tidied(cells)
    ids = identifiers(typed, gaps=[""])  # "NA" may well be a region
    spellings = typed.str.replace(r"[.,]0+$", "", regex=True)
    has_several = spellings.groupby(ids.astype("str")).transform("nunique") > 1
    if len(merged := typed[has_several & (typed != ids.astype("str"))].unique()):
        warn(
            f"{ids_of(column)} that differ only in case or spacing are taken as one: "
            f"{listing(merged)}."
        )
    return ids


def documents_in(sheet: Sheet, column: str, others: Sequence[str]) -> pd.Series:
    used = {*map(name_key, [column, *column.split(AND)])}
    if ignored := [name for name in others if name_key(name) not in used]:
        logger.info("Using the text in %r alone, and ignoring %s.", column, listing(ignored))
    return sheet.cells[column].str.strip().reset_index(drop=True)
