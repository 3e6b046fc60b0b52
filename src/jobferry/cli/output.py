"""Text for the terminal. Results go to stdout; messages go to stderr."""

import os
import re
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TextIO

import click

# Control characters, those that break a line or reverse the direction of writing, and bytes that are not UTF-8.
STEERING = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str, keep: str = "") -> str:
    """Text from jobs and clusters must not steer the terminal."""
    return re.sub(STEERING, lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def is_screen(stream: TextIO) -> bool:
    """Whether escape codes may be written to it."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


class _Progress:
    """On a terminal, one line that is rewritten; in a log, a line now and then. Quick work shows nothing."""

    def __init__(self) -> None:
        self._line, self._shown_at, self._on_screen = "", time.monotonic(), False

    def __call__(self, line: str) -> None:
        """An empty line clears it."""
        terminal, now = is_screen(sys.stderr), time.monotonic()
        if not line:
            if self._on_screen:
                click.echo("\r\x1b[K", nl=False, err=True)
            self._on_screen = False
        elif line != self._line and now - self._shown_at > (0.5 if terminal else 10 if self._line else 2):
            self._line, self._shown_at, self._on_screen = line, now, terminal
            click.echo(f"\r{printable(line)}\x1b[K" if terminal else printable(line), nl=not terminal, err=True)


progress = _Progress()


def say(text: str) -> None:
    progress("")
    click.echo(printable(text, keep="\n"))


def tell(message: str) -> None:
    progress("")
    click.echo(printable(message, keep="\n"), err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [header, *(["-" if cell is None else printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    progress("")
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


class Checked(click.ParamType):  # type: ignore[type-arg]  # generic only in newer releases of click
    """A flag's value, read by the named function of jobferry.reading.values."""

    def __init__(self, check: str, name: str) -> None:
        self._check, self.name = check, name

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> object:
        from jobferry.reading import values

        try:
            return getattr(values, self._check)(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


SECONDS = Checked("seconds", "duration")
