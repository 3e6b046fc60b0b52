"""A script with #BSUB lines, read as `bsub <script` reads it."""

import posixpath
import re
from collections.abc import Iterator

from jobferry.batch import scripts
from jobferry.batch.scripts import Amount, Array, Directive, Per, Reading, Setting, Settings, Size, Source, positive
from jobferry.model.script import JOB_NAME, LATE, START_FOLDER, Diversion, Script, Topic, late
from jobferry.model.sweep import slot
from jobferry.model.units import parse_size_mb

SUFFIXES = (".lsf", ".bsub")
MARK = re.compile(r"^[ \t]*#[ \t]*BSUB[ \t]*(?=-)", re.MULTILINE)
BATCH_ID = re.compile("LSB_JOBID")
REQUEUE = re.compile(r"brequeue(?= )")

_INTERACTIVE = ("-I", "-Ip", "-Is", "-IS", "-ISp", "-ISs", "-IX", "-XF", "-tty")
_SWITCHES = frozenset(
    {*_INTERACTIVE, "-ar", "-B", "-H", "-h", "-K", "-N", "-Ne", "-r", "-rn", "-ti", "-ul", "-V", "-x"}
)
_JOINABLE = "nqWJoeiRMPmcuwG"  # Their values are often written straight after them.
_OTHER_FLAGS = frozenset(
    {"-oo", "-eo", "-is", "-cwd", "-outdir", "-Jd", "-We", "-wa", "-wt", "-mig", "-env", "-ext", "-extsched", "-eptl"}
    | {"-nnodes", "-network", "-notify", "-clusters", "-csm", "-cn_cu", "-cn_mem", "-core_isolation"}
)
_REFUSED = {
    **dict.fromkeys(_INTERACTIVE, scripts.NO_TERMINAL),
    "-w": scripts.NO_DEPENDENCIES,
    **dict.fromkeys(("-pack", "-jsdl", "-json", "-yaml"), "jobferry cannot read the jobs in that file"),
    **dict.fromkeys(("-h", "-V"), "bsub would submit nothing"),
}
_LEFT_OUT = {
    "-K": scripts.NO_WAITING,
    "-r": scripts.OWN_RERUNS,
    "-mig": "a job that has started cannot move",
    "-Q": "use --retries",
    "-clusters": "choose a cluster with jobferry's --cluster",
    "-rn": "",
}
_TOPICS = {"-n": Topic.SHAPE, "-M": Topic.MEMORY, "-gpu": Topic.GPUS, "-W": Topic.TIME}
_SECTION = re.compile(r"\b(span|rusage|affinity)\[[^][]*\]")
_RESERVED_MEMORY = re.compile(r"\bmem *= *([0-9.]+ *[A-Za-z]*)(?:/(\w+))?")
_PER = {"task": Per.TASK, "job": Per.JOB}
_IN_FOLDERS = {"%U": late("$(id -un)"), "%H": late("$(uname -n)")}
_IN_NAMES = {"%J": late("${LSB_JOBID}"), "%I": late("${LSB_JOBINDEX}")}


def read(source: Source) -> list[Reading]:
    options = list(_options(source))
    settings = Settings(source, (setting for setting in options if setting.flag != "-R"))
    requirements = [setting for setting in options if setting.flag == "-R"]
    settings.refuse(_REFUSED)
    rerun = settings.last_of("-r", "-rn")
    settings.leave_out(_LEFT_OUT)
    interpreter = scripts.interpreter_of(source.text) or ("/bin/sh",)
    name, array = settings.parsed("-J", _name_and_array, take=True) or ("", None)
    folder = settings.take("-outdir")
    stdout, stderr = _diversion(settings, "o", "out", folder), _diversion(settings, "e", "err", folder)
    joined = stdout is not None and (stderr is None or stderr.path == stdout.path)
    start = settings.parsed("-cwd", _folder, take=True)
    script = Script(
        "lsf",
        source.text,
        len(interpreter),
        variables=tuple(_variables(array)),
        folder=start or None,
        makes_folder=bool(start and LATE.search(start)),  # As bsub does for a -cwd with %J in it.
        stdin=_file_name(settings.take("-i") or settings.take("-is")) or None,
        stdout=stdout,
        stderr=None if joined else stderr,
        joined=joined,
        rerunnable=rerun == "-r" if rerun else None,
    )
    reading = Reading(script, (*interpreter, source.name), name or source.name, _size(settings, requirements))
    reading.walltime_s, reading.cputime_s = settings.parsed("-W", _seconds), settings.parsed("-c", _seconds)
    reading.queues = settings.take("-q").split()
    reading.directives = [
        *(directive for setting in requirements for directive in _sections(setting.value)),
        *(
            Directive(f"{flag} {value}".strip(), frozenset({_TOPICS[flag]} if flag in _TOPICS else ()))
            for _, flag, value in settings.left.values()
        ),
    ]
    return [scripts.with_array(reading, array)]


def _options(source: Source) -> Iterator[Setting]:
    """bsub reads to the end of the script."""
    quoted = _here_documents(source.text)
    for number, line in scripts.directive_lines(source, MARK, None, continued=True):
        if number in quoted:
            source.note(number, "a directive inside a here-document counts too, as it does for bsub")
        with source.blaming(number):
            words = iter(scripts.split_words(line, escapes=False))
            for word in words:
                if not re.match(r"-[A-Za-z]", word):
                    raise ValueError(f"'{word}' is not an option; a value with spaces needs quotes")
                if word in _SWITCHES:
                    yield Setting(number, word)
                elif word[2:] and word[1] in _JOINABLE and word not in _OTHER_FLAGS:
                    yield Setting(number, word[:2], word[2:])
                else:
                    yield Setting(number, word, scripts.value_for(word, words))


def _here_documents(text: str) -> set[int]:
    """The numbers of their lines."""
    inside, ending = set(), None
    for number, line in enumerate(text.split("\n"), 1):
        if ending:
            inside.add(number)
            ending = None if line.strip() == ending else ending
        elif found := re.search(r"(?<!<)<<-? ?['\"\\]?([A-Za-z_]\w*)", line):
            ending = found[1]
    return inside


def _name_and_array(written: str) -> tuple[str, Array | None]:
    if "[" not in written:
        return written, None
    if not (found := re.fullmatch(r"([^[]*)\[([^]]*)\](%.*)?", written)):
        raise ValueError(f"'{written}' is not NAME[INDICES] or NAME[INDICES]%LIMIT")
    array = Array.parse(found[2] + (found[3] or ""))
    if not array.indices[0]:
        raise ValueError("LSF's indices start at 1")
    return found[1], array


def _variables(array: Array | None) -> Iterator[tuple[str, str]]:
    yield "LS_SUBCWD", START_FOLDER
    yield "LS_EXECCWD", START_FOLDER
    yield "LSB_JOBNAME", f"{JOB_NAME}[{slot(0)}]" if array else JOB_NAME
    yield "LSB_JOBINDEX", slot(0) if array else "0"
    if array:
        yield "LSB_JOBINDEX_END", str(array.indices[-1])
        yield "LSB_JOBINDEX_STEP", str(array.step)


def _file_name(pattern: str) -> str:
    return re.sub(r"%[JI]", lambda found: _IN_NAMES[found[0]], pattern)


def _folder(pattern: str) -> str:
    if unknown := re.search(r"%(JG|P|G)", pattern):
        raise ValueError(f"jobferry cannot fill in {unknown[0]}")
    return _file_name(re.sub(r"%[UH]", lambda found: _IN_FOLDERS[found[0]], re.sub(r"%E(?=[JI])", "%", pattern)))


def _diversion(settings: Settings, letter: str, suffix: str, folder: str) -> Diversion | None:
    appending, overwriting = f"-{letter}", f"-{letter}o"
    flag = settings.last_of(appending, overwriting)
    path = settings.text(flag or "")
    settings.leave_out({appending: "", overwriting: ""})
    if not path:
        return None
    return Diversion(_file_name(posixpath.join(folder, path)), flag == appending, _file_name(f"%J.{suffix}"))


def _seconds(written: str) -> int | None:
    if not (found := re.fullmatch(r"(?:([0-9]{1,9}):)?([0-9]{1,9})(?:/\S+)?", written)):
        raise ValueError(f"'{written}' is not a time: write MINUTES or HOURS:MINUTES")
    return scripts.time_limit((int(found[1] or 0) * 60 + int(found[2])) * 60)


def _sections(requirement: str) -> Iterator[Directive]:
    """A section that a flag can replace becomes an option of its own. A compound requirement must stay whole."""
    if "{" in requirement:
        yield Directive(f"-R {requirement}")
        return
    if rest := _SECTION.sub("", requirement).strip():
        yield Directive(f"-R {rest}")
    for found in _SECTION.finditer(requirement):
        if found[1] != "rusage":
            yield Directive(f"-R {found[0]}", frozenset({Topic.SHAPE}))
        elif _RESERVED_MEMORY.search(found[0]):
            others = [item for item in re.split("[,:]", found[0][7:-1]) if not _RESERVED_MEMORY.search(item)]
            remainder = f"-R rusage[{':'.join(others)}]" if others else None
            yield Directive(f"-R {found[0]}", frozenset({Topic.MEMORY}), remainder)
        else:
            yield Directive(f"-R {found[0]}")


def _gpus(written: str) -> tuple[Amount, str | None]:
    items = dict(item.partition("=")[::2] for item in written.split(":"))
    count, _, per = items.get("num", "1").partition("/")
    return Amount(scripts.natural(count), _PER.get(per, Per.NODE)), items.get("gmodel")


def _size(settings: Settings, requirements: list[Setting]) -> Size:
    """A size with no unit counts in the site's own. It is passed on as written, and matched as LSF's default."""
    size = Size(tasks=settings.parsed("-n", lambda written: positive(written.partition(",")[0])) or 1)
    size.exclusive = "-x" in settings.left
    size.gpus, size.gpu_type = settings.parsed("-gpu", _gpus) or (None, None)
    if limit_mb := settings.parsed(
        "-M", lambda text: parse_size_mb(f"{text}k" if text.isdecimal() else text.rstrip("!"))
    ):
        size.memory_mb = Amount(limit_mb, Per.NODE)
    for line, flag, requirement in requirements:
        with settings.source.blaming(line, flag):
            for found in _SECTION.finditer("" if "{" in requirement else requirement):
                _apply_section(size, found[0])
    return size


def _apply_section(size: Size, section: str) -> None:
    if re.match(r"span\[ *hosts *= *1 *\]", section):
        size.nodes = 1
    elif found := re.match(r"span\[ *ptile *= *([0-9]+) *\]", section):
        size.tasks_per_node = positive(found[1])
    elif found := re.match(r"affinity\[ *(?:core|thread)\(([0-9]+)", section):
        size.cpus_per_task = positive(found[1])
    elif section.startswith("rusage") and (found := _RESERVED_MEMORY.search(section)):
        size.memory_mb = Amount(parse_size_mb(found[1]), _PER.get(found[2], Per.NODE))
