"""The picture of one or more HTCondor pools, in one round trip. A pool stands for a queue."""

import re

from msgspec import structs

from jobferry.batch.answers import output, unreadable
from jobferry.batch.base import Access, Command, Result, Shell
from jobferry.batch.condor import jobs, slots
from jobferry.batch.condor.flavours import FILE_TRANSFER, flavour_of
from jobferry.batch.condor.settings import count_in
from jobferry.batch.doubting import DoubtingShell
from jobferry.batch.tally import Tally
from jobferry.model.cluster import BatchJob, Cluster, Limits, Node, Queue
from jobferry.model.errors import ClusterError

_SETTINGS = ("MAX_JOBS_RUNNING", "MAX_JOBS_PER_SUBMISSION", "COLLECTOR_NAME", "CONDOR_HOST")
_COMMANDS: list[Command] = [["id", "-un"], ["condor_version"], *(["condor_config_val", name] for name in _SETTINGS)]
_DOMAIN_COMMAND = ["condor_config_val", "FILESYSTEM_DOMAIN"]
# In a pool that runs only others' jobs, condor_q is not silent: it says "All queues are empty".
_IN_USE = re.compile(r'^State = "Claimed"$', re.MULTILINE)


def survey(shell: Shell, access: Access) -> Cluster:
    managers = list(dict.fromkeys(access.servers)) or [""]
    by_pool = [_pool_commands(manager) for manager in managers]
    own = [_DOMAIN_COMMAND] if access.shared_files is None and not access.whole_site else []
    asking = DoubtingShell(shell, "condor_q", _IN_USE) if access.whole_site else shell
    results = iter(asking.run_all([*own, *_COMMANDS, *(command for commands in by_pool for command in commands)]))
    domain = output(_DOMAIN_COMMAND, next(results)).strip() if own else ""
    user, about = (output(command, next(results)) for command in _COMMANDS[:2])
    version = _version(about)
    settings = {name: _setting(name, next(results)) for name in _SETTINGS}
    max_running, max_array = (count_in(name, settings[name], shell, access) for name in _SETTINGS[:2])
    queues: dict[str, Queue] = {}
    nodes: dict[str, Node] = {}
    listed: list[BatchJob] = []
    near: list[slots.Ad] = []
    for manager, commands in zip(managers, by_pool, strict=True):
        slot_list, job_list, *collector = (_complete(command, next(results), access) for command in commands)
        name = _pool_name(manager, collector, settings)
        name = f"{name}-{_as_queue_name(manager)}" if name in queues else name
        ads = slots.parse_ads(slot_list)
        near = slots.in_domain(ads, domain)
        machines = slots.machines_of(near or ads, access.lenient)
        machines = [structs.replace(m, name=f"{m.name}@{name}") if m.name in nodes else m for m in machines]
        own_jobs = jobs.parse_jobs(job_list, name, user.strip())
        queues[name] = _queue(name, machines, Tally(own_jobs), max_running, not queues)
        nodes |= {node.name: node for node in machines}
        listed += own_jobs
    flavour = None if access.whole_site else flavour_of(access.shared_files, bool(near))
    return Cluster(
        name=access.name,
        system="condor",
        version=version,
        queues=tuple(queues.values()),
        nodes=tuple(nodes.values()),
        jobs=tuple(listed),
        max_array=max_array,
        flavour=flavour,
        shares_files=flavour != FILE_TRANSFER,
    )


def _version(about: str) -> str:
    if not (version := re.search(r"\$CondorVersion: (\S+)", about)):
        raise unreadable("condor_version", about)
    return version[1]


def _pool_commands(manager: str) -> list[Command]:
    pool = ["-pool", manager] if manager else []
    commands: list[Command] = [
        ["condor_status", *pool, "-long", "-attributes", slots.ATTRIBUTES],
        ["condor_q", *pool, "-global", "-allusers", "-json", "-attributes", jobs.ATTRIBUTES],
    ]
    # `condor_config_val -pool` would need the manager's master, under the very name that it advertises.
    return [*commands, ["condor_status", *pool, "-collector", "-long", "-attributes", "Name"]] if pool else commands


def _complete(command: Command, result: Result, access: Access) -> str:
    """condor_q exits with 0 although a schedd did not answer."""
    if access.whole_site and "Failed to fetch ads" in result.stderr:
        raise ClusterError(f"condor_q: {result.complaint}")
    return output(command, result)


def _setting(name: str, result: Result) -> str:
    undefined = result.status is not None and result.complaint.startswith("Not defined")
    return "" if undefined else output(["condor_config_val", name], result).strip()


def _pool_name(manager: str, collector: list[str], settings: dict[str, str]) -> str:
    if not manager:
        return _as_queue_name(settings["COLLECTOR_NAME"] or settings["CONDOR_HOST"] or "default")
    # A collector advertises itself as COLLECTOR_NAME@HOST.
    names = [ad.get("name", "").rsplit("@", 1)[0] for ad in slots.parse_ads(collector[0])]
    return _as_queue_name(next(filter(None, names), manager))


def _as_queue_name(text: str) -> str:
    """A collector's name is free text, such as "My Pool - cm.example.org"."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", text)


def _queue(name: str, nodes: list[Node], tally: Tally, max_running: int | None, default: bool) -> Queue:
    cpus, free_cpus = sum(node.cpus for node in nodes), sum(node.free_cpus for node in nodes)
    return Queue(
        name=name,
        default=default,
        queued=tally.waiting[name],
        running=tally.running[name],
        max_running=max_running,
        cpus=cpus,
        free_cpus=free_cpus,
        limits=Limits(max_nodes=1),
        nodes=tuple(node.name for node in nodes),
        used_cpus=sum(node.cpus for node in nodes if node.up) - free_cpus,
    )
