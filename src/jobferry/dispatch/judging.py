"""From what a cluster shows of an attempt to the job's next state. No I/O.

Only evidence ends an attempt: the runner's records, a ticket that the client won, or a batch system
that answered and no longer has the job.
"""

import json
import signal

from msgspec import Struct, field, structs

from jobferry.batch.base import Ending, Observation, Phase, Refusal
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Parcel, Stage
from jobferry.model.job import Job
from jobferry.model.states import Cause, State
from jobferry.sites.traces import Ticket, Trace

MOST_FALSE_STARTS = 3
_KILLED = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
_OUT_OF_CPU_TIME = 128 + signal.SIGXCPU
_CAUSES = {Ending.TIMEOUT: Cause.TIMEOUT, Ending.MEMORY: Cause.MEMORY, Ending.INTERRUPTED: Cause.INTERRUPTED}
_DETAILS = {
    Cause.TIMEOUT: "stopped at its time limit",
    Cause.MEMORY: "stopped for using more memory than it asked for",
    Cause.INTERRUPTED: "preempted, or its machine failed",
    Cause.LOST: "its records on the cluster are gone, so it is not known whether it ran",
}


class Evidence(Struct):
    """The batch system was asked before the files were read, so a job that has left it has written all."""

    ticket: Ticket
    trace: Trace = field(default_factory=Trace)
    runner_finished: bool = False
    asked: bool = False
    observation: Observation | None = None
    # Read only where `needs_inquest`:
    logged_ending: Ending | None = None
    log: str = ""
    notes: str = ""
    pulse: str = ""

    @property
    def over(self) -> bool:
        return self.asked and (self.observation is None or self.observation.phase is Phase.ENDED)

    @property
    def stuck(self) -> bool:
        return self.observation is not None and self.observation.phase is Phase.STUCK

    @property
    def ending(self) -> Ending | None:
        """A preempted job's log may say only that it was cancelled, so that much waits for the batch system."""
        stated = self.observation.ending if self.observation else None
        if stated in _CAUSES:
            return stated
        if self.logged_ending in _CAUSES:
            return self.logged_ending
        return stated or (self.logged_ending if self.over else None)

    @property
    def killed(self) -> bool:
        return "signal" in self.trace.marks or self.trace.exit_code in _KILLED


def should_revoke(record: JobRecord, parcel: Parcel, evidence: Evidence) -> bool:
    """Always safe: if the client wins the ticket, the job can never start there."""
    refused = parcel.refusal in (Refusal.NEVER, Refusal.NOT_NOW) and evidence.observation is None
    return evidence.ticket is Ticket.WAITING and (record.cancelling or refused or evidence.over or evidence.stuck)


def needs_inquest(parcel: Parcel, evidence: Evidence) -> bool:
    if evidence.trace.marks & {"unable", "missing"}:
        return True
    if evidence.trace.exit_code is not None:
        return evidence.killed and not evidence.trace.stopped
    return evidence.over and parcel.refusal is None


def judge(record: JobRecord, job: Job, parcel: Parcel, evidence: Evidence, now: float, grace_s: float) -> JobRecord:
    """The record as it should be now."""
    record = structs.replace(record, host=evidence.trace.host or record.host, runtime_s=evidence.trace.runtime_s)
    if evidence.ticket is Ticket.REVOKED or evidence.trace.marks & {"skip", "unable"}:
        _never_started(record, parcel, evidence)
    elif evidence.trace.exit_code is not None:
        _ended(record, job, evidence)
    elif evidence.runner_finished and not record.host:
        _never_started(record, parcel, evidence)
    elif evidence.over and evidence.ticket is not Ticket.WAITING:
        _vanished(record, job, parcel, evidence, now, grace_s)
    else:
        _goes_on(record, parcel, evidence)
    return record


def _goes_on(record: JobRecord, parcel: Parcel, evidence: Evidence) -> None:
    if evidence.asked:
        record.gone_since = None
    if evidence.ticket is Ticket.CLAIMED:
        record.state, record.detail = State.RUNNING, ""
    elif record.state != State.RUNNING and (evidence.observation or parcel.stage == Stage.SUBMITTED):
        record.state = State.QUEUED
        record.detail = evidence.observation.reason if evidence.observation else record.detail


def _ended(record: JobRecord, job: Job, evidence: Evidence) -> None:
    trace, ending = evidence.trace, evidence.ending
    if trace.stopped == "timeout" or (trace.exit_code == _OUT_OF_CPU_TIME and job.resources.cputime_s):
        _fail(record, job, Cause.TIMEOUT)
    elif trace.stopped or (evidence.killed and record.cancelling):
        _close(record, State.CANCELLED)
    elif evidence.killed and ending in _CAUSES:
        _fail(record, job, _CAUSES[ending])
    elif evidence.killed and ending is Ending.CANCELLED:
        _close(record, State.CANCELLED, "cancelled on the cluster")
    elif evidence.killed and not evidence.over:
        record.state = State.RUNNING  # Only the batch system can say who sent the signal.
    elif trace.exit_code:
        _fail(record, job, Cause.EXIT, f"exit code {trace.exit_code}", trace.exit_code)
    elif "missing" in trace.marks:
        _fail(record, job, Cause.MISSING_OUTPUT, _summary(evidence.notes), 0)
    else:
        _close(record, State.SUCCEEDED)
        record.exit_code = 0


def _vanished(record: JobRecord, job: Job, parcel: Parcel, evidence: Evidence, now: float, grace_s: float) -> None:
    """The batch job is over, with no record of the job's end."""
    ending = evidence.ending
    if record.gone_since is None or evidence.pulse != record.pulse:
        record.gone_since, record.pulse = now, evidence.pulse
    if record.cancelling or ending is Ending.CANCELLED:
        _close(record, State.CANCELLED, "" if record.cancelling else "cancelled on the cluster")
    elif record.host and (evidence.trace.stopped == "timeout" or ending in (Ending.TIMEOUT, Ending.MEMORY)):
        _fail(record, job, Cause.MEMORY if ending is Ending.MEMORY else Cause.TIMEOUT)
    elif now - record.gone_since < grace_s:
        record.detail = "has left the batch system; waiting for its records"
    elif evidence.ticket is Ticket.MISSING or ending is Ending.COMPLETED or (record.host and not evidence.trace.host):
        _fail(record, job, Cause.LOST)
    elif record.host:
        _fail(record, job, Cause.INTERRUPTED)
    else:
        _never_started(record, parcel, evidence)


def _never_started(record: JobRecord, parcel: Parcel, evidence: Evidence) -> None:
    queue = f"{parcel.cluster}/{parcel.queue}"
    if evidence.ending is Ending.CANCELLED and not record.cancelling:
        _close(record, State.CANCELLED, "cancelled on the cluster")
    elif "unable" in evidence.trace.marks:
        give_back(record, _summary(evidence.notes) or "the job's folder could not be made", parcel.cluster)
    elif evidence.observation and evidence.stuck:
        give_back(record, f"it would wait for ever: {evidence.observation.reason}", queue)
    elif parcel.stage != Stage.SUBMITTED:
        complaint = parcel.complaint or "the hand-over was interrupted"
        give_back(record, complaint, queue if parcel.refusal == Refusal.NEVER else None)
    else:
        record.false_starts = (record.false_starts + 1) % MOST_FALSE_STARTS
        reason = _summary(evidence.log) or (evidence.observation.reason if evidence.observation else "")
        complaint = "its batch job ended before it could start" + (f": {reason}" if reason else "")
        give_back(record, complaint, None if record.false_starts else queue)


def give_back(record: JobRecord, complaint: str, refused_by: str | None = None) -> None:
    """End an attempt that never started. It costs the job no retry."""
    _close(record, State.CANCELLED if record.cancelling else State.HELD, "" if record.cancelling else complaint)
    record.outcome = "not started"
    if refused_by:
        record.refusals = json.dumps(json.loads(record.refusals) | {refused_by: complaint})


def _close(record: JobRecord, state: State, detail: str = "") -> None:
    record.state, record.outcome, record.detail, record.live = state, state, detail, False
    record.cause = record.exit_code = None


def _fail(record: JobRecord, job: Job, cause: Cause, detail: str = "", exit_code: int | None = None) -> None:
    detail = detail or _DETAILS.get(cause, "")
    if cause is Cause.INTERRUPTED:
        record.interruptions += 1
        again = record.interruptions <= job.reruns
    else:
        record.failures += 1
        again = cause in (Cause.EXIT, Cause.MISSING_OUTPUT) and record.failures <= job.retries
    if again and not record.cancelling:
        _close(record, State.HELD, f"to be run again after: {detail}")
    else:
        _close(record, State.FAILED, detail)
        record.cause, record.exit_code = cause, exit_code
    record.outcome = cause


def _summary(text: str) -> str:
    return " ".join(line.strip().removeprefix("jobferry: ") for line in text.splitlines()[-6:] if line.strip())[:600]
