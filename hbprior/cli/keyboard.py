"""Answers: single keys from a terminal, or lines from a pipe."""

import sys
from typing import Any

import typer

_END_OF_INPUT = "", "\x04"


class Keyboard:
    """A terminal gives keys for as long as this is open, so that none typed ahead is lost."""

    def __init__(self) -> None:
        self._usual: Any = None

    def __enter__(self) -> None:
        if sys.platform != "win32" and sys.stdin.isatty():
            import termios
            import tty

            self._usual = termios.tcgetattr(sys.stdin)
            tty.setcbreak(sys.stdin, termios.TCSANOW)

    def __exit__(self, *_: object) -> None:
        if sys.platform != "win32" and self._usual:
            import termios

            termios.tcsetattr(sys.stdin, termios.TCSANOW, self._usual)

    def key(self) -> str | None:
        """None once there are no more."""
        if not sys.stdin.isatty():
            return next((line.strip() for line in sys.stdin if line.strip()), None)
        try:
            while (key := sys.stdin.read(1) if self._usual else typer.getchar()).isspace():
                pass
        except (EOFError, KeyboardInterrupt):
            return None
        if key == "\x1b" and self._usual:  # an arrow key, whose last letter is no answer
            return key + sys.stdin.read(2)
        return None if key in _END_OF_INPUT else key

    def line(self) -> str:
        self.__exit__()
        line = sys.stdin.readline()
        self.__enter__()
        return line
