"""Results to standard output; notes, warnings, progress and errors to standard error."""

import json
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import typer

from hbprior.cli.compiled_code import mended_by_emptying
from hbprior.messages import InputError, MissingExtraError, logger, say, tracker


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Run a command so that bad input ends in one message and exit status 2."""

    @wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            with _messages_shown_once(), _progress_bars():
                command(*args, **kwargs)
            sys.stdout.flush()
        except (InputError, MissingExtraError) as error:
            say(f"Error: {error}")
            raise typer.Exit(2) from error
        except MemoryError as error:
            say("Error: Out of memory. Use fewer rows or columns, or a larger machine.")
            raise typer.Exit(2) from error
        except BrokenPipeError:  # as under `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            say(f"Error: {error}. Check the path, its permissions and the free space.")
            raise typer.Exit(2) from error

    return run


@contextmanager
def _messages_shown_once() -> Iterator[None]:
    said: set[str] = set()

    def once(message: str) -> None:
        if message not in said:
            said.add(message)
            say(message)

    def show_warning(message: object, *_: Any, **__: Any) -> None:
        if not mended_by_emptying(str(message)):
            once(f"Warning: {message}")

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            once(record.getMessage())

    handlers, level = logger.handlers, logger.level
    logger.handlers = [Notes()]
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = show_warning
            yield
    finally:
        logger.handlers = handlers
        logger.setLevel(level)


@contextmanager
def _progress_bars() -> Iterator[None]:
    if not sys.stderr.isatty() or tracker.get():
        yield
        return

    from rich.console import Console
    from rich.progress import Progress

    progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)

    def show(steps: Iterable[Any], description: str, total: int) -> Iterator[Any]:
        progress.start()
        bar = progress.add_task(description, total=total)
        try:
            for step in steps:
                yield step
                progress.advance(bar)
        finally:
            progress.remove_task(bar)
            if not progress.tasks:
                progress.stop()

    token = tracker.set(show)
    try:
        yield
    finally:
        tracker.reset(token)
        progress.stop()


def show(result: Any, as_dict: Callable[[], dict[str, Any]] | None) -> None:
    """Print a summary, or for scripts its JSON."""
    text = json.dumps(as_dict(), indent=1) if as_dict else str(result)
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
