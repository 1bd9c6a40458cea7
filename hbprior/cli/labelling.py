"""The command that labels rows in the terminal, one at a time."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hbprior
from hbprior.cli import options
from hbprior.cli.known_classes import KnownClasses, known_classes
from hbprior.cli.models import open_prior
from hbprior.cli.options import Label, Seed, Text, flags
from hbprior.cli.outputs import check_output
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
    from hbprior.cli.resuming import resume
    from hbprior.solve.runtime import one_off

    if rows == "-" or str(output) == "-":
        raise InputError("The answers come from standard input. Name files for ROWS and for -o.")
    check_output(output, [rows, prior])
    opened = _prior(prior, encoder, rows, label, text, file_format)
    looked_for = said._replace(descriptions={find: ""} if find else {}, prevalence={})
    names = [*said.names(opened), *looked_for.names(opened)]
    opened, found = resume(opened, rows, output, label, text, names, file_format)
    state = _state(opened, found, said, looked_for, seed)
    dialogue = Dialogue(state, found.file, found.shown, found.given)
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


def _state(prior: Any, found: Any, said: KnownClasses, looked_for: KnownClasses, seed: int) -> Any:
    import pandas as pd

    from hbprior.estimators.labelling import Labelling

    every = found.given | found.answers
    labels = {row: prior.schema.class_of.get(it, it) for row, it in every.items()}
    seen = pd.Series([*labels.values()], dtype=object)
    settings = said.settings(prior, seen)
    [target] = looked_for.settings(prior, seen).get("descriptions", [None])
    classes = _classes(prior, settings, seen, target)
    hints = settings.get("descriptions"), settings.get("prevalence")
    X = prior.layout.accept(found.X)
    return Labelling(prior, X, labels, found.is_open, classes, target, hints, seed)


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
