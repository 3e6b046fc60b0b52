"""Adding and removing clusters: finding what a cluster has, and editing clusters.toml with its comments kept."""

import fcntl
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from jobferry.batch.table import SUBMIT_COMMANDS
from jobferry.folders import private_folder
from jobferry.model.errors import ClusterError, InputError
from jobferry.reading.text import read_text
from jobferry.sites.settings import CHECKS, LOCAL, ClusterSettings, cluster_name, parse_settings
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
    assumed = {"system": LOCAL if name == LOCAL else next(iter(SUBMIT_COMMANDS))}
    try:
        return parse_settings(tomlkit.dumps({"clusters": {name: assumed | entry}}), path)[name]
    except InputError as error:
        raise InputError(error.cause) from None


def discover(site: Site, given: Entry) -> Entry:
    """The entry to store: what was given, and what the cluster tells. Raises ClusterError."""
    if site.embedded:
        return {"system": LOCAL} | given
    wanted = {system: command for system, command in SUBMIT_COMMANDS.items() if given.get("system", system) == system}
    answer = site.shell.run(["sh", "-c", script("probe.sh"), *wanted.values()]).stdout
    facts = dict(re.findall(r"^jobferry:(\w+:\w+)=(.*)$", answer, re.MULTILINE))
    for system, command in wanted.items():
        found: Entry = {"system": system}
        if f"plain:{command}" not in facts:
            if not (path := facts.get(f"login:{command}", "")).startswith("/"):
                continue
            found["bin_path"] = path.rpartition("/")[0]
        # On this machine a variable may be gone tomorrow, so it is stored even if it is set now.
        configuration = facts.get("login:SLURM_CONF") or facts.get("plain:SLURM_CONF")
        if system == "slurm" and configuration and not (site.ssh and facts.get("plain:SLURM_CONF")):
            found["batch_env"] = {"SLURM_CONF": facts.get("plain:SLURM_CONF") or configuration}
        if scratch := facts.get("login:SCRATCH"):
            found["workdir"] = f"{scratch.rstrip('/')}/jobferry"
        return {"system": system} | given | {key: value for key, value in found.items() if key not in given}
    raise ClusterError(f"has no {' or '.join(wanted.values())} on its PATH; name its folder with --bin-path")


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
