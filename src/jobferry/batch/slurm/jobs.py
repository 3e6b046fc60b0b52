"""Jobs, from `squeue`: as one user needs them, or only as much as the whole site's counts need."""

import re
from functools import cache

from msgspec import Struct

from jobferry.batch.answers import unreadable
from jobferry.batch.slurm import syntax
from jobferry.model.cluster import BatchJob
from jobferry.model.units import DAY

# No job names: they are free text, and other people's. So are the account and the QOS without accounting, and they
# come late, where they cannot shift the figures.
COLUMNS = (
    *("Partition", "StateCompact", "NumCPUs", "TimeLimit", "TimeUsed", "UserName", "ArrayJobID", "StartTime"),
    *("NumNodes", "NumTasks", "tres-alloc", "tres-per-job", "tres-per-node", "tres-per-task"),
    *("Account", "QOS", "Reason"),
)
SITE_COMMAND = syntax.command("squeue", "-a", "-h", "-r", "-o", "%P|%t|%C|%l|%M")

_SITE_JOB = re.compile(r"([^|]+)\|([A-Z]+)\|(\d{1,18})\|([^|]*)\|([^|]*)")
_WAITING = frozenset({"PD", "RD", "RF", "RH", "RQ", "SE"})
_NOT_ITS_TURN = re.compile(
    r"JobHeld|Dependency|BeginTime|JobArrayTaskLimit|.*requeued.held|Assoc|QOS|Max\w+PerAccount|Partition|Invalid"
)
# The picture has these caps for the user, whose jobs get their turn under them.
_CAPPED = re.compile(r"QOSMax(Jobs|Cpu|GRES)PerUser|AssocMaxJobsLimit|AssocGrp(JobsLimit|CpuLimit|GRES$)")
# For any other reason, a start time says only when the job will be looked at again, or is left over from earlier.
_PLANNED = ("Priority", "Resources")
# Behind a job with no time limit, Slurm puts the start a year ahead.
_FURTHEST_START_S = 180 * DAY
# By release: gpu:a100:2, gres:gpu:a100:2, gres/gpu:a100:2 or gres/gpu:a100=2. The type and the count may be missing.
_GPUS = re.compile(r"(?:gres[:/])?gpu(?::[^:=]+?)??(?:[:=](\d{1,9}))?")


class OwnJob(Struct):
    job: BatchJob
    account: str
    qos: str


def listing_command(mark: str) -> list[str]:
    """Free text may hold line breaks, so a mark that no one can know ends each row."""
    layout = ",".join(f"{column}:|" for column in COLUMNS) + mark
    return syntax.command("squeue", "-a", "-h", "-r", "-S", "-p,i", "-O", layout, settings=("SLURM_TIME_FORMAT=%s",))


def parse_jobs(
    output: str, mark: str, user: str, now: int | None, counts_memory: bool
) -> tuple[list[BatchJob], list[OwnJob]]:
    """Where Slurm does not count memory, what it lists for a job keeps no other from starting."""
    jobs, mine = [], []
    seconds, size = cache(syntax.seconds), cache(_gpus_and_memory)
    for row in syntax.marked_rows(output, f"|{mark}", len(COLUMNS)):
        partitions, state, cpus, limit, elapsed, owner, number, start, *asked, account, qos, reason = row
        running = state not in _WAITING
        awaited = owner == user and not running
        gpus, memory_mb = size(*asked)
        job = BatchJob(
            queue=_counted_in(partitions),
            running=running,
            cpus=syntax.number(cpus) or 1,
            limit_s=seconds(limit),
            elapsed_s=seconds(elapsed) if running else None,
            mine=owner == user,
            held=not running and bool(_NOT_ITS_TURN.match(reason)) and not (awaited and _CAPPED.match(reason)),
            batch_id=number if awaited else None,
            starts_in_s=_starts_in(syntax.number(start), now) if awaited and reason in _PLANNED else None,
            gpus=gpus,
            memory_mb=memory_mb if counts_memory else 0,
        )
        jobs.append(job)
        if job.mine:
            mine.append(OwnJob(job, account, qos))
    return jobs, mine


def _gpus_and_memory(nodes: str, tasks: str, total: str, per_job: str, per_node: str, per_task: str) -> tuple[int, int]:
    """The total has GPUs only where accounting tracks them."""
    amounts = syntax.trackables(total)
    asked = (
        _gpus_in(each) * (syntax.number(times) or 1)
        for each, times in ((per_job, "1"), (per_node, nodes), (per_task, tasks))
    )
    return amounts.get("gres/gpu") or max(asked), amounts.get("mem", 0)


def _gpus_in(request: str) -> int:
    return sum(int(found[1] or 1) for found in map(_GPUS.fullmatch, request.split(",")) if found)


def _starts_in(start: int | None, now: int | None) -> int | None:
    """Both are by the cluster's clock. A start in the past is a plan that came to nothing."""
    return start - now if start and now and 0 < start - now < _FURTHEST_START_S else None


def _counted_in(partitions: str) -> str:
    """A job that waits in several is counted once. Slurm prints the list as typed, stray commas and all."""
    return partitions.lstrip(",").partition(",")[0]


def parse_site_jobs(output: str) -> list[BatchJob]:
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
