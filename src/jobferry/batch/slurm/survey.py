"""The picture of a Slurm cluster: one user's in one round trip, or the whole site's."""

import re
from functools import cache, lru_cache

from msgspec import Struct

from jobferry.batch.answers import outputs, read_each, unreadable
from jobferry.batch.base import Access, Result, Shell
from jobferry.batch.slurm import accounts, syntax
from jobferry.batch.slurm.accounts import Policy
from jobferry.batch.slurm.nodes import parse_nodes
from jobferry.batch.slurm.partitions import Partition, User
from jobferry.batch.tally import Tally, least
from jobferry.model.cluster import BatchJob, Cluster, Node, Queue, Quota
from jobferry.model.errors import ClusterError
from jobferry.model.tokens import new_token
from jobferry.model.units import DAY

# No job names: they are free text, and other people's.
_JOB_FORMAT = "%P|%t|%C|%l|%M|%u|%a|%q|%F|%S|%r"
# No account either: without accounting, that is free text too.
_SITE_JOB_FORMAT = "%P|%t|%C|%l|%M"
_SITE_JOB = re.compile(r"([^|]+)\|([A-Z]+)\|(\d{1,18})\|([^|]*)\|([^|]*)")
_WAITING = frozenset({"PD", "RD", "RF", "RH", "RQ", "SE"})
_NOT_ITS_TURN = re.compile(
    r"JobHeld|Dependency|BeginTime|JobArrayTaskLimit|.*requeued.held|Assoc|QOS|Max\w+PerAccount|Partition|Invalid"
)
# For any other reason, a start time says only when the job will be looked at again, or is left over from earlier.
_PLANNED = ("Priority", "Resources")
# Behind a job with no time limit, Slurm puts the start a year ahead.
_FURTHEST_START_S = 180 * DAY

_LAYOUT_COMMANDS = (
    syntax.command("scontrol", "show", "config"),
    syntax.command("scontrol", "-a", "-o", "show", "partition"),
    syntax.command("scontrol", "-a", "-o", "-d", "show", "node"),
)
SITE_COMMANDS = (*_LAYOUT_COMMANDS, syntax.command("squeue", "-a", "-h", "-r", "-o", _SITE_JOB_FORMAT))


class _MyJob(Struct):
    job: BatchJob
    account: str
    qos: str


def survey(shell: Shell, access: Access) -> Cluster:
    return _survey_site(shell, access) if access.whole_site else _survey_for_user(shell, access)


def _survey_for_user(shell: Shell, access: Access) -> Cluster:
    # Without accounting, an account or a QOS is free text and may hold line breaks. So a new mark begins each row.
    mark = new_token()
    listing = ("-a", "-h", "-r", "-S", "-p,i", "-o", mark + _JOB_FORMAT)
    jobs_command = syntax.command("squeue", *listing, settings=("SLURM_TIME_FORMAT=%s",))
    # Accounting comes last, so that a silent daemon costs only its own answers.
    results = shell.run_all(
        [["id", "-un"], ["id", "-Gn"], *_LAYOUT_COMMANDS, jobs_command, ["date", "+%s"], *accounts.COMMANDS]
    )
    name, groups, settings, partition_list, node_list, job_list, clock, *accounting = results
    config = _parse_config(settings.output())
    user = _user(name.stdout.strip(), groups.stdout.split(), config, accounting, access)
    partitions = _partitions(partition_list.output(), user, access)
    rows = syntax.marked_rows(job_list.output(), mark, 11)
    jobs, mine = _parse_jobs(rows, user.name, syntax.number(clock.stdout.strip()))
    # PrivateData=nodes makes the node list fail; the partitions' own totals still serve.
    return _cluster(access, config, partitions, node_list.stdout, jobs, mine)


def _survey_site(shell: Shell, access: Access) -> Cluster:
    settings, partition_list, node_list, job_list = outputs(shell, SITE_COMMANDS)
    config = _parse_config(settings)
    if "SLURM_VERSION" not in config:
        raise unreadable("scontrol show config", settings)
    jobs = _parse_site_jobs(job_list)
    hidden = "jobs" in syntax.names(config.get("PrivateData"))
    if hidden and not jobs and re.search(r" CPUAlloc=[1-9]", node_list):
        raise ClusterError("PrivateData hides other people's jobs from this user; make it a Slurm operator")
    qos_list = ""
    # Of accounting's limits, only those of a partition's own QOS bind everyone.
    if "limits" in config.get("AccountingStorageEnforce", "") and re.search(r" QoS=(?!N/A)", partition_list):
        [qos_list] = outputs(shell, [accounts.COMMANDS[1]])
    nobody = _user("", [], config, [Result(0), Result(0, qos_list), Result(0)], access)
    return _cluster(access, config, _partitions(partition_list, nobody, access), node_list, jobs, None)


def _parse_config(output: str) -> dict[str, str]:
    return dict(re.findall(r"^(\w+) *= *(.*?) *$", output, re.MULTILINE))


def _user(name: str, groups: list[str], config: dict[str, str], accounting: list[Result], access: Access) -> User:
    return User(
        name=name,
        groups=frozenset(groups),
        qos=access.qos,
        accounts=accounts.parse_accounts(accounting, config.get("ClusterName", ""), access),
        enforced=syntax.names(config.get("AccountingStorageEnforce")),
        release=tuple(map(int, re.findall(r"\d{1,18}", config.get("SLURM_VERSION", ""))[:2])),
    )


def _partitions(output: str, user: User, access: Access) -> list[Partition]:
    return [
        Partition(fields, user)
        for fields in syntax.records(output, "PartitionName")
        if fields.get("Hidden") != "YES" or fields["PartitionName"] in access.queues
    ]


def _cluster(
    access: Access,
    config: dict[str, str],
    partitions: list[Partition],
    node_list: str,
    jobs: list[BatchJob],
    mine: list[_MyJob] | None,
) -> Cluster:
    """`mine` is None when no one in particular asks."""
    nodes, members = parse_nodes(node_list, access.lenient)
    by_name = {node.name: node for node in nodes}
    tally = Tally(jobs)

    def read(partition: Partition) -> Queue:
        own_nodes = [by_name[name] for name in members.get(partition.name, ())]
        # Before 23.02, cloud nodes that are powered down are counted but not listed.
        unlisted = not own_nodes and (not nodes or syntax.number(partition.fields.get("TotalNodes")))
        return _queue(partition, None if unlisted else own_nodes, tally, mine, partitions)

    return Cluster(
        name=access.name,
        system="slurm",
        version=config.get("SLURM_VERSION"),
        queues=tuple(read_each(read, partitions, access.lenient)),
        nodes=tuple(nodes),
        jobs=tuple(jobs),
        quotas=_quotas(partitions, mine, syntax.number(config.get("MaxJobCount")), len(jobs)),
        max_array=_largest_array(config),
    )


def _largest_array(config: dict[str, str]) -> int | None:
    """One setting caps the index, and the other the number of members."""
    members = re.search(r"max_array_tasks=(\d+)", config.get("SchedulerParameters", ""), re.IGNORECASE)
    return least(syntax.number(config.get("MaxArraySize")), syntax.number(members[1] if members else None))


def _parse_jobs(rows: list[list[str]], user: str, now: int | None) -> tuple[list[BatchJob], list[_MyJob]]:
    jobs, mine = [], []
    seconds = lru_cache(maxsize=None)(syntax.seconds)
    for partitions, state, cpus, limit, elapsed, owner, account, qos, number, start, reason in rows:
        running = state not in _WAITING
        awaited = owner == user and not running
        job = BatchJob(
            queue=_counted_in(partitions),
            running=running,
            cpus=syntax.number(cpus) or 1,
            limit_s=seconds(limit),
            elapsed_s=seconds(elapsed) if running else None,
            mine=owner == user,
            held=not running and _NOT_ITS_TURN.match(reason) is not None,
            batch_id=number if awaited else None,
            starts_in_s=_starts_in(syntax.number(start), now) if awaited and reason in _PLANNED else None,
        )
        jobs.append(job)
        if job.mine:
            mine.append(_MyJob(job, account, qos))
    return jobs, mine


def _starts_in(start: int | None, now: int | None) -> int | None:
    """Both are by the cluster's clock. A start in the past is a plan that came to nothing."""
    return start - now if start and now and 0 < start - now < _FURTHEST_START_S else None


def _counted_in(partitions: str) -> str:
    """A job that waits in several is counted once. Slurm prints the list as typed, stray commas and all."""
    return partitions.lstrip(",").partition(",")[0]


def _parse_site_jobs(output: str) -> list[BatchJob]:
    # Waiting jobs are much alike, so each distinct line is read and kept once.
    @cache
    def job(line: str) -> BatchJob:
        if not (row := _SITE_JOB.fullmatch(line)):
            raise unreadable("squeue", line)
        partitions, state, cpus, limit, elapsed = row.groups()
        running = state not in _WAITING
        elapsed_s = syntax.seconds(elapsed) if running else None
        return BatchJob(_counted_in(partitions), running, int(cpus), syntax.seconds(limit), elapsed_s)

    return list(map(job, output.splitlines()))


def _counted_by(policy: Policy, mine: list[_MyJob], partitions: list[Partition]) -> list[BatchJob]:
    if policy.scope == "account":
        return [entry.job for entry in mine if entry.account == policy.name]
    attached = {partition.name for partition in partitions if partition.own_qos is policy}
    return [entry.job for entry in mine if entry.qos == policy.name or entry.job.queue in attached]


def _queue(
    partition: Partition,
    nodes: list[Node] | None,
    tally: Tally,
    mine: list[_MyJob] | None,
    partitions: list[Partition],
) -> Queue:
    free_cpus = None if nodes is None else sum(node.free_cpus for node in nodes)
    for limit in ("running", "user cpu"):
        if free_cpus and mine is not None and (policy := partition.policy_for(limit)):
            running = [job for job in _counted_by(policy, mine, partitions) if job.running]
            if limit == "user cpu":
                free_cpus = max(0, min(free_cpus, policy.limits[limit] - sum(job.cpus for job in running)))
            elif len(running) >= policy.limits[limit]:
                free_cpus = 0
    if (state := partition.fields.get("State")) is None:
        raise unreadable("scontrol show partition", f"{partition.name} has no state")
    needs_reservation = partition.fields.get("ReqResv") == "YES"
    return Queue(
        name=partition.name,
        closed=state.lower() if state != "UP" else "for reservations only" if needs_reservation else None,
        authorised=None if mine is None else partition.authorised(),
        default=partition.fields.get("Default") == "YES",
        queued=tally.waiting[partition.name],
        running=tally.running[partition.name],
        cpus=syntax.number(partition.fields.get("TotalCPUs")),
        free_cpus=free_cpus,
        limits=partition.limits(),
        nodes=None if nodes is None else tuple(node.name for node in nodes),
        takes_jobs=state in ("UP", "DOWN") and not needs_reservation,
        starts_jobs=state in ("UP", "DRAIN"),
        priority=syntax.number(partition.fields.get("PriorityTier")),
        used_cpus=tally.used_cpus[partition.name],
    )


def _quotas(
    partitions: list[Partition], mine: list[_MyJob] | None, most_jobs: int | None, jobs: int
) -> tuple[Quota, ...]:
    sharing: dict[int, tuple[Policy, list[str]]] = {}
    for partition in partitions:
        if mine is not None and (policy := partition.policy_for("submitted")):
            sharing.setdefault(id(policy), (policy, []))[1].append(partition.name)
    quotas = [
        Quota(
            f"{policy.scope} {policy.name}",
            policy.limits["submitted"],
            len(_counted_by(policy, mine or [], partitions)),
            tuple(queues),
        )
        for policy, queues in sharing.values()
    ]
    if most_jobs:
        quotas.append(Quota("the cluster", most_jobs, jobs, tuple(partition.name for partition in partitions)))
    return tuple(quotas)
