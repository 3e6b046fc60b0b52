"""The sh text that tells the runner what to do. Every piece of the user's text is quoted here, once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from shlex import join, quote

from msgspec import Struct

from jobferry.model.job import Job, Output, Resources
from jobferry.model.patterns import as_ere, fixed_start, within
from jobferry.model.script import LATE, Script
from jobferry.model.sweep import fill, slots_in
from jobferry.sites.settings import ClusterSettings

SCRIPT_FILE = "script"  # In the parcel's folder.

_QUICK_TICK_S, _SLOW_TICK_S = 1, 10
_CPU_LIMIT_GRACE_S = 5
_IN_BASH = '[ -z "${BASH_VERSION:-}" ] ||'
# `set -e` would also stop at what fails inside `module` or a sourced file, which are not written for it.
# `[ test ] && ...` raises no ERR, but leaves its status to the file that it ends. So the last command is remembered:
# a failure is harmless if that was a test, outside any function, which raised no ERR of its own.
# jf_test holds the depth of that test's file. The handlers' own calls are noted too, hence jf_earlier.
_WATCH_SETUP = r"""jf_note() {
    case ${FUNCNAME[1]:-} in jf_*) return 0 ;; esac
    jf_earlier_test=${jf_test:-} jf_test=''
    case ${FUNCNAME[1]:-}:$BASH_COMMAND in 'source:[ '* | 'source:[[ '* | 'source:test '*) jf_test=$1 ;; esac
    [ "$1" -gt 1 ] || jf_earlier=${jf_command:-} jf_command=$BASH_COMMAND
}
jf_on_error() {
    if [ "$1" -eq 1 ] && [ "${jf_earlier_test:-0}" -gt "$2" ]; then jf_test=$2; return 0; fi
    jf_test=''
    case $BASH_COMMAND in '('*) jf_earlier=$BASH_COMMAND ;; esac
    [ "$2" -gt 1 ] || jf_failed "$1" "$jf_earlier"
}
jf_on_end() {
    case $1:${jf_earlier_test:-} in 0:* | 1:?*) ;; *) jf_failed "$1" "${jf_earlier:-its last command}" ;; esac
}
jf_failed() {
    printf "'%s' ended with status %s; if that is harmless, write '|| true' after it\n" "$2" "$1" >&2
    return 1
}"""
_TRAPS = """{
    set -T
    trap 'jf_on_error $? ${#BASH_SOURCE[@]} || return 1' ERR
    trap 'jf_note ${#BASH_SOURCE[@]} "$_"' DEBUG
}"""


class Staged(Struct, frozen=True):
    """How one input gets into the job's folder: the runner's function, and its arguments around the name."""

    function: str
    source: str
    extra: tuple[str, ...] = ()
    chmod: str | None = None
    fallbacks: tuple["Staged", ...] = ()
    is_folder: bool = False  # A local one.


class RunnerSettings(Struct):
    index_variable: str | None  # None for a single batch job, which may inherit one from the job that sent it.
    quick: bool  # Whether time limits and cancelling are checked every second.
    cache: str | None
    prelude: str = ""  # The batch system's own sh text.
    allocation: str = ""  # For a job of several tasks: sh text that lists the hosts of the batch job.
    shared_tickets: int = 0  # 0 where each batch job has a ticket of its own.
    lanes: int = 1
    budget_s: int = 0
    patience: int = 0  # Failures in a row, with no success anywhere, at which the parcel halts.


def parcel_script(settings: RunnerSettings) -> str:
    return (
        f"jf_index={'${' + settings.index_variable + ':?}' if settings.index_variable else 0}\n"
        f"jf_tick_s={_QUICK_TICK_S if settings.quick else _SLOW_TICK_S} jf_cache={quote(settings.cache or '')}\n"
        f"jf_shared_tickets={settings.shared_tickets} jf_lanes={settings.lanes}\n"
        f"jf_budget_s={settings.budget_s} jf_patience={settings.patience}\n"
        f"{_function('jf_allocation', settings.allocation)}\n{settings.prelude}\n"
    )


def setup_script(settings: ClusterSettings, environments: Sequence[Sequence[str]], login: bool = False) -> str | None:
    """None where the job can inherit all it needs from the submitting shell."""
    parts = [((), settings.setup)] if settings.setup else []
    steps = [*parts, *((arguments, settings.environments.get(name, "")) for name, *arguments in environments)]
    if not steps and not settings.ssh and not login:
        return None
    lines = [f"PATH=$PATH:{quote(settings.bin_path)}"] if settings.bin_path else []
    for arguments, text in steps:
        checked = f"{text}\n\njf_on_end $? || return"
        lines += [f"set -- {join(arguments)}", f"eval {quote(checked)}", "[ $? -eq 0 ] || return"]
    if not steps:
        return "\n".join([*lines, ":\n"])
    return "\n".join([_WATCH_SETUP, f"{_IN_BASH} {_TRAPS}", *lines, f"{_IN_BASH} {{ trap - ERR DEBUG; set +T; }}\n"])


def definitions(submission: int, job: Job, resources: Resources, staged: Mapping[str, Staged]) -> str:
    """How to run the jobs of one template. Its functions get a job's number, and then its values."""
    tell_changes = bool(job.inputs)
    stage_in = " &&\n".join(_stage_in(job, staged))
    text = "\n".join(
        [
            f"jf_limit_s={resources.walltime_s or 0} jf_place={quote(job.chdir or '')}",
            f"jf_staging={'yes' if stage_in or job.chdir else ''} jf_tell_changes={'yes' if tell_changes else ''}",
            f"jf_tasks={resources.task_count}",
            _function("jf_stage_in", stage_in),
            _function("jf_launch", "\n".join(_launch(submission, job, resources))),
            _function("jf_conclude", "\n".join(_conclude_script(job, job.script) if job.script else ())),
            _function("jf_stage_out", "\n".join(_stage_all_out(job))),
            "",
        ]
    )
    # Quoting has put each slot inside single quotes.
    arguments = [f"'\"${{{position + 2}}}\"'" for position in range(max(slots_in(text), default=-1) + 1)]
    return LATE.sub("'\"\\1\"'", fill(text, arguments))


def folders_line(numbers: Iterable[int]) -> str:
    return f"jf_make_folders {' '.join(f'{number}/work' for number in numbers)}\n"


def job_line(number: int, values: Sequence[str] = ()) -> str:
    return f"jf_run_job {number} {' '.join(map(quote, values))}\n"


def _function(name: str, body: str) -> str:
    return f"{name}() {{\n{body or ':'}\n}}"


def _one_way(how: Staged, name: str) -> str:
    command = join([how.function, how.source, name, *how.extra])
    return f"{{ {command} && {join(['chmod', how.chmod, f'./{name}'])}; }}" if how.chmod else command


def _stage_in(job: Job, staged: Mapping[str, Staged]) -> Iterator[str]:
    # A folder comes before the inputs that lie inside it.
    for entry in sorted(job.inputs, key=lambda entry: (entry.name != ".", entry.name)):
        ways = (staged[entry.name], *staged[entry.name].fallbacks)
        yield "{ " + " || ".join(_one_way(how, entry.name) for how in ways) + "; }"
    for output in job.outputs or ():
        if output.name != "." and any(how.is_folder for how in staged.values()):
            yield join(["jf_unshare", output.name, *([as_ere(output.name)] if output.pattern else [])])
    yield from (join(["jf_note_if_old", *output]) for output in _may_be_old(job))
    if job.checkpoint:
        yield join(["jf_use_checkpoint", job.checkpoint])
    for stream, name in (("stdout", job.streams.stdout), ("stderr", job.streams.stderr)):
        if name and not (stream == "stderr" and job.streams.joined):
            # The link makes the runner's own redirection land in the named file.
            yield f'jf_make_room {quote(name)} && ln -s "$PWD"/{quote(name)} "$jf_home/{stream}"'


def _launch(submission: int, job: Job, resources: Resources) -> Iterator[str]:
    if resources.cputime_s:
        yield f"ulimit -S -t {resources.cputime_s} && ulimit -H -t {resources.cputime_s + _CPU_LIMIT_GRACE_S}"
    if job.streams.stdin:
        yield f"exec <{quote('./' + job.streams.stdin)}"
    if job.streams.joined:
        yield "exec 2>&1"
    ours = {
        "JOBFERRY_CPUS": resources.cpus,
        "JOBFERRY_TASKS": resources.task_count,
    }
    if not job.script:
        yield f'export OMP_NUM_THREADS="${{OMP_NUM_THREADS:-{resources.cpus_per_task}}}"'
    yield f'export JOBFERRY_JOB="{submission}.$1" JOBFERRY_INDEX="$1"'
    yield 'export JOBFERRY_NODES="$jf_nodes" JOBFERRY_HOSTFILE="$jf_lane.hosts"'
    yield _export([*ours.items(), *job.environment])
    if job.script:
        yield from _enter_script(job, job.script, resources)
    program, *arguments = job.command
    if not program.startswith(("/", "./")) and any(entry.name == program for entry in job.inputs):
        program = f"./{program}"
    words = [quote(word) for word in (program, *arguments)]
    if job.script and job.script.text is not None:
        words[job.script.position] = f'"$jf_parcel/{SCRIPT_FILE}"'
        yield " ".join(["jf_exec_with_functions", *map(quote, job.script.functions), *words])
    else:
        yield " ".join(['exec ${jf_apart:+"$jf_apart"}', *words])


def _export(variables: Iterable[tuple[str, object]]) -> str:
    return join(["export", *(f"{name}={value}" for name, value in variables)])


def _enter_script(job: Job, script: Script, resources: Resources) -> Iterator[str]:
    """The names of its files may use its variables. A variable that a flag sets wins."""
    yield f"jf_start=$PWD && {_export([('JOBFERRY_NAME', job.name)])}"
    yield script.prelude
    if variables := [*script.variables, *job.environment]:
        yield _export(variables)
    if script.folder and script.makes_folder:
        yield join(["mkdir", "-p", "--", script.folder])
    for folder in filter(None, (job.chdir and script.home, script.folder)):
        yield join(["jf_enter", folder])
    if script.stdin and not job.streams.stdin:
        yield f"exec <{quote(script.stdin)}"
    for stream, diversion in (("stdout", script.stdout), ("stderr", script.stderr)):
        if diversion:
            mode = "append" if diversion.append else "replace"
            yield f"jf_divert {stream} {mode} {_home(script)} {join([diversion.path, diversion.in_folder])}"
    if script.joined:
        yield "exec 2>&1"
    if script.warning and resources.walltime_s:
        yield join(["jf_warn", script.warning[0], str(resources.walltime_s - script.warning[1])])


def _home(script: Script) -> str:
    return f'"$(jf_path {join([script.submitted_in, script.home])})"' if script.submitted_in else '"$PWD"'


def _conclude_script(job: Job, script: Script) -> Iterator[str]:
    yield f"jf_tell_why_stopped {'stdout' if script.joined else 'stderr'}"
    if script.submitted_in:
        yield script.prelude
        if script.returns_all:
            names = ("*" if entry.name == "." else quote(entry.name) for entry in job.inputs)
            yield _function("jf_is_input", f"case $1 in {'|'.join(['/', *names])}) ;; *) return 1 ;; esac")
            yield f"jf_return_new {_home(script)} {join(name for name, _ in script.returns)}"
        for name, target in script.returns:
            yield f"jf_return {_home(script)} {join([name, target])}"


def _may_be_old(job: Job) -> Iterator[list[str]]:
    """Outputs that files from before the job could pass for. One that is named as an input too need not change."""
    inputs = {entry.name for entry in job.inputs}
    for position, output in enumerate(job.outputs or ()):
        if output.name == "." or output.name in inputs:
            continue
        start = fixed_start(output.name) if output.pattern else output.name
        if job.chdir or any(within(start, name) or within(name, start) for name in inputs):
            yield [str(position), output.name, as_ere(output.name) if output.pattern else ""]


def _stage_all_out(job: Job) -> Iterator[str]:
    """An output is moved to be kept only when all the others are there."""
    outputs = list(enumerate(job.outputs or ()))
    yield from (join(["jf_expect_change", *output]) for output in _may_be_old(job))
    yield from (join(["jf_expect", each.name]) if each.keep else _stage_out(each, at) for at, each in outputs)
    yield from (_stage_out(each, at) for at, each in outputs if each.keep)


def _stage_out(output: Output, position: int) -> str:
    if output.keep:
        return join(["jf_keep", output.name, str(position)])
    if output.url:
        return join(["jf_upload", output.name, output.url])
    if output.listing:
        return join(["jf_deliver_listed", output.name])
    if output.pattern:
        return join(["jf_expect_match", output.name, as_ere(output.name)])
    return join(["jf_expect", output.name])
