"""GLUE 1.3. Each CE record is a queue; limits on time are in minutes, memory in MB."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct, structs

from jobferry.grid import listing
from jobferry.grid.identity import Identity
from jobferry.grid.listing import Hardware, Listing, Schema, distinct, known, strictest
from jobferry.grid.names import Host, host_in
from jobferry.grid.record import Kind, Record, Tell, grouped, read_each
from jobferry.model.cluster import Cluster, Limits, Queue
from jobferry.model.job import CLOCK_BENCHMARK
from jobferry.model.units import MINUTE

_RULE = "GlueCEAccessControlBaseRule"
_FREE = ("GlueCEStateFreeJobSlots", "GlueCEStateFreeCPUs")
_BENCHMARKS = {
    "specint2000": "GlueHostBenchmarkSI00",
    "specfp2000": "GlueHostBenchmarkSF00",
    CLOCK_BENCHMARK: "GlueHostProcessorClockSpeed",
}
_OTHER_BENCHMARK = re.compile(r"Benchmark=([0-9]{1,9}(?:\.[0-9]+)?)-([\w-]+)", re.IGNORECASE)
# By the service in a CE's id, HOST:PORT/SERVICE-SYSTEM-QUEUE.
_INTERFACES = {"jobmanager": "org.globus.gram", "nordugrid": listing.GRIDFTP, "cream": "org.glite.ce.CREAM"}


class _Element(Struct, frozen=True):
    record: Record
    contact: Host
    queue: Queue
    max_total: int | None


def _owner(naming: str, record: Record) -> str:
    """The id of the record that this one is under, or points to."""
    keys = (key.partition("=") for key in record.all("GlueChunkKey", "GlueForeignKey"))
    pointed = next((value for name, _, value in keys if name.strip().lower() == naming.lower()), "")
    return (record.within(naming) or pointed).strip().lower()


def _hosting_cluster(ce: Record) -> str:
    return _owner("GlueClusterUniqueID", ce) or (ce.text("GlueCEHostingCluster") or "").lower()


def listings(records: Sequence[Record], identity: Identity, tell: Tell) -> Iterator[Listing]:
    views = grouped(records, Kind.VO_VIEW, partial(_owner, "GlueCEUniqueID"))
    hardware = {
        name: [kind for _, kind in read_each(subclusters, _hardware, tell)]
        for name, subclusters in grouped(records, Kind.SUBCLUSTER, partial(_owner, "GlueClusterUniqueID")).items()
    }
    storage: dict[str, list[str]] = {}
    for record in records:
        if record.kind in (Kind.BINDING_GROUP, Kind.BINDING):
            ce_id = record.within("GlueCESEBindGroupCEUniqueID") or record.text("GlueCESEBindCEUniqueID") or ""
            bound = record.texts("GlueCESEBindGroupSEUniqueID", "GlueCESEBindSEUniqueID")
            storage.setdefault(ce_id.lower(), []).extend(bound)
    clusters: dict[tuple[Host, str], dict[str, _Element]] = {}
    for ce, element in read_each((r for r in records if r.kind is Kind.CE), partial(_element, identity), tell):
        own_views = [view for view in views.get(ce.name.lower(), ()) if identity.admitted_by(view.all(_RULE))]
        seen = [queue for _, queue in read_each(own_views, partial(_as_seen_by, element.queue), tell)]
        queue = max(seen, key=lambda queue: queue.free_cpus or 0, default=element.queue)
        queue = listing.on_hardware(queue, hardware.get(_hosting_cluster(ce), ()))
        system = listing.system_named(ce.text("GlueCEInfoLRMSType", "GlueCEInfoJobManager"))
        queues = clusters.setdefault((element.contact, system), {})
        queues.setdefault(queue.name, structs.replace(element, queue=queue))
    for (contact, system), queues in clusters.items():
        yield _listing(contact, system, list(queues.values()), hardware, storage)


def _listing(
    contact: Host,
    system: str,
    elements: list[_Element],
    hardware: dict[str, list[Hardware]],
    storage: dict[str, list[str]],
) -> Listing:
    ces = [element.record for element in elements]
    hosting = distinct(map(_hosting_cluster, ces))
    services = (re.split(r"[-?]", ce.name.partition("/")[2])[0] for ce in ces)
    cluster = Cluster(
        contact.name,
        system,
        ces[0].text("GlueCEInfoLRMSVersion"),
        queues=tuple(element.queue for element in elements),
        quotas=tuple(quota for each in elements for quota in listing.total_quota(each.queue, each.max_total, system)),
        middleware=distinct(
            listing.versioned(ce.text("GlueCEImplementationName"), ce.text("GlueCEImplementationVersion")) for ce in ces
        ),
        node_access=listing.shared([kind.node_access for name in hosting for kind in hardware.get(name, ())]),
        storage_elements=distinct(
            name for ce in ces for name in (*storage.get(ce.name.lower(), ()), ce.text("GlueCEInfoDefaultSE"))
        ),
        interfaces=distinct(_INTERFACES.get(service, service) for service in services),
    )
    aliases = (*(name.lower() for ce in ces for name in ce.texts("GlueCEInfoHostName")), *hosting)
    return listing.make_listing(Schema.GLUE1, cluster, [contact], aliases)


def _contact(ce: Record) -> Host:
    """An id need not be an address."""
    if re.match(r"[^/]+:[0-9]+/", ce.name):
        return host_in(ce.name)
    return Host(host_in(ce.text("GlueCEInfoHostName") or ce.name).name, ce.limit("GlueCEInfoGatekeeperPort"))


def _time_limit_s(record: Record, what: str) -> int | None:
    """Max is what a job gets unasked; MaxObtainable is what it may ask for."""
    limits = (record.limit(f"GlueCEPolicy{most}{what}Time", unit=MINUTE) for most in ("Max", "MaxObtainable"))
    return max(filter(None, limits), default=None)


def _element(identity: Identity, ce: Record) -> _Element:
    from_id = ce.name.partition("/")[2].split("-", 2)[2:]
    if not (name := next(iter(ce.all("GlueCEName") or from_id), None)):
        raise ValueError("it has no GlueCEName")
    queue = Queue(
        name,
        authorised=identity.admitted_by(ce.all(_RULE)),
        queued=ce.count("GlueCEStateWaitingJobs"),
        running=ce.count("GlueCEStateRunningJobs"),
        max_queued=ce.limit("GlueCEPolicyMaxWaitingJobs"),
        max_running=ce.limit("GlueCEPolicyMaxRunningJobs"),
        cpus=ce.limit("GlueCEPolicyAssignedJobSlots", "GlueCEInfoTotalCPUs"),
        free_cpus=ce.count(*_FREE),
        priority=ce.count("GlueCEPolicyPriority"),
        limits=Limits(
            max_walltime_s=_time_limit_s(ce, "WallClock"),
            max_cputime_s=_time_limit_s(ce, "CPU"),
            max_cpus=ce.limit("GlueCEPolicyMaxSlotsPerJob"),
        ),
    )
    queue = listing.in_state(queue, ce.text("GlueCEStateStatus"))
    return _Element(ce, _contact(ce), queue, ce.limit("GlueCEPolicyMaxTotalJobs"))


def _as_seen_by(queue: Queue, view: Record) -> Queue:
    """A view counts only its VO's jobs, so the CE's counts stand where it has them."""
    limits = structs.replace(
        queue.limits,
        max_walltime_s=strictest(queue.limits.max_walltime_s, _time_limit_s(view, "WallClock")),
        max_cputime_s=strictest(queue.limits.max_cputime_s, _time_limit_s(view, "CPU")),
        max_cpus=strictest(queue.limits.max_cpus, view.limit("GlueCEPolicyMaxSlotsPerJob")),
    )
    return structs.replace(
        queue,
        authorised=known(queue.authorised, True),
        free_cpus=known(view.count(*_FREE), queue.free_cpus),
        queued=known(queue.queued, view.count("GlueCEStateWaitingJobs")),
        running=known(queue.running, view.count("GlueCEStateRunningJobs")),
        limits=limits,
    )


def _hardware(subcluster: Record) -> Hardware:
    """SMPSize is no limit on CPUs: ARC and OSG both publish 2 for nodes of 8 cores."""
    described = _OTHER_BENCHMARK.findall(" ".join(subcluster.all("GlueHostProcessorOtherDescription")))
    pairs = [(name, subcluster.number(attribute)) for name, attribute in _BENCHMARKS.items()]
    system = subcluster.text("GlueHostOperatingSystemName")
    ways = ("inbound", "outbound")
    return Hardware(
        architecture=subcluster.text("GlueHostArchitecturePlatformType"),
        opsys=distinct([listing.versioned(system, subcluster.text("GlueHostOperatingSystemRelease"))]),
        memory_mb=subcluster.limit("GlueHostMainMemoryRAMSize"),
        benchmarks=listing.scores([*pairs, *((name, float(score)) for score, name in described)]),
        environments=distinct(subcluster.texts("GlueHostApplicationSoftwareRunTimeEnvironment")),
        node_access=tuple(way for way in ways if subcluster.flag(f"GlueHostNetworkAdapter{way}IP")),
    )
