"""The bsub command for a request."""

import math
import re
import shlex
from collections.abc import Iterator

from msgspec import structs

from jobferry.batch import launching
from jobferry.batch.base import Access, Command, Request
from jobferry.batch.options import (
    Option,
    directives_of,
    mail_addresses,
    mail_flags,
    split_directive,
    throttle,
    undirected,
    words,
)
from jobferry.model.job import Resources
from jobferry.model.script import Topic

FIRST_INDEX = 1
MAIL_OPTIONS = {"b": "-B", "e": "-N"}
RUN_LIMIT_NOTE = "jobferry: LSF signalled the run limit"
KILL_NOTE = "jobferry: OpenLava signalled a kill"

_RESERVED = frozenset({"-J", "-o", "-oo", "-e", "-eo", "-r", "-rn", "-q", "-cwd"})
_FIRST_WITH_METHODS = (10, 1, 0, 9)  # It reads rusage[mem=4GB/host].
# Without this setting -M counts kilobytes, and rusage megabytes.
_FIND_UNITS = """\
case $(sed -n 's/^[ \t]*LSF_UNIT_FOR_LIMITS[ \t]*=[ \t"]*//p' "${LSF_ENVDIR:-/etc}/lsf.conf" | tail -n 1) in
    [Kk]*) limit_kb=1 usage_kb=1 ;;
    [Mm]*) limit_kb=1024 usage_kb=1024 ;;
    [Gg]*) limit_kb=1048576 usage_kb=1048576 ;;
    [Tt]*) limit_kb=1073741824 usage_kb=1073741824 ;;
    *) limit_kb=1 usage_kb=1024 ;;
esac 2>/dev/null"""


def submit_command(request: Request, folder: str, access: Access) -> Command:
    request = structs.replace(request, resources=undirected(request))
    array = request.count > 1
    index = "${LSB_JOBINDEX:?}" if array else str(FIRST_INDEX)
    script = launching.launcher(folder, index, _body(request), FIRST_INDEX, delivered=f'"lsf-{index}"')
    directives = [option for option in map(split_directive, directives_of(request)) if option[0] not in _RESERVED]
    # -R may be repeated, so it replaces only the sections that it has.
    given = {option[0] for option in directives} - {"-R"}
    given |= set(re.findall(r"span\[|rusage\[(?=[^]]*\bmem=)", " ".join(words(directives))))
    given |= {"-n", "span["} if Topic.SHAPE in request.wishes.directed else set()
    options = [option for option in _options(request, access) if _subject(option) not in given]
    arguments = [
        shlex.join(words([*options, *directives, *_fixed_options(request)])),
        *_memory_arguments(request, given),
    ]
    if request.delay_s and "-b" not in given:
        arguments.append(f"-b {launching.time_after(request.delay_s + 59, '%m:%d:%H:%M')}")
    steps = [_FIND_UNITS] if request.resources.memory_mb and not _takes_units(request) else []
    # Otherwise bsub waits for ever while the daemons are down, or the user has too many waiting jobs.
    steps.append("export LSB_NTRIES=1")
    return launching.submit_through(script, [*steps, f"exec bsub {' '.join(arguments)} <{launching.LAUNCHER}"])


def _subject(option: Option) -> str:
    return "span[" if option[0] == "-R" else option[0]


def _body(request: Request) -> str:
    """OpenLava 4.0 records no reason for stopping a job, so the signal has to tell. bkill begins with SIGINT."""
    kill_note = f"""echo {KILL_NOTE} >>"$jf_log"; """ if request.flavour == "openlava" else ""
    return f"""\
trap 'echo {RUN_LIMIT_NOTE} >>"$jf_log"; jf_stopped=140' USR2
trap '{kill_note}jf_stopped=130' INT
trap 'jf_stopped=143' TERM
unset LSB_NTRIES
"$@" >>"$jf_log" 2>&1
exit "${{jf_stopped:-$?}}\""""


def _fixed_options(request: Request) -> Iterator[Option]:
    array = request.count > 1
    yield "-q", request.queue
    yield "-J", request.handle.job_name + (f"[{FIRST_INDEX}-{request.count}]{throttle(request)}" if array else "")
    yield "-o", f"logs/lsf-{'%I' if array else FIRST_INDEX}"
    if request.flavour != "openlava":
        yield ("-rn",)


def _hosts(resources: Resources) -> int | None:
    """GPUs are counted for each host, so a job with GPUs is given hosts that share them evenly."""
    return resources.fixed_nodes or (math.gcd(resources.task_count, resources.gpus) if resources.gpus else None)


def _options(request: Request, access: Access) -> Iterator[Option]:
    resources, wishes = request.resources, request.wishes
    if hosts := _hosts(resources):
        each = math.ceil(resources.task_count / hosts) * resources.cpus_per_task
        yield "-n", str(hosts * each)
        if hosts * each > 1:
            yield "-R", "span[hosts=1]" if hosts == 1 else f"span[ptile={each}]"
    else:
        yield "-n", str(resources.cpus)
        if resources.cpus_per_task > 1:
            yield "-R", f"span[{'ptile' if request.flavour == 'openlava' else 'block'}={resources.cpus_per_task}]"
    if resources.gpus:
        model = f":gmodel={resources.gpu_type}" if resources.gpu_type else ""
        yield "-gpu", f"num={math.ceil(resources.gpus / (hosts or 1))}:j_exclusive=yes{model}"
    if resources.walltime_s:
        yield "-W", str(math.ceil(resources.walltime_s / 60))
    if resources.exclusive:
        yield ("-x",)
    if access.account:
        yield "-P", access.account
    if events := sorted(MAIL_OPTIONS[flag] for flag in mail_flags(wishes) if flag in MAIL_OPTIONS):
        yield from ((event,) for event in events)
        yield "-u", mail_addresses(wishes)[0]


def _takes_units(request: Request) -> bool:
    version = tuple(map(int, re.findall(r"\d{1,18}", request.version or "")))
    return request.flavour != "openlava" and version >= _FIRST_WITH_METHODS


def _memory_arguments(request: Request, given: set[str]) -> Iterator[str]:
    """As sh text: the unit is written where LSF reads one, and else found by _FIND_UNITS."""
    resources = request.resources
    if not resources.memory_mb:
        return
    hosts = _hosts(resources)
    limit_mb = math.ceil(resources.memory_mb / (hosts or 1))
    usage_mb = math.ceil(resources.memory_mb / (hosts or resources.cpus))
    if _takes_units(request):
        limit, usage = f"{limit_mb}MB", f"{usage_mb}MB/{'host' if hosts else 'task'}"
    else:
        limit = f"$((({limit_mb * 1024} + limit_kb - 1) / limit_kb))"
        usage = f"$((({usage_mb * 1024} + usage_kb - 1) / usage_kb))"
    if "-M" not in given:
        yield f"-M {limit}"
    if "rusage[" not in given:
        yield f'-R "rusage[mem={usage}]"'
