"""A placed job as xRSL: in the dialect that A-REX reads, or in the one that users write. No I/O."""

import math
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from jobferry.model.job import (
    DEFAULT_RERUNS,
    AnyOf,
    Attribute,
    Condition,
    Job,
    Output,
    Requirement,
    Resources,
    Source,
    conditions_in,
)
from jobferry.model.patterns import fixed_start
from jobferry.reading import values
from jobferry.sites.arc.launcher import LAUNCHER, REPORT, STDERR, STDOUT, stream_names

Environments = Sequence[Sequence[str]]

_PASSED_ON = ("ftpthreads", "jobreport", "credentialserver")
_READ_BY_SERVER = (*_PASSED_ON, "acl", "cache", "lifetime", "delegationid")
_ANONYMOUS_SCHEMES = ("http://", "ftp://")
_PROXY_ENVIRONMENT = "ENV/PROXY"
_MOST_ADDRESSES = 3
_UNREADABLE = re.compile(r"[\r\n]|\(\*")


class Upload(Struct, frozen=True):
    name: str
    size: int
    executable: bool = False


def server_xrsl(
    job: Job,
    resources: Resources,
    queue: str,
    environments: Environments,
    name: str,
    uploads: Sequence[Upload] = (),
    downloads: Sequence[tuple[str, str]] = (),
    delegation: str | None = None,
) -> str:
    """The job waits for `uploads` and for LAUNCHER, which is to be sent last. `downloads` are names with URLs."""
    runnable = {entry.name for entry in job.inputs if entry.executable or entry.name == job.command[0]}
    executables = [file.name for file in uploads if file.executable] + [n for n, _ in downloads if n in runnable]
    relations = [
        _relation("executable", "/bin/sh"),
        _relation("arguments", LAUNCHER),
        _relation("jobname", name),
        _relation("stdout", STDOUT),
        _relation("stderr", STDERR),
        _lists("inputfiles", [*({LAUNCHER: ""} | {file.name: str(file.size) for file in uploads}).items(), *downloads]),
        _relation("executables", *executables),
        _lists("outputfiles", _server_outputs(job)),
        # No environment: A-REX would copy it into its logs. The launcher sets the variables.
        _relation("countpernode", _slots_per_node(resources) if _divides(resources) else None),
        _relation("rerun", job.reruns),
        *_common(job, resources, queue, environments, ""),
        *_server_conditions(job),
        *_server_grid_attributes(job, delegation),
    ]
    return "&" + "".join(relations)


def user_xrsl(job: Job, resources: Resources, queue: str, environments: Environments) -> str:
    """What xRSL cannot say is left out, and a program on PATH is run through env."""
    program, *arguments = job.command if _is_file(job) else ("/usr/bin/env", *job.command)
    sources = [(e.name, f"rc:{e.location}" if e.source is Source.CATALOGUE else e.location) for e in job.inputs]
    streams = job.streams
    relations = [
        _relation("executable", program),
        _relation("arguments", *arguments),
        _relation("jobname", job.name),
        _relation("stdin", streams.stdin),
        _relation("stdout", streams.stdout),
        _relation("stderr", streams.stderr),
        _relation("join", "yes" if streams.joined and streams.stdout else None),
        _lists("inputfiles", sources),
        _relation("executables", *(entry.name for entry in job.inputs if entry.executable)),
        _lists("outputfiles", _outputs(_declared(job))),
        _lists("environment", job.environment),
        _relation("countpernode", _slots_per_node(resources)),
        _relation("rerun", None if job.reruns == DEFAULT_RERUNS else job.reruns),
        *_common(job, resources, queue, environments, " seconds"),
        *(_requirement(requirement) for requirement in job.requires if not _settled(requirement)),
        *(_grid_attribute(name, text) for name, text in job.grid_attributes if " " not in name),
    ]
    return "&" + "\n ".join(filter(None, relations)) + "\n"


def needs_delegation(job: Job, environments: Environments = (), downloads: Sequence[tuple[str, str]] = ()) -> bool:
    """Whether the site must act in the user's name. A-REX refuses a list of outputs without a delegation."""
    outputs = job.outputs or ()
    urls = [entry.location for entry in job.inputs if entry.source is Source.URL]
    urls += [url for _, url in downloads] + [output.url for output in outputs if output.url]
    return "delegationid" not in dict(job.grid_attributes) and (
        any(not url.lower().startswith(_ANONYMOUS_SCHEMES) for url in urls)
        or any(output.listing for output in outputs)
        or any(name == _PROXY_ENVIRONMENT for name, *_ in environments)
    )


def impossible(job: Job) -> list[str]:
    """A sentence for each reason why the job must not be sent through ARC."""
    names = [*(entry.name for entry in job.inputs), *(name for name, _ in _server_outputs(job))]
    reasons = {
        "ARC has no way to ask for GPUs": job.resources.gpus,
        "ARC runs each job in a new folder, so it cannot honour chdir": job.chdir,
        "ARC cannot read a file name that holds a line break or (*": any(map(_UNREADABLE.search, names)),
    }
    return [reason for reason, holds in reasons.items() if holds]


def unhonoured(job: Job) -> list[str]:
    """A sentence for each wish that the job would run without."""
    addresses = sum(len(notice.addresses) for notice in job.wishes.notices)
    wishes = {
        "directives: ARC passes none to its batch system": job.wishes.directives,
        "lifetime: ARC 6.17 keeps results for the site's usual time instead": "lifetime" in dict(job.grid_attributes),
        "nodes: ARC needs the same number of CPUs on each": not _divides(job.resources),
        f"notify: ARC writes to the first {_MOST_ADDRESSES} addresses only": addresses > _MOST_ADDRESSES,
    }
    ignored = dict.fromkeys(name for name, _ in job.grid_attributes if name not in _READ_BY_SERVER)
    return [wish for wish, holds in wishes.items() if holds] + [f"{name}: it does not reach ARC" for name in ignored]


def _quoted(value: object) -> str:
    # ARC 6 looks for comments even inside quotes.
    return '"' + str(value).replace('"', '""').replace("(*", '(" # "*') + '"'


def _relation(name: str, *given: object, operator: str = "=") -> str:
    """Empty where there is nothing to say."""
    written = [_quoted(value) for value in given if value is not None]
    return f"({name}{operator}{' '.join(written)})" if written else ""


def _lists(name: str, rows: Iterable[Sequence[object]]) -> str:
    written = " ".join(f"({' '.join(map(_quoted, row))})" for row in rows)
    return f"({name}={written})" if written else ""


def _common(job: Job, resources: Resources, queue: str, environments: Environments, unit: str) -> Iterator[str]:
    """A bare duration is seconds to the server, but minutes in a user's file."""
    wishes = job.wishes
    for name, seconds in (("walltime", resources.walltime_s), ("cputime", resources.cputime_s)):
        yield _relation(name, f"{seconds}{unit}" if seconds else None)
    yield _relation("memory", math.ceil(resources.memory_mb / resources.cpus) if resources.memory_mb else None)
    yield _relation("count", resources.cpus if resources.cpus > 1 or resources.tasks or resources.nodes else None)
    yield _relation("exclusiveexecution", "yes" if resources.exclusive else None)
    yield _relation("priority", wishes.priority)
    if wishes.start_at:
        yield _relation("starttime", f"{datetime.fromtimestamp(math.ceil(wishes.start_at), UTC):%Y-%m-%dT%H:%M:%SZ}")
    yield _relation("notify", *(" ".join([notice.flags, *notice.addresses]) for notice in wishes.notices))
    yield _relation("gmlog", job.log_folder)
    yield _relation("dryrun", "yes" if job.dry_run else None)
    yield _relation("queue", queue)
    yield from (_relation("runtimeenvironment", *environment) for environment in environments)


def _slots_per_node(resources: Resources) -> int | None:
    """ARC counts CPUs as slots, which may land anywhere unless it is told to keep a task's together."""
    if resources.nodes:
        return math.ceil(resources.cpus / resources.nodes)
    return resources.cpus_per_task if resources.cpus_per_task > 1 else None


def _divides(resources: Resources) -> bool:
    return resources.cpus % (_slots_per_node(resources) or 1) == 0


def _declared(job: Job) -> tuple[Output, ...]:
    return (Output("."),) if job.outputs is None else job.outputs


def _outputs(outputs: Iterable[Output]) -> list[tuple[str, str]]:
    """ARC knows no patterns, so it keeps the folder that holds every match."""
    rows = []
    for output in outputs:
        name = fixed_start(output.name) if output.pattern else output.name
        if output.listing:
            name = f"@{name}"
        elif name.startswith("@"):
            name = f"./{name}"
        rows.append(("/" if name == "." else name, output.url or ""))
    return list(dict.fromkeys(rows))


def _server_outputs(job: Job) -> list[tuple[str, str]]:
    """A-REX deletes all else when the job ends."""
    own = (Output(name) for name in (REPORT, STDOUT, STDERR, *stream_names(job)))
    rows = _outputs((*_declared(job), *own))
    # It takes any name that starts with @ for a list, so such a file is kept only along with everything.
    return list(dict.fromkeys(("/", "") if name.startswith("./@") and not url else (name, url) for name, url in rows))


def _server_conditions(job: Job) -> Iterator[str]:
    """The broker has tested them all. These are the ones that A-REX hands on, and it takes any operator for =."""
    conditions = [requirement for requirement in job.requires if isinstance(requirement, Condition)]
    disk = [int(c.value) for c in conditions if c.attribute is Attribute.DISK and c.operator in ("=", ">=", ">")]
    yield _relation("disk", max(disk, default=None))
    for condition in conditions:
        if condition.attribute in (Attribute.OPSYS, Attribute.MIDDLEWARE) or (
            condition.attribute in (Attribute.ARCHITECTURE, Attribute.NODE_ACCESS) and condition.operator == "="
        ):
            yield _requirement(condition)


def _server_grid_attributes(job: Job, delegation: str | None) -> Iterator[str]:
    given = dict(job.grid_attributes)
    yield from (_grid_attribute(name, given[name]) for name in _PASSED_ON if name in given)
    # As on every other cluster, a URL is downloaded afresh unless the job asks for the cache.
    yield _relation("cache", given.get("cache", "no"))
    if "lifetime" in given:
        seconds = values.duration(given["lifetime"].replace('"', ""))
        # A-REX 6.17 stores only the lowest byte, as a character. As a digit, it would wipe the results at once.
        yield _relation("lifetime", seconds + 10 if bytes([seconds % 256]).isdigit() else seconds)
    if "acl" in given:
        policy = given["acl"][1:-1].strip()
        wrapped = f"<acl><Type>GACL</Type><Content>{policy}</Content></acl>"
        yield _relation("acl", wrapped if policy.startswith("<gacl") else policy)
    yield _relation("delegationid", delegation or given.get("delegationid", "").strip('"') or None)


def _grid_attribute(name: str, text: str) -> str:
    """The text is the user's values, each put in quotes with none inside it doubled."""
    if re.fullmatch(r'(?:[ ()]|"[^"]*"(?!"))+', text) and "(*" not in text:
        return f"({name}={text})"
    return _relation(name, text.removeprefix('"').removesuffix('"'))


def _requirement(requirement: Requirement) -> str:
    if isinstance(requirement, AnyOf):
        return "(|" + "".join(f"(&{''.join(map(_requirement, option))})" for option in requirement.options) + ")"
    return _relation(requirement.attribute, requirement.value, operator=requirement.operator)


def _settled(requirement: Requirement) -> bool:
    """Whether the choice of a target has replaced it."""
    chosen = (Attribute.QUEUE, Attribute.ENVIRONMENT, Attribute.CLUSTER_NAME)
    return any(condition.attribute in chosen for condition in conditions_in((requirement,)))


def _is_file(job: Job) -> bool:
    """xRSL takes any relative program for a file to upload."""
    program = posixpath.normpath(job.command[0])
    return program.startswith("/") or any(entry.name == program for entry in job.inputs)
