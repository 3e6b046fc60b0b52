"""GLUE 1.3: the records of a computing element, a cluster and its subclusters."""

from collections.abc import Sequence

from jobferry.model.cluster import Cluster
from jobferry.model.units import MINUTE
from jobferry.provider import schema
from jobferry.provider.elements import Element
from jobferry.provider.gatekeeper import Gatekeeper
from jobferry.provider.hardware import FileSystem
from jobferry.provider.record import Record, Value
from jobferry.provider.schema import NEVER_S, NO_LIMIT
from jobferry.provider.subclusters import Subcluster

# The attributes that other figures are computed from, with the element's field and the unit.
_INPUTS = {
    "GlueCEInfoTotalCPUs": ("cpus", 1),
    "GlueCEStateFreeCPUs": ("free_cpus", 1),
    "GlueCEStateRunningJobs": ("running", 1),
    "GlueCEStateWaitingJobs": ("waiting", 1),
    "GlueCEPolicyMaxRunningJobs": ("max_running", 1),
    "GlueCEPolicyMaxTotalJobs": ("max_total", 1),
    "GlueCEPolicyMaxWallClockTime": ("max_walltime_s", MINUTE),
    "GlueCEPolicyMaxCPUTime": ("max_cputime_s", MINUTE),
}


def take_static_figures(ce: Record, element: Element) -> None:
    """Move what the static file says into the element, so that the other figures follow from it."""
    element.status = ce.get("GlueCEStateStatus") or element.status
    for name, (field, unit) in _INPUTS.items():
        for number in map(int, ce.remove(name)):
            setattr(element, field, None if number == NO_LIMIT and field.startswith("max") else number * unit)


def _limit(amount: int | None, unit: int = 1) -> int:
    """Rounded down, but never to the 0 that readers take for no limit."""
    return NO_LIMIT if amount is None else min(NO_LIMIT, max(amount // unit, min(amount, 1)))


def _obtainable(obtainable_s: int | None, max_s: int | None) -> int:
    return max(_limit(obtainable_s, MINUTE), _limit(max_s, MINUTE))


def fill_ce(ce: Record, element: Element, cluster: Cluster, gatekeeper: Gatekeeper, idle_job_threshold: float) -> None:
    """Attributes that the static file gave are kept."""
    worst_s = element.worst_response_s(idle_job_threshold)
    computed: dict[str, Value] = {
        "GlueCEName": element.queue.name,
        "GlueCEHostingCluster": gatekeeper.host,
        "GlueCEInfoHostName": gatekeeper.host,
        "GlueCEInfoGatekeeperPort": gatekeeper.port,
        "GlueCEInfoJobManager": cluster.system,
        "GlueCEInfoLRMSType": cluster.system,
        "GlueCEInfoLRMSVersion": cluster.version or "-",
        "GlueCEPolicyPriority": element.priority,
        "GlueCEPolicyAssignedJobSlots": element.cpus,
        "GlueCEPolicyMaxWaitingJobs": _limit(element.max_waiting),
        "GlueCEPolicyMaxSlotsPerJob": _limit(element.queue.limits.max_cpus),
        "GlueCEPolicyMaxObtainableWallClockTime": _obtainable(element.obtainable_walltime_s, element.max_walltime_s),
        "GlueCEPolicyMaxObtainableCPUTime": _obtainable(element.obtainable_cputime_s, element.max_cputime_s),
        "GlueCEStateStatus": element.status,
        "GlueCEStateTotalJobs": element.total,
        "GlueCEStateFreeJobSlots": element.free_slots,
        "GlueCEStateWorstResponseTime": worst_s,
        "GlueCEStateEstimatedResponseTime": worst_s if worst_s == NEVER_S else worst_s // 2,
        **{name: _limit(getattr(element, field), unit) for name, (field, unit) in _INPUTS.items()},
    }
    ce.put(**{name: value for name, value in computed.items() if ce.get(name) is None})
    ce.put(GlueCEInfoContactString=ce.name, GlueForeignKey=f"GlueClusterUniqueID={ce.get('GlueCEHostingCluster')}")


def cluster_record(name: str, ces: Sequence[Record]) -> Record:
    record = Record(schema.CLUSTER, name, ces[0].path[1:])
    record.put(GlueClusterName=name)
    for ce in ces:
        record.put(GlueClusterService=ce.name, GlueForeignKey=f"GlueCEUniqueID={ce.name}")
    return record


def subcluster_record(subcluster: Subcluster, cluster: Record, tags: Sequence[str]) -> Record:
    aliases = {alias for node in subcluster.nodes for alias in (node.name, node.name.partition(".")[0])}
    record = Record(schema.SUBCLUSTER, subcluster.name, cluster, list(aliases))
    hardware = subcluster.hardware
    record.put(
        GlueChunkKey=f"GlueClusterUniqueID={cluster.name}",
        GlueSubClusterName=subcluster.name,
        GlueSubClusterLogicalCPUs=subcluster.logical_cpus,
        GlueSubClusterPhysicalCPUs=subcluster.physical_cpus,
        GlueHostArchitecturePlatformType=hardware.platform,
        GlueHostArchitectureSMPSize=hardware.cpus,
        GlueHostMainMemoryRAMSize=hardware.memory_mb,
        GlueHostMainMemoryVirtualSize=hardware.virtual_memory_mb,
        GlueHostOperatingSystemName=hardware.os_name,
        GlueHostOperatingSystemRelease=hardware.os_release,
        GlueHostOperatingSystemVersion=hardware.os_version,
        GlueHostProcessorVendor=hardware.cpu_vendor,
        GlueHostProcessorModel=hardware.cpu_model,
        GlueHostProcessorClockSpeed=hardware.cpu_mhz,
    )
    record.extend("GlueHostApplicationSoftwareRunTimeEnvironment", tags)
    return record


def file_system_record(name: str, file_system: FileSystem, subcluster: Record) -> Record:
    record = Record(schema.FILE_SYSTEM, name, subcluster)
    record.put(
        GlueChunkKey=f"GlueSubClusterUniqueID={subcluster.name}",
        GlueHostRemoteFileSystemRoot=file_system.root,
        GlueHostRemoteFileSystemServer=file_system.server,
        GlueHostRemoteFileSystemType=file_system.type,
        GlueHostRemoteFileSystemSize=file_system.size_bytes,
        GlueHostRemoteFileSystemAvailableSpace=file_system.available_bytes,
        GlueHostRemoteFileSystemReadOnly=file_system.read_only,
    )
    return record
