"""A script with #SBATCH lines, read as sbatch 22.05 reads it."""

import math
import re

from jobferry.batch import scripts
from jobferry.batch.scripts import Amount, Array, Directive, Per, Reading, Setting, Settings, Size, Source, positive
from jobferry.batch.slurm import sbatch_options
from jobferry.model.errors import InputError
from jobferry.model.script import JOB_NAME, START_FOLDER, Diversion, Script, Topic, late
from jobferry.model.sweep import slot
from jobferry.model.units import parse_size_mb

SUFFIXES = (".sbatch", ".slurm")
MARK = sbatch_options.MARK
BATCH_ID = re.compile("SLURM_JOB_ID")
REQUEUE = re.compile(r"scontrol(?= +(?:-[\w-]{1,20} +)?requeue)")

_REFUSED = {
    "--dependency": scripts.NO_DEPENDENCIES,
    "--wrap": "a script cannot also wrap a command",
    "--test-only": "use `jobferry plan`",
    **dict.fromkeys(("--help", "--usage", "--version"), "sbatch would submit nothing"),
}
_LEFT_OUT = {
    "--wait": scripts.NO_WAITING,
    "--requeue": scripts.OWN_RERUNS,
    "--clusters": "choose a cluster with jobferry's --cluster",
    **dict.fromkeys(("--no-requeue", "--parsable", "--quiet", "--verbose", "--ignore-pbs"), ""),
}
_MEMORY = {"--mem": Per.NODE, "--mem-per-cpu": Per.CPU, "--mem-per-gpu": Per.GPU}
_GPUS = {"--gpus": Per.JOB, "--gpus-per-node": Per.NODE, "--gpus-per-task": Per.TASK, "--gpus-per-socket": Per.NODE}
_SHAPE = ("--nodes", "--ntasks", "--ntasks-per-node", "--cpus-per-task", "--cpus-per-gpu", "--ntasks-per-gpu")
_TOPICS = dict.fromkeys(_SHAPE, Topic.SHAPE) | dict.fromkeys(_MEMORY, Topic.MEMORY) | dict.fromkeys(_GPUS, Topic.GPUS)
_GPU_GRES = re.compile(r"(?:gres[:/])?gpu(?::(.*))?")
_ARRAY_VARIABLES = [f"SLURM_ARRAY_{name}" for name in ("JOB_ID", "TASK_ID", "TASK_COUNT", "TASK_MIN", "TASK_MAX")]
_NO_INDEX = "4294967294"
_ARRAY_ID = "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}"
_NUMBERS_IN_NAMES = {
    "A": _ARRAY_ID,
    "a": "${SLURM_ARRAY_TASK_ID}",
    "j": "${SLURM_JOB_ID}",
    "J": "${SLURM_JOB_ID}",
    "n": "0",
    "t": "0",
}
_TEXTS_IN_NAMES = {"x": JOB_NAME, "u": late("$(id -un)"), "N": late("${SLURMD_NODENAME}"), "s": "batch", "%": "%"}


def read(source: Source) -> list[Reading]:
    settings = Settings(source, sbatch_options.read_options(source))
    if not (interpreter := scripts.interpreter_of(source.text)):
        raise InputError("sbatch needs a first line that names the interpreter, such as #!/bin/bash", source.path)
    settings.refuse(_REFUSED)
    requeue = settings.last_of("--requeue", "--no-requeue")
    settings.leave_out(_LEFT_OUT)
    array = settings.parsed("--array", lambda written: Array.parse(re.sub(r"[][]", "", written)), take=True)
    walltime_s = settings.parsed("--time", _seconds)
    append = settings.take("--open-mode").lower().startswith("a")
    stdout = settings.take("--output") or ("slurm-%A_%a.out" if array else "slurm-%j.out")
    stderr, stdin = settings.take("--error"), settings.take("--input")
    script = Script(
        "slurm",
        source.text,
        len(interpreter),
        prelude="" if array else f"unset {' '.join(_ARRAY_VARIABLES)} SLURM_ARRAY_TASK_STEP",
        variables=(
            ("SLURM_JOB_NAME", JOB_NAME),
            ("SLURM_SUBMIT_DIR", START_FOLDER),
            *([("SLURM_OPEN_MODE", "a")] if append else []),
            *_array_variables(array),
        ),
        folder=settings.take("--chdir") or None,
        stdin=_file_name(stdin, array) if stdin else None,
        stdout=Diversion(_file_name(stdout, array), append),
        stderr=Diversion(_file_name(stderr, array), append) if stderr not in ("", stdout) else None,
        joined=stderr in ("", stdout),
        warning=_warning(settings),
        rerunnable=requeue == "--requeue" if requeue else None,
    )
    name = settings.take("--job-name") or source.name
    queues = [queue for queue in settings.take("--partition").split(",") if queue]
    reading = Reading(script, (*interpreter, source.name), name, _size(settings), walltime_s, queues=queues)
    reading.directives = [_directive(setting) for setting in settings.left.values()]
    return [scripts.with_array(reading, array)]


def _directive(setting: Setting) -> Directive:
    text = f"{setting.flag}={setting.value}" if setting.value else setting.flag
    if setting.flag == "--time":
        return Directive(text, frozenset({Topic.TIME}))
    if setting.flag == "--gres" and any(map(_GPU_GRES.fullmatch, items := setting.value.split(","))):
        others = ",".join(item for item in items if not _GPU_GRES.fullmatch(item))
        return Directive(text, frozenset({Topic.GPUS}), f"--gres={others}" if others else None)
    return Directive(text, frozenset({_TOPICS[setting.flag]} if setting.flag in _TOPICS else ()))


def _seconds(written: str) -> int | None:
    if written.upper() in ("UNLIMITED", "INFINITE", "-1"):
        return None
    if not (found := re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", written)):
        raise ValueError(f"'{written}' is not a time: write MINUTES, MINUTES:SECONDS, H:M:S or DAYS-H[:M[:S]]")
    parts = [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return scripts.time_limit(int(found[1] or 0) * 86400 + sum(map(math.prod, zip(parts, units, strict=False))))


def _least_nodes(written: str) -> int:
    return positive(re.split(r"[-,]", written)[0])


def _gpus(written: str) -> tuple[str | None, int]:
    """From a list of [TYPE:]N, where N may be left out."""
    kinds, total = set(), 0
    for item in written.split(","):
        kind, _, count = item.rpartition(":") if re.search(r"(^|:)[0-9]+$", item) else (item, "", "1")
        kinds.add(kind or None)
        total += scripts.natural(count)
    return kinds.pop() if len(kinds) == 1 else None, total


def _gpus_in_gres(written: str) -> tuple[str | None, int] | None:
    asked = [found[1] or "1" for found in map(_GPU_GRES.fullmatch, written.split(",")) if found]
    return _gpus(",".join(asked)) if asked else None


def _size(settings: Settings) -> Size:
    size = Size(
        settings.parsed("--nodes", _least_nodes),
        settings.parsed("--ntasks", positive),
        settings.parsed("--ntasks-per-node", positive),
        settings.parsed("--cpus-per-task", positive) or 1,
        exclusive="--exclusive" in settings.left and not settings.text("--exclusive"),
    )
    if len(ways := [flag for flag in _MEMORY if flag in settings.left]) > 1:
        settings.refuse({ways[1]: f"sbatch does not take it together with {ways[0]}"})
    # --mem=0 asks for all that a node has.
    if ways and (memory_mb := settings.parsed(ways[0], parse_size_mb)):
        size.memory_mb = Amount(memory_mb, _MEMORY[ways[0]])
    asked = [(settings.parsed(flag, _gpus), per) for flag, per in _GPUS.items()]
    for gpus, per in reversed([*asked, (settings.parsed("--gres", _gpus_in_gres), Per.NODE)]):
        if gpus:
            size.gpu_type, size.gpus = gpus[0], Amount(gpus[1], per)
    if size.gpus:
        _size_by_gpus(settings, size, size.gpus)
    return size


def _size_by_gpus(settings: Settings, size: Size, gpus: Amount) -> None:
    tasks = size.tasks or (size.nodes or 1) * (size.tasks_per_node or 1)
    total = gpus.number * {Per.NODE: size.nodes or 1, Per.TASK: tasks}.get(gpus.per, 1)
    if (each := settings.parsed("--ntasks-per-gpu", positive)) and not size.tasks and total:
        size.tasks = tasks = each * total
    if each := settings.parsed("--cpus-per-gpu", positive):
        size.cpus_per_task = max(1, each * total // tasks)


def _warning(settings: Settings) -> tuple[str, int] | None:
    """Slurm would send a signal for the batch shell to the runner, so the runner sends it to the script."""
    found = re.fullmatch(r"R?BR?:(?:SIG)?([A-Z0-9]{1,6})(?:@([0-9]{1,5}))?", settings.text("--signal").upper())
    if found:
        settings.take("--signal")
    return (found[1], int(found[2] or 60)) if found else None


def _array_variables(array: Array | None) -> list[tuple[str, str]]:
    if not array:
        return []
    values = (late(_ARRAY_ID), slot(0), len(array.indices), array.indices[0], array.indices[-1], array.step)
    return list(zip([*_ARRAY_VARIABLES, "SLURM_ARRAY_TASK_STEP"], map(str, values), strict=True))


def _file_name(pattern: str, array: Array | None) -> str:
    def replacement(found: re.Match[str]) -> str:
        width, letter = found.groups()
        if letter == "a" and not array:
            return _NO_INDEX
        if number := _NUMBERS_IN_NAMES.get(letter):
            return late(f"$(printf %0{min(int(width), 10)}d {number})" if width else number)
        return _TEXTS_IN_NAMES.get(letter, found[0])

    if pattern.lower() == "none":
        return "/dev/null"
    return pattern.replace("\\", "") if "\\" in pattern else re.sub(r"%([0-9]{0,9})(.)", replacement, pattern)
