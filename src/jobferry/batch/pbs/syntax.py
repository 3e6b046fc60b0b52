"""How PBS prints records and values."""

import re
from collections.abc import Callable, Iterator

from jobferry.batch.answers import unreadable, whole_number

_ATTRIBUTE = re.compile(r"^[ \t]+([\w.-]+) = ?(.*)", re.MULTILINE)
_DURATION = re.compile(r"(?:(?:(?:(\d{1,18}):)?(\d{1,18}):)?(\d{1,18}):)?(\d{1,18})(?:\.\d+)?")
_SIZE = re.compile(r"(\d{1,30})([kmgtp]?)([bw]?)", re.IGNORECASE | re.ASCII)
_BYTES_IN_WORD = 8


def seconds(written: str) -> int | None:
    if not (parts := _DURATION.fullmatch(written)):
        return None
    days, hours, minutes, rest = (int(part or 0) for part in parts.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


def size_in_bytes(written: str) -> int | None:
    if not (size := _SIZE.fullmatch(written)):
        return None
    unit = _BYTES_IN_WORD if size[3].lower() == "w" else 1
    return int(size[1]) * unit << 10 * " kmgtp".index(size[2].lower() or " ")


class Record:
    """A server, queue, node or job. A value that is set but makes no sense raises ClusterError."""

    def __init__(self, command: str, name: str, values: dict[str, str]) -> None:
        self.command, self.name, self.values = command, name, values

    def text(self, key: str) -> str:
        return self.values.get(key, "").strip()

    def required(self, key: str) -> str:
        if not (value := self.text(key)):
            raise unreadable(self.command, f"{self.name} has no {key}")
        return value

    def names(self, key: str) -> list[str]:
        return self.text(key).replace(",", " ").split()

    def flag(self, key: str) -> bool:
        return self.text(key).lower() == "true"

    def number(self, key: str) -> int | None:
        return whole_number(self.command, value) if (value := self.text(key)) else None

    def seconds(self, key: str) -> int | None:
        return self._parsed(seconds, key)

    def megabytes(self, key: str) -> int | None:
        return None if (size := self._parsed(size_in_bytes, key)) is None else size >> 20

    def _parsed(self, parse: Callable[[str], int | None], key: str) -> int | None:
        if not (value := self.text(key)):
            return None
        if (number := parse(value)) is None:
            raise unreadable(self.command, f"{key} = {value}")
        return number


def records(command: str, output: str, heading: str) -> Iterator[Record]:
    """`heading` is the pattern of what precedes each record's name. The first of a repeated key wins."""
    # Long lines are wrapped anywhere, even inside a word.
    opening, *parts = re.split(rf"^{heading}(\S+)[ \t]*$", output.replace("\n\t", ""), flags=re.MULTILINE)
    if opening.strip() and not parts:
        raise unreadable(command, opening)
    for name, body in zip(parts[::2], parts[1::2], strict=True):
        yield Record(command, name, dict(reversed(_ATTRIBUTE.findall(body))))
