"""Batch scripts and HTCondor submit files. Relative paths start at the current folder, as they do for sbatch."""

import glob
import math
import os
import re
from pathlib import Path

from msgspec import structs

from jobferry.batch import table
from jobferry.batch.scripts import Amount, Directive, Per, Reading, Size, Source, interpreter_of
from jobferry.describe import names
from jobferry.describe.draft import Draft
from jobferry.model.errors import InputError
from jobferry.model.job import DEFAULT_RERUNS, Attribute, Condition, Output
from jobferry.model.script import Topic
from jobferry.model.sweep import Axis
from jobferry.reading.text import read_text

LARGEST_SCRIPT_MB = 4  # Slurm's own default limit.
_ONLY_TEXT = re.compile(r"(?:^|\s)#|\b(?:echo|printf) [^;&|]{0,200}$")


def system_of(text: str, path: Path, notes: list[str]) -> str | None:
    """Whose directives come first, or else whose suffix the file has."""
    readers = {system: table.script_reader(system) for system in table.SYSTEMS}
    marks = {system: found for system, reader in readers.items() if (found := reader.MARK.search(text))}
    # In a script, only a comment can be a directive.
    marked = [s for s, found in marks.items() if "#" in found[0] or not text.startswith("#!")]
    marked.sort(key=lambda system: marks[system].start())
    if marked[1:]:
        notes.append(f"{path}: is read as a script for {marked[0]}; for its other directives, add --system {marked[1]}")
    by_suffix = [system for system, reader in readers.items() if path.suffix.lower() in reader.SUFFIXES]
    return next(iter(marked + by_suffix), None)


def read_script(system: str, path: Path, base: Path, flags: Draft, notes: list[str]) -> list[Draft]:
    def matches(pattern: str) -> list[str]:
        found = sorted(glob.glob(pattern, root_dir=base))  # noqa: PTH207 - keeps names as written
        return [name.rstrip("/") + "/" * (base / name).is_dir() for name in found]

    source = Source(_text_of(path), str(path), os.environ, lambda name: read_text(base / name), matches)
    reader = table.script_reader(system)
    if reader.REQUEUE:
        _refuse_requeueing(source, reader.REQUEUE)
    try:
        drafts = [_draft(reading, source, base, flags) for reading in reader.read(source)]
    except ValueError as error:
        raise InputError(str(error), str(path)) from None
    notes += (f"{place}: {note}" for note, place in source.notes.items())
    return drafts


def _refuse_requeueing(source: Source, command: re.Pattern[str]) -> None:
    """The batch system would refuse, and the script would then pass for a success with its work undone."""
    calls = re.compile(rf"(?<![\w.-])({command.pattern})")
    for number, line in enumerate(source.text.split("\n"), 1):
        if (call := calls.search(line)) and not _ONLY_TEXT.search(line[: call.start()]):
            advice = "use --checkpoint, with which jobferry runs it again after its time limit or a preemption"
            raise InputError(f"a job cannot requeue itself with {call[1]}; {advice}", f"{source.path}:{number}")


def _text_of(path: Path) -> str:
    """A lone carriage return is the script's own, unless it is what ends the lines."""
    text = read_text(path, LARGEST_SCRIPT_MB)
    written = path.read_bytes().decode("utf-8-sig", errors="replace")
    return written.replace("\r\n", "\n") if "\n" in written else text


def _draft(reading: Reading, source: Source, base: Path, flags: Draft) -> Draft:
    columns = reading.columns
    members = Axis(tuple(columns), tuple(columns.values())) if columns else None
    script = structs.replace(reading.script, members=len(members) if members else 1)
    directives, directed = _directives(reading, flags, source)
    draft = Draft(
        origin=source.path,
        name=reading.name,
        command=reading.command,
        script=script,
        members=members,
        throttle=reading.throttle,
        walltime_s=reading.walltime_s,
        cputime_s=reading.cputime_s,
        queues=reading.queues or None,
        requires=(Condition(Attribute.SYSTEM, "=", script.system),),
        directives=directives,
        understood=sum(bool(each.topics) and not each.lost and each.text in directives for each in reading.directives),
        directed=directed,
        retries=reading.retries,
        reruns={True: DEFAULT_RERUNS, False: 0, None: None}[script.rerunnable],
        implied_inputs=tuple(names.input_from(place, base, name, source.path) for place, name in reading.inputs),
        outputs=tuple(Output(names.inner_name(name)) for name in reading.outputs or ()),
        declared_outputs_only=reading.outputs is not None or None,
    )
    _set_totals(draft, reading.size, flags)
    if reading.program:
        _add_program(draft, reading, base / reading.program)
    draft.script = structs.replace(draft.script or script, own_words=len(draft.command or ()))
    if script.warning and not (reading.walltime_s or flags.walltime_s):
        raise ValueError("a signal before the time limit needs that limit; add --time")
    return draft


def _add_program(draft: Draft, reading: Reading, path: Path) -> None:
    """One that is named by its whole path, and is not here, is taken to be on the cluster."""
    present = os.path.isfile(path)  # noqa: PTH113 - the name may be too long for a path
    if present and os.access(path, os.R_OK) and _has_windows_line_ends(path) and draft.script:
        interpreter = interpreter_of(text := _text_of(path))
        draft.script = structs.replace(draft.script, text=text, position=len(interpreter))
        draft.command = (*interpreter, *reading.command)
    elif present or not reading.command[0].startswith("/"):
        draft.implied_inputs += (names.input_from(str(path), path.parent, path.name, draft.origin, executable=True),)
        draft.command = (path.name, *reading.command[1:])


def _has_windows_line_ends(path: Path) -> bool:
    with path.open("rb") as file:
        first = file.readline(4096)
    return first.startswith(b"#!") and first.endswith(b"\r\n")


def _directives(reading: Reading, flags: Draft, source: Source) -> tuple[tuple[str, ...], tuple[Topic, ...]]:
    """Those that no flag replaces, and the topics that are left to them."""
    given = {
        Topic.SHAPE: flags.cpus or flags.nodes or flags.tasks,
        Topic.MEMORY: flags.memory_mb,
        Topic.GPUS: flags.gpus,
        Topic.TIME: flags.walltime_s,
    }
    replaced = {topic for topic, flag in given.items() if flag}
    replaced = replaced.union(*(directive.topics for directive in reading.directives if directive.topics & replaced))

    def kept(directive: Directive) -> str | None:
        if not directive.topics & replaced:
            return directive.text
        if directive.lost:
            source.notes[f"the flags replace `{directive.text}`, and so drop {directive.lost}"] = source.path
        return directive.remainder

    directed = [topic for topic in Topic if reading.states_size and topic not in (*replaced, Topic.TIME)]
    return tuple(filter(None, map(kept, reading.directives))), tuple(directed)


def _set_totals(draft: Draft, size: Size, flags: Draft) -> None:
    """What the script asks for each node, task or CPU stays the same for each, however many the flags make them."""
    nodes, each = flags.nodes or size.nodes, size.tasks_per_node
    tasks = flags.tasks or (size.tasks if not (flags.nodes and each) else None) or (nodes or 1) * (each or 1)
    if flags.cpus and not flags.tasks and size.cpus_per_task == 1 and tasks > (nodes or 1):
        tasks = flags.cpus
    if flags.nodes and not flags.tasks:
        tasks = max(tasks, flags.nodes)
    nodes = min(nodes, tasks) if nodes else math.ceil(tasks / each) if each else None
    cpus = flags.cpus or tasks * size.cpus_per_task
    counts = {Per.JOB: 1, Per.NODE: nodes or 1, Per.TASK: tasks, Per.CPU: cpus}

    def total(amount: Amount | None) -> int:
        return amount.number * counts[amount.per] if amount else 0

    counts[Per.GPU] = flags.gpus[1] if flags.gpus else total(size.gpus)
    draft.nodes, draft.tasks, draft.cpus = nodes, tasks if tasks > 1 else None, cpus
    draft.memory_mb, draft.exclusive = total(size.memory_mb) or None, size.exclusive
    draft.gpus = (size.gpu_type, total(size.gpus))
