"""The sh text that tells the runner what to do. Every piece of the user's text is quoted here, once."""

from collections.abc import Iterator, Mapping, Sequence
from shlex import join, quote

from msgspec import Struct

from jobferry.model.job import Job, Output, Resources
from jobferry.sites.settings import ClusterSettings

_QUICK_TICK_S, _SLOW_TICK_S = 1, 10
_SHORT_JOB_S = 120
_CPU_LIMIT_GRACE_S = 5


class Staged(Struct, frozen=True):
    """How one input gets into the job's folder: the runner's function, and its arguments around the name."""

    function: str
    source: str
    extra: tuple[str, ...] = ()


def parcel_script(index_variable: str | None, embedded: bool, walltime_s: int | None, has_inputs: bool) -> str:
    """`index_variable` is None for a single job, which may inherit one from the job that submitted it."""
    quick = embedded or (walltime_s or _SHORT_JOB_S) < _SHORT_JOB_S
    return (
        f"jf_index={'${' + index_variable + ':?}' if index_variable else 0}\n"
        f"jf_tick_s={_QUICK_TICK_S if quick else _SLOW_TICK_S}\n"
        f"jf_inputs={'$jf_parcel/..' if has_inputs else ''}\n"
    )


def setup_script(settings: ClusterSettings, environments: Sequence[Sequence[str]]) -> str | None:
    """None where the job can inherit all it needs from the submitting shell."""
    parts = [((), settings.setup)] if settings.setup else []
    steps = [*parts, *((arguments, settings.environments[name]) for name, *arguments in environments)]
    if not steps and not settings.ssh:
        return None
    lines = [f"PATH=$PATH:{quote(settings.bin_path)}"] if settings.bin_path else []
    for arguments, text in steps:
        lines += [f"set -- {join(arguments)}", f"eval {quote(text)} || return"]
    return "\n".join([*lines, ":\n"])


def job_spec(submission: int, number: int, job: Job, resources: Resources, staged: Mapping[str, Staged]) -> str:
    tell_changes = bool(job.inputs) and not job.chdir
    return "\n".join(
        [
            f"jf_job={number} jf_limit_s={resources.walltime_s or 0} jf_place={quote(job.chdir or '')}",
            f"jf_tell_changes={'yes' if tell_changes else ''}",
            _function("jf_stage_in", " &&\n".join(_stage_in(job, staged))),
            _function("jf_launch", "\n".join(_launch(f"{submission}.{number}", number, job, resources))),
            _function("jf_stage_out", "\n".join(map(_stage_out, job.outputs or ()))),
            "jf_run_job\n",
        ]
    )


def _function(name: str, body: str) -> str:
    return f"{name}() {{\n{body or ':'}\n}}"


def _stage_in(job: Job, staged: Mapping[str, Staged]) -> Iterator[str]:
    # A folder comes before the inputs that lie inside it.
    for entry in sorted(job.inputs, key=lambda entry: (entry.name != ".", entry.name)):
        how = staged[entry.name]
        yield join([how.function, how.source, entry.name, *how.extra])
        # A catalogue entry is not the job's to change.
        if (entry.executable or entry.name == job.command[0]) and how.function != "jf_link":
            yield f"chmod u+x {quote('./' + entry.name)}"
    for stream, name in (("stdout", job.streams.stdout), ("stderr", job.streams.stderr)):
        if name and not (stream == "stderr" and job.streams.joined):
            # The link makes the runner's own redirection land in the named file.
            yield f'jf_make_room {quote(name)} && ln -s "$PWD"/{quote(name)} "$jf_home/{stream}"'


def _launch(job_id: str, number: int, job: Job, resources: Resources) -> Iterator[str]:
    if resources.cputime_s:
        yield f"ulimit -S -t {resources.cputime_s} && ulimit -H -t {resources.cputime_s + _CPU_LIMIT_GRACE_S}"
    if job.streams.stdin:
        yield f"exec <{quote('./' + job.streams.stdin)}"
    if job.streams.joined:
        yield "exec 2>&1"
    ours = {
        "JOBFERRY_JOB": job_id,
        "JOBFERRY_INDEX": number,
        "JOBFERRY_CPUS": resources.cpus,
        "JOBFERRY_TASKS": resources.task_count,
    }
    yield f'export OMP_NUM_THREADS="${{OMP_NUM_THREADS:-{resources.cpus_per_task}}}"'
    yield join(["export", *(f"{name}={value}" for name, value in (*ours.items(), *job.environment))])
    program, *arguments = job.command
    if not program.startswith(("/", "./")) and any(entry.name == program for entry in job.inputs):
        program = f"./{program}"
    yield join(["exec", program, *arguments])


def _stage_out(output: Output) -> str:
    if output.url:
        return join(["jf_upload", output.name, output.url])
    if output.listing:
        return join(["jf_deliver_listed", output.name])
    if output.pattern:
        return join(["jf_expect_match", output.name, output.name.replace("**/", "*")])
    return join(["jf_expect", output.name])
