"""Queues, from `bqueues -l`. Its figures count job slots, not jobs."""

import re

from msgspec import Struct

from jobferry.batch.answers import read_each, unreadable, whole_number
from jobferry.batch.lsf import syntax
from jobferry.batch.tally import least
from jobferry.model.cluster import Limits

_COMMAND = "bqueues -l"
_LIMIT_LINES = re.compile(r"^ *((?:[A-Z]+LIMIT *)+)\n(.*)", re.MULTILINE)
_MINUTES = re.compile(r"(?<![\d.])(\d{1,18}(?:\.\d{1,18})?) min(?: of \S+)?")
_TIME_LIMITS = ("CPULIMIT", "RUNLIMIT")
_SIZE_LIMITS = ("FILELIMIT", "DATALIMIT", "STACKLIMIT", "CORELIMIT", "MEMLIMIT", "SWAPLIMIT")


class LsfQueue(Struct, frozen=True):
    name: str
    default: bool
    status: str
    priority: int
    max_slots: int | None
    max_user_slots: int | None
    waiting_slots: int
    running_slots: int
    suspended_slots: int
    limits: Limits
    users: list[str]
    hosts: list[str]


def parse_queues(output: str, lenient: bool = False) -> list[LsfQueue]:
    opening, *parts = re.split(r"^QUEUE: +(\S+)", output, flags=re.MULTILINE)
    if opening.strip() and not parts:
        raise unreadable(_COMMAND, opening)
    return read_each(lambda named: _queue(*named), zip(parts[::2], parts[1::2], strict=True), lenient)


def _queue(name: str, text: str) -> LsfQueue:
    description, _, body = text.partition("PARAMETERS/STATISTICS")
    lines = re.search(r"^PRIO .*\n.*", body, re.MULTILINE)
    users, hosts = (re.search(rf"^{key}:(.*(?:\n +\S.*)*)", body, re.MULTILINE) for key in ("USERS", "HOSTS"))
    if not lines or not hosts:
        raise unreadable(_COMMAND, f"{name} has no figures or no hosts")
    [row] = syntax.table(_COMMAND, lines[0], "PRIO", "STATUS", "MAX", "JL/U", "PEND", "RUN", "SSUSP", "USUSP") or [{}]
    if not re.fullmatch(r"(Open|Closed):(Active|Inact\w*)", row.get("STATUS", "")):
        raise unreadable(_COMMAND, lines[0])
    figures = {key: whole_number(_COMMAND, row[key].strip()) for key in ("PRIO", "PEND", "RUN", "SSUSP", "USUSP")}
    max_slots, max_user_slots = (syntax.limit(_COMMAND, row[key]) for key in ("MAX", "JL/U"))
    return LsfQueue(
        name=name,
        default=re.search(r"This is (one of )?the default queue", description) is not None,
        status=row["STATUS"],
        priority=figures["PRIO"],
        max_slots=max_slots,
        max_user_slots=max_user_slots,
        waiting_slots=figures["PEND"],
        running_slots=figures["RUN"],
        suspended_slots=figures["SSUSP"] + figures["USUSP"],
        limits=_limits(body, least(max_slots, max_user_slots)),
        users=users[1].split() if users else ["all"],
        hosts=["all"] if hosts[1].split()[:2] == ["all", "hosts"] else hosts[1].split(),
    )


def _limits(body: str, most_slots: int | None) -> Limits:
    before, _, after = body.partition("MAXIMUM LIMITS:")
    # A queue without defaults prints its maxima under no heading.
    default_text, maximum_text = (before, after) if "DEFAULT LIMITS:" in before else ("", body)
    default, maximum = _limit_values(default_text), _limit_values(maximum_text)
    return Limits(
        max_walltime_s=maximum.get("RUNLIMIT"),
        default_walltime_s=default.get("RUNLIMIT", maximum.get("RUNLIMIT")),
        max_total_cputime_s=maximum.get("CPULIMIT"),
        default_cputime_s=default.get("CPULIMIT", maximum.get("CPULIMIT")),
        max_cpus=least(maximum.get("most tasks"), most_slots),
        min_cpus=maximum.get("fewest tasks"),
        max_memory_mb=maximum.get("MEMLIMIT"),
    )


def _limit_values(text: str) -> dict[str, int | None]:
    """In seconds and megabytes. The values do not line up with their headings, but keep their order."""
    found: dict[str, int | None] = {}
    for headings, values in _LIMIT_LINES.findall(text):
        names = headings.split()
        times = [name for name in names if name in _TIME_LIMITS]
        if len(minutes := _MINUTES.findall(values)) != len(times):
            raise unreadable(_COMMAND, f"{headings}\n{values}")
        found |= {name: round(float(amount) * 60) for name, amount in zip(times, minutes, strict=True)}
        rest = _MINUTES.sub("", values)
        sizes = (syntax.megabytes(size[0]) for size in syntax.SIZE.finditer(rest))
        found |= zip((name for name in names if name in _SIZE_LIMITS), sizes, strict=False)
        # The most alone, or the fewest, the default and the most.
        if {"PROCLIMIT", "TASKLIMIT"} & set(names) and (tasks := re.findall(r"\d{1,18}", rest)):
            found |= {"most tasks": int(tasks[-1]), "fewest tasks": int(tasks[0]) if len(tasks) > 1 else None}
    return found
