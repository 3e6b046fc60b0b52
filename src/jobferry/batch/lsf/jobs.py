"""Jobs, from two listings.

The wide one has whole names and start times, but a job's name is printed there with its line breaks, so it can pose
as further jobs. The narrow one cuts names too short for that, and so it alone says which jobs there are.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache, lru_cache, partial

from msgspec import Struct

from jobferry.batch.answers import unreadable
from jobferry.model.cluster import BatchJob

CLOCK_FORMAT = "%Y/%m/%d-%H:%M:%S"
_QUEUE_WIDTH = 10
_STATE_COLUMN = 16
_RUNNING = frozenset({"RUN", "UNKWN"})
_FINISHED = frozenset({"DONE", "EXIT", "ZOMBI"})
_ROW = re.compile(r"^(\d+) +(\S+) +([A-Z]{3,5}) +(\S+) +\S+(?: +(\S+)(.*))?", re.MULTILINE)
_RUNNING_ROW = re.compile(_ROW.pattern.replace("[A-Z]{3,5}", "|".join(sorted(_RUNNING))), re.MULTILINE)
_ROW_END = re.compile(r":\d\d(?<= [^\W\d]{3} [ \d]\d \d\d:\d\d)")  # A search is quick to find a colon.
_START = re.compile(r" (?:\d{4}/)?(\d\d/\d\d-\d\d:\d\d:\d\d) +- *(?:\d+ *)?$")


class _Detail(Struct, frozen=True, gc=False):
    user: str
    queue: str
    cpus: int
    elapsed_s: int | None


def parse_jobs(narrow: str, wide: str, clock: str, limits_s: Mapping[str, int | None], user: str) -> list[BatchJob]:
    """`limits_s` has every queue, with its default run limit. A waiting job's size is not listed, so it is 1."""
    queues: dict[str, list[str]] = {}
    for name in sorted(limits_s, key=len):
        queues.setdefault(name[:_QUEUE_WIDTH], []).append(name)
    # Of a waiting job, the wide listing adds only the whole names of its user and its queue.
    names_matter = bool(user) or any(len(name) >= _QUEUE_WIDTH for name in queues)
    details = _parse_details(wide, clock, _ROW if names_matter else _RUNNING_ROW)

    def job(job_id: str, owner: str, state: str, listed_in: str) -> BatchJob:
        running, candidates = state in _RUNNING, queues.get(listed_in, [listed_in])
        members = details.get((job_id, running, listed_in[:_QUEUE_WIDTH]))
        detail = members.pop() if members else _Detail(owner, listed_in, 1, None)
        queue = detail.queue if detail.queue in candidates else candidates[0]
        held, mine = not running and state != "PEND", detail.user == user
        own_id = job_id if mine and not running else None
        return BatchJob(queue, running, detail.cpus, limits_s.get(queue), detail.elapsed_s, mine, held, own_id)

    anyones = cache(partial(job, "", "-"))
    return [
        job(*row.group(1, 2, 3, 4)) if names_matter or state in _RUNNING else anyones(state, row[4])
        for row in _narrow_rows(narrow)
        if (state := row[3]) not in _FINISHED
    ]


def _narrow_rows(output: str) -> Iterator[re.Match[str]]:
    """Indented lines list further hosts. A row that a job's name broke goes on until its date."""
    broken = False
    for line in _body(output).split("\n"):
        if (row := _ROW.match(line)) and row.start(3) >= _STATE_COLUMN:
            yield row
            broken = not _ROW_END.search(line)
        elif broken:
            broken = not _ROW_END.search(line)
        elif line and not line.startswith(" "):
            raise unreadable("bjobs", line)


def _body(output: str) -> str:
    heading, _, body = output.lstrip().partition("\n")
    if heading and heading.split()[:4] != ["JOBID", "USER", "STAT", "QUEUE"]:
        raise unreadable("bjobs", heading)
    return body


def _parse_details(wide: str, clock: str, rows: re.Pattern[str]) -> dict[tuple[str, bool, str], list[_Detail]]:
    """By id, whether it runs, and the queue as the narrow listing has it. Members of an array share their id."""
    try:
        now = datetime.strptime(clock.strip(), CLOCK_FORMAT)
    except ValueError:
        raise unreadable("date", clock) from None
    details: dict[tuple[str, bool, str], list[_Detail]] = {}
    for row in rows.finditer(_body(wide)):
        job_id, user, state, queue, hosts, rest = row.groups("")
        if state not in _FINISHED:
            running = state in _RUNNING
            start = _START.search(rest) if running else None
            detail = _Detail(user, queue, _slots(hosts) if running else 1, _since(start[1], now) if start else None)
            details.setdefault((job_id, running, queue[:_QUEUE_WIDTH]), []).append(detail)
    return details


def _slots(hosts: str) -> int:
    """Of a list such as wn01:wn01 or 4*wn01:2*wn02."""
    return sum(int(count[1]) if (count := re.match(r"(\d{1,6})\*", host)) else 1 for host in hosts.split(":"))


@lru_cache(maxsize=4096)
def _since(start: str, now: datetime) -> int | None:
    """LSF prints no year, unless LSB_DISPLAY_YEAR is set."""
    month, *rest = map(int, re.findall(r"\d+", start))
    day, hour, minute, second = rest
    try:
        began = datetime(now.year - (month > now.month), month, day, hour, minute, second)
    except ValueError:
        return None
    return max(0, int((now - began).total_seconds()))
