"""The gatekeeper's host and port, which every CE's id begins with."""

import re
import shlex
import socket
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from jobferry.model.errors import InputError
from jobferry.provider import schema
from jobferry.provider.options import Options, host_name, port_number
from jobferry.provider.patterns import literal
from jobferry.provider.scripts import run_script
from jobferry.provider.static import StaticFile
from jobferry.reading.ldif import Line
from jobferry.reading.text import read_text

T = TypeVar("T")

DEFAULT_PORT = 2119
_LONGEST_LINE = 10_000  # The time that shlex takes grows with the square of a word's length.
_GLOBUS_KEYS = {"globus-gatekeeper-host": "host", "globus-gatekeeper-port": "port", "port": "port"}
_STATIC_KEYS = {"GlueCEInfoHostName": "host", "GlueCEInfoGatekeeperPort": "port"}


class Gatekeeper(Struct, frozen=True):
    host: str
    port: int
    system: str

    @property
    def contact(self) -> str:
        return f"{self.host}:{self.port}/jobmanager-{self.system}"


def find_gatekeeper(options: Options, static: StaticFile) -> Gatekeeper:
    found = _from_globus(options.globus_config) if options.globus_config else _from_static(static, options.system)
    if script := options.hostname_script:
        found["host"] = Line(str(script), "its output", run_script(script, options.timeout_s).strip())
    for key in ("host", "port"):
        if options.globus_config and key not in found:
            cause = f"the gatekeeper's {key} is undefined: there is no -globus-gatekeeper-{key}"
            raise InputError(cause, str(options.globus_config))
    return Gatekeeper(
        _checked(found["host"], host_name) if "host" in found else _this_host(),
        _checked(found["port"], port_number) if "port" in found else DEFAULT_PORT,
        options.system,
    )


def _checked(line: Line, check: Callable[[str], T]) -> T:
    try:
        return check(line.value)
    except ValueError as error:
        raise InputError(f"{line.name}: {error}", line.origin) from None


def _this_host() -> str:
    # The resolver's answer may be "localhost", or another name of the same address.
    name = socket.gethostname()
    return full if "." not in name and (full := socket.getfqdn()).startswith(f"{name}.") else name


def _from_globus(path: Path) -> dict[str, Line]:
    """Options as in globus-jobmanager.conf, or shell variables of the same names."""
    found = {}
    for number, line in enumerate(read_text(path, largest_mb=1).split("\n"), 1):
        origin = f"{path}:{number}"
        if len(line) > _LONGEST_LINE:
            raise InputError(f"a line may have at most {_LONGEST_LINE} characters", origin)
        try:
            words = [piece for word in shlex.split(line, comments=True) for piece in word.split("=", 1) if piece]
        except ValueError as error:
            raise InputError(str(error).lower(), origin) from None
        for word, value in zip(words, [*words[1:], ""], strict=False):
            if key := _GLOBUS_KEYS.get(word.lstrip("-").lower().replace("_", "-")):
                found[key] = Line(origin, word, value)
    return found


def _from_static(static: StaticFile, system: str) -> dict[str, Line]:
    """From the first CE of this batch system that names a host or a port."""
    for record in static.records:
        if record.kind is not schema.CE or record.is_for_another(system):
            continue
        found = {_STATIC_KEYS[line.name]: line for line in record.lines if line.name in _STATIC_KEYS}
        if address := re.match(r"\^?(.+):(\d+)\\?/", record.name_pattern):
            found["port"] = Line(record.origin, "dn", address[2])
            if host := literal(address[1]):
                found["host"] = Line(record.origin, "dn", host)
        if found:
            return found
    return {}
