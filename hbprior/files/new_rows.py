"""From files to the rows that a prior or a model takes, by the columns that it remembers."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import pandas as pd

from hbprior.data.roles import roles_of
from hbprior.data.tags import tags_in
from hbprior.features.blocks import Groups
from hbprior.features.date_spellings import witnesses
from hbprior.features.table import Table
from hbprior.features.time_column import check_given
from hbprior.files.audit import to_learn_from
from hbprior.files.cells import identifiers
from hbprior.files.header import Expected
from hbprior.files.joining import check_shared, each_once, joined, joined_features, require, respelt
from hbprior.files.labels import check_gaps, numeric_column
from hbprior.files.opening import open_in_parts, open_sheet
from hbprior.files.reading import documents_in
from hbprior.files.references.fields import FIELDS
from hbprior.files.sheet import FileFormat, Sheet, Source, spelt_like
from hbprior.files.stray_rows import blanked, stray_lines, without
from hbprior.inference.many import ManyFitted
from hbprior.latent.blocks import RandomEffects
from hbprior.messages import InputError, counted, listing, logger
from hbprior.spelling import folded, name_key
from hbprior.summaries.tagged import Tagged

_DEFAULT_FORMAT = FileFormat()


class NewRows(NamedTuple):
    """`y` is None where a row has no label, and `cells` holds every column as it was typed."""

    X: pd.DataFrame | pd.Series
    y: pd.Series
    cells: pd.DataFrame


def read_rows(
    *sources: Source,
    model: Any,
    label: str | None = None,
    text: str | None = None,
    classes: Collection[Any] = (),
    tags: bool = False,
    file_format: FileFormat = _DEFAULT_FORMAT,
) -> NewRows:
    """Read a new task's rows as the commands do, by the columns that a model remembers.

    Args:
        *sources: Files, folders, or "-" for standard input.
        model: The `Prior` or fitted estimator that the rows are for.
        label: The column of labels, if it is not the model's.
        text: The column of documents, if it is not the model's. "title + abstract" joins two.
        classes: Labels that the model does not know yet. Cells match them by their text.
        tags: Read a label such as "billing;delivery" as a set. A model of tags needs no telling.
        file_format: What to assume, where it cannot be told from the file.

    Returns:
        `X` for the model; `y`, with a gap where a row has no label; and all the `cells` as typed.

    Examples:
        >>> import hbprior, pathlib
        >>> _ = pathlib.Path("new.csv").write_text("Price;label\\n1,5;1\\n2,25;\\n")
        >>> prior = hbprior.GaussianPrior([1.0], 2.0, feature_names=["price"])
        >>> X, y, cells = hbprior.read_rows("new.csv", model=prior)
        >>> X["price"].tolist(), y.tolist()
        ([1.5, 2.25], [1, None])
    """
    reader = RowReader(model, file_format, label, text, classes, tags=tags)
    X, y, cells = reader.rows_as_typed([*map(reader.open, each_once(sources))])
    return NewRows(X, y.reset_index(drop=True), cells)


class RowReader:
    """As `read_rows`, with y indexed by file and line so that messages can name them.

    Dates are parsed, so that the whole column settles their order, whichever rows are then used.
    X has the column of task ids if `task` names one, or if the model is of many tasks. The column
    of `guesses` is no feature. With `tags`, or for a model of tags, a label is a set.
    """

    def __init__(
        self,
        model: Any,
        form: FileFormat,
        label: str | None = None,
        text: str | None = None,
        classes: Collection[Any] = (),
        task: str | None = None,
        guesses: str | None = None,
        tags: bool = False,
        weight: str | None = None,
    ) -> None:
        fitted = model.as_fitted() if hasattr(model, "as_fitted") else None
        self._prior = prior = fitted.prior if fitted else model
        schema, fit_schema = prior.schema, (fitted or prior).schema
        if text is not None and schema.text_column is None:
            raise InputError("This prior was learned on a table, not on text. Leave --text out.")
        self._form, self._label, self._text = form, label, text
        self._guesses, self._tags = guesses, tags or isinstance(fitted, Tagged)
        self._weight = weight
        self._table = prior.layout.reader if isinstance(prior.layout.reader, Table) else None
        self._columns = self._table.columns if self._table else ()
        self._times = [self._table.time.name] if self._table and self._table.time else []
        self._parts = [*prior.label_parts.values()]
        self._classes = [*schema.class_of, *classes, *fit_schema.classes]
        free = (
            name
            for name in (fit_schema.label_column, schema.label_column)
            if name not in self._columns
        )
        self._label_names = _candidates(label, *free) or [f"new {fit_schema.label_column}"]
        self._text_names = _candidates(text, fit_schema.text_column, schema.text_column)
        self.task_column = task or fit_schema.task_column
        self._keeps_tasks = bool(task) or isinstance(fitted, ManyFitted)
        self._tasks = dict.fromkeys(fitted.names if isinstance(fitted, ManyFitted) else ())
        self._groups = _levels_of_groups(getattr(fitted, "random_effects", prior.random_effects))
        self._names = [
            *self._label_names,
            self.task_column,
            *self._text_names,
            *self._columns,
            *self._parts,
            *_candidates(guesses),
        ]
        self._expected = Expected.of(self._names, documents=bool(self._text_names))

    def read(self, sources: Sequence[Source]) -> NewRows:
        sheets = (respelt(self.open(source), self._names) for source in each_once(sources))
        return self.rows_of([to_learn_from(sheet, self._label_names) for sheet in sheets])

    def guesses_in(self, cells: pd.DataFrame) -> pd.Series:
        """From the cells of rows that were read to be fitted."""
        column = spelt_like(self._guesses, cells)[0]
        return identifiers(cells[column], self._classes)

    def open(self, source: Source) -> Sheet:
        return open_sheet(source, self._expected, self._form)

    def stream(self, source: Source) -> Iterator[NewRows]:
        """For predicting, so the labels are not checked. X lacks the rows that are not examples."""
        parts = open_in_parts(source, self._expected, self._form)
        first = [*islice(parts, 2)]
        whole = self._witnesses(source) if len(first) > 1 else None
        for sheet in chain(first, parts):
            yield self._to_predict(sheet, whole)

    def examples(self, source: Source) -> NewRows:
        """For adding up: a whole file, less any rows of units or totals. Labels go unchecked."""
        sheet = respelt(self.open(source), self._names)
        sheet = without(sheet, self._stray_lines(sheet))
        X, y, cells = self.rows_of([sheet], labelled=False)
        if parts := [name for name in self._parts if name in cells]:
            X[parts] = joined_features([sheet], parts, parts, (), self._form)
        return NewRows(X, y, cells)

    def _stray_lines(self, sheet: Sheet) -> pd.Index:
        """Where there are no labels, a total shows in the first column of numbers, if any."""
        if not self._table:
            return sheet.cells.index[:0]
        label = _first_present(self._label_names, sheet)
        numbers = [name for name in self._table.numbers if name not in self._times]
        return stray_lines(sheet, label, self.task_column, [*numbers, *sheet.cells])

    def _to_predict(self, sheet: Sheet, whole: pd.DataFrame | None) -> NewRows:
        if not len(stray := self._stray_lines(respelt(sheet, self._names))):
            return self._with_dates(self.rows_as_typed([sheet], labelled=False), False, whole)
        examples = self.rows_as_typed([without(sheet, stray)], labelled=False)
        X, y, _ = self._with_dates(examples, False, whole)
        kept = (~sheet.cells.index.isin(stray)).nonzero()[0]
        return NewRows(X.set_axis(kept), y, sheet.cells.reset_index(drop=True))

    def _witnesses(self, source: Source) -> pd.DataFrame | None:
        """A first pass over a file in parts, for the cells that settle the order of its dates."""
        if not self._table or not self._table.dates:
            return None
        by_part = []
        for sheet in open_in_parts(source, self._expected, self._form):
            named = _named_by_position(respelt(sheet, self._names), self._table.inputs, self._names)
            dates = named.cells.filter(self._table.dates)
            by_part.append(pd.DataFrame({name: witnesses(dates[name]) for name in dates}))
        return pd.concat(by_part, ignore_index=True)

    def _with_dates(
        self, rows: NewRows, labelled: bool, whole: pd.DataFrame | None = None
    ) -> NewRows:
        if not self._table:
            return rows
        by_line = pd.DataFrame(rows.X).set_axis(rows.y.index)
        if (time := roles_of(self._prior).time) in by_line:
            check_given(by_line[time][rows.y.notna().to_numpy() | (not labelled)])
        return rows._replace(X=self._table.with_dates(by_line, whole).set_axis(rows.X.index))

    def rows_of(self, typed: Sequence[Sheet], labelled: bool = True) -> NewRows:
        return self._with_dates(self.rows_as_typed(typed, labelled), labelled)

    def rows_as_typed(self, typed: Sequence[Sheet], labelled: bool = True) -> NewRows:
        table, task = self._table, self.task_column
        sheets = [respelt(sheet, self._names) for sheet in typed]
        if table and self._columns:
            sheets = [_named_by_position(sheet, table.inputs, self._names) for sheet in sheets]
        whole = joined(sheets)
        cells = (whole if len(typed) > 1 else typed[0]).cells.reset_index(drop=True)
        require(whole, [self._label], "--label")
        require(whole, [self._guesses], "--guesses")
        label = _first_present(self._label_names, whole)
        if self._guesses == label:
            raise InputError(f"{label!r} is the column of labels. Give --guesses another one.")
        if table and labelled:
            keys = [*self._times, *self._groups, *[task] * self._keeps_tasks]
            sheets = [
                blanked(sheet, stray_lines(sheet, label, task), label, table.numbers, keys)
                for sheet in sheets
            ]
            whole = joined(sheets)
        not_features = {label, task, self._guesses} - {*self._columns}
        if labelled:
            not_features.add(self._label)
        features = [name for name in whole.cells if name not in not_features]
        X = self._features(sheets, whole, features, labelled)
        y = self._labels(sheets, label, labelled)
        if self._keeps_tasks:
            if task not in whole.cells:
                raise InputError(
                    f"{whole.name} has no column {task!r} to tell the tasks apart. Its columns are "
                    f"{listing(whole.cells, 20)}. Add that one, or rename one of those."
                )
            ids = identifiers(whole.cells[task], self._tasks, gaps=[""])
            X = pd.DataFrame(X).assign(**{task: ids.to_numpy()})
        elif labelled and (n_tasks := whole.cells.filter([task])[y.notna()].nunique().sum()) > 1:
            logger.info(
                "The labelled rows name %s, but are treated as one.", counted(n_tasks, "task")
            )
        return NewRows(X, y, cells)

    def _features(
        self, sheets: Sequence[Sheet], whole: Sheet, names: list[str], needs_parts: bool
    ) -> pd.DataFrame | pd.Series:
        if self._table is None:
            names = [name for name in names if name_key(name) != name_key(self._weight or "")]
            only_one = self._text is None and len(names) == 1
            column = names[0] if only_one else _first_present(self._text_names, whole)
            for sheet in sheets:
                require(sheet, [column], "--text")
            X = documents_in(whole, column, names)
            names = [name for name in names if name not in FIELDS]  # each export has only some
        else:
            wanted = [name for name in self._columns if name in names] if self._columns else names
            numbers = [name for name in wanted if name not in (*self._table.others, *self._parts)]
            numbers += [name for name in self._parts if name in names and needs_parts]
            times = [name for name in numbers if name in self._times]  # which may prove to be dates
            numbers = [name for name in numbers if name not in times]
            X = joined_features(sheets, names, numbers, times, self._form)
            for name in self._groups.keys() & X:
                X[name] = identifiers(whole.cells[name], self._groups[name]).to_numpy()
        check_shared(sheets, names)
        return X

    def _labels(self, sheets: Sequence[Sheet], column: str, labelled: bool) -> pd.Series:
        cells = joined(sheets).cells
        typed = cells.get(column, pd.Series("", cells.index, "str", column))
        if not labelled:
            return typed.mask(typed.str.strip() == "")
        if not self._prior.family.has_classes:
            return numeric_column(sheets, column, typed.index, self._form)
        if self._tags:
            is_gap = identifiers(typed).isna() & (typed.map(folded) != "none")
            return tags_in(typed.mask(is_gap), self._classes)
        check_gaps(y := identifiers(typed, self._classes), typed, "list it in --classes")
        return y


def _levels_of_groups(effects: RandomEffects | None) -> dict[str, Collection[str]]:
    blocks = effects.every_block if effects else ()
    return {block.column: {*block.levels} for block in blocks if isinstance(block, Groups)}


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
