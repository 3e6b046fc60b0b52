"""The picture of a Slurm cluster, in one round trip."""

import re
from collections import Counter
from functools import lru_cache

from msgspec import Struct

from jobferry.batch.base import Access, Result, Shell
from jobferry.batch.slurm import accounts, syntax
from jobferry.batch.slurm.accounts import Policy
from jobferry.batch.slurm.nodes import parse_nodes
from jobferry.batch.slurm.partitions import Partition, User
from jobferry.model.cluster import BatchJob, Cluster, Node, Queue, Quota

# No job names: they are free text, and other people's.
_JOB_FORMAT = "%P|%t|%C|%l|%M|%u|%a|%q|%r"
_NOT_ITS_TURN = re.compile(r"JobHeld|Dependency|BeginTime|JobArrayTaskLimit|.*requeued.held")

COMMANDS = (
    ["id", "-un"],
    ["id", "-Gn"],
    syntax.command("scontrol", "show", "config"),
    syntax.command("scontrol", "-a", "-o", "show", "partition"),
    syntax.command("scontrol", "-a", "-o", "-d", "show", "node"),
    syntax.command("squeue", "-a", "-h", "-r", "-o", _JOB_FORMAT),
    # Last, so that a silent accounting daemon costs only these answers.
    *accounts.COMMANDS,
)


class _MyJob(Struct):
    job: BatchJob
    account: str
    qos: str


def survey(shell: Shell, access: Access) -> Cluster:
    return parse_survey(shell.run_all(COMMANDS), access)


def parse_survey(results: list[Result], access: Access) -> Cluster:
    name, groups, settings, partition_list, node_list, job_list, *accounting = results
    config = dict(re.findall(r"^(\w+) *= *(.*?) *$", settings.output(), re.MULTILINE))
    user = User(
        name=name.stdout.strip(),
        groups=frozenset(groups.stdout.split()),
        qos=access.qos,
        accounts=accounts.parse_accounts(accounting, config.get("ClusterName", ""), access),
        enforced=syntax.names(config.get("AccountingStorageEnforce")),
        release=tuple(map(int, re.findall(r"\d+", config.get("SLURM_VERSION", ""))[:2])),
    )
    partitions = [
        Partition(fields, user)
        for fields in syntax.records(partition_list.output(), "PartitionName")
        if fields.get("Hidden") != "YES" or fields["PartitionName"] in access.queues
    ]
    # PrivateData=nodes makes this one fail; the partitions' own totals still serve.
    nodes, members = parse_nodes(node_list.stdout)
    by_name = {node.name: node for node in nodes}
    jobs, mine = _parse_jobs(job_list.output(), user.name)
    tally = Counter((job.queue, job.running) for job in jobs)
    queues = []
    for partition in partitions:
        own_nodes = [by_name[name] for name in members.get(partition.name, ())] if nodes else None
        queues.append(_queue(partition, own_nodes, tally, mine, partitions))
    return Cluster(
        name=access.name,
        system="slurm",
        version=config.get("SLURM_VERSION"),
        queues=tuple(queues),
        nodes=tuple(nodes),
        jobs=tuple(jobs),
        quotas=_quotas(partitions, mine, syntax.number(config.get("MaxJobCount")), len(jobs)),
        max_array=syntax.number(config.get("MaxArraySize")) if "MaxArraySize" in config else None,
    )


def _parse_jobs(output: str, user: str) -> tuple[list[BatchJob], list[_MyJob]]:
    jobs, mine = [], []
    seconds = lru_cache(maxsize=None)(syntax.seconds)
    for partitions, state, cpus, limit, elapsed, owner, account, qos, reason in syntax.rows(output, 9):
        running = state != "PD"
        job = BatchJob(
            # A job that waits in several partitions is counted once.
            queue=partitions.partition(",")[0],
            running=running,
            cpus=syntax.number(cpus) or 1,
            limit_s=seconds(limit),
            elapsed_s=seconds(elapsed) if running else None,
            mine=owner == user,
            held=not running and _NOT_ITS_TURN.match(reason) is not None,
        )
        jobs.append(job)
        if job.mine:
            mine.append(_MyJob(job, account, qos))
    return jobs, mine


def _counted_by(policy: Policy, mine: list[_MyJob], partitions: list[Partition]) -> list[BatchJob]:
    if policy.scope == "account":
        return [entry.job for entry in mine if entry.account == policy.name]
    attached = {partition.name for partition in partitions if partition.own_qos is policy}
    return [entry.job for entry in mine if entry.qos == policy.name or entry.job.queue in attached]


def _queue(
    partition: Partition,
    nodes: list[Node] | None,
    tally: Counter[tuple[str, bool]],
    mine: list[_MyJob],
    partitions: list[Partition],
) -> Queue:
    free_cpus = None if nodes is None else sum(node.free_cpus for node in nodes)
    for limit in ("running", "user cpu"):
        if free_cpus and (policy := partition.policy_for(limit)):
            running = [job for job in _counted_by(policy, mine, partitions) if job.running]
            if limit == "user cpu":
                free_cpus = max(0, min(free_cpus, policy.limits[limit] - sum(job.cpus for job in running)))
            elif len(running) >= policy.limits[limit]:
                free_cpus = 0
    state = partition.fields.get("State", "UP")
    needs_reservation = partition.fields.get("ReqResv") == "YES"
    return Queue(
        name=partition.name,
        closed=state.lower() if state != "UP" else "for reservations only" if needs_reservation else None,
        authorised=partition.authorised(),
        default=partition.fields.get("Default") == "YES",
        queued=tally[partition.name, False],
        running=tally[partition.name, True],
        cpus=syntax.number(partition.fields.get("TotalCPUs")),
        free_cpus=free_cpus,
        limits=partition.limits(),
        nodes=None if nodes is None else tuple(node.name for node in nodes),
    )


def _quotas(partitions: list[Partition], mine: list[_MyJob], most_jobs: int | None, jobs: int) -> tuple[Quota, ...]:
    sharing: dict[int, tuple[Policy, list[str]]] = {}
    for partition in partitions:
        if policy := partition.policy_for("submitted"):
            sharing.setdefault(id(policy), (policy, []))[1].append(partition.name)
    quotas = [
        Quota(
            f"{policy.scope} {policy.name}",
            policy.limits["submitted"],
            len(_counted_by(policy, mine, partitions)),
            tuple(queues),
        )
        for policy, queues in sharing.values()
    ]
    if most_jobs:
        quotas.append(Quota("the cluster", most_jobs, jobs, tuple(partition.name for partition in partitions)))
    return tuple(quotas)
