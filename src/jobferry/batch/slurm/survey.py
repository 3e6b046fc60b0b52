"""The picture of a Slurm cluster: one user's in one round trip, or the whole site's."""

import re

from jobferry.batch.answers import outputs, read_each, unreadable
from jobferry.batch.base import Access, Result, Shell
from jobferry.batch.doubting import DoubtingShell
from jobferry.batch.slurm import accounts, syntax
from jobferry.batch.slurm.accounts import Policy
from jobferry.batch.slurm.jobs import SITE_COMMAND, OwnJob, listing_command, parse_jobs, parse_site_jobs
from jobferry.batch.slurm.nodes import parse_nodes
from jobferry.batch.slurm.partitions import Partition, User
from jobferry.batch.tally import Tally, free_under, least, own_cap
from jobferry.model.cluster import BatchJob, Cap, Cluster, Node, Queue, Quota, Resource
from jobferry.model.tokens import new_token

# Accounting's limits on what one user has running. A QOS has those for each user, and an association the group's.
_CAPS: dict[str, Resource] = {
    "running": "jobs",
    "user cpu": "cpus",
    "user gres/gpu": "gpus",
    "group running": "jobs",
    "group cpu": "cpus",
    "group gres/gpu": "gpus",
}

_LAYOUT_COMMANDS = (
    syntax.command("scontrol", "show", "config"),
    syntax.command("scontrol", "-a", "-o", "show", "partition"),
    syntax.command("scontrol", "-a", "-o", "-d", "show", "node"),
)
SITE_COMMANDS = (*_LAYOUT_COMMANDS, SITE_COMMAND)
_IN_USE = re.compile(r" CPUAlloc=[1-9]")


def survey(shell: Shell, access: Access) -> Cluster:
    return _survey_site(shell, access) if access.whole_site else _survey_for_user(shell, access)


def _survey_for_user(shell: Shell, access: Access) -> Cluster:
    mark = new_token()
    # Accounting comes last, so that a silent daemon costs only its own answers.
    results = shell.run_all(
        [["id", "-un"], ["id", "-Gn"], *_LAYOUT_COMMANDS, listing_command(mark), ["date", "+%s"], *accounts.COMMANDS]
    )
    name, groups, settings, partition_list, node_list, job_list, clock, *accounting = results
    config = _parse_config(settings.output())
    user = _user(name.stdout.strip(), groups.stdout.split(), config, accounting, access)
    partitions = _partitions(partition_list.output(), user, access)
    now, counts_memory = syntax.number(clock.stdout.strip()), "MEMORY" in config.get("SelectTypeParameters", "").upper()
    jobs, mine = parse_jobs(job_list.output(), mark, user.name, now, counts_memory)
    # PrivateData=nodes makes the node list fail; the partitions' own totals still serve.
    return _cluster(access, config, partitions, node_list.stdout, jobs, mine)


def _survey_site(shell: Shell, access: Access) -> Cluster:
    doubting = DoubtingShell(shell, "squeue", _IN_USE, "; with PrivateData=jobs, make this user a Slurm operator")
    settings, partition_list, node_list, job_list = outputs(doubting, SITE_COMMANDS)
    config = _parse_config(settings)
    if "SLURM_VERSION" not in config:
        raise unreadable("scontrol show config", settings)
    jobs = parse_site_jobs(job_list)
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
    mine: list[OwnJob] | None,
) -> Cluster:
    """`mine` is None when no one in particular asks."""
    nodes, members = parse_nodes(node_list, access.lenient)
    by_name = {node.name: node for node in nodes}
    tally = Tally(jobs)
    caps = () if mine is None else _caps(partitions, mine)

    def read(partition: Partition) -> Queue:
        own_nodes = [by_name[name] for name in members.get(partition.name, ())]
        # Before 23.02, cloud nodes that are powered down are counted but not listed.
        unlisted = not own_nodes and (not nodes or syntax.number(partition.fields.get("TotalNodes")))
        return _queue(partition, None if unlisted else own_nodes, tally, caps, mine is not None)

    return Cluster(
        name=access.name,
        system="slurm",
        version=config.get("SLURM_VERSION"),
        queues=tuple(read_each(read, partitions, access.lenient)),
        nodes=tuple(nodes),
        jobs=tuple(jobs),
        quotas=_quotas(partitions, mine, syntax.number(config.get("MaxJobCount")), len(jobs)),
        max_array=_largest_array(config),
        caps=caps,
    )


def _largest_array(config: dict[str, str]) -> int | None:
    """One setting caps the index, and the other the number of members."""
    members = re.search(r"max_array_tasks=(\d+)", config.get("SchedulerParameters", ""), re.IGNORECASE)
    return least(syntax.number(config.get("MaxArraySize")), syntax.number(members[1] if members else None))


def _counted_by(policy: Policy, mine: list[OwnJob], partitions: list[Partition]) -> list[BatchJob]:
    if policy.scope == "account":
        return [entry.job for entry in mine if entry.account == policy.name]
    attached = {partition.name for partition in partitions if partition.own_qos is policy}
    return [entry.job for entry in mine if entry.qos == policy.name or entry.job.queue in attached]


def _sharing(partitions: list[Partition], limit: str) -> list[tuple[Policy, tuple[str, ...]]]:
    """Each policy that sets the limit, with the partitions where it is the one that applies."""
    sharing: dict[int, tuple[Policy, list[str]]] = {}
    for partition in partitions:
        if policy := partition.policy_for(limit):
            sharing.setdefault(id(policy), (policy, []))[1].append(partition.name)
    return [(policy, tuple(queues)) for policy, queues in sharing.values()]


def _caps(partitions: list[Partition], mine: list[OwnJob]) -> tuple[Cap, ...]:
    return tuple(
        own_cap(resource, policy.limits[limit], _counted_by(policy, mine, partitions), queues)
        for limit, resource in _CAPS.items()
        for policy, queues in _sharing(partitions, limit)
    )


def _queue(
    partition: Partition, nodes: list[Node] | None, tally: Tally, caps: tuple[Cap, ...], for_user: bool
) -> Queue:
    free_cpus = None if nodes is None else free_under(caps, partition.name, sum(node.free_cpus for node in nodes))
    if (state := partition.fields.get("State")) is None:
        raise unreadable("scontrol show partition", f"{partition.name} has no state")
    needs_reservation = partition.fields.get("ReqResv") == "YES"
    return Queue(
        name=partition.name,
        closed=state.lower() if state != "UP" else "for reservations only" if needs_reservation else None,
        authorised=partition.authorised() if for_user else None,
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
    partitions: list[Partition], mine: list[OwnJob] | None, most_jobs: int | None, jobs: int
) -> tuple[Quota, ...]:
    quotas = [
        Quota(
            f"{policy.scope} {policy.name}",
            policy.limits["submitted"],
            len(_counted_by(policy, mine or [], partitions)),
            queues,
        )
        for policy, queues in _sharing(partitions if mine is not None else [], "submitted")
    ]
    if most_jobs:
        quotas.append(Quota("the cluster", most_jobs, jobs, tuple(partition.name for partition in partitions)))
    return tuple(quotas)
