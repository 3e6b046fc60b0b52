"""One run of the provider: read the configuration, ask the batch system, and write the whole text."""

import time

from jobferry.batch.base import Access
from jobferry.batch.table import surveyor
from jobferry.model.cluster import Cluster
from jobferry.provider import glue1, ldif, schema
from jobferry.provider.bindings import read_bindings
from jobferry.provider.gatekeeper import find_gatekeeper
from jobferry.provider.hardware import Hosts, same_host
from jobferry.provider.options import Options, Warn, check
from jobferry.provider.patterns import literal
from jobferry.provider.publication import Configuration, Publication, assemble
from jobferry.provider.scripts import host_information
from jobferry.provider.static import StaticFile
from jobferry.provider.tags import read_tags
from jobferry.provider.users import read_subjects
from jobferry.sites.shell import Shell


def publish(options: Options, warn: Warn) -> str:
    """Raises JobferryError rather than return a part, since a BDII publishes whatever it is given."""
    check(options, warn)
    site = _read_configuration(options, warn)
    cluster = _survey(options, site.gatekeeper.host)
    if options.worker_node:
        from jobferry.provider.worker import ask_worker

        # First, so that the subcluster file wins.
        site.hosts.entries[:0] = [(node, ask_worker(node, options.timeout_s)) for node in _workers(site, cluster)]
    return _write(assemble(cluster, site, warn), options, int(time.time()))


def _read_configuration(options: Options, warn: Warn) -> Configuration:
    static = StaticFile(options.static)
    hosts = Hosts()
    if options.subcluster_file:
        from jobferry.provider.host_file import read_host_file

        hosts = read_host_file(options.subcluster_file)
    return Configuration(
        options=options,
        gatekeeper=find_gatekeeper(options, static),
        static=static,
        subjects=read_subjects(options.mapfile) if options.users_from_mapfile else None,
        tags=read_tags(options.tags, warn) if options.tags else [],
        bindings=read_bindings(options.bindings),
        hosts=hosts,
        host_information=host_information(options.host_info, options.timeout_s) if options.host_info else [],
    )


def _survey(options: Options, name: str) -> Cluster:
    servers = options.queues if options.system == "condor" else [options.server] if options.server else []
    access = Access(name, queues=tuple(options.queues), servers=tuple(servers), whole_site=True)
    bin_path = str(options.bin_path.absolute()) if options.bin_path else None
    return surveyor(options.system).survey(Shell(bin_path=bin_path, timeout_s=options.timeout_s), access)


def _workers(site: Configuration, cluster: Cluster) -> list[str]:
    """With many subclusters, each that the static file names after a node is asked too."""
    names = [site.options.worker_node or ""]
    for static in site.static.records if site.options.subclusters == "many" else ():
        name = literal(static.name_pattern) if static.kind is schema.SUBCLUSTER else None
        if name and any(node.up and same_host(name, node.name) for node in cluster.nodes):
            names += [] if any(same_host(name, earlier) for earlier in names) else [name]
    return names


def _write(publication: Publication, options: Options, now: int) -> str:
    if options.format == "json":
        from jobferry.provider.as_json import write_json

        return write_json(publication, now, options.ttl_s)
    if options.format == "glue2":
        from jobferry.provider.glue2 import glue2_entries

        entries = glue2_entries(publication, now, options.ttl_s)
    else:
        timestamps = glue1.timestamps(now, options.ttl_s)
        entries = [record.entry(timestamps) for record in publication.records()]
    return ldif.write([*entries, *publication.host_information])
