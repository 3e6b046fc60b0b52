"""One run of the provider: read the configuration, ask the batch system, and write the whole text."""

import time

from jobferry.batch.base import Access
from jobferry.batch.table import surveyor
from jobferry.model.cluster import Cluster
from jobferry.provider import schema
from jobferry.provider.bindings import read_bindings
from jobferry.provider.formats import writer
from jobferry.provider.gatekeeper import find_gatekeeper
from jobferry.provider.hardware import Hosts
from jobferry.provider.host_index import HostIndex, distinct_hosts
from jobferry.provider.options import Options, Warn, check
from jobferry.provider.patterns import literal, timed_patterns
from jobferry.provider.publication import Configuration, assemble
from jobferry.provider.scripts import host_information
from jobferry.provider.static import StaticFile
from jobferry.provider.tags import read_tags
from jobferry.provider.users import read_subjects
from jobferry.sites.shell import Shell


@timed_patterns()
def publish(options: Options, warn: Warn) -> str:
    """Raises JobferryError rather than return a part, since a BDII publishes whatever it is given."""
    check(options, warn)
    static = StaticFile(options.static)
    gatekeeper = find_gatekeeper(options, static)
    cluster = _survey(options, gatekeeper.host)
    site = Configuration(
        options=options,
        gatekeeper=gatekeeper,
        static=static,
        subjects=read_subjects(options.mapfile, warn) if options.users_from_mapfile else None,
        tags=read_tags(options.tags, warn) if options.tags else [],
        bindings=read_bindings(options.bindings),
        hosts=_hosts(options, static, cluster),
        host_information=host_information(options.host_info, options.timeout_s) if options.host_info else [],
    )
    return writer(options.format).write(assemble(cluster, site, warn), int(time.time()), options.ttl_s)


def _survey(options: Options, name: str) -> Cluster:
    servers = options.queues if options.system == "condor" else [options.server] if options.server else []
    access = Access(name, queues=tuple(options.queues), servers=tuple(servers), whole_site=True)
    bin_path = str(options.bin_path.absolute()) if options.bin_path else None
    return surveyor(options.system).survey(Shell(bin_path=bin_path, timeout_s=options.timeout_s), access)


def _hosts(options: Options, static: StaticFile, cluster: Cluster) -> Hosts:
    everywhere, stated, asked = None, None, None
    if options.subcluster_file:
        from jobferry.provider.host_file import read_host_file

        everywhere, stated = read_host_file(options.subcluster_file)
    if options.worker_node:
        from jobferry.provider.worker import ask_worker

        names = [options.worker_node, *(_static_nodes(static, cluster) if options.subclusters == "many" else ())]
        asked = {name: ask_worker(name, options.timeout_s) for name in distinct_hosts(names)}
    return Hosts(everywhere, stated, asked)


def _static_nodes(static: StaticFile, cluster: Cluster) -> list[str]:
    """The working nodes after which the static file names subclusters."""
    working = HostIndex((node.name, node) for node in cluster.nodes if node.up)
    names = (literal(record.name_pattern) for record in static.records if record.kind is schema.SUBCLUSTER)
    return [name for name in names if name and working.find(name)]
