"""The command that labels rows one at a time, in the terminal or on a page."""

import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from hbprior.cli import options
from hbprior.cli.known_classes import known_classes
from hbprior.cli.models import prior_for
from hbprior.cli.options import Label, Seed, Text, flags
from hbprior.cli.outputs import check_output, keep_labels
from hbprior.files.known_classes import KnownClasses
from hbprior.messages import InputError, counted, printable, say, silenced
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
    prior: Annotated[
        str | None, Option(help="A file from learn. [default: generic for text, or plain]")
    ] = None,
    find: Annotated[
        str | None, Option(metavar="CLASS", help="Show the rows likeliest to be this class.")
    ] = None,
    label: Label = None,
    text: Text = None,
    text_feature: options.TextFeature = None,
    said: KnownClasses,
    guesses: options.Guesses = None,
    tags: options.Tags = False,
    encoder: options.Encoder = None,
    seed: Seed = 0,
    file_format: Any,
) -> None:
    """Label rows with one key each. Every answer is saved at once, and the command resumes."""
    from hbprior.families.wording import require_classes
    from hbprior.files.sheet import AND
    from hbprior.inference.runtime import one_off
    from hbprior.labelling.answers import notes_on
    from hbprior.labelling.classes import checked_name
    from hbprior.labelling.resuming import resume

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
    texts = options.column_names(text_feature)
    if not (prior or text or encoder):
        prior, text, texts = _usual_prior(files, label, guesses, texts, form)
    prior = prior or "generic"
    opened = prior_for(prior, encoder, files, [label or "label", guesses], texts, form)
    require_classes(opened.family, "Use `hbprior suggest`.")
    given: Any = {"label": label, "text": text, "said": said, "find": find, "double": double}
    given |= {"guesses": guesses, "tags": tags}
    closings = _closing_signals()
    with one_off():
        session = resume(opened, files, output, seed=seed, form=form, **given)
        with _handling(closings, signal.SIG_IGN):
            try:
                with _handling(closings, signal.default_int_handler):
                    _ask(session, page, who)
            finally:
                session.keep_what_is_unsaved()
                if report:
                    _write_report(session, report)
    session.check_saved()
    if answers := session.loop.answers:
        say(f"{output} holds {counted(len(answers), 'label')}. To make a model of them, run")
        settings: Any = {"prior": prior, "encoder": encoder, "label": label, "guesses": guesses}
        settings |= {"text": text and text.split(AND), "text-feature": texts, "tags": tags}
        print(
            _fit_command(output, rows, files, settings | {"decimal": form.decimal}), file=sys.stderr
        )


def _fit_command(output: Path, rows: list[str], files: list[Any], settings: dict[str, Any]) -> str:
    """A folder that also holds the output is given as its other files."""
    holds_output = any(output.resolve().is_relative_to(Path(row).resolve()) for row in rows)
    words = ["hbprior", "fit", output, *(files if holds_output else rows)]
    for flag, setting in settings.items():
        for value in filter(None, setting if isinstance(setting, list) else [setting]):
            words += [f"--{flag}"] if value is True else [f"--{flag}", value]
    return printable(shlex.join([*map(str, words), "-o", "model.hbp"]))


def _closing_signals() -> list[signal.Signals]:
    """What a closed terminal or a shutdown sends, unless that is ignored, as under nohup."""
    if threading.current_thread() is not threading.main_thread():
        return []
    closings = (number for number in signal.Signals if number.name in ("SIGHUP", "SIGTERM"))
    return [number for number in closings if signal.getsignal(number) == signal.SIG_DFL]


@contextmanager
def _handling(numbers: list[signal.Signals], handler: Any) -> Iterator[None]:
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, restored in earlier.items():
            signal.signal(number, restored)


def _files(rows: list[str], output: Path, report: Path | None) -> list[Any]:
    """What this command wrote into a folder of exports is no input when it resumes."""
    from hbprior.files.joining import each_once
    from hbprior.files.opening import files_of_rows
    from hbprior.labelling.answers import notes_on

    written = [output] if notes_on(output) else []
    written += [report] if report and report.suffix == ".html" else []
    return each_once(file for source in rows for file in files_of_rows(source, written))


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


def _usual_prior(
    files: list[Any], label: str | None, guesses: str | None, texts: list[str], form: Any
) -> tuple[str, str | None, list[str]]:
    """With the column of documents for the generic prior, or those of free text for the plain."""
    from hbprior.files.audit import to_learn_from
    from hbprior.files.header import Expected
    from hbprior.files.joining import respelt
    from hbprior.files.merging import merged
    from hbprior.files.opening import open_sheet
    from hbprior.files.references.tables import HEADER_NAMES
    from hbprior.files.sheet import AND

    label = label or "label"
    with silenced():
        expected = Expected.of([label], documents=True)._replace(together=HEADER_NAMES | {"text"})
        first = open_sheet(files[0], expected, form)
        has_abstracts = any(first.fields.get("abstract", ()))
        has_documents = has_abstracts or "text" in map(name_key, first.cells)
        if has_documents and not texts:
            return "generic", None, []
        sheets = [first, *(open_sheet(file, expected, form) for file in files[1:])]
        sheet = respelt(to_learn_from(merged(sheets, "The input"), []), [])
    roles = {*map(name_key, filter(None, [label, guesses]))}
    names = [name for name in sheet.cells if name_key(name) not in roles]
    n_words = sheet.cells[names][:1000].map(lambda cell: len(cell.split()) or None).astype(float)
    prose = [name for name in names if n_words[name].mean() >= _WORDS_OF_A_DOCUMENT]
    if not texts and (len(names) < 2 or (prose and len(sheet.fields))):
        return "generic", None, []
    if not texts and len(names) - len(prose) < 2:  # one more column is likely an id
        return "generic", AND.join(prose), []
    say("With no --prior, the columns go into a plain logistic regression. For text, give --text.")
    return "plain", None, texts or prose
