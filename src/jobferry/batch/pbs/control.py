"""Submitting, watching and cancelling jobs on Torque, OpenPBS and PBS Professional."""

import re
from collections.abc import Sequence
from pathlib import Path

from jobferry.batch import launching
from jobferry.batch.answers import last_id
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
    log_reader,
    note,
)
from jobferry.batch.options import unsent_mail
from jobferry.batch.pbs import qsub
from jobferry.batch.pbs.syntax import Record, records
from jobferry.model.job import Wishes

INDEX_VARIABLE = launching.INDEX_VARIABLE
RUNNER_PRELUDE = ""
ALLOCATION = 'cat "$PBS_NODEFILE"'
submit_command = qsub.submit_command

_ID = re.compile(r"(\d+)(?:\[(\d{0,18})\])?(\S*)")
_WAITING = frozenset("QHWTB")  # B is an array that has begun, and speaks for the members that have not.
_ENDED = frozenset("CFX")
_TERMINATED_SUBSTATE = "91"
_SHARED_ENDINGS = {"0": Ending.COMPLETED, "271": Ending.CANCELLED} | dict.fromkeys(("-4", "-5"), Ending.INTERRUPTED)
# The two families give the same numbers different meanings, and spell the attribute differently.
_ENDINGS = {
    "exit_status": _SHARED_ENDINGS | {"-10": Ending.MEMORY, "-11": Ending.TIMEOUT, "-12": Ending.TIMEOUT},
    "Exit_status": _SHARED_ENDINGS
    | dict.fromkeys(("-26", "-27"), Ending.MEMORY)
    | dict.fromkeys(("-28", "-29"), Ending.TIMEOUT)
    | dict.fromkeys(("-11", "-14", "-18", "-20"), Ending.INTERRUPTED),
}
_NEVER_CLEARS = re.compile(r"Can Never Run|too many failed attempts", re.IGNORECASE)
_NOT_NOW = re.compile(
    r"Maximum number of jobs|would exceed|Queue is not enabled|cannot connect|Couldn't connect|Connection refused"
    r"|server (is )?(busy|shutting down)|too busy|Too many submit retries|Invalid credential|trqauthd"
    r"|License unavailable",
    re.IGNORECASE,
)
_UNCERTAIN = re.compile(
    r"timed? ?out|End of File|protocol (error|failure)|Premature end|Connection reset|data (to|from) socket"
    r"|Socket close",
    re.IGNORECASE,
)
ending_in_log = log_reader(
    (re.compile(r"PBS: job killed: p?v?mem |Cgroup mem\w* limit exceeded"), Ending.MEMORY),
    (re.compile(r"PBS: job killed: (walltime|p?cput) "), Ending.TIMEOUT),
    (re.compile(r"PBS: job killed: node "), Ending.INTERRUPTED),
    # PBS explains every kill but qdel's, such as one for using too many CPUs.
    (re.compile(rf"\A(?!.*PBS: job killed).*^{qsub.KILL_NOTE}", re.MULTILINE | re.DOTALL), Ending.CANCELLED),
)


def _listing(function: str, *arguments: str) -> Command:
    script = Path(__file__).with_name("listing.sh").read_text(encoding="utf-8")
    return ["sh", "-c", f'{script}{function} "$@"', "sh", *arguments]


def unhonoured(wishes: Wishes) -> list[str]:
    return unsent_mail("PBS", wishes, qsub.MAIL_POINTS)


def parse_receipt(output: str) -> str | None:
    return last_id(r"^\d+(?:\[\])?(?:\.[\w.@:-]+)?$", output)


def classify_refusal(complaint: str) -> Refusal:
    return Refusal.of(complaint, _UNCERTAIN, _NOT_NOW)


def status_command(access: Access) -> Command:
    return _listing("list_jobs")


def history_command(batch_ids: Sequence[str]) -> Command | None:
    return _listing("list_history", *batch_ids)


def parse_status(output: str) -> Observations:
    observations: Observations = {}
    for record in records("qstat -f", output, "Job Id: "):
        if not (parts := _ID.fullmatch(record.name)):
            continue
        number, index, server = parts.groups()
        batch_id = record.name if index is None else f"{number}[]{server}"
        # Torque adds the index to the name of an array's member.
        name = record.text("Job_Name").removesuffix(f"-{index}")
        note(observations, name, int(index) if index else EVERY_MEMBER, _observation(batch_id, record))
    return observations


def _observation(batch_id: str, record: Record) -> Observation:
    state, comment = record.text("job_state"), record.text("comment")
    if state in _ENDED:
        return Observation(Phase.ENDED, batch_id, _ending(record), comment)
    if state not in _WAITING:
        return Observation(Phase.RUNNING, batch_id)
    if _NEVER_CLEARS.search(comment):
        return Observation(Phase.STUCK, batch_id, reason=comment)
    comment = "" if comment.startswith("Job Array Began") else comment
    return Observation(
        Phase.QUEUED, batch_id, reason=f"held: {comment}".removesuffix(": ") if state == "H" else comment
    )


def _ending(record: Record) -> Ending | None:
    stated = next((table.get(record.text(key)) for key, table in _ENDINGS.items() if key in record.values), None)
    if stated in (Ending.TIMEOUT, Ending.MEMORY):
        return stated
    rerun = stated is Ending.COMPLETED and record.text("run_count") not in ("", "0", "1")
    if rerun or "preempt" in record.text("comment").lower():
        return Ending.INTERRUPTED
    never_ran = record.text("job_state") == "C" and "exit_status" not in record.values
    return Ending.CANCELLED if never_ran or record.text("substate") == _TERMINATED_SUBSTATE else stated


def cancel_command(handle: Handle, indices: Sequence[int] | None, access: Access) -> Command:
    return _listing("cancel_jobs", handle.token, *map(str, indices or ()))
