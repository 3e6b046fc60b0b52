"""Reports as JSON."""

import re
from collections.abc import Iterable
from itertools import islice

import click
import msgspec

from jobferry.cli.output import STEERING, progress


def _encoded(value: object) -> bytes:
    try:
        encoded = msgspec.json.encode(value)
    except UnicodeEncodeError:  # A file name that is not UTF-8, which only escapes can carry.
        import json

        encoded = json.dumps(value, default=msgspec.to_builtins).encode()
    if encoded.isascii() and b"\x7f" not in encoded:
        return encoded
    # JSON itself requires only the first 32 to be escaped.
    return re.sub(STEERING, lambda found: f"\\u{ord(found[0]):04x}", encoded.decode()).encode()


def print_value(value: object) -> None:
    progress("")
    click.echo(_encoded(value))


def print_list(items: Iterable[object]) -> None:
    """A part at a time, as there may be millions."""
    rest, opening = iter(items), b"["
    while part := list(islice(rest, 2000)):
        progress("")
        click.echo(opening + _encoded(part)[1:-1], nl=False)
        opening = b","
    click.echo("[]" if opening == b"[" else "]")
