"""How the library speaks: errors, warnings, notes and progress."""

import logging
import re
import sys
import textwrap
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

PAGE_WIDTH = 100
FILE_AND_LINE = ["file", "line"]
_MOST_PLACES, _LONGEST_VALUE = 5, 60
_SECONDS_A_FRAME = 0.5

logger = logging.getLogger("hbprior")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


class InputError(ValueError):
    """Input that hbprior cannot use. The message gives the cause and the remedy.

    Examples:
        >>> import hbprior
        >>> try:
        ...     hbprior.GaussianPrior(mean=[float("nan")], covariance=1.0)
        ... except hbprior.InputError as error:
        ...     print(error)
        mean holds NaN or infinity. Use finite numbers; 1e8 is all but flat.
    """


class MissingExtraError(ImportError):
    """An optional dependency is needed and not installed."""

    @classmethod
    def of(cls, extra: str, purpose: str) -> "MissingExtraError":
        return cls(
            f"{purpose} needs the optional extra '{extra}'. Install it from hbprior's "
            f"folder with: pip install '.[{extra}]'"
        )


class HbpriorWarning(UserWarning):
    """The work went on, but the result may not be what was meant.

    Examples:
        To stop at the first one, as a scheduled job might:

        >>> import hbprior, pandas as pd, warnings
        >>> prior = hbprior.GaussianPrior(0, 1, feature_names=["age", "income"])
        >>> with warnings.catch_warnings(action="error", category=hbprior.HbpriorWarning):
        ...     prior.predict(pd.DataFrame({"age": [41]}))
        Traceback (most recent call last):
        hbprior.messages.HbpriorWarning: Missing columns are taken to be zero: 'income'.
    """


def warn(message: str) -> None:
    warnings.warn(message, HbpriorWarning, stacklevel=3)


def listing(values: Iterable[Any], most: int = 8) -> str:
    """Quote the first few values for a message."""
    plain = [value.item() if hasattr(value, "item") else value for value in values]
    shown = ", ".join(shortened(repr(value), _LONGEST_VALUE) for value in islice(plain, most))
    return shown if len(plain) <= most else f"{shown} and {len(plain) - most} more"


def shortened(name: str, longest: int) -> str:
    """Long names often share their start, so the middle goes."""
    half = longest // 2
    return name if len(name) <= longest else f"{name[: half - 1]}…{name[-half:]}"


def places(rows: "pd.Index") -> str:
    """Such as "rows 3, 7", or for rows that were read from files "lines 5, 9 of a.csv"."""

    def named(noun: str, numbers: Collection[Any]) -> str:
        return f"{noun}{'s' * (len(numbers) > 1)} {listing(numbers, _MOST_PLACES)}"

    if rows.names != FILE_AND_LINE:
        return named("row", rows)
    lines = rows.to_frame(index=False).groupby("file", sort=False)["line"]
    return " and ".join(
        [f"{named('line', number)} of {file}" for file, number in lines][:_MOST_PLACES]
    )


def printable(text: object) -> str:
    """Text with its control characters spelt out, so that it cannot drive a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def wrapped(text: str, indent: int = 0, break_words: bool = True) -> str:
    """A path or an address that is broken can no longer be copied, hence `break_words`."""
    return textwrap.fill(
        text,
        PAGE_WIDTH,
        subsequent_indent=" " * indent,
        break_long_words=break_words,
        break_on_hyphens=False,
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


Tracker = Callable[[Iterable[Any], str, int], Iterable[Any]]
tracker: ContextVar[Tracker | None] = ContextVar("tracker", default=None)


def track(steps: Iterable[T], description: str, total: int) -> Iterable[T]:
    """Pass long work through the caller's progress display if one is set, or a notebook's."""
    display = tracker.get() or (_in_a_notebook if "ipykernel" in sys.modules else None)
    return steps if display is None or total < 2 else display(steps, description, total)


def _in_a_notebook(steps: Iterable[T], description: str, total: int) -> Iterator[T]:
    """A bar that needs no widgets. It appears once the work has taken a moment, and then goes."""
    from IPython.display import HTML, DisplayHandle

    handle, due, is_shown = DisplayHandle(), time.monotonic() + _SECONDS_A_FRAME, False
    try:
        for done, step in enumerate(steps):
            if time.monotonic() >= due:
                bar = HTML(f'<progress value="{done}" max="{total}"></progress> {description}')
                (handle.update if is_shown else handle.display)(bar)
                due, is_shown = time.monotonic() + _SECONDS_A_FRAME, True
            yield step
    finally:
        if is_shown:
            handle.update(HTML(""))


_is_watched = ContextVar("is_watched", default=False)


def say(message: object) -> None:
    """In a log a message stays on one line, so that it can be searched for."""
    text, is_read = printable(message), sys.stderr.isatty() or _is_watched.get()
    print(wrapped(text, break_words=False) if is_read else text, file=sys.stderr)


@contextmanager
def watched() -> Iterator[None]:
    """Lay messages out for a reader, wherever they go."""
    token = _is_watched.set(True)
    try:
        yield
    finally:
        _is_watched.reset(token)


@contextmanager
def silenced() -> Iterator[None]:
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
