"""An HTCondor submit file. Jobs that differ only in their texts become one array."""

import posixpath
import re
from collections.abc import Hashable, Iterator
from itertools import chain
from typing import NamedTuple

from jobferry.batch import scripts
from jobferry.batch.condor import macros, statements
from jobferry.batch.scripts import Amount, Directive, Reading, Setting, Settings, Size, Source
from jobferry.model.errors import InputError
from jobferry.model.script import Diversion, Script, Topic
from jobferry.model.sweep import slot
from jobferry.model.units import parse_size_mb

SUFFIXES = (".sub", ".submit", ".condor")
MARK = statements.MARK
BATCH_ID = re.compile("jf_cluster")
REQUEUE = None

_REFUSED = {
    **dict.fromkeys(("container_image", "docker_image"), "the runner cannot start inside a container"),
    "noop_job": "use `jobferry plan`",
    "checkpoint_exit_code": "HTCondor would start the job a second time; use --checkpoint and --retries",
    "success_exit_code": "jobferry takes only 0 for success",
}
_LEFT_OUT = {
    "log": "`jobferry status` and `jobferry wait` follow the jobs",
    **dict.fromkeys(("on_exit_remove", "on_exit_hold", "retry_until", "periodic_release"), "use --retries"),
    **dict.fromkeys(("leave_in_queue", "max_idle"), "jobferry must see jobs enter and leave the queue"),
    "output_destination": "results come back with `jobferry fetch`",
    **dict.fromkeys(("getenv", "when_to_transfer_output", "stream_output", "stream_error", "universe", "log_xml"), ""),
}
_SPELLINGS = {"initial_dir": "initialdir", "args": "arguments", "env": "environment", "jobbatchname": "batch_name"}
_SPELLINGS |= {f"request{name}": f"request_{name}" for name in ("cpus", "memory", "gpus")}
_TOPICS = {"request_cpus": Topic.SHAPE, "request_memory": Topic.MEMORY, "request_gpus": Topic.GPUS}
_PRELUDE = """jf_cluster=$(sed -n 's/^ClusterId = //p' "$_CONDOR_JOB_AD")
export OMP_NUM_THREADS="${OMP_NUM_THREADS:-$JOBFERRY_CPUS}\""""
_INSTALLED = re.compile(r"/+(bin|sbin|usr|opt|cvmfs)/")

Texts = dict[str, str]
"""What may differ between the members of an array, by a label such as "argument 2"."""


class _Job(NamedTuple):
    shared: tuple[Setting, ...]
    texts: Texts

    def likeness(self) -> Hashable:
        labels = tuple((label, text.count(statements.CLUSTER)) for label, text in self.texts.items())
        return frozenset((setting.flag, setting.value) for setting in self.shared), labels


def read(source: Source) -> list[Reading]:
    arrays: dict[Hashable, list[_Job]] = {}
    for settings in statements.jobs_in(source):
        job = _job(source, settings)
        arrays.setdefault(job.likeness(), []).append(job)
    if not (readings := [_reading(source, alike) for alike in arrays.values()]):
        raise InputError("queues no job", source.path)
    count = sum(map(len, arrays.values()))
    if readings[1:] and any((reading.script.at_once or count) < count for reading in readings):
        raise InputError(
            "max_materialize: jobferry keeps such a limit only among jobs with the same requests and attributes, and "
            "as many arguments and files",
            source.path,
        )
    return readings


def _job(source: Source, commands: list[Setting]) -> _Job:
    settings = Settings(source, (s._replace(flag=_SPELLINGS[s.flag]) if s.flag in _SPELLINGS else s for s in commands))
    settings.refuse(_REFUSED)
    if settings.text("universe").lower() not in ("", "vanilla"):
        settings.refuse({"universe": "jobferry sends jobs only to the vanilla universe"})
    settings.leave_out(_LEFT_OUT)
    texts = {}
    for name in ("initialdir", "input", "output", "error", "arguments", "environment"):
        if "$$(" in settings.text(name):
            settings.refuse({name: "jobferry cannot fill in $$(...) from the machine"})
        if name not in ("arguments", "environment") and settings.text(name):
            texts[name] = settings.take(name)
    for position, word in enumerate(settings.parsed("arguments", _arguments, take=True) or (), 1):
        texts[f"argument {position}"] = word
    texts |= {f"${name}": value for name, value in settings.parsed("environment", _environment, take=True) or ()}
    return _Job(*_with_files(settings, texts))


def _with_files(settings: Settings, texts: Texts) -> tuple[tuple[Setting, ...], Texts]:
    home, whole = texts.get("initialdir", ""), _is_true(settings.take("preserve_relative_paths"))
    stdin = [texts["input"]] if re.match(r"(?!/|\.\./).", texts.get("input", "")) else []
    for position, place in enumerate([*stdin, *_listed(settings.take("transfer_input_files"))], 1):
        as_written = (whole or position <= len(stdin)) and not re.match(r"/|\w+://", place)
        texts[f"sent {position}"] = place if "://" in place else posixpath.join(home, place)
        texts[f"sent as {position}"] = place if as_written else posixpath.basename(place) or "."
    remaps = dict(map(_remap, filter(str.strip, settings.take("transfer_output_remaps").strip('"').split(";"))))
    declared = _listed(settings.text("transfer_output_files"))
    for position, written in enumerate(declared or remaps, 1):
        texts[f"result {position}"] = name = written.rstrip("/")
        # With a slash at its end, a folder stands for its contents.
        texts[f"result as {position}"] = remaps.get(name) or (name if whole else posixpath.basename(written) or ".")
    if "transfer_output_files" in settings.left:
        settings.left["transfer_output_files"] = settings.left["transfer_output_files"]._replace(value="")
    return tuple(settings.left.values()), texts


def _remap(written: str) -> tuple[str, str]:
    name, _, target = written.partition("=")
    return name.strip(), target.strip()


def _listed(written: str) -> list[str]:
    return [item.strip() for item in written.strip('"').split(",") if item.strip()]


def _is_true(written: str) -> bool:
    return written.lower() in ("true", "yes", "t", "1")


def _arguments(written: str) -> list[str]:
    """Inside double quotes, single ones group words, and a doubled quote of either kind is a plain one."""
    if not written.startswith('"'):
        if re.search(r'(?<!\\)"', written):
            raise ValueError('a double quote must be written \\", unless all the value is in double quotes')
        return written.replace('\\"', '"').split()
    inside = written[1:-1]
    if len(written) < 2 or not written.endswith('"') or '"' in inside.replace('""', "") or inside.count("'") % 2:
        raise ValueError("a quote is never closed; write a plain one twice")
    words = re.findall(r"(?:[^\s']|'[^']*')+", inside.replace('""', '"'))
    return [re.sub(r"'((?:[^']|'')*)'", lambda quoted: quoted[1].replace("''", "'"), word) for word in words]


def _environment(written: str) -> list[tuple[str, str]]:
    items = _arguments(written) if written.startswith('"') else filter(None, map(str.strip, written.split(";")))
    pairs = []
    for item in items:
        if not (found := re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)", item)):
            raise ValueError(f"'{item}' is not NAME=VALUE")
        pairs.append((found[1], found[2]))
    return pairs


def _folded(jobs: list[_Job]) -> tuple[Texts, dict[str, list[str]]]:
    """The texts with a slot wherever the jobs differ, and the values for those slots."""
    slots: dict[tuple[str, ...], str] = {}
    columns: dict[str, list[str]] = {}
    texts = {}
    for label in jobs[0].texts:
        parts = []
        for column in zip(*(job.texts[label].split(statements.CLUSTER) for job in jobs), strict=True):
            if len(set(column)) == 1:
                parts.append(column[0])
                continue
            if column not in slots:
                slots[column] = slot(len(slots))
                columns[label + "'" * len(parts)] = list(column)
            parts.append(slots[column])
        texts[label] = statements.CLUSTER.join(parts)
    if len(jobs) > 1 and not columns:
        columns["copy"] = [str(number) for number in range(1, len(jobs) + 1)]
    return texts, columns


def _numbered(texts: Texts, label: str) -> Iterator[str]:
    return (text for key, text in texts.items() if key.rpartition(" ")[0] == label)


def _reading(source: Source, jobs: list[_Job]) -> Reading:
    settings, (texts, columns) = Settings(source, jobs[0].shared), _folded(jobs)
    if not (program := settings.take("executable")):
        raise InputError("names no executable", source.path)
    transferred = _is_true(settings.take("transfer_executable") or "true") and not _INSTALLED.match(program)
    program = program if transferred or "/" in program else f"./{program}"
    results = list(zip(_numbered(texts, "result"), _numbered(texts, "result as"), strict=True))
    declared = settings.left.pop("transfer_output_files", None)
    stdout, stderr = texts.get("output"), texts.get("error")
    script = Script(
        "condor",
        at_once=settings.parsed("max_materialize", scripts.positive, take=True),
        prelude=_PRELUDE,
        variables=tuple((label[1:], text) for label, text in texts.items() if label.startswith("$")),
        stdin=texts.get("input"),
        stdout=Diversion(stdout) if stdout else None,
        stderr=Diversion(stderr) if stderr and stderr != stdout else None,
        joined=bool(stderr) and stderr == stdout,
        home=texts.get("initialdir", ""),
        sandboxed=settings.take("should_transfer_files").lower() in ("yes", "true"),
        returns=tuple(results),
        returns_all=not declared,
    )
    name = settings.take("batch_name").strip('"') or posixpath.splitext(source.name)[0]
    reading = Reading(script, (program, *_numbered(texts, "argument")), name, _size(settings), states_size=False)
    reading.columns, reading.program = columns, program if transferred else None
    reading.inputs = list(zip(_numbered(texts, "sent"), _numbered(texts, "sent as"), strict=True))
    reading.outputs = [name for name, _ in results] if declared else None
    reading.retries = settings.parsed("max_retries", scripts.natural, take=True)
    reading.walltime_s = scripts.time_limit(_number(settings, "allowed_job_duration") or 0)
    reading.directives = [_directive(setting) for setting in settings.left.values()]
    if any(statements.CLUSTER in text for text in (program, name, *chain(*reading.inputs), *(reading.outputs or ()))):
        raise InputError("$(Cluster) cannot stand in batch_name, or in the name of a file to transfer", source.path)
    return reading


def _directive(setting: Setting) -> Directive:
    text = f"-append {setting.flag} = {setting.value.replace(statements.CLUSTER, '$(Cluster)')}"
    return Directive(text, frozenset({_TOPICS[setting.flag]} if setting.flag in _TOPICS else ()))


def _number(settings: Settings, name: str) -> int | None:
    """An expression that only HTCondor can work out is left to be passed on."""
    if (number := macros.arithmetic(settings.text(name))) is None:
        return None
    return settings.parsed(name, lambda _: scripts.natural(str(number)), take=True)


def _size(settings: Settings) -> Size:
    plain = re.fullmatch(r"[0-9.]+ *([KMGT]B?)?", settings.text("request_memory"), re.IGNORECASE)
    memory_mb = settings.parsed("request_memory", parse_size_mb, take=True) if plain else None
    return Size(
        cpus_per_task=_number(settings, "request_cpus") or 1,
        memory_mb=Amount(memory_mb or _number(settings, "request_memory") or 0),
        gpus=Amount(_number(settings, "request_gpus") or 0),
    )
