"""Submitting, watching and cancelling Slurm jobs."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence

from jobferry.batch.answers import count_or_none, last_id
from jobferry.batch.base import (
    EVERY_MEMBER,
    Access,
    Command,
    Ending,
    Handle,
    Observation,
    Observations,
    Phase,
    Refusal,
    Request,
    log_reader,
    note,
)
from jobferry.batch.options import directives_of, mail_addresses, mail_flags, throttle, undirected, unsent_mail
from jobferry.batch.slurm import syntax
from jobferry.model.job import NEUTRAL_PRIORITY, Resources, Wishes
from jobferry.model.script import Topic

INDEX_VARIABLE = "SLURM_ARRAY_TASK_ID"
RUNNER_PRELUDE = "unset SLURM_OPEN_MODE"  # It is our own --open-mode, which a job's srun would inherit.
# The tasks on each node are listed as 2(x3),1.
ALLOCATION = """scontrol show hostnames "$SLURM_JOB_NODELIST" | awk -v counts="$SLURM_TASKS_PER_NODE" '
    BEGIN { split(counts, runs, ",") }
    left < 1 { left = split(runs[++run], numbers, "[(]x") > 1 ? numbers[2] + 0 : 1 }
    { left--; for (task = numbers[1] + 0; task > 0; task--) print }'"""

_MAIL_TYPES = {"b": "BEGIN", "e": "END,FAIL", "c": "FAIL"}
_ENDINGS = {
    "COMPLETED": Ending.COMPLETED,
    "CANCELLED": Ending.CANCELLED,
    "TIMEOUT": Ending.TIMEOUT,
    "DEADLINE": Ending.TIMEOUT,
    "OUT_OF_MEMORY": Ending.MEMORY,
    "PREEMPTED": Ending.INTERRUPTED,
    "NODE_FAIL": Ending.INTERRUPTED,
    "BOOT_FAIL": Ending.INTERRUPTED,
    "FAILED": None,
}
_WAITING = re.compile(r"PENDING|CONFIGURING|REQUEUE(D|_FED|_HOLD)|RESV_DEL_HOLD|SPECIAL_EXIT|EXPEDITING")
_NEVER_CLEARS = re.compile(
    r"Partition(Time|Node)Limit|PartitionConfig|BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed"
    r"|DependencyNeverSatisfied|MaxMemPerLimit|QOSMin|(QOS|Assoc)Max\w*Per(Job|Node)"
    r"|Job's (account|QOS) not|.*not in group|.*requeued.held|JobHoldMaxRequeue"
    r"|Reservation(Deleted|Invalid| \S+ (was deleted|is invalid))"
)
_NOT_NOW = re.compile(
    r"Submit\w*(Limit|PerAccount)|MaxJobCount|queue full|temporarily|presently disabled|nodes are busy"
    r"|inactive or drain|Partition in DOWN state|Unable to contact|standby mode|submissions disabled|Rate limit"
    r"|try again|maintenance reservation|Required node not available|Licenses currently|I/O error writing",
    re.IGNORECASE,
)
_UNCERTAIN = re.compile(
    r"timed out|Zero Bytes|(send|receive|connection|shutdown) failure|Connection reset|Insane message"
    r"|Unexpected (message|missing socket)|Protocol authentication",
    re.IGNORECASE,
)
ending_in_log = log_reader(
    (
        re.compile(r"oom[-_]kill event|Exceeded job memory limit|exceeded (virtual )?memory limit"),
        Ending.MEMORY,
    ),
    (re.compile(r"\*\*\* JOB .* DUE TO TIME LIMIT"), Ending.TIMEOUT),
    (re.compile(r"\*\*\* JOB .* DUE TO (PREEMPTION|NODE FAILURE|JOB REQUEUE)"), Ending.INTERRUPTED),
    (re.compile(r"\*\*\* JOB .* CANCELLED AT"), Ending.CANCELLED),
)


def submit_command(request: Request, folder: str, access: Access) -> Command:
    if "\\" in folder:
        # It drops each one from the log's path, and the job then fails to start, with no log to say why.
        return ["sh", "-c", "echo 'Slurm cannot write a log in a workdir whose path has a backslash' >&2; exit 1"]
    array, directives = request.count > 1, directives_of(request)
    # Slurm expands % in the whole path of the log, its folder included.
    log = f"{folder.replace('%', '%%')}/logs/{'%a' if array else 0}"
    return syntax.command(
        "sbatch",
        f"--partition={request.queue}",
        *([f"--account={access.account}"] if access.account else []),
        *([f"--qos={access.qos}"] if access.qos else []),
        *(() if Topic.SHAPE in request.wishes.directed else _shape_options(request.resources)),
        *_resource_options(undirected(request), directives),
        *_wish_options(request),
        *directives,
        # After the directives, since the last of a repeated option wins.
        "--parsable",
        "--no-requeue",
        "--open-mode=append",
        f"--job-name={request.handle.job_name}",
        f"--chdir={folder}",
        f"--output={log}",
        f"--error={log}",
        *([f"--array=0-{request.count - 1}{throttle(request)}"] if array else []),
        f"{folder}/runner.sh",
        folder,
    )


def _shape_options(resources: Resources) -> Iterator[str]:
    yield f"--ntasks={resources.task_count}"
    yield f"--cpus-per-task={resources.cpus_per_task}"
    if nodes := resources.fixed_nodes:
        yield f"--nodes={nodes}"
        if nodes > 1 and resources.task_count % nodes == 0:
            yield f"--ntasks-per-node={resources.task_count // nodes}"


def _resource_options(resources: Resources, directives: Sequence[str]) -> Iterator[str]:
    """A directive about memory or GPUs replaces ours, as Slurm refuses two ways of asking for one thing."""

    def directed(pattern: str) -> bool:
        return any(re.match(pattern, directive) for directive in directives)

    nodes = resources.fixed_nodes
    if resources.memory_mb and not directed(r"--mem(=|$|-per-)"):
        option, shares = ("--mem", nodes) if nodes else ("--mem-per-cpu", resources.cpus)
        yield f"{option}={math.ceil(resources.memory_mb / shares)}M"
    if resources.gpus and not directed(r"--gpus|-G|--gres=.*gpu"):
        kind = f"{resources.gpu_type}:" if resources.gpu_type else ""
        # --gres works with every select plug-in, but counts per node.
        if nodes and resources.gpus % nodes == 0:
            yield f"--gres=gpu:{kind}{resources.gpus // nodes}"
        else:
            yield f"--gpus={kind}{resources.gpus}"
    if resources.walltime_s:
        yield f"--time={math.ceil(resources.walltime_s / 60)}"
    if resources.exclusive:
        yield "--exclusive"


def _wish_options(request: Request) -> Iterator[str]:
    wishes = request.wishes
    if request.delay_s:
        yield f"--begin=now+{request.delay_s}"
    if wishes.priority is not None and wishes.priority < NEUTRAL_PRIORITY:
        yield f"--nice={NEUTRAL_PRIORITY - wishes.priority}"
    if events := {_MAIL_TYPES[flag] for flag in mail_flags(wishes) if flag in _MAIL_TYPES}:
        yield f"--mail-type={','.join(sorted(events))}"
        yield f"--mail-user={','.join(mail_addresses(wishes))}"


def unhonoured(wishes: Wishes) -> list[str]:
    notes = []
    if wishes.priority is not None and wishes.priority > NEUTRAL_PRIORITY:
        notes.append(f"priority: Slurm lets users lower it, but not raise it above {NEUTRAL_PRIORITY}")
    return notes + unsent_mail("Slurm", wishes, _MAIL_TYPES)


def parse_receipt(output: str) -> str | None:
    return last_id(r"^(?:Submitted batch job )?(\d+)(?:;\S+)?$", output)


def classify_refusal(complaint: str) -> Refusal:
    return Refusal.of(complaint, _UNCERTAIN, _NOT_NOW)


def status_command(access: Access) -> Command:
    return syntax.command("squeue", "-a", "--me", "-h", "-r", "-t", "all", "-o", "%i|%T|%r|%j")


def history_command(batch_ids: Sequence[str]) -> Command | None:
    columns = "JobID,State,Reason,JobName"
    return syntax.command("sacct", "-n", "-X", "-P", "-o", columns, "-j", ",".join(batch_ids))


def parse_status(output: str) -> Observations:
    observations: Observations = {}
    for job_id, state, reason, name in syntax.rows(output, 4):
        batch_id, _, index = job_id.partition("_")
        observation = _observation(batch_id, state.partition(" ")[0], syntax.present(reason) or "")
        # Members that never started share one row, with a range or nothing for an index.
        member = count_or_none(index)
        note(observations, name, EVERY_MEMBER if member is None else member, observation)
    return observations


def _observation(batch_id: str, state: str, reason: str) -> Observation:
    if state in _ENDINGS:
        return Observation(Phase.ENDED, batch_id, _ENDINGS[state], reason)
    if _WAITING.fullmatch(state):
        return Observation(Phase.STUCK if _NEVER_CLEARS.match(reason) else Phase.QUEUED, batch_id, reason=reason)
    return Observation(Phase.RUNNING, batch_id)


def cancel_command(handle: Handle, indices: Sequence[int] | None, access: Access) -> Command:
    """It goes by the name, so an id that was reused hits nothing."""
    if indices is None:
        # scancel has --me only from 22.05.
        whole = shlex.join(syntax.command("scancel", "--quiet", f"--name={handle.job_name}"))
        return ["sh", "-c", f'{whole} --user="$(id -u)"']
    # Given both a filter and one waiting member, scancel 22.05 cancels all that wait. So the name is checked apart.
    named = shlex.join(syntax.command("squeue", "-a", "--me", "-h", f"--name={handle.job_name}", "-o", "%F"))
    cancel = shlex.join(syntax.command("scancel", "--quiet", *(f"{handle.batch_id}_{index}" for index in indices)))
    return ["sh", "-c", f'ids=$({named}) || exit; [ -z "$ids" ] || {cancel}']
