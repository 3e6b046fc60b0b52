"""Where a batch script runs: beside its files where the batch commands are on this machine, else in a fresh folder."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from msgspec import structs

from jobferry.batch.table import script_reader
from jobferry.dispatch.placing.groups import Member
from jobferry.dispatch.placing.in_place import clusters_named_by
from jobferry.dispatch.placing.planning import shares_files
from jobferry.dispatch.workspace import Workspace
from jobferry.model.errors import InputError, NoPlaceError
from jobferry.model.job import DEFAULT_RERUNS, AnyOf, Attribute, Condition, Job, Source, conditions_in
from jobferry.model.script import JOB_NAME, LATE, START_FOLDER, Diversion, Script, spelt_out
from jobferry.model.sweep import Sweep, fill


def place_scripts(workspace: Workspace, jobs: Sequence[Job], folder: Path) -> list[Job]:
    """Raises NoPlaceError for a script of a kind that no configured cluster has."""

    @cache
    def sees_folder(name: str) -> bool:
        return not workspace.configured[name].ssh and shares_files(workspace, name)

    def placed(job: Job, script: Script) -> Job:
        if not (fitting := [name for name, each in workspace.configured.items() if each.system == script.system]):
            raise NoPlaceError(
                f"{job.origin} is written for {script.system}, and no cluster of that kind is configured. "
                "Add one with `jobferry clusters add`.\nNothing was sent."
            )
        allowed = [name for name in fitting if name in (clusters_named_by(job) or fitting)]
        if job.chdir or job.checkpoint or not (here := list(filter(sees_folder, allowed))):
            return job
        if script.sandboxed or any(entry.origin != job.origin for entry in job.inputs):
            form = _beside_its_files(job, script, folder)
            return structs.replace(job, alternatives=tuple(structs.replace(form, only_on=name) for name in here))
        if here != allowed:
            workspace.tell(
                f"{job.origin} stays on {' or '.join(here)}, beside its files; --input lets it go elsewhere."
            )
        choice = AnyOf(tuple((Condition(Attribute.CLUSTER_NAME, "=", name),) for name in here))
        requires = (*(choice.options[0] if len(here) == 1 else [choice]), *job.requires)
        return structs.replace(_beside_its_files(job, script, folder), requires=requires)

    return [placed(job, job.script) if job.script else job for job in jobs]


def _beside_its_files(job: Job, script: Script, folder: Path) -> Job:
    # Where sh is dash, these would not get as far as the submit command, and `module` is one of them.
    functions = (f"{name}={value}" for name, value in os.environ.items() if name.startswith("BASH_FUNC_"))
    script = structs.replace(script, functions=tuple(text for text in functions if _is_text(text)))
    job = structs.replace(job, script=script)
    given = [entry for entry in job.inputs if entry.origin != job.origin]
    if not script.sandboxed and any(Path(entry.location) != folder / entry.name for entry in given):
        return job  # The folder lacks something that a flag names.
    if script.sandboxed or any(entry.source is not Source.LOCAL for entry in job.inputs):
        return structs.replace(job, script=structs.replace(script, submitted_in=str(folder)))
    program, *arguments = job.command
    program = next((entry.location for entry in job.inputs if entry.name == program and entry.executable), program)
    at_home = {name for name, _ in script.returns}
    return structs.replace(
        job,
        command=(program, *arguments),
        chdir=str(folder),
        inputs=(),
        outputs=tuple(output for output in job.outputs or () if output.name not in at_home),
        reruns=DEFAULT_RERUNS if script.rerunnable else 0,
    )


def _is_text(value: str) -> bool:
    return value == value.encode(errors="replace").decode()


def _require_own_files(sweep: Sweep) -> None:
    """What the members of the script's own array share is the script's business."""
    for form in sweep.job.forms:
        if not (script := form.script) or not (form.chdir or script.submitted_in) or sweep.count == script.members:
            continue
        for stream in filter(None, (script.stdout, script.stderr)):
            path = _whole_path(form, script, stream)
            if stream.path == "/dev/null" or any(map(script_reader(script.system).BATCH_ID.search, LATE.findall(path))):
                continue
            arrays = sweep.numbers[: sweep.count // script.members]
            if len({fill(path, values) for values in sweep.rows(arrays)}) < len(arrays):
                name = spelt_out(fill(stream.path.replace(JOB_NAME, form.name), sweep.values(sweep.first)))
                advice = "put the batch job's id in that name, as with Slurm's %j"
                raise InputError(f"several jobs of the sweep would write to {name}; {advice}", form.origin)


def _whole_path(job: Job, script: Script, stream: Diversion) -> str:
    start = job.chdir or script.submitted_in or ""
    path = posixpath.join(start, script.home, script.folder or "", stream.path.replace(START_FOLDER, start))
    if stream.in_folder and (path.endswith("/") or os.path.isdir(path)):  # noqa: PTH112 - it may hold a slot's NUL
        path = posixpath.join(path, stream.in_folder)
    return path.replace(JOB_NAME, job.name)


def tell_of_scripts(workspace: Workspace, members: Iterable[Member]) -> None:
    """Raises InputError where the jobs of a sweep would write their output to one file."""
    checked = set()
    for member in members:
        job, placement, sweep = member.group.job, member.placement, member.group.sweep
        if job.script and sweep.first not in checked:
            checked.add(sweep.first)
            _require_own_files(sweep)
        if not job.script or placement.held:
            continue
        if not placement.candidate:
            if any(condition.attribute is Attribute.QUEUE for condition in conditions_in(job.requires)):
                workspace.tell(f"{job.origin} is tied to a queue; --any-queue lifts that, and --queue names another.")
        elif not (form := member.form).chdir and not (form.script and form.script.submitted_in):
            holding = "only its inputs" if form.inputs else "none of your files (see --input)"
            workspace.tell(
                f"On {placement.candidate.target.cluster.name}, {job.origin} runs in a fresh folder that holds "
                f"{holding}; `jobferry fetch` brings back what it makes."
            )
