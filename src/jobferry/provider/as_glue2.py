"""GLUE 2.0. It is written from the GLUE 1.3 records, so that one static file serves both."""

import re
import time
from collections.abc import Iterator, Sequence

from jobferry.batch.tally import least
from jobferry.model.subjects import in_ascii
from jobferry.provider import ldif
from jobferry.provider.elements import Element
from jobferry.provider.gatekeeper import DEFAULT_PORT
from jobferry.provider.ldif import Entry, Rdn, distinguished_name
from jobferry.provider.publication import RULE, Publication
from jobferry.provider.record import Record, Value
from jobferry.provider.schema import NO_LIMIT
from jobferry.provider.subclusters import Subcluster
from jobferry.provider.users import names_a_person

_Values = dict[str, Value | Sequence[str]]

_ROOT = (("GLUE2GroupID", "resource"), ("o", "glue"))
_UNDEFINED = "UNDEFINEDVALUE"
_PLATFORMS = {
    "x86_64": "amd64",
    "i486": "i386",
    "i586": "i386",
    "i686": "i386",
    "ia64": "itanium",
    "ppc64le": "powerpc",
}
_FAMILIES = {"win": "windows", "mac": "macosx", "osx": "macosx", "dar": "macosx", "sol": "solaris", "sun": "solaris"}
_SHARE_ATTRIBUTES = {
    "MaxTotalJobs": "GlueCEPolicyMaxTotalJobs",
    "MaxRunningJobs": "GlueCEPolicyMaxRunningJobs",
    "MaxWaitingJobs": "GlueCEPolicyMaxWaitingJobs",
    "MaxSlotsPerJob": "GlueCEPolicyMaxSlotsPerJob",
    "TotalJobs": "GlueCEStateTotalJobs",
    "RunningJobs": "GlueCEStateRunningJobs",
    "WaitingJobs": "GlueCEStateWaitingJobs",
    "FreeSlots": "GlueCEStateFreeJobSlots",
    "EstimatedAverageWaitingTime": "GlueCEStateEstimatedResponseTime",
    "EstimatedWorstWaitingTime": "GlueCEStateWorstResponseTime",
    "DefaultStorageService": "GlueCEInfoDefaultSE",
}
_ENVIRONMENT_ATTRIBUTES = {
    "LogicalCPUs": "GlueHostArchitectureSMPSize",
    "CPUVendor": "GlueHostProcessorVendor",
    "CPUModel": "GlueHostProcessorModel",
    "CPUVersion": "GlueHostProcessorVersion",
    "CPUClockSpeed": "GlueHostProcessorClockSpeed",
    "VirtualMemorySize": "GlueHostMainMemoryVirtualSize",
    "OSVersion": "GlueHostOperatingSystemRelease",
}


def _prefixed(prefix: str, values: _Values) -> _Values:
    return {prefix + name: value for name, value in values.items()}


def _translated(record: Record, names: dict[str, str]) -> _Values:
    return {name: record.get(source) for name, source in names.items()}


def _limit(amount: int | None) -> int:
    return NO_LIMIT if amount is None else amount


class _Tree:
    def __init__(self, publication: Publication, now: int, ttl_s: int | None) -> None:
        self._publication = publication
        self._common: _Values = {
            "EntityCreationTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now)),
            "EntityValidity": ttl_s,
        }
        self._service_id, self._endpoint_id, self._manager_id = map(self._id, ("Service", "Endpoint", "Manager"))
        self._service = (("GLUE2ServiceID", self._service_id), *_ROOT)
        self._manager = (("GLUE2ManagerID", self._manager_id), *self._service)

    def _id(self, kind: str, *names: str) -> str:
        gatekeeper = self._publication.gatekeeper
        kind = f"Computing{kind}" if kind in ("Service", "Endpoint", "Manager", "Share") else kind
        port = [] if gatekeeper.port == DEFAULT_PORT else [str(gatekeeper.port)]
        return ":".join(("urn:ogf", kind, gatekeeper.host, *port, gatekeeper.system, *names))

    def _entry(self, classes: str, name: str, parent: Sequence[Rdn], values: _Values) -> Entry:
        """The first class is the one that names it. Every name gets its GLUE2 here."""
        naming = f"{classes.split()[0]}ID"
        lines = [("objectClass", f"GLUE2{each}") for each in ("Entity", *classes.split())]
        for key, value in {naming: name, **self._common, **values}.items():
            listed = [] if value is None else [value] if isinstance(value, str | int) else dict.fromkeys(value)
            lines += [(f"GLUE2{key}", in_ascii(str(each))) for each in listed]
        return Entry(distinguished_name([(f"GLUE2{naming}", name), *parent]), lines)

    def entries(self) -> Iterator[Entry]:
        yield self._service_entry()
        yield from self._endpoint()
        for ce, element in self._publication.ces.items():
            yield from self._share(ce, element)
        yield self._manager_entry()
        for record, subcluster in self._publication.subclusters.items():
            yield self._environment(record, subcluster)
        yield from self._applications()
        yield from self._storage()

    def _job_counts(self) -> _Values:
        # From the queues themselves: RMS submission queues all repeat the execution queue's running jobs.
        publication = self._publication
        names = {name for element in publication.ces.values() for name in (element.queue.name, element.runs_in)}
        queues = [queue for queue in publication.cluster.queues if queue.name in names]
        running, waiting = sum(queue.running or 0 for queue in queues), sum(queue.queued or 0 for queue in queues)
        return {"TotalJobs": running + waiting, "RunningJobs": running, "WaitingJobs": waiting}

    def _service_entry(self) -> Entry:
        cluster = self._publication.clusters[0]
        keys = (re.fullmatch(r"GlueSiteUniqueID=(.+)", key, re.IGNORECASE) for key in cluster.all("GlueForeignKey"))
        values: _Values = {
            "EntityName": cluster.get("GlueClusterName"),
            "ServiceType": "CE",
            "ServiceCapability": "executionmanagement.jobexecution",
            "ServiceQualityLevel": "production",
            "ServiceAdminDomainForeignKey": [key[1] for key in keys if key] or cluster.name,
            **_prefixed("ComputingService", self._job_counts()),
        }
        return self._entry("Service ComputingService", self._service_id, _ROOT, values)

    def _endpoint(self) -> Iterator[Entry]:
        ces = list(self._publication.ces)
        states = {element.status.lower() for element in self._publication.ces.values()}
        values: _Values = {
            "URL": f"gram://{self._publication.gatekeeper.contact}",
            "InterfaceName": "org.globus.gram",
            "Capability": "executionmanagement.jobexecution",
            "ImplementationName": ces[0].get("GlueCEImplementationName"),
            "ImplementationVersion": ces[0].get("GlueCEImplementationVersion"),
            "QualityLevel": "production",
            "HealthState": "ok",
            "ServingState": next(
                state for state in ("production", "queueing", "draining", "closed") if state in states
            ),
            "ServiceForeignKey": self._service_id,
        }
        values = _prefixed("Endpoint", values) | {"ComputingEndpointComputingServiceForeignKey": self._service_id}
        yield self._entry("Endpoint ComputingEndpoint", self._endpoint_id, self._service, values)
        yield from self._policy("Access", "Endpoint", self._endpoint_id, [rule for ce in ces for rule in ce.all(RULE)])

    def _policy(self, kind: str, owner: str, owner_id: str, rules: list[str]) -> Iterator[Entry]:
        if rules:
            unique = {" ".join(rule.split()): rule for rule in rules}.values()
            values: _Values = {
                "PolicyScheme": "basic",
                "PolicyRule": [f"dn:{rule}" if names_a_person(rule) else rule for rule in unique],
                f"{kind}Policy{owner}ForeignKey": owner_id,
            }
            parent = ((f"GLUE2{owner}ID", owner_id), *self._service)
            yield self._entry(f"Policy {kind}Policy", f"{owner_id}:policy", parent, values)

    def _share(self, ce: Record, element: Element) -> Iterator[Entry]:
        share_id, limits = self._id("Share", element.queue.name), element.queue.limits
        own_nodes = {node.name for node in element.nodes}
        environments = [
            self._environment_id(record)
            for record, subcluster in self._publication.subclusters.items()
            if record.path[1][1] == ce.get("GlueCEHostingCluster")
            and (not subcluster.nodes or any(node.name in own_nodes for node in subcluster.nodes))
        ]
        computing: _Values = {
            "ServingState": element.status.lower(),
            "MappingQueue": element.queue.name,
            "MaxWallTime": _limit(element.max_walltime_s),
            "MaxCPUTime": _limit(element.max_cputime_s),
            "DefaultWallTime": _limit(least(limits.default_walltime_s, element.max_walltime_s)),
            "DefaultCPUTime": _limit(least(limits.default_cputime_s, element.max_cputime_s)),
            "MaxMainMemory": least(limits.max_memory_mb, limits.max_memory_per_node_mb),
            "UsedSlots": element.used_cpus,
            **_translated(ce, _SHARE_ATTRIBUTES),
            "ComputingServiceForeignKey": self._service_id,
            "ComputingEndpointForeignKey": self._endpoint_id,
            "ExecutionEnvironmentForeignKey": environments,
        }
        values: _Values = {
            "EntityName": ce.get("GlueCEName"),
            "EntityOtherInfo": f"CEUniqueID={ce.name}",
            "ShareServiceForeignKey": self._service_id,
            "ShareEndpointForeignKey": self._endpoint_id,
            "ShareResourceForeignKey": environments,
        }
        yield self._entry(
            "Share ComputingShare", share_id, self._service, values | _prefixed("ComputingShare", computing)
        )
        yield from self._policy("Mapping", "Share", share_id, ce.all(RULE))

    def _manager_entry(self) -> Entry:
        publication, ce = self._publication, next(iter(self._publication.ces))
        nodes = {node.name: node for element in publication.ces.values() for node in element.nodes}

        def total(name: str) -> int | None:
            return sum(record.number(name) or 0 for record in publication.subclusters) or None

        values: _Values = {
            "ManagerProductName": ce.get("GlueCEInfoLRMSType"),
            "ManagerProductVersion": ce.get("GlueCEInfoLRMSVersion"),
            "ManagerServiceForeignKey": self._service_id,
            "ComputingManagerComputingServiceForeignKey": self._service_id,
            "ComputingManagerTotalSlots": sum(node.cpus for node in nodes.values() if node.up),
            "ComputingManagerTotalLogicalCPUs": total("GlueSubClusterLogicalCPUs"),
            "ComputingManagerTotalPhysicalCPUs": total("GlueSubClusterPhysicalCPUs"),
            "ComputingManagerApplicationDir": ce.get("GlueCEInfoApplicationDir"),
            "ComputingManagerTmpDir": publication.clusters[0].get("GlueClusterTmpDir"),
        }
        return self._entry("Manager ComputingManager", self._manager_id, self._service, values)

    def _environment_id(self, subcluster: Record) -> str:
        cluster = subcluster.path[1][1]
        return self._id(
            "ExecutionEnvironment",
            *([] if cluster == self._publication.gatekeeper.host else [cluster]),
            subcluster.name,
        )

    def _environment(self, record: Record, subcluster: Subcluster) -> Entry:
        platform = (record.get("GlueHostArchitecturePlatformType") or "").lower()
        system = (record.get("GlueHostOperatingSystemName") or "").lower()
        nodes = [node for node in subcluster.nodes if node.cpus]
        environment: _Values = {
            "Platform": _PLATFORMS.get(platform, platform) or _UNDEFINED,
            # It is required, and GLUE's usual nines would attract the largest jobs.
            "MainMemorySize": record.get("GlueHostMainMemoryRAMSize") or 0,
            "OSFamily": _FAMILIES.get(system[:3], "linux"),
            "OSName": system or None,
            "ConnectivityIn": record.get("GlueHostNetworkAdapterInboundIP") or "undefined",
            "ConnectivityOut": record.get("GlueHostNetworkAdapterOutboundIP") or "undefined",
            "TotalInstances": len(nodes) or None,
            "UnavailableInstances": sum(not node.up for node in nodes) if nodes else None,
            "PhysicalCPUs": subcluster.hardware.sockets,
            **_translated(record, _ENVIRONMENT_ATTRIBUTES),
            "ComputingManagerForeignKey": self._manager_id,
        }
        values: _Values = {
            "EntityName": record.get("GlueSubClusterName"),
            "ResourceManagerForeignKey": self._manager_id,
        }
        values |= _prefixed("ExecutionEnvironment", environment)
        return self._entry("Resource ExecutionEnvironment", self._environment_id(record), self._manager, values)

    def _applications(self) -> Iterator[Entry]:
        places: dict[str, list[str]] = {}
        for record in self._publication.subclusters:
            for tag in record.all("GlueHostApplicationSoftwareRunTimeEnvironment"):
                places.setdefault(tag, []).append(self._environment_id(record))
        kind = "ApplicationEnvironment"
        for tag, environments in places.items():
            values: _Values = {
                "AppName": tag,
                "ComputingManagerForeignKey": self._manager_id,
                "ExecutionEnvironmentForeignKey": environments,
            }
            yield self._entry(kind, self._id(kind, tag), self._manager, _prefixed(kind, values))

    def _storage(self) -> Iterator[Entry]:
        """GLUE 2 links a service to storage only through a path."""
        links = ((record.name, record.get("GlueCESEBindCEAccesspoint")) for record in self._publication.bindings)
        kind = "ToStorageService"
        for storage_element, path in dict.fromkeys(links):
            if path:
                values: _Values = {
                    "LocalPath": path,
                    "RemotePath": path,
                    "ComputingServiceForeignKey": self._service_id,
                    "StorageServiceForeignKey": storage_element,
                }
                yield self._entry(kind, self._id(kind, storage_element, path), self._service, _prefixed(kind, values))


def write(publication: Publication, now: int, ttl_s: int | None) -> str:
    return ldif.write([*_Tree(publication, now, ttl_s).entries(), *publication.host_information])
