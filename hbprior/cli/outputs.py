"""Writing a command's output without destroying an input, or labels that a user typed."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hbprior.files.folders import files_read
from hbprior.messages import InputError, say, silenced
from hbprior.spelling import name_key

if TYPE_CHECKING:
    import pandas as pd

_LARGEST_HAND_LABELLED = 50_000_000  # bytes


def check_output(output: Path | None, inputs: Sequence[str | Path | None]) -> None:
    """Refuse, before any long work, an output that cannot or should not be written."""
    if output is None:
        return
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"Cannot write {output}. Name a file in a folder that exists.")
    if output.is_file() and any(_is_read(output, source) for source in inputs if source):
        raise InputError(f"{output} is also an input, and would be lost. Choose another output.")


def _is_read(file: Path, source: str | Path) -> bool:
    with suppress(OSError):  # an input that cannot be opened is reported when it is read
        if str(source) == "-":
            return os.path.samestat(file.stat(), os.fstat(sys.stdin.fileno()))
        return any(map(file.samefile, files_read(Path(source).expanduser())))
    return False


def keep_labels(output: Path | None, label: str, rewritten: Iterable[str] = ()) -> None:
    """Copy `output` aside if it is a table with labels other than those about to be `rewritten`."""
    from hbprior.files.output import copy_aside

    if output and output.is_file() and output.stat().st_size < _LARGEST_HAND_LABELLED:
        labels = _cells(output, label).get(name_key(label), ())
        if any(labels) and list(labels) != [cell.strip() for cell in rewritten]:
            copy_aside(output)


def keep_answers(output: Path | None, label: str, columns: Iterable[str]) -> None:
    """Copy `output` aside unless it is plainly a request for labels that nobody has filled in."""
    from hbprior.files.output import copy_aside

    if output and output.is_file() and output.stat().st_size:
        cells = _cells(output, label)
        is_request = set(cells) == {*map(name_key, [label, *columns])}
        if not is_request or any(cells[name_key(label)]):
            copy_aside(output)


def _cells(path: Path, label: str) -> dict[str, Any]:
    from hbprior.files.header import Expected
    from hbprior.files.opening import open_sheet
    from hbprior.files.sheet import FileFormat

    with suppress(InputError), silenced():
        cells = open_sheet(path, Expected.of([label], documents=False), FileFormat()).cells
        return {name_key(name): column.str.strip() for name, column in cells.items()}
    return {}


def write_table(parts: Iterable["pd.DataFrame"], output: Path | None) -> None:
    from hbprior.files.output import write_csv
    from hbprior.store.replacing import replacing

    if output and output.suffix.lower() == ".ris":
        raise InputError(f"This command writes CSV, so {output} would not be RIS. Name a .csv.")

    def write(stream: Any) -> None:
        for number, part in enumerate(parts):
            write_csv(part, stream, header=number == 0)

    if output is None or str(output) == "-":
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
        write(sys.stdout)
        return
    with replacing(output) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        write(stream)
    say(f"Wrote {output}.")
