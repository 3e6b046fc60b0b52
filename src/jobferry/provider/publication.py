"""Everything that one run publishes, from the cluster and the site's configuration. No I/O."""

from collections.abc import Iterator

from msgspec import Struct, field

from jobferry.model.cluster import Cluster, Node
from jobferry.model.errors import ClusterError, InputError, suggestion
from jobferry.provider import glue1, schema
from jobferry.provider.bindings import Binding, binding_records
from jobferry.provider.elements import Element, build_elements
from jobferry.provider.gatekeeper import Gatekeeper
from jobferry.provider.hardware import FileSystem, Hosts
from jobferry.provider.host_index import HostIndex
from jobferry.provider.ldif import Entry
from jobferry.provider.options import Options, Warn
from jobferry.provider.record import Record, as_compared
from jobferry.provider.static import StaticFile
from jobferry.provider.subclusters import Subcluster, as_many, as_one
from jobferry.provider.users import names_a_person

RULE = "GlueCEAccessControlBaseRule"


class Configuration(Struct, frozen=True):
    options: Options
    gatekeeper: Gatekeeper
    static: StaticFile
    subjects: list[str] | None
    tags: list[str]
    bindings: list[Binding]
    hosts: Hosts
    host_information: list[Entry]


class Publication(Struct, frozen=True):
    cluster: Cluster
    gatekeeper: Gatekeeper
    ces: dict[Record, Element]
    host_information: list[Entry]
    clusters: list[Record] = field(default_factory=list)
    subclusters: dict[Record, Subcluster] = field(default_factory=dict)
    file_systems: list[Record] = field(default_factory=list)
    bindings: list[Record] = field(default_factory=list)

    def records(self) -> list[Record]:
        return [*self.ces, *self.clusters, *self.subclusters, *self.file_systems, *self.bindings]


def assemble(cluster: Cluster, site: Configuration, warn: Warn) -> Publication:
    if not cluster.queues:
        raise ClusterError("no queues could be found on the cluster")
    if not cluster.nodes:
        raise ClusterError("no node information could be found on the cluster")
    publication = Publication(cluster, site.gatekeeper, _computing_elements(cluster, site), site.host_information)
    hosted: dict[str, list[Record]] = {}
    for ce, element in publication.ces.items():
        hosted.setdefault(ce.get("GlueCEHostingCluster") or "", []).append(ce)
        publication.bindings.extend(binding_records(ce, element.queue.name, site.bindings))
    for name, ces in hosted.items():
        if publication.clusters and site.options.subclusters == "one":
            warn(f"the cluster {name} is left out: only -subclusters many publishes more than one")
        else:
            _add_cluster(publication, glue1.cluster_record(name, ces), ces, site)
    _refuse_twins(publication.records())
    _report_unused(cluster, site, warn)
    return publication


def _computing_elements(cluster: Cluster, site: Configuration) -> dict[Record, Element]:
    options = site.options
    elements = build_elements(cluster, options)
    published = _published_queues(list(elements), options)
    base = (("mds-vo-name", options.mds_vo_name), ("o", "grid"))
    records = {name: Record(schema.CE, f"{site.gatekeeper.contact}-{name}", base) for name in elements}
    for name, ce in records.items():
        site.static.apply(ce)
        glue1.take_static_figures(ce, elements[name])
    for name in options.submission_queues:
        elements[name].follow(elements[options.execution_queue or ""])
    for name in published:
        ce = records[name]
        elements[name].raise_illegal_maxima()
        glue1.fill_ce(ce, elements[name], cluster, site.gatekeeper, options.idle_job_threshold)
        if site.subjects is not None:
            ce.extend(RULE, [rule for rule in ce.remove(RULE) if not names_a_person(rule)] + site.subjects)
    return {records[name]: elements[name] for name in published}


def _published_queues(known: list[str], options: Options) -> list[str]:
    chosen = [] if options.system == "condor" else options.queues  # There they named the pools to ask.
    for name in filter(None, (*chosen, *options.submission_queues, options.execution_queue)):
        if name not in known:
            raise InputError(f"the cluster has no queue '{name}'{suggestion(name, known)}")
    if chosen:
        return [name for name in known if name in chosen or name in options.submission_queues]
    return [name for name in known if name != options.execution_queue]


def _add_cluster(publication: Publication, record: Record, ces: list[Record], site: Configuration) -> None:
    site.static.apply(record)
    nodes = list({node.name: node for ce in ces for node in publication.ces[ce].nodes}.values())
    if site.options.subclusters == "one":
        subclusters = [as_one(record.name, nodes, site.hosts)]
    else:
        named = list(_named_subclusters(publication, record, nodes, site))
        subclusters = as_many(nodes, site.hosts, named) or [as_one(record.name, nodes, site.hosts)]
    publication.clusters.append(record)
    for subcluster in subclusters:
        member = glue1.subcluster_record(subcluster, record, site.tags)
        site.static.apply(member)
        publication.subclusters[member] = subcluster
        file_systems = dict(subcluster.hardware.file_systems)
        known = set(map(as_compared, file_systems))
        for name in site.static.spelled_out(schema.FILE_SYSTEM, member):
            if as_compared(name) not in known:
                known.add(as_compared(name))
                file_systems[name] = FileSystem()
        for name, file_system in file_systems.items():
            publication.file_systems.append(glue1.file_system_record(name, file_system, member))
            site.static.apply(publication.file_systems[-1])


def _named_subclusters(
    publication: Publication, cluster: Record, nodes: list[Node], site: Configuration
) -> Iterator[str]:
    """A node that serves only other queues is not this cluster's; a name that is no node's goes to the first."""
    own, anywhere = (HostIndex((node.name, node) for node in listed) for listed in (nodes, publication.cluster.nodes))
    for name in site.static.spelled_out(schema.SUBCLUSTER, cluster):
        if own.find(name) or not anywhere.find(name):
            yield name
    for name in site.hosts.names:
        if own.find(name) or not (anywhere.find(name) or publication.clusters):
            yield name


def _refuse_twins(records: list[Record]) -> None:
    seen: dict[str, Record] = {}
    for record in records:
        if (twin := seen.setdefault(as_compared(record.dn), record)) is not record:
            raise InputError(
                f"a directory cannot tell {twin.name} from {record.name}, as it ignores case; leave one out"
            )


def _report_unused(cluster: Cluster, site: Configuration, warn: Warn) -> None:
    for static in site.static.records:
        if not static.used and not static.is_for_another(cluster.system):
            warn(f"{static.origin}: this dn matches no record under mds-vo-name={site.options.mds_vo_name},o=grid")
    for binding in site.bindings:
        if not binding.queues.matches_any(queue.name for queue in cluster.queues):
            warn(f"{binding.origin}: '{binding.queues.text}' matches no queue")
