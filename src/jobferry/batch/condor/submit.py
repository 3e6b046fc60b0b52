"""The submit description for a request."""

import re
import shlex
from collections.abc import Iterator

from jobferry.batch import launching
from jobferry.batch.base import Access, Command, Request
from jobferry.batch.condor.flavours import FILE_TRANSFER, SHARED_FILES
from jobferry.batch.options import Option, directives_of, mail_addresses, mail_flags, split_directive, words
from jobferry.model.job import NEUTRAL_PRIORITY

TOKEN_ATTRIBUTE = "JobferryToken"
MAIL_FLAGS = "e"
WANTED_HOLDS = (1, 15, 16)  # By condor_hold, at the submitter's request, and while input is spooled.
SANDBOX_SCRIPT = "sandbox.sh"
MEMBERS = "members"  # With file transfer, a line for each job: its number, and its inputs from the work folder.

_DESCRIPTION = "job.sub"
_TIME_MARGIN_S = 120  # The runner keeps the time limit itself; HTCondor's is for a runner that hangs.
_HOLD_SHOWN_S = 600
# With file transfer no ticket stops a second run, and a shadow that dies may never have counted the first in
# NumJobStarts. So a job gets another shadow only if the last said that the machine had turned it away.
# That is code 1006 or, from 25.6, one of those that say why.
_TURNED_AWAY = ",".join(map(str, (1006, *range(1026, 1037))))
_NEVER_RAN = (
    "MY.NumShadowStarts is undefined || "
    f"((MY.LastVacateTime ?: 0) >= MY.JobCurrentStartDate && member(MY.VacateReasonCode ?: 1006, {{{_TURNED_AWAY}}}))"
)
_SHARED_SETTINGS = (("arguments", f"{launching.LAUNCHER} $(ProcId)"), ("should_transfer_files", "NO"))
_SETTING = re.compile(r"([\w.+]+) *= *(.*)", re.DOTALL)
# HTCondor signals only the job script, which leads the job's process group.
_BODY = """\
trap 'trap "" TERM; jf_stopped=143; kill -TERM "-$$"' TERM
"$@" >>"$jf_log" 2>&1 &
wait $!
set -- $?
wait
exit "${jf_stopped:-$1}\""""


def submit_command(request: Request, folder: str, access: Access) -> Command:
    settings, options = _directed(request)
    ours = dict(_resource_settings(request)) | dict(_wish_settings(request, access))
    if sandboxed := request.flavour == FILE_TRANSFER:
        ours |= {"stream_output": "true", "stream_error": "true"}
    parcel = "/".join(folder.split("/")[-2:])
    files = _sandbox_settings(parcel) if sandboxed else _SHARED_SETTINGS
    # Later lines win, so directives replace our requests but not what finds and runs the job.
    lines = [*ours.items(), *settings.items(), *files, *_fixed_settings(request, settings)]
    queue = f"jf_job, jf_inputs from {MEMBERS}" if sandboxed else request.count
    description = "".join(f"{name} = {value}\n" for name, value in lines) + f"queue {queue}\n"
    steps = [
        *([_list_common_files(parcel)] if sandboxed else []),
        f'printf %s%s "${{jf_common:-}}" {shlex.quote(description)} >{_DESCRIPTION} || exit',
        f"exec condor_submit {shlex.join(['-terse', *words(options), _DESCRIPTION])}",
    ]
    if sandboxed:
        return ["sh", "-c", "\n".join(steps)]
    return launching.submit_through(launching.launcher(folder, "$1", _BODY), steps)


def _list_common_files(parcel: str) -> str:
    """sh text that sets $(jf_common) to those of the parcel's files that every job needs."""
    paths = f'for name in *.sh script submitted; do [ ! -f "$name" ] || printf %s, {shlex.quote(parcel)}/"$name"; done'
    return f'jf_common="jf_common = $({paths})\n"'


def _sandbox_settings(parcel: str) -> Iterator[tuple[str, object]]:
    """Files keep their paths from the work folder, both ways, so results arrive where the runner would put them."""
    home = f"{parcel}/jobs/$(jf_job)"
    yield "initialdir", "../.."
    yield "arguments", f"{parcel}/{SANDBOX_SCRIPT} $(ProcId) $(jf_job)"
    yield "should_transfer_files", "YES"
    yield "when_to_transfer_output", "ON_EXIT"
    yield "preserve_relative_paths", "true"
    yield "transfer_input_files", "$(jf_common)$(jf_inputs)"
    yield "transfer_output_files", f"{home},{parcel}/claims,{parcel}/logs,kept"
    yield "output", f"{home}/stdout"
    yield "error", f"{home}/stderr"
    yield "log", f"{parcel}/events"
    yield "log_xml", "false"


def _directed(request: Request) -> tuple[dict[str, str], list[Option]]:
    """The settings that directives append, and their other options."""
    settings, options = {}, []
    for option in map(split_directive, directives_of(request)):
        if option[0] in ("-a", "-append") and (setting := _SETTING.fullmatch(option[-1])):
            name = setting[1] if setting[1].startswith("+") else setting[1].lower()
            settings[name] = " ".join(setting[2].splitlines())
        else:
            options.append(option)
    return settings, options


def _text(value: str) -> str:
    """One line in which no macro is expanded, and which does not run on into the next."""
    return " ".join(value.splitlines()).replace("$", "$(DOLLAR)").rstrip("\\ ")


def _resource_settings(request: Request) -> Iterator[tuple[str, object]]:
    resources = request.resources
    yield "request_cpus", resources.cpus
    if resources.memory_mb:
        yield "request_memory", resources.memory_mb
    if resources.gpus:
        yield "request_gpus", resources.gpus
    if resources.gpus and resources.gpu_type:
        quoted = resources.gpu_type.replace("\\", "\\\\").replace('"', '\\"')
        yield "require_gpus", _text(f'DeviceName == "{quoted}"')
    if resources.exclusive:
        yield "request_cpus", f"max({{{resources.cpus}, int(TARGET.TotalCpus ?: 0)}})"
    if resources.walltime_s:
        # Only the second counts the time that files take to travel.
        limit = "allowed_execute_duration" if request.flavour == FILE_TRANSFER else "allowed_job_duration"
        yield limit, resources.walltime_s + _TIME_MARGIN_S


def _wish_settings(request: Request, access: Access) -> Iterator[tuple[str, object]]:
    wishes = request.wishes
    if access.account:
        yield "accounting_group", _text(access.account)
    if wishes.priority is not None:
        yield "priority", wishes.priority - NEUTRAL_PRIORITY
    mailed = not mail_flags(wishes).isdisjoint(MAIL_FLAGS)
    yield "notification", "Complete" if mailed else "Never"
    if mailed:
        yield "notify_user", _text(",".join(mail_addresses(wishes)))


def _fixed_settings(request: Request, directed: dict[str, str]) -> Iterator[tuple[str, object]]:
    yield "executable", "/bin/sh"
    yield "transfer_executable", "false"
    yield "batch_name", request.handle.job_name
    yield f"+{TOKEN_ATTRIBUTE}", f'"{request.handle.token}"'
    # An evicted job goes back to idle. It must not start again, and a failed one must not stay held for ever.
    needs = [f"time() >= MY.QDate + {request.delay_s}"] if request.delay_s else []
    spent = "JobStatus == 1 && NumJobStarts > 0"
    if request.flavour == FILE_TRANSFER:
        needs.append(f"MY.JobStatus == 2 || {_NEVER_RAN}")  # A machine tests this again once the job has its shadow.
        spent = f"JobStatus == 1 && (NumJobStarts > 0 || !({_NEVER_RAN}))"
    elif request.flavour == SHARED_FILES:
        needs.append('TARGET.FileSystemDomain =!= ""')  # Once it is mentioned, HTCondor adds no test of its own.
    yield "requirements", _joined("&&", "MY.NumJobStarts == 0", *needs, directed.get("requirements"))
    wanted = f"NumJobStarts == 0 && member(HoldReasonCode, {{{', '.join(map(str, WANTED_HOLDS))}}})"
    stale = f"JobStatus == 5 && time() - EnteredCurrentStatus > {_HOLD_SHOWN_S} && !({wanted})"
    yield "periodic_remove", _joined("||", spent, stale, directed.get("periodic_remove"))


def _joined(operator: str, *expressions: str | None) -> str:
    return f" {operator} ".join(f"({expression})" for expression in expressions if expression)
