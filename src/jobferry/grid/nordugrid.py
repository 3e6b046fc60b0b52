"""The NorduGrid schema. Times are in minutes, sizes in MB."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct, structs

from jobferry.grid import listing
from jobferry.grid.identity import Identity
from jobferry.grid.listing import Hardware, Listing, Schema, distinct, known
from jobferry.grid.names import Host, host_in
from jobferry.grid.record import Kind, Record, Tell, grouped, parse_number, read_each
from jobferry.model.cluster import Cluster, Limits, Queue
from jobferry.model.job import CLOCK_BENCHMARK
from jobferry.model.units import MINUTE

_CLOCK = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([MG])Hz", re.IGNORECASE)
_BENCHMARK = re.compile(r"([^@:]+)[@:](.*)")
_ARC_BEFORE_REST = re.compile(r"nordugrid(-arc)?-[0-5]\.")


class _Site(Struct, frozen=True):
    """What a cluster's record says that its queues may need."""

    cluster: Cluster
    hardware: Hardware = Hardware()
    contacts: tuple[Host, ...] = ()
    cpus: int | None = None
    used_cpus: int | None = None
    rules: tuple[str, ...] = ()


def _cluster_name(record: Record) -> str:
    return (record.within("nordugrid-cluster-name") or "").lower()


def _queue_key(record: Record) -> tuple[str, str]:
    return _cluster_name(record), (record.within("nordugrid-queue-name") or "").lower()


def listings(records: Sequence[Record], identity: Identity, tell: Tell) -> Iterator[Listing]:
    clusters, queues = (grouped(records, kind, _cluster_name) for kind in (Kind.CLUSTER, Kind.QUEUE))
    users = grouped(records, Kind.USER, _queue_key)
    for name, members in (queues | clusters).items():
        for _, host in read_each(members[:1], lambda record: host_in(_cluster_name(record)), tell):
            sites = (site for _, site in read_each(clusters.get(name, ()), partial(_site, host.name), tell))
            site = next(sites, _Site(Cluster(host.name, listing.UNKNOWN_SYSTEM)))
            found = [
                (_for_user(queue, users.get(_queue_key(record), []), identity, tell), max_total)
                for record, (queue, max_total) in read_each(queues.get(name, ()), partial(_queue, site, identity), tell)
            ]
            quotas = (quota for pair in found for quota in listing.total_quota(*pair, site.cluster.system))
            cluster = structs.replace(site.cluster, queues=tuple(queue for queue, _ in found), quotas=tuple(quotas))
            yield listing.make_listing(Schema.NORDUGRID, cluster, site.contacts)


def _site(name: str, record: Record) -> _Site:
    hardware, middleware = _hardware(record, Hardware()), distinct(record.texts("middleware"))
    contacts = record.texts("contactstring")
    arc_url = next((url.rstrip("/") for url in contacts if url.startswith("https://")), None)
    if any(map(_ARC_BEFORE_REST.match, middleware)):
        arc_url = None
    cluster = Cluster(
        name,
        listing.system_named(record.text("lrms-type")),
        record.text("lrms-version"),
        disk_mb=record.count("sessiondir-free"),
        environments=distinct(record.texts("runtimeenvironment")),
        middleware=middleware,
        node_access=distinct(way.lower() for way in record.texts("nodeaccess")),
        benchmarks=hardware.benchmarks,
        storage_elements=distinct(record.texts("localse")),
        arc_url=arc_url,
        interfaces=distinct(_interface(url, arc_url) for url in contacts),
    )
    hosts = tuple(map(host_in, contacts))
    return _Site(cluster, hardware, hosts, record.limit("totalcpus"), record.count("usedcpus"), (*record.all("acl"),))


def _interface(url: str, arc_url: str | None) -> str:
    scheme = url.partition(":")[0]
    return listing.ARC_REST if url.rstrip("/") == arc_url else listing.GRIDFTP if scheme == "gsiftp" else scheme


def _hardware(record: Record, inherited: Hardware) -> Hardware:
    pairs = [
        (parts[1].strip(), parse_number(parts[2].strip(), "a benchmark"))
        for text in record.texts("benchmark")
        if (parts := _BENCHMARK.fullmatch(text))
    ]
    # The measured clock comes after any in the model's name.
    for figure, prefix in _CLOCK.findall(record.text("nodecpu") or "")[-1:]:
        pairs.append((CLOCK_BENCHMARK, float(figure) * (1000 if prefix in "Gg" else 1)))
    return Hardware(
        architecture=record.text("architecture") or inherited.architecture,
        opsys=distinct(record.texts("opsys")) or inherited.opsys,
        memory_mb=record.limit("nodememory") or inherited.memory_mb,
        benchmarks=inherited.benchmarks | listing.scores(pairs),
    )


def _queue(site: _Site, identity: Identity, record: Record) -> tuple[Queue, int | None]:
    """With its limit on running and waiting jobs together."""
    status = record.text("status") or "of unknown status"
    active = status.lower() == "active"
    parts = [record.count(name) for name in ("gridqueued", "localqueued")]
    in_batch = known(record.count("queued"), None if parts == [None, None] else sum(filter(None, parts)))
    before_batch = record.count("prelrmsqueued")
    max_total = record.count("maxqueuable")
    queue = Queue(
        record.name,
        closed=None if active else status,
        takes_jobs=active,
        starts_jobs=active,
        authorised=identity.admitted_by(record.all("acl") or site.rules),
        queued=before_batch if in_batch is None else in_batch + (before_batch or 0),
        running=record.count("running"),
        used_cpus=record.count("running"),
        max_queued=max_total,
        max_running=record.limit("maxrunning"),
        cpus=record.limit("totalcpus"),
        limits=Limits(
            max_walltime_s=record.limit("maxwalltime", unit=MINUTE),
            default_walltime_s=record.limit("defaultwalltime", unit=MINUTE),
            max_cputime_s=record.limit("maxcputime", unit=MINUTE),
            min_cputime_s=record.limit("mincputime", unit=MINUTE),
            max_total_cputime_s=record.limit("maxtotalcputime", unit=MINUTE),
            default_cputime_s=record.limit("defaultcputime", unit=MINUTE),
        ),
    )
    queue = structs.replace(queue, free_cpus=0 if in_batch else _idle_cpus(queue, site))
    return listing.on_hardware(queue, [_hardware(record, site.hardware)]), max_total


def _idle_cpus(queue: Queue, site: _Site) -> int | None:
    """From the totals. Queues may share nodes, so the cluster's use counts too."""
    pairs = ((queue.cpus, queue.running), (site.cpus, known(site.used_cpus, queue.running)))
    rooms = [total - used for total, used in pairs if total is not None and used is not None]
    if rooms and queue.max_running is not None:
        rooms.append(queue.max_running - (queue.running or 0))
    return max(0, min(rooms)) if rooms else None


def _for_user(queue: Queue, users: list[Record], identity: Identity, tell: Tell) -> Queue:
    if not users or not identity.subject:
        return queue
    own = [user for user in users if any(map(identity.has_subject, user.all("sn")))]
    if not own:
        return structs.replace(queue, authorised=False, free_cpus=0)
    queue = structs.replace(queue, authorised=True)
    return next((seen for _, seen in read_each(own, partial(_as_seen_by, queue), tell)), queue)


def _as_seen_by(queue: Queue, user: Record) -> Queue:
    written = " ".join(user.all("freecpus"))
    free = () if written == "-1" else listing.free_cpus_for(written, MINUTE)
    return structs.replace(
        queue,
        free_cpus=max((cpus for cpus, _ in free), default=queue.free_cpus),
        free_cpus_for=free,
        disk_mb=user.count("diskspace"),
    )
