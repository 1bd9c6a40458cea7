"""The commands that run a saved file on rows: predict and score."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hbprior.cli import options
from hbprior.cli.deciding import write_totals
from hbprior.cli.models import announce_unknown_ids, open_fit, unknown_tasks
from hbprior.cli.options import CsvOutput, Json, Label, ModelFile, RowsFile, Text, Weight, flags
from hbprior.cli.outputs import check_output, keep_labels, write_table
from hbprior.cli.terminal import show
from hbprior.messages import InputError, track

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 100_000
_REASONS = 5


@flags(file_format=options.file_format)
def predict(
    *,
    model: ModelFile,
    rows: RowsFile,
    output: CsvOutput = None,
    total: Annotated[
        bool, Option("--total", help="Write the rows' total and its interval, and not each row.")
    ] = False,
    by: options.By = None,
    level: options.Level = 0.9,
    as_json: Annotated[
        bool, Option("--json", help="With --total: print JSON, for scripts.")
    ] = False,
    explain: Annotated[bool, Option("--explain", help="Add what drove each prediction.")] = False,
    threshold: Annotated[
        float | None,
        Option(help="Predict a tag, or the second of two classes, from this probability up."),
    ] = None,
    precision: Annotated[
        float | None,
        Option(help="Predict only where the labels support this precision, such as 0.9."),
    ] = None,
    at: Annotated[
        list[float] | None,
        Option(
            metavar="TIME", help="For a duration: add the chance of no event by then. Repeatable."
        ),
    ] = None,
    text: Text = None,
    label: Label = None,
    file_format: Any,
) -> None:
    """Write the rows as CSV, with a prediction and each class's probability or an interval."""
    from hbprior.files.new_rows import RowReader
    from hbprior.files.predictions import beside, predictions
    from hbprior.files.sheet import spelt_like

    check_output(output, [model, rows])
    if total and (explain or at or threshold is not None or precision is not None):
        raise InputError(
            "--explain, --threshold, --precision and --at are for single rows. Leave them out, or "
            "leave --total out."
        )
    if (by or as_json) and not total:
        raise InputError("--by and --json are for totals. Add --total.")
    fitted = open_fit(model)
    reader = RowReader(fitted, file_format, label, text)
    if total:
        write_totals(fitted, reader.examples(rows), by, level, output, as_json)
        return
    if explain and not (len(fitted.labelled.y) or _has_hints(fitted)):
        raise InputError(
            "--explain needs a fitted model. Run `hbprior fit`, or see `hbprior inspect`."
        )
    if threshold is not None and not (0 <= threshold <= 1 and _is_yes_no(fitted)):
        raise InputError(
            "--threshold is for a model of two classes or of tags, and goes from 0 to 1."
        )
    if threshold is not None and precision is not None:
        raise InputError("--precision sets a threshold of its own. Leave --threshold out.")
    router = None if precision is None else _router(fitted, precision)
    read = reader.stream(rows)
    first, unknown = next(read), Counter[str]()

    def parts() -> Iterator["pd.DataFrame"]:
        for X, _, cells in chain([first], read):
            unknown.update(unknown_tasks(fitted, X))
            fitted.announce_new_groups(X)
            starts = range(0, len(cells), _ROWS_AT_ONCE)
            for start in track(starts, "Predicting", len(starts)):
                kept = cells[start : start + _ROWS_AT_ONCE]
                chunk = X.loc[start : kept.index[-1]]
                added = predictions(fitted, chunk, threshold, level)
                added = added.join(_survival(fitted, chunk, at)) if at else added
                added = added.join(_reasons(fitted, chunk, added)) if explain else added
                if router:
                    added["prediction"] = router.route(chunk)
                yield beside(kept, added.set_axis(chunk.index))

    labels = spelt_like(first.y.name, first.cells)
    keep_labels(output, str(first.y.name), first.cells[labels[0]] if labels else ())
    write_table(parts(), output)
    if unknown:
        fitted.known.announce_predicted(unknown)
    if router:
        router.announce()


def _router(fitted: Any, precision: float) -> Any:
    from hbprior.estimators.routing import Router

    return Router(fitted, precision)


def _has_tags(fitted: Any) -> bool:
    from hbprior.summaries.tagged import Tagged

    return isinstance(fitted, Tagged)


def _has_hints(fitted: Any) -> bool:
    hints = getattr(fitted, "hints", ())
    every_hint = hints if isinstance(hints, tuple) else [hints]
    return any(hint.guesses is not None or hint.descriptions is not None for hint in every_hint)


def _is_yes_no(fitted: Any) -> bool:
    return _has_tags(fitted) or (fitted.family.has_classes and len(fitted.classes) == 2)


def _survival(fitted: Any, X: Any, times: list[float]) -> "pd.DataFrame":
    import pandas as pd

    times = [*dict.fromkeys(times)]
    names = [f"survival_at_{time:.12g}" for time in times]
    return pd.DataFrame(fitted.survival_curves(X, times), columns=names)


def _reasons(fitted: Any, X: Any, predicted: "pd.DataFrame") -> "pd.DataFrame":
    import numpy as np
    import pandas as pd

    from hbprior.inference.many import ManyFitted
    from hbprior.summaries.explain import explain, explain_each, in_words

    if _has_tags(fitted):
        present = np.ones(len(X), dtype=bool)
        return pd.DataFrame(
            {
                f"explanation_{tag}": in_words(explain(fit, X, _REASONS), present)["explanation"]
                for tag, fit in fitted.fits.items()
            }
        )
    terms = (explain_each if isinstance(fitted, ManyFitted) else explain)(fitted, X, _REASONS)
    return in_words(terms, predicted["prediction"].to_numpy())


@flags(file_format=options.file_format)
def score(
    *,
    model: ModelFile,
    rows: RowsFile,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A CSV file for every task's line, or every tag's."),
    ] = None,
    as_json: Json = False,
    text: Text = None,
    label: Label = None,
    weight: Weight = None,
    file_format: Any,
) -> None:
    """Measure a model against rows with known labels, overall and by task."""
    from hbprior.evaluation.known_labels import against_labels
    from hbprior.files.cells import identifiers
    from hbprior.files.labels import weights_in
    from hbprior.files.new_rows import RowReader
    from hbprior.files.sheet import spelt_like

    check_output(output, [model, rows])
    fitted = open_fit(model)
    reader = RowReader(fitted, file_format, label, text, weight=weight)
    X, y, cells = reader.read([rows])
    if (weights := weights_in(cells, weight, y.index, file_format)) is not None:
        X = X.drop(columns=weights.name, errors="ignore")
    named = spelt_like(reader.task_column, cells)
    tasks = identifiers(cells[named[0]], gaps=[""]) if named else None
    announce_unknown_ids(fitted, X)
    summary = against_labels(fitted, X, y, tasks, weights)
    if output:
        keep_labels(output, str(y.name))
        write_table([next(iter(summary.tables.values()))], output)
    show(summary, summary.to_dict if as_json else None)
