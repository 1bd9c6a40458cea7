"""Arguments and flags that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import hbprior

Old = Annotated[
    list[str],
    Argument(metavar="OLD...", help="Files or folders of old tasks, or - for standard input."),
]
ModelFile = Annotated[
    str, Argument(metavar="MODEL_OR_PRIOR", help="A file from learn or fit, or 'generic'.")
]
RowsFile = Annotated[str, Argument(metavar="ROWS", help="A file of rows, or - for standard input.")]
CsvOutput = Annotated[
    Path | None, Option("--output", "-o", help="The CSV file to write. [default: standard output]")
]
Text = Annotated[str | None, "the flags of text_columns"]
Label = Annotated[str | None, Option(metavar="COL", help="The column of labels.")]
Weight = Annotated[
    str | None, Option(metavar="COL", help="A column of how many rows each row counts as.")
]
Guesses = Annotated[
    str | None, Option(metavar="COL", help="A column of another model's guesses at the labels.")
]
Tags = Annotated[
    bool, Option("--tags", help="A row may have several labels, as in billing;delivery.")
]
Ignore = Annotated[
    list[str] | None, Option(metavar="COL", help="A column to leave out. Repeatable.")
]
Features = Annotated[list[str] | None, Option(metavar="COL", help="A column to keep. Repeatable.")]
Category = Annotated[
    list[str] | None,
    Option(metavar="COL", help="A column of numbers that are categories. Repeatable."),
]
TextFeature = Annotated[
    list[str] | None, Option(metavar="COL", help="A column of free text beside others. Repeatable.")
]
Encoder = Annotated[
    str | None, Option(help="For the generic prior: a sentence encoder's name or folder.")
]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
By = Annotated[
    list[str] | None, Option(metavar="COL", help="Give a line for each of its values. Repeatable.")
]


def _a_share(level: float) -> float:
    if not 0 < level < 1:
        raise BadParameter("Give a share between 0 and 1, such as 0.9.")
    return level


Level = Annotated[float, Option(callback=_a_share, help="The share that each interval holds.")]


def _some_workers(count: int | None) -> int | None:
    if count == 0:
        raise BadParameter("Give 1 or more, or -1 for one a core.")
    return count


Jobs = Annotated[
    int | None,
    Option(callback=_some_workers, help="How many workers share the work; -1 is one a core."),
]


def flags(**groups: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Replace a command's parameter by a group's flags, and pass it what the group makes of them.

    Typer reads flags from a signature, and this saves repeating them in every command. A
    parameter of the type `Text` always has the group `text_columns`.
    """

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        declared = inspect.signature(command).parameters
        every = groups | {
            name: text_columns for name in declared if declared[name].annotation == Text
        }
        members = {name: inspect.signature(group).parameters for name, group in every.items()}

        @wraps(command)
        def run(**given: Any) -> Any:
            taken = {
                name: {flag: given.pop(flag) for flag in flags} for name, flags in members.items()
            }
            return command(
                **given, **{name: every[name](**values) for name, values in taken.items()}
            )

        parameters = [
            flag.replace(kind=flag.KEYWORD_ONLY)
            for name, parameter in declared.items()
            for flag in members.get(name, {name: parameter}).values()
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {flag.name: flag.annotation for flag in parameters}
        return run

    return decorate


def text_columns(
    text: Annotated[
        list[str] | None,
        Option(
            metavar="COL", help="The column of documents, used alone. Repeat it to join several."
        ),
    ] = None,
) -> str | None:
    from hbprior.files.sheet import AND

    return AND.join(dict.fromkeys(text)) if text else None


def file_format(
    encoding: Annotated[str | None, Option(help="The text encoding. [default: detected]")] = None,
    separator: Annotated[
        str | None, Option(help="The character between cells, or 'tab'. [default: detected]")
    ] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark. [default: detected]")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook to read.")] = None,
    header: Annotated[
        str | None,
        Option(metavar="LINE|none", help="The line that names the columns. [default: detected]"),
    ] = None,
) -> "hbprior.FileFormat":
    separator = "\t" if separator in ("tab", "\\t") else separator
    line: Any = header and (int(header) if header.isdecimal() else header.lower())
    return hbprior.FileFormat(
        encoding=encoding, separator=separator, decimal=decimal, sheet=sheet, header=line
    )


def column_names(given: list[str] | None) -> list[str]:
    """Names from a repeated flag, each of which may be a list with commas, quoted as in CSV."""
    import csv

    return [name.strip() for row in csv.reader(given or ()) for name in row if name.strip()]
