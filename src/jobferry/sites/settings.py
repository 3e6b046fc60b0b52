"""clusters.toml: how to reach each cluster, and what only its user can know about it."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from jobferry.batch.table import NAMES, SYSTEMS, one_of
from jobferry.model.errors import InputError, suggestion
from jobferry.reading import values
from jobferry.reading.text import read_text
from jobferry.reading.toml import Table

LOCAL, ARC = "local", "arc"
TRANSFERRING = [name for name, system in SYSTEMS.items() if system.transfers_files]
_SYSTEMS = (*NAMES, LOCAL, ARC)
_OF_ARC = frozenset({"url", "proxy", "token_file", "ca"})
_OF_SHELLS = frozenset("ssh ssh_options workdir bin_path account qos setup directives environments batch_env".split())  # noqa: SIM905


class ClusterSettings(Struct, frozen=True):
    name: str
    system: str
    ssh: str | None = None
    ssh_options: tuple[str, ...] = ()
    url: str | None = None
    proxy: str | None = None
    token_file: str | None = None
    ca: str | None = None
    workdir: str | None = None
    bin_path: str | None = None
    account: str | None = None
    qos: str | None = None
    queues: tuple[str, ...] = ()
    poll_interval: int | None = None
    timeout: int = 30
    grace: int | None = None
    grid_name: str | None = None
    setup: str | None = None
    directives: tuple[str, ...] = ()
    max_queued: int | None = None
    max_jobs: int | None = None
    cpus: int | None = None
    shared_files: bool | None = None
    opsys: str | None = None
    middleware: tuple[str, ...] = ()
    node_access: tuple[str, ...] = ()
    environments: dict[str, str] = field(default_factory=dict)
    batch_env: dict[str, str] = field(default_factory=dict)
    benchmarks: dict[str, float] = field(default_factory=dict)


def cluster_name(value: object) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name := values.text(value)):
        raise ValueError(f"'{name}' is not a cluster's name: use letters, digits, '.', '_' and '-'")
    return name


def _system(value: object) -> str:
    if (system := values.word(value).lower()) not in _SYSTEMS:
        raise ValueError(f"jobs cannot be run on '{value}'{suggestion(system, _SYSTEMS)} ({', '.join(_SYSTEMS)})")
    return system


def _destination(value: object) -> str:
    if re.search(r"^-|\s", destination := values.word(value)):
        raise ValueError(f"'{destination}' is not a host or alias; options go in ssh_options")
    return destination


def _url(value: object) -> str:
    if not re.fullmatch(r"(https://)?[\w.\[\]:-]+(/\S*)?", url := values.word(value)) or re.match(
        r"(?!https)\w+://", url
    ):
        raise ValueError(f"'{url}' is not an https address, such as https://ce.example.org/arex")
    return url if url.startswith("https://") else f"https://{url}"


def _workdir(value: object) -> str:
    if re.search(r"[\\\n]", folder := values.word(value)):
        raise ValueError("batch systems mishandle a backslash or a line break in a folder's name")
    return folder


def _access(value: object) -> str:
    if (direction := values.word(value)) not in ("inbound", "outbound"):
        raise ValueError(f"'{direction}' is neither inbound nor outbound")
    return direction


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("write true or false, without quotes")
    return value


def _timeout(value: object) -> int:
    return values.positive(values.seconds(value))


def _label(value: object) -> str:
    """Accounts and queues are often numbers."""
    return values.word(values.scalar(value))


CHECKS: dict[str, Callable[[object], Any]] = {
    "system": _system,
    "ssh": _destination,
    "ssh_options": values.list_of(values.scalar),
    "url": _url,
    "proxy": values.word,
    "token_file": values.word,
    "ca": values.word,
    "workdir": _workdir,
    "bin_path": values.word,
    "account": _label,
    "qos": _label,
    "queues": values.list_of(_label),
    "poll_interval": values.seconds,
    "timeout": _timeout,
    "grace": values.seconds,
    "grid_name": values.word,
    "setup": values.text,
    "directives": values.list_of(values.directive),
    "max_queued": values.natural,
    "max_jobs": values.natural,
    "cpus": values.positive,
    "shared_files": _boolean,
    "opsys": values.word,
    "middleware": values.list_of(values.word),
    "node_access": values.list_of(_access),
}
_TABLES = ("environments", "batch_env", "benchmarks")


def load_settings(path: Path) -> dict[str, ClusterSettings]:
    """The configured clusters, which need not include the embedded one."""
    return parse_settings(read_text(path), path) if path.exists() else {}


def parse_settings(text: str, path: Path) -> dict[str, ClusterSettings]:
    document = Table.parse(text, path)
    document.allow_only(["clusters"])
    clusters = document.table("clusters")
    return {name: _cluster(clusters, name) for name in clusters.values}


def _cluster(clusters: Table, name: str) -> ClusterSettings:
    with clusters.blaming(name):
        cluster_name(name)
    table = clusters.table(name)
    table.allow_only([*CHECKS, *_TABLES])
    given = table.checked(CHECKS)
    if name == LOCAL:
        given.setdefault("system", LOCAL)
    if "system" not in given:
        raise InputError(f"the cluster '{name}' needs a system, such as system = \"slurm\"", table.origin())
    if given["system"] == LOCAL and "ssh" in given:
        raise InputError('ssh: system = "local" is this machine', table.origin("ssh"))
    if given["system"] != LOCAL and "cpus" in given:
        raise InputError('cpus: only for system = "local"; a batch system tells its own', table.origin("cpus"))
    if given["system"] not in TRANSFERRING and "shared_files" in given:
        raise InputError(f'shared_files: only for system = "{one_of(TRANSFERRING)}"', table.origin("shared_files"))
    if misplaced := sorted(table.values.keys() & (_OF_SHELLS if given["system"] == ARC else _OF_ARC)):
        raise InputError(f'{misplaced[0]}: has no meaning for system = "{given["system"]}"', table.origin(misplaced[0]))
    if given["system"] == ARC and "url" not in given:
        raise InputError(f"the cluster '{name}' needs a url, such as https://ce.example.org/arex", table.origin())
    for key in given.keys() & _OF_ARC - {"url"}:
        given[key] = str(table.path.parent / os.path.expanduser(given[key]))  # noqa: PTH111 - it never raises
    given["ssh_options"] = _beside(given.get("ssh_options", ()), table.path.parent)
    return ClusterSettings(
        name,
        environments=table.mapping("environments", values.text),
        batch_env=table.mapping("batch_env", values.scalar, values.variable_name),
        benchmarks={name.lower(): score for name, score in table.mapping("benchmarks", values.score).items()},
        **given,
    )


def _beside(options: tuple[str, ...], folder: Path) -> tuple[str, ...]:
    """A file named after -F or -i may lie beside clusters.toml."""
    return tuple(
        str(folder / option) if before in ("-F", "-i") and os.path.isfile(folder / option) else option  # noqa: PTH113
        for before, option in zip(("", *options), options, strict=False)
    )
