"""A script with #PBS lines, in the style of OpenPBS and PBS Professional or in that of Torque."""

import math
import re
from collections.abc import Iterator

from jobferry.batch import scripts
from jobferry.batch.pbs import qsub, syntax
from jobferry.batch.scripts import Amount, Array, Directive, Per, Reading, Setting, Settings, Size, Source, positive
from jobferry.model.script import JOB_NAME, START_FOLDER, Diversion, Script, Topic, late
from jobferry.model.sweep import slot
from jobferry.model.units import parse_size_mb

SUFFIXES = (".pbs", ".qsub")
MARK = re.compile(r"^[ \t]*#PBS", re.MULTILINE)
BATCH_ID = re.compile("PBS_JOBID|jf_pbs_name")
REQUEUE = re.compile(r"qrerun(?= )")

_COMMAND = re.compile(r"\s*[^#:\s]")
_VALUED, _SWITCHES = "aAbcCdDeFijJkKlLmMNopPqrRStTuvwW", "EfhInVxXz"
_REFUSED = {
    **dict.fromkeys(("-I", "-X", "-x", "-W interactive"), scripts.NO_TERMINAL),
    "-W depend": scripts.NO_DEPENDENCIES,
    "-D": "the runner cannot find its files under another root",
}
_LEFT_OUT = {
    "-W block": scripts.NO_WAITING,
    "-W sandbox": "the job runs in its own folder",
    "-k": "output is written straight to its files",
    "-R": "output is always kept",
    **dict.fromkeys(("-V", "-z", "-C"), ""),
}
_SIZE_TOPICS = frozenset({Topic.SHAPE, Topic.MEMORY, Topic.GPUS})
_PLAIN_PART = re.compile(r"[0-9]+|(ncpus|mpiprocs|mem|ngpus|ppn|gpus)=.*")
_JOB_NUMBER = late("${PBS_JOBID%%[!0-9]*}")
# PBS sized both variables for the job, but the launcher has unset one. The function names a file in a given folder.
_PRELUDE = r"""[ -z "${NCPUS:-}" ] || export OMP_NUM_THREADS="${OMP_NUM_THREADS:-$NCPUS}"
jf_pbs_name() {
    case ${PBS_VERSION:-} in
        TORQUE*) printf %s "$PBS_JOBNAME.$1${PBS_JOBID%%[!0-9]*}${PBS_ARRAYID:+-$PBS_ARRAYID}" ;;
        *) echo "$PBS_JOBID.$2" | sed "s/^\([0-9]*\)[^.]*/\1${PBS_ARRAY_INDEX:+[$PBS_ARRAY_INDEX]}/" ;;
    esac
}"""


def read(source: Source) -> list[Reading]:
    settings = Settings(source, _options(source))
    settings.refuse(_REFUSED)
    settings.leave_out(_LEFT_OUT)
    shell = re.split(r"[@,]", settings.take("-S"))[0]
    interpreter = scripts.interpreter_of(source.text) or (shell or late("${SHELL:-/bin/sh}"),)
    array_flag = settings.last_of("-J", "-t")
    array = settings.parsed(array_flag or "", Array.parse)
    settings.leave_out({"-J": "", "-t": ""})
    if throttle := settings.parsed("-W max_run_subjobs", positive, take=True):
        array = array and array._replace(throttle=throttle)
    stdout, stderr, joined = _streams(settings, array_flag)
    rerunnable = settings.parsed("-r", _yes_or_no)
    settings.leave_out({"-r": scripts.OWN_RERUNS if rerunnable else ""})
    folder = settings.take("-d") or None
    variables = [("PBS_JOBNAME", JOB_NAME), ("PBS_O_WORKDIR", settings.take("-w") or _from_start(folder))]
    variables += [("PBS_ARRAY_INDEX", slot(0)), ("PBS_ARRAYID", slot(0))] if array else []
    script = Script(
        "pbs",
        source.text,
        len(interpreter),
        login=True,
        prelude=_PRELUDE if array else f"{_PRELUDE}\nunset PBS_ARRAY_INDEX PBS_ARRAYID",
        variables=(*variables, *_listed_variables(settings)),
        folder=folder,
        stdout=stdout,
        stderr=stderr,
        joined=joined,
        rerunnable=rerunnable,
    )
    arguments = settings.parsed("-F", scripts.split_words, take=True) or ()
    reading = Reading(script, (*interpreter, source.name, *arguments), settings.take("-N") or source.name)
    reading.size, reading.queues = _size(settings), _queues(settings)
    reading.walltime_s = settings.parsed("-l walltime", _seconds)
    reading.cputime_s = settings.parsed("-l cput", _seconds)
    reading.directives = [_directive(setting) for setting in settings.left.values()]
    return [scripts.with_array(reading, array)]


def _options(source: Source) -> Iterator[Setting]:
    """Each item of -l, -W and -v is a setting of its own, such as `-l walltime`."""
    for number, line in scripts.directive_lines(source, MARK, _COMMAND, continued=True):
        with source.blaming(number):
            words = iter(scripts.split_words(line))
            for flag, value in (
                pair for word in words for pair in scripts.short_options(word, words, _VALUED, _SWITCHES)
            ):
                if flag not in ("-l", "-W", "-v"):
                    yield Setting(number, flag, value)
                    continue
                for item in _items(flag, value):
                    name, equals, text = item.strip().partition("=")
                    if not re.fullmatch(r"[A-Za-z_]\w*" if flag == "-v" else r"[\w.-]+", name, re.ASCII):
                        raise ValueError(f"{flag}: '{item}' is not NAME=VALUE")
                    if equals or flag != "-v":
                        yield Setting(number, f"{flag} {name}", text)
                    elif name in source.environment:
                        yield Setting(number, f"-v {name}", source.environment[name])


def _items(flag: str, listed: str) -> list[str]:
    if flag == "-W":
        return re.split(r",(?= *\w+=)", listed)  # Its values are lists themselves.
    return re.findall(r"""(?:[^,'"]|'[^']*'|"[^"]*"|['"])+""", listed)


def _listed_variables(settings: Settings) -> list[tuple[str, str]]:
    flags = [flag for flag in settings.left if flag.startswith("-v ")]
    return [(flag[3:], re.sub(r"""^(['"])(.*)\1$""", r"\2", settings.take(flag))) for flag in flags]


def _directive(setting: Setting) -> Directive:
    flag, _, name = setting.flag.partition(" ")
    text = f"{setting.flag}{'=' if name else ' '}{setting.value}" if setting.value else setting.flag
    if flag == "-l" and name in qsub.SIZING:
        parts = re.split(r"[:+]", setting.value) if name in ("select", "nodes") else []
        return Directive(text, _SIZE_TOPICS, lost=":".join(part for part in parts if not _PLAIN_PART.fullmatch(part)))
    return Directive(text, frozenset({Topic.TIME} if setting.flag == "-l walltime" else ()))


def _yes_or_no(written: str) -> bool:
    if written not in ("y", "n"):
        raise ValueError("is y or n")
    return written == "y"


def _queues(settings: Settings) -> list[str]:
    if "@" in settings.text("-q"):
        settings.source.note(settings.left["-q"].line, "-q: the server is not passed on; choose it with --cluster")
    return [queue] if (queue := settings.take("-q").partition("@")[0]) else []


def _from_start(path: str | None) -> str:
    return START_FOLDER if not path else path if path.startswith("/") else f"{START_FOLDER}/{path}"


def _streams(settings: Settings, array_flag: str | None) -> tuple[Diversion | None, Diversion | None, bool]:
    index = {"-J": f".{slot(0)}", "-t": f"-{slot(0)}", None: ""}[array_flag]

    def diversion(letter: str, suffix: str) -> Diversion:
        usual = f"{JOB_NAME}.{letter}{_JOB_NUMBER}{index}"
        if not (path := re.sub(r"^[\w.-]+:", "", settings.take(f"-{letter}"))):
            return Diversion(_from_start(usual))
        if array_flag == "-t" and not path.endswith("/") and path != "/dev/null":
            path += index
        path = path.replace("^array_index^", slot(0)) if array_flag else path
        # Torque expands these.
        path = re.sub(r"\$(?:(PBS_JOB(?:ID|NAME)|HOME|USER)\b|\{(PBS_\w+|HOME|USER)\})", _variable, path)
        in_folder = late(f"$(jf_pbs_name {letter} {suffix})")
        return Diversion(path if path.startswith(late("${HOME}")) else _from_start(path), in_folder=in_folder)

    stdout, stderr = diversion("o", "OU"), diversion("e", "ER")
    join = settings.parsed("-j", _joining, take=True)
    return (stderr if join == "eo" else stdout, None, True) if join in ("oe", "eo") else (stdout, stderr, False)


def _variable(found: re.Match[str]) -> str:
    return late(f"${{{found[1] or found[2]}}}") if found[0].isascii() else found[0]


def _joining(written: str) -> str:
    if written not in ("oe", "eo", "n"):
        raise ValueError("is oe, eo or n")
    return written


def _seconds(written: str) -> int | None:
    if (seconds := syntax.seconds(written)) is None:
        raise ValueError(f"'{written}' is not a time: write [[HOURS:]MINUTES:]SECONDS")
    return scripts.time_limit(seconds)


def _megabytes(written: str) -> int:
    if (size := syntax.size_in_bytes(written)) is None:
        raise ValueError(f"'{written}' is not a size: write a whole number and a unit, such as 1500mb")
    return parse_size_mb(f"{math.ceil(size / 2**20)}m")


def _pieces(written: str) -> list[tuple[int, dict[str, str]]]:
    """Of `select` or `nodes`: how many there are of each kind, and what each has."""
    pieces = []
    for piece in written.partition("#")[0].split("+"):
        first, *_ = parts = piece.split(":")
        if not re.fullmatch(r"[0-9]+|\w[\w.-]*(=.*)?", first):
            raise ValueError(f"'{piece}' does not start with a count or a name")
        pieces.append((positive(first) if first.isdecimal() else 1, dict(part.partition("=")[::2] for part in parts)))
    return pieces


def _selected(written: str) -> Size:
    """Chunks may share a machine, so they count as nodes only with place=scatter."""
    pieces = _pieces(written)
    chunks = sum(count for count, _ in pieces)
    cpus, ranks, gpus = (
        sum(count * scripts.natural(has.get(name, default)) for count, has in pieces)
        for name, default in (("ncpus", "1"), ("mpiprocs", "1"), ("ngpus", "0"))
    )
    cpus = max(cpus, chunks)
    tasks = next(number for number in (ranks, chunks, cpus) if number >= chunks and cpus % number == 0)
    memory_mb = sum(count * _megabytes(has.get("mem", "0")) for count, has in pieces)
    return Size(chunks, tasks, None, cpus // tasks, Amount(memory_mb), Amount(gpus))


def _on_nodes(written: str) -> Size:
    pieces = _pieces(written)
    nodes = sum(count for count, _ in pieces)
    tasks = sum(count * positive(has.get("ppn", "1")) for count, has in pieces)
    gpus = sum(count * scripts.natural(has.get("gpus", "0")) for count, has in pieces)
    if len(pieces) > 1:
        return Size(nodes, tasks, gpus=Amount(gpus))
    return Size(nodes, tasks_per_node=tasks // nodes, gpus=Amount(gpus // nodes, Per.NODE))


def _size(settings: Settings) -> Size:
    place = settings.text("-l place").split(":")
    if size := settings.parsed("-l select", _selected):
        settings.refuse(
            {f"-l {name}": "PBS does not take it together with select" for name in ("nodes", "ncpus", "mem")}
        )
        size.nodes = 1 if "pack" in place else size.nodes if size.nodes == 1 or "scatter" in place else None
    elif not (size := settings.parsed("-l nodes", _on_nodes)):
        size = Size(tasks=settings.parsed("-l procs", positive))
        size.cpus_per_task = settings.parsed("-l ncpus", positive) or 1
    if memory_mb := settings.parsed("-l mem", _megabytes):
        size.memory_mb = Amount(memory_mb)
    elif memory_mb := settings.parsed("-l pmem", _megabytes):
        size.memory_mb = Amount(memory_mb, Per.CPU)
    if gpus := settings.parsed("-l ngpus", scripts.natural) or settings.parsed("-l gpus", scripts.natural):
        size.gpus = Amount(gpus)
    size.exclusive = "-n" in settings.left or any(word.startswith("excl") for word in place)
    return size
