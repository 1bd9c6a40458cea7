"""The commands that answer for many rows together: compare, and predict's totals."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hbprior.cli import options
from hbprior.cli.models import announce_unknown_ids, open_fit
from hbprior.cli.options import By, CsvOutput, Json, Label, Level, ModelFile, RowsFile, Text, flags
from hbprior.cli.outputs import check_output, keep_labels, write_table
from hbprior.cli.terminal import show
from hbprior.messages import InputError, listing

if TYPE_CHECKING:
    import pandas as pd

    from hbprior.files.new_rows import NewRows

_SEED = 0  # the library's default, so that both give the same numbers


@flags(file_format=options.file_format)
def compare(
    *,
    model: ModelFile,
    rows: RowsFile,
    values: Annotated[
        list[str] | None,
        Option("--set", metavar="COL=VALUE", help="Give every row this value. Repeatable."),
    ] = None,
    factors: Annotated[
        list[str] | None,
        Option("--scale", metavar="COL=FACTOR", help="Multiply a column of numbers. Repeatable."),
    ] = None,
    by: By = None,
    level: Level = 0.9,
    output: CsvOutput = None,
    as_json: Json = False,
    text: Text = None,
    label: Label = None,
    file_format: Any,
) -> None:
    """Write how much the mean expected label would change if a column did, with an interval."""
    if bool(values) == bool(factors):
        raise InputError(
            "Say what changes with either --set COL=VALUE or --scale COL=FACTOR"
            + (", not both." if values else ".")
        )

    import numpy as np

    from hbprior.files.changes import scaled, with_values
    from hbprior.files.new_rows import RowReader
    from hbprior.summaries import decisions

    check_output(output, [model, rows])
    fitted = open_fit(model)
    read = RowReader(fitted, file_format, label, text).examples(rows)
    X, keys = _grouped(fitted, read, by)
    changed = with_values(fitted, X, values) if values else scaled(fitted, X, factors or [])
    rng = np.random.default_rng(_SEED)
    table = decisions.compare(fitted, (X, changed), (keys, keys), level, rng)
    _write(table, read, output, as_json)


def write_totals(
    fitted: Any, read: "NewRows", by: By, level: float, output: Path | None, as_json: bool
) -> None:
    import numpy as np

    from hbprior.summaries import decisions

    X, keys = _grouped(fitted, read, by)
    table = decisions.totals(fitted, X, keys, level, np.random.default_rng(_SEED))
    _write(table, read, output, as_json)


def _grouped(fitted: Any, read: "NewRows", by: By) -> tuple[Any, "pd.DataFrame"]:
    """X less the columns that are only there to group by, and each row's keys.

    Cells that differ only in case or spacing have one key.
    """
    import pandas as pd

    from hbprior.features.table import Table
    from hbprior.files.cells import identifiers
    from hbprior.inference.many import ManyFitted

    X, task = read.X, str(fitted.column) if isinstance(fitted, ManyFitted) else None
    names = [_column_named(typed, read.cells) for typed in options.column_names(by)]
    keys = {
        name: X[name] if name == task else identifiers(read.cells[name], gaps=[""])
        for name in names
    }
    announce_unknown_ids(fitted, X)
    if isinstance(table := fitted.prior.layout.reader, Table) and table.by_name:
        X = X.drop(columns=[*{*names} - {*table.inputs, task}], errors="ignore")
    return X, pd.DataFrame(keys, read.cells.index)


def _column_named(typed: str, cells: "pd.DataFrame") -> str:
    from hbprior.files.sheet import spelt_like

    if not (names := spelt_like(typed, cells)):
        raise InputError(
            f"--by names {typed!r}, which the rows lack. Choose from {listing(cells, 20)}."
        )
    return typed if typed in cells else names[0]


def _write(table: "pd.DataFrame", read: "NewRows", output: Path | None, as_json: bool) -> None:
    """JSON takes the place of CSV on standard output, but not in a file."""
    if not as_json or (output and str(output) != "-"):
        keep_labels(output, str(read.y.name))
        write_table([table], output)
    if as_json:
        lines = json.loads(table.to_json(orient="records", double_precision=15))
        show(json.dumps(lines, indent=1), None)
