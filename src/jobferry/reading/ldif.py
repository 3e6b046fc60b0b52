"""Reading LDIF. The `ldif` package gives no line numbers, and stops at the first fault."""

import binascii
import re
from collections.abc import Callable, Iterator

from msgspec import Struct

from jobferry.model.errors import InputError

_LINE = re.compile(r"([A-Za-z][\w;.-]*)[ \t]*:(:?)(.*)", re.ASCII)
# People indent lines, which to LDIF means that they continue the one before.
_INDENTED = re.compile(r"\s+(#\s|(dn|objectclass|glue\w+|(nordugrid|mds)-[\w-]+) *:[ :])", re.IGNORECASE)
_DN = re.compile(r"dn[ \t]*:", re.IGNORECASE)
# What ldapsearch prints between records.
_NO_RECORD = re.compile(r"(version|search|ref)[ \t]*:", re.IGNORECASE)

_Written = tuple[int, str]  # A line's number and text.


class Line(Struct, frozen=True):
    origin: str
    name: str
    value: str


def read(text: str, source: str) -> list[list[Line]]:
    """Records, each beginning with its dn. A blank line does not end one. Raises InputError."""
    records: list[list[Line]] = []
    for block in _blocks(text):
        for number, written in block:
            line = _parse_line(written, f"{source}:{number}")
            if line.name.lower() == "dn":
                records.append([line])
            elif records:
                records[-1].append(line)
            elif line.name.lower() != "version":
                raise InputError(f"{line.name} comes before any dn: line", line.origin)
    return records


def read_dump(text: str, source: str, tell: Callable[[str], None]) -> Iterator[list[Line]]:
    """The sound records of a directory's dump, such as ldapsearch prints. The others are told of."""
    for block in _blocks(text):
        try:
            lines = [_parse_line(written, f"{source}:{number}") for number, written in block]
        except InputError as error:
            tell(f"{error}; the record is left out")
            continue
        if lines[0].name.lower() == "dn":
            yield lines
        elif not _NO_RECORD.match(block[0][1]):
            tell(f"{lines[0].origin}: the record does not begin with a dn: line, and is left out")
        elif failure := next((line for line in lines if line.name == "result" and line.value[:1] != "0"), None):
            tell(f"{failure.origin}: the search ended in {failure.value[:100]!r}, so records may be missing")


def _blocks(text: str) -> Iterator[list[_Written]]:
    """Runs of lines, cut at each blank line and before each dn."""
    block: list[_Written] = []
    for number, line in _unfolded(text):
        if block and (not line or _DN.match(line)):
            yield block
            block = []
        if line and not line.startswith("#"):
            block.append((number, line))
    if block:
        yield block


def _unfolded(text: str) -> Iterator[_Written]:
    lines: list[tuple[int, list[str]]] = []
    continuable = False
    for number, line in enumerate(re.split(r"\r?\n", text), 1):
        if continuable and line.startswith(" ") and line.strip() and not _INDENTED.match(line):
            lines[-1][1].append(line[1:])
        else:
            continuable = bool(line.strip())
            lines.append((number, [line]))
    return ((number, "".join(parts).strip()) for number, parts in lines)


def _parse_line(written: str, origin: str) -> Line:
    if not (parts := _LINE.fullmatch(written)):
        raise InputError(f"expected 'Name: value', not {written[:100]!r}", origin)
    name, encoded, value = parts.groups()
    if value.startswith("<") and not encoded:
        raise InputError(f"{name}: values are not read from URLs", origin)
    try:
        return Line(
            origin, name, binascii.a2b_base64(value.strip(), strict_mode=True).decode() if encoded else value.strip()
        )
    except ValueError:
        raise InputError(f"{name}: after two colons must come UTF-8 text in base64", origin) from None
