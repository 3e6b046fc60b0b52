"""The picture of a PBS cluster, in two round trips: the server says which dialect it speaks."""

import re

from msgspec import Struct

from jobferry.batch.answers import output, outputs, read_each, unreadable
from jobferry.batch.base import Access, Command, Shell
from jobferry.batch.pbs import policy
from jobferry.batch.pbs.jobs import Listed, count_jobs, parse_jobs, parse_table
from jobferry.batch.pbs.nodes import parse_nodes, serving
from jobferry.batch.pbs.policy import User
from jobferry.batch.pbs.routes import resolve_routes, with_routes
from jobferry.batch.pbs.syntax import Record, records
from jobferry.batch.tally import free_under, least, own_cap
from jobferry.model.cluster import BatchJob, Cap, Cluster, Node, Queue, Quota

# OpenPBS's words, then Torque's. Error numbers will not do: one's "unknown host" is the other's "down".
_NO_SUCH_SERVER = re.compile(r"^(Unknown Host|Cannot resolve specified server host)", re.MULTILINE)
# PBS Pro makes a queue for each reservation, which is open only to its owner and for a time.
_RESERVATION = re.compile(r"[RSM][0-9]+")


class _Caller(Struct, frozen=True):
    user: User
    own_jobs: list[BatchJob]


class _Setting(Struct, frozen=True):
    queue: Queue
    enabled: bool
    quotas: list[Quota]
    caps: list[Cap]
    max_array: int | None


def survey(shell: Shell, access: Access) -> Cluster:
    server, address = _find_server(shell, access.servers[0] if access.servers else None)
    commands = _commands(address, _flavour(server), access.whole_site)
    answers = dict(zip(commands, outputs(shell, list(commands.values())), strict=True))
    if access.whole_site:
        return _cluster(access, server, answers, None, None)
    user = User(answers["name"].strip(), tuple(answers["groups"].split()))
    jobs = parse_jobs(answers["jobs"], user.name)
    caller = _Caller(user, [job for job in jobs if job.mine])
    return _cluster(access, server, answers, caller, tuple(jobs) if server.flag("query_other_jobs") else None)


def _find_server(shell: Shell, named: str | None) -> tuple[Record, str | None]:
    """The server, and how to address it if it is not the default one."""
    command = ["qstat", "-B", "-f", *([named] if named else [])]
    [result] = shell.run_all([command])
    if named and result.status and _NO_SUCH_SERVER.search(result.stderr):
        return _find_server(shell, None)
    server = next(records("qstat -B -f", output(command, result), "Server: "), None)
    if server is None:
        raise unreadable("qstat -B -f", result.stdout)
    server.required("server_state")
    return server, named and (named if ":" in named else server.name)


def _flavour(server: Record) -> str:
    if "Begun" not in server.text("state_count") and "PBSPro" not in server.text("pbs_version"):
        return "torque"
    return "pbspro" if re.match(r"PBSPro|20\d\d\.", server.text("pbs_version")) else "openpbs"


def _commands(address: str | None, flavour: str, whole_site: bool) -> dict[str, Command]:
    at = [f"@{address}"] if address else []
    commands: dict[str, Command] = {
        "queues": ["qstat", "-Q", "-f", *at],
        "nodes": ["pbsnodes", "-a", *(["-s", address] if address else [])],
    }
    if flavour != "torque":
        commands["table"] = ["qstat", "-t", *at]
    if not whole_site:
        commands |= {"name": ["id", "-un"], "groups": ["id", "-Gn"], "jobs": ["qstat", "-f", "-t", *at]}
    return commands


def _cluster(
    access: Access, server: Record, answers: dict[str, str], caller: _Caller | None, jobs: tuple[BatchJob, ...] | None
) -> Cluster:
    nodes = parse_nodes(answers["nodes"], access.lenient)
    listed = parse_table(answers.get("table", ""))
    shown = [
        record
        for record in records("qstat -Q -f", answers["queues"], "Queue: ")
        if record.name in access.queues or _flavour(server) == "torque" or not _RESERVATION.fullmatch(record.name)
    ]

    server_caps = _caps(server, tuple(record.name for record in shown), caller)

    def read(record: Record) -> _Setting:
        caps = _caps(record, (record.name,), caller)
        queue = _queue(record, server, serving(record, nodes), listed, caller, [*caps, *server_caps])
        quotas = _quotas(f"queue {queue.name}", record, [queue], caller)
        return _Setting(queue, record.flag("enabled"), quotas, caps, record.number("max_array_size"))

    settings = read_each(read, shown, access.lenient)
    queues = [setting.queue for setting in settings]
    enabled = {setting.queue.name for setting in settings if setting.enabled}
    resolved = resolve_routes(queues, enabled, {entry.node.name: entry.node for entry in nodes})
    return Cluster(
        name=access.name,
        system="pbs",
        flavour=_flavour(server),
        version=server.text("pbs_version") or None,
        queues=tuple(resolved),
        nodes=tuple(entry.node for entry in nodes),
        jobs=jobs,
        quotas=(*(quota for each in settings for quota in each.quotas), *_quotas("the server", server, queues, caller)),
        max_array=_largest_array(server, settings, access),
        caps=(*(with_routes(cap, resolved) for each in settings for cap in each.caps), *server_caps),
    )


def _largest_array(server: Record, settings: list[_Setting], access: Access) -> int | None:
    """A queue may allow less than the server, and one size has to suit all that may be used."""
    usable = (
        setting.max_array
        for setting in settings
        if setting.enabled and setting.queue.authorised is not False
        if not access.queues or setting.queue.name in access.queues
    )
    return least(server.number("max_array_size") or server.number("max_job_array_size"), *usable)


def _queue(
    record: Record, server: Record, nodes: list[Node], listed: Listed, caller: _Caller | None, caps: list[Cap]
) -> Queue:
    running, waiting = count_jobs(record, listed)
    enabled, started, routed_only = record.flag("enabled"), record.flag("started"), record.flag("from_route_only")
    faults = {"disabled": not enabled, "stopped": not started, "only for routed jobs": routed_only}
    max_running = least(policy.most_running(record), policy.most_running(server))
    free_cpus = free_under(caps, record.name, sum(node.free_cpus for node in nodes))
    if caller and max_running is not None and running >= max_running:
        free_cpus = 0
    return Queue(
        name=record.name,
        closed=" and ".join(words for words, applies in faults.items() if applies) or None,
        authorised=policy.authorised(record, server, caller.user, _flavour(server) == "torque") if caller else None,
        default=record.name == server.text("default_queue"),
        queued=waiting,
        running=running,
        max_running=max_running,
        cpus=sum(node.cpus for node in nodes),
        free_cpus=free_cpus,
        limits=policy.limits(record, server),
        nodes=tuple(node.name for node in nodes),
        takes_jobs=enabled and not routed_only,
        starts_jobs=started,
        priority=record.number("Priority"),
        used_cpus=record.number("resources_assigned.ncpus"),
        max_used_cpus=policy.most_cpus(record),
        destinations=tuple(_local(name, server) for name in record.names("route_destinations")),
    )


def _local(destination: str, server: Record) -> str:
    queue, _, host = destination.partition("@")
    return queue if host.partition(".")[0] in ("localhost", server.name.partition(".")[0]) else destination


def _caps(record: Record, queues: tuple[str, ...], caller: _Caller | None) -> list[Cap]:
    if not caller:
        return []
    jobs = [job for job in caller.own_jobs if job.queue in queues]
    return [own_cap(resource, limit, jobs, queues) for resource, limit in policy.own_caps(record, caller.user).items()]


def _quotas(scope: str, record: Record, covered: list[Queue], caller: _Caller | None) -> list[Quota]:
    names, quotas = tuple(queue.name for queue in covered), []
    if (cap := policy.most_submitted(record)) is not None:
        quotas.append(Quota(scope, cap, sum((queue.running or 0) + (queue.queued or 0) for queue in covered), names))
    if caller and (cap := policy.most_submitted(record, caller.user)) is not None:
        used = sum(job.queue in names for job in caller.own_jobs)
        quotas.append(Quota(f"each user on {scope}", cap, used, names))
    return quotas
