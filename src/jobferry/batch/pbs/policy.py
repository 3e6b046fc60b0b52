"""What a queue allows: its limits, its caps on jobs, and who may use it."""

import re
from collections.abc import Callable

from msgspec import Struct

from jobferry.batch.pbs.syntax import Record
from jobferry.batch.tally import first, least
from jobferry.model.cluster import Limits, Resource


class User(Struct, frozen=True):
    name: str
    groups: tuple[str, ...]  # The primary one first.


def limits(queue: Record, server: Record) -> Limits:
    """A queue's own setting replaces the server's, even when it is looser."""

    def setting(read: Callable[[Record, str], int | None], key: str) -> int | None:
        return first(read(queue, f"resources_{key}"), read(server, f"resources_{key}"))

    max_walltime_s = setting(Record.seconds, "max.walltime")
    max_cputime_s = setting(Record.seconds, "max.cput")
    return Limits(
        max_walltime_s=max_walltime_s,
        default_walltime_s=least(setting(Record.seconds, "default.walltime"), max_walltime_s),
        max_cputime_s=setting(Record.seconds, "max.pcput"),
        max_total_cputime_s=max_cputime_s,
        default_cputime_s=least(setting(Record.seconds, "default.cput"), max_cputime_s),
        min_cputime_s=setting(Record.seconds, "min.cput"),
        max_cpus=least(setting(Record.number, "max.ncpus"), setting(Record.number, "max.procct")),
        min_cpus=setting(Record.number, "min.ncpus") or setting(Record.number, "min.procct"),
        max_nodes=setting(Record.number, "max.nodect"),
        min_nodes=setting(Record.number, "min.nodect"),
        max_gpus=setting(Record.number, "max.ngpus"),
        min_gpus=setting(Record.number, "min.ngpus"),
        max_memory_mb=setting(Record.megabytes, "max.mem"),
    )


def _entity_limit(record: Record, key: str, *entities: str) -> int | None:
    """From PBS Pro's [o:PBS_ALL=10],[u:PBS_GENERIC=2]: the limit of the first entity that has one."""
    listed = dict(re.findall(r"\[ *(\w:[^=\s]+) *= *(\d{1,18}) *\]", record.text(key)))
    return next((int(listed[entity]) for entity in entities if entity in listed), None)


def _cap(record: Record, old_key: str, new_key: str, user: User | None) -> int | None:
    entities = (f"u:{user.name}", "u:PBS_GENERIC") if user else ("o:PBS_ALL",)
    return least(record.number(old_key), _entity_limit(record, new_key, *entities))


def most_running(record: Record, user: User | None = None) -> int | None:
    """On a queue or the server; for one user, or for all together."""
    return _cap(record, "max_user_run" if user else "max_running", "max_run", user)


def most_submitted(record: Record, user: User | None = None) -> int | None:
    """As `most_running`, but of running and waiting jobs."""
    return _cap(record, "max_user_queuable" if user else "max_queuable", "max_queued", user)


def most_cpus(record: Record) -> int | None:
    return _cap(record, "resources_available.ncpus", "max_run_res.ncpus", None)


def own_caps(record: Record, user: User) -> dict[Resource, int]:
    """On what one user has running, in a queue or on the server."""
    caps: dict[Resource, int | None] = {
        "jobs": most_running(record, user),
        "cpus": _cap(record, "max_user_res.ncpus", "max_run_res.ncpus", user),
        "gpus": _cap(record, "max_user_res.ngpus", "max_run_res.ngpus", user),
    }
    return {resource: limit for resource, limit in caps.items() if limit is not None}


def authorised(queue: Record, server: Record, user: User, torque: bool) -> bool | None:
    if _admits(server, "user", (user.name,)) is False:
        return False
    by_name, by_group = _admits(queue, "user", (user.name,)), _admits(queue, "group", user.groups)
    verdicts = [verdict for verdict in (by_name, by_group) if verdict is not None]
    if queue.flag("acl_logic_or") and verdicts:
        return any(verdicts)
    # Torque looks at the job's group alone, which is the primary one unless the job names another.
    if torque and all(verdicts) and not queue.flag("acl_group_sloppy"):
        return None if _admits(queue, "group", user.groups[:1]) is False else True
    return all(verdicts)


def _admits(record: Record, kind: str, ours: tuple[str, ...]) -> bool | None:
    """None if the list is not in force. The first entry that matches decides; a bare + or - is the default."""
    if not record.flag(f"acl_{kind}_enable"):
        return None
    entries = record.names(f"acl_{kind}s")
    for entry in entries:
        if entry.lstrip("+-").partition("@")[0] in ours:
            return not entry.startswith("-")
    return "+" in entries
