"""The qsub command for a request. Torque and the PBS Pro family differ in arrays and in asking for nodes."""

import math
import re
import shlex
from collections import Counter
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
    spread,
    throttle,
    undirected,
    words,
)
from jobferry.model.job import NEUTRAL_PRIORITY, Resources, Wishes
from jobferry.model.script import Topic

MAIL_POINTS = {"b": "b", "e": "ae", "c": "a"}
KILL_NOTE = "jobferry: PBS signalled a kill"
_PRIORITY_STEP = 20  # PBS's run from -1024 to 1023.
_RESERVED = frozenset({"-N", "-o", "-e", "-j", "-k", "-r", "-S", "-J", "-t", "-q"})
# PBS refuses a mixture of ways to ask for these, so they are replaced together.
SIZING = frozenset({"select", "place", "nodes", "procs", "ncpus", "mpiprocs", "ngpus", "gpus", "mem", "pmem"})
_ONLY_PRO, _ONLY_TORQUE = frozenset({"select", "place", "ngpus"}), frozenset({"procs", "gpus"})
_SHAPES = frozenset({"select", "nodes", "ncpus", "procs", "mppwidth"})
# PBS replaces the log with what the job script printed, so the script prints it, unless PBS writes there directly.
_BODY = f"""\
trap 'echo {KILL_NOTE} >>"$jf_log"; jf_stopped=143' TERM
"$@" >>"$jf_log" 2>&1
set -- $?
[ "$jf_log" -ef /dev/stdout ] || cat "$jf_log"
exit "${{jf_stopped:-$1}}\""""


def submit_command(request: Request, folder: str, access: Access) -> Command:
    request = _in_own_dialect(request)
    torque, array = request.flavour == "torque", request.count > 1
    index = "${PBS_ARRAYID:?}" if torque else "${PBS_ARRAY_INDEX:?}"
    delivered = f'"pbs-{index}"' if array else "pbs"
    script = launching.launcher(folder, index if array else "0", _BODY, delivered=delivered)
    directives = [option for option in map(_option, directives_of(request)) if option[0] not in _RESERVED]
    given = {option[0] for option in directives}
    options = [
        *(option for option in _general_options(request, access) if option[0] not in given),
        *(("-l", f"{name}={value}") for name, value in _resource_list(request, access, directives).items()),
        *directives,
        *_fixed_options(request),
    ]
    delayed = request.delay_s and "-a" not in given
    start = f" -a {launching.time_after(request.delay_s, '%Y%m%d%H%M.%S')}" if delayed else ""
    return launching.submit_through(script, [f"exec qsub {shlex.join(words(options))}{start} {launching.LAUNCHER}"])


def _in_own_dialect(request: Request) -> Request:
    """A script that states its size in the other family's words gets jobferry's request for the same totals."""
    wishes, foreign = request.wishes, _ONLY_PRO if request.flavour == "torque" else _ONLY_TORQUE
    named = {directive: re.match(r"(?:-l (\w+)=)?", directive) for directive in wishes.directives}
    names = {directive: found and found[1] for directive, found in named.items()}
    if Topic.SHAPE not in wishes.directed or foreign.isdisjoint(names.values()):
        return request
    kept = tuple(directive for directive, name in names.items() if name not in SIZING)
    return structs.replace(request, wishes=structs.replace(wishes, directives=kept, directed=()))


def _option(directive: str) -> Option:
    """Every flag is one letter, so its value may follow it directly."""
    return split_directive(f"{directive[:2]} {directive[2:]}")


def _fixed_options(request: Request) -> Iterator[Option]:
    torque, array, name = request.flavour == "torque", request.count > 1, request.handle.job_name
    yield "-q", request.queue
    yield "-N", name if name[0].isalpha() else f"j{name}"  # Torque's manual demands a letter first.
    yield "-S", "/bin/sh"
    yield "-j", "oe"
    # Torque adds -INDEX by itself.
    yield "-o", "logs/pbs-^array_index^" if array and not torque else "logs/pbs"
    # OpenPBS 23.06 refuses an array that cannot be rerun. A member that is rerun finds its ticket taken.
    if torque or not array:
        yield "-r", "n"
    if array:
        yield "-t" if torque else "-J", f"0-{request.count - 1}{throttle(request)}"


def _general_options(request: Request, access: Access) -> Iterator[Option]:
    wishes = request.wishes
    if access.account:
        yield "-A", access.account
    if wishes.priority not in (None, NEUTRAL_PRIORITY):
        yield "-p", str(((wishes.priority or 0) - NEUTRAL_PRIORITY) * _PRIORITY_STEP)
    if request.resources.exclusive and request.flavour == "torque":
        yield ("-n",)
    yield from _mail_options(wishes)


def _mail_options(wishes: Wishes) -> Iterator[Option]:
    points = {point for flag in mail_flags(wishes) for point in MAIL_POINTS.get(flag, "")}
    yield "-m", "".join(sorted(points)) or "n"
    if points:
        yield "-M", ",".join(mail_addresses(wishes))


def _resource_list(request: Request, access: Access, directives: list[Option]) -> dict[str, str]:
    """Without what the directives set. PBS refuses two ways of asking for CPUs, so any one replaces ours."""
    resources = undirected(request)
    lists = ",".join(words(option[1:] for option in directives if option[0] == "-l"))
    directed = set(re.findall(r"(?:^|,) *(\w+)=", lists))
    shaped = directed & _SHAPES or Topic.SHAPE in request.wishes.directed
    if request.flavour == "torque":
        ours = {} if shaped else _torque_shape(resources)
        if resources.memory_mb and "pmem" not in directed:
            ours["mem"] = f"{resources.memory_mb}mb"
        if access.qos:
            ours["qos"] = access.qos
    elif "select" in directed or not (shaped or directed & {"mem", "ngpus"}):
        ours = {} if shaped else _pro_shape(resources)
    else:
        # Without select, these count for the whole job. With it, PBS refuses them.
        ours = {} if shaped else _without_select(resources)
        ours |= {"mem": f"{resources.memory_mb}mb"} if resources.memory_mb else {}
        ours |= {"ngpus": str(resources.gpus)} if resources.gpus and "nodes" not in {*directed, *ours} else {}
    if resources.walltime_s:
        minutes, seconds = divmod(resources.walltime_s, 60)
        ours["walltime"] = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return {name: value for name, value in ours.items() if name not in directed}


def _chunks(resources: Resources) -> Counter[tuple[int, int]]:
    """How many pieces there are with so many tasks and GPUs. Each lies on one node."""
    number = resources.fixed_nodes or resources.task_count
    return Counter(zip(spread(resources.task_count, number), spread(resources.gpus, number), strict=True))


def _without_select(resources: Resources) -> dict[str, str]:
    if resources.fixed_nodes == 1:
        return {"ncpus": str(resources.cpus)}
    return {"nodes": _node_list(resources, "ngpus")}


def _pro_shape(resources: Resources) -> dict[str, str]:
    chunks = _chunks(resources)
    memory_mb = math.ceil((resources.memory_mb or 0) / chunks.total())
    select = "+".join(
        f"{count}:ncpus={tasks * resources.cpus_per_task}"
        + (f":mpiprocs={tasks}" if resources.task_count > 1 else "")
        + (f":mem={memory_mb}mb" if memory_mb else "")
        + (f":ngpus={gpus}" if gpus else "")
        for (tasks, gpus), count in chunks.items()
    )
    place = [] if chunks.total() == 1 else ["scatter" if resources.fixed_nodes else "free"]
    # A host may be divided into vnodes, and `excl` would take only those that the job needs.
    place += ["exclhost"] if resources.exclusive else []
    return {"select": select} | ({"place": ":".join(place)} if place else {})


def _torque_shape(resources: Resources) -> dict[str, str]:
    if not resources.fixed_nodes and resources.cpus_per_task == 1 and not resources.gpus:
        return {"procs": str(resources.cpus)}
    return {"nodes": _node_list(resources, "gpus")}


def _node_list(resources: Resources, gpus_name: str) -> str:
    return "+".join(
        f"{count}:ppn={tasks * resources.cpus_per_task}" + (f":{gpus_name}={gpus}" if gpus else "")
        for (tasks, gpus), count in _chunks(resources).items()
    )
