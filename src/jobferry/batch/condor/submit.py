"""The submit description for a request, in a pool whose machines share the parcel's folder."""

import re
import shlex
from collections.abc import Iterator

from jobferry.batch import launching
from jobferry.batch.base import Access, Command, Request
from jobferry.batch.options import Option, directives_of, mail_addresses, mail_flags, split_directive, words
from jobferry.model.job import NEUTRAL_PRIORITY

TOKEN_ATTRIBUTE = "JobferryToken"
MAIL_FLAGS = "e"
WANTED_HOLDS = (1, 15, 16)  # By condor_hold, at the submitter's request, and while input is spooled.

_DESCRIPTION = "job.sub"
_TIME_MARGIN_S = 120  # The runner keeps the time limit itself; HTCondor's is for a runner that hangs.
_HOLD_SHOWN_S = 600
_SETTING = re.compile(r"([\w.+]+) *= *(.*)", re.DOTALL)
# HTCondor signals only the job script, which leads the job's process group.
_BODY = """\
trap 'trap "" TERM; jf_stopped=143; kill -TERM "-$$"' TERM
"$@" >>"$jf_log" 2>&1 &
wait $!
set -- $?
wait
exit "${jf_stopped:-$1}\""""
# With no such machine, HTCondor would take the job and leave it idle for ever.
_REQUIRE_SHARED_FILES = """\
domain=$(condor_config_val FILESYSTEM_DOMAIN) && domains=$(condor_status -af FileSystemDomain) || exit
if [ -n "$domains" ] && ! printf '%s\\n' "$domains" | grep -Fixq -e "$domain"; then
    echo "no machine of the pool shares a file system with $domain (FILESYSTEM_DOMAIN), and jobferry needs one" >&2
    exit 1
fi"""


def submit_command(request: Request, folder: str, access: Access) -> Command:
    settings, options = _directed(request)
    ours = dict(_resource_settings(request)) | dict(_wish_settings(request, access))
    # Later lines win, so directives replace our requests but not what finds and runs the job.
    lines = [*ours.items(), *settings.items(), *_fixed_settings(request, settings)]
    description = "".join(f"{name} = {value}\n" for name, value in lines) + f"queue {request.count}\n"
    steps = [
        _REQUIRE_SHARED_FILES,
        f"printf %s {shlex.quote(description)} >{_DESCRIPTION} || exit",
        f"exec condor_submit {shlex.join(['-terse', *words(options), _DESCRIPTION])}",
    ]
    return launching.submit_through(launching.launcher(folder, "$1", _BODY), steps)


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
        yield "allowed_job_duration", resources.walltime_s + _TIME_MARGIN_S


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
    yield "arguments", f"{launching.LAUNCHER} $(ProcId)"
    yield "transfer_executable", "false"
    yield "should_transfer_files", "NO"
    yield "batch_name", request.handle.job_name
    yield f"+{TOKEN_ATTRIBUTE}", f'"{request.handle.token}"'
    # An evicted job goes back to idle. It must not start again, and a failed one must not stay held for ever.
    start = [f"time() >= MY.QDate + {request.delay_s}"] if request.delay_s else []
    yield "requirements", _joined("&&", "MY.NumJobStarts == 0", *start, directed.get("requirements"))
    wanted = f"NumJobStarts == 0 && member(HoldReasonCode, {{{', '.join(map(str, WANTED_HOLDS))}}})"
    stale = f"JobStatus == 5 && time() - EnteredCurrentStatus > {_HOLD_SHOWN_S} && !({wanted})"
    yield "periodic_remove", _joined("||", "JobStatus == 1 && NumJobStarts > 0", stale, directed.get("periodic_remove"))


def _joined(operator: str, *expressions: str | None) -> str:
    return f" {operator} ".join(f"({expression})" for expression in expressions if expression)
