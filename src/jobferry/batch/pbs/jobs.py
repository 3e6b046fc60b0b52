"""Counting and listing jobs.

Counts never come from `qstat -f`: it prints users' variables with their line breaks, so a job can pose as several.
"""

import re
from collections import Counter
from contextlib import suppress

from msgspec import Struct, field

from jobferry.batch.answers import count_or_none, unreadable
from jobferry.batch.pbs.syntax import Record, records
from jobferry.model.cluster import BatchJob, bare_id
from jobferry.model.errors import ClusterError

_RUNNING = frozenset("RESU")
_WAITING = frozenset("QHWT")
_CPU_KEYS = ("Resource_List.ncpus", "Resource_List.procs")
_ROW = re.compile(r"(\d\S*) .* ([A-Z]) +(\S+) *")
_HEADING = re.compile(r"Job [Ii][Dd] .*|[- ]*")


class Listed(Struct, frozen=True):
    """What waits, by queue: jobs and members of arrays, and the arrays themselves."""

    jobs: Counter[str] = field(default_factory=Counter)
    arrays: Counter[str] = field(default_factory=Counter)


def parse_table(output: str) -> Listed:
    """From `qstat -t` on OpenPBS and PBS Pro, whose job names hold no white space."""
    listed = Listed()
    for line in output.splitlines():
        if row := _ROW.fullmatch(line):
            if row[2] in _WAITING:
                (listed.arrays if "[]" in row[1] else listed.jobs)[row[3]] += 1
        elif not _HEADING.fullmatch(line):
            raise unreadable("qstat -t", line)
    return listed


def count_jobs(queue: Record, listed: Listed) -> tuple[int, int]:
    """Running and waiting. `total_jobs` would include finished jobs."""
    written = queue.required("state_count")
    states = {state: max(0, int(count)) for state, count in re.findall(r"\b(\w++):(-?\d{1,18})\b", written)}
    try:
        running = states["Running"] + states["Exiting"]
        waiting = states["Queued"] + states["Held"] + states["Waiting"] + states["Transit"]
    except KeyError:
        raise unreadable(queue.command, f"state_count = {written}") from None
    # The server counts a waiting array as one job, and the table may show only the caller's jobs.
    return running, max(listed.jobs[queue.name], waiting - listed.arrays[queue.name])


def parse_jobs(output: str, user: str) -> list[BatchJob]:
    """From `qstat -f -t`. One bad record does not hide the others."""
    jobs = []
    for record in records("qstat -f", output, "Job Id: "):
        if record.text("job_state") in _RUNNING | _WAITING and "[]" not in record.name:
            with suppress(ClusterError):
                jobs.append(_job(record, user))
    return jobs


def _job(record: Record, user: str) -> BatchJob:
    state = record.text("job_state")
    running = state in _RUNNING
    mine = record.text("Job_Owner").partition("@")[0] == user
    nodes = record.text("Resource_List.nodes")
    cpus = max(_total_in(nodes, "ppn", 1), *(record.number(key) or 1 for key in _CPU_KEYS))
    return BatchJob(
        queue=record.required("queue"),
        running=running,
        cpus=cpus,
        limit_s=record.seconds("Resource_List.walltime"),
        elapsed_s=record.seconds("resources_used.walltime") or 0 if running else None,
        mine=mine,
        held=state in "HW",
        batch_id=bare_id(record.name) if mine and not running else None,
        gpus=record.number("Resource_List.ngpus") or _total_in(nodes, "gpus", 0),
        memory_mb=record.megabytes("Resource_List.mem") or cpus * (record.megabytes("Resource_List.pmem") or 0),
    )


def _total_in(nodes: str, key: str, default: int) -> int:
    """Of a request such as 2:ppn=8:gpus=1+wn01:ppn=4."""
    total = 0
    for part in filter(None, nodes.split("+")):
        count, each = part.partition(":")[0], re.search(rf":{key}=(\d{{1,18}})", part)
        total += (count_or_none(count) or 1) * (int(each[1]) if each else default)
    return total
