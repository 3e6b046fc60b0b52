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
from jobferry.sites.traces import Place, Trace

MOST_FALSE_STARTS = 3
MOST_CHECKPOINTED_ATTEMPTS = 1000
_KILLED = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
_OUT_OF_CPU_TIME = 128 + signal.SIGXCPU
_CAUSES = {Ending.TIMEOUT: Cause.TIMEOUT, Ending.MEMORY: Cause.MEMORY, Ending.INTERRUPTED: Cause.INTERRUPTED}
_DETAILS = {
    Cause.TIMEOUT: "stopped at its time limit",
    Cause.MEMORY: "stopped for using more memory than it asked for",
    Cause.INTERRUPTED: "preempted, or its machine failed",
    Cause.LOST: "its records on the cluster are gone, so it is not known whether it ran",
}


class Inquest(Struct):
    """What is read only about a job that needs explaining."""

    logged_ending: Ending | None = None
    log: str = ""
    notes: str = ""
    pulse: str = ""
    errors: str = ""
    checkpoint: str = ""  # "fresh" if this attempt added to it, else "old" if it has content.


class Evidence(Struct):
    """The batch system was asked before the files were read, so a job that has left it has written all."""

    place: Place
    trace: Trace = field(default_factory=Trace)
    runner_finished: bool = False
    asked: bool = False
    observation: Observation | None = None
    told_to_stop: bool = False  # Before the files were read.
    inquest: Inquest = field(default_factory=Inquest)

    @property
    def over(self) -> bool:
        return self.asked and (self.observation is None or self.observation.phase is Phase.ENDED)

    @property
    def stuck(self) -> bool:
        return self.observation is not None and self.observation.phase is Phase.STUCK

    @property
    def ending(self) -> Ending | None:
        """A preempted job's log may say only that it was cancelled, so that much waits for the batch system."""
        stated, logged = self.observation.ending if self.observation else None, self.inquest.logged_ending
        if stated in _CAUSES:
            return stated
        if logged in _CAUSES:
            return logged
        return stated or (logged if self.over else None)

    @property
    def killed(self) -> bool:
        return "signal" in self.trace.marks or self.trace.exit_code in _KILLED


def should_revoke(parcel: Parcel, ticket: int, evidence: Evidence, all_cancelling: bool) -> bool:
    """Always safe: if the client wins the ticket, no more of its jobs can start there."""
    refused = parcel.refusal in (Refusal.NEVER, Refusal.NOT_NOW) and evidence.observation is None
    unwanted = all_cancelling or refused or bool(parcel.recalled) or parcel.moves(ticket)
    return evidence.place is Place.WAITING and (unwanted or evidence.over or evidence.stuck)


def needs_inquest(parcel: Parcel, evidence: Evidence) -> bool:
    trace = evidence.trace
    if trace.marks & {"unable", "stale", "missing"}:
        return True
    if trace.exit_code is not None:
        return (evidence.killed and not trace.stopped) or (
            parcel.checkpoints and bool(trace.exit_code or trace.stopped)
        )
    return evidence.over and parcel.refusal is None


def judge(record: JobRecord, job: Job, parcel: Parcel, evidence: Evidence, now: float, grace_s: float) -> JobRecord:
    """The record as it should be now."""
    trace = evidence.trace
    record = structs.replace(record, host=trace.host or record.host, runtime_s=trace.runtime_s)
    if not trace.host and trace.marks & {"unable", "stale"}:
        record.host = record.started_at = None  # Only its batch job had started.
    if record.host and record.started_at is None:
        record.started_at = _start_time(parcel, trace, now)
    record.told_to_stop = record.told_to_stop or (record.cancelling and evidence.told_to_stop)
    if evidence.inquest.checkpoint:
        record.pinned = parcel.cluster
    if trace.exit_code is not None:
        _ended(record, job, parcel, evidence)
    elif not record.host and _cannot_start(record, evidence):
        _never_started(record, parcel, evidence)
    elif evidence.over and evidence.place is not Place.WAITING:
        _vanished(record, job, parcel, evidence, now, grace_s)
    else:
        _goes_on(record, parcel, evidence)
    return record


def _start_time(parcel: Parcel, trace: Trace, now: float) -> float:
    """On this machine's clock. Where the cluster did not measure the wait, the latest that it can have been."""
    latest = now - (trace.runtime_s or 0)
    return latest if parcel.sent_at is None or trace.waited_s is None else min(latest, parcel.sent_at + trace.waited_s)


def _cannot_start(record: JobRecord, evidence: Evidence) -> bool:
    # The runner looks for the marker after it records a start, so a job with no start will find it.
    stopped = record.told_to_stop and evidence.place is not Place.MISSING
    passed_over = evidence.runner_finished or bool(evidence.trace.marks & {"skip", "unable", "stale"})
    return bool(stopped) or passed_over or evidence.place is Place.REVOKED


def _goes_on(record: JobRecord, parcel: Parcel, evidence: Evidence) -> None:
    if evidence.asked:
        record.gone_since, record.detail = None, ""
    if record.host or (evidence.place is Place.CLAIMED and not parcel.packed):
        record.state = State.RUNNING
    elif record.state == State.UNKNOWN and (evidence.observation or parcel.stage == Stage.SUBMITTED):
        record.state = State.QUEUED


def _ended(record: JobRecord, job: Job, parcel: Parcel, evidence: Evidence) -> None:
    trace = evidence.trace
    ending = evidence.ending if (killed := evidence.killed) else None
    if trace.stopped == "timeout" or (trace.exit_code == _OUT_OF_CPU_TIME and job.resources.cputime_s):
        _fail(record, job, Cause.TIMEOUT, evidence)
    elif trace.stopped or (killed and record.cancelling):
        _close(record, State.CANCELLED)
    elif ending in _CAUSES:
        _fail(record, job, _cause_of(ending, record, parcel, evidence), evidence)
    elif ending is Ending.CANCELLED:
        _close(record, State.CANCELLED, "cancelled on the cluster")
    elif killed and not evidence.over:
        record.state = State.RUNNING  # Only the batch system can say who sent the signal.
    elif trace.exit_code:
        _fail(record, job, Cause.EXIT, evidence)
    elif "missing" in trace.marks:
        _fail(record, job, Cause.MISSING_OUTPUT, evidence)
    else:
        _close(record, State.SUCCEEDED)
        record.exit_code = 0


def _cause_of(ending: Ending, record: JobRecord, parcel: Parcel, evidence: Evidence) -> Cause:
    if ending is Ending.TIMEOUT and parcel.packed and "first" not in evidence.trace.marks:
        record.alone = True  # It had only the rest of a batch job's time, so it deserves one of its own.
        return Cause.INTERRUPTED
    return _CAUSES[ending]


def _vanished(record: JobRecord, job: Job, parcel: Parcel, evidence: Evidence, now: float, grace_s: float) -> None:
    """The batch job is over, with no record of the job's end."""
    ending = evidence.ending
    if record.gone_since is None or evidence.inquest.pulse != record.pulse:
        record.gone_since, record.pulse = now, evidence.inquest.pulse
    if record.cancelling or ending is Ending.CANCELLED:
        _close(record, State.CANCELLED, "" if record.cancelling else "cancelled on the cluster")
    elif record.host and evidence.trace.stopped == "timeout":
        _fail(record, job, Cause.TIMEOUT, evidence)
    elif record.host and (ending is Ending.MEMORY or ending is Ending.TIMEOUT) and not parcel.packed:
        _fail(record, job, _CAUSES[ending], evidence)
    elif now - record.gone_since < grace_s:
        record.detail = "has left the batch system; waiting for its records"
    elif evidence.place is Place.MISSING or (record.host and not evidence.trace.host):
        _fail(record, job, Cause.LOST, evidence)
    elif ending is Ending.COMPLETED and not parcel.packed:
        _fail(record, job, Cause.LOST, evidence)  # Its runner wrote an end that never showed.
    elif record.host:
        cause = _cause_of(ending, record, parcel, evidence) if ending in _CAUSES else Cause.INTERRUPTED
        _fail(record, job, cause, evidence)
    else:
        _never_started(record, parcel, evidence)


def _never_started(record: JobRecord, parcel: Parcel, evidence: Evidence) -> None:
    queue, inquest = f"{parcel.cluster}/{parcel.queue}", evidence.inquest
    moving = parcel.moves(record.ticket) and evidence.place is Place.REVOKED
    if evidence.ending is Ending.CANCELLED and not (record.cancelling or parcel.recalled or moving):
        _close(record, State.CANCELLED, "cancelled on the cluster")
    elif "unable" in evidence.trace.marks:
        give_back(record, _summary(inquest.notes) or "the job's folder could not be made", parcel.cluster)
    elif evidence.observation and evidence.stuck:
        give_back(record, f"it would wait for ever: {evidence.observation.reason}", queue)
    elif parcel.stage != Stage.SUBMITTED:
        complaint = parcel.complaint or "the hand-over was interrupted"
        give_back(record, complaint, queue if parcel.refusal == Refusal.NEVER else None)
    elif moving:
        record.moves += 1
        give_back(record, "")
    elif parcel.recalled or (parcel.packed and parcel.progressed and not inquest.notes):
        give_back(record, "")
    else:
        record.false_starts = (record.false_starts + 1) % MOST_FALSE_STARTS
        reason = _summary(inquest.notes or inquest.log) or (evidence.observation.reason if evidence.observation else "")
        complaint = "its batch job ended before it could start" + (f": {reason}" if reason else "")
        give_back(record, complaint, None if record.false_starts else queue)


def give_back(record: JobRecord, complaint: str, refused_by: str | None = None) -> None:
    """End an attempt that never started. It costs the job no retry."""
    _close(record, State.CANCELLED if record.cancelling else State.HELD, "" if record.cancelling else complaint)
    record.outcome = "not started"
    if refused_by:
        record.refusals = json.dumps(json.loads(record.refusals or "{}") | {refused_by: complaint})


def _close(record: JobRecord, state: State, detail: str = "") -> None:
    record.state, record.outcome, record.detail, record.live = state, state, detail, False
    record.cause = record.exit_code = None


def _fail(record: JobRecord, job: Job, cause: Cause, evidence: Evidence) -> None:
    own_fault = cause in (Cause.EXIT, Cause.MISSING_OUTPUT)
    exit_code = evidence.trace.exit_code if own_fault else None
    detail = _DETAILS.get(cause) or (f"exit code {exit_code}" if exit_code else _summary(evidence.inquest.notes))
    if cause in _CAUSES.values() and evidence.observation and evidence.observation.reason.startswith("held: "):
        hold = _summary(evidence.observation.reason)
        detail = hold if cause is Cause.INTERRUPTED else f"{detail} ({hold})"
    if cause in (Cause.TIMEOUT, Cause.INTERRUPTED) and evidence.inquest.checkpoint == "fresh":
        again = record.attempt < MOST_CHECKPOINTED_ATTEMPTS
    elif cause is Cause.INTERRUPTED:
        record.interruptions += 1
        again = record.interruptions <= job.reruns
    else:
        record.failures += 1
        again = own_fault and record.failures <= job.retries
    if again and not record.cancelling:
        _close(record, State.HELD, f"to be run again after: {detail}")
    else:
        _close(record, State.FAILED, detail)
        record.cause, record.exit_code = cause, exit_code
    record.outcome, record.sample = cause, _summary(evidence.inquest.errors, lines=2) or None


def _summary(text: str, lines: int = 6) -> str:
    return " ".join(line.strip().removeprefix("jobferry: ") for line in text.strip().splitlines()[-lines:])[-600:]
