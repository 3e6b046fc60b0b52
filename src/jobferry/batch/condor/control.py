"""Submitting, watching and cancelling HTCondor jobs."""

import re
import shlex
from collections.abc import Sequence

import msgspec

from jobferry.batch import launching
from jobferry.batch.answers import last_id
from jobferry.batch.base import (
    Access,
    Command,
    Ending,
    Handle,
    Observation,
    Observations,
    Phase,
    Refusal,
)
from jobferry.batch.condor import submit
from jobferry.batch.condor.jobs import decode_ads
from jobferry.batch.options import unsent_mail
from jobferry.model.job import Wishes

INDEX_VARIABLE = launching.INDEX_VARIABLE
RUNNER_PRELUDE = ""
ALLOCATION = ""
submit_command = submit.submit_command

_IDLE, _REMOVED, _COMPLETED, _HELD = 1, 3, 4, 5
_HISTORY_SCANNED = 50_000  # Ads, newest first. A site's whole history can take minutes to read.
_OUT_OF_RESOURCES = 34  # Memory or, where the pool enforces request_disk, disk.
_HOLD_ENDINGS = {_OUT_OF_RESOURCES: Ending.MEMORY, 46: Ending.TIMEOUT, 47: Ending.TIMEOUT}
# A site's own policy has one code for all its reasons.
_POLICY_ENDINGS = (
    (re.compile(r"memory|ResidentSetSize", re.IGNORECASE), Ending.MEMORY),
    (re.compile(r"(wall|run|cpu)[ -]?(clock )?time|time limit|duration", re.IGNORECASE), Ending.TIMEOUT),
)
_NOT_NOW = re.compile(
    r"MAX_JOBS_(PER_OWNER|SUBMITTED)|Can't find address|Failed to connect|communication error", re.IGNORECASE
)
_UNCERTAIN = re.compile(r"timed? ?out|Connection reset|Failed to commit job submission into the queue\.$", re.I)


class _Ad(msgspec.Struct, rename="pascal"):
    cluster_id: int
    proc_id: int
    job_status: int
    jobferry_token: str = ""
    num_job_starts: int = 0
    server_time: int | None = None  # Only a job that is still in the queue has it.
    exit_code: int | None = None
    hold_reason: str | None = None
    hold_reason_code: int | None = None
    last_hold_reason: str | None = None
    last_hold_reason_code: int | None = None
    remove_reason: str | None = None


_AS_JSON = ("-json", "-attributes", ",".join(field.encode_name for field in msgspec.structs.fields(_Ad)))


def unhonoured(wishes: Wishes) -> list[str]:
    return unsent_mail("HTCondor", wishes, submit.MAIL_FLAGS)


def parse_receipt(output: str) -> str | None:
    return last_id(r"^(\d+)\.\d+ - \d+\.\d+$", output)


def classify_refusal(complaint: str) -> Refusal:
    return Refusal.of(complaint, _UNCERTAIN, _NOT_NOW)


def status_command(access: Access) -> Command:
    """It prints nothing for no jobs. Without -global, it fails when the schedd does not answer."""
    return ["condor_q", "-constraint", f"{submit.TOKEN_ATTRIBUTE} isnt undefined", *_AS_JSON]


def history_command(batch_ids: Sequence[str]) -> Command | None:
    wanted = f"member(ClusterId, {{{', '.join(filter(str.isdecimal, batch_ids))}}})"
    query = shlex.join(["condor_history", "-scanlimit", str(_HISTORY_SCANNED), "-constraint", wanted, *_AS_JSON])
    # All or nothing, as half a list cannot be read.
    return ["sh", "-c", f"""ads=$({query}) && printf '%s\\n' "$ads\""""]


def parse_status(output: str) -> Observations:
    observations: Observations = {}
    for ad in decode_ads(output, _Ad):
        observations.setdefault(ad.jobferry_token, {})[ad.proc_id] = _observation(ad)
    return observations


def _observation(ad: _Ad) -> Observation:
    batch_id, started = str(ad.cluster_id), ad.num_job_starts > 0
    if ad.job_status == _IDLE:
        if started:
            return Observation(Phase.ENDED, batch_id, Ending.INTERRUPTED, "evicted")
        return Observation(Phase.QUEUED, batch_id)
    if ad.job_status == _HELD:
        reason = f"held: {ad.hold_reason or 'no reason given'}"
        if started:
            return Observation(Phase.ENDED, batch_id, policy_ending(ad.hold_reason_code, reason), reason)
        return Observation(
            Phase.QUEUED if ad.hold_reason_code in submit.WANTED_HOLDS else Phase.STUCK, batch_id, None, reason
        )
    if ad.job_status == _COMPLETED:
        return Observation(Phase.ENDED, batch_id, Ending.COMPLETED if ad.exit_code == 0 else None)
    # A removed job stays in the queue until its processes have gone.
    if ad.job_status == _REMOVED and not (started and ad.server_time):
        return _removal(ad)
    return Observation(Phase.RUNNING, batch_id)


def _removal(ad: _Ad) -> Observation:
    batch_id = str(ad.cluster_id)
    if ad.remove_reason and "condor_rm" in ad.remove_reason:
        return Observation(Phase.ENDED, batch_id, Ending.CANCELLED, ad.remove_reason)
    reason = ad.hold_reason or ad.last_hold_reason or ad.remove_reason or ""
    ending = policy_ending(ad.hold_reason_code or ad.last_hold_reason_code, reason)
    return Observation(Phase.ENDED, batch_id, ending, reason)


def policy_ending(code: int | None, reason: str) -> Ending:
    if code == _OUT_OF_RESOURCES and "disk" in reason:
        return Ending.INTERRUPTED
    told = (ending for pattern, ending in _POLICY_ENDINGS if pattern.search(reason))
    return _HOLD_ENDINGS.get(code or 0) or next(told, Ending.INTERRUPTED)


def _members(token: str, indices: Sequence[int] | None) -> str:
    members = f" && member(ProcId, {{{', '.join(map(str, indices))}}})" if indices else ""
    return f'{submit.TOKEN_ATTRIBUTE} == "{token}"{members}'


def cancel_command(handle: Handle, indices: Sequence[int] | None, access: Access) -> Command:
    return ["condor_rm", "-constraint", _members(handle.token, indices)]


def remove_command(token: str, indices: Sequence[int], reason: str, unstarted_only: bool) -> Command:
    """The schedd tests the constraint and removes in one step, so no job can start in between."""
    unstarted = f" && NumJobStarts == 0 && member(JobStatus, {{{_IDLE}, {_HELD}}})" if unstarted_only else ""
    return ["condor_rm", "-reason", reason, "-constraint", _members(token, indices) + unstarted]


def ending_in_log(log: str) -> Ending | None:
    """HTCondor writes nothing there."""
    return None
