"""What one worker node is made of. Unknown is None."""

from msgspec import Struct, field, structs

from jobferry.model.cluster import Node


class FileSystem(Struct, frozen=True):
    root: str | None = None
    server: str | None = None
    type: str | None = None
    size_bytes: int | None = None
    available_bytes: int | None = None
    read_only: bool | None = None


class Hardware(Struct, frozen=True):
    cpus: int | None = None
    sockets: int | None = None
    cpu_vendor: str | None = None
    cpu_model: str | None = None
    cpu_mhz: int | None = None
    memory_mb: int | None = None
    virtual_memory_mb: int | None = None
    platform: str | None = None
    os_name: str | None = None
    os_release: str | None = None
    os_version: str | None = None
    file_systems: dict[str, FileSystem] = field(default_factory=dict)

    @classmethod
    def of(cls, node: Node) -> "Hardware":
        os_name, _, os_release = (node.opsys or "").partition("-")
        return cls(
            cpu_model=node.cpu_model,
            memory_mb=node.memory_mb,
            virtual_memory_mb=node.virtual_memory_mb,
            platform=node.architecture,
            os_name=os_name or None,
            os_release=os_release or None,
        )

    def overridden_by(self, other: "Hardware") -> "Hardware":
        known = {name: value for name, value in structs.asdict(other).items() if value is not None}
        if other.os_name:
            # The kernel's release is not the distribution's.
            known = {"os_release": None, "os_version": None} | known
        merged = structs.replace(self, **known | {"file_systems": self.file_systems | other.file_systems})
        if merged.memory_mb and merged.virtual_memory_mb and merged.virtual_memory_mb < merged.memory_mb:
            return structs.replace(merged, virtual_memory_mb=merged.memory_mb)
        return merged


class Hosts(Struct, frozen=True):
    """What the site says of its nodes, over what the batch system does. Later entries win."""

    entries: list[tuple[str | None, Hardware]] = field(default_factory=list)  # By node; None for every node.

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.entries if name))

    def describe(self, name: str | None, base: Hardware) -> Hardware:
        for described, hardware in self.entries:
            if described is None or (name and same_host(described, name)):
                base = base.overridden_by(hardware)
        return base


def same_host(one: str, other: str) -> bool:
    """One of the two may lack its domain."""
    shorter, longer = sorted((one.lower(), other.lower()), key=len)
    return shorter == longer or longer.startswith(f"{shorter}.")
