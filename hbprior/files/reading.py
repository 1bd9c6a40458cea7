"""From files to the X, y and task that the rest of hbprior takes."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hbprior.data.spelling import name_key
from hbprior.files.cells import feature_columns, identifiers, tidied
from hbprior.files.folders import separate_tables
from hbprior.files.header import Expected
from hbprior.files.opening import open_sheet
from hbprior.files.sheet import FileFormat, Sheet, Source
from hbprior.messages import InputError, counted, listing, logger, warn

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


def read_tasks(
    *sources: Source,
    task: str | None = None,
    label: str = "label",
    text: str | None = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    file_format: FileFormat = _DEFAULT_FORMAT,
) -> OldTasks:
    """Read old tasks from files, folders or standard input ("-").

    Args:
        task: The column of task ids. By default it is "task", or else each file is one task.
        label: The column of labels.
        text: The column of documents, to be used alone.
        features, ignore: Columns to keep, or to leave out.
        categories: Columns to use as categories even if they hold numbers.
    """
    task_column = task or "task"
    named = [label, task_column, *filter(None, [text]), *features, *ignore, *categories]
    sheets: list[Sheet] = []
    for source in _files(sources):
        expected = [*named, *(sheets[0].cells if sheets else ())]
        sheet = open_sheet(source, Expected.of(expected, documents=text is not None), file_format)
        sheets.append(_renamed(sheet, expected))
        _require(sheets[-1], [label], "--label")
    whole = _joined(sheets)
    for flag, names in {"task": [task], "text": [text], "features": features}.items():
        _require(whole, names, f"--{flag}")
    _require(whole, ignore, "--ignore")
    _require(whole, categories, "--category")
    if len({label, task_column, text}) < 3:
        raise InputError("The task, label and text must be different columns. Name one for each.")

    y, tasks = identifiers(whole.cells[label]), _tasks(sheets, task_column)
    kept = [
        name
        for name in whole.cells
        if name not in (label, task_column, *ignore) and (not features or name in features)
    ]
    if text is None and [name_key(name) for name in kept if name != "file"] == ["text"]:
        text = next(name for name in kept if name != "file")
    if text is not None:
        return OldTasks(_documents(whole, text, kept), y, tasks)
    if not kept:
        raise InputError(f"{whole.name} has no column left to use as a feature. Keep at least one.")
    unknown = [name for name in kept if name not in categories]
    X = _features(sheets, kept, (), unknown, file_format)
    return OldTasks(X.astype({name: "category" for name in categories if name in X}), y, tasks)


def read_rows(
    *sources: Source,
    model: Any,
    label: str | None = None,
    text: str | None = None,
    classes: Collection[Any] = (),
    file_format: FileFormat = _DEFAULT_FORMAT,
) -> Rows:
    """Read a new task's rows for `model`, a Prior or a fitted classifier.

    The model remembers its columns' names and types; `label` and `text` override the names.
    Labels are matched by their text to the model's classes, or to `classes`.
    """
    prior = getattr(model, "prior_", model)
    encoding, schema = prior.encoding, prior.schema
    if text is not None and schema.text_column is None:
        raise InputError("This prior was learned on a table, not on text. Leave --text out.")
    label_column, text_column = label or schema.label_column, text or schema.text_column
    expected = [label_column, schema.task_column, *filter(None, [text_column]), *encoding.columns]
    sought = Expected.of(expected, documents=text_column is not None)
    typed = [open_sheet(source, sought, file_format) for source in sources]
    sheets = [_renamed(sheet, expected) for sheet in typed]
    if encoding.columns:
        sheets = [_named_by_position(sheet, encoding.inputs, expected) for sheet in sheets]
    whole = _joined(sheets)
    _require(whole, [label], "--label")
    others = [name for name in whole.cells if name not in (label_column, schema.task_column)]

    if text_column is not None:
        text_column = others[0] if text is None and len(others) == 1 else text_column
        for sheet in sheets:
            _require(sheet, [text_column], "--text")
        X = _documents(whole, text_column, others)
    else:
        wanted = (
            [name for name in encoding.columns if name in others] if encoding.columns else others
        )
        numbers = [name for name in wanted if name not in encoding.text_columns]
        X = _features(sheets, others, numbers, (), file_format)

    known = [*schema.class_of, *classes, *(() if model is prior else model.classes_.tolist())]
    labels = whole.cells.get(label_column, pd.Series("", whole.cells.index, "str", label_column))
    y = identifiers(labels, known)
    if (n_tasks := whole.cells.filter([schema.task_column])[y.notna()].nunique().sum()) > 1:
        logger.info("The labelled rows name %s, but are treated as one.", counted(n_tasks, "task"))
    return Rows(X, y, whole.cells if len(typed) > 1 else typed[0].cells.reset_index(drop=True))


def read_documents(source: Source) -> pd.Series:
    """The column "text" of a file or folder, or else its column with the most text."""
    sheet = open_sheet(source, Expected.of(["text"], documents=True), _DEFAULT_FORMAT)
    cells = _renamed(sheet, ["text"]).cells
    return cells[
        "text" if "text" in cells else max(cells, key=lambda name: cells[name].str.len().sum())
    ]


def _files(sources: Sequence[Source]) -> Iterator[Source]:
    """A folder without subfolders stands for the files in it."""
    if not sources:
        raise InputError("No file was given. Name at least one.")
    for source in sources:
        inside: Sequence[Source] = separate_tables(Path(source).expanduser())
        yield from inside or [source]


def _renamed(sheet: Sheet, expected: Sequence[str]) -> Sheet:
    """Give columns the expected names that they spell in another way."""
    spelling = {name_key(name): name for name in expected[::-1] if name not in sheet.cells}
    names = [
        name if name in expected else spelling.get(name_key(name), name) for name in sheet.cells
    ]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{sheet.name} has several columns named {listing(repeated)}. Rename one.")
    if sheet.cells.empty:
        raise InputError(f"{sheet.name} has no rows. Add some.")
    return sheet.renamed(dict(zip(sheet.cells, names, strict=True)))


def _named_by_position(sheet: Sheet, inputs: Sequence[str], expected: Sequence[str]) -> Sheet:
    unnamed = [name for name in sheet.cells if name not in expected]
    if sheet.has_header or len(unnamed) != len(inputs):
        return sheet
    logger.info("The columns of %s are taken to be %s.", sheet.name, listing(inputs))
    return sheet.renamed(dict(zip(unnamed, inputs, strict=True)))


def _joined(sheets: Sequence[Sheet]) -> Sheet:
    cells = pd.concat([sheet.cells for sheet in sheets], ignore_index=True).fillna("")
    return Sheet(sheets[0].name if len(sheets) == 1 else "The input", cells)


def _require(sheet: Sheet, names: Sequence[str | None], flag: str) -> None:
    if absent := [name for name in names if name is not None and name not in sheet.cells]:
        raise InputError(
            f"{sheet.name} has no column {listing(absent)}. Its columns are "
            f"{listing(sheet.cells, 20)}. Name the right one with {flag}. If those are not "
            "its columns, give the header's line with --header, or --header none."
        )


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
    return sheet.cells[column].str.strip()


def _features(
    sheets: Sequence[Sheet],
    kept: Sequence[str],
    numbers: Sequence[str],
    unknown: Sequence[str],
    form: FileFormat,
) -> pd.DataFrame:
    """Each file may have its own decimal mark, but a column has one type in all of them."""

    def read(numbers: Sequence[str], unknown: Sequence[str]) -> list[pd.DataFrame]:
        padded = (sheet.cells.reindex(columns=kept, fill_value="") for sheet in sheets)
        return [
            feature_columns(sheet._replace(cells=cells), numbers, unknown, form.decimal)
            for sheet, cells in zip(sheets, padded, strict=True)
        ]

    parts = read(numbers, unknown)
    kinds = {
        name: {part[name].dtype == float for part in parts if part[name].notna().any()}
        for name in unknown
    }
    if any(part[name].dtype != parts[0][name].dtype for part in parts for name in unknown):
        if mixed := [name for name, kind in kinds.items() if len(kind) > 1]:
            raise InputError(
                f"Some files have numbers in {listing(mixed)} and others have words or codes. Make "
                "them agree, or use the column as categories (--category)."
            )
        parts = read([name for name, kind in kinds.items() if True in kind], ())
    return pd.concat(parts, ignore_index=True)
