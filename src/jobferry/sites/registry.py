"""Adding and removing clusters: finding what a cluster has, and editing clusters.toml with its comments kept."""

import fcntl
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from msgspec import structs

from jobferry.batch.system import System
from jobferry.batch.table import SYSTEMS
from jobferry.folders import private_folder
from jobferry.model.errors import ClusterError, InputError
from jobferry.reading.text import read_text
from jobferry.sites.settings import CHECKS, LOCAL, TRANSFERRING, ClusterSettings, cluster_name, parse_settings
from jobferry.sites.site import Site, script

Entry = dict[str, Any]


def settings_from(name: str, entry: Entry, path: Path) -> ClusterSettings:
    """Checks values that were given as flags. The system may still be unknown."""
    try:
        cluster_name(name)
    except ValueError as error:
        raise InputError(str(error)) from None
    for key in entry.keys() & CHECKS:
        try:
            CHECKS[key](entry[key])
        except ValueError as error:
            raise InputError(str(error), f"--{key.replace('_', '-')}") from None
    assumed = {"system": LOCAL if name == LOCAL else TRANSFERRING[0]}  # The kind that takes every flag.
    try:
        return parse_settings(tomlkit.dumps({"clusters": {name: assumed | entry}}), path)[name]
    except InputError as error:
        raise InputError(error.cause) from None


def discover(site: Site, given: Entry) -> Entry:
    """The entry to store: what was given, and what the cluster tells. Raises ClusterError."""
    if site.embedded:
        return {"system": LOCAL} | given
    wanted = {name: system for name, system in SYSTEMS.items() if given.get("system", name) == name}
    commands = " ".join(command for system in wanted.values() for command in system.commands)
    variables = " ".join(variable for system in wanted.values() for variable in system.configured_by)
    imitations = "".join(f"{name}={system.imitations}\n" for name, system in SYSTEMS.items() if system.imitations)
    probe = script("probe.sh")
    answer = site.shell.run(["sh", "-c", probe, probe, commands, variables, imitations]).stdout
    facts = dict(re.findall(r"^jobferry:(\w+:\w+)=(.*)$", answer, re.MULTILINE))
    entries = [
        {"system": name} | given | {key: value for key, value in found.items() if key not in given}
        for name in _likeliest(wanted, facts, given.get("bin_path"))
        for found in [_found(wanted[name], facts, remote=bool(site.ssh))]
    ]
    if not entries:
        for key, owner in facts.items():
            if key.startswith("imitation:") and owner in SYSTEMS:
                command = key.partition(":")[2]
                raise ClusterError(f"its {command} is {SYSTEMS[owner].title}'s imitation; add it with --system {owner}")
        names = " or ".join(" with ".join(system.commands) for system in wanted.values())
        raise ClusterError(f"has no {names} on its PATH; name its folder with --bin-path")
    # Commands outlive the system that they came with, so among several it is the first that answers.
    return next((entry for entry in entries if len(entries) > 1 and _answers(site, entry)), entries[0])


def _likeliest(wanted: dict[str, System], facts: dict[str, str], bin_path: str | None) -> list[str]:
    """The systems whose commands are there; only those in `bin_path`, if it has any."""
    present = [
        name
        for name, system in wanted.items()
        if all(f"plain:{each}" in facts or facts.get(f"login:{each}", "").startswith("/") for each in system.commands)
        if f"imitation:{system.commands[0]}" not in facts
    ]
    folders = {name: Path(facts.get(f"plain:{wanted[name].commands[0]}", "")).parent for name in present}
    return [name for name in present if bin_path and folders[name] == Path(bin_path)] or present


def _found(system: System, facts: dict[str, str], remote: bool) -> Entry:
    found: Entry = {}
    if absent := [command for command in system.commands if f"plain:{command}" not in facts]:
        found["bin_path"] = facts[f"login:{absent[0]}"].rpartition("/")[0]
    # On this machine a variable may be gone tomorrow, so it is stored even if it is set now.
    variables = {
        name: value
        for name in system.configured_by
        if (value := facts.get(f"plain:{name}") or facts.get(f"login:{name}"))
        if not (remote and facts.get(f"plain:{name}"))
    }
    if variables:
        found["batch_env"] = variables
    if scratch := facts.get("login:SCRATCH"):
        found["workdir"] = f"{scratch.rstrip('/')}/jobferry"
    return found


def _answers(site: Site, entry: Entry) -> bool:
    found = {key: entry[key] for key in ("system", "bin_path", "batch_env") if key in entry}
    try:
        Site(structs.replace(site.settings, queues=(), **found)).survey()
    except ClusterError:
        return False
    return True


@contextmanager
def _editing(path: Path) -> Iterator[Any]:
    """The table of clusters. The file is replaced at once, and only by one that reads back."""
    path = path.resolve()
    with (private_folder(path.parent) / f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        document = tomlkit.parse(read_text(path) if path.exists() else "")
        yield document.setdefault("clusters", tomlkit.table(is_super_table=True))
        parse_settings(text := tomlkit.dumps(document), path)
        partial = path.with_name(f".{path.name}.new")
        partial.touch(mode=path.stat().st_mode if path.exists() else 0o600)
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)


def store_entry(path: Path, name: str, entry: Entry) -> None:
    with _editing(path) as clusters:
        clusters[name] = entry


def delete_entry(path: Path, name: str) -> None:
    with _editing(path) as clusters:
        del clusters[name]
