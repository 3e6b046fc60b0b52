"""Descriptions and plans as `check` and `plan` show them."""

import shlex
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import click

from jobferry.cli.output import print_table, printable, say
from jobferry.describe.sweeps import as_shown, job_at
from jobferry.model.job import Input, Job, Source
from jobferry.model.sweep import Sweep
from jobferry.model.units import counted, format_duration, format_megabytes

if TYPE_CHECKING:
    from jobferry.dispatch.sending.submitting import Planned

_VALUES_SHOWN = 8


def _source(entry: Input) -> str:
    return f"rc:{entry.location}" if entry.source is Source.CATALOGUE else entry.location


def _streams(job: Job) -> dict[str, str | None]:
    if not (script := job.script):
        return {"stdin": job.streams.stdin, "stdout": job.streams.stdout, "stderr": job.streams.stderr}
    stdout, stderr = (stream.path if stream else None for stream in (script.stdout, script.stderr))
    return {"stdin": job.streams.stdin or script.stdin, "stdout": stdout, "stderr": stdout if script.joined else stderr}


def _variables(job: Job) -> dict[str, str]:
    return dict((*(job.script.variables if job.script else ()), *job.environment))


def description_json(job: Job) -> dict[str, object]:
    resources = (job := as_shown(job)).resources
    return {
        "name": job.name,
        "command": job.command,
        **{key: getattr(resources, key) for key in ("cpus", "nodes", "tasks", "gpus", "gpu_type", "memory_mb")},
        "walltime_s": resources.walltime_s,
        "cputime_s": resources.cputime_s,
        "requires": [str(requirement) for requirement in job.requires],
        "inputs": [{"name": e.name, "source": _source(e), "executable": e.executable} for e in job.inputs],
        "outputs": None
        if job.outputs is None
        else [{"name": o.name, "url": o.url, "keep": o.keep} for o in job.outputs],
        **_streams(job),
        "env": _variables(job),
        "system": job.script and job.script.system,
        "directives": job.wishes.directives,
        "chdir": job.chdir,
        "retries": job.retries,
        "grid_only": [name for name, _ in job.grid_attributes],
        "only_on": job.only_on,
        "alternatives": [description_json(form) for form in job.alternatives],
    }


def _facts(job: Job) -> dict[str, object]:
    resources, wishes = job.resources, job.wishes
    outputs = [f"{o.name} to {o.url}" if o.url else "@" * o.listing + o.name for o in job.outputs or ()]
    return {
        "command": shlex.join(job.command),
        "cpus": resources.cpus,
        "nodes": resources.nodes,
        "tasks": resources.tasks,
        "memory": resources.memory_mb and format_megabytes(resources.memory_mb),
        "gpus": resources.gpus and f"{resources.gpus} {resources.gpu_type or ''}".strip(),
        "time": resources.walltime_s and format_duration(resources.walltime_s),
        "cpu time": resources.cputime_s and format_duration(resources.cputime_s),
        "scaled time": [
            f"{format_duration(r.seconds)} where {r.benchmark} is {r.score:g}" for r in resources.references
        ],
        "exclusive": resources.exclusive and "yes",
        "requires": [str(requirement) for requirement in job.requires],
        "folder": job.chdir or (job.script and (job.script.folder or job.script.home)),
        "inputs": [f"{entry.name} from {_source(entry)}" for entry in job.inputs],
        "outputs": "all that the job makes" if job.outputs is None else outputs,
        **_streams(job),
        "env": [f"{name}={value}" for name, value in _variables(job).items()],
        "at once": wishes.throttle or (job.script and job.script.at_once),
        "kept": [f"{output.name} as rc:{output.keep}" for output in job.outputs or () if output.keep],
        "checkpoint": job.checkpoint,
        "retries": job.retries,
        "priority": wishes.priority,
        "not before": wishes.start_at and datetime.fromtimestamp(wishes.start_at).isoformat(" "),
        "notify": [f"{notice.flags} {' '.join(notice.addresses)}" for notice in wishes.notices],
        "directives": list(wishes.directives),
        "log folder": job.log_folder,
        "dry run": job.dry_run and "yes",
        "grid only": [f"{name} {value}" for name, value in job.grid_attributes],
    }


def print_description(job: Job) -> None:
    """Of a further form, only what differs."""
    lines = [job.name + (f" ({job.origin})" if job.origin else "")]
    shared = _facts(job)
    for form in job.forms:
        if form is not job:
            lines.append(f"  on {form.only_on}:" if form.only_on else "  or else:")
        for key, value in (shared if form is job else _facts(form)).items():
            if value if form is job else value != shared[key]:
                for number, item in enumerate(value if isinstance(value, list) and value else [value or "-"]):
                    lines.append(f"{'  ' if form is job else '    '}{'' if number else key:12}{item}")
    click.echo("\n".join(map(printable, lines)))


def print_sweep(sweep: Sweep) -> None:
    if sweep.axes:
        say(f"{counted(sweep.count, 'job')}, for each")
        for axis in sweep.axes:
            for name, column in zip(axis.names, axis.columns, strict=True):
                shown = column if len(column) <= _VALUES_SHOWN else [*column[: _VALUES_SHOWN - 2], "...", column[-1]]
                say(printable(f"  {name:11} {', '.join(shown)}"))
        say("The first:")
    print_description(as_shown(job_at(sweep, sweep.first)))


def _row(entry: "Planned") -> tuple[str, str, str | None, str | None, str]:
    from jobferry.api.plans import reason_for

    member, count = entry.member, len(entry.member.numbers)
    candidate, reason = member.placement.candidate, " ".join(reason_for(member.placement).split())
    label = candidate.target.label if candidate else None
    wait = None if (wait_s := member.placement.expected_wait_s) is None else format_duration(wait_s)
    if count == 1:
        return str(member.numbers[0]), member.group.sweep.name_of(member.numbers[0]), label, wait, reason
    return (
        f"{count} from {member.numbers[0]}",
        member.group.sweep.title,
        label,
        wait,
        f"the first: {reason}" if label else reason,
    )


def print_plan(planned: "Sequence[Planned]") -> None:
    rows = list(map(_row, planned))
    if planned[0].verdicts is None:
        print_table(["JOB", "NAME", "QUEUE", "WAIT", "REASON"], rows)
        return
    for (number, name, label, _, reason), entry in zip(rows, planned, strict=True):
        say(f"{number} {printable(name)}: {f'{label}, ' if label else ''}{reason}")
        width = max((len(verdict.label) for verdict in entry.verdicts or ()), default=0)
        for verdict in entry.verdicts or ():
            say(f"  {'*' if verdict.label == label else ' '} {verdict.label:{width}}  {verdict.text}")
