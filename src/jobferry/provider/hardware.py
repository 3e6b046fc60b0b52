"""What one worker node is made of. Unknown is None."""

from msgspec import Struct, field, structs

from jobferry.model.cluster import Node
from jobferry.provider.host_index import HostIndex, distinct_hosts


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


class Hosts:
    """What is known of nodes beyond the batch system: what they say over ssh, and over that what the site says."""

    def __init__(
        self,
        everywhere: Hardware | None = None,
        stated: dict[str, Hardware] | None = None,
        asked: dict[str, Hardware] | None = None,
    ) -> None:
        self._everywhere = everywhere or Hardware()
        self._stated, self._asked = (HostIndex((facts or {}).items()) for facts in (stated, asked))
        self.names = distinct_hosts([*(asked or ()), *(stated or ())])

    def describe(self, name: str, hardware: Hardware) -> Hardware:
        for facts in (*self._asked.find(name), self._everywhere, *self._stated.find(name)):
            hardware = hardware.overridden_by(facts)
        return hardware
