"""What a description or the flags say, before it is checked as a whole and made a Job."""

import math
from collections.abc import Iterable

from msgspec import Struct, field, structs

from jobferry.model.errors import InputError
from jobferry.model.job import (
    DEFAULT_RERUNS,
    AnyOf,
    Attribute,
    Condition,
    Input,
    Job,
    Notice,
    Output,
    Reference,
    Requirement,
    Resources,
    Source,
    Streams,
    Wishes,
)
from jobferry.model.patterns import within
from jobferry.model.script import Script, Topic
from jobferry.model.sweep import Axis

LONGEST_ARGUMENT_BYTES = 128 * 1024 - 1  # Linux's limit.


class Draft(Struct):
    """None and () mean "not said"."""

    origin: str = ""
    default_name: str | None = None
    name: str | None = None
    command: tuple[str, ...] | None = None
    script: Script | None = None
    system: str | None = None  # Whose directives to read.
    members: Axis | None = None  # Of a script's own array.
    throttle: int | None = None
    directed: tuple[Topic, ...] = ()
    cpus: int | None = None
    nodes: int | None = None
    tasks: int | None = None
    task_per_cpu: bool | None = None
    tasks_per_node: int | None = None
    memory_mb: int | None = None
    memory_per_cpu_mb: int | None = None
    gpus: tuple[str | None, int] | None = None
    walltime_s: int | None = None
    cputime_s: int | None = None
    references: tuple[Reference, ...] = ()
    exclusive: bool | None = None
    clusters: list[str] | None = None
    queues: list[str] | None = None
    any_queue: bool | None = None
    requires: tuple[Requirement, ...] = ()
    inputs: tuple[Input, ...] = ()
    implied_inputs: tuple[Input, ...] = ()  # Sent unless an input has the name already.
    excludes: tuple[str, ...] = ()
    outputs: tuple[Output, ...] = ()
    declared_outputs_only: bool | None = None
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    joined: bool | None = None
    environment: tuple[tuple[str, str], ...] = ()
    chdir: str | None = None
    checkpoint: str | None = None
    each: tuple[Axis, ...] = ()
    table: Axis | None = None
    keep_going: bool | None = None
    retries: int | None = None
    reruns: int | None = None
    priority: int | None = None
    start_at: float | None = None
    notices: tuple[Notice, ...] = ()
    directives: tuple[str, ...] = ()
    understood: int = 0
    log_folder: str | None = None
    dry_run: bool | None = None
    grid_attributes: tuple[tuple[str, str], ...] = ()
    policy: str | None = None
    indexes: tuple[str, ...] = ()
    subject: str | None = None
    vo: str | None = None
    seed: int | None = None
    alternatives: list["Draft"] = field(default_factory=list)
    on: dict[str, "Draft"] = field(default_factory=dict)


_ADDED_TO = frozenset({"requires", "implied_inputs", "excludes", "outputs", "environment", "directives", "each"})
_UNSAID = Draft()


def overlay(base: Draft, top: Draft) -> Draft:
    """`top` replaces single values, and adds to lists."""
    if top == _UNSAID:
        return base
    changes = {}
    for name in Draft.__struct_fields__:
        if (value := getattr(top, name)) != getattr(_UNSAID, name) and name != "origin":
            changes[name] = getattr(base, name) + value if name in _ADDED_TO else value
    replaced = {entry.name for entry in top.inputs}
    changes["inputs"] = (*(entry for entry in base.inputs if entry.name not in replaced), *top.inputs)
    lifted = {Attribute.CLUSTER} if top.clusters else set()
    if base.script and top.command:
        changes["command"] = (*(base.command or ()), *top.command)  # As in `sbatch job.sh ARGUMENT`.
    if top.queues or top.any_queue:
        changes["queues"] = top.queues
        lifted.add(Attribute.QUEUE)
    changes["requires"] = _without(base.requires, lifted) + top.requires
    return structs.replace(base, **changes)


def _without(requirements: tuple[Requirement, ...], lifted: set[Attribute]) -> tuple[Requirement, ...]:
    kept: list[Requirement] = []
    for requirement in requirements:
        if isinstance(requirement, AnyOf):
            options = tuple(_without(option, lifted) for option in requirement.options)
            if all(options):
                kept.append(AnyOf(options))
        elif requirement.attribute not in lifted:
            kept.append(requirement)
    return tuple(kept)


def axes_of(draft: Draft, flags: Draft) -> list[Axis]:
    """A flag's parameter replaces the file's of that name."""
    if not (draft.members or draft.each or draft.table or flags.each or flags.table):
        return []
    replaced = {axis.names for axis in flags.each}
    tables = [axis for axis in (draft.members, flags.table or draft.table) if axis]
    return [*tables, *(axis for axis in draft.each if axis.names not in replaced), *flags.each]


def finish(draft: Draft, flags: Draft) -> Job:
    """The job in all its forms. Flags override each of them."""
    job = _job(overlay(draft, flags))
    if not draft.alternatives and not draft.on:
        return job
    forms = [_job(overlay(alternative, flags)) for alternative in draft.alternatives]
    forms += [
        structs.replace(_job(overlay(overlay(draft, override), flags)), only_on=cluster)
        for cluster, override in draft.on.items()
    ]
    return structs.replace(job, alternatives=tuple(forms))


def _job(draft: Draft) -> Job:
    if not draft.command or not draft.command[0].strip():
        raise InputError("there is no command to run", draft.origin)
    if max(map(len, map(str.encode, (*draft.command, *map("=".join, draft.environment))))) > LONGEST_ARGUMENT_BYTES:
        raise InputError("an argument or variable is longer than the system's limit of 128 kB", draft.origin)
    return Job(
        name=draft.name or draft.default_name or draft.command[0].rpartition("/")[2],
        command=_command(draft),
        resources=_resources(draft),
        requires=(
            *_one_of(Attribute.CLUSTER_NAME, draft.clusters),
            *_one_of(Attribute.QUEUE, draft.queues),
            *draft.requires,
        ),
        wishes=Wishes(
            draft.priority,
            draft.start_at,
            draft.notices,
            draft.directives,
            draft.directed,
            draft.throttle,
            draft.understood,
        ),
        inputs=_inputs(draft),
        excludes=draft.excludes,
        outputs=_outputs(draft),
        streams=Streams(draft.stdin, draft.stdout, draft.stderr, bool(draft.joined)),
        environment=tuple(dict(draft.environment).items()),
        chdir=draft.chdir,
        checkpoint=draft.checkpoint,
        retries=draft.retries or 0,
        reruns=draft.reruns if draft.reruns is not None else 0 if draft.chdir else DEFAULT_RERUNS,
        log_folder=draft.log_folder,
        dry_run=bool(draft.dry_run),
        grid_attributes=draft.grid_attributes,
        script=draft.script,
        origin=draft.origin,
    )


def _outputs(draft: Draft) -> tuple[Output, ...] | None:
    if draft.declared_outputs_only or draft.chdir or not all(output.keep for output in draft.outputs):
        return draft.outputs
    # To keep something on the cluster is not to say that the rest is unwanted.
    return (*draft.outputs, Output(".")) if draft.outputs else None


def _command(draft: Draft) -> tuple[str, ...]:
    """Run in place, a program that would have been an input is the one in that folder."""
    program, *arguments = draft.command or ()
    if draft.chdir and any(entry.name == program for entry in draft.implied_inputs):
        program = f"./{program}"
    return (program, *arguments)


def _one_of(attribute: Attribute, values: list[str] | None) -> tuple[Requirement, ...]:
    if not values:
        return ()
    conditions = [Condition(attribute, "=", value) for value in dict.fromkeys(values)]
    return (conditions[0] if len(conditions) == 1 else AnyOf(tuple((condition,) for condition in conditions)),)


def _resources(draft: Draft) -> Resources:
    cpus = draft.cpus or draft.tasks or draft.nodes or 1
    tasks = draft.tasks or (cpus if draft.task_per_cpu else None)
    nodes = draft.nodes or (math.ceil((tasks or 1) / draft.tasks_per_node) if draft.tasks_per_node else None)
    if tasks and nodes and tasks < nodes:
        raise InputError(f"{nodes} nodes need at least as many tasks, not {tasks}", draft.origin)
    if cpus % (shares := tasks or nodes or 1):
        among = "tasks" if tasks else "nodes"
        raise InputError(f"cpus is the job's total, and {cpus} do not divide among {shares} {among}", draft.origin)
    gpu_type, gpus = draft.gpus or (None, 0)
    if nodes and 0 < gpus < nodes:
        raise InputError(f"gpus is the job's total, and {gpus} do not divide among {nodes} nodes", draft.origin)
    return Resources(
        cpus=cpus,
        nodes=nodes,
        tasks=tasks,
        memory_mb=draft.memory_mb or (draft.memory_per_cpu_mb and draft.memory_per_cpu_mb * cpus),
        gpus=gpus,
        gpu_type=gpu_type if gpus else None,
        walltime_s=draft.walltime_s,
        cputime_s=draft.cputime_s,
        references=() if draft.walltime_s else draft.references,
        exclusive=bool(draft.exclusive),
    )


def _inputs(draft: Draft) -> tuple[Input, ...]:
    if draft.chdir:
        if draft.checkpoint:
            raise InputError("a job with chdir needs no checkpoint, as its whole folder outlives it", draft.origin)
        if draft.inputs:
            raise InputError("a job with chdir runs in place and takes no inputs", draft.inputs[0].origin)
        return ()
    inputs = _by_name(draft.inputs)
    for entry in draft.implied_inputs:
        if entry.name in inputs:
            entry = structs.replace(inputs[entry.name], executable=entry.executable or inputs[entry.name].executable)
        elif "/" in entry.name and any(
            entry.name.startswith(f"{name}/") for name, given in inputs.items() if given.source != Source.LOCAL
        ):
            continue
        inputs[entry.name] = entry
    if draft.checkpoint and any(within(name, draft.checkpoint) for name in inputs):
        raise InputError(f"the checkpoint folder '{draft.checkpoint}' cannot also hold an input", draft.origin)
    return distinct_inputs(inputs.values())


def _by_name(entries: Iterable[Input]) -> dict[str, Input]:
    inputs: dict[str, Input] = {}
    for entry in entries:
        if inputs.setdefault(entry.name, entry).location != entry.location:
            raise InputError(f"two different inputs are both named '{entry.name}'", entry.origin)
    return inputs


def distinct_inputs(entries: Iterable[Input]) -> tuple[Input, ...]:
    """Each once. Raises InputError for two that would get in each other's way."""
    inputs = _by_name(entries)
    for outer in inputs.values():
        if outer.source is not Source.LOCAL:
            # What is written below a link would land in the catalogue's own copy.
            for name in inputs:
                if name != outer.name and within(name, outer.name):
                    raise InputError(f"the input '{name}' lies inside the input '{outer.name}'", outer.origin)
    return tuple(inputs.values())
