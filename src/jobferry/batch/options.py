"""What the batch systems' submit options have in common: directives, mail, and dividing a job."""

import math
import re
from collections.abc import Collection, Iterable, Iterator

from msgspec import structs

from jobferry.batch.base import Request
from jobferry.model.job import Resources, Wishes
from jobferry.model.script import Topic

Option = tuple[str, ...]
"""A flag, and its value if it has one."""


def directives_of(request: Request) -> list[str]:
    """With the job's figures filled in. A directive is left out if it names a figure that the job lacks."""
    resources = request.resources
    nodes = resources.fixed_nodes
    figures = {
        "cpus": resources.cpus,
        "tasks": resources.task_count,
        "nodes": nodes,
        "cpus_per_node": nodes and math.ceil(resources.task_count / nodes) * resources.cpus_per_task,
        "memory_mb": resources.memory_mb,
        "gpus": resources.gpus,
        "walltime_s": resources.walltime_s,
    }
    slot = re.compile(r"\{(" + "|".join(figures) + r")\}")
    return [
        slot.sub(lambda match: str(figures[match[1]]), directive)
        for directive in request.wishes.directives
        if all(figures[name] for name in slot.findall(directive))
    ]


def split_directive(directive: str) -> Option:
    """Read as in a script: `-R "span[hosts=1] order[ut]"` is a flag and one value."""
    flag, *value = directive.split(None, 1)
    return (flag, *(re.sub(r"""^(["'])((?:(?!\1).)*)\1$""", r"\2", text.strip()) for text in value))


def words(options: Iterable[Option]) -> Iterator[str]:
    return (word for option in options for word in option)


def spread(total: int, parts: int) -> list[int]:
    """As evenly as can be, the larger shares first."""
    return [len(range(part, total, parts)) for part in range(parts)]


def mail_flags(wishes: Wishes) -> set[str]:
    return {flag for notice in wishes.notices for flag in notice.flags}


def mail_addresses(wishes: Wishes) -> list[str]:
    return [address for notice in wishes.notices for address in notice.addresses]


def unsent_mail(system: str, wishes: Wishes, known_flags: Collection[str]) -> list[str]:
    notes = []
    if others := sorted(mail_flags(wishes) - set(known_flags)):
        notes.append(f"notify: {system} sends no mail for the flags {''.join(others)}")
    if len({notice.flags for notice in wishes.notices}) > 1:
        notes.append(f"notify: {system} mails every address at each of the events")
    return notes


def throttle(request: Request) -> str:
    """What follows an array's range."""
    limit = request.wishes.throttle
    return f"%{limit}" if limit and limit < request.count else ""


def undirected(request: Request) -> Resources:
    """Without the memory and GPUs that a script's directives ask for themselves."""
    resources, directed = request.resources, request.wishes.directed
    memory_mb = None if Topic.MEMORY in directed else resources.memory_mb
    return structs.replace(resources, memory_mb=memory_mb, gpus=0 if Topic.GPUS in directed else resources.gpus)
