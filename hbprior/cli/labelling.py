"""The command that labels rows in the terminal, one at a time."""

from dataclasses import replace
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
from hbprior.messages import InputError, counted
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
    from hbprior.cli.keyboard import keyboard
    from hbprior.cli.resuming import resume
    from hbprior.files.answers import notes_on
    from hbprior.solve.runtime import one_off

    if rows == "-" or str(output) == "-":
        raise InputError("The answers come from standard input. Name files for ROWS and for -o.")
    check_output(output, [rows, prior])
    form = replace(file_format, decimal=file_format.decimal or notes_on(output).get("decimal"))
    opened = _prior(prior, encoder, rows, label, text, form)
    with one_off():
        loop, file = resume(
            opened, rows, output, label=label, text=text, said=said, find=find, seed=seed, form=form
        )
        with keyboard() as keys:
            Dialogue(loop, file, keys).run()
    if labels := loop.decisions.labels:
        say(f"{output} holds {counted(len(labels), 'label')}. Give it to `hbprior fit`.")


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
    from hbprior.files.joining import joined_features, respelt
    from hbprior.files.opening import open_sheet
    from hbprior.model.belief import Ridge
    from hbprior.model.families.yes_no import YES_NO
    from hbprior.model.prior import Origin, Schema
    from hbprior.terms.table_layout import learn_layout

    with silenced():
        sheet = respelt(open_sheet(rows, Expected.of([label, "text"], documents=True), form), [])
    names = [name for name in sheet.cells if name_key(name) != name_key(label)]
    words = [sheet.cells[name][:1000].str.split().str.len().mean() for name in names]
    if len(names) < 2 or "text" in map(name_key, names) or max(words) >= _WORDS_OF_A_DOCUMENT:
        return None
    say("With no --prior, the columns go into a plain logistic regression. For text, give --text.")
    layout = learn_layout(joined_features([sheet], names, (), names, form))
    return hbprior.Prior(layout, YES_NO, Ridge(1, 10), Schema(shared=False), Origin("ridge"))
