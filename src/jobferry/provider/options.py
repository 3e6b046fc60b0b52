"""What a site asks of the provider."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from jobferry.batch.table import BY_ALIAS, NAMES, one_of
from jobferry.model.errors import InputError, suggestion

Warn = Callable[[str], None]

_HOST = re.compile(r"[A-Za-z0-9_](?:[A-Za-z0-9_.-]{0,252})")


class Options(Struct, frozen=True):
    system: str
    server: str | None = None
    bin_path: Path | None = None
    timeout_s: int = 30
    queues: Sequence[str] = ()
    execution_queue: str | None = None
    submission_queues: Sequence[str] = ()
    max_cputime_s: int | None = None
    max_walltime_s: int | None = None
    idle_job_threshold: float = 0.1
    hostname_script: Path | None = None
    globus_config: Path | None = None
    static: Path | None = None
    users_from_mapfile: bool = False
    mapfile: Path | None = None
    tags: Path | None = None
    bindings: Sequence[Sequence[str]] = ()
    subclusters: str = "one"
    subcluster_file: Path | None = None
    worker_node: str | None = None
    host_info: Path | None = None
    format: str = "glue1"
    mds_vo_name: str = "local"
    ttl_s: int | None = None


def batch_system(program: str, named: Sequence[str]) -> str:
    """From the program's own name and each -lrms."""
    for name in named:
        if name.lower() not in BY_ALIAS:
            advice = suggestion(name, BY_ALIAS) or f"; use {one_of(NAMES)}"
            raise InputError(f"unknown batch system '{name}'{advice}", "-lrms")
    sources = {
        BY_ALIAS[word]: f"the name {program}" for word in re.findall("[a-z]+", program.lower()) if word in BY_ALIAS
    }
    sources |= {BY_ALIAS[name.lower()]: f"-lrms {name}" for name in named}
    if len(sources) > 1:
        raise InputError(f"{' and '.join(sources.values())} conflict: they name different batch systems")
    return next(iter(sources), "pbs")


def host_name(text: str) -> str:
    if not _HOST.fullmatch(text):
        raise ValueError(f"{text[:100]!r} is not a host name")
    return text


def port_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 0 < int(text) < 2**16:
        raise ValueError(f"{text[:100]!r} is not a port number")
    return int(text)


def check(options: Options, warn: Warn) -> None:
    if options.bin_path and not options.bin_path.is_dir():
        raise InputError(f"there is no folder {options.bin_path}", "-cluster-batch-system-bin-path")
    if bool(options.execution_queue) != bool(options.submission_queues):
        raise InputError("-rms-execution-queue and -rms-submission-queues must be given together")
    if options.execution_queue and options.system not in ("pbs", "lsf"):
        raise InputError("-rms-execution-queue and -rms-submission-queues are for PBS and LSF only")
    if options.execution_queue in options.submission_queues:
        raise InputError(f"{options.execution_queue} cannot be both the RMS execution queue and a submission queue")
    if options.server and options.system != "pbs":
        warn("-cluster is ignored: it is for PBS only")
    if (options.max_cputime_s or options.max_walltime_s) and options.system != "condor":
        warn("-maxcputime and -maxwalltime are ignored: they are for HTCondor only")
    if options.mapfile and not options.users_from_mapfile:
        warn("-grid-mapfile is ignored without -auth-users-from-grid-mapfile")
