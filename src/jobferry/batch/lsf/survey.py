"""The picture of an LSF cluster."""

import re

from msgspec import Struct, structs

from jobferry.batch.answers import output, read_each, unreadable
from jobferry.batch.base import Access, Command, Result, Shell
from jobferry.batch.lsf.hosts import parse_gpus, parse_hosts
from jobferry.batch.lsf.jobs import CLOCK_FORMAT, parse_jobs
from jobferry.batch.lsf.queues import LsfQueue, parse_queues
from jobferry.batch.lsf.syntax import Groups
from jobferry.batch.tally import Tally, free_under, own_cap
from jobferry.model.cluster import BatchJob, Cap, Cluster, Node, Queue
from jobferry.model.errors import ClusterError

_BJOBS = ("env", "-u", "LSB_BJOBS_FORMAT", "bjobs", "-u", "all")
_USUAL_HEADING = re.compile(r"\s*JOBID +USER +STAT +QUEUE +FROM_HOST +EXEC_HOST +JOB_NAME +SUBMIT_TIME")
_USUAL_COLUMNS = "jobid:12 user:7 stat:5 queue:10 from_host:11 submit_time"
_COMMANDS: dict[str, Command] = {
    "queues": ["bqueues", "-l"],
    "slots": ["bhosts", "-w"],
    "hardware": ["lshosts", "-w"],
    "host groups": ["bmgroup", "-r"],
    "jobs": _BJOBS,
    "details": [*_BJOBS, "-a", "-W"],
    "clock": ["date", f"+{CLOCK_FORMAT}"],
}
_CALLER_COMMANDS: dict[str, Command] = {
    "name": ["id", "-un"],
    "groups": ["id", "-Gn"],
    "user groups": ["bugroup"],
    "parameters": ["bparams", "-l"],
}
# These commands call an empty list a failure.
_NOTHING_TO_LIST = re.compile(r"No (unfinished )?job found|([\w /]+: )?No \S+ group defined in the system")


class _Caller(Struct, frozen=True):
    names: set[str]  # The user's, and those of their Unix groups.
    user: str
    groups: Groups
    caps: tuple[Cap, ...]


def survey(shell: Shell, access: Access) -> Cluster:
    # Alone and first: while the daemons are down it fails at once, and the others retry for ever.
    product = _ask(shell, {"lsid": ["lsid"]})["lsid"]
    if not (release := re.search(r"^(.*?(?:LSF|[Oo]pen[Ll]ava).*?)(?: (\d[^,\n]*)|,|$)", product, re.MULTILINE)):
        raise unreadable("lsid", product)
    answers = _ask(shell, _COMMANDS if access.whole_site else _COMMANDS | _CALLER_COMMANDS)
    if "LSF" in release[1] and answers["jobs"].strip() and not _USUAL_HEADING.match(answers["jobs"]):
        # LSB_BJOBS_FORMAT in lsf.conf changes the columns for everyone.
        answers |= _ask(shell, {"jobs": [*_BJOBS, "-o", _USUAL_COLUMNS]})
    settings = parse_queues(answers["queues"], access.lenient)
    nodes = {node.name: node for node in parse_hosts(answers["slots"], answers["hardware"], access.lenient)}
    if "LSF" in release[1] and not access.whole_site:
        nodes = _with_gpus(shell, nodes)
    user = answers.get("name", "").strip()
    limits_s = {queue.name: queue.limits.default_walltime_s for queue in settings}
    jobs = parse_jobs(answers["jobs"], answers["details"], answers["clock"], limits_s, user)
    caller = None
    if not access.whole_site:
        groups = Groups("bugroup", answers["user groups"])
        caller = _Caller({user, *answers["groups"].split()}, user, groups, _caps(settings, jobs))
    host_groups, tally = _host_groups(shell, answers["host groups"]), Tally(jobs)
    queues = read_each(
        lambda each: _queue(each, _serving(each, host_groups, nodes), tally, caller), settings, access.lenient
    )
    max_array = re.search(r"MAX_JOB_ARRAY_SIZE = (\d{1,18})", answers.get("parameters", ""))
    return Cluster(
        name=access.name,
        system="lsf",
        flavour="lsf" if "LSF" in release[1] else "openlava",
        version=release[2],
        queues=tuple(queues),
        nodes=tuple(nodes.values()),
        jobs=tuple(jobs),
        max_array=int(max_array[1]) if max_array else None,
        caps=caller.caps if caller else (),
    )


def _caps(queues: list[LsfQueue], jobs: list[BatchJob]) -> tuple[Cap, ...]:
    return tuple(
        own_cap("cpus", queue.max_user_slots, (job for job in jobs if job.queue == queue.name), (queue.name,))
        for queue in queues
        if queue.max_user_slots is not None
    )


def _ask(shell: Shell, commands: dict[str, Command]) -> dict[str, str]:
    results = shell.run_all(list(commands.values()))
    return {key: _answer(command, result) for (key, command), result in zip(commands.items(), results, strict=True)}


def _answer(command: Command, result: Result) -> str:
    said = (result.stderr + result.stdout[:200]).strip()
    return "" if result.status is not None and _NOTHING_TO_LIST.fullmatch(said) else output(command, result)


def _with_gpus(shell: Shell, nodes: dict[str, Node]) -> dict[str, Node]:
    """Releases before 10.1, and clusters that schedule no GPUs, refuse the question."""
    [listing] = shell.run_all([["bhosts", "-gpu", "-w"]])
    gpus = parse_gpus(listing.stdout) if listing.status == 0 else {}
    return {name: structs.replace(node, gpus=gpus.get(name, ())) for name, node in nodes.items()}


def _host_groups(shell: Shell, listing: str) -> Groups:
    groups = Groups("bmgroup", listing)
    if groups.ambiguous:
        # Only IBM's cuts names, and only its later releases can be asked not to.
        [wide] = shell.run_all([["bmgroup", "-w", "-r"]])
        if wide.status == 0:
            return Groups("bmgroup", wide.stdout)
    return groups


def _serving(queue: LsfQueue, groups: Groups, nodes: dict[str, Node]) -> list[Node]:
    names = groups.expand(queue.hosts, set(nodes))
    return [node for name, node in nodes.items() if name in names]


def _queue(queue: LsfQueue, nodes: list[Node], tally: Tally, caller: _Caller | None) -> Queue:
    takes_jobs, starts_jobs = queue.status.startswith("Open"), queue.status.endswith("Active")
    free_cpus = sum(node.free_cpus for node in nodes)
    used_cpus = queue.running_slots + queue.suspended_slots
    if caller:
        free_cpus = free_under(caller.caps, queue.name, free_cpus)
        if queue.max_slots is not None:
            free_cpus = max(0, min(free_cpus, queue.max_slots - used_cpus))
    return Queue(
        name=queue.name,
        closed=None if takes_jobs and starts_jobs else queue.status,
        authorised=_authorised(queue, caller) if caller else None,
        default=queue.default,
        # Where a site hides other people's jobs, their slots are the best count there is.
        queued=tally.waiting[queue.name] or queue.waiting_slots + queue.suspended_slots,
        running=tally.running[queue.name] or queue.running_slots,
        max_running=queue.max_slots,
        cpus=sum(node.cpus for node in nodes),
        free_cpus=free_cpus,
        limits=queue.limits,
        nodes=tuple(node.name for node in nodes),
        takes_jobs=takes_jobs,
        starts_jobs=starts_jobs,
        priority=queue.priority,
        used_cpus=used_cpus,
        max_used_cpus=queue.max_slots,
    )


def _authorised(queue: LsfQueue, caller: _Caller) -> bool | None:
    # A Unix group may stand where one of LSF's own does.
    words = [
        word.replace(word.strip("~"), caller.user) if word.strip("~/") in caller.names else word for word in queue.users
    ]
    try:
        return caller.user in caller.groups.expand(words, {caller.user})
    except ClusterError:
        return None
