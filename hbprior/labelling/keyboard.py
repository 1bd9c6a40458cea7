"""Answers: single keys from a terminal, or lines from a pipe."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_ENDS, _ENTER, _RUB_OUT = ("\x03", "\x04"), ("\r", "\n"), ("\x7f", "\b")
_ESCAPE, _REST_OF_A_KEY = "\x1b", 0.1  # seconds
MORE, BACK, DONE = ">", "<", "Enter"
_PAGING = {" ": MORE, "\x1b[6~": MORE, "\x1b[5~": BACK}  # Page Down and Page Up


class Pipe:
    def key(self) -> str | None:
        """None once there are no more."""
        return next((line.strip() for line in sys.stdin if line.strip()), None)

    def line(self) -> str:
        return sys.stdin.readline()


class Keys:
    def __init__(self, terminal: Any) -> None:
        self._keys = self._pressed(terminal)

    def key(self) -> str | None:
        keys = (DONE if key in _ENTER else _PAGING.get(key, key) for key in self._keys)
        return next((key for key in keys if not key.isspace()), None)

    def line(self) -> str:
        line = ""
        for key in self._keys:
            if key in _ENTER:
                print(file=sys.stderr)
                return line
            line = line[:-1] if key in _RUB_OUT else line + key * key.isprintable()
            print(f"\r{line}  \b\b", end="", file=sys.stderr, flush=True)
        return ""

    def _pressed(self, terminal: Any) -> Iterator[str]:
        """Each key whole, however many characters the terminal sends for it."""
        while not terminal.closed:
            keys = [each.data for each in asyncio.run(_waiting(terminal)) if each.data]
            if _ESCAPE in keys:  # Alt and a key, or a sequence that has no name
                keys[keys.index(_ESCAPE) :] = [_ESCAPE]
            for key in keys:
                if key in _ENDS:
                    return
                yield key


async def _waiting(terminal: Any) -> list[Any]:
    with terminal.attach((ready := asyncio.Event()).set):
        await ready.wait()
    if not (keys := terminal.read_keys()):
        await asyncio.sleep(_REST_OF_A_KEY)
    return keys + terminal.read_keys() + terminal.flush_keys()


@contextmanager
def keyboard() -> Iterator[Pipe | Keys]:
    """A terminal gives keys for as long as this is open, so that none typed ahead is lost."""
    if not sys.stdin.isatty():
        yield Pipe()
        return
    from prompt_toolkit.input import create_input

    with (terminal := create_input()).raw_mode():
        yield Keys(terminal)
