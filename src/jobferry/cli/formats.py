"""The formats, beside text, in which commands report. Each is a module and a line in the table, and gets a flag."""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Protocol, TypeVar, cast

import click

F = TypeVar("F", bound=Callable[..., None])

# By flag: its help, and its module.
_FORMATS = {
    "json": ("Print JSON.", "jobferry.cli.as_json"),
}


class Writer(Protocol):
    """Values are what msgspec can encode."""

    def print_value(self, value: object) -> None: ...

    def print_list(self, items: Iterable[object]) -> None:
        """It must use up the items, since making them may be the command's work."""


def format_options(command: F) -> F:
    """The command gets `data_format`: the name of the chosen one, or None for text."""
    for name, (help_text, _) in _FORMATS.items():
        command = click.option(f"--{name}", "data_format", flag_value=name, help=help_text)(command)
    return command


def writer(data_format: str) -> Writer:
    return cast(Writer, import_module(_FORMATS[data_format][1]))
