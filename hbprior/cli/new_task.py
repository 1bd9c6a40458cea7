"""The commands that use a saved file on a new task: fit, predict, suggest and inspect."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import hbprior
from hbprior.cli import options
from hbprior.cli.options import (
    CsvOutput,
    Json,
    Label,
    ModelFile,
    RowsFile,
    Seed,
    Text,
    Weight,
    flags,
)
from hbprior.cli.outputs import check_output, keep_answers, keep_labels, write_table
from hbprior.cli.terminal import say, show
from hbprior.messages import InputError, counted, track
from hbprior.spelling import name_key

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 50_000
_REASONS = 5


def _is_english(name: str) -> bool:
    return name == "english" and not Path(name).is_file()


def _open(name: str) -> Any:
    """A prior or a fit as plain values, which need neither JAX nor scikit-learn."""
    from hbprior.store.saving import load

    return hbprior.english_prior() if _is_english(name) else load(name)


@flags(file_format=options.file_format)
def fit(
    *,
    new: Annotated[
        list[str], Argument(metavar="NEW...", help="The new task's rows, labelled or not.")
    ],
    prior: Annotated[str, Option(help="A file from learn, or 'english'.")],
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    label: Label = None,
    text: Text = None,
    classes: Annotated[
        list[str] | None, Option(help="Every class, if the labels may lack one. Repeatable.")
    ] = None,
    weight: Weight = None,
    file_format: Any,
) -> None:
    """Adapt a prior to a new task's rows, and fit on those that have a label."""
    import pandas as pd

    from hbprior.data.slips import means_nothing
    from hbprior.files.cells import identifiers
    from hbprior.files.labels import weights_in
    from hbprior.files.reading import rows_by_line

    check_output(output, [*new, prior])
    learned = hbprior.english_prior() if _is_english(prior) else hbprior.load(prior)
    if not isinstance(learned, hbprior.Prior):
        raise InputError(f"{prior} is a fitted model. Give --prior the file that `learn` wrote.")
    typed = pd.Series(
        options.column_names(classes) if len(classes or ()) < 2 else classes, dtype="str"
    )
    named = list(identifiers(typed, learned.schema.class_of, gaps=[""]).dropna())
    X, y, cells = rows_by_line(new, learned, label, text, named, file_format, labelled=True)
    weights = weights_in(cells, weight, y.index, file_format)
    X = X.drop(columns=weights.name, errors="ignore") if weights is not None else X
    if len(named) == 1 and means_nothing(named[0]):  # named only so as not to be read as a gap
        named = list({*named, *y.dropna()})
    if y.isna().all():
        raise InputError(
            f"No row has a label in a column {y.name!r}. Fill some in (`hbprior suggest` picks "
            "which), or name the column with --label."
        )
    if learned.family.outcome == "classes":
        model: Any = hbprior.PriorClassifier(learned.adapt(X), classes=named or None)
    elif named:
        raise InputError(f"The prior's label is a {learned.family.outcome}. Leave --classes out.")
    else:
        model = hbprior.PriorRegressor(learned.adapt(X))
    used = y.notna().to_numpy()
    model.fit(X[used], y[used], None if weights is None else weights[used])
    keep_labels(output, str(y.name))
    model.save(output)
    say(f"Wrote {output}: {counted(y.count(), 'label')} among {counted(len(cells), 'row')}.")


@flags(file_format=options.file_format)
def predict(
    *,
    model: ModelFile,
    rows: RowsFile,
    output: CsvOutput = None,
    explain: Annotated[bool, Option("--explain", help="Add what drove each prediction.")] = False,
    text: Text = None,
    label: Label = None,
    file_format: Any,
) -> None:
    """Write the rows as CSV, with a prediction and each class's probability or a 90% interval."""
    import pandas as pd

    from hbprior.files.reading import rows_by_line
    from hbprior.model.fitted import Fitted

    check_output(output, [model, rows])
    loaded = _open(model)
    if explain and not isinstance(loaded, Fitted):
        raise InputError(
            "--explain needs a fitted model. Run `hbprior fit`, or see `hbprior inspect`."
        )
    X, y, cells = rows_by_line([rows], loaded, label, text, (), file_format, labelled=False)
    fitted = loaded if isinstance(loaded, Fitted) else Fitted.from_old_tasks_alone(loaded)

    def parts() -> Iterator[pd.DataFrame]:
        starts = range(0, len(cells), _ROWS_AT_ONCE)
        for start in track(starts, "Predicting", len(starts)):
            own = slice(start, start + _ROWS_AT_ONCE)
            added = _predictions(fitted, X.iloc[own], explain)
            earlier = {name: f"input_{name}" for name in added}
            yield pd.concat(
                [cells[own].rename(columns=earlier).reset_index(drop=True), added], axis=1
            )

    labels = [name for name in cells if name_key(name) == name_key(y.name)]
    keep_labels(output, str(y.name), cells[labels[0]] if labels else ())
    write_table(parts(), output)


def _predictions(fitted: Any, X: Any, with_reasons: bool) -> "pd.DataFrame":
    import numpy as np
    import pandas as pd

    from hbprior.model.explain import explain, in_words

    if fitted.family.outcome == "classes":
        p, classes = fitted.apply(fitted.expected, X), fitted.classes
        table = pd.DataFrame(p, columns=[f"p_{name}" for name in classes])
        table.insert(0, "prediction", classes[p.argmax(axis=1)])
    else:
        both = fitted.apply(
            lambda rows: np.c_[fitted.expected(rows), fitted.interval(rows, 0.9)], X
        )
        table = pd.DataFrame(both, columns=["prediction", "low", "high"])
    if not with_reasons:
        return table
    return table.join(in_words(explain(fitted, X, _REASONS), table["prediction"].to_numpy()))


@flags(file_format=options.file_format)
def suggest(
    *,
    model: ModelFile,
    rows: RowsFile,
    n: Annotated[int, Option("-n", help="How many rows to pick.")] = 10,
    output: CsvOutput = None,
    text: Text = None,
    label: Label = None,
    seed: Seed = 0,
    file_format: Any,
) -> None:
    """Write the rows most worth labelling, with an empty label column to fill in."""
    check_output(output, [model, rows])
    loaded = _open(model)
    X, y, cells = hbprior.read_rows(
        rows, model=loaded, text=text, label=label, file_format=file_format
    )
    if y.notna().all():
        say("Every row has a label already, so all of them are considered.")
    else:
        X, cells = X[y.isna()], cells[y.isna()]
    chosen = cells.iloc[hbprior.suggest(loaded, X, n=n, random_state=seed)]
    others = [name for name in chosen if name_key(name) != name_key(y.name)]
    keep_answers(output, str(y.name), others)
    write_table([chosen[others].assign(**{str(y.name): ""})], output)
    say(
        f"Fill in the column {y.name!r}. Then give `hbprior fit` that file, any earlier ones, "
        f"and {rows}."
    )


def inspect(
    file: Annotated[str, Argument(metavar="FILE", help="A file from learn or fit, or 'english'.")],
    as_json: Json = False,
) -> None:
    """Show what a prior or a model has learned."""
    from hbprior.model.describe import fitted_summary, prior_summary
    from hbprior.model.fitted import Fitted

    loaded = _open(file)
    summary = fitted_summary(loaded) if isinstance(loaded, Fitted) else prior_summary(loaded)
    show(summary, summary.to_dict if as_json else None)
