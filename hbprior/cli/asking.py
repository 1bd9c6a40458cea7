"""The commands that ask a saved file: suggest and inspect."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hbprior
from hbprior.cli import options
from hbprior.cli.models import open_value
from hbprior.cli.options import (
    CsvOutput,
    Json,
    Label,
    ModelFile,
    RowsFile,
    Seed,
    Text,
    flags,
)
from hbprior.cli.outputs import check_output, keep_answers, keep_labels, write_table
from hbprior.cli.terminal import show
from hbprior.messages import InputError, listing, say
from hbprior.spelling import matching, name_key


@flags(file_format=options.file_format)
def suggest(
    *,
    model: ModelFile,
    rows: RowsFile,
    n: Annotated[int, Option("-n", help="How many rows to pick.")] = 10,
    find: Annotated[
        str | None, Option(metavar="CLASS", help="Pick the rows likeliest to be this class.")
    ] = None,
    output: CsvOutput = None,
    text: Text = None,
    label: Label = None,
    encoder: options.Encoder = None,
    seed: Seed = 0,
    file_format: Any,
) -> None:
    """Write the rows most worth labelling, with an empty label column to fill in."""
    from hbprior.summaries.tagged import Tagged

    check_output(output, [model, rows])
    loaded = open_value(model, encoder)
    X, y, cells = hbprior.read_rows(
        rows, model=loaded, text=text, label=label, file_format=file_format
    )
    if y.notna().all():
        say("Every row has a label already, so all of them are considered.")
    else:
        X, cells = X[y.isna()], cells[y.isna()]
    target = None if find is None else matching([find], loaded.schema.classes)[0]
    goal = "learn" if find is None else "find"
    chosen = cells.iloc[
        hbprior.suggest(loaded, X, n=n, goal=goal, target=target, random_state=seed)
    ]
    others = [name for name in chosen if name_key(name) != name_key(y.name)]
    keep_answers(output, str(y.name), others)
    parts = getattr(loaded, "prior", loaded).label_parts.values()
    absent = [part for part in parts if name_key(part) not in map(name_key, others)]
    write_table([chosen[others].assign(**dict.fromkeys([str(y.name), *absent], ""))], output)
    blank, flag = listing([y.name, *absent]), " --tags" * isinstance(loaded, Tagged)
    say(
        f"Fill in the column{'s' * bool(absent)} {blank}. Then give `hbprior fit{flag}` that file, "
        f"any earlier ones, and {rows}."
    )


def inspect(
    file: Annotated[str, Argument(metavar="FILE", help="A file from learn or fit, or 'generic'.")],
    as_json: Json = False,
    report: Annotated[
        Path | None, Option(help="For a model of many tasks: an HTML page to write.")
    ] = None,
) -> None:
    """Show what a prior or a model has learned."""
    from hbprior.inference.fitted import Fitted
    from hbprior.inference.many import ManyFitted
    from hbprior.summaries import describe, distribution, task_tables
    from hbprior.summaries.tagged import Tagged

    check_output(report, [file])
    if isinstance(loaded := open_value(file), ManyFitted):
        summary = task_tables.summary(loaded)
    elif report:
        raise InputError("--report is for a model from `fit --task`. See also `evaluate --report`.")
    elif isinstance(loaded, Tagged):
        summary = loaded.summary()
    else:
        is_fitted = isinstance(loaded, Fitted)
        summary = describe.fitted_summary(loaded) if is_fitted else describe.prior_summary(loaded)
    if report:
        from hbprior.report.tasks import write_report

        keep_labels(report, loaded.schema.label_column)
        write_report(loaded, report)
        say(f"Wrote {report}.")

    def with_distribution() -> dict[str, Any]:
        source = loaded.prior if isinstance(loaded, ManyFitted | Tagged) else loaded
        return summary.to_dict() | distribution.as_json(source)

    show(summary, with_distribution if as_json else None)
