"""The command that labels rows one at a time, in the terminal or on a page."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

import hbprior
from hbprior.cli import options
from hbprior.cli.known_classes import known_classes
from hbprior.cli.models import open_prior
from hbprior.cli.options import Label, Seed, Text, flags
from hbprior.cli.outputs import check_output, keep_labels
from hbprior.files.known_classes import KnownClasses
from hbprior.messages import InputError, counted, say, silenced
from hbprior.spelling import name_key

_WORDS_OF_A_DOCUMENT = 4


class _Page(NamedTuple):
    host: str
    port: int


def _page(
    browser: Annotated[
        bool, Option("--browser", help="Label on a web page, alone or with others.")
    ] = False,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="The page's port. [default: a free one]")
    ] = None,
    host: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Where the page listens. [default: this computer only]"),
    ] = None,
) -> _Page | None:
    if not browser and (port is not None or host):
        raise InputError("--port and --host are for the page. Add --browser.")
    return _Page(host or "127.0.0.1", port or 0) if browser else None


@flags(page=_page, said=known_classes, file_format=options.file_format)
def label(
    *,
    rows: Annotated[
        list[str], Argument(metavar="ROWS...", help="Files or folders of rows or of references.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", help="The CSV or RIS file of labels, to write or resume.")
    ],
    page: _Page | None,
    who: Annotated[
        str | None, Option(metavar="NAME", help="Your name, recorded with each answer.")
    ] = None,
    double: Annotated[
        float | None,
        Option(min=0, max=1, metavar="SHARE", help="The share of rows that two people answer."),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="PAGE", help="An HTML page of the counts that PRISMA asks for.")
    ] = None,
    prior: Annotated[str | None, Option(help="A file from learn. [default: generic]")] = None,
    find: Annotated[
        str | None, Option(metavar="CLASS", help="Show the rows likeliest to be this class.")
    ] = None,
    label: Label = None,
    text: Text = None,
    said: KnownClasses,
    guesses: options.Guesses = None,
    tags: options.Tags = False,
    encoder: options.Encoder = None,
    seed: Seed = 0,
    file_format: Any,
) -> None:
    """Label rows with one key each. Every answer is saved at once, and the command resumes."""
    from hbprior.inference.runtime import one_off
    from hbprior.labelling.answers import notes_on
    from hbprior.labelling.resuming import resume
    from hbprior.labelling.session import checked_name

    if "-" in rows or str(output) == "-":
        raise InputError("The answers come from standard input. Name files for ROWS and for -o.")
    if double and not (who or page):
        raise InputError("--double needs to know who answers. Add --who NAME, or --browser.")
    if tags and (notes := notes_on(output)).get("history") and not notes.get("tags"):
        raise InputError(
            f"{output} holds one class a row. Leave --tags out; or give that file as ROWS too, "
            "with another -o."
        )
    if (tags := tags or notes_on(output).get("tags", False)) and (find or guesses):
        raise InputError("--find and --guesses are for one class a row, not tags. Leave them out.")
    who, files = checked_name(who) if who else "", _files(rows, output, report)
    check_output(output, [*files, prior])
    check_output(report, [*files, prior])
    if report and report.resolve() == output.resolve():
        raise InputError("--report and -o name one file. Give the report another, such as a.html.")
    keep_labels(report, label or "label")
    form = replace(file_format, decimal=file_format.decimal or notes_on(output).get("decimal"))
    opened = _prior(prior, encoder, files, label, text, guesses, form)
    given: Any = {"label": label, "text": text, "said": said, "find": find, "double": double}
    given |= {"guesses": guesses, "tags": tags}
    with one_off():
        session = resume(opened, files, output, screens=bool(page), seed=seed, form=form, **given)
        try:
            _ask(session, page, who)
        finally:
            session.keep_what_is_unsaved()
            if report:
                _write_report(session, report)
    session.check_saved()
    if labels := session.loop.decisions.labels:
        flag = " --tags" * tags
        say(f"{output} holds {counted(len(labels), 'label')}. Give it to `hbprior fit{flag}`.")


def _files(rows: list[str], output: Path, report: Path | None) -> list[Any]:
    """What this command wrote into a folder of exports is no input when it resumes."""
    from hbprior.files.joining import each_once
    from hbprior.files.opening import files_of_rows
    from hbprior.labelling.answers import notes_on

    own = [output] if notes_on(output) else []
    own += [report] if report and report.suffix == ".html" else []
    return each_once(file for source in rows for file in files_of_rows(source, own))


def _ask(session: Any, page: _Page | None, who: str) -> None:
    if page:
        from hbprior.labelling.page.server import serve

        serve(session, page.host, page.port, who)
    else:
        from hbprior.labelling.keyboard import keyboard
        from hbprior.labelling.terminal import Dialogue

        with keyboard() as keys:
            Dialogue(session, keys, who).run()


def _write_report(session: Any, path: Path) -> None:
    from hbprior.labelling.report import flow_of, write_report

    write_report(flow_of(session), path)
    say(f"Wrote {path}.")


def _prior(
    name: str | None,
    encoder: str | None,
    rows: list,
    label: str | None,
    text: str | None,
    guesses: str | None,
    form: Any,
) -> Any:
    label = label or "label"
    if not (name or text or encoder) and (plain := _for_a_table(rows, label, guesses, form)):
        return plain
    prior = open_prior(name or "generic", encoder)
    if not prior.family.has_classes:
        raise InputError(f"The prior's label is {prior.family.noun}. Use `hbprior suggest`.")
    return prior


def _for_a_table(rows: list, label: str, guesses: str | None, form: Any) -> Any:
    """Plain logistic regression, if the file has several columns and none of documents."""
    from hbprior.families.yes_no import YES_NO
    from hbprior.features.table_layout import learn_layout
    from hbprior.files.audit import to_learn_from
    from hbprior.files.header import Expected
    from hbprior.files.joining import joined_features, respelt
    from hbprior.files.merging import merged
    from hbprior.files.opening import open_sheet
    from hbprior.files.references.tables import HEADER_NAMES
    from hbprior.latent.belief import Ridge
    from hbprior.latent.prior import Origin, Schema

    with silenced():
        expected = Expected.of([label], documents=True)._replace(together=HEADER_NAMES | {"text"})
        first = open_sheet(rows[0], expected, form)
        if "text" in first.cells or any(first.fields.get("abstract", ())):
            return None
        sheets = [first, *(open_sheet(it, expected, form) for it in rows[1:])]
        sheet = respelt(to_learn_from(merged(sheets, "The input"), []), [])
    roles = {*map(name_key, filter(None, [label, guesses]))}
    names = [name for name in sheet.cells if name_key(name) not in roles]
    words = [sheet.cells[name][:1000].str.split().str.len().mean() for name in names]
    if len(names) < 2 or "text" in map(name_key, names) or max(words) >= _WORDS_OF_A_DOCUMENT:
        return None
    say("With no --prior, the columns go into a plain logistic regression. For text, give --text.")
    layout = learn_layout(joined_features([sheet], names, (), names, form))
    return hbprior.Prior(layout, YES_NO, Ridge(1, 10), Schema(shared=False), Origin("ridge"))
