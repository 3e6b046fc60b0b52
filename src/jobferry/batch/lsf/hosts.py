"""Hosts: their job slots from `bhosts -w`, their hardware from `lshosts -w`."""

import re
from collections import Counter

from jobferry.batch.answers import read_each, whole_number
from jobferry.batch.lsf import syntax
from jobferry.model.cluster import Gpus, Node

_OUT_OF_SERVICE = re.compile(r"unavail|unreach|unlicensed|closed_(Adm|LIM|Lock|Power|RC|EGO)")
_GPU_ROW = re.compile(r"^(\S*) +\d+ +(\S+) +\S+ +\S+ +(\d+)(?: +\d+){3} *$", re.MULTILINE)
# A host's type is the site's own word, but LSF's stock ones name the processor.
_ARCHITECTURES = {"X86_64": "x86_64", "LINUX86": "i686", "LINUX_ARM64": "aarch64", "LINUXPPC64LE": "ppc64le"}


def parse_hosts(slots: str, hardware: str, lenient: bool = False) -> list[Node]:
    machines = syntax.table("lshosts", hardware, "HOST_NAME", "ncpus", "maxmem", lenient=lenient)
    facts = {row["HOST_NAME"]: row for row in machines}
    rows = syntax.table("bhosts", slots, "HOST_NAME", "STATUS", "MAX", "NJOBS", lenient=lenient)
    return read_each(lambda row: _node(row, facts.get(row["HOST_NAME"], {})), rows, lenient)


def parse_gpus(listing: str) -> dict[str, tuple[Gpus, ...]]:
    """By host, from IBM's `bhosts -gpu -w`, which names a host only beside its first GPU."""
    total: Counter[tuple[str, str]] = Counter()
    free: Counter[tuple[str, str]] = Counter()
    host = ""
    for named, model, jobs in _GPU_ROW.findall(listing):
        host = named or host
        total[host, model] += 1
        free[host, model] += jobs == "0"
    found: dict[str, tuple[Gpus, ...]] = {}
    for (host, model), count in total.items():
        found[host] = (*found.get(host, ()), Gpus(model, count, free[host, model]))
    return found


def _node(row: dict[str, str], facts: dict[str, str]) -> Node:
    # What LSF fills is MAX; ncpus is the hardware, and serves where MAX is not set.
    cpus = syntax.limit("bhosts", row["MAX"])
    if cpus is None:
        cpus = syntax.limit("lshosts", facts.get("ncpus", "-")) or 0
    used = whole_number("bhosts", row["NJOBS"])
    memory_mb = syntax.megabytes(facts.get("maxmem", ""))
    model = facts.get("model", "-")
    return Node(
        name=row["HOST_NAME"],
        cpus=cpus,
        free_cpus=max(0, cpus - used) if row["STATUS"] == "ok" else 0,
        up=not _OUT_OF_SERVICE.match(row["STATUS"]),
        memory_mb=memory_mb,
        architecture=_ARCHITECTURES.get(facts.get("type", "").upper()),
        cpu_model=None if model == "-" or model.startswith(("UNKNOWN", "DEFAULT")) else model,
        virtual_memory_mb=memory_mb and memory_mb + (syntax.megabytes(facts.get("maxswp", "")) or 0),
    )
