"""Nodes, from `pbsnodes -a`, and which of them serve a queue."""

import re

from msgspec import Struct

from jobferry.batch.answers import read_each, unreadable
from jobferry.batch.pbs.syntax import Record, records
from jobferry.model.cluster import Gpus, Node

_OUT_OF_SERVICE = re.compile(r"down|offline|unknown|stale|unresolvable|maintenance|initializing|not-sent", re.I)
_SLOTS = re.compile(r"(?:^|,) *(\d{1,18})(?:-(\d{1,18}))?(?=[/,])")
_STATUS = re.compile(r"(?:^|,)(opsys|uname|physmem|totmem)=([^,]*)")
_AMOUNT = re.compile(r"\d+(\.\d+)?([kmgtp]?[bw])?", re.IGNORECASE)
_VARIOUS = "<various>"  # A host's vnodes differ in this, as in their state when one of them is full.


class PbsNode(Struct, frozen=True):
    node: Node
    record: Record


def parse_nodes(output: str, lenient: bool = False) -> list[PbsNode]:
    return read_each(lambda record: PbsNode(_node(record), record), records("pbsnodes", output, ""), lenient)


def serving(queue: Record, nodes: list[PbsNode]) -> list[Node]:
    """A node that is tied to a queue serves no other, and a queue with such nodes uses no other."""
    chosen = [entry for entry in nodes if entry.record.text("queue") == queue.name] or [
        entry for entry in nodes if entry.record.text("queue") in ("", _VARIOUS)
    ]
    for key, wanted in _demands(queue):
        chosen = [
            entry for entry in chosen if wanted == entry.node.name or {wanted, _VARIOUS} & {*entry.record.names(key)}
        ]
    return [entry.node for entry in chosen]


def _demands(queue: Record) -> list[tuple[str, str]]:
    """The words that a queue's jobs look for on a node, with the node's attribute that would hold each."""
    demands = [
        ("properties", word)
        for word in queue.text("resources_default.neednodes").split(":")
        if word and not word.isdecimal() and "=" not in word
    ]
    for key in queue.values:
        group, _, resource = key.partition(".")
        wanted = queue.text(key)
        if group == "default_chunk" and wanted != "False" and not _AMOUNT.fullmatch(wanted):
            demands.append((f"resources_available.{resource}", wanted))
    return demands


def _node(record: Record) -> Node:
    state = record.required("state")
    up = not _OUT_OF_SERVICE.search(state) and record.text("power_state") in ("", "Running")
    return (_torque_node if "np" in record.values else _pro_node)(record, up, up and state in ("free", _VARIOUS))


def _torque_node(record: Record, up: bool, available: bool) -> Node:
    if (cpus := record.number("np")) is None:
        raise unreadable(record.command, f"{record.name} has no CPU count")
    used = sum(int(last or start) - int(start) + 1 for start, last in _SLOTS.findall(record.text("jobs")))
    status = Record(record.command, record.name, dict(reversed(_STATUS.findall(record.text("status")))))
    uname = status.text("uname").split()
    gpus = record.number("gpus") or 0
    idle_gpus = record.text("gpu_status").count("gpu_state=Unallocated") if used else gpus
    return Node(
        name=record.name,
        cpus=cpus,
        free_cpus=max(0, cpus - used) if available else 0,
        up=up,
        memory_mb=status.megabytes("physmem"),
        gpus=(Gpus(None, gpus, min(gpus, idle_gpus) if available else 0),) if gpus else (),
        architecture=uname[-1] if len(uname) > 3 else None,
        opsys=f"{uname[0]}-{uname[2]}" if len(uname) > 3 else status.text("opsys") or None,
        sockets=record.number("total_sockets"),
        virtual_memory_mb=status.megabytes("totmem"),
    )


def _pro_node(listed: Record, up: bool, available: bool) -> Node:
    # "@name" says that the resource is another vnode's, where it is counted.
    values = {key: value for key, value in listed.values.items() if not value.startswith(("@", _VARIOUS))}
    record = Record(listed.command, listed.name, values)

    def counts(resource: str) -> tuple[int, int]:
        total = record.number(f"resources_available.{resource}") or 0
        return total, max(0, total - (record.number(f"resources_assigned.{resource}") or 0)) if available else 0

    (cpus, free_cpus), (gpus, free_gpus) = counts("ncpus"), counts("ngpus")
    memory_mb = record.megabytes("resources_available.mem") or None
    return Node(
        name=record.name,
        cpus=cpus,
        free_cpus=free_cpus,
        up=up,
        memory_mb=memory_mb,
        free_memory_mb=memory_mb and max(0, memory_mb - (record.megabytes("resources_assigned.mem") or 0)),
        gpus=(Gpus(None, gpus, free_gpus),) if gpus else (),
        # Despite its name, this is the operating system.
        opsys=record.text("resources_available.arch") or None,
        virtual_memory_mb=record.megabytes("resources_available.vmem") or None,
    )
