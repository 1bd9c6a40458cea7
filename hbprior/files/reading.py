"""From files to the X, y and task that the rest of hbprior takes."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hbprior.data.outcomes import AUTO, NUMERIC, check_outcome
from hbprior.files.cells import identifiers, tidied
from hbprior.files.folders import separate_tables
from hbprior.files.header import Expected
from hbprior.files.joining import check_shared, each_once, joined, joined_features, require, respelt
from hbprior.files.labels import check_gaps, holds_numbers, numeric_column
from hbprior.files.opening import open_sheet
from hbprior.files.sheet import FileFormat, Sheet, Source
from hbprior.files.stray_rows import blanked, stray_lines, without
from hbprior.messages import InputError, counted, listing, logger, warn
from hbprior.spelling import name_key
from hbprior.terms.table import Table

_DEFAULT_FORMAT = FileFormat()


class OldTasks(NamedTuple):
    X: pd.DataFrame | pd.Series
    y: pd.Series
    task: pd.Series | None


class Rows(NamedTuple):
    """`y` is None where a row has no label, and `cells` holds every column as it was typed."""

    X: pd.DataFrame | pd.Series
    y: pd.Series
    cells: pd.DataFrame


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What each column of the old tasks is for. With `graded`, a few fractions are classes."""

    task: str | None = None
    label: str = "label"
    text: str | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    numbers: Sequence[str] = ()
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
) -> OldTasks:
    """Read old tasks from files, folders or standard input ("-").

    Args:
        task: The column of task ids. By default it is "task", or else each file is one task.
        label: The column of labels.
        text: The column of documents, to be used alone.
        features, ignore: Columns to keep, or to leave out.
        categories: Columns to use as categories even if they hold numbers.
        outcome: As in `learn_prior`. "auto" reads labels as numbers if they are many fractions.
    """
    lists: Any = {"features": features, "ignore": ignore, "categories": categories}
    roles = Roles(task=task, label=label, text=text, outcome=outcome, **lists)
    X, y, tasks = tasks_by_line(sources, roles, file_format)
    return OldTasks(X, y.reset_index(drop=True), tasks)


def tasks_by_line(sources: Sequence[Source], roles: Roles, file_format: FileFormat) -> OldTasks:
    """`read_tasks`, with y indexed by file and line so that messages can name them."""
    check_outcome(roles.outcome)
    task, label, text, features, ignore, categories, numbers, *_ = astuple(roles)
    task_column = task or "task"
    files = (file for source in sources for file in _tables_in(source))
    named = [label, task_column, *filter(None, [text]), *features, *ignore, *categories, *numbers]
    sheets: list[Sheet] = []
    for source in each_once(files):
        expected = [*named, *(sheets[0].cells if sheets else ())]
        sheet = open_sheet(source, Expected.of(expected, documents=text is not None), file_format)
        sheets.append(respelt(sheet, expected))
        require(sheet := sheets[-1], [label], "--label")
        if text is None and "text" not in map(name_key, sheet.cells):
            sheets[-1] = without(sheet, stray_lines(sheet, label, task_column))
    whole = joined(sheets)
    for flag, names in {"task": [task], "text": [text], "features": features}.items():
        require(whole, names, f"--{flag}")
    require(whole, ignore, "--ignore")
    require(whole, categories, "--category")
    require(whole, numbers, "--offset or --weight")
    if len({label, task_column, text}) < 3:
        raise InputError("The task, label and text must be different columns. Name one for each.")

    tasks = _tasks(sheets, task_column)
    is_table = text is None and "text" not in map(name_key, whole.cells)
    if (is_table or roles.outcome != AUTO) and holds_numbers(
        sheets, label, roles.outcome, tasks, roles.graded
    ):
        y = numeric_column(sheets, label, whole.cells.index, file_format)
    else:
        check_gaps(y := identifiers(whole.cells[label]), whole.cells[label], "rename it")
    kept = [
        name
        for name in whole.cells
        if name not in (label, task_column, *ignore)
        and (not features or name in (*features, *numbers))
    ]
    if text is None and [name_key(name) for name in kept if name != "file"] == ["text"]:
        text = next(name for name in kept if name != "file")
    check_shared(sheets, kept if text is None else [text])
    if text is not None:
        return OldTasks(_documents(whole, text, kept), y, tasks)
    if not kept:
        raise InputError(f"{whole.name} has no column left to use as a feature. Keep at least one.")
    unknown = [name for name in kept if name not in (*categories, *numbers)]
    X = joined_features(sheets, kept, numbers, unknown, file_format)
    return OldTasks(X.astype({name: "category" for name in categories if name in X}), y, tasks)


def read_rows(
    *sources: Source,
    model: Any,
    label: str | None = None,
    text: str | None = None,
    classes: Collection[Any] = (),
    file_format: FileFormat = _DEFAULT_FORMAT,
) -> Rows:
    """Read a new task's rows for `model`, a Prior or a fitted model.

    The model remembers its columns' names and types; `label` and `text` override the names.
    Labels are matched by their text to the model's classes, or to `classes`.
    """
    X, y, cells = rows_by_line(sources, model, label, text, classes, file_format, labelled=True)
    return Rows(X, y.reset_index(drop=True), cells)


def rows_by_line(
    sources: Sequence[Source],
    model: Any,
    label: str | None,
    text: str | None,
    classes: Collection[Any],
    file_format: FileFormat,
    labelled: bool,
) -> Rows:
    """`read_rows`, with y indexed by file and line so that messages can name them.

    Unless `labelled`, the labels will not be used, and so are not checked.
    """
    fitted = model.as_fitted() if hasattr(model, "as_fitted") else None
    prior = fitted.prior if fitted else model
    schema, own = prior.schema, (fitted or prior).schema
    table = prior.layout.reader if isinstance(prior.layout.reader, Table) else None
    columns = table.columns if table else ()
    if text is not None and schema.text_column is None:
        raise InputError("This prior was learned on a table, not on text. Leave --text out.")
    label_names = _candidates(label, own.label_column, schema.label_column)
    text_names = _candidates(text, own.text_column, schema.text_column)
    expected = [*label_names, schema.task_column, *text_names, *columns]
    sought = Expected.of(expected, documents=bool(text_names))
    typed = [open_sheet(source, sought, file_format) for source in each_once(sources)]
    sheets = [respelt(sheet, expected) for sheet in typed]
    if table and columns:
        sheets = [_named_by_position(sheet, table.inputs, expected) for sheet in sheets]
    whole = joined(sheets)
    require(whole, [label], "--label")
    label_column = _first_present(label_names, whole)
    others = [name for name in whole.cells if name not in (label_column, schema.task_column)]
    if table and labelled:
        sheets = [
            blanked(
                it, stray_lines(it, label_column, schema.task_column), label_column, table.numbers
            )
            for it in sheets
        ]

    if table is None:
        only_one = text is None and len(others) == 1
        text_column = others[0] if only_one else _first_present(text_names, whole)
        for sheet in sheets:
            require(sheet, [text_column], "--text")
        X = _documents(whole, text_column, others)
    else:
        wanted = [name for name in columns if name in others] if columns else others
        numbers = [name for name in wanted if name not in table.others]
        X = joined_features(sheets, others, numbers, (), file_format)
    check_shared(sheets, others)

    known = [*schema.class_of, *classes, *own.classes]
    labels = joined(sheets).cells.get(
        label_column, pd.Series("", whole.cells.index, "str", label_column)
    )
    if not labelled:
        y = labels.mask(labels.str.strip() == "")
    elif prior.family.outcome in NUMERIC:
        y = numeric_column(sheets, label_column, labels.index, file_format)
    else:
        check_gaps(y := identifiers(labels, known), labels, "list it in --classes")
    if (
        labelled
        and (n_tasks := whole.cells.filter([schema.task_column])[y.notna()].nunique().sum()) > 1
    ):
        logger.info("The labelled rows name %s, but are treated as one.", counted(n_tasks, "task"))
    return Rows(X, y, (whole if len(typed) > 1 else typed[0]).cells.reset_index(drop=True))


def read_documents(source: Source) -> pd.Series:
    """The column "text" of a file or folder, or else its column with the most text."""
    sheet = open_sheet(source, Expected.of(["text"], documents=True), _DEFAULT_FORMAT)
    cells = respelt(sheet, ["text"]).cells
    return cells[
        "text" if "text" in cells else max(cells, key=lambda name: cells[name].str.len().sum())
    ]


def _tables_in(source: Source) -> Sequence[Source]:
    inside: Sequence[Source] = separate_tables(Path(source).expanduser())
    return inside or [source]


def _candidates(given: str | None, *remembered: str | None) -> list[str]:
    return [given] if given else [name for name in remembered if name]


def _first_present(names: Sequence[str], sheet: Sheet) -> str:
    return next((name for name in names if name in sheet.cells), names[0])


def _named_by_position(sheet: Sheet, inputs: Sequence[str], expected: Sequence[str]) -> Sheet:
    unnamed = [name for name in sheet.cells if name not in expected]
    if sheet.has_header or len(unnamed) != len(inputs):
        return sheet
    logger.info("The columns of %s are taken to be %s.", sheet.name, listing(inputs))
    return sheet.renamed(dict(zip(unnamed, inputs, strict=True)))


def _tasks(sheets: Sequence[Sheet], column: str) -> pd.Series | None:
    if len(sheets) == 1 and column not in sheets[0].cells:
        return None
    stems = [Path(sheet.name).stem for sheet in sheets]
    names = stems if len(set(stems)) == len(stems) else [sheet.name for sheet in sheets]
    parts = [
        sheet.cells.get(column, pd.Series(name, sheet.cells.index, "str", column))
        for sheet, name in zip(sheets, names, strict=True)
    ]
    typed = tidied(pd.concat(parts, ignore_index=True))
    tasks = identifiers(typed, gaps=[""])  # "NA" may well be a region
    if len(
        merged := typed[
            tasks.notna() & (typed.str.replace(r"[.,]0+$", "", regex=True) != tasks.astype("str"))
        ].unique()
    ):
        warn(f"Task ids that differ only in case or spacing are taken as one: {listing(merged)}.")
    return tasks


def _documents(sheet: Sheet, column: str, others: Sequence[str]) -> pd.Series:
    if ignored := [name for name in others if name != column]:
        logger.info("Using the text in %r alone, and ignoring %s.", column, listing(ignored))
    return sheet.cells[column].str.strip().reset_index(drop=True)
