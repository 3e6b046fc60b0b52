"""What each xRSL attribute means. A reader sets one relation on a draft, or raises ValueError."""

import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from jobferry.describe import names
from jobferry.describe.draft import Draft
from jobferry.describe.xrsl.syntax import Relation, Value
from jobferry.model.job import CLOCK_BENCHMARK, Attribute, Condition, Input, Notice, Output, Reference
from jobferry.reading import values

GRIDTIME_CLOCK_MHZ = 2800
HIGHEST_PRIORITY = 100
MOST_ADDRESSES = 3


class Context(Struct):
    draft: Draft
    base: Path
    origin: Callable[[int], str]
    program: str | None = None
    arguments: tuple[str, ...] = ()
    executables: tuple[str, ...] = ()


Reader = Callable[[Context, Relation], None]


def _strings(listed: list[Value]) -> list[str]:
    if list in map(type, listed):
        raise ValueError("takes plain values, not lists in parentheses")
    return listed  # type: ignore[return-value]


def _one(relation: Relation) -> str:
    if len(strings := _strings(relation.values)) != 1:
        raise ValueError("takes one value; put text with spaces in quotes" if strings else "has no value")
    return strings[0]


def _lists(relation: Relation, shape: str, shortest: int, longest: int) -> list[list[str]]:
    for value in relation.values:
        if isinstance(value, str) or not shortest <= len(value) <= longest:
            raise ValueError(f"takes lists such as {shape}, not {_written([value])}")
    return [_strings(value) for value in relation.values if isinstance(value, list)]


def _written(listed: list[Value]) -> str:
    return " ".join(f'"{value}"' if isinstance(value, str) else f"({_written(value)})" for value in listed)


def _plain(attribute: str, check: Callable[[str], object]) -> Reader:
    return lambda context, relation: setattr(context.draft, attribute, check(_one(relation)))


def _phrase(attribute: str, check: Callable[[str], object]) -> Reader:
    """For values such as `2 hours`, which people leave unquoted."""
    return lambda context, relation: setattr(context.draft, attribute, check(" ".join(_strings(relation.values))))


def _yes_or_no(text: str) -> bool:
    if (answer := text.strip().lower()) not in ("yes", "true", "no", "false"):
        raise ValueError(f"'{text}' is neither yes nor no")
    return answer in ("yes", "true")


def _stream(text: str) -> str | None:
    return None if text == "/dev/null" else names.inner_name(text)


def _start_time(text: str) -> float:
    if not re.fullmatch(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d)?(Z|[+-]\d\d:?\d\d)?", text.strip()):
        raise ValueError(f"'{text}' is not a time such as 2030-01-31 17:30")
    return datetime.fromisoformat(text.strip()).timestamp()


def _gridtime(text: str) -> tuple[Reference, ...]:
    return (Reference(CLOCK_BENCHMARK, GRIDTIME_CLOCK_MHZ, values.duration(text)),)


def _benchmarks(context: Context, relation: Relation) -> None:
    context.draft.references = tuple(
        Reference(name.lower(), values.score(score), values.duration(time))
        for name, score, time in _lists(relation, "(name score time)", 3, 3)
    )


def _executable(context: Context, relation: Relation) -> None:
    context.program = program = _one(relation)
    if not program.startswith("/"):
        context.draft.implied_inputs += (_implied(context, relation, program, executable=True),)


def _implied(context: Context, relation: Relation, name: str, executable: bool = False) -> Input:
    return names.input_from(f"./{name}", context.base, name, context.origin(relation.position), executable)


def _stdin(context: Context, relation: Relation) -> None:
    context.draft.stdin = name = _stream(_one(relation))
    if name:
        context.draft.implied_inputs += (_implied(context, relation, name),)


def _arguments(context: Context, relation: Relation) -> None:
    context.arguments = tuple(_strings(relation.values))


def _executables(context: Context, relation: Relation) -> None:
    context.executables += tuple(map(names.inner_name, _strings(relation.values)))


def _input_files(context: Context, relation: Relation) -> None:
    origin, inputs = context.origin(relation.position), []
    for name, source, *options in _lists(relation, '(name "") or (name source)', 2, 100):
        entry = names.input_from(source if source.strip() else f"./{name}", context.base, name, origin)
        if "exec=yes" in options:
            options.remove("exec=yes")
            context.executables += (entry.name,)
        if options:
            _url_options(context, options)
        inputs.append(entry)
    context.draft.inputs += tuple(inputs)


def _output_files(context: Context, relation: Relation) -> None:
    outputs = []
    for name, target, *options in _lists(relation, '(name "") or (name URL)', 2, 100):
        scheme = names.url_scheme(target)
        if scheme == "file":
            raise ValueError(f"'{target}' is no place for an output; write \"\" and fetch it")
        if target.strip() and not scheme and target != name:
            context.draft.grid_attributes += (("outputfiles target that is not a URL", target),)
        if scheme and (name.endswith("/") or name.startswith("@")):
            raise ValueError(f"'{name}' is a folder or a list, and only a file can be sent to a URL")
        _url_options(context, options)
        inner = "." if name == "/" else names.inner_name(name.removeprefix("@"))
        outputs.append(Output(inner, target if scheme else None, listing=name.startswith("@")))
    context.draft.outputs += tuple(outputs)


def _url_options(context: Context, options: list[str]) -> None:
    for option in options:
        if "=" not in option:
            raise ValueError(f"'{option}' follows a name and its place, so it must be an option such as cache=no")
        context.draft.grid_attributes += (("URL option", option),)


def _environment(context: Context, relation: Relation) -> None:
    try:
        pairs = _lists(relation, "(NAME value)", 2, 2)
    except ValueError:
        # What was written is not quoted back, as it may be a password.
        raise ValueError("takes lists such as (NAME value); put a value with spaces in quotes") from None
    context.draft.environment += tuple((values.variable_name(name), value) for name, value in pairs)


def _notify(context: Context, relation: Relation) -> None:
    for text in _strings(relation.values):
        words = text.split()
        flags = words.pop(0).lower() if words and "@" not in words[0] else "be"
        if not re.fullmatch(r"[bqfecd]+", flags) or not 0 < len(words) <= MOST_ADDRESSES:
            raise ValueError(f"'{text}' is not flags from bqfecd and then one to {MOST_ADDRESSES} addresses")
        for address in words:
            if not re.fullmatch(r"\w[\w.+=%'-]*@[\w.-]+", address):
                raise ValueError(f"'{address}' is not a mail address")
        context.draft.notices += (Notice(flags, tuple(words)),)


def _count(context: Context, relation: Relation) -> None:
    context.draft.cpus, context.draft.task_per_cpu = values.positive(_one(relation)), True


def _for_the_grid(check: Callable[[str], object] | None = None) -> Reader:
    def read(context: Context, relation: Relation) -> None:
        if check:
            check(" ".join(_strings(relation.values)))
        context.draft.grid_attributes += ((relation.name, _written(relation.values)),)

    return read


pass_through = _for_the_grid()


def _cache(context: Context, relation: Relation) -> None:
    """Each attempt downloads its URLs afresh, which is what `no` asks for."""
    if _yes_or_no(_one(relation)):
        context.draft.grid_attributes += (("cache", "yes"),)


def _ftp_threads(text: str) -> None:
    if values.positive(text) > 10:
        raise ValueError("must be from 1 to 10")


_GLOBUS_NAMES = (
    "maxtime minmemory directory project hostcount jobtype grammyjob librarypath filestagein filestageinshared "
    "filestageout filecleanup scratchdir gasscache label subjobcommstype subjobstarttype resourcemanagercontact "
    "remoteiourl twophase restart proxytimeout"
)

READERS: dict[str, Reader] = {
    "executable": _executable,
    "arguments": _arguments,
    "executables": _executables,
    "inputfiles": _input_files,
    "outputfiles": _output_files,
    "stdin": _stdin,
    "stdout": _plain("stdout", _stream),
    "stderr": _plain("stderr", _stream),
    "join": _plain("joined", _yes_or_no),
    "gmlog": _plain("log_folder", names.inner_name),
    "jobname": _plain("name", lambda name: name or None),
    "cputime": _phrase("cputime_s", values.duration),
    "walltime": _phrase("walltime_s", values.duration),
    "gridtime": _phrase("references", _gridtime),
    "benchmarks": _benchmarks,
    "memory": _phrase("memory_per_cpu_mb", values.megabytes),
    "count": _count,
    "countpernode": _plain("tasks_per_node", values.positive),
    "exclusiveexecution": _plain("exclusive", _yes_or_no),
    "priority": _plain("priority", lambda text: min(values.positive(text), HIGHEST_PRIORITY)),
    "starttime": _phrase("start_at", _start_time),
    "notify": _notify,
    "rerun": _plain("reruns", values.natural),
    "dryrun": _plain("dry_run", _yes_or_no),
    "environment": _environment,
    "cache": _cache,
    "lifetime": _for_the_grid(values.duration),
    "ftpthreads": _for_the_grid(_ftp_threads),
    **dict.fromkeys(["acl", "replicacollection", "jobreport", "credentialserver", "delegationid"], _for_the_grid()),
    **dict.fromkeys(_GLOBUS_NAMES.split(), _for_the_grid()),
}
REPEATABLE = frozenset(
    {"inputfiles", "outputfiles", "executables", "environment", "notify", "acl", "replicacollection"}
)
OLD_NAMES = {
    "maxcputime": "cputime",
    "maxwalltime": "walltime",
    "maxmemory": "memory",
    "maxdisk": "disk",
    "architechure": "architecture",  # As the specification spells it.
}
SET_BY_SOFTWARE = frozenset({"action", "hostname", "jobid", "clientxrsl", "clientsoftware", "savestate"})

_EQUALITY = ("=", "!=")
_ANY_OPERATOR = (*_EQUALITY, "<", ">", "<=", ">=")
CONDITION_OPERATORS: dict[str, tuple[str, ...]] = {
    Attribute.CLUSTER: _EQUALITY,
    Attribute.QUEUE: _EQUALITY,
    Attribute.ARCHITECTURE: _EQUALITY,
    Attribute.NODE_ACCESS: ("=",),
    Attribute.DISK: _ANY_OPERATOR,
    Attribute.OPSYS: _ANY_OPERATOR,
    Attribute.MIDDLEWARE: _ANY_OPERATOR,
    Attribute.ENVIRONMENT: _ANY_OPERATOR,
}


def condition(relation: Relation) -> Condition:
    attribute = Attribute(relation.name)
    if attribute is Attribute.ENVIRONMENT and len(relation.values) > 1:
        name, *arguments = _strings(relation.values)
        return Condition(attribute, relation.operator, values.word(name), tuple(arguments))
    if attribute is Attribute.DISK:
        return Condition(attribute, relation.operator, str(values.megabytes(" ".join(_strings(relation.values)))))
    value = values.word(_one(relation))
    if attribute is Attribute.NODE_ACCESS and (value := value.lower()) not in ("inbound", "outbound"):
        raise ValueError(f"'{value}' is neither inbound nor outbound")
    return Condition(attribute, relation.operator, value)
