"""Asking a Linux worker node over ssh what it is made of. Nothing need be installed there."""

import re
import shlex

from jobferry.batch.answers import output, unreadable
from jobferry.batch.base import Command
from jobferry.model.errors import ClusterError
from jobferry.provider.hardware import FileSystem, Hardware
from jobferry.sites.shell import Shell

_REMOTE_TYPES = ("nfs", "nfs4", "lustre", "gpfs", "ceph", "beegfs", "cifs", "panfs", "afs", "fuse.glusterfs")
_REQUIRED: list[Command] = [
    ["cat", "/proc/cpuinfo"],
    ["cat", "/proc/meminfo"],
    ["uname", "-m"],
    ["cat", "/proc/mounts"],
]
# df fails when it finds no such file system, or may not look into one.
_OPTIONAL: list[Command] = [["cat", "/etc/os-release"], ["df", "-Pk", *(f"--type={kind}" for kind in _REMOTE_TYPES)]]


class _OneLogin:
    """Leaves no shared connection behind, as a directory server runs the provider."""

    def __init__(self, node: str) -> None:
        self._node = node

    def command(self, remote: Command) -> Command:
        return ["ssh", "-T", "-o", "BatchMode=yes", self._node, shlex.join(remote)]

    def explain(self, complaint: str) -> str:
        return complaint.rpartition("\n")[2].strip()


def ask_worker(node: str, timeout_s: int) -> Hardware:
    try:
        results = Shell(_OneLogin(node), timeout_s=timeout_s).run_all([*_REQUIRED, *_OPTIONAL])
        answers = [
            result.stdout if command in _OPTIONAL and result.status is not None else output(command, result)
            for command, result in zip([*_REQUIRED, *_OPTIONAL], results, strict=True)
        ]
        return parse_worker(*answers)
    except ClusterError as error:
        raise ClusterError(f"worker node {node}: {error}") from None


def parse_worker(cpu_info: str, memory_info: str, platform: str, mounts: str, release: str, space: str) -> Hardware:
    def cpu_facts(key: str) -> list[str]:
        return re.findall(rf"^{key}[ \t]*: *+(.*\S)", cpu_info, re.MULTILINE)

    memory_kb = {key: int(size) for key, size in re.findall(r"^(\w+): +([0-9]{1,18}) kB", memory_info, re.MULTILINE)}
    if "MemTotal" not in memory_kb or not cpu_facts("processor"):
        raise unreadable("/proc", cpu_info[:100] + memory_info[:100])
    system = dict(re.findall(r"""^(\w+)=["']?(.*?)["']?$""", release, re.MULTILINE))
    speeds = [int(speed[0]) for text in cpu_facts("cpu MHz") if (speed := re.match(r"[0-9]{1,9}", text))]
    return Hardware(
        cpus=len(cpu_facts("processor")),
        sockets=len(set(cpu_facts("physical id"))) or None,
        cpu_vendor=next(iter(cpu_facts("vendor_id")), None),
        cpu_model=next(iter(cpu_facts("model name")), None),
        cpu_mhz=max(speeds, default=None),
        memory_mb=memory_kb["MemTotal"] // 1024,
        virtual_memory_mb=(memory_kb["MemTotal"] + memory_kb.get("SwapTotal", 0)) // 1024,
        platform=platform.strip() or None,
        os_name=system.get("NAME"),
        os_release=system.get("VERSION_ID"),
        os_version=system.get("VERSION_CODENAME"),
        file_systems=_file_systems(mounts, space),
    )


def _file_systems(mounts: str, space: str) -> dict[str, FileSystem]:
    sizes = {
        mount_point: (int(size_kb) * 1024, int(free_kb) * 1024)
        for size_kb, free_kb, mount_point in re.findall(r" ([0-9]{1,18}) +\d+ +([0-9]{1,18}) +\S+ (/.*)", space)
    }
    found = {}
    for fields in re.findall(r"^(\S+) (\S+) (\S+) (\S+)", mounts, re.MULTILINE):
        source, mount_point, kind, options = (
            re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), f) for f in fields
        )
        if kind in _REMOTE_TYPES:
            size_bytes, available_bytes = sizes.get(mount_point, (None, None))
            server = source.rpartition(":/")[0] or None
            found[mount_point] = FileSystem(
                mount_point, server, kind, size_bytes, available_bytes, "ro" in options.split(",")
            )
    return found
