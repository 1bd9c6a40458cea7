"""Answers: single keys from a terminal, or lines from a pipe."""

import asyncio
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hbprior.messages import printable

_ENDS, _ENTER, _RUB_OUT = ("\x03", "\x04"), ("\r", "\n"), ("\x7f", "\b")
_ESCAPE, _REST_OF_A_KEY = "\x1b", 0.1  # seconds
_CLEAR_REST = "\x1b[K"
_GLANCE = 0.35  # seconds in which nobody has read a row
MORE, BACK, DONE = ">", "<", "Enter"
_PAGING = {" ": MORE, "\x1b[6~": MORE, "\x1b[5~": BACK}  # Page Down and Page Up


class Pipe:
    def key(self) -> str | None:
        """None once there are no more."""
        return next((line.strip() for line in sys.stdin if line.strip()), None)

    def line(self, advise: Callable[[str], str] = lambda line: "") -> str:
        return sys.stdin.readline()

    def drop_early_keys(self) -> bool:
        """A pipe's lines are all meant."""
        return False


class Keys:
    def __init__(self, terminal: Any) -> None:
        self._terminal, self._unread = terminal, deque[str]()
        self._keys = self._pressed()

    def key(self) -> str | None:
        keys = (DONE if key in _ENTER else _PAGING.get(key, key) for key in self._keys)
        return next((key for key in keys if not key.isspace()), None)

    def line(self, advise: Callable[[str], str] = lambda line: "") -> str:
        """What `advise` makes of the line so far is shown beside it."""
        line = ""
        for key in self._keys:
            if key in _ENTER:
                print(file=sys.stderr)
                return line
            line = line[:-1] if key in _RUB_OUT else line + key * key.isprintable()
            advice = f"  {printable(advise(line))}"
            print(f"\r{line}{advice}{_CLEAR_REST}\r{line}", end="", file=sys.stderr, flush=True)
        return ""

    def drop_early_keys(self) -> bool:
        """Those that come before a new row can have been read. Returns whether there were any."""
        time.sleep(_GLANCE)
        early = [*self._unread, *(key.data for key in self._terminal.read_keys() if key.data)]
        self._unread = deque(key for key in early if key in _ENDS)
        return len(early) > len(self._unread)

    def _pressed(self) -> Iterator[str]:
        """Each key whole, however many characters the terminal sends for it."""
        while self._unread or not self._terminal.closed:
            if not self._unread:
                keys = [key.data for key in asyncio.run(_waiting(self._terminal)) if key.data]
                if _ESCAPE in keys:  # Alt and a key, or a sequence that has no name
                    keys[keys.index(_ESCAPE) :] = [_ESCAPE]
                self._unread += keys
            elif (key := self._unread.popleft()) in _ENDS:
                return
            else:
                yield key


async def _waiting(terminal: Any) -> list[Any]:
    with terminal.attach((ready := asyncio.Event()).set):
        await ready.wait()
    if not (keys := terminal.read_keys()):
        await asyncio.sleep(_REST_OF_A_KEY)
    return keys + terminal.read_keys() + terminal.flush_keys()


@contextmanager
def keyboard() -> Iterator[Pipe | Keys]:
    """A terminal gives single keys for as long as this is open."""
    if not sys.stdin.isatty():
        yield Pipe()
        return
    from prompt_toolkit.input import create_input

    with (terminal := create_input()).raw_mode():
        yield Keys(terminal)
