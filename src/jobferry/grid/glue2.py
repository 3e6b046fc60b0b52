"""GLUE 2. Times are in seconds, memory in MB and disk in GB."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct, structs

from jobferry.grid import listing
from jobferry.grid.identity import Identity, best_verdict
from jobferry.grid.listing import Hardware, Listing, Schema, distinct, known, strictest
from jobferry.grid.names import Host, host_in
from jobferry.grid.record import GLUE2_KINDS, Kind, Record, Tell, grouped, read_each
from jobferry.model.cluster import Cluster, Limits, Queue
from jobferry.model.job import CLOCK_BENCHMARK

_GB = 1024
_SUBMITTING = {"executionmanagement.jobexecution", "executionmanagement.jobcreation"}
_PULLS = "data.transfer.cepull."
_UNUSABLE_SOFTWARE = {"notinstallable", "installedbroken", "pendingremoval", "removingmanually"}


class _Share(Struct, frozen=True):
    record: Record
    queue: Queue
    max_total: int | None
    rules: list[str]


class _Manager(Struct, frozen=True):
    system: str = listing.UNKNOWN_SYSTEM
    version: str | None = None
    slots: int | None = None
    disk_mb: int | None = None


def _owner(kind: str, record: Record) -> str:
    """The id of the record that this one is under, or points to."""
    pointed = record.text(f"{kind}ForeignKey", f"Computing{kind}ForeignKey")
    return (record.within(f"GLUE2{kind}ID") or pointed or "").lower()


def _environment_ids(record: Record) -> set[str]:
    ids = record.all("ExecutionEnvironmentForeignKey", "ResourceForeignKey")
    return {name.lower() for name in distinct([*ids, record.within("GLUE2ResourceID")])}


def listings(
    records: Sequence[Record], identity: Identity, tell: Tell, reached: str | None = None
) -> Iterator[Listing]:
    """`reached` names a cluster that has just answered for itself, whatever it says of its health."""
    services: dict[str, dict[object, Record]] = {}
    for record in records:
        if record.kind in GLUE2_KINDS:
            # A BDII may show one service in several places.
            services.setdefault(_owner("Service", record), {}).setdefault(record.dn[:2], record)
    for service_id, members in services.items():
        service = _Service(list(members.values()), identity, tell)
        if service.contacts or reached:
            yield service.listing(reached)
        elif service.of(Kind.SHARE):
            first = service.of(Kind.SHARE)[0]
            tell(f"{first.origin}: the service {service_id[:200]} is left out: it has no endpoint that takes jobs")


def _takes_jobs(endpoint: Record) -> bool:
    capabilities = {name.lower() for name in endpoint.all("Capability")}
    return not capabilities or bool(capabilities & _SUBMITTING) or _is_arc_rest(endpoint)


def _is_arc_rest(endpoint: Record) -> bool:
    secure = (endpoint.text("URL") or "").startswith("https://")
    return secure and (endpoint.text("InterfaceName") or "").lower() == listing.ARC_REST


def _trouble(endpoint: Record, reached: bool) -> str | None:
    state, health = ((endpoint.text(name) or "").lower() for name in ("ServingState", "HealthState"))
    if health == "critical" and not reached:
        return f"down: {endpoint.text('HealthStateInfo') or 'its endpoint is in a critical state'}"[:200]
    return None if state in ("", "production") else state


def _manager(record: Record) -> _Manager:
    free_gb = record.number("WorkingAreaFree")
    return _Manager(
        listing.system_named(record.text("ProductName")),
        record.text("ProductVersion"),
        record.limit("TotalSlots", "TotalLogicalCPUs"),
        None if free_gb is None else int(free_gb * _GB),
    )


def _working_cpus(environment: Record) -> int | None:
    nodes, cpus = environment.limit("TotalInstances"), environment.limit("LogicalCPUs")
    return max(0, nodes - (environment.count("UnavailableInstances") or 0)) * cpus if nodes and cpus else None


def _benchmark(record: Record) -> tuple[str, float | None]:
    if not (name := record.text("Type")):
        raise ValueError("it has no type")
    return name, record.number("Value")


class _Service:
    def __init__(self, records: list[Record], identity: Identity, tell: Tell) -> None:
        self._records, self._identity, self._tell = records, identity, tell
        taking = sorted(filter(_takes_jobs, self.of(Kind.ENDPOINT)), key=lambda endpoint: not _is_arc_rest(endpoint))
        self.contacts: dict[Record, Host] = dict(read_each(taking, lambda each: host_in(each.text("URL") or ""), tell))
        self._manager = next((each for _, each in read_each(self.of(Kind.MANAGER), _manager, tell)), _Manager())
        self._benchmarks = list(read_each(self.of(Kind.BENCHMARK), _benchmark, tell))
        self._software = [
            (_environment_ids(record), listing.versioned(record.text("AppName"), record.text("AppVersion")))
            for record in self.of(Kind.APPLICATION)
            if (record.text("State") or "").lower() not in _UNUSABLE_SOFTWARE
        ]
        environments = read_each(self.of(Kind.ENVIRONMENT), lambda r: (self._hardware(r), _working_cpus(r)), tell)
        self._environments = {record.name.lower(): facts for record, facts in environments}
        self._policies = grouped(records, Kind.MAPPING_POLICY, partial(_owner, "Share"))

    def of(self, kind: Kind) -> list[Record]:
        return [record for record in self._records if record.kind is kind]

    def listing(self, reached: str | None) -> Listing:
        rest = list(filter(_is_arc_rest, self.contacts))
        ways_in = rest or list(self.contacts)
        troubles = [_trouble(endpoint, bool(reached)) for endpoint in ways_in]
        trouble = troubles[0] if troubles and all(troubles) else None
        by_queue: dict[str, list[_Share]] = {}
        for _, share in read_each(self.of(Kind.SHARE), self._share, self._tell):
            by_queue.setdefault(share.queue.name, []).append(share)
        admitted = self._admitted(ways_in)
        found = [self._queue(shares, admitted, trouble) for shares in by_queue.values()]
        capabilities = (name for record in (*self.of(Kind.SERVICE), *ways_in) for name in record.all("Capability"))
        pulled = (name.removeprefix(_PULLS) for name in capabilities if name.startswith(_PULLS))
        storage = [name for link in self.of(Kind.STORAGE) for name in link.texts("StorageServiceForeignKey")]
        cluster = Cluster(
            reached or self.contacts[ways_in[0]].name,
            self._manager.system,
            self._manager.version,
            queues=tuple(queue for queue, _ in found),
            quotas=tuple(quota for pair in found for quota in listing.total_quota(*pair, self._manager.system)),
            disk_mb=self._manager.disk_mb,
            environments=distinct(name for places, name in self._software if not places),
            middleware=distinct(
                listing.versioned(endpoint.text("ImplementationName"), endpoint.text("ImplementationVersion"))
                for endpoint in self.contacts
            ),
            node_access=listing.shared([kind.node_access for kind, _ in self._environments.values()]),
            url_schemes=tuple(sorted({"gsiftp" if name == "gridftp" else name for name in pulled})),
            storage_elements=distinct([*storage, *(s.text("DefaultStorageService") for s in self.of(Kind.SHARE))]),
            arc_url=rest[0].all("URL")[0].rstrip("/") if rest else None,
            interfaces=distinct(endpoint.text("InterfaceName") for endpoint in self.contacts),
        )
        return listing.make_listing(Schema.GLUE2, cluster, self.contacts.values())

    def _admitted(self, endpoints: list[Record]) -> bool | None:
        policies = grouped(self._records, Kind.ACCESS_POLICY, partial(_owner, "Endpoint"))
        return best_verdict(
            self._identity.admitted_by(
                rule for policy in policies.get(each.name.lower(), ()) for rule in policy.all("Rule")
            )
            for each in endpoints
        )

    def _hardware(self, environment: Record) -> Hardware:
        def applies(places: set[str]) -> bool:
            return not places or environment.name.lower() in places

        measured = [pair for record, pair in self._benchmarks if applies(_environment_ids(record))]
        system = listing.versioned(environment.text("OSName"), environment.text("OSVersion"))
        ways = {"inbound": "ConnectivityIn", "outbound": "ConnectivityOut"}
        return Hardware(
            architecture=environment.text("Platform"),
            opsys=distinct([system, environment.text("OSFamily")]),
            memory_mb=environment.limit("MainMemorySize"),
            cpus=environment.limit("LogicalCPUs"),
            benchmarks=listing.scores([*measured, (CLOCK_BENCHMARK, environment.number("CPUClockSpeed"))]),
            environments=distinct(name for places, name in self._software if applies(places)),
            node_access=tuple(way for way, attribute in ways.items() if environment.flag(attribute)),
        )

    def _share(self, record: Record) -> _Share:
        linked = _environment_ids(record)
        own = [facts for name, facts in self._environments.items() if name in linked] or [*self._environments.values()]
        sizes = [cpus for _, cpus in own]
        # A share gives no total. The manager's is exact, but covers every environment.
        partial_share = len(own) < len(self._environments) or not self._manager.slots
        own_cpus = sum(filter(None, sizes)) if partial_share and None not in sizes else None
        queue = structs.replace(_figures(record), cpus=strictest(own_cpus, self._manager.slots))
        queue = listing.on_hardware(queue, [kind for kind, _ in own])
        rules = [rule for policy in self._policies.get(record.name.lower(), ()) for rule in policy.all("Rule")]
        return _Share(record, queue, record.limit("MaxTotalJobs"), rules)

    def _queue(self, shares: list[_Share], admitted: bool | None, trouble: str | None) -> tuple[Queue, int | None]:
        """One queue from its shares: the user's gives the limits, and the whole queue's the counts."""
        verdicts = [(share, self._identity.admitted_by(share.rules)) for share in shares if share.rules]
        whole = [share for share in shares if not share.rules or share.record.text("Name") == share.queue.name]
        own = [share for share, verdict in verdicts if verdict] or whole or shares
        chosen = max(own, key=lambda share: (share.queue.closed is None, share.queue.free_cpus or 0))
        # Shares that agree in every count repeat the queue's, rather than divide them.
        counts = {(each.queue.queued, each.queue.running, each.queue.used_cpus) for each in whole[:1] or shares}
        parts = counts if len(counts) == 1 else [(s.queue.queued, s.queue.running, s.queue.used_cpus) for s in shares]
        queued, running, used_cpus = (None if None in each else sum(each) for each in zip(*parts, strict=True))
        queue = structs.replace(
            chosen.queue,
            authorised=best_verdict(verdict for _, verdict in verdicts) if verdicts else admitted,
            queued=known(queued, chosen.queue.queued),
            running=known(running, chosen.queue.running),
            used_cpus=used_cpus,
        )
        return listing.in_state(queue, trouble) if trouble and not queue.closed else queue, chosen.max_total


def _figures(share: Record) -> Queue:
    if not (name := next(iter(share.all("MappingQueue", "Name")), None)):
        raise ValueError("it names no queue")
    waiting = share.count("WaitingJobs")
    free = listing.free_cpus_for(" ".join(share.texts("FreeSlotsWithDuration")), 1)
    queue = Queue(
        name,
        queued=None if waiting is None else waiting + (share.count("PreLRMSWaitingJobs") or 0),
        running=share.count("RunningJobs"),
        used_cpus=share.count("UsedSlots"),
        max_queued=share.limit("MaxWaitingJobs"),
        max_running=share.limit("MaxRunningJobs"),
        free_cpus=known(share.count("FreeSlots"), max((cpus for cpus, _ in free), default=None)),
        free_cpus_for=free,
        disk_mb=share.limit("MaxDiskSpace", unit=_GB),
        limits=Limits(
            max_walltime_s=share.limit("MaxWallTime"),
            default_walltime_s=share.limit("DefaultWallTime"),
            max_cputime_s=share.limit("MaxCPUTime"),
            min_cputime_s=share.limit("MinCPUTime"),
            max_total_cputime_s=share.limit("MaxTotalCPUTime"),
            default_cputime_s=share.limit("DefaultCPUTime"),
            max_cpus=share.limit("MaxSlotsPerJob"),
            max_memory_per_node_mb=share.limit("MaxMainMemory", "MaxVirtualMemory"),
        ),
    )
    return listing.in_state(queue, share.text("ServingState"))
