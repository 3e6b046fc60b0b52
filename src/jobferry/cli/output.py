"""Results go to stdout, as text or JSON; messages go to stderr."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from jobferry.dispatch.workspace import Workspace

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def printable(text: str, keep: str = "") -> str:
    """Text from jobs and clusters must not steer the terminal."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]",
        lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1],
        text,
    )


def say(text: str) -> None:
    click.echo(printable(text, keep="\n"))


def tell(message: str) -> None:
    click.echo(printable(message, keep="\n"), err=True)


def open_workspace() -> "Workspace":
    from jobferry.dispatch.workspace import Workspace

    return Workspace(tell)


def print_json(value: object) -> None:
    import json

    import msgspec

    # In ASCII, so that no locale can garble it.
    click.echo(json.dumps(msgspec.to_builtins(value, enc_hook=str)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [header, *(["-" if cell is None else printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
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
