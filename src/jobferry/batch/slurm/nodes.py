"""Nodes, from `scontrol -o -d show node`."""

import re
from collections import Counter

from jobferry.batch.answers import count_or_none, read_each, unreadable
from jobferry.batch.slurm import syntax
from jobferry.model.cluster import Gpus, Node

_WORKING = frozenset({"IDLE", "MIXED", "ALLOCATED", "COMPLETING"})
_OUT_OF_SERVICE = frozenset({"DRAIN", "FAIL", "NOT_RESPONDING", "MAINT", "MAINTENANCE", "INVALID_REG"})
_SPOKEN_FOR = frozenset({"RESERVED", "PLANNED", "BLOCKED"})


def parse_nodes(output: str, lenient: bool = False) -> tuple[list[Node], dict[str, list[str]]]:
    """The nodes, and their names by partition."""
    members: dict[str, list[str]] = {}

    def read(fields: dict[str, str]) -> Node:
        node = _node(fields)
        for partition in syntax.names(fields.get("Partitions")):
            members.setdefault(partition, []).append(node.name)
        return node

    return read_each(read, syntax.records(output, "NodeName"), lenient), members


def _node(fields: dict[str, str]) -> Node:
    def amount(key: str) -> int:
        return syntax.number(fields.get(key)) or 0

    if "State" not in fields or syntax.number(fields.get("CPUTot")) is None:
        raise unreadable("scontrol show node", f"{fields['NodeName']} has no state or no CPU count")
    state = fields["State"]
    words = re.findall(r"[A-Z_]+", state) or [""]
    # Before 21.08, "*" stood for NOT_RESPONDING and "$" for MAINTENANCE.
    up = words[0] in _WORKING and _OUT_OF_SERVICE.isdisjoint(words) and not re.search(r"[*$]", state)
    available = up and _SPOKEN_FOR.isdisjoint(words)
    cpus = amount("CPUEfctv") or amount("CPUTot")
    # RealMemory is 1 where the site never set it.
    memory_mb = amount("RealMemory") - amount("MemSpecLimit") if amount("RealMemory") > 1 else None
    return Node(
        name=fields["NodeName"],
        cpus=cpus,
        free_cpus=max(0, cpus - amount("CPUAlloc")) if available else 0,
        up=up,
        memory_mb=memory_mb,
        free_memory_mb=None if memory_mb is None else max(0, memory_mb - amount("AllocMem")),
        disk_mb=amount("TmpDisk") or None,
        gpus=_gpus(fields, available),
        architecture=syntax.present(fields.get("Arch")),
        opsys="-".join(fields.get("OS", "").split()[:2]) or None,
        sockets=amount("Sockets") or None,
    )


def _gpus(fields: dict[str, str], available: bool) -> tuple[Gpus, ...]:
    if "gpu" not in fields.get("Gres", ""):
        return ()
    used = count_gpus(fields.get("GresUsed", ""))
    # Without types in GresUsed, or without GresUsed, only the total in use is known.
    untyped = used.pop(None, 0) if used else syntax.trackables(fields.get("AllocTRES")).get("gres/gpu", 0)
    gpus = []
    for kind, count in count_gpus(fields.get("Gres", "")).items():
        taken = min(count, used[kind] + untyped)
        untyped -= max(0, taken - used[kind])
        gpus.append(Gpus(kind, count, count - taken if available else 0))
    return tuple(gpus)


def count_gpus(gres: str) -> Counter[str | None]:
    """By type, from a list such as gpu:a100:4(S:0-3),nsight:no_consume:1."""
    counts: Counter[str | None] = Counter()
    for entry in re.sub(r"\([^()]*\)", "", gres).split(","):
        name, *parts = entry.split(":")
        if name == "gpu":
            count = int(parts.pop()) if parts and count_or_none(parts[-1]) is not None else 1
            kinds = [part for part in parts if part and part != "no_consume"]
            counts[kinds[0] if kinds else None] += count
    return counts
