"""The subcluster file: TOML that describes every node, and under [hosts.NAME] some of them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jobferry.model.errors import InputError
from jobferry.model.units import parse_size_mb
from jobferry.provider.hardware import FileSystem, Hardware
from jobferry.provider.options import host_name
from jobferry.reading import values
from jobferry.reading.text import read_text
from jobferry.reading.toml import Table


def _ascii(value: object) -> str:
    if not ((text := values.word(value)).isascii() and text.isprintable()):
        raise ValueError(f"{text!r} is not printable ASCII, which is all that GLUE 1.3 allows")
    return text


def _release(value: object) -> str:
    """Without quotes, 8.10 would be read as 8.1."""
    return _ascii(str(value) if type(value) is int else value)


def _bytes(value: object) -> int:
    return parse_size_mb(values.scalar(value)) * 2**20


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false, not {value!r}")
    return value


_HOST_KEYS: dict[str, Callable[[object], Any]] = {
    **dict.fromkeys(("cpus", "sockets", "cpu_mhz"), values.positive),
    **dict.fromkeys(("cpu_vendor", "cpu_model", "platform", "os_name"), _ascii),
    **dict.fromkeys(("os_release", "os_version"), _release),
    **dict.fromkeys(("memory", "virtual_memory"), values.megabytes),
}
_FILE_SYSTEM_KEYS: dict[str, Callable[[object], Any]] = {
    **dict.fromkeys(("root", "server", "type"), _ascii),
    **dict.fromkeys(("size", "available"), _bytes),
    "read_only": _boolean,
}
_FIELDS = {
    "memory": "memory_mb",
    "virtual_memory": "virtual_memory_mb",
    "size": "size_bytes",
    "available": "available_bytes",
}


def read_host_file(path: Path) -> tuple[Hardware, dict[str, Hardware]]:
    """The facts of every node, and those of named ones."""
    top = Table.parse(read_text(path, largest_mb=4), path)
    hosts = top.table("hosts")
    for name in hosts.values:
        with hosts.blaming(name):
            host_name(name)
    return _hardware(top, "hosts"), {name: _hardware(hosts.table(name)) for name in hosts.values}


def _hardware(table: Table, *other_keys: str) -> Hardware:
    listed = table.table("filesystems")
    file_systems = {}
    for name in listed.values:
        with listed.blaming(name):
            file_systems[_ascii(name)] = FileSystem(**_fields(listed.table(name), _FILE_SYSTEM_KEYS))
    return Hardware(**_fields(table, _HOST_KEYS, "filesystems", *other_keys), file_systems=file_systems)


def _fields(table: Table, checks: dict[str, Callable[[object], Any]], *other_keys: str) -> dict[str, Any]:
    for key, value in table.values.items():
        if isinstance(value, dict) and key not in other_keys and "hosts" not in other_keys:
            raise InputError(f"unknown table '{key}'; a name with a dot in it must be in quotes", table.origin(key))
    table.allow_only([*checks, *other_keys])
    return {_FIELDS.get(key, key): value for key, value in table.checked(checks).items()}
