"""The command that labels rows in the terminal, one at a time."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hbprior
from hbprior.cli import options
from hbprior.cli.known_classes import KnownClasses, known_classes
from hbprior.cli.models import open_prior
from hbprior.cli.options import Label, Seed, Text, flags
from hbprior.cli.outputs import check_output, copy_aside
from hbprior.cli.terminal import say, silenced
from hbprior.messages import InputError, counted, listing
from hbprior.spelling import name_key

_WORDS_OF_A_DOCUMENT = 4


@flags(said=known_classes, file_format=options.file_format)
def label(
    *,
    rows: Annotated[str, Argument(metavar="ROWS", help="A file or folder of rows to label.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The CSV or RIS file of labels, to write or resume.")
    ],
    prior: Annotated[str | None, Option(help="A file from learn. [default: generic]")] = None,
    find: Annotated[
        str | None, Option(metavar="CLASS", help="Show the rows likeliest to be this class.")
    ] = None,
    label: Label = None,
    text: Text = None,
    said: KnownClasses,
    encoder: options.Encoder = None,
    seed: Seed = 0,
    file_format: Any,
) -> None:
    """Label rows with one key each. Every answer is saved at once, and the command resumes."""
    from hbprior.cli.dialogue import Dialogue
    from hbprior.solve.runtime import one_off

    if rows == "-" or str(output) == "-":
        raise InputError("The answers come from standard input. Name files for ROWS and for -o.")
    check_output(output, [rows, prior])
    opened = _prior(prior, encoder, rows, label, text, file_format)
    dialogue = Dialogue(*prepared(opened, rows, output, find, label, text, said, seed, file_format))
    with one_off():
        dialogue.run()
    if dialogue.answers:
        say(f"{output} holds {counted(len(dialogue.answers), 'label')}. Give it to `hbprior fit`.")


def _prior(
    name: str | None, encoder: str | None, rows: str, label: str | None, text: str | None, form: Any
) -> Any:
    if not (name or text or encoder) and (plain := _for_a_table(rows, label or "label", form)):
        return plain
    prior = open_prior(name or "generic", encoder)
    if prior.family.outcome != "classes":
        raise InputError(f"The prior's label is a {prior.family.outcome}. Use `hbprior suggest`.")
    return prior


def _for_a_table(rows: str, label: str, form: Any) -> Any:
    """Plain logistic regression, if the file has several columns and none of documents."""
    from hbprior.files.header import Expected
    from hbprior.files.joining import joined_features
    from hbprior.files.opening import open_sheet
    from hbprior.model.belief import Ridge
    from hbprior.model.families.yes_no import YES_NO
    from hbprior.model.prior import Origin, Schema
    from hbprior.terms.table_layout import learn_layout

    with silenced():
        sheet = open_sheet(rows, Expected.of([label, "text"], documents=True), form)
    names = [name for name in sheet.cells if name_key(name) != name_key(label)]
    words = [sheet.cells[name][:1000].str.split().str.len().mean() for name in names]
    if len(names) < 2 or "text" in map(name_key, names) or max(words) >= _WORDS_OF_A_DOCUMENT:
        return None
    say("With no --prior, the columns go into a plain logistic regression. For text, give --text.")
    layout = learn_layout(joined_features([sheet], names, (), names, form))
    return hbprior.Prior(layout, YES_NO, Ridge(1, 10), Schema(shared=False), Origin("ridge"))


def prepared(
    prior: Any,
    rows: str,
    output: Path,
    find: str | None,
    label: str | None,
    text: str | None,
    said: KnownClasses,
    seed: int,
    form: Any,
) -> tuple[Any, Any, list[str], dict[int, Any]]:
    """What a `Dialogue` takes. Rows are those of the output so far, then those of the input."""
    import numpy as np
    import pandas as pd

    from hbprior.estimators.labelling import Labelling
    from hbprior.files.answers import AnswerFile
    from hbprior.files.new_rows import RowReader

    looked_for = said._replace(descriptions={find: ""} if find else {}, prevalence={})
    names = [*said.names(prior), *looked_for.names(prior)]
    reader = RowReader(prior, form, label, text, names)
    X, y, _ = reader.rows_of([source := reader.open(rows)])
    prior, earlier, answers = prior.adapt(X), None, {}
    if output.exists() and output.stat().st_size:
        own = RowReader(
            prior, hbprior.FileFormat(), str(y.name), text, [*names, *y.dropna().unique()]
        )
        with silenced():
            before = own.rows_of([earlier := own.open(output)])
        answers = dict(before.y.reset_index(drop=True).dropna().items())
        X = pd.concat([before.X, X], ignore_index=True)
    file, start = AnswerFile(output, source, earlier, str(y.name)), len(X) - len(y)
    if earlier is not None and file.content(answers) != output.read_bytes():
        copy_aside(output)
    # A document's repeats are one case. A table's need not be.
    is_text = X.ndim == 1
    shown = [name for name in source.cells if name in file.cells]
    shown = [it for it in shown if name_key(it) == name_key(X.name)] if is_text else shown
    is_new = ~file.already_there(shown, counts_repeats=not is_text)
    is_open = np.append([row not in answers for row in range(start)], is_new & y.isna()).astype(
        bool
    )
    given = {start + row: y.iloc[row] for row in np.flatnonzero(is_new & y.notna()).tolist()}
    if is_text:
        is_open &= ((X != "") & ~X.duplicated() & ~X.isin(X[list(given)])).to_numpy()
    labels = {row: prior.schema.class_of.get(it, it) for row, it in (given | answers).items()}
    seen = pd.Series([*labels.values()], dtype=object)
    settings = said.settings(prior, seen)
    [target] = looked_for.settings(prior, seen).get("descriptions", [None])
    classes = _classes(prior, settings, seen, target)
    hints = settings.get("descriptions"), settings.get("prevalence")
    state = Labelling(prior, prior.layout.accept(X), labels, is_open, classes, target, hints, seed)
    return state, file, shown, given


def _classes(prior: Any, settings: dict[str, Any], labels: Any, target: Any) -> list[Any]:
    """In an order that stays the same when the command resumes, so that the keys do."""
    if known := list(prior.schema.classes):
        if target is not None and target not in known:
            raise InputError(f"There is no class {target!r} to find. Name one of {listing(known)}.")
        return known
    named = [name for each in settings.values() for name in each]
    classes = list(dict.fromkeys([*[target] * (target is not None), *named, *labels]))
    if target is not None and len(classes) == 1:
        classes.append(int(not target) if isinstance(target, int) else f"not {target}")
    return classes
